"""Curves and gains, with a line for each segment."""

from __future__ import annotations

from statistics import NormalDist

import polars as pl

from polconf.charts.figure import (
    INK,
    Figure,
    Spec,
    mark,
    quantity,
)
from polconf.charts.lines import (
    DIAGONAL,
    MASS_OF_COUNTS,
    MOST_PANELS,
    UNIT_AXIS,
    Lines,
    against_threshold,
    guide,
    square,
)
from polconf.charts.parts import Result

_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)


def roc(result: Result) -> Figure:
    lines = Lines(result, MASS_OF_COUNTS)
    x, y = quantity("x", "False positive rate", **UNIT_AXIS), quantity("y", "Recall", **UNIT_AXIS)
    view = square(lines.layers(x, y), DIAGONAL)
    return Figure("ROC curve", view, lines.rows(x="fpr", y="tpr"), lines.notes)


def precision_recall(result: Result) -> Figure:
    lines = Lines(result, MASS_OF_COUNTS)
    x, y = quantity("x", "Recall", **UNIT_AXIS), quantity("y", "Precision", **UNIT_AXIS)
    # In steps, as average precision sums it: a straight line between points would flatter.
    layers = lines.layers(x, y, interpolate="step-before")
    gained = pl.col("recall").is_first_distinct()
    precision = pl.col("precision").filter(gained).backward_fill()
    rows = lines.rows(x=pl.col("recall").filter(gained), y=precision)
    return Figure("Precision and recall", square(layers), rows, lines.notes)


def det(result: Result) -> Figure:
    lines, deviate = Lines(result, MASS_OF_COUNTS), NormalDist().inv_cdf
    rows = [
        row | {"x": deviate(row["x"]), "y": deviate(row["y"])}
        for row in lines.rows(x="fpr", y="fnr")
        if all(row[side] is not None and 0 < row[side] < 1 for side in "xy")
    ]
    ticks = [*map(deviate, _DET_TICKS)]
    percent = "format(cumulativeNormal(datum.value), '.2~p')"
    scaled = {
        "scale": {"domain": [deviate(0.0005), deviate(0.98)], "nice": False},
        "axis": {"values": ticks, "tickCount": len(ticks), "labelExpr": percent},
    }
    x, y = (
        quantity("x", "False positive rate", **scaled),
        quantity("y", "False negative rate", **scaled),
    )
    notes = ["Both axes are on the normal scale, where 0 and 100% have no place.", *lines.notes]
    return Figure("Detection error trade-off", square(lines.layers(x, y, clip=True)), rows, notes)


def ks(result: Result) -> Figure:
    parts = result.parts(MASS_OF_COUNTS, MOST_PANELS)
    span = {"x": quantity("x"), "y": quantity("y"), "y2": {"field": "y2"}}
    caption = {"x": quantity("x"), "y": quantity("middle"), "text": {"field": "text"}}
    gap = [
        mark("rule", span, "datum.text", color=INK, strokeDash=[3, 3]),
        mark("text", caption, "datum.text", align="left", dx=6, color=INK, fontWeight=700),
    ]
    for layer in gap:
        for channel in "xy":
            del layer["encoding"][channel]["title"]
    view, rows = against_threshold(
        parts,
        {"tpr": "Positives", "fpr": "Negatives"},
        quantity("y", "Share predicted positive", **UNIT_AXIS),
        split=bool(result.by),
        more=gap,
    )
    for order, (panel, frame) in enumerate(parts.frames.items()):
        widest = frame.drop_nulls(["threshold", "ks"]).top_k(1, by="ks")
        rows += [
            {"panel": panel, "panel_order": order, "x": x, "y": tpr, "y2": fpr}
            | {"middle": (tpr + fpr) / 2, "text": f"KS {gap:.3f}"}
            for x, tpr, fpr, gap in widest["threshold", "tpr", "fpr", "ks"].rows()
        ]
    return Figure("Kolmogorov-Smirnov gap", view, rows, parts.notes)


def _capture(lines: Lines, *, points: bool) -> Spec:
    x = quantity("x", "Share of rows, from the most positive score", **UNIT_AXIS)
    y = quantity("y", "Share of positives found", **UNIT_AXIS)
    return square(lines.layers(x, y, points=points), DIAGONAL)


def capture(result: Result) -> Figure:
    """The gains curve, from rates at thresholds."""
    lines = Lines(result, MASS_OF_COUNTS)
    rows = lines.rows(x="selection_rate", y="recall")
    return Figure("Gains", _capture(lines, points=False), rows, lines.notes)


def gains(result: Result) -> Figure:
    lines = Lines(result, pl.col("n").sum())
    mass = pl.col("weight" if "weight" in result.frame.columns else "n")
    rows = lines.rows(x=mass.cum_sum() / mass.sum(), y="cumulative_capture", lift="cumulative_lift")
    starts = [r | {"x": 0, "y": 0, "lift": None, "step": -1} for r in rows if r["step"] == 0]
    points = all(row["step"] < 25 for row in rows)
    captured = _capture(lines, points=points)
    x = captured["layer"][-1]["encoding"]["x"]
    lift = lines.layers(x, quantity("lift", "Cumulative lift"), points=points)
    view = {"hconcat": [captured, square(lift, guide((0, 1), (1, 1)))]}
    return Figure("Gains and lift", view, starts + rows, lines.notes)
