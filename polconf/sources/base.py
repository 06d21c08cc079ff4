"""What every source of rows offers to the engines."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, reduce
from numbers import Real
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.dtypes import TEXT
from polconf.errors import (
    DataError,
    UsageError,
    listing,
    option,
    require_choice,
    require_whole,
    unknown,
)
from polconf.ir.steps import Table
from polconf.sources.derived import Computed, Derived, computed, way_to_field
from polconf.sources.rare_types import WIDE_INTEGERS, type_for_duckdb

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
        named = self.null_values
        for values in named.values() if isinstance(named, Mapping) else [named]:
            _as_words(values)

    def redact(self, message: str) -> str:
        for name, value in (self.storage_options or {}).items():
            if _SECRET_OPTION.search(name) and isinstance(value, str) and value:
                message = message.replace(value, "***")
        return message

    def require_obeyed(self, *sources: Source) -> None:
        """Refuses an option that none of an evaluation's sources can obey."""
        for name, purpose in _PURPOSES.items():
            if getattr(self, name) not in (None, {}) and not any(name in s.obeys for s in sources):
                described = " or ".join(source.description for source in sources)
                raise UsageError(
                    f"{option(name)} is for {purpose}, not for {described}. Leave it out."
                )
        for name in self.null_values if isinstance(self.null_values, Mapping) else ():
            if not any(source.has(name) for source in sources):
                error = unknown("column", name, [n for s in sources for n in s.columns or ()])
                raise UsageError(f"In {option('null_values')}: {error}")


def _as_words(values: Any) -> list[str] | None:
    if values is None:
        return None
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    for value in (listed := [*listed]):
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise UsageError(f"{option('null_values')} takes words and numbers, not {value!r}.")
    return [value if isinstance(value, str) else str(value).removesuffix(".0") for value in listed]


def _as_values(word: str, dtype: pl.DataType | None) -> list[Any]:
    """What a word or a number would be in a column of this type."""
    number = pl.Series([word]).cast(pl.Float64, strict=False).fill_nan(None).item()
    whole = pl.Series([word.removesuffix(".0")]).cast(pl.Int64, strict=False).item()
    if dtype is None:
        return [word if number is None else number if whole is None else whole]
    if dtype in TEXT:
        words = [word] if whole is None or str(whole) != word else [word, f"{word}.0"]
        return [w for w in words if not isinstance(dtype, pl.Enum) or w in dtype.categories]
    if dtype.is_numeric() and number is not None:
        stored = pl.Series([word if whole is None else str(whole)]).cast(dtype, strict=False)
        return (
            stored.cast(pl.Int64 if dtype.is_integer() else pl.Float64, strict=False)
            .drop_nulls()
            .to_list()
        )
    with suppress(ValueError):
        if dtype == pl.Date:
            return [date.fromisoformat(word)]
    return []


_SECRET_OPTION = re.compile("key|secret|token|password|sas|credential|account", re.IGNORECASE)
_PURPOSES = {
    "storage_options": "URLs",
    "version": "Delta and Iceberg tables",
    "encoding": "CSV and JSON",
    "separator": "CSV",
    "sheet": "workbooks",
    **dict.fromkeys(("skip_rows", "header"), "CSV and workbooks"),
    **dict.fromkeys(("decimal", "date_format"), "CSV, JSON and workbooks"),
}


class Source(Table, ABC):
    description: str
    """Names the source in a message."""
    files: Sequence[str] = ()
    obeys: Collection[str] = ()
    """The `ReadOptions` that apply to it, besides `null_values`, which applies to all."""
    _height: int | None = None
    null_values: NullValues | Mapping[str, NullValues] | None = None
    resident = False
    """The rows are in memory already."""
    database: Any = None
    """The connection or relation whose engine holds the rows."""

    @property
    @abstractmethod
    def columns(self) -> Sequence[str] | None:
        """None where there is only a name, and no schema."""

    def stored_dtype(self, name: str) -> pl.DataType | None:
        raise NotImplementedError

    def stored_frame(self, names: Sequence[str]) -> pl.LazyFrame:
        raise NotImplementedError

    @cached_property
    def derived(self) -> dict[str, Derived]:
        """The fields and expressions that have been resolved, by the names that they were given."""
        return {}

    def dtype(self, name: str) -> pl.DataType | None:
        return self.derived[name].dtype if name in self.derived else self.stored_dtype(name)

    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        """These columns, for Polars."""
        rows = self.stored_frame(self.inputs(names))
        if not (made := [name for name in names if name in self.derived]):
            return rows
        # Under other names, since a text file has one for each type of a column.
        slots = {name: f"\x01{name}" for name in (*self.inputs(names), *made)}
        rows = read_as(rows, {slots[name]: name for name in self.inputs(names)})
        for name, one in ((name, self.derived[name]) for name in made):
            rows = rows.with_columns(by_name(slots[to]).alias(n) for n, to in one.inputs.items())
            rows = rows.with_columns(one.expression.alias(slots[name]))
        return read_as(rows, {name: slots[name] for name in names})

    def inputs(self, names: Sequence[str]) -> list[str]:
        """The stored columns that these are made from."""
        each = (self.derived[n].inputs.values() if n in self.derived else [n] for n in names)
        return list(dict.fromkeys(name for inputs in each for name in inputs))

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
        if name not in self.derived:
            return dialect.column(alias, dialect.identifier(name))
        if not self.derived[name].fields:
            raise UsageError(
                f"{name.rpartition(' #')[0]!r} is a Polars expression, which SQL cannot run. "
                "Store it as a column, or compute it in pcf.select()."
            )
        parts = (*self.inputs([name]), *self.derived[name].fields)
        return ".".join([alias, *map(dialect.quoted, parts)])

    def duckdb_reads(self, names: Sequence[str]) -> bool:
        """Whether DuckDB reads these columns for itself, as `table_sql` names them."""
        return False

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return iter(self.frame(names).collect_batches())

    def for_duckdb(self, names: Sequence[str]) -> object:
        """These columns as something that a connection can register."""
        return _arrow(self.frame(names).collect()) if self.resident else _Stream(self, names)

    def null_words(self, name: str) -> list[str] | None:
        """The `null_values` that were given for a resolved column."""
        if not isinstance(self.null_values, Mapping):
            return _as_words(self.null_values)
        named = [v for other, v in self.null_values.items() if self.is_same_column(name, other)]
        return [word for values in named for word in _as_words(values) or ()] if named else None

    def is_same_column(self, name: str, other: str) -> bool:
        return self.has(other) and self.resolve(other) == name

    def missing_values(self, name: str) -> list[Any]:
        words = self.null_words(name) or ()
        return [value for word in words for value in _as_values(word, self.dtype(name))]

    def culprit(self, names: Sequence[str]) -> str | None:
        """After an engine has failed: the file in which these columns cannot be read, if any."""
        return None

    def require_64_bits(self, names: Sequence[str]) -> None:
        """After an engine has failed to convert a value: names a column that is to blame."""
        for name in names if self.database is None else ():
            dtype = self.dtype(name)
            if dtype in (pl.UInt64, *WIDE_INTEGERS) or dtype == pl.Decimal:
                lost = by_name(name).cast(pl.Int64, strict=False).is_null()
                for value in self.frame([name]).drop_nulls().filter(lost).head(1).collect()[name]:
                    raise DataError(
                        f"Column {name!r} holds {value}, which is past 64 bits. Cast it to text."
                    )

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
        if isinstance(name, Computed):
            return self._resolve_expression(name)
        if self.columns is None or name in self.columns or name in self.derived:
            return name
        for root in (root for root in self.columns if name.startswith(f"{root}.")):
            if found := way_to_field(name[len(root) + 1 :], self.dtype(root)):
                value = reduce(lambda whole, part: whole.struct[part], found[0], by_name(root))
                self.derived[name] = Derived(value, {root: root}, found[1], found[0])
                return name
        raise unknown("column", name, self.columns)

    def _resolve_expression(self, name: Computed) -> str:
        if self.database is not None or self.columns is None:
            raise UsageError(
                f"{name!r} is a Polars expression, which {self.description} cannot run. "
                "Compute it in pcf.select()."
            )
        for known, one in self.derived.items():
            if not one.fields and one.expression.meta.eq(name.expression):
                return known
        inputs = {root: self.resolve(root) for root in name.expression.meta.root_names()}
        for root in (root for root, stored in inputs.items() if stored in self.derived):
            raise UsageError(f"In an expression, reach {root!r} with .struct.field().")
        self.derived[known := f"{name} #{len(self.derived) + 1}"] = computed(
            name, inputs, self.dtype
        )
        return known

    def has(self, name: str) -> bool:
        """Whether `resolve` would find the column."""
        with suppress(UsageError):
            return self.resolve(name) is not None
        return False

    def require_distinct_case(self, name: str) -> None:
        """SQL engines would read `Score` for `score` where a table has both."""
        twins = [other for other in self.columns or () if other.lower() == name.lower()]
        if len(twins) > 1:
            raise UsageError(
                f"The columns {listing(twins)} differ only by case, which SQL cannot tell apart. "
                "Rename one, or use the Polars engine."
            )


def _arrow(rows: pl.DataFrame) -> Any:
    return pl.DataFrame([column.cast(type_for_duckdb(column.dtype)) for column in rows]).to_arrow()


class _Stream:
    """Starts anew at each scan. Given a LazyFrame, DuckDB would collect all of it first."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._source, self._names = source, names
        self._schema = _arrow(pl.DataFrame(schema=source.frame(names).collect_schema())).schema

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        def batches() -> Iterator[object]:
            for rows in self._source.batches(self._names):
                yield from _arrow(rows).to_batches()

        return pa.RecordBatchReader.from_batches(self._schema, batches()).__arrow_c_stream__()


def by_name(name: str) -> pl.Expr:
    """A column whose name is only a name: `pl.col` takes `*` and `^a.*$` for patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.by_name(name, require_all=True).as_expr()
    return pl.col(name)


def read_as(frame: pl.LazyFrame, columns: Mapping[str, str]) -> pl.LazyFrame:
    return frame.select(by_name(theirs).alias(ours) for ours, theirs in columns.items())
