"""The reliability diagram."""

from __future__ import annotations

import polars as pl

from polconf.charts.figure import Figure, Spec, mark, quantity, tooltip
from polconf.charts.lines import Lines, guide, square
from polconf.charts.parts import Result

_TICKS = (0, 0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


def chart(result: Result) -> Figure:
    frame = result.frame.sort("mean_score", nulls_last=True, maintain_order=True)
    frame = frame.sort(result.keys, nulls_last=True, maintain_order=True) if result.by else frame
    mass = "weight" if "weight" in frame.columns else "n"
    lines = Lines(Result(frame, result.by), pl.col(mass).sum())
    ends = {end: f"event_rate_{end}" for end in ("low", "high") if f"event_rate_{end}" in frame}
    rows = lines.rows(x="mean_score", y="event_rate", n=mass, **ends)
    top = min(1.0, 1.1 * max((row[side] or 0 for row in rows for side in "xy"), default=1)) or 1.0
    top = 1.0 if top > 0.5 else top
    scaled: Spec = {"scale": {"domain": [0, top], "nice": False}, "axis": {"format": "~g"}}
    notes = ["A dot is a bin of scores, and its area the bin's size."]
    # Where positives are rare, most bins would lie on each other in the corner.
    if 2 * sum((row["x"] or 0) < top / 10 for row in rows) >= len(rows) > 0:
        scaled["scale"]["type"] = "sqrt"
        ticks = [tick for tick in _TICKS if top / 200 < tick <= top or not tick]
        scaled["axis"] |= {"values": ticks} if len(ticks) > 3 else {}
        notes.append("Both axes are stretched near 0.")
    x = quantity("x", "Mean predicted probability", **scaled)
    y = quantity("y", "Share that is positive", **scaled)
    size = quantity("n", legend=None, scale={"range": [12, 70], "zero": True})
    hints = tooltip(name="Segment", n="Size", x="Predicted", y="Observed")
    encoding = {"x": x, "y": y, "color": lines.colour, "size": size, "tooltip": hints}
    layers = lines.layers(x, y)
    if ends:
        span = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": lines.colour}
        layers.append(mark("rule", span, "!datum.grey", opacity=0.5, strokeWidth=1.5, clip=True))
        notes.append("Upright lines are confidence intervals.")
    layers.append(
        mark("circle", encoding, "!datum.grey", opacity=1, stroke="white", strokeWidth=0.8)
    )
    return Figure(
        "Calibration", square(layers, guide((0, 0), (top, top))), rows, [*notes, *lines.notes]
    )
