"""Which metrics a call asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from polconf.errors import UsageError
from polconf.metrics.record import Kind, Metric, Roles
from polconf.metrics.registry import BUILT_IN, Request, requests

Names: TypeAlias = "str | Iterable[str] | None"
DEFAULT_RATES = ("accuracy", "precision", "recall", "fpr", "f1")
DEFAULT_RANKING = ("roc_auc", "ks")


@dataclass(frozen=True)
class MetricSelection:
    asked: Sequence[Request]
    everything: bool = False
    """Asked for as "all", so that a metric which the data does not suit is null, not an error."""

    def of(self, *kinds: Kind) -> list[Request]:
        return [asked for asked in self.asked if asked.metric.kind in kinds]

    def without(self, unwanted: Sequence[Request]) -> MetricSelection:
        return replace(self, asked=[asked for asked in self.asked if asked not in unwanted])

    @property
    def roles(self) -> Roles:
        """What a row must have for all of them to use it."""
        return frozenset(role for asked in self.asked for role in asked.roles)


def select(
    names: Names, default: Sequence[str], why_unsupported: Callable[[Metric], str | None]
) -> MetricSelection:
    listed = names if names is None or isinstance(names, str) else list(names)
    if listed in ("all", ["all"]):
        whole = (m for m in BUILT_IN if m.parameter is None or m.parameter.optional)
        if possible := [metric.name for metric in whole if why_unsupported(metric) is None]:
            return MetricSelection(requests(possible), everything=True)
        listed = None
    asked = requests(default if listed is None else listed)
    for one in asked:
        if reason := why_unsupported(one.metric):
            raise UsageError(f"{one.column} {reason}")
    return MetricSelection(asked)
