"""The gains table, and the bins of equal mass that calibration shares with it."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.analyses import Predictions
from polconf.analyses.curves import GAP, chart, sweep
from polconf.errors import Limit, require_whole
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Select, Step, derive, keep, with_matches
from polconf.ir.terms import (
    Term,
    call,
    coalesce,
    col,
    largest,
    lit,
    smallest,
    total,
    unsigned_zero,
)
from polconf.metrics.record import COUNTS, SCORED
from polconf.metrics.registry import request
from polconf.queries.query import Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, Check

BINS = Limit(10_000, "bins", "For every score, use a curve.")
_TP, _FP, _FN, _TN = map(col, COUNTS)
_BIN, _EVENTS = col("bin_number"), col("events")
_EVENT_RATE = _EVENTS / MASS


def binned_points(
    task: BinaryTask, rows: Step, segments: Segments, bins: int, before: Term
) -> Step:
    """Each distinct score with its `bin_number`: that in which the mass `before` the score ends."""
    # Without weights, the mass is the number of rows.
    carry = ["repeats"] if task.weighted else []
    rows = derive(rows, {"repeats": lit(1)}) if carry and not task.counted else rows
    # The nudge keeps rounding in sums of weights from moving a score that starts a bin exactly.
    share = before * float(bins) / (_TP + _FP + _FN + _TN) + (1e-9 if task.weighted else 0.0)
    number = call("clip", call("floor", share), 0.0, bins - 1.0) + 1.0
    return derive(sweep(task, rows, segments, carry), {"bin_number": number}, "binned")


def equal_bins(
    task: BinaryTask, rows: Step, points: Step, segments: Segments, checks: Sequence[Check]
) -> Step:
    """A row for each bin of the `binned_points`, and one for a segment that has none."""
    mass = col("pos") + col("neg")
    aggregates = {
        "n": total(col("repeats") if task.weighted else mass),
        "mass": total(mass),
        "events": total(col("pos")),
        "score_sum": total(mass * task.probability(SCORE)),
        "low": smallest(task.oriented(SCORE)),
        "high": largest(task.oriented(SCORE)),
        **{name: largest(col(name)) for name in ("tp", "fp")},
        **{name: smallest(col(name)) for name in ("fn", "tn")},
    }
    keys = segments.names
    table = Aggregate(points, [*keys, "bin_number"], aggregates, "bins")
    summary = task.by_segment(rows, segments, task.sizes(SCORED), checks)
    seen = Filter(summary, col("n") + col("n_missing") > 0)
    every_segment = Select(seen, keep([*keys, *flag_columns(summary), "n_missing"]), "segments")
    return with_matches(every_segment, table, keys)


def bins_plan(
    task: BinaryTask, step: Step, segments: Segments, values: Sequence[Output], *checks: Check
) -> Plan:
    sizes = [
        integer("n", coalesce(col("n"), 0)),
        *([double("weight", MASS)] if task.weighted else []),
    ]
    keys = [*segments.outputs, integer("bin", _BIN)]
    return Plan(step, keys, [*sizes, *values], [*segments.order, _BIN], task.faults(*checks))


def gains(data: Predictions[BinaryTask], segments: Segments, bins: int) -> Query:
    task = data.task
    task.require_score("gains")
    checks = task.checks_for(SCORED)
    require_whole("bins", bins, 1, BINS.most)
    rows, before = task.rows(segments), (_TP - col("pos")) + (_FP - col("neg"))
    points = binned_points(task, rows, segments, int(bins), before)
    step = equal_bins(task, rows, points, segments, checks)
    prevalence = request("prevalence").term
    values = [
        double("min_score", unsigned_zero(col("low"))),
        double("max_score", unsigned_zero(col("high"))),
        task.mass_output("events"),
        double("event_rate", _EVENT_RATE),
        double("cumulative_capture", request("recall").term),
        double("lift", _EVENT_RATE / prevalence),
        double("cumulative_lift", request("precision").term / prevalence),
        double("ks", GAP),
    ]
    display = data.display("gains", segments, chart.gains, SCORED)
    return data.query(display, bins_plan(task, step, segments, values, *checks))
