"""The confusion matrix as a heatmap, and the commonest mistakes as bars."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.charts import text
from polconf.charts.dots import MOST_DOTS, bars, row_names
from polconf.charts.figure import (
    BLUE,
    GRID,
    Figure,
    Row,
    Spec,
    category,
    mark,
    panels,
    quantity,
    tooltip,
)
from polconf.charts.parts import Result

MOST_DRAWN_CLASSES = 100
_MOST_PANELS = 12
# Past this many classes a cell has no room for its number.
_MOST_NUMBERED = 20
# On the darker of these shades white has a contrast of 4.5, and on the others this ink has.
_CELL_INK, _WHITE_FROM = "#010204", 0.63
_SHADES = ["#f4f8fc", "#9cc7e6", BLUE, "#003a5d"]


def mass_column(frame: pl.DataFrame) -> str:
    return "weight" if "weight" in frame.columns else "count"


def confusion(result: Result) -> Figure:
    frame = result.frame
    used = frame.drop_nulls(["truth", "pred"])
    shares = "share" in frame.columns
    cells = used.select(
        *result.keys,
        "truth",
        "pred",
        size=mass_column(frame),
        value="share" if shares else mass_column(frame),
    )
    missing = int(frame["count"].sum()) - int(used["count"].sum())
    notes = [f"{text.counted(missing, 'row')} left out for missing values."] * bool(missing)
    return _heatmap(Result(cells, result.by), _classes(used, result.keys), shares, notes)


def _classes(cells: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """Sorted, unless the result shows that they were given in another order."""
    labels = pl.concat([cells["truth"], cells["pred"]]).unique(maintain_order=True)
    rising = pl.col("truth") >= pl.col("truth").shift()
    in_order = cells.select((rising.over(keys) if keys else rising).all()).item()
    return labels.sort() if in_order else labels


def matrix(result: Result) -> Figure:
    frame, keys = result.frame, result.keys
    columns = frame.columns[len(keys) + 1 :]
    labels = frame["truth"].head(len(columns))
    # The columns are the classes of the rows, in the same order.
    places = labels.to_frame("pred").join(
        frame.select(*keys, "truth"), how="cross", maintain_order="left_right"
    )
    cells = places.select(*keys, "truth", "pred").with_columns(
        value=pl.concat([frame[name] for name in columns]) if columns else 0
    )
    shares = cells["value"].dtype.is_float() and bool((cells["value"] <= 1).all())
    return _heatmap(Result(cells.with_columns(size="value"), result.by), labels, shares, [])


def _heatmap(result: Result, labels: pl.Series, shares: bool, notes: list[str]) -> Figure:
    """From `truth`, `pred`, `value` and `size`. Shading by row keeps a rare class visible."""
    value, within = pl.col("value"), [*result.keys, "truth"]
    cells = result.frame.filter(value != 0).with_columns(
        shade=value if shares else value / value.sum().over(within)
    )
    if len(labels) > MOST_DRAWN_CLASSES:
        notes = [*notes, f"The {MOST_DRAWN_CLASSES} largest of {len(labels):,} classes."]
        sizes = cells.group_by("truth", maintain_order=True).agg(pl.col("size").sum())
        largest = sizes.sort("size", descending=True, maintain_order=True)["truth"]
        labels = labels.filter(labels.is_in(largest.head(MOST_DRAWN_CLASSES).implode()))
        cells = cells.filter(pl.all_horizontal(pl.col("truth", "pred").is_in(labels.implode())))
    count = len(labels)
    names = dict(zip(labels, text.told_apart(map(text.label, labels)), strict=True))
    most = min(_MOST_PANELS, MOST_DRAWN_CLASSES**2 // max(count, 1) ** 2)
    parts = Result(cells, result.by).parts(pl.col("size").sum(), most)

    rows: list[Row] = []
    for order, (panel, part) in enumerate(parts.frames.items()):
        found = {(t, p): (v, s) for t, p, v, s in part["truth", "pred", "value", "shade"].rows()}
        empty = {(t, p): (0, 0.0) for t in names for p in names} if count <= _MOST_NUMBERED else {}
        rows += [
            {"panel": panel, "panel_order": order, "truth": names[truth], "pred": names[pred]}
            | {"shade": shade, "share": f"{shade:.1%}"}
            | {"text": _cell_text(amount, shares, roomy=count <= 4)}
            for (truth, pred), (amount, shade) in (empty | found).items()
        ]
    view = _square(list(names.values()), shares, small=len(parts.frames) > 1)
    if result.by:
        view = panels(view, len(parts.frames), 4 if count <= 4 else 3 if count <= 12 else 1)
    title = "Confusion matrix" + f" by {result.segment_title}" * bool(result.by)
    return Figure(title, view, rows, [*notes, *parts.notes])


def _cell_text(value: float, share: bool, *, roomy: bool) -> str:
    if share:
        return f"{value:.1%}" if roomy else f"{value:.0%}" if not 0 < value < 0.005 else "<1%"
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= max(size, 1e8 if roomy else 1e4):
            return f"{value / size:.3g}{suffix}"
    return text.amount(value)


def _square(names: list[str], shares: bool, *, small: bool) -> Spec:
    count = max(len(names), 1)
    cell = max((170 if small else 250) // count, 34 if count <= _MOST_NUMBERED else 800 // count)
    cell = cell if count <= _MOST_NUMBERED else min(cell, 20)
    font = min(12, cell)
    upright = max(map(len, names), default=0) * font * 0.6 < cell
    axis = {"labelFontSize": font, "labelOverlap": False, "labelLimit": 120}
    place = {
        "x": category(
            "pred", names, "Predicted", axis=axis | {"labelAngle": 0 if upright else -90}
        ),
        "y": category("truth", names, "Truth", axis=axis),
    }
    meaning = "Share" if shares else "Share of the true class"
    numbered = count <= _MOST_NUMBERED
    legend = {"format": ".0%", "orient": "bottom", "values": [0, 0.25, 0.5, 1]}
    # Many classes share out the errors thinly, and the square root lifts those out of the white.
    power = 1 if count <= 4 else 0.5
    scale = {"type": "pow", "exponent": power, "domain": [0, 1], "range": _SHADES}
    colour = quantity("shade", meaning, scale=scale, legend=legend | {"gradientThickness": 8})
    hints = tooltip(truth="Truth", pred="Predicted", text="Value", share=meaning)
    edge: Spec = {"stroke": "white", "strokeWidth": 2 if count <= 4 else 1} if numbered else {}
    layers = [mark("rect", place | {"color": colour, "tooltip": hints}, **edge)]
    if numbered:
        dark = {"test": f"pow(datum.shade, {power}) > {_WHITE_FROM}", "value": "white"}
        faint = {"test": "datum.shade == 0", "value": "#66707f"}
        ink = place | {"color": {"condition": [dark, faint], "value": _CELL_INK}}
        both = count <= 4 and not shares
        size = 12 if count > 4 else 13 if cell < 100 else 17
        layers.append(mark("text", ink | {"text": {"field": "text"}}, fontSize=size, dy=-7 * both))
        if both:
            layers.append(mark("text", ink | {"text": {"field": "share"}}, fontSize=12, dy=11))
    frame = {} if numbered else {"view": {"stroke": GRID}}
    return {"layer": layers, "width": cell * count, "height": cell * count, **frame}


def top_confusions(result: Result, most: int = MOST_DOTS) -> Figure:
    frame, mass = result.frame, mass_column(result.frame)
    shown = frame.sort(mass, descending=True, maintain_order=True).head(most).to_dicts()
    names = row_names(result, shown, "truth", "pred")
    rows = [{"name": name, "value": row[mass]} for name, row in zip(names, shown, strict=True)]
    notes = ["Truth → predicted." if rows else "There are no mistakes."]
    notes += [f"The {len(rows)} commonest of {frame.height:,}."] * (len(rows) < frame.height)
    return bars("Commonest mistakes", rows, {"value": BLUE}, notes)
