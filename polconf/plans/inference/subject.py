"""What is measured: `metrics` or `per_class` of any task, behind one face."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

from polconf.ir.plan import Plan
from polconf.ir.terms import FALSE
from polconf.metrics.averages import Average
from polconf.plans import binary, multiclass, multilabel
from polconf.plans.choice import Choice, Names
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.multilabel import MultilabelTask
from polconf.plans.tasks.task import Task


@dataclass(frozen=True)
class Subject:
    task: Task
    per_class: bool = False
    average: Average = "macro"
    zero_division: float | None = None

    @property
    def is_averaged(self) -> bool:
        """Whether a row of the result speaks of all classes, and not of one against the rest."""
        return not self.per_class and not isinstance(self.task, BinaryTask)

    @property
    def headline(self) -> str:
        """The share of rows that are predicted right."""
        return "subset_accuracy" if isinstance(self.task, MultilabelTask) else "accuracy"

    def keys(self, segments: Segments) -> list[str]:
        """The columns that tell apart the rows of `plan`."""
        return [*segments.names, *["label"] * self.per_class]

    def choose(self, names: Names) -> Choice:
        if isinstance(self.task, BinaryTask):
            return binary.choose_metrics(self.task, names, per_class=self.per_class)
        if isinstance(self.task, MulticlassTask):
            return multiclass.choose_metrics(self.task, names, per_class=self.per_class)
        return multilabel.choose_metrics(names, per_class=self.per_class)

    def plan(self, names: Names, segments: Segments) -> Plan:
        task, fill = self.task, self.zero_division
        if isinstance(task, BinaryTask):
            if self.per_class:
                return binary.per_class(task, names, segments, fill)
            return binary.metrics(task, names, segments)
        if isinstance(task, MulticlassTask):
            if self.per_class:
                return multiclass.per_class(task, names, segments, fill)
            return multiclass.metrics(task, names, segments, self.average, fill)
        assert isinstance(task, MultilabelTask)
        if self.per_class:
            return multilabel.per_class(task, names, segments, fill)
        return multilabel.metrics(task, names, segments, self.average, fill)

    def with_squared_weights(self) -> Subject:
        """The same, but that its sums of weights are sums of their squares."""
        task = copy(self.task)
        mass = task.definitions["mass"]
        weight = mass / task.definitions["repeats"] if task.counted else mass
        task.definitions = task.definitions | {"mass": mass * weight}
        if isinstance(task, BinaryTask) and not task.can_predict:
            # The size of each class is then its count when nothing is predicted positive.
            task.threshold, task.definitions["flagged"] = 0.0, task.definitions["intact"] & FALSE
        return replace(self, task=task)
