"""The bootstrap: an engine reduces the rows to cells, and NumPy draws from those."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import (
    Estimates,
    always_resampled,
    error_of,
    interval_of,
    is_resampled,
)
from polconf.engines.base import Engine
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.errors import UsageError, listing, run_instead
from polconf.ir.plan import Plan
from polconf.ir.steps import Step, derive
from polconf.ir.terms import when
from polconf.metrics.registry import Request
from polconf.queries.query import Display, PlanQuery, Query, collect


class Resampled(PlanQuery):
    """A query with a pause: NumPy fills in the bootstrap's columns, and Polars does the rest.

    Its SQL has nulls where the bootstrap would have been.
    """

    def __init__(
        self,
        display: Display,
        before: Plan,
        fill: Callable[[pl.DataFrame], pl.DataFrame],
        after: Callable[[Step], Plan],
        engine: Engine,
        resampled: Sequence[Request],
        confidence: Confidence,
    ) -> None:
        unfilled = {
            column.value: when(is_resampled(asked).eq(0), column)
            for asked in resampled
            for column in (*interval_of(asked)[1:], error_of(asked))
        }
        super().__init__(display, after(derive(before.step, unfilled, "unresampled")), engine)
        self._before, self._fill, self._after = before, fill, after
        self._flags = [is_resampled(asked).value for asked in resampled]
        self._always = [one.column for one in resampled if always_resampled(one, confidence)]

    def collect(self) -> pl.DataFrame:
        rows = self.engine.run(self._before.step)
        self._raise_faults(rows, self._before)
        if any(rows[flag].max() for flag in self._flags):
            rows = self._fill(rows)
        return collect(self._after(scan_frame(rows)), LOCAL)

    def lazy(self) -> pl.LazyFrame:
        return Query.lazy(self)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        if self._always:
            raise UsageError(
                f"The bootstrap for {listing(self._always)} has no SQL form. {run_instead()}, or "
                "name only metrics whose intervals are linearised, such as f1 and roc_auc."
            )
        return super().sql(dialect, checks=checks)


def query_of(
    estimates: Estimates, engine: Engine, display: Display, after: Callable[[Step], Plan]
) -> PlanQuery:
    """The query for a plan that goes on from estimates, whether or not some are resampled."""
    if not estimates.resampled:
        return PlanQuery(display, after(estimates.plan.step), engine)

    def fill(rows: pl.DataFrame) -> pl.DataFrame:
        from polconf.analyses.bootstrap.fill import fill_estimates

        return fill_estimates(estimates, engine, rows)

    resampled, confidence = estimates.resampled, estimates.confidence
    return Resampled(display, estimates.plan, fill, after, engine, resampled, confidence)
