from datetime import date
from math import inf, log, nan

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import ks_2samp

import polconf as pcf
from polconf import window


def drift(now, before, engine="polars", task=None, **options):
    evaluation = pcf.binary(now, truth=None, score="s", engine=engine, **(task or {}))
    return evaluation.drift(before, **options).collect()


def test_hand_worked(run):
    before = {"y": [0, 0, 1, 1], "s": [0.1, 0.2, 0.6, 0.8]}
    now = {"y": [0, 0, 1, 1, None], "s": [0.15, 0.7, 0.7, 0.9, nan]}
    evaluation = run.binary(now, truth="y", score="s").evaluation
    row = evaluation.drift(before, ["fpr"], bins=2).collect().row(0, named=True)
    distance = jensenshannon([0.25, 0.75], [0.5, 0.5], base=2)
    assert row == pytest.approx(
        {"n": 4, "n_baseline": 4}
        | {"score_psi": log(3) / 4, "score_ks": 0.5, "score_js": distance}
        | {"pred_psi": log(3) / 4, "pred_ks": 0.25, "pred_js": distance}
        | {"fpr": 0.5, "fpr_baseline": 0, "fpr_change": 0.5}
    )


@pytest.mark.parametrize(("shift", "decimals"), [(0, 12), (0.3, 12), (0.1, 1)])
def test_against_scipy(engine, shift, decimals):
    random = np.random.default_rng(1)
    now, before = (random.normal(m, size=n).round(decimals) for m, n in [(shift, 9000), (0, 7001)])
    row = drift({"s": now}, {"s": before}, engine).row(0, named=True)
    edges = np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf")
    a, b = (np.bincount(np.digitize(s, edges, right=True)) / len(s) for s in (now, before))
    assert row["score_ks"] == pytest.approx(ks_2samp(now, before, method="asymp").statistic)
    assert row["score_psi"] == pytest.approx(((a - b) * np.log(a / b)).sum())
    assert row["score_js"] == pytest.approx(jensenshannon(a, b, base=2))
    assert row["pred_psi"] is None  # 0.5 is no threshold for these scores


ROWS = st.lists(
    st.tuples(st.sampled_from([-inf, 0.0, 0.2, 0.5, 1.0, inf]), st.integers(1, 9)), min_size=1
)


@given(ROWS, ROWS)
def test_a_weight_equals_repetition(now, before):
    weighted = [pl.DataFrame(rows, ["s", "w"], orient="row") for rows in (now, before)]
    repeated = [{"s": np.repeat(rows["s"].to_numpy(), rows["w"])} for rows in weighted]
    expected = drift(*repeated, task={"threshold": 0.5}).drop("n", "n_baseline").row(0)
    found = drift(*weighted, task={"threshold": 0.5, "weight": "w"}).drop("n", "n_baseline").row(0)
    assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("score", [0.1, 0.4])
def test_a_move_either_way_from_a_constant_baseline_shows(score):
    row = drift({"s": [score] * 5}, {"s": [0.3] * 5}).row(0, named=True)
    assert (row["score_ks"], row["score_js"]) == (1, 1)
    assert row["score_psi"] == pytest.approx(2 * (1 - 1e-4) * log(1e4))


def test_new_and_vanished_segments(engine):
    now = pl.DataFrame({"g": ["a", "new", None], "s": [0.1, 0.2, 0.3]})
    before = pl.DataFrame(
        {"g": pl.Series(["a", "gone", None], dtype=pl.Categorical), "s": [0.1, 0.2, 0.4]}
    )
    assert drift(now, before, engine, by="g").select("g", "n", "n_baseline", "score_ks").rows() == [
        ("a", 1, 1, 0),
        ("gone", 0, 1, None),
        ("new", 1, 0, None),
        (None, 1, 1, 1),
    ]


def test_a_change_of_type_is_no_drift(engine):
    before = pl.DataFrame({"g": ["1", "1", "01"], "s": [0.1, 0.6, 0.3]})
    now = before.head(2).cast({"g": pl.Int64, "s": pl.Float32})
    assert drift(now, before, engine, by="g").select("g", "n_baseline", "score_psi").rows() == [
        (1, 2, 0)
    ]
    assert drift(before, now, engine, by="g")["score_ks"].to_list() == [None, 0]


def test_each_window_meets_the_whole_baseline(engine):
    days = [date(2026, 1, 5), date(2026, 2, 5)] * 2
    now = {"day": days, "g": [1, 1, 2, 2], "y": [1, 1, 0, 0], "s": [0.6, 0.4, 0.2, 0.2]}
    before = {"g": [1, 2], "y": [1, 0], "s": [0.6, 0.7]}
    query = pcf.binary(now, truth="y", score="s", engine=engine).drift(
        before, "accuracy", by=[window("day", "1mo"), "g"]
    )
    found = (
        query.lazy().collect().select(pl.col("day").dt.month(), "g", "score_ks", "accuracy_change")
    )
    assert found.rows() == [(1, 1, 0, 0), (1, 2, 1, 1), (2, 1, 1, -1), (2, 2, 1, 1)]


def test_metrics_need_labels_on_both_sides():
    evaluation = pcf.binary({"y": [0, 1], "s": [0.2, 0.8]}, truth="y", score="s")
    assert "recall_change" in evaluation.drift(evaluation).collect().columns
    assert evaluation.drift({"s": [0.3]}).collect().columns[-1] == "pred_js"
    with pytest.raises(pcf.UsageError, match="true labels"):
        evaluation.drift({"s": [0.3]}, "recall")


def test_empty_tables(engine):
    empty, some = pl.DataFrame(schema={"s": pl.Float64}), {"s": [0.5]}
    assert drift(empty, some, engine).row(0) == (0, 1, *[None] * 6)
    assert drift(some, empty, engine).row(0) == (1, 0, *[None] * 6)


def test_classes_and_their_scores(engine):
    now = {"a": [0.9, 0.2, 0.1, 0.1], "b": [0.1, 0.8, 0.1, 0.1], "c": [0.0, 0.0, 0.8, 0.8]}
    before = {"a": [0.6, 0.4], "b": [0.4, 0.6], "c": [0.0, 0.0]}
    evaluation = pcf.multiclass(now, truth=None, scores={k: k for k in "abc"}, engine=engine)
    row = evaluation.drift(before).collect().row(0, named=True)
    assert (row["score_ks"], row["pred_ks"]) == (1, 0.5)
    assert row["pred_js"] == pytest.approx(jensenshannon([1, 1, 2], [1, 1, 0], base=2))


def test_lists_of_labels(engine):
    now, before = [["a", "b", "a"], ["a"], ["a"], []], [["a"], ["b"]]
    evaluation = pcf.multilabel({"y": now, "p": now}, truth="y", pred="p", engine=engine)
    found = evaluation.drift({"y": before, "p": before}, []).collect()
    assert found.select("n", "pred_ks").row(0) == (4, 0.25)


def test_mistakes():
    evaluation = pcf.multiclass({"p": [1], "g": [1]}, truth=None, pred="p")
    with pytest.raises(pcf.UsageError, match="String in the baseline"):
        evaluation.drift({"p": ["1"]}).collect()
    with pytest.raises(pcf.UsageError, match="Date in the baseline"):
        evaluation.drift({"p": [1], "g": [date(2026, 1, 1)]}, by="g").collect()
    with pytest.raises(pcf.UsageError, match="Describe both alike"):
        evaluation.drift(pcf.binary({"p": [1]}, truth=None, pred="p"))
    with pytest.raises(pcf.UsageError, match="no SQL form"):
        evaluation.drift(evaluation).sql()


def test_past_the_limit_tied_scores_are_merged_and_distinct_ones_refused(monkeypatch, engine):
    now, before = {"s": [0.1, 0.1, 0.7, 0.7]}, {"s": [0.1, 0.2, 0.2, 0.7]}
    expected = drift(now, before, engine)
    monkeypatch.setattr("polconf.analyses.drift.MOST_DRIFT_SCORES", 3)
    assert drift(now, before, engine).equals(expected)
    with pytest.raises(pcf.UsageError, match="distinct scores"):
        drift({"s": [0.1, 0.2, 0.3, 0.4]}, before, engine)


def test_drift_leaves_out_a_row_that_lacks_a_prediction_or_a_score(engine):
    now = {"p": [1, 0, 1, None], "s": [0.9, 0.1, None, 0.7]}
    ev = pcf.binary(now, truth=None, pred="p", score="s", engine=engine)
    found = ev.drift({"p": [1, 0], "s": [0.9, 0.1]}).collect()
    assert found.select("n", "pred_ks", "score_ks").row(0) == (2, 0.0, 0.0)


def test_the_drift_of_scores_is_weighted(engine):
    ev = pcf.binary(
        {"s": [0.1, 0.9], "w": [3.0, 1.0]}, truth=None, score="s", weight="w", engine=engine
    )
    found = ev.drift({"s": [0.1, 0.9], "w": [1.0, 1.0]}).collect()
    assert found["score_ks"].item() == pytest.approx(0.25)
