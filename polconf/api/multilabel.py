"""Evaluation of a classifier that gives each row a set of labels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

from polconf.api.inference import Inference
from polconf.api.opening import Options, open_with_engine
from polconf.metrics.averages import Average
from polconf.plans.choice import Names
from polconf.plans.inference.confidence import Resampling
from polconf.plans.segments import By
from polconf.plans.tasks.multilabel import MultilabelTask
from polconf.queries.query import Query


def multilabel(
    source: Any,
    *,
    truth: str,
    pred: str,
    labels: Iterable[object] | None = None,
    weight: str | None = None,
    count: str | None = None,
    **options: Unpack[Options],
) -> Multilabel:
    """Describes a table whose `truth` and `pred` are lists of labels. See `pcf.binary`.

    An empty list is a row with no labels. A null list, or one that holds a null, is missing.
    """
    opened, engine = open_with_engine(source, options)
    task = MultilabelTask(opened, truth=truth, pred=pred, labels=labels, weight=weight, count=count)
    return Multilabel(task, engine)


class Multilabel(Inference[MultilabelTask]):
    """Made by `pcf.multilabel`. Each method returns a lazy query."""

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
        """A row for each segment: rates averaged over labels, Hamming loss, subset accuracy.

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
        """A row for each segment and label: `label`, `support` and its counts or rates."""
        subject = self._subject(zero_division=zero_division, per_class=True)
        return self._measure(subject, names, self._segments(by), ci, ci_for, resampling)
