"""Charts with a line for each segment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from polconf.charts.figure import (
    BLUE,
    COLOURS,
    GUIDE,
    SIDE,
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
MOST_PANELS = 12
# Without a precision, Vega writes 600 as 6e+2.
PLAIN = ",.12~g"
UNIT_AXIS = {"scale": {"domain": [0, 1]}, "axis": {"format": PLAIN}}
MASS_OF_COUNTS = pl.sum_horizontal(COUNTS).max()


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


def guide(start: tuple[float, float], end: tuple[float, float]) -> Spec:
    ends = zip(("x", "y", "x2", "y2"), (*start, *end), strict=True)
    rule = mark("rule", {k: {"datum": v} for k, v in ends}, color=GUIDE, strokeDash=[4, 4])
    return rule | {"data": {"values": [{}]}}


def square(layers: Sequence[Spec], *guides: Spec) -> Spec:
    # The first layer decides the axes, so a guide comes second.
    return {"layer": [layers[0], *guides, *layers[1:]], "width": SIDE, "height": SIDE}


DIAGONAL = guide((0, 0), (1, 1))


def against_threshold(
    parts: Parts, names: dict[str, str], y: Spec, *, split: bool, more: Sequence[Spec] = ()
) -> tuple[Spec, list[Row]]:
    """A line for each column in `names`, and with `split` a panel for each segment."""
    rows = [
        {"panel": panel, "panel_order": order, "name": name, "x": x, "y": value}
        for order, (panel, frame) in enumerate(parts.frames.items())
        for column, name in names.items()
        for x, value in frame.select("threshold", column).rows()
    ]
    x = quantity("x", "Threshold", scale={"zero": False}, axis={"format": PLAIN})
    encoding = {"x": x, "y": y, "color": _legend("name", list(names.values()), None)}
    sparse = all(frame.height <= 25 for frame in parts.frames.values())
    layers = [mark("line", encoding, "datum.name", strokeWidth=1.8), *more]
    layers += [mark("circle", encoding, "datum.name", size=30, opacity=1)] * sparse
    if not split:
        return square(layers), rows
    return panels({"layer": layers, "width": 210, "height": 170}, len(parts.frames), 3), rows
