"""How far one distribution lies from another. Imported on first use, as NumPy is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polconf.analyses.drift.in_database import QUANTILE_SLACK
from polconf.backends.polars import sorting

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

# A share of 0 would make PSI infinite.
SMALLEST_SHARE = 1e-4
_BLOCK = 64


@dataclass(frozen=True)
class Histogram:
    """The share of each table in each bin. The last bin holds the missing values."""

    bins: Sequence[Any]
    """The others: categories, or for numbers the highest that each bin takes."""
    now: Floats
    before: Floats
    ks: float | None
    """Among the values that are there."""

    @property
    def psi_parts(self) -> Floats:
        """What each bin adds to the population stability index."""
        now, before = np.maximum(self.now, SMALLEST_SHARE), np.maximum(self.before, SMALLEST_SHARE)
        parts: Floats = (now - before) * np.log(now / before)
        return parts

    @property
    def jensen_shannon(self) -> float:
        """The distance in base 2, from 0 to 1."""
        divergence = self._divergence(0.5, 0.5) / np.log(2)
        return float(np.sqrt(min(divergence, 1.0)))

    def _divergence(self, now: float, before: float) -> float:
        """Of the two tables from their mixture, given how much each weighs."""
        pooled = (now * self.now + before * self.before) / (now + before)
        sides = ((now, self.now), (before, self.before))
        return max(float(sum(n * s[s > 0] @ np.log(s[s > 0] / pooled[s > 0]) for n, s in sides)), 0)

    def p_value(self, now: float, before: float) -> float:
        """Of the test that both tables, of these effective sizes, fill the bins alike.

        Pearson's statistic overstates a nearly empty bin, and the G statistic many thin ones, so
        the smaller counts.
        """
        from scipy.special import chdtrc

        pooled = (now * self.now + before * self.before) / (now + before)
        if (filled := pooled > 0).sum() < 2:
            return 1.0
        gaps = (self.now - self.before)[filled]
        pearson = now * before / (now + before) * (gaps**2 / pooled[filled]).sum()
        return float(chdtrc(filled.sum() - 1, min(pearson, 2 * self._divergence(now, before))))

    def ks_p_value(self, now: float, before: float) -> float | None:
        """Kolmogorov's limit with Stephens' correction for size. Ties make it cautious."""
        from scipy.special import kolmogorov

        if self.ks is None:
            return None
        now, before = now * self.now[:-1].sum(), before * self.before[:-1].sum()
        root = np.sqrt(now * before / (now + before))
        return float(kolmogorov((root + 0.12 + 0.11 / root) * self.ks))


def _with_missing(shares: Floats, missing: float) -> Floats:
    return np.append(shares * (1 - missing), missing)


def of_categories(
    masses: Sequence[Mapping[Any, float]], missing: Sequence[float]
) -> Histogram | None:
    """From the current table and the baseline. With no order, KS is over every set of them."""
    if any(not side and share < 1 for side, share in zip(masses, missing, strict=True)):
        return None
    labels = sorted({*masses[0], *masses[1]})
    found = (np.array([side.get(label, 0.0) for label in labels]) for side in masses)
    now, before = (side / (side.sum() or 1.0) for side in found)
    ks = float(np.abs(now - before).sum() / 2) if all(masses) else None
    return Histogram(labels, _with_missing(now, missing[0]), _with_missing(before, missing[1]), ks)


@dataclass
class Sample:
    """Scores in rising order, and the share of the mass before each and after the last."""

    scores: Floats
    shares: Floats | None
    """None where every score counts once."""
    bins: int
    ks: float | None = None
    """Its distance from the baseline, where a database has found that and then merged scores."""

    @classmethod
    def of(
        cls, bins: int, values: pl.Series, mass: pl.Series | None, ks: float | None = None
    ) -> Sample | None:
        """None where every value is missing."""
        if mass is not None and values.has_nulls():
            mass = mass.filter(values.is_not_null())
        if not len(scores := values.drop_nulls().to_numpy(writable=True)):
            return None
        if mass is None:
            scores.sort()
            return cls(scores, None, bins)
        # This sort puts the highest first.
        rows = sorting.sort_rows(
            sorting.to_rows(-scores, np.ones(len(scores), bool), mass.to_numpy())
        )
        running = np.concatenate([[0.0], np.cumsum(rows["pos"])])
        return cls(0.0 - sorting.to_scores(rows["score"]), running / running[-1], bins, ks)

    def share(self, places: Places) -> Floats:
        return places / len(self.scores) if self.shares is None else self.shares[places]

    def below(self, scores: Floats) -> Floats:
        return self.share(np.searchsorted(self.scores, scores, "left"))

    def up_to(self, scores: Floats) -> Floats:
        return self.share(np.searchsorted(self.scores, scores, "right"))

    @cached_property
    def edges(self) -> Floats:
        """The upper ends of bins of equal mass. A score that fills a bin has one to itself."""
        steps = np.arange(1, self.bins)
        if self.shares is None:
            places = -(-steps * len(self.scores) // self.bins)
        else:
            places = np.searchsorted(self.shares, steps / self.bins - QUANTILE_SLACK)
        edges = self.scores[places - 1]
        heavy = edges[self.up_to(edges) - self.below(edges) > 1 / self.bins + QUANTILE_SLACK]
        return np.unique(np.concatenate([edges, np.nextafter(heavy[heavy > -np.inf], -np.inf)]))

    def binned(self, edges: Floats) -> Floats:
        reached = np.concatenate([[0.0], self.up_to(edges), [1.0]])
        return np.diff(reached)


def of_numbers(
    samples: Sequence[Sample | None],
    missing: Sequence[float],
    frozen: Sequence[float] | None,
    *,
    with_ks: bool,
) -> Histogram:
    """From the current table and the baseline, over the baseline's bins unless some are frozen."""
    current, baseline = samples
    edges = np.array(frozen or [], float) if frozen or not baseline else baseline.edges
    now, before = (s.binned(edges) if s else np.zeros(len(edges) + 1) for s in samples)
    ks = None
    if with_ks and current and baseline:
        ks = _ks(current, baseline) if current.ks is None else current.ks
    shares = _with_missing(now, missing[0]), _with_missing(before, missing[1])
    return Histogram([*edges.tolist(), np.inf], *shares, ks)


def _ks(current: Sample, baseline: Sample) -> float:
    """The current share leads most just after one of its scores, and lags most just before."""

    def gaps(first: Places, last: Places) -> Floats:
        """Both shares rise, so this bounds the gap between two places. At one, it is the gap."""
        lead = current.share(last + 1) - baseline.up_to(current.scores[first])
        return np.maximum(lead, baseline.below(current.scores[last]) - current.share(first))

    size = len(current.scores)
    starts = np.arange(0, size, _BLOCK)
    bounds = gaps(starts, np.minimum(starts + _BLOCK, size) - 1)
    open_blocks = bounds >= gaps(starts, starts).max()
    places = np.flatnonzero(open_blocks.repeat(_BLOCK)[:size])
    return float(max(gaps(places, places).max(), 0.0))
