"""Ratios to a reference, and the widest gaps."""

from __future__ import annotations

from polconf.analyses.fairness import CRITERIA
from polconf.charts import text
from polconf.charts.dots import (
    MOST_DOTS,
    by_metric,
    dot_layers,
    dot_view,
    estimate,
    line_at,
    most_telling,
    reading_notes,
)
from polconf.charts.figure import (
    Figure,
    mark,
)
from polconf.charts.parts import Result

CRITERION_TITLES = {name: name.replace("_", " ").capitalize() for name in CRITERIA}


FOUR_FIFTHS = 0.8


AGAINST_REFERENCE = "Ratios to the reference, which is in black."


def disparity(result: Result, most: int = MOST_DOTS) -> Figure:
    favoured = result.frame.filter(metric="favourable_rate")
    # The rule speaks only of the good outcome, and only against the segment that gets it most.
    banded = favoured["is_reference"].any() and (favoured["ratio"] <= 1).all()
    frame, notes = most_telling(result, most)
    rows, names = by_metric(frame, result, "ratio")
    for row in rows:
        row |= {"parity": 1, "floor": FOUR_FIFTHS if row["panel"] == "favourable_rate" else None}
    layers = [line_at("parity"), *dot_layers(names)]
    against = AGAINST_REFERENCE if frame["is_reference"].any() else "Ratios to everyone else."
    notes += [against, *reading_notes(rows)]
    if banded:
        span = {"x": line_at("floor")["encoding"]["x"], "x2": {"datum": 1}}
        layers.insert(0, mark("rect", span, "datum.floor", color="#009E73", opacity=0.13))
        notes.append("The band is four-fifths of the highest favourable rate, and above.")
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
