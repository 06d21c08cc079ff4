"""A multilabel task: truth and prediction are lists, read as sets of labels."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from polconf.errors import UsageError
from polconf.ir.steps import CardinalityLimit, Table
from polconf.ir.terms import Term, call
from polconf.plans.columns import Domain
from polconf.plans.tasks.multiclass import listed_labels
from polconf.plans.tasks.task import Task


class MultilabelTask(Task):
    def __init__(
        self,
        source: Table,
        *,
        truth: str,
        pred: str,
        labels: Iterable[object] | None = None,
        weight: str | None = None,
        count: str | None = None,
    ) -> None:
        super().__init__(source, {"truth": truth, "pred": pred}, weight, count)
        elements = []
        for role, column in (("truth", truth), ("pred", pred)):
            raw = self.read(role, column)
            self.definitions[role] = call("whole_list", raw)
            elements.append((column, _element_type(column, self.dtypes[role])))
        named = listed_labels(labels)
        self.settings |= {"truth": truth, "pred": pred, "labels": named}
        self.domain = Domain.of(elements, named or [])
        self.labels = self.domain.order if named is None else self.domain.values(named, "labels=")

    @property
    def limits(self) -> list[CardinalityLimit]:
        """Each row may well have a set of its own."""
        return []

    def settled(self) -> dict[str, Term]:
        return {}


def _element_type(column: str, dtype: pl.DataType | None) -> pl.DataType | None:
    if dtype is None:
        return None
    if not isinstance(dtype, pl.List) or dtype.inner == pl.Boolean or dtype.inner.is_float():
        raise UsageError(
            f"Column {column!r} is {dtype}. A multilabel task takes lists of text or integer "
            "labels, such as ['cat', 'dog']."
        )
    return pl.Series(dtype=dtype.inner).dtype
