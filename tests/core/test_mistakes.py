"""A wrong call is refused before any row is read, with the cause and the cure."""

from itertools import count

import polars as pl
import pytest

import polconf as pcf

FRAME = pl.DataFrame(
    {"y": [1], "pred": [1], "score": [0.5], "text": ["a"], "tags": [["a"]], "flags": [[True]]}
)


def binary(**options):
    return pcf.binary(FRAME, **{"truth": "y", "score": "score"} | options)


def multiclass(**options):
    return pcf.multiclass(FRAME, **{"truth": "y", "pred": "pred"} | options)


def multilabel(**options):
    return pcf.multilabel(FRAME, **{"truth": "tags", "pred": "tags"} | options)


MISTAKES = {
    "no column 'scor'. Did you mean 'score'": lambda: binary(score="scor"),
    "no metric 'recal'. Did you mean 'recall'": lambda: binary().metrics("recal"),
    "no metric 'recall\\(1\\)'": lambda: binary().metrics("recall(1)"),
    "'f1_score'. Did you mean 'f1'": lambda: binary().metrics("f1_score"),
    "no engine 'duck'": lambda: binary(engine="duck"),
    "no curve 'rock'": lambda: binary().curve("rock"),
    "no normalize 'true'": lambda: binary().matrix(normalize="true"),
    "no average 'mean'": lambda: multiclass().metrics(average="mean"),
    "no strategy 'even'": lambda: binary().calibration(strategy="even"),
    "no higher_is 'lower'": lambda: binary(higher_is="lower"),
    "Give pred=, score= or both": lambda: binary(score=None),
    "Give pred=, scores= or both": lambda: multiclass(pred=None),
    "Give truth=": lambda: binary(truth=None).metrics(),
    "true labels": lambda: multiclass(truth=None).confusion(),
    "Drop threshold=": lambda: binary(pred="pred", threshold=0.5),
    "threshold must be a number": lambda: binary(threshold=float("nan")),
    "Give a column of numbers": lambda: binary(score="text"),
    "Cast one to the other's type": lambda: binary(pred="text"),
    "Use pcf.multilabel": lambda: binary(truth="tags"),
    "Segment by a plain column": lambda: binary().metrics(by=pl.struct("y").alias("s")),
    "'1', but the labels are integers": lambda: binary(positive="1"),
    "1, but the labels are text": lambda: binary(truth="text", positive=1),
    "positive=": lambda: binary(truth="text").metrics().sql(),
    "roc_auc needs scores": lambda: binary(pred="pred", score=None).metrics("roc_auc"),
    "A curve needs scores": lambda: binary(pred="pred", score=None).curve(),
    "is for several classes": lambda: binary().metrics("roc_auc_ovo"),
    "brier has no value for one class": lambda: binary().per_class("brier"),
    "linear has no value for one class": lambda: multiclass().per_class("kappa(linear)"),
    "needs a score for each class": lambda: multiclass().metrics("roc_auc"),
    "is for lists of labels": lambda: multiclass().metrics("hamming_loss"),
    "needs beta": lambda: binary().metrics("fbeta"),
    "needs bins": lambda: binary().metrics("ece(101)"),
    "needs k": lambda: multiclass().metrics("top_k_accuracy(1.5)"),
    "list of metrics is empty": lambda: binary().metrics([]),
    "takes only rates": lambda: binary().at_thresholds([0.5], "roc_auc"),
    "1 to 10,001 thresholds": lambda: binary().at_thresholds(count()),
    "Give 1 to": lambda: binary().at_thresholds([]),
    "bins must be a whole number from 1 to 10,000": lambda: binary().gains(10_001),
    "not 0": lambda: binary().calibration(0),
    "max_points must be a whole number from 3": lambda: binary().curve(max_points=2),
    "k must be": lambda: binary().top_confusions(0),
    "Give one goal": lambda: binary().best_threshold("f1", fp_cost=1, fn_cost=1),
    "one goal: maximize": lambda: binary().best_threshold(),
    "not negative": lambda: binary().best_threshold(fp_cost=-1, fn_cost=1),
    "not both 0": lambda: binary().best_threshold(fp_cost=0, fn_cost=0),
    "fn_cost must be a number": lambda: binary().best_threshold(fp_cost=1),
    "is not a rule": lambda: binary().best_threshold("f1", subject_to="fpr small"),
    "name each class once": lambda: multiclass(labels=[1, 1]),
    "classes in order": lambda: multiclass(labels={1, 2}),
    "disagree on 3": lambda: multiclass(labels=[1, 2, 3], scores={1: "score", 2: "score"}),
    "maps each of 2 or more": lambda: multiclass(scores=["score", "score"]),
    "2,001 classes": lambda: multiclass(labels=range(2001)).matrix(),
    "two meanings": lambda: multilabel().metrics("accuracy"),
    "needs a score for each label": lambda: multilabel().metrics("roc_auc"),
    "Name the classes of 'flags'": lambda: multilabel(pred="flags"),
    "neither true nor false": lambda: bool(binary().metrics()),
    "at least 64MB": lambda: binary(memory_limit="lots"),
    "already uses the name": lambda: pcf.rate("recall", "tp"),
    "cannot name a rate": lambda: pcf.rate("x; drop", "tp"),
    "not 'pt'": lambda: pcf.rate("mine", "pt / fp"),
    "a formula over tp": lambda: pcf.rate("mine", "roc_auc"),
    "cannot hold": lambda: pcf.rate("mine", "__import__('os').getpid()"),
    "is not a formula": lambda: pcf.rate("mine", "tp /"),
    "1,000 characters": lambda: pcf.rate("mine", "tp + " * 300 + "fp"),
    "Simplify it": lambda: pcf.rate("mine", "((((tp**8)**8)**8)**8)**8"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake(message):
    with pytest.raises(pcf.UsageError, match=message):
        MISTAKES[message]()


def test_input_at_a_limit_is_taken():
    ev = pcf.binary({"y": [1], "s": [0.5]}, truth="y", score="s")
    assert ev.at_thresholds(range(10_001), "tp").collect()["tp"].sum() == 1
    assert ev.sizes(by=pcf.bins("s", range(1_000))).collect()["s"][0] == "[0, 1)"
    for level in (0.5, 0.999999):
        assert ev.metrics("recall", ci=level).collect()["recall_high"][0] == 1.0
    square = pcf.multiclass({"y": [0]}, truth="y", pred="y", labels=range(2_000)).matrix()
    assert square.collect().shape == (2_000, 2_001)
