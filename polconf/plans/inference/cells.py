"""The tables that the bootstrap draws from: rows that a metric cannot tell apart are one cell.

A cell has its keys, what the metric reads, `mass`, and `squares`, the sum of squared weights.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

from polconf.ir.steps import (
    Aggregate,
    Filter,
    Rank,
    Select,
    Stack,
    Step,
    Sweep,
    Union,
    derive,
    keep,
)
from polconf.ir.terms import (
    Term,
    col,
    count,
    hoist,
    largest,
    lit,
    position,
    prefixed,
    total,
    unsigned_zero,
    when,
)
from polconf.metrics.registry import Request
from polconf.plans.choice import Choice
from polconf.plans.inference.subject import Subject
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import SCORE, BinaryTask
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH, Task

_SUMS = {name: total(col(name)) for name in ("mass", "squares")}


@dataclass(frozen=True)
class Reading:
    """What some metrics need to know of a row."""

    columns: Mapping[str, Term]
    rounds: Sequence[Mapping[str, Term]] = ()
    """Columns to derive first, each round from those before."""
    formulas: Mapping[str, Term] = field(default_factory=dict)
    """For losses: each as an aggregate over the cells."""


def reading(task: Task, asked: Sequence[Request]) -> Reading:
    """For metrics of one family: rates, ranking metrics or losses."""
    kind = asked[0].metric.kind
    if kind == "loss":
        return _losses(task, asked)
    ranks = kind in ("ranking", "pairs")
    if isinstance(task, BinaryTask):
        own = (
            {"score": unsigned_zero(task.oriented(SCORE))} if ranks else {"flagged": task.predicted}
        )
        return Reading({"actual": task.actual} | own)
    if isinstance(task, MulticlassTask) and ranks:
        scores = {
            f"score_{i}": unsigned_zero(score) for i, score in enumerate(task.scores.values())
        }
        return Reading(
            {"true_index": position(TRUTH, list(task.scores))} | scores, [task.settled()]
        )
    return Reading({"truth": TRUTH, "pred": PRED}, [task.settled()])


def _losses(task: Task, asked: Sequence[Request]) -> Reading:
    """The task's own aggregates, with all that they read but the mass left to the engine."""
    drawn = copy(task)
    drawn.weighted = True
    if isinstance(drawn, BinaryTask):
        losses = {one.column: drawn.loss(one) for one in asked}
        terms = {name: term for name, (term, _) in losses.items()}
        rounds = [{name: bins[name]} for _, bins in losses.values() for name in bins]
        # Bins are written over raw columns, which clean rows no longer have.
        clean = {"raw_score": SCORE}
        rounds = [{n: term.substitute(clean) for n, term in one.items()} for one in rounds]
    else:
        assert isinstance(drawn, MulticlassTask)
        terms = {one.column: drawn.loss(one) for one in asked}
        rounds = [task.settled(), *drawn.loss_columns(asked)]

    def mark(term: Term) -> Term | None:
        if term.op == "sum":
            value, where = term.args
            return total(value.rewrite(mark), Term("read", (where,)))
        return Term("read", (term,)) if term.columns() and "mass" not in term.columns() else None

    parts, formulas = hoist({name: t.rewrite(mark) for name, t in terms.items()}, ["read"], "part")
    return Reading({name: part.args[0] for name, part in parts.items()}, rounds, formulas)


def weights(task: Task) -> dict[str, Term]:
    """`mass` and `squares` of a clean row."""
    mass = MASS.cast("double") if task.has_mass else lit(1.0)
    weight = mass / col("repeats") if task.counted else mass
    return {"mass": mass, "squares": mass * weight if task.weighted else mass}


def read_rows(task: Task, segments: Segments, readings: Mapping[str, Reading]) -> Step:
    """`readings` maps the prefix of a model's columns to what is read of that model."""
    rows: Step = Filter(task.rows(segments), task.complete, "complete_rows")
    columns: dict[str, Term] = {}
    for prefix, read in readings.items():
        for one in read.rounds:
            rows = derive(rows, {prefix + name: prefixed(t, prefix) for name, t in one.items()})
        columns |= {prefix + name: prefixed(term, prefix) for name, term in read.columns.items()}
    return Select(rows, keep(segments.keys) | columns | weights(task), "read_rows")


def distinct_rows(task: Task, segments: Segments, readings: Mapping[str, Reading]) -> Step:
    rows = read_rows(task, segments, readings)
    columns = [prefix + name for prefix, read in readings.items() for name in read.columns]
    sums = _SUMS if task.has_mass else dict.fromkeys(_SUMS, count().cast("double"))
    cells: Step = Aggregate(rows, [*segments.keys, *columns], sums, "cells")
    if segments.totals:
        cells = Aggregate(segments.expand(cells), [*segments.names, *columns], _SUMS, "cells")
    return cells


def sees_within_runs(asked: Request) -> bool:
    """Whether a ranking metric changes when neighbouring positives are taken as tied."""
    sums = (part for part in asked.term.walk() if part.op == "sum")
    return any(part.columns() & {"tp", "tp_above"} for part in sums)


def runs(subject: Subject, asked: Sequence[Request], segments: Segments) -> tuple[Step, list[str]]:
    """Cells for ranking metrics of one class against the rest, and the keys of their groups.

    Neighbours in score order with the same truth are one cell: no resample can tell them apart.
    """

    def ranked(of: Subject) -> Rank:
        steps = of.plan(Choice(asked), segments).step.walk()
        return next(step for step in steps if isinstance(step, Rank))

    rank, task = ranked(subject), subject.task
    keys, actual = list(rank.keys), col("actual")
    shared = keep([*keys, "score", "actual"])

    def sides(name: str, value: Term) -> dict[str, Term]:
        return {f"pos_{name}": when(actual, value, 0.0), f"neg_{name}": when(actual, 0.0, value)}

    # The sweep counts rows and only carries the weights, so that runs are found from exact sums.
    rows: Step = rank.input
    carried = sides("mass", MASS.cast("double")) if task.has_mass else {}
    if task.weighted:
        of_squares = sides("mass", lit(0.0)) | sides("squares", MASS)
        carried |= sides("squares", lit(0.0))
        other = ranked(subject.with_squared_weights()).input
        rows = Union([Select(rows, shared | carried), Select(other, shared | of_squares)])
    elif carried:
        rows = Select(rows, shared | carried)
    swept = Sweep(rows, keys, list(carried))
    only_negatives, only_positives = col("pos").eq(0), col("neg").eq(0)
    if any(map(sees_within_runs, asked)):
        only_positives = lit(False)
    run = {
        "positives_before": when(only_positives, -1, col("tp").cast("int")),
        "negatives_before": when(only_negatives, -1, col("fp").cast("int")),
    }
    sums = {name: total(col(name)) for name in ("pos", "neg", *carried)}
    merged = Aggregate(derive(swept, run), [*keys, *run], sums | {"top": largest(SCORE)}, "runs")

    def cell(side: str) -> dict[str, Term]:
        mass = col(f"{side}_mass" if carried else side)
        squares = col(f"{side}_squares") if task.weighted else mass
        own = {"actual": lit(side == "pos"), "score": col("top"), "mass": mass, "squares": squares}
        return keep(keys) | own

    return Filter(Stack(merged, [cell("pos"), cell("neg")]), MASS > 0.0, "cells"), keys


def unless_over(cells: Step, limit: int) -> Step:
    """The cells, or none of them if there are too many to fetch."""
    counted = derive(cells, {"cell_count": count().over()}, "counted_cells")
    return Select(Filter(counted, col("cell_count") <= limit), keep(cells.names), "few_cells")
