"""Parquet files, which each engine reads for itself."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import DUCKDB, Dialect
from polconf.errors import SourceError, UsageError
from polconf.sources.base import by_name
from polconf.sources.contents import reading
from polconf.sources.files import (
    HIVE_NULL,
    NARROW_FLOATS,
    NULL_FOLDERS,
    Schema,
    TypedFiles,
    matches,
)
from polconf.sources.rare_types import WIDE_INTEGERS, is_common

# Past this, a scan for each partition costs more than looking up each row's file.
_FEW_FILES = 100
_SQL_TYPES = {
    pl.Int64(): "BIGINT",
    pl.Boolean(): "BOOLEAN",
    pl.Date(): "DATE",
    pl.Datetime("us"): "TIMESTAMP",
    pl.Datetime("us", "UTC"): "TIMESTAMPTZ",
}


class Parquet(TypedFiles):
    def __init__(self, description: str, files: Sequence[str], patterns: Sequence[str]) -> None:
        """SQL reads the globs in `patterns` where they match just `files`, to see later ones."""
        super().__init__(description, files)
        self.patterns = patterns
        self._schemas: dict[object, Schema] = {}
        self._asked: set[str] = set()

    def scan(self, files: Sequence[str], **options: Any) -> pl.LazyFrame:
        return pl.scan_parquet(list(files), glob=False, hive_partitioning=False, **options)

    def file_schema(self, file: str) -> Schema:
        with reading(file, "Parquet"):
            if (key := _schema_bytes(file) or file) not in self._schemas:
                try:
                    self._schemas[key] = self.scan([file]).collect_schema()
                except pl.exceptions.PanicException:
                    _name_unreadable_column(file)
                    raise
            return self._schemas[key]

    def stored_dtype(self, name: str) -> pl.DataType:
        """Polars reads Spark's INT96 times as nanoseconds, which end in the year 2262."""
        for schema, files in self._layouts if name not in self._asked else ():
            if schema.get(name) == (nanoseconds := pl.Datetime("ns")):
                micros = {name: pl.Datetime("us")}
                for file in files[:: len(files) // _FEW_FILES + 1]:
                    with suppress(pl.exceptions.PolarsError):  # True nanoseconds are refused.
                        self.scan([file], schema=micros, extra_columns="ignore").head(1).collect()
                        nanoseconds = micros[name]
                        break
                schema[name] = nanoseconds
        self._asked.add(name)
        return super().stored_dtype(name)

    def read(self, files: Sequence[str], columns: Schema) -> pl.LazyFrame:
        return self._scan_as(files, columns)

    def _scan_as(self, files: Sequence[str], columns: Schema, **options: Any) -> pl.LazyFrame:
        casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
        return self.scan(
            files, schema=columns, extra_columns="ignore", cast_options=casts, **options
        )

    def with_partitions(
        self, files: Sequence[str], columns: Schema, names: Sequence[str]
    ) -> pl.LazyFrame:
        if len(files) <= _FEW_FILES or not names:
            return super().with_partitions(files, columns, names)
        file = self._file_column
        scan = self._scan_as(files, columns, include_file_paths=file)
        values = {name: [self._partitions[name].get(f) for f in files] for name in names}
        return scan.with_columns(
            by_name(file)
            .replace_strict(files, pl.Series(found, dtype=self.dtype(name)))
            .alias(name)
            for name, found in values.items()
        )

    @property
    def _file_column(self) -> str:
        taken = {name.lower() for name in self.stored}
        return next(name for n in count() if (name := "source_file" + "_" * n) not in taken)

    def _patterns_now(self) -> Sequence[str]:
        """A glob may match litter, or files that have come since and that Polars would not read."""
        if list(self.patterns) == (listed := [*map(glob.escape, self.files)]):
            return listed
        now = {file for pattern in self.patterns for file in matches(pattern)}
        return self.patterns if now == set(self.files) else listed

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        if dialect is not DUCKDB:
            return super().table_sql(dialect, names, registered_as)
        listed = ", ".join(map(dialect.text, self._patterns_now()))
        # Without can_have_nan, filters trust statistics that leave NaN out.
        options = ["hive_partitioning = false", "can_have_nan = true"]
        if len(self.files) > 1 or any("*" in pattern for pattern in self.patterns):
            options.append("union_by_name = true")
        if any(name in self._partitions or self._narrow_files(name) for name in names):
            options.append(f"filename = '{self._file_column}'")
        return f"read_parquet([{listed}], {', '.join(options)})"

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        column, file = super().column_sql(dialect, name, alias), f"{alias}.{self._file_column}"
        for schema, _ in self._layouts:
            if isinstance(rare := schema.get(name), pl.BaseExtension) or rare in WIDE_INTEGERS:
                raise UsageError(f"Column {name!r} is {rare}, which SQL cannot read. Cast it.")
        if dialect is DUCKDB and (narrow := self._narrow_files(name)):
            digits = f"CAST(CAST(CAST({column} AS FLOAT) AS VARCHAR) AS DOUBLE)"
            listed = ", ".join(map(dialect.text, narrow))
            return f"CASE WHEN {file} IN ({listed}) THEN {digits} ELSE {column} END"
        if dialect is not DUCKDB or name not in self._partitions:
            return column
        # DuckDB's own hive option would overwrite a real column that shares a folder's name.
        pattern = dialect.text(rf"^(?:.*[/\\])?{re.escape(name)}=([^/\\]*)[/\\]")
        value = f"url_decode(regexp_extract({file}, {pattern}, 1))"
        text = (
            f"CASE WHEN regexp_matches({file}, {pattern}) THEN NULLIF({value}, '{HIVE_NULL}') END"
        )
        if (dtype := self.stored_dtype(name)) in (pl.String, pl.Null):
            return text
        for word in NULL_FOLDERS:
            text = f"NULLIF({text}, '{word}')" if None in self._partitions[name].values() else text
        return f"CAST({text} AS {_SQL_TYPES[dtype]})"

    def _narrow_files(self, name: str) -> list[str]:
        """Those that hold in Float32 what others hold in Float64."""
        found = [
            f for schema, files in self._layouts if schema.get(name) in NARROW_FLOATS for f in files
        ]
        return found if found and self.dtype(name) == pl.Float64 else []

    def duckdb_reads(self, names: Sequence[str]) -> bool:
        """Unless Polars converts a column, which DuckDB might do another way."""
        stored = [(schema[n], n) for schema, _ in self._layouts for n in names if n in schema]
        return not self.derived.keys() & {*names} and all(
            is_common(dtype) and dtype == self.dtype(name) for dtype, name in stored
        )


def _schema_bytes(file: str) -> bytes | None:
    """The parts of a footer that give the types. To compare them is far faster than to parse."""
    with suppress(OSError), open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        end = stream.seek(-8, os.SEEK_END)
        if (last := stream.read(8))[4:] == b"PAR1":
            stream.seek(end - (length := int.from_bytes(last[:4], "little")))
            footer = stream.read(length)
            # In Thrift, the schema's last stop is followed by the mark of the row count.
            schema, mark, rest = footer.partition(b"\x00\x16")
            return schema + rest.partition(b"ARROW:schema")[2] if mark else None
    return None


def _name_unreadable_column(file: str) -> None:
    """One such column keeps Polars from all of the file."""
    import pyarrow.parquet as pq

    stored = pq.ParquetFile(file)
    intervals = {column.name for column in stored.schema if str(column.logical_type) == "Interval"}
    for field in stored.schema_arrow:
        if field.name in intervals or re.search(r"list_view|tz=[+-]\d\d:[^0]", str(field.type)):
            kind = "an interval" if field.name in intervals else field.type
            raise SourceError(
                f"Column {field.name!r} of {file!r} is {kind}, which Polars cannot open. Drop it "
                "or cast it, or read the file with pyarrow and pass the table."
            )
