"""Multilabel tasks given as indicator matrices and scores."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polconf as pcf
from tests.core.test_vectors import needs_typed_lists, values
from tests.core.values import assert_rows, near

TAGS = ["d", "a", "c", "b"]
SCORED = {"truth": "Y", "scores": "S"}
ROWS = {
    "Y": [[1, 0], [1, 1], [0, 0], [0, 1], [1, None], [1, 0]],
    "S": [[0.9, 0.1], [0.4, 0.6], [0.5, 0.3], [0.2, 0.3], [0.5, 0.5], [None, 0.5]],
}


def sample(rows=400):
    random = np.random.default_rng(0)
    y = random.random((rows, 4)) < [0.5, 0.3, 0.2, 0.02]
    scores = (0.3 * y + 0.7 * random.random(y.shape)).round(2)
    return y, scores, random.uniform(0.1, 3, rows)


@needs_typed_lists
@pytest.mark.parametrize("form", ["numbers", "booleans", "names", "places"])
def test_hand_worked_labels(run, form):
    data, labels = pl.DataFrame(ROWS), ["x", "w"]
    if form == "booleans":
        data = data.cast({"Y": pl.List(pl.Boolean)})
    elif form != "numbers":
        x, w = labels if form == "names" else (0, 1)
        data = data.with_columns(Y=pl.Series([[x], [w, x], [], [w], [None], [x]]))
    if form == "places":
        data = data.with_columns(S=pl.concat_list("S", 0.0), Y=pl.concat_list("Y", 2))
    ev = run.multilabel(data, **SCORED, labels=None if form == "places" else labels)
    found = ev.per_class(["tp", "fp", "fn", "roc_auc"]).drop("label")
    assert_rows(found.head(2), [(2, 1, 1, 1, 0.75), (2, 1, 0, 1, 0.875)])


@needs_typed_lists
def test_a_threshold_for_each_label(run):
    ev = run.multilabel(ROWS, **SCORED, labels=["x", "w"], threshold={"w": 0.3, "x": 0.9})
    assert ev.per_class(["tp", "fp"]).rows() == [("x", 2, 1, 0), ("w", 2, 2, 1)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_agrees_with_scikit_learn(engine, average, weighted):
    y, s, w = sample()
    data = pl.DataFrame({"Y": y.astype(int), "S": s, "w": w})
    ev = pcf.multilabel(
        data, **SCORED, labels=TAGS, weight="w" if weighted else None, engine=engine
    )
    given = {"sample_weight": w if weighted else None}
    expected = (
        sk.f1_score(y, s >= 0.5, average=average, **given),
        sk.hamming_loss(y, s >= 0.5, **given),
        sk.accuracy_score(y, s >= 0.5, **given),
        sk.roc_auc_score(y, s, average=average, **given),
        sk.average_precision_score(y, s, average=average, **given),
    )
    names = ["f1", "hamming_loss", "subset_accuracy", "roc_auc", "average_precision"]
    assert values(ev, names, average=average) == near(expected)
    assert values(ev, "roc_auc", average=average) == near(expected[3:4])


@pytest.mark.parametrize("dtype", [bool, "i1", "f4"])
def test_two_matrices(engine, dtype):
    y, s, _ = sample()
    data = pl.DataFrame({"Y": y.astype(dtype), "P": (s > 0.4).astype(dtype)})
    found = pcf.multilabel(data, truth="Y", pred="P", labels=TAGS, engine=engine).per_class("f1")
    expected = zip(TAGS, y.sum(0), sk.f1_score(y, s > 0.4, average=None), strict=True)
    assert_rows(found.collect(), list(expected))


def test_a_column_for_each_label_and_float32_thresholds(engine):
    data = pl.DataFrame({"Y": [["a"], ["b"]], "a": [0.7, 0.1], "b": [0.6, 0.7]})
    data = data.cast({"a": pl.Float32})
    ev = pcf.multilabel(data, truth="Y", scores={"b": "b", "a": "a"}, threshold=0.7, engine=engine)
    assert values(ev, ["subset_accuracy", "roc_auc"]) == (1, 1)


def test_what_the_scores_are_decides_the_default_threshold(engine):
    data = pl.DataFrame({"Y": [[True, False]], "S": [[0.25, -2.0]]})
    assert values(pcf.multilabel(data, **SCORED, score_is="logit", engine=engine), "f1") == (1,)
    with pytest.raises(pcf.DataError, match="no default threshold"):
        values(pcf.multilabel(data, **SCORED, engine=engine), "f1")
    raw = pcf.multilabel(data, **SCORED, score_is="raw", engine=engine)
    assert values(raw, "roc_auc", average="micro") == (1,)
    with pytest.raises(pcf.UsageError, match="needs a threshold"):
        raw.metrics("f1")


def test_an_unanswered_row_can_count_as_wrong(engine):
    ev = pcf.multilabel(ROWS, **SCORED, labels=["x", "w"], missing_pred="wrong", engine=engine)
    assert ev.metrics("recall", average="micro").collect().row(0) == (5, 1, 2 / 5)


@pytest.mark.parametrize("name", ["f1", "roc_auc"])
@pytest.mark.parametrize(
    ("truth", "labels", "match"),
    [
        ([[1, 0, 0], [0, 1, 1]], None, "indicator vectors"),
        ([[1, 0, 0], [0, 1]], TAGS[:3], "length 2"),
        ([[1, 0, 0], [0, -100, 1]], TAGS[:3], "hold -100"),
        ([[1.0, 0.0, 0.0], [0.0, 0.5, 1.0]], TAGS[:3], "hold 0.5"),
        ([["a"], ["z"]], TAGS[:3], "'z'"),
        ([[0], [3]], None, "labels 3"),
    ],
)
def test_truth_that_is_a_fault(engine, truth, labels, match, name):
    ev = pcf.multilabel({"Y": truth, "S": [[0.5] * 3] * 2}, **SCORED, labels=labels, engine=engine)
    with pytest.raises(pcf.DataError, match=match):
        ev.metrics(name).collect()


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({}, "name the label of each place"),
        ({"labels": TAGS[:3]}, "length 4, but there are 3"),
        ({"labels": TAGS, "threshold": {"a": 0.5}}, "disagree on 'b', 'c', 'd'"),
        ({"labels": TAGS, "threshold": dict.fromkeys(TAGS)}, "threshold of 'd' must be a number"),
        ({"labels": TAGS, "threshold": 0.5, "pred": "Y"}, "would each decide"),
    ],
)
def test_calls_that_are_refused(options, match):
    with pytest.raises(pcf.UsageError, match=match):
        pcf.multilabel(
            pl.DataFrame({"Y": np.eye(4, dtype=int), "S": np.eye(4)}), **SCORED, **options
        )


def test_audits(engine):
    y, s, _ = sample()
    truth, scores = y.astype(int).tolist(), (1 - s).tolist()
    truth[0], truth[1], scores[2], scores[3] = [1], [2, 0, 0, 0], [np.nan] * 4, [1.5, 0.0, 0.0, 0.0]
    ev = pcf.multilabel(
        pl.DataFrame({"Y": truth, "S": scores}), **SCORED, labels=TAGS, engine=engine
    )
    found = dict(ev.audit().collect()["finding", "count"].rows())
    once = ["wrong_length", "bad_indicator", "nan_score", "score_out_of_range", "missing_truth"]
    assert found == dict.fromkeys(once, 1) | {"inverted": 399}
    sound = pcf.multilabel(pl.DataFrame({"Y": y, "S": s}), **SCORED, engine=engine)
    assert sound.audit().collect().is_empty()


@needs_typed_lists
def test_hand_worked_best_thresholds(run):
    found = run.multilabel(ROWS, **SCORED, labels=["x", "w"]).best_threshold("f1")
    assert_rows(found.select("label", "threshold", "f1"), [("x", 0.4, 0.8), ("w", 0.3, 0.8)])


def test_best_thresholds_can_be_passed_back(engine):
    y, s, _ = sample()
    data, options = pl.DataFrame({"Y": y, "S": s.astype("f4")}), SCORED | {"labels": TAGS}
    best = pcf.multilabel(data, **options, engine=engine).best_threshold("f1")
    curves = (sk.precision_recall_curve(y[:, k], s[:, k]) for k in range(4))
    expected = [np.max(2 * p * r / np.maximum(p + r, 1e-300)) for p, r, _ in curves]
    for threshold in (best, best.collect()):
        tuned = pcf.multilabel(data, **options, threshold=threshold, engine=engine)
        assert tuned.per_class("f1").collect()["f1"].to_list() == near(expected)


def test_best_thresholds_are_not_found_for_indicators_taken_as_labels(engine):
    ev = pcf.multilabel(
        {"Y": [[1, 0, 0], [0, 1, 1]], "S": [[0.5] * 3] * 2}, **SCORED, engine=engine
    )
    with pytest.raises(pcf.DataError, match="indicator vectors"):
        ev.best_threshold("f1").collect()
