"""Rates at thresholds that the user names."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.thresholds.rates import (
    counts_unlabelled,
    on_each_side,
    rate_at_threshold,
    roles_used,
    select_rates,
    unscored_sums,
)
from polconf.analyses.thresholds.search import Goal as Goal
from polconf.analyses.thresholds.search import best_threshold as best_threshold
from polconf.charts.figure import (
    COLOURS,
    Figure,
    quantity,
)
from polconf.charts.lines import (
    MOST_PANELS,
    against_threshold,
)
from polconf.charts.parts import Result
from polconf.errors import Limit, UsageError
from polconf.ir.plan import Plan, double
from polconf.ir.steps import (
    Join,
    Values,
    derive,
)
from polconf.ir.terms import (
    coalesce,
    col,
    total,
)
from polconf.metrics.record import COUNTS
from polconf.metrics.selection import Names
from polconf.queries.query import Query
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import require_number
from polconf.tasks.reduce import pad, reduce_rows
from polconf.tasks.segments import Segments

THRESHOLDS = Limit(10_001, "thresholds", "For every score, use a curve.")


def at_thresholds(
    data: Predictions[BinaryTask], thresholds: Iterable[float], names: Names, segments: Segments
) -> Query:
    task = data.task
    selection = select_rates(task, names, "at_thresholds")
    listed = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    asked = [require_number("A threshold", t) for t in islice(listed, THRESHOLDS.most + 1)]
    if not 1 <= len(asked) <= THRESHOLDS.most:
        raise UsageError(f"Give 1 to {THRESHOLDS.most:,} thresholds. {THRESHOLDS.cure}")
    distinct = [t for _, t in sorted({task.edge(t): t for t in asked}.items())]
    levels = {task.edge(t): index + 1 for index, t in enumerate(distinct)}
    keys, level, used = segments.names, col("passed"), task.has("score") & task.has("weight")
    masses = {"pos": task.mass(used & task.actual), "neg": task.mass(used & ~task.actual)}
    counts = on_each_side("pos", "tp", "fn", keys, level) | on_each_side(
        "neg", "fp", "tn", keys, level
    )
    if counts_unlabelled(selection):
        masses["unlabelled"] = task.mass(used & ~task.has("truth"))
        counts |= on_each_side("unlabelled", "unlabelled_flagged", "unlabelled_passed", keys, level)
    unscored, checks = unscored_sums(task, selection), task.checks_for(["score"])
    counts |= {name: total(col(name)).over(keys) for name in unscored}
    rows = derive(
        task.rows(segments), {"passed": task.thresholds_passed(distinct)}, "levelled_rows"
    )
    step = reduce_rows(
        task,
        rows,
        segments,
        masses | unscored,
        checks,
        by={"passed": level},
        cell_columns=task.cells_by_threshold,
    )
    # A missing score passes no threshold.
    step = derive(step, {"passed": coalesce(level, 0)}, "levels")
    step, too_large = pad(step, keys, "passed", list(levels.values()), len(asked))
    wanted = Values(
        {"passed": [levels[task.edge(t)] for t in asked], "threshold": asked}, "thresholds"
    )
    step = Join(derive(step, counts, "swept"), wanted, ["passed"], "inner", never_null=["passed"])
    plan = Plan(
        derive(step, {r.slot: rate_at_threshold(task, r) for r in selection.asked}, "metrics"),
        [*segments.outputs, double("threshold")],
        task.metric_outputs(selection),
        [*segments.order, col("threshold")],
        [*task.faults(*checks), *too_large],
    )
    return data.query(
        data.display("at_thresholds", segments, chart, roles_used(task, selection)), plan
    )


def chart(result: Result) -> Figure:
    columns = result.frame.columns[len(result.by) + 1 :]
    # Counts would flatten the rates beside them.
    rates = [name for name in columns if name not in COUNTS] or columns
    shown, parts = rates[: len(COLOURS)], result.parts(pl.lit(0), MOST_PANELS)
    notes = [note.replace("largest", "first") for note in parts.notes]
    notes += [f"The first {len(shown)} of {len(columns)} metrics."] * (len(shown) < len(rates))
    view, rows = against_threshold(
        parts, {name: name for name in shown}, quantity("y"), split=bool(result.by)
    )
    return Figure("Rates against the threshold", view, rows, notes)
