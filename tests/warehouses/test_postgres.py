"""Each driver on a real server: the same frame, and the user's transaction left as it was."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from tests.warehouses.test_connections import KEYS, ROWS, precision
from tests.warehouses.test_text import ODD

pytestmark = pytest.mark.on("postgres")
PASSWORD = "correct-horse"


@contextmanager
def connected(driver, url):
    """What a user would pass, and a function that runs a statement in its transaction."""
    import pg8000.dbapi

    if driver == "url":
        yield url, None
        return
    if driver.startswith("sqlalchemy"):
        import sqlalchemy.orm

        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        try:
            if driver == "sqlalchemy-session":
                with sqlalchemy.orm.Session(engine) as session:
                    yield session, lambda sql: session.execute(sqlalchemy.text(sql))
                return
            with engine.connect() as connection:
                passed = engine if driver == "sqlalchemy-engine" else connection
                yield passed, connection.exec_driver_sql
        finally:
            engine.dispose()
        return
    if driver == "adbc":
        from adbc_driver_postgresql.dbapi import connect
    elif driver == "psycopg2":
        from psycopg2 import connect
    elif driver == "pg8000":

        def connect(url):
            socket = f"{url.partition('host=')[2]}/.s.PGSQL.5432"
            return pg8000.dbapi.connect("postgres", password=PASSWORD, unix_sock=socket)
    else:
        from psycopg import connect
    connection = connect(url)
    try:
        with closing(connection.cursor()) as cursor:
            yield connection, lambda sql: cursor.execute(sql)
    finally:
        # pg8000 cannot close a connection that is lost.
        with suppress(pg8000.InterfaceError):
            connection.close()


DRIVERS = ["psycopg", "psycopg2", "pg8000", "adbc", "sqlalchemy-connection", "sqlalchemy-session"]
DRIVERS += ["sqlalchemy-engine", "url"]


@pytest.fixture(params=DRIVERS)
def client(request, warehouse):
    url = warehouse.url.replace("postgres@", f"postgres:{PASSWORD}@")
    with connected(request.param, url) as pair:
        yield pair


def open_transactions(warehouse):
    sql = "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'"
    return warehouse.execute(sql)[1][0][0]


def test_the_same_frame_from_every_driver(warehouse, client):
    table = pcf.table(warehouse.load(KEYS)[0], client[0], {"money": KEYS["money"].dtype})
    for by in (KEYS.columns[1:], "money"):
        found, expected = (
            pcf.binary(source, truth="y", score="real").metrics(by=by).collect()
            for source in (table, KEYS)
        )
        assert_frame_equal(found, expected)
    odd = pcf.table(warehouse.load(pl.DataFrame({"y": ODD}))[0], client[0])
    classes = pcf.multiclass(odd, truth="y", pred="y", labels=ODD).per_class(["tp"]).collect()
    assert classes.select("label", "tp").rows() == [(label, 1) for label in ODD]
    assert open_transactions(warehouse) == 0


def test_a_failure_opens_no_transaction(warehouse, client):
    with pytest.raises(pcf.SourceError, match=r"PostgreSQL could not read table 'absent'.*exist"):
        precision(pcf.table("absent", client[0]))
    assert open_transactions(warehouse) == 0


@pytest.mark.parametrize("client", DRIVERS[:-2], indirect=True)
def test_an_open_transaction_is_seen_and_survives_a_failure(warehouse, client):
    connection, execute = client
    name, _ = warehouse.load(ROWS)
    execute(f"DELETE FROM {name} WHERE id = 2")
    failing = pcf.select(f"SELECT y, p / (id - 1) AS p FROM {name}", connection)
    # After a failure, ADBC's driver refuses every statement, a return to a savepoint included.
    if not hasattr(connection, "adbc_connection"):
        with pytest.raises(pcf.SourceError, match="division by zero"):
            precision(failing).collect()
    assert precision(pcf.table(name, connection)).collect().rows() == [(2, 0, 1.0)]
    assert warehouse.execute(f"SELECT count(*) FROM {name}")[1] == [(3,)]
    connection.commit()
    assert warehouse.execute(f"SELECT count(*) FROM {name}")[1] == [(2,)]


def test_a_connection_lost_in_a_query_is_a_clear_error(warehouse, client):
    name, _ = warehouse.load(ROWS)
    hanging_up = f"SELECT * FROM {name} WHERE pg_terminate_backend(pg_backend_pid())"
    query = precision(pcf.select(hanging_up, client[0]))
    with pytest.raises(
        pcf.SourceError, match=r"could not evaluate the SELECT: .*(connection|network)"
    ) as lost:
        query.collect()
    assert PASSWORD not in "".join(traceback.format_exception(lost.value))
    assert lost.value.__context__ is None


def test_a_password_that_the_server_echoes_is_hidden(warehouse):
    url, hidden = warehouse.url.replace("postgres@", "postgres:preds@"), r'relation "\*\*\*" does'
    with connected("psycopg", url) as (client, _), pytest.raises(pcf.SourceError, match=hidden):
        precision(pcf.table("preds", client))


def test_read_only_and_odd_settings(warehouse):
    from psycopg.rows import dict_row

    name, _ = warehouse.load(pl.DataFrame({"y": ["a\\", "b"], "p": ["a\\", "a\\"]}))
    with connected("psycopg", warehouse.url) as (connection, execute):
        connection.read_only, connection.row_factory = True, dict_row
        execute("SET standard_conforming_strings = off")
        query = precision(pcf.table(name, connection), positive="a\\")
        assert query.collect().rows() == [(2, 0, 0.5)]


def test_threads_share_a_connection(warehouse):
    with connected("psycopg", warehouse.url) as (connection, _), ThreadPoolExecutor(4) as pool:
        query = precision(pcf.table(warehouse.load(ROWS)[0], connection))
        assert set(pool.map(lambda _: query.collect().row(0), range(20))) == {(3, 0, 0.5)}
        assert open_transactions(warehouse) == 0


def test_postgres_own_types_and_case(warehouse):
    warehouse.connection.execute(
        """CREATE TYPE verdict AS ENUM ('ok', 'fraud'); CREATE DOMAIN chance AS real;
        CREATE TABLE Typed AS SELECT 'fraud'::verdict AS y, 0.7::chance AS score, 2.5 AS "Weight",
            1.0 AS weight, 'a'::char(3) AS code, md5('')::uuid AS id, '{}'::json AS more"""
    )
    options = {"truth": "Y", "positive": "fraud", "score": "SCORE", "weight": "Weight"}
    evaluation = pcf.binary(pcf.table("TYPED", warehouse.connection), threshold=0.7, **options)
    assert evaluation.metrics(["tp"], by=["code", "id"]).collect().rows() == [
        ("a", "d41d8cd9-8f00-b204-e980-0998ecf8427e", 1, 0, 2.5)
    ]


@pytest.mark.parametrize("dialect", [None, "trino"], ids=["by its name", "by its Arrow types"])
def test_another_adbc_driver(dialect):
    from adbc_driver_duckdb.dbapi import connect

    with connect() as connection:
        source = pcf.select("SELECT 1 AS y, TRUE AS p, 'a' AS g", connection, dialect=dialect)
        assert precision(source, "g").collect().rows() == [("a", 1, 0, 1.0)]


@pytest.mark.parametrize("values", ["'NaN'::numeric), (1", "1e30), (1e-20"], ids=["nan", "wide"])
def test_a_decimal_that_cannot_be_held_is_an_error(warehouse, values):
    rows = pcf.select(f"SELECT 1 y, 1 p, g FROM (VALUES ({values})) v(g)", warehouse.connection)
    with pytest.raises(pcf.SourceError, match="could not evaluate the SELECT"):
        precision(rows, "g").collect()


def test_joins_are_hashed(warehouse):
    query = pcf.binary(warehouse.store(ROWS), truth="y", score="p").gains(by="g")
    with warehouse.connection.transaction():
        warehouse.connection.execute("SET LOCAL enable_nestloop = off")
        assert "Nested Loop" not in str(warehouse.execute(f"EXPLAIN {query.sql()}"))
