"""Intervals, tests and references at their edges."""

from datetime import date
from math import sqrt

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import polconf as pcf
from polconf.plans.inference.slices import round_edges
from tests.inference.samples import Z, counted, delong_interval, ends, from_counts, repeated

LABELLED = {"truth": "y", "pred": "p"}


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


def odds(found, *names):
    return found.select(f"equalized_odds_{name}" for name in names).row(0)


def test_fairness_names_segments_that_are_flags(engine):
    data = {"y": [1, 1], "p": [1, 0], "g": [True, False]}
    found = pcf.binary(data, **LABELLED, engine=engine).fairness(by="g").collect()
    named = found.select("demographic_parity_highest_g", "demographic_parity_lowest_g")
    assert named.row(0) == (True, False)


def test_equalized_odds_takes_the_worse_rate_for_each_number(engine):
    # Recall is 0.9 against 0.3, and fpr 0.02 against 0.1: the wider gap, and the lower ratio.
    rows = from_counts(a=(90, 2, 10, 98), b=(30, 10, 70, 90))
    ev = pcf.binary(rows, **LABELLED, engine=engine)
    found = ev.fairness(by="g").collect()
    assert odds(found, "difference", "ratio") == approx((0.6, 0.2))
    assert odds(found, "highest_g", "ratio_highest_g") == ("a", "b")
    recall = ev.disparity("recall", by="g", reference="a").collect()
    assert odds(found, "difference_high") == approx((-recall["difference_low"][1],))
    fpr = ev.disparity("fpr", by="g", reference="b").collect()
    assert odds(found, "ratio_low") == approx((fpr["ratio_low"][0],))
    # Two rates are two comparisons, so the ends that claim a gap are those of a level of 0.975.
    joint = ev.disparity("recall", by="g", reference="a", ci=0.975).collect()
    assert odds(found, "difference_low", "ratio_high") == approx(
        (-joint["difference_high"][1], joint["ratio_high"][1]), abs=1e-4
    )


@pytest.mark.parametrize(
    ("segments", "ratio"),
    [
        ({"a": (8, 0, 2, 10), "b": (4, 0, 6, 10)}, 0.5),
        ({"a": (0, 8, 10, 2), "b": (0, 4, 10, 6)}, 0.5),
        ({"a": (8, 5, 2, 5), "b": (4, 4, 6, 6)}, 0.5),
        ({"a": (8, 0, 2, 0), "b": (4, 0, 6, 0)}, None),
        ({"a": (0, 8, 0, 2), "b": (0, 4, 0, 6)}, None),
    ],
    ids=["fpr is 0", "recall is 0", "recall is lower", "no negatives", "no positives"],
)
def test_equalized_odds_needs_both_rates_but_only_one_ratio(engine, segments, ratio):
    found = counted(engine, **segments).fairness(by="g").collect()
    assert odds(found, "difference", "ratio") == approx((ratio and 0.4, ratio))


def test_the_claims_of_fairness_stop_at_no_gap(engine):
    found = counted(engine, a=(5, 5, 5, 5), b=(5, 5, 5, 5)).fairness(by="g").collect()
    assert odds(found, "difference_low", "ratio_high") == (0.0, 1.0)


def test_a_few_events_in_one_of_two_segments_keep_newcombes_interval(engine):
    found = counted(engine, a=(3, 0, 97, 0), b=(0, 0, 1_000, 0)).fairness(by="g").collect()
    expected = confint_proportions_2indep(3, 100, 0, 1_000, method="newcomb")
    assert ends(found, "equal_opportunity_difference") == approx(expected)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_few_events_among_three_segments_take_poissons_bound(engine, mirrored):
    # The others are so large that their rate of 0 is all but certain.
    data = {"y": [1] * 4, "p": [1, 0, 0, 0], "g": [*"aabc"], "c": [3, 97, 10**9, 10**9]}
    data["p"] = [p ^ mirrored for p in data["p"]]
    found = pcf.binary(data, **LABELLED, count="c", engine=engine).fairness(by="g").collect()
    z = stats.norm.isf(0.025 / 3)
    expected = 0.03 * (1 - 1 / 27 - z / (3 * sqrt(3))) ** 3
    assert found["equal_opportunity_difference_low"].item() == approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("ranges", "edge"),
    [
        ([(0.0, 10.2), (10.3, 20.0)], 10.0),
        ([(0.0, 9.7), (9.8, 20.0)], 10.0),
        ([(9.0, 10.2), (10.3, 20.0)], 10.3),
    ],
)
def test_an_edge_is_rounded_by_up_to_a_twentieth_of_the_narrower_bin(ranges, edge):
    assert round_edges(ranges, pl.Float64()) == [edge]


def test_heavy_mistakes_shrink_a_multiclass_accuracy_as_they_do_a_binary_one(engine):
    data = {"y": [0] * 202, "p": [0] * 200 + [1] * 2, "w": [1.0] * 200 + [10.0] * 2}
    several, two = (
        task(data, **LABELLED, weight="w", engine=engine).metrics("accuracy", ci=0.95).collect()
        for task in (pcf.multiclass, pcf.binary)
    )
    assert_frame_equal(several, two)


def test_the_bootstrap_of_a_ranking_takes_counts_as_repeats(engine):
    data = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.2], "c": [9, 4, 6, 11]})
    counts, repeats = (
        pcf.binary(rows, truth="y", score="s", count=count, engine=engine).metrics("ks", ci=0.9)
        for rows, count in ((data, "c"), (repeated(data), None))
    )
    assert_frame_equal(counts.collect(), repeats.collect())


def test_fairness_lists_the_classes_in_their_order(engine):
    data = {"y": [*"abab"], "p": [*"abba"], "g": [1, 1, 2, 2], "h": [1] * 4}
    ev = pcf.multiclass(data, **LABELLED, labels=["b", "a"], engine=engine)
    assert ev.fairness(by=["g", "h"]).collect()["label"].to_list() == ["b", "a"]


def test_a_rate_of_zero_has_a_ratio_of_zero(engine):
    found = counted(engine, a=(4, 0, 4, 0), b=(0, 0, 4, 0)).disparity("recall", by="g")
    assert found.collect()["ratio"].to_list() == [1.0, 0.0]
