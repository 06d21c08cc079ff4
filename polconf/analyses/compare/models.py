"""How the other model's columns are read, and when two models cannot be compared as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from polconf.errors import COMMAND_LINE, Limit, UsageError, option
from polconf.ir.plan import Fault
from polconf.ir.steps import Step, derive
from polconf.ir.terms import TRUE, Term, all_of, any_of, col, largest, prefixed, total, when
from polconf.metrics.record import Roles
from polconf.metrics.registry import Request
from polconf.tasks.summary import prefix_of
from polconf.tasks.task import OTHER, OUTSIDE_UNIT, Task

OTHER_MODELS = Limit(50, "other models in one comparison", "Compare fewer at a time.")
# Shares of the rows that only one model answered, past which the user must say what they count as.
_ONE_SIDED_IN_TABLE, _ONE_SIDED_IN_SEGMENT, _FEWEST_IN_SEGMENT = 0.01, 0.1, 10
_COLUMNS, _READING = ("pred", "score", "scores"), ("threshold", "higher_is", "score_is")


@dataclass(frozen=True)
class OtherModel:
    task: Task
    inherited: Sequence[str]
    """The settings that it took from this model, which is right only if their scales are alike."""
    name: str | None = None
    """What the result calls it, where the models were given as a list."""

    @classmethod
    def several(cls, task: Task, **models: Any) -> list[OtherModel]:
        """Each setting is one for all the other models, or a list with one for each."""
        lists = {name: list(v) for name, v in models.items() if isinstance(v, list | tuple)}
        if not lists:
            return [cls.of(task, **models)]
        lengths = {len(values) for values in lists.values()}
        if len(lengths) > 1 or 0 in lengths or not lists.keys() & {*_COLUMNS}:
            raise UsageError(
                "List the other models' columns, with one value for each of those models in "
                f"{' and '.join(map(_other_option, lists))}."
            )
        OTHER_MODELS.require(*lengths)
        found = []
        for values in zip(*lists.values(), strict=True):
            own = models | dict(zip(lists, values, strict=True))
            model, column = (
                cls.of(task, **own),
                next(
                    own[n]
                    for n in sorted(_COLUMNS, key=lambda n: n not in lists)
                    if own.get(n) is not None
                ),
            )
            name = (
                ",".join(map(str, column.values())) if isinstance(column, Mapping) else str(column)
            )
            found.append(replace(model, name=name))
        if len({one.name for one in found}) < len(found):
            raise UsageError("One of the other models is named twice. Name each column once.")
        return found

    @classmethod
    def of(cls, task: Task, **model: Any) -> OtherModel:
        own, given = task.settings, {name: v for name, v in model.items() if v is not None}
        columns = [name for name in _COLUMNS if name in own]
        if not given.keys() & {*columns} or not given.keys() <= own.keys():
            named = " or ".join(map(_other_option, columns))
            raise UsageError(
                f"Name the other model's column with {named}, and no setting that this task lacks."
            )
        settings = {name: None for name in (*_COLUMNS, *_READING) if name in own} | given
        has_scores = bool(given.keys() & {"score", "scores"})
        if "higher_is" in given and not has_scores:
            raise UsageError(
                f"{option('other_higher_is')} describes the other model's score. Name one."
            )
        inherited = _inherited(own, given) if has_scores and task.has_scores else []
        settings |= {name: own[name] for name in inherited}
        if "higher_is" in own:
            settings["higher_is"] = settings["higher_is"] or "positive"
        return cls(task.of(task.source, **settings), inherited)

    def doubtful(self, asked: Sequence[Request]) -> list[str]:
        """The inherited settings on which these metrics depend."""
        decides = not self.task.has_pred and any("pred" in one.roles for one in asked)
        ranks = any("score" in one.roles for one in asked)
        matters = {"threshold": decides, "higher_is": decides or ranks}
        weighs = self.task.has_classes or any(one.metric.needs_probabilities for one in asked)
        matters["score_is"] = decides or (ranks and weighs)
        return [name for name in self.inherited if matters[name]]


def _inherited(own: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """Nothing comes from a model that the user has said is read differently."""
    described = given.get("score_is", own["score_is"])
    threshold = own.get("threshold")
    cuts_probabilities = (
        own["score_is"] is None and isinstance(threshold, Real) and 0 <= float(threshold) <= 1
    )
    is_alike = described == own["score_is"] or (described == "probability" and cuts_probabilities)
    is_alike &= given.get("higher_is", own.get("higher_is")) == own.get("higher_is")
    possible = {
        "higher_is": is_alike or described == "raw",
        "score_is": is_alike and (own["score_is"] != "confidence" or "pred" in given),
        "threshold": is_alike and "pred" not in given,
    }
    return [n for n, can in possible.items() if can and n not in given and own.get(n) is not None]


def tallies(task: Task, other: OtherModel, asked: Sequence[Request]) -> dict[str, Term]:
    """The rows to count for `faults`, on the scan of a task that is paired with the other."""
    counted: dict[str, Term] = {}
    if other.doubtful(asked):
        counted = {"own_outside": OUTSIDE_UNIT, "other_outside": prefixed(OUTSIDE_UNIT, OTHER)}
    for roles in _answered(task, asked):
        own, theirs = (
            all_of(one.has(role) for role in sorted(roles - {"truth"}))
            for one in (task, other.task)
        )
        among = (task.has("truth") if "truth" in roles else TRUE) & task.has("weight")
        counted[f"{prefix_of(roles)}among"] = among
        counted[f"{prefix_of(roles)}one_sided"] = among & own.ne(prefixed(theirs, OTHER))
    return counted


def _answered(task: Task, asked: Sequence[Request]) -> list[Roles]:
    """The rows in which to look for one-sided answers, unless the user has said what to do."""
    if task.settings["missing_pred"] is not None:
        return []
    return list(dict.fromkeys(one.roles for one in asked if one.roles != {"truth"}))


def faults(
    step: Step, task: Task, other: OtherModel, asked: Sequence[Request]
) -> tuple[Step, list[Fault]]:
    """From a step with a row for each segment, and the `tallies`."""
    failed: dict[str, tuple[Term, str]] = {}
    if doubtful := other.doubtful(asked):
        own, theirs = (total(col(f"{side}_outside")).over() > 0 for side in ("own", "other"))
        message = (
            "One model's scores lie in [0, 1] and the other's do not, so this model's settings "
            f"may not suit the other. Give {' and '.join(map(_other_option, doubtful))}."
        )
        failed["bad_scales"] = own.ne(theirs), message
    if populations := _answered(task, asked):
        message = (
            f"Over {_ONE_SIDED_IN_TABLE:.0%} of the rows, or many in one segment, were answered by "
            "only one of the models, and leaving them out would reward the other for not "
            f"answering. Give {option('missing_pred', 'wrong')} to count them as its mistakes, or "
            f"{option('missing_pred', 'drop')} to compare the rows that both answered."
        )
        failed["bad_answers"] = any_of(map(_too_one_sided, populations)), message
    found = [Fault(name, message, []) for name, (_, message) in failed.items()]
    marked = derive(step, {name: when(term, 1, 0) for name, (term, _) in failed.items()}, "marked")
    return derive(marked, {name: largest(col(name)).over() for name in failed}, "checked"), found


def _too_one_sided(roles: Roles) -> Term:
    rows, one_sided = (col(prefix_of(roles) + name) for name in ("among", "one_sided"))
    in_table = total(one_sided).over() > total(rows).over() * _ONE_SIDED_IN_TABLE
    return in_table | (
        (one_sided > rows * _ONE_SIDED_IN_SEGMENT) & (one_sided >= _FEWEST_IN_SEGMENT)
    )


def _other_option(name: str) -> str:
    """In Python the other model's columns and threshold go by their plain names."""
    prefixed_too = name in ("higher_is", "score_is") or COMMAND_LINE.get()
    return option(OTHER + name if prefixed_too else name)
