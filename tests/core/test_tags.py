"""A list column in `by`: a row counts in each of its tags, and once in a total."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import polconf as pcf

FEW = pl.DataFrame(
    {
        "y": [1, 1, 1, 1, 1, None],
        "p": [1, 0, 1, 0, 1, 1],
        "tags": [["a", "b"], ["a"], ["b", "b"], [], None, ["a", "b"]],
    }
)


def many():
    rng = np.random.default_rng(3)
    y = rng.random(400) < 0.4
    tags = [[tag for tag in "abc" if rng.random() < 0.5] for _ in y]
    return pl.DataFrame({"y": y, "s": (rng.random(400) * 0.7 + 0.3 * y).round(2), "tags": tags})


def test_a_row_counts_in_each_tag_and_once_in_the_total(run):
    found = run.binary(FEW, truth="y", pred="p").metrics("recall", by="tags", totals=True)
    assert found.select("tags", "scope", "n", "n_missing", "recall").rows() == [
        ("a", "segment", 2, 1, 0.5),
        ("b", "segment", 2, 1, 1.0),
        (None, "segment", 2, 0, 0.5),
        (None, "overall", 5, 1, 0.6),
    ]


@pytest.mark.parametrize("totals", [False, True])
def test_each_tag_agrees_with_scikit_learn_on_its_rows(run, totals):
    data = many()
    ev = run.binary(data, truth="y", score="s")
    found = ev.metrics(["recall", "roc_auc"], by="tags", totals=totals)
    parts = [data.filter(pl.col("tags").list.contains(tag)) for tag in "abc"]
    parts += [data.filter(pl.col("tags").list.len() == 0), *([data] if totals else [])]
    assert found["roc_auc"].to_list() == pytest.approx(
        [roc_auc_score(part["y"], part["s"]) for part in parts]
    )
    assert found["recall"].to_list() == pytest.approx(
        [recall_score(part["y"], part["s"] >= 0.5) for part in parts]
    )


def test_the_rest_of_a_tag_is_the_rows_without_it(run):
    data = many()
    names = ["recall", "roc_auc"]
    ev = run.binary(data, truth="y", score="s")
    found = ev.disparity(names, by="tags", against="rest").filter(tags="a")
    flagged = data.with_columns(a=pl.col("tags").list.contains("a"))
    two = pcf.binary(flagged, truth="y", score="s").disparity(names, by="a", reference=False)
    for column in ("reference_value", "difference_low", "p_value"):
        expected = two.collect().filter(a=True)[column].to_list()
        assert found[column].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_gate_judges_each_tag(engine):
    ev = pcf.binary(FEW, truth="y", pred="p", engine=engine)
    verdict = ev.check(["recall >= 0.9"], by="tags", min_n=1)
    assert verdict.table.select("tags", "status").rows() == [
        ("a", "fail"),
        ("b", "pass"),
        (None, "fail"),
    ]


def test_what_needs_each_row_once_refuses_tags():
    ev = pcf.binary(FEW, truth="y", pred="p")
    with pytest.raises(pcf.UsageError, match="one value of a feature"):
        ev.slices(["tags"])
    with pytest.raises(pcf.UsageError, match="would not add up"):
        ev.summary(by="tags")
