from datetime import date

import numpy as np
import polars as pl
import pytest

import polconf as pcf
from polconf import window
from polconf.analyses.gates.targets import denominators
from polconf.metrics.registry import request
from polconf.testing import assert_passes


def cells(tp, fp, fn, tn, **constants):
    repeats = [tp, fp, fn, tn]
    columns = {"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.3, 0.1]}
    rows = pl.DataFrame({name: np.repeat(values, repeats) for name, values in columns.items()})
    return rows.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


REGIONS = pl.concat(
    [cells(45, 5, 5, 45, g="a"), cells(28, 10, 12, 40, g="b"), cells(5, 0, 0, 50, g="c")]
)


def check(rules, data=REGIONS, engine="polars", task=None, **options):
    return pcf.binary(data, truth="y", score="s", engine=engine, **(task or {})).check(
        rules, **options
    )


def statuses(verdict):
    return verdict.table["status"].to_list()


def test_a_row_for_each_rule_and_segment(run):
    evaluation = run.binary(REGIONS, truth="y", score="s").evaluation
    verdict = evaluation.check(["recall >= 0.8", "label_coverage >= 0.9"], by="g")
    assert verdict.table.rows() == [
        ("a", "recall >= 0.8", 0.9, "pass", 50, None),
        ("b", "recall >= 0.8", 0.7, "fail", 40, None),
        ("c", "recall >= 0.8", 1.0, "insufficient", 5, "5 positive rows, 30 needed"),
        ("a", "label_coverage >= 0.9", 1.0, "pass", 100, None),
        ("b", "label_coverage >= 0.9", 1.0, "pass", 90, None),
        ("c", "label_coverage >= 0.9", 1.0, "pass", 55, None),
    ]
    assert (bool(verdict), verdict.passed, verdict.status) == (False, False, "fail")


def test_the_status_of_the_whole():
    assert check("recall >= 0.7").status == "pass"
    assert check("recall >= 0.7", by="g").status == "insufficient"
    assert check("recall >= 0.7", by="g", min_n=5)


@pytest.mark.parametrize("min_n", [0, 30])
@pytest.mark.parametrize("by", [None, "g"])
def test_nothing_passes_on_an_empty_table(engine, by, min_n):
    rules = ["fpr <= 1", "roc_auc >= 0", "fp <= 5", "n_missing == 0", "nan_score == 0"]
    verdict = check([*rules, "label_coverage >= 0"], REGIONS.clear(), engine, by=by, min_n=min_n)
    assert statuses(verdict) == ["insufficient"] * 6


def test_a_null_metric_never_passes(engine):
    verdict = check(["roc_auc >= 0.99", "roc_auc != 0"], cells(50, 0, 50, 0), engine, min_n=0)
    assert statuses(verdict) == ["insufficient"] * 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("recall", ["fn tp"]),
        ("precision", ["fp tp"]),
        ("f1", ["fn fp tp"]),
        ("accuracy", ["fn fp tn tp"]),
        ("balanced_accuracy", ["fn tp", "fp tn"]),
        ("mcc", ["fn tn", "fn tp", "fp tn", "fp tp"]),
        ("roc_auc", ["fn tp", "fp tn"]),
        ("average_precision", ["fn tp"]),
        ("brier", ["fn fp tn tp"]),
    ],
)
def test_denominators(name, expected):
    assert sorted(" ".join(sorted(cells)) for cells in denominators(request(name))) == expected


def test_weights_do_not_make_few_rows_many(engine):
    data = pl.concat([cells(3, 40, 1, 40, w=1000.0), cells(50, 0, 0, 0, w=0.0)])
    verdict = check(["recall >= 0.5", "fpr <= 0.5", "ks >= 0"], data, engine, {"weight": "w"})
    assert verdict.table.select("status", "n").rows() == [
        ("insufficient", 4),
        ("pass", 80),
        ("insufficient", 4),
    ]


def test_a_ranking_rule_needs_no_threshold(engine):
    points = REGIONS.with_columns(pl.col("s") * 1000)
    assert check("roc_auc >= 0.5", points, engine).table.select("status", "n").row(0) == (
        "pass",
        95,
    )


def test_counts_are_exact_in_small_segments():
    verdict = check(["n >= 60", "fp <= 0"], cells(1, 0, 1, 1))
    assert statuses(verdict) == ["fail", "pass"]


def test_rounding_does_not_tip_a_rule():
    rules = ["recall_drop <= 0.02", "recall_drop < 0.02", "recall_change >= -0.01"]
    verdict = check(rules, cells(8_800, 9, 1_200, 9), baseline=cells(9_000, 9, 1_000, 9))
    assert statuses(verdict) == ["pass", "fail", "fail"]


def test_a_small_baseline_is_insufficient(engine):
    before = pl.concat([cells(45, 5, 5, 45, g="a"), cells(2, 1, 1, 2, g="b")])
    verdict = check(
        ["recall_drop <= 0.5", "score_psi <= 9"], engine=engine, by="g", baseline=before
    )
    assert statuses(verdict) == ["pass", "insufficient", "insufficient"] * 2


def test_drift_rules_need_no_labels():
    now = pcf.binary(cells(90, 5, 0, 5).drop("y"), truth=None, score="s")
    verdict = now.check(["score_ks <= 0.1", "pred_psi >= 0.25"], baseline=cells(45, 5, 5, 45))
    assert verdict.table.select("value", "status").row(0) == (pytest.approx(0.45), "fail")
    assert statuses(verdict)[1] == "pass"


def test_rules_on_findings(engine):
    data = REGIONS.with_row_index("id").with_columns(
        pl.col("id").clip(1), y=pl.when(pl.col("id") >= 49).then("y")
    )
    rules = [
        "duplicate_id == 0",
        "missing_truth_share <= 0.2",
        "audit_errors == 0",
        "audit_findings < 3",
    ]
    verdict = check(rules, data, engine, id="id")
    assert verdict.table.select("value", "status").rows() == [
        (2, "fail"),
        (0.2, "pass"),
        (1, "fail"),
        (2, "pass"),
    ]


def test_findings_that_ride_on_the_scan_for_metrics_are_the_same(run):
    data = {"y": [1, None, 0, 1, 0], "s": [0.2, 0.3, float("nan"), None, 7.0], "c": [1, 2, 3, 4, 5]}
    evaluation = run.binary(data, truth="y", score="s", count="c", threshold=0.5).evaluation
    rules = ["label_coverage > 0", "nan_score > 0", "missing_score > 0", "score_out_of_range > 0"]
    for more in ([], ["roc_auc > 0"]):
        assert evaluation.check(rules + more).table["value"][:4].to_list() == [13 / 15, 3, 4, 5]


def test_a_rule_on_bad_data_speaks_before_the_bad_data_stops_the_rest():
    data = pl.concat([REGIONS, REGIONS.head(1).with_columns(y=pl.col("y") * 7)])
    verdict = check(["recall >= 0", "unknown_label == 0"], data)
    assert statuses(verdict) == ["insufficient", "fail"]
    assert "The labels are 0, 1, 7" in verdict.table["note"][0]
    with pytest.raises(pcf.DataError):
        check(["recall >= 0", "nan_score == 0"], data)


def test_a_window_with_no_rows_is_insufficient(engine):
    data = pl.concat(
        cells(45, 5, 5, 45, day=date(2026, 3, day), g=g)
        for day, g in [(2, "a"), (2, "b"), (17, "a")]
    )
    verdict = check("recall >= 0.8", data, engine, by=[window("day", "1w"), "g"])
    assert verdict.table.select(pl.col("day").dt.day(), "g", "status").rows() == [
        (2, "a", "pass"),
        (2, "b", "pass"),
        (9, "a", "insufficient"),
        (9, "b", "insufficient"),
        (16, "a", "pass"),
        (16, "b", "insufficient"),
    ]


def test_a_stray_time_cannot_make_millions_of_windows():
    days = pl.Series([date(1, 1, 1), date(9999, 1, 1)]).cast(pl.Datetime)
    with pytest.raises(pcf.UsageError, match="too many windows"):
        check("n > 0", {"y": [0, 1], "s": [0.1, 0.9], "t": days}, by=window("t", "1h"))


def test_each_class(engine):
    data = {"y": ["a"] * 40 + ["b"] * 40 + ["c"] * 4, "p": ["a"] * 60 + ["b"] * 20 + ["c"] * 4}
    evaluation = pcf.multiclass(data, truth="y", pred="p", engine=engine)
    assert evaluation.check("recall >= 0.8").table.row(0)[2:4] == ("pass", 84)
    assert not evaluation.check("recall >= 0.8", average="micro")
    verdict = evaluation.check(["recall >= 0.8", "precision >= 0.6"], per_class=True)
    assert verdict.table.select("label", "status", "n").rows() == [
        ("a", "pass", 40),
        ("b", "fail", 40),
        ("c", "insufficient", 4),
        ("a", "pass", 60),
        ("b", "insufficient", 20),
        ("c", "insufficient", 4),
    ]


def test_a_segment_column_may_be_called_tp():
    verdict = check("recall >= 0.8", REGIONS.rename({"g": "tp"}), by="tp")
    assert verdict.table["n"].to_list() == [50, 40, 5]


@pytest.mark.parametrize(
    ("rules", "options", "message"),
    [
        ([], {}, "no rules"),
        ((f"recall >= {n}" for n in range(10**9)), {}, "over 1,000 rules"),
        ("recal >= 0.8", {}, "Did you mean 'recall'"),
        ("auroc_low >= 0.8", {}, "Did you mean 'roc_auc_low'"),
        ("recall_lo >= 0.8", {}, "'recall_low'"),
        ("recall_difference <= 0.05", {"by": "g"}, "recall_gap"),
        ("fpr_ratio >= 0.8", {"by": "g"}, "never below 1"),
        ("recall_drop <= 0.1", {"baseline": REGIONS.drop("y")}, "labels in the baseline"),
        ("fpr <= 5", {}, "write 0.05"),
        ("recall_high <= 80", {}, "write 0.05"),
        ("recall_drop <= 2", {}, r"\[-1, 1\]"),
        ("missing_truth_share <= 10", {}, "write 0.05"),
        ("recall", {}, "not a rule"),
        ("fbeta(-1) > 0", {}, "needs beta"),
        ("score_psi < 0.2", {}, "baseline="),
        ("recall_ratio >= 0.8", {}, "by="),
        ("duplicate_id == 0", {}, "could not fail"),
        ("recall >= 0.8", {"min_n": -1}, "min_n"),
        ("recall >= 0.8", {"max_missing": 5}, "share from 0 to 1"),
        ("prediction_coverage >= 0.9", {}, "truth_from="),
        ("recall_rise <= 0.02", {"baseline": REGIONS}, "recall_drop"),
        ("recall >= 0.8", {"per_class": True}, "multiclass"),
        ("recall >= 0.8", {"average": "micro"}, "several classes"),
    ],
)
def test_mistakes(rules, options, message):
    with pytest.raises(pcf.UsageError, match=message):
        check(rules, **options)


def test_the_assertion_shows_the_rows_at_fault():
    evaluation = pcf.binary(REGIONS, truth="y", score="s")
    assert_passes(evaluation, "recall >= 0.7")
    with pytest.raises(AssertionError) as caught:
        assert_passes(evaluation, ["recall >= 0.8"], by="g")
    assert str(caught.value).splitlines() == [
        "Failed: 1 passed, 1 failed, 1 with insufficient data.",
        "  fail: recall >= 0.8 [g='b']: the value is 0.7",
        "  insufficient: recall >= 0.8 [g='c']: the value is 1; 5 positive rows, 30 needed",
    ]


def test_rules_on_intervals(engine):
    rules = ["recall_low >= 0.75", "roc_auc_low >= 0.9", "f1_high <= 1", "ks >= 0.5"]
    data = cells(45, 5, 5, 45)
    verdict = check(rules, data, engine, ci=0.9)
    evaluation = pcf.binary(data, truth="y", score="s")
    expected = evaluation.metrics(["recall", "roc_auc", "f1", "ks"], ci=0.9).collect()
    assert verdict.table["value"].to_list() == pytest.approx(
        expected.select("recall_low", "roc_auc_low", "f1_high", "ks").row(0)
    )


def test_rules_on_disparities(engine):
    verdict = check(
        ["recall_ratio >= 0.8", "fpr_difference_low <= 0"],
        engine=engine,
        by="g",
        against="largest",
        ci=0.9,
    )
    assert verdict.table.select("status", "n").rows()[:4] == [
        ("pass", 50),
        ("fail", 40),
        ("insufficient", 5),
        ("pass", 50),
    ]
    assert verdict.table["value"][1] == pytest.approx(0.7 / 0.9)
    gaps = check(
        ["recall_gap <= 0.1", "recall_difference <= 0.1"], by="g", reference="a"
    ).table.filter(g="b")
    assert gaps["value"].to_list() == pytest.approx([0.2, -0.2])
    assert check("recall_ratio >= 0.8", cells(45, 5, 5, 45, g="a"), by="g").status == "insufficient"


def test_the_largest_segment_may_be_the_one_that_is_worse_off():
    data = pl.concat([cells(45, 5, 5, 45, g="small"), cells(45, 5, 55, 145, g="large")])
    assert statuses(check("selection_rate_ratio >= 0.8", data, by="g")) == ["fail", "pass"]


def test_rules_on_fairness_count_the_smallest_segment(engine):
    rules = ["demographic_parity_ratio >= 0.8", "equal_opportunity_difference <= 0.5"]
    assert check(rules, engine=engine, by="g").table.select("g", "value", "status", "n").rows() == [
        (None, pytest.approx(5 / 55 / 0.5), "fail", 55),
        (None, pytest.approx(0.3), "insufficient", 5),
    ]


def test_segments_are_compared_within_each_window():
    made = [(1, "a", 45), (1, "b", 40), (3, "a", 45), (3, "b", 10)]
    data = pl.concat(
        cells(tp, 5, 50 - tp, 45, t=date(2026, month, 1), g=g) for month, g, tp in made
    )
    rules = ["recall_ratio >= 0.8", "equal_opportunity_ratio >= 0.8"]
    verdict = check(rules, data, by=["g", window("t", "1mo")], reference="a")
    nothing = "insufficient"
    assert statuses(verdict) == [
        "pass",
        nothing,
        "pass",
        "pass",
        nothing,
        "fail",
        "pass",
        nothing,
        "fail",
    ]


def test_rules_on_features(run):
    name, random = "Größe (cm) > 0", np.random.default_rng(0)

    def sample(shift):
        heights = pl.Series(name, random.normal(shift, size=1_000))
        channel = pl.Series("channel", random.choice(["web", "shop"], 1_000))
        return cells(250, 250, 250, 250).with_columns(heights, channel)

    now = sample(1).with_columns(s=pl.when(pl.row_index() % 2 == 0).then("s"))
    rules = [f"psi({name}) <= 0.2", "psi(channel) <= 0.2", "JS( channel ) <= 0.1"]
    verdict = run.binary(now, truth=None, score="s").evaluation.check(rules, baseline=sample(0))
    assert statuses(verdict) == ["fail", "pass", "pass"]
    # Normal distributions that lie one deviation apart have a PSI of 1, less what bins hide.
    assert verdict.table["value"][0] == pytest.approx(0.93, abs=0.15)


def test_a_feature_that_goes_missing_has_drifted():
    before = cells(250, 250, 250, 250).with_columns(x=pl.row_index().cast(float))
    now = before.with_columns(x=pl.when(pl.row_index() % 2 == 0).then("x"))
    assert check("psi(x) <= 0.2", now, baseline=before).status == "fail"


def test_min_n_counts_clusters(run):
    # 10 customers with 20 rows each, of whom 5 are positive.
    data = cells(80, 20, 20, 80).sort("y").with_columns(customer=pl.row_index() // 20)
    evaluation = run.binary(data, truth="y", score="s", cluster="customer").evaluation
    verdict = evaluation.check(["recall > 0", "score_psi < 1", "fp <= 20"], baseline=data)
    assert verdict.table.select("n", "note").rows() == [
        (5, "5 clusters, 30 needed"),
        (10, "10 clusters, 30 needed"),
        (200, None),
    ]


def test_rules_on_estimates(engine):
    # A score of 0.8 is right 80% of the time, and one of 0.2 is wrong 20% of the time.
    scores = {0.9: 0.8, 0.7: 0.8, 0.3: 0.2, 0.1: 0.2}
    before, now = (
        cells(*counts).with_columns(pl.col("s").replace(scores))
        for counts in [(400, 100, 100, 400), (100, 0, 0, 400)]
    )
    evaluation = pcf.binary(now.drop("y"), score="s", engine=engine)
    rules = ["estimated_recall >= 0.7", "estimated_precision_low >= 0.6"]
    verdict = evaluation.check(rules, baseline=pcf.binary(before, truth="y", score="s"))
    assert verdict.table["value"][0] == pytest.approx(80 / (80 + 80))
    assert verdict.table.select("status", "n").rows() == [("fail", 160), ("pass", 100)]
    assert evaluation.check(
        rules, baseline=pcf.binary(before, truth="y", score="s"), min_n=101
    ).table["note"][1] == ("100 expected rows predicted positive, 101 needed")
    unscored = now.with_columns(s=pl.when(pl.row_index() % 2 == 0).then("s"))
    assert statuses(check(rules, unscored, baseline=before)) == ["insufficient"] * 2
    with pytest.raises(pcf.UsageError, match="baseline="):
        evaluation.check(rules)


def test_a_summary_does_not_pass_on_a_value_that_its_error_could_overturn(engine):
    # One cell of the grid holds 50 positives and 50 negatives, so the AUC is 0.875 +- 0.125.
    scores = {0.7: 0.3 + 1e-12}
    exact = pcf.binary(
        cells(50, 50, 50, 50).with_columns(pl.col("s").replace(scores)),
        truth="y",
        score="s",
        engine=engine,
    )
    saved = pcf.from_summary(exact.summary().collect())
    rules = [
        "roc_auc >= 0.7",
        "roc_auc >= 0.8",
        "roc_auc >= 0.9",
        "roc_auc <= 0.7",
        "roc_auc_error <= 0.1",
    ]
    verdict = saved.check(rules)
    assert statuses(verdict) == ["pass", "insufficient", "insufficient", "fail", "fail"]
    assert verdict.table["value"].to_list() == [0.875] * 4 + [0.125]
    assert "an error of up to 0.1" in verdict.table["note"][1]
    assert statuses(exact.check(rules[:4])) == ["pass", "fail", "fail", "fail"]
    drops = ["roc_auc_drop <= 0.2", "roc_auc_drop <= 0.3"]
    assert statuses(exact.check(drops, baseline=saved)) == ["insufficient", "pass"]
    with pytest.raises(pcf.UsageError, match="only a saved summary"):
        exact.check(rules[-1])
