"""Resamples a count table group by group, and sums up the draws as intervals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from polconf.analyses.bootstrap import draws, replicates
from polconf.analyses.bootstrap.replicates import Cells, Model
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.variances import bounds_of
from polconf.backends.arrays import Array
from polconf.backends.polars.expressions import lower
from polconf.errors import Limit, UsageError
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import BUILT_IN, Request
from polconf.tasks.summary import Counts
from polconf.tasks.task import CLUSTER

_CURE = "Ask for no interval of that metric, or for fewer resamples, or evaluate a sample."
BOOTSTRAP_CELLS = Limit(2_000_000, "cells for the bootstrap to draw from", _CURE)
BOOTSTRAP_DRAWS = Limit(2_000_000_000, "cells times resamples in the bootstrap", _CURE)
# Small segments have an interval without the bootstrap, so they get only this part of the limits.
_OPTIONAL_SHARE = 10
# Beside its cells, a group costs about as much as this many.
_GROUP_CELLS = 20
# A maximum, or a sum of absolute values, is biased upward by about twice what its resamples show,
# and most where it is truly 0. Each end moves down by this multiple, set by simulating coverage.
_PEAK_BIASES = np.array([4.5, 2.0])


class TooManyCells(UsageError):
    """The table to draw from is past a limit."""


@dataclass(frozen=True)
class Bootstrap:
    """For each row of `result`, which `keys` tell apart."""

    confidence: Confidence
    result: pl.DataFrame
    keys: Sequence[str]
    averaged: bool = False
    """The metrics are means over classes."""
    paired: bool = False
    """The statistic is one model's value less another's."""
    optional: bool = False
    """The metrics are linearised too, and keep those intervals if there is too much to draw."""

    def require_few(self, groups: int) -> None:
        if groups * _GROUP_CELLS > self.most_cells:
            raise self.too_many(f", at {_GROUP_CELLS} for each of {groups:,} segments or classes")

    def too_many(self, where: str) -> TooManyCells:
        if self.most_cells < BOOTSTRAP_CELLS.most:
            return TooManyCells(BOOTSTRAP_DRAWS.message(where=where))
        return TooManyCells(BOOTSTRAP_CELLS.message(where=where))

    @property
    def most_cells(self) -> int:
        most = min(BOOTSTRAP_CELLS.most, BOOTSTRAP_DRAWS.most // self.confidence.resamples)
        return most // _OPTIONAL_SHARE if self.optional else most

    def of_counts(
        self, asked: Sequence[Request], counts: Counts, squares: Counts
    ) -> Mapping[str, Array]:
        """For rates of the four counts that the result already holds."""
        self.require_few(self.result.height)
        cells = (
            self.result.with_columns(
                actual=name in ("tp", "fn"),
                flagged=name in ("tp", "fp"),
                mass=lower(mass).cast(pl.Float64),
                squares=lower(squared).cast(pl.Float64),
            ).select(*self.keys, "actual", "flagged", "mass", "squares")
            for name, mass, squared in zip(COUNTS, counts, squares, strict=True)
        )
        table = pl.concat(cells).filter(pl.col("mass") > 0)
        return self.summarise(table, partial(replicates.binary_rates, asked), asked)

    def summarise(
        self, table: pl.DataFrame, model: Model, asked: Sequence[Request]
    ) -> Mapping[str, Array]:
        """For each metric, three columns: the low end, the high end and the standard error."""
        found = {one.column: np.full((self.result.height, 3), np.nan) for one in asked}
        for index, cells in self._groups(table):
            statistic, mass, cluster = model(cells), cells["mass"], cells.get(CLUSTER.value)
            seen = draws.observed(statistic, mass)
            drawn = draws.resample(statistic, cells, self.confidence)
            squares = cells["squares"] if cluster is None else np.bincount(cluster, mass) ** 2
            size = mass.sum() * (mass.sum() / squares.sum())
            for one in asked:
                if not np.isnan(value := seen[one.column][0]):
                    summary = self._summary(one, value, drawn, size, cluster is not None)
                    found[one.column][index] = summary
        return found

    def _groups(self, table: pl.DataFrame) -> Iterator[tuple[int, Cells]]:
        """Each row of the result that has cells, with them in an order that all engines share."""
        if keys := self.keys:
            rows = self.result.select(*keys, group=pl.int_range(pl.len()))
            alike = table.cast({key: rows.schema[key] for key in keys})
            table = alike.join(rows, keys, nulls_equal=True).drop(keys)
        else:
            table = table.with_columns(group=0)
        table = table.sort("group", *sorted({*table.columns} - {"group", "mass", "squares"}))
        columns = {c.name: c if c.dtype == pl.List else c.to_numpy() for c in table}
        group = table["group"].to_numpy()
        for start, end in pairwise(np.flatnonzero(np.diff(group, prepend=-1, append=-1)).tolist()):
            yield group[start], {name: values[start:end] for name, values in columns.items()}

    def _summary(
        self, asked: Request, value: float, draw: Mapping[str, Array], size: float, clustered: bool
    ) -> tuple[float, float, float]:
        drawn, tail = draw[asked.column], self.confidence.tail
        defined = ~np.isnan(drawn)
        plain, drawn = drawn[defined & draw[draws.WITHOUT_PRIOR]], np.sort(drawn[defined])
        least, most = bounds_of(asked)
        least, most = (least - most, most - least) if self.paired else (least, most)
        if len(plain) == 0 or drawn[-1] - drawn[0] < 1e-12:
            # Wilson's bound on the share of rows that are unlike all those seen.
            unseen = 1 / (1 + size / self.confidence.z**2)
            return value + unseen * (least - value), value + unseen * (most - value), np.nan
        is_maximum, is_binned = asked.metric.statistic == "maximum", asked.metric.binned
        is_mean = asked.metric.kind == "loss" and not is_binned
        cut = _expanded(tail, size) if is_maximum or is_mean or clustered else tail
        ranks = np.array([cut, 1 - cut]) * (len(drawn) + 1) - 1
        ends, bias = np.interp(ranks, np.arange(len(drawn)), drawn), plain.mean() - value
        if (is_maximum or is_binned) and not self.paired:
            ends = np.maximum(ends - _PEAK_BIASES * max(bias, 0.0), least)
            if is_binned and np.mean(draw[replicates.NOISE] >= value) > tail:
                ends[0] = least
        elif self.averaged and asked.metric in BUILT_IN and most < np.inf:
            # Averaging shrinks the classes' noise but not their bias, which resamples have twice.
            ends = np.clip(ends - 2 * bias, least, most)
        return ends[0], ends[1], float(drawn.std())


def _expanded(tail: float, size: float) -> float:
    """The smaller tail that makes percentiles of a mean as wide as Student's interval."""
    from scipy.special import ndtr, stdtrit

    freedom = max(size - 1, 1)
    return float(ndtr(stdtrit(freedom, tail) * np.sqrt(1 + 2 / freedom)))


def around(value: pl.Series, ends: Array) -> Array:
    """The ends, widened to hold the value, from which the prior may have pulled them away."""
    values = value.cast(pl.Float64).to_numpy()
    return np.column_stack([np.minimum(ends[:, 0], values), np.maximum(ends[:, 1], values)])
