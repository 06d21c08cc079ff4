"""recall_at_fpr, recall_at_precision and precision_at_k."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polconf as pcf
from tests.core.values import near

SCORED = {"truth": "y", "score": "s"}
# Three rows tie at 0.7: one positive and two negatives.
ROWS = {"y": [1, 1, 0, 0, 1, 0, 0], "s": [0.9, 0.7, 0.7, 0.7, 0.4, 0.3, 0.1]}
BY_HAND = {
    "recall_at_fpr(0)": 1 / 3,
    "recall_at_fpr(0.25)": 1 / 3,
    "recall_at_fpr(0.5)": 1.0,
    "recall_at_precision(0.6)": 1.0,
    "recall_at_precision(0.61)": 1 / 3,
    "precision_at_k(1)": 1.0,
    "precision_at_k(2)": (1 + 1 / 3) / 2,
    "precision_at_k(4)": 0.5,
    "precision_at_k(100)": 3 / 7,
}


@pytest.mark.parametrize("order", [1, -1])
def test_ties_by_hand_in_any_row_order(run, order):
    rows = {name: values[::order] for name, values in ROWS.items()}
    assert run.binary(rows, **SCORED).metrics(list(BY_HAND)).row(0)[2:] == near(
        tuple(BY_HAND.values())
    )


def test_no_threshold_is_good_enough_or_a_class_is_absent(run):
    rows = {"y": [0, 1, 0, 0, 1], "s": [0.9, 0.5, 0.4, 0.3, 0.2], "g": [*"aabbc"]}
    names = ["recall_at_fpr(0.1)", "recall_at_precision(0.9)", "precision_at_k(1)"]
    found = run.binary(rows, **SCORED).metrics(names, by="g")
    assert found[:, 3:].rows() == [(0, 0, 0), (None, None, 0), (None, 1, 1)]


@pytest.mark.parametrize("weight", [None, "w"])
def test_rare_positives_agree_with_scikit_learn_s_curves(engine, weight):
    random = np.random.default_rng(0)
    y = random.random(5_000) < 0.01
    frame = pl.DataFrame(
        {"y": y, "s": (random.normal(size=5_000) + 3 * y).round(1), "w": random.random(5_000) + 0.5}
    )
    weights = {"sample_weight": weight and frame["w"]}
    fpr, tpr, _ = sk.roc_curve(y, frame["s"], drop_intermediate=False, **weights)
    precision, recall, _ = sk.precision_recall_curve(y, frame["s"], **weights)
    ev = pcf.binary(frame, **SCORED, weight=weight, engine=engine)
    found = ev.metrics(["recall_at_fpr(0.01)", "recall_at_precision(0.5)"]).collect()
    assert found.row(0)[2:] == near((tpr[fpr <= 0.01].max(), recall[precision >= 0.5].max()), 1e-9)


def test_they_can_be_gated_compared_and_given_intervals(adult):
    ev = pcf.binary(pl.read_parquet(adult, n_rows=3_000), truth="income", score="score")
    names = ["recall_at_fpr(0.05)", "precision_at_k(500)"]
    row = ev.metrics(names, ci=0.95, resamples=200).collect().row(0)
    assert 0 < row[2] - row[3] < 0.08 > row[4] - row[2] > 0
    assert 0 < row[5] - row[6] < 0.08 > row[7] - row[5] > 0
    assert ev.check(["recall_at_fpr(0.05) >= 0.5", "precision_at_k(500)_low >= 0.7"])
    assert (
        ev.compare(names, score="score_logistic", resamples=200).collect()["difference"] > 0
    ).all()
