"""Mean probability beside event rate, by bin."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.curves.gains import BINS, bins_plan, equal_bins
from polconf.charts.figure import (
    Figure,
    mark,
    quantity,
    tooltip,
)
from polconf.charts.lines import (
    UNIT_AXIS,
    Lines,
    guide,
    square,
)
from polconf.charts.parts import Result
from polconf.errors import UsageError, require_choice, require_whole
from polconf.ir.plan import double
from polconf.ir.steps import Filter, Step, derive
from polconf.ir.terms import col, total, when
from polconf.metrics.record import SCORED
from polconf.queries.query import Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, Check, uniform_edges

_BIN = col("bin_number")


def calibration(
    data: Predictions[BinaryTask], segments: Segments, bins: int, strategy: str
) -> Query:
    task = data.task
    task.require_score("calibration")
    if reason := task.why_no_probabilities():
        raise UsageError(f"calibration {reason}")
    require_whole("bins", bins, 1, BINS.most)
    require_choice("strategy", strategy, ("uniform", "quantile"))
    checks, ends = [*task.checks_for(SCORED), *task.probability_checks], [col("low"), col("high")]
    if strategy == "uniform":
        step = _uniform_bins(task, segments, int(bins), checks)
    else:
        step = equal_bins(task, segments, int(bins), col("fn") + col("tn"), checks)
        ends = [task.probability(task.oriented(end)) for end in ends[:: int(task.sign)]]
    values = [
        *map(double, ("low", "high"), ends),
        double("mean_score", col("score_sum") / MASS),
        double("event_rate", col("events") / MASS),
    ]
    display = data.display("calibration", segments, chart, SCORED)
    return data.query(display, bins_plan(task, step, segments, values, *checks))


def _uniform_bins(task: BinaryTask, segments: Segments, bins: int, checks: Sequence[Check]) -> Step:
    rows = derive(
        task.rows(segments), {"passed": task.probability_bin(uniform_edges(bins))}, "binned_rows"
    )
    used = task.complete(SCORED)
    aggregates = {
        "n": task.n(used),
        "mass": task.mass(used),
        "events": task.mass(used & task.actual),
        "score_sum": task.weigh(task.probability(task.oriented(SCORE)), used),
    }
    by = {"bin_number": when(used, col("passed") + 1)}
    cell_columns = task.cells_by_threshold
    step = reduce_rows(task, rows, segments, aggregates, checks, by=by, cell_columns=cell_columns)
    number = _BIN.cast("double")
    # Polars multiplies by the reciprocal of a constant, which would put an edge at 0.7000000000001.
    how_many = number * 0.0 + float(bins)
    columns = {
        "low": (number - 1.0) / how_many,
        "high": number / how_many,
        "segment_n": total(col("n")).over(segments.names),
    }
    return Filter(derive(step, columns, "bins"), _BIN.not_null() | col("segment_n").eq(0))


def chart(result: Result) -> Figure:
    mass = "weight" if "weight" in result.frame.columns else "n"
    lines = Lines(result, pl.col(mass).sum())
    rows = lines.rows(x="mean_score", y="event_rate", n=mass)
    # Where positives are rare, everything happens near 0.
    top = min(1.0, 1.05 * max((row[side] or 0 for row in rows for side in "xy"), default=1)) or 1.0
    top = 1.0 if top > 0.5 else top
    scaled = UNIT_AXIS | {"scale": {"domain": [0, top], "nice": False}}
    x = quantity("x", "Mean predicted probability", **scaled)
    y = quantity("y", "Share that is positive", **scaled)
    size = quantity("n", legend=None, scale={"range": [28, 280], "zero": True})
    hints = tooltip(name="Segment", n="Size", x="Predicted", y="Observed")
    encoding = {"x": x, "y": y, "color": lines.colour, "size": size, "tooltip": hints}
    dots = mark("circle", encoding, "!datum.grey", opacity=1, stroke="white", strokeWidth=0.8)
    view = square([*lines.layers(x, y), dots], guide((0, 0), (top, top)))
    notes = ["A dot is a bin of scores, and its area the bin's size.", *lines.notes]
    return Figure("Calibration", view, rows, notes)
