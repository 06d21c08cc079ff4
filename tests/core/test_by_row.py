"""Thresholds and costs that each row has in a column."""

import numpy as np
import polars as pl
import pytest

import polconf as pcf
from tests.core.values import near

# Cards are cut at 0.02 and loans at 0.04.
PRODUCTS = {
    "y": [1, 0, 1, 0, 1, 1],
    "s": [0.03, 0.01, 0.03, 0.04, 0.05, 0.9],
    "cut": [0.02, 0.02, 0.04, 0.04, 0.04, None],
}
ROLES = {"truth": "y", "score": "s"}


def test_each_row_is_cut_at_its_own_threshold(run):
    ev = run.binary(PRODUCTS, **ROLES, threshold="cut")
    assert ev.metrics("tp,fp,fn,tn").row(0) == (5, 1, 2, 1, 1, 1)
    assert ev.metrics("roc_auc")["n"].item() == 6
    turned = run.binary(PRODUCTS, **ROLES, threshold="cut", higher_is="negative")
    assert turned.metrics("tp,fp,fn,tn").row(0)[2:] == (1, 2, 2, 0)


@pytest.mark.parametrize("narrow", ["s", "cut"])
def test_a_float32_reaches_the_same_number(engine, narrow):
    frame = pl.DataFrame({"y": [1, 1, 1], "s": [0.7, 0.1, 0.6999], "cut": [0.7, 0.1, 0.7]})
    ev = pcf.binary(frame.cast({narrow: pl.Float32}), **ROLES, threshold="cut", engine=engine)
    assert ev.metrics("tp").item() == 2


def test_the_other_analyses_take_such_predictions(tmp_path):
    frame = pl.concat([pl.DataFrame(PRODUCTS)] * 40).with_columns(
        g=pl.int_range(pl.len()) % 5, t=pl.col("s") * 0.9
    )
    ev = pcf.binary(frame, **ROLES, threshold="cut")
    given = pcf.binary(frame.with_columns(p=pl.col("s") >= pl.col("cut")), truth="y", pred="p")
    for ask in (
        lambda e: e.matrix(),
        lambda e: e.fairness(by="g"),
        lambda e: e.metrics("f1", ci=0.9),
    ):
        assert ask(ev).collect().equals(ask(given).collect())
    assert ev.check("recall >= 0.5").status == "insufficient"
    assert ev.compare("accuracy", score="t").collect()["other_value"].item() == near(0.8)
    assert ev.drift(frame).collect()["pred_psi"].item() == 0
    assert "cut" in ev.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize("missing_pred", [None, "wrong"])
def test_costs_by_row_agree_with_trying_every_threshold(run, missing_pred):
    random = np.random.default_rng(0)
    s, amount, w = random.random(40).round(1), random.integers(1, 99, 40), random.integers(1, 4, 40)
    y = random.random(40) < s
    s[:3] = np.nan
    ev = run.binary(
        {"y": y, "s": s, "amount": amount, "w": w}, **ROLES, weight="w", missing_pred=missing_pred
    )

    def cost(threshold):
        wrong = np.where(np.isnan(s), missing_pred == "wrong", (s >= threshold) != y)
        return (w * np.where(y, amount, 30) * wrong).sum()

    best = min([*s[3:], np.inf], key=cost)
    found = ev.best_threshold(fp_cost=30, fn_cost="amount")
    assert found.select("threshold", "cost").row(0) == near((best, cost(best)))


def test_a_missing_cost_is_never_free(run):
    ev = run.binary(PRODUCTS, **ROLES)
    run.assert_invalid(
        lambda: ev.best_threshold(fp_cost=1, fn_cost="cut"), "cost", "fn_cost= is missing"
    )
    assert ev.best_threshold(fp_cost="cut", fn_cost=1)["cost"].item() == near(0.04)
