"""Scores for many classes or labels, in one column."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn import metrics as sk

import polconf as pcf
from benchmarks.harness import Case

TITLE = "Many classes"
CLASSES, LABELS = 1_000, 50


@cache
def probabilities(rows, classes=CLASSES):
    random = np.random.default_rng(0)
    y = random.permutation(rows) % classes
    logits = random.standard_normal((rows, classes))
    logits[np.arange(rows), y] += 3
    return y, softmax(logits, axis=1)


@cache
def tags(rows):
    random = np.random.default_rng(0)
    y = random.random((rows, LABELS)) < np.geomspace(0.005, 0.3, LABELS)
    return y.astype(np.int8), 0.3 * y + 0.7 * random.random(y.shape)


def ours(task, arrays, name, **options):
    def work():
        table = pl.DataFrame(dict(zip("ys", arrays, strict=True)))
        return task(table, truth="y", scores="s", **options).metrics(name).collect()[:, -1]

    return work


def cases(data):
    y, p = arrays = probabilities(rows := data.rows // 200)
    size = f"{rows:,} x {CLASSES:,} array"
    peers = {
        "roc_auc": lambda: sk.roc_auc_score(y, p, multi_class="ovr"),
        "top_k_accuracy(5)": lambda: sk.top_k_accuracy_score(y, p, k=5),
        "log_loss": lambda: sk.log_loss(y, p),
    }
    for name, peer in peers.items():
        work = ours(pcf.multiclass, arrays, name)
        yield Case(f"{name}, {size}", work, {"scikit-learn": peer}, faster=15)
    yield Case(
        f"accuracy, {size}",
        ours(pcf.multiclass, arrays, "accuracy"),
        {"argmax and scikit-learn": lambda: sk.accuracy_score(y, p.argmax(axis=1))},
        within=4,
    )
    matrices = tags(rows := data.rows // 10)
    yield Case(
        f"macro average_precision, {rows:,} rows x {LABELS} labels",
        ours(pcf.multilabel, matrices, "average_precision", labels=range(LABELS)),
        {"scikit-learn": lambda: sk.average_precision_score(*matrices)},
        faster=10,
    )
