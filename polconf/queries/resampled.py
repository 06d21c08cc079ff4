"""A query that needs the bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polconf.engines.base import Engine
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.errors import UsageError, listing
from polconf.ir.plan import Plan
from polconf.ir.steps import Step
from polconf.metrics.registry import Request
from polconf.queries.query import PlanQuery, Query


class Resampled(PlanQuery):
    """A query with a pause: NumPy fills in the bootstrap's columns, and Polars does the rest."""

    def __init__(
        self,
        method: str,
        before: Plan,
        fill: Callable[[pl.DataFrame], pl.DataFrame],
        after: Callable[[Step], Plan],
        engine: Engine,
        resampled: Sequence[Request],
    ) -> None:
        super().__init__(method, after(before.step), engine)
        self._before, self._fill, self._after = before, fill, after
        self._resampled = [asked.column for asked in resampled]

    def collect(self) -> pl.DataFrame:
        rows = self.engine.run(self._before.step)
        self._raise_faults(rows, self._before)
        return PlanQuery(self.method, self._after(scan_frame(self._fill(rows))), LOCAL).collect()

    def lazy(self) -> pl.LazyFrame:
        return Query.lazy(self)

    def sql(self, dialect: str | None = None) -> str:
        raise UsageError(
            f"The bootstrap for {listing(self._resampled)} has no SQL form. Call collect(), or "
            "name only metrics with a closed form, such as accuracy, recall and roc_auc."
        )
