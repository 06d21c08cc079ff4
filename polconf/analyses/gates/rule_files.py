"""A gate: rules and their settings, from arguments or from a rule file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from polconf.analyses.fairness.disparity import Against
from polconf.analyses.gates.targets import RuleTarget, target_of
from polconf.analyses.intervals import Confidence
from polconf.errors import (
    Limit,
    SourceError,
    UsageError,
    first_line,
    listing,
    option,
    require_choice,
    require_whole,
)
from polconf.metrics.averages import Average
from polconf.metrics.registry import request
from polconf.metrics.rules import Rule, parse_rule
from polconf.tasks.segments import Bins, By
from polconf.tasks.summary import Averaging
from polconf.tasks.windows import Window

RULES = Limit(1_000, "rules in a gate", "Split it into several.")
RULE_FILE_BYTES = Limit(1_000_000, "bytes", "Is it a rule file?")
FILE_VERSION = 1

Rules: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _flag(kind: object, help: str, metavar: str | None = None) -> dict[str, object]:
    return {"kind": kind, "help": help, "metavar": metavar}


@dataclass(frozen=True)
class Gate:
    """Each field is a key of a rule file and a keyword of `check`. One that has metadata is also
    an option of `polconf check`, which reads the others as every command does."""

    rules: Sequence[Rule] = ()
    warn: Sequence[Rule] = field(
        default=(),
        metadata=_flag(list[str], "A rule that is reported but never fails the gate.", "RULE"),
    )
    by: By = None
    id: str | Sequence[str] | None = None
    min_n: int = field(default=30, metadata=_flag(int, "The fewest rows behind a value."))
    max_missing: float = field(
        default=0.01,
        metadata=_flag(float, "The share of rows that may lack a prediction, score or weight."),
    )
    per_class: bool = field(default=False, metadata=_flag(bool, "Hold each class to the rules."))
    average: Average | None = field(
        default=None, metadata=_flag(str, "macro, micro, weighted or samples.")
    )
    average_over: Sequence[object] | None = field(
        default=None, metadata=_flag(list[str], "Average only these classes.", "LABEL")
    )
    ci: float = field(default=0.95, metadata=_flag(float, "The level of _low and _high."))
    seed: int = field(default=0, metadata=_flag(int, "For bootstrapped intervals."))
    reference: object = field(
        default=None,
        metadata=_flag(list[str], "The segment that others are compared with.", "VALUE"),
    )
    against: Against | None = field(
        default=None, metadata=_flag(str, "Or: best (the default), largest or rest.")
    )

    def __post_init__(self) -> None:
        require_whole("min_n", self.min_n, 0, 2**62)
        share = self.max_missing
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= share <= 1:
            raise UsageError(f"max_missing is a share from 0 to 1, such as 0.05, not {share!r}.")
        if not isinstance(self.per_class, bool):
            raise UsageError(f"per_class is true or false, not {self.per_class!r}.")
        for rule, target in self.targets.items():
            rule.require_within(*target.bounds)
            if self.compared_with == "best" and target.column in ("difference", "ratio"):
                _require_worse_side(rule, target)
            if target.column in ("drop", "rise") and "<" in rule.comparison:
                _require_worse_change(rule, target)

    @cached_property
    def targets(self) -> dict[Rule, RuleTarget]:
        return {rule: target_of(rule.subject) for rule in (*self.rules, *self.warn)}

    @property
    def warnings(self) -> list[Rule]:
        """A rule that is in both lists can fail the gate."""
        return [rule for rule in self.warn if rule not in self.rules]

    @property
    def averaging(self) -> Averaging:
        return Averaging(self.per_class, self.average or "macro", None, self.average_over)

    @property
    def confidence(self) -> Confidence:
        return Confidence(self.ci, seed=self.seed)

    @property
    def compared_with(self) -> Against | None:
        """The best segment by default: against the largest, a gate misses the largest's harm."""
        return self.against or ("best" if self.reference is None else None)


def _require_worse_side(rule: Rule, target: RuleTarget) -> None:
    """No segment is better than the best, so a bound on that side decides nothing."""
    level = 1.0 if target.column == "ratio" else 0.0
    worse_is_above = request(target.metrics[0]).metric.better == "lower"
    if rule.bound < level if worse_is_above else rule.bound > level:
        raise UsageError(
            f"In {rule.text!r}, the value is never {'below' if worse_is_above else 'above'} "
            f"{level:g} against the best segment. Bound its other side, or {target.metrics[0]}_gap."
        )


def _require_worse_change(rule: Rule, target: RuleTarget) -> None:
    name, better = target.metrics[0], request(target.metrics[0]).metric.better
    if better == {"drop": "lower", "rise": "higher"}[target.column]:
        other = "rise" if target.column == "drop" else "drop"
        raise UsageError(
            f"{rule.text!r} only limits how much {name} improves, since {better} is better. "
            f"Bound {name}_{other} or, if you mean this, {name}_change."
        )


def read_gate(rules: Rules, settings: Mapping[str, object]) -> Gate:
    """A setting that is not None wins over a file's. Rules, and those in `warn`, add up."""
    texts: list[object] = []
    from_file: dict[str, Any] = {}
    for item in _listed(rules):
        if isinstance(item, os.PathLike) or (isinstance(item, str) and item.endswith(".toml")):
            if from_file:
                raise UsageError("A gate has one rule file. Check the others separately.")
            from_file = _read_file(Path(item))
            texts += from_file["rules"]
        else:
            texts.append(item)
    given = {f.name: settings[f.name] for f in fields(Gate) if settings.get(f.name) is not None}
    warnings = [*from_file.get("warn", ()), *_listed(given.get("warn", ()))]
    RULES.require(len(texts) + len(warnings))
    if not texts and not warnings:
        raise UsageError("There are no rules. Give one, such as 'recall >= 0.8'.")
    parsed = {"rules": [*map(parse_rule, texts)], "warn": [*map(parse_rule, warnings)]}
    return Gate(**from_file | given | parsed)  # type: ignore[arg-type]


def _listed(rules: object) -> list[object]:
    if isinstance(rules, str) or not isinstance(rules, Iterable):
        return [rules]
    listed = list(islice(rules, RULES.most + 1))
    if len(listed) > RULES.most:
        raise UsageError(RULES.message())
    return listed


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    name = repr(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(RULE_FILE_BYTES.most + 1)
    except OSError as error:
        cure = (
            f"Give a single rule as {option('rule')}."
            if set("<>=") & set(name)
            else "Check the path."
        )
        raise SourceError(f"{name} cannot be read ({error.strerror}). {cure}") from error
    if len(data) > RULE_FILE_BYTES.most:
        raise UsageError(RULE_FILE_BYTES.message(where=f" in {name}"))
    try:
        content = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML in UTF-8 ({first_line(error)}). Mend it.") from None
    version = content.pop("version", None)
    if type(version) is not int or version != FILE_VERSION:
        found = "no version" if version is None else f"version {listing([version])}"
        raise UsageError(f"{name} has {found}. This polconf reads `version = {FILE_VERSION}`.")
    for key in content:
        require_choice(f"key for {name} called", key, (one.name for one in fields(Gate)))
    for key in ("rules", "warn"):
        if not isinstance(content.setdefault(key, []), list):
            raise UsageError(f'{name} needs a list of rules: {key} = ["recall >= 0.8"].')
    if "by" in content:
        by = content["by"]
        content["by"] = [_key(item, name) for item in (by if isinstance(by, list) else [by])]
    if isinstance(content.get("reference"), list):
        content["reference"] = tuple(content["reference"])
    return content


def _key(item: object, file: str) -> object:
    if not isinstance(item, dict):
        return item
    kind = Bins if "edges" in item else Window
    for key in item:
        require_choice(f"key for `by` in {file} called", key, (f.name for f in fields(kind)))
    try:
        return Bins(item["column"], tuple(item["edges"])) if kind is Bins else Window(**item)
    except (TypeError, KeyError):
        raise UsageError(
            f'In {file}, write `by` like ["region", {{column = "ts", every = "1w"}}, '
            '{column = "age", edges = [25, 45]}].'
        ) from None
