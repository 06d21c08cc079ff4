"""A row for each distinct score, then running sums: what every engine can do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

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
    TRUE,
    Term,
    call,
    col,
    columns_of,
    count,
    largest,
    running,
    total,
    when,
)
from polconf.ir.two_stage import combined, unused_name

SCORE, ACTUAL = col("score"), col("actual")
# For each class: its mass at a score, at or above it, below it, and in all.
SIDES = (("pos", "tp", "fn", "positives"), ("neg", "fp", "tn", "negatives"))
# Twice the pairs in which the negative outranks the positive. A tie counts half.
MISRANKED = total(col("mass") * (col("fp") + col("fp_above")))
_OWN_NAMES = ("score", "band", "pos", "neg", "pos_above", "neg_above", "all_pos", "all_neg")


def class_sums(step: Scored, among: Term = TRUE) -> list[Term]:
    """The mass of the positives and of the negatives. Doubles, since integer sums turn decimal."""
    sides = (ACTUAL & among, ~ACTUAL & among)
    sums = (total(col("mass"), own) if step.weighted else count(own) for own in sides)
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


def named_aggregates(
    terms: Mapping[str, Term], taken: set[str]
) -> tuple[dict[str, Term], dict[str, Term]]:
    """Each aggregate under a name from the column that needs it, and the terms over those."""
    names: dict[Term, str] = {}

    def named(column: str, term: Term) -> Term:
        def rule(part: Term) -> Term | None:
            if part.op not in AGGREGATES:
                return None
            if part not in names:
                is_whole = part == _uncast(term)
                wanted = column if is_whole else f"{column.removeprefix('value_')}_{part.op}"
                names[part] = unused_name(wanted, taken)
            return col(names[part])

        return term.rewrite(rule)

    rest = {column: named(column, term) for column, term in terms.items()}
    return {name: part for part, name in names.items()}, rest


def _uncast(term: Term) -> Term:
    return _uncast(term.args[0]) if term.op == "cast" else term


def aggregate_positives(step: Rank, positives: Step, keys: Sequence[str]) -> Step:
    parts, values = named_aggregates(step.columns, set(keys))
    return Select(Aggregate(positives, keys, parts, "rank_sums"), keep(keys) | values, step.title)


class Ranking:
    """A `Rank` over distinct scores, which carries `sums` through the sort.

    Those are aggregates of all input rows. With them, a row may have a null score, which keeps it
    out of the ranking, and every key gets a row.
    """

    def __init__(self, step: Rank, sums: Mapping[str, Term] | None) -> None:
        self._step, self._sums = step, sums
        taken = {*step.keys, *_OWN_NAMES}
        self.carried, self.summed = named_aggregates(sums or {}, taken)
        taken |= self.summed.keys()
        self._wholes = {side: unused_name(whole, taken) for side, *_, whole in SIDES}
        totals = {largest(col(whole)): col(self._wholes[side]) for side, *_, whole in SIDES}
        values = {name: term.rewrite(totals.get) for name, term in step.columns.items()}
        self.parts, self._values = named_aggregates(values, taken)

        masses = class_sums(step, TRUE if sums is None else SCORE.not_null())
        self.masses = dict(zip(("pos", "neg"), masses, strict=True))
        columns = self.masses | self.carried
        self.scores = Aggregate(step.input, [*step.keys, "score"], columns, "distinct_scores")

    def carried_on(self) -> dict[str, Term]:
        """The carried sums, through a further grouping."""
        return {name: combined(part, name) for name, part in self.carried.items()}

    def over_scores(self) -> dict[str, Term]:
        """The `parts`, for rows that have each side's `pos`, `pos_above` and `all_pos`."""
        fields = {"mass": col("pos")}
        for side, name, _, whole in SIDES:
            above = col(f"{side}_above")
            fields |= {f"{name}_above": above, name: above + col(side), whole: col(f"all_{side}")}

        def of_positives(part: Term) -> Term:
            *value, where = part.substitute(fields).args
            return call(part.op, *value, where if part == MISRANKED else where & (col("pos") > 0))

        return {name: of_positives(part) for name, part in self.parts.items()}

    @property
    def counts_only_pairs(self) -> bool:
        return [*self.parts.values()] == [MISRANKED]

    def finish(self, placed: Step, parts: Mapping[str, Term], *, of_rows: bool = False) -> Step:
        """`placed` has the columns of `scores` or, with `of_rows`, those of the input."""
        keys = self._step.keys
        masses = self.masses if of_rows else {side: total(col(side)) for side in self.masses}
        wholes = {name: masses[side] for side, name in self._wholes.items()}
        carried = self.carried if of_rows else self.carried_on()
        # A column is named after its sum, whose cast it can take at once.
        sums = {n: t.substitute(carried) for n, t in self.summed.items() if _uncast(t) == col(n)}
        summed = Aggregate(placed, keys, carried | sums | wholes | dict(parts), "rank_sums")
        rest = keep(keys) | self.summed | keep(list(sums))
        has_positive = col(self._wholes["pos"]) > 0
        if self._sums is None:
            return Select(Filter(summed, has_positive), rest | self._values, self._step.title)
        ranked = Select(summed, rest | self._values | {"has_positive": has_positive}, "ranked")
        values = {name: when(col("has_positive"), col(name)) for name in self._values}
        return Select(ranked, keep(list(rest)) | values)


def sweep(step: Sweep) -> Step:
    return derive(merge_ties(step, step.carry), running_counts(step), step.title)


def running_counts(step: Scored) -> dict[str, Term]:
    """The four counts, for rows of distinct scores."""
    counts = {}
    for side, above, below, _ in SIDES:
        counts[above] = running(col(side)).over(step.keys, [-SCORE])
        # Weights take a second sort: their total less a running sum leaves a remainder for 0.
        counts[below] = (
            before(side).over(step.keys, [SCORE])
            if step.weighted
            else total(col(side)).over(step.keys) - counts[above]
        )
    return counts


def rank(step: Rank, sums: Mapping[str, Term] | None = None) -> Step:
    ranking, windows = Ranking(step, sums), {}
    for side, *_ in SIDES:
        windows[f"{side}_above"] = before(side).over(step.keys, [-SCORE])
        windows[f"all_{side}"] = total(col(side)).over(step.keys)
    return ranking.finish(derive(ranking.scores, windows, "running_totals"), ranking.over_scores())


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
