"""Reads a bound on a metric, such as `fpr <= 0.05`. A rule is parsed, never run as code."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass

from polconf.errors import Limit, UsageError
from polconf.ir.terms import Term, call
from polconf.metrics.registry import BUILT_IN, request

RULE_LENGTH = Limit(200, "characters in a rule", "Write one bound in each.")

FEATURE_DRIFT = r"(psi|js) *\((.*\S.*)\)"
"""A subject that names a column, which may hold any character."""

_COMPARISONS = {">=": "ge", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", "<": "lt"}
_RULE = re.compile(
    rf"(?P<subject>{FEATURE_DRIFT}\s*|[a-z_][\w .,()+-]*)(?P<comparison>[<>]=?|[=!]=)\s*"
    r"(?P<bound>[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Rule:
    text: str
    subject: str
    comparison: str
    bound: float

    def holds(self, value: Term) -> Term:
        """Null where the value is."""
        return call(_COMPARISONS[self.comparison], value, self.bound)

    def require_within(self, low: float, high: float) -> None:
        """Beyond the range of its subject, a bound would decide the rule whatever the data."""
        if not low <= self.bound <= high:
            cure = "For 5%, write 0.05." if self.bound > high else "Give a bound in that range."
            raise UsageError(f"In {self.text!r}, the value lies in [{low:g}, {high:g}]. {cure}")


def parse_rule(text: object) -> Rule:
    match = None
    if isinstance(text, str):
        RULE_LENGTH.require(len(text))
        match = _RULE.fullmatch(text.strip())
    if match is None or not math.isfinite(bound := float(match["bound"])):
        raise UsageError(
            f"{text!r} is not a rule. Write a metric, a comparison and a number: 'fpr <= 0.05'."
        )
    rule = Rule(match[0], match["subject"].strip(), match["comparison"], bound)
    rule.require_within(*range_of(rule.subject))
    return rule


def range_of(name: str) -> tuple[float, float]:
    """That of a built-in metric. A user's rate need not declare its own."""
    with suppress(UsageError):
        if (metric := request(name).metric) in BUILT_IN:
            return metric.bounds
    return -math.inf, math.inf
