"""Tables with a row for each range of scores: gains and calibration."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.errors import require_choice, require_whole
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
    when,
)
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import request
from polconf.plans.binary import summarise
from polconf.plans.curves import GAP, sweep
from polconf.plans.reduce import flag_columns, reduce_rows
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import NEEDS_PROBABILITIES, SCORE, BinaryTask
from polconf.plans.tasks.losses import uniform_edges
from polconf.plans.tasks.task import MASS, Check

MOST_BINS = 10_000
_TP, _FP, _FN, _TN = map(col, COUNTS)
_BIN, _EVENTS = col("bin_number"), col("events")
_EVENT_RATE = _EVENTS / MASS


def _equal_bins(
    task: BinaryTask, segments: Segments, bins: int, before: Term, checks: Sequence[Check] = ()
) -> Step:
    """Bins of equal mass. Tied scores go to the bin in which the mass `before` them ends."""
    # Without weights, the mass is the number of rows.
    carry = ["repeats"] * task.weighted
    rows = task.rows(segments, {"repeats": lit(1)} if carry and not task.counted else {})
    # The nudge keeps rounding in sums of weights from moving a score that starts a bin exactly.
    share = before * float(bins) / (_TP + _FP + _FN + _TN) + (1e-9 if task.weighted else 0.0)
    number = call("clip", call("floor", share), 0.0, bins - 1.0) + 1.0
    points = derive(sweep(task, rows, segments, carry), {"bin_number": number}, "binned")
    mass = col("pos") + col("neg")
    aggregates = {
        "n": total(col("repeats") if carry else mass),
        "mass": total(mass),
        "events": total(col("pos")),
        "score_sum": total(mass * SCORE),
        "low": smallest(task.oriented(SCORE)),
        "high": largest(task.oriented(SCORE)),
        **{name: largest(col(name)) for name in ("tp", "fp")},
        **{name: smallest(col(name)) for name in ("fn", "tn")},
    }
    keys = segments.names
    table = Aggregate(points, [*keys, "bin_number"], aggregates, "bins")
    summary = summarise(task, rows, segments, {}, checks)
    seen = Filter(summary, col("n") + col("n_missing") > 0)
    every_segment = Select(seen, keep([*keys, *flag_columns(summary), "n_missing"]), "segments")
    return with_matches(every_segment, table, keys)


def _plan(
    task: BinaryTask, step: Step, segments: Segments, values: Sequence[Output], *checks: Check
) -> Plan:
    sizes = [
        integer("n", coalesce(col("n"), 0)),
        *([double("weight", MASS)] if task.weighted else []),
    ]
    keys = [*segments.outputs, integer("bin", _BIN)]
    return Plan(step, keys, [*sizes, *values], [*segments.order, _BIN], task.faults(*checks))


def gains(task: BinaryTask, segments: Segments, bins: int) -> Plan:
    task.require_score("gains")
    require_whole("bins", bins, 1, MOST_BINS)
    step = _equal_bins(task, segments, int(bins), (_TP - col("pos")) + (_FP - col("neg")))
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
    return _plan(task, step, segments, values)


def _uniform_bins(task: BinaryTask, segments: Segments, bins: int) -> Step:
    rows = task.rows(segments, {"passed": task.thresholds_passed(uniform_edges(bins))})
    used = task.complete
    aggregates = {
        "n": task.n(used),
        "mass": task.mass(used),
        "events": task.mass(used & task.actual),
        "score_sum": task.weigh(SCORE, used),
    }
    by = {"bin_number": when(used, col("passed") + 1)}
    cell_columns = task.cells_by_threshold
    step = reduce_rows(
        task, rows, segments, aggregates, [NEEDS_PROBABILITIES], by=by, cell_columns=cell_columns
    )
    number = _BIN.cast("double")
    # Polars multiplies by the reciprocal of a constant, which would put an edge at 0.7000000000001.
    how_many = number * 0.0 + float(bins)
    columns = {
        "low": (number - 1.0) / how_many,
        "high": number / how_many,
        "segment_n": total(col("n")).over(segments.names),
    }
    return Filter(derive(step, columns, "bins"), _BIN.not_null() | col("segment_n").eq(0))


def calibration(task: BinaryTask, segments: Segments, bins: int, strategy: str) -> Plan:
    task.require_probabilities("calibration")
    require_whole("bins", bins, 1, MOST_BINS)
    require_choice("strategy", strategy, ("uniform", "quantile"))
    if strategy == "uniform":
        step = _uniform_bins(task, segments, int(bins))
    else:
        step = _equal_bins(task, segments, int(bins), _FN + _TN, [NEEDS_PROBABILITIES])
    values = [
        double("low"),
        double("high"),
        double("mean_score", col("score_sum") / MASS),
        double("event_rate", _EVENT_RATE),
    ]
    return _plan(task, step, segments, values, NEEDS_PROBABILITIES)
