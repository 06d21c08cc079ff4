"""The terms of `ir.vectors`: NumPy works on Polars' own buffers, in blocks that fit the cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polconf.backends.arrays import Evaluator
from polconf.backends.polars.runs import in_parallel
from polconf.backends.polars.sorting import Array
from polconf.ir.terms import Term, constant
from polconf.ir.vectors import ITEM, OTHER_ITEM, PLACE, Across

_BLOCK_ITEMS, _BLOCKS_PER_TASK = 2**17, 16
_REDUCE: dict[str, Callable[[Array], Array]] = {
    "top": lambda values: values.max(axis=1),
    "min": lambda values: values.min(axis=1),
    "sum": lambda values: np.einsum("ij->i", values, dtype=float),
    "count": lambda holds: holds.view(np.uint8).sum(axis=1, dtype=np.uint16),
    "first": lambda holds: holds.argmax(axis=1),
    "map": lambda values: values,
    "labels": lambda holds: holds,
}


def lower(term: Term, expr: Callable[[Term], pl.Expr]) -> pl.Expr:
    args = term.args
    match term.op:
        case "vector":
            return pl.concat_arr([*map(expr, args)])
        case "vector_size":
            return expr(args[0]).list.len().cast(pl.Int64)
        case "item":
            return expr(args[0]).arr.get(expr(args[1]), null_on_oob=True).cast(pl.Float64)
        case "has_null":
            return expr(args[0]).arr.contains(None).fill_null(True)
        case "dense":
            return expr(args[0]).map_batches(_dense, pl.List(pl.Float64), is_elementwise=True)
        case "as_vector":
            return _as_vector(expr(args[0]), *term.value)
    across: Across = term.value
    given = dict(zip(across.names, args, strict=True))
    constants = {
        name: np.array([[*map(constant, arg.args)]])
        for name, arg in given.items()
        if arg.op == "vector" and not arg.columns()
    }
    names = [name for name in given if name not in constants]
    dtype = {
        "first": pl.Int64(),
        "map": pl.Array(pl.Float64, across.width),
        "labels": pl.List(pl.Series(across.labels[:1]).dtype),
    }.get(across.reduction, pl.Float64())
    work = partial(_across, across, names, constants, dtype)
    return pl.map_batches([expr(given[n]) for n in names], work, dtype, is_elementwise=True)


def _as_vector(column: pl.Expr, width: int, dtype: pl.List | pl.Array) -> pl.Expr:
    """Items keep their type where NumPy has it: a copy would take longer than most metrics."""
    if isinstance(dtype, pl.List):
        column = pl.when(column.list.len() == width).then(column).list.to_array(width)
    if dtype.inner == pl.Boolean:
        return column.cast(pl.Array(pl.UInt8, width))
    is_native = dtype.inner in (pl.Float32, pl.Float64, pl.Int8, pl.UInt8, pl.Int32, pl.Int64)
    return column if is_native else column.cast(pl.Array(pl.Float64, width))


def matrices(column: pl.Series) -> Iterator[Array]:
    """A matrix for each chunk of a column of arrays, with NaN for null."""
    for chunk in column.get_chunks():
        items = chunk.to_numpy()
        if chunk.has_nulls():
            items = np.where(chunk.is_null().to_numpy()[:, None], np.nan, items)
        yield items


def _across(
    across: Across,
    names: Sequence[str],
    constants: dict[str, Array],
    dtype: pl.DataType,
    columns: Sequence[pl.Series],
) -> pl.Series:
    given, step = dict(zip(names, columns, strict=True)), max(_BLOCK_ITEMS // across.width, 1)
    shared = constants | {PLACE.value: np.arange(across.width)[None, :]}

    def blocks() -> Iterator[dict[str, Array]]:
        start = 0
        for items in matrices(given[ITEM.value]):
            beside = {
                name: column.slice(start, len(items))
                for name, column in given.items()
                if name != ITEM.value
            }
            arrays = {ITEM.value: items} | {
                name: next(matrices(column.rechunk()))
                if name == OTHER_ITEM.value
                else column.to_numpy()[:, None]
                for name, column in beside.items()
            }
            start += len(items)
            for at in range(0, len(items), step * _BLOCKS_PER_TASK):
                yield {name: one[at : at + step * _BLOCKS_PER_TASK] for name, one in arrays.items()}

    def reduced(rows: dict[str, Array]) -> pl.Series:
        found = []
        for at in range(0, len(rows[ITEM.value]), step):
            block = {name: one[at : at + step] for name, one in rows.items()}
            if across.body != ITEM:
                block[ITEM.value] = block[ITEM.value].astype(float, copy=False)
            values = Evaluator((block | shared).__getitem__)(across.body)
            with np.errstate(all="ignore"):
                found.append(_REDUCE[across.reduction](values))
        values = np.concatenate(found)
        if across.reduction == "labels":
            places = values.nonzero()[1]
            return _lists(values.sum(axis=1), pl.Series(across.labels).gather(places))
        return pl.Series(values, nan_to_null=across.reduction == "top").cast(dtype)

    return pl.concat([pl.Series(dtype=dtype), *in_parallel(reduced, blocks())], rechunk=True)


def _lists(sizes: Array, items: pl.Series) -> pl.Series:
    import pyarrow as pa

    offsets = np.concatenate([[0], sizes.cumsum()]).astype(np.int64)
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items.rechunk().to_arrow()))


def _dense(vectors: pl.Series) -> pl.Series:
    """Spark ML's vectors as lists. A sparse one has the type 0, a size, and indices."""
    kind, size, indices, values = (
        vectors.struct.field(name) for name in ("type", "size", "indices", "values")
    )
    sparse = (kind == 0).fill_null(False)
    if not sparse.any():
        return values.cast(pl.List(pl.Float64))
    sizes = size.zip_with(sparse, size * 0).fill_null(0).to_numpy().astype(np.int64)
    counts = indices.filter(sparse).list.len().to_numpy()
    starts = (sizes.cumsum() - sizes)[sparse.to_numpy()].repeat(counts)

    def flat(lists: pl.Series) -> Any:
        return lists.filter(sparse).explode(empty_as_null=False).to_numpy()

    items = np.zeros(sizes.sum())
    items[starts + flat(indices)] = flat(values)
    return _lists(sizes, pl.Series(items)).zip_with(sparse, values.cast(pl.List(pl.Float64)))


def unnest(rows: pl.LazyFrame, vectors: Sequence[str], width: int, place: str) -> pl.LazyFrame:
    """See `steps.Unnest`."""
    doubles = pl.Array(pl.Float64, width)
    blank = pl.lit(pl.Series([[None] * width], dtype=doubles)).first()
    filled = (pl.col(name).cast(doubles).fill_null(blank) for name in vectors)
    places = pl.lit(pl.Series(np.arange(width)[None, :])).first().alias(place)
    return rows.with_columns(*filled, places).explode(*vectors, place)
