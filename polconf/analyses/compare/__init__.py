"""Two models on the same rows. A metric leaves out, for both, a row that either model lacks."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.bootstrap import Resampled
from polconf.analyses.compare import models, paired_tests
from polconf.analyses.compare.models import OtherModel
from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.estimates import (
    METRIC,
    comparable,
    from_auc,
    interval_of,
    metric_output,
)
from polconf.analyses.intervals.formulas import Sheet, squared
from polconf.charts.dots import (
    by_metric,
    dot_layers,
    dot_view,
    estimate,
    line_at,
    most_telling,
    reading_notes,
)
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Join, Select, Stack, Step, derive, keep
from polconf.ir.terms import Term, cases, col, lit, null_like, when
from polconf.metrics.registry import Request
from polconf.metrics.selection import Names
from polconf.queries.query import Query
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import COMPARED_SEGMENTS, By
from polconf.tasks.summary import Averaging, Needs, prefix_of
from polconf.tasks.task import OTHER, Task


def compare(
    data: Predictions[Task],
    other: OtherModel,
    names: Names,
    by: By,
    averaging: Averaging,
    confidence: Confidence,
) -> Query:
    paired = replace(data, task=data.task.paired_with(other.task))
    found = _Comparison(paired, other, names, by, averaging, confidence)
    display = paired.display("compare", found.segments, _chart, found.selection.roles)
    if not found.resampled:
        return data.query(display, found.plan(found.sums.step))
    return Resampled(display, found.sums, found.fill, found.plan, data.engine, found.resampled)


def _default_metrics(*tasks: Task) -> list[str]:
    if tasks[0].has_classes:
        return [tasks[0].headline]
    if not all(task.has_scores for task in tasks):
        return ["accuracy"]
    return ["roc_auc", "accuracy"] if all(task.can_predict for task in tasks) else ["roc_auc"]


def _error_of(asked: Request) -> Term:
    """The bootstrap's standard error."""
    return col(f"error_{asked.column}")


def _rows_of(asked: Request) -> str:
    return f"{prefix_of(asked.roles)}paired"


class _Comparison:
    def __init__(
        self,
        data: Predictions[Task],
        other: OtherModel,
        names: Names,
        by: By,
        averaging: Averaging,
        confidence: Confidence,
    ) -> None:
        task = data.task
        self.engine, self.confidence = data.engine, confidence
        self.segments = segments = data.segments(by, limit=COMPARED_SEGMENTS)
        self.tasks = {"": task, OTHER: other.task}
        listed = _default_metrics(task, other.task) if names is None else names
        listed = listed if isinstance(listed, str) else list(listed)
        selection, theirs = comparable(task, listed), other.task.select(listed).asked
        self.selection = selection.without([r for r in selection.asked if r not in theirs])
        self.asked = asked = self.selection.asked
        self.resampled = [one for one in asked if self._test(one) == "bootstrap"]
        if self.resampled:
            confidence.require_resolution()
        # The placements give each model's AUC, which then needs no sort of its own.
        placed = [one for one in asked if self._test(one) == "delong"]
        needs = Needs(
            self.selection.without(placed), averaging, row_counts=[r.roles for r in placed]
        )
        tallies = {_rows_of(one): task.complete(one.roles) for one in asked}
        tallies |= models.tallies(task, other, asked)
        self.summary = task.summarise(segments, replace(needs, tallies=tallies))
        own = self.summary.plan
        others = other.task.paired_with(task.of(task.source)).summarise(segments, needs).plan
        step, faults = models.faults(own.step, task, other, asked)
        renamed = {OTHER + one.slot: col(one.slot) for one in needs.metrics.asked}
        renamed |= {f"{fault.column}_of_other": col(fault.column) for fault in others.faults}
        keys = segments.names
        if renamed:
            step = Join(step, Select(others.step, keep(keys) | renamed, "other_model"), keys)
        if any(self._test(one) == "mcnemar" for one in asked):
            step = Join(step, paired_tests.discordant(self.tasks, segments), keys)
        if placed:
            aucs = {p + a.slot: from_auc(a, col(f"{p}auc")) for p in self.tasks for a in placed}
            step = Join(step, paired_tests.placements(self.tasks, segments), keys)
            step = derive(step, aucs, "aucs")
        unfilled = {
            column.value: null_like(col(one.slot))
            for one in self.resampled
            for column in (*interval_of(one)[1:], _error_of(one))
        }
        of_other = (replace(fault, column=f"{fault.column}_of_other") for fault in others.faults)
        faults = [*own.faults, *faults, *of_other]
        self.sums = replace(own, step=derive(step, unfilled), faults=faults)

    def _test(self, asked: Request) -> str:
        metric = asked.metric
        if self.confidence.ci_method == "bootstrap":
            return "bootstrap"
        if metric.statistic == "auc" and not self.tasks[""].has_classes:
            return "delong"
        is_accuracy = metric.kind == "rate" and metric.statistic == "share of rows"
        return "mcnemar" if is_accuracy else "bootstrap"

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of `sums`, with the bounds and standard errors that it left null."""
        from polconf.analyses.bootstrap.fill import families, of_rows
        from polconf.analyses.bootstrap.percentiles import Bootstrap, around

        averaged = self.summary.averaged
        bootstrap = Bootstrap(self.confidence, rows, self.segments.names, averaged, paired=True)
        for family in families(self.resampled, rows, averaged=averaged):
            found = of_rows(bootstrap, self.tasks, self.summary, self.engine, family)
            for one in family:
                value, low, high = (term.value for term in interval_of(one))
                rows = rows.with_columns(
                    *around(rows[value] - rows[OTHER + value], found[one.column], low, high),
                    pl.Series(_error_of(one).value, found[one.column][:, 2], nan_to_null=True),
                )
        return rows

    def plan(self, step: Step) -> Plan:
        """From a step like that of `sums`."""
        sheet, z = Sheet(), self.confidence.z
        shared = keep([*self.segments.names, *flag_columns(step)])

        def variant(index: int, asked: Request) -> dict[str, Term]:
            test, (value, low, high) = self._test(asked), interval_of(asked)
            gap, used = value - col(OTHER + asked.slot), col(_rows_of(asked))
            if test == "delong":
                low, high, statistic = paired_tests.paired_delong(sheet, asked, z)
            elif test == "mcnemar":
                low, high, statistic = paired_tests.mcnemar(sheet, asked, z)
            else:
                statistic = when(gap.eq(0.0), 0.0, gap / _error_of(asked))
            defined = {"difference_low": low, "difference_high": high, "z_score": statistic}
            return {name: when(gap.not_null(), term) for name, term in defined.items()} | {
                "metric_index": lit(index),
                "n": used,
                "n_missing": col("n") + col("n_missing") - used,
                "estimate": value,
                "other_value": col(OTHER + asked.slot),
            }

        variants = [shared | variant(index, asked) for index, asked in enumerate(self.asked)]
        rows = Stack(sheet.after(step, "paired_tests"), variants, "by_metric")
        tails, z_score = Sheet(), col("z_score")
        test = cases((METRIC.eq(i), self._test(asked)) for i, asked in enumerate(self.asked))
        values = [
            integer("n"),
            integer("n_missing"),
            double("value", col("estimate")),
            double("other_value"),
            double("difference", col("estimate") - col("other_value")),
            double("difference_low"),
            double("difference_high"),
            Output("test", test, pl.String()),
            double("statistic", when(test.eq("mcnemar"), squared(z_score), z_score)),
            double("p_value", formulas.two_sided_p(tails, z_score)),
            *self._thresholds(),
        ]
        return Plan(
            tails.after(rows, "p_values"),
            [*self.segments.outputs, metric_output(self.asked)],
            values,
            [*self.segments.order, METRIC],
            [replace(fault, voids=None) for fault in self.sums.faults],
        )

    def _thresholds(self) -> list[Output]:
        """What cut each binary model's scores, in the rows of the metrics that it decides."""
        if self.tasks[""].has_classes:
            return []
        nothing = null_like(col("estimate"))
        decided = METRIC.is_in(
            [-1, *(i for i, one in enumerate(self.asked) if "pred" in one.roles)]
        )
        return [
            double(f"{p}threshold", nothing if t.threshold is None else when(decided, t.threshold))
            for p, t in self.tasks.items()
        ]


def _chart(result: Result) -> Figure:
    if result.by:
        frame, notes = most_telling(result)
        rows, names = by_metric(frame, result, "difference")
    else:
        frame, notes, names = result.frame, [], result.frame["metric"].to_list()
        rows = [estimate(row, "difference") | {"name": row["metric"]} for row in frame.to_dicts()]
    view = dot_view(
        [line_at("level"), *dot_layers(names)], frame["metric"].n_unique() if result.by else None
    )
    notes += reading_notes(rows)
    return Figure("This model less the other", view, [row | {"level": 0} for row in rows], notes)
