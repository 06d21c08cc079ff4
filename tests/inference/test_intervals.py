import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

import polconf as pcf
from polconf.analyses.intervals import formulas
from polconf.engines.on_polars import PolarsEngine
from polconf.ir.steps import Values
from polconf.ir.terms import col
from tests.inference.samples import (
    SCORES,
    Z,
    classes,
    counted,
    delong_interval,
    ends,
    from_counts,
    repeated,
    sample,
)

CLOSED = ["accuracy", "precision", "fpr", "roc_auc", "gini"]
LABELLED = {"truth": "y", "pred": "p"}


def wilson(hits, size, alpha=0.05):
    return approx(proportion_confint(hits, size, alpha, "wilson"), abs=1e-12)


def test_proportions_have_wilson_intervals(run):
    evaluation = run.binary(from_counts(a=(8, 3, 2, 17), b=(5, 0, 0, 1)), truth="y", pred="p")
    found = evaluation.metrics(["tp", "recall", "fpr", "accuracy"], by="g", ci=0.9)
    assert found.columns[3:8] == ["tp", "recall", "recall_low", "recall_high", "fpr"]
    assert ends(found, "recall") == wilson(8, 10, 0.1)
    assert ends(found, "fpr") == wilson(3, 20, 0.1)
    assert ends(found, "accuracy") == wilson(25, 30, 0.1)
    assert (found["recall_high"][1], found["fpr_low"][1]) == (1, 0)


def test_one_negative_gives_a_wide_interval_and_none_gives_null(run):
    evaluation = run.binary(from_counts(a=(3, 0, 0, 1), b=(2, 0, 0, 0)), truth="y", pred="p")
    found = evaluation.metrics("fpr", by="g", ci=0.95)
    assert ends(found, "fpr") == approx((0, 0.7935), abs=1e-4)
    assert ends(found, "fpr", 1) == (None, None)


def test_delong_equals_the_sum_over_all_pairs(run):
    frame = sample()
    evaluation = run.binary(frame, truth="y", score="t")
    found = evaluation.metrics(["roc_auc", "gini"], by="g", totals=True, ci=0.95)
    parts = [*(frame.filter(pl.col("g").eq_missing(g)) for g in ("a", "b", None)), frame]
    for row, part in enumerate(parts):
        expected = np.array(delong_interval(part["y"], part["t"]))
        assert ends(found, "roc_auc", row) == approx(expected, abs=1e-10)
        assert ends(found, "gini", row) == approx(2 * expected - 1, abs=1e-10)


def test_where_delong_has_no_variance_the_score_interval_stands_in(run):
    data = {
        "g": [*"aaaaa", *"bbbb", *"cccc", *"dd"],
        "y": [0, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1],
        "s": [1.0, 2, 3, 4, 5, 7, 7, 7, 7, 1, 2, 4, 3, 1, 2],
    }
    found = run.binary(data, truth="y", score="s").metrics("roc_auc", by="g", ci=0.95)
    expected = [wilson(2, 2), wilson(1, 2), wilson(2 / 3, 1), (None, None)]
    assert [ends(found, "roc_auc", row) for row in range(4)] == expected


def test_weights_count_as_kish_size_at_any_scale(run):
    frame = sample()
    found, rescaled = (
        run.binary(data, truth="y", score="s", weight="w").metrics(CLOSED, ci=0.95)
        for data in (frame, frame.with_columns(pl.col("w") * 1e-110))
    )
    assert_frame_equal(found, rescaled, rel_tol=1e-9)
    weights = frame.filter(y=0)["w"]
    size = weights.sum() ** 2 / (weights**2).sum()
    assert ends(found, "fpr") == wilson(found["fpr"][0] * size, size)


def test_weights_that_go_with_the_outcome_do_not_overstate_the_size(engine):
    # Ten sampled negatives stand for 1,000: precision is known no better than their number is.
    data = {"y": [1, 0], "p": [1, 1], "w": [1.0, 100.0], "c": [9_000, 10]}
    evaluation = pcf.binary(data, truth="y", pred="p", weight="w", count="c", engine=engine)
    variance = (9_000 * 0.1**2 + 10 * 100**2 * 0.9**2) / 10_000**2
    size = 0.9 * 0.1 / variance
    found = evaluation.metrics("precision", ci=0.95).collect()
    assert ends(found, "precision") == wilson(0.9 * size, size)


@pytest.mark.parametrize("weight", [None, "w"])
def test_counts_equal_repeated_rows(engine, weight):
    frame, options = sample(), {"truth": "y", "score": "s", "weight": weight, "engine": engine}
    counted = pcf.binary(frame, count="c", **options).metrics(CLOSED, by="g", ci=0.95)
    plain = pcf.binary(repeated(frame), **options).metrics(CLOSED, by="g", ci=0.95)
    assert_frame_equal(counted.collect(), plain.collect(), rel_tol=1e-9)


def test_equal_weights_change_nothing_even_with_no_threshold(engine):
    frame = sample().with_columns(w=3.0, points=-100 * pl.col("s"))
    options = {"truth": "y", "score": "points", "higher_is": "negative", "engine": engine}
    evaluation = pcf.binary(frame, weight="w", **options)
    queries = (evaluation.per_class("roc_auc", ci=0.95), evaluation.metrics("roc_auc", ci=0.95))
    found = pl.concat(query.collect().select("^roc_auc.*$") for query in queries)
    for row in range(3):
        assert ends(found, "roc_auc", row) == approx(delong_interval(frame["y"], frame["s"]))


def test_each_class_has_its_own_intervals(run):
    frame = classes()
    evaluation = run.multiclass(frame, truth="y", scores=SCORES)
    found = evaluation.per_class(["recall", "roc_auc"], ci=0.95)
    for label in range(3):
        own = frame.filter(y=label)
        assert ends(found, "recall", label) == wilson((own["p"] == label).sum(), own.height)
        expected = delong_interval(frame["y"] == label, frame[f"s{label}"])
        assert ends(found, "roc_auc", label) == approx(expected)


def test_shares_of_all_rows_are_proportions(run):
    frame = classes().with_columns(w=2.0)
    evaluation = run.multiclass(frame, truth="y", scores=SCORES, weight="w")
    found = evaluation.metrics(["accuracy", "top_k_accuracy(2)"], ci=0.95)
    assert ends(found, "accuracy") == wilson((frame["y"] == frame["p"]).sum(), 150)
    assert ends(found, "top_k_accuracy_2") == wilson(found["top_k_accuracy_2"][0] * 150, 150)


def test_label_sets_have_intervals(engine):
    data = {"y": [["a"], ["a", "b"], [], ["b"]], "p": [["a"], ["a"], [], ["b"]]}
    evaluation = pcf.multilabel(data, truth="y", pred="p", engine=engine)
    whole = evaluation.metrics("subset_accuracy", ci=0.95).collect()
    assert ends(whole, "subset_accuracy") == wilson(3, 4)
    assert ends(evaluation.per_class("recall", ci=0.95).collect(), "recall", 1) == wilson(1, 2)


def test_a_users_proportion_is_known_by_its_formula(run):
    pcf.rate("missed_share", "fn / (fn + tp + fp)")
    evaluation = run.binary(from_counts(a=(8, 3, 2, 17)), truth="y", pred="p")
    assert ends(evaluation.metrics("missed_share", ci=0.95), "missed_share") == wilson(2, 13)


def test_invalid_data_voids_the_intervals_too(run):
    evaluation = run.binary({"y": [0, 1, 1], "s": [0.2, 3.0, 0.7]}, truth="y", score="s")
    run.assert_invalid(lambda: evaluation.metrics("recall", ci=0.95), "recall_low", "threshold")


def test_ci_for_leaves_the_other_metrics_plain(run):
    frame = sample()
    found = run.binary(frame, truth="y", score="s").metrics(
        "ks,roc_auc,f1", ci=0.95, ci_for="roc_auc"
    )
    assert found.columns[2:] == ["ks", "roc_auc", "roc_auc_low", "roc_auc_high", "f1"]
    assert ends(found, "roc_auc") == approx(delong_interval(frame["y"], frame["s"]))


def computed(formula, values):
    sheet = formulas.Sheet()
    step = sheet.after(Values({"x": values}), "test", {"found": formula(sheet, col("x"))})
    return PolarsEngine().run(step)["found"].to_numpy()


def test_the_normal_tail_matches_scipy_far_out():
    z = np.linspace(-36.9, 36.9, 2_001)
    assert computed(formulas.two_sided_p, z) == approx(2 * stats.norm.sf(abs(z)), rel=2e-10, abs=0)


def test_the_joint_critical_value_matches_scipy():
    tests = np.array([1.0, 3, 10, 1e3, 1e12])
    found = computed(lambda sheet, x: formulas.bonferroni_z(sheet, 0.95, Z, x), tests)
    assert found == approx(stats.norm.isf(0.025 / tests), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci": 95}, "such as 0.95"),
        ({"ci": True}, "such as 0.95"),
        ({"ci": float("nan")}, "such as 0.95"),
        ({"seed": 1}, "Add ci=0.95"),
        ({"ci": 0.95, "ci_method": "bca"}, "ci_method"),
        ({"ci": 0.95, "resample": 500}, "Did you mean 'resamples'"),
        ({"ci": 0.95, "resamples": 10**9}, "100,000"),
        ({"ci": 0.95, "seed": -1}, "seed must be"),
        ({"ci": 0.95, "ci_for": "mcc"}, "ci_for names 'mcc'"),
        ({"ci": 0.999, "ci_method": "bootstrap"}, "needs 4,000 resamples"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(sample(), truth="y", score="s").metrics(**options)


def test_two_rows_of_a_class_are_enough_for_delong(engine):
    data = {"y": [1, 0, 1, 0, 0], "s": [0.9, 0.8, 0.7, 0.2, 0.1]}
    found = pcf.binary(data, truth="y", score="s", engine=engine).metrics("roc_auc", ci=0.95)
    assert ends(found.collect(), "roc_auc") == approx(delong_interval(data["y"], data["s"]))


@pytest.mark.parametrize("task", [pcf.binary, pcf.multiclass])
def test_counts_of_weighted_rows_equal_repeats(engine, task):
    data = pl.DataFrame(
        {"y": [1, 1, 0, 0], "p": [1, 0, 0, 1], "w": [1.0, 9.0, 2.0, 3.0], "c": [20, 2, 7, 3]}
    )
    repeats = repeated(data)
    options = LABELLED | {"weight": "w", "engine": engine}
    assert_frame_equal(
        task(data, count="c", **options).metrics("accuracy", ci=0.95).collect(),
        task(repeats, **options).metrics("accuracy", ci=0.95).collect(),
    )


def test_weights_shrink_the_size_of_a_multiclass_accuracy(engine):
    # Half the mass is right: 20 rows of weight 1 against 2 of weight 10. Kish's size is 1600 / 220.
    data = {"y": [0] * 22, "p": [0] * 20 + [1] * 2, "w": [1.0] * 20 + [10.0] * 2}
    found = pcf.multiclass(data, **LABELLED, weight="w", engine=engine).metrics("accuracy", ci=0.95)
    size = 1600 / 220
    expected = proportion_confint(size / 2, size, method="wilson")
    assert ends(found.collect(), "accuracy") == approx(expected)


def test_rows_with_no_score_do_not_change_a_weighted_auc_interval(engine):
    data = pl.DataFrame({"y": [1, 0] * 4, "s": [0.9, 0.8, 0.7, 0.2, 0.3, 0.1, None, None]})
    data = data.with_columns(w=pl.Series([1.0, 2, 3, 1, 2, 3, 5, 5]))
    whole, scored = (
        pcf.binary(rows, truth="y", score="s", weight="w", engine=engine).metrics("roc_auc", ci=0.9)
        for rows in (data, data.drop_nulls())
    )
    assert ends(whole.collect(), "roc_auc") == approx(ends(scored.collect(), "roc_auc"))


def test_a_level_of_one_is_refused():
    with pytest.raises(pcf.UsageError, match="ci is a level"):
        counted("polars", a=(1, 1, 1, 1)).metrics(ci=1.0)


def test_heavy_mistakes_shrink_a_multiclass_accuracy_as_they_do_a_binary_one(engine):
    data = {"y": [0] * 202, "p": [0] * 200 + [1] * 2, "w": [1.0] * 200 + [10.0] * 2}
    several, two = (
        task(data, **LABELLED, weight="w", engine=engine).metrics("accuracy", ci=0.95).collect()
        for task in (pcf.multiclass, pcf.binary)
    )
    assert_frame_equal(several, two)


def test_one_positive_gets_a_score_interval(engine):
    data = {"y": [1, 0, 0, 0, 0], "s": [0.5, 0.1, 0.2, 0.3, 0.9]}
    found = pcf.binary(data, truth="y", score="s", engine=engine).metrics("roc_auc", ci=0.95)
    assert ends(found.collect(), "roc_auc") == approx(proportion_confint(0.75, 1, method="wilson"))


def test_weighted_rows_that_all_hit_have_the_size_of_kish(engine):
    ev = pcf.binary({"y": [1, 1], "w": [1.0, 3.0]}, truth="y", pred="y", weight="w", engine=engine)
    found = ev.metrics("recall", ci=0.95).collect()
    assert ends(found, "recall") == approx(proportion_confint(1.6, 1.6, method="wilson"))


def test_only_a_share_of_rows_gets_wilsons_interval():
    pcf.rate("odd_share", "tp / (tp + fp + fp)")
    found = counted("polars", a=(40, 10, 5, 5)).metrics("odd_share", ci=0.95).collect()
    reach = Z * np.sqrt(1 / 40 + 1 / 10)
    assert ends(found, "odd_share") == approx(special.expit(np.log(2) + np.array([-reach, reach])))
