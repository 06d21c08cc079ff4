"""The steps over sorted scores: Polars reads the rows and numbers their segments, NumPy sorts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import inf

import numpy as np
import polars as pl

from polconf.backends.polars import counts, runs, sorting
from polconf.backends.polars.sorting import Array, Rows
from polconf.ir.steps import Placements, Rank, Scored, Sweep

_NUMBER = pl.col("segment")


class _Segments:
    """A lone key that is a natural number below 2^30 numbers itself. Others count down from -1."""

    def __init__(self, known: pl.DataFrame) -> None:
        self._known, self._keys = known, known.columns
        self._is_whole = known.width == 1 and known.dtypes[0].is_integer()

    def number(self, rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """Reads the rows once, in parts."""
        if self._keys:
            own = pl.col(self._keys[0]) if self._is_whole else pl.lit(-1)
            rows = rows.with_columns(segment=own.cast(pl.Int32, strict=False).fill_null(-1))
        held, height = [], 0
        for part in rows.collect_batches(maintain_order=False):
            held.append(part)
            # Each look-up takes time in proportion to the keys that are known.
            if (height := height + part.height) > self._known.height:
                yield self._look_up(pl.concat(held))
                held, height = [], 0
        if height:
            yield self._look_up(pl.concat(held))

    def _look_up(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._keys or not (others := rows["segment"].to_numpy().view("u4") >= 2**30).any():
            return rows
        keys, numbers = rows[self._keys].filter(others), rows["segment"].to_numpy(writable=True)

        def find() -> pl.Series:
            known = self._known.with_row_index("place")
            met = keys.join(known, self._keys, "left", nulls_equal=True, maintain_order="left")
            return met["place"]

        if (places := find()).has_nulls():
            self._known = self._known.vstack(keys.filter(places.is_null()).unique()).rechunk()
            places = find()
        numbers[others] = ~places.to_numpy().astype(np.int32)
        return rows.with_columns(segment=numbers)

    def with_keys(self, rows: pl.DataFrame) -> pl.LazyFrame:
        keys = [pl.lit(key).gather(pl.when(_NUMBER < 0).then(~_NUMBER)) for key in self._known]
        if self._is_whole:
            own = _NUMBER.cast(self._known.dtypes[0], strict=False)
            keys = [pl.when(_NUMBER < 0).then(keys[0]).otherwise(own) if len(self._known) else own]
        return rows.lazy().with_columns(**dict(zip(self._keys, keys, strict=True)))


def _to_rows(part: pl.DataFrame, score: str = "score", carry: Sequence[str] = ()) -> Rows:
    mass = part["mass"].to_numpy() if "mass" in part else None
    rows = sorting.to_rows(part[score].to_numpy(), part["actual"].to_numpy().view(bool), mass)
    rows |= {name: part[name].cast(pl.Float64).to_numpy() for name in carry}
    return rows | {"segment": part["segment"].to_numpy()} if "segment" in part else rows


def _sweep(rows: Rows, around: Array) -> pl.DataFrame:
    rows = sorting.sum_ties(rows)
    bounds = sorting.starts_of(rows, ("segment",)).nonzero()[0]
    found = rows | {"score": sorting.to_scores(rows["score"])}
    for side, (own, through, under) in enumerate((("pos", "tp", "fn"), ("neg", "fp", "tn"))):
        found[own], found[through] = rows[own].astype(float), counts.running(rows[own], bounds)
        # Summed from below: a total less a running sum would leave a remainder for 0.
        left = counts.running(rows[own][::-1], bounds[-1] - bounds[::-1])
        found[under] = np.append(left[-2::-1], 0.0)
        found[under][bounds[1:] - 1] = 0
        found[through] += around[0, side]
        found[under] += around[1, side]
    return pl.DataFrame(found).select(sorted(found))


def _place(whole: pl.DataFrame, score: str) -> pl.Series:
    found, rows = np.zeros(whole.height), sorting.sort_rows(_to_rows(whole, score), numbered=True)
    actual = rows["pos"].astype(bool, copy=False)
    swapped = {"pos": rows["neg"], "neg": rows["pos"]} if "neg" in rows else {}
    for own, members in ((rows, actual), (rows | swapped, ~actual)):
        place = (band := counts.Band(own, runs.ALONE, members)).field("fp")
        place = (place + band.field("fp_above")) / 2 if band.has_ties else place
        found[rows["row"].take(band.places)] = place
    return pl.Series(score, found)


def run(
    rows: pl.LazyFrame, step: Scored, room: float, check: Callable[[int], None]
) -> pl.LazyFrame:
    """A `Rank` keeps `room` bytes of rows in memory. The others `check` how many rows they give."""
    keys = rows.select(step.keys).collect_schema() if step.keys else pl.Schema()
    segments = _Segments(pl.DataFrame(schema=keys))
    parts = segments.number(rows.cast({"actual": pl.UInt8}))
    if isinstance(step, Placements):
        held, height = [], 0
        for part in parts:
            held.append(part)
            check(height := height + part.height)
        if not held:
            return rows.clear()
        whole = pl.concat(held, rechunk=True)
        placed = runs.in_parallel(lambda score: _place(whole, score), step.scores)
        return whole.with_columns(placed).lazy().cast({"actual": pl.Boolean}).select(step.names)
    if isinstance(step, Rank):
        found = counts.rank(map(_to_rows, parts), step.columns, room)
        columns = [pl.Series(name, values, nan_to_null=True) for name, values in found.items()]
        frames = [pl.DataFrame(columns)] if found else []
    else:
        assert isinstance(step, Sweep)
        frames = runs.in_bands((_to_rows(p, carry=step.carry) for p in parts), _sweep, inf, check)
    if not frames:
        types = {name: keys.get(name, pl.Float64()) for name in step.names}
        return pl.LazyFrame(schema=types).clear(int(isinstance(step, Rank) and not step.keys))
    return segments.with_keys(pl.concat(frames)).select(step.names)
