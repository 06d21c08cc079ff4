"""Two models on the same rows. A row that either model lacks is left out for both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.errors import UsageError
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Join, Placements, Select, Stack, Step, derive, keep
from polconf.ir.terms import Term, cases, clip, coalesce, col, count, lit, null_like, total, when
from polconf.metrics.registry import Request
from polconf.plans.choice import Choice, Names
from polconf.plans.inference import formulas
from polconf.plans.inference.cells import Reading, distinct_rows, read_rows, reading
from polconf.plans.inference.confidence import Confidence
from polconf.plans.inference.disparity import METRIC, comparable, metric_output
from polconf.plans.inference.estimates import AUC, delong_variance, from_auc, has_delong
from polconf.plans.inference.formulas import Interval, Sheet, at_most, sqrt, squared
from polconf.plans.inference.subject import Subject
from polconf.plans.reduce import flag_columns
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.task import MASS, PRED, TRUTH, Task

OTHER = "other_"
_MODEL = ("pred", "score", "scores", "threshold")
_SQUARES, _ACTUAL = col("squares"), col("actual")


def other_task(task: Task, model: Mapping[str, Any]) -> Task:
    """The same task with another model's columns."""
    given = {name: value for name, value in model.items() if value is not None}
    taken = [name for name in _MODEL if name in task.settings]
    if not given.keys() - {"threshold"} or not given.keys() <= {*taken}:
        columns = " or ".join(f"{name}=" for name in taken if name != "threshold")
        raise UsageError(f"Name the other model's column with {columns}.")
    settings = dict.fromkeys(taken) | given
    if "score" in given and not given.keys() & {"pred", "threshold"}:
        settings["threshold"] = task.settings["threshold"]
    return task.of(task.source, **settings)


def difference_of(asked: Request) -> Interval:
    gap = col(asked.slot) - col(OTHER + asked.slot)
    return Interval(gap, col(f"low_{asked.column}"), col(f"high_{asked.column}"))


def error_of(asked: Request) -> Term:
    """The bootstrap's standard error."""
    return col(f"error_{asked.column}")


class Comparison:
    def __init__(
        self,
        subject: Subject,
        other: Task,
        names: Names,
        segments: Segments,
        confidence: Confidence,
    ) -> None:
        self.subject = replace(subject, task=subject.task.beside(other, OTHER))
        self.other = replace(subject, task=other.beside(subject.task, OTHER))
        self.segments, self.confidence = segments, confidence
        listed = self._default() if names is None else names
        listed = listed if isinstance(listed, str | Choice) else list(listed)
        choice = comparable(subject, listed)
        shared = {asked.column for asked in self.other.choose(listed).asked}
        self.asked = [asked for asked in choice.asked if asked.column in shared]
        self.resampled = [asked for asked in self.asked if self._test(asked) == "bootstrap"]
        if self.resampled:
            confidence.require_resolution()
        # The placements give each model's AUC, which then needs no sort of its own.
        placed = [asked for asked in self.asked if self._test(asked) == "delong"]
        choice = replace(choice, asked=[asked for asked in self.asked if asked not in placed])
        own, others = (side.plan(choice, segments) for side in (self.subject, self.other))
        renamed = {OTHER + asked.slot: col(asked.slot) for asked in choice.asked}
        renamed |= {f"{fault.column}_of_other": col(fault.column) for fault in others.faults}
        keys, step = segments.names, own.step
        if renamed:
            step = Join(step, Select(others.step, keep(keys) | renamed, "other_model"), keys)
        if any(self._test(asked) == "mcnemar" for asked in self.asked):
            step = Join(step, self._discordant(), keys)
        if placed:
            aucs = {p + a.slot: from_auc(a, col(f"{p}auc")) for p in ("", OTHER) for a in placed}
            step = derive(Join(step, self._placements(), keys), aucs, "aucs")
        unfilled = {
            column.value: null_like(col(asked.slot))
            for asked in self.resampled
            for column in (*difference_of(asked)[1:], error_of(asked))
        }
        faults = [*own.faults, *(replace(f, column=f"{f.column}_of_other") for f in others.faults)]
        self.sums = replace(own, step=derive(step, unfilled), faults=faults)

    def _default(self) -> list[str]:
        tasks = [self.subject.task, self.other.task]
        if not isinstance(tasks[0], BinaryTask):
            return [self.subject.headline]
        binary = [task for task in tasks if isinstance(task, BinaryTask)]
        names = ["roc_auc"] * all(task.has_score for task in binary)
        return [*names, *["accuracy"] * (not names or all(task.can_predict for task in binary))]

    def _test(self, asked: Request) -> str:
        if self.confidence.ci_method == "bootstrap":
            return "bootstrap"
        if has_delong(self.subject, asked):
            return "delong"
        return "mcnemar" if asked.metric.name in ("accuracy", "error_rate") else "bootstrap"

    def _discordant(self) -> Step:
        """The rows that only this model gets right, that only the other does, and the rest."""

        def hits(task: Task) -> Reading:
            if isinstance(task, BinaryTask):
                return Reading({"hit": when(task.actual.eq(task.predicted), 1, 0)})
            return Reading({"hit": when(TRUTH.eq(PRED), 1, 0)}, [task.settled()])

        readings = {"": hits(self.subject.task), OTHER: hits(self.other.task)}
        cells = distinct_rows(self.subject.task, self.segments, readings)
        lead = col("hit") - col(f"{OTHER}hit")
        sums = {
            f"{outcome}_{name}": total(col(name), lead.eq(by))
            for outcome, by in (("won", 1), ("lost", -1), ("drawn", 0))
            for name in ("mass", "squares")
        }
        return Aggregate(cells, self.segments.names, sums, "discordant")

    def _placements(self) -> Step:
        """Each model's AUC and, by class, the moments of the gap between a row's placements."""
        task, keys = self.subject.task, self.segments.names
        readings = {"": reading(task, [AUC]), OTHER: reading(self.other.task, [AUC])}
        scores = [f"{prefix}score" for prefix in readings]
        columns = keep([*keys, "actual", *scores, *["mass", "squares"] * task.has_mass])
        rows = Select(read_rows(task, self.segments, readings), columns, "scored_rows")
        own, other = map(col, scores)
        # A positive gains where fewer negatives are above it, a negative where more positives are.
        sides = {"positive": (_ACTUAL, other - own), "negative": (~_ACTUAL, own - other)}
        sums = {f"{p}misses": task.weigh(col(f"{p}score"), _ACTUAL) for p in readings}
        for side, (among, gap) in sides.items():
            mass = total(MASS, among) if task.has_mass else count(among).cast("double")
            sums[f"{side}_mass"] = mass
            sums[f"{side}_weights"] = total(_SQUARES, among) if task.has_mass else mass
            sums[f"{side}_gaps"] = task.weigh(gap, among)
            sums[f"{side}_square_gaps"] = task.weigh(squared(gap), among)
        summed = Aggregate(Placements(rows, keys, scores), keys, sums, "placement_sums")

        positives, negatives = (col(f"{side}_mass") for side in sides)
        moments = {
            f"{p}auc": clip(1.0 - col(f"{p}misses") / (positives * negatives), 0.0, 1.0)
            for p in readings
        }
        for side, mass, rivals in zip(
            sides, (positives, negatives), (negatives, positives), strict=True
        ):
            moments[f"{side}_size"] = mass * (mass / col(f"{side}_weights"))
            moments[f"{side}_squares"] = col(f"{side}_square_gaps") / mass / rivals / rivals
            moments[f"{side}_mean"] = col(f"{side}_gaps") / mass / rivals
        return Select(summed, keep(keys) | moments, "paired_placements")

    def plan(self, step: Step) -> Plan:
        """From a step like that of `sums`."""
        sheet, z = Sheet(), self.confidence.z
        shared = keep([*self.segments.names, "n", *flag_columns(step)])

        def variant(index: int, asked: Request) -> dict[str, Term]:
            test, (gap, low, high) = self._test(asked), difference_of(asked)
            if test == "delong":
                low, high, statistic = _paired_delong(sheet, asked, z)
            elif test == "mcnemar":
                low, high, statistic = _mcnemar(sheet, asked, z)
            else:
                statistic = when(gap.eq(0.0), 0.0, gap / error_of(asked))
            defined = {"difference_low": low, "difference_high": high, "z_score": statistic}
            return {name: when(gap.not_null(), term) for name, term in defined.items()} | {
                "metric_index": lit(index),
                "estimate": col(asked.slot),
                "other_value": col(OTHER + asked.slot),
            }

        variants = [shared | variant(index, asked) for index, asked in enumerate(self.asked)]
        rows = Stack(sheet.after(step, "paired_tests"), variants, "by_metric")
        tails, z_score = Sheet(), col("z_score")
        test = cases((METRIC.eq(i), self._test(asked)) for i, asked in enumerate(self.asked))
        values = [
            integer("n"),
            double("value", col("estimate")),
            double("other_value"),
            double("difference", col("estimate") - col("other_value")),
            double("difference_low"),
            double("difference_high"),
            Output("test", test, pl.String()),
            double("statistic", when(test.eq("mcnemar"), squared(z_score), z_score)),
            double("p_value", formulas.two_sided_p(tails, z_score)),
        ]
        return Plan(
            tails.after(rows, "p_values"),
            [*self.segments.outputs, metric_output(self.asked)],
            values,
            [*self.segments.order, METRIC],
            [replace(fault, voids=None) for fault in self.sums.faults],
        )


def _mcnemar(sheet: Sheet, asked: Request, z: float) -> tuple[Term, Term, Term]:
    """With Bonett and Price's interval, which adds a row to each discordant count."""
    sides = ("won", "lost") if asked.metric.better == "higher" else ("lost", "won")
    ahead, behind, drawn = (col(f"{side}_mass") for side in (*sides, "drawn"))
    of_ahead, of_behind, of_drawn = (col(f"{side}_squares") for side in (*sides, "drawn"))
    row = sheet.let("row_weight", (of_ahead + of_behind + of_drawn) / (ahead + behind + drawn))
    whole = sheet.let("mass", ahead + behind + drawn + 2.0 * row)
    centre = sheet.let("centre", (ahead - behind) / whole)
    spread = (
        (of_ahead + squared(row)) * squared(1.0 - centre)
        + (of_behind + squared(row)) * squared(1.0 + centre)
        + of_drawn * squared(centre)
    )
    reach = sheet.let("reach", z * sqrt(spread) / whole)
    statistic = when(ahead.eq(behind), 0.0, (ahead - behind) / sqrt(of_ahead + of_behind))
    return clip(centre - reach, -1.0, 1.0), clip(centre + reach, -1.0, 1.0), statistic


def _paired_delong(sheet: Sheet, asked: Request, z: float) -> tuple[Term, Term, Term]:
    sides = ("positive", "negative")
    sizes = [col(f"{side}_size") for side in sides]
    spreads = [sheet.let("spread", col(f"{s}_squares") - squared(col(f"{s}_mean"))) for s in sides]
    error = sheet.let("error", sqrt(sheet.let("variance", delong_variance(spreads, sizes))))
    gap = col("positive_mean")
    # Where they say nothing of it: Wilson's bound on the share of rows unlike all those seen.
    unseen = sheet.let("unseen", z * z / (at_most(*sizes) + z * z))
    below = sheet.let("below", coalesce(z * error, unseen * (1.0 + gap)))
    above = sheet.let("above", coalesce(z * error, unseen * (1.0 - gap)))
    scale = from_auc(asked, lit(1.0)) - from_auc(asked, lit(0.0))
    low, high = (scale * clip(end, -1.0, 1.0) for end in (gap - below, gap + above))
    return low, high, z * gap / when(gap > 0.0, below, above)
