"""The counts at each score of sorted rows, and aggregates over them, in NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import inf, nan

import numpy as np

from polconf.backends.arrays import Evaluator
from polconf.backends.polars import runs
from polconf.backends.polars.sorting import Array, Rows, joined, starts_of, to_rows
from polconf.ir.terms import AGGREGATES, Term, hoist, total, when

_TOTALS = ("positives", "negatives")
_REDUCERS: dict[str, np.ufunc] = {"sum": np.add, "max": np.fmax, "min": np.fmin}


def running(masses: Array, bounds: Array) -> Array:
    """Each segment's own running sum. One over them all would lose light weights after heavy."""
    if masses.dtype.kind != "f":
        found, starts = masses.cumsum(), bounds[:-1]
        if len(starts) > 1:
            found -= (found[starts] - masses[starts]).repeat(np.diff(bounds))
        return found.astype(float)
    if len(bounds) == 2:
        return masses.cumsum()
    found, sizes = np.empty(len(masses)), np.diff(bounds)
    for size in np.unique(sizes):
        places = bounds[:-1][sizes == size, None] + np.arange(size)
        found[places] = masses.take(places).cumsum(axis=1)
    return found


class Band:
    """The fields of `steps.Rank` for the positives among some sorted rows."""

    def __init__(self, rows: Rows, around: Array, actual: Array) -> None:
        self._rows, self._around, self.places = rows, around, actual.nonzero()[0]
        self._hits = np.zeros(len(actual) + 1, np.int64)
        actual.cumsum(out=self._hits[1:])
        bounds = starts_of(rows, ("segment",)).nonzero()[0]
        self._sums = [running(rows[side], bounds) for side in ("pos", "neg") if "neg" in rows]
        firsts = self._hits.take(bounds)
        filled = (firsts[1:] > firsts[:-1]).nonzero()[0]
        # Of each segment that has a positive: its rows, and the first of its positives.
        self.start, self._end, self.first = bounds[filled], bounds[filled + 1], firsts[filled]
        self._sizes = firsts[filled + 1] - self.first
        self._tie = self.places, self.places + 1
        self.has_ties = not (starts := starts_of(rows)).all()
        if self.has_ties:
            ties, edges = starts.cumsum().take(self.places), starts.nonzero()[0]
            self._tie = edges.take(ties - 1), edges.take(ties)

    def _mass(self, side: int, start: Array, end: Array) -> Array:
        """Of the positives (0) or the negatives (1), from the start of a segment."""
        if self._sums:
            return np.asarray(self._sums[side].take(end - 1) * (end > start))
        hits = self._hits.take(end) - self._hits.take(start)
        return (end - start - hits if side else hits).astype(float)

    def total(self, name: str) -> Array:
        """For each segment."""
        side = _TOTALS.index(name)
        above, below = self._around[:, side].tolist()
        return np.asarray(self._mass(side, self.start, self._end) + above + below)

    def field(self, name: str) -> Array:
        """For each positive."""
        if name == "mass":
            return self._rows["pos"].take(self.places).astype(float, copy=False)
        if name in _TOTALS:
            return self.total(name).repeat(self._sizes)
        start = self.start if len(self.start) == 1 else self.start.repeat(self._sizes)
        mass = self._mass(side := int(name.startswith("fp")), start, self._tie["above" not in name])
        return mass + above if (above := self._around[0, side]) else mass


@lru_cache(maxsize=256)
def _split(*terms: tuple[str, Term]) -> tuple[dict[str, Term], dict[str, Term]]:
    """The aggregates, and the terms over them. `sum(a * running(b))` needs those of a and b too."""
    parts, formulas = hoist(dict(terms), AGGREGATES, "part")
    for name, part in [*parts.items()]:
        if (product := part.args[0]).op == "mul" and product.args[1].op == "running":
            a, (b,) = product.args[0], product.args[1].args
            parts |= {f"{name}_a": total(a), f"{name}_b": total(b)}
    return parts, formulas


def _reduce(op: str, values: Array, starts: Array) -> Array:
    found: Array = _REDUCERS[op].reduceat(values, starts)
    if op == "sum" and np.isnan(found).any():
        return np.add.reduceat(np.where(np.isnan(values), 0.0, values), starts)
    return found


def rank(rows: Iterable[Rows], terms: Mapping[str, Term], room: float) -> Rows:
    """Each `segment` that has a positive, and its value of each term, with NaN for null."""
    parts, formulas = _split(*terms.items())

    def aggregate(rows: Rows, around: Array) -> Rows:
        band = Band(rows, around, rows["pos"].astype(bool, copy=False))
        found = {"segment": rows["segment"].take(band.start)} if "segment" in rows else {}
        value = Evaluator(band.field)
        for name, part in parts.items():
            term = when(part.args[1], part.args[0])
            if part.op != "sum" and term.value in _TOTALS:
                found[name] = band.total(term.value)
            elif f"{name}_b" in parts:
                b = running(value(term.args[1].args[0]), np.append(band.first, len(band.places)))
                found[name] = _reduce("sum", value(term.args[0]) * b, band.first)
            else:
                found[name] = _reduce(part.op, value(term), band.first)
        return found

    bands = runs.in_bands(rows, aggregate, room)
    if not any(len(values) for band in bands for values in band.values()):
        return {}
    found = joined(bands)
    if len(bands) > 1 and not (is_first := starts_of(found, ("segment",))).all():
        bounds = is_first.nonzero()[0]
        for name in (name for name in parts if f"{name}_b" in parts):
            found[name] += found[f"{name}_a"] * (running(b := found[f"{name}_b"], bounds) - b)
        ops = {name: part.op for name, part in parts.items()} | {"segment": "max"}
        found = {name: _reduce(ops[name], values, bounds[:-1]) for name, values in found.items()}
    value = Evaluator(found.__getitem__)
    return {n: value(term) for n, term in formulas.items()} | {
        n: found[n] for n in found.keys() - parts
    }


def rank_arrays(
    scores: Array, actual: Array, terms: Mapping[str, Term], mass: Array | None = None
) -> dict[str, float]:
    """`steps.Rank` with no keys, for numbers without NaN and booleans. NaN stands for null."""
    found = rank([to_rows(scores, actual, mass)], terms, inf)
    return {name: found[name].item() if found else nan for name in terms}
