"""Window frames that take in or leave out a row's ties, with no grouping by score."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from polconf.backends.sql.scored import merged
from polconf.backends.sql.scored.merged import ACTUAL, SCORE, SIDES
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
    Unary,
    derive,
    keep,
)
from polconf.ir.terms import ROW_NUMBER, Term, call, col, count, lit, total, when

_TOTALS = ("positives", "negatives")


@dataclass(eq=False)
class Few(Unary):
    """The same rows, in a way that tells DuckDB they are few.

    It takes a grouping for large and a filtered table for small, and would hash the table to join.
    """

    title: str = "few_rows"

    SQL = "SELECT unnest(one) FROM (SELECT unnest(list(each)) AS one\n{source}\nAS each)"


class _Numbered:
    """Rows with a number for their keys, because DuckDB is slow to sort on text.

    `ids` names that number, unless there are no keys. `segments` has each class's total for it.
    """

    def __init__(self, step: Scored, rows: Step, keys: Sequence[str]) -> None:
        sums = dict(zip(_TOTALS, merged.class_sums(step), strict=True))
        self.segments: Step = Aggregate(rows, keys, sums, "class_totals")
        self.rows, self.keys, self.ids = rows, keys, ["segment_id"] if keys else []
        if keys:
            # With a 32-bit number, the key of the sort fits in 16 bytes.
            number = call("narrow", ROW_NUMBER.over((), map(col, keys)))
            self.segments = derive(Few(self.segments), {"segment_id": number}, "segments")
            numbers = Select(self.segments, keep([*keys, *self.ids]), "segment_ids")
            self.rows = Join(rows, numbers, keys, "inner", "numbered_rows")

    def beside(self, step: Step, names: Sequence[str]) -> Step:
        """A step that has `ids`, with these columns of `segments`."""
        if not names:
            return step
        wanted = Select(self.segments, keep([*self.ids, *names]), "segment_columns")
        return Join(step, wanted, self.ids, "inner", "with_segments", never_null=self.ids)


def _masses(step: Scored) -> tuple[Term, Term]:
    mass = col("mass").cast("double") if step.weighted else lit(1)
    return when(ACTUAL, mass, 0), when(ACTUAL, 0, mass)


def _sums(step: Scored, mass: Term, keys: Sequence[str], score: Term = SCORE) -> list[Term]:
    """The mass at or above a row's score, and that at the score itself."""
    sums = (call(frame, mass).over(keys, [-score]) for frame in ("through_ties", "ties"))
    # DuckDB sums integers fastest, but in 128 bits, which are slow to work with.
    return [whole if step.weighted else whole.cast("int") for whole in sums]


def rank(step: Rank, with_band: Callable[[Step], Step] | None = None) -> Step:
    """`with_band` adds a column `band` that rises with the score. Each band is sorted apart."""
    keys, place_rows = step.keys, _by_sums if step.weighted else _by_ranks
    if with_band is not None:
        bands = _Numbered(step, with_band(step.input), [*keys, "band"])
        placed = _across_bands(place_rows(step, bands), bands.segments, keys)
        return merged.aggregate_positives(step, placed, keys)
    numbered = _Numbered(step, step.input, keys)
    placed = numbered.beside(place_rows(step, numbered), _TOTALS)
    values = merged.aggregate_positives(step, placed, numbered.ids)
    return Select(numbered.beside(values, keys), keep(step.names)) if keys else values


def auc_and_sums(step: Rank, sums: Mapping[str, Term]) -> Step | None:
    """Unweighted AUC in a third of the text of `rank`, and almost as fast. None for any other."""
    ranking = merged.Ranking(step, sums)
    if step.weighted or not ranking.counts_only_pairs:
        return None
    (name,), positive = ranking.parts, ACTUAL & SCORE.not_null()
    places = _places("rows", step.keys)
    placed = derive(
        step.input, dict(zip(("above", "through"), places.values(), strict=True)), "ranks"
    )
    # The positives' places among themselves add up to their number squared. Sums have 128 bits.
    misranked = total(col("above") + col("through"), positive) - total(1, positive) * count(
        positive
    )
    return ranking.finish(placed, {name: misranked.cast("double")}, of_rows=True)


def _across_bands(placed: Step, bands: Step, keys: Sequence[str]) -> Step:
    """Adds the mass of the bands above to each place within a band."""
    columns = keep([*keys, "segment_id"])
    places: dict[str, Term] = {}
    for _, name, _, whole in SIDES:
        offset = f"{name}_offset"
        columns[whole] = total(col(whole)).over(keys)
        columns[offset] = merged.before(whole).over(keys, [-col("band")])
        places |= {n: col(n) + col(offset) for n in (name, f"{name}_above") if n in placed.names}
    offsets = Select(bands, columns, "band_offsets")
    return derive(Join(placed, offsets, ["segment_id"], "inner"), places, "across_bands")


def _by_sums(step: Rank, numbered: _Numbered) -> Step:
    fields, ids = {"mass": col("mass")}, numbered.ids
    for name, mass in zip(("tp", "fp"), _masses(step), strict=True):
        reached, tied = _sums(step, mass, ids)
        fields |= {name: reached, f"{name}_above": reached - tied}
    columns = keep([*ids, "actual"]) | merged.used_fields(step, fields)
    return Filter(Select(numbered.rows, columns, "placed"), ACTUAL, "positive_rows")


def _places(name: str, keys: Sequence[str], score: Term = SCORE) -> dict[str, Term]:
    """How many rows are above a row's score, and how many at or above it."""
    above = call("rank").over(keys, [-score]) - 1
    return {f"{name}_above": above, name: count().over(keys, [-score])}


def _by_ranks(step: Rank, numbered: _Numbered) -> Step:
    """A row's rank among all rows, less its rank among the positives: faster than any sum."""
    ids = numbered.ids
    among_all = keep([*ids, "score", "actual"]) | _places("seen", ids)
    positives = Filter(Select(numbered.rows, among_all, "among_all"), ACTUAL, "positive_rows")
    both = derive(positives, _places("hits", ids), "among_positives")
    fields = {"mass": lit(1)}
    for ties in ("", "_above"):
        fields[f"tp{ties}"] = col(f"hits{ties}")
        fields[f"fp{ties}"] = col(f"seen{ties}") - col(f"hits{ties}")
    return Select(both, keep(ids) | merged.used_fields(step, fields), "placed")


def sweep(step: Sweep) -> Step:
    """Keeps the last row of each tie. Sums of weights would depend on the order within it."""
    if step.weighted or step.carry:
        return merged.sweep(step)
    numbered = _Numbered(step, step.input, step.keys)
    ids, (hit, _) = numbered.ids, _masses(step)
    columns = keep([*ids, "score"]) | _places("seen", ids)
    columns |= dict(zip(("hits", "tied_hits"), _sums(step, hit, ids), strict=True))
    columns["row_place"] = ROW_NUMBER.over(ids, [-SCORE])
    placed = Select(numbered.rows, columns, "placed")
    lasts = Filter(placed, col("row_place").eq(col("seen")), "last_of_ties")
    tp, pos = col("hits"), col("tied_hits")
    fp, neg = col("seen") - tp, col("seen") - col("seen_above") - pos
    counts = {"pos": pos, "neg": neg, "tp": tp, "fp": fp}
    counts = {name: whole.cast("double") for name, whole in counts.items()}
    counts |= {below: col(whole) - counts[above] for _, above, below, whole in SIDES}
    rows = numbered.beside(lasts, [*step.keys, *_TOTALS])
    return Select(rows, keep([*step.keys, "score"]) | counts, step.title)


def place(step: Placements, *, numbers: bool) -> Step:
    """With `numbers`, as DuckDB needs, for the keys."""
    numbered = _Numbered(step, step.input, step.keys if numbers else ())
    within = numbered.ids or step.keys
    others = [name for name in step.names if name not in step.keys]

    def above(mass: Term, score: str) -> Term:
        reached, tied = (part.cast("double") for part in _sums(step, mass, within, col(score)))
        return reached - tied / 2.0

    def placement(score: str) -> Term:
        over_negative, over_positive = (above(mass, score) for mass in _masses(step))
        if not step.weighted:
            rows_above, rows_through = _places("seen", within, col(score)).values()
            over_positive = (rows_above + rows_through).cast("double") / 2.0 - over_negative
        return when(ACTUAL, over_positive, over_negative)

    columns = keep([*within, *others]) | {score: placement(score) for score in step.scores}
    placed = Select(numbered.rows, columns, step.title)
    return Select(numbered.beside(placed, step.keys), keep(step.names)) if numbered.ids else placed
