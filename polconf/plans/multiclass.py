"""The metrics of a multiclass task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polconf.ir.plan import Fault, Plan
from polconf.ir.steps import Aggregate, Filter, Join, Rank, Select, Stack, Step, derive, keep
from polconf.ir.terms import (
    DENSE_RANK,
    TRUE,
    Term,
    coalesce,
    col,
    largest,
    lit,
    position,
    smallest,
    when,
)
from polconf.metrics.averages import Average, averaged_rate, mean_over_classes
from polconf.metrics.record import Metric
from polconf.metrics.registry import Request
from polconf.plans import classes
from polconf.plans.choice import DEFAULT_RANKING, DEFAULT_RATES, Choice, Names, choose
from polconf.plans.classes import LABEL
from polconf.plans.reduce import flag_columns, reduce_rows
from polconf.plans.segments import Segments
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH


def choose_metrics(task: MulticlassTask, names: Names, *, per_class: bool = False) -> Choice:
    def objection(metric: Metric) -> str | None:
        if metric.kind == "sets":
            return "is for lists of labels. Use multilabel."
        if metric.kind in ("ranking", "loss", "pairs") and not task.scores:
            return "needs a score for each class. Give scores=."
        if per_class and (metric.kind in ("loss", "pairs") or metric.needs_order):
            return classes.NOT_PER_CLASS
        if metric.needs_order and not task.is_ordered:
            return "needs the order of the classes. Give labels= in that order, or an Enum column."
        return None

    return choose(names, DEFAULT_RATES + DEFAULT_RANKING * bool(task.scores), objection)


def _records(task: MulticlassTask, step: Step, segments: Segments, *, distances: bool) -> Step:
    """Two records of each cell: one for its true class and one for its predicted class."""
    complete, hit = TRUTH.not_null() & PRED.not_null(), TRUTH.eq(PRED)
    shared = keep([*segments.names, *flag_columns(step), *(["truth", "pred"] if distances else [])])
    missed = when(hit, 0.0, MASS)
    zero = lit(0.0)
    of_truth = {
        "label": when(complete, TRUTH),
        "tp": when(hit, MASS, 0.0),
        "fp": zero,
        "fn": missed,
    }
    of_pred = {"label": when(complete, PRED), "tp": zero, "fp": missed, "fn": zero}
    once = keep(["n", "n_missing", "mass"])
    if task.weighted:
        once["cell"] = when(complete, 1, 0)
        of_truth["touched"], of_pred["touched"] = lit(1), when(hit, 0, 1)
    variants = [shared | of_truth | once, shared | of_pred | {name: lit(0) for name in once}]
    records: Step = Stack(step, variants, "class_records")
    if not distances:
        return records
    placed = derive(records, {"i": _place(task)}, "placed_records")
    pair = [*segments.names, "truth", "pred"]
    gap = coalesce(largest(col("i")).over(pair) - smallest(col("i")).over(pair), 0.0)
    spanned = derive(placed, {"gap": gap}, "spanned_records")
    names = [name for name in records.names if name not in ("truth", "pred")]
    penalties = {"distance": MASS * col("gap"), "squared_distance": MASS * col("gap") * col("gap")}
    return Select(spanned, keep(names) | penalties, "distances")


def _place(task: MulticlassTask) -> Term:
    """A class's place in the order of the whole table, so that it is the same in each segment."""
    place = DENSE_RANK.over((), [LABEL]) if task.labels is None else position(LABEL, task.labels)
    return coalesce(place, 0).cast("double")


def class_table(
    task: MulticlassTask,
    rows: Step,
    segments: Segments,
    *,
    padded: bool = False,
    distances: bool = False,
) -> tuple[Step, list[Fault]]:
    cells = classes.label_cells(task, rows, segments)
    records = _records(task, cells, segments, distances=distances)
    table = classes.class_table(task, records, segments, task.labels if padded else None)
    if distances:
        table = derive(table, {"i": _place(task)}, "placed_classes")
    if task.labels is not None:
        return table, task.faults()
    table, spelling = classes.check_spelling(table, task.domain)
    return table, [*task.faults(), *spelling]


def _stacked_scores(
    task: MulticlassTask, rows: Step, segments: Segments, variants: Sequence[Mapping[str, Term]]
) -> Step:
    shared = keep([*segments.keys, *(["mass"] if task.has_mass else [])])
    used = Filter(rows, task.complete, "complete_rows")
    return segments.expand(Stack(used, [shared | dict(v) for v in variants], "scored_rows"))


def one_against_rest(
    task: MulticlassTask, rows: Step, segments: Segments, *, pooled: bool = False
) -> Step:
    """The input of a `Rank` with each class in turn as the positive, keyed by `class_index`."""
    variants = [
        {"score": score, "actual": TRUTH.eq(label)}
        | ({} if pooled else {"class_index": lit(index)})
        for index, (label, score) in enumerate(task.scores.items())
    ]
    return _stacked_scores(task, rows, segments, variants)


def _join_ranking(
    task: MulticlassTask, table: Step, rows: Step, segments: Segments, asked: Sequence[Request]
) -> Step:
    keys = [*segments.names, "class_index"]
    ranked = Rank(one_against_rest(task, rows, segments), keys, {r.slot: r.term for r in asked})
    indexed = derive(table, {"class_index": position(LABEL, list(task.scores))}, "indexed_classes")
    return Join(indexed, ranked, keys)


def _over_pairs(
    task: MulticlassTask, rows: Step, segments: Segments, asked: Sequence[Request]
) -> Step:
    """For each ordered pair of classes, one's score ranks its rows against the other's."""
    prepared = derive(rows, task.loss_columns(())[0], "true_scores")
    own, variants = col("true_index"), []
    for index, score in enumerate(task.scores.values()):
        variants += [
            {"one": own, "other": lit(index), "score": col("p_true"), "actual": TRUE},
            {"one": lit(index), "other": own, "score": score, "actual": lit(False)},
        ]
    stacked = Filter(
        _stacked_scores(task, prepared, segments, variants), col("one").ne(col("other"))
    )
    pairs = Rank(
        stacked, [*segments.names, "one", "other"], {r.slot: r.multiclass_term for r in asked}
    )
    means = {r.slot: mean_over_classes(col(r.slot), "macro", TRUE) for r in asked}
    return Aggregate(pairs, segments.names, means, "pair_means")


def _losses(
    task: MulticlassTask, rows: Step, segments: Segments, choice: Choice
) -> tuple[Step, list[Fault]]:
    losses = choice.of("loss")
    for columns in task.loss_columns(losses):
        rows = derive(rows, columns, "loss_rows")
    strict = [asked for asked in losses if asked.metric.needs_probabilities]
    check = task.probability_check
    cell_columns = [*task.cell_columns, *(name for name in rows.names if name.startswith("bin_"))]
    values = {asked.slot: task.loss(asked) for asked in losses}
    step = reduce_rows(
        task, rows, segments, values, [check] * bool(strict), cell_columns=cell_columns
    )
    shown = keep([*segments.names, *values])
    if strict and choice.everything:
        shown |= {r.slot: when(col(check.column).eq(0), col(r.slot)) for r in strict}
    elif strict:
        fault = task.fault(check, [asked.column for asked in strict])
        return Select(step, shown | keep([check.column]), "losses"), [fault]
    return Select(step, shown, "losses"), []


def metrics(
    task: MulticlassTask,
    names: Names,
    segments: Segments,
    average: Average,
    zero_division: float | None,
) -> Plan:
    choice = choose_metrics(task, names)
    rows, ranking = task.rows(segments), choice.of("ranking")
    of_segments: list[Step] = []
    if ranking and average == "micro":
        pooled = one_against_rest(task, rows, segments, pooled=True)
        of_segments.append(Rank(pooled, segments.names, {r.slot: r.term for r in ranking}))
        ranking = []
    if (rates := choice.of("count", "rate")) or ranking:
        distances = any(asked.metric.needs_order for asked in rates)
        table, faults = class_table(task, rows, segments, distances=distances)
        table = _join_ranking(task, table, rows, segments, ranking) if ranking else table
        values = {r.slot: averaged_rate(r, average, zero_division) for r in rates}
        values |= {r.slot: mean_over_classes(col(r.slot), average) for r in ranking}
        step = classes.over_classes(table, segments, values)
    else:
        step, faults = reduce_rows(task, rows, segments, task.sizes), task.faults()
    if pairs := choice.of("pairs"):
        of_segments.append(_over_pairs(task, rows, segments, pairs))
    if choice.of("loss"):
        losses, more_faults = _losses(task, rows, segments, choice)
        of_segments.append(losses)
        faults += more_faults
    for part in of_segments:
        step = Join(step, part, segments.names)
    return choice.plan(task, step, segments, faults)


def per_class(
    task: MulticlassTask, names: Names, segments: Segments, zero_division: float | None
) -> Plan:
    choice = choose_metrics(task, names, per_class=True)
    rows = task.rows(segments)
    table, faults = class_table(task, rows, segments, padded=True)
    if ranking := choice.of("ranking"):
        table = _join_ranking(task, table, rows, segments, ranking)
    table = classes.only_classes(table, segments)
    order = classes.label_order(task.labels)
    return classes.per_class_plan(task, table, segments, choice, zero_division, order, faults)
