"""A rule on a difference fails only beyond chance, and a breach never passes."""

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import proportions_ztest

import polconf as pcf
from benchmarks import gates as simulated
from tests.quality.test_gates import cells, check, statuses


def test_a_breach_that_chance_could_explain_is_insufficient(run):
    def verdict(times):
        now, before = (cells(tp * times, 5, (50 - tp) * times, 45) for tp in (40, 45))
        evaluation = run.binary(now, truth="y", score="s").evaluation
        return evaluation.check(["recall_drop <= 0.02", "recall >= 0.81"], baseline=before)

    assert statuses(verdict(1)) == ["insufficient", "fail"]
    assert verdict(1).table["note"][0].startswith("the bound is broken, but chance could explain")
    assert statuses(verdict(10)) == ["fail", "fail"]


def test_the_level_is_shared_among_the_checks():
    _, p = proportions_ztest([78, 90], [100, 100])
    assert 0.05 / 3 < p < 0.05 / 2
    data = pl.concat([cells(90, 50, 10, 50, g="a"), cells(78, 50, 22, 50, g="b")])
    gap = {"data": data, "by": "g", "reference": "a"}
    assert check("recall_gap <= 0.05", **gap).status == "fail"
    verdict = check(["recall_gap <= 0.05", "fpr_gap <= 0.05"], **gap)
    assert verdict.status == "insufficient"
    assert f"(p is {p:.2g}, 0.013 needed among 4 checks)" in verdict.table["note"][1]
    assert check("recall_gap <= 0.05", **gap, ci=0.99).status == "insufficient"
    # Neither a warning nor a rule on a level takes any of it.
    assert check(["recall_gap <= 0.05", "fpr < 1"], warn="fpr_gap <= 0.05", **gap).status == "fail"


def test_a_rule_that_asks_for_a_gain_stays_literal():
    same = cells(45, 5, 5, 45)
    assert (
        statuses(check(["recall_change >= 0.01", "score_psi > 0.1"], same, baseline=same))
        == ["fail"] * 2
    )


@pytest.mark.parametrize(("tp", "status"), [(840, "insufficient"), (810, "fail")])
def test_a_small_extreme_segment_neither_fails_fairness_nor_hides_a_large_one(tp, status):
    # At 840, b differs from a beyond chance, but not by enough to break the rule.
    made = [("a", 900, 100), ("b", tp, 1_000 - tp), ("c", 24, 6)]
    data = pl.concat(cells(hits, 30, misses, 30, g=g) for g, hits, misses in made)
    assert check("equal_opportunity_difference <= 0.08", data, by="g").status == status


def test_each_class_is_tested(engine):
    def table(hits):
        return {
            "y": ["a"] * 200 + ["b"] * 200,
            "p": ["a"] * hits[0] + ["b"] * (200 - hits[0] + hits[1]) + ["a"] * (200 - hits[1]),
        }

    evaluation = pcf.multiclass(table([120, 174]), truth="y", pred="p", engine=engine)
    verdict = evaluation.check("recall_drop <= 0.02", per_class=True, baseline=table([180, 180]))
    assert statuses(verdict) == ["fail", "insufficient"]


def test_healthy_nights_seldom_fail_and_a_real_drop_does():
    random, sizes = np.random.default_rng(0), simulated.sizes_of(8)
    healthy = [simulated.verdict(random, sizes) for _ in range(3)]
    assert all(map(simulated.is_breached, healthy))
    assert sum(verdict.status == "fail" for verdict in healthy) <= 1
    assert simulated.is_caught(simulated.verdict(random, sizes, drop=0.08))


def test_few_rows_seldom_fail_on_drift():
    random = np.random.default_rng(0)
    found = [simulated.verdict(random, [50], rules="score_psi <= 0.1") for _ in range(12)]
    assert sum(map(simulated.is_breached, found)) >= 9
    assert sum(verdict.status == "fail" for verdict in found) <= 1
