"""The counts at each score of sorted rows, and aggregates over them, in NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from math import inf, nan

import numpy as np

from polconf.backends.arrays import Evaluator
from polconf.backends.polars import runs
from polconf.backends.polars.sorting import Array, Rows, joined, starts_of, to_rows
from polconf.ir.terms import AGGREGATES, Term, hoist, when

_REDUCERS: dict[str, np.ufunc] = {"sum": np.add, "max": np.fmax, "min": np.fmin}


def running(masses: Array, bounds: Array) -> Array:
    """Each segment's own running sum. One over them all would lose light weights after heavy."""
    if len(bounds) == 2:
        return masses.cumsum(dtype=float)
    found, sizes = np.empty(len(masses)), np.diff(bounds)
    for size in np.unique(sizes):
        places = bounds[:-1][sizes == size, None] + np.arange(size)
        found[places] = masses.take(places).cumsum(axis=1)
    return found


class Band:
    """Sorted rows, and the fields of `steps.Rank` for some chosen ones among them."""

    def __init__(self, rows: Rows, around: Array, chosen: Array) -> None:
        self._rows, self._around, self._chosen = rows, around, chosen
        self.bounds = starts_of(rows, ("segment",)).nonzero()[0]
        self.sizes = np.diff(chosen.searchsorted(self.bounds))
        # The first row of each chosen row's tie, and the row after its last.
        self._start, self._end, starts = chosen, chosen + 1, starts_of(rows)
        if not starts.all():
            ties, edges = starts.cumsum().take(chosen), starts.nonzero()[0]
            self._start, self._end = edges.take(ties - 1), edges.take(ties)

    def _spread(self, values: Array) -> Array:
        return values if len(values) == 1 else values.repeat(self.sizes)

    @cached_property
    def _sums(self) -> list[Array]:
        if "neg" in self._rows:
            return [running(self._rows[side], self.bounds) for side in ("pos", "neg")]
        hits = np.zeros(self.bounds[-1] + 1, np.int64)
        self._rows["pos"].cumsum(out=hits[1:])
        return [hits]

    def _mass(self, side: int, start: Array, end: Array) -> Array:
        """Of the positives (0) or the negatives (1), from the start of a segment."""
        if "neg" in self._rows:
            return np.asarray(self._sums[side].take(end - 1) * (end > start))
        hits = np.subtract(self._sums[0].take(end), self._sums[0].take(start), dtype=float)
        return np.asarray(end - start - hits if side else hits)

    def field(self, name: str) -> Array:
        if name == "mass":
            return self._rows["pos"].take(self._chosen).astype(float, copy=False)
        side, starts = int(name.startswith(("fp", "negatives"))), self.bounds[:-1]
        above, below = self._around[:, side]
        if name in ("positives", "negatives"):
            return np.repeat(self._mass(side, starts, self.bounds[1:]) + above + below, self.sizes)
        mass = self._mass(side, self._spread(starts), self._start if "above" in name else self._end)
        return mass + above if above else mass


@lru_cache(maxsize=256)
def _split(*terms: tuple[str, Term]) -> tuple[dict[str, Term], dict[str, Term]]:
    return hoist(dict(terms), AGGREGATES, "part")


def _reduce(op: str, values: Array, starts: Array) -> Array:
    found: Array = _REDUCERS[op].reduceat(values, starts)
    if op == "sum" and np.isnan(found).any():
        return np.add.reduceat(np.where(np.isnan(values), 0.0, values), starts)
    return found


def rank(rows: Iterable[Rows], terms: Mapping[str, Term], room: float) -> Rows:
    """Each `segment` that has a positive, and its value of each term, with NaN for null."""
    parts, formulas = _split(*terms.items())

    def aggregate(rows: Rows, around: Array) -> Rows:
        band = Band(rows, around, rows["pos"].astype(bool, copy=False).nonzero()[0])
        value, filled = Evaluator(band.field), band.sizes > 0
        starts = (band.sizes.cumsum() - band.sizes)[filled]
        found = {n: _reduce(p.op, value(when(*p.args[::-1])), starts) for n, p in parts.items()}
        return (
            found | {"segment": rows["segment"][band.bounds[:-1][filled]]}
            if "segment" in rows
            else found
        )

    bands = runs.in_bands(rows, aggregate, room)
    if not any(len(values) for band in bands for values in band.values()):
        return {}
    found = joined(bands)
    if len(bands) > 1:
        starts = starts_of(found, ("segment",)).nonzero()[0][:-1]
        found = {
            n: _reduce(parts[n].op, v, starts) if n in parts else v[starts]
            for n, v in found.items()
        }
    value = Evaluator(found.__getitem__)
    return found | {name: value(term) for name, term in formulas.items()}


def rank_arrays(
    scores: Array, actual: Array, terms: Mapping[str, Term], mass: Array | None = None
) -> dict[str, float]:
    """`steps.Rank` with no keys, for numbers without NaN and booleans. NaN stands for null."""
    found = rank([to_rows(scores, actual, mass)], terms, inf)
    return {name: found[name].item() if found else nan for name in terms}
