"""One of the two tables that drift compares, and the distributions that its engine gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.frames import left_join, rename_keys, type_keys
from polconf.analyses.intervals.variances import cluster_fault
from polconf.errors import Limit
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Select, Stack, Step, keep
from polconf.ir.terms import Term, col, count, largest, lit, total, unsigned_zero, when
from polconf.metrics.record import Role
from polconf.queries.query import collect
from polconf.tasks.grid import CELL, with_cell
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Key, Segments
from polconf.tasks.task import CLUSTER, MASS, Task

DRIFT_SEGMENTS = Limit(100_000, "segments in drift", "Is an id among the segment columns?")
VALUE = col("value")


@dataclass
class Variables:
    """What is compared. Each is a term over a clean row, and null where the row lacks it."""

    numbers: dict[str, Term] = field(default_factory=dict)
    categories: dict[str, Term] = field(default_factory=dict)
    """As text."""
    roles: list[Role] = field(default_factory=list)
    """The model's outputs among them. The predicted class is counted with the sizes."""
    reads: dict[str, str] = field(default_factory=dict)
    """The source's columns that they need, beside the task's own."""


class Side:
    """The current table or the baseline, with its keys under the names that both share."""

    def __init__(self, data: Predictions[Task], by: Mapping[str, Key]) -> None:
        self.data, self.task, self.engine, self.keys = data, data.task, data.engine, list(by)
        self.segments = Segments(self.task.source, by.values(), limit=DRIFT_SEGMENTS)

    def _rows(self, variables: Variables) -> Step:
        return self.task.rows(self.segments, keep(list(variables.reads)), variables.reads)

    def sizes(self, variables: Variables) -> pl.DataFrame:
        """A row for each segment, numbered in `place`, with a list of its predicted `classes`.

        For each variable, `n_` counts the rows that have it; `mass_` and `lost_` weigh those that
        have and lack it.
        """
        task, weighed = self.task, self.task.has("weight")
        values = variables.numbers | variables.categories
        present = {name: value.not_null() for name, value in values.items()}
        present |= {role: task.has(role) for role in variables.roles}
        used = weighed
        for role in variables.roles:
            used &= task.has(role)
        counts = {"rows": task.n(), "n": task.n(used), "weighed": task.n(weighed)}
        sums = {"mass": task.mass(weighed), "squares": task.mass(weighed, "squares")}
        for name, has in present.items():
            counts[f"n_{name}"] = task.n(weighed & has)
            sums[f"mass_{name}"] = task.mass(weighed & has)
            sums[f"lost_{name}"] = task.mass(weighed & ~has)
        label = task.answered_class if "pred" in variables.roles else None
        of_scores = task.checks_for(["score"]) if "score" in variables.roles else []
        # Scores that are no probabilities can drift too; only their classes are then unknown.
        of_classes = [c for c in task.checks_for(["pred"]) if c not in of_scores] if label else []
        step = reduce_rows(
            task,
            self._rows(variables),
            self.segments,
            counts | sums,
            [*of_scores, *of_classes],
            by={"label": when(task.has("pred"), label.term)} if label else {},
        )
        outputs = [*map(integer, counts), *map(double, sums)]
        outputs += [integer(check.column) for check in of_classes]
        outputs += [Output("label", col("label"), label.dtype)] if label else []
        plan = Plan(step, self.segments.internal_outputs, outputs, [], task.faults(*of_scores))
        rows = rename_keys(collect(plan, self.engine), self.keys).with_columns(whole=True)
        keys = [*self.keys, "whole"]
        table = rows.group_by(keys).agg(pl.col(*counts, *sums).sum())
        DRIFT_SEGMENTS.require(table.height)
        if label:
            known = rows.filter(True, *(pl.col(check.column) == 0 for check in of_classes))
            table = table.join(_classes(known, keys), keys, "left", nulls_equal=True)
        table = table if self.keys or table.height else table.clear(1)
        filled = pl.col(*counts, *sums).fill_null(0)
        return table.drop("whole").with_columns(filled).with_row_index("place")

    def effective_sizes(self, sizes: pl.DataFrame) -> pl.Series:
        """For each row of `sizes`: how many independent rows of equal weight would say as much.

        The rows of a cluster count as one, which errs on the side of caution.
        """
        if self.task.clustered:
            keys, rows = self.segments.keys, self._weighed(Variables())
            clusters = Aggregate(rows, [*keys, CLUSTER.value], {"mass": self.task.mass()})
            sums = {"squares": total(MASS * MASS), "unclustered": count(CLUSTER.is_null())}
            step, fault = cluster_fault(Aggregate(clusters, keys, sums))
            plan = Plan(step, self.segments.internal_outputs, [double("squares")], [], [fault])
            found = collect(plan, self.engine)
            sizes = left_join(sizes.drop("squares"), rename_keys(found, self.keys), self.keys)
        return (sizes["mass"] ** 2 / sizes["squares"]).fill_nan(None)

    def each_row(self, variables: Variables) -> Step:
        """The numbers of each row, with its `mass` unless all count once."""
        columns = keep(self.segments.keys) | variables.numbers
        columns |= {"mass": MASS} if self.task.has_mass else {}
        return Select(self._weighed(variables), columns, "numbers")

    def _weighed(self, variables: Variables) -> Step:
        return Filter(self._rows(variables), self.task.has("weight"), "weighed_rows")

    def distinct(self, variables: Variables, *, categories: bool = False) -> Step:
        """The `mass` of each `value` of the numbers, or the categories. `variable` counts them."""
        numbers = map(unsigned_zero, variables.numbers.values())
        terms = variables.categories.values() if categories else numbers
        shared = keep([*self.segments.keys, *(["mass"] if self.task.has_mass else [])])
        variants = [shared | {"variable": lit(i), "value": term} for i, term in enumerate(terms)]
        rows = self._weighed(variables)
        stacked = Stack(rows, variants) if len(variants) > 1 else Select(rows, variants[0])
        mass = (total(MASS) if self.task.has_mass else count()).cast("double")
        keys = [*self.segments.keys, "variable", "value"]
        return Aggregate(Filter(stacked, VALUE.not_null()), keys, {"mass": mass}, "distinct_values")

    def on_grid(self, variables: Variables) -> Step:
        """Like `distinct` of a lone number, with the highest `value` in each `cell`."""
        (number,) = variables.numbers.values()
        rows = Filter(with_cell(self._weighed(variables), number), CELL.not_null())
        sums = {"value": largest(number), "mass": self.task.mass()}
        return Aggregate(rows, [*self.segments.keys, "cell"], sums, "cells")

    def lists(self, rows: pl.DataFrame, sizes: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
        """An engine's rows as lists: one row for each `place` in `sizes` and value of `by`."""
        keys = self.segments.keys
        if not keys and not by:
            return rows.select(pl.all().implode(), place=0)
        lists = rows.group_by(*keys, *by).agg(pl.all())
        if not keys:
            return lists.with_columns(place=0)
        named = rename_keys(type_keys(lists, self.segments), self.keys)
        return named.join(sizes.select(*self.keys, "place"), self.keys, nulls_equal=True)


def _classes(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    if isinstance(rows.schema["label"], pl.List):
        unique = rows.with_columns(pl.col("label").list.unique())
        rows = unique.explode("label", empty_as_null=False)
    masses = rows.drop_nulls("label").group_by(*keys, "label").agg(pl.col("mass_pred").sum())
    return masses.group_by(keys).agg(classes=pl.struct("label", mass="mass_pred"))
