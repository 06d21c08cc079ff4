"""Fits each of DuckDB's sorts to its input, after a quick look at the scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from polconf.backends.sql.scored import banded, by_rows, merged
from polconf.ir.steps import Placements, Rank, Scored, Step, Sweep, derive
from polconf.ir.terms import bucket, col

# Runs a query in which `{}` stands for the step, and gives its rows.
Look = Callable[[str, Step], list[Any]]

_BYTES_PER_ROW = 200
_SAMPLE, _BANDS, _FEW_SEGMENTS = 4_096, 256, 100


class FittedSorts:
    def __init__(self, root: Step, look: Look, fits: Callable[[float], bool]) -> None:
        self._look, self._fits = look, fits
        self.spills = False
        self.step = root.rewrite(lambda step: self._fit(step) if isinstance(step, Scored) else step)

    def _fit(self, step: Scored) -> Step:
        key = ", ".join([*step.keys, "score"])
        of_keys = f"approx_count_distinct(hash({', '.join(step.keys)}))" if step.keys else "1"
        sizes = f"SELECT count(*), approx_count_distinct(hash({key})), {of_keys} FROM ({{}})"
        ((rows, distinct, segments),) = self._look(sizes, step.input)
        tied = distinct * 4 < rows
        if isinstance(step, Placements):
            return step if self._fits(rows * _BYTES_PER_ROW) else merged.place(step, self._fit)
        assert isinstance(step, Rank | Sweep)
        if self._fits((distinct if tied else rows) * _BYTES_PER_ROW):
            if not tied:
                return step
            return merged.rank(step) if isinstance(step, Rank) else merged.sweep(step)
        # DuckDB spills a window's partitions well, but not one partition that is too large.
        self.spills = True
        sample = f"SELECT score FROM ({{}}) USING SAMPLE reservoir({_SAMPLE} ROWS) REPEATABLE (0)"
        scores = sorted(score for (score,) in self._look(sample, step.input))
        band = bucket(col("score"), sorted(set(scores[:: _SAMPLE // _BANDS])))

        def with_band(scored: Step) -> Step:
            return derive(scored, {"band": band}, "banded")

        if isinstance(step, Rank):
            # Merging ties is slow, and needed only where one score would swell its band.
            swells = tied or max(Counter(scores).values(), default=0) > 4 * _SAMPLE // _BANDS
            # The other way also numbers every band of every segment in memory.
            return (banded.rank if swells or segments > _FEW_SEGMENTS else by_rows.rank)(
                step, with_band
            )
        return banded.sweep(step, with_band)
