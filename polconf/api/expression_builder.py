"""Builds one native `pl.Expr` for a metric, from the same tasks and formulas as the queries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import polars as pl

from polconf.backends.polars.expressions import Columns, as_number, let, lower, struct
from polconf.backends.polars.ranking import over_positives, sorted_classes
from polconf.errors import Limit, UsageError
from polconf.ir.steps import Table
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
from polconf.metrics.averages import Average, averaged_rate, filled, mean_over_classes
from polconf.metrics.record import outcomes
from polconf.metrics.registry import Request, request
from polconf.sources.base import by_name
from polconf.tasks.binary import SCORE, BinaryTask, Outcome, ScoreIs
from polconf.tasks.columns import column_name
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.summary import Averaging
from polconf.tasks.task import MASS, PRED, TRUTH, Check, MissingPred, Task

Column: TypeAlias = str | pl.Expr


TaskT = TypeVar("TaskT", bound=Task)
EXPRESSION_CLASSES = Limit(1_000, "labels in an expression", "Use pcf.multiclass().")


class _NoSchema(Table):
    """An expression is built before it meets a frame, so each role is its own column's name."""

    columns, files = None, ()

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
        for raw in labels if task.label_type.kind == "float" else ():
            self._raw[f"given_{raw}"], self._raw[raw] = self._raw[raw], as_number(self._raw[raw])
            # Text read as a number would otherwise pass for a missing label.
            self._unreadable.append(count(col(f"given_{raw}").not_null() & col(raw).is_null()) > 0)
        if task.kept != TRUE:
            kept = lower(task.kept, self._raw.__getitem__)
            self._raw = {raw: pl.when(kept).then(values) for raw, values in self._raw.items()}
        self._definitions = dict(task.definitions)
        for derived in task.derived:
            self.define(derived)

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
    if column.meta.has_multiple_outputs():
        raise UsageError(
            f"{column} stands for several columns, and a metric takes one in each role. "
            "Make an expression for each: [pcf.roc_auc('y', name).alias(name) for name in names]."
        )
    return column


@dataclass(frozen=True)
class Arguments:
    """Those of a metric's function. `second` is the prediction, or the scores."""

    truth: Column | None
    second: Any
    positive: object = None
    threshold: float | Column | None = None
    weight: Column | None = None
    labels: Iterable[object] | None = None
    average: Average | Literal["auto"] | None = "auto"
    zero_division: float | None = None
    score_is: ScoreIs | None = None
    missing_pred: MissingPred | None = None
    favourable: Outcome | None = None

    @property
    def checked_average(self) -> Average | None:
        average = "macro" if self.average == "auto" else self.average
        Averaging(False, average or "macro", self.zero_division)
        return average

    def task(self, kind: type[TaskT], **own: Any) -> TaskT:
        named: dict[str, Any] = {
            role: None if getattr(self, role) is None else role for role in ("truth", "weight")
        }
        shared: dict[str, Any] = {"score_is": self.score_is, "missing_pred": self.missing_pred}
        return kind(_NoSchema(), **named | shared, **own)

    def rows(self, task: Task, **more: Column) -> _Rows:
        columns = {"truth": self.truth, "second": self.second, "weight": self.weight}
        columns["threshold"] = self.threshold
        return _Rows(task, columns | more)


def expression(name: str, given: Arguments) -> pl.Expr:
    asked = request(name)
    of_scores, is_count = asked.metric.of_scores, asked.metric.kind == "count"
    several = isinstance(given.second, Mapping) if of_scores else given.labels is not None
    unsuited = ("positive", "threshold") if several else ("labels", "average", "zero_division")
    for option in unsuited:
        if getattr(given, option) != ("auto" if option == "average" else None):
            cure = "Give labels= for a rate, or the scores as {label: column}."
            raise UsageError(
                f"{option}= is for two classes. Drop it, or drop labels=."
                if several
                else f"{option}= is for several classes. {cure}"
            )
    if several:
        value = (_multiclass_scores if of_scores else _multiclass_counts)(asked, given)
    elif asked.metric.formula is None:
        raise UsageError(f"{name} is for several classes. Give the scores as {{label: column}}.")
    elif of_scores:
        value = _binary_scores(asked, given)
    else:
        value = binary_counts([name], given).struct.field(asked.column)
    if is_count and given.weight is None and given.average is not None:
        value = value.cast(pl.Int64)
    return value.alias(asked.column)


def binary_counts(names: Sequence[str], given: Arguments) -> pl.Expr:
    """A struct of counts or rates that use the same rows."""
    is_score = given.threshold is not None or given.score_is is not None
    task = given.task(
        BinaryTask,
        **{"score" if is_score else "pred": "second"},
        threshold="threshold" if isinstance(given.threshold, Column) else given.threshold,
        positive=given.positive,
        favourable=given.favourable,
    )
    rows, selection = given.rows(task), task.select(names)
    terms = {
        asked.column: asked.term.cast("int")
        if asked.metric.kind == "count" and not task.weighted
        else asked.term
        for asked in selection.asked
    }
    used = columns_of(terms.values())
    counts = {
        name: rows(term) for name, term in task.counts(selection.roles).items() if name in used
    }

    def values(field: Columns) -> pl.Expr:
        return struct({name: lower(term, field).first() for name, term in terms.items()})

    return rows.guard(let(counts, values), task.checks_for(selection.roles))


def _binary_scores(asked: Request, given: Arguments) -> pl.Expr:
    task = given.task(BinaryTask, score="second", positive=given.positive)
    rows, checks = given.rows(task), task.checks_for(task.select(asked.metric.example).roles)
    if asked.metric.kind == "ranking":
        actual = rows(when(task.has("score") & task.has("weight"), task.actual))
        value = rows.rank(asked, rows(SCORE), actual, rows.mass)
        if asked.metric.zero_without_positives:
            value = value.fill_null(rows(when(count(task.complete(asked.roles)) > 0, 0.0)))
        return rows.guard(value, checks)
    for columns in task.loss_columns([asked]):
        rows.define(columns)
    return rows.guard(rows(task.loss(asked)), [*checks, *task.probability_checks])


def _over_classes(records: Iterable[Mapping[str, pl.Expr]], term: Term) -> pl.Expr:
    """An aggregate over a small table that has a record for each class."""
    table = pl.concat_list(struct(record) for record in records)
    return table.list.agg(lower(term, pl.element().struct.field))


def _multiclass_counts(asked: Request, given: Arguments) -> pl.Expr:
    task = given.task(MulticlassTask, pred="second", labels=given.labels)
    classes, average, zero_division = task.labels or (), given.checked_average, given.zero_division
    EXPRESSION_CLASSES.require(len(classes))
    rows, roles = given.rows(task), task.select(asked.metric.example).roles
    # The place after the last class is for a label that is missing, in a row that is used.
    width = len(classes) + 1
    truth, pred = (coalesce(position(side, classes), len(classes)) for side in (TRUTH, PRED))
    cell = rows(when(task.complete(roles), truth * width + pred)).alias("cell")
    # Rows become cells first, so that the work for each class is on a short list.
    if rows.mass is None:
        cells = cell.value_counts(name="mass")
    else:
        cells = pl.struct(cell, mass=rows.mass.sum().over(cell)).filter(cell.is_first_distinct())

    def value(field: Columns) -> pl.Expr:
        listed = field("cells").explode(empty_as_null=False).struct
        columns = {
            "truth": listed.field("cell") // width,
            "pred": listed.field("cell") % width,
            "mass": listed.field("mass").cast(pl.Float64),
        }

        def of_class(index: int, term: Term) -> pl.Expr:
            return lower(term.substitute(_class_counts(index)), columns.__getitem__)

        if average is None:
            rate = filled(asked.term, zero_division, TRUE)
            rate = rate.cast("int") if asked.metric.kind == "count" and not task.weighted else rate
            return struct(
                {column_name(label): of_class(i, rate) for i, label in enumerate(classes)}
            )
        term = averaged_rate(asked, average, zero_division, is_class=col("i") < float(len(classes)))
        records = (
            {name: of_class(i, col(name)) for name in term.columns()}
            for i in range(len(classes) + task.unanswered_is_wrong)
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


def _multiclass_scores(asked: Request, given: Arguments) -> pl.Expr:
    roles = {label: f"score_{index}" for index, label in enumerate(given.second)}
    task, average = (
        given.task(MulticlassTask, scores=roles, labels=given.labels),
        given.checked_average,
    )
    task.select(asked.metric.example)
    rows = given.rows(task, **{roles[label]: column for label, column in given.second.items()})
    used, checks = task.has("score") & task.has("weight"), task.score_checks(asked)
    if asked.metric.kind == "loss":
        for columns in task.loss_columns([asked]):
            rows.define(columns)
        return rows.guard(rows(task.loss(asked)), checks)
    actual = {label: rows(when(used, TRUTH.eq(label))) for label in task.scores}
    if average == "micro":
        mass = None if rows.mass is None else pl.concat([rows.mass] * len(actual))
        pooled = pl.concat(map(rows, task.scores.values()))
        return rows.guard(rows.rank(asked, pooled, pl.concat(actual.values()), mass), checks)
    values = {
        label: rows.rank(asked, rows(s), actual[label], rows.mass)
        for label, s in task.scores.items()
    }
    if average is None:
        return rows.guard(
            struct({column_name(label): value for label, value in values.items()}), checks
        )
    records = (
        {"value": value, "support": rows(task.mass(used & TRUTH.eq(label)))}
        for label, value in values.items()
    )
    return rows.guard(
        _over_classes(records, mean_over_classes(col("value"), average, TRUE, col("support"))),
        checks,
    )
