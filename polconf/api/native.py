"""Builds one native `pl.Expr` for a metric, from the same tasks and formulas as the queries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import polars as pl

from polconf.backends.polars.expressions import Columns, as_number, let, lower, struct
from polconf.backends.polars.ranking import over_positives, sorted_classes
from polconf.errors import UsageError, require_choice, require_whole
from polconf.ir.terms import (
    TRUE,
    Term,
    any_of,
    call,
    coalesce,
    col,
    columns_of,
    count,
    lit,
    position,
    total,
    when,
)
from polconf.metrics.averages import AVERAGES, Average, averaged_rate, filled, mean_over_classes
from polconf.metrics.record import outcomes
from polconf.metrics.registry import Request
from polconf.plans.confusion import column_name
from polconf.plans.tasks.binary import NEEDS_PROBABILITIES, SCORE, BinaryTask
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH, Check, Task
from polconf.sources.base import by_name

Column: TypeAlias = str | pl.Expr

MOST_CLASSES = 1_000


class _NoSchema:
    """An expression is built before it meets a frame, so each role is its own column's name."""

    columns, files, is_text = None, (), False

    def resolve(self, name: str, role: str | None = None) -> str:
        return name

    def dtype(self, name: str) -> None:
        return None


class _Rows:
    """Lowers terms over a task's clean rows to expressions over the user's columns."""

    def __init__(self, task: Task, columns: Mapping[str, Column | None]) -> None:
        self.task = task
        self._raw = {raw: _as_expr(columns[name]) for raw, name in task.reads.items()}
        self._unreadable = []
        labels = [raw for raw in ("raw_truth", "raw_pred") if raw in self._raw]
        for raw in labels if task.domain.kind == "float" else ():
            self._raw[f"given_{raw}"], self._raw[raw] = self._raw[raw], as_number(self._raw[raw])
            # Text read as a number would otherwise pass for a missing label.
            self._unreadable.append(count(col(f"given_{raw}").not_null() & col(raw).is_null()) > 0)
        if task.kept != TRUE:
            kept = lower(task.kept, self._raw.__getitem__)
            self._raw = {raw: pl.when(kept).then(values) for raw, values in self._raw.items()}
        self._definitions = dict(task.definitions)

    def define(self, columns: Mapping[str, Term]) -> None:
        self._definitions |= {n: term.substitute(self._definitions) for n, term in columns.items()}

    def __call__(self, term: Term) -> pl.Expr:
        return lower(term.substitute(self._definitions), self._raw.__getitem__)

    def guard(self, value: pl.Expr, checks: Sequence[Check] = ()) -> pl.Expr:
        """Null where the group's data is invalid."""
        failures = (check.failed for check in (*self.task.checks, *checks))
        failed = any_of([*failures, *self._unreadable])
        # pl.len() raises past 2^32 rows, where Polars' sums of booleans would wrap.
        return pl.when(~self(coalesce(failed, False)) & (pl.len() >= 0)).then(value)

    def rank(
        self, asked: Request, score: pl.Expr, actual: pl.Expr, mass: pl.Expr | None
    ) -> pl.Expr:
        classes = sorted_classes(score, actual, mass)
        values = over_positives(classes, {"value": asked.term}, weighted=mass is not None)
        return values.struct.field("value")

    @property
    def mass(self) -> pl.Expr | None:
        return self(MASS) if self.task.has_mass else None


def _as_expr(column: object) -> pl.Expr:
    if isinstance(column, str):
        return by_name(column)
    if not isinstance(column, pl.Expr):
        raise UsageError(
            f"Give a column's name or a Polars expression, not a {type(column).__name__}. "
            "For arrays, use pcf.binary({'y': y, 'p': p}, truth='y', score='p')."
        )
    return column


def _weight_role(weight: Column | None) -> str | None:
    return None if weight is None else "weight"


def binary_counts(
    terms: Mapping[str, Term],
    truth: Column,
    pred: Column,
    positive: object,
    threshold: float | None,
    weight: Column | None,
) -> pl.Expr:
    """A struct of formulas over tp, fp, fn and tn."""
    roles: dict[str, Any] = {"pred": "second"} if threshold is None else {"score": "second"}
    task = BinaryTask(
        _NoSchema(),
        truth="truth",
        threshold=threshold,
        positive=positive,
        weight=_weight_role(weight),
        **roles,
    )
    rows = _Rows(task, {"truth": truth, "second": pred, "weight": weight})
    used = columns_of(terms.values())
    counts = {name: rows(term) for name, term in task.counts.items() if name in used}

    def values(field: Columns) -> pl.Expr:
        return struct({name: lower(term, field).first() for name, term in terms.items()})

    return rows.guard(let(counts, values))


def binary_scores(
    asked: Request, truth: Column, score: Column, positive: object, weight: Column | None
) -> pl.Expr:
    task = BinaryTask(
        _NoSchema(), truth="truth", score="score", positive=positive, weight=_weight_role(weight)
    )
    rows = _Rows(task, {"truth": truth, "score": score, "weight": weight})
    if asked.metric.kind == "ranking":
        actual = rows(when(task.intact, task.actual))
        return rows.guard(rows.rank(asked, rows(SCORE), actual, rows.mass))
    loss, bins = task.loss(asked)
    rows.define(bins)
    return rows.guard(rows(loss), [NEEDS_PROBABILITIES])


def _require_average(average: Average | None) -> None:
    if average is not None:
        require_choice("average", average, AVERAGES)


def _over_classes(records: Iterable[Mapping[str, pl.Expr]], term: Term) -> pl.Expr:
    """An aggregate over a small table that has a record for each class."""
    table = pl.concat_list(struct(record) for record in records)
    return table.list.agg(lower(term, pl.element().struct.field))


def multiclass_counts(
    asked: Request,
    truth: Column,
    pred: Column,
    labels: Iterable[object],
    average: Average | None,
    weight: Column | None,
    zero_division: float | None,
) -> pl.Expr:
    _require_average(average)
    task = MulticlassTask(
        _NoSchema(), truth="truth", pred="pred", labels=labels, weight=_weight_role(weight)
    )
    classes = task.labels or ()
    require_whole("The number of labels in an expression", len(classes), 1, MOST_CLASSES)
    rows = _Rows(task, {"truth": truth, "pred": pred, "weight": weight})
    places = position(TRUTH, classes) * len(classes) + position(PRED, classes)
    cell = rows(when(task.intact, places)).alias("cell")
    # Rows become cells first, so that the work for each class is on a short list.
    if rows.mass is None:
        cells = cell.value_counts(name="mass")
    else:
        cells = pl.struct(cell, mass=rows.mass.sum().over(cell)).filter(cell.is_first_distinct())

    def value(field: Columns) -> pl.Expr:
        listed = field("cells").explode(empty_as_null=False).struct
        columns = {
            "truth": listed.field("cell") // len(classes),
            "pred": listed.field("cell") % len(classes),
            "mass": listed.field("mass").cast(pl.Float64),
        }

        def of_class(index: int, term: Term) -> pl.Expr:
            return lower(term.substitute(_class_counts(index)), columns.__getitem__)

        if average is None:
            rate = filled(asked.term, zero_division, TRUE)
            rate = rate.cast("int") if asked.metric.kind == "count" and weight is None else rate
            return struct(
                {column_name(label): of_class(i, rate) for i, label in enumerate(classes)}
            )
        term = averaged_rate(asked, average, zero_division)
        records = (
            {name: of_class(i, col(name)) for name in term.columns()} for i in range(len(classes))
        )
        return _over_classes(records, term)

    return rows.guard(let({"cells": cells.implode()}, value))


def _class_counts(index: int) -> dict[str, Term]:
    actual = TRUTH.eq(index)
    cells = outcomes(actual, PRED.eq(index))
    gap = call("abs", TRUTH - PRED)
    return {name: total(MASS, cell) for name, cell in cells.items()} | {
        "i": lit(float(index)),
        "distance": total(MASS * gap, actual),
        "squared_distance": total(MASS * gap * gap, actual),
    }


def multiclass_scores(
    asked: Request,
    truth: Column,
    scores: Mapping[Any, Column],
    labels: Iterable[object] | None,
    average: Average | None,
    weight: Column | None,
) -> pl.Expr:
    _require_average(average)
    roles = {label: f"score_{index}" for index, label in enumerate(scores)}
    task = MulticlassTask(
        _NoSchema(), truth="truth", scores=roles, labels=labels, weight=_weight_role(weight)
    )
    rows = _Rows(
        task, {"truth": truth, "weight": weight} | {roles[k]: v for k, v in scores.items()}
    )
    if asked.metric.kind == "loss":
        for columns in task.loss_columns([asked]):
            rows.define(columns)
        checks = [task.probability_check] if asked.metric.needs_probabilities else []
        return rows.guard(rows(task.loss(asked)), checks)
    actual = {label: rows(when(task.intact, TRUTH.eq(label))) for label in task.scores}
    if average == "micro":
        mass = None if rows.mass is None else pl.concat([rows.mass] * len(actual))
        pooled = pl.concat(map(rows, task.scores.values()))
        return rows.guard(rows.rank(asked, pooled, pl.concat(actual.values()), mass))
    values = {
        label: rows.rank(asked, rows(s), actual[label], rows.mass)
        for label, s in task.scores.items()
    }
    if average is None:
        return rows.guard(struct({column_name(label): value for label, value in values.items()}))
    records = (
        {"value": value, "support": rows(task.mass(task.intact & TRUTH.eq(label)))}
        for label, value in values.items()
    )
    return rows.guard(
        _over_classes(records, mean_over_classes(col("value"), average, TRUE, col("support")))
    )
