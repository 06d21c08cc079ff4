from itertools import permutations
from math import sqrt

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from sklearn.metrics import precision_score
from statsmodels.stats.proportion import confint_proportions_2indep

import polconf as pcf
from polconf.analyses.fairness import extremes as fairness
from tests.inference.samples import (
    classes,
    counted,
    ends,
    from_counts,
    sample,
)

LABELLED = {"truth": "y", "pred": "p"}


def assert_equals_fairlearn(found, y, p, groups, weights=None):
    options = {"sensitive_features": groups, "sample_weight": weights}
    for criterion in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        for name in (f"{criterion}_difference", f"{criterion}_ratio"):
            assert found[name] == approx(getattr(fairlearn, name)(y, p, **options)), name
    precision = fairlearn.MetricFrame(
        metrics=precision_score,
        y_true=y,
        y_pred=p,
        sensitive_features=groups,
        sample_params={"sample_weight": weights},
    )
    assert found["predictive_parity_difference"] == approx(precision.difference())
    assert found["predictive_parity_ratio"] == approx(precision.ratio())


def test_values_equal_fairlearns(run):
    frame = sample().with_columns(pl.col("g").fill_null("c"))
    found = run.binary(frame, truth="y", score="s", weight="w").fairness(by=["g", "h"])
    y, p, w = frame["y"].to_numpy(), (frame["s"] >= 0.5).to_numpy(), frame["w"].to_numpy()
    assert_equals_fairlearn(found.row(0, named=True), y, p, frame["g", "h"].to_pandas(), w)
    rates = frame.group_by("g", "h").agg(rate=pl.col("w").dot(pl.col("s") >= 0.5) / pl.sum("w"))
    for end, row in (("lowest", 0), ("highest", -1)):
        named = found.select(f"demographic_parity_{end}_g", f"demographic_parity_{end}_h").row(0)
        assert named == rates.sort("rate").row(row)[:2]


def test_two_segments_have_newcombes_interval(run):
    found = run.binary(
        from_counts(a=(40, 9, 10, 9), b=(20, 9, 40, 9)), truth="y", pred="p"
    ).fairness(by="g")
    expected = confint_proportions_2indep(40, 50, 20, 60, method="newcomb")
    assert ends(found, "equal_opportunity_difference") == approx(expected)
    # Equalized odds picks between two rates as well.
    halved = confint_proportions_2indep(40, 50, 20, 60, method="newcomb", alpha=0.025)
    assert ends(found, "equalized_odds_difference") == approx((halved[0], expected[1]), abs=1e-4)


def test_many_segments_allow_for_every_pair(engine):
    random = np.random.default_rng(0)
    sizes = random.integers(5, 400, 25)
    counts = list(zip(random.binomial(sizes, np.linspace(0.2, 0.7, 25)), sizes, strict=True))
    data = from_counts(**{f"g{i}": (tp, 0, n - tp, 0) for i, (tp, n) in enumerate(counts)})
    found = pcf.binary(data, truth="y", pred="p", engine=engine).fairness(by="g").collect()

    def widest(end, alpha):
        pairs = permutations(counts, 2)
        options = {"method": "newcomb", "alpha": alpha}
        return max(confint_proportions_2indep(*a, *b, **options)[end] for a, b in pairs)

    expected = widest(0, 0.05 / 300), widest(1, 0.05)
    assert ends(found, "equal_opportunity_difference") == approx(expected, abs=1e-4)
    low, high = ends(found, "equal_opportunity_ratio")
    assert 0 < low < found["equal_opportunity_ratio"][0] < high < 1


def test_one_selected_person_in_a_tiny_segment_proves_no_gap(run):
    # At a rate of 2% for all, one of twenty single people is selected one time in three.
    singles = {f"g{i}": (int(i == 0), 0, int(i > 0), 0) for i in range(20)}
    data = from_counts(large=(40, 0, 1_960, 0), **singles)
    found = run.binary(data, truth="y", pred="p").fairness(by="g")
    assert found["demographic_parity_difference"][0] == 1
    assert found["demographic_parity_difference_low"][0] == 0
    assert found["demographic_parity_ratio_high"][0] == 1


def test_an_undefined_rate_is_left_out_and_counted(run):
    data = from_counts(a=(3, 0, 1, 0), b=(1, 1, 1, 3), c=(0, 0, 0, 1))
    evaluation = run.binary(data, truth="y", pred="p")
    found = evaluation.fairness(by="g").row(0, named=True)
    assert found["segments"] == 3
    assert (found["demographic_parity_difference"], found["demographic_parity_left_out"]) == (
        0.75,
        0,
    )
    assert (found["equal_opportunity_difference"], found["equal_opportunity_left_out"]) == (0.25, 1)
    assert (found["equalized_odds_ratio"], found["equalized_odds_left_out"]) == (0, 2)
    assert (found["equalized_odds_lowest_g"], found["equalized_odds_ratio_lowest_g"]) == ("b", "c")
    alone = evaluation.fairness(by="g", min_n=5).row(0, named=True)
    assert {v for name, v in alone.items() if name.endswith("left_out")} == {2}
    assert {v for name, v in alone.items() if not name.endswith(("left_out", "segments"))} == {None}


def test_nobody_selected_is_no_gap_and_no_ratio(run):
    found = run.binary(from_counts(a=(0, 0, 1, 1), b=(0, 0, 1, 1)), truth="y", pred="p").fairness(
        by="g"
    )
    assert found.select("demographic_parity_difference", "demographic_parity_ratio").row(0) == (
        0,
        None,
    )
    assert found["demographic_parity_difference_high"][0] > 0.5
    assert found["predictive_parity_difference"][0] is None


def test_several_classes_are_each_against_the_rest(run):
    # No row of the last segment is of class 2 or is given it: a selection rate of 0, not none.
    lacking = (
        classes(20, seed=1)
        .filter(pl.col("y") < 2, pl.col("p") < 2)
        .with_columns(g=pl.lit(2, pl.Int64))
    )
    frame = pl.concat([classes(), lacking]).with_columns(w=pl.col("s0") + 1)
    found = run.multiclass(frame, truth="y", pred="p", weight="w").fairness(by="g")
    assert found["label"].to_list() == [0, 1, 2]
    assert found["demographic_parity_ratio"][2] == 0
    for label in range(3):
        one = pcf.binary(
            frame.with_columns(pl.col("y", "p") == label), truth="y", pred="p", weight="w"
        )
        expected = one.fairness(by="g").collect()
        assert_frame_equal(found[label].drop("label"), expected, check_dtypes=False)


def test_within_equals_each_stratum_alone(engine):
    frame, by = sample(), pcf.bins("w", [1, 1.5])
    found = pcf.binary(frame, truth="y", score="s", engine=engine).fairness(by=by, within="h")
    alone = pcf.binary(frame.filter("h"), truth="y", score="s").fairness(by=by).collect()
    assert_frame_equal(found.collect()[1].drop("h"), alone)
    assert alone["equal_opportunity_highest_w"].dtype == pl.Enum(["< 1", "[1, 1.5)", ">= 1.5"])


def test_no_rows_give_a_row_of_nulls(engine):
    found = pcf.binary(sample().clear(), truth="y", score="s", engine=engine).fairness(by="g")
    assert found.collect().select("segments", "equalized_odds_ratio").rows() == [(0, None)]


def test_invalid_data_is_not_audited(run):
    evaluation = run.binary({"y": [0, 1, 2], "g": [*"aab"]}, truth="y", pred="y")
    run.assert_invalid(lambda: evaluation.fairness(by="g"), "demographic_parity_ratio", "labels")


def test_ids_as_both_classes_and_segments_are_refused(engine):
    ids = {"id": np.arange(int(fairness.SEGMENT_CLASSES.most**0.5) + 1)}
    with pytest.raises(pcf.DataError, match="pairs of a segment and a class"):
        pcf.multiclass(ids, truth="id", pred="id", engine=engine).fairness(by="id").collect()


def test_fairness_names_segments_that_are_flags(engine):
    data = {"y": [1, 1], "p": [1, 0], "g": [True, False]}
    found = pcf.binary(data, **LABELLED, engine=engine).fairness(by="g").collect()
    named = found.select("demographic_parity_highest_g", "demographic_parity_lowest_g")
    assert named.row(0) == (True, False)


def odds(found, *names):
    return found.select(f"equalized_odds_{name}" for name in names).row(0)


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


def test_fairness_lists_the_classes_in_their_order(engine):
    data = {"y": [*"abab"], "p": [*"abba"], "g": [1, 1, 2, 2], "h": [1] * 4}
    ev = pcf.multiclass(data, **LABELLED, labels=["b", "a"], engine=engine)
    assert ev.fairness(by=["g", "h"]).collect()["label"].to_list() == ["b", "a"]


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
