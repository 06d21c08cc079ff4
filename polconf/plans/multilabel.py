"""The metrics of a multilabel task."""

from __future__ import annotations

from polconf.ir.plan import Fault, Plan, distinct_values
from polconf.ir.steps import Explode, Select, Stack, Step, derive, keep
from polconf.ir.terms import (
    DENSE_RANK,
    Term,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    null_like,
    total,
    when,
)
from polconf.metrics.averages import Average, averaged_rate
from polconf.metrics.record import Metric
from polconf.plans import classes
from polconf.plans.choice import Choice, Names, choose
from polconf.plans.classes import LABEL
from polconf.plans.reduce import flag_columns
from polconf.plans.segments import Segments
from polconf.plans.tasks.multiclass import unknown_label_check
from polconf.plans.tasks.multilabel import MultilabelTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH

_DEFAULT_RATES = ("precision", "recall", "f1")


def _size(first: Term, second: Term) -> Term:
    return call("list_size", call("list_union", first, second))


def _class_table(
    task: MultilabelTask, segments: Segments, *, padded: bool
) -> tuple[Step, list[Fault]]:
    cells = classes.label_cells(task, task.rows(segments), segments)
    complete = TRUTH.not_null() & PRED.not_null()
    members = when(complete, call("list_union", TRUTH, PRED))
    same = _size(TRUTH, TRUTH).eq(_size(TRUTH, PRED)) & _size(PRED, PRED).eq(_size(TRUTH, PRED))
    long_list = (call("list_size", TRUTH) > 1) | (call("list_size", PRED) > 1)
    once = keep(["n", "n_missing", "mass"]) | {
        "matched": when(same, MASS, 0.0),
        "long_lists": when(long_list, 1, 0),
        "cell": when(complete, 1, 0),
    }
    flags = [*segments.names, *flag_columns(cells)]
    shared = keep([*flags, "truth", "pred"]) | {"cell_mass": MASS}
    variants = [
        shared | {"member": members} | {name: lit(0) for name in once},
        shared | {"member": null_like(members)} | once,
    ]
    exploded = Explode(Stack(cells, variants, "label_sets"), "member")
    member, mass = col("member"), col("cell_mass")
    true, predicted = (member.not_null() & call("list_contains", s, member) for s in (TRUTH, PRED))
    counts = {
        "label": task.domain.settle(member, None),
        "tp": when(true & predicted, mass, 0.0),
        "fp": when(~true & predicted, mass, 0.0),
        "fn": when(true & ~predicted, mass, 0.0),
        "touched": lit(1),
    }
    records = Select(exploded, keep([*flags, *once]) | counts, "class_records")
    table, faults = _check(
        task, classes.class_table(task, records, segments, task.labels if padded else None)
    )
    return table, [*task.faults(), *faults]


def _check(task: MultilabelTask, table: Step) -> tuple[Step, list[Fault]]:
    if task.labels is not None:
        check = unknown_label_check(task.labels, [LABEL], "labels=")
        (stranger,) = check.evidence
        failed = count(stranger.not_null()).over() > 0
        fault = Fault(check.column, check.message, lambda: distinct_values(table, [stranger]))
    elif task.domain.kind == "int":
        failed = count(~LABEL.is_in([0, 1])).over().eq(0) & (total(col("long_lists")).over() > 0)
        fault = Fault(
            "bad_indicators",
            "The lists hold only {found}, as indicator vectors do. "
            "List each row's labels instead, or pass labels=[0, 1] if those are the labels.",
            lambda: distinct_values(table, [LABEL]),
        )
    else:
        return classes.check_spelling(table, task.domain)
    return derive(table, {fault.column: when(failed, 1, 0)}, "checked_labels"), [fault]


def choose_metrics(names: Names, *, per_class: bool) -> Choice:
    def objection(metric: Metric) -> str | None:
        if metric.kind not in ("count", "rate", "sets") or metric.needs_order:
            return "is not defined for lists of labels. Ask for a rate."
        if per_class and metric.kind == "sets":
            return classes.NOT_PER_CLASS
        if not per_class and metric.name in ("accuracy", "error_rate"):
            return "has two meanings for lists of labels. Ask for subset_accuracy or hamming_loss."
        return None

    return choose(
        names, _DEFAULT_RATES + ("hamming_loss", "subset_accuracy") * (not per_class), objection
    )


def metrics(
    task: MultilabelTask,
    names: Names,
    segments: Segments,
    average: Average,
    zero_division: float | None,
) -> Plan:
    choice = choose_metrics(names, per_class=False)
    table, faults = _class_table(task, segments, padded=False)
    # Labels are counted over the whole table, so that segments can be compared.
    if task.labels is None:
        table = derive(
            table, {"i": when(LABEL.not_null(), DENSE_RANK.over((), [LABEL]))}, "numbered"
        )
    label_count = (
        coalesce(largest(col("i")).over(), 0) if task.labels is None else lit(len(task.labels))
    )
    table = derive(table, {"label_count": label_count}, "counted_labels")
    values = {
        r.slot: r.multiclass_term
        if r.metric.kind == "sets"
        else averaged_rate(r, average, zero_division, exclusive=False)
        for r in choice.asked
    }
    return choice.plan(task, classes.over_classes(table, segments, values), segments, faults)


def per_class(
    task: MultilabelTask, names: Names, segments: Segments, zero_division: float | None
) -> Plan:
    choice = choose_metrics(names, per_class=True)
    table, faults = _class_table(task, segments, padded=True)
    table, order = classes.only_classes(table, segments), classes.label_order(task.labels)
    return classes.per_class_plan(task, table, segments, choice, zero_division, order, faults)
