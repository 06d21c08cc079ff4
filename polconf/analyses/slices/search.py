"""Finds the slices where a rate is worst, from counts for each combination of features.

A slice must be worse than the rest of its segment, and worse than the rest of each slice that it
narrows. Its p-value is the largest of those tests, which leaves out near-duplicates of a parent.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from polconf.analyses.bootstrap import percentiles as bootstrap
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import share_and_size
from polconf.analyses.intervals.formulas import Inline, wilson
from polconf.analyses.slices.features import OUTCOMES, PRODUCTS, Lattice
from polconf.backends.arrays import Array, Evaluator
from polconf.ir.derivatives import derivative
from polconf.ir.terms import Term, col
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.tasks.summary import Counts, as_proportion, proportion_of
from polconf.tasks.task import Task

N, MASS, SQUARES = range(3)
SUM_NAMES = [f"{prefix}_{name}" for prefix in ("value", "square") for name in COUNTS]
_COUNTS, _SQUARES = (Counts(*map(col, SUM_NAMES[start : start + 4])) for start in (0, 4))
_NEWTON_STEPS = 30
Clusters = Mapping[tuple[int, ...], Array]
"""For some sets of features: the `cluster_sums` by segment and by each of those features."""


def _evaluate(term: Term, sums: Array) -> Array:
    """`sums` ends in an axis for the four outcomes and one for rows, mass and squares."""

    def column(name: str) -> Array:
        prefix, _, outcome = name.rpartition("_")
        return sums[..., COUNTS.index(outcome), SQUARES if prefix == "square" else MASS]

    return Evaluator(column)(term)


def _design_effect(sums: Array, clusters: Array, pull: Array) -> Array:
    """The variance with clusters over that without (Rao and Scott), from 1; NaN if that is 0."""
    of_rows = (sums[..., SQUARES] * pull**2).sum(-1)
    of_clusters = sum(
        (1 if j == k else 2) * pull[:, j] * pull[:, k] * products
        for (j, k), products in zip(PRODUCTS, clusters.T[1:], strict=True)
    )
    return np.maximum(of_clusters / np.where(of_rows > 0, of_rows, np.nan), 1.0)


def _inflated(sums: Array, effect: Array) -> Array:
    """With the effective size divided by the design effect."""
    found = sums.copy()
    found[..., SQUARES] *= np.nan_to_num(effect, nan=1.0)[:, None]
    return found


@dataclass(frozen=True)
class Search:
    task: Task
    asked: Request
    min_n: int
    fdr: float
    confidence: Confidence

    @property
    def _sign(self) -> float:
        """Turns the metric into one of which more is worse."""
        return 1.0 if self.asked.metric.better == "lower" else -1.0

    def _value(self, sums: Array) -> Array:
        return _evaluate(self.asked.term, sums)

    def _share_and_size(self) -> tuple[Term, Term]:
        proportion = proportion_of(self.asked, _COUNTS, _SQUARES)
        assert proportion is not None
        return share_and_size(
            Inline(), proportion, weighted=self.task.weighted or self.task.clustered
        )

    def _fisher(self, own: Array, rest: Array) -> Array:
        from scipy.stats import hypergeom

        terms = self._share_and_size()
        (share, size), (other, other_size) = ([_evaluate(t, s) for t in terms] for s in (own, rest))
        if self._sign < 0:
            share, other = 1 - share, 1 - other
        drawn, others = np.rint(size), np.rint(other_size)
        bad = np.rint(share * drawn)
        all_bad, whole = bad + np.rint(other * others), drawn + others
        # The exact tail is slow, and of no use where the count is within half an error of chance.
        expected = drawn * all_bad / whole
        variance = expected * (1 - all_bad / whole) * others / whole
        far = bad - expected > np.sqrt(variance) / 2
        p = np.ones(len(own))
        p[far] = hypergeom.sf(bad[far] - 1, whole[far], all_bad[far], drawn[far])
        return p

    def _pull(self, sums: Array) -> Array:
        """How far a row of each outcome makes the rate worse, on a scale of its own."""
        shares = sums / sums[..., MASS].sum(-1)[:, None, None]
        slopes = (_evaluate(derivative(self.asked.term, name), shares) for name in COUNTS)
        pull = np.nan_to_num(self._sign * np.column_stack(np.broadcast_arrays(*slopes)))
        return pull / np.maximum(np.ptp(pull, axis=-1, keepdims=True), 1e-300)

    def _chernoff(self, own: Array, parent: Array) -> Array:
        """A bound on the chance that rows drawn from the parent would move the rate so far."""
        shares, pull = parent / parent[..., MASS].sum(-1)[:, None, None], self._pull(parent)
        mass = own[..., MASS].sum(-1)
        pull -= (pull * own[..., MASS]).sum(-1, keepdims=True) / mass[:, None]
        tilt = np.zeros((len(own), 1))
        for _ in range(_NEWTON_STEPS):
            tilted = shares[..., MASS] * np.exp(tilt * pull)
            slope, curve = ((tilted * pull**k).sum(-1, keepdims=True) for k in (1, 2))
            tilt = np.clip(tilt - np.clip(slope / np.maximum(curve, 1e-300), -2, 2), 0, 60)
        # As for a proportion, the size is the smaller one where weights go with the outcome.
        spread = (own[..., SQUARES] * pull**2).sum(-1)
        design = mass * (own[..., MASS] * pull**2).sum(-1) / np.where(spread > 0, spread, np.nan)
        size = np.fmin(mass * mass / own[..., SQUARES].sum(-1), design)
        return np.minimum((shares[..., MASS] * np.exp(tilt * pull)).sum(-1), 1.0) ** size

    def _p_value(self, own: Array, parent: Array, clusters: Sequence[Array]) -> Array:
        """Of being no worse than the rest of the parent. NaN where there is no rest to speak of.

        `clusters` is empty, or holds the `cluster_sums` of the slices and of the parents.
        """
        rest = np.where(own[..., :1] < parent[..., :1], np.abs(parent - own), 0.0)
        if clusters:
            pull, (of_own, of_parent) = self._pull(parent), clusters
            effect = _design_effect(own, of_own, pull), _design_effect(own, of_own, self._pull(own))
            own = _inflated(own, np.fmax(*effect))
            rest = _inflated(rest, _design_effect(rest, of_parent - of_own, pull))
        lead = self._sign * (self._value(own) - self._value(rest))
        p, worse = np.where(np.isnan(lead), np.nan, 1.0), lead > 0
        if as_proportion(self.asked):
            p[worse] = self._fisher(own[worse], rest[worse])
        else:
            p[worse] = self._chernoff(own[worse], parent[worse])
        return p

    def _candidates(
        self, members: tuple[int, ...], sums: Array, clusters: Clusters | None
    ) -> pl.DataFrame:
        """`sums` starts with an axis for the segment and one for each of these features."""
        axes = tuple(range(1, len(members) + 1))
        named = sums[(slice(None), *[slice(-1)] * len(members))]
        at = np.nonzero(named[..., N].sum(-1) >= max(self.min_n, 1))
        own = sums[at]

        def parent(over: tuple[int, ...]) -> Array:
            return np.broadcast_to(sums.sum(over, keepdims=True), sums.shape)[at]

        def of_clusters(over: tuple[int, ...]) -> Array:
            kept = [axis for axis in axes if axis not in over]
            block = (clusters or {}).get(tuple(members[axis - 1] for axis in kept))
            if block is None:
                return np.zeros((len(own), 1 + len(PRODUCTS)))
            return block[(at[0], *(at[axis] for axis in kept))]

        p = np.zeros(len(own))
        if clusters is not None:
            p[of_clusters(())[:, 0] < max(self.min_n, 2)] = 1.0
        for over in dict.fromkeys([*((axis,) for axis in axes), axes]):
            # What has failed one test need take no other.
            open_ = p <= self.fdr
            sides = [] if clusters is None else [of_clusters(o)[open_] for o in ((), over)]
            p[open_] = np.maximum(p[open_], self._p_value(own[open_], parent(over)[open_], sides))
        squares = own[..., SQUARES]
        if clusters is not None:
            squares = squares * self._widening(own, of_clusters(()))[:, None]
        both = np.hstack([own[..., MASS], squares])
        columns = {
            "group": at[0],
            "features": np.tile(members, (len(own), 1)),
            "numbers": np.column_stack(at[1:]),
            "n": own[..., N].sum(-1).astype(np.int64),
            "value": self._value(own),
            "overall": self._value(parent(axes)),
            "p_value": p,
        } | dict(zip(SUM_NAMES, both.T, strict=True))
        as_lists = pl.col("features", "numbers").cast(pl.List(pl.Int64))
        return pl.DataFrame(columns).with_columns(as_lists).filter(pl.col("p_value").is_not_nan())

    def _widening(self, own: Array, clusters: Array) -> Array:
        """By how much clusters, and their being few, raise the variance in a slice's interval."""
        from scipy.special import stdtrit

        count = np.maximum(clusters[:, 0], 2)
        effect = _design_effect(own, clusters, self._pull(own))
        # Where all its rows are alike, each cluster counts as one row.
        effect = np.where(np.isnan(effect), own[..., N].sum(-1) / count, effect)
        student = stdtrit(count - 1, self.confidence.tail) / self.confidence.z
        return effect * count / (count - 1) * student**2

    def discoveries(
        self, lattice: Lattice, sums: Array, clusters: Clusters | None = None
    ) -> pl.DataFrame:
        """The slices that pass Benjamini and Hochberg's procedure, over all segments together.

        `sums` has a row for each segment, and a column for each of the lattice's slices.
        """
        found = pl.concat(self._candidates(*one, clusters) for one in _feature_sets(lattice, sums))
        scaled = pl.col("p_value") * pl.len() / pl.int_range(1, pl.len() + 1)
        found = found.sort("p_value").with_columns(p_adjusted=scaled.cum_min(reverse=True))
        found = found.filter(pl.col("p_adjusted") <= self.fdr)
        texts = [
            " & ".join(lattice.features[f].conditions[n] for f, n in zip(*one, strict=True))
            for one in found.select("features", "numbers").iter_rows()
        ]
        depth = pl.col("features").list.len()
        return found.with_columns(slice=pl.Series(texts, dtype=pl.String), depth=depth)

    def worst(self, found: pl.DataFrame, k: int) -> pl.DataFrame:
        """Each segment's `k` worst by their intervals' optimistic ends, so that size counts."""
        found, confidence = found.with_columns(row=pl.int_range(pl.len())), self.confidence
        if as_proportion(self.asked):
            share, size = self._share_and_size()
            evaluate = Evaluator(lambda name: found[name].to_numpy())
            ends = np.column_stack(
                [*map(evaluate, wilson(Inline(), share, size, confidence.z)[1:])]
            )
        else:
            rates = bootstrap.Bootstrap(confidence, found, ["row"])
            ends = rates.of_counts([self.asked], _COUNTS, _SQUARES)[self.asked.column]
        low, high = bootstrap.around(found["value"], ends).T
        found = found.with_columns(
            value_low=pl.Series(low, nan_to_null=True),
            value_high=pl.Series(high, nan_to_null=True),
            metric=pl.lit(self.asked.column),
            difference=pl.col("value") - pl.col("overall"),
        )
        badness = -pl.col("value_low") if self._sign > 0 else pl.col("value_high")
        ordered = found.sort("group", badness.round(9), "depth", "slice")
        return ordered.filter(pl.int_range(pl.len()).over("group") < k)


def _feature_sets(lattice: Lattice, sums: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    seen = set()
    for members, shape, start in zip(lattice.sets, lattice.shapes, lattice.starts, strict=False):
        block = sums[:, start : start + np.prod(shape)].reshape(len(sums), *shape, OUTCOMES, 3)
        for size in range(1, lattice.depth + 1):
            for some in combinations(members, size):
                if some not in seen:
                    seen.add(some)
                    others = tuple(1 + i for i, one in enumerate(members) if one not in some)
                    yield some, block.sum(others)


def spread(counts: pl.DataFrame, group: pl.Series, lattice: Lattice) -> Array:
    """The rows of `Lattice.counts` as the array that a search takes."""
    sums = np.zeros((group.n_unique(), lattice.starts[-1] * OUTCOMES, 3))
    sums[group.to_numpy(), counts["slice"].to_numpy()] = counts["n", "value", "overall"].to_numpy()
    return sums.reshape(len(sums), lattice.starts[-1], OUTCOMES, 3)


def with_parents(lattice: Lattice, found: pl.DataFrame) -> tuple[Lattice, list[int]]:
    """A lattice for some slices and for those that they narrow, and their numbers in it."""
    wanted: set[tuple[tuple[int, ...], tuple[int, ...]]] = {((), ())}
    for members, numbers in found.select("features", "numbers").iter_rows():
        for size in (len(members) - 1, len(members)):
            wanted.update(
                zip(combinations(members, size), combinations(numbers, size), strict=True)
            )
    narrow = lattice.of_sets(members for members, _ in wanted)
    places = dict(zip(narrow.sets, zip(narrow.starts, narrow.shapes, strict=False), strict=True))
    slices = (
        places[members][0] + (np.ravel_multi_index(numbers, places[members][1]) if members else 0)
        for members, numbers in wanted
    )
    return narrow, sorted(map(int, slices))


def by_features(sums: pl.DataFrame, segments: int, lattice: Lattice) -> Clusters:
    """The rows of `Lattice.cluster_sums`, with a `group` for their segment, as a search takes."""
    found = np.zeros((segments, lattice.starts[-1], 1 + len(PRODUCTS)))
    columns = sums.select("clusters", "^product_.*$")
    found[sums["group"].to_numpy(), sums["slice"].to_numpy()] = columns.to_numpy()
    spans = zip(lattice.sets, lattice.shapes, pairwise(lattice.starts), strict=True)
    return {one: found[:, a:b].reshape(segments, *shape, -1) for one, shape, (a, b) in spans}
