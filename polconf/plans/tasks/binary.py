"""A binary task: which label is positive, and which rows are predicted positive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from polconf.errors import UsageError, require_choice
from polconf.ir.steps import Filter, Select, Step, Table, keep
from polconf.ir.terms import (
    FALSE,
    Term,
    add_up,
    any_of,
    bucket,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    smallest,
    when,
)
from polconf.metrics.record import outcomes
from polconf.metrics.registry import Request
from polconf.plans.columns import at_precision, plain, require_number
from polconf.plans.segments import MOST_SEGMENTS, Segments
from polconf.plans.tasks.losses import bin_edges, mean_loss
from polconf.plans.tasks.task import MASS, PRED, TRUTH, Check, Task

DEFAULT_THRESHOLD = 0.5
SCORE = col("score")

_OUTSIDE = col("outside_unit")
_NEEDS_THRESHOLD = Check(
    "threshold",
    count(_OUTSIDE) > 0,
    "Scores such as {found} lie outside [0, 1], so 0.5 is no default threshold. Give threshold=.",
    [when(_OUTSIDE, SCORE)],
)
NEEDS_PROBABILITIES = Check(
    "probability",
    count(_OUTSIDE) > 0,
    "Scores such as {found} lie outside [0, 1], and this needs probabilities. "
    "Give calibrated probabilities, or ask for a ranking metric.",
    [when(_OUTSIDE, SCORE)],
)


class BinaryTask(Task):
    # Up to here, the scan goes on to an error that shows the labels.
    most_labels = MOST_SEGMENTS

    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        score: str | None = None,
        threshold: float | None = None,
        positive: object = None,
        higher_is: str = "positive",
        weight: str | None = None,
        count: str | None = None,
    ) -> None:
        require_choice("higher_is", higher_is, ("positive", "negative"))
        if pred is None and score is None:
            raise UsageError("There is nothing to evaluate. Give pred=, score= or both.")
        if threshold is not None and pred is not None:
            raise UsageError(
                "pred= and threshold= would each decide the predictions. "
                "Drop threshold=, or drop pred= and give score=."
            )
        super().__init__(source, {"truth": truth, "pred": pred, "score": score}, weight, count)
        self.settings |= {"score": score, "threshold": threshold}
        self.settings |= {"positive": positive, "higher_is": higher_is}
        self.has_pred, self.has_score = pred is not None, score is not None
        self.sign = 1.0 if higher_is == "positive" else -1.0
        self.threshold = None if threshold is None else require_number("threshold", threshold)
        self.positive_named = positive is not None
        self.read_labels(truth, pred, [1 if positive is None else plain(positive)])
        self.positive = self._settle_positive(positive)
        self.checks += self._label_checks()
        if score is not None:
            self._read_scores(score)

    def _settle_positive(self, positive: object) -> Any:
        if positive is None and self.domain.kind in ("text", "date"):
            return None
        return self.domain.value(1 if positive is None else positive, "positive=")

    def _read_scores(self, column: str) -> None:
        self.read_score("score", column)
        score = self.definitions["score"]
        self.definitions["outside_unit"] = score.is_number() & ((score < 0.0) | (score > 1.0))
        if not self.has_pred and self.can_predict:
            threshold = DEFAULT_THRESHOLD if self.threshold is None else self.threshold
            self.definitions["flagged"] = self._reaches(threshold)

    def _reaches(self, threshold: float) -> Term:
        dtype = self.dtypes["score"]
        # With no schema, Polars still knows the column's precision; SQL takes it for a double.
        score = call("comparable", col("raw_score")) if dtype is None else self.definitions["score"]
        edge = at_precision(threshold, dtype)
        return score >= edge if self.sign > 0 else score <= edge

    def oriented(self, score: Term) -> Term:
        """A score for which higher means positive, and back."""
        return score if self.sign > 0 else 0.0 - score

    def edge(self, threshold: float) -> float:
        """The oriented score from which rows pass the threshold."""
        return self.sign * at_precision(threshold, self.dtypes["score"])

    def thresholds_passed(self, thresholds: Sequence[float]) -> Term:
        """For a raw row, given distinct thresholds from the most lenient."""
        if self.dtypes["score"] is None and len(thresholds) <= 100:
            return add_up([lit(0), *(when(self._reaches(t), 1, 0) for t in thresholds)])
        return bucket(self.oriented(self.definitions["score"]), [*map(self.edge, thresholds)])

    @property
    def cells_by_threshold(self) -> list[str]:
        """The cell columns where `passed` takes the place of a prediction."""
        return [*(name for name in self.cell_columns if name != "flagged"), "passed"]

    def limited_to(self, classes: int) -> Self:
        return self

    def is_positive(self, label: Term) -> Term:
        if self.domain.kind == "bool":
            return label if self.positive else ~label
        return label.is_null() if self.positive is None else label.eq(self.positive)

    @property
    def actual(self) -> Term:
        return self.is_positive(TRUTH)

    @property
    def can_predict(self) -> bool:
        return self.has_pred or self.threshold is not None or self.sign > 0

    @property
    def predicted(self) -> Term:
        if not self.can_predict:
            raise UsageError(
                "With higher_is='negative' there is no default threshold. "
                "Give threshold=, or ask only for ranking metrics."
            )
        return self.is_positive(PRED) if self.has_pred else col("flagged")

    @property
    def prediction_checks(self) -> list[Check]:
        """What must hold for `predicted` to mean anything."""
        return [] if self.has_pred or self.threshold is not None else [_NEEDS_THRESHOLD]

    @property
    def counts(self) -> dict[str, Term]:
        self.require_truth()
        cells = outcomes(self.actual, self.predicted)
        return {name: self.mass(cell & self.intact) for name, cell in cells.items()}

    @property
    def has_plain_labels(self) -> bool:
        """Whether the labels can be checked by counting a few known values, with no grouping."""
        return self.domain.kind == "bool" or (self.positive is not None and not self.positive_named)

    def _labels(self) -> list[Term]:
        return [col(role) for role in self.label_roles]

    def _any_label(self, *, outside: Sequence[int]) -> Term:
        values = [self.domain.value(value, "") for value in outside]
        return count(any_of(~label.is_in(values) for label in self._labels())) > 0

    @property
    def _stand_in(self) -> str:
        """What results call the negative text label where the table does not show it."""
        return f"not {self.positive}"

    def _is_other(self, label: Term) -> Term:
        negative = ~self.is_positive(label)
        is_saved = self.domain.kind == "text" and label == PRED and self.counted
        return negative & label.ne(self._stand_in) if is_saved else negative

    def _other_label(self) -> Term:
        others = (smallest(label, self._is_other(label)) for label in self._labels())
        return coalesce(*others, None)

    def _label_checks(self) -> list[Check]:
        if self.domain.kind == "bool":
            return []
        labels = self._labels()
        checks = []
        if self.has_pred and (fraction := self.domain.is_fraction(PRED)) != FALSE:
            message = (
                "pred holds fractions such as {found}. If they are scores, give them as score=."
            )
            checks.append(Check("pred", count(fraction) > 0, message, [when(fraction, PRED)]))
        if not self.positive_named:
            cure = "Name the positive one with positive=, or use multiclass for more than two."
            message = f"The labels are {{found}}, not 0 and 1, -1 and 1 or booleans. {cure}"
            if self.positive is None:
                certain = f"The labels are not numbers or booleans. {cure}"
                failed = any_of(count(label.not_null()) > 0 for label in labels)
                return [Check("labels", failed, message, labels, certain)]
            failed = self._any_label(outside=(0, 1)) & self._any_label(outside=(-1, 1))
            return [*checks, Check("labels", failed, message, labels)]
        other = self._other_label()
        failed = any_of(
            extreme(label, self._is_other(label)).ne(other)
            for label in labels
            for extreme in (smallest, largest)
        )
        if self.domain.kind == "text":
            failed |= call("fold_text", other).eq(call("fold_text", self.positive))
        message = (
            f"The labels are {{found}}, which is not {self.positive!r} and one other label. "
            "Correct positive= or the labels, minding case or spaces, or use multiclass."
        )
        return [*checks, Check("labels", failed, message, labels)]

    @property
    def negative(self) -> Term:
        """The other label, as an aggregate of the whole table, or as a constant."""
        domain, positive = self.domain, self.positive
        if domain.kind == "bool":
            return lit(not positive)
        if positive is None:
            return smallest(TRUTH)
        if not self.positive_named:
            signed = any_of(count(label.eq(-1)) > 0 for label in self._labels())
            return when(signed, domain.value(-1, ""), domain.value(0, ""))
        # With only positives in the table, nothing says what the other label is.
        stand_in: object = None
        if domain.kind == "text":
            others = [label for label in domain.order or () if label != positive]
            stand_in = others[0] if len(others) == 1 else self._stand_in
        elif domain.kind != "date":
            stand_in = domain.value(0 if positive else 1, "")
        return coalesce(self._other_label(), stand_in)

    def require_score(self, what: str) -> None:
        if not self.has_score:
            raise UsageError(f"{what} needs scores. Give score=.")

    def require_probabilities(self, what: str) -> None:
        self.require_score(what)
        if self.sign < 0:
            raise UsageError(
                f"{what} needs probabilities of the positive class, which scores with "
                "higher_is='negative' are not. Ask for a ranking metric."
            )

    def loss(self, asked: Request) -> tuple[Term, dict[str, Term]]:
        """The aggregate for a loss, and the columns of raw rows that it is grouped by."""
        self.require_probabilities(asked.column)
        bins = (
            {f"bin_{asked.column}": self.thresholds_passed(bin_edges(asked))}
            if asked.metric.binned
            else {}
        )
        row = asked.term.substitute({"y": when(self.actual, 1.0, 0.0), "p": SCORE})
        return mean_loss(self, asked, row), bins

    def scored(self, rows: Step, segments: Segments, carry: Sequence[str] = ()) -> Step:
        """The input of a `Sweep` or `Rank`."""
        columns = keep(segments.keys) | {"score": self.oriented(SCORE), "actual": self.actual}
        columns |= {"mass": MASS} if self.has_mass else {}
        used = Filter(rows, self.complete, "complete_rows")
        return segments.expand(Select(used, columns | keep(carry), "scored_rows"))
