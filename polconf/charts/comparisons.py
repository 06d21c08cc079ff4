"""Results with a row for each comparison or finding."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.charts import text
from polconf.charts.dots import (
    MOST_DOTS,
    bars,
    dot_layers,
    dot_view,
    estimate,
    reading_notes,
)
from polconf.charts.figure import (
    BLUE,
    GUIDE,
    MUTED,
    RED,
    Figure,
    Row,
    Spec,
    category,
    mark,
)
from polconf.charts.heatmap import mass_column
from polconf.charts.parts import Result
from polconf.metrics.criteria import CRITERIA

CRITERION_TITLES = {name: name.replace("_", " ").capitalize() for name in CRITERIA}
FOUR_FIFTHS = 0.8
AGAINST_REFERENCE = "Ratios to the reference, which is in black."


def _line_at(field: str) -> Spec:
    """An upright line in each panel."""
    x = {"field": field, "type": "quantitative", "aggregate": "min"}
    return mark("rule", {"x": x}, color=GUIDE, strokeDash=[4, 3])


def _by_metric(frame: pl.DataFrame, result: Result, column: str) -> tuple[list[Row], list[str]]:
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


def _most_telling(result: Result, most: int = MOST_DOTS) -> tuple[pl.DataFrame, list[str]]:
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


def disparity(result: Result, most: int = MOST_DOTS) -> Figure:
    selection = result.frame.filter(metric="selection_rate")
    # The rule speaks only of selection rates, and only against the highest of them.
    banded = selection["is_reference"].any() and (selection["ratio"] <= 1).all()
    frame, notes = _most_telling(result, most)
    rows, names = _by_metric(frame, result, "ratio")
    for row in rows:
        row |= {"parity": 1, "floor": FOUR_FIFTHS if row["panel"] == "selection_rate" else None}
    layers = [_line_at("parity"), *dot_layers(names)]
    against = AGAINST_REFERENCE if frame["is_reference"].any() else "Ratios to everyone else."
    notes += [against, *reading_notes(rows)]
    if banded:
        span = {"x": _line_at("floor")["encoding"]["x"], "x2": {"datum": 1}}
        layers.insert(0, mark("rect", span, "datum.floor", color="#009E73", opacity=0.13))
        notes.append("The band is four-fifths of the highest selection rate, and above.")
    view = dot_view(layers, frame["metric"].n_unique())
    return Figure(f"Disparity by {result.segment_title}", view, rows, notes)


def fairness(result: Result) -> Figure:
    frame = result.frame
    notes = [f"The first {MOST_DOTS} of {frame.height:,} rows."] * (frame.height > MOST_DOTS)
    shown = frame.head(MOST_DOTS).to_dicts()
    names = text.told_apart(map(result.name, shown))
    rows = [
        estimate(row, f"{criterion}_difference")
        | {"name": name if result.by else title, "panel": title, "panel_order": order}
        for order, (criterion, title) in enumerate(CRITERION_TITLES.items())
        for name, row in zip(names, shown, strict=True)
    ]
    layers = dot_layers(names if result.by else list(CRITERION_TITLES.values()), zero=True)
    view = dot_view(layers, len(CRITERIA) if result.by else None)
    notes += ["The gap between the highest and the lowest segment.", *reading_notes(rows)]
    return Figure("Fairness", view, rows, notes)


def compare(result: Result) -> Figure:
    if result.by:
        frame, notes = _most_telling(result)
        rows, names = _by_metric(frame, result, "difference")
    else:
        frame, notes, names = result.frame, [], result.frame["metric"].to_list()
        rows = [estimate(row, "difference") | {"name": row["metric"]} for row in frame.to_dicts()]
    view = dot_view(
        [_line_at("level"), *dot_layers(names)], frame["metric"].n_unique() if result.by else None
    )
    notes += reading_notes(rows)
    return Figure("This model less the other", view, [row | {"level": 0} for row in rows], notes)


def _prefixed(result: Result, rows: Sequence[Row], *columns: str) -> list[str]:
    return text.told_apart(
        f"{result.name(row)}: " * bool(result.by)
        + " → ".join(text.label(row[column], 80 // len(columns)) for column in columns)
        for row in rows
    )


def slices(result: Result) -> Figure:
    frame = result.frame
    shown = frame.head(MOST_DOTS).to_dicts()
    names = _prefixed(result, shown, "slice")
    rows = [
        estimate(row, "value") | {"name": name, "overall": row["overall"]}
        for name, row in zip(names, shown, strict=True)
    ]
    layers = dot_layers(names, shown[0]["metric"] if shown else None)
    for layer in layers:
        layer["encoding"]["y"]["axis"]["labelLimit"] = 480
    place = {"x": {"field": "overall", "type": "quantitative"}, "y": layers[0]["encoding"]["y"]}
    overall = mark("tick", place, color=MUTED, size=12, thickness=1.5)
    notes = [f"The first {len(rows)} of {frame.height:,} slices."] * (len(rows) < frame.height)
    notes += ["Ticks are the value for all rows." if rows else "No slice stands out from chance."]
    return Figure("Worst slices", dot_view([overall, *layers]), rows, notes + reading_notes(rows))


def audit(result: Result) -> Figure:
    frame = result.frame
    ranked = frame.sort(pl.col("severity") != "error", -pl.col("count"), maintain_order=True)
    shown = ranked.head(MOST_DOTS).to_dicts()
    names = _prefixed(result, shown, "finding")
    rows = [
        {"name": name, "value": row["count"], "severity": row["severity"]}
        for name, row in zip(names, shown, strict=True)
    ]
    colour = category("severity", ["error", "warning"], scale={"range": [RED, BLUE]})
    notes = [f"The {len(rows)} gravest of {frame.height:,}."] * (len(rows) < frame.height)
    if not rows:
        return bars("Audit findings", rows, {"value": BLUE}, ["Nothing was found."])
    return bars("Audit findings", rows, colour, notes)


def top_confusions(result: Result, most: int = MOST_DOTS) -> Figure:
    frame, mass = result.frame, mass_column(result.frame)
    shown = frame.sort(mass, descending=True, maintain_order=True).head(most).to_dicts()
    names = _prefixed(result, shown, "truth", "pred")
    rows = [{"name": name, "value": row[mass]} for name, row in zip(names, shown, strict=True)]
    notes = ["Truth → predicted." if rows else "There are no mistakes."]
    notes += [f"The {len(rows)} commonest of {frame.height:,}."] * (len(rows) < frame.height)
    return bars("Commonest mistakes", rows, {"value": BLUE}, notes)
