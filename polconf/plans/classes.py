"""The class table: a row for each segment and class, with its tp, fp, fn and tn.

It is added up from records that hold `label`, `tp`, `fp` and `fn`, and that hold each row's `n`,
`n_missing` and `mass` exactly once. A null label is no class: it carries rows that have none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from polconf.ir.plan import Fault, Plan, distinct_values
from polconf.ir.steps import Aggregate, Filter, Step, derive
from polconf.ir.terms import TRUE, Term, call, col, hoist, largest, position, smallest, total, when
from polconf.metrics.averages import filled
from polconf.metrics.record import COUNTS
from polconf.plans.choice import Choice
from polconf.plans.columns import Domain
from polconf.plans.reduce import add_columns, carry_flags, pad, reduce_rows, size_faults
from polconf.plans.segments import Segments
from polconf.plans.tasks.task import PRED, TRUTH, Task

LABEL = col("label")
NOT_PER_CLASS = "has no value for one class. Ask metrics() for it."

_TP, _FP, _FN, _TN = map(col, COUNTS)


def label_cells(task: Task, rows: Step, segments: Segments) -> Step:
    """A row for each segment, truth and prediction. Missing rows have a null label."""
    by = {"truth": TRUTH, "pred": when(task.intact, PRED)}
    aggregates = task.sizes | {"mass": task.mass(task.complete)}
    return reduce_rows(task, rows, segments, aggregates, by=by)


def class_table(
    task: Task, records: Step, segments: Segments, padding: Sequence[Any] | None
) -> Step:
    """Weighted records also hold `cell`, 1 once for each cell, and `touched`, 1 for each class."""
    keys = segments.names
    step = add_columns(records, [*keys, "label"], "class_counts")
    if padding is not None:
        step = pad(step, keys, "label", padding)
    tn = total(col("mass")).over(keys) - _TP - _FP - _FN
    if task.weighted:
        # Subtracting sums of floats leaves a remainder where the truth is 0.
        tn = when(col("touched") < total(col("cell")).over(keys), call("abs", tn), 0.0)
    return derive(step, {"tn": when(LABEL.not_null(), tn, 0.0), "support": _TP + _FN}, "classes")


def check_spelling(step: Step, domain: Domain) -> tuple[Step, list[Fault]]:
    """Labels that differ only by case or spaces are more likely a slip than two classes."""
    if domain.kind not in ("text", "unknown"):
        return step, []
    text = LABEL.cast("text") if domain.kind == "unknown" else LABEL
    folded = derive(step, {"folded": call("fold_text", text)}, "folded")
    differ = smallest(text).over(["folded"]).ne(largest(text).over(["folded"]))
    marked = derive(folded, {"twin": when(differ, 1, 0)}, "spellings")
    fault = Fault(
        "bad_spelling",
        "The labels {found} differ only by case or spaces. "
        "Spell them alike, or name each in labels= if they are different classes.",
        lambda: distinct_values(Filter(marked, col("twin").eq(1)), [LABEL]),
    )
    return derive(marked, {fault.column: largest(col("twin")).over()}, "checked_labels"), [fault]


def label_order(labels: Sequence[Any] | None, label: Term = LABEL) -> Term:
    return label if labels is None else position(label, labels)


def over_classes(table: Step, segments: Segments, values: Mapping[str, Term]) -> Step:
    """A row for each segment, with `n`, `n_missing` and these aggregates over its classes."""
    sums, values = hoist(values, ["running"], "so_far")
    in_order = {name: term.over(segments.names, [col("i")]) for name, term in sums.items()}
    sizes = {name: total(col(name)) for name in ("n", "n_missing")}
    aggregates = sizes | dict(values) | carry_flags(table)
    return Aggregate(derive(table, in_order, "running_sums"), segments.names, aggregates, "metrics")


def only_classes(table: Step, segments: Segments) -> Step:
    """Drops the rows with a null label, but for one in a segment that would have none left."""
    has_class = largest(when(LABEL.not_null(), 1, 0)).over(segments.names)
    marked = derive(table, {"has_class": has_class}, "marked_classes")
    return Filter(marked, LABEL.not_null() | col("has_class").eq(0), "real_classes")


def per_class_plan(
    task: Task,
    table: Step,
    segments: Segments,
    choice: Choice,
    zero_division: float | None,
    order: Term,
    faults: Sequence[Fault],
) -> Plan:
    values = {r.slot: filled(r.term, zero_division, TRUE) for r in choice.of("count", "rate")}
    keys = [*segments.outputs, task.label_output("label", LABEL)]
    outputs = [task.mass_output("support"), *choice.outputs(task)]
    faults = [*faults, *size_faults(table)]
    return Plan(derive(table, values, "metrics"), keys, outputs, [*segments.order, order], faults)
