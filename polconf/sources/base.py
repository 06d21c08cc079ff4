"""What every source of rows offers to the engines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import UsageError, listing, unknown

if TYPE_CHECKING:
    import duckdb


# Up to here, preparing for a large job takes longer than the job.
FEW_ROWS = 100_000
_QUICKLY_COUNTED_FILES = 20
POLARS_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


class ReadOptions(TypedDict, total=False):
    """How to read files. Each is needed only where a file is ambiguous, and the error says so."""

    storage_options: Mapping[str, Any] | None
    """For URLs: Polars' `storage_options`, on either engine."""
    encoding: str | None
    """Of a text file, such as "cp1251"."""
    separator: str | None
    """The character between the fields of a text file."""
    skip_rows: int | None
    """Lines to pass over at the top of a text file or sheet."""
    decimal: str | None
    """The decimal mark, "." or ","."""
    date_format: str | None
    """Such as "%d/%m/%Y"."""
    null_values: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
    """The text that means missing, in all columns or by column. `[]`: only empty fields."""
    sheet: str | None
    """The sheet of a workbook. Defaults to the first."""


class Source(ABC):
    description: str
    """Names the source in a message."""
    files: Sequence[str] = ()
    _height: int | None = None
    is_text = False
    resident = False
    """The rows are in memory already."""
    database: Any = None
    """The connection or relation whose engine holds the rows."""

    @property
    @abstractmethod
    def columns(self) -> Sequence[str] | None:
        """None where there is only a name, and no schema."""

    @abstractmethod
    def dtype(self, name: str) -> pl.DataType | None: ...

    @abstractmethod
    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        """These columns, for Polars."""

    @property
    def is_local(self) -> bool:
        """Whether reading a few rows first costs next to nothing."""
        return self.resident

    def height(self, names: Sequence[str]) -> int | None:
        """How many rows there were when first asked, if that is quick to find out."""
        is_quick = self.resident or (self.is_local and len(self.files) <= _QUICKLY_COUNTED_FILES)
        if self._height is None and is_quick:
            counted = self.frame(names).select(pl.len())
            # Polars cannot count 2^32 rows. Any other fault shows again when they are read.
            with suppress(pl.exceptions.ComputeError):
                self._height = counted.collect(engine="in-memory").item()
        return self._height

    def is_small(self, names: Sequence[str]) -> bool:
        height = self.height(names)
        return height is not None and height <= FEW_ROWS

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        """What follows FROM. A source that SQL cannot name is read as the table `registered_as`."""
        return dialect.identifier(registered_as)

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        return dialect.column(alias, dialect.identifier(name))

    def attach(
        self, connection: duckdb.DuckDBPyConnection, names: Sequence[str], registered_as: str
    ) -> None:
        """Lets a DuckDB connection of polconf's own read what `table_sql` names."""
        frame = self.frame(names)
        connection.register(registered_as, frame.collect().to_arrow() if self.resident else frame)

    def culprit(self, names: Sequence[str]) -> str | None:
        """After an engine has failed: the file in which these columns cannot be read, if any."""
        return None

    def tolerant(self) -> Source:
        """For an audit: the same rows, with NaN for text that should be a number."""
        return self

    def redact(self, message: str) -> str:
        """An engine's message without this source's credentials."""
        return message

    def resolve(self, name: str, role: str | None = None) -> str:
        """The source's spelling of a column. `role` is what a task reads it as, such as "score"."""
        if not isinstance(name, str) or "\0" in name:
            if hasattr(name, "__len__") and not isinstance(name, str):
                raise UsageError(
                    f"A column is given by its name, not as a {type(name).__name__}. Values go in "
                    "a dict: pcf.binary({'y': y, 'p': p}, truth='y', score='p')."
                )
            raise UsageError(f"A column is given by its name, not as {listing([name])}.")
        if self.columns is not None and name not in self.columns:
            raise unknown("column", name, self.columns)
        return name

    def has(self, name: str) -> bool:
        """Whether `resolve` would find the column."""
        return self.columns is None or name in self.columns

    def require_distinct_case(self, name: str) -> None:
        """SQL engines would read `Score` for `score` where a table has both."""
        twins = [other for other in self.columns or () if other.lower() == name.lower()]
        if len(twins) > 1:
            raise UsageError(
                f"The columns {listing(twins)} differ only by case, which SQL cannot tell apart. "
                "Rename one, or use the Polars engine."
            )


def by_name(name: str) -> pl.Expr:
    """A column whose name is only a name: `pl.col` takes `*` and `^a.*$` for patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.by_name(name, require_all=True).as_expr()
    return pl.col(name)


def read_as(frame: pl.LazyFrame, columns: Mapping[str, str]) -> pl.LazyFrame:
    return frame.select(by_name(theirs).alias(ours) for ours, theirs in columns.items())
