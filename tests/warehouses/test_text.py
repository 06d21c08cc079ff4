"""Users' text stays text, and names follow each engine's rules."""

import polars as pl
import pytest

import polconf as pcf

ODD = [
    "it's",
    'say "hi"',
    "back`tick",
    "back\\slash\\",
    "\\' OR 1=1 --",
    "100% %s %% %(a)s",
    "{0} {{x}} {a:Int8}",
    "in ${spark.app.name}",
    "a; DROP TABLE t",
    "? :name $1 $$",
    "/* open",
    "two\nlines",
    "select",
    "Ünï 类别 🙂",
]


def test_labels_and_segments_come_back_unchanged(run):
    data = {"y": ODD, "p": ODD[1:] + ODD[:1], "g": ODD}
    evaluation = run.multiclass(data, truth="y", pred="p", labels=ODD)
    classes = evaluation.per_class(["tp", "fn"])
    assert classes.select("label", "fn").rows() == [(label, 1) for label in ODD]
    assert evaluation.confusion(by="g").select("g", "truth").rows() == [(g, g) for g in sorted(ODD)]


def test_column_names_come_back_unchanged(run):
    data = {"order": [1, 0], "FROM": [1, 1]} | {name: [i, i] for i, name in enumerate(ODD)}
    result = run.binary(data, truth="order", pred="FROM").metrics(["precision"], by=ODD)
    assert result.columns[: len(ODD)] == ODD
    assert result.rows() == [(*range(len(ODD)), 2, 0, 0.5)]


def test_emitted_sql_keeps_labels_as_values_and_as_names(warehouse):
    name, _ = warehouse.load(pl.DataFrame({"y": ODD, "p": ODD}))
    query = pcf.multiclass(pcf.table(name), truth="y", pred="p", labels=ODD).matrix()
    names, rows = warehouse.execute(query.sql(warehouse.dialect))
    assert names == ["truth", *ODD, "problem"]
    assert rows == [(truth, *(int(truth == pred) for pred in ODD), None) for truth in ODD]


def test_a_segment_may_share_a_name_with_a_step_of_the_query(warehouse):
    names = ["metrics", "cells", "t", "s"]
    table, _ = warehouse.load(pl.DataFrame({"y": [1, 0]} | dict.fromkeys(names, ("b", "a"))))
    query = pcf.binary(pcf.table(table), truth="y", pred="y").metrics(["tp"], by=names)
    assert warehouse.emitted(query.sql(warehouse.dialect))["tp"].to_list() == [0, 1]


def sql(name, dialect, truth="y"):
    return pcf.binary(pcf.table(name), truth=truth, pred="p").metrics().sql(dialect)


@pytest.mark.parametrize(
    ("dialect", "name", "written"),
    [
        ("duckdb", "Prod.Preds", '"Prod"."Preds"'),
        ("postgres", 'Prod."My.Preds"', '"prod"."My.Preds"'),
        ("snowflake", 'prod.ml."preds"', '"PROD"."ML"."preds"'),
        ("bigquery", "my-project.ml.Preds", "`my-project`.`ml`.`Preds`"),
        ("bigquery", "`my-project.ml.preds`", "`my-project.ml.preds`"),
        ("spark", "ml.`a``b`", "`ml`.`a``b`"),
        ("clickhouse", "ml.Preds", "`ml`.`Preds`"),
        ("trino", 'hive.ml."a""b"', '"hive"."ml"."a""b"'),
        ("postgres", "t; DROP TABLE t", '"t; DROP TABLE t"'),
    ],
)
def test_table_names(dialect, name, written):
    assert f"FROM {written} AS t\n" in sql(name, dialect)


@pytest.mark.parametrize(
    ("given", "read"), [("y", '"Y"'), ("Y", '"Y"'), ("myLabel", '"myLabel"'), ('"y"', '"y"')]
)
def test_snowflake_columns_are_upper_case_unless_they_could_not_be(given, read):
    text = sql("preds", "snowflake", given)
    assert f"t.{read} AS raw_truth" in text
    assert 'AS "RECALL"' in text


def test_the_tables_dialect_is_the_default():
    query = pcf.binary(pcf.table("preds", dialect="bigquery"), truth="y", pred="p").metrics()
    assert query.sql() == sql("preds", "bigquery") != query.sql("duckdb")


@pytest.mark.parametrize("name", ["", "a..b", 'a."b', None, "a\0"])
def test_what_is_no_table_name_is_refused(name):
    with pytest.raises(pcf.UsageError, match="not a table name"):
        pcf.table(name)


def test_a_query_and_a_name_are_not_taken_for_each_other():
    with pytest.raises(pcf.UsageError, match=r"pcf\.select"):
        pcf.table("SELECT y FROM preds")
    with pytest.raises(pcf.UsageError, match=r"pcf\.table"):
        pcf.select("prod.preds")
