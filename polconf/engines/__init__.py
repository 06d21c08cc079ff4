"""Engines join a backend to the sources and run the result."""

from __future__ import annotations

import polars as pl

from polconf.engines.base import Engine, columns_read
from polconf.engines.in_database import DatabaseEngine
from polconf.engines.memory import parse_size
from polconf.engines.on_duckdb import DuckDBEngine
from polconf.engines.on_polars import PolarsEngine
from polconf.errors import UsageError, require_choice
from polconf.ir.steps import Step
from polconf.sources.base import Source
from polconf.sources.databases.tables import Stored

_ENGINES = {"polars": PolarsEngine, "duckdb": DuckDBEngine}


def choose_engine(name: str | None, source: Source, memory_limit: str | int | None) -> Engine:
    if isinstance(source, Stored) and name in (None, (own := DatabaseEngine(source)).name):
        if memory_limit is not None:
            raise UsageError(
                f"memory_limit cannot hold for {source.description}: its database runs the query, "
                "and polconf changes no setting there. Set the limit on the connection."
            )
        return own
    name = name or "polars"
    require_choice("engine", name, _ENGINES)
    return _ENGINES[name](None if memory_limit is None else parse_size(memory_limit))


def run_in_place(step: Step) -> pl.DataFrame:
    """Runs a step over one source, on that source's default engine."""
    (source,) = columns_read(step)
    return choose_engine(None, source, None).run(step)
