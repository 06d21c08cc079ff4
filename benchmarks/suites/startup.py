"""Whole processes, from start to exit."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Case

TITLE = "Start-up"
ADULT = Path(__file__).parents[2] / "datasets" / "adult.parquet"
IMPORT_ALLOWANCE = 0.05

SCRIPT = """
import json, sys
import pandas as pd
from sklearn import metrics

rows = []
for _, group in pd.read_parquet(sys.argv[1], columns=["sex", "income", "score"]).groupby("sex"):
    y, score = group["income"], group["score"]
    tn, fp, fn, tp = metrics.confusion_matrix(y, score >= 0.5).ravel()
    fpr, tpr, _ = metrics.roc_curve(y, score)
    rates = [(tp + tn) / len(y), tp / (tp + fp), tp / (tp + fn), fp / (fp + tn)]
    rows.append([*rates, 2 * tp / (2 * tp + fp + fn), metrics.auc(fpr, tpr), abs(tpr - fpr).max()])
print(json.dumps(rows))
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def command_line():
    options = ["--truth", "income", "--score", "score", "--by", "sex", "--format", "json"]
    rows = json.loads(python("-m", "polconf", "metrics", ADULT, *options))
    return [[*row.values()][3:] for row in rows]


def cases(data):
    yield Case(
        "`polconf metrics` on the Adult file, by sex",
        command_line,
        {"a pandas and scikit-learn script": lambda: json.loads(python("-c", SCRIPT, ADULT))},
        faster=2,
    )
    floor = f"import time, polars; time.sleep({IMPORT_ALLOWANCE})"
    yield Case(
        "`from polconf import *`",
        lambda: python("-c", "from polconf import *"),
        {f"`import polars`, then {IMPORT_ALLOWANCE * 1000:g} ms": lambda: python("-c", floor)},
        within=1,
        tolerance=None,
    )
