"""The search for the threshold that best meets a goal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.curves import class_totals, sweep
from polconf.analyses.thresholds.rates import (
    counts_unlabelled,
    on_each_side,
    rate_at_threshold,
    roles_used,
    select_rates,
    unscored_sums,
)
from polconf.charts import dots
from polconf.errors import UsageError, option
from polconf.ir.plan import Plan, double
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Select,
    Step,
    Top,
    Union,
    derive,
    keep,
    with_matches,
)
from polconf.ir.terms import (
    Term,
    add_up,
    all_of,
    col,
    count,
    lit,
    total,
    unsigned_zero,
    when,
)
from polconf.metrics.record import COUNTS, HAS_SCORE, LABELLED, SCORED
from polconf.metrics.rules import parse_rule
from polconf.queries.query import Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.columns import require_number, require_numeric
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import Segments
from polconf.tasks.task import Check

_FP, _FN = col("fp"), col("fn")


@dataclass(frozen=True)
class Goal:
    maximize: str | None
    minimize: str | None
    fp_cost: float | str | None
    fn_cost: float | str | None
    subject_to: Sequence[str]

    @property
    def has_costs(self) -> bool:
        return self.fp_cost is not None or self.fn_cost is not None


class _Costs:
    """What each kind of mistake costs: one number for all rows, or a column."""

    def __init__(self, task: BinaryTask, goal: Goal) -> None:
        self._task = task
        self.reads: dict[str, str] = {}
        self.columns: dict[str, Term] = {}
        self._numbers: dict[str, float] = {}
        given = {"fp_cost": goal.fp_cost, "fn_cost": goal.fn_cost} if goal.has_costs else {}
        for name, cost in given.items():
            if isinstance(cost, str | pl.Expr):
                self.reads[f"raw_{name}"] = column = task.source.resolve(cost, "weight")
                require_numeric(column, task.source.dtype(column), "cost")
                self.columns[name] = col(f"raw_{name}").cast("double")
            else:
                self._numbers[name] = require_number(name, cost)
        numbers = self._numbers.values()
        if not all(0 <= cost < inf for cost in numbers) or (len(numbers) == 2 and not any(numbers)):
            raise UsageError("fp_cost and fn_cost must be finite, not negative and not both 0.")

    def _side(self, name: str) -> Term:
        return self._task.actual if name == "fn_cost" else ~self._task.actual

    @property
    def of_rows(self) -> dict[str, Term]:
        """What a clean row would cost as that mistake."""
        mass = self._task.row_measure("mass")
        return {name: when(self._side(name), mass * col(name), 0.0) for name in self.columns}

    @property
    def checks(self) -> list[Check]:
        """Leaving out a row with no cost would make its mistake free."""
        used = self._task.complete(LABELLED if self._task.unanswered_is_wrong else SCORED)
        checks = []
        for name in self.columns:
            valid = col(name).is_number() & (col(name) >= 0.0) & (col(name) < inf)
            message = (
                f"{option(name)} is missing, negative or infinite in some rows. Fill those in."
            )
            checks.append(Check(name, count(used & self._side(name) & ~valid) > 0, message, []))
        return checks

    def totals(self) -> tuple[dict[str, Term], dict[str, Term]]:
        """Aggregates: the costs of flagging nobody, and of rows that are wrong in any case."""
        task, rows = self._task, self.of_rows
        nobody = {"cost_of_fp": lit(0.0)} if "fp_cost" in rows else {}
        if "fn_cost" in rows:
            nobody["cost_of_fn"] = total(rows["fn_cost"], task.complete(SCORED))
        if not rows or not task.unanswered_is_wrong:
            return nobody, {}
        unscored = ~task.has("score") & task.has("weight")
        return nobody, {"unscored_cost": total(add_up(rows.values()), unscored)}

    def loss(self, errors: Mapping[str, Term]) -> Term:
        """Over the candidates, given the terms of fp and fn."""
        parts = [cost * errors[name[:2]] for name, cost in self._numbers.items()]
        parts += [col(f"cost_of_{name[:2]}") for name in self.columns]
        return add_up([*parts, *map(col, self.totals()[1])])


def _candidates(
    task: BinaryTask, rows: Step, segments: Segments, costs: _Costs, *, unlabelled: bool
) -> Step:
    """The counts at each distinct score: of the labelled rows, and perhaps of the others too."""
    if not unlabelled and not costs.columns:
        return sweep(task, rows, segments)
    keys, mass = segments.names, task.row_measure("mass")
    sides = {"pos_mass": task.actual, "neg_mass": ~task.actual, "unlabelled": ~task.has("truth")}
    summed = {name: when(side, mass, 0.0) for name, side in sides.items()} | costs.of_rows
    used = Filter(rows, task.complete(HAS_SCORE if unlabelled else SCORED), "scored_rows")
    scored = Select(used, keep(keys) | {"score": unsigned_zero(task.oriented(SCORE))} | summed)
    tied = Aggregate(scored, [*keys, "score"], {name: total(col(name)) for name in summed}, "ties")
    names = {
        "pos_mass": ("tp", "fn"),
        "neg_mass": ("fp", "tn"),
        "unlabelled": ("unlabelled_flagged", "unlabelled_passed"),
        "fp_cost": ("cost_of_fp", "saved_fp"),
        "fn_cost": ("saved_fn", "cost_of_fn"),
    }
    counts = (on_each_side(name, *names[name], keys, SCORE) for name in summed)
    return derive(tied, {name: term for both in counts for name, term in both.items()}, "sweep")


def best_threshold(data: Predictions[BinaryTask], goal: Goal, segments: Segments) -> Query:
    task, keys = data.task, segments.names
    costs, named = _Costs(task, goal), [n for n in (goal.maximize, goal.minimize) if n is not None]
    if len(named) + goal.has_costs != 1:
        raise UsageError(
            f"Give one goal: {option('maximize')}, {option('minimize')}, "
            f"or {option('fp_cost')} with {option('fn_cost')}."
        )
    rules = [parse_rule(rule) for rule in goal.subject_to]
    counted = COUNTS if task.has_truth or goal.has_costs else ()
    shown = select_rates(
        task, [*counted, *named, *(rule.subject for rule in rules)], "best_threshold"
    )

    def rate(name: str) -> Term:
        return rate_at_threshold(task, select_rates(task, [name], "best_threshold").asked[0])

    if goal.has_costs:
        loss = costs.loss({name: rate(name) for name in ("fp", "fn")})
    else:
        loss = rate(named[0]) * (1.0 if goal.minimize else -1.0)
    rows, unlabelled = task.rows(segments, costs.columns, costs.reads), counts_unlabelled(shown)
    used = task.complete(HAS_SCORE if unlabelled else SCORED)
    sums = {"n": task.n(used), "infinite": count(used & task.oriented(SCORE).eq(inf))}
    others, unscored = costs.totals()
    unscored |= unscored_sums(task, shown)
    if unlabelled:
        others["unlabelled_flagged"] = lit(0.0)
        others["unlabelled_passed"] = task.mass(used & ~task.has("truth"))
    checks = costs.checks if costs.columns else []
    totals = class_totals(task, rows, segments, sums | others | unscored, checks)
    # Flagging nobody is a choice too, and an infinite threshold stands for it.
    can_flag_nobody = Filter(totals, (col("n") > 0) & col("infinite").eq(0))
    counts = keep([*keys, *COUNTS, *others])
    nobody = Select(can_flag_nobody, counts | {"score": lit(inf)}, "nobody")
    somebody = _candidates(task, rows, segments, costs, unlabelled=unlabelled)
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
        step, {asked.slot: rate_at_threshold(task, asked) for asked in shown.asked}, "metrics"
    )
    values = [double("threshold", unsigned_zero(task.oriented(SCORE))), *task.metric_outputs(shown)]
    values += [double("cost", col("loss"))] if goal.has_costs else []
    faults = task.faults(*task.checks_for(["score"]), *checks)
    plan = Plan(step, segments.outputs, values, segments.order, faults)
    drawn = partial(dots.values, title="Best threshold")
    return data.query(
        data.display("best_threshold", segments, drawn, roles_used(task, shown)), plan
    )
