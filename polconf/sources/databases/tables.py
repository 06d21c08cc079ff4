"""Rows that live in a database, where their queries run."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from polconf.backends.sql.dialects import DUCKDB, SPARK, Dialect, dialect_named
from polconf.dtypes import TEXT
from polconf.errors import (
    COMMAND_LINE,
    PolconfError,
    SourceError,
    UsageError,
    first_line,
    listing,
    pass_on_interrupt,
    unknown,
)
from polconf.sources.base import Source
from polconf.sources.databases.connections import database_of
from polconf.sources.databases.drivers import Database, DuckDBFile, Spark, relation_schema
from polconf.sources.databases.sql_types import polars_type

T = TypeVar("T")
Schema = Mapping[str, pl.DataType]
Write = Callable[[Mapping[Source, str]], str]
"""Writes a statement, given the tables that stand in for sources with no name."""

_NAME_PART = re.compile(r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`]+')
_QUOTED_TEXT = re.compile(r"'([^']{6,})'")


class Stored(Source):
    """`database` is the user's connection, session or relation."""

    dialect: Dialect | None
    _schema: Schema | None

    @abstractmethod
    def run(self, write: Write, others: Sequence[Stored]) -> pl.DataFrame:
        """Runs a statement that reads this source and others in the same database."""

    @contextmanager
    def named(self) -> Iterator[str | None]:
        """A table that stands in for the source while a statement runs, if it needs one."""
        yield None

    @property
    def columns(self) -> Sequence[str] | None:
        return None if self._schema is None else list(self._schema)

    def stored_dtype(self, name: str) -> pl.DataType | None:
        return None if self._schema is None else self._schema[name]

    def resolve(self, name: str, role: str | None = None) -> str:
        """The column of that spelling, or else the one that the name would mean without quotes."""
        return super().resolve(self._spelling(name), role)

    def has(self, name: str) -> bool:
        return super().has(self._spelling(name))

    def _spelling(self, name: str) -> str:
        if isinstance(name, str) and self.dialect and self.columns and name not in self.columns:
            return _meant(name, self.columns, self.dialect)
        return name

    @property
    def is_base_table(self) -> bool:
        """Whether it is known to be stored rows, not a query that may give others each time."""
        return False

    def checksum(self, names: Sequence[str]) -> tuple[Any, ...]:
        """Differs if these columns hold other rows, in whatever order."""
        assert self.dialect is not None
        sums = f"COUNT(*) AS n, {self.dialect.template('checksum')} AS checksum"
        return self._select(names, lambda reads: sums.format(", ".join(reads))).row(0)

    def _select(self, names: Sequence[str], items: Callable[[list[str]], str]) -> pl.DataFrame:
        def write(stand_ins: Mapping[Source, str]) -> str:
            dialect = self.dialect
            assert dialect is not None
            reads = [self.column_sql(dialect, name, "t") for name in names]
            table = self.table_sql(dialect, names, stand_ins.get(self, ""))
            return f"SELECT {items(reads)} FROM {table} AS t"

        return self.attempt("read", lambda: self.run(write, ()))

    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        self.require_connection()
        assert self._schema is not None
        schema: dict[str, Any] = {name: self.dtype(name) for name in names}

        def items(reads: list[str]) -> str:
            return ", ".join(f"{read} AS c{index}" for index, read in enumerate(reads))

        def pull() -> pl.DataFrame:
            fetched = zip(self._select(names, items), schema.items(), strict=True)
            return pl.DataFrame([_typed(column, to).alias(name) for column, (name, to) in fetched])

        return pl.defer(pull, schema=schema)

    def require_connection(self) -> None:
        if self.database is None:
            cure = "Pass one to pcf.table(), or ask for sql() and run that."
            if COMMAND_LINE.get():
                cure = (
                    "Give --connection-env or a DuckDB file, or print the query with polconf sql."
                )
            raise UsageError(f"There is no connection for {self.description}. {cure}")

    def attempt(self, verb: str, work: Callable[[], T]) -> T:
        """Drivers share no class of error, and theirs may hold a password, so none is chained."""
        try:
            return work()
        except PolconfError:
            raise
        except Exception as error:
            pass_on_interrupt(error)
            # Some engines echo the statement on the same line.
            reason = re.split(r"[.:]? [Ii]n scope |: [Ww]hile ", self.redact(first_line(error)))[0]
        assert self.dialect is not None
        raise SourceError(f"{self.dialect.title} could not {verb} {self.description}: {reason}")


def _opener(name: str) -> str:
    return f"--{name}" if COMMAND_LINE.get() else f"pcf.{name}()"


def _typed(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype.is_nested() and column.dtype == pl.String:
        # Snowflake sends JSON, with an element to a line and a word of its own for null.
        return column.str.replace_all(r"(?m)^\s*undefined\b", "null").str.json_decode(dtype)
    return column.cast(dtype)


def _meant(name: str, columns: Sequence[str], dialect: Dialect) -> str:
    if dialect.case == "ignored":
        return next((column for column in columns if column.lower() == name.lower()), name)
    return dialect.folded(name) if dialect.folded(name) in columns else name


class Relation(Stored):
    """A DuckDB relation."""

    description, dialect = "the relation", DUCKDB

    def __init__(self, relation: Any) -> None:
        self.database = relation

    @cached_property
    def _schema(self) -> Schema:  # type: ignore[override]
        return self.attempt("read", lambda: relation_schema(self.database))

    def run(self, write: Write, others: Sequence[Stored]) -> pl.DataFrame:
        result = self.database.query("polconf_rows", write({self: "polconf_rows"}))
        return pl.DataFrame(result.to_arrow_table())


class _OnConnection(Stored):
    _connection: Database

    def run(self, write: Write, others: Sequence[Stored]) -> pl.DataFrame:
        with ExitStack() as stack:
            names = {source: stack.enter_context(source.named()) for source in (self, *others)}
            return self._connection.fetch(write({s: name for s, name in names.items() if name}))


class SparkFrame(_OnConnection):
    """A Spark DataFrame."""

    description, dialect = "the Spark DataFrame", SPARK

    def __init__(self, frame: Any) -> None:
        self._frame, self.database = frame, frame.sparkSession
        self._connection = Spark(self.database, SPARK)
        self._schema = {name: polars_type("spark", kind) for name, kind in frame.dtypes}

    @contextmanager
    def named(self) -> Iterator[str]:
        import uuid

        name = f"polconf_{uuid.uuid4().hex}"
        # Dropping a view of the frame itself would drop the frame from Spark's cache.
        self._frame.selectExpr("*", f"0 AS {name}").createTempView(name)
        try:
            yield name
        finally:
            self.database.catalog.dropTempView(name)


class _Named(_OnConnection):
    """What SQL can name. Without a connection it serves `sql()` only."""

    def __init__(self, connection: Any, schema: Mapping[str, Any] | None, dialect: str | None):
        self.dialect = None if dialect is None else dialect_named(dialect)
        self._declared = None if schema is None else pl.Schema(schema)
        if connection is not None:
            self._connection = database_of(connection, dialect)
            self.database, self.dialect = self._connection.handle, self._connection.dialect
            if isinstance(self._connection, DuckDBFile):
                self.files = [str(self.database)]

    @cached_property
    def _schema(self) -> Schema | None:  # type: ignore[override]
        if self.database is None:
            return self._declared
        dialect = self._connection.dialect
        table = self.table_sql(dialect, (), "")
        found = self.attempt("read", lambda: self._connection.describe(table))
        for name, dtype in (self._declared or {}).items():
            column = name if name in found else _meant(name, list(found), dialect)
            if column not in found:
                raise unknown("column", name, found)
            found[column] = dtype
        return found

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        exact = self.database is not None and dialect is self.dialect
        sql = dialect.column(alias, dialect.quoted(name) if exact else dialect.identifier(name))
        if name in self.derived:
            sql = super().column_sql(dialect, name, alias)
        dtype = self.dtype(name)
        if dtype in TEXT:
            return dialect.template("read_text").format(sql)
        if isinstance(dtype, pl.Datetime):
            return dialect.template("read_instant" if dtype.time_zone else "read_naive").format(sql)
        return dialect.template("read_int128").format(sql) if dtype == pl.Int128 else sql

    def redact(self, message: str) -> str:
        return message if self.database is None else self._connection.redact(message)


class Table(_Named):
    """See `polconf.table`."""

    def __init__(
        self, name: str, connection: Any, schema: Mapping[str, Any] | None, dialect: str | None
    ) -> None:
        self._parts = _NAME_PART.findall(name) if isinstance(name, str) else []
        if not self._parts or ".".join(self._parts) != name or "\0" in name:
            shown = repr(name) if isinstance(name, str) else f"A {type(name).__name__}"
            raise UsageError(f"{shown} is not a table name. Write it like 'schema.table'.")
        if re.match(r"[\s(]*(select|with|from)\s", name, re.IGNORECASE):
            raise UsageError(
                f"{_opener('table')} takes a table's name. For a query, use {_opener('select')}."
            )
        self.description = f"table {name!r}"
        super().__init__(connection, schema, dialect)

    def _path(self, dialect: Dialect) -> list[str]:
        def meant(part: str) -> str:
            quote = part[0]
            return part[1:-1].replace(quote * 2, quote) if quote in '"`' else dialect.folded(part)

        return [*map(meant, self._parts)]

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        return ".".join(map(dialect.quoted, self._path(dialect)))

    @cached_property
    def is_base_table(self) -> bool:
        dialect = self._connection.dialect
        path = self._path(dialect)
        if dialect.name == "bigquery":
            path = ".".join(path).split(".")
        *folders, name = (part.lower() for part in path) if dialect.name == "trino" else path
        tests = ["table_type = 'BASE TABLE'", f"table_name = {dialect.text(name)}"]
        if dialect.name != "bigquery":  # There each dataset has its own list.
            schema = dialect.text(folders.pop()) if folders else dialect.template("current_schema")
            tests.append(f"table_schema = {schema}")
        tables = ".".join([*map(dialect.quoted, folders), "INFORMATION_SCHEMA.TABLES"])
        # A user who may not read the list still gets an answer, after a check of the rows.
        with suppress(SourceError):
            sql = f"SELECT 1 AS found FROM {tables} WHERE {' AND '.join(tests)}"
            return not self.attempt("list", lambda: self._connection.fetch(sql)).is_empty()
        return False


class Selected(_Named):
    """See `polconf.select`."""

    description = "the SELECT"

    def __init__(
        self, sql: str, connection: Any, schema: Mapping[str, Any] | None, dialect: str | None
    ) -> None:
        if not isinstance(sql, str) or "\0" in sql or len(sql.split()) < 2:
            raise UsageError(
                f"{_opener('select')} takes a query's text. For a name, use {_opener('table')}."
            )
        self._sql = sql.strip().rstrip(";")
        super().__init__(connection, schema, dialect)

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        # On lines of its own, since it may end in a comment.
        return f"(\n{self._sql}\n)"

    def redact(self, message: str) -> str:
        """A table function may take a password."""
        for text in _QUOTED_TEXT.findall(self._sql):
            message = message.replace(text, "***")
        return super().redact(message)


def of_ibis(table: Any) -> Selected:
    """An Ibis table, as the SELECT that it stands for on its backend's connection."""
    backend = table.get_backend()
    database_of(backend, None)
    # It makes the in-memory tables and functions that the SELECT names.
    backend._run_pre_execute_hooks(table)
    return Selected(backend.compile(table), backend, None, None)


def of_duckdb_file(path: str) -> Table:
    """The file's only table or view."""
    sql = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
    listed = Selected(sql, path, None, None)
    listed.description = repr(path)
    tables = listed.attempt("read", lambda: listed.run(lambda _: sql, ())).rows()
    if len(tables) != 1:
        names = [f"{schema}.{name}".removeprefix("main.") for schema, name in tables]
        how = "--table NAME" if COMMAND_LINE.get() else f"pcf.table(NAME, {path!r})"
        found = f"the tables {listing(names)}. Choose one with {how}" if names else "no table"
        raise UsageError(f"The DuckDB file {path!r} holds {found}.")
    return Table(".".join(map(DUCKDB.quoted, tables[0])), path, None, None)
