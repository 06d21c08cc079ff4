import pytest

import polconf as pcf
from tests.core.values import assert_rows

LABELLED = {"truth": "y", "pred": "p"}
EXAMPLE = {"y": [2, 0, 2, 2, 0, 1], "p": [0, 0, 2, 2, 0, 2]}
SCORED = {"truth": "y", "score": "s"}


def test_rows_of_the_matrix_are_the_truth(run):
    matrix = run.multiclass(EXAMPLE, **LABELLED, labels=[0, 1, 2]).matrix()
    assert matrix.columns == ["truth", "0", "1", "2"]
    assert matrix.rows() == [(0, 2, 0, 0), (1, 0, 0, 1), (2, 1, 0, 2)]


def test_a_matrix_without_labels_can_only_be_collected(engine):
    query = pcf.multiclass(EXAMPLE, **LABELLED, engine=engine).matrix()
    assert query.collect().rows() == [(0, 2, 0, 0), (1, 0, 0, 1), (2, 1, 0, 2)]
    for refused in (query.lazy, query.sql):
        with pytest.raises(pcf.UsageError, match="labels="):
            refused()


@pytest.mark.parametrize(
    ("normalize", "rows"),
    [
        ("truth", [(2, 2 / 3, 0, 1 / 3), (1, 1, 0, 0), (0, 0, 0, 1)]),
        ("pred", [(2, 2 / 3, None, 1 / 3), (1, 1 / 3, None, 0), (0, 0, None, 2 / 3)]),
        ("all", [(2, 2 / 6, 0, 1 / 6), (1, 1 / 6, 0, 0), (0, 0, 0, 2 / 6)]),
    ],
)
def test_normalised_matrix_in_the_order_of_labels(run, normalize, rows):
    ev = run.multiclass(EXAMPLE, **LABELLED, labels=[2, 1, 0])
    assert_rows(ev.matrix(normalize=normalize), rows)


def test_each_segment_gets_the_whole_matrix(run):
    data = {"y": [*"aab"], "p": [*"abb"], "g": ["x", "x", None], "w": [0.5, 2, 3]}
    matrix = run.multiclass(data, **LABELLED, labels=[*"ab"], weight="w").matrix(by="g")
    assert matrix.rows() == [
        ("x", "a", 0.5, 2),
        ("x", "b", 0, 0),
        (None, "a", 0, 0),
        (None, "b", 0, 3),
    ]


def test_confusion_lists_cells_and_missing_rows(run):
    data = {"y": ["a", "a", "a", None, "b"], "p": ["a", "b", "b", "a", None], "w": [1, 1, 2, 1, 1]}
    cells = run.multiclass(data, **LABELLED, weight="w").confusion(normalize="truth")
    assert cells.columns == ["truth", "pred", "count", "weight", "share"]
    assert cells.rows() == [
        ("a", "a", 1, 1, 0.25),
        ("a", "b", 2, 3, 0.75),
        ("b", None, 1, 1, None),
        (None, "a", 1, 1, None),
    ]


def test_top_confusions(run):
    data = {"y": [*"aaabbcca"], "p": [*"bbaaaabc"], "g": [1] * 7 + [2]}
    top = run.multiclass(data, **LABELLED).top_confusions(3, by="g")
    assert top.rows() == [(1, "a", "b", 2), (1, "b", "a", 2), (1, "c", "a", 1), (2, "a", "c", 1)]


def test_a_binary_matrix_does_not_shrink(run):
    matrix = run.binary({"y": [0] * 3, "p": [0] * 3}, **LABELLED).matrix()
    assert matrix.rows() == [(0, 3, 0), (1, 0, 0)]


# tn 1, fp 3, fn 4 and tp 2.
TEN = {"y": [0] * 4 + [1] * 6, "p": [0, 1, 1, 1, 0, 0, 0, 0, 1, 1]}
SHARES = {
    "truth": [(0, 1 / 4, 3 / 4), (1, 4 / 6, 2 / 6)],
    "pred": [(0, 1 / 5, 3 / 5), (1, 4 / 5, 2 / 5)],
    "all": [(0, 0.1, 0.3), (1, 0.4, 0.2)],
}


@pytest.mark.parametrize("normalize", SHARES)
def test_shares_of_a_binary_matrix(engine, normalize):
    ev = pcf.binary(TEN, **LABELLED, engine=engine)
    assert_rows(ev.matrix(normalize=normalize).collect(), SHARES[normalize])


def test_a_lazy_matrix_has_the_named_labels_in_their_order():
    data = {"y": ["a", "a", "a", "b", None], "p": ["a", "b", "b", "b", "a"]}
    matrix = pcf.multiclass(data, **LABELLED, labels=["c", "b", "a"]).matrix().lazy().collect()
    assert matrix.columns == ["truth", "c", "b", "a"]
    assert matrix.rows() == [("c", 0, 0, 0), ("b", 0, 1, 0), ("a", 0, 2, 1)]


def test_top_confusions_takes_any_k_from_one(engine):
    ev = pcf.binary(TEN, **LABELLED, engine=engine)
    assert ev.top_confusions(1).collect().rows() == [(1, 0, 4)]
    assert ev.top_confusions(1_000).collect().rows() == [(1, 0, 4), (0, 1, 3)]


def test_top_confusions_sees_a_fault_where_there_is_no_mistake(engine):
    ev = pcf.multiclass({"y": ["c"], "p": ["c"]}, **LABELLED, labels=["a", "b"], engine=engine)
    with pytest.raises(pcf.DataError, match="does not name"):
        ev.top_confusions().collect()


@pytest.mark.parametrize(
    ("truth", "cells"),
    [
        (["no", None], [("no", "no", 1), (None, "no", 1)]),
        (["yes", None], [("yes", "not yes", 1), (None, None, 1)]),
    ],
)
def test_an_unlabelled_row_is_predicted_only_a_label_that_was_seen(engine, truth, cells):
    ev = pcf.binary({"y": truth, "s": [0.1, 0.1]}, **SCORED, positive="yes", engine=engine)
    assert ev.confusion().collect().rows() == cells


def test_saved_counts_may_hold_the_stand_in_beside_the_negative_label(engine):
    data = {"y": ["yes", "no"], "p": ["not yes", "no"], "c": [2, 3]}
    ev = pcf.binary(data, **LABELLED, positive="yes", count="c", engine=engine)
    assert ev.metrics(["fn", "tn"]).collect().row(0) == (5, 0, 2, 3)


def test_a_matrix_is_limited_by_its_cells():
    ev = pcf.multiclass({"y": range(1_000), "g": [*range(40)] * 25}, truth="y", pred="y")
    with pytest.raises(pcf.UsageError, match=r"40,000,000 cells.*confusion"):
        ev.matrix(by="g").collect()


def test_a_fault_is_raised_though_there_is_no_mistake_to_list(engine):
    ev = pcf.binary({"y": [1, 0], "w": [1.0, -1.0]}, truth="y", pred="y", weight="w", engine=engine)
    with pytest.raises(pcf.DataError, match="weight column"):
        ev.top_confusions().collect()
