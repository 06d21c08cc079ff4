"""Metrics by segment, or by segment and class, with intervals on request."""

from __future__ import annotations

from dataclasses import replace

from polconf.analyses import Predictions
from polconf.analyses.bootstrap import query_of
from polconf.analyses.class_averages import with_averages
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import estimate
from polconf.charts import dots
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.errors import UsageError, listing, option
from polconf.ir.plan import Plan
from polconf.ir.steps import Step
from polconf.metrics.record import Metric
from polconf.metrics.selection import Names
from polconf.queries.query import PlanQuery
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs
from polconf.tasks.task import Task


def metrics(
    data: Predictions[Task],
    names: Names,
    segments: Segments,
    averaging: Averaging,
    confidence: Confidence | None = None,
    ci_for: Names = None,
    *,
    averages: bool = False,
) -> PlanQuery:
    task, per_class = data.task, averaging.per_class
    selection, chart = (
        task.select(names, per_class=per_class),
        _of_classes if averages else _chart,
    )
    if averaging.over is not None and not any(
        _is_averaged(task, r.metric) for r in selection.asked
    ):
        raise UsageError(
            f"{selection.asked[0].column} is no average over classes, so {option('average_over')} "
            "would change nothing. Ask for one, such as f1 or recall."
        )
    display = data.display(
        "per_class" if per_class else "metrics", segments, chart, selection.roles
    )
    if confidence is None:
        if ci_for is not None:
            raise UsageError(f"{option('ci_for')} is for intervals. Add {option('ci', 0.95)}.")
        summary = task.summarise(segments, Needs(selection, averaging))
        plan = with_averages(summary.plan, task, summary) if averages else summary.plan
        return data.query(display, plan)
    wanted = selection if ci_for is None else task.select(ci_for, per_class=per_class)
    if strangers := [asked.column for asked in wanted.asked if asked not in selection.asked]:
        raise UsageError(f"ci_for names {listing(strangers)}. Ask for it among the metrics too.")
    estimates = estimate(task, segments, Needs(selection, averaging, wanted.asked), confidence)

    def shown(step: Step) -> Plan:
        plan = estimates.shown(step)
        return with_averages(plan, task, estimates.summary) if averages else plan

    return query_of(estimates, data.engine, display, shown)


def _is_averaged(task: Task, metric: Metric) -> bool:
    has_own_form = metric.kind == "rate" and metric.multiclass is not None and task.exclusive
    return metric.kind not in ("loss", "sets") and not has_own_form


def _chart(result: Result) -> Figure:
    return dots.values(result, "Metrics")


def _of_classes(result: Result) -> Figure:
    """Without the rows of averages."""
    return _chart(replace(result, frame=result.frame.filter(scope="class").drop("scope")))
