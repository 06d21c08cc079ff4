"""Marks the labels and segments that are misspelt, unknown or never true."""

from __future__ import annotations

from collections.abc import Callable

from polconf.analyses.audit.findings import (
    N,
)
from polconf.dtypes import TEXT
from polconf.ir.steps import (
    Aggregate,
    Explode,
    Filter,
    Join,
    Stack,
    Step,
    derive,
    keep,
)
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
    position,
    smallest,
    total,
    when,
)
from polconf.tasks.segments import Segments
from polconf.tasks.task import LABEL, Task


def mark_spellings(step: Step, name: str, text: Term, rows: Term, *, as_sql: bool) -> Step:
    """Adds `<name>_usual`, the commonest text that differs from this only by case or spaces."""
    own, folded = f"{name}_text", f"{name}_folded"
    # An accent may be a character of its own or part of the letter. Not all SQL can tell.
    alike = text if as_sql else call("composed_text", text)
    step = derive(step, {own: text, folded: call("fold_text", alike)}, "folded")
    uses, most = col(f"{name}_uses"), col(f"{name}_most")
    step = derive(step, {uses.value: total(rows).over([own])}, "spelling_uses")
    step = derive(step, {most.value: largest(uses).over([folded])}, "commonest_uses")
    usual = smallest(col(own), uses.eq(most)).over([folded])
    return derive(step, {f"{name}_usual": usual}, "spellings")


def misspelt(name: str) -> Term:
    return coalesce(col(f"{name}_text").ne(col(f"{name}_usual")), False)


def text_keys(segments: Segments) -> list[str]:
    kinds = zip(segments.keys, segments.groups.values(), segments.outputs, strict=True)
    return [name for name, group, shown in kinds if group.op == "col" and shown.dtype in TEXT]


def label_records(
    task: Task,
    step: Step,
    segments: Segments,
    known_labels: Callable[[Step, Term], tuple[Step, Term]],
    *,
    as_sql: bool,
) -> Step:
    """A record for each label of each cell, with marks on odd labels and on their cells.

    `n` is 0 in all records of a cell but one, so that sums of it still count rows.
    """
    cell = [name for name in (*segments.keys, *task.cell_columns, "state") if name in step.names]
    variants = [
        keep(step.names) | {"label": col(role), "side": lit(side), "uses": N}
        for side, role in enumerate(task.label_roles)
    ]
    records: Step = Stack(step, variants, "cell_labels")
    first = col("side").eq(0)
    if not task.exclusive:
        exploded = Explode(records, "label")
        records = derive(exploded, {"label": task.label_type.cast(LABEL, None)}, "typed_labels")
        first = ROW_NUMBER.over(cell, [col("side")]).eq(1)
    records = derive(records, {"n": when(first, N, 0)}, "counted_once")

    twin = FALSE
    if task.label_type.kind == "text":
        records, twin = (
            mark_spellings(records, "label", LABEL, col("uses"), as_sql=as_sql),
            misspelt("label"),
        )
    records, known = known_labels(records, twin)
    if twin != FALSE and (named := task.labels) is not None:
        # Classes that are named apart are meant apart.
        twin &= position(LABEL, named).is_null() | position(col("label_usual"), named).is_null()
    marks = {"twin": twin, "stranger": LABEL.not_null() & ~known & ~twin}
    if task.has_classes and task.has_truth:
        never_true = smallest(col("side")).over(["label"]).eq(1)
        labelled = count(LABEL.not_null() & col("side").eq(0)).over() > 0
        marks["novel"] = LABEL.not_null() & never_true & labelled & known & ~twin
    records = derive(records, {name: when(m, 1, 0) for name, m in marks.items()}, "odd_labels")
    # Odd labels are rare, so that a join is faster than a window over each cell.
    odd = Filter(records, any_of(col(name).eq(1) for name in marks), "odd_records")
    found = {f"has_{name}": largest(col(name)) for name in marks}
    return Join(records, Aggregate(odd, cell, found, "odd_cells"), cell, title="marked_cells")


def spellings(name: str, where: Term) -> list[Term]:
    """Examples of a misspelling: the text, and how it is usually spelled."""
    return [when(where, col(f"{name}_text")), when(where, col(f"{name}_usual"))]
