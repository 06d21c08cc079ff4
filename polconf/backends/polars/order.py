"""Sorts a result, which is quick where its runs of rows need only be put together."""

from __future__ import annotations

import polars as pl

_LONG_RESULT, _LONG_RUN = 10_000, 100
# More pieces than these would slow down the user's own work on the result.
_MOST_CHUNKS = 1_000


def in_order(rows: pl.DataFrame, order: list[str]) -> pl.DataFrame:
    """Ascending, with nulls last."""
    if rows.height > _LONG_RESULT and len(order) > 1:
        joined = _runs_in_order(rows, order)
        if joined is not None:
            return joined
    if not order or rows.is_sorted(order, nulls_last=True):
        return rows
    return rows.sort(order, nulls_last=True)


def _runs_in_order(rows: pl.DataFrame, order: list[str]) -> pl.DataFrame | None:
    """In a run, only the last key changes, and it rises. None if runs are short or overlap."""
    leading, last = pl.col(order[:-1]), pl.col(order[-1])
    falls = (last < last.shift()).fill_null(True)
    breaks = pl.any_horizontal(leading.ne_missing(leading.shift()), falls)
    starts = rows.lazy().select(breaks.arg_true()).collect().to_series()
    if len(starts) * _LONG_RUN > rows.height:
        return None
    keys, ends = rows.select(order), starts.shift(-1, fill_value=rows.height)
    runs = keys[starts].with_columns(start=starts, end=ends).sort(order, nulls_last=True)
    edges = runs.select(pl.concat_list("start", pl.col("end") - 1).explode()).to_series()
    if not keys[edges].is_sorted(order, nulls_last=True):
        return None
    pieces = [rows.slice(start, end - start) for start, end in runs["start", "end"].iter_rows()]
    return pl.concat(pieces, rechunk=len(pieces) > _MOST_CHUNKS)
