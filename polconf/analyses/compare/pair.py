"""This model and one other: their values, and the paired interval and statistic of the gap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.compare import models, paired_tests
from polconf.analyses.compare.models import OtherModel
from polconf.analyses.intervals import Confidence, variances
from polconf.analyses.intervals.estimates import (
    always_resampled,
    error_of,
    freedom_of,
    interval_of,
    is_resampled,
    where_to_resample,
)
from polconf.analyses.intervals.formulas import UNLIMITED, Sheet
from polconf.analyses.intervals.ranking import from_auc
from polconf.ir.steps import Join, Select, derive, keep
from polconf.ir.terms import FALSE, TRUE, Term, coalesce, col, lit, null_like, prefixed, when
from polconf.metrics.record import CLASSIFIED
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs, prefix_of
from polconf.tasks.task import OTHER, Task

if TYPE_CHECKING:
    from polconf.backends.arrays import Array


def method_of(task: Task, asked: Request, confidence: Confidence) -> str:
    """How the gap in one metric is tested. A small segment's "linear" may be resampled yet."""
    metric = asked.metric
    if always_resampled(asked, confidence):
        return "bootstrap"
    if metric.statistic == "auc" and not (task.has_classes or task.clustered):
        return "delong"
    is_accuracy = metric.kind == "rate" and metric.statistic == "share of rows"
    return "mcnemar" if is_accuracy and not task.clustered else "linear"


def rows_of(asked: Request) -> Term:
    return col(f"{prefix_of(asked.roles)}paired")


def statistic_of(asked: Request) -> Term:
    """Null where it is the gap over its standard error."""
    return col(f"statistic_{asked.column}")


class Pair:
    """`step` has a row for each segment, and in it the `columns` that every pair has."""

    def __init__(
        self,
        data: Predictions[Task],
        other: OtherModel,
        selection: MetricSelection,
        segments: Segments,
        averaging: Averaging,
        confidence: Confidence,
    ) -> None:
        task, asked, keys = data.task.paired_with(other.task), selection.asked, segments.names
        self._engine, self._confidence = data.engine, confidence
        self._tasks = tasks = {"": task, OTHER: other.task}
        methods = {one: method_of(task, one, confidence) for one in asked}
        # The placements give each model's AUC, which then needs no sort of its own.
        placed = [one for one in asked if methods[one] == "delong" and not task.weighted]
        linear = [
            one for one in asked if methods[one] in ("linear", "delong") and one not in placed
        ]
        needs = Needs(selection.without(placed), averaging, row_counts=[r.roles for r in placed])
        unclustered = variances.unclustered_rows(task, asked)
        tallies = {rows_of(one).value: task.complete(one.roles) for one in asked}
        tallies |= models.tallies(task, other, asked) | unclustered | self._changes(asked)
        self._summary = task.summarise(segments, replace(needs, tallies=tallies))
        own = self._summary.plan
        others = other.task.paired_with(data.task).summarise(segments, needs).plan
        step, faults = models.faults(own.step, task, other, asked)
        if unclustered:
            step, fault = variances.cluster_fault(step)
            faults.append(fault)
        renamed = {OTHER + one.slot: col(one.slot) for one in needs.metrics.asked}
        renamed |= {f"{fault.column}_of_other": col(fault.column) for fault in others.faults}
        if renamed:
            step = Join(step, Select(others.step, keep(keys) | renamed, "other_model"), keys)
        if "mcnemar" in methods.values():
            step = paired_tests.with_discordant(step, tasks, segments)
        if placed:
            aucs = {p + a.slot: from_auc(a, col(f"{p}auc")) for p in tasks for a in placed}
            step = derive(Join(step, paired_tests.placements(tasks, segments), keys), aucs, "aucs")
        sheet, tables = Sheet(), variances.influences(tasks, segments, linear, averaging)
        step, found = variances.joined(sheet, step, tables)
        self.resampled: list[Request] = []
        columns: dict[str, Term] = {}
        for one in asked:
            columns |= self._test(sheet, one, methods[one], found.get(one))
        self.step = sheet.after(step, "paired_tests", columns)
        values = [prefix + one.slot for prefix in tasks for one in asked]
        sizes = ["n", "n_missing", *(rows_of(one).value for one in asked), *self._changes(asked)]
        self.columns = keep([*keys, *sizes, *values, *columns])
        of_other = (replace(fault, column=f"{fault.column}_of_other") for fault in others.faults)
        self.faults = [*own.faults, *faults, *of_other]

    def _changes(self, asked: Sequence[Request]) -> dict[str, Term]:
        """The rows that only the other model gets right, and those that only this one does."""
        if not any(one.roles == CLASSIFIED for one in asked):
            return {}
        own, theirs = (prefixed(task.hit, prefix) for prefix, task in self._tasks.items())
        used = self._tasks[""].complete(CLASSIFIED)
        changes = {"fixed": theirs & ~own, "broken": own & ~theirs}
        return {name: used & when(change, TRUE, FALSE) for name, change in changes.items()}

    def _test(
        self, sheet: Sheet, asked: Request, method: str, of: variances.Variance | None
    ) -> dict[str, Term]:
        z, value, is_small = self._confidence.z, col(asked.slot), None
        gap, freedom = value - col(OTHER + asked.slot), lit(UNLIMITED)
        low = high = error = statistic = null_like(value)
        if of is not None:
            low, high, error = paired_tests.linearised(sheet, asked, of, z)
            freedom = coalesce(of.freedom, UNLIMITED)
            if method == "linear":
                is_small = of.is_small(rows_of(asked)) | ~of.says_something(value)
        elif method == "delong":
            low, high, statistic = paired_tests.paired_delong(sheet, asked, z)
        elif method == "mcnemar":
            low, high, statistic = paired_tests.mcnemar(sheet, asked, z)
        where = where_to_resample(self._tasks[""], asked, self._confidence, is_small)
        if where is not None:
            self.resampled.append(asked)
        _, low_column, high_column = interval_of(asked)
        columns = {low_column: low, high_column: high, error_of(asked): error}
        columns |= {statistic_of(asked): statistic, freedom_of(asked): freedom}
        columns[is_resampled(asked)] = (
            lit(0) if where is None else when(where & gap.not_null(), 1, 0)
        )
        return {column.value: term for column, term in columns.items()}

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Its rows, with the bounds and standard errors that are left to the bootstrap."""
        from polconf.analyses.bootstrap.fill import fill, of_rows
        from polconf.analyses.bootstrap.percentiles import Bootstrap

        summary, confidence = self._summary, self._confidence

        def draw(
            bootstrap: Bootstrap, segments: Segments, asked: Sequence[Request]
        ) -> Mapping[str, Array]:
            averaging = summary.needs.averaging
            return of_rows(bootstrap, self._tasks, segments, averaging, self._engine, asked)

        return fill(rows, self.step, summary, self.resampled, confidence, draw, paired=True)
