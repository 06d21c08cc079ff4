"""Nested fields and Polars expressions, wherever a column is named."""

import pickle

import duckdb
import polars as pl
import pytest

import polconf as pcf
from polconf.sources.databases.sql_types import polars_type
from tests.sources.test_options import SOURCES

ROWS = pl.DataFrame(
    {
        "late": [0, 45, 90, 0, 60],
        "out": [
            {"s": 0.1, "m": {"the g": "a", "tags": ["x"]}},
            {"s": 0.4, "m": {"the g": "a", "tags": []}},
            {"s": 0.8, "m": {"the g": "b", "tags": ["x"]}},
            {"s": 0.6, "m": {"the g": "b", "tags": ["y"]}},
            None,
        ],
        "y": [0, 1, 1, 0, 1],
        "s": [0.1, 0.4, 0.8, 0.6, None],
    }
)
NESTED = {"truth": "y", "score": "out.s"}
EXPECTED = [("a", 2, 0, 0.0, 1.0), ("b", 2, 0, 1.0, 1.0), (None, 0, 1, None, None)]


def metrics(source, by="out.m.the g", **options):
    return pcf.binary(source, **NESTED | options).metrics(["recall", "roc_auc"], by=by)


@pytest.mark.parametrize("kind", [kind for kind in SOURCES if kind != "CSV"])
def test_nested_fields(tmp_path, engine, kind):
    source = SOURCES[kind](ROWS, tmp_path)
    query = metrics(source, engine=engine)
    assert query.collect().rows() == EXPECTED
    assert query.schema.names()[0] == "out.m.the g"
    with duckdb.connect() as connection:
        for name in ("predictions", "rows"):
            connection.register(name, ROWS.to_arrow())
        assert connection.sql(query.sql(checks=False)).fetchall() == EXPECTED
    tags = pcf.multilabel(source, truth="out.m.tags", pred="out.m.tags", engine=engine)
    assert tags.sizes().collect()["n"][0] == 4
    with pytest.raises(pcf.UsageError, match=r"no column 'out\.t'"):
        metrics(source, score="out.t")


def test_nested_fields_of_a_relation():
    assert metrics(duckdb.from_arrow(ROWS.to_arrow())).collect().rows() == EXPECTED


@pytest.mark.parametrize("kind", ["frame", "Parquet", "JSON"])
def test_a_column_of_that_name_wins(tmp_path, engine, kind):
    source = SOURCES[kind](ROWS.with_columns(pl.lit(0.9).alias("out.s")), tmp_path)
    assert metrics(source, None, engine=engine).collect().rows() == [(5, 0, 1.0, 0.5)]


def test_an_object_in_json_offers_its_fields(tmp_path):
    with pytest.raises(pcf.UsageError, match=r"Name one of 'out\.s'"):
        metrics(SOURCES["JSON"](ROWS, tmp_path), score="out")


@pytest.mark.parametrize("kind", [kind for kind in SOURCES if kind != "table"])
def test_expressions(tmp_path, engine, kind):
    source = SOURCES[kind](ROWS.drop("out"), tmp_path)
    late, score = pl.col("late"), pl.col("s")
    evaluation = pcf.binary(source, truth=late > 30, score=score / score.max(), engine=engine)
    query = evaluation.metrics("recall", by=[(late > 50).alias("very"), "late"])
    assert query.collect()["very", "late", "recall"].rows() == [
        (False, 0, None),
        (False, 45, 1),
        (True, 60, None),
        (True, 90, 1),
    ]
    assert pickle.loads(pickle.dumps(query)).collect().equals(query.collect())
    assert evaluation.sizes(by=pcf.bins(late / 30, [1])).collect()["n"].to_list() == [2, 2]
    assert evaluation.check("accuracy >= 0.9", by=late > 50, min_n=1).status == "fail"
    assert evaluation.compare(score=1 - score).collect()["n"][0] == 4
    assert evaluation.drift(source).collect().height == 1
    assert "missing_score" in evaluation.audit().collect()["finding"]
    with pytest.raises(pcf.UsageError, match="'very' is a Polars expression"):
        query.sql()


@pytest.mark.parametrize(
    "score", [pl.col("s").mean(), pl.col("s").drop_nulls(), pl.all(), pl.lit(0.5)], ids=str
)
def test_an_expression_must_give_one_value_for_each_row(score):
    with pytest.raises(pcf.UsageError, match="one value for each row"):
        pcf.binary(ROWS, truth="y", score=score)


def test_a_database_runs_no_expression(tmp_path):
    with pytest.raises(pcf.UsageError, match=r"pcf\.select"):
        metrics(SOURCES["table"](ROWS, tmp_path), score=1 - pl.col("s"))


@pytest.mark.on("spark", "clickhouse")
def test_nested_fields_in_a_warehouse(warehouse):
    rows = pl.DataFrame({"y": [1, 1], "out": [{"s": s, "m": {"G": "a"}} for s in (0.1, 0.9)]})
    found = warehouse.binary(rows, **NESTED).metrics("recall", by="out.m.G")
    assert found.rows() == [("a", 2, 0, 0.5)]


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("spark", "struct<s:double,m:struct<the G:string,k:map<int,int>>>"),
        ("trino", 'row(s double, m row("the G" varchar(3), k map(integer, integer)))'),
        ("clickhouse", "Tuple(\n  s Nullable(Float64),\n  m Tuple(`the G` String, k Map(a, b)))"),
    ],
)
def test_the_fields_of_a_database_type(dialect, name):
    inner = pl.Struct({"the G": pl.String, "k": pl.Struct({})})
    assert polars_type(dialect, name) == pl.Struct({"s": pl.Float64, "m": inner})
