"""Keeps a gate from failing on noise: a difference must break its bound and be beyond chance."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.analyses.frames import left_join
from polconf.analyses.gates.missing_windows_and_segments import ExpectedSegments
from polconf.analyses.gates.values import RuleValues, holds

_STATUS, _P = pl.col("status"), pl.col("p_value")


def allow_for_chance(
    checks: pl.DataFrame, measured: Sequence[RuleValues], expected: ExpectedSegments, level: float
) -> pl.DataFrame:
    """Makes a failed comparison insufficient unless it is significant by Bonferroni's correction.

    That holds however the checks depend on each other. Only a rule that has a breach is tested.
    """
    # A rule that asks for a difference, such as a gain, is not broken by noise.
    is_open = holds(pl.col("no_difference")).fill_null(False) & (_STATUS != "insufficient")
    # Warnings are counted apart, since they must not change the gate's outcome.
    checks = checks.with_row_index("row").with_columns(family=is_open.sum().over("is_warning"))
    breaches = checks.filter(is_open & (_STATUS == "fail") & pl.col("note").is_null())
    notes: dict[int, str] = {}
    for (place,), rows in breaches.group_by("place"):
        values = measured[place]
        assert values.tests is not None
        tests = expected.typed(values.tests())
        met = left_join(rows, tests, values.keys)
        counts = ~holds(pl.col("own_value")) if "own_value" in met.columns else pl.lit(True)
        least = pl.when(counts.fill_null(True)).then(_P.fill_nan(None)).min()
        for row, family, p in met.group_by("row", "family").agg(p_value=least).iter_rows():
            if p is None:
                notes[row] = "the bound is broken, but chance cannot be ruled out"
            elif p > (needed := (1 - level) / family):
                among = f" among {family:,} checks" if family > 1 else ""
                notes[row] = (
                    f"the bound is broken, but chance could explain it (p is {min(p, 1):.2g}, "
                    f"{needed:.2g} needed{among})"
                )
    if not notes:
        return checks
    places = sorted(notes)
    return checks.with_columns(
        checks["note"].scatter(places, [notes[row] for row in places]),
        checks["status"].scatter(places, "insufficient"),
    )
