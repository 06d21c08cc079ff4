"""Rates at thresholds that the user names, and the search for the best one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import inf

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.curves import class_totals, sweep
from polconf.charts import dots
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
from polconf.errors import Limit, UsageError, method, option
from polconf.ir.plan import Plan, double
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Select,
    Step,
    Top,
    Union,
    Values,
    derive,
    keep,
    with_matches,
)
from polconf.ir.terms import (
    Term,
    all_of,
    call,
    coalesce,
    col,
    count,
    lit,
    running,
    total,
    unsigned_zero,
    when,
)
from polconf.metrics.record import ANSWERED, COUNTS, LABELLED, SCORED, Roles
from polconf.metrics.registry import Request
from polconf.metrics.rules import parse_rule
from polconf.metrics.selection import DEFAULT_RATES, MetricSelection, Names
from polconf.queries.query import Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.columns import require_number
from polconf.tasks.reduce import flag_columns, pad, reduce_rows
from polconf.tasks.segments import Segments

THRESHOLDS = Limit(10_001, "thresholds", "For every score, use a curve.")
_TP, _FP, _FN, _TN = map(col, COUNTS)


def _rates(task: BinaryTask, names: Names, what: str) -> MetricSelection:
    task.require_score(what)
    selection = task.select(DEFAULT_RATES if names is None else names, has_threshold=True)
    of_scores = [asked for asked in selection.asked if asked.metric.of_scores]
    if of_scores and not selection.everything:
        raise UsageError(
            f"{of_scores[0].column} does not depend on a threshold, and {what} takes only rates. "
            f"Ask {method('metrics')} for it."
        )
    return selection.without(of_scores)


def _roles(task: BinaryTask, selection: MetricSelection) -> Roles:
    """Here it is the score that predicts."""
    roles = selection.roles
    if "pred" not in roles or (task.unanswered_is_wrong and "truth" in roles):
        return roles - ANSWERED
    return (roles - ANSWERED) | {"score"}


def _unscored(task: BinaryTask, selection: MetricSelection) -> dict[str, Term]:
    """Aggregates of the labelled rows that have no score, if a metric counts those."""
    if not task.unanswered_is_wrong and all(r.roles != LABELLED for r in selection.asked):
        return {}
    among = ~task.has("score") & task.has("weight")
    sides = {"unscored_positives": task.actual, "unscored_negatives": ~task.actual}
    return {name: task.mass(among & side) for name, side in sides.items()}


def _at_threshold(task: BinaryTask, asked: Request) -> Term:
    """A rate over the counts of the labelled rows with a score, and of the others that it uses."""
    tp, fp, fn, tn = _TP, _FP, _FN, _TN
    if task.unanswered_is_wrong or asked.roles == LABELLED:
        fp, fn = fp + col("unscored_negatives"), fn + col("unscored_positives")
    if asked.roles == ANSWERED:
        fp, tn = fp + col("unlabelled_flagged"), tn + col("unlabelled_passed")
    return asked.term.substitute(dict(zip(COUNTS, (tp, fp, fn, tn), strict=True)))


def _counts_unlabelled(selection: MetricSelection) -> bool:
    return any(asked.roles == ANSWERED for asked in selection.asked)


def _on_each_side(
    mass: str, flagged: str, passed: str, keys: Sequence[str], level: Term
) -> dict[str, Term]:
    return {
        flagged: running(col(mass)).over(keys, [-level]),
        passed: call("running_before", col(mass)).over(keys, [level]),
    }


def at_thresholds(
    data: Predictions[BinaryTask], thresholds: Iterable[float], names: Names, segments: Segments
) -> Query:
    task = data.task
    selection = _rates(task, names, "at_thresholds")
    listed = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    asked = [require_number("A threshold", t) for t in islice(listed, THRESHOLDS.most + 1)]
    if not 1 <= len(asked) <= THRESHOLDS.most:
        raise UsageError(f"Give 1 to {THRESHOLDS.most:,} thresholds. {THRESHOLDS.cure}")
    distinct = [t for _, t in sorted({task.edge(t): t for t in asked}.items())]
    levels = {task.edge(t): index + 1 for index, t in enumerate(distinct)}
    keys, level, used = segments.names, col("passed"), task.has("score") & task.has("weight")
    masses = {"pos": task.mass(used & task.actual), "neg": task.mass(used & ~task.actual)}
    counts = _on_each_side("pos", "tp", "fn", keys, level) | _on_each_side(
        "neg", "fp", "tn", keys, level
    )
    if _counts_unlabelled(selection):
        masses["unlabelled"] = task.mass(used & ~task.has("truth"))
        counts |= _on_each_side(
            "unlabelled", "unlabelled_flagged", "unlabelled_passed", keys, level
        )
    unscored, checks = _unscored(task, selection), task.checks_for(["score"])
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
        derive(step, {r.slot: _at_threshold(task, r) for r in selection.asked}, "metrics"),
        [*segments.outputs, double("threshold")],
        task.metric_outputs(selection),
        [*segments.order, col("threshold")],
        [*task.faults(*checks), *too_large],
    )
    return data.query(data.display("at_thresholds", segments, chart, _roles(task, selection)), plan)


@dataclass(frozen=True)
class Goal:
    maximize: str | None
    minimize: str | None
    fp_cost: float | None
    fn_cost: float | None
    subject_to: Sequence[str]

    def cost(self) -> Term | None:
        if self.fp_cost is None and self.fn_cost is None:
            return None
        costs = [
            require_number(n, c) for n, c in (("fp_cost", self.fp_cost), ("fn_cost", self.fn_cost))
        ]
        if not all(0 <= cost < inf for cost in costs) or not any(costs):
            raise UsageError("fp_cost and fn_cost must be finite, not negative and not both 0.")
        return costs[0] * _FP + costs[1] * _FN


def _candidates(task: BinaryTask, rows: Step, segments: Segments, *, unlabelled: bool) -> Step:
    """The counts at each distinct score: of the labelled rows, and perhaps of the others too."""
    if not unlabelled:
        return sweep(task, rows, segments)
    keys, mass, labelled = segments.names, task.row_measure("mass"), task.has("truth")
    columns = keep(keys) | {"score": unsigned_zero(task.oriented(SCORE))}
    sides = {"pos_mass": task.actual, "neg_mass": ~task.actual, "unlabelled": ~labelled}
    columns |= {name: when(side, mass, 0.0) for name, side in sides.items()}
    used = Filter(rows, task.has("score") & task.has("weight"), "scored_rows")
    sums = {name: total(col(name)) for name in sides}
    tied = Aggregate(Select(used, columns), [*keys, "score"], sums, "ties")
    counts = _on_each_side("pos_mass", "tp", "fn", keys, SCORE)
    counts |= _on_each_side("neg_mass", "fp", "tn", keys, SCORE)
    counts |= _on_each_side("unlabelled", "unlabelled_flagged", "unlabelled_passed", keys, SCORE)
    return derive(tied, counts, "sweep")


def best_threshold(data: Predictions[BinaryTask], goal: Goal, segments: Segments) -> Query:
    task, keys = data.task, segments.names
    cost, named = goal.cost(), [name for name in (goal.maximize, goal.minimize) if name is not None]
    if len(named) + (cost is not None) != 1:
        raise UsageError(
            f"Give one goal: {option('maximize')}, {option('minimize')}, "
            f"or {option('fp_cost')} with {option('fn_cost')}."
        )
    rules = [parse_rule(rule) for rule in goal.subject_to]
    counted = COUNTS if task.has_truth or cost is not None else ()
    shown = _rates(task, [*counted, *named, *(rule.subject for rule in rules)], "best_threshold")

    def rate(name: str) -> Term:
        return _at_threshold(task, _rates(task, [name], "best_threshold").asked[0])

    errors = {name: rate(name) for name in ("fp", "fn") if counted}
    loss = (
        rate(named[0]) * (1.0 if goal.minimize else -1.0)
        if cost is None
        else cost.substitute(errors)
    )
    rows, unlabelled, unscored = (
        task.rows(segments),
        _counts_unlabelled(shown),
        _unscored(task, shown),
    )
    used = task.complete(frozenset({"score"}) if unlabelled else SCORED)
    sums = {"n": task.n(used), "infinite": count(used & task.oriented(SCORE).eq(inf))}
    others = {
        "unlabelled_flagged": lit(0.0),
        "unlabelled_passed": task.mass(used & ~task.has("truth")),
    }
    others = others if unlabelled else {}
    totals = class_totals(task, rows, segments, sums | others | unscored)
    # Flagging nobody is a choice too, and an infinite threshold stands for it.
    can_flag_nobody = Filter(totals, (col("n") > 0) & col("infinite").eq(0))
    counts = keep([*keys, *COUNTS, *others])
    nobody = Select(can_flag_nobody, counts | {"score": lit(inf)}, "nobody")
    somebody = _candidates(task, rows, segments, unlabelled=unlabelled)
    step: Step = Union(
        [nobody, Select(somebody, counts | {"score": SCORE}, "somebody")], "candidates"
    )
    if unscored:
        step = Join(step, Select(totals, keep([*keys, *unscored]), "unscored"), keys)
    allowed = all_of(rule.holds(rate(rule.subject)) for rule in rules) & col("loss").not_null()
    step = Filter(derive(step, {"loss": loss}, "rated"), allowed, "allowed")
    best = Top(step, keys, [col("loss"), _FP + _FN, -SCORE], 1, "best")
    every_segment = Select(totals, keep([*keys, *flag_columns(totals), "n"]), "segments")
    step = with_matches(every_segment, best, keys)
    step = derive(
        step, {asked.slot: _at_threshold(task, asked) for asked in shown.asked}, "metrics"
    )
    values = [double("threshold", unsigned_zero(task.oriented(SCORE))), *task.metric_outputs(shown)]
    values += [] if cost is None else [double("cost", col("loss"))]
    plan = Plan(
        step, segments.outputs, values, segments.order, task.faults(*task.checks_for(["score"]))
    )
    drawn = partial(dots.values, title="Best threshold")
    return data.query(data.display("best_threshold", segments, drawn, _roles(task, shown)), plan)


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
