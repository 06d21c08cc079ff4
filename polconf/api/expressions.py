"""Each metric as a function that returns a native `pl.Expr`.

They work in `select`, `group_by`, `over` and `group_by_dynamic`. An expression cannot raise, so
invalid data in a group gives null.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypedDict, Unpack

import polars as pl

from polconf.api import native
from polconf.api.evaluation import checked_zero_division
from polconf.api.native import Column
from polconf.errors import UsageError, unknown
from polconf.ir.terms import col
from polconf.metrics.averages import Average
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import request
from polconf.plans.columns import require_number

Scores = Column | Mapping[Any, Column]


class ScoreOptions(TypedDict, total=False):
    positive: object
    """The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}."""
    weight: Column | None
    labels: Iterable[object] | None
    """The classes in order, which makes the task multiclass."""
    average: Average | None
    """For multiclass; "macro" by default. None gives a struct with a field for each class."""


class RateOptions(ScoreOptions, total=False):
    threshold: float | None
    """Makes the second argument a score: `score >= threshold` predicts positive."""
    zero_division: float | None
    """For multiclass: the value of a class whose rate is undefined."""


class RateFunction(Protocol):
    def __call__(self, truth: Column, pred: Column, **options: Unpack[RateOptions]) -> pl.Expr: ...


class ScoreFunction(Protocol):
    def __call__(
        self, truth: Column, score: Scores, **options: Unpack[ScoreOptions]
    ) -> pl.Expr: ...


def _require_options(
    options: Mapping[str, object], known: Iterable[str], *, multiclass: bool
) -> None:
    for name, value in options.items():
        if name not in known:
            raise unknown("option", name, known)
        if multiclass and name in ("positive", "threshold") and value is not None:
            raise UsageError(f"{name}= is for two classes. Drop it, or drop labels=.")
        if not multiclass and (
            name == "average" or (name in ("labels", "zero_division") and value is not None)
        ):
            raise UsageError(
                f"{name}= is for several classes. Give labels= for a rate, "
                "or the scores as {label: column}."
            )


def _rate(name: str, truth: Column, pred: Column, options: RateOptions) -> pl.Expr:
    asked, labels, weight = request(name), options.get("labels"), options.get("weight")
    _require_options(options, RateOptions.__annotations__, multiclass=labels is not None)
    if labels is not None:
        average, fill = (
            options.get("average", "macro"),
            checked_zero_division(options.get("zero_division")),
        )
        value = native.multiclass_counts(asked, truth, pred, labels, average, weight, fill)
    else:
        positive, threshold = options.get("positive"), options.get("threshold")
        fields = native.binary_counts(
            {"value": asked.term}, truth, pred, positive, threshold, weight
        )
        value = fields.struct.field("value")
    if (
        asked.metric.kind == "count"
        and weight is None
        and options.get("average", "macro") is not None
    ):
        value = value.cast(pl.Int64)
    return value.alias(asked.column)


def _of_scores(name: str, truth: Column, score: Scores, options: ScoreOptions) -> pl.Expr:
    asked, weight = request(name), options.get("weight")
    _require_options(options, ScoreOptions.__annotations__, multiclass=isinstance(score, Mapping))
    if isinstance(score, Mapping):
        labels, average = options.get("labels"), options.get("average", "macro")
        return native.multiclass_scores(asked, truth, score, labels, average, weight).alias(
            asked.column
        )
    if asked.metric.formula is None:
        raise UsageError(
            f"{asked.column} is for several classes. Give the scores as {{label: column}}."
        )
    return native.binary_scores(asked, truth, score, options.get("positive"), weight).alias(
        asked.column
    )


def _describe(function: Any, name: str) -> None:
    metric = request(name).metric
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{metric.description}\n\n`{metric.formula}`; null when {metric.null_when}."


def rate_function(name: str) -> RateFunction:
    def function(truth: Column, pred: Column, **options: Unpack[RateOptions]) -> pl.Expr:
        return _rate(name, truth, pred, options)

    _describe(function, name)
    return function


def _score_function(name: str) -> ScoreFunction:
    def function(truth: Column, score: Scores, **options: Unpack[ScoreOptions]) -> pl.Expr:
        return _of_scores(name, truth, score, options)

    _describe(function, name)
    return function


def confusion_counts(
    truth: Column,
    pred: Column,
    *,
    positive: object = None,
    threshold: float | None = None,
    weight: Column | None = None,
) -> pl.Expr:
    """A struct of tp, fp, fn and tn: integers, or with `weight` sums of weights.

    >>> frame = pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.7, 0.2]})
    >>> frame.select(confusion_counts("y", "p", threshold=0.5)).item()
    {'tp': 1, 'fp': 1, 'fn': 1, 'tn': 0}
    """
    terms = {name: col(name).cast("int" if weight is None else "double") for name in COUNTS}
    return native.binary_counts(terms, truth, pred, positive, threshold, weight).alias(
        "confusion_counts"
    )


def _with_argument(name: str, argument: float) -> str:
    return f"{name}({require_number(f'The argument of {name}', argument)!r})".replace(".0)", ")")


def fbeta(truth: Column, pred: Column, beta: float, **options: Unpack[RateOptions]) -> pl.Expr:
    """F score in which recall counts `beta` times as much as precision."""
    return _rate(_with_argument("fbeta", beta), truth, pred, options)


def kappa(
    truth: Column,
    pred: Column,
    penalty: Literal["linear", "quadratic"] | None = None,
    **options: Unpack[RateOptions],
) -> pl.Expr:
    """Cohen's kappa. A `penalty` weighs a miss by its distance in the order of `labels`."""
    return _rate("kappa" if penalty is None else f"kappa({penalty})", truth, pred, options)


def partial_auc(
    truth: Column, score: Scores, max_fpr: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Area under the ROC curve up to `max_fpr`, scaled so that chance is 0.5."""
    return _of_scores(_with_argument("partial_auc", max_fpr), truth, score, options)


def ece(
    truth: Column, score: Scores, bins: int | None = None, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Expected calibration error over equal bins of probability, ten by default."""
    return _of_scores("ece" if bins is None else _with_argument("ece", bins), truth, score, options)


def top_k_accuracy(
    truth: Column, score: Mapping[Any, Column], k: int, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Share of rows whose true class is among the `k` highest scores."""
    return _of_scores(_with_argument("top_k_accuracy", k), truth, score, options)


tp = rate_function("tp")
fp = rate_function("fp")
fn = rate_function("fn")
tn = rate_function("tn")
accuracy = rate_function("accuracy")
precision = rate_function("precision")
ppv = rate_function("ppv")
fdr = rate_function("fdr")
false_omission_rate = rate_function("false_omission_rate")
npv = rate_function("npv")
recall = rate_function("recall")
tpr = rate_function("tpr")
sensitivity = rate_function("sensitivity")
fpr = rate_function("fpr")
fall_out = rate_function("fall_out")
fnr = rate_function("fnr")
miss_rate = rate_function("miss_rate")
tnr = rate_function("tnr")
specificity = rate_function("specificity")
prevalence = rate_function("prevalence")
selection_rate = rate_function("selection_rate")
error_rate = rate_function("error_rate")
f1 = rate_function("f1")
jaccard = rate_function("jaccard")
balanced_accuracy = rate_function("balanced_accuracy")
mcc = rate_function("mcc")
informedness = rate_function("informedness")
markedness = rate_function("markedness")
g_mean = rate_function("g_mean")
fowlkes_mallows = rate_function("fowlkes_mallows")
positive_likelihood_ratio = rate_function("positive_likelihood_ratio")
lr_plus = rate_function("lr_plus")
negative_likelihood_ratio = rate_function("negative_likelihood_ratio")
lr_minus = rate_function("lr_minus")
diagnostic_odds_ratio = rate_function("diagnostic_odds_ratio")
dor = rate_function("dor")
roc_auc = _score_function("roc_auc")
ks = _score_function("ks")
average_precision = _score_function("average_precision")
gini = _score_function("gini")
log_loss = _score_function("log_loss")
brier = _score_function("brier")
