"""The confusion counts themselves: as cells, as a matrix, and the commonest mistakes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from polconf.analyses import Predictions
from polconf.analyses.confusion import chart
from polconf.errors import require_choice, require_whole
from polconf.ir.plan import Fault, Output, Plan, double, integer
from polconf.ir.steps import Filter, Stack, Step, Top, derive, keep
from polconf.ir.terms import Term, any_of, col, count, lit, total, when
from polconf.metrics.record import ANSWERED, CLASSIFIED
from polconf.queries.query import Query
from polconf.tasks.binary import BinaryTask
from polconf.tasks.class_table import label_order
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.reduce import flag_columns, reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, PRED, TRUTH, Check, Task

Normalize = Literal["truth", "pred", "all"] | None

_COMPLETE = TRUTH.not_null() & PRED.not_null()


def require_normalize(normalize: Normalize) -> None:
    if normalize is not None:
        require_choice("normalize", normalize, ("truth", "pred", "all"))


@dataclass(frozen=True)
class Cells:
    """`truth`, `pred`, `n` and `mass` by segment. Rows that are left out have a null label."""

    task: Task
    segments: Segments
    step: Step
    faults: Sequence[Fault]

    @classmethod
    def of_two_classes(cls, task: BinaryTask, segments: Segments) -> Cells:
        task.require_truth()
        pred, whole, checks = PRED, {}, task.checks_for(CLASSIFIED)
        if not task.has_pred or task.unanswered_is_wrong:
            negative = task.two_labels.negative
            if negative.op != "lit":
                seen = count(~task.actual) > 0
                whole = {"negative": negative, "negative_seen": when(seen, 1, 0)}
                # A guess at the label would be a third one beside the saved counts of another day.
                negative = when(TRUTH.not_null() | col("negative_seen").eq(1), col("negative"))
            pred = when(task.predicted, task.two_labels.positive, negative)
            pred = when(task.usable("pred", ANSWERED), pred)
        step = _counted(task, segments, pred, checks, whole)
        return cls(task, segments, step, task.faults(*checks))

    @classmethod
    def of_several_classes(cls, task: MulticlassTask, segments: Segments) -> Cells:
        task.require_truth()
        step, is_truth = _counted(task, segments, PRED, [], {}), col("is_truth").eq(1)
        sides = [
            keep(step.names) | {"label": label, "is_truth": lit(index)}
            for index, label in enumerate((PRED, TRUTH))
        ]
        checked, faults = task.label_faults(Stack(step, sides, "cell_labels"), is_truth, ~is_truth)
        step = Filter(checked, is_truth, "own_cells") if faults else step
        return cls(task, segments, step, [*task.faults(), *faults])

    @property
    def order(self) -> list[Term]:
        return [label_order(self.task.labels, label) for label in (TRUTH, PRED)]

    @property
    def labels(self) -> list[Output]:
        return [self.task.label_output("truth", TRUTH), self.task.label_output("pred", PRED)]

    def share(self, normalize: str) -> Term:
        within = [*self.segments.names, *([] if normalize == "all" else [normalize])]
        return when(_COMPLETE, MASS / total(MASS, _COMPLETE).over(within))

    def plan(self, step: Step, order: Sequence[Term], *more: Output) -> Plan:
        weight = [double("weight", MASS)] if self.task.weighted else []
        keys, values = [*self.segments.outputs, *self.labels], [integer("count", col("n")), *weight]
        return Plan(step, keys, [*values, *more], [*self.segments.order, *order], self.faults)


def _counted(
    task: Task, segments: Segments, pred: Term, checks: Sequence[Check], whole: Mapping[str, Term]
) -> Step:
    by = {"truth": TRUTH, "pred": when(task.has("weight"), pred)}
    sizes = {"n": task.n(), "mass": task.mass()}
    return reduce_rows(task, task.rows(segments), segments, sizes, checks, by=by, whole=whole)


def confusion(data: Predictions[Task], cells: Cells, normalize: Normalize = None) -> Query:
    require_normalize(normalize)
    display = data.display("confusion", cells.segments, chart.confusion, CLASSIFIED)
    if normalize is None:
        return data.query(display, cells.plan(cells.step, cells.order))
    step = derive(cells.step, {"share": cells.share(normalize)}, "shares")
    return data.query(display, cells.plan(step, cells.order, double("share")))


def top_confusions(data: Predictions[Task], cells: Cells, k: int) -> Query:
    require_whole("k", k, 1, 2**31)
    # A fault must be seen even where there is no mistake to list.
    wanted = TRUTH.ne(PRED) | any_of(col(flag) > 0 for flag in flag_columns(cells.step))
    order, keys = [-MASS, *cells.order], cells.segments.names
    step = Top(Filter(cells.step, wanted, "mistakes"), keys, order, int(k), "commonest")
    display = data.display("top_confusions", cells.segments, chart.top_confusions, CLASSIFIED)
    return data.query(display, cells.plan(step, order))
