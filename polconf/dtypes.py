"""Families of Polars types."""

import polars as pl

TEXT = (pl.String, pl.Categorical, pl.Enum)
ML_VECTOR = pl.Struct(
    {"type": pl.Int8, "size": pl.Int32, "indices": pl.List(pl.Int32), "values": pl.List(pl.Float64)}
)
"""How Spark ML stores a vector, dense or sparse."""
