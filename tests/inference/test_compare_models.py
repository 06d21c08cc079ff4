"""When two models cannot be compared as they are."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import polconf as pcf

# One model is right on half the rows and silent on the rest. The other answers all, 80 rightly.
ABSTAINS = {"y": [1, 0] * 50, "p": [1, 0] * 25 + [None] * 50, "q": [1, 0] * 40 + [0, 1] * 10}
RISK = np.random.default_rng(0).random(200)
SCALES = {
    "y": np.random.default_rng(1).random(200) < RISK,
    "risk": RISK,
    "points": 800 - 400 * RISK,
}


def test_rows_that_only_one_model_answered_are_asked_about(run):
    ev = run.binary(ABSTAINS, truth="y", pred="p")
    run.assert_invalid(lambda: ev.compare(pred="q"), "difference", "missing_pred='wrong'")
    columns = ("n", "n_missing", "difference")
    assert ev.compare(pred="q", missing_pred="wrong").select(columns).row(0) == approx(
        (100, 0, -0.3)
    )
    assert ev.compare(pred="q", missing_pred="drop").select(columns).row(0) == (50, 50, 0)
    told = run.binary(ABSTAINS, truth="y", pred="q", missing_pred="wrong")
    assert told.compare(pred="p")["difference"].item() == approx(0.3)


def test_a_few_such_rows_are_left_out_unless_they_fill_a_segment(engine):
    row = pl.int_range(2000)
    frame = pl.select(y=row % 2, p=row % 2, q=pl.when(row >= 20).then(row % 2), g=row < 50)
    ev = pcf.binary(frame, truth="y", pred="p", engine=engine)
    assert ev.compare(pred="q").collect().select("n", "n_missing").row(0) == (1980, 20)
    with pytest.raises(pcf.DataError, match="many in one segment"):
        ev.compare(pred="q", by="g").collect()


def test_two_scales_are_asked_about(run):
    ev = run.binary(SCALES, truth="y", score="points", higher_is="negative", threshold=600)
    run.assert_invalid(lambda: ev.compare("gini", score="risk"), "difference", "other_higher_is=")
    found = ev.compare(["gini", "accuracy"], score="risk", other_higher_is="positive")
    assert found["difference"].to_list() == approx([0, 0])
    assert found.select("threshold", "other_threshold").rows() == [(None, None), (600, 0.5)]


def test_scores_on_one_scale_are_read_alike(engine):
    rows = SCALES | {"older": SCALES["points"] + 1}
    ev = pcf.binary(
        rows, truth="y", score="points", higher_is="negative", threshold=600, engine=engine
    )
    found = ev.compare(score="older").collect()
    assert found.select("difference", "other_threshold").row(0) == (approx(0), None)
    assert found["other_threshold"][1] == 600


def test_a_threshold_is_not_carried_to_another_scale(engine):
    rows = SCALES | {"logit": np.log(RISK / (1 - RISK))}
    ev = pcf.binary(rows, truth="y", score="risk", threshold=0.3, engine=engine)
    with pytest.raises(pcf.DataError, match="Give threshold="):
        ev.compare(score="logit", other_higher_is="positive").collect()
    found = ev.compare(
        ["roc_auc", "log_loss", "accuracy"], score="logit", other_score_is="logit"
    ).collect()
    assert found["difference"][:2].to_list() == approx([0, 0], abs=1e-12)
    assert found.select("threshold", "other_threshold").row(2) == (0.3, 0)
