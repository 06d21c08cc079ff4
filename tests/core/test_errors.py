"""The mistakes that a model was surest of."""

import polars as pl
import pytest

import polconf as pcf
from tests.core.values import near

ROWS = {
    "id": [1, 2, 3, 4, 5, 6, 7],
    "g": [*"aaabbbb"],
    "y": ["no", "yes", "yes", "no", "yes", None, "no"],
    "s": [0.8, 0.05, 0.9, 0.6, 0.4, 0.99, None],
}
ROLES = {"truth": "y", "score": "s", "positive": "yes"}


def test_both_kinds_of_mistake_by_the_probability_of_the_prediction(run):
    found = run.binary(ROWS, **ROLES).errors(3, columns="id")
    assert found.rows() == near(
        [(2, "yes", "no", 0.05, 0.95), (1, "no", "yes", 0.8, 0.8), (4, "no", "yes", 0.6, 0.6)]
    )


def test_each_segment_has_its_own_and_row_order_changes_nothing(run):
    for frame in (pl.DataFrame(ROWS), pl.DataFrame(ROWS).reverse()):
        found = run.binary(frame, **ROLES).errors(1, by="g", columns=["id"])
        assert found.select("g", "id").rows() == [("a", 2), ("b", 4)]


def test_points_are_surer_further_from_the_threshold(engine):
    rows = {"y": [1, 0, 1], "s": [700, 450, 500]}
    ev = pcf.binary(rows, truth="y", score="s", higher_is="negative", threshold=600, engine=engine)
    assert ev.errors().collect().rows() == [(0, 1, 450, 150), (1, 0, 700, 100)]


def test_several_classes(run):
    rows = {"y": ["a", "b", "b"], "a": [0.3, 0.9, 0.2], "b": [0.7, 0.1, 0.8]}
    found = run.multiclass(rows, truth="y", scores={"a": "a", "b": "b"}).errors()
    assert found.rows() == near([("b", "a", 0.9), ("a", "b", 0.7)])


def test_bad_labels_and_no_scores_are_errors(run):
    ev = run.binary({"y": [0, 1, 2], "s": [0.9, 0.9, 0.9]}, truth="y", score="s")
    run.assert_invalid(ev.errors, "confidence", "not 0 and 1")
    with pytest.raises(pcf.UsageError, match="needs scores"):
        pcf.binary(ROWS, truth="y", pred="y", positive="yes").errors()
