"""What a gate has measured for one rule, before it is held against the bound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

VALUE, N, DOWN, UP = pl.col("value"), pl.col("n"), pl.col("down"), pl.col("up")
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
_TYPES = pl.DataFrame().select(**_DEFAULTS).schema


@dataclass(frozen=True)
class RuleValues:
    rows: pl.DataFrame
    """The keys and the `FIELDS`."""
    keys: Sequence[str]

    @classmethod
    def of(
        cls, rows: pl.DataFrame, keys: Sequence[str], **fields: pl.Expr | pl.Series
    ) -> RuleValues:
        columns = {name: field.cast(_TYPES[name]) for name, field in (_DEFAULTS | fields).items()}
        return cls(rows.with_columns(**columns).select(*keys, *FIELDS), keys)

    def with_fields(self, **fields: pl.Expr | pl.Series) -> RuleValues:
        return replace(self, rows=self.rows.with_columns(**fields))


def whole(number: pl.Expr | str) -> pl.Expr:
    """A count as text, with commas."""
    digits = (pl.col(number) if isinstance(number, str) else number).cast(pl.Int64).cast(pl.String)
    return digits.str.reverse().str.replace_all(r"(\d{3})\B", "${1},").str.reverse()


def note_where(rows: pl.DataFrame, condition: pl.Expr, text: pl.Expr) -> pl.Series:
    """The text, or null. It is made only for the rows that get it, which are few."""
    notes = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    found = rows.with_row_index("row_place").filter(condition)
    if found.is_empty():
        return notes
    return notes.scatter(found["row_place"], found.with_columns(text=text)["text"])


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
