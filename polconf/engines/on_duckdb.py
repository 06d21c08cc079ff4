"""Runs steps on DuckDB, in a database of polconf's own."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.backends.sql.dialects import DUCKDB
from polconf.engines.base import (
    Engine,
    columns_read,
    failure,
    is_small,
    registered_names,
    statement,
)
from polconf.engines.limits import default_limit, fits
from polconf.engines.sorts import FittedSorts
from polconf.sources.base import Source
from polconf.sources.remote import RemoteParquet
from polconf.sources.tables import Stored
from polconf.steps import Scored, Step
from polconf.terms import col

if TYPE_CHECKING:
    import duckdb

# How DuckDB words Ctrl-C, in its own code and while it reads a frame.
_INTERRUPTED = ("Query interrupted", "KeyboardInterrupt")


class _Spills(Exception):
    """The query needs a database with a temporary folder."""


class DuckDBEngine(Engine):
    name = "duckdb"

    def __init__(self, memory_limit: int | None = None) -> None:
        self.memory_limit = memory_limit

    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        import duckdb

        try:
            return pl.DataFrame(self._fetch(step, order))
        except (duckdb.Error, RuntimeError) as error:
            if isinstance(error, duckdb.InterruptException) or str(error).endswith(_INTERRUPTED):
                raise KeyboardInterrupt from None
            raise failure(step, "DuckDB", error) from None

    def _fetch(self, step: Step, order: Sequence[str]) -> Any:
        import duckdb

        if self.memory_limit is None:
            cursor = closing(_shared(os.getpid()).cursor())
            with cursor as connection, suppress(duckdb.OutOfMemoryException, _Spills):
                return self._query(connection, step, order, can_spill=False)
        with self._private() as connection:
            return self._query(connection, step, order, can_spill=True)

    def _query(
        self,
        connection: duckdb.DuckDBPyConnection,
        root: Step,
        order: Sequence[str],
        *,
        can_spill: bool,
    ) -> Any:
        reads = columns_read(root)
        attached: dict[str, Source] = {}

        def written(step: Step, order: Sequence[str] = ()) -> str:
            tables = registered_names(step)
            for source, name in tables.items():
                if attached.get(name) is not source:
                    source.attach(connection, reads[source], name)
                    attached[name] = source
            pulled = {
                s: name for s, name in tables.items() if isinstance(s, Stored | RemoteParquet)
            }
            return statement(step, DUCKDB, None, [*map(col, order)], stand_ins=pulled)

        def look(query: str, step: Step) -> list[Any]:
            return connection.sql(query.format(written(step))).fetchall()

        if any(isinstance(step, Scored) for step in root.walk()) and (
            can_spill or not is_small(root)
        ):
            sorts = FittedSorts(root, look, lambda size: fits(size, self.memory_limit))
            if sorts.spills and not can_spill:
                raise _Spills
            root = sorts.step
        sql = written(root, order)
        # The plain statement would be planned twice, but its result is not held twice.
        return connection.sql(
            sql if can_spill else f"CALL query({DUCKDB.text(sql)})"
        ).to_arrow_table()

    @contextmanager
    def _private(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database that spills to a folder only this user can read, removed however it ends."""
        with (
            tempfile.TemporaryDirectory(prefix="polconf-") as folder,
            closing(_connect(folder, self.memory_limit or default_limit())) as connection,
        ):
            yield connection


@cache
def _shared(process: int) -> duckdb.DuckDBPyConnection:
    """For what fits in memory. Starting a database costs as much as a small query."""
    return _connect("", default_limit())


def _connect(spill_folder: str, memory_limit: int) -> duckdb.DuckDBPyConnection:
    import duckdb

    config: dict[str, Any] = {
        "temp_directory": spill_folder,
        "preserve_insertion_order": False,
        "enable_external_file_cache": False,
        "python_enable_replacements": False,
        "memory_limit": f"{memory_limit}B",
    }
    # Its progress bar would write into the program's standard output.
    return duckdb.connect(config=config).execute("SET enable_progress_bar = false")
