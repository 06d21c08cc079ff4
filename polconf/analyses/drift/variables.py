"""What drift compares, on one scale in both tables: the model's outputs, or its features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polconf.analyses.drift.side import Variables
from polconf.dtypes import TEXT
from polconf.errors import Limit, UsageError, listing, option
from polconf.ir.terms import Term, cases, col, when
from polconf.tasks.columns import as_double
from polconf.tasks.task import Task

FEATURES = Limit(200, "features in drift", "Compare them in several calls.")


@dataclass(frozen=True)
class Compared:
    """The same variables in the current table and in the baseline."""

    sides: Sequence[Variables]
    names: dict[str, str]
    """Each one's internal name, by the name that users know."""
    dtypes: Mapping[str, Sequence[pl.DataType | None]]
    """How the two tables store each number."""

    def precision(self, name: str) -> pl.DataType:
        """The same number, stored once as Float32 and once as Float64, has not moved."""
        return pl.Float32() if pl.Float32 in self.dtypes[name] else pl.Float64()


def outputs(tasks: Sequence[Task]) -> Compared:
    """The score and the predicted class, where both tasks have them."""
    sides, dtypes = [Variables(), Variables()], {}
    if all(task.has_scores for task in tasks):
        for side, task, score in zip(sides, tasks, scores_on_one_scale(tasks), strict=True):
            side.numbers["score"] = when(task.has("score"), score)
            side.roles.append("score")
        stored = [task.dtypes["score"] for task in tasks]
        # A sigmoid of a logit does not give back every digit of the probability.
        converted = tasks[0].score_scale != tasks[1].score_scale
        dtypes["score"] = [pl.Float32(), pl.Float64()] if converted else stored
    if all(task.can_predict for task in tasks):
        for side in sides:
            side.roles.append("pred")
    if not sides[0].roles:
        raise UsageError("One table has only scores and the other none. Give both the same.")
    return Compared(sides, {role: role for role in sides[0].roles}, dtypes)


def scores_on_one_scale(tasks: Sequence[Task]) -> list[Term]:
    """As they are given or, where the tasks describe them differently, as probabilities."""
    if tasks[0].score_scale == tasks[1].score_scale:
        return [task.top_score for task in tasks]
    found = [term for task in tasks if (term := task.top_probability) is not None]
    if len(found) < len(tasks):
        raise UsageError(
            "The scores of the two tables are on different scales, and not both stand for "
            f"probabilities. Give both the same {option('score_is')} and {option('higher_is')}."
        )
    return found


def features(tasks: Sequence[Task], columns: Sequence[str]) -> Compared:
    FEATURES.require(len(columns))
    if not columns or len(set(columns)) < len(columns):
        raise UsageError(
            f"{option('features')} must name each column once, not [{listing(columns)}]."
        )
    sides, names, dtypes = [Variables(), Variables()], {}, {}
    for index, column in enumerate(columns):
        names[column] = name = f"feature_{index}"
        resolved = [_resolve(task, column, is_baseline=i > 0) for i, task in enumerate(tasks)]
        stored = [task.source.dtype(one) for task, one in zip(tasks, resolved, strict=True)]
        is_number = _is_number(column, stored)
        for side, one, dtype in zip(sides, resolved, stored, strict=True):
            side.reads[f"raw_{name}"], raw = one, col(f"raw_{name}")
            if is_number:
                number = as_double(raw, dtype)
                side.numbers[name], dtypes[name] = when(number.is_number(), number), stored
            elif dtype == pl.Boolean:
                side.categories[name] = cases([(raw, "true"), (~raw, "false")])
            else:
                side.categories[name] = raw.cast("text")
    return Compared(sides, names, dtypes)


def _resolve(task: Task, column: str, *, is_baseline: bool) -> str:
    try:
        return task.source.resolve(column)
    except UsageError as error:
        if is_baseline:
            raise UsageError(f"The baseline lacks a feature. {error}") from None
        raise


def _is_number(column: str, stored: Sequence[pl.DataType | None]) -> bool:
    known = [dtype for dtype in stored if dtype is not None and dtype != pl.Null]
    if all(dtype.is_numeric() for dtype in known):
        return True
    # In a file of text, one day's codes may all be digits and another's not.
    if all(d in TEXT or d.is_integer() for d in known) or all(d == pl.Boolean for d in known):
        return False
    held = " here and ".join(dict.fromkeys(map(str, known)))
    where = " in the baseline" if known[0] != known[-1] else ""
    raise UsageError(
        f"The feature {column!r} is {held}{where}. Give numbers, text or booleans, alike in both."
    )
