"""One way to ask a database for rows and for a table's types, whatever the driver.

No driver is imported: the user has already made the connection.
"""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from operator import attrgetter
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import UsageError
from polconf.sources.databases.sql_types import SNOWFLAKE_TYPES, UNSTATED_SCALE, polars_type

_CREDENTIAL = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=password=)\S+|(?<=token=)\S+", re.IGNORECASE)
_SECRET_OPTION = re.compile("pass|pwd|token|secret|key|credentials", re.IGNORECASE)
_DESCRIBE = {
    "clickhouse": "DESCRIBE ({0})",
    "spark": "DESCRIBE QUERY {0}",
    "duckdb": "DESCRIBE {0}",
}
_EXACT = Context(prec=MAX_PREC)
_IDLE = (0, "idle")
# Two threads on one connection would end each other's transactions.
_LOCKS = [threading.RLock() for _ in range(61)]


class Database(ABC):
    def __init__(self, handle: Any, dialect: Dialect) -> None:
        self.handle, self.dialect = handle, dialect

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with _turn(self.handle):
            yield self.handle

    @abstractmethod
    def fetch(self, sql: str) -> pl.DataFrame:
        """Raises the driver's own errors."""

    def describe(self, table: str) -> dict[str, pl.DataType]:
        """The columns of what follows FROM. No row is read."""
        sql = _DESCRIBE[self.dialect.name].format(f"SELECT * FROM {table} AS t")
        return {
            name: polars_type(self.dialect.name, kind) for name, kind, *_ in self.fetch(sql).rows()
        }

    def redact(self, message: str) -> str:
        for holder in ("url", "engine.url", "bind.engine.url", "info"):
            with suppress(Exception):
                message = masked(message, attrgetter(holder)(self.handle))
        return masked(message, None)


def masked(message: str, settings: Any) -> str:
    """The message without the secrets of a URL, or of a connection's settings."""
    options = getattr(settings, "query", {})
    secrets = [value for name, value in options.items() if _SECRET_OPTION.search(name)]
    for secret in filter(None, [getattr(settings, "password", None), *secrets]):
        message = message.replace(str(secret), "***")
    return _CREDENTIAL.sub("***", message)


def refuse_redshift(name: str) -> None:
    if "redshift" in name.lower():
        raise UsageError(
            "This is Redshift, whose SQL is not PostgreSQL's, and polconf has no dialect for it. "
            "UNLOAD the columns to Parquet files and give those."
        )


class DuckDB(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        with self._connection() as connection:
            return pl.DataFrame(connection.sql(sql).to_arrow_table())

    def describe(self, table: str) -> dict[str, pl.DataType]:
        with self._connection() as connection:
            return relation_schema(connection.sql(f"FROM {table} AS t"))


class DuckDBFile(DuckDB):
    """Opened for each statement, and only to read, so that it is locked no longer than that."""

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        import duckdb

        with duckdb.connect(self.handle, read_only=True) as connection:
            yield connection.execute("SET enable_progress_bar = false")


def relation_schema(relation: Any) -> dict[str, pl.DataType]:
    schema = dict(relation.limit(0).pl().schema)
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if kind.id == "enum":
            schema[name] = pl.Enum(dict(kind.children)["values"])
    return schema


class Spark(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        # The analyser takes a pass for each step, and plans with intervals can have over its 100.
        settings, name = self.handle.conf, "spark.sql.analyzer.maxIterations"
        try:
            return pl.DataFrame(self.handle.sql(sql).toArrow())
        except Exception as error:
            if name not in str(error):
                raise
        before = settings.get(name)
        settings.set(name, 10 * int(before))
        try:
            return pl.DataFrame(self.handle.sql(sql).toArrow())
        finally:
            settings.set(name, before)


class Chdb(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        # Its cursors change the session's settings, and give every result as JSON.
        return pl.DataFrame(self.handle.query(sql, "ArrowTable"))


class ClickHouseConnect(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        # Its other methods add the client's `query_limit`, which would cut the result unseen.
        with self._connection() as client:
            return pl.DataFrame(client.query_arrow(sql, use_strings=True))


class BigQuery(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        rows = self.handle.query_and_wait(sql)
        return _frame([field.name for field in rows.schema], [row.values() for row in rows])

    def describe(self, table: str) -> dict[str, pl.DataType]:
        def dtype(field: Any) -> pl.DataType:
            element = polars_type("bigquery", field.field_type, field.scale)
            return pl.List(element) if field.mode == "REPEATED" else element

        fields = self.handle.query_and_wait(f"SELECT * FROM {table} AS t LIMIT 0").schema
        return {field.name: dtype(field) for field in fields}


class DBAPI(Database):
    """ADBC connections are DB-API connections too."""

    @contextmanager
    def _result(self, sql: str, *, may_fail: bool = True) -> Iterator[Any]:
        with (
            self._connection() as connection,
            self._transaction_kept(connection, may_fail),
            closing(connection.cursor()) as cursor,
        ):
            cursor.execute(sql)
            yield cursor

    @contextmanager
    def _transaction_kept(self, connection: Any, may_fail: bool) -> Iterator[None]:
        """A SELECT may open a transaction, and on PostgreSQL one that fails spoils an open one."""
        if self.dialect.name != "postgres" and not hasattr(connection, "start_transaction"):
            yield
            return
        idle = _is_idle(connection)
        saves = not idle and may_fail and self.dialect.name == "postgres"
        if saves:
            _execute(connection, "SAVEPOINT polconf")
        try:
            yield
        finally:
            # If the connection is lost, the query's own error says so.
            with suppress(Exception):
                if saves:
                    _execute(connection, "ROLLBACK TO polconf")
                    _execute(connection, "RELEASE polconf")
                elif idle and not _is_idle(connection):
                    connection.rollback()

    def fetch(self, sql: str) -> pl.DataFrame:
        if self.dialect.name == "clickhouse":
            with self._connection() as connection:
                if hasattr(getattr(connection, "client", None), "query_arrow"):
                    return pl.DataFrame(connection.client.query_arrow(sql, use_strings=True))
        with self._result(sql) as cursor:
            if hasattr(cursor, "adbc_statement"):
                return _from_adbc(cursor.fetch_arrow_table())
            if hasattr(cursor, "fetchall_arrow"):  # Databricks
                return pl.DataFrame(cursor.fetchall_arrow())
            rows = cursor.fetchall()
            return _frame([column[0] for column in cursor.description], rows)

    def describe(self, table: str) -> dict[str, pl.DataType]:
        if self.dialect.name in _DESCRIBE:
            return super().describe(table)
        if self.dialect.name == "postgres":
            # Redshift has no savepoints.
            with self._result("SELECT version()", may_fail=False) as cursor:
                refuse_redshift(str(cursor.fetchall()))
        no_rows = f"SELECT * FROM {table} AS t LIMIT 0"
        with self._result(no_rows) as cursor:
            cursor.fetchall()
            names, kinds, scales = ([column[i] for column in cursor.description] for i in (0, 1, 5))
            if hasattr(cursor, "adbc_statement") and self.dialect.name != "postgres":
                return _arrow_schema(names, kinds)
        if self.dialect.name == "postgres":
            kinds = list(self._postgres_types(no_rows, len(names)))
        return {
            name: polars_type(self.dialect.name, SNOWFLAKE_TYPES.get(kind, str(kind)), scale)
            for name, kind, scale in zip(names, kinds, scales, strict=True)
        }

    def _postgres_types(self, no_rows: str, count: int) -> Sequence[str]:
        """Each driver has its own codes for types. COALESCE sees through a domain."""
        names = [f"c{index}" for index in range(count)]
        types = ", ".join(f"pg_typeof(COALESCE({name}, NULL))::TEXT AS {name}" for name in names)
        nulls = f"(SELECT 1) AS one LEFT JOIN ({no_rows}) AS t({', '.join(names)}) ON TRUE"
        return self.fetch(f"SELECT {types} FROM {nulls}").row(0)


class SQLAlchemy(DBAPI):
    """Goes to the driver's connection, where nothing in a statement is taken for a parameter."""

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        held = self.handle
        if hasattr(held, "get_bind"):
            # A session is asked for its connection only if that starts no transaction.
            session = held() if callable(held) else held
            held = session.connection() if session.in_transaction() else session.get_bind()
        if hasattr(held, "raw_connection"):
            with closing(held.raw_connection()) as pooled:
                try:
                    yield pooled.dbapi_connection
                except Exception as error:
                    if held.dialect.is_disconnect(error, pooled.dbapi_connection, None):
                        pooled.invalidate()
                    raise
        else:
            with _turn(held):
                yield held.connection.dbapi_connection


def _turn(connection: Any) -> threading.RLock:
    return _LOCKS[hash(connection) % len(_LOCKS)]


def _execute(connection: Any, sql: str) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)


def _is_idle(connection: Any) -> bool:
    """Whether no transaction is open. One may be, where the driver does not say."""
    if hasattr(connection, "start_transaction"):  # Trino
        return connection.transaction is None
    if hasattr(connection, "_in_transaction"):  # pg8000
        return not connection._in_transaction
    if hasattr(connection, "adbc_connection"):
        return connection.adbc_connection.get_option("adbc.postgresql.transaction_status") in _IDLE
    if hasattr(connection, "info") and hasattr(connection.info, "transaction_status"):
        return connection.info.transaction_status in _IDLE
    return getattr(connection, "autocommit", False) is True


def _frame(names: Sequence[str], rows: Iterable[Any]) -> pl.DataFrame:
    cells = (row.values() if isinstance(row, Mapping) else row for row in rows)
    columns = list(zip(*cells, strict=True)) or [()] * len(names)
    return pl.DataFrame(list(map(_series, names, columns)))


def _series(name: str, cells: Sequence[Any]) -> pl.Series:
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, datetime) and first.tzinfo:
        # Each may have a zone of its own.
        cells = [cell and cell.astimezone(UTC) for cell in cells]
    if not isinstance(first, Decimal):
        return pl.Series(name, cells, strict=False)
    import pyarrow as pa

    # Polars would make a null of a decimal that does not fit, and panic at a NaN.
    exact = pa.array([cell if cell is None else cell.normalize(_EXACT) for cell in cells])
    return pl.Series(name, exact.cast(pa.decimal128(38, max(exact.type.scale, 0))))


def adbc_vendor(connection: Any) -> str:
    try:
        # Only PostgreSQL's driver has this option, and asking it for its name opens a transaction.
        _is_idle(connection)
    except connection.Error:
        return str(connection.adbc_get_info()["vendor_name"]).lower()
    return "postgres"


def _from_adbc(table: Any) -> pl.DataFrame:
    """PostgreSQL's driver gives decimals as text, and says so in the field's metadata."""
    import pyarrow as pa

    def column(field: Any, values: Any) -> pl.Series:
        if isinstance(field.type, pa.OpaqueType):
            values = values.cast(field.type.storage_type)
        series = pl.Series(field.name, values)
        is_decimal = (field.metadata or {}).get(b"ADBC:postgresql:typname") == b"numeric"
        return series.cast(pl.Decimal(38, UNSTATED_SCALE)) if is_decimal else series

    return pl.DataFrame(list(map(column, table.schema, table.columns)))


def _arrow_schema(names: Sequence[str], types: Sequence[Any]) -> dict[str, pl.DataType]:
    import pyarrow as pa

    return dict(pl.DataFrame(pa.schema(zip(names, types, strict=True)).empty_table()).schema)
