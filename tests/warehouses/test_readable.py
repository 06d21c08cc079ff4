"""The text of `sql()` is short, narrow and says why it gives null."""

import re

import duckdb
import polars as pl
import pytest

import polconf as pcf
from polconf.backends.sql.dialects import DIALECTS
from tests.warehouses.test_scans import ONE_SCAN, RANKINGS, ROWS, scored

TYPED = pcf.table("preds", schema=ROWS.schema)
LONGER = {
    "intervals": lambda rows: scored(rows).metrics(["recall", "roc_auc"], by="segment", ci=0.95),
    "compare": lambda rows: scored(rows).compare("roc_auc", score="w"),
    "best": lambda rows: scored(rows).best_threshold("f1", by=pcf.bins("w", [1, 2])),
    "many": lambda rows: scored(rows).at_thresholds([step / 500 for step in range(500)]),
    "audit": lambda rows: scored(rows).audit(by="segment"),
}


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
@pytest.mark.parametrize(("names", "most"), [(["recall"], 30), (["recall", "roc_auc"], 60)])
def test_common_queries_are_short(dialect, names, most):
    sql = pcf.binary(TYPED, truth="truth", score="score").metrics(names, by="segment").sql(dialect)
    assert len(sql.splitlines()) <= most
    assert sql.startswith("-- polconf metrics by segment.")
    assert not re.search(r"part_\d|segment_\d|\bfp\b|::\w+::", sql)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_line_is_over_100_characters(dialect):
    for name, ask in (ONE_SCAN | RANKINGS | LONGER).items():
        lines = ask(pcf.table("preds")).sql(dialect).splitlines()
        assert [line for line in lines if len(line) > 100] == [], name


def run_on(rows, sql):
    with duckdb.connect() as connection:
        connection.register("predictions", rows.to_arrow())
        return connection.sql(sql).pl()


def test_the_last_column_says_why_a_result_is_null():
    rows = pl.DataFrame({"y": [1, 0], "s": [3.0, -1.0], "problem": "x"})
    query = pcf.binary(rows, truth="y", score="s").metrics(["recall", "roc_auc"])
    assert run_on(rows, query.sql()).rows() == [
        (2, 0, None, 1.0, "Scores lie outside [0, 1], so 0.5 is no default threshold.")
    ]
    valid = pcf.binary(rows, truth="y", score="s").metrics("roc_auc", by="problem")
    assert run_on(rows, valid.sql()).select("problem", "problem_2").rows() == [("x", None)]


def test_without_checks_the_text_gives_the_columns_of_collect():
    query = scored(ROWS).metrics(["recall", "roc_auc"], by="segment")
    sql = query.sql(checks=False)
    assert "bad_" not in sql
    assert run_on(ROWS, sql).equals(query.collect())


def test_a_name_cannot_end_the_heading():
    rows = pl.DataFrame({"y": [1], "g\nDROP TABLE t": [1]})
    sql = pcf.binary(rows, truth="y", pred="y").sizes(by=rows.columns[1]).sql()
    assert sql.splitlines()[1].startswith("WITH")
