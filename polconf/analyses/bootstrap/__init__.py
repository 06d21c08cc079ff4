"""The bootstrap: an engine reduces the rows to cells, and NumPy draws from those."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polconf.analyses.intervals.estimates import Estimates
from polconf.engines.base import Engine
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.errors import UsageError, listing
from polconf.ir.plan import Plan
from polconf.ir.steps import Step
from polconf.metrics.registry import Request
from polconf.queries.query import Display, PlanQuery, Query, collect


class Resampled(PlanQuery):
    """A query with a pause: NumPy fills in the bootstrap's columns, and Polars does the rest."""

    def __init__(
        self,
        display: Display,
        before: Plan,
        fill: Callable[[pl.DataFrame], pl.DataFrame],
        after: Callable[[Step], Plan],
        engine: Engine,
        resampled: Sequence[Request],
    ) -> None:
        super().__init__(display, after(before.step), engine)
        self._before, self._fill, self._after = before, fill, after
        self._resampled = [asked.column for asked in resampled]

    def collect(self) -> pl.DataFrame:
        rows = self.engine.run(self._before.step)
        self._raise_faults(rows, self._before)
        return collect(self._after(scan_frame(self._fill(rows))), LOCAL)

    def lazy(self) -> pl.LazyFrame:
        return Query.lazy(self)

    def sql(self, dialect: str | None = None) -> str:
        raise UsageError(
            f"The bootstrap for {listing(self._resampled)} has no SQL form. Call collect(), or "
            "name only metrics with a closed form, such as accuracy, recall and roc_auc."
        )


def query_of(
    estimates: Estimates, engine: Engine, display: Display, after: Callable[[Step], Plan]
) -> PlanQuery:
    """The query for a plan that goes on from estimates, whether or not some are resampled."""
    if not estimates.resampled:
        return PlanQuery(display, after(estimates.plan.step), engine)

    def fill(rows: pl.DataFrame) -> pl.DataFrame:
        from polconf.analyses.bootstrap.fill import fill_estimates

        return fill_estimates(estimates, engine, rows)

    return Resampled(display, estimates.plan, fill, after, engine, estimates.resampled)
