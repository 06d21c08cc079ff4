"""Rates at thresholds that the user names, and the search for the best one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf

from polconf.errors import UsageError
from polconf.ir.plan import Plan, double
from polconf.ir.steps import Filter, Join, Select, Top, Union, Values, derive, keep, with_matches
from polconf.ir.terms import Term, all_of, call, col, count, lit, running, unsigned_zero
from polconf.metrics.record import COUNTS
from polconf.metrics.rules import parse_rule
from polconf.plans.choice import Names, choose_rates
from polconf.plans.columns import require_number
from polconf.plans.curves import class_totals, sweep
from polconf.plans.reduce import flag_columns, pad, reduce_rows, size_faults
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import SCORE, BinaryTask

MOST_THRESHOLDS = 10_001
_TP, _FP, _FN, _TN = map(col, COUNTS)


def at_thresholds(
    task: BinaryTask, thresholds: Iterable[float], names: Names, segments: Segments
) -> Plan:
    task.require_score("at_thresholds")
    choice = choose_rates(names, "at_thresholds")
    listed = thresholds if isinstance(thresholds, Iterable) else [thresholds]
    asked = [require_number("A threshold", t) for t in islice(listed, MOST_THRESHOLDS + 1)]
    if not 1 <= len(asked) <= MOST_THRESHOLDS:
        raise UsageError(f"Give 1 to {MOST_THRESHOLDS:,} thresholds. For every score, use curve().")
    distinct = [t for _, t in sorted({task.edge(t): t for t in asked}.items())]
    levels = {task.edge(t): index + 1 for index, t in enumerate(distinct)}

    keys, level = segments.names, col("passed")
    rows = task.rows(segments, {"passed": task.thresholds_passed(distinct)})
    masses = {
        "pos": task.mass(task.complete & task.actual),
        "neg": task.mass(task.complete & ~task.actual),
    }
    cell_columns = task.cells_by_threshold
    step = reduce_rows(
        task, rows, segments, masses, by={"passed": level}, cell_columns=cell_columns
    )
    # A missing score passes no threshold, and its row has no mass.
    step = derive(step, {"passed": call("coalesce", level, 0)}, "levels")
    counts = {
        "tp": running(col("pos")).over(keys, [-level]),
        "fp": running(col("neg")).over(keys, [-level]),
        "fn": call("running_before", col("pos")).over(keys, [level]),
        "tn": call("running_before", col("neg")).over(keys, [level]),
    }
    step = derive(pad(step, keys, "passed", list(levels.values()), len(asked)), counts, "swept")
    wanted = Values(
        {"passed": [levels[task.edge(t)] for t in asked], "threshold": asked}, "thresholds"
    )
    step = derive(
        Join(step, wanted, ["passed"], "inner", never_null=["passed"]),
        {r.slot: r.term for r in choice.asked},
        "metrics",
    )
    order = [*segments.order, col("threshold")]
    faults = [*task.faults(), *size_faults(step)]
    return Plan(step, [*segments.outputs, double("threshold")], choice.outputs(task), order, faults)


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


def best_threshold(task: BinaryTask, goal: Goal, segments: Segments) -> Plan:
    task.require_score("best_threshold")
    cost, named = goal.cost(), [name for name in (goal.maximize, goal.minimize) if name is not None]
    if len(named) + (cost is not None) != 1:
        raise UsageError("Give one goal: maximize=, minimize=, or fp_cost= with fn_cost=.")
    rules = [parse_rule(rule) for rule in goal.subject_to]
    shown = choose_rates([*COUNTS, *named, *(rule.subject for rule in rules)], "best_threshold")

    def rate(name: str) -> Term:
        return choose_rates([name], "best_threshold").asked[0].term

    loss = cost if cost is not None else rate(named[0]) * (1.0 if goal.minimize else -1.0)
    rows, keys = task.rows(segments), segments.names
    infinite = count(task.complete & task.oriented(SCORE).eq(inf))
    totals = class_totals(task, rows, segments, {"infinite": infinite})
    # Flagging nobody is a choice too, and an infinite threshold stands for it.
    can_flag_nobody = Filter(totals, (col("n") > 0) & col("infinite").eq(0))
    counts = keep([*keys, *COUNTS])
    nobody = Select(can_flag_nobody, counts | {"score": lit(inf)}, "nobody")
    somebody = Select(sweep(task, rows, segments), counts | {"score": SCORE}, "somebody")
    rated = derive(Union([nobody, somebody], "candidates"), {"loss": loss}, "rated")
    allowed = all_of(rule.holds(rate(rule.subject)) for rule in rules) & col("loss").not_null()
    best = Top(Filter(rated, allowed, "allowed"), keys, [col("loss"), _FP + _FN, -SCORE], 1, "best")
    every_segment = Select(totals, keep([*keys, *flag_columns(totals), "n"]), "segments")
    step = with_matches(every_segment, best, keys)
    values = [double("threshold", unsigned_zero(task.oriented(SCORE))), *shown.outputs(task)]
    values += [] if cost is None else [double("cost", col("loss"))]
    step = derive(step, {asked.slot: asked.term for asked in shown.asked}, "metrics")
    return Plan(step, segments.outputs, values, segments.order, task.faults())
