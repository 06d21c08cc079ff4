"""The chart that fits each kind of result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import polars as pl

from polconf.charts import comparisons, dots, heatmap, lines
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.errors import UsageError

# For each method, the first column after the segment keys, and what draws the result.
_CHARTS: dict[str, tuple[str, Callable[[Result], Figure]]] = {
    "sizes": ("n", partial(dots.values, title="Rows")),
    "metrics": ("n", partial(dots.values, title="Metrics")),
    "per_class": ("label", partial(dots.values, title="Metrics")),
    "best_threshold": ("threshold", partial(dots.values, title="Best threshold")),
    "confusion": ("truth", heatmap.confusion),
    "matrix": ("truth", heatmap.matrix),
    "top_confusions": ("truth", comparisons.top_confusions),
    "roc curve": ("threshold", lines.roc),
    "pr curve": ("threshold", lines.precision_recall),
    "det curve": ("threshold", lines.det),
    "ks curve": ("threshold", lines.ks),
    "at_thresholds": ("threshold", lines.at_thresholds),
    "gains": ("bin", lines.gains),
    "calibration": ("bin", lines.calibration),
    "disparity": ("metric", comparisons.disparity),
    "fairness": ("segments", comparisons.fairness),
    "compare": ("metric", comparisons.compare),
    "slices": ("slice", comparisons.slices),
    "audit": ("finding", comparisons.audit),
    "drift": ("n", dots.drift),
}


def draw(method: str, frame: pl.DataFrame) -> Figure:
    if method not in _CHARTS:
        raise UsageError(f"There is no chart for {method}. Call collect() for its table.")
    first, chart = _CHARTS[method]
    key_count = frame.columns.index(first)
    totals = method == "metrics" and _are_totals(frame.to_series(key_count - 1))
    return chart(Result.of(frame, key_count - totals))


def _are_totals(last_key: pl.Series) -> bool:
    """Whether this is the `scope` of `totals=True`, and not a segment column of that name."""
    if last_key.name != "scope" or last_key.dtype != pl.String:
        return False
    return "overall" in last_key and last_key.str.contains("^(segment$|overall$|by )").all()
