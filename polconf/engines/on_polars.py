"""Runs steps on Polars."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from polconf import progress
from polconf.backends.polars.frames import to_frame
from polconf.engines.base import (
    Engine,
    columns_read,
    failure,
    fetched_once,
    is_small,
    read,
    source_of,
)
from polconf.engines.cardinality import look_ahead, watched
from polconf.engines.dense_counts import count_cells
from polconf.engines.memory import fits
from polconf.engines.on_duckdb import DuckDBEngine
from polconf.ir.steps import Rank, Scan, Scored, Step
from polconf.sources.base import POLARS_ERRORS
from polconf.sources.memory import LazySource

# How Polars says that a group has over 2^32 rows, which its usual build cannot count.
_COUNT_OVERFLOW = ("maximum length reached", "`u128` to `u32`")
# Sorted rows past so many bytes go to disk, where they cost little time.
_SORTED_IN_MEMORY = 250_000_000
# At the peak of a query that works on a row for each score, such as a curve.
_BYTES_PER_SCORE = 200


class _TooLarge(Exception):
    """A row for each score would not fit in the memory that the query may take."""


class PolarsEngine(Engine):
    name = "polars"

    def __init__(self, memory_limit: int | None = None) -> None:
        self.memory_limit = memory_limit

    def native(self, step: Step) -> pl.LazyFrame | None:
        is_stored = any(source.database is not None for source in columns_read(step))
        return None if step.sorts or is_stored else self._plan(step, watched)

    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        try:
            step = fetched_once(step)
            look_ahead(step)
            with _reader(step) as reader:
                if is_small(step):
                    return self._plan(step, reader).collect(engine="in-memory")
                return self._plan(step.rewrite(self._counted), reader).collect(engine="streaming")
        except _TooLarge:
            pass  # Polars can limit its windows and joins only for the whole process, at start-up.
        except POLARS_ERRORS as error:
            if not any(sign in str(error) for sign in _COUNT_OVERFLOW):
                raise failure(step, "Polars", error) from None
        return DuckDBEngine(self.memory_limit).run(step, order)

    def _plan(self, step: Step, reader: Callable[[Scan], pl.LazyFrame]) -> pl.LazyFrame:
        streamed = not all(source.resident for source in columns_read(step))
        return to_frame(step, reader, self._sort, wide=streamed)

    def _counted(self, step: Step) -> Step:
        cells = count_cells(step, lambda rows: self._plan(rows, read))
        return step if cells is None else scan_frame(cells)

    def _sort(self, frame: Callable[[Step], pl.LazyFrame], step: Scored) -> pl.LazyFrame:
        # NumPy is slow to import, and counts do without it.
        from polconf.backends.polars import scored, vector_ranking

        if isinstance(step, Rank):
            ranked = vector_ranking.rank(frame, step, lambda size: fits(size, self.memory_limit))
            if ranked is not None:
                return ranked

        def check(scores: int) -> None:
            if not fits(scores * _BYTES_PER_SCORE, self.memory_limit):
                raise _TooLarge

        room = _SORTED_IN_MEMORY if self.memory_limit is None else self.memory_limit / 3
        return scored.run(frame(step.input), step, room, check)


def _watched_unless_seen(scan: Scan) -> pl.LazyFrame:
    return read(scan) if source_of(scan).is_local else watched(scan)


@contextmanager
def _reader(root: Step) -> Iterator[Callable[[Scan], pl.LazyFrame]]:
    """Where progress is shown, it counts the rows of the files as they pass."""
    if progress.SHOWN.get() is None or all(source.resident for source in columns_read(root)):
        yield _watched_unless_seen
        return
    heights = [source.height(names) for source, names in columns_read(root).items()]
    count = progress.RowsRead(heights[0] if len(heights) == 1 else None)

    def counted(rows: pl.DataFrame) -> pl.DataFrame:
        count.add(rows.height)
        return rows

    with progress.stage(count.__str__):
        yield lambda scan: _watched_unless_seen(scan).map_batches(counted, streamable=True)


LOCAL = PolarsEngine()
"""For the steps that follow an engine's result."""


def scan_frame(frame: pl.DataFrame) -> Step:
    return Scan(LazySource(frame.lazy(), resident=True), {name: name for name in frame.columns})
