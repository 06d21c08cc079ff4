"""Tables behind a connection, on DuckDB, which needs no server, and on every real engine."""

import sqlite3
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.sources.databases.sql_types import polars_type

ROWS = pl.DataFrame({"id": [1, 2, 3], "y": [1, 0, 1], "p": [1, 1, 0], "g": ["a", "a", None]})
KEYS = pl.DataFrame(
    {
        "y": [1, 0, 1],
        "flag": [True, False, None],
        "real": [0.1 + 0.2, 1e-300, None],
        "day": [date(1999, 12, 31), date(2024, 2, 29), None],
        "naive": [datetime(2024, 9, 29, 2, 30, 0, 1), datetime(2024, 4, 7, 2, 30), None],
        "instant": [datetime(2024, 4, 6, hour, 30, tzinfo=UTC) for hour in (13, 14, 15)],
        "money": pl.Series([Decimal("10.50"), Decimal("9.25"), None], dtype=pl.Decimal(38, 2)),
    }
)


def precision(source, by=None, **options):
    return pcf.binary(source, truth="y", pred="p", **options).metrics(["precision"], by=by)


@pytest.fixture
def database():
    with duckdb.connect() as connection:
        connection.from_arrow(ROWS.to_arrow()).create("preds")
        yield connection


def test_a_table_a_select_and_a_relation_agree_with_the_frame(database):
    expected = precision(ROWS, "g").collect()
    select = pcf.select("SELECT * FROM preds -- all of it", database)
    for source in (pcf.table("main.preds", database), select, database.table("preds")):
        assert_frame_equal(precision(source, "g").collect(), expected)
        assert_frame_equal(precision(source, "g", engine="polars").collect(), expected)


def test_a_select_may_read_a_table_named_like_a_step(database):
    database.sql("CREATE VIEW cells AS FROM preds")
    source = pcf.select("WITH x AS (FROM cells) FROM x WHERE id < 3;", database)
    assert precision(source).collect().rows() == [(2, 0, 0.5)]


def test_a_table_joins_a_local_frame(database):
    labels = pl.DataFrame({"id": [1, 2], "y": [1, 1]})
    query = precision(pcf.table("preds", database), truth_from=labels, id="id")
    assert query.collect().rows() == [(2, 1, 1.0)]


def test_names_ignore_case_where_the_engine_does(database):
    assert precision(pcf.table("PREDS", database), "G").collect().columns[0] == "G"


@pytest.mark.parametrize("engine", [None, "duckdb"])
def test_memory_limit_is_refused_where_it_could_not_hold(database, engine):
    for source in (pcf.table("preds", database), database.table("preds")):
        with pytest.raises(pcf.UsageError, match="Set the limit on the connection"):
            precision(source, memory_limit="1GB", engine=engine)


def test_mistakes_with_connections(database):
    with pytest.raises(pcf.UsageError, match="no connection"):
        precision(pcf.table("preds")).collect()
    with pytest.raises(pcf.UsageError, match="is not a connection") as caught:
        pcf.table("preds", {"password": "s3cret"})
    assert "s3cret" not in str(caught.value)
    other = sqlite3.connect(":memory:")
    with pytest.raises(pcf.UsageError, match="Give dialect="):
        pcf.table("preds", other)
    other.close()
    with pytest.raises(pcf.UsageError, match="Did you mean 'postgres'"):
        pcf.table("preds", dialect="postgresql")
    with pytest.raises(pcf.UsageError, match="no column 'q'"):
        precision(pcf.table("preds", database, {"q": pl.Float32}))


def test_a_secret_in_a_select_stays_out_of_the_error(database):
    source = pcf.select("SELECT y, CAST('s3cret-key' AS INT) AS p FROM preds", database)
    with pytest.raises(
        pcf.SourceError, match=r"DuckDB could not .* the SELECT: .*\*\*\*"
    ) as caught:
        precision(source).collect()
    assert "s3cret" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("dialect", "name", "scale", "dtype"),
    [
        ("trino", "timestamp(3) with time zone", None, pl.Datetime("us", "UTC")),
        ("trino", "array(varchar(8))", None, pl.List(pl.String)),
        ("trino", "decimal(10,2)", None, pl.Decimal(38, 2)),
        ("trino", "real", None, pl.Float32),
        ("snowflake", "real", None, pl.Float64),
        ("snowflake", "decimal", 0, pl.Int64),
        ("bigquery", "FLOAT", None, pl.Float64),
        ("clickhouse", "LowCardinality(Nullable(String))", None, pl.String),
        ("clickhouse", "Enum8('a(' = 1)", None, pl.String),
    ],
)
def test_type_names(dialect, name, scale, dtype):
    assert polars_type(dialect, name, scale) == dtype


def test_segments_keep_their_types_and_values(warehouse):
    keys = KEYS.columns[1:]
    found, expected = (
        pcf.binary(source, truth="y", pred="y").sizes(by=keys).collect()
        for source in (warehouse.store(KEYS), KEYS)
    )
    assert_frame_equal(found, expected, check_exact=True)


def test_a_select_and_a_pull(warehouse):
    name, _ = warehouse.load(ROWS)
    table = f"`{name}`" if warehouse.dialect == "bigquery" else name
    source = pcf.select(
        f"SELECT * FROM {table} WHERE id < 3", warehouse.connection, dialect=warehouse.dialect
    )
    for engine in (None, "polars", "duckdb"):
        assert precision(source, "g", engine=engine).collect().rows() == [("a", 2, 0, 0.5)]


def test_errors_name_the_table_and_the_column(warehouse):
    with pytest.raises(pcf.SourceError, match="could not read table 'absent'"):
        precision(pcf.table("absent", warehouse.connection, dialect=warehouse.dialect))
    with pytest.raises(pcf.UsageError, match=r"(?i)no column 'idd'. Did you mean 'id'"):
        precision(warehouse.store(ROWS), "idd")
    with pytest.raises(pcf.UsageError, match="the same connection"):
        precision(warehouse.store(ROWS), truth_from=ROWS, id="id").collect()


@pytest.mark.on("clickhouse")
def test_clickhouse_types_and_settings(warehouse):
    connection = warehouse.connection
    changed = "SELECT name, value FROM system.settings WHERE changed"
    before = warehouse.execute(changed)
    columns = (
        "CAST('a' AS Enum8('a' = 1)) AS y, toLowCardinality('a') AS p, toUInt8(3) AS u, "
        "toDateTime('2024-01-01 09:00:00', 'Asia/Tokyo') AS ts"
    )
    source = pcf.select(f"SELECT {columns}", connection)
    result = precision(source, ["u", "ts"], positive="a").collect()
    assert result.rows() == [(3, datetime(2024, 1, 1, tzinfo=UTC), 1, 0, 1.0)]
    assert warehouse.execute(changed) == before


@pytest.mark.on("spark")
def test_a_spark_frame_is_left_as_it_was(warehouse):
    session = warehouse.connection
    frame = session.table(warehouse.load(ROWS)[0]).where("id > 0").cache()
    views = session.sql("SHOW VIEWS").collect()
    assert_frame_equal(precision(frame, "g").collect(), precision(ROWS, "g").collect())
    labels = frame.select("id", "y").where("id < 3")
    assert precision(frame, truth_from=labels, id="id").collect().rows() == [(2, 1, 0.5)]
    assert precision(frame, engine="polars").collect().rows() == [(3, 0, 0.5)]
    assert frame.storageLevel.useMemory
    assert session.sql("SHOW VIEWS").collect() == views
    assert "FROM `predictions`" in precision(frame).sql()
