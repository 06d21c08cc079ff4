"""Evaluation of a classifier with two classes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, Unpack

from polconf.api.inference import Inference
from polconf.api.opening import Options, open_with_engine
from polconf.plans import confusion, curves, score_bins
from polconf.plans import thresholds as threshold_plans
from polconf.plans.choice import Names
from polconf.plans.confusion import Normalize
from polconf.plans.inference.confidence import Resampling
from polconf.plans.segments import By
from polconf.plans.tasks.binary import BinaryTask
from polconf.queries.query import Curve, Query


def binary(
    source: Any,
    *,
    truth: str | None = None,
    pred: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    positive: object = None,
    higher_is: Literal["positive", "negative"] = "positive",
    weight: str | None = None,
    count: str | None = None,
    **options: Unpack[Options],
) -> Binary:
    """Describes a table of binary predictions. No row is read yet.

    Args:
        source: A path, glob, folder, URL or list of them; a Polars, pandas or Arrow frame or
            dataset; a dict of arrays; a DuckDB relation; or `pcf.table(...)`.
        truth: The column of true labels. Only `drift` and `audit` work without it.
        pred: The column of predicted labels. Rates use it where it is given.
        score: The column of scores. Without `pred`, `score >= threshold` predicts positive.
        threshold: Defaults to 0.5, and only for scores in [0, 1].
        positive: The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.
        higher_is: "negative" for scorecard points, where `score <= threshold` is positive.
        weight: A column of sampling weights.
        count: A column that says how many rows each row stands for.
        options: `engine`, `memory_limit` and how to read the source: see `Options`.
    """
    opened, engine = open_with_engine(source, options)
    task = BinaryTask(
        opened,
        truth=truth,
        pred=pred,
        score=score,
        threshold=threshold,
        positive=positive,
        higher_is=higher_is,
        weight=weight,
        count=count,
    )
    return Binary(task, engine)


class Binary(Inference[BinaryTask]):
    """Made by `pcf.binary`. Each method returns a lazy query; `by` names the segment columns."""

    def metrics(
        self,
        names: Names = None,
        *,
        by: By = None,
        totals: bool = False,
        ci: float | None = None,
        ci_for: Names = None,
        **resampling: Unpack[Resampling],
    ) -> Query:
        """A row for each segment: `n`, `n_missing` and the metrics of the positive class.

        `totals` adds a row for the whole table and one for each value of each segment column,
        told apart by the column `scope`.
        `ci=0.95` adds `<metric>_low` and `<metric>_high`, for all metrics or those in `ci_for`.
        """
        subject, segments = self._subject(), self._segments(by, totals=totals)
        return self._measure(subject, names, segments, ci, ci_for, resampling)

    def per_class(
        self,
        names: Names = None,
        *,
        by: By = None,
        zero_division: float | None = None,
        ci: float | None = None,
        ci_for: Names = None,
        **resampling: Unpack[Resampling],
    ) -> Query:
        """A row for each segment and class, negative first, with that class as the positive."""
        subject = self._subject(zero_division=zero_division, per_class=True)
        return self._measure(subject, names, self._segments(by), ci, ci_for, resampling)

    def confusion(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """A row for each non-empty cell. Missing rows are cells with a null label."""
        return self._query(
            "confusion", confusion.confusion(self.task, self._segments(by), normalize)
        )

    def matrix(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """`[[tn, fp], [fn, tp]]` for each segment, in `pred_negative` and `pred_positive`."""
        return self._query(
            "matrix", confusion.binary_matrix(self.task, self._segments(by), normalize)
        )

    def top_confusions(self, k: int = 10, *, by: By = None) -> Query:
        """The `k` commonest mistakes of each segment, by weight where there is one."""
        return self._query(
            "top_confusions", confusion.top_confusions(self.task, self._segments(by), k)
        )

    def curve(
        self,
        kind: Literal["roc", "pr", "det", "ks"] = "roc",
        *,
        by: By = None,
        max_points: int | None = None,
    ) -> Query:
        """A row for each distinct score from the strictest, after a start with a null threshold.

        `max_points` thins each segment's curve, and keeps its ends and its KS point.
        """
        plan = partial(curves.curve, self.task, kind, self._segments(by))
        return Curve(f"{kind} curve", plan, self.engine, max_points)

    def at_thresholds(
        self, thresholds: Iterable[float], names: Names = None, *, by: By = None
    ) -> Query:
        """Rates at each threshold, from one scan and with no sort."""
        plan = threshold_plans.at_thresholds(self.task, thresholds, names, self._segments(by))
        return self._query("at_thresholds", plan)

    def best_threshold(
        self,
        maximize: str | None = None,
        *,
        minimize: str | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        subject_to: str | Iterable[str] = (),
        by: By = None,
    ) -> Query:
        """The threshold that best meets one goal, within rules such as `"fpr <= 0.05"`.

        Of equally good thresholds, the one with the fewest errors wins, then the strictest. It is
        infinite where flagging nobody is best, and null where no threshold meets the rules.
        """
        rules = [subject_to] if isinstance(subject_to, str) else list(subject_to or ())
        goal = threshold_plans.Goal(maximize, minimize, fp_cost, fn_cost, rules)
        return self._query(
            "best_threshold", threshold_plans.best_threshold(self.task, goal, self._segments(by))
        )

    def gains(self, bins: int = 10, *, by: By = None) -> Query:
        """The decile table, from the most positive scores. Tied scores stay in one bin."""
        return self._query("gains", score_bins.gains(self.task, self._segments(by), bins))

    def calibration(
        self, bins: int = 10, strategy: Literal["uniform", "quantile"] = "uniform", *, by: By = None
    ) -> Query:
        """Mean probability beside event rate, for each bin that holds a row."""
        return self._query(
            "calibration", score_bins.calibration(self.task, self._segments(by), bins, strategy)
        )
