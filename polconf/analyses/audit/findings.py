"""What an audit looks for. Each finding is an aggregate over a segment's cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from polconf.ir.terms import (
    TRUE,
    Term,
    col,
    largest,
    smallest,
    total,
    when,
)


@dataclass(frozen=True)
class Kind:
    severity: Literal["error", "warning", "either"]
    """An error makes metrics wrong or impossible; a warning deserves a look."""
    message: str
    is_about_answers: bool = False
    """Whether it could hide in rows that have no prediction or score."""

    @property
    def can_be_error(self) -> bool:
        return self.severity != "warning"


KINDS = {
    "no_rows": Kind("error", "There are no rows."),
    "unknown_label": Kind("error", "A label is not one of the classes.", True),
    "label_spelling": Kind(
        "error", "A label differs from a commoner one only by case, spaces or encoding.", True
    ),
    "bad_weight": Kind("error", "The weight is negative or infinite."),
    "bad_count": Kind("error", "The count is negative or not whole."),
    "duplicate_id": Kind("error", "The id is shared with another row."),
    "duplicate_label": Kind("error", "The table of labels has several rows for the id."),
    "wrong_length": Kind("error", "A list does not have one place for each class."),
    "bad_indicator": Kind("error", "An indicator is neither 0 nor 1."),
    "nan_score": Kind("error", "A score is NaN, or text that is no number."),
    "infinite_score": Kind("error", "A score is infinite.", True),
    "score_out_of_range": Kind(
        "error", "A score lies outside [0, 1], so it is no probability.", True
    ),
    "scores_not_summing": Kind("error", "The class scores do not sum to 1.", True),
    "pred_contradicts_score": Kind(
        "either", "The prediction is not the one that the scores imply.", True
    ),
    "inverted": Kind("error", "The model is clearly worse than chance.", True),
    "missing_truth": Kind("warning", "The truth is missing."),
    "missing_pred": Kind("warning", "The prediction is missing."),
    "missing_score": Kind("warning", "A score is missing."),
    "missing_weight": Kind("warning", "The weight is missing."),
    "missing_count": Kind("warning", "The count is missing."),
    "missing_id": Kind("warning", "The id is missing."),
    "unmatched_label": Kind("warning", "The table of labels has an id that no prediction has."),
    "label_never_true": Kind("warning", "The predicted label is nowhere in the truth.", True),
    "segment_spelling": Kind(
        "warning", "The segment differs from a larger only by case, spaces or encoding."
    ),
    "one_class": Kind("warning", "The truth has one class, so many metrics are undefined."),
    "constant_score": Kind("warning", "Every row has the same score.", True),
    "constant_prediction": Kind("warning", "Every row has the same prediction.", True),
    "too_perfect": Kind(
        "warning", "The model is all but perfect: has the truth leaked into it?", True
    ),
}
# Chance alone goes this many standard errors the wrong way once in a hundred.
UNLIKELY = 2.33
PERFECT_ERROR_RATE = 0.002

# The values of a cell's `state`: the first thing that is wrong with its rows' scores.
FINE, UNBALANCED, OUTSIDE, INFINITE, NAN, ABSENT = range(6)
STATE, N = col("state"), col("n")
RANKED, FINITE = STATE <= INFINITE, STATE <= OUTSIDE
LOW, HIGH = col("shown_low"), col("shown_high")


@dataclass(frozen=True)
class Finding:
    name: str
    rows: Term
    """How many rows of the segment it is about."""
    examples: Sequence[Term] = ()
    """Values of a cell that show it, or null."""
    advice: str = ""
    is_error: Term | None = None
    """For a kind that is an error in some segments and a warning in others."""


def error_column(name: str) -> str | None:
    """The column of a tally that is above 0 where this finding is an error."""
    return {"error": name, "either": f"{name}_is_error"}.get(KINDS[name].severity)


def spread(name: str, value: Term, where: Term = TRUE) -> dict[str, Term]:
    """Aggregates for the lowest and the highest value in a cell."""
    return {f"{name}_low": smallest(value, where), f"{name}_high": largest(value, where)}


def ends(name: str, where: Term = TRUE) -> list[Term]:
    """The columns of `spread`."""
    return [when(where, col(f"{name}_{end}")) for end in ("low", "high")]


def part(name: str, where: Term = TRUE) -> Term:
    """The total of an aggregate that each cell holds. `n` marks the cell's first record."""
    return total(col(name), where & (N > 0))
