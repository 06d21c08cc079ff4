"""What every evaluation shares."""

from __future__ import annotations

from typing import Generic, TypeVar

from polconf.api.presenting import Presenting
from polconf.engines.base import Engine
from polconf.errors import require_choice
from polconf.ir.plan import Plan
from polconf.metrics.averages import AVERAGES, Average
from polconf.plans.columns import require_number
from polconf.plans.reduce import sizes
from polconf.plans.segments import By, Segments
from polconf.plans.tasks.task import Task
from polconf.queries.query import PlanQuery, Query

TaskT = TypeVar("TaskT", bound=Task)


class Evaluation(Presenting, Generic[TaskT]):
    """A source and the meaning of its columns. It holds no state, so threads may share one."""

    def __init__(self, task: TaskT, engine: Engine) -> None:
        self.task, self.engine = task, engine

    def sizes(self, *, by: By = None) -> Query:
        """A row for each segment: `n` rows used and `n_missing` rows left out."""
        return self._query("sizes", sizes(self.task, self._segments(by)))

    def _segments(self, by: By, *, totals: bool = False) -> Segments:
        return Segments(self.task.source, by, totals=totals)

    def _query(self, method: str, plan: Plan) -> Query:
        return PlanQuery(method, plan, self.engine)

    def __repr__(self) -> str:
        roles = ", ".join(
            f"{role.removeprefix('raw_')}={name!r}" for role, name in self.task.reads.items()
        )
        return f"<polconf {type(self).__name__}({roles}) on {self.engine.name}>"


def checked_average(average: Average) -> Average:
    require_choice("average", average, AVERAGES)
    return average


def checked_zero_division(value: float | None) -> float | None:
    return None if value is None else require_number("zero_division", value)
