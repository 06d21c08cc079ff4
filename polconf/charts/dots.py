"""Values by segment or class: dots with their intervals, or lines where segments are times."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime

import polars as pl

from polconf.charts import text
from polconf.charts.figure import (
    BLUE,
    GRID,
    GUIDE,
    INK,
    MUTED,
    Figure,
    Row,
    Spec,
    category,
    mark,
    panels,
    quantity,
    tooltip,
)
from polconf.charts.lines import Lines
from polconf.charts.parts import OVERALL, Result
from polconf.errors import UsageError
from polconf.metrics.record import COUNTS, Direction
from polconf.metrics.registry import request

MOST_DOTS = 40
MOST_TIMES = 500
INTERVALS = "Lines are confidence intervals."
_SIZES = ("n", "n_missing", "n_baseline", "n_missing_baseline", "support")


def direction(column: str) -> Direction | None:
    """Of the metric in a column, which may carry its argument, as `fbeta_0_5` does."""
    stem = column.rstrip("_0123456789")
    for name in (column, f"{stem}(1)"):
        try:
            return request(name).metric.better
        except UsageError:
            continue
    return None


def metric_columns(result: Result) -> list[str]:
    columns = result.frame.columns[len(result.by) :]
    names = [name for name in columns if name not in (*_SIZES, *result.within)]
    bounds = {f"{name}_{side}" for name in names for side in ("low", "high", "error", "p_value")}
    return [name for name in names if name not in bounds]


def estimate(row: Row, column: str) -> Row:
    return {
        "value": row[column],
        "low": row.get(f"{column}_low"),
        "high": row.get(f"{column}_high"),
    }


def dot_layers(names: Sequence[str], x_title: str | None = None, **scale: object) -> list[Spec]:
    """For rows with `name`, `value`, `low` and `high`. A row marked `apart` is drawn in ink."""
    y = category("name", names, axis={"grid": True, "gridColor": GRID, "labelColor": INK})
    placed = {"scale": {"zero": False, "padding": 8, "nice": False} | scale}
    placed |= {"axis": {"tickCount": 4, "labelFlush": False, "labelSeparation": 6}}
    colour = {"condition": {"test": "datum.apart", "value": INK}, "value": BLUE}
    span = {"x": quantity("low", x_title, **placed), "x2": {"field": "high"}}
    hints = tooltip(name="Name", value="Value", low="Low", high="High")
    dot = {"x": quantity("value", x_title, **placed), "tooltip": hints}
    bounded = "isValid(datum.low) && isValid(datum.high)"
    return [
        mark("rule", span | {"y": y, "color": colour}, bounded, strokeWidth=2, opacity=0.45),
        mark("circle", dot | {"y": y, "color": colour}, size=55, opacity=1),
    ]


def dot_view(layers: Sequence[Spec], panel_count: int | None = None) -> Spec:
    view: Spec = {"layer": list(layers), "width": 170 if (panel_count or 1) > 1 else 300}
    view |= {"height": {"step": 20}}
    return view if panel_count is None else panels(view, panel_count, 4, x="independent")


def bars(title: str, rows: Sequence[Row], colour: Spec, notes: Sequence[str]) -> Figure:
    """For rows with `name` and `value`."""
    names = category("name", [row["name"] for row in rows], axis={"labelColor": INK})
    place = {"y": names, "x": quantity("value", axis=None)}
    layers = [
        mark("bar", place | {"color": colour}, height=12),
        mark("text", place | {"text": {"field": "text"}}, align="left", dx=5, color=MUTED),
    ]
    labelled = [row | {"text": text.amount(row["value"])} for row in rows]
    return Figure(title, dot_view(layers) | {"width": 220}, labelled, notes)


def reading_notes(rows: Sequence[Row]) -> list[str]:
    notes = [INTERVALS] * any(row["low"] is not None for row in rows)
    return notes + ["An undefined value has no dot."] * any(row["value"] is None for row in rows)


def values(result: Result, title: str, *, zero: bool = False) -> Figure:
    """For a result with a column for each metric."""
    frame, asked = result.frame, metric_columns(result)
    # Counts mostly show a segment's size, so they are drawn only where there is nothing else.
    columns = [name for name in asked if name not in COUNTS] or asked or ["n", "n_missing"]
    if "label" in result.within:
        by_class = frame.select(*result.keys, "label", pl.exclude(*result.keys, "label"))
        result = Result(by_class.rename({"label": "key label"}), [*result.by, "class"])
    if result.times:
        return over_time(result, columns, title, zero=zero)
    if not result.by:
        return _whole(frame.row(0, named=True), columns, title)

    frame, notes = result.frame, []
    if frame.height > MOST_DOTS:
        lead = next((name for name in columns if direction(name)), columns[0])
        lowest = direction(lead) == "higher"
        which = "lowest" if lowest else "highest"
        notes.append(f"The {MOST_DOTS} of {frame.height:,} with the {which} {lead}.")
        total = pl.col("scope") == "overall" if result.has_totals else pl.lit(False)
        ranked = frame.filter(~total).sort(
            lead, descending=not lowest, nulls_last=True, maintain_order=True
        )
        frame = pl.concat([ranked.head(MOST_DOTS), frame.filter(total)])
    shown = frame.to_dicts()
    names = text.told_apart(map(result.name, shown))
    rows = [
        estimate(row, column)
        | {"name": name, "panel": column, "panel_order": order, "apart": name == OVERALL}
        for order, column in enumerate(columns)
        for name, row in zip(names, shown, strict=True)
    ]
    view = dot_view(dot_layers(names, zero=zero), len(columns))
    return Figure(f"{title} by {result.segment_title}", view, rows, notes + reading_notes(rows))


def _whole(row: Row, columns: Sequence[str], title: str) -> Figure:
    rows = [
        estimate(row, name) | {"name": name, "text": text.number(row[name])} for name in columns
    ]
    beside = {"y": category("name", columns), "x": {"value": 340}, "text": {"field": "text"}}
    layers = [*dot_layers(columns, zero=True), mark("text", beside, align="right", color=INK)]
    return Figure(title, dot_view(layers), rows, reading_notes(rows))


def _wall_clock(moment: date) -> str:
    """Drawn as if it were UTC, so that the reader's own time zone moves nothing."""
    clock = moment.replace(tzinfo=None) if isinstance(moment, datetime) else f"{moment}T00:00:00"
    return f"{clock}Z".replace(" ", "T")


def over_time(
    result: Result,
    columns: Sequence[str],
    title: str,
    *,
    zero: bool = False,
    most: int = MOST_TIMES,
) -> Figure:
    time = result.times[0]
    others = {key: name for key, name in zip(result.keys, result.by, strict=True) if key != time}
    frame = result.frame.select(*others, pl.exclude(list(others)))
    if result.has_totals:
        frame = frame.filter(scope="segment").drop("scope")
    moments = frame[time].drop_nulls().unique().sort()
    notes = [f"The last {most} of {len(moments):,} times."] * (len(moments) > most)
    notes += ["Rows with no time are not drawn."] * frame[time].has_nulls()
    frame = frame.filter(pl.col(time).is_in(moments.tail(most).implode())).sort(time)
    size = next((pl.col(name).sum() for name in ("n", "support") if name in frame), pl.len())
    lines = Lines(Result(frame, list(others.values())), size)

    rows = []
    for order, column in enumerate(columns):
        bounds = {s: f"{column}_{s}" for s in ("low", "high") if f"{column}_{s}" in frame.columns}
        rows += [
            row | {"x": _wall_clock(row["x"]), "panel": column, "panel_order": order}
            for row in lines.rows(x=time, y=column, **bounds)
        ]
    axis = {"tickCount": 5, "grid": False, "domain": True, "domainColor": GUIDE, "ticks": True}
    # The axis runs on to the last time, so that values which have stopped leave a gap.
    scale: Spec = {"type": "utc"}
    if len(moments) > 1:
        scale["domain"] = [_wall_clock(moments.tail(most)[end]) for end in (0, -1)]
    x = {"field": "x", "type": "temporal", "title": None, "scale": scale, "axis": axis}
    y = quantity("y", scale={"zero": zero}, axis={"labelFlush": True})
    layers = lines.layers(x, y, points=len(moments) <= 60)
    if any("low" in row for row in rows):
        band = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": lines.colour}
        layers.insert(0, mark("area", band, "!datum.grey", opacity=0.15))
        notes.append("Bands are confidence intervals.")
    view: Spec = {"layer": layers, "width": 360 if len(columns) > 1 else 560, "height": 140}
    view = panels(view, len(columns), 2, y="independent") | {"bounds": "flush", "spacing": 64}
    return Figure(f"{title} over time", view, rows, [*notes, *lines.notes])


def line_at(field: str) -> Spec:
    """An upright line in each panel."""
    x = {"field": field, "type": "quantitative", "aggregate": "min"}
    return mark("rule", {"x": x}, color=GUIDE, strokeDash=[4, 3])


def by_metric(frame: pl.DataFrame, result: Result, column: str) -> tuple[list[Row], list[str]]:
    """From a row for each segment and metric: a panel for each metric, and the segments' names."""
    metrics = frame["metric"].unique(maintain_order=True).to_list()
    segments = frame.select(result.keys).unique(maintain_order=True)
    named = text.told_apart(map(result.name, segments.to_dicts()))
    names = segments.with_columns(pl.Series("name", named, pl.String))
    frame = frame.join(names, result.keys, nulls_equal=True, maintain_order="left")
    rows = [
        estimate(row, column)
        | {"name": row["name"], "panel": row["metric"]}
        | {"panel_order": metrics.index(row["metric"]), "apart": row.get("is_reference")}
        for row in frame.to_dicts()
    ]
    return rows, named


def most_telling(result: Result, most: int = MOST_DOTS) -> tuple[pl.DataFrame, list[str]]:
    """The reference, and the segments whose differences are least likely to be chance."""
    frame = result.frame
    evidence = pl.col("p_value")
    if "is_reference" in frame.columns:
        evidence = pl.when("is_reference").then(-1.0).otherwise(evidence)
    segments = frame.group_by(result.keys, maintain_order=True).agg(p=evidence.min())
    if segments.height <= most:
        return frame, []
    kept = segments.sort("p", nulls_last=True, maintain_order=True).head(most)
    note = f"The {most} of {segments.height:,} segments with the clearest differences."
    return frame.join(kept, result.keys, "semi", nulls_equal=True, maintain_order="left"), [note]


def row_names(result: Result, rows: Sequence[Row], *columns: str) -> list[str]:
    return text.told_apart(
        f"{result.name(row)}: " * bool(result.by)
        + " → ".join(text.label(row[column], 80 // len(columns)) for column in columns)
        for row in rows
    )
