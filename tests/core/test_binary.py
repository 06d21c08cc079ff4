import sys
from math import inf, log, nan, sqrt

import polars as pl
import pytest

import polconf as pcf
from tests.core.values import assert_rows, near, only_row

LABELLED = {"truth": "y", "pred": "p"}
# tp 7, fp 3, fn 2, tn 11: no two formulas give the same number by accident.
CELLS = {"y": [1] * 7 + [0] * 3 + [1] * 2 + [0] * 11, "p": [1] * 10 + [0] * 13}
WORKED = {
    "tp": 7,
    "fp": 3,
    "fn": 2,
    "tn": 11,
    "accuracy": 18 / 23,
    "precision": 7 / 10,
    "fdr": 3 / 10,
    "false_omission_rate": 2 / 13,
    "npv": 11 / 13,
    "recall": 7 / 9,
    "fpr": 3 / 14,
    "fnr": 2 / 9,
    "tnr": 11 / 14,
    "prevalence": 9 / 23,
    "selection_rate": 10 / 23,
    "error_rate": 5 / 23,
    "f1": 14 / 19,
    "jaccard": 7 / 12,
    "balanced_accuracy": 197 / 252,
    "mcc": 71 / sqrt(16380),
    "kappa": 142 / 257,
    "kappa_linear": 142 / 257,
    "kappa_quadratic": 142 / 257,
    "informedness": 71 / 126,
    "markedness": 71 / 130,
    "g_mean": sqrt(11 / 18),
    "fowlkes_mallows": 7 / sqrt(90),
    "positive_likelihood_ratio": 98 / 27,
    "negative_likelihood_ratio": 28 / 99,
    "diagnostic_odds_ratio": 77 / 6,
}
SCORED = {"truth": "y", "score": "s"}


def test_every_rate_has_its_worked_value(run):
    result = run.binary(CELLS, **LABELLED).metrics("all")
    assert result.row(0, named=True) == near({"n": 23, "n_missing": 0} | WORKED)
    assert result.dtypes == [pl.Int64] * 6 + [pl.Float64] * (len(WORKED) - 4)


def test_columns_are_named_as_asked(run):
    aliases = {
        "ppv": "precision",
        "tpr": "recall",
        "sensitivity": "recall",
        "specificity": "tnr",
        "fall_out": "fpr",
        "miss_rate": "fnr",
        "for": "false_omission_rate",
        "lr_plus": "positive_likelihood_ratio",
        "lr_minus": "negative_likelihood_ratio",
        "dor": "diagnostic_odds_ratio",
    }
    result = run.binary(CELLS, **LABELLED).metrics([*aliases, "fbeta(0.5)", "fbeta(2)"])
    expected = {alias: WORKED[name] for alias, name in aliases.items()}
    assert result[:, 2:].row(0, named=True) == near(
        expected | {"fbeta_0_5": 35 / 49, "fbeta_2": 35 / 46}
    )


def test_default_metrics(run):
    data = {"y": [1, 0], "p": [1, 1], "s": [0.2, 0.1]}
    rates = ["n", "n_missing", "accuracy", "precision", "recall", "fpr", "f1"]
    assert run.binary(data, **LABELLED).metrics().columns == rates
    both = run.binary(data, **LABELLED, score="s").metrics()
    assert both.columns == [*rates, "roc_auc", "ks"]
    assert only_row(both, "recall", "roc_auc") == (1, 1)


def test_score_metrics_have_their_worked_values(run):
    data = {"y": [1, 0, 1, 1, 0, 0, 0], "s": [0.9, 0.8, 0.8, 0.4, 0.35, 0.3, 0.0]}
    worked = {
        "roc_auc": 10.5 / 12,
        "gini": 3 / 4,
        "ks": 3 / 4,
        "average_precision": (1 + 2 / 3 + 3 / 4) / 3,
        "partial_auc(0.125)": (1 + (5 / 96 - 1 / 128) / (1 / 8 - 1 / 128)) / 2,
        "partial_auc(1)": 10.5 / 12,
        "brier": (0.01 + 0.64 + 0.04 + 0.36 + 0.1225 + 0.09) / 7,
        "log_loss": -log(0.9 * 0.2 * 0.8 * 0.4 * 0.65 * 0.7) / 7,
        "ece": (0.1 + 0.6 + 0.6 + 0.65) / 7,
        "ece(2)": (0.5 + 0.05) / 7,
    }
    result = run.binary(data, truth="y", score="s").metrics(list(worked))
    assert_rows(result, [(7, 0, *worked.values())])


def test_log_loss_is_clipped(run):
    result = run.binary({"y": [1, 0], "s": [0.0, 1.0]}, truth="y", score="s").metrics("log_loss")
    assert result["log_loss"].item() == near(52 * log(2))


@pytest.mark.parametrize("stray", [-0.01, 1.01])
def test_losses_refuse_other_scores(run, stray):
    ev = run.binary({"y": [1, 0], "s": [0.5, stray]}, truth="y", score="s", threshold=0.5)
    run.assert_invalid(lambda: ev.metrics("brier"), "brier", f"{stray}.*probabilities")
    assert only_row(ev.metrics("all"), "brier", "log_loss", "ece", "tp") == (None, None, None, 1)


@pytest.mark.parametrize(
    ("data", "positive", "message"),
    [
        ({"y": [0, 1, 1], "p": [0, 1, 2]}, None, "0, 1, 2"),
        ({"y": [0, 1, -1], "p": [0, 1, 1]}, None, "-1, 0, 1"),
        ({"y": [*"abc"], "p": [*"aaa"]}, "a", "'a', 'b', 'c'"),
        ({"y": [*"abb"], "p": [*"aac"]}, "a", "'a', 'b', 'c'"),
        ({"y": [*"abb"], "p": [*"aab"]}, "z", "'a', 'b'.*'z'"),
        ({"y": ["Yes"] * 3, "p": ["Yes"] * 3}, "yes", "case or spaces"),
        ({"y": [0, 1, 1], "p": [0.0, 0.7, 1.0]}, None, "0.7.*score="),
    ],
)
def test_a_fault_in_one_segment_voids_all(run, data, positive, message):
    ev = run.binary(data | {"g": [1, 1, 2]}, **LABELLED, positive=positive)
    run.assert_invalid(lambda: ev.metrics("accuracy", by="g"), "accuracy", message)


def test_scorecard_points(run):
    data = {"y": [1, 1, 0, 0, 1], "s": [400, 600, 600, 800, 700]}
    ev = run.binary(data, truth="y", score="s", higher_is="negative", threshold=600)
    assert_rows(ev.metrics(["tp", "fp", "roc_auc"]), [(5, 0, 2, 1, 4.5 / 6)])
    assert ev.curve()["threshold"].to_list() == [None, 400, 600, 700, 800]
    assert ev.at_thresholds([400, 700], "tp").rows() == [(400, 1), (700, 3)]
    assert ev.best_threshold("f1")["threshold"].item() == 700
    with pytest.raises(pcf.UsageError, match="probabilities"):
        ev.metrics("brier")
    with pytest.raises(pcf.UsageError, match="threshold="):
        run.binary(data, truth="y", score="s", higher_is="negative").metrics("recall")


def test_an_empty_table(run):
    data = pl.DataFrame(schema={"y": pl.Int64, "s": pl.Float64, "g": pl.String})
    ev = run.binary(data, truth="y", score="s")
    names = ["tp", "recall", "roc_auc", "brier"]
    assert ev.metrics(names).rows() == [(0, 0, 0, None, None, None)]
    assert ev.metrics(names, by="g").columns == ["g", "n", "n_missing", *names]
    assert ev.metrics(names, by="g").height == 0
    assert ev.matrix().rows() == [(0, 0, 0), (1, 0, 0)]
    assert ev.confusion().height == 0


def test_per_class_takes_each_class_as_the_positive(run):
    data = {"y": [*"nnnpp"], "s": [0.1, 0.2, 0.7, 0.6, 0.9]}
    table = run.binary(data, truth="y", score="s", positive="p").per_class(
        ["precision", "recall", "average_precision"]
    )
    assert_rows(table, [("n", 3, 1, 2 / 3, 11 / 12), ("p", 2, 2 / 3, 1, 5 / 6)])


def test_a_rate_of_ones_own(run):
    pcf.rate("net_gain", "(5 * tp - fp) / (tp + fp + fn + tn)", better="higher", bounds=(-1, 5))
    table = run.binary(CELLS, **LABELLED).per_class("net_gain")
    assert table["net_gain"].to_list() == near([53 / 23, 32 / 23])


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
def test_ties_count_half_in_any_order(run, order):
    data = pl.DataFrame({"y": [0, 1, 0, 1], "s": [0.2, 0.5, 0.5, 0.9]})[order]
    assert run.binary(data, **SCORED).metrics("roc_auc")["roc_auc"].item() == 7 / 8


def test_close_scores_stay_apart(run):
    data = {"y": [0, 1, 0, 1], "s": [1e-12, 2e-12, 3e-12, 4e-12]}
    assert run.binary(data, **SCORED).metrics("roc_auc")["roc_auc"].item() == 3 / 4


def test_the_scale_of_scores_is_not_guessed(run):
    ev = run.binary({"y": [0, 0, 1, 1], "s": [0.8, 0.9, 1.1, 1.2]}, **SCORED)
    assert ev.metrics("roc_auc")["roc_auc"].item() == 1
    run.assert_invalid(lambda: ev.metrics("recall"), "recall", "1.1, 1.2 .* Give threshold=")


def test_nan_is_missing_and_not_ranked(run):
    result = run.binary({"y": [1, 0, 1, 0], "s": [nan, 0.2, 0.6, 0.7]}, **SCORED).metrics(
        ["roc_auc", "tp", "fn"]
    )
    assert result.rows() == [(3, 1, 0.5, 1, 0)]


def test_infinite_scores_rank_as_numbers(run):
    data = {"y": [1, 0, 1, 0, 1], "s": [inf, inf, 3.0, -inf, -inf]}
    result = run.binary(data, **SCORED, threshold=3).metrics(["roc_auc", "tp", "fp"])
    assert_rows(result, [(5, 0, 3 / 6, 2, 1)])


def test_zero_ties_with_negative_zero(run):
    ev = run.binary({"y": [1, 0], "s": [-0.0, 0.0]}, **SCORED)
    assert only_row(ev.metrics(["roc_auc", "ks"]), "roc_auc", "ks") == (0.5, 0)
    assert repr(ev.curve()["threshold"].to_list()) == "[None, 0.0]"


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_has_no_auc(run, label):
    ev = run.binary({"y": [label] * 3, "s": [0.1, 0.5, 0.9]}, **SCORED)
    assert ev.metrics(["roc_auc", "ks", "gini", "partial_auc(0.5)"]).rows() == [
        (3, 0, None, None, None, None)
    ]


def test_auc_is_never_flipped(run):
    ev = run.binary({"y": [1, 1, 0, 0], "s": [0.1, 0.2, 0.8, 0.9]}, **SCORED)
    assert ev.metrics(["roc_auc", "ks", "gini"]).rows() == [(4, 0, 0, 1, -1)]


def test_average_precision_is_no_trapezoid(run):
    ev = run.binary({"y": [1, 0, 0, 0, 0], "s": [0.3] * 5}, **SCORED)
    assert ev.metrics("average_precision")["average_precision"].item() == near(1 / 5)


def test_f1_is_zero_where_precision_and_recall_are(run):
    ev = run.binary({"y": [1, 1, 0, 0], "p": [0, 0, 1, 0]}, **LABELLED)
    assert ev.metrics("f1")["f1"].item() == 0


def test_rows_with_no_score_are_in_no_count(engine):
    ev = pcf.binary({"y": [1, 0, 1, 0], "s": [0.9, 0.1, None, None]}, **SCORED, engine=engine)
    assert ev.per_class("tp").collect().rows() == [(0, 1, 1), (1, 1, 1)]
    assert ev.curve().collect().row(0) == (None, 0, 0, 1, 1, 0.0, 0.0)
    assert ev.at_thresholds([0.5], ["fn", "tn"]).collect().rows() == [(0.5, 0, 1)]


def values(evaluation, names, **options):
    """The metrics of the only segment."""
    return evaluation.metrics(names, **options).collect().row(0)[2:]


def test_ks_of_a_reversed_model_with_unequal_classes(engine):
    # Just before the second positive, tpr is 1/4 and fpr is 1.
    data = {"y": [0, 1, 0, 0, 0, 0, 1, 1, 1], "s": [9.0, 8, 7, 6, 5, 4, 3, 2, 1]}
    assert values(pcf.binary(data, **SCORED, engine=engine), "ks") == near((0.75,))


def test_partial_auc_ends_inside_a_tie(engine):
    # The curve runs from (1/4, 0) to (3/4, 1), so the area up to 0.4 is 0.15 * 0.3 / 2.
    data = {"y": [0, 1, 0, 0, 0], "s": [3.0, 2, 2, 2, 1]}
    expected = (1 + (0.0225 - 0.08) / (0.4 - 0.08)) / 2
    ev = pcf.binary(data, **SCORED, engine=engine)
    assert values(ev, "partial_auc(0.4)") == near((expected,))


def test_log_loss_clips_certainty_at_both_ends(engine):
    least = pytest.approx(-log(1 - sys.float_info.epsilon), rel=1e-6, abs=0)
    assert values(pcf.binary({"y": [1], "s": [1.0]}, **SCORED, engine=engine), "log_loss") == (
        least,
    )
    data = {"y": ["a"], "a": [1.0], "b": [0.0]}
    ev = pcf.multiclass(data, truth="y", scores={"a": "a", "b": "b"}, engine=engine)
    assert values(ev, "log_loss") == (least,)
