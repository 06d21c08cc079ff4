"""A fixed grid of under 50,000 cells, in the order of the scores, whatever their scale.

Saved summaries hold its numbers, so a change to it is a new format.
"""

from __future__ import annotations

from polconf.ir.steps import Select, Step, derive, keep
from polconf.ir.terms import Term, call, cases, clip, coalesce, col, when

CELL = col("cell")
# A little more than 100, because 0.29 * 100 is a little less than 29.
_HUNDRED = 100.00000000000004
_FARTHEST, _NEAREST = 1e6, 1e-9


def _steps(value: Term, most: float, reach: float) -> Term:
    """From `-most` to `most`. The steps are even near 0, and grow wide beyond `reach`."""
    return call("floor", most * value / call("sqrt", value * value + reach * reach))


def with_cell(step: Step, score: Term) -> Step:
    """Adds `cell`, for a score that is null where it is missing, and never NaN.

    Between 0 and 1 a cell is about 0.002 of a logit, and also ends at every hundredth. Elsewhere
    it is 0.002 wide near 0, for logits, and about 0.1 in the hundreds, for scorecard points.
    """
    given, position = col("grid_score"), col("grid_position")
    inside = (given > 0.0) & (given < 1.0)
    stretched = cases(
        [
            (inside, call("ln", given / (1.0 - given))),
            (given < 0.0, clip(given, -_FARTHEST, -_NEAREST)),
        ],
        clip(given, 0.0, _FARTHEST),
    )
    offset = cases(
        [(inside, call("floor", given * _HUNDRED)), (given <= 0.0, -8_001.0)],
        8_000.0 + _steps(position, 18_000.0, 850.0),
    )
    # ClickHouse computes on what lies under a null, and cannot cast it if that is NaN.
    scored = derive(step, {"grid_score": coalesce(score, 0.5)}, "grid_scores", reused=True)
    placed = derive(scored, {"grid_position": stretched}, "grid_positions", reused=True)
    cell = when(score.not_null(), (_steps(position, 8_000.0, 16.0) + offset).cast("int"))
    return Select(placed, keep(step.names) | {"cell": cell}, "grid_cells")
