"""How far one distribution lies from another. Imported on first use, as NumPy is."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polconf.backends.polars import sorting

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

# A share of 0 would make PSI infinite.
SMALLEST_SHARE = 1e-4
_BLOCK = 64


def psi(current: Floats, baseline: Floats) -> float:
    """The population stability index of two sets of shares."""
    now, before = np.maximum(current, SMALLEST_SHARE), np.maximum(baseline, SMALLEST_SHARE)
    return float((now - before) @ np.log(now / before))


def jensen_shannon(current: Floats, baseline: Floats) -> float:
    """The distance in base 2, from 0 to 1."""
    middle = (current + baseline) / 2
    divergence = sum(s[s > 0] @ np.log2(s[s > 0] / middle[s > 0]) for s in (current, baseline)) / 2
    return float(np.sqrt(min(max(divergence, 0.0), 1.0)))


def of_classes(current: Floats, baseline: Floats) -> tuple[float, float, float]:
    """PSI, KS and Jensen-Shannon. Classes have no order, so KS is over every set of them."""
    now, before = current / current.sum(), baseline / baseline.sum()
    return psi(now, before), float(np.abs(now - before).sum() / 2), jensen_shannon(now, before)


@dataclass
class Sample:
    """Scores in rising order, and the share of the mass before each and after the last."""

    scores: Floats
    shares: Floats | None
    """None where every score counts once."""
    bins: int

    @classmethod
    def of(cls, bins: int, scores: Floats, mass: Floats | None = None) -> Sample:
        scores = scores.copy()
        if mass is None:
            sorting.sort(scores)
            return cls(scores, None, bins)
        running = np.concatenate([[0.0], np.cumsum(mass[sorting.sort_with_order(scores)])])
        return cls(scores, running / running[-1], bins)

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
            # The nudge keeps rounding in sums of weights from moving an exact quantile.
            places = np.searchsorted(self.shares, steps / self.bins - 1e-12)
        edges = self.scores[places - 1]
        heavy = edges[self.up_to(edges) - self.below(edges) > 1 / self.bins + 1e-12]
        return np.unique(np.concatenate([edges, np.nextafter(heavy[heavy > -np.inf], -np.inf)]))

    def binned(self, edges: Floats) -> Floats:
        reached = np.concatenate([[0.0], self.up_to(edges), [1.0]])
        return np.diff(reached)


def of_scores(current: Sample, baseline: Sample) -> tuple[float, float, float]:
    """PSI and Jensen-Shannon over the baseline's bins, and the exact KS between them."""
    now, before = current.binned(baseline.edges), baseline.binned(baseline.edges)
    return psi(now, before), _ks(current, baseline), jensen_shannon(now, before)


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
