from datetime import date
from math import nan

import polars as pl
import pytest

import polconf as pcf
from polconf.sources.base import FEW_ROWS
from tests.core.values import assert_rows

LABELLED = {"truth": "y", "pred": "p"}


def test_a_segment_whose_rows_are_all_missing_still_appears(run):
    data = {"y": [1, 0, None, 1], "s": [0.9, 0.1, 0.5, None], "g": [*"aabb"]}
    ev = run.binary(data, truth="y", score="s")
    assert ev.metrics(["tp", "recall", "roc_auc"], by="g").rows() == [
        ("a", 2, 0, 1, 1, 1),
        ("b", 0, 2, 0, None, None),
    ]


def test_totals_cannot_be_mistaken_for_a_null_segment(run):
    data = {
        "y": [1, 0, 1, 0],
        "s": [0.9, 0.6, 0.4, 0.1],
        "g": ["a", "a", None, None],
        "h": [1, 2] * 2,
    }
    ev = run.binary(data, truth="y", score="s")
    assert ev.metrics("roc_auc", by="g", totals=True).rows() == [
        ("a", "segment", 2, 0, 1),
        (None, "segment", 2, 0, 1),
        (None, "overall", 4, 0, 0.75),
    ]
    both = ev.metrics("tp", by=["g", "h"], totals=True).drop("n_missing")
    assert both.rows()[4:] == [
        ("a", None, "by g", 2, 1),
        (None, None, "by g", 2, 0),
        (None, 1, "by h", 2, 1),
        (None, 2, "by h", 2, 0),
        (None, None, "overall", 4, 1),
    ]


def test_multiclass_totals(run):
    data = {"y": [0, 1, 2, 2], "p": [0, 1, 1, 2], "g": [1, 1, 2, 2]}
    result = run.multiclass(data, **LABELLED).metrics("recall", by="g", totals=True)
    assert_rows(
        result.select("scope", "recall"), [("segment", 1), ("segment", 0.5), ("overall", 5 / 6)]
    )


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["B", "Z", "a", "a ", "é", None]),
        pl.Series([-1, 2, 10, None]),
        pl.Series([False, True, None]),
        pl.Series([-0.5, 2.0, None]),
        pl.Series([date(1999, 12, 31), date(2000, 1, 1), None]),
        pl.Series(["01", "1", None], dtype=pl.Categorical),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_segments_are_sorted_with_nulls_last(run, keys):
    data = pl.DataFrame({"g": keys.reverse()}).with_columns(y=1, p=1)
    assert run.binary(data, **LABELLED).sizes(by="g")["g"].to_list() == keys.to_list()


def test_an_enum_keeps_its_order(engine):
    sizes = pl.Series(["low", "high", "mid"], dtype=pl.Enum(["low", "mid", "high"]))
    data = pl.DataFrame({"g": sizes}).with_columns(y=1, p=1)
    result = pcf.binary(data, **LABELLED, engine=engine).sizes(by="g").collect()
    assert result["g"].to_list() == ["low", "mid", "high"]
    assert result["g"].dtype == sizes.dtype


def test_a_nan_key_is_one_segment(engine):
    data = {"g": pl.Series([nan, None, 1.0, nan, 0.0, -0.0]), "y": [1] * 6, "p": [1] * 6}
    result = pcf.binary(data, **LABELLED, engine=engine).sizes(by="g").collect()
    assert str(result.select("g", "n").rows()) == "[(0.0, 2), (1.0, 1), (nan, 2), (None, 1)]"


@pytest.mark.parametrize("name", ["tp", "segment_1", "truth", "score", "select"])
def test_a_segment_may_have_a_name_that_polconf_uses(run, name):
    data = {"y": [1, 0, 1], "s": [0.9, 0.2, 0.1], name: [5, 5, 6]}
    result = run.binary(data, truth="y", score="s").metrics(["recall", "roc_auc"], by=name)
    assert result.columns[0] == name
    assert result.rows() == [(5, 2, 0, 1, 1), (6, 1, 0, 0, None)]


@pytest.mark.parametrize("name", ["*", "^y.*$", 'a"b', "a'b; --", "a.b", "{0} %s", "名\n前", " "])
def test_names_and_labels_are_never_syntax(engine, name):
    data = pl.DataFrame({name: [name, name, "x"], "y": [name, "x", "x"], "y2": [0, 0, 0]})
    result = pcf.binary(data, truth=name, pred="y", positive=name, engine=engine).metrics(
        "recall", by=name
    )
    assert set(result.collect().rows()) == {(name, 2, 0, 0.5), ("x", 1, 0, None)}
    assert data.select(pcf.recall(name, "y", positive=name)).item() == 0.5


@pytest.mark.parametrize("name", ["n", "recall"])
def test_a_segment_that_collides_with_a_result_is_refused(name):
    ev = pcf.binary({"y": [1], "p": [1], name: [1]}, **LABELLED)
    with pytest.raises(pcf.UsageError, match=f"two columns called '{name}'"):
        ev.metrics(by=name)


def test_a_row_for_each_id_and_threshold_or_class_is_refused(engine):
    ids = pl.int_range(50_000, eager=True)
    frame = pl.DataFrame({"id": ids, "y": ids % 2, "s": 0.0})
    scored = pcf.binary(frame, truth="y", score="s", engine=engine)
    labelled = pcf.multiclass(frame, truth="y", pred="y", labels=range(501), engine=engine)
    for query in (scored.at_thresholds([1] * 501, by="id"), labelled.per_class(by="id")):
        with pytest.raises(pcf.DataError, match=r"25050000 cells.*limit of 25,000,000.*an id"):
            query.collect()


def test_a_null_segment_is_a_segment(run):
    data = {"y": [1, 0, 1, 0, 1], "p": [1, 0, 1, 1, 0], "g": ["a", "a", "b", "b", None]}
    result = run.binary(data, **LABELLED).metrics("accuracy", by="g")
    assert result.select("g", "accuracy").rows() == [("a", 1), ("b", 0.5), (None, 0)]


@pytest.mark.parametrize(
    ("segments", "key"),
    [
        (50, pl.col("g")),
        (3_000, pl.col("g")),
        (3_000, pl.when(pl.col("g") > 0).then(pl.col("g") - 1_500).cast(pl.Int16)),
        (3_000, pl.col("g") * 1_000),
        (3_000, pl.col("g") + 2**62 - 3_000),
        (3_000, pl.col("g").cast(pl.UInt64) + 2**63),
    ],
    ids=["few", "many", "negative or null", "sparse", "large", "past Int64"],
)
def test_a_large_frame_is_counted_by_any_integers(segments, key):
    row = pl.int_range(FEW_ROWS + 1)
    y, p = (row.hash(seed) % 5 for seed in (1, 2))
    rows = pl.select(g=row % segments, y=pl.when(y < 4).then(y % 2), p=pl.when(p < 4).then(p / 3))
    rows = rows.with_columns(g=key)
    used = pl.col("y").is_not_null() & pl.col("p").is_not_null()
    hits = (pl.col("y") == 1) & (pl.col("p") >= 0.5)
    expected = rows.group_by("g").agg(n=used.sum(), n_missing=(~used).sum(), tp=hits.sum())
    found = pcf.binary(rows, truth="y", score="p").metrics("tp", by="g").collect()
    assert found.rows() == expected.sort("g", nulls_last=True).rows()
