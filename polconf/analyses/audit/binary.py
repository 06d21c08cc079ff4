"""What an audit finds in the labels, scores and predictions of a binary task."""

from __future__ import annotations

from collections.abc import Iterator

from polconf.analyses.audit.findings import (
    FINE,
    FINITE,
    HIGH,
    LOW,
    PERFECT_ERROR_RATE,
    RANKED,
    STATE,
    UNLIKELY,
    Finding,
    N,
    part,
    spread,
)
from polconf.analyses.audit.scan import TaskAudit
from polconf.errors import option
from polconf.ir.steps import (
    Filter,
    Rank,
    Select,
    Step,
    derive,
    keep,
)
from polconf.ir.terms import (
    FALSE,
    TRUE,
    Term,
    any_of,
    call,
    coalesce,
    col,
    largest,
    smallest,
    total,
    when,
)
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.columns import as_double
from polconf.tasks.segments import Segments
from polconf.tasks.task import LABEL, PRED, TRUTH

# Squares of scores beyond these would overflow or underflow, which is an error in PostgreSQL.
_TINY, _HUGE = 1e-100, 1e100
# An honest model often predicts a class of fewer rows perfectly.
_PERFECT_CLASS_ROWS = 20


class BinaryAudit(TaskAudit):
    task: BinaryTask

    def __init__(self, task: BinaryTask) -> None:
        super().__init__(task)
        self.scores = [SCORE] if task.has_scores else []
        self._usable = FINITE if task.has_scores else PRED.not_null()
        if task.score_is == "confidence":
            self.given = {"confidence": as_double(col("raw_score"), task.dtypes["score"])}
            self.scores = [col("confidence")]
            self._usable &= PRED.not_null()

    @property
    def expects_probabilities(self) -> bool:
        task = self.task
        if task.score_is is not None:
            return super().expects_probabilities
        # A threshold such as 600, or 0 for logits, says that the scores are not probabilities.
        return task.sign > 0 and (task.threshold is None or 0 < task.threshold < 1)

    def score_parts(self) -> tuple[dict[str, Term], dict[str, Term]]:
        size = call("clip", call("abs", SCORE), _TINY, _HUGE)
        moments = {"score_sum": call("clip", SCORE, -_HUGE, _HUGE), "square_sum": size * size}
        shown = when(STATE.eq(FINE), SCORE, self.scores[0]) if self.given else SCORE
        return {}, spread("shown", shown) | {n: self.row_total(m) for n, m in moments.items()}

    def known_labels(self, records: Step, twin: Term) -> tuple[Step, Term]:
        labels, kind = self.task.two_labels, self.task.label_type.kind
        if kind == "bool":
            return records, TRUE
        if labels.positive is None:
            # One stray word makes text of a whole column of 0 and 1.
            return records, LABEL.is_in(["0", "1"]) if kind == "text" else FALSE
        # The negative label is the commonest of those that could be.
        votes, most = col("votes"), col("most_votes")
        tally = total(col("uses"), labels.could_be_negative(LABEL) & ~twin).over(["label"])
        records = derive(records, {"votes": tally}, "label_votes")
        records = derive(records, {"most_votes": largest(votes).over()}, "leading_votes")
        negative = largest(LABEL, votes.eq(most) & (most > 0)).over()
        records = derive(records, {"negative": negative}, "negative_label")
        return records, labels.is_positive(LABEL) | coalesce(LABEL.eq(col("negative")), False)

    def contradictions(self, segments: Segments) -> Step:
        """The fewest predictions that would have to change for one threshold to explain all."""
        task, keys = self.task, segments.keys
        rows = Filter(task.rows(segments), SCORE.is_number() & PRED.not_null(), "predicted")
        columns = keep(keys) | {"score": task.oriented(SCORE), "actual": task.answer}
        columns |= {"mass": col("repeats")} if task.counted else {}
        explained = largest(col("tp") - col("fp"))
        changes = largest(col("positives")) - call("greatest", explained, 0.0)
        return Rank(Select(rows, columns, "scored_rows"), keys, {"changes": changes})

    def of_model(self) -> Iterator[Finding]:
        task = self.task
        if task.can_predict:
            answered = PRED.not_null() if task.has_pred else RANKED
            flagged = total(N, answered & task.answer)
            constant, advice = flagged.eq(0) | flagged.eq(total(N, answered)), ""
            if not task.has_pred and task.settings["threshold"] is None:
                advice = (
                    f"The default threshold, {task.threshold:g}, is the cause: "
                    f"give {option('threshold')}."
                )
            yield self.constant_prediction(constant, answered, advice)
        if task.has_pred and task.has_scores:
            flagged, passed = _sides(PRED, task.answer)
            crossed = self._top(passed & RANKED) > self._bottom(flagged & RANKED)
            # Cut-offs that differ by product or by row cross too, but they do not run backwards.
            reverse = self._top(flagged & RANKED) < self._bottom(passed & RANKED)
            grave = crossed & (reverse | self._scores_lower(flagged, passed))
            yield Finding("pred_contradicts_score", when(crossed, 1, 0), is_error=grave)
        if task.has_truth:
            positive, negative = _sides(TRUTH, task.actual)
            inverted = self.of_labelled(self._scores_lower(positive, negative))
            advice = f"Check {option('positive')} and {option('higher_is')}."
            yield Finding("inverted", inverted, advice=advice)
            yield Finding("too_perfect", self.of_labelled(self._is_perfect(positive, negative)))

    def _top(self, where: Term) -> Term:
        return largest(self.task.oriented(HIGH if self.task.sign > 0 else LOW), where)

    def _bottom(self, where: Term) -> Term:
        return smallest(self.task.oriented(LOW if self.task.sign > 0 else HIGH), where)

    def _rows(self, where: Term) -> Term:
        return total(N, where & self._usable).cast("double")

    def _scores_lower(self, these: Term, those: Term) -> Term:
        """Whether these rows score below those on average, beyond chance. It needs no sort."""
        task, rows, usable = self.task, self._rows, self._usable

        def moment(name: str, where: Term) -> Term:
            summed = part(name, where & usable) if task.has_scores else rows(where & task.answer)
            return summed / rows(where)

        sign = task.sign if task.has_scores else 1.0
        gap = sign * (moment("score_sum", these) - moment("score_sum", those))
        mean = moment("score_sum", these | those)
        variance = moment("square_sum", these | those) - mean * mean
        lower = gap < -UNLIKELY * call("sqrt", variance * (1.0 / rows(these) + 1.0 / rows(those)))
        if not task.has_scores:
            return lower
        # A constant score leaves only rounding in the gap and the variance.
        return lower & (self._top(those & usable) > self._bottom(these & usable))

    def _is_perfect(self, positive: Term, negative: Term) -> Term:
        task, rows, signs = self.task, self._rows, []
        if task.has_scores:
            signs.append(self._bottom(positive & RANKED) > self._top(negative & RANKED))
        if task.can_predict:
            fnr = rows(positive & ~task.answer) / rows(positive)
            fpr = rows(negative & task.answer) / rows(negative)
            signs.append(fnr + fpr <= PERFECT_ERROR_RATE)
        enough = (rows(positive) >= _PERFECT_CLASS_ROWS) & (rows(negative) >= _PERFECT_CLASS_ROWS)
        return enough & any_of(signs)


def _sides(label: Term, is_positive: Term) -> tuple[Term, Term]:
    return label.not_null() & is_positive, label.not_null() & ~is_positive
