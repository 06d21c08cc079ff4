"""Each metric uses the rows that have what it needs, and the others are accounted for."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polconf as pcf
from tests.core.values import near

# Group a is approved 80% of the time and b 40%, and only the approved have an outcome.
LOANS = {
    "g": [*"aaaaabbbbb"],
    "p": [1, 1, 1, 1, 0, 1, 1, 0, 0, 0],
    "y": [1, 1, 0, 1, None, 1, 0, None, None, None],
}
GAPS = {
    "y": [1, 0, 1, None, 1, 0, None, 1],
    "p": [1, 0, 0, 1, None, 1, None, 1],
    "s": [0.9, 0.1, None, 0.8, 0.7, 0.6, None, 0.4],
    "w": [1.0, 2.0, 1.0, 3.0, 1.0, 1.0, 1.0, None],
}


def gappy(seed, rows=300, classes=3):
    random = np.random.default_rng(seed)
    y = random.integers(0, classes, rows)
    p = np.where(random.random(rows) < 0.6, y, random.integers(0, classes, rows))
    frame = pl.DataFrame({"y": y, "p": p, "s": random.random(rows), "w": random.random(rows) + 0.5})
    holes = {name: pl.Series(random.random(rows) < 0.2) for name in "yps"}
    return frame.with_columns(pl.when(~hole).then(name).alias(name) for name, hole in holes.items())


def test_the_selection_rate_counts_unlabelled_rows(run):
    found = run.binary(LOANS, truth="y", pred="p").metrics(["selection_rate", "precision"], by="g")
    assert found.rows() == near([("a", 4, 1, 0.8, 0.75), ("b", 2, 3, 0.4, 0.5)])


def test_demographic_parity_needs_no_truth(run):
    for truth in ("y", None):
        ev = run.binary(LOANS, truth=truth, pred="p")
        assert ev.fairness(by="g")["demographic_parity_ratio"].item() == near(0.5)
        found = ev.disparity("selection_rate", by="g", against="best")
        assert found.select("n", "ratio").rows() == near([(5, 1.0), (5, 0.5)])
    assert ev.fairness(by="g")["equal_opportunity_difference"].item() is None


def test_a_null_score_moves_no_rate_of_the_prediction(run):
    rows = {"y": [1, 0, 1], "p": [1, 0, 0], "s": [0.9, 0.1, None]}
    ev = run.binary(rows, truth="y", pred="p", score="s")
    assert ev.metrics(["accuracy"]).row(0) == near((3, 0, 2 / 3))
    assert ev.metrics(["accuracy", "roc_auc"]).row(0) == near((2, 1, 2 / 3, 1.0))
    assert ev.matrix().rows() == [(0, 1, 0), (1, 1, 1)]


def test_each_metric_by_hand(run):
    ev = run.binary(GAPS, truth="y", pred="p", score="s", weight="w")
    found = ev.metrics(["accuracy", "selection_rate", "prevalence", "roc_auc", "brier"])
    assert found.row(0) == near((3, 5, 3 / 5, 5 / 8, 3 / 6, 1.0, 0.48 / 5))


def test_sizes_give_each_row_one_reason(run):
    ev = run.binary(GAPS, truth="y", pred="p", score="s", weight="w")
    assert ev.sizes().row(0, named=True) == {
        "n": 3,
        "n_missing": 5,
        "n_missing_truth": 1,
        "n_missing_pred": 2,
        "n_missing_score": 1,
        "n_missing_weight": 1,
    }
    assert ev.sizes("selection_rate").row(0) == (5, 3, 0, 2, 0, 1)
    assert run.binary(GAPS, score="s").sizes().row(0) == (6, 2, 0, 0, 2, 0)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("method", ["metrics", "per_class"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_metric_is_the_same_alone_and_among_others(engine, task, method, weight):
    frame = gappy(0, classes=2 if task == "binary" else 4)
    names, roles = ["recall", "f1", "selection_rate", "prevalence"], {"truth": "y", "pred": "p"}
    if task == "binary":
        names, roles = [*names, "roc_auc"], roles | {"score": "s"}
    else:
        # A class between the others, which only an unlabelled row is given.
        stray = pl.DataFrame({"p": [3], "w": [1.0]})
        frame = pl.concat([frame.with_columns(pl.col("y", "p") * 2), stray], how="diagonal")
        if method == "metrics":
            names += ["kappa(quadratic)" if task == "multiclass" else "hamming_loss"]
    if task == "multilabel":
        frame = frame.with_columns(
            pl.when(pl.col(c).is_not_null()).then(pl.concat_list(c)).alias(c) for c in "yp"
        )
    ask = getattr(getattr(pcf, task)(frame, **roles, weight=weight, engine=engine), method)
    options = {"ci": 0.9, "resamples": 100}
    together = ask(names, **options).collect()
    for name in names:
        alone = ask([name], **options).collect()
        shared = (
            together.filter(pl.col("label").is_in(alone["label"].implode()))
            if "label" in alone
            else together
        )
        assert alone[:, -3:].rows() == near(shared.select(alone.columns[-3:]).rows(), 1e-9), name


def test_several_classes_select_among_all_answered_rows(run):
    rows = {"y": ["a", None, None, "b", "b"], "p": ["a", "b", "c", None, "b"]}
    found = run.multiclass(rows, truth="y", pred="p").per_class(
        ["selection_rate", "prevalence", "recall"]
    )
    assert found.rows() == near(
        [("a", 1, 1 / 4, 1 / 3, 1.0), ("b", 1, 2 / 4, 2 / 3, 1.0), ("c", 0, 1 / 4, 0.0, None)]
    )
    unlabelled = run.multiclass(rows, pred="p").per_class("selection_rate")
    assert unlabelled["selection_rate"].to_list() == near([1 / 4, 2 / 4, 1 / 4])


def test_abstaining_counts_as_a_mistake_on_request(run):
    rows = {"y": [1, 0] * 50, "p": [1, 0] * 25 + [None] * 50}
    assert run.binary(rows, truth="y", pred="p").metrics(["accuracy"]).row(0) == (50, 50, 1.0)
    ev = run.binary(rows, truth="y", pred="p", missing_pred="wrong")
    assert ev.metrics(["accuracy", "fp", "fn"]).row(0) == (100, 0, 0.5, 25, 25)
    assert ev.confusion()["count"].to_list() == [25] * 4


def test_a_missing_score_is_a_mistake_at_every_threshold(run):
    ev = run.binary(GAPS, truth="y", score="s", missing_pred="wrong")
    names = ["recall", "fpr", "selection_rate", "prevalence"]
    assert ev.metrics(names).row(0)[2:] == near((2 / 4, 1 / 2, 4 / 7, 4 / 6))
    assert ev.at_thresholds([0.5], names).row(0)[1:] == near((2 / 4, 1 / 2, 4 / 7, 4 / 6))
    best = ev.best_threshold("recall")
    assert best.select("threshold", "tp", "fn", "recall").row(0) == near((0.4, 3, 1, 0.75))


@pytest.mark.parametrize("weight", [None, "w"])
def test_an_unanswered_row_is_a_miss_of_its_class(run, weight):
    frame = gappy(1)
    known = frame.drop_nulls("y")
    y, p, weights = known["y"], known["p"].fill_null(9), {"sample_weight": weight and known["w"]}
    averaged = {"labels": [0, 1, 2], "average": "macro"} | weights
    expected = {
        "accuracy": sk.accuracy_score(y, p, **weights),
        "recall": sk.recall_score(y, p, **averaged),
        "precision": sk.precision_score(y, p, **averaged),
        "f1": sk.f1_score(y, p, **averaged),
        "mcc": sk.matthews_corrcoef(y, p, **weights),
        "kappa": sk.cohen_kappa_score(y, p, **weights),
    }
    ev = run.multiclass(
        frame, truth="y", pred="p", labels=[0, 1, 2], weight=weight, missing_pred="wrong"
    )
    assert ev.metrics(list(expected)).row(0)[2:] == near(tuple(expected.values()), 1e-9)


def test_the_bootstrap_counts_unanswered_rows_too(engine):
    ev = pcf.multiclass(gappy(2, 3000), truth="y", pred="p", missing_pred="wrong", engine=engine)
    found = ev.metrics(["f1", "mcc"], ci=0.95, resamples=200).collect().row(0, named=True)
    for name in ("f1", "mcc"):
        assert 0.005 < found[name] - found[f"{name}_low"] < 0.04
        assert 0.005 < found[f"{name}_high"] - found[name] < 0.04


def test_an_unanswered_list_is_never_right(engine):
    rows = {"y": [["a"], [], ["a", "b"]], "p": [["a"], None, None]}
    ev = pcf.multilabel(rows, truth="y", pred="p", missing_pred="wrong", engine=engine)
    found = ev.metrics(["subset_accuracy", "recall"], average="micro").collect()
    assert found.row(0) == near((3, 0, 1 / 3, 1 / 3))


@pytest.mark.parametrize("truth", ["y", None])
def test_thresholds_select_among_all_scored_rows(run, truth):
    ev = run.binary(GAPS, truth=truth, score="s")
    assert ev.at_thresholds([0.5, 0.75], "selection_rate")["selection_rate"].to_list() == near(
        [4 / 6, 2 / 6]
    )
    best = ev.best_threshold("selection_rate", subject_to="selection_rate <= 0.4")
    assert best.select("threshold", "selection_rate").row(0) == near((0.8, 2 / 6))


def test_a_budget_of_flags_holds_for_unlabelled_rows_too(run):
    best = run.binary(GAPS, truth="y", score="s").best_threshold(
        "recall", subject_to="selection_rate <= 0.5"
    )
    assert best.row(0) == near((0.7, 2, 0, 1, 2, 2 / 3, 0.5))


def test_what_needs_the_truth_asks_for_it():
    ev = pcf.binary(GAPS, score="s")
    for ask in (ev.metrics, ev.curve, ev.matrix, ev.gains, lambda: ev.best_threshold("f1")):
        with pytest.raises(pcf.UsageError, match=r"true labels\. Give truth="):
            ask()
