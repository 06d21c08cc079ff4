"""`average="samples"`: a metric of each row's own labels, and its mean over the rows."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.errors import UsageError, option
from polconf.ir.steps import Aggregate, Filter, Select, Step, derive, keep
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    add_up,
    call,
    coalesce,
    col,
    count,
    lit,
    running,
    total,
    unsigned_zero,
    when,
)
from polconf.metrics.averages import rate_of_row
from polconf.metrics.registry import Request
from polconf.tasks.class_scores import ScoredClasses
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.task import PRED, TRUTH

ROW = col("row_id")


def union_size(first: Term, second: Term) -> Term:
    return call("list_size", call("list_union", first, second))


def _counts(task: ScoredClasses, asked: Sequence[Request], of: Averaging) -> dict[str, Term]:
    """The four counts of a row's labels. A missing list holds none."""
    labels = task.chosen_labels(of)
    if labels is not None:
        sides = [
            [side.not_null() & call("list_contains", side, label) for label in labels]
            for side in (TRUTH, PRED)
        ]
        sides.append([a | b for a, b in zip(*sides, strict=True)])
        true, predicted, either = (add_up(when(has, 1, 0) for has in side) for side in sides)
    else:
        labels = task.labels
        true, predicted = (when(s.not_null(), union_size(s, s), 0) for s in (TRUTH, PRED))
        either = union_size(coalesce(TRUTH, PRED), coalesce(PRED, TRUTH))
    counts = {"tp": true + predicted - either, "fp": either - true, "fn": either - predicted}
    if labels is not None:
        counts["tn"] = lit(len(labels)) - either
    elif with_tn := [one.column for one in asked if "tn" in one.term.columns()]:
        raise UsageError(
            f"{with_tn[0]} of a row needs the labels that it lacks. Name all in {option('labels')}."
        )
    return {name: term.cast("double") for name, term in counts.items()}


def _ranked(
    task: ScoredClasses, rows: Step, kept: Sequence[str], asked: Sequence[Request], of: Averaging
) -> Step:
    """The rows are read once, since a second read may number them otherwise."""
    each = task.only_chosen(task.class_rows(rows, keep(kept)), of)
    each, actual = derive(each, {"score": unsigned_zero(col("score"))}), col("actual")
    sides = {"pos": count(actual).cast("double"), "neg": count(~actual).cast("double")}
    row, order = [name for name in kept if name in (ROW.value, "model")], [-col("score")]
    sums: dict[str, Term] = {}
    fields = {"mass": col("pos")}
    for side, reached, whole in (("pos", "tp", "positives"), ("neg", "fp", "negatives")):
        sums |= {reached: running(col(side)).over(row, order), whole: total(col(side)).over(row)}
        fields[f"{reached}_above"] = col(reached) - col(side)
    swept = derive(Aggregate(each, [*kept, "score"], sides, "row_ties"), sums, "row_sweep")
    values = {one.slot: one.term.substitute(fields) for one in asked}
    return Aggregate(Filter(swept, col("pos") > 0.0), kept, values, "row_values")


def row_values(
    task: ScoredClasses, rows: Step, kept: Sequence[str], asked: Sequence[Request], of: Averaging
) -> Step:
    """For metrics of one kind, and `numbered` rows. A row with no value may be left out."""
    if asked[0].metric.kind == "ranking":
        return _ranked(task, rows, kept, asked, of)
    counted = Select(rows, keep(kept) | _counts(task, asked, of), "row_counts", reused=True)
    values = {one.slot: rate_of_row(one, of.zero_division) for one in asked}
    return Select(counted, keep(kept) | values, "row_values")


def numbered(task: ScoredClasses, segments: Segments, asked: Request) -> tuple[Step, list[str]]:
    """The rows that a metric uses, and those of their columns that a mean needs."""
    rows = Filter(task.rows(segments), task.complete(asked.roles), "complete_rows")
    kept = [*segments.keys, ROW.value, *(n for n in ("mass", "repeats") if n in rows.names)]
    # Any order will do, but Spark needs one.
    number = ROW_NUMBER.over((), [task.top_score if task.has_scores else PRED.is_null()])
    return derive(rows, {ROW.value: number}, "numbered_rows"), kept


def mean_of(task: ScoredClasses, value: Term) -> Term:
    return task.weigh(value, value.not_null()) / task.mass(value.not_null())


def means_over_rows(
    task: ScoredClasses, segments: Segments, asked: Sequence[Request], of: Averaging
) -> list[Step]:
    """Steps with a row for each segment that has a value."""
    families: dict[object, list[Request]] = {}
    for one in asked:
        families.setdefault((one.metric.kind, one.roles), []).append(one)
    found: list[Step] = []
    for family in families.values():
        values = row_values(task, *numbered(task, segments, family[0]), family, of)
        means = {one.slot: mean_of(task, col(one.slot)) for one in family}
        found.append(Aggregate(segments.expand(values), segments.names, means, "row_means"))
    return found
