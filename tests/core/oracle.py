"""Metrics straight from their definitions, pair by pair. It shares no code with polconf."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, permutations
from math import fsum, inf, log, sqrt

import polars as pl

EPSILON = 2.0**-52
# A threshold that meets a bound but for rounding meets it.
ROUNDING = 1e-13


@dataclass
class Row:
    truth: object
    pred: object
    score: object
    mass: float
    weight: float


def ratio(top, bottom):
    return top / bottom if bottom else None


def mean(pairs):
    """Of (value, weight) pairs, without the undefined values."""
    defined = [(value, weight) for value, weight in pairs if value is not None]
    return ratio(fsum(v * w for v, w in defined), fsum(w for _, w in defined))


@cache
def at_precision(number, dtype):
    return pl.Series([float(number)]).cast(dtype).item()


OF_SCORES = (
    "roc_auc",
    "ks",
    "average_precision",
    "partial_auc",
    "log_loss",
    "brier",
    "ece",
    "top_k",
    "recall_at",
    "precision_at",
    "mean_score",
    "oe_ratio",
    "spiegelhalter_z",
)


def segments(table, names=("f1", "ks")):
    """For each segment in order: its key, `n`, `n_missing` and the rows that these metrics use."""
    options, found = table.options, defaultdict(list)
    scores = list(options.get("scores", {}).values())
    of_score = scores or [options.get("score")]
    needed = [options.get(role) for role in ("weight", "count")]
    if set(names) != {"mean_score"}:
        needed.append(options["truth"])
    for name in names:
        needed += (
            [options["pred"]] if "pred" in options and not name.startswith(OF_SCORES) else of_score
        )
    needed = [name for name in needed if name is not None]
    if table.by is None:
        found[None] = []
    for row in table.frame.iter_rows(named=True):
        weight, count = row.get(options.get("weight"), 1), row.get(options.get("count"), 1)
        if weight != 0 and count != 0:
            whole = all(row[name] is not None and row[name] == row[name] for name in needed)
            score = [row[name] for name in scores] or row.get(options.get("score"))
            used = whole and Row(
                row[options["truth"]], row.get(options.get("pred")), score, weight * count, weight
            )
            found[row.get(table.by)].append((used, count or 1))
    for key in sorted(found, key=lambda key: (key is None, key)):
        n = sum(count for used, count in found[key] if used)
        n_missing = sum(count for used, count in found[key] if not used)
        yield key, n, n_missing, [used for used, _ in found[key] if used]


def rates(rows, label):
    def mass(actual, predicted):
        return fsum(
            r.mass for r in rows if (r.truth == label, r.pred == label) == (actual, predicted)
        )

    tp, fp, fn, tn = mass(True, True), mass(False, True), mass(True, False), mass(False, False)
    return {
        "fn": fn,
        "tn": tn,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "fpr": ratio(fp, fp + tn),
        "npv": ratio(tn, tn + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


def agreement(rows, labels):
    """Accuracy, the kappas and MCC, from all pairs of rows."""
    total = fsum(row.mass for row in rows)
    cells = defaultdict(float)
    for row in rows:
        cells[labels.index(row.truth), labels.index(row.pred)] += row.mass

    def over_pairs(value):
        return fsum(m * n * value(*a, *b) for a, m in cells.items() for b, n in cells.items())

    def kappa(penalty):
        observed = fsum(mass * penalty(abs(t - p)) for (t, p), mass in cells.items())
        share = ratio(observed * total, over_pairs(lambda t, _, __, p: penalty(abs(t - p))))
        return None if share is None else 1 - share

    spreads = over_pairs(lambda t, _, u, __: t != u) * over_pairs(lambda _, p, __, q: p != q)
    return {
        "accuracy": mean((row.truth == row.pred, row.mass) for row in rows),
        "kappa": kappa(bool),
        "kappa(linear)": kappa(abs),
        "kappa(quadratic)": kappa(lambda distance: distance**2),
        "mcc": ratio(over_pairs(lambda t, p, _, q: (t == p) - (t == q)), sqrt(spreads)),
    }


def auc(scored):
    """Of (is positive, score, mass) triples."""
    return mean(
        ((high > low) + (high == low) / 2, mass * other_mass)
        for actual, high, mass in scored
        if actual
        for other, low, other_mass in scored
        if not other
    )


def ranking(scored, max_fpr=0.3):
    def reached(side, threshold):
        return fsum(mass for actual, score, mass in scored if actual == side and score >= threshold)

    counts = {t: (reached(True, t), reached(False, t)) for _, t, _ in scored}
    precisions = ((counts[s][0] / sum(counts[s]), mass) for actual, s, mass in scored if actual)
    values = {"roc_auc": auc(scored), "average_precision": mean(precisions)}
    if values["roc_auc"] is None:
        return values | {"ks": None, f"partial_auc({max_fpr})": None}
    positives, negatives = counts[min(counts)]
    roc = [(0, 0), *sorted((fp / negatives, tp / positives) for tp, fp in counts.values())]
    area = 0
    for (x0, y0), (x1, y1) in pairwise(roc):
        if (width := min(x1, max_fpr) - x0) > 0:
            area += width * (y0 + (y1 - y0) * width / (x1 - x0) / 2)
    chance = max_fpr**2 / 2
    return values | {
        "ks": max(abs(tpr - fpr) for fpr, tpr in roc),
        f"partial_auc({max_fpr})": (1 + (area - chance) / (max_fpr - chance)) / 2,
    }


def calibration_error(scored, dtype):
    edges, gaps = [at_precision(tenth / 10, dtype) for tenth in range(1, 10)], defaultdict(float)
    for actual, score, mass in scored:
        gaps[sum(score >= edge for edge in edges)] += mass * (actual - score)
    return ratio(fsum(map(abs, gaps.values())), fsum(mass for *_, mass in scored))


def surprise(probability):
    return -log(min(max(probability, EPSILON), 1 - EPSILON))


def _having(rows, role):
    """All the rows if they all have this, and else none: a metric that needs it is not wanted."""
    values = (getattr(row, role) for row in rows)
    flat = (one for value in values for one in (value if isinstance(value, list) else [value]))
    return rows if all(one is not None and one == one for one in flat) else []


def binary(table, rows):
    options, positive = table.options, table.labels[1]
    scores = table.frame[options["score"]]
    sign = -1 if options.get("higher_is") == "negative" else 1
    if "pred" not in options:
        threshold = at_precision(options.get("threshold", 0.5), scores.dtype)
        for row in rows:
            row.pred = table.labels[sign * row.score >= sign * threshold]
    scored = [(row.truth == positive, sign * row.score, row.mass) for row in _having(rows, "score")]
    rows = _having(_having(rows, "pred"), "truth")
    values = rates(rows, positive) | agreement(rows, table.labels) | ranking(scored)
    is_raw = sign < 0 or options.get("score_is") == "raw"
    if is_raw or not scores.drop_nans().is_between(0, 1).all():
        return values
    return values | {
        "brier": mean(((actual - score) ** 2, mass) for actual, score, mass in scored),
        "log_loss": mean((surprise(s if actual else 1 - s), mass) for actual, s, mass in scored),
        "ece": calibration_error(scored, scores.dtype),
    }


def operating_points(scored):
    def reached(threshold):
        return [fsum(m for a, s, m in scored if a == side and s >= threshold) for side in (1, 0)]

    positives, negatives = reached(-inf)
    points = [reached(score) for score in {score for _, score, _ in scored}]

    def best_recall(is_allowed):
        return ratio(max((tp for tp, fp in points if is_allowed(tp, fp)), default=0), positives)

    def precision_at(k):
        left, hits = k, 0
        for score in sorted({score for _, score, _ in scored}, reverse=True):
            tied = [(actual, mass) for actual, other, mass in scored if other == score]
            taken = min(left, fsum(mass for _, mass in tied))
            left, hits = left - taken, hits + taken * mean(tied)
        return ratio(hits, k - left)

    values = {f"precision_at_k({k})": precision_at(k) for k in (1, 7)}
    for most in (0, 0.25):
        recall = best_recall(lambda _, fp, most=most: fp / (negatives or 1) <= most + ROUNDING)
        values[f"recall_at_fpr({most})"] = recall if negatives else None
    for least in (0.6, 1):
        values[f"recall_at_precision({least})"] = best_recall(
            lambda tp, fp, least=least: tp / (tp + fp) >= least - ROUNDING
        )
    return values


def binary_in_full(table, rows):
    """Also the operating points, and calibration with no bins."""
    values, positive = binary(table, rows), table.labels[1]
    sign = -1 if table.options.get("higher_is") == "negative" else 1
    rows = _having(rows, "score")
    values |= operating_points([(r.truth == positive, sign * r.score, r.mass) for r in rows])
    if "brier" not in values:
        return values
    scored = [(row.truth == positive, row.score, row.mass, row.weight) for row in rows]
    variance = fsum(m * w * (1 - 2 * p) ** 2 * p * (1 - p) for _, p, m, w in scored)
    return values | {
        "mean_score": mean((p, m) for _, p, m, _ in scored),
        "oe_ratio": ratio(
            fsum(y * m for y, _, m, _ in scored), fsum(p * m for _, p, m, _ in scored)
        ),
        "spiegelhalter_z": ratio(
            fsum(m * (y - p) * (1 - 2 * p) for y, p, m, _ in scored), sqrt(variance)
        ),
    }


def multilabel(table, rows, average):
    """Of sets of labels with a score for each."""
    threshold, labels = table.options.get("threshold", 0.5), table.labels
    each = [
        [
            Row(label in r.truth, r.score[index] >= threshold, r.score[index], r.mass, r.weight)
            for r in rows
        ]
        for index, label in enumerate(labels)
    ]
    pooled = [row for own in each for row in own]

    def of_label(own):
        values = rates(own, True) | ranking([(r.truth, r.score, r.mass) for r in own])
        support = fsum(row.mass for row in own if row.truth)
        if support and values["precision"] is None and average != "micro":
            values["precision"] = 0
        return values, support if average == "weighted" else 1

    found = [of_label(own) for own in ([pooled] if average == "micro" else each)]
    names = ["precision", "recall", "f1", "roc_auc", "ks", "average_precision"]
    return {name: mean((values[name], weight) for values, weight in found) for name in names} | {
        "hamming_loss": mean((row.truth != row.pred, row.mass) for row in pooled),
        "subset_accuracy": mean(
            (all(one.truth == one.pred for one in row), row[0].mass)
            for row in zip(*each, strict=True)
        ),
    }


def multiclass(table, rows, average):
    labels = table.labels
    if "pred" not in table.options:
        for row in rows:
            row.pred = labels[row.score.index(max(row.score))]

    def averaged(rows, each, names):
        def weight(label):
            return 1 if average == "macro" else fsum(r.mass for r in rows if r.truth == label)

        return {name: mean((one[name], weight(k)) for k, one in each.items()) for name in names}

    rows, scored = _having(rows, "pred"), _having(rows, "score")
    present = [label for label in labels if any(label in (r.truth, r.pred) for r in rows)]
    each = {label: rates(rows, label) for label in present}
    for values in each.values():
        if values["precision"] is None:  # The class is in the truth, and never predicted.
            values |= {"precision": 0, "fpr": 1 if values["fpr"] is None else values["fpr"]}
    values = averaged(rows, each, ["precision", "recall", "fpr", "npv", "f1"])
    values["balanced_accuracy"] = mean((each[label]["recall"], 1) for label in present)
    values |= agreement(rows, labels)
    if "scores" not in table.options:
        return values
    ranked = {
        label: ranking([(r.truth == label, r.score[index], r.mass) for r in scored])
        for index, label in enumerate(labels)
    }
    values |= averaged(scored, ranked, ["roc_auc", "ks", "average_precision"])
    return values | _of_class_scores(scored, labels)


def _of_class_scores(rows, labels):
    placed = [(labels.index(row.truth), row.score, row.mass) for row in rows]

    def ranked(scores):
        return sorted(range(len(labels)), key=lambda index: -scores[index])

    def one_against(one, other):
        return auc([(t == one, scores[one], m) for t, scores, m in placed if t in (one, other)])

    return {
        "roc_auc_ovo": mean(
            (one_against(*pair), 1) for pair in permutations(range(len(labels)), 2)
        ),
        "log_loss": mean((surprise(scores[t]), mass) for t, scores, mass in placed),
        "brier": mean(
            (fsum((score - (index == t)) ** 2 for index, score in enumerate(scores)), mass)
            for t, scores, mass in placed
        ),
        "top_k_accuracy(2)": mean((t in ranked(scores)[:2], mass) for t, scores, mass in placed),
        "ece": calibration_error(
            [(ranked(s)[0] == t, max(s), m) for t, s, m in placed], pl.Float64
        ),
    }
