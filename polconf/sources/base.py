"""What every source of rows offers to the engines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import UsageError, listing, option, require_choice, require_whole, unknown

if TYPE_CHECKING:
    import duckdb


# Up to here, preparing for a large job takes longer than the job.
FEW_ROWS = 100_000
_QUICKLY_COUNTED_FILES = 20
POLARS_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
NullValues = str | float | Sequence[str | float]


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source. Most are needed only where a file is ambiguous, as the error says."""

    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    """For URLs: Polars' `storage_options`, on either engine."""
    version: int | None = None
    """An earlier version of a Delta table, or the id of an Iceberg snapshot."""
    encoding: str | None = None
    """Of a text file, such as "cp1251"."""
    separator: str | None = None
    """The character between the fields of a text file."""
    skip_rows: int | None = None
    """Lines to pass over at the top of a text file or sheet."""
    header: bool | None = None
    """False where the first row is data. The columns are then column_1, column_2 and so on."""
    decimal: str | None = None
    """The decimal mark, "." or ","."""
    date_format: str | None = None
    """Such as "%d/%m/%Y"."""
    null_values: NullValues | Mapping[str, NullValues] | None = None
    """The words or numbers that mean missing, in all columns or by column."""
    sheet: str | None = None
    """The sheet of a workbook. Defaults to the first."""

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal mark", self.decimal, ".,")
        for name in ("skip_rows", "version"):
            if (number := getattr(self, name)) is not None:
                require_whole(name, number, 0, 2**63 - 1 if name == "version" else 2**31)
        texts = dict.fromkeys(("encoding", "separator", "date_format", "sheet"), (str, "text"))
        others = {"header": (bool, "True or False"), "storage_options": (Mapping, "a dict")}
        for name, (kind, wanted) in (texts | others).items():
            if not isinstance(value := getattr(self, name), kind | None) or value == "":
                raise UsageError(f"{option(name)} takes {wanted}, not {type(value).__name__}.")

    def require_obeyed(self, *sources: Source) -> None:
        """Refuses an option that none of an evaluation's sources can obey."""
        for name, purpose in _PURPOSES.items():
            if getattr(self, name) not in (None, {}) and not any(name in s.obeys for s in sources):
                described = " or ".join(source.description for source in sources)
                raise UsageError(
                    f"{option(name)} is for {purpose}, not for {described}. Leave it out."
                )


_PURPOSES = {
    "storage_options": "URLs",
    "version": "Delta and Iceberg tables",
    "encoding": "CSV and JSON",
    "separator": "CSV",
    "sheet": "workbooks",
    **dict.fromkeys(("skip_rows", "header"), "CSV and workbooks"),
    **dict.fromkeys(("decimal", "date_format"), "CSV, JSON and workbooks"),
}


class Source(ABC):
    description: str
    """Names the source in a message."""
    files: Sequence[str] = ()
    obeys: Collection[str] = ()
    """The `ReadOptions` that apply to it, besides `null_values`, which applies to all."""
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
