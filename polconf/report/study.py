"""The evaluation behind a page: runs its queries, keeps their SQL, and names its segments."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.intervals import Confidence
from polconf.charts import text
from polconf.charts.parts import Result
from polconf.engines.base import Engine
from polconf.engines.on_polars import LOCAL
from polconf.errors import DataError, UsageError
from polconf.report import provenance
from polconf.sources import open_source
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import NAMED_LABELS
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import By, Segments, as_keys
from polconf.tasks.windows import UNITS, Window

MOST_REPORTED_SEGMENTS = 10_000
UNNAMED = "(small segment)"
_OF_CELLS = ("matrix", "per_class", "fairness", "disparity")
_CELL = ("truth", "pred", "count")


class Evaluation(Protocol):
    """Its queries are called by name."""

    predictions: Any

    @property
    def task(self) -> Any: ...

    @property
    def engine(self) -> Engine: ...


class Study:
    def __init__(self, evaluation: Evaluation, by: By, ci: float, hide_below: int) -> None:
        evaluation = copy.copy(evaluation)
        evaluation.predictions = replace(
            evaluation.predictions, task=evaluation.task.limited_to(NAMED_LABELS)
        )
        self.evaluation, self.ci, self.hide_below = evaluation, Confidence(ci).level, hide_below
        self.task: BinaryTask | MulticlassTask = evaluation.task
        self.asked_by = as_keys(by)
        self.statements: dict[str, str] = {}
        self.omissions: list[str] = []
        self._unnamed = copy.copy(evaluation)
        self._unnamed.predictions = replace(evaluation.predictions, task=copy.copy(self.task))
        self._unnamed.task.source = provenance.unnamed(self.task.source)

        self.sizes = Result.of(self.run("sizes", by=self.asked_by), len(self.asked_by))
        self.n, self.n_missing = (int(self.sizes.frame[name].sum()) for name in ("n", "n_missing"))
        self.segment_count = self.sizes.frame.height if self.asked_by else 0
        too_small = pl.when(pl.col("n") > 0).then("n").otherwise("n_missing") < hide_below
        self._hidden = self.sizes.frame.filter(too_small & bool(self.asked_by))
        self.by = self.asked_by if self._can_segment() else []

    def _can_segment(self) -> bool:
        if self.segment_count > MOST_REPORTED_SEGMENTS:
            self.omissions.append(
                f"Metrics by segment: {self.segment_title} makes {self.segment_count:,} "
                f"segments, and a report compares at most {MOST_REPORTED_SEGMENTS:,}."
            )
            return False
        if self._hidden.height:
            self.omissions.append(
                f"The names of {text.counted(self._hidden.height, 'segment')} of under "
                f"{self.hide_below:,} rows, which could identify someone. Totals include them."
            )
        return self._hidden.height < self.segment_count

    @property
    def segments(self) -> Segments:
        return Segments(self.task.source, self.by)

    @property
    def segment_title(self) -> str:
        return " and ".join(
            (f"{UNITS[key.every]} of " if isinstance(key, Window) else "") + text.label(key.column)
            for key in self.asked_by
        )

    @property
    def level(self) -> str:
        return f"{self.ci * 100:g}%"

    def run(self, method: str, *names: Any, **options: Any) -> pl.DataFrame:
        evaluation, given = self.evaluation, options
        if method in _OF_CELLS and self._cells is not None:
            evaluation = self._cells
            given = options | ({"by": self.sizes.by} if "by" in options else {})
        frame: pl.DataFrame = getattr(evaluation, method)(*names, **given).collect()
        self._keep_sql(method, names, options)
        return frame

    @cached_property
    def _cells(self) -> Evaluation | None:
        """The segments' confusion counts as an evaluation, so that several queries share a scan."""
        task = self.task
        # Intervals for weights need the weights' squares, which the counts do not hold.
        if not isinstance(task, BinaryTask) or task.weighted or {*_CELL} & {*self.sizes.by}:
            return None
        source = open_source(self.run("confusion", by=self.by))
        counted = copy.copy(self.evaluation)
        cells = BinaryTask(
            source, truth="truth", pred="pred", count="count", positive=task.two_labels.positive
        )
        counted.predictions = Predictions(cells, LOCAL)
        return counted

    def _keep_sql(self, method: str, names: Sequence[Any], options: Mapping[str, Any]) -> None:
        """Intervals by resampling have no SQL, but the values within them do."""
        for kept in (options, {name: value for name, value in options.items() if name != "ci"}):
            try:
                sql = getattr(self._unnamed, method)(*names, **kept).sql()
            except UsageError:
                continue
            self.statements[provenance.call(method, names, kept)] = sql
            return

    def estimates(self, method: str, names: str | Sequence[str], **options: Any) -> pl.DataFrame:
        """With intervals, unless the data is past what they can be resampled for."""
        try:
            return self.run(method, names, ci=self.ci, **options)
        except UsageError as refusal:
            frame = self.run(method, names, **options)
            self.omissions.append(f"Some intervals: {refusal}")
            return frame

    @cached_property
    def has_scores(self) -> bool:
        return self.task.has_scores if isinstance(self.task, BinaryTask) else bool(self.task.scores)

    @cached_property
    def losses(self) -> dict[str, Any] | None:
        """None unless the scores are probabilities."""
        if not self.has_scores or (
            isinstance(self.task, BinaryTask) and not self.task.has_probabilities
        ):
            return None
        try:
            return self.run("metrics", ["ece", "brier", "log_loss"]).row(0, named=True)
        except DataError:
            # Any other fault of the data has already stopped `sizes`.
            self.omissions.append("Calibration: the scores are not probabilities.")
            return None

    @cached_property
    def has_predictions(self) -> bool:
        task = self.task
        if (
            isinstance(task, MulticlassTask)
            or task.has_pred
            or task.settings["threshold"] is not None
        ):
            return True
        if self.losses is None:
            self.omissions.append("Rates, the matrix and fairness: they need a threshold.")
        return self.losses is not None

    @property
    def threshold(self) -> float | None:
        """Where it is a threshold that decides the predictions."""
        task = self.task
        if isinstance(task, MulticlassTask) or task.has_pred or not self.has_predictions:
            return None
        return task.threshold

    def named(self, frame: pl.DataFrame) -> Result:
        """A result by segment, without the segments that are too small to name."""
        result = Result.of(frame, len(self.by))
        if not self._hidden.height or not self.by:
            return result
        kept = result.frame.join(
            self._hidden, result.keys, "anti", nulls_equal=True, maintain_order="left"
        )
        return Result(kept, result.by)

    def segment_name(self, row: Mapping[str, object], keys: Sequence[str]) -> str:
        """For where no heading names the columns: a bare 3 or true would say nothing."""
        if repr(tuple(row[key] for key in keys)) in self._hidden_values:
            return UNNAMED
        return " · ".join(
            f"{text.label(key)} " * isinstance(row[key], int | float) + text.label(row[key])
            for key in keys
        )

    @cached_property
    def _hidden_values(self) -> set[str]:
        """As text, because NaN equals nothing."""
        return set(map(repr, self._hidden.select(self.sizes.keys).rows()))
