"""Metrics by segment, or by segment and class, with intervals on request."""

from __future__ import annotations

from functools import partial

from polconf.analyses import Predictions
from polconf.analyses.bootstrap import query_of
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import estimate
from polconf.charts import dots
from polconf.errors import UsageError, listing, option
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
) -> PlanQuery:
    task, per_class = data.task, averaging.per_class
    selection, chart = (
        task.select(names, per_class=per_class),
        partial(dots.values, title="Metrics"),
    )
    display = data.display(
        "per_class" if per_class else "metrics", segments, chart, selection.roles
    )
    if confidence is None:
        if ci_for is not None:
            raise UsageError(f"{option('ci_for')} is for intervals. Add {option('ci', 0.95)}.")
        return data.query(display, task.summarise(segments, Needs(selection, averaging)).plan)
    wanted = selection if ci_for is None else task.select(ci_for, per_class=per_class)
    if strangers := [asked.column for asked in wanted.asked if asked not in selection.asked]:
        raise UsageError(f"ci_for names {listing(strangers)}. Ask for it among the metrics too.")
    estimates = estimate(task, segments, Needs(selection, averaging, wanted.asked), confidence)
    return query_of(estimates, data.engine, display, estimates.shown)
