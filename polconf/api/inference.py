"""What every evaluation offers to say how sure a figure is.

Each method imports its plan on first use, which keeps `import polconf` quick.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from polconf.api.evaluation import Evaluation, TaskT, checked_average, checked_zero_division
from polconf.errors import UsageError
from polconf.ir.plan import Plan
from polconf.ir.steps import Step
from polconf.metrics.averages import Average
from polconf.plans.choice import Names
from polconf.plans.columns import MOST_LABELS
from polconf.plans.inference.confidence import Confidence, Resampling
from polconf.plans.inference.estimates import Estimates, estimate
from polconf.plans.inference.subject import Subject
from polconf.plans.segments import By, Segments
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.multilabel import MultilabelTask
from polconf.queries.query import Query
from polconf.queries.resampled import Resampled

if TYPE_CHECKING:
    from polconf.plans.inference.disparity import Against

_BINARY_DISPARITIES = ("selection_rate", "recall", "fpr", "precision")


class Inference(Evaluation[TaskT]):
    def disparity(
        self,
        names: Names = None,
        *,
        by: By,
        reference: object = None,
        against: Against | None = None,
        within: By = None,
        min_n: int = 0,
        average: Average = "macro",
        zero_division: float | None = None,
        ci: float = 0.95,
        **resampling: Unpack[Resampling],
    ) -> Query:
        """A row for each segment and metric: its `difference` and `ratio` to a reference.

        Args:
            reference: The segment to compare with: a value, or a tuple for several columns.
            against: Without `reference`: the `"largest"` segment, which is the default, the
                `"best"` one by each metric, or the `"rest"`, which is everyone else.
            within: Columns within whose segments the comparisons are made.
            min_n: A segment with fewer rows keeps its value, but is compared with nothing.
            average: For several classes, as in `metrics`; so is `zero_division`.
        """
        from polconf.plans.inference.disparity import Disparity, Groups

        subject = self._subject(average, zero_division)
        if names is None:
            names = [subject.headline] if subject.is_averaged else _BINARY_DISPARITIES
        groups = Groups.of(self.task.source, by, within, min_n)
        found = Disparity(subject, names, groups, Confidence.of(ci, resampling), reference, against)
        return self._from_estimates("disparity", found.estimates, found.plan)

    def fairness(self, *, by: By, within: By = None, min_n: int = 0, ci: float = 0.95) -> Query:
        """One row, or one for each class: the widest gap between segments by four criteria.

        Demographic parity compares selection rates, equal opportunity recall, equalized odds
        recall and fpr, and predictive parity precision. A segment whose rate is undefined, or
        that has fewer than `min_n` rows, is counted in `<criterion>_left_out`.
        """
        from polconf.plans.inference.disparity import Groups
        from polconf.plans.inference.fairness import fairness

        subject = Subject(self.task.limited_to(MOST_LABELS), not isinstance(self.task, BinaryTask))
        groups = Groups.of(self.task.source, by, within, min_n)
        return self._query("fairness", fairness(subject, groups, Confidence(ci)))

    def compare(
        self,
        names: Names = None,
        *,
        score: str | None = None,
        pred: str | None = None,
        scores: Mapping[Any, str] | None = None,
        threshold: float | None = None,
        by: By = None,
        average: Average = "macro",
        zero_division: float | None = None,
        ci: float = 0.95,
        **resampling: Unpack[Resampling],
    ) -> Query:
        """A row for each segment and metric: this model less another on the same rows.

        `score`, `pred` and `scores` name the other model's columns, and its `threshold` defaults
        to this model's. The test is paired: DeLong's for roc_auc and gini, McNemar's for accuracy
        and error rate, and the bootstrap for the rest.
        """
        from polconf.plans.inference.compare import Comparison, other_task
        from polconf.plans.inference.disparity import MOST_COMPARED_SEGMENTS

        model = {"score": score, "pred": pred, "scores": scores, "threshold": threshold}
        subject, other = self._subject(average, zero_division), other_task(self.task, model)
        segments = Segments(self.task.source, by, most=MOST_COMPARED_SEGMENTS)
        found = Comparison(subject, other, names, segments, Confidence.of(ci, resampling))
        if not found.resampled:
            return self._query("compare", found.plan(found.sums.step))

        def fill(rows: pl.DataFrame) -> pl.DataFrame:
            from polconf.stats.intervals import fill_comparison

            return fill_comparison(found, self.engine, rows)

        return Resampled("compare", found.sums, fill, found.plan, self.engine, found.resampled)

    def slices(
        self,
        features: By,
        metric: str = "error_rate",
        *,
        depth: int = 2,
        min_n: int = 30,
        by: By = None,
        bins: int = 5,
        fdr: float = 0.05,
        k: int = 20,
        ci: float = 0.95,
    ) -> Query:
        """The values of the features, and their intersections, where a rate is worst.

        Args:
            depth: How many features one slice may combine.
            min_n: The fewest rows in a slice.
            bins: Into how many bins of about equal size a numeric feature is cut.
            fdr: The share of false discoveries to allow.
            k: How many slices to report for each segment, worst first.
        """
        from polconf.plans.inference.slices import MOST_SLICES
        from polconf.queries.slices import Settings, Slices

        if isinstance(self.task, MultilabelTask):
            raise UsageError("slices is for one label in each row. Evaluate a label as binary.")
        settings = Settings(depth, min_n, bins, fdr, k)
        segments = Segments(self.task.source, by, most=MOST_SLICES)
        return Slices(self.task, self.engine, features, metric, segments, settings, Confidence(ci))

    def _subject(
        self,
        average: Average = "macro",
        zero_division: float | None = None,
        *,
        per_class: bool = False,
    ) -> Subject:
        if average is None:
            raise UsageError("average=None would give a value for each class. Use per_class().")
        fill = checked_zero_division(zero_division)
        subject = Subject(self.task, per_class, checked_average(average), fill)
        if not (per_class or subject.is_averaged) and (average, fill) != ("macro", None):
            raise UsageError("average and zero_division are for several classes. Drop them.")
        return subject

    def _measure(
        self,
        subject: Subject,
        names: Names,
        segments: Segments,
        ci: float | None,
        ci_for: Names,
        resampling: Resampling,
    ) -> Query:
        method = "per_class" if subject.per_class else "metrics"
        if ci is None:
            Confidence.of(0.95, resampling)
            if given := [*resampling, *["ci_for"] * (ci_for is not None)]:
                raise UsageError(f"{given[0]} is for intervals. Add ci=0.95.")
            return self._query(method, subject.plan(names, segments))
        estimates = estimate(subject, names, segments, Confidence.of(ci, resampling), ci_for)
        return self._from_estimates(method, estimates, estimates.shown)

    def _from_estimates(
        self, method: str, estimates: Estimates, after: Callable[[Step], Plan]
    ) -> Query:
        if not estimates.resampled:
            return self._query(method, after(estimates.plan.step))

        def fill(rows: pl.DataFrame) -> pl.DataFrame:
            from polconf.stats.intervals import fill_estimates

            return fill_estimates(estimates, self.engine, rows)

        return Resampled(method, estimates.plan, fill, after, self.engine, estimates.resampled)
