import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

import polconf as pcf
from tests.inference.samples import (
    SCORES,
    Z,
    classes,
    counted,
    delong_variance,
    ends,
    placements,
    repeated,
    sample,
)


def test_roc_auc_takes_the_paired_delong_test(run):
    frame = sample()
    found = run.binary(frame, truth="y", score="s").compare(["roc_auc", "gini"], score="t", by="g")
    for index, g in enumerate(("a", "b", None)):
        part = frame.filter(pl.col("g").eq_missing(g))
        own, other = (placements(part["y"], part[score]) for score in "st")
        gap = own[0].mean() - other[0].mean()
        error = np.sqrt(delong_variance(own[0] - other[0], own[1] - other[1]))
        for row, scale in ((2 * index, 1), (2 * index + 1, 2)):
            assert found["difference"][row] == approx(scale * gap)
            assert ends(found, "difference", row) == approx(
                scale * (gap + np.array([-Z, Z]) * error)
            )
            assert found["statistic"][row] == approx(gap / error)
            assert found["p_value"][row] == approx(2 * stats.norm.sf(abs(gap / error)))


def assert_is_mcnemar(found, own, other):
    table = stats.contingency.crosstab(own, other).count
    expected = mcnemar(table, exact=False, correction=False)
    assert found["test"].to_list() == ["mcnemar", "mcnemar"]
    assert found["statistic"].to_list() == approx([expected.statistic] * 2)
    assert found["p_value"].to_list() == approx([expected.pvalue] * 2)
    won, lost = (np.array([table[1, 0], table[0, 1]]) + 1) / (len(own) + 2)
    reach = Z * np.sqrt((won + lost - (won - lost) ** 2) / (len(own) + 2))
    assert ends(found, "difference") == approx((won - lost - reach, won - lost + reach))
    assert ends(found, "difference", 1) == approx((lost - won - reach, lost - won + reach))
    assert found["difference"][0] == approx(own.mean() - other.mean())


def test_accuracy_takes_mcnemars_test(run):
    frame = sample().with_columns(p=pl.col("t") >= 0.7)
    evaluation = run.binary(frame, truth="y", score="s", threshold=0.4)
    found = evaluation.compare(["accuracy", "error_rate"], pred="p")
    assert_is_mcnemar(found, (frame["s"] >= 0.4) == frame["y"], frame["p"] == frame["y"])


def test_several_classes_take_mcnemars_test(run):
    frame = classes()
    evaluation = run.multiclass(frame, truth="y", scores=SCORES)
    found = evaluation.compare(["accuracy", "error_rate"], pred="q")
    assert_is_mcnemar(found, frame["p"] == frame["y"], frame["q"] == frame["y"])


def test_the_other_threshold_is_this_models_unless_given():
    frame = sample()
    evaluation = pcf.binary(frame, truth="y", score="s", threshold=0.3)
    for given, used in ((None, 0.3), (0.8, 0.8)):
        found = evaluation.compare("accuracy", score="t", threshold=given).collect()
        assert found["other_value"][0] == approx(((frame["t"] >= used) == frame["y"]).mean())


def test_the_bootstrap_is_paired(engine):
    frame = sample(1_500)
    evaluation = pcf.binary(frame, truth="y", score="s", engine=engine)
    names = ["roc_auc", "accuracy"]
    closed = evaluation.compare(names, score="t").collect()
    found = evaluation.compare([*names, "brier"], score="t", ci_method="bootstrap").collect()
    for row in (0, 1):
        assert ends(found, "difference", row) == approx(ends(closed, "difference", row), abs=0.004)
    paired = stats.ttest_rel(*((frame[score] - frame["y"]) ** 2 for score in "st"))
    assert ends(found, "difference", 2) == approx(tuple(paired.confidence_interval()), abs=0.001)
    assert found["statistic"][2] == approx(paired.statistic, rel=0.1)


def test_other_tasks_compare_their_averages(engine):
    frame = classes().with_columns(t0="s0", t1="s2", t2="s1")
    names, theirs = ["f1", "roc_auc", "log_loss"], {i: f"t{i}" for i in range(3)}
    own, other = (
        pcf.multiclass(frame, truth="y", scores=s, engine=engine) for s in (SCORES, theirs)
    )
    found = own.compare(names, scores=theirs).collect()
    assert found["other_value"].to_list() == approx(other.metrics(names).collect().row(0)[2:])
    assert (found["difference_low"] > 0).to_list() == [True, True, False]
    assert found["difference_high"][2] < 0
    lists = frame.select(pl.concat_list(name, pl.col("g") + 5) for name in "ypq")
    sets = pcf.multilabel(lists, truth="y", pred="y", engine=engine).compare(pred="q").collect()
    assert sets.select("metric", "value").row(0) == ("subset_accuracy", 1)
    assert 0 < sets["difference_low"][0] < sets["difference"][0] < sets["difference_high"][0]


def test_a_row_that_either_model_lacks_is_left_out_of_both(run):
    row = pl.int_range(pl.len())
    frame = sample().with_columns(s=pl.when(row >= 10).then("s"), t=pl.when(row < 220).then("t"))
    found = run.binary(frame, truth="y", score="s").compare(score="t", missing_pred="drop")
    expected = pcf.binary(frame[10:220], truth="y", score="s").compare(score="t").collect()
    assert found["n"].to_list() == [210, 210]
    assert found["n_missing"].to_list() == [frame.height - 210] * 2
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"), check_dtypes=False)


def test_labels_may_come_from_another_table(engine):
    frame = sample().with_row_index("id")
    options = {"truth": "y", "score": "s", "engine": engine}
    late = pcf.binary(frame.drop("y"), truth_from=frame["id", "y"], id="id", **options)
    expected = pcf.binary(frame, **options).compare(score="t").collect()
    assert_frame_equal(late.compare(score="t").collect(), expected)


def test_counts_and_the_scale_of_weights_change_nothing(engine):
    def found(frame, **options):
        evaluation = pcf.binary(frame, truth="y", score="s", weight="w", engine=engine, **options)
        return evaluation.compare(["roc_auc", "accuracy", "f1"], score="t").collect()

    frame = sample()
    rescaled = repeated(frame).with_columns(pl.col("w") * 50)
    assert_frame_equal(found(frame, count="c"), found(rescaled))


def test_a_model_does_not_differ_from_itself_and_yet_has_width(engine):
    evaluation = pcf.binary(sample(40), truth="y", score="s", engine=engine)
    found = evaluation.compare(["roc_auc", "accuracy", "f1", "brier"], score="s").collect()
    assert found["difference"].to_list() == approx([0] * 4)
    assert found["p_value"].to_list() == approx([1] * 4)
    assert (found["difference_low"] < -0.01).all()
    assert (found["difference_high"] > 0.01).all()


def test_a_model_that_ranks_alike_is_known_to_within_a_few_rows(run):
    frame = sample().with_columns(t=pl.col("s") / 2)
    found = run.binary(frame, truth="y", score="s").compare("roc_auc", score="t")
    reach = Z**2 / (frame["y"].sum() + Z**2)
    assert ends(found, "difference") == approx((-reach, reach))


def test_the_other_models_data_is_checked_too(run):
    evaluation = run.binary({"y": [0, 1], "p": [0, 1], "q": [0, 7]}, truth="y", pred="p")
    run.assert_invalid(lambda: evaluation.compare(pred="q"), "difference", "0, 1, 7")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pred= or score="),
        ({"scores": SCORES}, "pred= or score="),
        ({"score": "tt"}, "Did you mean 't'"),
        ({"pred": "h", "names": "roc_auc"}, "needs scores"),
        ({"score": []}, "List the other models"),
        ({"score": ["t", "w"], "threshold": [0.5]}, "one value for each"),
        ({"score": ["t", "t"]}, "named twice"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(sample(), truth="y", score="s").compare(**options)


def test_the_interval_of_mcnemars_difference_stays_within_one(engine):
    data = {"y": [1, 1], "p": [1, 1], "q": [0, 0]}
    for own, other, end, bound in (("p", "q", "high", 1.0), ("q", "p", "low", -1.0)):
        found = pcf.binary(data, truth="y", pred=own, engine=engine).compare(pred=other).collect()
        assert found[f"difference_{end}"].item() == bound


def test_opposite_rankings_are_compared_by_the_rows_not_seen(engine):
    # Every placement differs by 1, so there is no variance and Wilson's bound on 2 rows stands in.
    data = {"y": [1, 1, 0, 0], "s": [0.9, 0.8, 0.2, 0.1], "t": [0.1, 0.2, 0.8, 0.9]}
    found = pcf.binary(data, truth="y", score="s", engine=engine).compare(score="t").collect()
    back = pcf.binary(data, truth="y", score="t", engine=engine).compare(score="s").collect()
    reach = 2 * Z**2 / (2 + Z**2)
    assert found["test"].to_list() == ["delong", "mcnemar"]
    assert ends(found, "difference") == approx((1 - reach, 1.0))
    assert ends(back, "difference") == approx((-1.0, reach - 1))
    assert (found["statistic"][0], back["statistic"][0]) == approx((Z / reach, -Z / reach))


def test_models_are_compared_by_what_both_can_give(engine):
    data = {"y": [1, 0], "s": [0.9, 0.1], "q": [1, 1]}
    found = pcf.binary(data, truth="y", score="s", engine=engine).compare(pred="q").collect()
    assert found["metric"].to_list() == ["accuracy"]


def test_a_model_without_scores_is_compared_by_accuracy(engine):
    ev = pcf.binary({"y": [1, 0], "s": [0.9, 0.2]}, truth="y", score="s", engine=engine)
    assert ev.compare(pred="y").collect()["metric"].to_list() == ["accuracy"]


def test_a_model_is_no_different_from_itself(engine):
    found = counted(engine, a=(5, 2, 3, 9)).compare("f1", pred="p").collect()
    assert found["difference", "statistic", "p_value"].row(0) == (0.0, 0.0, 1.0)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ends_of_a_comparison_stay_within_reach(engine, sign):
    good, bad = [0.9, 0.8, 0.6, 0.7, 0.2, 0.1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]
    data = {"y": [1, 1, 1, 0, 0, 0]} | dict(zip("st", [good, bad][::sign], strict=True))
    ev = pcf.binary(data, truth="y", score="s", threshold=0.5, engine=engine)
    found = ev.compare(["roc_auc", "accuracy"], score="t").collect()
    assert found["difference_high" if sign > 0 else "difference_low"].to_list() == [sign] * 2


def test_several_models_are_each_compared_and_paid_for(run):
    frame = sample().with_columns(u=pl.col("s") ** 2, v=pl.col("t") ** 0.5)
    names, models, cuts = ["roc_auc", "accuracy", "brier"], ["t", "u", "v"], [0.5, 0.4, 0.7]
    evaluation = run.binary(frame, truth="y", score="s")
    found = evaluation.compare(names, score=models, threshold=cuts, by="h")
    assert found.columns[:3] == ["h", "other", "metric"]
    for model, cut in zip(models, cuts, strict=True):
        alone = pcf.binary(frame, truth="y", score="s").compare(
            names, score=model, threshold=cut, by="h"
        )
        own = found.filter(other=model).drop("other", "p_adjusted")
        assert_frame_equal(own, alone.collect().drop("p_adjusted"), check_dtypes=False)
    for family in found.partition_by("h", "metric"):
        assert family["p_adjusted"].to_list() == approx(
            multipletests(family["p_value"], method="holm")[1]
        )


def test_the_rows_that_a_model_fixes_and_breaks_are_counted(run):
    data = {"y": [1, 1, 0, 0, None], "s": [0.9, 0.1, 0.8, 0.2, 0.9], "t": [0.2, 0.7, 0.3, 0.1, 0.1]}
    data |= {"c": [2, 3, 4, 5, 6], "w": [1.0, 0.5, 3.0, 1.0, 1.0]}
    found = run.binary(data, truth="y", score="s", count="c", weight="w").compare(score="t")
    assert found["metric", "fixed", "broken"].rows() == [
        ("roc_auc", None, None),
        ("accuracy", 7, 2),
    ]


def test_each_of_several_models_is_resampled_and_checked(engine):
    frame = sample(24).with_columns(p=pl.col("t") > 0.5, q=pl.col("t") > 0.7)
    evaluation = pcf.binary(frame, truth="y", score="s", engine=engine)
    found = evaluation.compare("f1", pred=["p", "q"]).collect()
    assert found["test"].to_list() == ["bootstrap"] * 2
    assert ends(found, "difference", 1) == ends(
        evaluation.compare("f1", pred="q").collect(), "difference"
    )
    with pytest.raises(pcf.DataError, match="0, 1, 2, 3"):
        evaluation.compare(pred=["y", "c"]).collect()
