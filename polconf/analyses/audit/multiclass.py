"""What an audit finds in the class scores and the predictions of a multiclass task."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from polconf.analyses.audit.findings import (
    FINITE,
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
    cases,
    col,
    largest,
    position,
    smallest,
    total,
    when,
)
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.task import PRED, TRUTH

# An honest model often predicts fewer rows than these perfectly.
_PERFECT_ROWS = 100


class MulticlassAudit(TaskAudit):
    task: MulticlassTask

    def __init__(self, task: MulticlassTask) -> None:
        super().__init__(task)
        self.scores = list(task.scores.values())
        if task.score_is == "logit":
            self.given = {f"given_{s.value}": task.definitions[s.value] for s in self.scores}
            self.scores = [*map(col, self.given)]

    def faulty_scores(self) -> list[tuple[Term, int]]:
        found = super().faulty_scores()
        if not self.expects_probabilities:
            return found
        (wrong_sum,) = self.task.probability_check.evidence
        return [*found, (wrong_sum.not_null(), UNBALANCED)]

    def score_parts(self) -> tuple[dict[str, Term], dict[str, Term]]:
        task, scores = self.task, self.scores

        def score_of(label: Term) -> Term:
            return cases(zip(map(label.eq, task.scores), scores, strict=True))

        columns = {
            "top_score": call("greatest", *scores),
            "low_score": -call("greatest", *(-score for score in scores)),
            "true_score": score_of(TRUTH),
        }
        top, low, own = map(col, columns)
        is_odd = low < 0.0 if self.expects_probabilities else low.eq(-inf)
        shown = cases([(STATE.eq(UNBALANCED), add_up(scores)), (is_odd, low)], top)
        parts = spread("shown", shown) | {
            "truth_first": task.n(own.eq(top) & (own > low)),
            "truth_last": task.n(own.eq(low) & (own < top)),
        }
        if task.has_pred:
            parts["beaten"] = task.n(score_of(PRED) < top)
            parts |= {f"sum_{index}": self.row_total(s) for index, s in enumerate(scores)}
        return columns, parts

    @property
    def has_constant_score(self) -> Term:
        place = position(PRED, list(self.task.scores))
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
            first, last = (part(n, RANKED).cast("double") for n in ("truth_first", "truth_last"))
            inverted = last - first > UNLIKELY * call("sqrt", last + first)
            yield Finding("inverted", self.of_labelled(inverted))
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
        covariances = (
            part(f"sum_{index}", used & PRED.eq(label))
            - part(f"sum_{index}", used) * total(N, used & PRED.eq(label)) / rows
            for index, label in enumerate(self.task.scores)
        )
        return add_up(covariances) < -1e-9 * rows
