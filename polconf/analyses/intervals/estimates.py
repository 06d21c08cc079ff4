"""Metrics with their intervals: Wilson and DeLong in the plan, and room for the bootstrap's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.formulas import Interval, Sheet, at_most
from polconf.errors import UsageError
from polconf.ir.plan import Output, Plan, double
from polconf.ir.steps import Step
from polconf.ir.terms import Term, add_up, cases, col, null_like, when
from polconf.metrics.record import SCORED
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection, Names
from polconf.tasks.segments import Segments
from polconf.tasks.summary import AUC, Needs, Proportion, RankSums, Summary
from polconf.tasks.task import Task

# Below this, a variance of placements is what rounding leaves of 0.
NO_SPREAD = 1e-13
METRIC = col("metric_index")
"""In a result with a row for each metric: its place among those asked for."""


def interval_of(asked: Request) -> Interval:
    return Interval(col(asked.slot), col(f"low_{asked.column}"), col(f"high_{asked.column}"))


def size_of(asked: Request) -> Term:
    """A proportion's effective denominator."""
    return col(f"size_{asked.column}")


def delong_variance(spreads: Sequence[Term], sizes: Sequence[Term]) -> Term:
    """From the variance of the placements in each class. Null where it says nothing."""
    usable = (add_up(spreads) > NO_SPREAD) & (at_most(*sizes) > 1.000001)
    return when(usable, add_up(v / (n - 1.0) for v, n in zip(spreads, sizes, strict=True)))


def from_auc(asked: Request, auc: Term) -> Term:
    """roc_auc or gini, given the AUC."""
    return asked.term.rewrite(lambda part: auc if part == AUC.term else None)


def share_and_size(sheet: Sheet, of: Proportion, *, weighted: bool) -> tuple[Term, Term]:
    """A proportion and its effective denominator."""
    mass, share = sheet.let("mass", of.mass), sheet.let("share", of.share)
    if not weighted:
        return share, mass
    return share, formulas.effective_size(sheet, share, mass, of.squares, of.hit_squares)


def _delong(sheet: Sheet, summary: Summary, sums: RankSums, z: float) -> Interval:
    auc, sizes = sums.auc, [sums.positives, sums.negatives]
    if summary.weighted:
        squares = summary.counts(SCORED, "squares")
        of_classes = zip(sizes, (squares.tp + squares.fn, squares.fp + squares.tn), strict=True)
        sizes = [sheet.let("size", mass * (mass / squared)) for mass, squared in of_classes]
    spreads = [
        sheet.let("spread", sums.positive_squares - formulas.squared(1.0 - auc)),
        sheet.let("spread", sums.negative_squares - formulas.squared(auc)),
    ]
    variance = sheet.let("variance", delong_variance(spreads, sizes))
    delong = formulas.on_logit_scale(sheet, auc, variance, z)
    # No AUC varies more than a proportion of the smaller class does (Birnbaum and Klose).
    score = formulas.wilson(sheet, auc, at_most(*sizes), z)
    usable = variance.not_null() & (auc > 0.0) & (auc < 1.0)
    return Interval(auc, when(usable, delong.low, score.low), when(usable, delong.high, score.high))


@dataclass(frozen=True)
class Estimates:
    task: Task
    summary: Summary
    confidence: Confidence
    plan: Plan
    """The summary's, with the columns of `interval_of`, and of `size_of` for a Wilson interval."""
    resampled: Sequence[Request]
    """Those whose bounds are null until the bootstrap fills them."""

    @property
    def asked(self) -> Sequence[Request]:
        """Those that have an interval."""
        return self.summary.needs.variances

    def shown(self, step: Step) -> Plan:
        """The plan of `metrics` or `per_class`, from a step like that of `plan`."""
        bounds: dict[str, list[Output]] = {}
        for asked in self.asked:
            _, low, high = interval_of(asked)
            name = asked.column
            bounds[name] = [double(f"{name}_low", low), double(f"{name}_high", high)]
        values = [one for value in self.plan.values for one in (value, *bounds.get(value.name, ()))]
        faults = [
            fault
            if fault.voids is None
            else replace(
                fault, voids=[n + end for n in fault.voids for end in ("", "_low", "_high")]
            )
            for fault in self.plan.faults
        ]
        return replace(self.plan, step=step, values=values, faults=faults)


def estimate(task: Task, segments: Segments, needs: Needs, confidence: Confidence) -> Estimates:
    """Intervals for `needs.variances`, except for counts: those are facts, and have none."""
    wanted = [asked for asked in needs.variances if asked.metric.kind != "count"]
    summary = task.summarise(segments, replace(needs, variances=wanted))
    sheet, z, closed, resampled = Sheet(), confidence.z, confidence.ci_method == "auto", []
    for asked in wanted:
        if closed and (proportion := summary.proportion(asked)):
            share, size = share_and_size(sheet, proportion, weighted=summary.weighted)
            _, low, high = formulas.wilson(sheet, share, size, z)
            sheet.put(size_of(asked).value, size)
        elif closed and (sums := summary.rank_sums(asked)):
            low, high = (from_auc(asked, end) for end in _delong(sheet, summary, sums, z)[1:])
        else:
            low = high = null_like(col(asked.slot))
            resampled.append(asked)
        for column, end in zip(interval_of(asked)[1:], (low, high), strict=True):
            sheet.put(column.value, end)
    if resampled:
        confidence.require_resolution()
    plan = replace(summary.plan, step=sheet.after(summary.plan.step, "intervals"))
    return Estimates(task, summary, confidence, plan, resampled)


def metric_output(asked: Sequence[Request]) -> Output:
    named = cases((METRIC.eq(index), one.column) for index, one in enumerate(asked))
    return Output("metric", named, pl.String())


def comparable(task: Task, names: Names) -> MetricSelection:
    """Counts grow with the size of a segment, so there is nothing to learn from comparing them."""
    selection = task.select(names)
    if (counts := selection.of("count")) and not selection.everything:
        raise UsageError(f"{counts[0].column} is a count. Compare a rate, such as recall.")
    return selection.without(counts)
