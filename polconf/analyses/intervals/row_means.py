"""The influence values of a mean over rows of each row's own metric."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.analyses.intervals.influence import Influences, Tasks, of_means, sign_of
from polconf.analyses.intervals.ranking import both_models
from polconf.ir.steps import Aggregate, Stack, keep
from polconf.ir.terms import add_up, col, largest, lit
from polconf.metrics.registry import Request
from polconf.tasks.class_scores import ScoredClasses
from polconf.tasks.row_averages import mean_of, numbered, row_values
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.task import CLUSTER, OTHER


def of_row_means(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], averaging: Averaging
) -> Influences:
    task = tasks[""]
    assert isinstance(task, ScoredClasses)
    rows, kept = numbered(task, segments, asked[0])
    kept += [CLUSTER.value] if task.clustered else []
    if OTHER not in tasks:
        values = row_values(task, rows, kept, asked, averaging)
    else:
        if asked[0].metric.of_scores:
            rows = both_models(tasks, rows, asked[0])
        else:
            own = keep([*kept, "truth"])
            variants = [own | {"pred": col(f"{p}pred"), "model": lit(sign_of(p))} for p in tasks]
            rows = Stack(rows, variants, "both_models")
        side_by_side = {
            p + one.slot: largest(col(one.slot), col("model").eq(sign_of(p)))
            for p in tasks
            for one in asked
        }
        values = row_values(task, rows, [*kept, "model"], asked, averaging)
        values = Aggregate(values, kept, side_by_side, "paired_values")
    leads = {
        one: add_up(sign_of(p) * mean_of(task, col(p + one.slot)) for p in tasks) for one in asked
    }
    return of_means(task, values, segments, leads)
