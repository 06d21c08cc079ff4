"""Files with typed columns, as one table: the same partitions and types on every engine."""

from __future__ import annotations

import glob
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import islice
from urllib.parse import unquote

import polars as pl

from polconf.dtypes import TEXT
from polconf.errors import SourceError
from polconf.sources.base import POLARS_ERRORS, Source, by_name
from polconf.sources.contents import is_packed, reading, starts_with, unpacked

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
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
    def _layouts(self) -> list[tuple[Schema, list[str]]]:
        """Each schema, with the files that have it."""
        found: dict[_Columns, list[str]] = defaultdict(list)
        for file in self.files:
            found[*self.file_schema(file).items(),].append(file)
        return [(dict(columns), files) for columns, files in found.items()]

    @cached_property
    def _stored(self) -> dict[str, None]:
        return dict.fromkeys(name for schema, _ in self._layouts for name in schema)

    @cached_property
    def _partitions(self) -> dict[str, dict[str, str | None]]:
        """A real column wins over a folder's name."""
        return {key: v for key, v in partitions(self.files).items() if key not in self._stored}

    @property
    def columns(self) -> Sequence[str]:
        return [*self._stored, *self._partitions]

    def dtype(self, name: str) -> pl.DataType:
        if name in self._partitions:
            return _partition_type({v for v in self._partitions[name].values() if v is not None})
        examples = {schema[name]: files[0] for schema, files in self._layouts if name in schema}
        types = [dtype for dtype in examples if dtype != pl.Null] or [pl.Null()]
        if len(types) == 1:
            return types[0]
        if all(dtype.is_numeric() for dtype in types):
            empties = [pl.DataFrame(schema={"value": dtype}) for dtype in types]
            return pl.concat(empties, how="vertical_relaxed").dtypes[0]
        if all(dtype in TEXT for dtype in types):
            return pl.String()
        found = ", ".join(f"{dtype} in {examples[dtype]!r}" for dtype in types[:3])
        raise SourceError(f"Column {name!r} is {found}. Write it with one type in every file.")

    def culprit(self, names: Sequence[str]) -> str | None:
        for schema, files in self._layouts:
            stored = {name: schema[name] for name in names if name in schema}
            for file in files if stored else ():
                try:
                    self.read([file], stored).select(pl.all().hash().max()).collect()
                except POLARS_ERRORS:
                    return file
        return None

    def with_partitions(
        self, files: Sequence[str], columns: Schema, names: Sequence[str]
    ) -> pl.LazyFrame:
        """`read`, and the values of these partitions as text."""
        if not names:
            return self.read(files, columns)
        alike: dict[tuple[str | None, ...], list[str]] = defaultdict(list)
        for file in files:
            alike[*(self._partitions[name].get(file) for name in names),].append(file)
        return pl.concat(
            self.read(group, columns).with_columns(
                pl.lit(value, pl.String).alias(name)
                for name, value in zip(names, values, strict=True)
            )
            for values, group in alike.items()
        )

    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        """One scan for each set of files that agree on the types in question."""
        dtypes = {name: self.dtype(name) for name in names}
        folders = [name for name in names if name in self._partitions]
        alike: dict[_Columns, list[str]] = defaultdict(list)
        for schema, files in self._layouts:
            # Files with none of the columns are counted by their first.
            known = [(name, schema[name]) for name in names if name in schema]
            alike[tuple(known or islice(schema.items(), 1))] += files

        def column(name: str, stored: Schema) -> pl.Expr:
            if name in folders and dtypes[name] == pl.Date:
                return by_name(name).str.to_date("%Y-%m-%d")
            value = by_name(name) if name in stored or name in folders else pl.lit(None)
            return value.cast(dtypes[name]).alias(name)

        def read(files: list[str], stored: Schema) -> pl.LazyFrame:
            scan = self.with_partitions(files, stored, folders)
            return scan.with_columns(column(name, stored) for name in names).select(
                map(by_name, names)
            )

        return pl.concat(read(files, dict(stored)) for stored, files in alike.items())


class ArrowFiles(TypedFiles):
    """Arrow IPC, as files or streams, and Parquet that is compressed from outside."""

    @cached_property
    def _frames(self) -> dict[str, pl.LazyFrame]:
        return {}

    def file_schema(self, file: str) -> Schema:
        with reading(file, "Arrow IPC"):
            self._frames[file] = _open_arrow(file)
            return self._frames[file].collect_schema()

    def read(self, files: Sequence[str], columns: Schema) -> pl.LazyFrame:
        return pl.concat([self._frames[file].select(map(by_name, columns)) for file in files])


def _open_arrow(file: str) -> pl.LazyFrame:
    if not is_packed(file) and starts_with(file, b"ARROW1"):
        return pl.scan_ipc(file, glob=False, hive_partitioning=False)
    data = unpacked(file)
    if data.startswith(b"PAR1"):
        return pl.scan_parquet(data)
    return pl.scan_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data).lazy()


def _partition_type(values: set[str]) -> pl.DataType:
    """A type only where no spelling is lost: `01` and `1` are different segments."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values):
        return pl.Int64()
    try:
        is_date = all(date.fromisoformat(value).isoformat() == value for value in values)
    except ValueError:
        is_date = False
    return pl.Date() if is_date else pl.String()
