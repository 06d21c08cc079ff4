import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.stats import diagnostic_gen
from statsmodels.stats.proportion import proportion_confint

import polconf as pcf
from tests.core.values import assert_rows, near

SCORED = {"truth": "y", "score": "s"}
DATA = {"y": [1, 0, 1, 1, 0, 0, None], "s": [0.9, 0.8, 0.8, 0.4, 0.3, 0.0, 0.7]}


def test_uniform_calibration(run):
    data = {"y": [0, 1, 0, 1, 1, None], "s": [0.0, 0.2, 0.25, 0.75, 1.0, 0.6]}
    table = run.binary(data, **SCORED).calibration(4, "uniform")
    assert table.columns == ["bin", "n", "low", "high", "mean_score", "event_rate"]
    expected = [(1, 2, 0, 0.25, 0.1, 0.5), (2, 1, 0.25, 0.5, 0.25, 0), (4, 2, 0.75, 1, 0.875, 1)]
    assert_rows(table, expected)


def test_a_score_on_an_edge_starts_a_bin(run):
    table = run.binary({"y": [1, 0], "s": [0.7, 0.3]}, **SCORED).calibration(strategy="uniform")
    assert table.select("low", "high").rows() == [(0.3, 0.4), (0.7, 0.8)]


def test_quantile_calibration(run):
    table = run.binary(DATA, **SCORED).calibration(2, "quantile")
    assert_rows(table, [(1, 3, 0, 0.4, 0.7 / 3, 1 / 3), (2, 3, 0.8, 0.9, 2.5 / 3, 2 / 3)])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_refuses_other_scores(run, strategy):
    ev = run.binary({"y": [0, 1], "s": [0.5, 7.0]}, **SCORED)
    run.assert_invalid(lambda: ev.calibration(2, strategy), "event_rate", "probabilities")


def test_calibration_keeps_a_segment_with_no_usable_row(engine):
    data = {"y": [1, 0, 1], "s": [0.2, 0.4, None], "g": [1, 1, 2]}
    table = pcf.binary(data, **SCORED, engine=engine).calibration(2, "uniform", by="g").collect()
    assert table.select("g", "bin", "n", "event_rate").rows() == [
        (1, 1, 2, 0.5),
        (2, None, 0, None),
    ]


def rare(rows=60_000, seed=0):
    random = np.random.default_rng(seed)
    p = expit(random.normal(-5.1, 1, rows))
    return pl.DataFrame({"y": random.random(rows) < p, "s": p, "half": p / 2})


def test_default_bins_tell_a_miscalibrated_rare_event_model_from_a_calibrated_one(engine):
    right, halved = (
        pcf.binary(rare(), truth="y", score=name, engine=engine).calibration(ci=0.95).collect()
        for name in ("s", "half")
    )
    assert right["n"].to_list() == [6_000] * 10
    assert right["p_hosmer_lemeshow"][0] > 0.05
    assert (
        right.select(
            pl.col("mean_score").is_between("event_rate_low", "event_rate_high").sum()
        ).item()
        >= 9
    )
    assert halved["p_hosmer_lemeshow"][0] < 1e-20
    assert (halved["event_rate_low"] > halved["mean_score"]).sum() >= 7


def test_calibration_in_the_large_by_hand(run):
    ev = run.binary({"y": [1, 0, 0, None], "s": [0.8, 0.4, 0.3, 0.1]}, **SCORED)
    z = (0.2 * -0.6 - 0.4 * 0.2 - 0.3 * 0.4) / (0.36 * 0.16 + 0.04 * 0.24 + 0.16 * 0.21) ** 0.5
    found = ev.metrics(["mean_score", "oe_ratio", "spiegelhalter_z"])
    assert found.row(0) == near((3, 1, 0.4, 1 / 1.5, z))


def test_spiegelhalter_s_statistic_is_standard_normal_with_weights_too():
    random = np.random.default_rng(0)
    p = random.random(200_000)
    rows = {
        "y": random.random(len(p)) < p,
        "s": p,
        "w": random.exponential(5, len(p)),
        "g": np.arange(len(p)) % 1000,
    }
    z = pcf.binary(rows, **SCORED, weight="w").metrics("spiegelhalter_z", by="g").collect()[:, -1]
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.08)


def test_a_gate_catches_halved_probabilities():
    rules = ["oe_ratio <= 1.25", "spiegelhalter_z <= 3", "mean_score >= 0.008"]
    assert pcf.binary(rare(), **SCORED).check(rules)
    assert (
        pcf.binary(rare(), truth="y", score="half").check(rules).table["status"].to_list()
        == ["fail"] * 3
    )


def test_edges_and_grades(run):
    rows = {"y": [0, 0, 1, 1, 0], "s": [0.01, 0.05, 0.1, 0.4, None], "grade": [*"AABBC"]}
    ev = run.binary(rows, **SCORED)
    assert ev.calibration(edges=[0, 0.05, 0.2, 1]).rows() == near(
        [(1, 1, 0, 0.05, 0.01, 0), (2, 2, 0.05, 0.2, 0.075, 0.5), (3, 1, 0.2, 1, 0.4, 1)]
    )
    assert ev.calibration(grades="grade").rows() == near(
        [("A", 2, 0.01, 0.05, 0.03, 0), ("B", 2, 0.1, 0.4, 0.25, 1), ("C", 0, *[None] * 4)]
    )


def test_the_tests_agree_with_scipy_and_statsmodels(engine):
    frame = rare(20_000).with_columns(g=pl.int_range(pl.len()) % 2)
    found = pcf.binary(frame, **SCORED, engine=engine).calibration(5, by="g", ci=0.9).collect()
    for row in found.to_dicts():
        n, p = row["n"], row["mean_score"]
        events = round(row["event_rate"] * n)
        ends = proportion_confint(events, n, 0.1, "wilson")
        assert (row["event_rate_low"], row["event_rate_high"]) == pytest.approx(ends, abs=1e-12)
        assert row["p_binomial"] == pytest.approx(stats.binomtest(events, n, p, "greater").pvalue)
        assert row["p_jeffreys"] == pytest.approx(stats.beta.cdf(p, events + 0.5, n - events + 0.5))
    y, p = frame.filter(g=1)["y"].to_numpy(), frame.filter(g=1)["s"].to_numpy()
    theirs = diagnostic_gen.test_chisquare_binning(
        np.c_[y, ~y] * 1.0, np.c_[p, 1 - p], p, bins=5, df=5
    )
    assert found.select("hosmer_lemeshow", "p_hosmer_lemeshow").row(-1) == pytest.approx(
        (theirs.statistic, theirs.pvalue)
    )


@pytest.mark.parametrize("bins", [{}, {"edges": [0.01]}, {"grades": "grade"}])
def test_repeating_each_customer_adds_no_evidence(engine, bins):
    once = rare(30_000).with_row_index("id").with_columns(grade=pl.col("s") > 0.01, w=3.0)

    def tested(frame, **options):
        ev = pcf.binary(frame, **SCORED, **options, engine=engine)
        return ev.calibration(**bins, ci=0.95).collect()[-1, -6:].row(0)

    assert tested(pl.concat([once] * 4), cluster="id") == pytest.approx(tested(once), rel=0.03)
    assert tested(once, weight="w") == pytest.approx(tested(once))


def test_one_way_to_choose_the_bins():
    ev = pcf.binary(DATA, **SCORED)
    with pytest.raises(pcf.UsageError, match="bins= and edges= would each"):
        ev.calibration(5, edges=[0.1])
    with pytest.raises(pcf.UsageError, match="rising probabilities"):
        ev.calibration(edges=[5, 20])
    with pytest.raises(pcf.UsageError, match="no SQL form"):
        ev.calibration(ci=0.95).sql()
