"""Which of a binary task's labels is positive, what the other is, and that there is no third."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polconf.errors import option, task_name
from polconf.ir.terms import (
    FALSE,
    Term,
    all_of,
    any_of,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    smallest,
    when,
)
from polconf.tasks.task import PRED, TRUTH, Check, Task

# Beside the positive label 1, where none is named.
_NEGATIVES = (0, -1)


class BinaryLabels:
    def __init__(self, task: Task, positive: object) -> None:
        self._type = typed = task.label_type
        self._columns = [col(role) for role in task.label_roles]
        self._may_be_saved_counts = task.counted and typed.kind == "text"
        self.is_named = positive is not None
        self.positive: Any = None
        """None where the labels are no numbers and the user has named none."""
        if self.is_named or typed.kind not in ("text", "date"):
            self.positive = typed.value(1 if positive is None else positive, "positive")

    def is_positive(self, label: Term) -> Term:
        if self._type.kind == "bool":
            return label if self.positive else ~label
        return label.is_null() if self.positive is None else label.eq(self.positive)

    def could_be_negative(self, label: Term) -> Term:
        """Where a label would be valid as the only one beside the positive."""
        if not self.is_named:
            return label.is_in([*map(self._type.value, _NEGATIVES)])
        if self._type.kind == "text":
            return call("fold_text", label).ne(call("fold_text", self.positive))
        return ~self.is_positive(label)

    @property
    def are_plain(self) -> bool:
        """Whether the labels can be checked by counting a few known values, with no grouping."""
        return self._type.kind == "bool" or (self.positive is not None and not self.is_named)

    @property
    def negative(self) -> Term:
        """The other label, as an aggregate of the whole table, or as a constant."""
        typed, positive = self._type, self.positive
        if typed.kind == "bool":
            return lit(not positive)
        if positive is None:
            return smallest(TRUTH)
        if not self.is_named:
            signed = any_of(count(label.eq(-1)) > 0 for label in self._columns)
            return when(signed, typed.value(-1), typed.value(0))
        # With only positives in the table, nothing says what the other label is.
        stand_in: object = None
        if typed.kind == "text":
            others = [label for label in typed.order or () if label != positive]
            stand_in = others[0] if len(others) == 1 else self._stand_in
        elif typed.kind != "date":
            stand_in = typed.value(0 if positive else 1)
        return coalesce(self._other_label(), stand_in)

    @property
    def checks(self) -> list[Check]:
        if self._type.kind == "bool":
            return []
        labels, checks = self._columns, []
        if PRED in labels and (fraction := self._type.is_fraction(PRED)) != FALSE:
            message = (
                "pred holds fractions such as {found}. "
                f"If they are scores, give them as {option('score')}."
            )
            checks.append(Check("pred", count(fraction) > 0, message, [when(fraction, PRED)]))
        if not self.is_named:
            cure = (
                f"Name the positive one with {option('positive')}, "
                f"or use {task_name('multiclass')} for more than two."
            )
            message = f"The labels are {{found}}, not 0 and 1, -1 and 1 or booleans. {cure}"
            if self.positive is None:
                certain = f"The labels are not numbers or booleans. {cure}"
                failed = any_of(count(label.not_null()) > 0 for label in labels)
                return [Check("labels", failed, message, labels, certain)]
            failed = all_of(self._any_label(outside=(negative, 1)) for negative in _NEGATIVES)
            return [*checks, Check("labels", failed, message, labels)]
        other = self._other_label()
        failed = any_of(
            extreme(label, self._is_other(label)).ne(other)
            for label in labels
            for extreme in (smallest, largest)
        )
        if self._type.kind == "text":
            failed |= ~self.could_be_negative(other)
        message = (
            f"The labels are {{found}}, which is not {self.positive!r} and one other label. "
            f"Correct {option('positive')} or the labels, minding case or spaces, "
            f"or use {task_name('multiclass')}."
        )
        return [*checks, Check("labels", failed, message, labels)]

    def _any_label(self, *, outside: Sequence[int]) -> Term:
        values = [*map(self._type.value, outside)]
        return count(any_of(~label.is_in(values) for label in self._columns)) > 0

    @property
    def _stand_in(self) -> str:
        """What results call the negative text label where the table does not show it."""
        return f"not {self.positive}"

    def _is_other(self, label: Term) -> Term:
        negative = ~self.is_positive(label)
        is_saved = self._may_be_saved_counts and label == PRED
        return negative & label.ne(self._stand_in) if is_saved else negative

    def _other_label(self) -> Term:
        others = (smallest(label, self._is_other(label)) for label in self._columns)
        return coalesce(*others, None)
