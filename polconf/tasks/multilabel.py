"""A multilabel task: truth and prediction are lists, read as sets of labels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from polconf.errors import UsageError, option
from polconf.ir.plan import Fault, distinct_values
from polconf.ir.steps import Explode, Select, Stack, Step, Table, derive, keep
from polconf.ir.terms import (
    FALSE,
    ROW_NUMBER,
    Term,
    any_of,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    null_like,
    smallest,
    total,
    when,
)
from polconf.metrics.record import Metric
from polconf.tasks.class_table import ClassTask, unknown_label_check
from polconf.tasks.columns import LabelType, listed_labels
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Needs
from polconf.tasks.task import LABEL, PRED, TRUTH, MissingPred

_DEFAULT_RATES = ("precision", "recall", "f1")
_SIDES = ("truth", "pred")
# How tools write "has the label" and "has not" as text.
_YES_AND_NO = ("0", "1", "-1", "true", "false", "t", "f", "yes", "no", "y", "n")


def _size(first: Term, second: Term) -> Term:
    return call("list_size", call("list_union", first, second))


class MultilabelTask(ClassTask):
    exclusive = False
    headline = "subset_accuracy"

    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None,
        labels: Iterable[object] | None = None,
        missing_pred: MissingPred | None = None,
        weight: str | None = None,
        count: str | None = None,
    ) -> None:
        super().__init__(source, {"truth": truth, "pred": pred}, weight, count, missing_pred)
        if pred is None:
            raise UsageError(f"There is nothing to evaluate. Give {option('pred')}.")
        elements = []
        for role, column in (("truth", truth), ("pred", pred)):
            if column is not None:
                self.definitions[role] = call("whole_list", self.read(role, column))
                elements.append((column, _element_type(column, self.dtypes[role])))
        self.definitions.setdefault("truth", null_like(self.definitions["pred"]))
        named = listed_labels(labels)
        self.settings |= {"truth": truth, "pred": pred}
        self.label_type = LabelType.of(elements, named or [])
        self.name_labels(named)

    def typed_labels(self) -> dict[str, Term]:
        return {}

    def _default_metrics(self, *, per_class: bool) -> Sequence[str]:
        return _DEFAULT_RATES if per_class else (*_DEFAULT_RATES, "hamming_loss", "subset_accuracy")

    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None:
        if metric.of_scores or metric.needs_order:
            return "is not defined for lists of labels. Ask for a rate."
        if not per_class and metric.kind == "rate" and metric.statistic == "share of rows":
            return "has two meanings for lists of labels. Ask for subset_accuracy or hamming_loss."
        return None

    def _records(
        self, cells: Step, keys: Sequence[str], prefixes: Sequence[str], needs: Needs
    ) -> Step:
        """A record for each label of each cell, and one for what is counted once for the cell."""
        masses = [f"{prefix}mass" for prefix in prefixes]
        masses += ["support"] if needs.averaging.per_class else []
        used = any_of(col(mass) > 0.0 for mass in masses)
        members = when(used, call("list_union", coalesce(TRUTH, PRED), coalesce(PRED, TRUTH)))
        both = _size(TRUTH, PRED)
        same = TRUTH.not_null() & PRED.not_null() & _size(TRUTH, TRUTH).eq(both)
        same &= _size(PRED, PRED).eq(both)
        carried = [*keys, *flag_columns(cells)]
        once = keep([name for name in cells.names if name not in {*carried, *_SIDES, "support"}])
        once |= {f"{p}matched": when(same, col(f"{p}mass"), 0.0) for p in prefixes}
        shapes = {name: term for side in _SIDES for name, term in _shape(side).items()}
        once |= keep(list(shapes))
        shared = keep([*carried, *_SIDES]) | {f"cell_{mass}": col(mass) for mass in masses}
        variants = [
            shared | {"member": members} | dict.fromkeys(once, lit(0)),
            shared | {"member": null_like(members)} | once,
        ]
        stacked = Stack(derive(cells, shapes, "list_shapes"), variants, "label_sets")
        member = col("member")
        true, predicted = (
            member.not_null() & side.not_null() & call("list_contains", side, member)
            for side in (TRUTH, PRED)
        )
        counts = {"label": self.label_type.cast(member, None)}
        for prefix in prefixes:
            of_cell = {"tp": true & predicted, "fp": ~true & predicted, "fn": true & ~predicted}
            mass = col(f"cell_{prefix}mass")
            counts |= {prefix + name: when(where, mass, 0.0) for name, where in of_cell.items()}
        if needs.averaging.per_class:
            counts["support"] = when(true, col("cell_support"), 0.0)
        return Select(Explode(stacked, "member"), keep([*carried, *once]) | counts, "class_records")

    def label_faults(self, step: Step, in_truth: Term, in_pred: Term) -> tuple[Step, list[Fault]]:
        step, indicators = self._indicators(step, {"truth": in_truth, "pred": in_pred})
        if self.labels is None or not self.labels_are_named:
            step, faults = super().label_faults(step, in_truth, in_pred)
            return step, [indicators, *faults]
        check = unknown_label_check(self.labels, [LABEL], "labels")
        (stranger,) = check.evidence
        failed = count(stranger.not_null()).over() > 0
        fault = Fault(check.column, check.message, [lambda: distinct_values(step, [stranger])])
        return derive(step, {fault.column: when(failed, 1, 0)}, "checked_labels"), [
            indicators,
            fault,
        ]

    def _indicators(self, step: Step, sides: dict[str, Term]) -> tuple[Step, Fault]:
        """Finds a column whose lists have a place for each label, in whatever coding."""
        kind = self.label_type.kind
        first = ROW_NUMBER.over(["label"], [LABEL]).eq(1)
        marks = {
            f"once_in_{side}": when(first & (count(has).over(["label"]) > 0), LABEL)
            for side, has in sides.items()
        }
        marked = derive(step, marks, "distinct_labels")
        failed = FALSE
        for side in sides:
            value = col(f"once_in_{side}")
            # A third number may stand for "unknown".
            few = count(value.not_null()).over() <= (3 if kind == "int" else 2)
            signs = total(col(f"{side}_repeats")).over() > 0
            if not self.labels_are_named:
                text = call("fold_text", value.cast("text"))
                signs |= count(~text.is_in(_YES_AND_NO)).over().eq(0)
            failed |= (total(col(f"{side}_is_regular")).over() > 0) & few & signs
        if kind == "int" and not self.labels_are_named:
            long_lists = total(col("truth_is_long") + col("pred_is_long")).over() > 0
            failed |= count(~LABEL.is_in([0, 1])).over().eq(0) & long_lists
        fault = Fault(
            "bad_indicators",
            "The lists hold {found}, and look like indicator vectors, with a place for each label. "
            "List each row's labels instead, each once. If these are the labels, "
            f"name them in {option('labels')}.",
            [lambda: distinct_values(step, [LABEL])],
        )
        return derive(marked, {fault.column: when(failed, 1, 0)}, "checked_lists"), fault

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        table, faults = self.class_table(self.rows(segments), segments, needs)
        if needs.averaging.per_class:
            return self.each_class(table, segments, needs), faults
        if needs.metrics.of("sets"):
            # Labels are counted over the whole table, so that segments can be compared.
            label_count = lit(len(self.labels or ()))
            if self.labels is None:
                table = self.class_places(table, needs)
                label_count = coalesce(largest(col("i")).over(), 0)
            table = derive(table, {"label_count": label_count}, "counted_labels")
        return self.over_classes(table, segments, needs), faults


def _shape(side: str) -> dict[str, Term]:
    """For a cell: what its list, and all lists of the column, have in common with indicators."""
    labels = col(side)
    size = when(labels.not_null(), call("list_size", labels))
    shortest = smallest(size).over()
    return {
        f"{side}_is_long": when(size > 1, 1, 0),
        f"{side}_repeats": when(size > _size(labels, labels), 1, 0),
        f"{side}_is_regular": when(shortest.eq(largest(size).over()) & (shortest > 1), 1, 0),
    }


def _element_type(column: str, dtype: pl.DataType | None) -> pl.DataType | None:
    if dtype is None:
        return None
    if not isinstance(dtype, pl.List) or dtype.inner == pl.Boolean or dtype.inner.is_float():
        raise UsageError(
            f"Column {column!r} is {dtype}. A multilabel task takes lists of text or integer "
            "labels, such as ['cat', 'dog']."
        )
    return pl.Series(dtype=dtype.inner).dtype
