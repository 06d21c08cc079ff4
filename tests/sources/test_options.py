"""Reading options are obeyed by every source, or refused. Evaluations can be pickled."""

import pickle

import duckdb
import pandas as pd
import polars as pl
import pytest

import polconf as pcf

ROWS = pl.DataFrame({"y": [0, 1, 2, -100], "p": [0, 1, 2, 0], "g": ["a", "a", "?", "a"]})


def written(write, name):
    return lambda rows, folder: write(rows, folder / name) or folder / name


def table(rows, folder):
    connection = duckdb.connect()
    connection.register("rows", rows.to_arrow())
    return pcf.table("rows", connection)


SOURCES = {
    "frame": lambda rows, _: rows,
    "lazy frame": lambda rows, _: rows.lazy(),
    "pandas": lambda rows, _: pd.DataFrame(rows.to_dict(as_series=False)),
    "Arrow": lambda rows, _: rows.to_arrow(),
    "dict": lambda rows, _: rows.to_dict(as_series=False),
    "Parquet": written(pl.DataFrame.write_parquet, "rows.parquet"),
    "IPC": written(pl.DataFrame.write_ipc, "rows.arrow"),
    "CSV": written(pl.DataFrame.write_csv, "rows.csv"),
    "JSON": written(pl.DataFrame.write_ndjson, "rows.jsonl"),
    "table": table,
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32])
def test_null_values(tmp_path, engine, kind, dtype):
    source = SOURCES[kind](ROWS.cast({"y": dtype}), tmp_path)

    def accuracy(null_values, by=None):
        given = {"null_values": null_values, "engine": engine}
        return pcf.multiclass(source, truth="y", pred="p", **given).metrics("accuracy", by=by)

    for named in (-100, "-100", -100.0, "-100.0", [1000, -100, "x"], {"y": -100}):
        assert accuracy(named).collect().rows() == [(3, 1, 1)]
    assert accuracy({"p": -100}).collect().rows() == [(4, 0, 0.75)]
    assert accuracy("?", "g").collect()["g"].to_list() == ["a", None]
    assert accuracy(None).collect()["n"][0] == 4
    with pytest.raises(pcf.UsageError, match="null_values=: There is no column 'yy'"):
        accuracy({"yy": -100})


@pytest.mark.parametrize("kind", ["CSV", "table"])
def test_null_values_finds_columns_as_other_options_do(tmp_path, kind):
    source = SOURCES[kind](ROWS, tmp_path)
    evaluation = pcf.multiclass(source, truth="y", pred="p", null_values={"Y": -100})
    assert evaluation.sizes().collect()["n"][0] == 3


def test_null_values_reach_sql_and_scores(tmp_path):
    rows = pl.DataFrame({"y": [1, 1], "s": pl.Series([0.7, -0.1], dtype=pl.Float32)})
    for kind in ("CSV", "Parquet"):
        source = SOURCES[kind](rows, tmp_path)
        query = pcf.binary(source, truth="y", score="s", null_values=-0.1).metrics("recall")
        assert query.collect().row(0) == (1, 1, 1)
    with duckdb.connect() as connection:
        assert connection.sql(query.sql()).fetchall()[0][:3] == (1, 1, 1)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("frame", {"separator": ";"}),
        ("Parquet", {"version": 0}),
        ("Parquet", {"header": False}),
        ("CSV", {"sheet": "March"}),
        ("CSV", {"storage_options": {"region": "x"}}),
        ("JSON", {"skip_rows": 1}),
        ("table", {"date_format": "%Y"}),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(tmp_path, kind, options):
    with pytest.raises(pcf.UsageError, match=f"{next(iter(options))}= is for"):
        pcf.multiclass(SOURCES[kind](ROWS, tmp_path), truth="y", pred="p", **options)


@pytest.mark.parametrize("kind", [kind for kind in SOURCES if kind != "table"])
def test_pickling(tmp_path, engine, kind):
    rows = pl.DataFrame({"y": [0, 1, 1, 0], "s": [0.1, 0.9, 0.4, 0.6], "g": ["a", "a", "b", "b"]})
    evaluation = pcf.binary(SOURCES[kind](rows, tmp_path), truth="y", score="s", engine=engine)
    queries = [
        evaluation.metrics(by="g"),
        evaluation.metrics("recall", ci=0.9),
        evaluation.curve("roc"),
        evaluation.matrix(),
        evaluation.calibration(),
        evaluation.fairness(by="g"),
        evaluation.audit(),
        evaluation.drift(rows),
    ]
    for query in queries:
        assert pickle.loads(pickle.dumps(query)).collect().equals(query.collect())
    copy = pickle.loads(pickle.dumps(evaluation))
    assert copy.metrics("roc_auc").collect()["roc_auc"][0] == 0.75
