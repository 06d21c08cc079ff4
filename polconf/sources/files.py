"""Files with typed columns, as one table: the same partitions and types on every engine."""

from __future__ import annotations

import glob
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import groupby, islice
from typing import Any
from urllib.parse import unquote

import polars as pl

from polconf.dtypes import TEXT
from polconf.errors import SourceError
from polconf.sources.base import POLARS_ERRORS, Source, by_name
from polconf.sources.contents import File, reading
from polconf.sources.rare_types import readable

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
NARROW_FLOATS = (pl.Float32, pl.Float16)
NULL_FOLDERS = ["", "NULL", "null", "None", "nan", "NaT", "<NA>"]
"""What other writers call a missing value, which is plain among numbers and dates."""
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_PARTITION_TYPES: dict[str, Callable[[str], object]] = {
    r"0|-?[1-9][0-9]{0,17}": int,
    "(?i)true|false": lambda text: text.lower() == "true",
    r"\d{4}-\d\d-\d\d": date.fromisoformat,
    rf"{_TIME}|\d{{4}}-\d\d-\d\d": datetime.fromisoformat,
    rf"{_TIME}(Z|[+-]\d\d(:?\d\d)?)": lambda text: datetime.fromisoformat(text).astimezone(UTC),
}
Schema = Mapping[str, pl.DataType]
_Columns = tuple[tuple[str, pl.DataType], ...]


def matches(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern, recursive=True, include_hidden=True))  # noqa: PTH207


def partitions(files: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """For each `key=value` folder name, its value for each file."""
    found: dict[str, dict[str, str | None]] = defaultdict(dict)
    for file in (file for file in files if "=" in file):
        for key, value in re.findall(
            r"([^/\\=]+)=([^/\\]*)[/\\]", file.partition("?")[0] if "://" in file else file
        ):
            found[key][file] = None if value == HIVE_NULL else unquote(value)
    return dict(found)


class TypedFiles(Source):
    def __init__(self, description: str, files: Sequence[str]) -> None:
        self.description, self.files = description, files

    @property
    def is_local(self) -> bool:
        return True

    @abstractmethod
    def file_schema(self, file: str) -> Schema: ...

    @abstractmethod
    def read(self, files: Sequence[str], columns: Schema) -> pl.LazyFrame:
        """These columns of files that all hold them in these types."""

    @cached_property
    def _layouts(self) -> list[tuple[dict[str, pl.DataType], list[str]]]:
        """Each schema, with the files that have it."""
        alike: dict[_Columns, list[str]] = defaultdict(list)
        for schema, files in groupby(self.files, self.file_schema):
            alike[*schema.items(),] += files
        return [(dict(columns), files) for columns, files in alike.items()]

    @cached_property
    def stored(self) -> dict[str, None]:
        return dict.fromkeys(name for schema, _ in self._layouts for name in schema)

    @cached_property
    def _partitions(self) -> dict[str, dict[str, Any]]:
        """Each file's typed value. A real column wins over a folder's name."""
        return {
            key: dict(
                zip(
                    texts, _typed_partition(pl.Series(texts.values(), dtype=pl.String)), strict=True
                )
            )
            for key, texts in partitions(self.files).items()
            if key not in self.stored
        }

    @property
    def columns(self) -> Sequence[str]:
        return [*self.stored, *self._partitions]

    def stored_dtype(self, name: str) -> pl.DataType:
        if name in self._partitions:
            return pl.Series(self._partitions[name].values()).dtype
        examples = {
            readable(name, by_name(name), schema[name])[1]: files[0]
            for schema, files in self._layouts
            if name in schema
        }
        types = [dtype for dtype in examples if dtype != pl.Null] or [pl.Null()]
        if len(types) == 1:
            return types[0]
        zones = {t.time_zone if isinstance(t, pl.Datetime) else t for t in types}
        if all(dtype == pl.Datetime for dtype in types) and (None not in zones or len(zones) == 1):
            return pl.Datetime("us", zones.pop() if len(zones) == 1 else "UTC")  # type: ignore[arg-type]
        if all(dtype.is_numeric() for dtype in types) and any(t.is_float() for t in types):
            return pl.Float64()
        if all(t.is_numeric() or t == pl.Boolean for t in types) or all(
            t == pl.List for t in types
        ):
            with suppress(pl.exceptions.PolarsError):
                empties = [pl.DataFrame(schema={"value": dtype}) for dtype in types]
                common = pl.concat(empties, how="vertical_relaxed").dtypes[0]
                if (
                    len(
                        {
                            t.inner.is_numeric()
                            for t in types
                            if isinstance(t, pl.List) and t.inner != pl.Null
                        }
                    )
                    < 2
                ):
                    return common
        if all(dtype in TEXT for dtype in types):
            return pl.String()
        found = ", ".join(f"{dtype} in {examples[dtype]!r}" for dtype in types[:3])
        raise SourceError(f"Column {name!r} is {found}. Write it with one type in every file.")

    def culprit(self, names: Sequence[str]) -> str | None:
        for schema, files in self._layouts:
            stored = {name: schema[name] for name in self.inputs(names) if name in schema}
            for file in files if stored else ():
                try:
                    self.read([file], stored).select(pl.all().hash().max()).collect()
                except POLARS_ERRORS:
                    return file
        return None

    def with_partitions(
        self, files: Sequence[str], columns: Schema, names: Sequence[str]
    ) -> pl.LazyFrame:
        """`read`, and the values of these partitions."""
        if not names:
            return self.read(files, columns)
        alike: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for file in files:
            alike[*(self._partitions[name].get(file) for name in names),].append(file)
        return pl.concat(
            self.read(group, columns).with_columns(
                pl.lit(value, self.dtype(name)).alias(name)
                for name, value in zip(names, values, strict=True)
            )
            for values, group in alike.items()
        )

    def stored_frame(self, names: Sequence[str]) -> pl.LazyFrame:
        """One scan for each set of files that agree on the types in question."""
        dtypes = {name: self.stored_dtype(name) for name in names}
        folders = [name for name in names if name in self._partitions]
        alike: dict[_Columns, list[str]] = defaultdict(list)
        for schema, files in self._layouts:
            # Files with none of the columns are counted by their first.
            known = [(name, schema[name]) for name in names if name in schema]
            alike[tuple(known or islice(schema.items(), 1))] += files

        def column(name: str, stored: Schema) -> pl.Expr:
            value = by_name(name) if name in stored or name in folders else pl.lit(None)
            value = readable(name, value, stored.get(name))[0]
            if stored.get(name) in NARROW_FLOATS and dtypes[name] == pl.Float64:
                # By its digits, so that a Float32 0.7 still passes a threshold of 0.7.
                value = value.cast(pl.String)
            return value.cast(dtypes[name]).alias(name)

        def read(files: list[str], stored: Schema) -> pl.LazyFrame:
            scan = self.with_partitions(files, stored, folders)
            return scan.with_columns(column(name, stored) for name in names).select(
                map(by_name, names)
            )

        return pl.concat(read(files, dict(stored)) for stored, files in alike.items())


class ArrowFiles(TypedFiles):
    """Arrow IPC, as files or streams, and Parquet that is compressed from outside."""

    def __init__(self, description: str, files: Sequence[File]) -> None:
        super().__init__(description, [file.path for file in files])
        self._frames = {file.path: _open_arrow(file) for file in files}

    def file_schema(self, file: str) -> Schema:
        with reading(file, "Arrow IPC"):
            return self._frames[file].collect_schema()

    def read(self, files: Sequence[str], columns: Schema) -> pl.LazyFrame:
        return pl.concat([self._frames[file].select(map(by_name, columns)) for file in files])


def _open_arrow(file: File) -> pl.LazyFrame:
    with reading(file.path, file.format):
        if file.is_stored_plain and file.start.startswith(b"ARROW1"):
            return pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
        data = file.unpacked()
        if file.format == "Parquet":
            return pl.scan_parquet(data)
        return pl.scan_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data).lazy()


def _typed_partition(text: pl.Series) -> pl.Series:
    """A type only where no spelling is lost: `01` and `1` are different segments."""
    known = text.set(text.is_in(NULL_FOLDERS).fill_null(False), None)
    if known.null_count() == len(known) > text.null_count():
        return text
    for pattern, convert in _PARTITION_TYPES.items():
        if known.str.contains(f"^(?:{pattern})$").all():
            with suppress(ValueError):
                return pl.Series([None if value is None else convert(value) for value in known])
    return text
