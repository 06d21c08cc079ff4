"""One way to ask a database for rows and for a table's types, whatever the driver.

No driver is imported: the user has already made the connection.
"""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from operator import attrgetter
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import DIALECTS, Dialect, dialect_named
from polconf.errors import UsageError, listing
from polconf.sources.databases.sql_types import SNOWFLAKE_TYPES, UNSTATED_SCALE, polars_type

# Words in the name of a driver's module or vendor, beside the dialect's own name.
_DRIVERS = {
    "psycopg": "postgres",
    "pg8000": "postgres",
    "chdb": "clickhouse",
    "databricks": "spark",
}
_CREDENTIAL = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=password=)\S+|(?<=token=)\S+", re.IGNORECASE)
_DESCRIBE = {
    "clickhouse": "DESCRIBE ({0})",
    "spark": "DESCRIBE QUERY {0}",
    "duckdb": "DESCRIBE {0}",
}
_IDLE = (0, "idle")
# Two threads on one connection would end each other's transactions.
_LOCKS = [threading.RLock() for _ in range(61)]


class Database(ABC):
    def __init__(self, handle: Any, dialect: Dialect) -> None:
        self.handle, self.dialect = handle, dialect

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
        for holder in ("url", "engine.url", "info"):
            with suppress(Exception):
                if password := attrgetter(f"{holder}.password")(self.handle):
                    message = message.replace(password, "***")
        return _CREDENTIAL.sub("***", message)


class DuckDB(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        with _turn(self.handle):
            return pl.DataFrame(self.handle.sql(sql).to_arrow_table())

    def describe(self, table: str) -> dict[str, pl.DataType]:
        with _turn(self.handle):
            return relation_schema(self.handle.sql(f"FROM {table} AS t"))


def relation_schema(relation: Any) -> dict[str, pl.DataType]:
    schema = dict(relation.limit(0).pl().schema)
    for name, kind in zip(relation.columns, relation.types, strict=True):
        if kind.id == "enum":
            schema[name] = pl.Enum(dict(kind.children)["values"])
    return schema


class Spark(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        return pl.DataFrame(self.handle.sql(sql).toArrow())


class Chdb(Database):
    def fetch(self, sql: str) -> pl.DataFrame:
        # Its cursors change the session's settings, and give every result as JSON.
        return pl.DataFrame(self.handle.query(sql, "ArrowTable"))


class DBAPI(Database):
    """ADBC connections are DB-API connections too."""

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with _turn(self.handle):
            yield self.handle

    @contextmanager
    def _result(self, sql: str) -> Iterator[Any]:
        with (
            self._connection() as connection,
            self._transaction_kept(connection),
            closing(connection.cursor()) as cursor,
        ):
            cursor.execute(sql)
            yield cursor

    @contextmanager
    def _transaction_kept(self, connection: Any) -> Iterator[None]:
        """On PostgreSQL a SELECT opens a transaction, and one that fails spoils an open one."""
        if self.dialect.name != "postgres":
            yield
            return
        idle = _is_idle(connection)
        if not idle:
            _execute(connection, "SAVEPOINT polconf")
        try:
            yield
        finally:
            # If the connection is lost, the query's own error says so.
            with suppress(Exception):
                if not idle:
                    _execute(connection, "ROLLBACK TO polconf")
                    _execute(connection, "RELEASE polconf")
                elif not _is_idle(connection):
                    connection.rollback()

    def fetch(self, sql: str) -> pl.DataFrame:
        with self._result(sql) as cursor:
            if hasattr(cursor, "adbc_statement"):
                return _from_adbc(cursor.fetch_arrow_table())
            rows = cursor.fetchall()
            names = [column[0] for column in cursor.description]
        cells = (row.values() if isinstance(row, Mapping) else row for row in rows)
        columns = list(zip(*cells, strict=True)) or [()] * len(names)
        return pl.DataFrame(list(map(_series, names, columns)))

    def describe(self, table: str) -> dict[str, pl.DataType]:
        if self.dialect.name in _DESCRIBE:
            return super().describe(table)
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
        if hasattr(self.handle, "raw_connection"):
            with closing(self.handle.raw_connection()) as pooled:
                try:
                    yield pooled.dbapi_connection
                except Exception as error:
                    if self.handle.dialect.is_disconnect(error, pooled.dbapi_connection, None):
                        pooled.invalidate()
                    raise
        else:
            with _turn(self.handle):
                yield self.handle.connection.dbapi_connection


def _turn(connection: Any) -> threading.RLock:
    return _LOCKS[hash(connection) % len(_LOCKS)]


def _execute(connection: Any, sql: str) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)


def _is_idle(connection: Any) -> bool:
    """Whether no transaction is open. One may be, where the driver does not say."""
    if hasattr(connection, "adbc_connection"):
        return connection.adbc_connection.get_option("adbc.postgresql.transaction_status") in _IDLE
    if hasattr(connection, "info") and hasattr(connection.info, "transaction_status"):
        return connection.info.transaction_status in _IDLE
    return getattr(connection, "autocommit", False) is True


def _series(name: str, cells: Sequence[Any]) -> pl.Series:
    if not isinstance(next((cell for cell in cells if cell is not None), None), Decimal):
        return pl.Series(name, cells, strict=False)
    import pyarrow as pa

    # Polars would make a null of a decimal that does not fit, and panic at a NaN.
    exact = pa.array(cells)
    return pl.Series(name, exact.cast(pa.decimal128(38, exact.type.scale)))


def _adbc_vendor(connection: Any) -> str:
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


def database_of(connection: Any, dialect: str | None) -> Database:
    modules = " ".join(kind.__module__ for kind in type(connection).__mro__)
    driver: type[Database]
    if "sqlalchemy.engine" in modules:
        driver, modules = SQLAlchemy, connection.dialect.name
    elif "pyspark" in modules and hasattr(connection, "sql"):
        driver = Spark
    elif "chdb" in modules and hasattr(connection, "query"):
        driver = Chdb
    elif "duckdb" in modules and hasattr(connection, "sql"):
        driver = DuckDB
    elif hasattr(connection, "cursor"):
        driver = DBAPI
        if dialect is None and hasattr(connection, "adbc_get_info"):
            modules = _adbc_vendor(connection)
    else:
        # Never its value: a URL holds a password.
        raise UsageError(
            f"A {type(connection).__name__} is not a connection. Give a DB-API or ADBC "
            "connection, a SQLAlchemy engine or a SparkSession."
        )
    words = {name: name for name in DIALECTS} | _DRIVERS
    dialect = dialect or next((name for word, name in words.items() if word in modules), None)
    if dialect is None:
        raise UsageError(
            f"This {type(connection).__name__} does not say which SQL it takes. "
            f"Give dialect=, one of {listing(list(DIALECTS))}."
        )
    return driver(connection, dialect_named(dialect))
