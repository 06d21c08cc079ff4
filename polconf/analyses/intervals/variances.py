"""A metric's variance by linearisation, and the interval that follows from it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import product as combinations
from typing import NamedTuple

from polconf.analyses.intervals import formulas, influence, ranking
from polconf.analyses.intervals.formulas import (
    UNLIMITED,
    Interval,
    Sheet,
    at_least,
    at_most,
    sqrt,
    squared,
)
from polconf.analyses.intervals.influence import SHARE, Influences, Tasks, with_totals
from polconf.analyses.intervals.row_means import of_row_means
from polconf.errors import option
from polconf.ir.derivatives import ZERO, derivative, sum_of
from polconf.ir.plan import Fault
from polconf.ir.steps import Aggregate, Join, Step, derive
from polconf.ir.terms import (
    FALSE,
    Term,
    add_up,
    call,
    coalesce,
    col,
    largest,
    lit,
    smallest,
    total,
    when,
)
from polconf.metrics.record import COUNTS, Roles
from polconf.metrics.registry import BUILT_IN, Request
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Counts
from polconf.tasks.task import CLUSTER, Task

# Below this, a variance of single rows, relative to the value's square, is rounding.
NO_SPREAD = 1e-13
FEWEST_ROWS, FEWEST_OF_CLASS, FEWEST_UNMODELLED = 30, 10, 16


class Variance(NamedTuple):
    """Of a metric in each row of a summary, with the sizes of the smallest part it rests on."""

    variance: Term
    size: Term
    """Kish's effective number of units."""
    rows: Term
    most_rows: Term | None = None
    """Those of the largest part."""
    units: Term | None = None
    freedom: Term | None = None
    """None where the rows are independent and weigh alike."""
    rarest: Term | None = None
    """In an average over classes: the share of the rarest."""
    is_outweighed: Term = FALSE
    """Whether a few heavy negatives, which the sample may lack, would change the precision."""

    def says_something(self, value: Term) -> Term:
        return coalesce(self.variance * self.size > NO_SPREAD * squared(value), FALSE)

    def is_small(self, n: Term) -> Term:
        """Whether a segment of `n` rows is too small for linearisation to be trusted."""
        rarest = self.size if self.rarest is None else self.rarest * n
        return (n < FEWEST_ROWS) | (rarest < FEWEST_OF_CLASS - 1e-6) | self.is_outweighed


def is_linear(asked: Request) -> bool:
    """Whether the metric has a variance by linearisation, however large the sample."""
    if asked.metric.kind in ("ranking", "pairs"):
        return ranking.is_linear(asked)
    return not (asked.metric.binned or asked.metric.needs_order)


def of_counts(sheet: Sheet, asked: Request, counts: Counts, squares: Counts) -> Variance:
    """Of a rate on independent rows: its gradient over the four counts, and their own variances."""
    cells = dict(zip(COUNTS, counts, strict=True))
    slopes = [sheet.let("slope", derivative(asked.term, name).substitute(cells)) for name in COUNTS]

    def spread(sums: Sequence[Term]) -> Term:
        return sum_of(g * (g * s) for g, s in zip(slopes, sums, strict=True) if g != ZERO)

    variance, parts = spread(squares), influence.rests_on(asked)
    sizes = [counts.of(part) for part in parts]
    if squares != counts:
        # As for a proportion, heavy rows that missed a cell by chance must not narrow it.
        sides = [("tp", "fn"), ("fp", "tn")] * 2
        typical = (coalesce(squares.of(side) / counts.of(side), 0.0) for side in sides)
        kish = spread([cell * weight for cell, weight in zip(counts, typical, strict=True)])
        variance = at_least(sheet.let("design_variance", variance), sheet.let("kish", kish))
        sizes = [coalesce(m * (m / squares.of(p)), 0.0) for m, p in zip(sizes, parts, strict=True)]
    size = sheet.let("size", reduce(at_most, sizes))
    return Variance(sheet.let("variance", variance), size, size)


def of_ranks(sheet: Sheet, asked: Request) -> Variance:
    """On a summary that holds `ranking.rank_sums`."""
    sizes = col("rank_positives"), col("rank_negatives")
    size = sheet.let("size", at_most(*sizes))
    variance = sheet.let("variance", ranking.variance_of_ranks(asked))
    return Variance(variance, size, size, at_least(*sizes))


def influences(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], averaging: Averaging
) -> list[Influences]:
    """A table for each family of metrics that read the same rows in the same way."""
    of_rows = averaging.average == "samples"
    families: dict[tuple[str, Roles], list[Request]] = defaultdict(list)
    for one in asked:
        kind = "rate" if one.metric.kind == "sets" and not of_rows else one.metric.kind
        families[kind, one.roles].append(one)

    def of(kind: str, family: Sequence[Request]) -> Influences:
        if kind == "loss":
            return influence.of_losses(tasks, segments, family)
        if of_rows and kind != "sets":
            return of_row_means(tasks, segments, family, averaging)
        if kind not in ("rate", "sets"):
            return ranking.of_rankings(tasks, segments, family, averaging)
        if not tasks[""].has_classes:
            return influence.of_binary_rates(tasks, segments, family, per_class=averaging.per_class)
        if averaging.per_class:
            return influence.of_each_class(tasks[""], segments, family)
        return influence.of_averaged_rates(tasks, segments, family, averaging)

    return [of(kind, family) for (kind, _), family in families.items()]


def joined(
    sheet: Sheet, step: Step, tables: Sequence[Influences]
) -> tuple[Step, dict[Request, Variance]]:
    """A summary's step beside the sums of the squared influences, and the variances from those."""
    found: dict[Request, Variance] = {}
    for number, table in enumerate(tables):
        moments = _Moments(table, f"moment_{number + 1}")
        found |= {asked: moments.variance(sheet, asked) for asked in table.parts}
        step = Join(step, moments.step(), table.keys, title="with_moments")
    return step, found


class _Moments:
    """Gathers the sums over the units of one table that its variances need."""

    def __init__(self, table: Influences, prefix: str) -> None:
        self._table, self._prefix = table, prefix
        self._sums: dict[Term, str] = {}
        self._wholes: dict[Term, str] = {}

    def _named(self, aggregate: Term) -> Term:
        return col(self._sums.setdefault(aggregate, f"{self._prefix}_{len(self._sums) + 1}"))

    def step(self) -> Step:
        table = self._table
        units = with_totals(table.step, table.keys, {n: t for t, n in self._wholes.items()})
        return Aggregate(units, table.keys, {n: t for t, n in self._sums.items()}, "moments")

    def _units(self, mass: Term) -> Term:
        return self._named(total(1.0 / SHARE, mass > 0.0))

    def _sizes(self, sheet: Sheet, part: influence.Part) -> tuple[Term, Term, Term]:
        """Kish's size, the rows, and 1 over the degrees of freedom.

        Those are Satterthwaite's, for influences in proportion to the units' weights. As in Korn
        and Graubard, only what weights and clusters take away from those of plain rows counts.
        """
        whole = col(self._wholes.setdefault(total(part.mass), f"whole_{len(self._wholes) + 1}"))
        square = squared(part.mass / whole) * SHARE
        second, fourth = self._named(total(square)), self._named(total(squared(square) * SHARE))
        rows, even = self._named(total(part.rows)), squared(second) / fourth
        lost = 1.0 / at_least(even - 1.0, 1.0) - 1.0 / at_least(rows - 1.0, 1.0)
        return coalesce(1.0 / second, 0.0), rows, sheet.let("freedom_lost", lost)

    def variance(self, sheet: Sheet, asked: Request) -> Variance:
        parts = self._table.parts[asked]

        def moment(a: Term, b: Term, mass: Term) -> Term:
            units = self._units(mass)
            summed = self._named(total(a * b * SHARE))
            return when(units > 1.000001, summed * units / (units - 1.0))

        everything = add_up(part.mass for part in parts)
        if parts[1:] and asked.metric.statistic in ("auc", "maximum"):
            # Each class's influences sum to 0: Obuchowski's estimate, for single rows DeLong's.
            within = [moment(part.influence, part.influence, part.mass) for part in parts]
            between = moment(parts[0].influence, parts[1].influence, everything)
            variance = add_up(within) + 2.0 * between
        else:
            whole = sum_of(part.influence for part in parts)
            variance = moment(whole, whole, everything)
        sizes, rows, lost = zip(*(self._sizes(sheet, part) for part in parts), strict=True)
        most_lost = reduce(at_least, lost)
        rarest, is_outweighed = self._table.rarest, FALSE
        if parts[1:] and asked.metric is ranking.AVERAGE_PRECISION.metric:
            positives, negatives = (self._named(total(part.mass)) for part in parts)
            is_outweighed = positives / negatives * sizes[1] < at_most(rows[0] / 2.0, FEWEST_ROWS)
        return Variance(
            sheet.let("variance", variance),
            sheet.let("size", reduce(at_most, sizes)),
            sheet.let("rows", reduce(at_most, rows)),
            reduce(at_least, rows),
            reduce(at_most, [self._units(part.mass) for part in parts]),
            sheet.let("freedom", when(most_lost > 1.0 / UNLIMITED, 1.0 / most_lost, UNLIMITED)),
            None if rarest is None else self._named(smallest(rarest)),
            is_outweighed,
        )


def unclustered_rows(task: Task, asked: Sequence[Request]) -> dict[str, Term]:
    """The tally that `cluster_fault` needs."""
    if not (task.clustered and asked):
        return {}
    used = reduce(lambda a, b: a | b, dict.fromkeys(task.complete(one.roles) for one in asked))
    return {"unclustered": CLUSTER.is_null() & used}


def cluster_fault(step: Step) -> tuple[Step, Fault]:
    message = (
        f"Some rows have no value in the column of {option('cluster')}, so it is not known which "
        "rows they go with. Fill it in, with an id of its own for a row that stands alone."
    )
    flag = when(largest(col("unclustered")).over() > 0, 1, 0)
    return derive(step, {"bad_cluster": flag}, "checked_clusters"), Fault(
        "bad_cluster", message, []
    )


def bounds_of(asked: Request) -> tuple[float, float]:
    """Its bounds, but none on a side where a user's formula passes the one that it was given."""
    least, most = asked.metric.bounds
    if asked.metric in BUILT_IN or asked.metric.kind != "rate":
        return least, most
    import numpy as np

    from polconf.backends.arrays import Evaluator

    tables = np.array([*combinations((1.0, 30.0, 1e4), repeat=len(COUNTS))])
    values = Evaluator(lambda name: tables[:, COUNTS.index(name)])(asked.term)
    below, above = np.any(values < least - 1e-9), np.any(values > most + 1e-9)
    return -math.inf if below else least, math.inf if above else most


def proportion_size(sheet: Sheet, share: Term, of: Variance, z: float) -> Term:
    """Korn and Graubard's effective denominator of a proportion of clustered rows."""
    design = sheet.let("design_size", share * (1.0 - share) / of.variance)
    usable = of.says_something(share) & (design > 0.0)
    critical = formulas.student(sheet, z, of.freedom)
    return sheet.let(
        "size", when(usable, at_most(design, of.rows) * squared(z / critical), of.size)
    )


def interval(sheet: Sheet, asked: Request, of: Variance, z: float) -> tuple[Interval, Term]:
    """On a scale that keeps within the metric's bounds. Also the standard error, or null."""
    value, (least, most) = col(asked.slot), bounds_of(asked)
    is_bounded, variance = math.isfinite(most - least), of.variance
    usable = of.says_something(value) & (value > least) & (value < most)
    share = sheet.let("share", (value - least) / (most - least)) if is_bounded else value
    if suits_any_size(asked) and of.rarest is None:
        variance = at_least(variance, _least_variance(asked, share, of) * (most - least) ** 2)
    error = sheet.let("error", when(usable, sqrt(variance)))
    reach = sheet.let("reach", formulas.student(sheet, z, of.freedom) * error)
    if is_bounded:
        found = formulas.on_logit_scale(sheet, share, reach / (most - least))
        # No AUC varies more than a proportion of the smaller class does (Birnbaum and Klose).
        score = formulas.wilson(sheet, share, at_least(of.size, 1.0), z)
        ends = map(coalesce, found[1:], score[1:])
        low, high = (least + (most - least) * end for end in ends)
    elif math.isfinite(least):
        factor = sheet.let("factor", call("exp", at_most(reach / (value - least), 100.0)))
        low = coalesce(least + (value - least) / factor, least)
        high = coalesce(least + (value - least) * factor, most)
    else:
        low, high = coalesce(value - reach, least), coalesce(at_most(value + reach, most), most)
    if asked.metric.statistic == "maximum":
        low = at_most(sheet.let("low", low), value - reach) - _peak_bias(sheet, value, of)
        low = at_least(sheet.let("low", low), least)
    return Interval(value, *(when(value.not_null(), end) for end in (low, high))), error


def suits_any_size(asked: Request) -> bool:
    """Whether, for one class against the rest, `interval` allows for few rows."""
    return asked.metric.statistic in ("auc", "maximum")


def _least_variance(asked: Request, share: Term, of: Variance) -> Term:
    """A handful of positives often all rank well, and their own variance is then far too small.

    An AUC then has Hanley and McNeil's, in Newcombe's form, and ks that of a symmetric curve.
    """
    few, many = of.rows, of.rows if of.most_rows is None else of.most_rows
    if asked.metric.statistic == "auc":
        shape = (1.0 - share) / (2.0 - share) + share / (1.0 + share)
        modelled = share * (1.0 - share) * (1.0 + ((few + many) / 2.0 - 1.0) * shape) / (few * many)
    else:
        modelled = (1.0 - squared(share)) / 4.0 * (1.0 / few + 1.0 / many)
    return when(few < FEWEST_UNMODELLED, modelled, 0.0)


def _peak_bias(sheet: Sheet, ks: Term, of: Variance) -> Term:
    """How far noise lifts the top of a parabola (Chernoff), as curved as for binormal scores."""
    if of.rarest is not None:
        # One class's bias, which the mean of all does not shrink.
        noise = 1.0 / (of.rarest * of.size)
    else:
        noise = 1.0 / of.size + 1.0 / (of.rows if of.most_rows is None else of.most_rows)
    cubed = squared(sheet.let("noise", noise)) * (1.0 - squared(ks)) / (2.0 * math.pi * ks)
    return sheet.let("bias", coalesce(call("exp", call("ln", cubed) / 3.0), lit(0.0)))
