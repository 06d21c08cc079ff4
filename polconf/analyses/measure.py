"""Metrics of plain arrays, from their records and with no plan.

Each function gives None unless its input is clearly valid. An evaluation then finds the answer or
the error, so that the rules on labels and their messages are written once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf, isnan
from typing import Any

import numpy as np

from polconf.backends.arrays import Array, Evaluator
from polconf.backends.polars.counts import rank_arrays
from polconf.ir.terms import TRUE, Term, total
from polconf.metrics.averages import averaged_rate
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.tasks.losses import aggregate_loss, bin_edges, loss_bin
from polconf.tasks.summary import Averaging, Measure
from polconf.tasks.task import MASS

# Small enough for a block's comparisons to stay in the processor's cache.
_BLOCK = 1 << 17
_PLAIN_KINDS = ("biuf", "U")
Values = dict[str, float]


def are_plain(truth: Array, second: Array, weight: Array | None, *, scores: bool) -> bool:
    """One-dimensional, of one length, of types that compare, and with weights above 0."""
    kinds = {truth.dtype.kind} if scores else {truth.dtype.kind, second.dtype.kind}
    if not (truth.ndim == 1 and truth.size and truth.shape == second.shape):
        return False
    if not any(kinds <= {*plain} for plain in _PLAIN_KINDS) or (
        scores and second.dtype.kind not in "iuf"
    ):
        return False
    return weight is None or (
        weight.shape == truth.shape
        and weight.dtype.kind in "iuf"
        and 0 < weight.min() <= weight.max() < inf
    )


class _TwoLabels:
    """Tells positive from negative, and notices any third label."""

    def __init__(self, positive: object) -> None:
        self._is_named, self._positive = positive is not None, 1 if positive is None else positive
        self._negative: Any = None
        self.are_valid = True

    def flags(self, labels: Array) -> tuple[Array, int]:
        """Where the labels are positive, and how many are."""
        flags = labels if labels.dtype == bool and self._positive == 1 else labels == self._positive
        count = np.count_nonzero(flags)
        if count < len(labels):
            if self._negative is None:
                self._negative = labels[flags.argmin()].item()
                self.are_valid &= self._could_be_negative(self._negative)
            self.are_valid &= count + np.count_nonzero(labels == self._negative) == len(labels)
        return flags, int(count)

    def _could_be_negative(self, label: Any) -> bool:
        if not self._is_named:
            return label in (0, -1)
        if isinstance(label, str):
            return isinstance(self._positive, str) and _folded(label) != _folded(self._positive)
        return (
            self._positive in (0, 1)
            if isinstance(label, bool)
            else not isinstance(self._positive, str) and label % 1 == 0
        )


def _folded(label: str) -> str:
    return label.strip().casefold()


def _evaluated(terms: Mapping[str, Term], columns: Mapping[str, Array]) -> Values:
    evaluate = Evaluator(columns.__getitem__)
    return {name: float(np.ravel(evaluate(term))[0]) for name, term in terms.items()}


def _rates(asked: Sequence[Request], counts: Sequence[float]) -> Values:
    columns = dict(zip(COUNTS, map(np.float64, counts), strict=True))
    return _evaluated({one.column: one.term for one in asked}, columns)


def _weighted_counts(actual: Array, flagged: Array, weight: Array | None) -> list[float]:
    return list(np.bincount(2 * ~flagged + ~actual, weight, 4))


def binary_rates(
    asked: Sequence[Request], truth: Array, pred: Array, weight: Array | None, positive: object
) -> Values | None:
    labels = _TwoLabels(positive)
    if weight is not None:
        counts = _weighted_counts(labels.flags(truth)[0], labels.flags(pred)[0], weight)
        return _rates(asked, counts) if labels.are_valid else None
    tp = positives = selected = 0
    for start in range(0, len(truth), _BLOCK):
        actual, true_count = labels.flags(truth[start : start + _BLOCK])
        flagged, flagged_count = labels.flags(pred[start : start + _BLOCK])
        tp += int(np.count_nonzero(actual & flagged))
        positives, selected = positives + true_count, selected + flagged_count
    fp, fn = selected - tp, positives - tp
    return _rates(asked, (tp, fp, fn, len(truth) - tp - fp - fn)) if labels.are_valid else None


def binary_scores(
    asked: Sequence[Request],
    truth: Array,
    scores: Array,
    weight: Array | None,
    positive: object,
    threshold: float | None,
) -> Values | None:
    labels = _TwoLabels(positive)
    actual, _ = labels.flags(truth)
    rates = [one for one in asked if not one.metric.of_scores]
    losses = [one for one in asked if one.metric.kind == "loss"]
    low = scores.min()
    needs_unit = losses or (rates and threshold is None)
    if not labels.are_valid or isnan(low) or (needs_unit and not 0 <= low <= scores.max() <= 1):
        return None
    found: Values = {}
    if ranking := {one.column: one.term for one in asked if one.metric.kind == "ranking"}:
        found = rank_arrays(scores, actual, ranking, weight)
        if not actual.any():
            found |= {r.column: 0.0 for r in asked if r.metric.zero_without_positives}
    if rates:
        flagged = scores >= (0.5 if threshold is None else threshold)
        found |= _rates(rates, _weighted_counts(actual, flagged, weight))
    return found | _losses(losses, actual, scores, weight) if losses else found


def _losses(asked: Sequence[Request], actual: Array, scores: Array, weight: Array | None) -> Values:
    mass = np.ones(len(scores)) if weight is None else weight.astype(float)
    columns = {"y": actual.astype(float), "p": scores.astype(float), "mass": mass}
    for one in asked:
        if one.metric.binned:
            edges = np.array(bin_edges(one), scores.dtype if scores.dtype.kind == "f" else float)
            columns[loss_bin(one)] = np.searchsorted(edges, scores, "right")

    def weigh(value: Term, among: Term, measure: Measure) -> Term:
        return total(value * (MASS * MASS if measure == "squares" else MASS), among)

    whole = total(MASS, TRUE)
    return _evaluated({r.column: aggregate_loss(r, r.term, weigh, whole) for r in asked}, columns)


def _numbered(
    truth: Array, pred: Array, labels: Sequence[Any] | None
) -> tuple[Array, Array, int] | None:
    """Each row's true and predicted class by its place among the classes, and their number."""
    both = np.concatenate([truth, pred])
    if both.dtype.kind in "iu" and 0 <= both.min() <= both.max() < len(both):
        found = np.flatnonzero(seen := np.bincount(both.astype(np.intp, copy=False)))
        places = (np.cumsum(seen > 0) - 1)[both]
    else:
        found, places = np.unique(both, return_inverse=True)
    classes: list[Any] = found.tolist()
    if labels is not None:
        order = {label: place for place, label in enumerate(labels)}
        if len(order) < len(labels) or not order.keys() >= {*classes}:
            return None
        places = np.array([order[label] for label in classes])[places]
    elif (
        any(label % 1 != 0 for label in classes)
        if both.dtype.kind == "f"
        else (both.dtype.kind == "U" and len({*map(_folded, classes)}) < len(classes))
    ):
        return None
    return places[: len(truth)], places[len(truth) :], len(labels or classes)


def class_rates(
    asked: Sequence[Request],
    truth: Array,
    pred: Array,
    weight: Array | None,
    labels: Sequence[Any] | None,
    averaging: Averaging,
) -> Values | None:
    is_ordered = labels is not None or truth.dtype.kind != "U"
    numbered = _numbered(truth, pred, labels)
    if numbered is None or (not is_ordered and any(one.metric.needs_order for one in asked)):
        return None
    true, given, classes = numbered
    hit, mass = true == given, np.ones(len(true)) if weight is None else weight
    if not hit.any():
        return None  # They may be two vocabularies.
    gap = np.abs(true - given)
    sides = {"tp": (true, hit), "fp": (given, ~hit), "fn": (true, ~hit)}
    columns: dict[str, Array] = {
        n: np.bincount(at, mass * among, classes) for n, (at, among) in sides.items()
    }
    # Subtracting sums of floats leaves a remainder where the truth is 0.
    touched = np.bincount(true, minlength=classes) + np.bincount(given[~hit], minlength=classes)
    columns["tn"] = np.where(touched < len(true), np.abs(mass.sum() - sum(columns.values())), 0.0)
    columns["i"] = np.arange(classes, dtype=float)
    if any(one.metric.needs_order for one in asked):
        columns |= {"distance": mass * gap, "squared_distance": mass * gap * gap}
    terms = {r.column: averaged_rate(r, averaging.average, averaging.zero_division) for r in asked}
    return _evaluated(terms, columns)
