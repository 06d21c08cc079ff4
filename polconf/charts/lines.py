"""Curves, gains, calibration and rates against the threshold: a line for each segment."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import polars as pl

from polconf.charts.figure import (
    BLUE,
    COLOURS,
    GUIDE,
    INK,
    SIDE,
    Figure,
    Row,
    Spec,
    category,
    mark,
    panels,
    quantity,
    tooltip,
)
from polconf.charts.parts import Parts, Result
from polconf.metrics.record import COUNTS

MOST_LINES = 40
_MOST_PANELS = 12
_UNIT = {"scale": {"domain": [0, 1]}, "axis": {"format": "~g"}}
_MASS = pl.sum_horizontal(COUNTS).max()
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)


class Lines:
    """The largest segments in colour and, where colours run out, the next ones in grey."""

    def __init__(self, result: Result, size: pl.Expr) -> None:
        self.result, self.parts = result, result.parts(size, MOST_LINES)
        largest = self.parts.by_size[: len(COLOURS) if self.parts.total <= len(COLOURS) else 3]
        self.coloured = [name for name in self.parts.frames if name in largest]

    @property
    def notes(self) -> list[str]:
        some_grey = len(self.coloured) < len(self.parts.frames)
        colour = [f"The {len(self.coloured)} largest are in colour."] * some_grey
        return [" ".join([*self.parts.notes, *colour])] * some_grey

    def rows(self, **fields: str | pl.Expr) -> list[Row]:
        return [
            row | {"name": name, "grey": name not in self.coloured, "step": step}
            for name, frame in self.parts.frames.items()
            for step, row in enumerate(frame.select(**fields).iter_rows(named=True))
        ]

    @property
    def colour(self) -> Spec:
        if not self.result.by:
            return {"value": BLUE}
        return _legend("name", self.coloured, self.result.segment_title)

    def layers(self, x: Spec, y: Spec, *, points: bool = False, **style: Any) -> list[Spec]:
        place = {"x": x, "y": y, "order": {"field": "step"}, "detail": {"field": "name"}}
        hints = {"tooltip": tooltip(name="Segment")} if self.result.by else {}
        grey = {"color": GUIDE, "opacity": 0.45, "strokeWidth": 1}
        coloured = place | hints | {"color": self.colour}
        layers = [
            mark("line", place | hints, "datum.grey", **grey, **style),
            mark("line", coloured, "!datum.grey", strokeWidth=1.8, strokeJoin="round", **style),
        ]
        return layers + [mark("circle", coloured, "!datum.grey", size=30, opacity=1)] * points


def _legend(field: str, names: Sequence[str], title: str | None) -> Spec:
    widest = max(map(len, names), default=0)
    one_line = sum(len(name) * 6 + 30 for name in names) <= SIDE
    legend = {"orient": "bottom", "columns": 0 if one_line else max(1, SIDE // (widest * 6 + 30))}
    legend |= {"symbolType": "stroke", "symbolStrokeWidth": 3}
    return category(field, names, title, scale={"range": COLOURS}, legend=legend)


def _guide(start: tuple[float, float], end: tuple[float, float]) -> Spec:
    ends = zip(("x", "y", "x2", "y2"), (*start, *end), strict=True)
    rule = mark("rule", {k: {"datum": v} for k, v in ends}, color=GUIDE, strokeDash=[4, 4])
    return rule | {"data": {"values": [{}]}}


def _square(layers: Sequence[Spec], *guide: Spec) -> Spec:
    # The first layer decides the axes, so a guide comes second.
    return {"layer": [layers[0], *guide, *layers[1:]], "width": SIDE, "height": SIDE}


_DIAGONAL = _guide((0, 0), (1, 1))


def roc(result: Result) -> Figure:
    lines = Lines(result, _MASS)
    x, y = quantity("x", "False positive rate", **_UNIT), quantity("y", "Recall", **_UNIT)
    view = _square(lines.layers(x, y), _DIAGONAL)
    return Figure("ROC curve", view, lines.rows(x="fpr", y="tpr"), lines.notes)


def precision_recall(result: Result) -> Figure:
    lines = Lines(result, _MASS)
    x, y = quantity("x", "Recall", **_UNIT), quantity("y", "Precision", **_UNIT)
    # In steps, as average precision sums it: a straight line between points would flatter.
    layers = lines.layers(x, y, interpolate="step-before")
    gained = pl.col("recall").is_first_distinct()
    precision = pl.col("precision").filter(gained).backward_fill()
    rows = lines.rows(x=pl.col("recall").filter(gained), y=precision)
    return Figure("Precision and recall", _square(layers), rows, lines.notes)


def det(result: Result) -> Figure:
    lines, deviate = Lines(result, _MASS), NormalDist().inv_cdf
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
    return Figure("Detection error trade-off", _square(lines.layers(x, y, clip=True)), rows, notes)


def _against_threshold(
    parts: Parts, names: dict[str, str], y: Spec, *, split: bool, more: Sequence[Spec] = ()
) -> tuple[Spec, list[Row]]:
    """A line for each column in `names`, and with `split` a panel for each segment."""
    rows = [
        {"panel": panel, "panel_order": order, "name": name, "x": x, "y": value}
        for order, (panel, frame) in enumerate(parts.frames.items())
        for column, name in names.items()
        for x, value in frame.select("threshold", column).rows()
    ]
    x = quantity("x", "Threshold", scale={"zero": False}, axis={"format": "~g"})
    encoding = {"x": x, "y": y, "color": _legend("name", list(names.values()), None)}
    sparse = all(frame.height <= 25 for frame in parts.frames.values())
    layers = [mark("line", encoding, "datum.name", strokeWidth=1.8), *more]
    layers += [mark("circle", encoding, "datum.name", size=30, opacity=1)] * sparse
    if not split:
        return _square(layers), rows
    return panels({"layer": layers, "width": 210, "height": 170}, len(parts.frames), 3), rows


def ks(result: Result) -> Figure:
    parts = result.parts(_MASS, _MOST_PANELS)
    span = {"x": quantity("x"), "y": quantity("y"), "y2": {"field": "y2"}}
    caption = {"x": quantity("x"), "y": quantity("middle"), "text": {"field": "text"}}
    gap = [
        mark("rule", span, "datum.text", color=INK, strokeDash=[3, 3]),
        mark("text", caption, "datum.text", align="left", dx=6, color=INK, fontWeight=700),
    ]
    for layer in gap:
        for channel in "xy":
            del layer["encoding"][channel]["title"]
    view, rows = _against_threshold(
        parts,
        {"tpr": "Positives", "fpr": "Negatives"},
        quantity("y", "Share predicted positive", **_UNIT),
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


def at_thresholds(result: Result) -> Figure:
    columns = result.frame.columns[len(result.by) + 1 :]
    # Counts would flatten the rates beside them.
    rates = [name for name in columns if name not in COUNTS] or columns
    shown, parts = rates[: len(COLOURS)], result.parts(pl.lit(0), _MOST_PANELS)
    notes = [note.replace("largest", "first") for note in parts.notes]
    notes += [f"The first {len(shown)} of {len(columns)} metrics."] * (len(shown) < len(rates))
    view, rows = _against_threshold(
        parts, {name: name for name in shown}, quantity("y"), split=bool(result.by)
    )
    return Figure("Rates against the threshold", view, rows, notes)


def _capture(lines: Lines, *, points: bool) -> Spec:
    x = quantity("x", "Share of rows, from the most positive score", **_UNIT)
    y = quantity("y", "Share of positives found", **_UNIT)
    return _square(lines.layers(x, y, points=points), _DIAGONAL)


def capture(result: Result) -> Figure:
    """The gains curve, from rates at thresholds."""
    lines = Lines(result, _MASS)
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
    view = {"hconcat": [captured, _square(lift, _guide((0, 1), (1, 1)))]}
    return Figure("Gains and lift", view, starts + rows, lines.notes)


def calibration(result: Result) -> Figure:
    mass = "weight" if "weight" in result.frame.columns else "n"
    lines = Lines(result, pl.col(mass).sum())
    rows = lines.rows(x="mean_score", y="event_rate", n=mass)
    # Where positives are rare, everything happens near 0.
    top = min(1.0, 1.05 * max((row[side] or 0 for row in rows for side in "xy"), default=1)) or 1.0
    top = 1.0 if top > 0.5 else top
    scaled = _UNIT | {"scale": {"domain": [0, top], "nice": False}}
    x = quantity("x", "Mean predicted probability", **scaled)
    y = quantity("y", "Share that is positive", **scaled)
    size = quantity("n", legend=None, scale={"range": [28, 280], "zero": True})
    hints = tooltip(name="Segment", n="Size", x="Predicted", y="Observed")
    encoding = {"x": x, "y": y, "color": lines.colour, "size": size, "tooltip": hints}
    dots = mark("circle", encoding, "!datum.grey", opacity=1, stroke="white", strokeWidth=0.8)
    view = _square([*lines.layers(x, y), dots], _guide((0, 0), (top, top)))
    notes = ["A dot is a bin of scores, and its area the bin's size.", *lines.notes]
    return Figure("Calibration", view, rows, notes)
