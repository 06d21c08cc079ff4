"""One number from arrays, and a scorer for scikit-learn's searches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Literal, overload

import numpy as np
import polars as pl

from polconf.analyses import measure as quick
from polconf.api.binary import binary
from polconf.api.keywords import checks_keywords
from polconf.api.multiclass import multiclass
from polconf.api.multilabel import multilabel
from polconf.backends.arrays import Array
from polconf.errors import DataError, UsageError
from polconf.metrics.averages import Average
from polconf.metrics.rates import FAVOURABLE_RATE
from polconf.metrics.record import Metric
from polconf.metrics.registry import BUILT_IN, Request, define, request, requests
from polconf.tasks.binary import ScoreIs
from polconf.tasks.columns import listed_labels, plain, require_number
from polconf.tasks.summary import Averaging


@overload
def measure(
    names: str,
    y_true: Any,
    y_pred: Any,
    *,
    weight: Any = None,
    positive: object = None,
    average: Average | Literal["auto"] = "auto",
    labels: Iterable[object] | None = None,
    zero_division: float | None = None,
    threshold: float | None = None,
    score_is: ScoreIs | None = None,
) -> float: ...
@overload
def measure(
    names: list[str] | tuple[str, ...],
    y_true: Any,
    y_pred: Any,
    *,
    weight: Any = None,
    positive: object = None,
    average: Average | Literal["auto"] = "auto",
    labels: Iterable[object] | None = None,
    zero_division: float | None = None,
    threshold: float | None = None,
    score_is: ScoreIs | None = None,
) -> dict[str, float]: ...
@checks_keywords
def measure(
    names: str | Sequence[str],
    y_true: Any,
    y_pred: Any,
    *,
    weight: Any = None,
    positive: object = None,
    average: Average | Literal["auto"] = "auto",
    labels: Iterable[object] | None = None,
    zero_division: float | None = None,
    threshold: float | None = None,
    score_is: ScoreIs | None = None,
) -> float | dict[str, float]:
    """A metric of arrays as a float, or several as a dict. Undefined is NaN.

    A float cannot say how many rows it left out, so a missing value is an error here.

    Args:
        names: One metric, or a list of them.
        y_true: The true labels, from NumPy, pandas, Polars or a list.
        y_pred: The predicted labels or, for a metric of scores or with `threshold`, the scores.
            For several classes the scores have a column for each, as `predict_proba` gives them.
        weight: Sampling weights.
        positive: The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.
        average: "macro", "micro" or "weighted", which makes the task multiclass.
        labels: The classes in order, which makes the task multiclass.
        zero_division: The value of a rate that is undefined.
        threshold: `y_pred >= threshold` predicts positive.
        score_is: "probability", "logit" or "raw", as in `pcf.binary`.

    >>> pcf.measure("f1", [1, 0, 1, 1], [1, 0, 0, 1])
    0.8
    >>> pcf.measure(["recall", "roc_auc"], [1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1])
    {'recall': 0.5, 'roc_auc': 0.75}
    """
    listed = [names] if isinstance(names, str) else list(names)
    call = _Call(
        listed,
        requests(listed),
        positive,
        average,
        listed_labels(labels),
        zero_division,
        threshold,
        score_is,
    )
    found = call.run(_array(y_true), _array(y_pred), None if weight is None else _array(weight))
    values = {name: found[request(name).column] for name in listed}
    return values[names] if isinstance(names, str) else values


def _array(values: Any) -> Array:
    """Text and numbers that are held as objects get a type. Anything else stays as it is."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        array = np.array(values, object)  # NumPy would spell a NaN among them as "nan".
    else:
        try:
            array = np.asarray(values)
        except ValueError:  # Lists of labels differ in length.
            array = np.fromiter(values, object)
    if array.dtype == object and array.ndim == 1:
        kinds = set(map(type, array))
        if kinds == {str} or kinds <= {bool, int, float}:
            return np.array(array.tolist())
    return array


@dataclass(frozen=True)
class _Call:
    names: Sequence[str]
    asked: Sequence[Request]
    positive: object
    average: Average | Literal["auto"]
    labels: list[object] | None
    zero_division: float | None
    threshold: float | None
    score_is: ScoreIs | None

    def run(self, truth: Array, second: Array, weight: Array | None) -> dict[str, float]:
        lengths = {
            len(array) if array.ndim else None
            for array in (truth, second, weight)
            if array is not None
        }
        if len(lengths) > 1 or None in lengths:
            raise UsageError(
                "y_true, y_pred and weight must be arrays with one entry for each row."
            )
        if truth.shape[1:] == (1,):
            truth = truth[:, 0]
        several = self._has_classes(second)
        if (
            several
            and (self.positive is not None or self.threshold is not None)
            and truth.ndim == 1
        ):
            raise UsageError(
                "positive= and threshold= are for two classes, with no average= or labels=."
            )
        found = self._quickly(truth, second, weight, several=several)
        found = found or self._evaluated(truth, second, weight, several=several)
        if self.zero_division is None:
            return found
        fill = require_number("zero_division", self.zero_division)
        rates = (one.column for one in self.asked if one.metric.kind == "rate")
        return found | {name: fill for name in rates if np.isnan(found[name])}

    @property
    def _takes_scores(self) -> bool:
        told = self.threshold is not None or self.score_is is not None
        return told or any(one.metric.of_scores for one in self.asked)

    def _has_classes(self, second: Array) -> bool:
        """Never decided by the labels that happen to be there, unless that changes nothing."""
        if self.average != "auto" or self.labels is not None:
            return True
        if second.ndim > 1:
            return bool(second.shape[1] > 2)
        # Accuracy, MCC and their like are the same whichever label is positive.
        is_symmetric = all(
            one.metric.kind == "rate" and one.metric.multiclass for one in self.asked
        )
        return is_symmetric and self.positive is None and not self._takes_scores

    def _quickly(
        self, truth: Array, second: Array, weight: Array | None, *, several: bool
    ) -> dict[str, float] | None:
        asked, scores = self.asked, self._takes_scores
        is_usual = all(one.metric.formula and one.metric is not FAVOURABLE_RATE for one in asked)
        if (
            not is_usual
            or self.score_is
            or not quick.are_plain(truth, second, weight, scores=scores)
        ):
            return None
        positive = plain(self.positive)
        if scores and not several:
            cut = None if self.threshold is None else require_number("threshold", self.threshold)
            return quick.binary_scores(asked, truth, second, weight, positive, cut)
        if not several:
            return quick.binary_rates(asked, truth, second, weight, positive)
        averaging = Averaging(
            False, "macro" if self.average == "auto" else self.average, self.zero_division
        )
        return (
            None
            if scores
            else quick.class_rates(asked, truth, second, weight, self.labels, averaging)
        )

    def _evaluated(
        self, truth: Array, second: Array, weight: Array | None, *, several: bool
    ) -> dict[str, float]:
        arrays = {"y_true": truth, "y_pred": second, "weight": weight}
        table = {name: _column(array) for name, array in arrays.items() if array is not None}
        options: dict[str, Any] = {
            "truth": "y_true",
            "weight": None if weight is None else "weight",
        }
        scores = self._takes_scores or (second.ndim > 1 and truth.ndim == 1)
        given = {"score_is": self.score_is, "threshold": self.threshold, "labels": self.labels}
        options |= {name: value for name, value in given.items() if value is not None}
        names, role = self.names, "scores" if scores else "pred"
        options[
            role if several or table["y_true"].dtype.is_nested() else role.removesuffix("s")
        ] = "y_pred"
        if table["y_true"].dtype.is_nested():
            if truth.ndim > 1:
                options.setdefault("labels", range(truth.shape[1]))
            query = multilabel(table, **options).metrics
        elif several:
            query = multiclass(table, **options).metrics
        else:
            query = binary(table, positive=self.positive, **options).metrics
        fill = self.zero_division if several else None
        try:
            row = (
                query(names, average=self.average, zero_division=fill).collect().row(0, named=True)
            )
        except DataError as error:
            if several or len(set(truth.tolist())) < 3:
                raise
            raise DataError(f"{error} Here, average= makes the task multiclass.") from None
        if row["n_missing"]:
            raise DataError(
                f"{row['n_missing']:,} rows have a missing value, which one number cannot show. "
                "Drop or fill them, or use pcf.binary() or pcf.multiclass(), which count them."
            )
        return {
            one.column: nan if row[one.column] is None else float(row[one.column])
            for one in self.asked
        }


def _column(array: Array) -> pl.Series:
    if array.dtype != object:
        return pl.Series(array)
    # pandas' marks for a missing value are the ones that differ from themselves.
    known = (str, bool, int, list, tuple, set, np.ndarray)
    values = [
        v if isinstance(v, known) or (v == v) is True else None for v in map(_plain_value, array)
    ]
    return pl.Series([list(v) if isinstance(v, set | tuple) else v for v in values], strict=False)


def _plain_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@dataclass(frozen=True)
class Scorer:
    """Made by `pcf.scorer`. Higher is better, so a loss comes with a minus sign."""

    names: str | tuple[str, ...]
    options: dict[str, Any]
    own_rates: Sequence[Metric]
    """Those that the user defined, of which a worker's process has not heard."""

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        for metric in self.own_rates:
            define(metric)
        listed = [self.names] if isinstance(self.names, str) else self.names
        cut = self.options.get("threshold") is not None
        of_scores = [name for name in listed if cut or request(name).metric.of_scores]
        of_labels = [name for name in listed if name not in of_scores]
        options = self.options | {"weight": sample_weight}
        found: dict[str, float] = {}
        if of_labels:
            found |= measure(of_labels, y, estimator.predict(X), **options)
        if of_scores:
            scores, reading = _scores(estimator, X, options)
            found |= measure(of_scores, y, scores, **options | reading)
        signed = {
            name: -found[name] if request(name).metric.better == "lower" else found[name]
            for name in listed
        }
        return signed[self.names] if isinstance(self.names, str) else signed

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this before they pass weights on."""
        return True


def _scores(estimator: Any, X: Any, options: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
    """A fitted model's scores, and the options that say what they are."""
    has_probabilities = hasattr(estimator, "predict_proba")
    scores = np.asarray(
        (estimator.predict_proba if has_probabilities else estimator.decision_function)(X)
    )
    reading: dict[str, Any] = {} if has_probabilities else {"score_is": "raw"}
    classes = [*map(plain, estimator.classes_)]
    if len(classes) > 2 or options["average"] != "auto":
        both = scores if scores.ndim > 1 else np.column_stack([-scores, scores])
        return both, reading | {"labels": classes}
    is_second = options["positive"] is None or options["positive"] == classes[-1]
    if scores.ndim == 1:
        return (scores if is_second else -scores), reading
    return scores[:, -1 if is_second else 0], reading


@checks_keywords
def scorer(
    names: str | Sequence[str],
    *,
    positive: object = None,
    average: Average | Literal["auto"] = "auto",
    zero_division: float | None = None,
    threshold: float | None = None,
) -> Scorer:
    """For `scoring=` in scikit-learn. A metric where lower is better gets a minus sign.

    Args:
        names: One metric, or a list of them, as in `measure`.
        positive: The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.
        average: For several classes: "macro", "micro" or "weighted".
        zero_division: The value of a rate that is undefined, in place of NaN.
        threshold: Rates cut the model's scores here, in place of calling `predict`.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> pcf.scorer("average_precision")(LogisticRegression().fit(X, y), X, y)
    1.0
    """
    listed = names if isinstance(names, str) else tuple(names)
    metrics = [one.metric for one in requests([listed] if isinstance(listed, str) else listed)]
    for metric in metrics:
        if metric.better is None:
            raise UsageError(
                f"Neither direction of {metric.name} is better, so no search can use it. "
                "Name another metric, or give pcf.rate() its better=."
            )
    options = {"positive": positive, "average": average, "zero_division": zero_division}
    return Scorer(
        listed, options | {"threshold": threshold}, [m for m in metrics if m not in BUILT_IN]
    )
