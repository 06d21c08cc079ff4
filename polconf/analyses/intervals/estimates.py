"""Metrics with their intervals: by linearisation in the plan, and room for the bootstrap's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polconf.analyses.intervals import Confidence, formulas, ranking, variances
from polconf.analyses.intervals.formulas import UNLIMITED, Interval, Sheet, sqrt
from polconf.analyses.intervals.influence import Influences
from polconf.analyses.intervals.variances import Variance
from polconf.errors import UsageError
from polconf.ir.derivatives import ONE, variance_of_sums
from polconf.ir.plan import Output, Plan, double
from polconf.ir.steps import Step
from polconf.ir.terms import TRUE, Term, cases, coalesce, col, lit, null_like, when
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection, Names
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Needs, Proportion, Summary, as_proportion, over_counts, prefix_of
from polconf.tasks.task import Task

METRIC = col("metric_index")
"""In a result with a row for each metric: its place among those asked for."""


def interval_of(asked: Request) -> Interval:
    return Interval(col(asked.slot), col(f"low_{asked.column}"), col(f"high_{asked.column}"))


def size_of(asked: Request) -> Term:
    """A proportion's effective denominator."""
    return col(f"size_{asked.column}")


def error_of(asked: Request) -> Term:
    """The standard error or, where the rows show no variance, one from the interval's width."""
    return col(f"error_{asked.column}")


def freedom_of(asked: Request) -> Term:
    """The degrees of freedom of `error_of`."""
    return col(f"freedom_{asked.column}")


def clusters_of(asked: Request) -> Term:
    """With clusters: how many have rows in the metric's smallest denominator."""
    return col(f"clusters_{asked.column}")


def is_resampled(asked: Request) -> Term:
    """1 in the rows whose interval is left to the bootstrap, else 0."""
    return col(f"resample_{asked.column}")


def share_and_size(sheet: Sheet, of: Proportion, *, weighted: bool) -> tuple[Term, Term]:
    """A proportion and its effective denominator."""
    mass, share = sheet.let("mass", of.mass), sheet.let("share", of.share)
    if not weighted:
        return share, mass
    return share, formulas.effective_size(sheet, share, mass, of.squares, of.hit_squares)


@dataclass(frozen=True)
class Estimates:
    task: Task
    summary: Summary
    confidence: Confidence
    plan: Plan
    """The summary's, with the columns of `interval_of`, `error_of` and `freedom_of`; of `size_of`
    for a proportion; and of `clusters_of`."""
    resampled: Sequence[Request]
    """Those that have the column `is_resampled`."""
    influences: Sequence[Influences]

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


def always_resampled(asked: Request, confidence: Confidence) -> bool:
    return confidence.ci_method == "bootstrap" or not variances.is_linear(asked)


def where_to_resample(
    task: Task, asked: Request, confidence: Confidence, is_small: Term | None
) -> Term | None:
    """The rule that chooses the bootstrap. With few clusters it does no better than Student's t."""
    if always_resampled(asked, confidence):
        confidence.require_resolution()
        return TRUE
    return is_small if confidence.ci_method == "auto" and not task.clustered else None


def _is_proportion(asked: Request, *, averaged: bool) -> bool:
    return asked.metric.statistic == "share of rows" or bool(not averaged and as_proportion(asked))


def _riding(task: Task, needs: Needs, *, averaged: bool) -> tuple[Needs, list[Request]]:
    """The needs with sums that give variances from the metrics' own scan, and those they give."""
    of_rows: dict[str, Term] = {}
    of_ranks: dict[str, Term] = {}
    given = []
    for asked in () if task.clustered else needs.variances:
        kind, is_plain = asked.metric.kind, not (averaged or task.weighted)
        is_counted = _is_proportion(asked, averaged=averaged) or (kind == "rate" and not averaged)
        if is_counted or not variances.is_linear(asked):
            given.append(asked)
        elif kind == "loss" and is_plain:
            repeats = task.row_measure("rows") if task.counted else ONE
            of_rows[f"variance_{asked.column}"] = variance_of_sums(task.loss(asked), repeats)
            given.append(asked)
        elif kind == "ranking" and is_plain and (sums := ranking.rank_sums(asked)):
            of_ranks |= sums
            given.append(asked)
    return replace(needs, of_rows=of_rows, of_ranks=of_ranks), given


def _variance_in_summary(sheet: Sheet, summary: Summary, asked: Request) -> Variance:
    if asked.metric.kind == "rate":
        counts = (summary.counts(asked.roles, measure) for measure in ("mass", "squares"))
        return variances.of_counts(sheet, asked, *counts)
    if asked.metric.kind == "ranking":
        return variances.of_ranks(sheet, asked)
    n = summary.n(asked).cast("double")
    return Variance(col(f"variance_{asked.column}") * n / (n - 1.0), n, n)


def estimate(task: Task, segments: Segments, needs: Needs, confidence: Confidence) -> Estimates:
    """Intervals for `needs.variances`, except for counts: those are facts, and have none."""
    wanted = [asked for asked in needs.variances if asked.metric.kind != "count"]
    averaged, z = task.has_classes and not needs.averaging.per_class, confidence.z
    needs, given = _riding(task, replace(needs, variances=wanted), averaged=averaged)
    apart = list(needs.metrics.asked if task.clustered and needs.row_counts else wanted)
    if confidence.ci_method == "bootstrap" and not task.clustered:
        given = wanted
    apart = [one for one in apart if one not in given and one.metric.kind != "count"]
    unclustered = variances.unclustered_rows(task, apart)
    summary = task.summarise(segments, replace(needs, tallies={**needs.tallies, **unclustered}))
    sheet, faults, resampled = Sheet(), list(summary.plan.faults), []
    tables = variances.influences({"": task}, segments, apart, needs.averaging)
    step, found = variances.joined(sheet, summary.plan.step, tables)
    if unclustered:
        step, fault = variances.cluster_fault(step)
        faults.append(fault)
        for asked, variance in found.items():
            sheet.put(clusters_of(asked).value, coalesce(variance.units, 0.0))
    for asked in wanted:
        value, of, is_small = col(asked.slot), found.get(asked), None
        error = low = high = null_like(value)
        if always_resampled(asked, confidence):
            pass
        elif _is_proportion(asked, averaged=averaged):
            if of is None:
                proportion = summary.proportion(asked)
                assert proportion is not None
                share, size = share_and_size(sheet, proportion, weighted=summary.weighted)
            else:
                share, size = value, variances.proportion_size(sheet, value, of, z)
            _, low, high = formulas.wilson(sheet, share, size, z)
            error = when((share > 0.0) & (share < 1.0), sqrt(share * (1.0 - share) / size))
            sheet.put(size_of(asked).value, size)
        else:
            of = of or _variance_in_summary(sheet, summary, asked)
            (_, low, high), error = variances.interval(sheet, asked, of, z)
            if averaged or not variances.suits_any_size(asked):
                is_small = of.is_small(summary.n(asked)) | error.is_null()
            is_filled = needs.averaging.zero_division is not None and asked.metric.kind == "rate"
            if is_filled and not averaged:
                # A value that was filled in has no interval.
                defined = over_counts(asked.term, prefix_of(asked.roles)).not_null()
                low, high = when(defined, low), when(defined, high)
        low, high = (
            sheet.put(to.value, t)
            for to, t in zip(interval_of(asked)[1:], (low, high), strict=True)
        )
        sheet.put(error_of(asked).value, coalesce(error, (high - low) / (2.0 * z)))
        freedom = None if of is None else of.freedom
        sheet.put(freedom_of(asked).value, lit(UNLIMITED) if freedom is None else freedom)
        if (where := where_to_resample(task, asked, confidence, is_small)) is not None:
            sheet.put(is_resampled(asked).value, when(where & value.not_null(), 1, 0))
            resampled.append(asked)
    plan = replace(summary.plan, step=sheet.after(step, "intervals"), faults=faults)
    return Estimates(task, summary, confidence, plan, resampled, tables)


def metric_output(asked: Sequence[Request]) -> Output:
    named = cases((METRIC.eq(index), one.column) for index, one in enumerate(asked))
    return Output("metric", named, pl.String())


def comparable(task: Task, names: Names) -> MetricSelection:
    """Counts grow with the size of a segment, so there is nothing to learn from comparing them."""
    selection = task.select(names)
    if (counts := selection.of("count")) and not selection.everything:
        raise UsageError(f"{counts[0].column} is a count. Compare a rate, such as recall.")
    return selection.without(counts)
