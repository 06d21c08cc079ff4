from dataclasses import replace
from datetime import date
from math import inf, log, nan

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.spatial.distance import jensenshannon
from scipy.stats import chi2_contingency, ks_2samp
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

import polconf as pcf
from polconf import window
from polconf.analyses.drift import samples
from polconf.engines import DatabaseEngine, PolarsEngine


def drift(now, before, engine="polars", task=None, **options):
    evaluation = pcf.binary(now, truth=None, score="s", engine=engine, **(task or {}))
    return evaluation.drift(before, **options).collect()


def test_hand_worked(run):
    before = {"y": [0, 0, 1, 1], "s": [0.1, 0.2, 0.6, 0.8]}
    now = {"y": [0, 0, 1, 1, None], "s": [0.15, 0.7, 0.7, 0.9, nan]}
    evaluation = run.binary(now, truth="y", score="s").evaluation
    row = evaluation.drift(before, ["fpr"], bins=2).collect().row(0, named=True)
    # Low, high and missing.
    distance = jensenshannon([0.2, 0.6, 0.2], [0.5, 0.5, 0], base=2)
    psi = 0.3 * log(2.5) + 0.1 * log(1.2) + 0.1999 * log(2000)
    assert row == pytest.approx(
        {"n": 4, "n_baseline": 4, "n_missing": 1}
        | {"score_psi": psi, "score_ks": 0.5, "score_js": distance}
        | {"pred_psi": psi, "pred_ks": 0.25, "pred_js": distance}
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
    assert drift(empty, some, engine).row(0) == (0, 1, 0, *[None] * 6)
    assert drift(some, empty, engine).row(0) == (1, 0, 0, *[None] * 6)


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
    monkeypatch.setattr(samples, "DRIFT_VALUES", replace(samples.DRIFT_VALUES, most=3))
    assert drift(now, before, engine).equals(expected)
    with pytest.raises(pcf.UsageError, match="distinct scores"):
        drift({"s": [0.1, 0.2, 0.3, 0.4]}, before, engine)


def test_scores_and_predictions_each_use_every_row_that_has_them(engine):
    now = {"p": [1, 0, 1, None], "s": [0.9, 0.1, None, 0.7]}
    ev = pcf.binary(now, truth=None, pred="p", score="s", engine=engine)
    found = ev.drift({"p": [1, 0], "s": [0.9, 0.1]}).collect()
    assert found.select("n", "n_missing", "pred_ks", "score_ks").row(0) == pytest.approx(
        (2, 2, 1 / 6, 1 / 6)
    )


def test_the_drift_of_scores_is_weighted(engine):
    ev = pcf.binary(
        {"s": [0.1, 0.9], "w": [3.0, 1.0]}, truth=None, score="s", weight="w", engine=engine
    )
    found = ev.drift({"s": [0.1, 0.9], "w": [1.0, 1.0]}).collect()
    assert found["score_ks"].item() == pytest.approx(0.25)


@pytest.mark.parametrize(("missing", "ks"), [(90, 0), (100, None)])
def test_scores_that_go_missing_are_drift(engine, missing, ks):
    scores = [0.2, 0.8] * 50
    now = pl.DataFrame({"s": [None] * missing + scores[missing:]}, {"s": pl.Float64})
    row = drift(now, {"s": scores}, engine, ci=0.95).row(0, named=True)
    assert (row["n_missing"], row["score_ks"]) == (missing, ks)
    assert min(row["score_psi"], row["pred_psi"]) > 5
    assert row["score_psi_p_value"] < 1e-20


def test_a_vanished_segment_shows_in_each_window(engine):
    days = [date(2026, 1, 5), date(2026, 1, 5), date(2026, 2, 5)]
    now = {"day": days, "g": ["en", "fr", "en"], "s": [0.5] * 3}
    before = {"g": ["en", "fr", "sw"], "s": [0.5] * 3}
    found = drift(now, before, engine, by=["g", window("day", "1mo")])
    assert found.select("g", pl.col("day").dt.month(), "n", "score_psi").rows() == [
        *[("en", 1, 1, 0), ("en", 2, 1, 0), ("fr", 1, 1, 0)],
        *[("fr", 2, 0, None), ("sw", 1, 0, None), ("sw", 2, 0, None)],
    ]


def test_scores_are_compared_for_what_they_mean(engine):
    p = np.array([0.1, 0.25, 0.6, 0.8])
    before = pcf.binary({"s": p}, score="s")
    for table, task in [
        ({"s": np.log(p / (1 - p))}, {"score_is": "logit"}),
        ({"s": 1 - p}, {"score_is": "probability", "higher_is": "negative"}),
    ]:
        assert drift(table, before, engine, task).select("score_ks", "pred_ks").row(0) == (0, 0)
    # Every prediction has flipped, and the confidences are as they were.
    sure = {"pred": "p", "score_is": "confidence"}
    assert drift({"s": [0.9], "p": [0]}, {"s": [0.9], "p": [1]}, engine, sure)["score_ks"][0] == 1
    with pytest.raises(pcf.UsageError, match="different scales"):
        drift({"s": [600]}, before, engine, {"higher_is": "negative"})
    with pytest.raises(pcf.DataError, match="no probability"):
        drift({"s": [2.0]}, before, engine, {"score_is": "probability"})
    # Logits that all move by the same amount give the same probabilities.
    logits = pcf.multiclass({"a": [5.0], "b": [4.0]}, scores={1: "a", 2: "b"}, score_is="logit")
    assert logits.drift({"a": [1.0], "b": [0.0]}).collect()["score_ks"][0] == 0


def test_a_baseline_given_as_a_path_is_read_as_the_data_is(tmp_path, engine):
    rows, labels = tmp_path / "rows.csv", tmp_path / "labels.csv"
    rows.write_text("id;s\n1;0,9\n2;-1\n3;0,2\n4;0,7\n")
    labels.write_text("id;y\n1;1\n2;0\n3;1\n4;0\n")
    reading = {"null_values": "-1", "decimal": ",", "engine": engine}
    ev = pcf.binary(rows, truth="y", score="s", truth_from=labels, id="id", **reading)
    found = ev.drift(rows, "recall").collect()
    assert found.select("n_baseline", "score_psi", "recall_baseline").row(0) == (3, 0, 0.5)


def test_p_values_and_intervals_match_scipy_and_statsmodels(engine):
    random = np.random.default_rng(3)
    now, before = (
        pl.DataFrame({"s": (s := random.beta(a, 2, n)), "y": random.random(n) < s})
        for a, n in [(2.15, 1_500), (2, 4_000)]
    )
    ev = pcf.binary(now, truth="y", score="s", engine=engine)
    row = ev.drift(before, ["recall", "roc_auc"], ci=0.95).collect().row(0, named=True)
    edges = np.quantile(before["s"], np.arange(1, 10) / 10, method="inverted_cdf")
    table = [np.bincount(np.digitize(t["s"], edges, right=True)) for t in (now, before)]
    tests = [chi2_contingency(table, lambda_=kind).pvalue for kind in (1, 0)]
    assert row["score_psi_p_value"] == row["score_js_p_value"] == pytest.approx(max(tests))
    assert row["score_ks_p_value"] == pytest.approx(
        ks_2samp(now["s"], before["s"]).pvalue, rel=0.05
    )
    hits = [(t["y"] & (t["s"] >= 0.5)).sum() for t in (now, before)]
    sizes = [t["y"].sum() for t in (now, before)]
    newcombe = confint_proportions_2indep(hits[0], sizes[0], hits[1], sizes[1], method="newcomb")
    assert (row["recall_change_low"], row["recall_change_high"]) == pytest.approx(newcombe)
    assert row["recall_change_p_value"] == pytest.approx(proportions_ztest(hits, sizes)[1])
    spans_zero = row["roc_auc_change_low"] < 0 < row["roc_auc_change_high"]
    assert spans_zero == (row["roc_auc_change_p_value"] > 0.05)


def test_with_no_drift_small_segments_rarely_look_moved():
    random = np.random.default_rng(0)
    now, before = (
        {"g": np.arange(1500 * n) % 1500, "s": random.beta(1, 6, 1500 * n)} for n in (50, 500)
    )
    found = drift(now, before, by="g", ci=0.95)
    assert (found["score_psi"] > 0.1).mean() > 0.8
    for name in ("score_psi", "score_ks"):
        assert 0.01 < (found[f"{name}_p_value"] < 0.05).mean() < 0.07
    assert (found["pred_psi_p_value"] < 0.05).mean() < 0.07


def test_repeating_a_customer_adds_no_evidence(engine):
    random = np.random.default_rng(0)
    tables = [pl.DataFrame({"s": random.random(200), "c": range(200)}) for _ in range(2)]
    once = drift(*tables, engine, ci=0.95).select("^.*_p_value$").row(0)
    repeated = [pl.concat([table] * 12) for table in tables]
    found = drift(*repeated, engine, {"cluster": "c"}, ci=0.95).select("^.*_p_value$").row(0)
    assert found == pytest.approx(once)
    with pytest.raises(pcf.DataError, match="no value in the column of cluster"):
        drift(
            tables[0].with_columns(pl.col("c").shift()), tables[1], engine, {"cluster": "c"}, ci=0.9
        )


def moving(n, shift, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "day": pl.Series(random.integers(20_000, 20_003, n)).cast(pl.Date),
            "g": random.choice(["a", "b", None], n).tolist(),
            "s": random.beta(2 + shift, 2, n).round(3),
            "w": random.integers(1, 9, n) / 7,
            "income": np.where(random.random(n) < 0.3, 0, random.lognormal(shift, 1, n)),
            "age": pl.Series(random.integers(18, 30, n)).scatter([0, 5], None),
            "channel": random.choice(["web", "shop", None], n).tolist(),
            "member": random.random(n) < 0.3 + shift,
        }
    )


def test_a_database_compares_two_of_its_tables_as_polars_does(run):
    now, before = moving(300, 0.3, 0), moving(200, 0, 1)
    task, by = {"score": "s", "weight": "w"}, [window("day", "1d"), "g"]
    ours = run.binary(now, **task).evaluation
    features = {"features": ["income", "age", "channel", "member"], "edges": {"age": [20, 25]}}
    stored = run.store(before)
    for options in ({"by": by, "ci": 0.95}, features):
        expected = pcf.binary(now, **task).drift(before, **options).collect()
        assert_frame_equal(ours.drift(stored, **options).collect(), expected, abs_tol=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_database_sends_a_few_rows_for_each_bin(monkeypatch, weight):
    now, before = moving(5_000, 0.3, 0), moving(4_000, 0, 1)
    heights, run = [], DatabaseEngine.run
    monkeypatch.setattr(
        DatabaseEngine, "run", lambda *given: heights.append(len(rows := run(*given))) or rows
    )
    with duckdb.connect() as connection:
        for name, frame in [("now", now), ("before", before)]:
            connection.from_arrow(frame.to_arrow()).create(name)
        stored = pcf.binary(pcf.table("now", connection), score="s", weight=weight)
        local = pcf.binary(now, score="s", weight=weight)
        for options in (
            {"by": window("day", "1d"), "ci": 0.95},
            {"by": "g", "edges": [0.25, 0.5]},
            {"features": ["income", "age"], "detail": True},
        ):
            found = stored.drift(pcf.table("before", connection), **options).collect()
            assert_frame_equal(found, local.drift(before, **options).collect(), abs_tol=1e-12)
    assert max(heights) < 130


def test_features_by_hand(engine):
    before = {"s": [0.5] * 4, "x": [1, 2, 3, 4], "c": ["a", "a", "b", "b"]}
    now = {"s": [0.5] * 4, "x": [1.0, 3.0, 4.0, nan], "c": ["a", "b", "b", "b"]}
    ev = pcf.binary(now, score="s", engine=engine)
    query = ev.drift(before, features=["x", "c"], bins=2, ci=0.95)
    found = query.collect()
    assert found.schema == query.schema
    assert found["feature", "n", "missing_share_change"].rows() == [("x", 3, 0.25), ("c", 4, 0)]
    psi = [0.25 * log(2) + 0.2499 * log(2500), log(3) / 4]
    assert found["psi"].to_list() == pytest.approx(psi)
    assert found["js"][1] == pytest.approx(jensenshannon([1, 3], [2, 2], base=2))
    assert found["p_value"][1] == pytest.approx(chi2_contingency([[1, 3], [2, 2]], False).pvalue)
    newcombe = confint_proportions_2indep(1, 4, 0, 4, method="newcomb")
    assert found.select("^.*_(low|high)$").row(0) == pytest.approx(newcombe)
    bins = ev.drift(before, features=["x", "c"], bins=2, detail=True).collect()
    assert bins["feature", "bin", "high", "share", "share_baseline"].rows() == [
        *[("x", "(-inf, 2]", 2, 0.25, 0.5), ("x", "(2, inf]", inf, 0.5, 0.5)],
        *[("x", None, None, 0.25, 0), ("c", "a", None, 0.25, 0.5), ("c", "b", None, 0.75, 0.5)],
        ("c", None, None, 0, 0),
    ]
    assert bins["psi"].sum() == pytest.approx(sum(psi))


def test_the_edges_of_a_table_of_bins_freeze_them():
    ev, before = pcf.binary(moving(500, 0.3, 0), score="s"), moving(400, 0, 1)
    bins = ev.drift(before, features="income", detail=True).collect()
    frozen = {"features": "income", "detail": True, "edges": {"income": bins["high"]}}
    assert ev.drift(before, **frozen).collect().equals(bins)
    assert ev.drift(moving(400, 1, 2), **frozen).collect()["high"].equals(bins["high"])


def test_more_features_take_no_more_scans(monkeypatch):
    ev, runs, run = pcf.binary(moving(50, 0, 0), score="s"), [], PolarsEngine.run
    monkeypatch.setattr(PolarsEngine, "run", lambda *given: runs.append(1) or run(*given))
    for features in (["age", "channel"], ["age", "income", "s", "channel", "member", "g"]):
        runs.clear()
        assert ev.drift(ev, features=features).collect()["psi"].to_list() == [0] * len(features)
        assert len(runs) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "day"}, "is Date. Give numbers"),
        ({"features": "member"}, "baseline lacks a feature"),
        ({"features": ["age", "age"]}, "each column once"),
        ({"features": "age", "names": "recall"}, "compares no metrics"),
        ({"features": "g", "edges": {"g": [1]}}, "none of the numbers"),
        ({"features": ["age", "s"], "edges": [1]}, "Name the feature"),
        ({"edges": [2, 1]}, "rising order"),
        ({"detail": True, "ci": 0.95}, "no intervals"),
    ],
)
def test_mistakes_with_features(options, message):
    rows = moving(10, 0, 0)
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(rows, score="s").drift(rows.drop("member"), **options)


def test_an_id_is_no_feature():
    ev = pcf.binary({"s": [0.5] * 10_001, "id": [*map(str, range(10_001))]}, score="s")
    with pytest.raises(pcf.UsageError, match="10,001 categories in 'id'"):
        ev.drift(ev, features="id").collect()
