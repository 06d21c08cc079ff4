"""A module or folder for each thing that can be asked of predictions: its plan, what finishes
that plan's result, and its chart."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from polconf.charts import dots
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.engines.base import Engine
from polconf.errors import Limit, UsageError
from polconf.ir.plan import Plan, integer
from polconf.metrics.record import Roles
from polconf.queries.query import Display, PlanQuery, Query
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import SEGMENTS, By, Segments
from polconf.tasks.task import Task

TaskT_co = TypeVar("TaskT_co", bound=Task, covariant=True)
_LACKS = {"truth": "label", "pred": "prediction", "score": "score", "weight": "weight"}


@dataclass(frozen=True)
class Predictions(Generic[TaskT_co]):
    """What every analysis starts from: a task, and the engine that runs its plans."""

    task: TaskT_co
    engine: Engine

    def segments(self, by: By, *, totals: bool = False, limit: Limit = SEGMENTS) -> Segments:
        return Segments(self.task.source, by, totals=totals, limit=limit)

    def display(
        self, method: str, segments: Segments, chart: Callable[[Result], Figure], roles: Roles
    ) -> Display:
        """For a result that uses the rows which have these roles."""
        return Display(
            method,
            segments.columns,
            chart,
            lambda: self._sizes(roles, segments.whole()),
            segments.overlap,
        )

    def require_apart(self, path: Path) -> None:
        """Refuses to write an output over one of the inputs."""
        files = map(Path, self.task.source.files)
        if path.exists() and any(file.exists() and path.samefile(file) for file in files):
            raise UsageError(f"{str(path)!r} is an input. Write the result to another file.")

    def query(self, display: Display, plan: Plan) -> PlanQuery:
        return PlanQuery(display, plan, self.engine)

    def sizes(self, roles: Roles, by: By = None) -> Query:
        """The rows that have these roles, and the others by the first thing that they lack."""
        return self._sizes(roles, self.segments(by))

    def _sizes(self, roles: Roles, segments: Segments) -> Query:
        task, lacking = self.task, self.task.reasons(roles)
        counts = task.sizes(roles) | {f"n_missing_{role}": task.n(lacking[role]) for role in _LACKS}
        step = reduce_rows(task, task.rows(segments), segments, counts)
        plan = Plan(step, segments.outputs, [*map(integer, counts)], segments.order, task.faults())
        return self.query(Display("sizes", segments.columns, _sizes_chart), plan)


def _sizes_chart(result: Result) -> Figure:
    return dots.values(
        Result(result.frame.select(*result.keys, "n", "n_missing"), result.by), "Rows"
    )


def rows_in_words(sizes: Mapping[str, Any]) -> str:
    """A row of `sizes`, such as "90 rows used, 10 left out: 7 with no label, 3 with no score"."""
    counts = {what: sizes.get(f"n_missing_{role}") for role, what in _LACKS.items()}
    reasons = ", ".join(f"{n:,} with no {what}" for what, n in counts.items() if n)
    left_out = f"{sizes['n_missing']:,} left out: {reasons}" if reasons else "none left out"
    return f"{sizes['n']:,} rows used, {left_out}"
