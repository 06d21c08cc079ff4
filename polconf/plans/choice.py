"""Which metrics a call asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from polconf.errors import UsageError
from polconf.ir.plan import Fault, Output, Plan, double, integer
from polconf.ir.steps import Step
from polconf.ir.terms import col
from polconf.metrics.record import Kind, Metric
from polconf.metrics.registry import BUILT_IN, Request, requests
from polconf.plans.segments import Segments
from polconf.plans.tasks.task import Task

Names: TypeAlias = "str | Iterable[str] | Choice | None"
# Why a metric does not apply, or None if it does.
Objection = Callable[[Metric], str | None]

DEFAULT_RATES = ("accuracy", "precision", "recall", "fpr", "f1")
DEFAULT_RANKING = ("roc_auc", "ks")


@dataclass(frozen=True)
class Choice:
    asked: Sequence[Request]
    everything: bool = False
    """Asked for as "all", so that a metric which the data does not suit is null, not an error."""

    def of(self, *kinds: Kind) -> list[Request]:
        return [asked for asked in self.asked if asked.metric.kind in kinds]

    def outputs(self, task: Task) -> list[Output]:
        return [
            (task.mass_output if asked.metric.kind == "count" else double)(
                asked.column, col(asked.slot)
            )
            for asked in self.asked
        ]

    def plan(self, task: Task, step: Step, segments: Segments, faults: Sequence[Fault]) -> Plan:
        """The plan of `metrics`, from a step with a row for each segment."""
        outputs = [*map(integer, task.sizes), *self.outputs(task)]
        return Plan(step, segments.outputs, outputs, segments.order, faults)


def choose(names: Names, default: Sequence[str], objection: Objection) -> Choice:
    if isinstance(names, Choice):
        return names
    listed = names if names is None or isinstance(names, str) else list(names)
    if listed in ("all", ["all"]):
        whole = (m for m in BUILT_IN if m.parameter is None or m.parameter.optional)
        return Choice(requests(m.name for m in whole if objection(m) is None), everything=True)
    asked = requests(default if listed is None else listed)
    for one in asked:
        if reason := objection(one.metric):
            raise UsageError(f"{one.column} {reason}")
    return Choice(asked)


def choose_rates(names: Names, what: str) -> Choice:
    def objection(metric: Metric) -> str | None:
        if metric.kind in ("count", "rate"):
            return None
        return f"does not depend on a threshold, and {what} takes only rates. Ask metrics() for it."

    return choose(names, DEFAULT_RATES, objection)
