"""What all sections of a report share: the predictions, their segments, and which can be named."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.intervals import Confidence
from polconf.analyses.metrics import metrics
from polconf.charts import text
from polconf.charts.parts import Result
from polconf.errors import DataError, UsageError, option
from polconf.metrics.record import Roles
from polconf.queries.query import Query
from polconf.report import provenance
from polconf.report.blocks import Cell
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import NAMED_LABELS
from polconf.tasks.segments import Key
from polconf.tasks.summary import Averaging
from polconf.tasks.windows import UNITS, Window

MOST_REPORTED_SEGMENTS = 10_000
UNNAMED = "(small segment)"
ALL_ROWS = pl.col("n") + pl.col("n_missing")
Values = tuple[Any, ...]
"""Those of the segment columns, which name one segment."""


def identity(values: Values) -> str:
    """As text, because NaN equals nothing."""
    return repr(tuple(values))


class ReportContext:
    def __init__(
        self, data: Predictions[Any], by: Sequence[Key], confidence: Confidence, hide_below: int
    ) -> None:
        self.task = task = data.task.limited_to(NAMED_LABELS)
        self.data = replace(data, task=task)
        self.binary = task if isinstance(task, BinaryTask) else None
        self.confidence, self.hide_below, self.asked_by = confidence, hide_below, by
        self.columns = [key.column for key in by]
        self.statements: dict[str, str] = {}
        self.omissions: list[str] = []
        self._unnamed = replace(data, task=task.of(provenance.unnamed(task.source)))

        self.sizes = Result.of(self.rows_with(task.roles, by), len(by))
        self.segment_count = self.sizes.frame.height if by else 0
        self.hidden: set[str] = set()
        """The segments too small to name."""
        self.rounded: set[str] = set()
        """The segment whose figures are rough, so that the totals give no hidden one away."""
        self.by = by if by and self._choose_segments() else []

    def _choose_segments(self) -> bool:
        """Finds those to hide, and says whether any are left to compare."""
        if self.segment_count > MOST_REPORTED_SEGMENTS:
            self.omissions.append(
                f"Metrics by segment: {self.segment_title} makes {self.segment_count:,} "
                f"segments, and a report compares at most {MOST_REPORTED_SEGMENTS:,}."
            )
        ranked = self.sizes.frame.sort(ALL_ROWS, maintain_order=True)
        small = ranked.filter(self.hide_below > ALL_ROWS)
        self.hidden = {*map(identity, small.select(self.sizes.keys).rows())}
        if self.segment_count > MOST_REPORTED_SEGMENTS:
            return False
        if small.height:
            self.omissions.append(
                f"{text.counted(small.height, 'segment')} of under {self.hide_below:,} rows, "
                f"which could identify someone. Totals include them. See {option('hide_below')}."
            )
        exposed = small.height == 1 or 0 < small.select(ALL_ROWS.sum()).item() < self.hide_below
        if exposed and small.height < ranked.height:
            values = ranked.select(self.sizes.keys).row(small.height)
            self.rounded = {identity(values)}
            self.omissions.append(
                f"The exact figures of {self.in_words(values)}, the next smallest. With them, the "
                "totals would give the hidden rows away. Its rates are rounded, and marked ≈."
            )
        return small.height < ranked.height

    # Running queries.

    def run(self, call: str, make: Callable[[Predictions[Any]], Query]) -> pl.DataFrame:
        """Collects a query, and keeps its SQL under the call that would make it."""
        frame = make(self.data).collect()
        self.keep_sql(call, make)
        return frame

    def keep_sql(self, call: str, make: Callable[[Predictions[Any]], Query]) -> bool:
        with suppress(UsageError):
            self.statements[call] = make(self._unnamed).sql()
        return call in self.statements

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A part that is refused, as one past a limit is, is left out with the reason."""
        try:
            yield
        except UsageError as refusal:
            self.omissions.append(f"{part}: {refusal}")

    def rows_with(self, roles: Roles, by: Sequence[Key] = ()) -> pl.DataFrame:
        return self.run(provenance.call("sizes", by=by), lambda data: data.sizes(roles, by))

    def estimates(self, names: Sequence[str], *, per_class: bool = False) -> pl.DataFrame:
        """Of all rows. With intervals, unless the data is past what they can be resampled for."""
        make = self.keep_metrics_sql(names, [], per_class=per_class)
        with self.optional("Some intervals"):
            return make(self.data, self.confidence).collect()
        return make(self.data, None).collect()

    def keep_metrics_sql(
        self, names: Sequence[str], by: Sequence[Key], *, per_class: bool = False
    ) -> Callable[[Predictions[Any], Confidence | None], Query]:
        """Intervals by resampling have no SQL, but the values within them do."""

        def make(data: Predictions[Any], confidence: Confidence | None) -> Query:
            return metrics(data, names, data.segments(by), Averaging(per_class), confidence)

        method = "per_class" if per_class else "metrics"
        with_ci = provenance.call(method, names, by=by, ci=self.confidence.level)
        if not self.keep_sql(with_ci, lambda data: make(data, self.confidence)):
            self.keep_sql(provenance.call(method, names, by=by), lambda data: make(data, None))
        return make

    # What the predictions allow.

    def allows(self, name: str, *, per_class: bool = False) -> bool:
        try:
            (asked,) = self.task.select([name], per_class=per_class).asked
        except UsageError:
            return False
        return "pred" not in asked.roles or self.has_predictions

    def _unless_refused(self, names: Sequence[str]) -> dict[str, Any] | None:
        def make(data: Predictions[Any]) -> Query:
            return metrics(data, names, data.segments(None), Averaging())

        try:
            return self.run(provenance.call("metrics", names), make).row(0, named=True)
        except DataError:
            # Any fault but the range of the scores stops the report's other queries.
            return None

    @cached_property
    def losses(self) -> dict[str, Any] | None:
        """None unless the scores are probabilities."""
        names = [name for name in ("ece", "brier", "log_loss", "oe_ratio") if self.allows(name)]
        if "ece" not in names:
            return None
        found = self._unless_refused(names)
        if found is None:
            self.omissions.append("Calibration: the scores are not probabilities.")
        return found

    @cached_property
    def has_predictions(self) -> bool:
        task = self.task
        known = bool(task.can_predict)
        assumed = task.threshold is not None and task.settings["threshold"] is None
        if assumed and task.score_is is None:
            # Either is refused where the scores leave [0, 1], and so have no default threshold.
            found = self.losses if self.allows("ece") else self._unless_refused(["selection_rate"])
            known = found is not None
        if not known:
            self.omissions.append("Rates, the matrix and fairness: they need a threshold.")
        return known

    @property
    def threshold(self) -> float | None:
        """Where it is a threshold that decides the predictions."""
        return self.task.threshold if self.has_predictions else None

    @property
    def level(self) -> str:
        return f"{self.confidence.level * 100:g}%"

    # Naming segments.

    @property
    def segment_title(self) -> str:
        return " and ".join(
            f"{UNITS[key.every]} of {text.label(key.column)}"
            if isinstance(key, Window)
            else text.label(key.column)
            for key in self.asked_by
        )

    def exact(self, frame: pl.DataFrame) -> Result:
        """A result by segment, with only those whose figures may be shown as they are."""
        result = Result.of(frame, len(self.by))
        if not self.by or not self.hidden:
            return result
        sizes, withheld = self.sizes.frame.select(self.sizes.keys), self.hidden | self.rounded
        left_out = sizes.filter([identity(values) in withheld for values in sizes.rows()])
        kept = result.frame.join(
            left_out, result.keys, "anti", nulls_equal=True, maintain_order="left"
        )
        return replace(result, frame=kept)

    def name(self, values: Values) -> str:
        """For under a heading that names the segment columns."""
        return UNNAMED if identity(values) in self.hidden else text.joined(values)

    def in_words(self, values: Values, columns: Sequence[str] | None = None) -> str:
        """For a sentence, where a bare 3 or true would say nothing."""
        columns = self.columns if columns is None else columns
        if list(columns) == self.columns and identity(values) in self.hidden:
            return "a small segment"
        units = {key.column: UNITS[key.every] for key in self.asked_by if isinstance(key, Window)}

        def part(column: str, value: object) -> str:
            if value is None:
                return f"rows with no {text.label(column)}"
            if column in units:
                return f"the {units[column]} of {text.label(value)}"
            return f"{text.label(column)} “{text.label(value)}”"

        return " with ".join(map(part, columns, values))

    def cell(self, row: Mapping[str, Any], column: str, rows: int, *segments: Values) -> Cell:
        """An estimate that speaks of these segments, and rests on so many rows."""
        involved = {*map(identity, segments)}
        if row[column] is None or not involved & (self.hidden | self.rounded):
            return Cell.estimate(row, column)
        # So rough that one row more or less seldom shows.
        decimals = min(math.floor(math.log10(max(rows, 1) / 3)), 2)
        if involved & self.hidden or decimals < 1 or not math.isfinite(row[column]):
            return Cell("withheld")
        return Cell(f"≈{text.fixed(row[column], decimals)}")
