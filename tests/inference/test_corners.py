"""Comparisons where a value is undefined, unbounded, or one among many."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from pytest import approx
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import polconf as pcf
from polconf.metrics.registry import request
from polconf.plans.inference.cells import sees_within_runs
from tests.inference.samples import counted, ends


def test_the_high_end_of_a_gap_is_the_loosest_of_all_pairs(engine):
    random = np.random.default_rng(0)
    sizes = [*random.integers(200, 400, 20), 5, 4]
    hits = [
        *(int(size * rate) for size, rate in zip(sizes, np.linspace(0.4, 0.6, 20), strict=False))
    ]
    shares = list(zip([*hits, 3, 2], sizes, strict=True))
    ev = counted(engine, **{f"s{i}": (hit, 0, n - hit, 0) for i, (hit, n) in enumerate(shares)})
    loosest = max(
        confint_proportions_2indep(*one, *other, method="newcomb")[1]
        for one, other in permutations(shares, 2)
    )
    assert ev.fairness(by="g").collect()["equal_opportunity_difference_high"][0] == approx(loosest)


def test_equalized_odds_needs_both_of_its_rates(engine):
    row = (
        counted(engine, a=(3, 0, 1, 0), b=(1, 0, 3, 0))
        .fairness(by="g")
        .collect()
        .row(0, named=True)
    )
    assert row["equal_opportunity_difference"] == 0.5
    assert [row[f"equalized_odds_difference{end}"] for end in ("", "_low", "_high")] == [None] * 3


def test_a_rate_of_zero_has_a_ratio_that_starts_at_zero(engine):
    ev = counted(engine, a=(20, 0, 20, 0), b=(0, 0, 10, 0))
    row = ev.disparity("recall", by="g").collect().row(1, named=True)
    assert (row["ratio"], row["ratio_low"]) == (0.0, 0.0)
    assert 0 < row["ratio_high"] < 1


def test_a_missing_reference_shows_the_values_as_they_are(engine):
    ev = pcf.binary({"y": [1, 1], "g": [9, 10]}, truth="y", pred="y", engine=engine)
    with pytest.raises(pcf.DataError, match="The values are 9, 10;"):
        ev.disparity("recall", by="g", reference=3).collect()


def test_one_positive_gets_a_score_interval(engine):
    data = {"y": [1, 0, 0, 0, 0], "s": [0.5, 0.1, 0.2, 0.3, 0.9]}
    found = pcf.binary(data, truth="y", score="s", engine=engine).metrics("roc_auc", ci=0.95)
    assert ends(found.collect(), "roc_auc") == approx(proportion_confint(0.75, 1, method="wilson"))


def test_weighted_rows_that_all_hit_have_the_size_of_kish(engine):
    ev = pcf.binary({"y": [1, 1], "w": [1.0, 3.0]}, truth="y", pred="y", weight="w", engine=engine)
    found = ev.metrics("recall", ci=0.95).collect()
    assert ends(found, "recall") == approx(proportion_confint(1.6, 1.6, method="wilson"))


@pytest.mark.parametrize("formula", ["tp / (tp + fp + fp)", "(tp + fn) / (tp + fn)"])
def test_only_a_share_of_rows_gets_wilsons_interval(formula):
    pcf.rate("odd_share", formula)
    with pytest.raises(pcf.UsageError, match="bootstrap for 'odd_share'"):
        counted("polars", a=(1, 1, 1, 1)).metrics("odd_share", ci=0.95).sql()


def test_only_precision_sees_the_order_within_a_run():
    names = ["roc_auc", "ks", "partial_auc(0.1)", "average_precision"]
    assert [sees_within_runs(request(name)) for name in names] == [False, False, False, True]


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


@pytest.mark.parametrize("dtype", [pl.String, pl.UInt64])
def test_rare_values_are_no_part_of_the_null_slice(engine, dtype):
    codes = [1] * 200 + [None] * 50 + [2**63 + 5] * 20
    data = pl.DataFrame({"y": [1] * 270, "p": [1] * 200 + [0] * 50 + [1] * 20})
    data = data.with_columns(f=pl.Series(codes, dtype=pl.UInt64).cast(dtype))
    found = pcf.binary(data, truth="y", pred="p", engine=engine).slices("f").collect()
    assert found["slice", "n", "value"].rows() == [("f is null", 50, 1.0)]


@pytest.mark.parametrize("value", [-1.5, 0.5, 1.5])
def test_a_constant_feature_sets_rows_apart_by_being_there(engine, value):
    data = {"y": [1] * 200, "p": [0] * 50 + [1] * 150, "f": [value] * 50 + [None] * 150}
    found = pcf.binary(data, truth="y", pred="p", engine=engine).slices("f").collect()
    assert found["slice", "n"].rows() == [("f is not null", 50)]


def test_small_weights_survive_beside_large_ones():
    data = {
        "y": [1, 0, 1, 1, 0, 1, 0],
        "s": [0.9, 0.8, 0.7, 0.7, 0.5, 0.4, 0.1],
        "w": [1e9, 1e9, 1e-9, 2e-9, 1e-9, 1e-9, 1.0],
    }
    evaluations = [
        pcf.binary(data, truth="y", score="s", weight="w", engine=engine)
        for engine in ("polars", "duckdb")
    ]
    ours, theirs = (ev.metrics("average_precision", ci=0.9).collect().row(0) for ev in evaluations)
    assert ours == approx(theirs)
