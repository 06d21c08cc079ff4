"""Each metric as a function that returns a native `pl.Expr`.

They work in `select`, `group_by`, `over` and `group_by_dynamic`. An expression cannot raise, so
invalid data in a group gives null.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias

import polars as pl

from polconf.api.expression_builder import Arguments, Column, binary_counts, expression
from polconf.api.keywords import checks_keywords
from polconf.metrics.averages import Average
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import request
from polconf.tasks.binary import Outcome, ScoreIs
from polconf.tasks.columns import require_number
from polconf.tasks.task import MissingPred

Scores: TypeAlias = Column | Mapping[Any, Column]
P = ParamSpec("P")
_MEANINGS = {
    "truth": "The true labels: a column's name or an expression. None for a rate that needs none.",
    "pred": "The predicted labels or, with `threshold` or `score_is`, the scores.",
    "score": "The scores, or for several classes `{label: column}`.",
    "beta": "How many times as much recall counts as precision.",
    "penalty": '"linear" or "quadratic" weighs a miss by its distance in the order of `labels`.',
    "favourable": 'The outcome that is good for the person: "positive" or "negative".',
    "max_fpr": "The highest false positive rate.",
    "min_precision": "The lowest precision.",
    "bins": "How many equal bins of probability. Defaults to 10.",
    "k": "How many of the highest scores.",
    "positive": "The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.",
    "threshold": "A number or a column: `score >= threshold` predicts positive.",
    "score_is": '"probability", "logit" or "raw", as in `pcf.binary`.',
    "missing_pred": '"wrong" counts a labelled row with no prediction as a mistake.',
    "weight": "Sampling weights: a column's name or an expression.",
    "labels": "The classes in order, which makes the task multiclass.",
    "average": '"macro" (what "auto" takes), "micro", "weighted", or None for a field per class.',
    "zero_division": "For several classes: the value of a class whose rate is undefined.",
}


class RateFunction(Protocol):
    def __call__(
        self,
        truth: Column | None,
        pred: Column,
        *,
        positive: object = None,
        threshold: float | Column | None = None,
        score_is: ScoreIs | None = None,
        missing_pred: MissingPred | None = None,
        weight: Column | None = None,
        labels: Iterable[object] | None = None,
        average: Average | Literal["auto"] | None = "auto",
        zero_division: float | None = None,
    ) -> pl.Expr:
        """A count or a rate, as an aggregate. `help()` gives its formula and its arguments."""


class ScoreFunction(Protocol):
    def __call__(
        self,
        truth: Column,
        score: Scores,
        *,
        positive: object = None,
        score_is: ScoreIs | None = None,
        weight: Column | None = None,
        labels: Iterable[object] | None = None,
        average: Average | Literal["auto"] | None = "auto",
    ) -> pl.Expr:
        """A metric of scores, as an aggregate. `help()` gives its formula and its arguments."""


def _documented(
    function: Callable[P, pl.Expr], name: str, summary: str, example: str
) -> Callable[P, pl.Expr]:
    code = function.__code__
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    listed = "".join(f"    {one}: {_MEANINGS[one]}\n" for one in arguments)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"{summary}\n\nArgs:\n{listed}\n"
        '>>> frame = pl.DataFrame({"y": [1, 0, 1], "p": [1, 1, 0], "s": [0.9, 0.7, 0.2]})\n'
        f">>> frame.select(pcf.{name}({example})).shape\n(1, 1)\n"
    )
    return checks_keywords(function)


def _of_metric(name: str, example: str) -> Callable[[Callable[P, pl.Expr]], Callable[P, pl.Expr]]:
    """Documents the function of a metric from its record."""
    metric = request(name).metric
    formula = metric.formula or metric.multiclass
    summary = f"{metric.description}\n\n`{formula}`; null when {metric.null_when}."
    return lambda function: _documented(function, name.partition("(")[0], summary, example)


def _expression(name: str, arguments: Mapping[str, Any], argument: str | None = None) -> pl.Expr:
    """From a function's own `arguments`, of which the metric may take one, as fbeta takes beta."""
    given = {one: value for one, value in arguments.items() if one in _MEANINGS}
    if argument is not None and (value := given.pop(argument)) is not None:
        if argument != "penalty":
            value = repr(require_number(f"The argument of {name}", value)).removesuffix(".0")
        name = f"{name}({value})"
    second = given.pop("pred" if "pred" in given else "score")
    return expression(name, Arguments(second=second, **given))


def rate_function(name: str) -> RateFunction:
    @_of_metric(name, '"y", "p"')
    def function(
        truth: Column | None,
        pred: Column,
        *,
        positive: object = None,
        threshold: float | Column | None = None,
        score_is: ScoreIs | None = None,
        missing_pred: MissingPred | None = None,
        weight: Column | None = None,
        labels: Iterable[object] | None = None,
        average: Average | Literal["auto"] | None = "auto",
        zero_division: float | None = None,
    ) -> pl.Expr:
        return _expression(name, locals())

    return function


def _score_function(name: str) -> ScoreFunction:
    @_of_metric(name, '"y", "s"')
    def function(
        truth: Column,
        score: Scores,
        *,
        positive: object = None,
        score_is: ScoreIs | None = None,
        weight: Column | None = None,
        labels: Iterable[object] | None = None,
        average: Average | Literal["auto"] | None = "auto",
    ) -> pl.Expr:
        return _expression(name, locals())

    return function


@checks_keywords
def confusion_counts(
    truth: Column,
    pred: Column,
    *,
    positive: object = None,
    threshold: float | Column | None = None,
    missing_pred: MissingPred | None = None,
    weight: Column | None = None,
) -> pl.Expr:
    """A struct of tp, fp, fn and tn: integers, or with `weight` sums of weights.

    Args:
        truth: The true labels: a column's name or an expression.
        pred: The predicted labels or, with `threshold`, the scores.
        positive: The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.
        threshold: `score >= threshold` predicts positive.
        missing_pred: "wrong" counts a labelled row with no prediction as a mistake.
        weight: Sampling weights: a column's name or an expression.

    >>> frame = pl.DataFrame({"y": [1, 0, 1], "p": [0.9, 0.7, 0.2]})
    >>> frame.select(pcf.confusion_counts("y", "p", threshold=0.5)).item()
    {'tp': 1, 'fp': 1, 'fn': 1, 'tn': 0}
    """
    given = Arguments(truth, pred, positive, threshold, weight, missing_pred=missing_pred)
    return binary_counts(COUNTS, given).alias("confusion_counts")


@_of_metric("favourable_rate", 'None, "p", "negative"')
def favourable_rate(
    truth: Column | None,
    pred: Column,
    favourable: Outcome,
    *,
    positive: object = None,
    threshold: float | Column | None = None,
    score_is: ScoreIs | None = None,
    missing_pred: MissingPred | None = None,
    weight: Column | None = None,
) -> pl.Expr:
    return _expression("favourable_rate", locals())


@_of_metric("fbeta(1)", '"y", "p", 2')
def fbeta(
    truth: Column,
    pred: Column,
    beta: float,
    *,
    positive: object = None,
    threshold: float | Column | None = None,
    score_is: ScoreIs | None = None,
    missing_pred: MissingPred | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
    zero_division: float | None = None,
) -> pl.Expr:
    return _expression("fbeta", locals(), "beta")


@_of_metric("kappa", '"y", "p"')
def kappa(
    truth: Column,
    pred: Column,
    penalty: Literal["linear", "quadratic"] | None = None,
    *,
    positive: object = None,
    threshold: float | Column | None = None,
    score_is: ScoreIs | None = None,
    missing_pred: MissingPred | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
    zero_division: float | None = None,
) -> pl.Expr:
    return _expression("kappa", locals(), "penalty")


@_of_metric("partial_auc(1)", '"y", "s", 0.1')
def partial_auc(
    truth: Column,
    score: Scores,
    max_fpr: float,
    *,
    positive: object = None,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("partial_auc", locals(), "max_fpr")


@_of_metric("recall_at_fpr(1)", '"y", "s", 0.1')
def recall_at_fpr(
    truth: Column,
    score: Scores,
    max_fpr: float,
    *,
    positive: object = None,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("recall_at_fpr", locals(), "max_fpr")


@_of_metric("recall_at_precision(1)", '"y", "s", 0.9')
def recall_at_precision(
    truth: Column,
    score: Scores,
    min_precision: float,
    *,
    positive: object = None,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("recall_at_precision", locals(), "min_precision")


@_of_metric("precision_at_k(1)", '"y", "s", 2')
def precision_at_k(
    truth: Column,
    score: Scores,
    k: int,
    *,
    positive: object = None,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("precision_at_k", locals(), "k")


@_of_metric("ece", '"y", "s"')
def ece(
    truth: Column,
    score: Scores,
    bins: int | None = None,
    *,
    positive: object = None,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("ece", locals(), "bins")


@_of_metric("top_k_accuracy(1)", '"y", {0: 1 - pl.col("s"), 1: "s"}, 1')
def top_k_accuracy(
    truth: Column,
    score: Mapping[Any, Column],
    k: int,
    *,
    score_is: ScoreIs | None = None,
    weight: Column | None = None,
    labels: Iterable[object] | None = None,
    average: Average | Literal["auto"] | None = "auto",
) -> pl.Expr:
    return _expression("top_k_accuracy", locals(), "k")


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
mean_score = _score_function("mean_score")
oe_ratio = _score_function("oe_ratio")
spiegelhalter_z = _score_function("spiegelhalter_z")
