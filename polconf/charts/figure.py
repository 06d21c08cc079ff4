"""A chart as a Vega-Lite specification, and the look that all charts share.

Fields have polconf's own names, so a user's column name or label is only ever a value. The
specifications are plain dicts because the report draws them without Altair, which is slow to load.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import altair as alt

Spec: TypeAlias = dict[str, Any]
Row: TypeAlias = dict[str, Any]

# Okabe and Ito's palette, which stays distinct under colour blindness, less its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
INK, MUTED, GUIDE, GRID = "#1c2430", "#566070", "#98a1ae", "#e9ecf0"
SIDE = 280

_TEXT = {"labelColor": MUTED, "labelFontSize": 12, "titleColor": INK, "titleFontSize": 12}
_CONFIG = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": _TEXT
    | {"titleFontWeight": 400, "titlePadding": 8, "labelPadding": 5, "labelLimit": 240}
    | {"gridColor": GRID, "domain": False, "ticks": False},
    "axisQuantitative": {"tickCount": 5},
    "legend": _TEXT | {"titleFontWeight": 400, "labelLimit": 240, "symbolOpacity": 1},
    "header": {"labelColor": INK, "labelFontSize": 12, "labelFontWeight": 700, "title": None}
    | {"labelAnchor": "start", "labelPadding": 6},
    "title": {"anchor": "start", "color": INK, "fontSize": 15, "offset": 14}
    | {"subtitleColor": MUTED, "subtitleFontSize": 11, "subtitlePadding": 6},
    "facet": {"spacing": 24},
    "concat": {"spacing": 32},
}


@dataclass(frozen=True)
class Figure:
    title: str
    view: Spec
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    """How to read it, and what it leaves out."""

    def _values(self) -> Spec:
        def finite(value: object) -> object:
            return None if isinstance(value, float) and not math.isfinite(value) else value

        return {"values": [{key: finite(v) for key, v in row.items()} for row in self.rows]}

    def svg(self) -> str:
        """Without the title and notes, which a page sets as text."""
        import vl_convert

        spec: Spec = self.view | {"data": self._values(), "config": _CONFIG | {"aria": False}}
        svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
        # Vega numbers gradients through the process, but the same data should give the same page.
        return re.sub(r'(id="|fill="url\(#)gradient_\d+', r"\1shades", svg)

    def altair(self) -> alt.TopLevelMixin:
        import altair as alt

        kinds: dict[str, Any] = {
            "layer": alt.LayerChart,
            "facet": alt.FacetChart,
            "hconcat": alt.HConcatChart,
        }
        title = {"text": self.title, "subtitle": list(self.notes)} if self.notes else self.title
        spec: Spec = self.view | {"title": title, "config": _CONFIG, "data": {"values": []}}
        kind = next(kind for key, kind in kinds.items() if key in spec)
        chart: alt.TopLevelMixin = kind.from_dict(_inert(spec | {"padding": 14}))
        # Added last: from_dict would try each row against the whole schema.
        chart.data = _inert(self._values())
        return chart


def _inert(part: Any) -> Any:
    """Altair writes a chart into a <script> as it is. An unseen joiner keeps text inside it."""
    if isinstance(part, dict):
        return {key: _inert(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [*map(_inert, part)]
    return re.sub("<(?=[/!])", "<\N{WORD JOINER}", part) if isinstance(part, str) else part


def quantity(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def category(field: str, order: Sequence[str], title: str | None = None, **more: Any) -> Spec:
    scale = {"domain": list(order)} | more.pop("scale", {})
    return {"field": field, "type": "nominal", "title": title, "scale": scale, **more}


def mark(kind: str, encoding: Spec, where: str | None = None, **style: Any) -> Spec:
    # Vega-Lite would paste titles, unescaped, into the expression that describes each mark.
    layer = {"mark": {"type": kind, "aria": False, **style}, "encoding": encoding}
    return layer if where is None else layer | {"transform": [{"filter": where}]}


def tooltip(**titles: str) -> list[Spec]:
    return [{"field": field, "title": title} for field, title in titles.items()]


def panels(view: Spec, count: int, columns: int, **resolve: str) -> Spec:
    """The view for each `panel`, in the order of `panel_order`."""
    order = {"field": "panel_order", "op": "min"}
    return {
        "facet": {"field": "panel", "type": "nominal", "sort": order},
        "columns": math.ceil(count / math.ceil(count / columns)) if count else 1,
        "spec": view,
        "resolve": {"scale": resolve, "axis": {"x": "independent"}},
    }
