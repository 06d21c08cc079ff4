"""Models on the same rows. A metric leaves out, for both of a pair, a row that either lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.bootstrap import Resampled
from polconf.analyses.compare.models import OtherModel
from polconf.analyses.compare.pair import Pair, method_of, rows_of, statistic_of
from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.estimates import (
    METRIC,
    comparable,
    error_of,
    freedom_of,
    interval_of,
    is_resampled,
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
from polconf.ir.steps import Select, Stack, Step, Union, derive, keep
from polconf.ir.terms import Term, cases, coalesce, col, largest, lit, null_like, when
from polconf.metrics.record import CLASSIFIED
from polconf.metrics.registry import Request
from polconf.metrics.selection import Names
from polconf.queries.query import Query
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import COMPARED_SEGMENTS, By
from polconf.tasks.summary import Averaging
from polconf.tasks.task import OTHER, Task

_MODEL = col("other_index")


def compare(
    data: Predictions[Task],
    others: OtherModel | Sequence[OtherModel],
    names: Names,
    by: By,
    averaging: Averaging,
    confidence: Confidence,
) -> Query:
    others = [others] if isinstance(others, OtherModel) else others
    found = _Comparison(data, others, names, by, averaging, confidence)
    paired = replace(data, task=data.task.paired_with(others[0].task))
    display = paired.display("compare", found.segments, _chart, found.selection.roles)
    if others[0].name is not None:
        # Each pair has its own rows, and the chart takes the model for one more segment.
        display = replace(display, by=[*display.by, "other"], sizes=None)
    if not (resampled := found.pairs[0].resampled):
        return data.query(display, found.plan(found.sums.step))
    return Resampled(
        display, found.sums, found.fill, found.plan, data.engine, resampled, confidence
    )


def _default_metrics(*tasks: Task) -> list[str]:
    if tasks[0].has_classes:
        return [tasks[0].headline]
    if not all(task.has_scores for task in tasks):
        return ["accuracy"]
    return ["roc_auc", "accuracy"] if all(task.can_predict for task in tasks) else ["roc_auc"]


class _Comparison:
    def __init__(
        self,
        data: Predictions[Task],
        others: Sequence[OtherModel],
        names: Names,
        by: By,
        averaging: Averaging,
        confidence: Confidence,
    ) -> None:
        self.task, self.others, self.confidence = data.task, others, confidence
        self.segments = segments = data.segments(by, limit=COMPARED_SEGMENTS)
        listed = _default_metrics(data.task, *(o.task for o in others)) if names is None else names
        listed = listed if isinstance(listed, str) else list(listed)
        self.selection = selection = comparable(data.task, listed)
        for other in others:
            theirs = other.task.select(listed).asked
            self.selection = self.selection.without([r for r in selection.asked if r not in theirs])
        self.pairs = [
            Pair(data, o, self.selection, segments, averaging, confidence) for o in others
        ]
        # A fault's evidence is of one pair's columns, so each pair has flags of its own.
        flags = {
            (index, fault.column): replace(fault, column=f"{fault.column}_{index + 1}", voids=None)
            for index, pair in enumerate(self.pairs)
            for fault in pair.faults
        }
        parts = [
            Select(
                pair.step,
                pair.columns
                | {_MODEL.value: lit(index)}
                | {
                    f.column: (col(n) if i == index else lit(0)).cast("int")
                    for (i, n), f in flags.items()
                },
                "pair",
            )
            for index, pair in enumerate(self.pairs)
        ]
        step: Step = parts[0]
        if parts[1:]:
            shared = {fault.column: largest(col(fault.column)).over() for fault in flags.values()}
            step = derive(Union(parts, "pairs"), shared, "checked_pairs")
        self.sums = Plan(step, [], [], [], list(flags.values()))

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        own = (rows.filter(pl.col(_MODEL.value) == index) for index in range(len(self.pairs)))
        return pl.concat(map(Pair.fill, self.pairs, own), how="vertical_relaxed")

    def plan(self, step: Step) -> Plan:
        """From a step like that of `sums`."""
        segments, asked = self.segments, self.selection.asked
        shared = keep([*segments.names, _MODEL.value, *flag_columns(step)])

        def variant(index: int, one: Request) -> dict[str, Term]:
            (value, low, high), used = interval_of(one), rows_of(one)
            gap = value - col(OTHER + one.slot)
            statistic = coalesce(statistic_of(one), when(gap.eq(0.0), 0.0, gap / error_of(one)))
            defined = {"difference_low": low, "difference_high": high, "z_score": statistic}
            changes = keep(["fixed", "broken"])
            if one.roles != CLASSIFIED:
                changes = dict.fromkeys(changes, null_like(used))
            return {name: when(gap.not_null(), term) for name, term in defined.items()} | {
                "metric_index": lit(index),
                "n": used,
                "n_missing": col("n") + col("n_missing") - used,
                "estimate": value,
                "other_value": col(OTHER + one.slot),
                "freedom": freedom_of(one),
                "resampled": is_resampled(one),
                **changes,
            }

        rows = Stack(step, [shared | variant(*one) for one in enumerate(asked)], "by_metric")
        sheet, z_score = Sheet(), col("z_score")
        p = formulas.two_sided_p(sheet, formulas.normal_score(sheet, z_score, col("freedom")))
        family = [*segments.names, METRIC.value]
        methods = (method_of(self.task, one, self.confidence) for one in asked)
        test = cases(
            [(col("resampled").eq(1), "bootstrap")]
            + [(METRIC.eq(index), name) for index, name in enumerate(methods)]
        )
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
            double("p_value", p),
            double("p_adjusted", formulas.holm(sheet, p, family) if self.pairs[1:] else p),
            integer("fixed"),
            integer("broken"),
            *self._thresholds(),
        ]
        keys = list(segments.outputs)
        if self.others[0].name is not None:
            named = cases((_MODEL.eq(index), one.name) for index, one in enumerate(self.others))
            keys.append(Output("other", named, pl.String()))
        return Plan(
            sheet.after(rows, "p_values"),
            [*keys, metric_output(asked)],
            values,
            [*segments.order, _MODEL, METRIC],
            self.sums.faults,
        )

    def _thresholds(self) -> list[Output]:
        """What cut each binary model's scores, in the rows of the metrics that it decides."""
        if self.task.has_classes:
            return []
        asked, nothing = self.selection.asked, null_like(col("estimate"))
        decided = METRIC.is_in([-1, *(i for i, one in enumerate(asked) if "pred" in one.roles)])

        def of(task: Task) -> Term:
            return nothing if task.threshold is None else when(decided, task.threshold)

        theirs = cases((_MODEL.eq(index), of(one.task)) for index, one in enumerate(self.others))
        return [double("threshold", of(self.task)), double("other_threshold", theirs)]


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
