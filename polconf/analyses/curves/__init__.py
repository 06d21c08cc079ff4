"""Curves: the confusion counts at every distinct score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.curves import chart
from polconf.errors import require_choice, require_whole
from polconf.ir.plan import Plan, double
from polconf.ir.steps import Aggregate, Filter, Join, Select, Step, Sweep, Union, derive, keep
from polconf.ir.terms import (
    Term,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    null_like,
    smallest,
    total,
    unsigned_zero,
)
from polconf.metrics.record import COUNTS, SCORED
from polconf.metrics.registry import request
from polconf.queries.query import PlanQuery, collect
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.reduce import carry_flags
from polconf.tasks.segments import Segments
from polconf.tasks.task import Check

# For each kind, its columns and its chart.
CURVES = {
    "roc": (("fpr", "tpr"), chart.roc),
    "pr": (("recall", "precision"), chart.precision_recall),
    "det": (("fpr", "fnr"), chart.det),
    "ks": (("fpr", "tpr", "ks"), chart.ks),
}
MOST_DRAWN_POINTS = 500
_FPR, _TPR = request("fpr").term, request("tpr").term
GAP = call("abs", _TPR - _FPR)


def sweep(task: BinaryTask, rows: Step, segments: Segments, carry: Sequence[str] = ()) -> Step:
    return Sweep(task.scored(rows, segments, carry), segments.names, carry)


def class_totals(
    task: BinaryTask,
    rows: Step,
    segments: Segments,
    more: Mapping[str, Term] | None = None,
    checks: Sequence[Check] = (),
) -> Step:
    """A row for each segment, with the counts when nothing is predicted positive."""
    used, actual = task.has("score") & task.has("weight"), task.actual
    counts = {"fn": task.mass(used & actual), "tn": task.mass(used & ~actual)}
    counts |= {"tp": lit(0.0), "fp": lit(0.0)}
    return task.by_segment(
        rows, segments, counts | dict(more or {}), [*task.checks_for(["score"]), *checks]
    )


class Curve(PlanQuery):
    """A query with a row for each distinct score, which the engine thins before it is drawn."""

    def __init__(
        self, data: Predictions[BinaryTask], kind: str, segments: Segments, max_points: int | None
    ) -> None:
        require_choice("curve", kind, CURVES)
        data.task.require_score("A curve")
        plan = partial(_plan, data.task, kind, segments)
        display = data.display(f"{kind} curve", segments, CURVES[kind][1], SCORED)
        super().__init__(display, plan(max_points), data.engine)
        self._thinned = partial(plan, min(max_points or MOST_DRAWN_POINTS, MOST_DRAWN_POINTS))

    def _to_draw(self) -> pl.DataFrame:
        return collect(self._thinned(), self.engine)


def _plan(task: BinaryTask, kind: str, segments: Segments, max_points: int | None) -> Plan:
    rows, keys = task.rows(segments), segments.names
    totals = class_totals(task, rows, segments)
    counts = keep([*keys, *COUNTS])
    starts = Select(
        totals, counts | {"score": null_like(col("tp")), "started": lit(0)}, "start_points"
    )
    points = Select(
        sweep(task, rows, segments), counts | {"score": SCORE, "started": lit(1)}, "score_points"
    )
    step: Step = Union([starts, points], "points")
    order = [col("started"), -SCORE]
    if max_points is not None:
        step = _thin(step, keys, max_points)
    if flags := carry_flags(totals):
        step = Join(step, Aggregate(totals, (), flags, "checks"), (), title="checked_points")
    values = [
        double("threshold", unsigned_zero(task.oriented(SCORE))),
        *map(task.mass_output, COUNTS),
        *(double(name, GAP if name == "ks" else request(name).term) for name in CURVES[kind][0]),
    ]
    faults = task.faults(*task.checks_for(SCORED))
    return Plan(step, segments.outputs, values, [*segments.order, *order], faults)


def _thin(points: Step, keys: Sequence[str], max_points: int) -> Step:
    """Keeps both ends, the KS point, and points evenly spaced along the ROC curve."""
    require_whole("max_points", max_points, 3, 2**31)
    stretches = int(max_points) - 2
    progress = coalesce((_FPR + _TPR) / 2.0, _FPR, _TPR, 0.0)
    stretch = call("clip", call("floor", progress * float(stretches)), 0.0, stretches - 1.0)
    placed = derive(points, {"stretch": stretch.cast("int"), "gap": GAP}, "placed_points")
    # Grouped and joined, because each window would sort all the points again.
    ends = {"first_score": largest(SCORE), "last_score": smallest(SCORE)}
    sums = {"point_count": count(), "widest": largest(col("gap"))} | ends
    of_curve = {
        "point_count": total(col("point_count")).over(keys),
        "widest": largest(col("widest")).over(keys),
        "last_score": smallest(col("last_score")).over(keys),
    }
    each = derive(Aggregate(placed, [*keys, "stretch"], sums, "stretches"), of_curve, "curves")
    spaced = (
        (col("point_count") <= int(max_points))
        | col("started").eq(0)
        | SCORE.eq(col("last_score"))
        | (SCORE.eq(col("first_score")) & (col("stretch") > 0))
    )
    widest = col("gap").eq(col("widest"))
    met = Join(placed, each, [*keys, "stretch"], "inner", never_null=["stretch"])
    near = Filter(met, spaced | widest, "candidates")
    marked = derive(near, {"ks_score": largest(SCORE, widest).over(keys)}, "marked_points")
    return Filter(marked, spaced | SCORE.eq(col("ks_score")), "thinned")
