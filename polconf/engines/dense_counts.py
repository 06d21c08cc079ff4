"""Counts rows by several small integer keys in an array, in half the time of hashing them.

That takes a first pass for the keys' ranges, and so is only for columns that are in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import cast

import polars as pl

from polconf.engines.base import source_of
from polconf.ir.steps import Aggregate, Scan, Select, Step
from polconf.ir.terms import count

# Fewer cells than these stay in the cache of Polars' own grouping.
FEW_CELLS = 1_000


def _is_integer_in_memory(step: Step, name: str) -> bool:
    if isinstance(step, Select) and step.columns[name].op == "col":
        return _is_integer_in_memory(step.input, step.columns[name].value)
    if not isinstance(step, Scan) or not source_of(step).resident:
        return False
    dtype = step.source.dtype(step.columns[name])
    return dtype is not None and dtype.is_integer()


def count_cells(step: Step, plan: Callable[[Step], pl.LazyFrame]) -> pl.DataFrame | None:
    """The rows of an `Aggregate` that only counts, if it suits."""
    if not isinstance(step, Aggregate) or [*step.columns.values()] != [count()]:
        return None
    integers = [key for key in step.keys if _is_integer_in_memory(step.input, key)]
    if len(integers) < 2:
        return None
    rows = plan(step.input).select(step.keys)
    schema = rows.collect_schema()
    if any(dtype != pl.Boolean for key, dtype in schema.items() if key not in integers):
        return None
    if rows.head(10 * FEW_CELLS).collect().n_unique() <= FEW_CELLS:
        return None
    # Null takes the place after the highest value.
    ranges, sizes = dict.fromkeys(step.keys, (0, 1)), dict.fromkeys(step.keys, 3)
    stored = rows.select(integers).collect()
    for key in integers:
        values = stored[key]
        low, high = ranges[key] = cast(int, values.min() or 0), cast(int, values.max() or 0)
        sizes[key] = high - low + 1 + values.has_nulls()
        if max(-low, high) > 2**62:
            return None
    if not prod(sizes.values()) <= stored.height < 2**31:
        return None

    import numpy as np

    cell, counts = pl.lit(0, pl.Int64), np.zeros(prod(sizes.values()), np.int32)
    for key, size in sizes.items():
        cell = cell * size + (pl.col(key).cast(pl.Int64) - ranges[key][0]).fill_null(size - 1)
    for part in rows.select(cell).collect_batches(maintain_order=False):
        np.add.at(counts, part.to_series().to_numpy(), np.int32(1))

    filled = counts.astype(bool).nonzero()[0]
    columns, rest = {name: pl.col("rows").cast(pl.Int64) for name in step.columns}, pl.col("cell")
    for key, size in reversed(sizes.items()):
        value, rest = rest % size + ranges[key][0], rest // size
        columns[key] = pl.when(value <= ranges[key][1]).then(value).cast(schema[key])
    cells = pl.LazyFrame({"cell": filled, "rows": counts[filled]}).select(**columns).collect()
    return cells if cells[step.keys[0]].has_nulls() else cells.set_sorted(step.keys[0])
