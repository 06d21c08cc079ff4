"""Evaluation of a classifier that gives each row one of several classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from polconf.api.inference import Inference
from polconf.api.opening import Options, open_with_engine
from polconf.metrics.averages import Average
from polconf.plans import confusion
from polconf.plans.choice import Names
from polconf.plans.confusion import Normalize
from polconf.plans.inference.confidence import Resampling
from polconf.plans.segments import By
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.queries.matrix import Matrix
from polconf.queries.query import Query


def multiclass(
    source: Any,
    *,
    truth: str | None = None,
    pred: str | None = None,
    scores: Mapping[Any, str] | None = None,
    labels: Iterable[object] | None = None,
    weight: str | None = None,
    count: str | None = None,
    **options: Unpack[Options],
) -> Multiclass:
    """Describes a table of multiclass predictions. Arguments are those of `pcf.binary`, and:

    Args:
        scores: Maps each label to its column of scores. Without `pred`, the highest score is the
            prediction, and a tie goes to the first class in order.
        labels: The classes in order; any other label is an error. Defaults to the categories of
            an Enum column, or else to the labels found, sorted.
    """
    opened, engine = open_with_engine(source, options)
    task = MulticlassTask(
        opened, truth=truth, pred=pred, scores=scores, labels=labels, weight=weight, count=count
    )
    return Multiclass(task, engine)


class Multiclass(Inference[MulticlassTask]):
    """Made by `pcf.multiclass`. Each method returns a lazy query."""

    def metrics(
        self,
        names: Names = None,
        *,
        by: By = None,
        totals: bool = False,
        average: Average = "macro",
        zero_division: float | None = None,
        ci: float | None = None,
        ci_for: Names = None,
        **resampling: Unpack[Resampling],
    ) -> Query:
        """A row for each segment: `n`, `n_missing` and the metrics.

        Accuracy, error rate, balanced accuracy, MCC and kappa take their multiclass forms; the
        other rates and the ranking metrics are averaged over the classes of the segment.
        `ci=0.95` adds `<metric>_low` and `<metric>_high`, for all metrics or those in `ci_for`.
        """
        subject, segments = self._subject(average, zero_division), self._segments(by, totals=totals)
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
        """A row for each segment and class: `label`, `support` and the class's metrics."""
        subject = self._subject(zero_division=zero_division, per_class=True)
        return self._measure(subject, names, self._segments(by), ci, ci_for, resampling)

    def confusion(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """A row for each non-empty cell. Missing rows are cells with a null label."""
        return self._query(
            "confusion", confusion.confusion(self.task, self._segments(by), normalize)
        )

    def matrix(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """A row for each segment and true class, and a column for each predicted class."""
        return Matrix(self.task, self.engine, self._segments(by), normalize)

    def top_confusions(self, k: int = 10, *, by: By = None) -> Query:
        """The `k` commonest mistakes of each segment, by weight where there is one."""
        return self._query(
            "top_confusions", confusion.top_confusions(self.task, self._segments(by), k)
        )
