"""Frames, tables and arrays that live in this process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property, partial
from typing import Any

import polars as pl

from polconf.errors import UsageError, first_line
from polconf.sources.base import POLARS_ERRORS, Source, by_name
from polconf.sources.rare_types import from_arrow, readable

_UNCONVERTED = (TypeError, ValueError, OverflowError, NotImplementedError)


class LazySource(Source):
    description = "the frame"

    def __init__(self, frame: pl.LazyFrame, *, resident: bool) -> None:
        self._frame, self.resident = frame, resident

    @cached_property
    def _schema(self) -> pl.Schema:
        return self._frame.collect_schema()

    @property
    def columns(self) -> Sequence[str]:
        return self._schema.names()

    def stored_dtype(self, name: str) -> pl.DataType:
        return readable(name, by_name(name), self._schema[name])[1]

    def stored_frame(self, names: Sequence[str]) -> pl.LazyFrame:
        return self._frame.select(readable(n, by_name(n), self._schema[n])[0] for n in names)


class ColumnSource(Source):
    """Converts a column only when it is named, so the others may hold anything."""

    description = "the table"
    resident = True

    def __init__(self, names: Iterable[object], column: Callable[[int], Any]) -> None:
        """`column` gives the values at a place."""
        self._names, self._column = [str(name) for name in names], column
        self._converted: dict[str, pl.Series] = {}

    @property
    def columns(self) -> Sequence[str]:
        return self._names

    def _series(self, name: str) -> pl.Series:
        if name not in self._converted:
            places = [place for place, other in enumerate(self._names) if other == name]
            try:
                first, *twins = (_to_series(name, self._column(place)) for place in places)
            except UsageError:
                raise
            except (*_UNCONVERTED, *POLARS_ERRORS) as error:
                raise UsageError(
                    f"Column {name!r} cannot be read ({first_line(error)}). Give it one type."
                ) from error
            if not all(map(first.equals, twins)):
                raise UsageError(
                    f"Several columns are called {name!r}, with different values. "
                    "Rename all but one."
                )
            column, dtype = readable(name, pl.first(), first.dtype)
            first = first if dtype == first.dtype else first.to_frame().select(column).to_series()
            self._converted[name] = first.alias(name)
        return self._converted[name]

    def stored_dtype(self, name: str) -> pl.DataType:
        return self._series(name).dtype

    def stored_frame(self, names: Sequence[str]) -> pl.LazyFrame:
        lengths = {name: len(self._series(name)) for name in names}
        if len(set(lengths.values())) > 1:
            raise UsageError(f"The columns differ in length: {lengths}. Give one value per row.")
        return pl.DataFrame([self._series(name) for name in names]).lazy()


def from_arrays(arrays: Mapping[Any, Any]) -> Source:
    indexes = [values.index for values in arrays.values() if hasattr(values, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise UsageError(
            "The pandas columns do not share an index, so their rows may not line up. "
            "Put them in one DataFrame, or pass to_numpy() of each."
        )
    return ColumnSource(arrays, list(arrays.values()).__getitem__)


def from_pandas(frame: Any) -> Source:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return ColumnSource([*frame.columns, *levels], partial(_of_pandas, frame, levels))


def _of_pandas(frame: Any, levels: Sequence[object], place: int) -> Any:
    if place < frame.shape[1]:
        return frame.iloc[:, place]
    return frame.index.get_level_values(levels[place - frame.shape[1]])


def from_arrow_table(table: Any) -> Source:
    return ColumnSource(table.column_names, table.columns.__getitem__)


def _to_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, str | bytes | Set | Mapping):
        raise TypeError("it is not a list of values")
    if getattr(values, "ndim", 1) != 1:
        import numpy as np

        matrix = values.toarray() if hasattr(values, "toarray") else values
        if np.ma.is_masked(matrix):
            matrix = matrix.astype(float).filled(np.nan)
        matrix = np.asarray(matrix)
        if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "biuf":
            raise UsageError(
                f"Column {name!r} is an array of {matrix.dtype} and of shape {matrix.shape}. Give "
                "one value, or one row of numbers, for each prediction."
            )
        return pl.Series(np.ascontiguousarray(matrix, matrix.dtype.newbyteorder("=")))
    if type(values).__module__ == "numpy" and values.dtype.kind in "biuf":
        return pl.Series(values)
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(name, values)
    if str(getattr(values, "dtype", "")).startswith(("interval", "period")):
        values = values.astype("category")
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if categories is not None and str(categories.dtype).startswith(("interval", "period")):
        # What `pd.cut` and `to_period` make has no type in Polars, and reads well as text.
        categories = categories.astype(str)
        values = getattr(values, "cat", values).rename_categories(categories)
    # from_pandas reads NaN among text or booleans as a missing value.
    series = from_arrow(name, pa.array(values, from_pandas=True))
    if (
        categories is not None
        and values.dtype.ordered
        and series.dtype in (pl.Categorical, pl.Enum)
    ):
        return series.cast(pl.Enum(list(categories)))
    return series
