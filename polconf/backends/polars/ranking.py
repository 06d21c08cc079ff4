"""Aggregates over the fields of `steps.Rank`, as one Polars expression.

Sorting a bare numeric column is several times faster than sorting rows, so each class's scores are
sorted alone, and each positive finds its place in both by binary search.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import polars as pl

from polconf.backends.polars.expressions import Columns, let, lower, struct
from polconf.ir.terms import AGGREGATES, Term, columns_of, hoist

_PLACES = {
    "tp": ("pos", "right"),
    "fp": ("neg", "right"),
    "tp_above": ("pos", "left"),
    "fp_above": ("neg", "left"),
}
_TOTALS = {"positives": "pos", "negatives": "neg"}


def _item(score: pl.Expr, mass: pl.Expr | None) -> pl.Expr:
    """The score is negated, so that a plain sort starts from the highest."""
    return -score if mass is None else pl.struct(score=-score, mass=mass)


def sorted_classes(score: pl.Expr, actual: pl.Expr, mass: pl.Expr | None) -> dict[str, pl.Expr]:
    """A list for each class, from its highest score. Rows with a null `actual` are in neither."""
    return {
        name: _sorted(_item(score, mass).filter(member).implode(), mass is not None)
        for name, member in (("pos", actual), ("neg", ~actual))
    }


def _sorted(rows: pl.Expr, weighted: bool) -> pl.Expr:
    if not weighted:
        return rows.list.sort()
    return rows.list.eval(pl.element().sort_by(pl.element().struct.field("score")))


def over_positives(
    classes: Mapping[str, pl.Expr], terms: Mapping[str, Term], *, weighted: bool
) -> pl.Expr:
    """A struct that holds, among others, these aggregates over the fields of `steps.Rank`."""
    used = columns_of(terms.values())
    # Inside a list, Polars would compute an aggregate again at each use.
    parts, formulas = hoist(terms, AGGREGATES, "part")

    def aggregate(field: Columns) -> pl.Expr:
        def column(name: str) -> pl.Expr:
            if name == "mass" and not weighted:
                return pl.lit(1.0)
            return (
                field(name).first() if name in _TOTALS else field(name).explode(empty_as_null=False)
            )

        return struct({name: lower(term, column) for name, term in parts.items()})

    def place(field: Columns) -> pl.Expr:
        fields = _fields(lambda name: field(name).explode(empty_as_null=False), weighted)
        return let({name: value for name, value in fields.items() if name in used}, aggregate)

    values = (lower(term, pl.field).alias(name) for name, term in formulas.items())
    return let(classes, place).struct.with_fields(*values)


def _fields(rows: Callable[[str], pl.Expr], weighted: bool) -> dict[str, pl.Expr]:
    def scores(side: str) -> pl.Expr:
        return rows(side).struct.field("score") if weighted else rows(side)

    def mass_of_first(side: str, how_many: pl.Expr) -> pl.Expr:
        if not weighted:
            return how_many.cast(pl.Float64)
        masses = rows(side).struct.field("mass")
        return masses.cum_sum().extend_constant(0.0, 1).shift(fill_value=0.0).gather(how_many)

    fields = {
        name: mass_of_first(
            side,
            scores(side).search_sorted(scores("pos"), edge),  # type: ignore[arg-type]
        ).implode()
        for name, (side, edge) in _PLACES.items()
    }
    fields |= {
        name: mass_of_first(side, scores(side).len()).first() for name, side in _TOTALS.items()
    }
    if weighted:
        fields["mass"] = rows("pos").struct.field("mass").implode()
    return fields
