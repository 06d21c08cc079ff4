"""The connections that people hold, each through its real driver."""

from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from tests.warehouses import mocks, servers
from tests.warehouses.test_connections import KEYS, ROWS, precision

TAGS = pl.DataFrame({"y": [["a", "b"], ["b"], []], "p": [["a"], ["b", "c"], []]})
BY_G = [("a", 2, 0, 0.5), (None, 1, 0, None)]
# The drivers' own warnings.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Arrow output")


def assert_same_segments(source, frame=KEYS):
    found, expected = (
        pcf.binary(rows, truth="y", score="real").metrics(by=frame.columns[1:]).collect()
        for rows in (source, frame)
    )
    assert_frame_equal(found.rename(str.lower), expected)


def assert_same_tags(source):
    expected = pcf.multilabel(TAGS, truth="y", pred="p").per_class().collect()
    for engine in (None, "polars"):
        found = pcf.multilabel(source, truth="y", pred="p", engine=engine).per_class().collect()
        assert_frame_equal(found, expected)


@pytest.fixture
def store(tmp_path):
    with duckdb.connect(path := tmp_path / "store.db") as connection:
        connection.from_arrow(ROWS.to_arrow()).create("preds")
    return path


def test_a_duckdb_file_is_a_source_and_a_connection(store):
    before = store.read_bytes()
    sources = [store, pcf.table("preds", store), pcf.select("FROM preds", f"duckdb:///{store}")]
    for source in sources:
        assert precision(source, "g").collect().rows() == BY_G
    assert store.read_bytes() == before
    # Nothing is left open, so the file can be written.
    with duckdb.connect(store) as connection:
        connection.sql("CREATE TABLE more AS FROM preds")
    with pytest.raises(pcf.UsageError, match=r"'more', 'preds'. Choose one with pcf\.table"):
        precision(store)


def test_a_missing_duckdb_file_is_not_made(tmp_path):
    with pytest.raises(pcf.UsageError, match="neither a DuckDB file nor a URL"):
        pcf.table("preds", f"duckdb:///{tmp_path}/absent.duckdb")
    assert not list(tmp_path.iterdir())


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://me:s3cret@s3cret@127.0.0.1/db", "%40 for an @"),
        ("postgresql://me:s3cret@127.0.0.1:s3cret/db", "cannot be read"),
        ("nosuch://me:s3cret@127.0.0.1/db", "No driver is installed for nosuch://"),
        ("redshift+psycopg2://me:s3cret@127.0.0.1/db", "This is Redshift"),
        ("host=127.0.0.1 password=s3cret", "nor a URL"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, message):
    with pytest.raises(pcf.UsageError, match=message) as caught:
        pcf.table("preds", url)
    assert "s3cret" not in f"{caught.value}{caught.value.__context__}"


@pytest.mark.on("postgres")
def test_two_tables_at_one_url_are_joined_there(warehouse):
    rows, labels = (pcf.table(warehouse.load(r)[0], warehouse.url) for r in (ROWS, ROWS.head(2)))
    assert precision(rows, truth_from=labels, id="id").collect().rows() == [(2, 1, 0.5)]


@pytest.mark.on("postgres")
def test_redshift_is_refused_though_its_driver_is_that_of_postgres(warehouse):
    import psycopg

    with closing(psycopg.connect(warehouse.url)) as connection:
        connection.execute(
            """CREATE SCHEMA other; SET search_path = other, pg_catalog;
            CREATE FUNCTION version() RETURNS text RETURN 'PostgreSQL 8.0.2, Redshift 1.0.9'"""
        )
        with pytest.raises(pcf.UsageError, match="This is Redshift"):
            precision(pcf.table("preds", connection))


@pytest.mark.on("postgres")
def test_ibis_tables(warehouse):
    import ibis
    import psycopg

    with closing(psycopg.connect(warehouse.url, autocommit=True)) as connection:
        table = ibis.postgres.from_connection(connection).table(warehouse.load(ROWS)[0])
        assert precision(table.filter(table.id < 3)).collect().rows() == [(2, 0, 0.5)]
    assert precision(ibis.memtable(ROWS.to_arrow()), "g").collect().rows() == BY_G
    with pytest.raises(pcf.UsageError, match="no SQL for Ibis's polars backend"):
        precision(ibis.polars.connect({"rows": ROWS}).table("rows"))


@pytest.mark.on("postgres")
def test_duckdb_types_through_sqlalchemy():
    import sqlalchemy

    engine = sqlalchemy.create_engine("duckdb:///:memory:", poolclass=sqlalchemy.NullPool)
    rows = "SELECT 1::UTINYINT y, 1::UBIGINT p, 2::UINTEGER w, 7::USMALLINT a, 8::HUGEINT b"
    result = precision(pcf.select(rows, engine), ["a", "b"], weight="w").collect()
    assert result.rows() == [(7, 8, 1, 0, 1.0)]
    assert result.dtypes[:2] == [pl.UInt16, pl.Int128]


@pytest.mark.on("clickhouse")
@pytest.mark.parametrize("as_dbapi", [False, True], ids=["client", "dbapi"])
def test_clickhouse_connect_gives_all_rows_despite_its_limit(warehouse, as_dbapi):
    import clickhouse_connect.dbapi

    name, schema = warehouse.load(KEYS)
    with clickhouse_connect.dbapi.connect(interface="chdb", query_limit=2) as connection:
        assert connection.client.query_limit == 2
        assert_same_segments(pcf.table(name, connection if as_dbapi else connection.client, schema))


@pytest.mark.on("clickhouse")
def test_clickhouse_wide_integers_and_aggregate_columns(warehouse):
    columns = (
        "toInt128(1) AS y, CAST(1 AS SimpleAggregateFunction(max, UInt8)) AS p, "
        "CAST(3 AS SimpleAggregateFunction(sum, UInt64)) AS c, "
        f"toUInt256('{10**30}') AS g"
    )
    source = pcf.select(f"SELECT {columns}", warehouse.connection)
    for engine in (None, "polars"):
        found = precision(source, "g", count="c", engine=engine).collect()
        assert found.rows() == [(10**30, 3, 0, 1.0)]


@pytest.mark.on("bigquery")
def test_a_bigquery_client(warehouse):
    plain = KEYS.drop("money")
    with mocks.bigquery(warehouse.connection) as client:
        assert_same_segments(pcf.table(warehouse.load(plain)[0], client), plain)
        assert_same_tags(pcf.table(warehouse.load(TAGS)[0], client))
        wide = "SELECT 1 AS y, 1 AS p, g FROM UNNEST([BIGNUMERIC '12.5', 1000]) AS g"
        found = precision(pcf.select(wide, client), "g").collect()
        assert found["g"].to_list() == [Decimal("12.5"), Decimal(1000)]
        with pytest.raises(pcf.SourceError, match="BigQuery could not read table 'absent'"):
            precision(pcf.table("absent", client))


@pytest.mark.on("spark")
def test_a_databricks_connection(warehouse):
    with mocks.databricks(warehouse.connection) as connection:
        assert_same_segments(pcf.table(warehouse.load(KEYS)[0], connection))
        assert_same_tags(pcf.table(warehouse.load(TAGS)[0], connection))


@pytest.fixture(scope="module")
def snowflake():
    with servers.snowflake() as settings:
        from snowflake.connector import connect

        with connect(**settings) as connection:
            for sql in (
                "CREATE TABLE preds (income INT, score DOUBLE, sex VARCHAR)",
                "INSERT INTO preds VALUES (1, .9, 'f'), (0, .6, 'f'), (1, .4, 'm'), (0, .1, 'm')",
                "CREATE TABLE tags (y ARRAY, p ARRAY)",
                "INSERT INTO tags SELECT ['a', 'b'], ['a'] UNION ALL SELECT ['b'], ['b', 'c'] "
                "UNION ALL SELECT [], []",
            ):
                connection.cursor().execute(sql)
            yield connection


@pytest.mark.on("snowflake")
def test_the_snowflake_connector_and_a_snowpark_session(snowflake):
    from snowflake.snowpark import Session

    session = Session.builder.configs({"connection": snowflake}).create()
    for connection in (snowflake, session):
        evaluation = pcf.binary(pcf.table("preds", connection), truth="income", score="score")
        found = evaluation.metrics(["recall", "roc_auc"], by="sex").collect()
        assert found.rows() == [("f", 2, 0, 1.0, 1.0), ("m", 2, 0, 0.0, 1.0)]


@pytest.mark.on("snowflake")
def test_drift_finds_the_truth_of_a_snowflake_baseline_in_lower_case(snowflake):
    table = pcf.table("preds", snowflake)
    drift = pcf.binary(table, truth="income", score="score").drift(table).collect()
    assert "recall" in str(drift.columns) + str(drift.rows())


@pytest.mark.on("snowflake")
def test_snowflake_arrays_are_fetched_as_lists(snowflake):
    # fakesnow calls an array a variant.
    found, expected = (
        pcf.multilabel(rows, truth="y", pred="p", engine="polars").per_class().collect()
        for rows in (pcf.table("tags", snowflake, TAGS.schema), TAGS)
    )
    assert_frame_equal(found, expected)


@pytest.mark.on("trino")
def test_trino_times_in_the_repeated_hour_and_in_several_zones(warehouse):
    zoned = [("05:30", "America/New_York"), ("06:30", "America/New_York"), ("07:30", "+05:45")]
    times = ", ".join(f"TIMESTAMP '2024-11-03 {t} UTC' AT TIME ZONE '{z}'" for t, z in zoned)
    rows = pcf.select(f"SELECT 1 y, 1 p, g FROM (VALUES {times}) v(g)", warehouse.connection)
    for engine in (None, "polars"):
        found = precision(rows, "g", engine=engine).collect()["g"].to_list()
        assert found == [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6, 7)]


@pytest.mark.on("trino")
def test_trino_is_left_in_the_transaction_that_it_was_in(warehouse):
    import trino

    level = trino.transaction.IsolationLevel.READ_UNCOMMITTED
    with trino.dbapi.connect(**warehouse.settings, isolation_level=level) as connection:
        query = precision(pcf.table(warehouse.load(ROWS)[0], connection), "g")
        assert query.collect().rows() == BY_G
        assert connection.transaction is None
        opened = connection.start_transaction()
        assert query.collect().rows() == BY_G
        assert connection.transaction is opened


@pytest.mark.on("trino")
def test_a_trino_url(warehouse):
    url = f"trino://tests@127.0.0.1:{warehouse.settings['port']}/memory/default"
    assert precision(pcf.table(warehouse.load(ROWS)[0], url), "g").collect().rows() == BY_G
