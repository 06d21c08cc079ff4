"""Runs steps in the database that holds the rows, so that only the result comes back."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.backends.sql.expansions import times_read
from polconf.engines.base import Engine, columns_read, statement
from polconf.engines.on_duckdb import DuckDBEngine
from polconf.errors import SourceError, UsageError, option
from polconf.ir.steps import Step
from polconf.sources.databases.tables import Stored


class DatabaseEngine(Engine):
    def __init__(self, source: Stored) -> None:
        self._source = source
        self.name = self.dialect = source.dialect.name if source.dialect else Engine.dialect

    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        source, dialect = self._source, self._source.dialect
        source.require_connection()
        assert dialect is not None
        others = [other for other in columns_read(step) if other is not source]
        beside = [o for o in others if isinstance(o, Stored) and o.database is source.database]
        if len(beside) < len(others):
            if self.name == "duckdb":
                return DuckDBEngine().run(step, order)
            apart = next(other for other in others if other not in beside)
            raise UsageError(
                f"{dialect.title} holds {source.description} but not {apart.description}. Give "
                f"both the same connection, or pass {option('engine', 'polars')} to bring their "
                "columns here."
            )
        watched = self._read_twice(step)
        before = [one.checksum(names) for one, names in watched.items()]
        rows = source.attempt(
            "evaluate",
            lambda: source.run(lambda names: statement(step, dialect, stand_ins=names), beside),
        )
        for (one, names), checksum in zip(watched.items(), before, strict=True):
            if one.checksum(names) != checksum:
                raise SourceError(
                    f"This query reads {one.description} more than once, and {dialect.title} gives "
                    "other rows each time. Store the sample in a table, or pass "
                    f"{option('engine', 'polars')}, which reads it once."
                )
        # Snowflake gives the names in upper case.
        rows.columns = list(step.names)
        return rows

    def _read_twice(self, step: Step) -> dict[Stored, list[str]]:
        """The views and SELECTs that the engine would run more than once, with their columns."""
        dialect = self._source.dialect
        if dialect is None or dialect.holds_rows:
            return {}
        reads = times_read(step, dialect)
        return {
            source: names
            for source, names in columns_read(step).items()
            if isinstance(source, Stored) and reads[source] > 1 and not source.is_base_table
        }
