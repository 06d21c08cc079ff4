"""Families of Polars types."""

import polars as pl

TEXT = (pl.String, pl.Categorical, pl.Enum)
