"""What a gate has measured for one rule, before it is held against the bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

VALUE, N, DOWN, UP = pl.col("value"), pl.col("n"), pl.col("down"), pl.col("up")
# Sums differ by this much between engines, and 0.9 - 0.88 is a little over 0.02.
_ROUNDING = 1e-12
_DEFAULTS = {
    "value": pl.lit(None, pl.Float64),
    # The rows behind the value, and what they are, such as "positive rows".
    "n": pl.lit(0, pl.Int64),
    "unit": pl.lit("rows"),
    # Why the value cannot be judged.
    "obstacle": pl.lit(None, pl.String),
    # How far the true value may lie below and above it, and why.
    "down": pl.lit(0.0, pl.Float64),
    "up": pl.lit(0.0, pl.Float64),
    "doubt": pl.lit(None, pl.String),
    # The value is a ks, of a score that ranks the negatives first.
    "backwards": pl.lit(False),
}
FIELDS = tuple(_DEFAULTS)
_FILLED = {name: default.alias(name) for name, default in _DEFAULTS.items()}
_TYPES = pl.DataFrame().select(**_DEFAULTS).schema


@dataclass(frozen=True)
class RuleValues:
    rows: pl.DataFrame
    """The keys and the `FIELDS`."""
    keys: Sequence[str]
    tests: Callable[[], pl.DataFrame] | None = None
    """For a comparison: the keys and the `p_value` of no difference. A value that sums up several
    has a row for each, with that one's `own_value` unless it is the one that sets the value."""

    @classmethod
    def of(
        cls, rows: pl.DataFrame, keys: Sequence[str], **fields: pl.Expr | pl.Series
    ) -> RuleValues:
        given = {name: field.cast(_TYPES[name]).alias(name) for name, field in fields.items()}
        # The first column keeps the number of rows where all the fields are constants.
        found = rows.select(
            pl.col(keys) if keys else pl.first().alias("first"), *(_FILLED | given).values()
        )
        return cls(found if keys else found[:, 1:], keys)

    def tested_by(self, tests: Callable[[], pl.DataFrame]) -> RuleValues:
        return replace(self, tests=tests)

    def with_fields(self, **fields: pl.Expr | pl.Series) -> RuleValues:
        return replace(self, rows=self.rows.with_columns(**fields))


def holds(value: pl.Expr) -> pl.Expr:
    """Over rows that describe their rule: whether it holds at a value. Null where that is."""
    excess = value - pl.col("bound")
    return (
        pl.when(excess.abs() <= _ROUNDING * pl.col("bound").abs())
        .then("holds_at")
        .when(excess > 0)
        .then("holds_above")
        .when(excess < 0)
        .then("holds_below")
    )


def whole(number: pl.Expr | str) -> pl.Expr:
    """A count as text, with commas."""
    digits = (pl.col(number) if isinstance(number, str) else number).cast(pl.Int64).cast(pl.String)
    return digits.str.reverse().str.replace_all(r"(\d{3})\B", "${1},").str.reverse()


def note_where(rows: pl.DataFrame, condition: pl.Expr, text: pl.Expr) -> pl.Series:
    """The text, or null. It is made only for the rows that get it, which are few."""
    notes = pl.Series(dtype=pl.String).clear(rows.height)
    found = rows.with_row_index("row_place").filter(condition)
    if found.is_empty():
        return notes
    return notes.scatter(found["row_place"], found.with_columns(text=text)["text"])


def fewest(sizes: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
    """The fields `n` and `unit`, from the size of each denominator by what its rows are called."""
    if len(sizes) == 1:
        ((unit, n),) = sizes.items()
        return {"n": n, "unit": pl.lit(unit)}
    n = pl.min_horizontal(sizes.values())
    units = (pl.when(size == n).then(pl.lit(unit)) for unit, size in sorted(sizes.items()))
    return {"n": n, "unit": pl.coalesce(units)}


def against_other(other: str) -> dict[str, pl.Expr]:
    """The fields of a comparison, whose other side has its own with the ending `_right`."""
    theirs = pl.col("n_right").fill_null(0)
    their_unit = pl.col("unit_right").fill_null("rows") + f" in {other}"
    return {
        "n": pl.min_horizontal(N, theirs),
        "unit": pl.when(theirs < N).then(their_unit).otherwise("unit"),
        "obstacle": pl.coalesce("obstacle", f"in {other}, " + pl.col("obstacle_right")),
        "doubt": pl.coalesce("doubt", f"in {other}, " + pl.col("doubt_right")),
        "backwards": pl.col("backwards"),
    }
