"""What the search for slices asks of an engine: each feature's values, then the counts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, chain, combinations, pairwise

import polars as pl

from polconf.analyses.bootstrap.tables import weights
from polconf.errors import Limit, UsageError
from polconf.ir.plan import Plan, double, integer
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Select,
    Stack,
    Step,
    Sweep,
    Top,
    Values,
    derive,
    keep,
)
from polconf.ir.terms import (
    TRUE,
    Term,
    add_up,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    position,
    smallest,
    total,
    when,
)
from polconf.metrics.record import Metric, Roles
from polconf.tasks.columns import as_double, at_precision
from polconf.tasks.segments import SEGMENTS, Bins, Key, Segments
from polconf.tasks.task import CLUSTER, Task

FEATURE_VALUES = Limit(
    1_000,
    "values of a feature that have min_n rows",
    "Raise min_n, group its values, or leave it out.",
)
FEATURE_SETS = Limit(5_000, "sets of features to count", "Name fewer features, or lower depth.")
SLICES = Limit(
    1_000_000,
    "slices to weigh",
    "Raise min_n, or use fewer features, fewer segments or a lower depth.",
)
# Integers with no more values than this are taken as codes, and not binned.
FEW_INTEGERS = 12
OUTCOMES = 4
PRODUCTS = [(j, k) for j in range(OUTCOMES) for k in range(j + 1)]
"""The pairs of outcomes whose masses in a cluster are multiplied."""
_CHEAP_CELLS = 10_000
_ONLY = col("segment_1")


@dataclass(frozen=True)
class Feature:
    """Its rows are numbered by condition. The last number is for values too rare to be a slice."""

    key: Key
    conditions: Sequence[str]
    values: Sequence[object] | None = None
    """None where the key numbers its own groups."""

    @property
    def size(self) -> int:
        return len(self.conditions) + 1

    @classmethod
    def of_bins(cls, key: Bins) -> Feature:
        ranges = [name if name[0] != "[" else f"in {name}" for name in key.names]
        return cls(key, [f"{key.column} {one}" for one in (*ranges, "is null")])

    @classmethod
    def of_presence(cls, key: Key) -> Feature:
        conditions = [f"{key.column} is not null"] * 2 + [f"{key.column} is null"]
        return cls(Bins(key.column, (0.0,)), conditions)

    @classmethod
    def of_values(cls, key: Key, values: Sequence[object]) -> Feature:
        if len(values) > FEATURE_VALUES.most:
            raise UsageError(FEATURE_VALUES.message(where=f" in {key.column!r}"))
        conditions = [*(f"= {value}" for value in values), "is null"]
        return cls(key, [f"{key.column} {one}" for one in conditions], values)

    def number(self, group: Term, dtype: pl.DataType | None) -> Term:
        null = len(self.conditions) - 1
        if self.values is None:
            return coalesce(group, null)
        found = position(_comparable(self.key, group, dtype), self.values) if self.values else None
        return when(group.is_null(), null, null + 1 if found is None else coalesce(found, null + 1))


def _comparable(key: Key, group: Term, dtype: pl.DataType | None) -> Term:
    """A value that can be written back into a query."""
    shown = key.output(group, dtype)
    if shown.dtype is not None and shown.dtype.is_integer() and shown.dtype != pl.UInt64:
        return shown.term.cast("int")
    return shown.term if shown.dtype == pl.String else shown.term.cast("text")


def _complete_rows(task: Task, roles: Roles, segments: Segments) -> Step:
    return Filter(task.rows(segments), task.complete(roles), "complete_rows")


def common_values(
    task: Task, roles: Roles, key: Key, dtype: pl.DataType | None, min_n: int
) -> Step:
    """The values that enough rows have, in `found`, and in `kinds` how many there are in all."""
    # An amount may take any number of values, and is then binned.
    limit = None if dtype is not None and dtype.is_numeric() else SEGMENTS
    rows = _complete_rows(task, roles, Segments(task.source, key, limit=limit))
    counted = Aggregate(Filter(rows, _ONLY.not_null()), ["segment_1"], {"n": task.n()})
    common = Filter(derive(counted, {"kinds": count().over()}), col("n") >= min_n)
    found = Select(common, {"found": _comparable(key, _ONLY, dtype), "kinds": col("kinds")})
    return Top(found, (), [col("found")], FEATURE_VALUES.most + 1)


def quantile_ranges(
    task: Task, roles: Roles, key: Key, dtype: pl.DataType | None, bins: int
) -> Step:
    """The `least` and `most` of each of some bins of about equal size. Ties share a bin."""
    value = as_double(_ONLY, dtype)
    rows: Step = Filter(
        _complete_rows(task, roles, Segments(task.source, key, limit=None)), value.is_number()
    )
    repeats = {"mass": col("repeats")} if task.counted else {}
    if dtype is not None and dtype.is_integer():
        # Integers mostly repeat, and counting them first leaves little to sort.
        rows, repeats = Aggregate(rows, ["segment_1"], {"n": task.n()}), {"mass": col("n")}
    swept = Sweep(Select(rows, {"score": value, "actual": TRUE} | repeats), ())
    tp, fn, pos = map(col, ("tp", "fn", "pos"))
    binned = derive(swept, {"bin": call("floor", float(bins) * (tp - pos / 2.0) / (tp + fn))})
    return Aggregate(
        binned, ["bin"], {"least": smallest(col("score")), "most": largest(col("score"))}
    )


def round_edges(ranges: Sequence[tuple[float, float]], dtype: pl.DataType | None) -> list[float]:
    """Between each two rising ranges, a number with few digits that nearly separates them."""
    edges = []
    for (least, below), (above, most) in pairwise(ranges):
        if math.isfinite(above):
            narrower = min(below - least, most - above)
            slack = narrower / 20 if math.isfinite(narrower) and math.isfinite(below) else 0.0
            rounded = (float(f"{above:.{digits}g}") for digits in range(1, 18))
            near = (e for e in rounded if below - slack < at_precision(e, dtype) <= above + slack)
            edges.append(next(near, above))
    return sorted(set(edges))


def _blocks(sizes: Sequence[int], most: float) -> list[list[int]]:
    """Runs of features that have no more than `most` combinations, or else single features."""
    blocks: list[list[int]] = []
    for index, size in enumerate(sizes):
        if not blocks or size * math.prod(sizes[one] for one in blocks[-1]) > most:
            blocks.append([])
        blocks[-1].append(index)
    return blocks


class Lattice:
    """Numbers the combinations of some sets of features, from which every slice is a sum."""

    def __init__(self, features: Sequence[Feature], depth: int, segment_count: int) -> None:
        self.features, self.depth = features, min(depth, len(features))
        sizes = [feature.size for feature in features]
        slices = segment_count * sum(map(math.prod, combinations(sizes, self.depth)))
        SLICES.require(slices)
        # Each set is a pass over the rows. Counting features with few values together saves most.
        blocks = _blocks(sizes, (_CHEAP_CELLS / max(segment_count, 1)) ** (1 / self.depth))
        self.sets = [(*chain(*some),) for some in combinations(blocks, min(depth, len(blocks)))]
        if segment_count * sum(math.prod(sizes[i] for i in one) for one in self.sets) > SLICES.most:
            self.sets = list(combinations(range(len(features)), self.depth))

    def of_sets(self, sets: Iterable[tuple[int, ...]]) -> Lattice:
        """One that numbers the combinations of just these sets."""
        twin = copy(self)
        twin.sets = sorted(set(sets))
        return twin

    @property
    def shapes(self) -> list[list[int]]:
        return [[self.features[index].size for index in one] for one in self.sets]

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(map(math.prod, self.shapes))]

    def _cells(self, task: Task, metric: Metric, segments: Segments) -> Step:
        """Each row once for each set, with its `cell`: a number for its slice and its outcome."""
        both = Segments(
            task.source, [*segments.by, *(feature.key for feature in self.features)], limit=None
        )
        numbers = {}
        for index, name in enumerate(both.keys[len(segments.keys) :]):
            dtype = task.source.dtype(both.reads[f"raw_{name}"])
            numbers[f"number_{index}"] = self.features[index].number(col(name), dtype)
        if task.has_classes:
            # A right answer counts as a true positive and a wrong one as a false positive.
            outcome = when(task.hit, 0, 1)
        else:
            read = task.columns_read_by(metric)
            outcome = when(read["flagged"], 0, 2) + when(read["actual"], 0, 1)
        sums = weights(task) if task.has_mass else {}
        sums |= {"repeats": col("repeats")} if task.counted else {}
        sums |= {CLUSTER.value: CLUSTER} if task.clustered else {}
        columns = keep(segments.keys) | numbers | {"outcome": outcome} | sums
        rows = Select(_complete_rows(task, metric.roles, both), columns, "numbered_rows")

        def cell(members: Sequence[int], shape: Sequence[int], start: int) -> Term:
            strides = (OUTCOMES * math.prod(shape[after + 1 :]) for after in range(len(shape)))
            places = (col(f"number_{i}") * step for i, step in zip(members, strides, strict=True))
            return add_up([*places, col("outcome"), lit(start * OUTCOMES)])

        shared = keep([*segments.keys, *sums])
        variants = [
            shared | {"cell": one} for one in map(cell, self.sets, self.shapes, self.starts)
        ]
        return Stack(rows, variants)

    def counts(self, task: Task, metric: Metric, segments: Segments) -> Plan:
        """A row for each segment, slice and outcome, under names that the result will have too."""
        totals = {"n": task.n()} | {
            n: total(col(n)) if task.has_mass else count() for n in ("mass", "squares")
        }
        cells = self._cells(task, metric, segments)
        counted = Aggregate(cells, [*segments.keys, "cell"], totals, "slice_counts")
        values = [
            integer("slice", col("cell")),
            integer("n"),
            double("value", col("mass")),
            double("overall", col("squares")),
        ]
        return Plan(counted, segments.outputs, values, segments.order, [])

    def cluster_sums(
        self, task: Task, metric: Metric, segments: Segments, slices: Sequence[int]
    ) -> Plan:
        """For each segment and each of these slices: its clusters, and their `PRODUCTS`."""
        number = call("floor", col("cell") / float(OUTCOMES)).cast("int")
        cells = derive(self._cells(task, metric, segments), {"slice": number})
        wanted = Join(cells, Values({"slice": slices}), ["slice"], "inner", never_null=["slice"])
        outcome, keys = col("cell") - col("slice") * OUTCOMES, [*segments.keys, "slice"]
        masses = {
            f"mass_{k}": total(col("mass") if task.has_mass else 1.0, outcome.eq(k))
            for k in range(OUTCOMES)
        }
        clusters = Aggregate(wanted, [*keys, CLUSTER.value], masses, "clusters")
        sums = {"clusters": count().cast("double")}
        sums |= {
            f"product_{j}_{k}": total(col(f"mass_{j}") * col(f"mass_{k}")) for j, k in PRODUCTS
        }
        values = [integer("slice"), *map(double, sums)]
        return Plan(Aggregate(clusters, keys, sums), segments.internal_outputs, values, [], [])
