"""What a user holds, such as a client, a session or a URL, as a `Database`."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

from polconf.backends.sql.dialects import DIALECTS, DUCKDB, dialect_named
from polconf.errors import SourceError, UsageError, first_line, listing, option
from polconf.sources.databases import drivers
from polconf.sources.databases.drivers import Database

# Words in the name of a driver's module or vendor, and the dialect that each means.
_DIALECTS = {name: name for name in DIALECTS} | {
    "psycopg": "postgres",
    "pg8000": "postgres",
    "chdb": "clickhouse",
    "databricks": "spark",
}
# A word in the module of a connection's class, a method that it has, and how to use it.
_CLIENTS: tuple[tuple[str, str, type[Database]], ...] = (
    ("pyspark", "sql", drivers.Spark),
    ("clickhouse_connect", "query_arrow", drivers.ClickHouseConnect),
    ("chdb", "query", drivers.Chdb),
    ("google.cloud.bigquery", "query_and_wait", drivers.BigQuery),
    ("duckdb", "sql", drivers.DuckDB),
    ("", "cursor", drivers.DBAPI),
)
# What SQLAlchemy calls the driver that polconf's extras install.
_SCHEMES = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "clickhouse": "clickhousedb",
}


def is_duckdb_file(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (never raises)
        return False
    with Path(path).open("rb") as file:
        return file.read(12)[8:] == b"DUCK" and Path(path).stat().st_size % 4096 == 0


def database_of(connection: Any, dialect: str | None) -> Database:
    if isinstance(connection, str | os.PathLike):
        text = os.fspath(connection).removeprefix("duckdb:///")
        if is_duckdb_file(text):
            return drivers.DuckDBFile(_same(Path(text).resolve()), DUCKDB)
        if "://" not in text:
            # Never its value, which may hold a password.
            raise UsageError(
                "The connection is neither a DuckDB file nor a URL such as "
                "postgresql://user:password@host/database."
            )
        connection = _engine(text)
    modules = " ".join(kind.__module__ for kind in type(connection).__mro__)
    if "snowflake.snowpark" in modules and hasattr(connection, "connection"):
        return database_of(connection.connection, dialect)
    if "ibis.backends" in modules:
        return _of_ibis(connection, dialect)
    driver: type[Database] | None
    if "sqlalchemy.orm" in modules and hasattr(connection, "get_bind"):
        driver, modules = drivers.SQLAlchemy, connection.get_bind().dialect.name
    elif "sqlalchemy.engine" in modules and hasattr(connection, "dialect"):
        driver, modules = drivers.SQLAlchemy, connection.dialect.name
    else:
        fitting = (d for word, call, d in _CLIENTS if word in modules and hasattr(connection, call))
        driver = next(fitting, None)
        if dialect is None and hasattr(connection, "adbc_get_info"):
            modules = drivers.adbc_vendor(connection)
    drivers.refuse_redshift(modules)
    if driver is None:
        raise UsageError(
            f"A {type(connection).__name__} is not a connection. Give a DB-API or ADBC connection, "
            "a warehouse's client or session, a SQLAlchemy engine or session, or a URL."
        )
    dialect = dialect or next((name for word, name in _DIALECTS.items() if word in modules), None)
    if dialect is None:
        raise UsageError(
            f"This {type(connection).__name__} does not say which SQL it takes. "
            f"Give {option('dialect')}, one of {listing(list(DIALECTS))}."
        )
    return driver(connection, dialect_named(dialect))


@cache
def _same(path: Path) -> Path:
    """One object for each file, as there is one for each connection."""
    return path


@cache
def _engine(url: str) -> Any:
    """It connects for each statement, so it holds nothing open."""
    scheme, rest = url.split("://", 1)
    drivers.refuse_redshift(scheme)
    try:
        import sqlalchemy
    except ImportError:
        raise UsageError("A URL needs SQLAlchemy: pip install 'polconf[url]'.") from None
    try:
        parsed = sqlalchemy.make_url(f"{_SCHEMES.get(scheme, scheme)}://{rest}")
    except (sqlalchemy.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or "@" in f"{parsed.host}{parsed.database}":
        raise UsageError(
            "The connection's URL cannot be read. Write it like "
            "postgresql://user:password@host/database, with %40 for an @ in the password."
        )
    try:
        return sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError):
        error: Exception = UsageError(
            f"No driver is installed for {scheme}:// URLs. Install its SQLAlchemy dialect."
        )
    except Exception as failure:
        reason = drivers.masked(first_line(failure), parsed)
        error = SourceError(f"The {scheme}:// URL cannot be opened: {reason}")
    # Raised out here, so that the driver's error, which may hold the password, is not its context.
    raise error


def _of_ibis(backend: Any, dialect: str | None) -> Database:
    held = {"pyspark": "_session", "bigquery": "client"}.get(backend.name, "con")
    if not any(word in backend.name for word in _DIALECTS) or not hasattr(backend, held):
        raise UsageError(
            f"polconf writes no SQL for Ibis's {backend.name} backend. "
            "Fetch the columns first, with to_polars()."
        )
    return database_of(getattr(backend, held), dialect)
