"""The scores of one class in NumPy arrays, where each segment has a sorted run.

A query that ranks many rows keeps them here: fresh memory is most of the cost of such work in
Polars, and these arrays are filled and sorted in place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property
from itertools import starmap
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polconf.backends.polars import sorting

Array = NDArray[Any]

_TASK_ROWS = 200_000
# A run up to this length does not repay a call of its own.
_SHORT = 31
# From here, Polars' search of sorted values repays the cost of the call.
_LONG_SEARCH = 5_000


class Runs:
    def __init__(self, pieces: Sequence[pl.DataFrame], segments: int, threads: Executor) -> None:
        """A piece has at most a row for each `segment`, with lists of doubles. Call `sort` next."""
        self._threads = threads
        ids = [piece["segment"].to_numpy() for piece in pieces]
        lengths = [piece["score"].list.len().to_numpy().astype(np.int64) for piece in pieces]
        self.sizes = np.zeros(segments, np.int64)
        offsets = []
        for own, length in zip(ids, lengths, strict=True):
            offsets.append(self.sizes[own])
            self.sizes[own] += length
        self.bounds = np.concatenate([[0], self.sizes.cumsum()])
        columns = {name: np.empty(self.bounds[-1]) for name in pieces[0].drop("segment").columns}

        def copy(piece: pl.DataFrame, own: Array, length: Array, offset: Array) -> None:
            shifts = self.bounds[own] + offset - (length.cumsum() - length)
            places = (
                slice(shifts[0], shifts[0] + length[0])
                if piece.height == 1
                else shifts.repeat(length) + np.arange(length.sum())
            )
            for name, values in columns.items():
                values[places] = piece[name].explode(empty_as_null=False).to_numpy()

        list(threads.map(copy, pieces, ids, lengths, offsets))
        self.columns = columns

    def sort(self, by: str) -> None:
        """Takes a column for the `scores`, and puts each run in its order."""
        self.scores = self.columns.pop(by)
        self._each(self._sort, self.sizes > _SHORT)
        for _, places in self._short_runs():
            if not self.columns:
                self.scores[places] = np.sort(self.scores[places])
                continue
            order = places[:, :1] + self.scores[places].argsort()
            for values in (self.scores, *self.columns.values()):
                values[places] = values[order]
        vars(self).pop("_reached", None)

    def _each(self, work: Callable[[int, int, int], None], chosen: Array) -> None:
        """Calls `work(segment, start, end)` for each chosen run, on all cores."""
        segments = np.flatnonzero(chosen)
        runs = np.c_[segments, self.bounds[segments], self.bounds[segments + 1]]
        tasks = np.split(runs, np.flatnonzero(np.diff(runs[:, 1] // _TASK_ROWS)) + 1)
        list(self._threads.map(lambda task: list(starmap(work, task.tolist())), tasks))

    def _sort(self, _: int, start: int, end: int) -> None:
        if not self.columns:
            sorting.sort(self.scores[start:end])
            return
        order = sorting.sort_with_order(self.scores[start:end])
        for values in self.columns.values():
            values[start:end] = values[start:end].take(order)

    def _short_runs(self) -> Iterator[tuple[Array, Array]]:
        """All runs of one length at once: their segments, and their places as rows of a table."""
        for size in np.flatnonzero(np.bincount(self.sizes[self.sizes <= _SHORT])):
            segments = np.flatnonzero(self.sizes == size)[:, None]
            yield segments, self.bounds[segments] + np.arange(size)

    @cached_property
    def _reached(self) -> Array:
        """For weights: each run's mass before each row and, in one more place, its total."""
        masses, reached = self.columns["mass"], np.zeros(len(self.scores) + len(self.sizes))

        def add_up(segment: int, start: int, end: int) -> None:
            masses[start:end].cumsum(out=reached[start + segment + 1 : end + segment + 1])

        self._each(add_up, self.sizes > _SHORT)
        for segments, places in self._short_runs():
            reached[places + segments + 1] = masses[places].cumsum(axis=1)
        return reached

    @cached_property
    def segments(self) -> Array:
        """The segment of each row."""
        return np.arange(len(self.sizes), dtype=np.uint32).repeat(self.sizes)

    def search(self, other: Runs, side: Literal["left", "right"]) -> Array:
        """For each row, its place among all the other's scores."""
        places = np.empty(len(self.scores), np.int64)

        def look_up(segment: int, start: int, end: int) -> None:
            first = other.bounds[segment]
            run, scores = other.scores[first : other.bounds[segment + 1]], self.scores[start:end]
            if end - start < _LONG_SEARCH:
                found = run.searchsorted(scores, side)
            else:
                found = pl.Series(run).search_sorted(pl.Series(scores), side).to_numpy()
            np.add(found, first, out=places[start:end])

        short = (self.sizes <= _SHORT) & (other.sizes <= _SHORT)
        self._each(look_up, ~short & (self.sizes > 0))
        if short.any():
            rows = np.flatnonzero(short.repeat(self.sizes))
            segments = self.segments[rows]
            ends = other.bounds[segments], other.bounds[segments + 1]
            places[rows] = _bisect(other.scores, self.scores[rows], *ends, side)
        return places

    def _per_row(self, values: Array) -> Array:
        return values if len(values) == 1 else values.repeat(self.sizes)

    def places_in(self, other: Runs) -> Iterator[Array]:
        """For each row, the mass of the other's run before its score, then that with its ties."""
        if other is self and not (self.scores[1:] == self.scores[:-1]).any():
            before = np.arange(len(self.scores))
            yield self._mass(self, before)
            yield self._mass(self, before + 1)
            return
        before = self.search(other, "left")
        yield (mass := self._mass(other, before))
        tied = len(other.scores) and (other.scores.take(before, mode="clip") == self.scores).any()
        yield self._mass(other, self.search(other, "right")) if tied else mass

    def _mass(self, other: Runs, places: Array) -> Array:
        if "mass" not in other.columns:
            rows: Array = np.subtract(places, self._per_row(other.bounds[:-1]), dtype=np.float64)
            return rows
        return other._reached.take(places + self.segments)

    def totals_of(self, other: Runs) -> Array:
        """For each row, the whole mass of the other's run."""
        ends = other.bounds[1:] + np.arange(len(self.sizes))
        totals = (
            other.sizes.astype(np.float64) if "mass" not in other.columns else other._reached[ends]
        )
        return totals.repeat(self.sizes)


def _bisect(scores: Array, wanted: Array, low: Array, high: Array, side: str) -> Array:
    """A binary search for each wanted score between its own bounds, all in step."""
    passes = np.less if side == "left" else np.less_equal
    for power in reversed(range(int((high - low).max(initial=0)).bit_length())):
        probe = low + (2**power - 1)
        low += ((probe < high) & passes(scores.take(probe, mode="clip"), wanted)) * 2**power
    return low
