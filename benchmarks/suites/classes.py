"""Scores for many classes or labels, in one column."""

import subprocess
import sys
from functools import cache

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn import metrics as sk

import polconf as pcf
from benchmarks.harness import Case, agree

TITLE = "Many classes"
CLASSES, LABELS = 1_000, 50
# getrusage would give the peak of the process that this one was forked from.
FRESH_PROCESS = """
import re, sys, polconf as pcf
scored = pcf.multiclass(sys.argv[1], truth="y", scores="s", engine="duckdb")
print(scored.metrics("roc_auc").item())
print(re.findall(r"VmHWM:.*?([0-9]+)", open("/proc/self/status").read())[0])
"""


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
    yield from on_duckdb(data, len(y))


def on_duckdb(data, rows):
    """Memory is that of a fresh process, which must give the answer that Polars does."""

    def auc(classes, engine="duckdb"):
        scored = pcf.multiclass(paths[classes], truth="y", scores="s", engine=engine)
        return scored.metrics("roc_auc").item()

    paths = {n: data.folder / f"classes_{n}.parquet" for n in (CLASSES // 4, CLASSES)}
    for classes, path in paths.items():
        y, p = probabilities(rows, classes)
        pl.DataFrame({"y": y, "s": p}).write_parquet(path)
    command = [sys.executable, "-c", FRESH_PROCESS, paths[CLASSES]]
    answer, peak = subprocess.check_output(command, text=True).split()
    assert agree(float(answer), auc(CLASSES, "polars"), 1e-9)
    yield Case(
        f"roc_auc of that array from Parquet, on DuckDB, in {int(peak) / 2**20:.1f} GiB",
        lambda: auc(CLASSES),
        {"4 runs on a quarter of the classes": lambda: [auc(CLASSES // 4) for _ in range(4)]},
        within=1.25,
        tolerance=None,
    )
