"""Parquet files, which each engine reads for itself."""

from __future__ import annotations

import glob
import re
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.backends.sql.dialects import DUCKDB, Dialect
from polconf.sources.base import by_name
from polconf.sources.contents import reading
from polconf.sources.files import HIVE_NULL, Schema, TypedFiles, matches

if TYPE_CHECKING:
    import duckdb


# Past this, a scan for each partition costs more than looking up each row's file.
_FEW_FILES = 100


class Parquet(TypedFiles):
    def __init__(self, description: str, files: Sequence[str], patterns: Sequence[str]) -> None:
        """SQL reads the globs in `patterns` where they match just `files`, to see later ones."""
        super().__init__(description, files)
        self.patterns = patterns

    def scan(self, files: Sequence[str], **options: Any) -> pl.LazyFrame:
        return pl.scan_parquet(list(files), glob=False, hive_partitioning=False, **options)

    def file_schema(self, file: str) -> Schema:
        with reading(file, "Parquet"):
            return self.scan([file]).collect_schema()

    def read(self, files: Sequence[str], columns: Schema) -> pl.LazyFrame:
        return self.scan(files, schema=columns, extra_columns="ignore")

    def with_partitions(
        self, files: Sequence[str], columns: Schema, names: Sequence[str]
    ) -> pl.LazyFrame:
        if len(files) <= _FEW_FILES or not names:
            return super().with_partitions(files, columns, names)
        file = self._file_column
        scan = self.scan(files, schema=columns, extra_columns="ignore", include_file_paths=file)
        values = {name: [self._partitions[name].get(f) for f in files] for name in names}
        return scan.with_columns(
            by_name(file).replace_strict(files, pl.Series(texts, dtype=pl.String)).alias(name)
            for name, texts in values.items()
        )

    @property
    def _file_column(self) -> str:
        taken = {name.lower() for name in self._stored}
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
        if any(name in self._partitions for name in names):
            options.append(f"filename = '{self._file_column}'")
        return f"read_parquet([{listed}], {', '.join(options)})"

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        if dialect is not DUCKDB or name not in self._partitions:
            return super().column_sql(dialect, name, alias)
        # DuckDB's own hive option would overwrite a real column that shares a folder's name.
        pattern = dialect.text(rf"^(?:.*[/\\])?{re.escape(name)}=([^/\\]*)[/\\]")
        file = f"{alias}.{self._file_column}"
        value = f"url_decode(regexp_extract({file}, {pattern}, 1))"
        text = (
            f"CASE WHEN regexp_matches({file}, {pattern}) THEN NULLIF({value}, '{HIVE_NULL}') END"
        )
        dtype = self.dtype(name)
        return (
            text
            if dtype == pl.String
            else f"CAST({text} AS {'DATE' if dtype == pl.Date else 'BIGINT'})"
        )

    def attach(
        self, connection: duckdb.DuckDBPyConnection, names: Sequence[str], registered_as: str
    ) -> None:
        """DuckDB reads the files itself."""
