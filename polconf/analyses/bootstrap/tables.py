"""The tables that the bootstrap draws from: rows that a metric cannot tell apart are one cell.

A cell has its keys, what the metric reads, `mass`, and `squares`, the sum of squared weights.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polconf.analyses.intervals.influence import Influences, rows_in
from polconf.ir.derivatives import summand
from polconf.ir.steps import Aggregate, Filter, Join, Select, Stack, Step, Sweep, derive, keep
from polconf.ir.terms import (
    AGGREGATES,
    DENSE_RANK,
    Term,
    call,
    col,
    count,
    hoist,
    largest,
    lit,
    prefixed,
    total,
    when,
)
from polconf.metrics.record import COUNTS, Roles
from polconf.metrics.registry import Request
from polconf.tasks.losses import loss_bin
from polconf.tasks.segments import Segments
from polconf.tasks.task import CLUSTER, MASS, Task

_SUMS = {name: total(col(name)) for name in ("mass", "squares")}
_GROUPS, _LOSS_STEPS = 1_000.0, 64.0
# The count of a class above a score varies by about its root, and a cell spans an eighth of that.
_CELLS_PER_ROOT = 16.0


@dataclass(frozen=True)
class ResampleColumns:
    """What some metrics need to know of a row."""

    columns: Mapping[str, Term]
    rounds: Sequence[Mapping[str, Term]] = ()
    """Columns to derive first, each round from those before."""
    means: Sequence[str] = ()
    """Those of the columns that a cell averages, and is not told apart by."""

    @classmethod
    def of(cls, task: Task, asked: Request) -> ResampleColumns:
        if asked.metric.kind != "loss":
            return cls(task.columns_read_by(asked.metric))
        rounds = [task.typed_labels(), *task.loss_columns([asked])]
        if not asked.metric.binned:
            return cls(summands(task, asked)[0], rounds)
        loss = task.row_loss(asked)
        columns = {"loss": loss}
        if not task.clustered:
            # The rows of a cluster are drawn together, so only their sum matters.
            columns["loss_step"] = call("floor", loss * _LOSS_STEPS)
        return cls(columns | keep([loss_bin(asked)]), rounds, ["loss"])


def summands(task: Task, asked: Request) -> tuple[dict[str, Term], Term]:
    """What a row of weight 1 adds to each sum in a loss, and the loss over cells of those."""
    sums, formula = hoist({"": task.loss(asked)}, AGGREGATES, "summand")
    unweighted = {"mass": lit(1.0), "repeats": lit(1.0)}
    columns = {name: summand(one).substitute(unweighted) for name, one in sums.items()}
    if task.weighted and any(part.op == "variance_sum" for part in asked.term.walk()):
        # Its rows count by their squared weights, so the weight stays in what they add.
        columns = {name: summand(one) / MASS for name, one in sums.items()}
    return columns, formula[""].substitute({name: total(MASS * col(name)) for name in sums})


class Only(Segments):
    """The rows of those segments, and classes, that a step has."""

    def __init__(self, segments: Segments, wanted: Step) -> None:
        vars(self).update(vars(segments))
        self._all, self._wanted = segments, wanted

    def expand(self, step: Step) -> Step:
        step = self._all.expand(step)
        keys = [
            name
            for name in (*self.names, "class_order")
            if name in {*step.names} & {*self._wanted.names}
        ]
        if not keys:
            return step
        return Join(step, Aggregate(self._wanted, keys, {}, "resampled"), keys, "inner")


def _in_groups(cells: Step, keys: Sequence[str], sums: Mapping[str, Term]) -> Step:
    """Deals the clusters out into groups, which are as independent as they are, and fewer."""
    place = derive(cells, {"place": DENSE_RANK.over(keys, [CLUSTER]).cast("double")}, "placed")
    group = col("place") - _GROUPS * call("floor", col("place") / _GROUPS)
    grouped = derive(place, {CLUSTER.value: group.cast("int")}, "cluster_groups")
    return Aggregate(grouped, [name for name in cells.names if name not in sums], sums, "cells")


def of_clusters(counts: Influences) -> Step:
    """Cells for rates of one class against the rest, from the counts of each cluster."""
    shared = keep([*counts.keys, CLUSTER.value])
    variants = [
        shared
        | {"actual": lit(name in ("tp", "fn")), "flagged": lit(name in ("tp", "fp"))}
        | {"mass": col(name), "squares": col(name) * (col(name) / rows_in(counts.step, name))}
        for name in COUNTS
        if name in counts.step.names
    ]
    return _in_groups(Filter(Stack(counts.step, variants), MASS > 0.0), counts.keys, _SUMS)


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
    if task.clustered:
        columns[CLUSTER.value] = CLUSTER
    return Select(rows, keep(segments.keys) | columns | weights(task), "read_rows")


def distinct_rows(
    task: Task, segments: Segments, roles: Roles, models: Mapping[str, ResampleColumns]
) -> Step:
    rows = read_rows(task, segments, roles, models)
    means = [prefix + name for prefix, read in models.items() for name in read.means]
    columns = [name for name in rows.names if name not in {*segments.keys, *_SUMS, *means}]
    sums = _SUMS if task.has_mass else dict.fromkeys(_SUMS, count().cast("double"))
    sums = sums | {name: total(MASS * col(name)) for name in means}
    again = {name: total(col(name)) for name in sums}
    cells: Step = Aggregate(rows, [*segments.keys, *columns], sums, "cells")
    if (expanded := segments.expand(cells)) is not cells:
        cells = Aggregate(expanded, [*segments.names, *columns], again, "cells")
    if task.clustered:
        cells = _in_groups(cells, segments.names, again)
    return derive(cells, {name: col(name) / MASS for name in means}, "mean_losses")


def sees_within_runs(asked: Request) -> bool:
    """Whether a ranking metric changes when neighbouring positives are taken as tied."""
    sums = (part for part in asked.term.walk() if part.op == "sum")
    return any(part.columns() & {"tp", "tp_above"} for part in sums)


def runs(
    task: Task, asked: Sequence[Request], segments: Segments, *, per_class: bool
) -> tuple[Step, list[str]]:
    """Cells for ranking metrics of one class against the rest, and the keys of their groups.

    Neighbours in score order with the same truth are one cell: no resample can tell them apart.
    In a large table, so are neighbouring runs that are few beside the noise in their place.
    """
    if task.clustered:
        clean = derive(task.rows(segments), {"squares": task.row_measure("squares")})
        carry = ["squares", CLUSTER.value]
        rows, keys = task.ranked_rows(clean, segments, per_class=per_class, carry=carry)
        sums = _SUMS if task.has_mass else dict.fromkeys(_SUMS, count().cast("double"))
        cells = Aggregate(rows, [*keys, "actual", "score", CLUSTER.value], sums, "cells")
        return _in_groups(cells, keys, _SUMS), keys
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

    def root(name: str) -> Term:
        return call("floor", _CELLS_PER_ROOT * call("sqrt", col(name)))

    grid = {"positive_step": root("tp") - root("fn"), "negative_step": root("fp") - root("tn")}
    ends = {name: largest(col(name)) for name in ("score", *grid)}
    merged = Aggregate(derive(swept, run | grid), [*keys, *run], sums | ends, "runs")
    merged = Aggregate(merged, [*keys, *grid], sums | {"top": ends["score"]}, "coarse_runs")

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
