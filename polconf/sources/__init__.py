"""Everything that can hold predictions, behind one interface."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from copy import copy
from typing import Any
from urllib.parse import unquote

import polars as pl

from polconf.errors import UsageError
from polconf.sources import memory
from polconf.sources.base import ReadOptions, Source
from polconf.sources.databases.connections import is_duckdb_file
from polconf.sources.databases.tables import Relation, SparkFrame, of_duckdb_file, of_ibis
from polconf.sources.paths import open_paths
from polconf.sources.remote import is_url, open_urls
from polconf.sources.table_formats import open_table


def _is(value: object, module: str, name: str) -> bool:
    """Without importing the module: nothing can be an instance of one that is not loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def open_source(source: Any, reading: ReadOptions | None = None) -> Source:
    opened = _open(source, reading or ReadOptions())
    if reading is not None and reading.null_values is not None:
        opened = copy(opened)
        opened.null_values = reading.null_values
    return opened


def _open(source: Any, reading: ReadOptions) -> Source:
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        names = [os.fspath(path) for path in paths]
        names = [unquote(name[7:]) if name.startswith("file:///") else name for name in names]
        if len(names) == 1 and is_duckdb_file(names[0]):
            return of_duckdb_file(names[0])
        return (open_urls if any(map(is_url, names)) else open_paths)(names, reading)
    if _is(source, "deltalake", "DeltaTable"):
        return open_table("Delta", source, "the Delta table", reading)
    if _is(source, "pyiceberg.table", "Table"):
        return open_table("Iceberg", source, "the Iceberg table", reading)
    if isinstance(source, Source):
        return source
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return memory.LazySource(source.lazy(), resident=isinstance(source, pl.DataFrame))
    if isinstance(source, Mapping):
        return memory.from_arrays(source)
    if _is(source, "pandas", "DataFrame"):
        return memory.from_pandas(source)
    if _is(source, "pyarrow", "Table") or _is(source, "pyarrow", "RecordBatch"):
        return memory.from_arrow_table(source)
    if _is(source, "pyarrow.dataset", "Dataset"):
        # Filters stay in Polars: Arrow compares NaN differently.
        dataset = pl.scan_pyarrow_dataset(source, allow_pyarrow_filter=False)
        return memory.LazySource(dataset, resident=False)
    if _is(source, "duckdb", "DuckDBPyRelation"):
        return Relation(source)
    if _is(source, "pyspark.sql", "DataFrame"):
        return SparkFrame(source)
    if _is(source, "ibis.expr.types", "Table"):
        return of_ibis(source)
    raise UsageError(
        f"A {type(source).__name__} is not a source of rows. Give a path, a Polars, pandas, "
        "Arrow or Spark frame, a dict of arrays, a DuckDB relation, an Ibis table or pcf.table()."
    )
