"""Finds the slices where a rate is worst, from counts for each combination of features.

A slice must be worse than the rest of its segment, and worse than the rest of each slice that it
narrows. Its p-value is the largest of those tests, which leaves out near-duplicates of a parent.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from polconf.analyses.bootstrap import percentiles as bootstrap
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import share_and_size
from polconf.analyses.intervals.formulas import Inline, wilson
from polconf.analyses.slices.features import OUTCOMES, Lattice
from polconf.backends.arrays import Array, Evaluator
from polconf.ir.terms import Term, col
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.tasks.summary import Counts, as_proportion, proportion_of
from polconf.tasks.task import Task

N, MASS, SQUARES = range(3)
SUM_NAMES = [f"{prefix}_{name}" for prefix in ("value", "square") for name in COUNTS]
_COUNTS, _SQUARES = (Counts(*map(col, SUM_NAMES[start : start + 4])) for start in (0, 4))
_NEWTON_STEPS = 30


def _evaluate(term: Term, sums: Array) -> Array:
    """`sums` ends in an axis for the four outcomes and one for rows, mass and squares."""

    def column(name: str) -> Array:
        prefix, _, outcome = name.rpartition("_")
        return sums[..., COUNTS.index(outcome), SQUARES if prefix == "square" else MASS]

    return Evaluator(column)(term)


@dataclass(frozen=True)
class Search:
    task: Task
    asked: Request
    min_n: int
    fdr: float

    @property
    def _sign(self) -> float:
        """Turns the metric into one of which more is worse."""
        return 1.0 if self.asked.metric.better == "lower" else -1.0

    def _value(self, sums: Array) -> Array:
        return _evaluate(self.asked.term, sums)

    def _share_and_size(self) -> tuple[Term, Term]:
        proportion = proportion_of(self.asked, _COUNTS, _SQUARES)
        assert proportion is not None
        return share_and_size(Inline(), proportion, weighted=self.task.weighted)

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

    def _chernoff(self, own: Array, parent: Array) -> Array:
        """A bound on the chance that rows drawn from the parent would move the rate so far."""
        shares = parent / parent[..., MASS].sum(-1)[:, None, None]
        nudged = shares[:, None] + 1e-7 * np.eye(OUTCOMES)[:, :, None]
        pull = np.nan_to_num(self._sign * (self._value(nudged) - self._value(shares)[:, None]))
        pull /= np.maximum(np.ptp(pull, axis=-1, keepdims=True), 1e-300)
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

    def _p_value(self, own: Array, parent: Array) -> Array:
        """Of being no worse than the rest of the parent. NaN where there is no rest to speak of."""
        rest = np.where(own[..., :1] < parent[..., :1], np.abs(parent - own), 0.0)
        lead = self._sign * (self._value(own) - self._value(rest))
        p, worse = np.where(np.isnan(lead), np.nan, 1.0), lead > 0
        if as_proportion(self.asked):
            p[worse] = self._fisher(own[worse], rest[worse])
        else:
            p[worse] = self._chernoff(own[worse], parent[worse])
        return p

    def _candidates(self, members: Sequence[int], sums: Array) -> pl.DataFrame:
        """`sums` starts with an axis for the segment and one for each of these features."""
        axes = tuple(range(1, len(members) + 1))
        named = sums[(slice(None), *[slice(-1)] * len(members))]
        at = np.nonzero(named[..., N].sum(-1) >= max(self.min_n, 1))
        own = sums[at]

        def parent(over: tuple[int, ...]) -> Array:
            return np.broadcast_to(sums.sum(over, keepdims=True), sums.shape)[at]

        p = np.zeros(len(own))
        for over in dict.fromkeys([*((axis,) for axis in axes), axes]):
            # What has failed one test need take no other.
            open_ = p <= self.fdr
            p[open_] = np.maximum(p[open_], self._p_value(own[open_], parent(over)[open_]))
        both = np.hstack([own[..., MASS], own[..., SQUARES]])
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

    def discoveries(self, lattice: Lattice, sums: Array) -> pl.DataFrame:
        """The slices that pass Benjamini and Hochberg's procedure, over all segments together.

        `sums` has a row for each segment, and a column for each of the lattice's slices.
        """
        found = pl.concat(self._candidates(*one) for one in _feature_sets(lattice, sums))
        scaled = pl.col("p_value") * pl.len() / pl.int_range(1, pl.len() + 1)
        found = found.sort("p_value").with_columns(p_adjusted=scaled.cum_min(reverse=True))
        found = found.filter(pl.col("p_adjusted") <= self.fdr)
        texts = [
            " & ".join(lattice.features[f].conditions[n] for f, n in zip(*one, strict=True))
            for one in found.select("features", "numbers").iter_rows()
        ]
        depth = pl.col("features").list.len()
        return found.with_columns(slice=pl.Series(texts, dtype=pl.String), depth=depth)

    def worst(self, found: pl.DataFrame, confidence: Confidence, k: int) -> pl.DataFrame:
        """Each segment's `k` worst by their intervals' optimistic ends, so that size counts."""
        found = found.with_columns(row=pl.int_range(pl.len()))
        if as_proportion(self.asked):
            share, size = self._share_and_size()
            evaluate = Evaluator(lambda name: found[name].to_numpy())
            ends = np.column_stack(
                [*map(evaluate, wilson(Inline(), share, size, confidence.z)[1:])]
            )
        else:
            rates = bootstrap.Bootstrap(confidence, found, ["row"])
            ends = rates.of_counts([self.asked], _COUNTS, _SQUARES)[self.asked.column]
        found = found.with_columns(
            *bootstrap.around(found["value"], ends, "value_low", "value_high"),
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
