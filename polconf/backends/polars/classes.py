"""What the steps over sorted scores need of the two classes' runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import polars as pl

from polconf.backends.polars.runs import Array, Runs

T = TypeVar("T")
U = TypeVar("U")


class Classes:
    """The positives and the negatives. Scores are negated, so that the highest comes first."""

    def __init__(self, pieces: Sequence[pl.DataFrame], segments: int, threads: Executor) -> None:
        """The pieces hold positives and negatives in turn."""
        self.pos, self.neg = _both(lambda i: Runs(pieces[i::2], segments, threads), 0, 1)

    def _sort(self, by: str) -> None:
        _both(lambda runs: runs.sort(by), self.pos, self.neg)

    def rank_fields(self, used: frozenset[str]) -> pl.DataFrame:
        """A row for each positive, with its `segment` and the `used` fields of `steps.Rank`."""
        self._sort("score")
        pos = self.pos
        fields = {"segment": pos.segments} | pos.columns
        for count, total, side in (("tp", "positives", pos), ("fp", "negatives", self.neg)):
            if {count, f"{count}_above"} & used:
                fields[f"{count}_above"], fields[count] = pos.places_in(side)
            fields[total] = pos.totals_of(side)
        return pl.DataFrame(fields)

    def merged(self) -> pl.DataFrame:
        """All rows, by `segment` and then from the highest score."""
        self._sort("score")
        pos, neg = self.pos, self.neg
        places = pos.search(neg, "left")
        places += np.arange(len(places))
        actual = np.zeros(len(pos.scores) + len(neg.scores), bool)
        actual[places] = True
        others = np.flatnonzero(~actual)

        def merge(ours: Array, theirs: Array) -> Array:
            values = np.empty(len(actual))
            _both(lambda part: np.put(values, *part), (places, ours), (others, theirs))
            return values

        scores = merge(pos.scores, neg.scores)
        segments = np.arange(len(pos.sizes), dtype=np.uint32).repeat(pos.sizes + neg.sizes)
        columns = {"segment": segments, "score": np.negative(scores, out=scores), "actual": actual}
        return pl.DataFrame(columns | {n: merge(v, neg.columns[n]) for n, v in pos.columns.items()})

    def placements(self, scores: Sequence[str]) -> pl.DataFrame:
        """All rows, with their `segment`, as `steps.Placements` gives them."""

        def place(own: Runs, other: Runs) -> Array:
            above, through = own.places_in(other)
            return above if above is through else (above + through) / 2

        pos, neg = self.pos, self.neg
        for name in scores:
            self._sort(name)
            pos.columns[name], neg.columns[name] = place(pos, neg), place(neg, pos)
        return pl.concat(
            pl.DataFrame({"segment": side.segments} | side.columns).with_columns(actual=side is pos)
            for side in (pos, neg)
        )


def _both(work: Callable[[T], U], first: T, second: T) -> list[U]:
    """On threads of their own, since they wait for tasks in the pool."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(work, (first, second)))
