"""What a gate's rule can be about, and how many rows stand behind each metric."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal

from polconf.analyses.audit.findings import KINDS
from polconf.analyses.fairness import CRITERIA
from polconf.errors import UsageError, unknown
from polconf.ir.terms import Term
from polconf.metrics.record import ANSWERED, COUNTS, Roles
from polconf.metrics.registry import BUILT_IN, Request, known_elsewhere, request
from polconf.metrics.rules import FEATURE_DRIFT, Rule, range_of

Family = Literal["metric", "size", "audit", "disparity", "fairness", "drift", "change", "estimate"]

SIZES = ("n", "n_missing", "n_rows")
DRIFT = tuple(f"{of}_{measure}" for of in ("score", "pred") for measure in ("psi", "ks", "js"))
_COVERAGES = {"label_coverage": "missing_truth", "prediction_coverage": "unmatched_label"}
_GAPS, _ENDS, _CHANGES = ("difference", "ratio"), ("low", "high"), ("change", "drop", "rise")
_ENDINGS = ("", *(f"_{word}" for word in (*_ENDS, *_GAPS, "gap", *_CHANGES)))
_FAIRNESS = {f"{criterion}_{gap}": criterion for criterion in CRITERIA for gap in _GAPS}
_AUDIT_TOTALS = ("audit_errors", "audit_findings")
_AUDIT = (*_AUDIT_TOTALS, *_COVERAGES, *KINDS, *(f"{name}_share" for name in KINDS))
_ESTIMATED = "estimated_"
_OF_TRUTH = ("missing_truth", "one_class", "label_never_true", "audit_findings")
_ROWS_CALLED = {
    frozenset({"tp", "fn"}): "positive rows",
    frozenset({"fp", "tn"}): "negative rows",
    frozenset({"tp", "fp"}): "rows predicted positive",
    frozenset({"fn", "tn"}): "rows predicted negative",
    frozenset({"tp", "fp", "fn"}): "rows positive or predicted positive",
}


@dataclass(frozen=True)
class RuleTarget:
    """What the subject of a rule stands for."""

    family: Family
    column: str
    """Its column in the result of the family's query."""
    metrics: tuple[str, ...] = ()
    """The metrics that it is made from, as they are asked for."""
    interval: str = ""
    """`_low` or `_high`, for an end of an interval."""
    estimated: str = ""
    """The metric that it is an estimate of."""
    feature: str = ""
    """The column whose drift it is, as the rule spells it."""

    @property
    def bounds(self) -> tuple[float, float]:
        name = self.column
        if self.is_error:
            return 0.0, inf
        if self.family in ("metric", "estimate"):
            return range_of(self.estimated or self.metrics[0])
        if self.family == "fairness" or name.endswith(("_share", "_coverage", "_ks", "js")):
            return 0.0, 1.0
        if not self.metrics:
            return 0.0, inf
        low, high = range_of(self.metrics[0])
        return (-inf, inf) if name.startswith("ratio") else (low - high, high - low)

    @property
    def compares_segments(self) -> bool:
        return self.family in ("disparity", "fairness")

    @property
    def uses_baseline(self) -> bool:
        return self.family in ("drift", "change", "estimate")

    @property
    def is_error(self) -> bool:
        """Whether it is the bound on a metric's error in a saved summary."""
        return self.family == "metric" and self.column == request(self.metrics[0]).column + "_error"

    @property
    def finding(self) -> str:
        return _COVERAGES.get(self.column, self.column.removesuffix("_share"))

    @property
    def is_count(self) -> bool:
        """A count is exact however few rows there are."""
        if self.family == "metric":
            return request(self.metrics[0]).metric.kind == "count"
        return self.family == "size" or (self.family == "audit" and self.finding == self.column)

    def roles(self, given: Roles) -> Roles | None:
        """What it needs of a row, where these are `given`. None if it is about all rows alike."""
        if self.metrics:
            return frozenset().union(*(request(name).roles for name in self.metrics))
        if self.estimated:
            return request(self.estimated).roles - {"truth"} | {"score"}
        if self.feature:
            # A feature may well be null, which has a bin of its own.
            return frozenset()
        if self.family == "drift":
            return frozenset({"score"}) if self.column.startswith("score") else ANSWERED
        if self.family == "size":
            return None
        if self.column in _AUDIT_TOTALS or KINDS[self.finding].is_about_answers:
            return given - {"truth"}
        return None

    def needs_truth(self, given: Roles) -> bool:
        if self.family == "audit":
            return self.finding in _OF_TRUTH
        is_size = self.family == "size" and self.column != "n_rows"
        return "truth" in (given if is_size else self.roles(given) or ())

    @property
    def at_no_difference(self) -> float | None:
        """For a comparison: its value where both sides are alike."""
        if not (self.compares_segments or self.family in ("drift", "change")):
            return None
        if any(request(name).metric.kind == "count" for name in self.metrics):
            return None
        return 1.0 if "ratio" in self.column else 0.0

    def wants_high_metric(self, rule: Rule) -> bool:
        """Whether the rule is there to keep its metric from being low."""
        if self.is_error:
            return False
        if self.column in ("drop", "gap"):
            return "<" in rule.comparison
        return ">" in rule.comparison


def _metric(text: str) -> Request | None:
    try:
        return request(text)
    except UsageError:
        if text.endswith(")"):
            raise
        return None


def target_of(text: str) -> RuleTarget:
    if of_feature := re.fullmatch(FEATURE_DRIFT, text, re.IGNORECASE):
        return RuleTarget("drift", of_feature[1].lower(), feature=of_feature[2].strip())
    name = text.replace(" ", "").lower()
    if name in SIZES:
        return RuleTarget("size", name)
    if name in _AUDIT:
        return RuleTarget("audit", name)
    if name in DRIFT:
        return RuleTarget("drift", name)
    if asked := _metric(name):
        return RuleTarget("metric", asked.column, (name,))
    stem, _, ending = name.rpartition("_")
    if ending in _CHANGES and _metric(stem):
        return RuleTarget("change", ending, (stem,))
    if ending == "gap" and _metric(stem):
        return RuleTarget("disparity", ending, (stem,))
    if ending == "error" and (asked := _metric(stem)) and asked.metric.kind == "ranking":
        return RuleTarget("metric", f"{asked.column}_error", (stem,))
    stem, end = (stem, f"_{ending}") if ending in _ENDS else (name, "")
    if stem in _FAIRNESS:
        return RuleTarget("fairness", name, CRITERIA[_FAIRNESS[stem]], end)
    if (asked := _metric(stem)) and asked.metric.kind != "count":
        return RuleTarget("metric", asked.column + end, (stem,), end)
    if stem.startswith(_ESTIMATED) and (asked := _metric(stem.removeprefix(_ESTIMATED))):
        column = _ESTIMATED + asked.column + end
        return RuleTarget("estimate", column, interval=end, estimated=stem.removeprefix(_ESTIMATED))
    base, _, gap = stem.rpartition("_")
    if gap in _GAPS and _metric(base):
        return RuleTarget("disparity", gap + end, (base,), end)
    for ending in (*_ENDINGS[1:], ""):
        if name.endswith(ending) and (meant := known_elsewhere(name.removesuffix(ending))):
            raise UsageError(
                f"There is no subject for a rule {text!r}. Did you mean {meant + ending!r}?"
            )
    metrics = (metric.example + ending for ending in _ENDINGS for metric in BUILT_IN)
    raise unknown(
        "subject for a rule",
        text,
        [*metrics, *SIZES, *_AUDIT, *DRIFT, *_FAIRNESS, "psi(column)", "estimated_recall"],
    )


def rows_called(cells: frozenset[str], roles: Roles) -> str:
    """The rows of a denominator, in words."""
    if len(cells) == len(COUNTS):
        return "labelled rows" if "truth" in roles else "rows"
    return _ROWS_CALLED.get(cells, f"rows in {' and '.join(sorted(cells))}")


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
        meant = target_of(name)
    except UsageError:
        meant = None
    taken = meant is not None and meant.metrics != (name,)
    others = {*SIZES, *_AUDIT, *DRIFT, *_FAIRNESS}
    endings = (*_ENDINGS[1:], *(f"_{gap}_{end}" for gap in _GAPS for end in _ENDS))
    taken = taken or _metric(_ESTIMATED + name) is not None
    if taken or any(name + ending in others or _metric(name + ending) for ending in endings):
        raise UsageError(f"A rule could not tell the rate {name!r} from something else. Rename it.")
