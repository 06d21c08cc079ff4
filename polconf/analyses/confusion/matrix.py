"""The confusion counts as a square for each segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.confusion import Cells, Normalize, chart, require_normalize
from polconf.errors import Limit, UsageError, method, option, run_instead
from polconf.ir.plan import Fault, Plan, double, require_distinct_names
from polconf.ir.steps import Aggregate, Filter, Select, Step, derive, keep
from polconf.ir.terms import Term, add_up, col, total, when
from polconf.metrics.record import CLASSIFIED
from polconf.queries.query import PlanQuery, Query, collect
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import column_name
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.reduce import CELLS, carry_flags, flag_columns, pad
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs
from polconf.tasks.task import LABEL, MASS, PRED, TRUTH, Task

MATRIX_CLASSES = Limit(2_000, "classes in a matrix", "")


def _require_small(class_count: int, segment_count: int = 1) -> None:
    cure = f"Use {method('confusion')}, {method('top_confusions')} or {method('per_class')}."
    replace(MATRIX_CLASSES, cure=cure).require(class_count)
    replace(CELLS, cure=cure).require(segment_count * class_count**2)


def _matrix_plan(
    task: Task,
    table: Step,
    segments: Segments,
    names: Sequence[str],
    normalize: Normalize,
    order: Term,
    faults: Sequence[Fault],
) -> Plan:
    """From a row for each true class, with the column `pred_<i>` for the i-th name."""
    require_normalize(normalize)
    slots = [f"pred_{index}" for index in range(len(names))]
    if normalize is not None:
        row = col("row_mass")
        table = derive(table, {"row_mass": add_up(map(col, slots))}, "row_totals")

        def share(cell: Term) -> Term:
            if normalize == "truth":
                return cell / row
            return cell / total(cell if normalize == "pred" else row).over(segments.names)

        table = derive(table, {slot: share(col(slot)) for slot in slots}, "shares")
    output = task.mass_output if normalize is None else double
    values = [output(name, col(slot)) for name, slot in zip(names, slots, strict=True)]
    keys = [*segments.outputs, task.label_output("truth", TRUTH)]
    return Plan(table, keys, values, [*segments.order, order], faults)


def binary_matrix(data: Predictions[BinaryTask], segments: Segments, normalize: Normalize) -> Query:
    task = data.task
    both = task.summarise(segments, Needs(task.select("tp"), Averaging(per_class=True))).plan
    order = col("class_order")
    columns = keep([*segments.names, *flag_columns(both.step), "class_order"]) | {
        "truth": LABEL,
        "pred_0": when(order.eq(1), col("fn"), col("tp")),
        "pred_1": when(order.eq(1), col("tp"), col("fn")),
    }
    step, names = Select(both.step, columns, "matrix"), ["pred_negative", "pred_positive"]
    faults = [replace(fault, voids=None) for fault in both.faults]
    plan = _matrix_plan(task, step, segments, names, normalize, order, faults)
    return data.query(data.display("matrix", segments, chart.matrix, CLASSIFIED), plan)


class MulticlassMatrix(Query):
    """Collects the non-empty cells first: they show the classes, and the size of the square."""

    def __init__(
        self, data: Predictions[MulticlassTask], segments: Segments, normalize: Normalize
    ) -> None:
        display = data.display("matrix", segments, chart.matrix, CLASSIFIED)
        super().__init__(display, [*segments.columns, "truth"])
        require_normalize(normalize)
        _require_small(len(data.task.labels or ()))
        self._data, self._normalize = data, normalize
        self._cells = Cells.of_several_classes(data.task, segments)

    def _planned(self) -> PlanQuery:
        cells, task = self._cells, self._data.task
        labels, keys = task.labels, cells.segments.names
        if labels is None:
            raise UsageError(
                f"The columns of this matrix depend on the data. {run_instead()}, "
                f"or give {option('labels')}."
            )
        sums = {f"pred_{i}": total(MASS, PRED.eq(label)) for i, label in enumerate(labels)}
        wide = Aggregate(cells.step, [*keys, "truth"], sums | carry_flags(cells.step), "wide")
        padded, too_large = pad(wide, keys, "truth", labels, len(labels) ** 2)
        plan = _matrix_plan(
            task,
            Filter(padded, TRUTH.not_null(), "matrix"),
            cells.segments,
            [*map(column_name, labels)],
            self._normalize,
            cells.order[0],
            [*cells.faults, *too_large],
        )
        return self._data.query(self.display, plan)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        return self._planned().sql(dialect, checks=checks)

    @property
    def schema(self) -> pl.Schema:
        return self._planned().schema

    def collect(self) -> pl.DataFrame:
        task, found, normalize = self._data.task, self._cells, self._normalize
        by = found.segments
        step = derive(
            found.step, {"cell_value": MASS if normalize is None else found.share(normalize)}
        )
        value = (task.mass_output if normalize is None else double)("value", col("cell_value"))
        plan = Plan(step, [*by.internal_outputs, *found.labels], [value], by.order, found.faults)
        cells = collect(plan, self._data.engine)
        used = cells.drop_nulls(["truth", "pred"])
        labels = task.labels or pl.concat([used["truth"], used["pred"]]).unique().sort().to_list()
        segments = (
            cells.select(by.keys).unique(maintain_order=True) if by.keys else pl.DataFrame(height=1)
        )
        _require_small(len(labels), segments.height)
        names = [*self.keys, *map(column_name, labels)]
        require_distinct_names(names)
        return _spread(
            used, segments, pl.Series("truth", labels, cells["truth"].dtype), normalize, names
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
