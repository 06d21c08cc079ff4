"""The rows of averages under those of the classes, as in a classification report."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polconf.ir.plan import Output, Plan
from polconf.ir.steps import Filter, Stack, derive, keep
from polconf.ir.terms import AGGREGATES, ROW_NUMBER, TRUE, Term, call, col, lit, null_like, total
from polconf.metrics.averages import Average, averaged_rate, mean_over_classes
from polconf.metrics.registry import Request
from polconf.tasks.reduce import flag_columns
from polconf.tasks.summary import Summary, over_counts, prefix_of
from polconf.tasks.task import LABEL, Task

_AVERAGES: tuple[Average, ...] = ("micro", "macro", "weighted")
_SCOPE, _SUPPORT = col("average_index"), col("support")


def _average(task: Task, summary: Summary, asked: Request, average: Average) -> Term | None:
    """An aggregate over a segment's classes, if their rows hold what it takes."""
    metric = asked.metric
    if metric.of_scores:
        pooled = average == "micro"
        return None if pooled else mean_over_classes(col(asked.slot), average, TRUE, _SUPPORT)
    # MCC and kappa would need the unanswered rows as a class of their own.
    needs_more = task.unanswered_is_wrong and task.has_classes and metric.bounds[0] < 0
    if metric.needs_order or (metric.multiclass and needs_more):
        return None
    fill = summary.needs.averaging.zero_division
    rate = averaged_rate(asked, average, fill, exclusive=task.exclusive, is_class=LABEL.not_null())
    # A class's four counts hold every row once.
    rate = rate.substitute({"mass": col("tp") + col("fp") + col("fn") + col("tn")})
    return over_counts(rate, prefix_of(asked.roles))


def with_averages(plan: Plan, task: Task, summary: Summary) -> Plan:
    """From the plan of `per_class`. The new rows have no intervals."""
    keys = summary.segments.names

    def over_segment(term: Term) -> Term:
        return term.rewrite(lambda part: part.over(keys) if part.op in AGGREGATES else None)

    own = {f"shown_{index}": value.term for index, value in enumerate(plan.values)}
    slots = dict(zip((value.name for value in plan.values), own, strict=True))
    found = {"class_number": ROW_NUMBER.over(keys, [col("class_order")])}
    for average in _AVERAGES:
        terms = {r.column: _average(task, summary, r, average) for r in summary.needs.metrics.asked}
        terms["support"] = total(_SUPPORT)
        found |= {
            f"{average}_{slots[n]}": over_segment(t) for n, t in terms.items() if t is not None
        }
    step = derive(
        plan.step, {name: t.cast("double") for name, t in (own | found).items()}, "averages"
    )
    shared = keep([*keys, *flag_columns(step), "class_order", "class_number"])
    variants = [shared | keep(["label", *own]) | {"average_index": lit(0)}]
    for index, average in enumerate(_AVERAGES, 1):
        known = {slot: col(f"{average}_{slot}") for slot in own if f"{average}_{slot}" in found}
        blank = {name: null_like(col(name)) for name in ("label", *own)}
        variants.append(shared | blank | known | {"average_index": lit(index)})
    rows = Filter(
        Stack(step, variants, "with_averages"), _SCOPE.eq(0) | col("class_number").eq(1.0)
    )
    values = [
        replace(value, term=col(slot).cast("int") if value.dtype == pl.Int64 else col(slot))
        for value, slot in zip(plan.values, own, strict=True)
    ]
    scope = Output("scope", call("pick", _SCOPE, "class", *_AVERAGES), pl.String())
    order = [*summary.segments.order, _SCOPE, col("class_order")]
    return Plan(rows, [*plan.keys, scope], values, order, plan.faults)
