"""The charts of drift."""

from __future__ import annotations

import polars as pl

from polconf.charts import dots
from polconf.charts.figure import Figure
from polconf.charts.parts import Result


def outputs(result: Result) -> Figure:
    """The distances and the changes, without the values that the changes are made from."""
    drawn = ("_psi", "_ks", "_js", "_change", "_change_low", "_change_high")
    names = result.frame.columns[len(result.by) :]
    names = [name for name in names if name.endswith(drawn) or name == "n"]
    return dots.values(
        Result(result.frame.select(*result.keys, *names), result.by), "Drift", zero=True
    )


def features(result: Result) -> Figure:
    frame = result.frame.select(*result.keys, "feature", "n", "psi", "missing_share_change")
    return dots.values(Result(frame, [*result.by, "feature"]), "Drift", zero=True)


def bins(result: Result) -> Figure:
    frame = result.frame.select(
        *result.keys,
        "feature",
        pl.col("bin").fill_null("missing"),
        share_change=pl.col("share") - pl.col("share_baseline"),
        psi="psi",
    )
    return dots.values(Result(frame, [*result.by, "feature", "bin"]), "Drift", zero=True)
