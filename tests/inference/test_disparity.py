from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from statsmodels.stats import proportion
from statsmodels.stats.multitest import multipletests

import polconf as pcf
from polconf.analyses.fairness import groups as rest
from tests.inference.samples import (
    Z,
    classes,
    counted,
    delong_interval,
    ends,
    from_counts,
    sample,
)

RECALLS = {"a": (70, 100), "b": (110, 200), "c": (50, 90)}
TABLE = from_counts(**{name: (tp, 5, n - tp, 15) for name, (tp, n) in RECALLS.items()})
LABELLED = {"truth": "y", "pred": "p"}


def test_differences_and_tests_equal_statsmodels(run):
    found = run.binary(TABLE, truth="y", pred="p").disparity("recall", by="g")
    assert found["is_reference"].to_list() == [False, True, False]
    for row, name in ((0, "a"), (2, "c")):
        own, other = RECALLS[name], RECALLS["b"]
        assert found["difference"][row] == approx(own[0] / own[1] - 0.55)
        assert found["ratio"][row] == approx(own[0] / own[1] / 0.55)
        newcombe = proportion.confint_proportions_2indep(*own, *other, method="newcomb")
        assert ends(found, "difference", row) == approx(newcombe)
        score = proportion.confint_proportions_2indep(*own, *other, method="score", compare="ratio")
        assert ends(found, "ratio", row) == approx(score, abs=0.005)
        p = proportion.proportions_ztest(*zip(own, other, strict=True))[1]
        assert found["p_value"][row] == approx(p, rel=1e-8)
    reference = found.row(1, named=True)
    assert (reference["difference"], reference["ratio"]) == (0, 1)
    assert {reference[name] for name in ("difference_low", "ratio_high", "p_adjusted")} == {None}


def test_holm_adjusts_over_all_rows(run):
    found = run.binary(sample(), truth="y", score="s").disparity(by="g", within="h")
    tested = found.drop_nulls("p_value")
    assert tested.height == 2 * 2 * 4
    expected = multipletests(tested["p_value"].to_numpy(), method="holm")[1]
    assert tested["p_adjusted"].to_list() == approx(expected)


def test_few_expected_counts_take_the_more_careful_test(engine):
    data = from_counts(a=(0, 0, 1, 0), b=(950, 0, 50, 0))
    found = pcf.binary(data, truth="y", pred="p", engine=engine).disparity("recall", by="g")
    g_test = stats.chi2_contingency([[0, 1], [950, 50]], False, "log-likelihood").pvalue
    assert found.collect()["p_value"][0] == approx(g_test)
    assert g_test > 100 * stats.chi2_contingency([[0, 1], [950, 50]], False).pvalue


def test_the_best_depends_on_the_direction_and_is_paid_for(run):
    evaluation = run.binary(TABLE, truth="y", pred="p")
    found = evaluation.disparity(["recall", "fnr", "selection_rate"], by="g", against="best")
    assert found.filter("is_reference")["g"].to_list() == ["a", "a", "a"]
    assert found["p_adjusted"].min() == approx(found["p_value"].min() * 3 * 3)


def test_a_named_reference_may_be_a_bin_a_flag_or_null(run):
    frame = sample()
    evaluation = run.binary(frame, truth="y", score="s")
    by = ["g", "h", pcf.bins("w", [1])]
    found = evaluation.disparity("accuracy", by=by, reference=(None, True, ">= 1"))
    own = frame.filter(pl.col("g").is_null(), "h", pl.col("w") >= 1)
    assert found.filter("is_reference")["n"].to_list() == [own.height]
    assert found["reference_value"].to_list() == approx(
        [((own["s"] >= 0.5) == own["y"]).mean()] * 12
    )


def test_a_reference_that_is_not_there_is_an_error(run):
    evaluation = run.binary(TABLE, truth="y", pred="p")
    run.assert_invalid(
        lambda: evaluation.disparity("recall", by="g", reference="A"), "value", "'a', 'b', 'c'"
    )


def test_the_rest_is_everyone_else_in_the_stratum(run):
    frame = sample()
    evaluation = run.binary(frame, truth="y", score="s")
    found = evaluation.disparity(["fpr", "roc_auc"], by="g", within="h", against="rest")
    assert found.height == 12
    for h, g, metric, reference in found.select("h", "g", "metric", "reference_value").rows():
        others = frame.filter(pl.col("h") == h, pl.col("g").ne_missing(g))
        assert reference == approx(
            others.select(fpr=pcf.fpr("y", pl.col("s") >= 0.5), roc_auc=pcf.roc_auc("y", "s"))[
                metric
            ][0]
        )


def test_intervals_of_any_kind_combine_alike(engine):
    frame = sample()
    evaluation = pcf.binary(frame, truth="y", score="s", engine=engine)
    found = evaluation.disparity(["roc_auc", "f1"], by="h", reference=True).collect()
    assert ends(found, "value") == approx(delong_interval(*frame.filter(h=False)["y", "s"]))
    alone = evaluation.metrics("f1", by="h", ci=0.95).collect()
    assert ends(found, "value", 1) == ends(alone, "f1")
    for row in (0, 1):
        a, a_low, a_high = found.row(row)[3:6]
        b, b_low, b_high = found.row(row + 2)[3:6]
        below, above = np.hypot(a - a_low, b_high - b), np.hypot(a_high - a, b - b_low)
        assert ends(found, "difference", row) == approx((a - b - below, a - b + above))
        z = 1.959964 * abs(a - b) / (below if a > b else above)
        assert found["p_value"][row] == approx(2 * stats.norm.sf(z), rel=1e-5)
    with_rest = evaluation.disparity(["roc_auc", "f1"], by="h", against="rest").collect()
    assert_frame_equal(with_rest[:2].drop("p_adjusted"), found[:2].drop("p_adjusted"))


def test_small_and_undefined_segments_stay_but_are_not_compared(run):
    data = from_counts(a=(2, 0, 0, 0), b=(10, 5, 10, 5), c=(0, 9, 0, 9), d=(0, 0, 20, 0))
    evaluation = run.binary(data, truth="y", pred="p")
    found = evaluation.disparity("recall", by="g", against="best", min_n=10)
    assert found["value"].to_list() == [1, 0.5, None, 0]
    assert found["difference"].to_list() == [None, 0, None, -0.5]
    assert found["p_value"].is_null().to_list() == [True, True, True, False]
    assert found["ratio_low"][3] == 0 < found["ratio_high"][3] < 1


def test_a_ratio_to_zero_is_null(run):
    evaluation = run.binary(from_counts(a=(0, 0, 1, 1), b=(0, 0, 1, 1)), truth="y", pred="p")
    found = evaluation.disparity("selection_rate", by="g").row(1, named=True)
    assert (found["difference"], found["ratio"], found["ratio_low"]) == (0, None, None)
    assert found["p_value"] == 1
    assert found["difference_low"] < -0.5


def test_several_classes_compare_their_averages(engine):
    evaluation = pcf.multiclass(classes(), truth="y", pred="p", engine=engine)
    names, options = ["accuracy", "f1"], {"by": "g", "average": "weighted"}
    found = evaluation.disparity(names, against="rest", **options).collect()
    first, second = evaluation.metrics(names, **options).collect().select(names).to_numpy()
    assert found["difference"].to_list() == approx([*(first - second), *(second - first)])


def test_an_id_against_the_rest_is_refused(engine):
    rows = np.arange(int(rest.REST_CELLS.most**0.5) + 1)
    evaluation = pcf.binary({"y": rows % 2, "id": rows}, truth="y", pred="y", engine=engine)
    with pytest.raises(pcf.DataError, match=f"are {len(rows) ** 2} cells"):
        evaluation.disparity("accuracy", by="id", against="rest").collect()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "Give by="),
        ({"by": "g", "reference": "a", "against": "best"}, "Give one"),
        ({"by": "g", "against": "worst"}, "Did you mean"),
        ({"by": "g", "reference": 1}, "reference= holds 1"),
        ({"by": ["g", "h"], "reference": "a"}, "a value for each"),
        ({"by": "g", "names": "tp"}, "is a count"),
        ({"by": "g", "min_n": -1}, "min_n must be"),
        ({"by": "g", "average": None}, "several classes"),
        ({"by": "g", "average": "micro"}, "several classes"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(sample(), truth="y", score="s").disparity(**options)


def test_a_segment_of_just_min_n_rows_is_compared(engine):
    ev = counted(engine, a=(200, 0, 200, 0), b=(50, 0, 150, 0), c=(199, 0, 0, 0))
    found = ev.disparity("recall", by="g", min_n=200).collect()
    assert found.select("difference", "ratio").rows() == [(0.0, 1.0), (-0.25, 0.5), (None, None)]
    gaps = ev.fairness(by="g", min_n=200).collect()
    assert gaps.select("equal_opportunity_difference", "equal_opportunity_left_out").row(0) == (
        0.25,
        1,
    )


def test_a_reference_under_min_n_gives_no_comparison(engine):
    ev = counted(engine, a=(4, 0, 4, 0), b=(1, 0, 1, 0))
    found = ev.disparity("recall", by="g", reference="b", min_n=4).collect()
    assert found["difference"].to_list() == [None, None]


def test_a_negative_value_has_no_ratio(engine):
    ev = counted(engine, a=(9, 1, 1, 9), b=(1, 3, 3, 1))
    found = ev.disparity("informedness", by="g").collect()
    assert found.select("difference", "ratio").row(1) == (approx(-1.3), None)


def test_a_bootstrap_p_value_follows_the_end_that_faces_zero(engine):
    # The statistic is z times the difference, over the reach of its interval towards 0.
    ev = counted(engine, a=(30, 10, 10, 30), b=(10, 10, 10, 10), c=(19, 1, 1, 19))
    found = ev.disparity("f1", by="g").collect()
    for row, end in ((1, "difference_high"), (2, "difference_low")):
        gap = found["difference"][row]
        z = Z * abs(gap / (found[end][row] - gap))
        assert found["p_value"][row] == approx(2 * stats.norm.sf(z))


def test_an_equal_segment_has_a_p_value_of_one_and_a_far_one_of_zero(engine):
    data = {"y": [1, 1, 1, 1, 1], "p": [1, 0, 1, 0, 0], "g": [*"aabbc"]}
    data["c"] = [40_000, 10_000, 4, 1, 10_000]
    ev = pcf.binary(data, **LABELLED, count="c", engine=engine)
    assert ev.disparity("recall", by="g").collect()["p_value"].to_list() == [None, 1.0, 0.0]
    assert ev.disparity("f1", by="g").collect()["p_value"][1] == 1.0


@pytest.mark.parametrize(
    "table",
    [[[99, 1], [35, 5]], [[1, 99], [5, 35]], [[20, 0], [10, 9]]],
    ids=["few misses", "few hits", "g is larger"],
)
def test_few_of_either_outcome_take_the_smaller_statistic(engine, table):
    (a_hits, a_misses), (b_hits, b_misses) = table
    ev = counted(engine, a=(a_hits, 0, a_misses, 0), b=(b_hits, 0, b_misses, 0))
    tests = (stats.chi2_contingency(table, False, power) for power in (1, 0))
    expected = max(test.pvalue for test in tests)
    assert ev.disparity("recall", by="g").collect()["p_value"][1] == approx(expected)


DAYS = [date(2024, 1, 1), date(2024, 1, 2)]
GRID = {"y": [1] * 4, "p": [1, 0, 0, 0], "g": [*"aabb"], "day": DAYS * 2}


@pytest.mark.parametrize("reference", [["a", DAYS[0]], {"day": DAYS[0], "g": "a"}])
def test_a_reference_in_two_columns_is_a_list_or_a_mapping(engine, reference):
    ev = pcf.binary(GRID, **LABELLED, engine=engine)
    found = ev.disparity("recall", by=["g", "day"], reference=reference).collect()
    assert found["difference"].to_list() == [0.0, -1.0, -1.0, -1.0]


def test_the_rest_of_a_segment_in_two_columns_is_all_the_others(engine):
    ev = pcf.binary(GRID, **LABELLED, engine=engine)
    found = ev.disparity("recall", by=["g", "day"], against="rest").collect()
    assert found["reference_value"].to_list() == approx([0, 1 / 3, 1 / 3, 1 / 3])


@pytest.mark.parametrize("reference", [["z"], ("z",)])
def test_a_missing_reference_in_a_list_of_one_is_named_plainly(engine, reference):
    ev = pcf.binary(GRID, **LABELLED, engine=engine)
    with pytest.raises(pcf.DataError, match=r"the reference 'z'\. The values are 'a', 'b'"):
        ev.disparity("recall", by="g", reference=reference).collect()


def test_a_rate_of_zero_has_a_ratio_of_zero(engine):
    found = counted(engine, a=(4, 0, 4, 0), b=(0, 0, 4, 0)).disparity("recall", by="g")
    assert found.collect()["ratio"].to_list() == [1.0, 0.0]


def test_a_rate_of_zero_has_a_ratio_that_starts_at_zero(engine):
    ev = counted(engine, a=(20, 0, 20, 0), b=(0, 0, 10, 0))
    row = ev.disparity("recall", by="g").collect().row(1, named=True)
    assert (row["ratio"], row["ratio_low"]) == (0.0, 0.0)
    assert 0 < row["ratio_high"] < 1


def test_a_missing_reference_shows_the_values_as_they_are(engine):
    ev = pcf.binary({"y": [1, 1], "g": [9, 10]}, truth="y", pred="y", engine=engine)
    with pytest.raises(pcf.DataError, match="The values are 9, 10;"):
        ev.disparity("recall", by="g", reference=3).collect()
