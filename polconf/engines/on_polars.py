"""Runs steps on Polars."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polconf.backends.polars.frames import to_frame
from polconf.backends.polars.scored import TooLarge
from polconf.engines.base import Engine, columns_read, failure, is_small, read, source_of
from polconf.engines.cardinality import look_ahead, watched
from polconf.engines.memory import fits
from polconf.engines.on_duckdb import DuckDBEngine
from polconf.ir.steps import Scan, Step
from polconf.sources.base import POLARS_ERRORS
from polconf.sources.memory import LazySource

# How Polars says that a group has over 2^32 rows, which its usual build cannot count.
_COUNT_OVERFLOW = ("maximum length reached", "`u128` to `u32`")


class PolarsEngine(Engine):
    name = "polars"

    def __init__(self, memory_limit: int | None = None) -> None:
        self.memory_limit = memory_limit

    def native(self, step: Step) -> pl.LazyFrame | None:
        return None if step.sorts else self._plan(step, watched)

    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        try:
            look_ahead(step)
            plan = self._plan(step, _watched_unless_seen)
            return plan.collect(engine="in-memory" if is_small(step) else "streaming")
        except TooLarge:
            pass  # Polars can limit a sort's memory only for the whole process, at start-up.
        except POLARS_ERRORS as error:
            if not any(sign in str(error) for sign in _COUNT_OVERFLOW):
                raise failure(step, "Polars", error) from None
        return DuckDBEngine(self.memory_limit).run(step, order)

    def _plan(self, step: Step, reader: Callable[[Scan], pl.LazyFrame]) -> pl.LazyFrame:
        streamed = not all(source.resident for source in columns_read(step))
        return to_frame(step, reader, lambda size: fits(size, self.memory_limit), wide=streamed)


def _watched_unless_seen(scan: Scan) -> pl.LazyFrame:
    return read(scan) if source_of(scan).is_local else watched(scan)


LOCAL = PolarsEngine()
"""For the steps that follow an engine's result."""


def scan_frame(frame: pl.DataFrame) -> Step:
    return Scan(LazySource(frame.lazy(), resident=True), {name: name for name in frame.columns})
