"""The confusion counts themselves: as cells, as a matrix, and the commonest mistakes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from polconf.errors import UsageError, require_choice, require_whole
from polconf.ir.plan import Fault, Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Select, Stack, Step, Top, derive, keep
from polconf.ir.terms import Term, add_up, any_of, col, count, lit, total, when
from polconf.plans import binary, classes
from polconf.plans.reduce import (
    MOST_CELLS,
    carry_flags,
    flag_columns,
    pad,
    reduce_rows,
    size_faults,
)
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH, Task

Normalize = Literal["truth", "pred", "all"] | None

MOST_MATRIX_CLASSES = 2_000
_COMPLETE = TRUTH.not_null() & PRED.not_null()


@dataclass(frozen=True)
class _Cells:
    """`truth`, `pred`, `n` and `mass` by segment. Missing rows have a null label."""

    step: Step
    faults: Sequence[Fault]
    labels: Sequence[Any] | None = None

    @property
    def order(self) -> list[Term]:
        return [classes.label_order(self.labels, label) for label in (TRUTH, PRED)]


def _cells(task: BinaryTask | MulticlassTask, segments: Segments) -> _Cells:
    task.require_truth()
    rows, sizes = task.rows(segments), {"n": task.n(), "mass": task.mass()}
    by = {"truth": TRUTH, "pred": when(task.intact, PRED)}
    if isinstance(task, MulticlassTask):
        step = reduce_rows(task, rows, segments, sizes, by=by)
        if task.labels is not None or task.domain.kind not in ("text", "unknown"):
            return _Cells(step, task.faults(), task.labels)
        both = [
            keep(step.names) | {"label": label, "own": lit(i)}
            for i, label in enumerate((PRED, TRUTH))
        ]
        checked, spelling = classes.check_spelling(Stack(step, both, "cell_labels"), task.domain)
        return _Cells(Filter(checked, col("own").eq(1), "own_cells"), [*task.faults(), *spelling])
    whole = {}
    if not task.has_pred:
        negative = task.negative
        if negative.op != "lit":
            seen = count(~task.actual) > 0
            whole = {"negative": negative, "negative_seen": when(seen, 1, 0)}
            # A guess at the label would be a third one beside the saved counts of another day.
            negative = when(TRUTH.not_null() | col("negative_seen").eq(1), col("negative"))
        by["pred"] = when(task.intact, when(task.predicted, task.positive, negative))
    step = reduce_rows(task, rows, segments, sizes, task.prediction_checks, by=by, whole=whole)
    return _Cells(step, task.faults(*task.prediction_checks))


def require_normalize(normalize: Normalize) -> None:
    if normalize is not None:
        require_choice("normalize", normalize, ("truth", "pred", "all"))


def _cell_plan(
    task: Task,
    step: Step,
    segments: Segments,
    order: Sequence[Term],
    faults: Sequence[Fault],
    *more: Output,
) -> Plan:
    keys = [*segments.outputs, task.label_output("truth", TRUTH), task.label_output("pred", PRED)]
    values = [
        integer("count", col("n")),
        *([double("weight", MASS)] if task.weighted else []),
        *more,
    ]
    return Plan(step, keys, values, [*segments.order, *order], faults)


def confusion(task: BinaryTask | MulticlassTask, segments: Segments, normalize: Normalize) -> Plan:
    require_normalize(normalize)
    cells = _cells(task, segments)
    if normalize is None:
        return _cell_plan(task, cells.step, segments, cells.order, cells.faults)
    share = _share(segments, normalize)
    step = derive(cells.step, {"share": share}, "shares")
    return _cell_plan(task, step, segments, cells.order, cells.faults, double("share"))


def _share(segments: Segments, normalize: str) -> Term:
    within = [*segments.names, *([] if normalize == "all" else [normalize])]
    return when(_COMPLETE, MASS / total(MASS, _COMPLETE).over(within))


def cells_to_spread(task: MulticlassTask, segments: Segments, normalize: Normalize) -> Plan:
    """The cells of a matrix, under polconf's own names, each with its number in `value`."""
    cells = _cells(task, segments)
    keys = segments.internal_outputs
    keys += [task.label_output("truth", TRUTH), task.label_output("pred", PRED)]
    step = derive(
        cells.step, {"cell_value": MASS if normalize is None else _share(segments, normalize)}
    )
    value = (task.mass_output if normalize is None else double)("value", col("cell_value"))
    return Plan(step, keys, [value], segments.order, cells.faults)


def top_confusions(task: BinaryTask | MulticlassTask, segments: Segments, k: int) -> Plan:
    require_whole("k", k, 1, 2**31)
    cells = _cells(task, segments)
    # A fault must be seen even where there is no mistake to list.
    wanted = TRUTH.ne(PRED) | any_of(col(flag) > 0 for flag in flag_columns(cells.step))
    order = [-MASS, *cells.order]
    step = Top(Filter(cells.step, wanted, "mistakes"), segments.names, order, int(k), "commonest")
    return _cell_plan(task, step, segments, order, cells.faults)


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


def binary_matrix(task: BinaryTask, segments: Segments, normalize: Normalize) -> Plan:
    both = binary.both_classes(task, task.rows(segments), segments)
    positive = col("i").eq(1)
    columns = keep([*segments.names, *flag_columns(both), "i"]) | {
        "truth": classes.LABEL,
        "pred_0": when(positive, col("fn"), col("tp")),
        "pred_1": when(positive, col("tp"), col("fn")),
    }
    names, faults = ["pred_negative", "pred_positive"], task.faults(*task.prediction_checks)
    return _matrix_plan(
        task, Select(both, columns, "matrix"), segments, names, normalize, col("i"), faults
    )


def require_small_matrix(class_count: int, segment_count: int = 1) -> None:
    if class_count > MOST_MATRIX_CLASSES or segment_count * class_count**2 > MOST_CELLS:
        raise UsageError(
            f"A matrix of {class_count:,} classes in {segment_count:,} segment(s) is past the "
            f"limit of {MOST_MATRIX_CLASSES:,} classes and {MOST_CELLS:,} cells. "
            "Use confusion(), top_confusions() or per_class()."
        )


def column_name(label: object) -> str:
    if isinstance(label, bool):
        return str(label).lower()
    if isinstance(label, float):
        return repr(label).removesuffix(".0")
    return str(label) or "(empty)"  # SQL has no empty name.


def multiclass_matrix(task: MulticlassTask, segments: Segments, normalize: Normalize) -> Plan:
    labels = task.labels
    if labels is None:
        raise UsageError(
            "The columns of this matrix depend on the data. Give labels=, or collect() it."
        )
    require_small_matrix(len(labels))
    cells = _cells(task, segments)
    sums = {f"pred_{i}": total(MASS, PRED.eq(label)) for i, label in enumerate(labels)}
    wide = Aggregate(cells.step, [*segments.names, "truth"], sums | carry_flags(cells.step), "wide")
    padded = pad(wide, segments.names, "truth", labels, len(labels) ** 2)
    table = Filter(padded, TRUTH.not_null(), "matrix")
    names, faults = [*map(column_name, labels)], [*cells.faults, *size_faults(table)]
    return _matrix_plan(task, table, segments, names, normalize, cells.order[0], faults)
