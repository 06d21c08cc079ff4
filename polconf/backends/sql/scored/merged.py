"""A row for each distinct score, then running sums: what every engine can do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Placements,
    Rank,
    Scored,
    Select,
    Step,
    Sweep,
    derive,
    keep,
)
from polconf.ir.terms import (
    AGGREGATES,
    Term,
    call,
    col,
    columns_of,
    count,
    hoist,
    running,
    total,
    when,
)

SCORE, ACTUAL = col("score"), col("actual")
# For each class: its mass at a score, at or above it, below it, and in all.
SIDES = (("pos", "tp", "fn", "positives"), ("neg", "fp", "tn", "negatives"))


def class_sums(step: Scored) -> list[Term]:
    """The mass of the positives and of the negatives. Doubles, since integer sums turn decimal."""
    sums = (total(col("mass"), own) if step.weighted else count(own) for own in (ACTUAL, ~ACTUAL))
    return [mass.cast("double") for mass in sums]


def merge_ties(step: Scored, carry: Sequence[str] = ()) -> Step:
    sums = dict(zip(("pos", "neg"), class_sums(step), strict=True))
    sums |= {name: total(col(name)).cast("double") for name in carry}
    return Aggregate(step.input, [*step.keys, "score"], sums, "distinct_scores")


def before(side: str) -> Term:
    return call("running_before", col(side))


def used_fields(step: Rank, fields: dict[str, Term]) -> dict[str, Term]:
    names = columns_of(step.columns.values())
    return {name: term.cast("double") for name, term in fields.items() if name in names}


def aggregate_positives(step: Rank, positives: Step, keys: Sequence[str]) -> Step:
    parts, values = hoist(step.columns, AGGREGATES, "part")
    return Select(Aggregate(positives, keys, parts, "rank_sums"), keep(keys) | values, step.title)


def sweep(step: Sweep) -> Step:
    counts = {}
    for side, above, below, _ in SIDES:
        counts[above] = running(col(side)).over(step.keys, [-SCORE])
        # Weights take a second sort: their total less a running sum leaves a remainder for 0.
        counts[below] = (
            before(side).over(step.keys, [SCORE])
            if step.weighted
            else total(col(side)).over(step.keys) - counts[above]
        )
    return derive(merge_ties(step, step.carry), counts, step.title)


def rank(step: Rank) -> Step:
    fields = {"mass": col("pos")}
    for side, above, _, whole in SIDES:
        fields[above] = running(col(side)).over(step.keys, [-SCORE])
        fields[f"{above}_above"] = (
            before(side).over(step.keys, [-SCORE]) if step.weighted else fields[above] - col(side)
        )
        fields[whole] = total(col(side)).over(step.keys)
    placed = derive(merge_ties(step), used_fields(step, fields), "placed")
    return aggregate_positives(step, Filter(placed, col("pos") > 0, "positive_rows"), step.keys)


def place(step: Placements, written: Callable[[Sweep], Step] = lambda sweep: sweep) -> Step:
    """Each row looks its score up in a sweep."""
    rows, shared = step.input, [name for name in step.names if name not in step.scores]
    above = {
        "over_positive": col("fp") - col("neg") / 2.0,
        "over_negative": col("tp") - col("pos") / 2.0,
    }
    for score in step.scores:
        swept = written(Sweep(Select(step.input, keep(shared) | {"score": col(score)}), step.keys))
        places = Select(swept, keep(step.keys) | {score: SCORE} | above, "score_places")
        met = Join(rows, places, [*step.keys, score], "inner", never_null=[score])
        rows = Select(met, keep(step.names) | {score: when(ACTUAL, *map(col, above))}, step.title)
    return rows
