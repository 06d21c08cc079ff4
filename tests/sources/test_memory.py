import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import polconf as pcf

COLUMNS = {"y": [1, 0, None, 1], "s": [0.9, 0.6, 0.3, 0.2], "g": ["a", "a", None, "b"]}
EXPECTED = [("a", 2, 0, 0.5, 1.0), ("b", 1, 0, 0.0, None), (None, 0, 1, None, None)]
SOURCES = {
    "frame": pl.DataFrame,
    "lazy frame": pl.LazyFrame,
    "lists": dict,
    "tuples": lambda c: {name: tuple(values) for name, values in c.items()},
    "numpy": lambda c: {
        name: np.array(v, object if name == "g" else float) for name, v in c.items()
    },
    "masked": lambda c: c | {"y": np.ma.masked_equal([1, 0, 9, 1], 9)},
    "big-endian": lambda c: c | {"s": np.array(c["s"], ">f8")},
    "series": lambda c: {"y": pl.Series(c["y"]), "s": pd.Series(c["s"]), "g": pa.array(c["g"])},
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "pandas, Arrow": lambda c: pd.DataFrame(c).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, objects": lambda c: pd.DataFrame(c, dtype=object),
    "pandas, categories": lambda c: pd.DataFrame(c).astype({"g": "category", "y": "category"}),
    "pandas, shuffled index": lambda c: pd.DataFrame(c, index=[7, 7, 1, 0]),
    "pandas, named index": lambda c: pd.DataFrame(c).set_index("g"),
    "pandas, unusable column": lambda c: pd.DataFrame(c | {"other": [object(), 1, "x", {}]}),
    "table": pa.table,
    "batch": pa.record_batch,
    "dataset": lambda c: ds.dataset(pa.table(c)),
    "relation": lambda c: duckdb.from_arrow(pa.table(c)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_sources(engine, kind):
    evaluation = pcf.binary(SOURCES[kind](COLUMNS), truth="y", score="s", engine=engine)
    for _ in range(2):
        assert evaluation.metrics(["accuracy", "roc_auc"], by="g").collect().rows() == EXPECTED


def test_a_dataset_on_disk_with_nan_and_partitions(tmp_path, engine):
    table = pa.table({"y": [1, 1], "s": [float("nan"), 0.2], "g": ["a", "a"]})
    ds.write_dataset(
        table, tmp_path, format="parquet", partitioning=["g"], partitioning_flavor="hive"
    )
    evaluation = pcf.binary(
        ds.dataset(tmp_path, partitioning="hive"), truth="y", score="s", engine=engine
    )
    assert evaluation.metrics("recall", by="g").collect().rows() == [("a", 1, 1, 0.0)]


def test_a_lazy_frame_computes_only_the_named_columns_and_only_when_asked(engine):
    calls = []

    def watched(name):
        return pl.col("s").map_batches(lambda s: calls.append(name) or s, pl.Float64)

    frame = pl.LazyFrame(COLUMNS).with_columns(s=watched("s"), other=watched("other"))
    query = pcf.binary(frame, truth="y", score="s", engine=engine).sizes()
    assert not calls
    assert query.collect().row(0)[:2] == (3, 1)
    assert set(calls) == {"s"}


def test_ordered_categories_keep_their_order(engine):
    sizes = pd.Categorical(["small", "large"], ["small", "large"], ordered=True)
    frame = pd.DataFrame(
        {
            "y": [0, 1],
            "g": sizes,
            "bin": pd.cut([1, 30], [0, 9, 99]),
            "n": pd.Categorical([2, 1], ordered=True),
        }
    )
    evaluation = pcf.binary(frame.rename(columns={"n": "k"}), truth="y", pred="y", engine=engine)
    assert evaluation.sizes(by="g").collect()["g"].to_list() == ["small", "large"]
    assert evaluation.sizes(by="bin").collect()["bin"].to_list() == ["(0, 9]", "(9, 99]"]
    assert evaluation.sizes(by="k").collect()["k"].to_list() == [1, 2]


def test_periods_read_as_text():
    months = pd.Series(pd.to_datetime(["2026-04-01", None, "2026-03-09"])).dt.to_period("M")
    evaluation = pcf.binary(pd.DataFrame({"y": 1, "g": months}), truth="y", pred="y")
    assert evaluation.sizes(by="g").collect()["g"].to_list() == ["2026-03", "2026-04", None]


def test_the_habits_of_scikit_learn_get_a_cure():
    with pytest.raises(pcf.UsageError, match="Values go in a dict"):
        pcf.binary(COLUMNS, truth=pd.Series([1]), score="s")
    with pytest.raises(pcf.UsageError, match="positive="):
        pcf.binary(COLUMNS, truth="y", score="s", pos_label=1)
    with pytest.raises(pcf.UsageError, match="Did you mean 'scores'"):
        pcf.multiclass(COLUMNS, truth="y", score="s")


def test_pandas_series_in_a_dict_must_line_up():
    columns = {"y": pd.Series([0, 1], index=[1, 0]), "s": pd.Series([0.9, 0.1])}
    with pytest.raises(pcf.UsageError, match="index"):
        pcf.binary(columns, truth="y", score="s").metrics().collect()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"y": [1, 0], "s": [0.5]}, "differ in length"),
        ({"y": [1, "a"], "s": [0.5, 0.5]}, "one type"),
        ({"y": "10", "s": [0.5, 0.5]}, "cannot be read"),
        ({"y": 1, "s": [0.5]}, "cannot be read"),
        ({"y": [1], "s": np.ones((1, 2, 2))}, "one row of numbers"),
        (pd.DataFrame([[1, 0.5, 0.6]], columns=["y", "s", "s"]), "Several columns"),
        ([1, 0], "not a source"),
        ([], "not a source"),
    ],
)
def test_mistakes(source, message):
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(source, truth="y", score="s").metrics().collect()
