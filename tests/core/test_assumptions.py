"""What polconf will not guess: the good outcome, what a score is, and what labels mean."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import polconf as pcf
from tests.core.values import near

DECLINED = {"g": ["a"] * 20 + ["b"] * 20, "p": [1] * 13 + [0] * 7 + [1] * 16 + [0] * 4}
CONFIDENT = {"y": [1, 0, 1, 0], "p": [1, 0, 1, 0], "s": [0.9, 0.95, 0.6, 0.7]}
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 3, 200)
LOGITS = RANDOM.normal(size=(200, 3)) + 2 * np.eye(3)[Y] + RANDOM.normal(0, 3, (200, 1))
CLASSES = {"y": Y, **{f"s{index}": LOGITS[:, index] for index in range(3)}}
SCORES = {index: f"s{index}" for index in range(3)}


def test_the_four_fifths_rule_is_about_the_good_outcome(run):
    for outcome, ratios in (("positive", [0.65 / 0.8, 1.0]), ("negative", [1.0, 0.2 / 0.35])):
        ev = run.binary(DECLINED, pred="p", favourable=outcome)
        found = ev.disparity("favourable_rate", by="g", against="best")
        assert found["ratio"].to_list() == near(ratios)
    assert ev.metrics(["favourable_rate", "selection_rate"]).row(0) == near((40, 0, 0.275, 0.725))


def test_the_good_outcome_is_never_guessed():
    ev = pcf.binary(DECLINED, truth="p", pred="p")
    with pytest.raises(pcf.UsageError, match="favourable='positive' or 'negative'"):
        ev.metrics("favourable_rate")
    assert "favourable_rate" not in ev.metrics("all").schema


def test_a_confidence_is_asked_about(run):
    ev = run.binary(CONFIDENT, truth="y", pred="p", score="s")
    run.assert_invalid(lambda: ev.metrics("roc_auc"), "roc_auc", "score_is='confidence'")
    run.assert_invalid(ev.curve, "tpr", "score_is='confidence'")
    assert ev.metrics("accuracy")["accuracy"].item() == 1
    for meaning, expected in (("confidence", (1.0, 0.065625)), ("probability", (0.25, 0.390625))):
        told = run.binary(CONFIDENT, truth="y", pred="p", score="s", score_is=meaning)
        assert told.metrics(["roc_auc", "brier"]).row(0)[2:] == near(expected)


@pytest.mark.parametrize(
    "scores", [[0.9, 0.55, 0.8, 0.6], [700, 720, 650, 600], [0.9, 0.95, 0.6, 0.3]]
)
def test_other_scores_are_no_confidence(engine, scores):
    ev = pcf.binary(CONFIDENT | {"s": scores}, truth="y", pred="p", score="s", engine=engine)
    assert ev.metrics("roc_auc").collect()["roc_auc"].item() == sk.roc_auc_score(
        CONFIDENT["y"], scores
    )


def test_binary_logits(run):
    y, logit = Y == 0, LOGITS[:, 0] - LOGITS[:, 1]
    ev = run.binary({"y": y, "s": logit}, truth="y", score="s", score_is="logit")
    expected = (sk.accuracy_score(y, logit >= 0), sk.log_loss(y, expit(logit)))
    assert ev.metrics(["accuracy", "log_loss"]).row(0)[2:] == near(expected, 1e-9)
    plain = pcf.binary({"y": y, "s": expit(logit)}, truth="y", score="s")
    assert ev.metrics(["ece"]).rows() == near(plain.metrics("ece").collect().rows(), 1e-9)
    for strategy in ("uniform", "quantile"):
        theirs = plain.calibration(5, strategy).collect().rows()
        assert ev.calibration(5, strategy).rows() == near(theirs, 1e-9)


def test_large_logits_do_not_tie(run):
    ev = run.binary(
        {"y": [0, 1, 0, 1], "s": [50.0, 60, 800, 900]}, truth="y", score="s", score_is="logit"
    )
    assert ev.metrics(["roc_auc", "brier"]).row(0)[2:] == near((0.75, 0.5))


def test_a_probability_of_the_negative_class(engine):
    rows = {"y": [1, 0, 0, 1], "s": [0.1, 0.8, 0.35, 0.25]}
    turned = pcf.binary(
        rows, truth="y", score="s", higher_is="negative", score_is="probability", engine=engine
    )
    plain = pcf.binary(rows | {"s": [1 - s for s in rows["s"]]}, truth="y", score="s")
    for ask in (lambda ev: ev.metrics("all"), lambda ev: ev.calibration(2, "quantile")):
        assert ask(turned).collect().rows() == near(ask(plain).collect().rows())


def test_class_logits_are_asked_about(run):
    ev = run.multiclass(CLASSES, truth="y", scores=SCORES)
    run.assert_invalid(lambda: ev.metrics("roc_auc"), "roc_auc", "score_is='logit'")
    run.assert_invalid(lambda: ev.per_class("ks"), "ks", "score_is='logit'")
    assert ev.metrics("accuracy")["accuracy"].item() == near(np.mean(LOGITS.argmax(1) == Y))
    p = softmax(LOGITS, axis=1)
    told = run.multiclass(CLASSES, truth="y", scores=SCORES, score_is="logit")
    expected = (sk.roc_auc_score(Y, p, multi_class="ovr"), sk.log_loss(Y, p))
    assert told.metrics(["roc_auc", "log_loss"]).row(0)[2:] == near(expected, 1e-9)
    raw = run.multiclass(CLASSES, truth="y", scores=SCORES, score_is="raw").metrics(["roc_auc"])
    assert raw["roc_auc"].item() == near(sk.roc_auc_score(np.eye(3)[Y], LOGITS))


def test_what_a_score_is_said_to_be_is_obeyed():
    rows = {"y": [0, 1], "s": [0.2, 3.0]}
    with pytest.raises(pcf.DataError, match="so they are no probability"):
        pcf.binary(rows, truth="y", score="s", score_is="probability").metrics("roc_auc").collect()
    raw = pcf.binary(rows, truth="y", score="s", score_is="raw")
    for name, message in (("recall", "no default threshold"), ("brier", "needs probabilities")):
        with pytest.raises(pcf.UsageError, match=message):
            raw.metrics(name)
    with pytest.raises(pcf.UsageError, match="probability of the predicted label"):
        pcf.binary(rows, truth="y", score="s", score_is="confidence")
    with pytest.raises(pcf.UsageError, match="describes a score"):
        pcf.binary(rows, truth="y", pred="y", score_is="logit")


def test_two_vocabularies_are_refused(run):
    rows = {"y": ["0", "1", "2"], "p": ["LABEL_0", "LABEL_1", "LABEL_2"]}
    ev, message = (
        run.multiclass(rows, truth="y", pred="p"),
        "'0', '1', '2' and the predictions 'LABEL_0'",
    )
    run.assert_invalid(lambda: ev.metrics("accuracy"), "accuracy", message)
    run.assert_invalid(ev.confusion, "count", message)
    named = run.multiclass(rows, truth="y", pred="p", labels=rows["y"] + rows["p"])
    assert named.metrics("accuracy")["accuracy"].item() == 0
    constant = run.multiclass({"y": [1, 2], "p": [3, 3]}, truth="y", pred="p")
    assert constant.metrics("accuracy")["accuracy"].item() == 0


def test_enums_of_two_vocabularies_are_refused(engine):
    frame = pl.DataFrame(
        {"y": [*"ab"], "p": [*"xy"]}, {"y": pl.Enum([*"ab"]), "p": pl.Enum([*"xy"])}
    )
    with pytest.raises(pcf.DataError, match="no label in common"):
        pcf.multiclass(frame, truth="y", pred="p", engine=engine).metrics().collect()


@pytest.mark.parametrize(
    ("y", "p"),
    [
        ([[-1, 1, -1]], [[1, -1, -1]]),
        ([[1, 2, 2], [2, 2, 1]], [[2, 1, 2], [2, 2, 1]]),
        ([[1, 0, -100, 0]], [[1, 0, 0, 0]]),
        ([[-1, 1], [1, -1]], [[1, -1], [1, -1]]),
        ([["yes", "no"]], [["no", "yes"]]),
        ([["on", "off", "off"]], [["on", "on", "off"]]),
        ([[0, 1, 0], [0, 0, 1]], [[1], [2]]),
    ],
)
def test_indicator_vectors_are_never_labels(engine, y, p):
    with pytest.raises(pcf.DataError, match="indicator vectors"):
        pcf.multilabel({"y": y, "p": p}, truth="y", pred="p", engine=engine).metrics().collect()


@pytest.mark.parametrize(
    "name", ["recall_low", "fpr_drop", "fpr_rise", "f1_gap", "score_psi", "n_rows"]
)
def test_a_rate_cannot_take_a_name_that_a_rule_means(name):
    with pytest.raises(pcf.UsageError, match=name):
        pcf.rate(name, "tp / (tp + fp)")
