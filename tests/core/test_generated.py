"""Generated tables against the definitions, and against scikit-learn and SciPy."""

import warnings
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import polconf as pcf
from tests.core import oracle, stress
from tests.core.expressions import WithExpressions
from tests.core.tables import binary_table, multiclass_table
from tests.core.values import near
from tests.runners import EmittedSql, Local

randoms = st.randoms(use_true_random=True)


@pytest.fixture(scope="module", params=["polars", "duckdb", "sql"])
def local(request):
    if request.param == "sql":
        return EmittedSql()
    return WithExpressions(Local("polars")) if request.param == "polars" else Local("duckdb")


@pytest.mark.parametrize("seed", range(6))
def test_a_few_tables_on_every_engine(run, seed):
    task, table, options, expected = stress.case(seed)
    found = getattr(run, task)(table.frame, **table.options).metrics(**options)
    assert found.rows() == near(expected, 1e-9)


def test_a_slice_of_the_long_run():
    assert list(stress.disagreements(range(100, 130), together=10)) == []


@pytest.mark.parametrize("form", [form for form in stress.FORMS if form != "plain"])
@pytest.mark.parametrize("sizes", [nullcontext, stress.lowered_sizes])
def test_a_slice_of_each_other_form(form, sizes):
    with sizes():
        assert list(stress.disagreements(range(3), together=6, form=form)) == []


@given(seed=st.integers(0, 2**32))
def test_every_interface_agrees_with_the_definitions(local, seed):
    task, table, options, expected = stress.case(seed)
    found = getattr(local, task)(table.frame, **table.options).metrics(**options)
    assert found.rows() == near(expected, 1e-9)


def used_rows(table):
    """As scikit-learn must have it, the table keeps only the rows that have every column."""
    table.by = None
    named = [table.options.get(role) for role in ("pred", "score")]
    named += table.options.get("scores", {}).values()
    for column in (table.frame[name] for name in named if name):
        kept = table.frame[column.name]
        kept = kept.fill_nan(None) if kept.dtype.is_float() else kept
        table.frame = table.frame.filter(kept.is_not_null())
    ((*_, rows),) = oracle.segments(table)
    return rows


@given(random=randoms)
def test_binary_agrees_with_scikit_learn(local, random):
    table = binary_table(random)
    rows = used_rows(table)
    while len({row.truth for row in rows}) < 2 or "higher_is" in table.options:
        rows = used_rows(table := binary_table(random))
    is_probability = "brier" in oracle.binary(table, rows)
    y, yhat = (
        [getattr(row, role) == table.labels[1] for row in rows] for role in ("truth", "pred")
    )
    scores, weights = [row.score for row in rows], {"sample_weight": [row.mass for row in rows]}
    ranks = stats.rankdata(scores)  # scikit-learn refuses infinite scores
    expected = {
        "accuracy": sk.accuracy_score(y, yhat, **weights),
        "recall": sk.recall_score(y, yhat, **weights),
        "fbeta(2)": sk.fbeta_score(y, yhat, beta=2, **weights),
        "jaccard": sk.jaccard_score(y, yhat, **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(y, yhat, **weights),
        "kappa": sk.cohen_kappa_score(y, yhat, **weights),
        "roc_auc": sk.roc_auc_score(y, ranks, **weights),
        "partial_auc(0.4)": sk.roc_auc_score(y, ranks, max_fpr=0.4, **weights),
        "average_precision": sk.average_precision_score(y, ranks, **weights),
    }
    if is_probability:
        expected["log_loss"] = sk.log_loss(y, scores, **weights)
        expected["brier"] = sk.brier_score_loss(y, scores, **weights)
    if not {"weight", "count"} & set(table.options):
        expected["ks"] = float(stats.ks_2samp(ranks[y], ranks[~np.array(y)], method="exact")[0])
    evaluation = local.binary(table.frame, **table.options)
    assert evaluation.metrics(list(expected)).row(0)[2:] == near(tuple(expected.values()), 1e-9)
    fpr, tpr, _ = sk.roc_curve(y, ranks, drop_intermediate=False, **weights)
    np.testing.assert_allclose(evaluation.curve().select("fpr", "tpr"), np.c_[fpr, tpr], atol=1e-9)


@given(random=randoms, average=st.sampled_from(["macro", "micro", "weighted"]))
def test_multiclass_agrees_with_scikit_learn(local, random, average):
    table = multiclass_table(random)
    rows = used_rows(table)
    while len({row.truth for row in rows}) < 2:
        rows = used_rows(table := multiclass_table(random))
    oracle.multiclass(table, rows, "macro")
    y, yhat = (
        [table.labels.index(getattr(row, role)) for row in rows] for role in ("truth", "pred")
    )
    weights = {"sample_weight": [row.mass for row in rows]}
    averaged = {"average": average, "zero_division": 0} | weights
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "precision": sk.precision_score(y, yhat, **averaged),
            "recall": sk.recall_score(y, yhat, **averaged),
            "f1": sk.f1_score(y, yhat, **averaged),
            "jaccard": sk.jaccard_score(y, yhat, **averaged),
            "balanced_accuracy": sk.balanced_accuracy_score(y, yhat, **weights),
            "mcc": sk.matthews_corrcoef(y, yhat, **weights),
            "kappa(quadratic)": sk.cohen_kappa_score(
                y, yhat, labels=range(4), weights="quadratic", **weights
            ),
        }
    evaluation = local.multiclass(table.frame, **table.options)
    found = evaluation.metrics(list(expected), average=average, zero_division=0)
    assert found.row(0)[2:] == near(tuple(expected.values()), 1e-7)
    matrix = sk.confusion_matrix(y, yhat, labels=range(4), **weights)
    np.testing.assert_allclose(evaluation.matrix()[:, 1:], matrix)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_digits_agree_with_scikit_learn(local, digits, average):
    frame, scores = pl.read_parquet(digits), {digit: f"score_{digit}" for digit in range(10)}
    y, p = frame["digit"].to_numpy(), frame.select(*scores.values()).to_numpy().astype(float)
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "roc_auc": sk.roc_auc_score(np.eye(10)[y], p, average=average),
            "average_precision": sk.average_precision_score(np.eye(10)[y], p, average=average),
            "roc_auc_ovo": sk.roc_auc_score(y, p, multi_class="ovo"),
            "log_loss": sk.log_loss(y, p),
            "brier": sk.brier_score_loss(y, p),
            "top_k_accuracy(3)": sk.top_k_accuracy_score(y, p, k=3),
        }
    evaluation = local.multiclass(frame, truth="digit", scores=scores)
    found = evaluation.metrics(list(expected), average=average)
    assert found.row(0)[2:] == near(tuple(expected.values()), 1e-9)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_agrees_with_scikit_learn(engine, strategy):
    random = np.random.default_rng(0)
    p = random.random(500)
    y = random.random(500) < p
    table = pcf.binary({"y": y, "p": p}, truth="y", score="p", engine=engine).calibration(
        10, strategy
    )
    expected = calibration_curve(y, p, n_bins=10, strategy=strategy)
    np.testing.assert_allclose(
        table.collect().select("event_rate", "mean_score"), np.transpose(expected)
    )
