"""Each segment's metrics against those of a reference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.bootstrap import query_of
from polconf.analyses.fairness import chart
from polconf.analyses.fairness.groups import OWN, REST, Groups, WithRest
from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.estimates import (
    METRIC,
    Estimates,
    clusters_of,
    comparable,
    error_of,
    estimate,
    freedom_of,
    interval_of,
    metric_output,
    size_of,
)
from polconf.analyses.intervals.formulas import Interval, Sheet
from polconf.errors import UsageError, listing, option, require_choice
from polconf.ir.derivatives import sum_of
from polconf.ir.plan import Fault, Output, Plan, distinct_values, double, integer
from polconf.ir.steps import Aggregate, Filter, Join, Select, Stack, Step, Union, derive, keep
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    all_of,
    call,
    clip,
    coalesce,
    col,
    count,
    largest,
    lit,
    null_like,
    total,
    when,
)
from polconf.metrics.registry import Request
from polconf.metrics.selection import Names
from polconf.queries.query import Query
from polconf.tasks.columns import LabelType
from polconf.tasks.reduce import flag_columns
from polconf.tasks.summary import Averaging, Needs
from polconf.tasks.task import CLUSTER, Task

Against = Literal["largest", "best", "rest"]
_OWN = Interval(col("estimate"), col("estimate_low"), col("estimate_high"))
_REFERENCE = Interval(col("reference_value"), col("reference_low"), col("reference_high"))
_IS_REFERENCE, _ELIGIBLE = col("is_reference"), col("eligible")
_CORRELATION = col("correlation")


def disparity(
    data: Predictions[Task],
    names: Names,
    groups: Groups,
    averaging: Averaging,
    confidence: Confidence,
    reference: object = None,
    against: Against | None = None,
) -> Query:
    selection = comparable(data.task, _default_metrics(data.task) if names is None else names)
    needs = Needs(selection, averaging, selection.asked)
    found = _Disparity(data.task, needs, groups, confidence, reference, against)
    display = data.display("disparity", groups.segments, chart.disparity, selection.roles)
    return query_of(found.estimates, data.engine, display, found.plan)


def _default_metrics(task: Task) -> list[str]:
    if task.has_classes:
        return [task.headline]
    outcome = "selection_rate" if task.favourable is None else "favourable_rate"
    return [outcome, "recall", "fpr", "precision"] if task.has_truth else [outcome]


class _Disparity:
    def __init__(
        self,
        task: Task,
        needs: Needs,
        groups: Groups,
        confidence: Confidence,
        reference: object,
        against: Against | None,
    ) -> None:
        if reference is not None and against is not None:
            raise UsageError(
                f"{option('reference')} and {option('against')} would each choose the reference. "
                "Give one."
            )
        require_choice("reference rule", against or "largest", get_args(Against))
        self.groups, self.against = groups, against
        self._named = None if reference is None else _matches(groups, reference)
        self._reference = reference
        if against != "rest":
            self.estimates = estimate(task, groups.segments, needs, confidence)
            return
        of_rows = task.clustered or "score" in needs.metrics.roles
        scoped = WithRest(task, groups.segments, groups.shared, of_rows=of_rows)
        found = estimate(task, scoped, needs, confidence)
        step, faults = Join(found.plan.step, scoped.flag, ()), [*scoped.faults, *found.plan.faults]
        self.estimates = replace(found, plan=replace(found.plan, step=step, faults=faults))

    def plan(self, step: Step) -> Plan:
        """From a step like that of the estimates."""
        segments, asked = self.groups.segments, self.estimates.asked
        rows = _by_metric(self.estimates, step)
        eligible = _OWN.value.not_null() & (col("units") >= self.groups.min_n)
        rows = derive(rows, {"eligible": when(eligible, 1, 0)}, "eligible_rows")
        shared = segments.keys if self.against == "rest" else self.groups.strata
        family = [*shared, "metric_index"]
        rows = derive(rows, {"is_reference": when(self._chosen(family), 1, 0)}, "chosen_references")
        usable = _IS_REFERENCE.eq(1) & _ELIGIBLE.eq(1)
        sources = dict(zip((to.value for to in _REFERENCE), _OWN, strict=True))
        clustered = self.estimates.task.clustered
        for name in ("size", "error", "freedom") if clustered else ("size",):
            sources[f"reference_{name}"] = col(name)
        columns = {name: largest(own, usable).over(family) for name, own in sources.items()}
        faults = [replace(fault, voids=None) for fault in self.estimates.plan.faults]
        if self._named is not None:
            columns["bad_reference"] = 1 - largest(_IS_REFERENCE).over()
            faults.append(self._no_reference(step))
        rows = derive(rows, columns, "with_references")
        if clustered:
            rows = self._correlated(rows, family)
        if self.against == "rest":
            rows = Filter(rows, col("scope_id").eq(OWN), "own_rows")
        rows = self._adjusted(_contrasts(rows, self.estimates.confidence.z), family)
        values = [
            integer("n"),
            double("value", _OWN.value),
            double("value_low", _OWN.low),
            double("value_high", _OWN.high),
            Output("is_reference", _IS_REFERENCE.eq(1), pl.Boolean()),
            double("reference_value", _REFERENCE.value),
            *(
                double(f"{n}{end}")
                for n in ("difference", "ratio")
                for end in ("", "_low", "_high")
            ),
            double("p_value"),
            double("p_adjusted"),
        ]
        keys = [*segments.outputs, metric_output(asked)]
        return Plan(rows, keys, values, [*segments.order, METRIC], faults)

    def _chosen(self, family: Sequence[str]) -> Term:
        if self._named is not None:
            return self._named
        if self.against == "rest":
            return col("scope_id").eq(REST)
        order = [-col("n"), *self.groups.order]
        if self.against == "best":
            order.insert(0, when(_ELIGIBLE.eq(1), col("direction") * _OWN.value))
        return ROW_NUMBER.over(family, order).eq(1)

    def _no_reference(self, step: Step) -> Fault:
        named = self._reference
        named = named[0] if isinstance(named, tuple | list) and len(named) == 1 else named
        written = listing([named]).replace("{found}", "{ found}")
        shown = [output.term for output in self.groups.outputs]
        shown = shown if len(shown) == 1 else [term.cast("text") for term in shown]
        return Fault(
            "bad_reference",
            f"No segment is the reference {written}. The values are {{found}}; name one of them.",
            [lambda: distinct_values(step, shown)],
        )

    def _adjusted(self, rows: Step, family: Sequence[str]) -> Step:
        """Holm's method over all rows. The best segment is chosen among all pairs of segments."""
        sheet, p = Sheet(), col("p_value")
        tests = lit(1.0)
        if self.against == "best":
            tests = sheet.let("tests", (count(p.not_null()).over(family) + 1).cast("double") / 2.0)
        return sheet.after(rows, "adjusted", {"p_adjusted": formulas.holm(sheet, p, (), tests)})

    def _correlated(self, rows: Step, family: Sequence[str]) -> Step:
        """Adds how each value goes with its reference's, through the clusters that they share."""
        keys, asked = [*self.estimates.summary.keys, METRIC.value], self.estimates.asked
        stacks = [
            Stack(
                table.step,
                [
                    keep([*table.keys, CLUSTER.value])
                    | {METRIC.value: lit(asked.index(one))}
                    | {"influence": sum_of(part.influence for part in parts)}
                    for one, parts in table.parts.items()
                ],
                "influences_by_metric",
            )
            for table in self.estimates.influences
        ]
        roles = Select(rows, keep([*keys, "is_reference"]), "roles")
        units: Step = Join(Union(stacks) if stacks[1:] else stacks[0], roles, keys, "inner")
        own, theirs = col("influence"), col("reference_influence")
        of_reference = total(own, _IS_REFERENCE.eq(1)).over([*family, CLUSTER.value])
        units = derive(units, {theirs.value: of_reference}, "beside_references")
        sums = {"products": total(own * theirs), "own_squares": total(own * own)}
        rows = Join(rows, Aggregate(units, keys, sums, "covariances"), keys)
        both = col("own_squares") * largest(col("own_squares"), _IS_REFERENCE.eq(1)).over(family)
        found = derive(rows, {"both_squares": both}, "reference_squares")
        correlation = coalesce(col("products") / formulas.sqrt(col("both_squares")), 0.0)
        return derive(found, {_CORRELATION.value: clip(correlation, -0.99, 0.99)}, "correlations")


def _matches(groups: Groups, reference: object) -> Term:
    outputs = groups.outputs
    if isinstance(reference, Mapping):
        named = {*reference} == {output.name for output in outputs}
        values = [reference[output.name] for output in outputs] if named else []
    else:
        values = list(reference) if isinstance(reference, tuple | list) else [reference]
    if len(values) != len(outputs):
        raise UsageError(
            f"{option('reference')} needs a value for each of "
            f"{[output.name for output in outputs]}, not {reference!r}."
        )

    def equals(output: Output, value: object) -> Term:
        if value is None:
            return output.term.is_null()
        if output.dtype is None:
            return output.term.eq(value)
        if output.dtype.is_temporal() and output.dtype != pl.Date:
            raise UsageError(f"A {output.dtype} cannot be a reference. Use {option('against')}.")
        typed = LabelType.of([(output.name, output.dtype)], [])
        return typed.cast(output.term, output.dtype).eq(typed.value(value, "reference"))

    return all_of(map(equals, outputs, values))


def _by_metric(estimates: Estimates, step: Step) -> Step:
    shared = keep([*estimates.summary.keys, *flag_columns(step)])

    def variant(index: int, asked: Request) -> dict[str, Term]:
        own, size = interval_of(asked), size_of(asked)
        return {to.value: term for to, term in zip(_OWN, own, strict=True)} | {
            "metric_index": lit(index),
            "n": estimates.summary.n(asked),
            "units": clusters_of(asked) if estimates.task.clustered else estimates.summary.n(asked),
            "error": error_of(asked),
            "freedom": freedom_of(asked),
            "size": size if size.value in step.names else null_like(own.value),
            "direction": lit(1.0 if asked.metric.better == "lower" else -1.0),
        }

    variants = [shared | variant(index, asked) for index, asked in enumerate(estimates.asked)]
    return Stack(step, variants, "by_metric")


def _for_clusters(sheet: Sheet, statistic: Term, gap: Term) -> Term:
    """Allows for shared clusters and, far out in the tail, for few of them."""
    own, other = col("error"), col("reference_error")
    apart = sheet.let("variance", own * own + other * other)
    joint = sheet.let("variance", apart - 2.0 * _CORRELATION * own * other)
    lost = formulas.squared(own * own / apart) / col("freedom")
    lost += formulas.squared(other * other / apart) / col("reference_freedom")
    t = call("abs", gap) / formulas.sqrt(joint)
    of_t = formulas.normal_score(sheet, t, sheet.let("freedom", 1.0 / lost))
    scaled = sheet.let("statistic", call("abs", statistic) * formulas.sqrt(apart / joint))
    return formulas.at_most(scaled, of_t)


def _contrasts(rows: Step, z: float) -> Step:
    sheet = Sheet()
    tested = _ELIGIBLE.eq(1) & _IS_REFERENCE.eq(0)

    def finite(of: Interval, where: Term) -> Interval:
        usable = where & (of.high < math.inf) & (of.low > -math.inf)
        return Interval(of.value, *(sheet.let("end", when(usable, end)) for end in of[1:]))

    own, other = finite(_OWN, tested), finite(_REFERENCE, tested)
    correlation = _CORRELATION if _CORRELATION.value in rows.names else None
    gap = formulas.difference(own, other, correlation)
    quotient = formulas.ratio(sheet, own, other, correlation)
    # A ratio means nothing for a metric below its zero, such as a negative correlation.
    has_ratio = _ELIGIBLE.eq(1) & (own.value >= 0.0) & (other.value > 0.0)
    pooled = formulas.z_of_proportions(
        sheet, own.value, col("size"), other.value, col("reference_size")
    )
    statistic = when(col("size").not_null(), pooled, formulas.z_of_intervals(own, other, z))
    if correlation is not None:
        statistic = _for_clusters(sheet, statistic, gap.value)
    columns = {
        "difference": when(_ELIGIBLE.eq(1), gap.value),
        "difference_low": gap.low,
        "difference_high": gap.high,
        "ratio": when(has_ratio, quotient.value),
        "ratio_low": when(has_ratio, quotient.low),
        "ratio_high": when(has_ratio, quotient.high),
        "p_value": formulas.two_sided_p(sheet, when(tested, statistic)),
    }
    return sheet.after(rows, "contrasts", columns)
