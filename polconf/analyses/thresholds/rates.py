"""Rates at a threshold, over the rows that each of them uses."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.errors import UsageError, method
from polconf.ir.terms import (
    Term,
    call,
    col,
    running,
)
from polconf.metrics.record import ANSWERED, COUNTS, LABELLED, Roles
from polconf.metrics.registry import Request
from polconf.metrics.selection import DEFAULT_RATES, MetricSelection, Names
from polconf.tasks.binary import BinaryTask

_TP, _FP, _FN, _TN = map(col, COUNTS)


def select_rates(task: BinaryTask, names: Names, what: str) -> MetricSelection:
    task.require_score(what)
    selection = task.select(DEFAULT_RATES if names is None else names, has_threshold=True)
    of_scores = [asked for asked in selection.asked if asked.metric.of_scores]
    if of_scores and not selection.everything:
        raise UsageError(
            f"{of_scores[0].column} does not depend on a threshold, and {what} takes only rates. "
            f"Ask {method('metrics')} for it."
        )
    return selection.without(of_scores)


def roles_used(task: BinaryTask, selection: MetricSelection) -> Roles:
    """Here it is the score that predicts."""
    roles = selection.roles
    if "pred" not in roles or (task.unanswered_is_wrong and "truth" in roles):
        return roles - ANSWERED
    return (roles - ANSWERED) | {"score"}


def unscored_sums(task: BinaryTask, selection: MetricSelection) -> dict[str, Term]:
    """Aggregates of the labelled rows that have no score, if a metric counts those."""
    if not task.unanswered_is_wrong and all(r.roles != LABELLED for r in selection.asked):
        return {}
    among = ~task.has("score") & task.has("weight")
    sides = {"unscored_positives": task.actual, "unscored_negatives": ~task.actual}
    return {name: task.mass(among & side) for name, side in sides.items()}


def rate_at_threshold(task: BinaryTask, asked: Request) -> Term:
    """A rate over the counts of the labelled rows with a score, and of the others that it uses."""
    tp, fp, fn, tn = _TP, _FP, _FN, _TN
    if task.unanswered_is_wrong or asked.roles == LABELLED:
        fp, fn = fp + col("unscored_negatives"), fn + col("unscored_positives")
    if asked.roles == ANSWERED:
        fp, tn = fp + col("unlabelled_flagged"), tn + col("unlabelled_passed")
    return asked.term.substitute(dict(zip(COUNTS, (tp, fp, fn, tn), strict=True)))


def counts_unlabelled(selection: MetricSelection) -> bool:
    return any(asked.roles == ANSWERED for asked in selection.asked)


def on_each_side(
    mass: str, flagged: str, passed: str, keys: Sequence[str], level: Term
) -> dict[str, Term]:
    return {
        flagged: running(col(mass)).over(keys, [-level]),
        passed: call("running_before", col(mass)).over(keys, [level]),
    }
