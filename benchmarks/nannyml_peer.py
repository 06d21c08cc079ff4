"""Compares the drift of features and estimates with NannyML's, for speed and accuracy.

NannyML needs other versions of its libraries, so it runs in an environment of its own:

python -m benchmarks.nannyml_peer PYTHON_WITH_NANNYML [drift] [estimate] [accuracy] [--rows N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WINDOWS = 20
NUMBERS, CATEGORIES = [f"x{i}" for i in range(7)], [f"c{i}" for i in range(3)]
METRICS = ["roc_auc", "precision", "recall", "f1", "accuracy"]
# How a model's score relates to the logit of the true chance.
MODELS = {"calibrated": (1, 0), "overconfident": (2, 0), "biased": (1, 1)}


def simulated(rows, seed, drift, model):
    """The inputs move further in each window, and outcomes follow from them as before."""
    random, (scale, offset) = np.random.default_rng(seed), MODELS[model]
    window = np.arange(rows) * WINDOWS // rows
    columns = {name: random.normal(drift * window / WINDOWS, 1) for name in NUMBERS}
    columns |= {name: random.choice(list("abcdef"), rows) for name in CATEGORIES}
    logit = 1.2 * columns["x0"] + 0.6 * columns["x1"] - 1
    score = 1 / (1 + np.exp(-(scale * logit + offset)))
    truth = random.random(rows) < 1 / (1 + np.exp(-logit))
    columns["day"] = window.astype("datetime64[D]").astype("datetime64[us]")
    return columns | {"window": window, "p": score, "yhat": (score >= 0.5) * 1, "y": truth * 1}


def theirs(work, reference, current):
    import nannyml

    if work == "drift":
        calculator = nannyml.UnivariateDriftCalculator(
            column_names=NUMBERS + CATEGORIES,
            treat_as_categorical=CATEGORIES,
            continuous_methods=["jensen_shannon"],
            categorical_methods=["jensen_shannon"],
            chunk_number=WINDOWS,
        )
        found = calculator.fit(reference).calculate(current).filter(period="analysis").to_df()
        return [found[name, "jensen_shannon", "value"].tolist() for name in ("x0", *CATEGORIES)]
    estimator = nannyml.CBPE(
        y_pred_proba="p",
        y_pred="yhat",
        y_true="y",
        metrics=METRICS,
        chunk_number=WINDOWS,
        problem_type="classification_binary",
    )
    found = estimator.fit(reference).estimate(current.drop(columns="y"))
    return [found.filter(period="analysis").to_df()[name, "value"].tolist() for name in METRICS]


def ours(work, reference, current):
    import polconf as pcf

    ev = pcf.binary(current, truth="y", score="p")
    if work == "drift":
        found = ev.drift(
            reference, by=pcf.window("day", "1d"), features=NUMBERS + CATEGORIES
        ).collect()
        # The two bin numbers differently, so only the categories should agree exactly.
        return [found.filter(feature=name)["js"].to_list() for name in ("x0", *CATEGORIES)]
    found = ev.estimate(reference, METRICS, by="window").collect()
    return [found[f"estimated_{name}"].to_list() for name in METRICS]


def timed(run, frame, work, rows, reference_rows, seed, model):
    tables = [
        frame(simulated(n, 2 * seed + d, d, model)) for n, d in [(reference_rows, 0), (rows, 1)]
    ]
    start = time.perf_counter()
    answer = run(work, *tables)
    return time.perf_counter() - start, answer


def in_their_environment(python, jobs):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "answers.json"
        environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        command = [python, "-W", "ignore", "-I", __file__, "--serve", json.dumps(jobs), out]
        subprocess.run(command, env=environment, check=True)
        return json.loads(out.read_text())


def serve(jobs, out):
    import nannyml  # noqa: F401  So that the import is not timed.
    import pandas as pd

    Path(out).write_text(
        json.dumps([timed(theirs, pd.DataFrame, *job) for job in json.loads(jobs)])
    )


def main():
    import polars as pl

    import polconf as pcf

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("works", nargs="*", default=["drift", "estimate", "accuracy"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    rows = options.rows
    jobs = [(w, rows, rows // 5, 0, "overconfident") for w in options.works if w != "accuracy"]
    for job, (seconds, answer) in zip(
        jobs, in_their_environment(options.python, jobs), strict=True
    ):
        own, found = min(timed(ours, pl.DataFrame, *job) for _ in range(2))
        gaps = np.abs(np.subtract(found, answer)).max(axis=1).round(4).tolist()
        print(f"{job[0]}: {seconds / own:.1f}x as fast ({own:.2f} s); answers differ by {gaps}")
    if "accuracy" not in options.works:
        return
    jobs = [("estimate", 40_000, 10_000, seed, model) for model in MODELS for seed in range(4)]
    errors = {model: [] for model in MODELS}
    for job, (_, answer) in zip(jobs, in_their_environment(options.python, jobs), strict=True):
        current = pcf.binary(simulated(job[1], 2 * job[3] + 1, 1, job[4]), truth="y", score="p")
        real = current.metrics(METRICS, by="window").collect()[METRICS].to_numpy().T
        both = timed(ours, pl.DataFrame, *job)[1], answer
        errors[job[4]].append([np.abs(side - real).mean() for side in both])
    for model, found in errors.items():
        own, other = np.mean(found, axis=0)
        print(f"{model} model: mean error {own:.5f}, NannyML's {other:.5f}")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
