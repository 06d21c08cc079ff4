"""The distributions that drift compares. None of them needs the truth."""

from __future__ import annotations

import polars as pl

from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Select, Step, keep
from polconf.ir.terms import Term, col, count, total, when
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, PRED, Task


def score_type(task: Task) -> pl.DataType | None:
    return task.dtypes.get("score", task.dtypes.get("score_0"))


def _used(task: Task) -> Term:
    return task.has("pred") & task.has("weight")


def classes(task: Task, segments: Segments) -> Plan:
    """A row for each segment and predicted `label`, which is null where there is no prediction.

    A multilabel task's `label` is a list.
    """
    used, checks = _used(task), []
    label, dtype = when(used, PRED), task.label_type.dtype
    if isinstance(task, BinaryTask):
        checks, dtype = task.checks_for(["pred"]) if task.can_predict else [], pl.Int64()
        label = when(used, when(task.answer, 1, 0) if task.can_predict else 0)
    elif not isinstance(task, MulticlassTask):
        dtype = None if dtype is None else pl.List(dtype)
    sizes = {"n": task.n(used), "mass": task.mass(used)}
    step = reduce_rows(task, task.rows(segments), segments, sizes, checks, by={"label": label})
    # Scores that are no probabilities can drift too; only their classes are unknown.
    unknown = [integer("unclassified", col(check.column)) for check in checks]
    values = [Output("label", col("label"), dtype), integer("n"), double("mass"), *unknown]
    return Plan(step, segments.internal_outputs, values, [], task.faults())


def scores(task: Task, segments: Segments, *, merged: bool) -> Step:
    """The `score` of each row, with its `mass` unless all count once. Multiclass: the highest.

    `merged` adds up tied rows first, for where they have far to travel.
    """
    score = task.top_score if isinstance(task, MulticlassTask) else SCORE
    columns = keep(segments.keys) | {"score": score} | ({"mass": MASS} if task.has_mass else {})
    step = Select(
        Filter(task.rows(segments), task.has("score") & task.has("weight"), "scored_rows"),
        columns,
        "scores",
    )
    if not merged:
        return step
    mass = total(MASS) if task.has_mass else count()
    return Aggregate(step, [*segments.keys, "score"], {"mass": mass.cast("double")}, "ties")
