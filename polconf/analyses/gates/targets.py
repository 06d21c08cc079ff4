"""What a gate's rule can be about, and how many rows stand behind each metric."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal

from polconf.analyses.audit.findings import KINDS
from polconf.analyses.fairness import CRITERIA
from polconf.errors import UsageError, unknown
from polconf.ir.terms import Term
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import BUILT_IN, Request, request
from polconf.metrics.rules import range_of

Family = Literal["metric", "audit", "disparity", "fairness", "drift", "change"]

SIZES = ("n", "n_missing")
AUDIT_TOTALS = ("label_coverage", "audit_errors", "audit_findings")
DRIFT = tuple(f"{of}_{measure}" for of in ("score", "pred") for measure in ("psi", "ks", "js"))
_GAPS, _ENDS = ("difference", "ratio"), ("low", "high")
_ENDINGS = ("", *(f"_{word}" for word in (*_ENDS, *_GAPS, "gap", "change", "drop")))
_FAIRNESS = {f"{criterion}_{gap}": criterion for criterion in CRITERIA for gap in _GAPS}
_AUDIT = (*AUDIT_TOTALS, *KINDS, *(f"{name}_share" for name in KINDS))


@dataclass(frozen=True)
class Subject:
    family: Family
    column: str
    """Its column in the result of the family's query."""
    metrics: tuple[str, ...] = ()
    """The metrics that it is made from, as they are asked for."""
    interval: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        name = self.column
        if self.family == "fairness" or name.endswith(("_share", "_coverage", "_ks", "_js")):
            return 0.0, 1.0
        if not self.metrics:
            return 0.0, inf
        low, high = range_of(self.metrics[0])
        if self.family == "metric":
            return low, high
        return (-inf, inf) if name.startswith("ratio") else (low - high, high - low)


def _metric(text: str) -> Request | None:
    try:
        return request(text)
    except UsageError:
        if text.endswith(")"):
            raise
        return None


def subject(text: str) -> Subject:
    name = text.replace(" ", "").lower()
    if name in SIZES:
        return Subject("metric", name)
    if name in _AUDIT:
        return Subject("audit", name)
    if name in DRIFT:
        return Subject("drift", name)
    if asked := _metric(name):
        return Subject("metric", asked.column, (name,))
    stem, _, ending = name.rpartition("_")
    if ending in ("change", "drop") and _metric(stem):
        return Subject("change", ending, (stem,))
    if ending == "gap" and _metric(stem):
        return Subject("disparity", ending, (stem,))
    interval = ending in _ENDS
    stem, end = (stem, f"_{ending}") if interval else (name, "")
    if stem in _FAIRNESS:
        return Subject("fairness", name, CRITERIA[_FAIRNESS[stem]], interval)
    if (asked := _metric(stem)) and asked.metric.kind != "count":
        return Subject("metric", asked.column + end, (stem,), interval)
    base, _, gap = stem.rpartition("_")
    if gap in _GAPS and _metric(base):
        return Subject("disparity", gap + end, (base,), interval)
    metrics = (metric.example + ending for ending in _ENDINGS for metric in BUILT_IN)
    raise unknown("subject for a rule", text, [*metrics, *SIZES, *_AUDIT, *DRIFT, *_FAIRNESS])


def denominators(asked: Request) -> list[frozenset[str]]:
    """The sets of confusion cells that a metric of one class divides by: recall's is {tp, fn}."""
    everything = [frozenset(COUNTS)]
    if asked.metric.kind == "rate":
        divisors = (part.args[1] for part in asked.term.walk() if part.op == "div")
        found = {frozenset(f.columns()) for divisor in divisors for f in _factors(divisor)}
        return [cells for cells in found if cells] or everything
    if asked.metric.kind == "ranking":
        classes = {"positives": ("tp", "fn"), "negatives": ("fp", "tn")}
        return [frozenset(cells) for name, cells in classes.items() if name in asked.term.columns()]
    return everything


def _factors(term: Term) -> Iterator[Term]:
    if term.op in ("mul", "sqrt"):
        for part in term.args:
            yield from _factors(part)
    else:
        yield term


def require_free_name(name: str) -> None:
    """A rate called `recall_low` would change a rule's meaning, as would `x` beside `x_low`."""
    try:
        meant = subject(name)
    except UsageError:
        meant = None
    taken = meant is not None and meant.metrics != (name,)
    if taken or any(_metric(name + ending) for ending in _ENDINGS[1:]):
        raise UsageError(f"A rule could not tell the rate {name!r} from something else. Rename it.")
