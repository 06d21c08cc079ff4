"""The tables that the bootstrap draws from: rows that a metric cannot tell apart are one cell.

A cell has its keys, what the metric reads, `mass`, and `squares`, the sum of squared weights.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polconf.ir.steps import Aggregate, Filter, Select, Stack, Step, Sweep, derive, keep
from polconf.ir.terms import Term, col, count, largest, lit, prefixed, total, when
from polconf.metrics.record import Roles
from polconf.metrics.registry import Request
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, Task, loss_bin

_SUMS = {name: total(col(name)) for name in ("mass", "squares")}


@dataclass(frozen=True)
class ResampleColumns:
    """What some metrics need to know of a row."""

    columns: Mapping[str, Term]
    rounds: Sequence[Mapping[str, Term]] = ()
    """Columns to derive first, each round from those before."""

    @classmethod
    def of(cls, task: Task, asked: Request) -> ResampleColumns:
        if asked.metric.kind != "loss":
            return cls(task.columns_read_by(asked.metric))
        bins = keep([loss_bin(asked)] if asked.metric.binned else [])
        rounds = [task.typed_labels(), *task.loss_columns([asked])]
        return cls({"loss": task.row_loss(asked)} | bins, rounds)


def weights(task: Task) -> dict[str, Term]:
    """`mass` and `squares` of a clean row."""
    return {"mass": task.row_measure("mass"), "squares": task.row_measure("squares")}


def read_rows(
    task: Task, segments: Segments, roles: Roles, models: Mapping[str, ResampleColumns]
) -> Step:
    """`models` maps the prefix of a model's columns to what is read of that model."""
    rows: Step = Filter(task.rows(segments), task.complete(roles), "complete_rows")
    columns: dict[str, Term] = {}
    for prefix, read in models.items():
        for one in read.rounds:
            rows = derive(rows, {prefix + name: prefixed(t, prefix) for name, t in one.items()})
        columns |= {prefix + name: prefixed(term, prefix) for name, term in read.columns.items()}
    return Select(rows, keep(segments.keys) | columns | weights(task), "read_rows")


def distinct_rows(
    task: Task, segments: Segments, roles: Roles, models: Mapping[str, ResampleColumns]
) -> Step:
    rows = read_rows(task, segments, roles, models)
    columns = [prefix + name for prefix, read in models.items() for name in read.columns]
    sums = _SUMS if task.has_mass else dict.fromkeys(_SUMS, count().cast("double"))
    cells: Step = Aggregate(rows, [*segments.keys, *columns], sums, "cells")
    if segments.totals:
        cells = Aggregate(segments.expand(cells), [*segments.names, *columns], _SUMS, "cells")
    return cells


def sees_within_runs(asked: Request) -> bool:
    """Whether a ranking metric changes when neighbouring positives are taken as tied."""
    sums = (part for part in asked.term.walk() if part.op == "sum")
    return any(part.columns() & {"tp", "tp_above"} for part in sums)


def runs(
    task: Task, asked: Sequence[Request], segments: Segments, *, per_class: bool
) -> tuple[Step, list[str]]:
    """Cells for ranking metrics of one class against the rest, and the keys of their groups.

    Neighbours in score order with the same truth are one cell: no resample can tell them apart.
    """

    squares = {"squares": task.row_measure("squares")} if task.weighted else {}
    clean, actual = derive(task.rows(segments), squares), col("actual")
    rows, keys = task.ranked_rows(clean, segments, per_class=per_class, carry=list(squares))
    # The sweep counts rows and only carries the weights, so that runs are found from exact sums.
    carried = {
        f"{side}_{name}": when(among, col(name).cast("double"), 0.0)
        for name in _SUMS
        if name in rows.names
        for side, among in (("pos", actual), ("neg", ~actual))
    }
    if carried:
        rows = Select(rows, keep([*keys, "score", "actual"]) | carried)
    swept = Sweep(rows, keys, list(carried))
    only_negatives, only_positives = col("pos").eq(0), col("neg").eq(0)
    if any(map(sees_within_runs, asked)):
        only_positives = lit(False)
    run = {
        "positives_before": when(only_positives, -1, col("tp").cast("int")),
        "negatives_before": when(only_negatives, -1, col("fp").cast("int")),
    }
    sums = {name: total(col(name)) for name in ("pos", "neg", *carried)}
    merged = Aggregate(
        derive(swept, run), [*keys, *run], sums | {"top": largest(col("score"))}, "runs"
    )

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
