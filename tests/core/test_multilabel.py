import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polconf as pcf
from tests.core.values import assert_rows, near

LABELLED = {"truth": "y", "pred": "p"}
SETS = {
    "y": [["a", "b"], ["a"], [], ["c"], None, ["a", None]],
    "p": [["b", "a", "a"], ["b"], [], [], ["a"], ["a"]],
    "g": [1, 1, 2, 2, 3, 3],
}


def test_counts_of_each_label(run):
    table = run.multilabel(SETS, **LABELLED).per_class(["tp", "fp", "fn", "tn"])
    assert table.rows() == [("a", 2, 1, 0, 1, 2), ("b", 1, 1, 1, 0, 2), ("c", 1, 0, 0, 1, 3)]


def test_set_metrics_count_the_labels_of_the_whole_table(run):
    result = run.multilabel(SETS, **LABELLED).metrics(["hamming_loss", "subset_accuracy"], by="g")
    assert_rows(result, [(1, 2, 0, 2 / 6, 0.5), (2, 2, 0, 1 / 6, 0.5), (3, 0, 2, None, None)])


def test_indicator_vectors_are_a_fault(run):
    ev = run.multilabel({"y": [[0, 1]], "p": [[1, 0]]}, **LABELLED)
    run.assert_invalid(ev.metrics, "f1", "indicator vectors")


def test_a_label_outside_labels_is_a_fault(run):
    ev = run.multilabel(SETS, **LABELLED, labels=["a", "b"])
    run.assert_invalid(ev.metrics, "f1", "'c', which labels= does not name")


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_agrees_with_scikit_learn(engine, average):
    random = np.random.default_rng(0)
    y, p = random.random((2, 200, 5)) < 0.3
    w = random.uniform(0.1, 3, 200)
    lists = {n: [np.flatnonzero(row).tolist() for row in v] for n, v in (("y", y), ("p", p))}
    ev = pcf.multilabel(pl.DataFrame(lists | {"w": w}), **LABELLED, weight="w", engine=engine)
    expected = (
        *sk.precision_recall_fscore_support(y, p, average=average, sample_weight=w)[:3],
        sk.hamming_loss(y, p, sample_weight=w),
        sk.accuracy_score(y, p, sample_weight=w),
    )
    assert ev.metrics(average=average).collect().row(0)[2:] == near(expected)


def test_zero_division_fills_a_segment_of_empty_lists(run):
    ev = run.multilabel({"y": [[], ["a"]], "p": [[], ["a"]], "g": [1, 2]}, **LABELLED)
    assert ev.metrics("f1", by="g", zero_division=0)["f1"].to_list() == [0, 1]


def values(evaluation, names, **options):
    """The metrics of the only segment."""
    return evaluation.metrics(names, **options).collect().row(0)[2:]


def test_a_class_with_as_many_hits_as_false_alarms_is_not_ignored(engine):
    # Label a has tp, fp and fn of 1 but no tn, so only b, with fnr 1/2 and tnr 1, has the ratio.
    data = {"y": [["a", "b"], ["a", "b"], []], "p": [["a", "b"], [], ["a"]]}
    assert values(pcf.multilabel(data, **LABELLED, engine=engine), "lr_minus") == near((0.5,))


@pytest.mark.parametrize(
    ("truth", "pred", "name"),
    [(["a"], ["a"], "fpr"), (["a"], [], "precision"), ([], ["a"], "recall")],
)
def test_zero_division_fills_a_segment_of_one_row(engine, truth, pred, name):
    data = {"y": [truth, ["a"]], "p": [pred, ["a"]], "g": [1, 2], "w": [0.5, 1.0]}
    ev = pcf.multilabel(data, **LABELLED, weight="w", engine=engine)
    assert ev.metrics(name, by="g", average="micro", zero_division=1).collect()[name][0] == 1.0


def test_missing_rows_add_no_label_to_a_multilabel_task(engine):
    data = {"y": [["a"], ["b"], None], "p": [[], None, ["c"]]}
    ev = pcf.multilabel(data, **LABELLED, engine=engine)
    assert ev.metrics("hamming_loss").collect().row(0) == (1, 2, 1.0)


def test_a_class_that_is_only_in_other_segments_is_in_no_average(engine):
    # In the first segment a has an fpr of 1 and b of 0.
    data = {"y": [["a"], ["b"], ["c"], None], "p": [["a"], ["a"], ["c"], []], "g": [1, 1, 2, 1]}
    result = pcf.multilabel(data, **LABELLED, engine=engine).metrics("fpr", by="g").collect()
    assert result["fpr"].to_list() == [0.5, None]


def test_a_class_that_is_only_predicted_wrongly_is_not_ignored(engine):
    # Label a has fp 2 and fn 1, and neither tp nor tn; b has fnr 1/2 and tnr 1.
    data = {"y": [["a", "b"], ["b"], []], "p": [["b"], ["a"], ["a"]]}
    assert values(pcf.multilabel(data, **LABELLED, engine=engine), "lr_minus") == near((0.5,))


@pytest.mark.parametrize(("truth", "pred"), [([0, 1], [1]), ([1], [0, 1])])
def test_one_long_list_of_zeros_and_ones_looks_like_indicators(engine, truth, pred):
    ev = pcf.multilabel({"y": [truth], "p": [pred]}, **LABELLED, engine=engine)
    with pytest.raises(pcf.DataError, match="indicator vectors"):
        ev.metrics().collect()


@pytest.mark.parametrize(("truth", "pred"), [([0], [1]), ([0, 2], [0])])
def test_other_lists_of_small_integers_are_labels(engine, truth, pred):
    ev = pcf.multilabel({"y": [truth], "p": [pred]}, **LABELLED, engine=engine)
    assert ev.metrics("subset_accuracy").collect().row(0) == (1, 0, 0.0)


def test_the_labels_of_a_half_missing_row_are_no_classes(engine):
    data = {"y": [["a"], ["b"], None], "p": [["a"], None, ["c"]]}
    found = pcf.multilabel(data, truth="y", pred="p", engine=engine).per_class("tp").collect()
    assert found.rows() == [("a", 1, 1)]
