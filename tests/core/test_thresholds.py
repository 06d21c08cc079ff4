from math import inf

import numpy as np
import polars as pl
import pytest

import polconf as pcf
from tests.core.values import assert_rows, only_row

SCORED = {"truth": "y", "score": "s"}
COUNTS = ["tp", "fp", "fn", "tn"]
DATA = {"y": [1, 0, 1, 1, 0, 0, None], "s": [0.9, 0.8, 0.8, 0.4, 0.3, 0.0, 0.7]}


def test_a_row_for_each_threshold_asked(run):
    table = run.binary(DATA, **SCORED).at_thresholds([0.8, 2, -inf, 0.8, 0.35], [*COUNTS, "ppv"])
    expected = [
        (-inf, 3, 3, 0, 0, 1 / 2),
        (0.35, 3, 1, 0, 2, 3 / 4),
        (0.8, 2, 1, 1, 2, 2 / 3),
        (0.8, 2, 1, 1, 2, 2 / 3),
        (2, 0, 0, 3, 3, None),
    ]
    assert_rows(table, expected)


def test_thresholds_by_segment(run):
    data = DATA | {"g": ["a", "a", "a", None, None, None, "b"]}
    table = run.binary(data, **SCORED).at_thresholds([0.1, 0.85], ["tp", "tn"], by="g")
    assert table.rows() == [
        ("a", 0.1, 2, 0),
        ("a", 0.85, 1, 1),
        ("b", 0.1, 0, 0),
        ("b", 0.85, 0, 0),
        (None, 0.1, 1, 1),
        (None, 0.85, 0, 2),
    ]


@pytest.mark.parametrize(
    ("goal", "threshold"),
    [
        ({"maximize": "recall"}, 0.4),
        ({"maximize": "recall", "subject_to": "fpr <= 0.05"}, 0.9),
        ({"minimize": "fpr", "subject_to": ["recall >= 0.6", "precision > 0.7"]}, 0.4),
        ({"fp_cost": 5, "fn_cost": 1}, 0.9),
        ({"fp_cost": 1, "fn_cost": 5}, 0.4),
        ({"maximize": "f1", "subject_to": "recall > 1"}, None),
    ],
    ids=str,
)
def test_best_threshold(run, goal, threshold):
    assert run.binary(DATA, **SCORED).best_threshold(**goal)["threshold"].item() == threshold


def test_flagging_nobody_can_be_best(run):
    ev = run.binary({"y": [0, 1], "s": [0.9, 0.1]}, **SCORED)
    best = ev.best_threshold(fp_cost=3, fn_cost=2)
    assert only_row(best, "threshold", *COUNTS, "cost") == (inf, 0, 0, 1, 1, 2)


def test_of_equal_thresholds_the_strictest_wins(run):
    ev = run.binary({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.5, 0.3]}, **SCORED)
    assert ev.best_threshold("accuracy")["threshold"].item() == 0.9


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_the_best_threshold_gives_the_same_counts_back(run, dtype):
    random = np.random.default_rng(1)
    scores = pl.Series(random.random(60), dtype=dtype)
    data = pl.DataFrame({"y": random.random(60) < scores.to_numpy(), "s": scores})
    best = run.binary(data, **SCORED).best_threshold("mcc")
    again = run.binary(data, **SCORED, threshold=best["threshold"].item()).metrics(COUNTS)
    assert only_row(again, *COUNTS) == only_row(best, *COUNTS)


def test_a_score_at_the_threshold_is_positive(run):
    ev = run.binary({"y": [1, 0, 1, 0], "s": [0.5, 0.5, 0.8, 0.1]}, **SCORED)
    counts = ["tn", "fp", "fn", "tp"]
    assert only_row(ev.metrics(counts), *counts) == (1, 1, 0, 2)
    assert only_row(ev.at_thresholds([0.5], counts), *counts) == (1, 1, 0, 2)
    assert only_row(ev.curve().filter(threshold=0.5), *counts) == (1, 1, 0, 2)


def test_a_float32_score_passes_its_own_value(run):
    data = pl.DataFrame({"y": [1, 0], "s": pl.Series([0.7, 0.1], dtype=pl.Float32)})
    ev = run.binary(data, **SCORED, threshold=0.7)
    assert ev.metrics("tp")["tp"].item() == 1
    assert ev.at_thresholds([0.7, 0.1], ["tp", "fp"]).rows() == [(0.1, 1, 1), (0.7, 1, 0)]


def best(engine, truth, scores, **goal):
    ev = pcf.binary({"y": truth, "s": scores}, **SCORED, engine=engine)
    return ev.best_threshold(**goal).collect().select("threshold", "tp", "fp").row(0)


def test_flagging_nobody_is_a_choice_unless_a_usable_score_is_infinite(engine):
    costs = {"fp_cost": 1, "fn_cost": 0}
    assert best(engine, [0], [0.9], **costs) == (inf, 0, 0)
    assert best(engine, [0, None], [0.9, inf], **costs) == (inf, 0, 0)
    assert best(engine, [0, 0], [0.9, inf], **costs) == (inf, 0, 1)


def test_of_equally_good_thresholds_the_one_with_fewest_errors_wins(engine):
    assert best(engine, [1, 1, 0], [0.9, 0.8, 0.1], minimize="fpr") == (0.8, 2, 0)
    assert best(engine, [1, 0, 0], [0.9, 0.8, 0.1], maximize="recall") == (0.9, 1, 0)


def test_no_threshold_is_best_where_there_is_nothing_to_judge_by(engine):
    assert best(engine, [0, 0], [0.9, 0.1], maximize="recall") == (None, None, None)
    assert best(engine, [1], [None], fp_cost=1, fn_cost=1) == (None, None, None)


def test_a_cost_is_finite(engine):
    with pytest.raises(pcf.UsageError, match="must be finite"):
        best(engine, [1], [0.5], fp_cost=inf, fn_cost=1)
