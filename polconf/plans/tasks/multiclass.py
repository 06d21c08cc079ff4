"""A multiclass task: the classes, their order, and the prediction by highest score."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from polconf.errors import UsageError, listing
from polconf.ir.steps import Table
from polconf.ir.terms import (
    FALSE,
    Term,
    add_up,
    any_of,
    bucket,
    call,
    cases,
    col,
    count,
    position,
    when,
)
from polconf.metrics.registry import Request
from polconf.plans.columns import at_precision, plain
from polconf.plans.tasks.losses import bin_edges, mean_loss
from polconf.plans.tasks.task import PRED, TRUTH, Check, Task

MOST_SCORED_CLASSES = 1_000


def listed_labels(labels: Iterable[object] | None) -> list[object] | None:
    if labels is None:
        return None
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise UsageError(f"labels= takes the classes in order, such as ['a', 'b'], not {labels!r}.")
    return [*map(plain, labels)]


def unknown_label_check(labels: Sequence[Any], found: Sequence[Term], given_as: str) -> Check:
    strangers = [when(position(label, labels).is_null(), label) for label in found]
    return Check(
        "labels",
        any_of(count(stranger.not_null()) > 0 for stranger in strangers),
        f"The data holds the labels {{found}}, which {given_as} does not name. "
        "Add them there, or leave those rows out.",
        strangers,
    )


class MulticlassTask(Task):
    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        scores: Mapping[Any, str] | None = None,
        labels: Iterable[object] | None = None,
        weight: str | None = None,
        count: str | None = None,
    ) -> None:
        if pred is None and scores is None:
            raise UsageError("There is nothing to evaluate. Give pred=, scores= or both.")
        if scores is not None and not (
            isinstance(scores, Mapping) and 2 <= len(scores) <= MOST_SCORED_CLASSES
        ):
            raise UsageError(
                f"scores= maps each of 2 to {MOST_SCORED_CLASSES:,} labels to its column, "
                "such as {'cat': 'p_cat', 'dog': 'p_dog'}."
            )
        scored = {f"score_{i}": column for i, column in enumerate((scores or {}).values())}
        super().__init__(source, {"truth": truth, "pred": pred} | scored, weight, count)
        named = listed_labels(labels)
        self.settings |= {"scores": scores, "labels": named}
        self.read_labels(truth, pred, named or listed_labels(scores) or [])
        self.labels = self.domain.order if named is None else self.domain.values(named, "labels=")
        self.is_ordered = self.labels is not None or self.domain.kind != "text"
        self.scores: dict[Any, Term] = {}
        if scores is not None:
            self._read_scores(scores, named is not None)
        self.checks += self._label_checks(named is not None)

    def _read_scores(self, scores: Mapping[Any, str], labels_named: bool) -> None:
        columns = dict(zip(self.domain.values(scores, "scores="), scores.values(), strict=True))
        order = self.labels or ()
        if labels_named and set(order) != set(columns):
            odd = listing(sorted(set(order) ^ set(columns)))
            raise UsageError(
                f"labels= and scores= disagree on {odd}. Name the same classes in both."
            )
        self.labels = (
            *(label for label in order if label in columns),
            *sorted(set(columns) - set(order)),
        )
        for index, label in enumerate(self.labels):
            self.read_score(f"score_{index}", columns[label])
            self.scores[label] = col(f"score_{index}")
        if "pred" not in self.definitions:
            self.definitions["pred"] = when(
                self.definitions["intact"], self.leader.substitute(self.definitions)
            )

    def _label_checks(self, labels_named: bool) -> list[Check]:
        if labels_named or self.scores:
            assert self.labels is not None
            given_as = "labels=" if labels_named else "scores="
            return [unknown_label_check(self.labels, [*map(col, self.given_roles)], given_as)]
        if (fraction := self.domain.is_fraction(PRED)) == FALSE:
            return []
        message = (
            "pred holds fractions such as {found}. "
            "If they are scores, give them as scores=; if they are classes, name them in labels=."
        )
        return [Check("pred", count(fraction) > 0, message, [when(fraction, PRED)])]

    @property
    def top_score(self) -> Term:
        return call("greatest", *self.scores.values())

    @property
    def leader(self) -> Term:
        """The class with the highest score. A tie goes to the first in class order."""
        return call("pick", call("arg_greatest", *self.scores.values()), *self.scores)

    @property
    def probability_check(self) -> Check:
        scores = list(self.scores.values())
        outside = any_of((score < 0.0) | (score > 1.0) for score in scores)
        # Each score may have been rounded to two decimals.
        slack = min(0.005 * len(scores), 0.1) + 1e-9
        wrong = self.intact & (outside | (call("abs", add_up(scores) - 1.0) > slack))
        return Check(
            "probability",
            count(wrong) > 0,
            "This needs probabilities, each in [0, 1] and summing to 1, but some rows hold other "
            "scores, with sums such as {found}. Give probabilities, or ask for a ranking metric.",
            [when(wrong, add_up(scores))],
        )

    def loss_columns(self, losses: Sequence[Request]) -> list[dict[str, Term]]:
        """What the losses see of a row, in rounds: each may use the columns of those before."""
        scores, p_true = list(self.scores.values()), col("p_true")
        first = {
            "p_true": cases((TRUTH.eq(label), score) for label, score in self.scores.items()),
            "true_index": position(TRUTH, list(self.scores)),
            "p": self.top_score,
            "squares": add_up(score * score for score in scores),
        }
        ahead = (
            when((score > p_true) | (score.eq(p_true) & (col("true_index") > index)), 1.0, 0.0)
            for index, score in enumerate(scores)
        )
        dtype = self.dtypes["score_0"]
        second = {"classes_ahead": add_up(ahead)} | {
            f"bin_{r.column}": bucket(col("p"), [at_precision(e, dtype) for e in bin_edges(r)])
            for r in losses
            if r.metric.binned
        }
        return [first, second]

    def loss(self, asked: Request) -> Term:
        ahead = col("classes_ahead")
        meanings = {"rank": ahead, "y": when(ahead.eq(0.0), 1.0, 0.0)}
        return mean_loss(self, asked, asked.multiclass_term.substitute(meanings))
