"""The metrics of a binary task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polconf.ir.plan import Plan
from polconf.ir.steps import Join, Rank, Stack, Step, derive, keep
from polconf.ir.terms import Term, col, lit, when
from polconf.metrics.record import Metric
from polconf.plans import classes
from polconf.plans.choice import DEFAULT_RANKING, DEFAULT_RATES, Choice, Names, choose
from polconf.plans.reduce import flag_columns, reduce_rows
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import NEEDS_PROBABILITIES, BinaryTask
from polconf.plans.tasks.task import Check


def choose_metrics(task: BinaryTask, names: Names, *, per_class: bool = False) -> Choice:
    def objection(metric: Metric) -> str | None:
        if metric.formula is None:
            return "is for several classes or labels. Use multiclass or multilabel."
        if metric.kind in ("ranking", "loss") and not task.has_score:
            return "needs scores. Give score=."
        if metric.kind == "loss" and per_class:
            return classes.NOT_PER_CLASS
        if metric.needs_probabilities and task.sign < 0:
            return "needs probabilities, which scores with higher_is='negative' are not."
        if metric.kind in ("count", "rate") and not task.can_predict:
            return "needs a threshold, and higher_is='negative' has no default. Give threshold=."
        return None

    return choose(names, DEFAULT_RATES + DEFAULT_RANKING * task.has_score, objection)


def summarise(
    task: BinaryTask,
    rows: Step,
    segments: Segments,
    aggregates: Mapping[str, Term],
    checks: Sequence[Check] = (),
    bins: Sequence[str] = (),
    whole: Mapping[str, Term] | None = None,
) -> Step:
    """A row for each segment, with `n`, `n_missing` and the aggregates."""
    # With nothing else to group by, Polars sums a few booleans many times faster than it groups.
    direct = task.has_plain_labels and not segments.keys and not bins
    cell_columns = [] if direct else [*task.cell_columns, *bins]
    all_aggregates = task.sizes | dict(aggregates)
    return reduce_rows(
        task, rows, segments, all_aggregates, checks, cell_columns=cell_columns, whole=whole
    )


def metrics(
    task: BinaryTask, names: Names, segments: Segments, more: Mapping[str, Term] | None = None
) -> Plan:
    """`more` holds further aggregates of the rows, which the plan's step then has too."""
    choice = choose_metrics(task, names)
    rates, ranking, losses = choice.of("count", "rate"), choice.of("ranking"), choice.of("loss")
    aggregates = (task.counts if rates else {}) | dict(more or {})
    bins: dict[str, Term] = {}
    for asked in losses:
        aggregates[asked.slot], own_bins = task.loss(asked)
        bins |= own_bins
    checks = [
        *(task.prediction_checks if rates else []),
        *([NEEDS_PROBABILITIES] if losses else []),
    ]

    rows = task.rows(segments, bins)
    step = summarise(task, rows, segments, aggregates, checks, list(bins))
    if ranking:
        ranked = Rank(
            task.scored(rows, segments), segments.names, {r.slot: r.term for r in ranking}
        )
        step = Join(step, ranked, segments.names)
    values = {asked.slot: asked.term for asked in rates}
    faults = task.faults()
    if rates:
        faults += [task.fault(check, [r.column for r in rates]) for check in task.prediction_checks]
    if losses and choice.everything:
        suits = col(NEEDS_PROBABILITIES.column).eq(0)
        values |= {asked.slot: when(suits, col(asked.slot)) for asked in losses}
    elif losses:
        faults.append(task.fault(NEEDS_PROBABILITIES, [asked.column for asked in losses]))
    return choice.plan(task, derive(step, values, "metrics"), segments, faults)


def both_classes(
    task: BinaryTask, rows: Step, segments: Segments, *, predictions: bool = True
) -> Step:
    """A row for each segment and class, negative first by `i`, with that class as the positive."""
    negative = task.negative
    whole = {} if negative.op == "lit" else {"negative": negative}
    actual = task.actual
    aggregates = {
        "positives": task.mass(actual & task.complete),
        "negatives": task.mass(~actual & task.complete),
    }
    aggregates |= task.counts if predictions else {}
    checks = task.prediction_checks if predictions else []
    summary = summarise(task, rows, segments, aggregates, checks, whole=whole)
    shared = keep([*segments.names, *flag_columns(summary)])
    mirror = {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"} if predictions else {}
    variants = [
        {"label": col("negative") if whole else negative, "i": lit(0), "support": col("negatives")}
        | {name: col(other) for name, other in mirror.items()},
        {"label": lit(task.positive), "i": lit(1), "support": col("positives")}
        | keep(list(mirror)),
    ]
    return Stack(summary, [shared | variant for variant in variants], "classes")


def per_class(
    task: BinaryTask, names: Names, segments: Segments, zero_division: float | None
) -> Plan:
    choice = choose_metrics(task, names, per_class=True)
    rows, rates = task.rows(segments), bool(choice.of("count", "rate"))
    step = both_classes(task, rows, segments, predictions=rates)
    if ranking := choice.of("ranking"):
        scored = task.scored(rows, segments)
        as_given = keep(scored.names) | {"i": lit(1)}
        mirrored = as_given | {"score": -col("score"), "actual": ~col("actual"), "i": lit(0)}
        keys = [*segments.names, "i"]
        ranked = Rank(Stack(scored, [mirrored, as_given]), keys, {r.slot: r.term for r in ranking})
        step = Join(step, ranked, keys)
    faults = task.faults(*(task.prediction_checks if rates else []))
    return classes.per_class_plan(task, step, segments, choice, zero_division, col("i"), faults)
