"""Families of Polars types."""

import polars as pl

TEXT = (pl.String, pl.Categorical, pl.Enum)
ML_VECTOR = pl.Struct(
    {"type": pl.Int8, "size": pl.Int32, "indices": pl.List(pl.Int32), "values": pl.List(pl.Float64)}
)
"""How Spark ML stores a vector, dense or sparse."""
LONG_INTEGERS = (
    pl.Int64,
    pl.UInt64,
    pl.Int128,
    pl.UInt128,
    *(pl.Decimal(n, 0) for n in range(16, 39)),
)
