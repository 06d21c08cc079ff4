"""Types that one of the engines lacks or would misread."""

from __future__ import annotations

import importlib.util
import json
from functools import partial
from typing import Any

import polars as pl

from polconf.dtypes import TEXT
from polconf.errors import UsageError

WIDE_INTEGERS = (pl.Int128, pl.UInt128)
_PANDAS_NAMES = ("pandas.period", "pandas.interval")


def unreadable(name: str, kind: object) -> UsageError:
    return UsageError(
        f"Column {name!r} is {kind}, which polconf cannot read. Cast it to text, numbers or times."
    )


def from_arrow(name: str, values: Any) -> pl.Series:
    import pyarrow as pa

    kind = values.type
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        values = values.cast(pa.decimal128(kind.precision, kind.scale))
    elif "decimal256" in str(kind):  # Polars would panic.
        raise unreadable(name, kind)
    elif pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        values = values.cast(pa.timestamp(kind.unit, "UTC"))
    return pl.Series(values)


def readable(name: str, column: pl.Expr, dtype: Any) -> tuple[pl.Expr, pl.DataType]:
    """The column as polconf reads it, and its type then."""
    if dtype == pl.Object or (isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > 38):
        raise unreadable(name, dtype)
    if not isinstance(dtype, pl.BaseExtension):
        return column, dtype
    if dtype.ext_name() not in _PANDAS_NAMES:
        return column.ext.storage(), pl.Series(dtype=dtype.ext_storage()).dtype
    if importlib.util.find_spec("pandas") is None:
        raise UsageError(f"Column {name!r} is {dtype.ext_name()}. Install pandas to read it.")
    names = partial(_pandas_names, json.loads(dtype.ext_metadata() or ""))
    return column.ext.storage().map_batches(names, pl.String, is_elementwise=True), pl.String()


def _pandas_names(settings: dict[str, str], stored: pl.Series) -> pl.Series:
    """`2026-01` for the period that is stored as 672, and `(0, 9]` for an interval."""
    import pandas as pd

    def named(value: Any) -> str | None:
        if isinstance(value, int):
            return str(pd.Period(ordinal=value, freq=settings["freq"]))
        ends = [pd.Series([end]).iloc[0] for end in value.values()]
        return None if pd.isna(ends[0]) else str(pd.Interval(*ends, settings["closed"]))

    distinct = stored.drop_nulls().unique()
    names = pl.Series([*map(named, distinct)], dtype=pl.String)
    pairs = pl.DataFrame({"value": distinct, "name": names})
    return stored.to_frame("value").join(pairs, "value", "left", maintain_order="left")["name"]


def is_common(dtype: Any) -> bool:
    """Whether DuckDB reads it from Parquet as Polars does."""
    if isinstance(dtype, pl.List):
        return is_common(dtype.inner)
    others = (*TEXT, pl.Boolean, pl.Date, pl.Datetime, pl.Null)
    return dtype in others or (dtype.is_numeric() and dtype not in WIDE_INTEGERS)


def type_for_duckdb(dtype: Any) -> Any:
    """One that holds the same values, and is cast back in a result."""
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(type_for_duckdb(dtype.inner))
    if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ms":
        return pl.Datetime("us", dtype.time_zone)
    if dtype in WIDE_INTEGERS:
        return pl.Decimal(38, 0)
    return pl.Float32 if dtype == pl.Float16 else pl.Int64 if dtype == pl.Duration else dtype
