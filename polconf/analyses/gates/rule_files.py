"""A gate: rules and their settings, from arguments or from a rule file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

from polconf.analyses.fairness.disparity import Against
from polconf.analyses.gates.targets import Subject, subject
from polconf.errors import (
    SourceError,
    UsageError,
    first_line,
    listing,
    require_choice,
    require_whole,
)
from polconf.metrics.averages import Average
from polconf.metrics.registry import request
from polconf.metrics.rules import Rule, parse_rule
from polconf.tasks.segments import Bins, By, Key
from polconf.tasks.windows import Window

MOST_RULES = 1_000
LONGEST_RULE_FILE = 1_000_000
FILE_VERSION = 1

Rules: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Gate:
    """The fields are the keys of a rule file, and the keywords of `check`."""

    rules: Mapping[Rule, Subject]
    by: By = None
    min_n: int = 30
    id: str | list[str] | None = None
    per_class: bool = False
    average: Average | None = None
    ci: float = 0.95
    seed: int = 0
    reference: object = None
    against: Against | None = None

    def __post_init__(self) -> None:
        require_whole("min_n", self.min_n, 0, 2**62)
        if not isinstance(self.per_class, bool):
            raise UsageError(f"per_class is true or false, not {self.per_class!r}.")
        for rule, about in self.rules.items():
            rule.require_within(*about.bounds)
            if self.compared_with == "best" and about.column in ("difference", "ratio"):
                _require_worse_side(rule, about)

    @property
    def compared_with(self) -> Against | None:
        """The best segment by default: against the largest, a gate misses the largest's harm."""
        return self.against or ("best" if self.reference is None else None)


def _require_worse_side(rule: Rule, about: Subject) -> None:
    """No segment is better than the best, so a bound on that side decides nothing."""
    level = 1.0 if about.column == "ratio" else 0.0
    worse_is_above = request(about.metrics[0]).metric.better == "lower"
    if rule.bound < level if worse_is_above else rule.bound > level:
        raise UsageError(
            f"In {rule.text!r}, the value is never {'below' if worse_is_above else 'above'} "
            f"{level:g} against the best segment. Bound its other side, or {about.metrics[0]}_gap."
        )


def read_gate(rules: Rules, settings: Mapping[str, Any]) -> Gate:
    """A setting that is not None wins over a file's."""
    single = isinstance(rules, str | os.PathLike) or not isinstance(rules, Iterable)
    texts: list[Any] = []
    from_file: dict[str, Any] | None = None
    for item in [rules] if single else rules:  # type: ignore[union-attr]
        if isinstance(item, os.PathLike) or (isinstance(item, str) and item.endswith(".toml")):
            if from_file is not None:
                raise UsageError("A gate has one rule file. Check the others separately.")
            from_file = _read_file(Path(item))
            texts += from_file.pop("rules")
        else:
            texts.append(item)
        if len(texts) > MOST_RULES:
            break
    if not 1 <= len(texts) <= MOST_RULES:
        raise UsageError(f"A gate takes 1 to {MOST_RULES:,} rules, such as 'recall >= 0.8'.")
    parsed = {rule: subject(rule.subject) for rule in map(parse_rule, texts)}
    given = {name: value for name, value in settings.items() if value is not None}
    return Gate(parsed, **((from_file or {}) | given))


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    name = repr(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(LONGEST_RULE_FILE + 1)
    except OSError as error:
        cure = "Give a single rule as rule=." if set("<>=") & set(name) else "Check the path."
        raise SourceError(f"{name} cannot be read ({error.strerror}). {cure}") from error
    if len(data) > LONGEST_RULE_FILE:
        raise UsageError(f"{name} is over {LONGEST_RULE_FILE:,} bytes. Is it a rule file?")
    try:
        content = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML in UTF-8 ({first_line(error)}). Mend it.") from None
    version = content.pop("version", None)
    if type(version) is not int or version != FILE_VERSION:
        found = "no version" if version is None else f"version {listing([version])}"
        raise UsageError(f"{name} has {found}. This polconf reads `version = {FILE_VERSION}`.")
    for key in content:
        require_choice(f"key for {name} called", key, (field.name for field in fields(Gate)))
    if not isinstance(content.get("rules"), list):
        raise UsageError(f'{name} needs a list of rules: rules = ["recall >= 0.8"].')
    if "by" in content:
        by = content["by"]
        content["by"] = [_key(item, name) for item in (by if isinstance(by, list) else [by])]
    if isinstance(content.get("reference"), list):
        content["reference"] = tuple(content["reference"])
    return content


def _key(item: Any, file: str) -> str | Key:
    if not isinstance(item, dict):
        return item  # type: ignore[no-any-return]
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
