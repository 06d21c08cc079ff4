"""Sorts any number of rows in bounded memory.

Each batch becomes a sorted run, in memory or in a temporary file. All runs are then cut at the same
scores into bands, and each band is sorted and worked on alone, knowing only the mass around it.
"""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice, pairwise
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polconf import progress
from polconf.backends.polars import sorting
from polconf.backends.polars.sorting import Array, Rows, joined, sort_rows
from polconf.errors import no_room

T = TypeVar("T")

BATCH_ROWS = 2**18
_THREADS, _WORKING_BYTES_PER_ROW = min(pl.thread_pool_size(), 8), 48
ALONE = np.zeros((2, 2))
"""The mass of each class above a band and below it, where the band holds whole segments."""


def in_parallel(work: Callable[[Any], T], items: Iterable[Any]) -> Generator[T]:
    """Like a pool's `map`, but it takes an item only when a thread is about to be free."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (task.result() for task in pending)


def _batches(parts: Iterable[Rows], room: float) -> Iterator[list[Rows]]:
    """They start small enough for the cache and grow, since each band takes a piece of each."""
    held, height, done = [], 0, 0
    for part, at in ((p, at) for p in parts for at in range(0, len(p["score"]), BATCH_ROWS)):
        held.append({name: values[at : at + BATCH_ROWS] for name, values in part.items()})
        height += len(held[-1]["score"])
        if height >= max(BATCH_ROWS, min(done / 64, room / _THREADS / _WORKING_BYTES_PER_ROW)):
            yield held
            held, height, done = [], 0, done + height
    if height:
        yield held


def _to_run(batch: list[Rows]) -> Rows:
    """No cut can split a tie, so long ones are summed."""
    rows = sort_rows(joined(batch))
    return sorting.sum_ties(rows) if sorting.has_long_tie(rows) else rows


class _Stored:
    """A column in the temporary file, which is sliced as an array is."""

    def __init__(self, values: Array, file: Any, lock: Lock) -> None:
        self._file, self._lock, self._dtype, self._size = file, lock, values.dtype, len(values)
        self._start, left = file.tell(), values.view(np.uint8)
        while len(left):
            left = left[file.write(left) :]

    def __getitem__(self, part: slice) -> Array:
        start, end, _ = part.indices(self._size)
        values = np.empty(end - start, self._dtype)
        with self._lock:
            self._file.seek(self._start + start * values.itemsize)
            self._file.readinto(values)
        return values


def _cuts(sample: Rows, every: int) -> dict[int, Array]:
    """Each segment that starts a band, with the scores at which it goes on in further bands."""
    picked = {key: values[::every] for key, values in sort_rows(sample).items()}
    score, cuts = picked["score"], {}
    for segment in np.unique(segments := picked.get("segment", 0 * score)).tolist():
        cuts[segment] = score[segments == segment][1:]
        if len(cuts[segment]) and "segment" in picked:
            cuts[segment + 1] = score[:0]
    return cuts


def _cut(run: dict[str, Any], cuts: dict[int, Array]) -> Array:
    """For each band: how many of the run's rows it has, and their mass of each class."""
    score, starts = run["score"][:], []
    edges = run["segment"][:].searchsorted(np.array([*cuts], "i4")) if "segment" in run else [0]
    for scores, (start, end) in zip(cuts.values(), pairwise([*edges, len(score)]), strict=True):
        starts += [start, *start + score[start:end].searchsorted(scores)]
    found = np.zeros((len(starts), 3))
    found[:, 0] = sizes = np.diff([*starts, len(score)])
    if any(map(len, cuts.values())):
        filled, firsts = sizes > 0, np.compress(sizes, starts)
        sums = [np.add.reduceat(run[side][:], firsts) for side in ("pos", "neg") if side in run]
        found[filled, 1:] = np.c_[sums[0], sums[1] if "neg" in run else sizes[filled] - sums[0]]
    return found


def in_bands(
    parts: Iterable[Rows],
    work: Callable[[Rows, Array], T],
    room: float,
    check: Callable[[int], None] = lambda rows: None,
) -> list[T]:
    """Gives `work` each band's sorted rows and the mass around them.

    Runs past `room` bytes go to disk. `check` is told how many rows the runs have so far.
    """
    batches = _batches(parts, room)
    if len(head := [*islice(batches, 2)]) < 2:
        return [work(sort_rows(joined(batch)), ALONE) for batch in head]
    runs, samples, height, lock, file = list[dict[str, Any]](), [], 0, Lock(), None
    with ExitStack() as stack:
        sorted_batches = stack.enter_context(closing(in_parallel(_to_run, chain(head, batches))))
        for rows in sorted_batches:
            check(height := height + len(rows["score"]))
            samples.append(sorting.sample(rows))
            if (room := room - sum(values.nbytes for values in rows.values())) >= 0:
                runs.append(rows)
                continue
            try:
                # It has no name, so nobody else can open it, and it goes however the process ends.
                file = file or stack.enter_context(tempfile.TemporaryFile(buffering=0))
                runs.append({name: _Stored(values, file, lock) for name, values in rows.items()})
            except OSError as error:
                raise no_room(error.strerror) from None

        cuts = _cuts(joined(samples), max(BATCH_ROWS // sorting.STRIDE, 4 * len(runs)))
        pieces = np.array([*in_parallel(lambda run: _cut(run, cuts), runs)])
        sizes, masses = pieces[:, :, 0].astype(int), pieces[:, :, 1:].sum(axis=0)
        ends = sizes.cumsum(axis=1)
        owners = np.repeat([*cuts], [1 + len(scores) for scores in cuts.values()])

        def band(index: int) -> T:
            cut = map(slice, (ends[:, index] - sizes[:, index]).tolist(), ends[:, index].tolist())
            parts = [{n: v[at] for n, v in run.items()} for run, at in zip(runs, cut, strict=True)]
            rows = joined([part for part in parts if len(part["score"])])
            own = masses * (owners == owners[index])[:, None]
            return work(sort_rows(rows), np.array([own[:index].sum(0), own[index + 1 :].sum(0)]))

        found, done, filled = [], 0, np.flatnonzero(sizes.sum(axis=0))
        with progress.stage(lambda: f"sorted {done:,} of {height:,} rows"):
            for index, result in zip(filled, in_parallel(band, filled), strict=True):
                found.append(result)
                done += sizes[:, index].sum()
        return found
