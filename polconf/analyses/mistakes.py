"""The rows behind a number: the mistakes that the model was surest of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polconf.analyses import Predictions
from polconf.charts.dots import MOST_DOTS, bars, row_names
from polconf.charts.figure import BLUE, Figure
from polconf.charts.parts import Result
from polconf.errors import Limit, UsageError, option, require_whole
from polconf.ir.plan import Output, Plan, double
from polconf.ir.steps import Filter, Join, Step, Top, derive, keep
from polconf.ir.terms import Term, col, when
from polconf.metrics.record import Roles
from polconf.queries.query import Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.task import PRED, TRUTH, Check, Task

MISTAKES = Limit(1_000_000, "mistakes to list for each segment", "Ask for fewer.")
_ROLES: Roles = frozenset({"truth", "pred", "score"})


class _Sureness(NamedTuple):
    shown: Sequence[Output]
    order: Sequence[Term]
    checks: Sequence[Check]
    whole: dict[str, Term]
    """Aggregates of the whole table that `shown` uses."""


def _of_two_classes(task: BinaryTask) -> _Sureness:
    task.require_score("errors")
    score, answer, checks = task.oriented(SCORE), task.answer, task.checks_for(_ROLES)
    cut = task.threshold
    # A threshold such as 600, or 0, says that undescribed scores are no probabilities.
    if task.has_probabilities and (task.score_is is not None or cut is None or 0 < cut < 1):
        checks += task.probability_checks
        confidence = when(answer, task.probability(score), 1.0 - task.probability(score))
        # Large logits all give a probability of 1.
        order = [-confidence, when(answer, -score, score)]
    elif cut is None:
        raise UsageError(
            "Scores that are no probabilities are sure only relative to a threshold. "
            f"Give {option('threshold')} in place of {option('pred')}."
        )
    else:
        confidence = when(answer, score - task.edge(cut), task.edge(cut) - score)
        order = [-confidence]
    negative, positive = task.two_labels.negative, task.two_labels.positive
    whole = {} if task.has_pred or negative.op == "lit" else {"negative": negative}
    pred = PRED if task.has_pred else when(answer, positive, col("negative") if whole else negative)
    shown = [
        task.label_output("pred", pred),
        double("score", SCORE),
        double("confidence", confidence),
    ]
    return _Sureness(shown, order, checks, whole)


def _of_several_classes(task: MulticlassTask) -> _Sureness:
    if not task.has_scores:
        raise UsageError(f"errors needs a score for each class. Give {option('scores')}.")
    shown = [task.label_output("pred", PRED), double("confidence", task.top_score)]
    return _Sureness(shown, [-task.top_score], [], {})


def surest_mistakes(
    data: Predictions[Task], segments: Segments, k: int, columns: Sequence[str]
) -> Query:
    task, source = data.task, data.task.source
    assert isinstance(task, BinaryTask | MulticlassTask)
    shown, order, checks, whole = (
        _of_two_classes(task) if isinstance(task, BinaryTask) else _of_several_classes(task)
    )
    require_whole("k", k, 1, MISTAKES.most)
    reads = {f"shown_{index}": source.resolve(name) for index, name in enumerate(columns)}
    own = [
        Output(name, col(ours), source.dtype(reads[ours]))
        for ours, name in zip(reads, columns, strict=True)
    ]
    rows = task.rows(segments, keep(list(reads)), reads)
    wrong = Filter(rows, task.complete(_ROLES) & task.has("pred") & ~task.hit, "mistakes")
    # Equally sure rows are ordered by what shows of them, so that row order changes nothing.
    plain = (
        one.term.cast("text") if one.dtype in (pl.Categorical, pl.Enum) else one.term
        for one in own
        if one.dtype is None or not one.dtype.is_nested()
    )
    order = [*order, TRUTH, *([PRED] if task.has_pred else []), *plain]
    step: Step = Top(
        derive(wrong, task.typed_labels(), "typed"), segments.keys, order, int(k), "surest"
    )
    faults, everyone = task.faults(*checks), Segments(source, None)
    if faults or whole:
        checked = reduce_rows(task, task.rows(everyone), everyone, {}, checks, whole=whole)
        step = Join(step, checked, ())
    plan = Plan(
        step,
        [*segments.outputs, *own],
        [task.label_output("truth", TRUTH), *shown],
        [*segments.order, *order],
        faults,
    )
    return data.query(data.display("errors", segments, _chart, _ROLES), plan)


def _chart(result: Result) -> Figure:
    shown = result.frame.head(MOST_DOTS).to_dicts()
    names = row_names(result, shown, "truth", "pred")
    rows = [
        {"name": name, "value": row["confidence"]} for name, row in zip(names, shown, strict=True)
    ]
    notes = ["Truth → predicted, and how sure the model was." if rows else "There are no mistakes."]
    return bars("Surest mistakes", rows, {"value": BLUE}, notes)
