"""Predictions whose truth arrives later, in a second table that shares an id."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.dtypes import TEXT
from polconf.errors import UsageError, option
from polconf.ir.steps import (
    Aggregate,
    CardinalityLimit,
    Filter,
    Join,
    Scan,
    Select,
    Step,
    Table,
    derive,
    keep,
)
from polconf.ir.terms import ROW_NUMBER, Term, Type, all_of, cases, col, count, smallest, when

COPIES = col("raw_repeated_id")
"""A row's id where the table of labels holds it more than once, else null."""
DUPLICATE_MESSAGE = (
    "The table of labels has several rows for the ids {found}. "
    "Keep one row for each id, or name more id columns."
)
_LABEL = col("late_label")


def id_columns(id: Any) -> list[str]:
    return [] if id is None else list(id) if isinstance(id, list | tuple) else [id]


class LateLabels(Table):
    """Takes the truth from `labels`, and every other column from `predictions`."""

    def __init__(self, predictions: Table, labels: Table, ids: Sequence[str]) -> None:
        self.predictions, self.labels, self.ids = predictions, labels, ids
        self.truth: str | None = None
        sides = [[(table, table.resolve(name)) for table in (predictions, labels)] for name in ids]
        self._pairs = [[table.comparable(name, both) for table, name in both] for both in sides]
        self._casts = [
            _shared_type(name, (predictions, left), (labels, right))
            for name, (left, right) in zip(ids, self._pairs, strict=True)
        ]

    @property
    def columns(self) -> Sequence[str] | None:
        return self.predictions.columns

    @property
    def files(self) -> list[str]:
        return [*self.predictions.files, *self.labels.files]

    def map(self, change: Callable[[Any], Table]) -> LateLabels:
        return LateLabels(change(self.predictions), change(self.labels), self.ids)

    def resolve(self, name: str, role: str | None = None) -> str:
        if role != "truth":
            return self.predictions.resolve(name, role)
        self.truth = _Truth(self.labels.resolve(name, role))
        return self.truth

    def _holder(self, name: str) -> Table:
        return self.labels if isinstance(name, _Truth) else self.predictions

    def dtype(self, name: str) -> pl.DataType | None:
        return self._holder(name).dtype(name)

    def expect_two_labels(self, name: str) -> None:
        self._holder(name).expect_two_labels(name)

    def comparable(self, name: str, columns: Sequence[tuple[Table, str]]) -> str:
        held = [(self._holder(other), other) for _, other in columns]
        return type(name)(self._holder(name).comparable(name, held))

    def _with_ids(
        self,
        table: Table,
        side: int,
        columns: Mapping[str, str],
        title: str,
        limits: Sequence[CardinalityLimit],
    ) -> Step:
        ids = {f"id_{index + 1}": pair[side] for index, pair in enumerate(self._pairs)}
        casts = {n: col(n).cast(to) for n, to in zip(ids, self._casts, strict=True) if to}
        own = [limit for limit in limits if columns.keys() >= {*limit.names}]
        return derive(_read(Scan(table, ids | dict(columns), title, own)), casts, "typed_ids")

    def joined(self, columns: Mapping[str, str], limits: Sequence[CardinalityLimit]) -> Step:
        if self.truth is None:
            raise UsageError(
                f"{option('truth_from')} needs {option('truth')}, its column of labels."
            )
        late = {ours for ours, theirs in columns.items() if isinstance(theirs, _Truth)}
        # Two models may need the truth of a text file as numbers and as text.
        names = [columns[ours] for ours in sorted(late)] or [self.truth]
        truth = min(names, key=lambda name: self.dtype(name) == pl.String)
        truths = {
            ours: _LABEL if self.dtype(columns[ours]) == self.dtype(truth) else _LABEL.cast("text")
            for ours in sorted(late)
        }
        own = {ours: theirs for ours, theirs in columns.items() if ours not in late}
        ids = [f"id_{index + 1}" for index in range(len(self.ids))]
        of_truth = [replace(one, names=("late_label",)) for one in limits if late & {*one.names}]
        labels = self._with_ids(self.labels, 1, {"late_label": truth}, "label_rows", of_truth)
        known = Filter(labels, all_of(col(name).not_null() for name in ids), "labels_with_ids")
        single = _one_for_each(known, ids, self.dtype(truth))
        predictions = self._with_ids(self.predictions, 0, own, "input_rows", limits)
        rows = Join(predictions, single, ids, never_null=ids)
        repeated = {COPIES.value: when(col("copies") > 1, col(ids[0]))}
        return Select(rows, keep(list(own)) | truths | repeated, "labelled")

    def coverage(self, labels: str, unmatched: str) -> Step:
        """One row with two counts: the labels, and those whose id no prediction has."""
        assert self.truth is not None
        ids = [f"id_{index + 1}" for index in range(len(self.ids))]
        known = all_of(col(name).not_null() for name in ids)
        predicted = Filter(self._with_ids(self.predictions, 0, {}, "predicted_ids", ()), known)
        distinct = Aggregate(predicted, ids, {"copies": count()}, "distinct_ids")
        rows = self._with_ids(self.labels, 1, {"late_label": self.truth}, "all_labels", ())
        met = Join(Filter(rows, _LABEL.not_null()), distinct, ids, never_null=ids)
        counts = {labels: count(), unmatched: count(col("copies").is_null())}
        return Aggregate(met, (), {name: n.cast("int") for name, n in counts.items()}, "coverage")


class _Truth(str):
    """The name of the truth's column, which the predictions may have a column of too."""


def _shared_type(name: str, *columns: tuple[Table, str]) -> Type | None:
    """The type that two id columns need to be compared in, if they need one."""
    left, right = dtypes = [table.dtype(column) for table, column in columns]
    if left is None or right is None or (left == right and left != pl.Null):
        return None
    if all(dtype.is_integer() or dtype == pl.Null for dtype in (left, right)):
        return "int" if pl.Null in dtypes else None
    if all(dtype in (*TEXT, pl.Null) for dtype in dtypes):
        return "text"
    raise UsageError(
        f"The id {name!r} is {left} in the predictions and {right} in the labels. "
        "Give it one type in both."
    )


def _one_for_each(labels: Step, ids: Sequence[str], dtype: pl.DataType | None) -> Step:
    """A row for each id, with how many `copies` there were."""
    label: Term
    if dtype == pl.Boolean:
        label = smallest(cases([(_LABEL, 1), (~_LABEL, 0)])).eq(1)
    elif dtype is not None and (dtype.is_numeric() or dtype == pl.String):
        label = smallest(_LABEL)
    else:
        # Slower, but not every type has a minimum.
        counts = {"copies": count().over(ids), "place": ROW_NUMBER.over(ids, [col(ids[0])])}
        return Filter(derive(labels, counts, "counted_labels"), col("place").eq(1), "late_labels")
    return Aggregate(labels, ids, {"late_label": label, "copies": count()}, "late_labels")


def scan(source: Table, columns: Mapping[str, str], limits: Sequence[CardinalityLimit]) -> Step:
    if isinstance(source, LateLabels):
        return source.joined(columns, limits)
    return _read(Scan(source, columns, limits=limits))


def _read(rows: Scan) -> Step:
    """With null in place of the source's `null_values`."""
    known = {}
    for ours, theirs in rows.columns.items():
        if values := rows.source.missing_values(theirs):
            value = col(ours).cast("double") if isinstance(values[0], float) else col(ours)
            known[ours] = when(~value.is_in(values), col(ours))
    return derive(rows, known, "known_values")
