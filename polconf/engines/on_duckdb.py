"""Runs steps on DuckDB, in a database of polconf's own."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf import progress
from polconf.backends.duckdb import connect, private_folder, shared
from polconf.backends.sql.dialects import DUCKDB
from polconf.engines.base import (
    Engine,
    columns_read,
    failure,
    fetched_once,
    is_small,
    registered_names,
    statement,
)
from polconf.engines.cardinality import look_ahead
from polconf.engines.memory import default_limit, fits
from polconf.engines.rare_positives import thinned
from polconf.engines.sorts import FittedSorts
from polconf.errors import first_line, no_room, pass_on_interrupt
from polconf.ir.rank_sums import without_running_sums
from polconf.ir.steps import Step, Sweep
from polconf.ir.terms import col
from polconf.sources.base import POLARS_ERRORS, Source

if TYPE_CHECKING:
    import duckdb


class DuckDBEngine(Engine):
    name = "duckdb"

    def __init__(self, memory_limit: int | None = None) -> None:
        self.memory_limit = memory_limit

    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        import duckdb

        try:
            step = without_running_sums(fetched_once(step))
            look_ahead(step)
            return pl.DataFrame(self._fetch(thinned(step), order))
        except (duckdb.Error, RuntimeError, *POLARS_ERRORS) as error:
            pass_on_interrupt(error)
            raise failure(step, "DuckDB", error) from None

    def _fetch(self, step: Step, order: Sequence[str]) -> Any:
        import duckdb

        limit = self.memory_limit or default_limit()
        settings = {"memory_limit": f"{limit}B", "preserve_insertion_order": False}
        if self.memory_limit is None:
            with shared(**settings) as connection, suppress(duckdb.OutOfMemoryException):
                session = _Session(connection, step)
                if not step.sorts or is_small(step):
                    return session.fetch_short(step)
                if not (sorts := self._fitted(session, step)).spills:
                    is_long = any(isinstance(part, Sweep) for part in step.walk())
                    fitted = sorts.step
                    return session.fetch(fitted, order) if is_long else session.fetch_short(fitted)
        with private_folder() as folder, connect(temp_directory=folder, **settings) as connection:
            session = _Session(connection, step)
            try:
                return session.fetch(self._fitted(session, step).step, order)
            except duckdb.IOException as error:
                if folder not in str(error):
                    raise
                raise no_room(first_line(error).rpartition(": ")[2]) from None

    def _fitted(self, session: _Session, step: Step) -> FittedSorts:
        return FittedSorts(step, session.look, lambda size: fits(size, self.memory_limit))


class _Session:
    """Runs a step and its parts on one connection, to which each source is attached once."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, root: Step) -> None:
        self._connection, self._reads = connection, columns_read(root)
        self._attached: dict[str, Source] = {}

    def _sql(self, step: Step, order: Sequence[str] = ()) -> str:
        tables = registered_names(step).items()
        pulled = {s: name for s, name in tables if not s.duckdb_reads(self._reads[s])}
        for source, name in pulled.items():
            if self._attached.get(name) is not source:
                self._connection.register(name, source.for_duckdb(self._reads[source]))
                self._attached[name] = source
        return statement(step, DUCKDB, None, [*map(col, order)], stand_ins=pulled)

    def look(self, query: str, step: Step) -> list[Any]:
        with self._stage("sampling"):
            return self._connection.execute(query.format(self._sql(step))).fetchall()

    def fetch(self, step: Step, order: Sequence[str]) -> Any:
        with self._stage("query"):
            return self._connection.sql(self._sql(step, order)).to_arrow_table()

    def fetch_short(self, step: Step) -> Any:
        """A relation is planned twice. A call is planned once, but its rows are copied."""
        call = f"CALL query({DUCKDB.text(self._sql(step))})"
        with self._stage("query"):
            return self._connection.sql(call).to_arrow_table()

    def _stage(self, name: str) -> AbstractContextManager[None]:
        if progress.SHOWN.get() is not None:
            self._connection.execute("SET enable_progress_bar_print = false")
            self._connection.execute("SET enable_progress_bar = true")
        return progress.stage(
            lambda: f"{name} {max(self._connection.query_progress(), 0):.0f}% done"
        )
