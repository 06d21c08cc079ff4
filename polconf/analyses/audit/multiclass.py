"""What an audit finds in the class scores and the predictions of a task with several classes."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from polconf.analyses.audit.findings import (
    ABSENT,
    FINITE,
    INFINITE,
    NAN,
    OUTSIDE,
    PERFECT_ERROR_RATE,
    RANKED,
    STATE,
    UNBALANCED,
    UNLIKELY,
    Finding,
    N,
    part,
    spread,
)
from polconf.analyses.audit.scan import TaskAudit
from polconf.ir.terms import (
    Term,
    add_up,
    call,
    clip,
    col,
    largest,
    smallest,
    total,
    when,
)
from polconf.ir.vectors import ITEM, PLACE, label_at
from polconf.metrics.record import SCORED
from polconf.tasks.class_scores import ScoredClasses
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.multilabel import MultilabelTask
from polconf.tasks.task import OUTSIDE_UNIT, PRED, TRUTH

# An honest model often predicts fewer rows than these perfectly.
_PERFECT_ROWS = 100
_FEW_CLASSES = 100


_TOP, _LOW = col("given_top"), col("given_low")


class ClassScoresAudit(TaskAudit):
    task: ScoredClasses

    def __init__(self, task: ScoredClasses) -> None:
        super().__init__(task)
        if task.has_scores:
            self.given = {_TOP.value: task.definitions["top_score"], _LOW.value: task.given.low()}
            self.given["lacks_score"] = task.given.has_null()

    def faulty_scores(self) -> list[tuple[Term, int]]:
        found = [
            (col("lacks_score"), ABSENT),
            (~self.task.has("score"), NAN),
            (_TOP.eq(inf) | _LOW.eq(-inf), INFINITE),
        ]
        return [*found, (OUTSIDE_UNIT, OUTSIDE)] if self.expects_probabilities else found

    @property
    def shown(self) -> Term:
        """The score that best shows what is wrong with a row."""
        return when(_LOW < 0.0 if self.expects_probabilities else _LOW.eq(-inf), _LOW, _TOP)

    def inverted(self) -> Finding:
        """From the rows whose highest score is that of a true class, and whose lowest."""
        first, last = (part(n, RANKED).cast("double") for n in ("truth_first", "truth_last"))
        inverted = last - first > UNLIKELY * call("sqrt", last + first)
        return Finding("inverted", self.of_labelled(inverted))


class MultilabelAudit(ClassScoresAudit):
    task: MultilabelTask

    def __init__(self, task: MultilabelTask) -> None:
        super().__init__(task)
        if task.has_scores:
            self.given["profile"] = task.given.sum(clip(ITEM, -1e9, 1e9) * (PLACE + 1.0))

    @property
    def expects_probabilities(self) -> bool:
        presumed = self.task.score_is is None and all(0 < t < 1 for t in self.task.thresholds)
        return presumed or self.task.score_is == "probability"

    def score_parts(self) -> tuple[dict[str, Term], dict[str, Term]]:
        task, parts = self.task, spread("shown", col("shown")) | spread("profile", col("profile"))
        columns = {"shown": self.shown}
        for name, end in (
            {"truth_first": _TOP, "truth_last": _LOW}.items() if task.has_truth else ()
        ):
            label = label_at(task.vector.leader(end), task.labels or ())
            columns[name] = when(task.complete(SCORED), call("list_contains", TRUTH, label))
            parts[name] = task.n(col(name))
        return columns, parts

    @property
    def has_constant_score(self) -> Term:
        alike = smallest(col("profile_low"), RANKED).eq(largest(col("profile_high"), RANKED))
        return super().has_constant_score & alike

    def of_model(self) -> Iterator[Finding]:
        if self.task.has_scores and self.task.has_truth:
            yield self.inverted()


class MulticlassAudit(ClassScoresAudit):
    task: MulticlassTask

    def __init__(self, task: MulticlassTask) -> None:
        super().__init__(task)
        if not task.has_scores:
            return
        for role in task.given_roles:
            place = task.place_of(task.definitions[role])
            self.given[f"{role}_score"] = task.given.at(place)
        if task.has_pred and task.given.width <= _FEW_CLASSES:
            self.given |= {f"given_{i}": task.given.at(i) for i in range(task.given.width)}
        self.given["given_sum"] = task.given.sum()

    def faulty_scores(self) -> list[tuple[Term, int]]:
        found = super().faulty_scores()
        if not self.expects_probabilities:
            return found
        (wrong_sum,) = self.task.probability_check.evidence
        return [*found, (wrong_sum.not_null(), UNBALANCED)]

    def score_parts(self) -> tuple[dict[str, Term], dict[str, Term]]:
        task, own, width = self.task, col("truth_score"), self.task.given.width
        parts = spread("shown", when(STATE.eq(UNBALANCED), col("given_sum"), self.shown)) | {
            "truth_first": task.n(own.eq(_TOP) & (own > _LOW)),
            "truth_last": task.n(own.eq(_LOW) & (own < _TOP)),
        }
        if task.has_pred:
            parts["beaten"] = task.n(col("pred_score") < _TOP)
            parts["lead"] = self.row_total(col("pred_score") - col("given_sum") / float(width))
            each = range(width if width <= _FEW_CLASSES else 0)
            parts |= {f"sum_{index}": self.row_total(col(f"given_{index}")) for index in each}
        return {}, parts

    @property
    def has_constant_score(self) -> Term:
        place = self.task.place_of(PRED)
        return super().has_constant_score & smallest(place, RANKED).eq(largest(place, RANKED))

    def of_model(self) -> Iterator[Finding]:
        task = self.task
        yield self.constant_prediction(self.is_constant(PRED), PRED.not_null())
        if task.has_scores:
            yield self.in_state("scores_not_summing", UNBALANCED)
        if task.has_scores and task.has_pred:
            beaten, shown = part("beaten", RANKED), when(RANKED & (col("beaten") > 0), PRED)
            grave = (2 * beaten > total(N, RANKED & PRED.not_null())) & self._runs_backwards
            yield Finding("pred_contradicts_score", beaten, [shown], is_error=grave)
        if not task.has_truth:
            return
        if task.has_scores:
            yield self.inverted()
        judged = TRUTH.not_null() & PRED.not_null()
        errors = total(N, judged & TRUTH.ne(PRED)).cast("double") / total(N, judged)
        perfect = (total(N, judged) >= _PERFECT_ROWS) & (errors <= PERFECT_ERROR_RATE)
        yield Finding("too_perfect", self.of_labelled(~self.is_constant(TRUTH) & perfect))

    @property
    def _runs_backwards(self) -> Term:
        """Whether classes are predicted where their own score is lower than it usually is.

        A cut-off or a cost for each class would predict each where its score is high.
        """
        used = FINITE & PRED.not_null()
        rows = total(N, used).cast("double")
        if self.task.given.width > _FEW_CLASSES:
            # Among so many, a score below the row's mean is as sure a sign.
            return part("lead", used) < 0.0
        covariances = (
            part(f"sum_{index}", used & PRED.eq(label))
            - part(f"sum_{index}", used) * total(N, used & PRED.eq(label)) / rows
            for index, label in enumerate(self.task.scores)
        )
        return add_up(covariances) < -1e-9 * rows
