"""Runs steps in the database that holds the rows, so that only the result comes back."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.engines.base import Engine, columns_read, statement
from polconf.engines.on_duckdb import DuckDBEngine
from polconf.errors import UsageError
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
                "both the same connection, or pass engine='polars' to bring their columns here."
            )
        rows = source.attempt(
            "evaluate",
            lambda: source.run(lambda names: statement(step, dialect, stand_ins=names), beside),
        )
        # Snowflake gives the names in upper case.
        rows.columns = list(step.names)
        return rows
