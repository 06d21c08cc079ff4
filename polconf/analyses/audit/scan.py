"""Reduces rows to the cells that an audit looks at, in one scan that no value can stop."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import inf

import polars as pl

from polconf.dtypes import TEXT
from polconf.ir.steps import Aggregate, Explode, Filter, Join, Stack, Step, derive, keep
from polconf.ir.terms import (
    FALSE,
    ROW_NUMBER,
    TRUE,
    Term,
    add_up,
    all_of,
    any_of,
    call,
    cases,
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
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.multilabel import MultilabelTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import OUTSIDE_UNIT, PRED, TRUTH, Task

# The values of `state`: the first thing that is wrong with a row's scores.
FINE, UNBALANCED, OUTSIDE, INFINITE, NAN, ABSENT = range(6)
STATE, N, LABEL = col("state"), col("n"), col("label")
# Squares of scores beyond these would overflow or underflow, which is an error in PostgreSQL.
_TINY, _HUGE = 1e-100, 1e100


def scores_of(task: Task) -> list[Term]:
    if isinstance(task, MulticlassTask):
        return list(task.scores.values())
    return [SCORE] if isinstance(task, BinaryTask) and task.has_scores else []


def state(task: Task) -> Term:
    scores = scores_of(task)
    branches = [
        (any_of(score.is_null() for score in scores), ABSENT),
        (any_of(~score.is_number() for score in scores), NAN),
        (any_of(call("abs", score).eq(inf) for score in scores), INFINITE),
    ]
    # A threshold such as 600, or 0 for logits, says that the scores are not probabilities.
    presumed = not isinstance(task, BinaryTask) or (
        task.sign > 0 and (task.threshold is None or 0 < task.threshold < 1)
    )
    if task.score_is in ("probability", "confidence") or (presumed and task.score_is is None):
        branches.append((OUTSIDE_UNIT, OUTSIDE))
    if isinstance(task, MulticlassTask) and task.score_is != "raw":
        (wrong_sum,) = task.probability_check.evidence
        branches.append((wrong_sum.not_null(), UNBALANCED))
    return cases(branches, FINE)


def _spread(name: str, value: Term, where: Term = TRUE) -> dict[str, Term]:
    return {f"{name}_low": smallest(value, where), f"{name}_high": largest(value, where)}


def _score_parts(task: Task) -> tuple[dict[str, Term], dict[str, Term]]:
    """More columns for the rows, and aggregates over them."""
    times = col("repeats") if task.counted else None
    if isinstance(task, BinaryTask):
        size = call("clip", call("abs", SCORE), _TINY, _HUGE)
        moments = {"score_sum": call("clip", SCORE, -_HUGE, _HUGE), "square_sum": size * size}
        sums = {name: total(m if times is None else m * times) for name, m in moments.items()}
        return {}, _spread("shown", SCORE) | sums
    assert isinstance(task, MulticlassTask)
    scores, top = scores_of(task), col("top_score")
    bottom = -call("greatest", *(-score for score in scores))

    def score_of(label: Term) -> Term:
        return cases((label.eq(name), score) for name, score in task.scores.items())

    columns = {"top_score": task.top_score, "low_score": bottom, "true_score": score_of(TRUTH)}
    low, own = col("low_score"), col("true_score")
    shown = cases([(STATE.eq(UNBALANCED), add_up(scores)), (low < 0.0, low)], top)
    parts = _spread("shown", shown) | {
        "truth_first": task.n(own.eq(top) & (own > low)),
        "truth_last": task.n(own.eq(low) & (own < top)),
    }
    if "raw_pred" in task.reads:
        beaten = score_of(PRED) < top
        parts |= {"beaten": task.n(beaten)}
    return columns, parts


def cells(task: Task, segments: Segments, ids: Sequence[str], used: Collection[str] | None) -> Step:
    """A row for each segment, pair of labels and `state`, with `n` and the `used` aggregates."""
    reads = {f"raw_id_{index}": task.source.resolve(name) for index, name in enumerate(ids)}
    multipliers = [role for role in ("weight", "count") if f"raw_{role}" in task.reads]
    given = {f"given_{role}": col(f"raw_{role}").cast("double") for role in multipliers}
    rows = task.rows(segments, given | keep(list(reads)), reads)
    keys = [name for name in task.cell_columns if name != "has_score"]
    columns: dict[str, Term] = {}
    parts: dict[str, Term] = {}
    if scores_of(task):
        columns, parts = _score_parts(task)
        columns["state"] = state(task)
        keys.append("state")
    for role in multipliers:
        invalid = col(f"invalid_{role}")
        parts |= {
            f"no_{role}": task.n(~col(f"given_{role}").is_number()),
            f"bad_{role}": task.n(invalid.not_null()),
        }
        parts |= _spread(role, invalid)
    if "invalid_id" in task.definitions:
        repeated = col("invalid_id")
        parts |= {"relabelled": task.n(repeated.not_null())} | _spread("relabelled", repeated)
    if reads:
        known = all_of(col(name).not_null() for name in reads)
        columns["shares_id"] = known & (count().over(list(reads)) > 1)
        first, dtype = col("raw_id_0"), task.source.dtype(reads["raw_id_0"])
        plain = dtype is None or dtype.is_numeric() or dtype.is_temporal()
        parts |= {"no_id": task.n(~known), "repeated": task.n(col("shares_id"))}
        shown = first if plain else lit("(bytes)") if dtype == pl.Binary else first.cast("text")
        parts |= _spread("id", shown, col("shares_id"))

    wanted = {name: part for name, part in parts.items() if used is None or name in used}
    step = Aggregate(
        derive(rows, columns, "inspected_rows"),
        [*segments.keys, *keys],
        {"n": task.n().cast("int")} | wanted,
        "cells",
    )
    return derive(
        step, task.typed_labels() | ({} if "state" in keys else {"state": lit(FINE)}), "typed"
    )


def mark_spellings(step: Step, name: str, text: Term, rows: Term) -> Step:
    """Adds `<name>_usual`, the commonest text that differs from this only by case or spaces."""
    own, folded = f"{name}_text", f"{name}_folded"
    step = derive(step, {own: text, folded: call("fold_text", text)}, "folded")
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


def label_records(task: Task, step: Step, segments: Segments) -> Step:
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
    if isinstance(task, MultilabelTask):
        exploded = Explode(records, "label")
        records = derive(exploded, {"label": task.label_type.cast(LABEL, None)}, "typed_labels")
        first = ROW_NUMBER.over(cell, [col("side")]).eq(1)
    records = derive(records, {"n": when(first, N, 0)}, "counted_once")

    twin = FALSE
    if task.label_type.kind == "text":
        records, twin = mark_spellings(records, "label", LABEL, col("uses")), misspelt("label")
    records, known = _known_labels(task, records, twin)
    if twin != FALSE and (named := task.labels) is not None:
        # Classes that are named apart are meant apart.
        twin &= position(LABEL, named).is_null() | position(col("label_usual"), named).is_null()
    marks = {"twin": twin, "stranger": LABEL.not_null() & ~known & ~twin}
    if not isinstance(task, BinaryTask) and task.has_truth:
        never_true = smallest(col("side")).over(["label"]).eq(1)
        labelled = count(LABEL.not_null() & col("side").eq(0)).over() > 0
        marks["novel"] = LABEL.not_null() & never_true & labelled & known & ~twin
    records = derive(records, {name: when(m, 1, 0) for name, m in marks.items()}, "odd_labels")
    # Odd labels are rare, so that a join is faster than a window over each cell.
    odd = Filter(records, any_of(col(name).eq(1) for name in marks), "odd_records")
    found = {f"has_{name}": largest(col(name)) for name in marks}
    return Join(records, Aggregate(odd, cell, found, "odd_cells"), cell, title="marked_cells")


def _known_labels(task: Task, records: Step, twin: Term) -> tuple[Step, Term]:
    if not isinstance(task, BinaryTask):
        if task.labels is not None:
            return records, position(LABEL, task.labels).not_null()
        fraction = task.label_type.is_fraction(LABEL)
        return records, TRUE if fraction == FALSE else ~(fraction & col("side").eq(1))
    if task.label_type.kind == "bool":
        return records, TRUE
    if task.two_labels.positive is None:
        # One stray word makes text of a whole column of 0 and 1.
        return records, LABEL.is_in(["0", "1"]) if task.label_type.kind == "text" else FALSE
    positive = task.two_labels.is_positive(LABEL)
    candidate = LABEL.not_null() & ~positive & ~twin
    if not task.two_labels.is_named:
        candidate = LABEL.is_in([task.label_type.value(label) for label in (0, -1)])
    elif task.label_type.kind == "text":
        candidate &= call("fold_text", LABEL).ne(call("fold_text", task.two_labels.positive))
    # The negative label is the commonest of those that could be.
    votes, most = col("votes"), col("most_votes")
    tally = total(col("uses"), candidate).over(["label"])
    records = derive(records, {"votes": tally}, "label_votes")
    records = derive(records, {"most_votes": largest(votes).over()}, "leading_votes")
    negative = largest(LABEL, votes.eq(most) & (most > 0)).over()
    records = derive(records, {"negative": negative}, "negative_label")
    return records, positive | coalesce(LABEL.eq(col("negative")), False)
