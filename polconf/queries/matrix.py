"""The multiclass matrix, whose columns and size depend on the data."""

from __future__ import annotations

from typing import Any

import polars as pl

from polconf.engines.base import Engine
from polconf.ir.plan import require_distinct_names
from polconf.plans import confusion
from polconf.plans.confusion import Normalize
from polconf.plans.segments import Segments
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.queries.query import PlanQuery, Query


class Matrix(Query):
    """Collects the non-empty cells first: they show the classes, and the size of the square."""

    def __init__(
        self, task: MulticlassTask, engine: Engine, segments: Segments, normalize: Normalize
    ) -> None:
        super().__init__("matrix")
        confusion.require_normalize(normalize)
        self._task, self._engine = task, engine
        self._segments, self._normalize = segments, normalize
        confusion.require_small_matrix(len(task.labels or ()))

    def _planned(self) -> PlanQuery:
        plan = confusion.multiclass_matrix(self._task, self._segments, self._normalize)
        return PlanQuery(self.method, plan, self._engine)

    def sql(self, dialect: str | None = None) -> str:
        return self._planned().sql(dialect)

    @property
    def schema(self) -> pl.Schema:
        return self._planned().schema

    def collect(self) -> pl.DataFrame:
        task, keys = self._task, self._segments.keys
        plan = confusion.cells_to_spread(task, self._segments, self._normalize)
        cells = PlanQuery(self.method, plan, self._engine).collect()
        used = cells.drop_nulls(["truth", "pred"])
        labels = task.labels or pl.concat([used["truth"], used["pred"]]).unique().sort().to_list()
        segments = (
            cells.select(keys).unique(maintain_order=True) if keys else pl.DataFrame(height=1)
        )
        confusion.require_small_matrix(len(labels), segments.height)
        names = [
            *(key.name for key in self._segments.outputs),
            "truth",
            *map(confusion.column_name, labels),
        ]
        require_distinct_names(names)
        return _spread(
            used, segments, pl.Series("truth", labels, cells["truth"].dtype), self._normalize, names
        )


def _spread(
    cells: pl.DataFrame,
    segments: pl.DataFrame,
    labels: pl.Series,
    normalize: Normalize,
    names: list[str],
) -> pl.DataFrame:
    """Scatters the cells into a square for each segment, in time that follows the square's size."""
    import numpy as np

    segment: Any = 0
    if segments.width:
        numbered = segments.with_row_index("segment")
        segment = cells.join(numbered, segments.columns, nulls_equal=True, maintain_order="left")[
            "segment"
        ].to_numpy()
    truth, pred = (
        cells[side].replace_strict(labels, range(len(labels)), return_dtype=pl.Int64).to_numpy()
        for side in ("truth", "pred")
    )
    values = cells["value"].to_numpy()
    shape = (segments.height, len(labels), len(labels))
    square = np.zeros(shape, values.dtype)
    square[segment, truth, pred] = values
    if normalize is not None:
        # A share of nothing is undefined, in an empty cell too.
        axes = {"truth": (2,), "pred": (1,), "all": (1, 2)}[normalize]
        square = np.where(square.any(axes, keepdims=True), square, np.nan)
    rows = (
        segments.join(labels.to_frame(), how="cross", maintain_order="left_right")
        if segments.width
        else labels.to_frame()
    )
    by_column = square.reshape(segments.height * len(labels), len(labels)).T
    columns = [*rows, *(pl.Series(values=column, nan_to_null=True) for column in by_column)]
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])
