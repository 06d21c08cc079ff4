"""Lines up small results by their segments."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.backends.polars.expressions import lower
from polconf.dtypes import TEXT
from polconf.errors import UsageError
from polconf.tasks.segments import Segments


def rename_keys(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """A result with its leading columns under internal names, which nothing can collide with."""
    return rows.rename(dict(zip(rows.columns, keys, strict=False)))


def type_keys(rows: pl.DataFrame, segments: Segments) -> pl.DataFrame:
    """An engine's rows with the segments' keys as users see them, under their internal names."""
    shown = zip(segments.keys, segments.outputs, strict=True)
    return rows.with_columns(**{key: lower(o.term).cast(o.dtype or pl.Null) for key, o in shown})


def left_join(rows: pl.DataFrame, more: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    if not keys:
        return rows.join(more if more.height else more.clear(1), how="cross")
    return rows.join(more, keys, how="left", nulls_equal=True, maintain_order="left")


def with_same_keys(
    baseline: pl.DataFrame, current: pl.DataFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """The baseline with its keys in the current table's types, less those that cannot be."""
    for key in keys:
        theirs, ours = baseline[key], current.schema[key]
        if theirs.dtype == ours:
            continue
        if any(side.null_count() == len(side) for side in (theirs, current[key])):
            baseline = baseline.filter(theirs.is_null()).with_columns(pl.lit(None, ours).alias(key))
            continue
        # In a file of text, one day's segments may all be numbers and another's not.
        fit = [d in TEXT or (key != "label" and d.is_integer()) for d in (theirs.dtype, ours)]
        if not (all(fit) or (theirs.dtype.is_numeric() and ours.is_numeric())):
            raise UsageError(
                f"A segment or label column is {ours} here, but {theirs.dtype} in the baseline. "
                "Give it one type in both."
            )
        theirs = theirs.cast(pl.String) if theirs.dtype in TEXT or ours in TEXT else theirs
        cast = theirs.cast(ours, strict=False)
        baseline = baseline.with_columns(cast).filter(cast.cast(theirs.dtype).eq_missing(theirs))
    return baseline
