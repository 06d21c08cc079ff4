"""Ranks each class against the rest straight from the matrix of scores, with no row for each pair.

A few columns at a time are transposed and sorted, and only the positives are looked up in them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
import polars as pl

from polconf.backends.arrays import Evaluator
from polconf.backends.polars.runs import in_parallel
from polconf.backends.polars.sorting import Array
from polconf.backends.polars.vectors import matrices
from polconf.ir.steps import Rank, Select, Step, Unnest
from polconf.ir.terms import Term, col

_CLASSES_AT_ONCE, _TILE_ROWS = 8, 4_096
# In smaller segments, the work for each class outweighs that for each score.
_SEGMENT_ROWS = 2_000


def rank(
    frame: Callable[[Step], pl.LazyFrame], step: Rank, fits: Callable[[float], bool]
) -> pl.LazyFrame | None:
    """None unless the step ranks unweighted vectors by class, in large segments that fit."""
    each = step.input
    if not (isinstance(each, Select) and isinstance(unnest := each.input, Unnest)):
        return None
    actual, place = each.columns["actual"], unnest.place
    if step.weighted or place not in step.keys or each.columns["score"] != col(unnest.vectors[0]):
        return None
    # The truth is the place of a row's one class, or a vector with a 1 for each.
    is_place = actual.op == "eq" and actual.args[0].op == "col" and actual.args[1] == col(place)
    if not is_place and not any(actual == (col(name) > 0.0) for name in unnest.vectors[1:]):
        return None
    keys, truth = [key for key in step.keys if key != place], actual.args[0].value
    rows, held, size = frame(unnest.input).select(*keys, unnest.vectors[0], truth), [], 0.0
    for part in rows.collect_batches(maintain_order=False):
        held.append(part)
        if not fits(size := size + part.estimated_size() * (2 if keys else 1)):
            return None
    if not any(part.height for part in held):
        return None
    whole = pl.concat(held)
    if keys and whole.n_unique(keys) * _SEGMENT_ROWS > whole.height:
        return None
    found = [
        _of_segment(part[unnest.vectors[0]], part[truth], unnest, step.columns).with_columns(
            pl.lit(part[key].head(1)).first() for key in keys
        )
        for part in (whole.partition_by(keys) if keys else [whole])
    ]
    return pl.concat(found).lazy().select(step.names)


def _transposed(chunks: Sequence[Array], classes: slice) -> Array:
    found = np.empty((chunks[0][:, classes].shape[1], sum(map(len, chunks))), chunks[0].dtype)
    start = 0
    for tile in (c[at : at + _TILE_ROWS] for c in chunks for at in range(0, len(c), _TILE_ROWS)):
        found[:, start : (start := start + len(tile))] = tile[:, classes].T
    return found


def _of_segment(
    scores: pl.Series, truth: pl.Series, unnest: Unnest, terms: Mapping[str, Term]
) -> pl.DataFrame:
    chunks, is_matrix = [*matrices(scores)], truth.dtype.is_nested()
    if is_matrix:
        indicators = [*in_parallel(lambda chunk: chunk > 0, matrices(truth))]
    else:
        order = np.argsort(places := truth.to_numpy())
        starts = places[order].searchsorted(np.arange(unnest.width + 1))

    def of_classes(first: int) -> list[tuple[float, ...]]:
        classes, found = slice(first, first + _CLASSES_AT_ONCE), []
        columns = _transposed(chunks, classes)
        actual = _transposed(indicators, classes) if is_matrix else None
        for place, column in enumerate(columns, first):
            if actual is None:
                positives = column.take(order[starts[place] : starts[place + 1]])
            else:
                positives = column.compress(actual[place - first])
            if len(positives):
                found.append((place, *_of_class(column, positives, terms)))
        return found

    blocks = in_parallel(of_classes, range(0, unnest.width, _CLASSES_AT_ONCE))
    schema = {unnest.place: pl.Int64} | dict.fromkeys(terms, pl.Float64)
    rows = [row for block in blocks for row in block]
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _of_class(scores: Array, positives: Array, terms: Mapping[str, Term]) -> list[float]:
    """Sorts both arrays in place."""
    scores.sort()
    positives.sort()
    totals = {"mass": 1, "positives": len(positives), "negatives": len(scores) - len(positives)}

    @cache
    def field(name: str) -> Array:
        if name in totals:
            return np.broadcast_to(float(totals[name]), len(positives))
        among = positives if name.startswith("tp") else scores
        below = among.searchsorted(positives, "right" if name.endswith("above") else "left")
        reached = (len(among) - below[::-1]).astype(float)
        return reached if among is positives else reached - field(f"t{name[1:]}")

    value = Evaluator(field)
    return [np.asarray(value(term)).item() for term in terms.values()]
