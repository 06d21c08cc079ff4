"""How often a query reads its source, and what happens if a second read gives other rows."""

import re
from math import nan

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.backends.sql.dialects import DIALECTS
from tests.warehouses.test_emitted import assert_same

# Rows that rates use and rankings do not, and the reverse. Segment c has no score at all.
ROWS = pl.DataFrame(
    {
        "segment": ["b", "b", "b", "b", "a", "a", None, "b", "a", "c", "b", "b"],
        "truth": [0, 1, 0, 1, 1, 0, 1, None, 1, 0, 1, 0],
        "pred": [0, 1, 1, 1, 0, 0, 1, 1, 1, 1, None, 0],
        "score": [0.2, 0.5, 0.5, 0.9, 0.1, 0.3, 0.7, 0.6, None, nan, 0.0, 0.0],
        "w": [0.5, 2.0, 1.0, 1.5, 3.0, 1.0, 1.0, 1.0, 2.0, 1.0, 0.25, 4.0],
    }
)
CLASSES = {"truth": "truth", "pred": "pred"}
MIXED = ["recall", "selection_rate", "brier", "roc_auc"]


def scored(rows, **options):
    return pcf.binary(rows, **CLASSES, score="score", **options)


ONE_SCAN = {
    "rates": lambda rows: pcf.binary(rows, **CLASSES).metrics("all", by="segment", totals=True),
    "losses": lambda rows: scored(rows).metrics(["ece", "brier"]),
    "matrix": lambda rows: pcf.binary(rows, **CLASSES).matrix(by="segment", normalize="pred"),
    "thresholds": lambda rows: scored(rows).at_thresholds([0.5]),
    "averages": lambda rows: pcf.multiclass(rows, **CLASSES).metrics("all", by="segment"),
    "per_class": lambda rows: pcf.multiclass(rows, **CLASSES, labels=[0, 1]).per_class(),
    "confusion": lambda rows: pcf.multiclass(rows, **CLASSES).confusion(by="segment"),
    "mistakes": lambda rows: pcf.multiclass(rows, **CLASSES).top_confusions(),
    "auc": lambda rows: scored(rows).metrics(MIXED),
    "auc_by": lambda rows: scored(rows, weight="w").metrics(MIXED, by="segment", totals=True),
}
# For these an engine may hold the rows, and read what it holds twice.
RANKINGS = {
    "ks": lambda rows: scored(rows).metrics(["f1", "ks", "average_precision"], by="segment"),
    "curve": lambda rows: scored(rows).curve(),
    "curve_by": lambda rows: scored(rows, weight="w").curve("pr", by="segment"),
}
SCANS = {
    "postgres": r"Seq Scan on rows_",
    "clickhouse": r"ReadFromMemoryStorage",
    "trino": r"\[table = memory:",
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("query", ONE_SCAN | RANKINGS)
def test_no_step_is_computed_twice(dialect, query):
    sql = (ONE_SCAN | RANKINGS)[query](pcf.table("preds")).sql(dialect)
    reads = re.findall(r"(?:FROM|JOIN) (\w+)(?![\w(])", sql)
    steps = re.findall(r"^(?:WITH|\),) (\w+) AS .*\(", sql, re.MULTILINE)
    assert sql.count(DIALECTS[dialect].identifier("preds")) == 1
    assert "input_rows" in steps
    is_held = query in RANKINGS or (dialect, query) == ("duckdb", "auc_by")
    if not (is_held and DIALECTS[dialect].holds_rows):
        assert [step for step in steps if reads.count(step) != 1] == []


@pytest.mark.on(*SCANS)
def test_the_engines_plan_has_one_scan(warehouse):
    name, _ = warehouse.load(ROWS)
    for query, ask in (ONE_SCAN | RANKINGS).items():
        _, plan = warehouse.execute(f"EXPLAIN {ask(pcf.table(name)).sql(warehouse.dialect)}")
        assert len(re.findall(SCANS[warehouse.dialect], str(plan))) == 1, query


@pytest.mark.on("spark")
def test_sparks_plan_has_one_scan(warehouse, tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    warehouse.connection.read.parquet(str(path)).createOrReplaceTempView("scanned")
    for query, ask in (ONE_SCAN | RANKINGS).items():
        _, plan = warehouse.execute(f"EXPLAIN {ask(pcf.table('scanned')).sql('spark')}")
        assert str(plan).count("FileScan parquet") == 1, query


@pytest.mark.parametrize("query", ["auc", "auc_by", *RANKINGS])
def test_one_scan_gives_each_metric_its_own_rows(run, query):
    ask = (ONE_SCAN | RANKINGS)[query]
    source, _, finish = run.open(ROWS)
    assert_same(finish(ask(source)), ask(ROWS).collect())


def test_the_rows_of_each_metric_by_hand(run):
    found = run.binary(ROWS, **CLASSES, score="score").metrics(MIXED).row(0, named=True)
    # Of 5 x 4 pairs the positive wins 12 and ties 2. Recall has a row with no score.
    assert found["roc_auc"] == pytest.approx(13 / 20)
    assert (found["recall"], found["selection_rate"]) == pytest.approx((4 / 5, 7 / 11))


def test_the_curve_of_an_empty_table_has_its_start(run):
    assert run.binary(ROWS.clear(), truth="truth", score="score").curve()["tp"].to_list() == [0]


def many_rows():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 400)
    return pl.DataFrame({"y": truth, "a": truth / 2 + random.random(400) / 2}).with_columns(b="a")


def compared(source, **options):
    evaluation = pcf.binary(source, truth="y", score="a", **options)
    return evaluation.compare(score="b").collect().select("value", "other_value", "difference")


@pytest.mark.on("clickhouse", "trino")
def test_a_sample_that_is_drawn_twice_is_an_error(warehouse):
    name, _ = warehouse.load(many_rows())
    coin = {"clickhouse": "rand() % 2 = 0", "trino": "random() < 0.5"}[warehouse.dialect]
    sample = f"SELECT * FROM {name} WHERE {coin}"
    warehouse.execute(f"CREATE VIEW sample_of_{name} AS {sample}")
    connection = warehouse.connection
    for source in (pcf.select(sample, connection), pcf.table(f"sample_of_{name}", connection)):
        with pytest.raises(pcf.SourceError, match=r"more than once, .* other rows each time"):
            compared(source)
        assert compared(source, engine="polars").rows() == [(1.0, 1.0, 0.0)] * 2
    assert compared(pcf.select(f"SELECT * FROM {name}", connection)).rows() == [(1.0, 1.0, 0.0)] * 2
    # A stored table is read from one snapshot, so it is spared the check.
    on_disk = "ENGINE = MergeTree ORDER BY ()" if warehouse.dialect == "clickhouse" else ""
    warehouse.execute(f"CREATE TABLE stored_{name} {on_disk} AS {sample}")
    assert pcf.table(f"stored_{name}", connection).is_base_table


def noisy(rows, random):
    """Two copies of a score that is drawn anew at each read, and so says nothing."""
    return f"SELECT y, s AS a, s AS b FROM (SELECT y, {random} AS s FROM {rows}) AS drawn"


@pytest.mark.on("postgres", "spark")
def test_an_engine_that_can_hold_a_sample_draws_it_once(warehouse):
    source = pcf.select(noisy(warehouse.load(many_rows())[0], "random()"), warehouse.connection)
    assert compared(source)["difference"].to_list() == [0, 0]


@pytest.mark.parametrize("engine", [None, "polars"])
def test_duckdb_and_polars_draw_a_sample_once(engine):
    with duckdb.connect() as connection:
        connection.from_arrow(many_rows().to_arrow()).create("preds")
        source = pcf.select(noisy("preds", "random()"), connection)
        assert compared(source, engine=engine)["difference"].to_list() == [0, 0]


@pytest.mark.on("trino", "postgres", "clickhouse")
def test_long_lists_of_thresholds_bins_and_labels(warehouse):
    rows = ROWS.with_columns(pl.col("score").replace({0.9: np.inf, 0.1: -np.inf}))

    def at(count):
        thresholds = [-np.inf, *np.linspace(0, 1, count - 2), np.inf]
        return lambda source: scored(source).at_thresholds(thresholds, ["tp", "fp"])

    for ask in (
        at(1_000),
        lambda source: scored(source).sizes(by=pcf.bins("score", np.linspace(0, 1, 1_000))),
        lambda source: pcf.multiclass(source, **CLASSES, labels=range(1_000)).per_class("tp"),
    ):
        assert_frame_equal(ask(warehouse.store(rows)).collect(), ask(rows).collect())


def test_many_segments_spill_within_a_memory_limit(tmp_path):
    random = np.random.default_rng(0)
    rows = {"y": np.arange(900_000) % 2, "p": random.random(900_000), "g": np.arange(900_000) // 6}
    pl.DataFrame(rows).write_parquet(path := tmp_path / "rows.parquet")
    found, expected = (
        pcf.binary(path, truth="y", score="p", **options).metrics("roc_auc", by="g").collect()
        for options in ({"engine": "duckdb", "memory_limit": "128MB"}, {})
    )
    assert_frame_equal(found, expected)
