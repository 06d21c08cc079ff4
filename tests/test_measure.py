"""`pcf.measure` and `pcf.scorer`, against scikit-learn and against the evaluations."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate

import polconf as pcf
from polconf.api import measure as module
from polconf.metrics.registry import BUILT_IN

RANDOM = np.random.default_rng(0)
S = RANDOM.random(400).round(2)
Y, P, W = (RANDOM.random(400) < S).astype(int), (S > 0.6).astype(int), RANDOM.random(400) + 0.1
TRUE, GIVEN = RANDOM.integers(0, 4, 400), RANDOM.integers(1, 4, 400)
BINARY = [m.example for m in BUILT_IN if m.formula and m.name != "favourable_rate"]
RATES = [m.example for m in BUILT_IN if m.kind in ("count", "rate") and m.name != "favourable_rate"]


@pytest.fixture
def with_no_plan(monkeypatch):
    monkeypatch.delattr(module._Call, "_evaluated")


@pytest.mark.parametrize(
    "kind", [np.array, list, pd.Series, pl.Series, lambda v: pd.Series(v).convert_dtypes()]
)
def test_a_float_from_any_kind_of_array(with_no_plan, kind):
    assert pcf.measure("f1", kind(Y.tolist()), kind(P.tolist())) == pytest.approx(sk.f1_score(Y, P))
    found = pcf.measure("roc_auc", kind(Y.tolist()), kind(S.tolist()))
    assert type(found) is float
    assert found == pytest.approx(sk.roc_auc_score(Y, S))
    words = [kind(np.array(["no", "yes"])[labels].tolist()) for labels in (Y, P)]
    assert pcf.measure("recall", *words, positive="yes") == pytest.approx(sk.recall_score(Y, P))
    assert pcf.measure("mcc", *words) == pytest.approx(sk.matthews_corrcoef(Y, P))


@pytest.mark.parametrize("weight", [None, W])
@pytest.mark.parametrize("scores", [S, S.astype("float32")])
def test_every_binary_metric_is_the_evaluation_s(with_no_plan, scores, weight):
    ev = pcf.binary(
        {"y": Y, "s": scores, "w": W}, truth="y", score="s", weight=None if weight is None else "w"
    )
    expected = dict(zip(BINARY, ev.metrics(BINARY).collect().row(0)[2:], strict=True))
    assert pcf.measure(BINARY, Y, scores, weight=weight) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("weight", [None, W])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_every_multiclass_rate_is_the_evaluation_s(with_no_plan, average, weight):
    ev = pcf.multiclass(
        {"y": TRUE, "p": GIVEN, "w": W}, truth="y", pred="p", weight=None if weight is None else "w"
    )
    values = ev.metrics(RATES, average=average).collect().fill_null(math.nan).row(0)[2:]
    found = pcf.measure(RATES, TRUE, GIVEN, average=average, weight=weight)
    assert list(found.values()) == pytest.approx(values, rel=1e-9, nan_ok=True)
    assert found["f1"] == pytest.approx(
        sk.f1_score(TRUE, GIVEN, average=average, sample_weight=weight)
    )


def test_blocks_add_up_and_a_late_third_label_is_seen():
    y, p = np.tile(Y, 1_000).astype("int8"), np.tile(P, 1_000).astype("int8")
    assert pcf.measure(["tp", "tn"], y, p) == {"tp": (y & p).sum(), "tn": (y + p == 0).sum()}
    p[-1] = 2
    with pytest.raises(pcf.DataError, match="0, 1, 2"):
        pcf.measure("f1", y, p)


def test_undefined_is_nan():
    assert math.isnan(pcf.measure("precision", [1, 0], [0, 0]))
    assert math.isnan(pcf.measure("roc_auc", [1, 1], [0.2, 0.4]))
    assert math.isnan(pcf.measure("recall", [], []))
    assert pcf.measure("precision", [1, 0], [0, 0], zero_division=1) == 1


@pytest.mark.parametrize(
    ("name", "y", "p", "options"),
    [
        ("f1", [1, 0, None], [1, 0, 1], {}),
        ("f1", [1, 0, 1], [1, 0, math.nan], {}),
        ("accuracy", ["a", "b", math.nan], ["a", "b", "a"], {}),
        ("accuracy", pd.Series(["a", "b", None], dtype="string"), ["a", "b", "a"], {}),
        ("accuracy", pl.Series([1, 2, None]), [1, 2, 2], {}),
        ("f1", pd.Series([True, False, None], dtype="boolean"), [1, 0, 1], {}),
        ("roc_auc", [1, 0, 1], [0.9, 0.1, math.nan], {}),
        ("f1", [1, 0, 1], [1, 0, 1], {"weight": [1, 1, math.nan]}),
    ],
)
def test_a_missing_value_is_an_error(name, y, p, options):
    with pytest.raises(pcf.DataError, match="missing value"):
        pcf.measure(name, y, p, **options)


@pytest.mark.parametrize(
    ("name", "y", "p", "options", "message"),
    [
        ("f1", [1, 2], [1, 2], {}, "positive="),
        ("f1", [0, 1, 2], [0, 1, 2], {}, "average="),
        ("f1", [0, 1], [0.2, 0.9], {}, "fractions"),
        ("accuracy", [0, 1], [0.2, 0.9], {}, "fractions"),
        ("f1", [0, 1], [0, 1, 1], {}, "one entry for each row"),
        ("accuracy", ["a", "b"], ["A", "b"], {}, "case or spaces"),
        ("accuracy", [0, 1], ["0", "1"], {}, "cannot be compared"),
        ("accuracy", [1, 2], [3, 4], {}, "no label in common"),
        ("f1", ["a", "b"], ["a", "b"], {"positive": "c"}, "not 'c'"),
        ("f1", [0, 1], [0, 2], {"labels": [0, 1]}, "does not name"),
        ("log_loss", [0, 1], [-1.0, 2.0], {}, "probabilities"),
        ("f1", [0, 1], [0, 1], {"weight": [1, -1]}, "not negative"),
        ("f1", [0, 1], [0, 1], {"average": "macro", "positive": 1}, "for two classes"),
    ],
)
def test_mistakes_get_the_evaluations_messages(name, y, p, options, message):
    with pytest.raises(pcf.PolconfError, match=message):
        pcf.measure(name, y, p, **options)


X, CLASS = make_classification(200, 6, n_informative=4, n_classes=3, random_state=0)


@pytest.mark.parametrize(
    ("ours", "theirs", "model"),
    [
        ("average_precision", "average_precision", LogisticRegression()),
        ("log_loss", "neg_log_loss", LogisticRegression()),
        ("roc_auc", "roc_auc", RidgeClassifier()),
        ("f1", "f1", RidgeClassifier()),
    ],
)
def test_a_scorer_gives_scikit_learn_s_score_and_sign(ours, theirs, model):
    found = cross_validate(
        model, X, CLASS == 0, cv=2, scoring={"ours": pcf.scorer(ours), "theirs": theirs}
    )
    assert found["test_ours"] == pytest.approx(found["test_theirs"])


def test_the_positive_class_need_not_be_the_last():
    y = np.where(CLASS == 0, "fraud", "honest")
    for model in (LogisticRegression().fit(X, y), RidgeClassifier().fit(X, y)):
        expected = sk.average_precision_score(y == "fraud", -model.decision_function(X))
        assert pcf.scorer("average_precision", positive="fraud")(model, X, y) == pytest.approx(
            expected
        )


def test_a_search_in_other_processes_with_weights_and_a_rate_of_one_s_own():
    pcf.rate("misses", "fn / (tp + fn)", better="lower")
    scoring = {"ours": pcf.scorer("misses"), "theirs": "recall"}
    search = GridSearchCV(
        LogisticRegression(), {"C": [1e-3, 1]}, scoring=scoring, refit="ours", cv=2, n_jobs=2
    )
    found = search.fit(X, CLASS == 0, sample_weight=W[:200]).cv_results_
    assert found["mean_test_ours"] == pytest.approx(found["mean_test_theirs"] - 1)
    assert search.best_params_ == {"C": 1}


def test_a_scorer_needs_a_direction():
    with pytest.raises(pcf.UsageError, match="Neither direction"):
        pcf.scorer("selection_rate")


def test_a_score_for_each_class_agrees_with_scikit_learn():
    rng = np.random.default_rng(5)
    y, scores = rng.choice(["a", "b", "c"], 90), rng.dirichlet([1, 1, 1], 90)
    found = pcf.measure(["roc_auc", "log_loss", "accuracy"], y, scores, labels=["a", "b", "c"])
    assert found == pytest.approx(
        {
            "roc_auc": sk.roc_auc_score(y, scores, multi_class="ovr"),
            "log_loss": sk.log_loss(y, scores),
            "accuracy": sk.accuracy_score(y, np.array(["a", "b", "c"])[scores.argmax(1)]),
        }
    )


def test_indicator_matrices_agree_with_scikit_learn():
    rng = np.random.default_rng(6)
    y, scores = rng.integers(0, 2, (60, 4)), rng.random((60, 4))
    pred = (scores >= 0.5).astype(int)
    assert pcf.measure("f1", y, pred, average="micro") == pytest.approx(
        sk.f1_score(y, pred, average="micro")
    )
    assert pcf.measure("average_precision", y, scores) == pytest.approx(
        sk.average_precision_score(y, scores)
    )


def test_a_scorer_of_several_classes_agrees_with_scikit_learn():
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(90, 2)), rng.choice(["a", "b", "c"], 90)
    model = LogisticRegression().fit(x, y)
    for ours, theirs in {"roc_auc": "roc_auc_ovr", "log_loss": "neg_log_loss"}.items():
        assert pcf.scorer(ours)(model, x, y) == pytest.approx(sk.get_scorer(theirs)(model, x, y))
