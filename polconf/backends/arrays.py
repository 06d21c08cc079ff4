"""Terms as NumPy arithmetic, for resamples. NaN stands for null, and a null condition is false.

Aggregates run along the last axis, so each row of a column is one resample of the same table.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from polconf.ir.terms import TRUE, Term, constant

Array = Any

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "div": lambda a, b: np.divide(a, np.where(b == 0, np.nan, b)),
    "is_null": np.isnan,
    "not_null": lambda x: ~np.isnan(x),
    "coalesce": lambda a, b: np.where(np.isnan(a), b, a),
    "cast": lambda x: x,
    "abs": np.abs,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "ln": lambda x: np.log(np.where(x > 0, x, np.nan)),
    "clip": np.clip,
    "greatest": lambda *values: reduce(np.fmax, values),
    "running": lambda x: np.cumsum(x, axis=-1),
}


class Evaluator:
    """Evaluates terms over some columns, computing each distinct part once.

    Closures that call each other would keep every array until the next garbage collection.
    """

    def __init__(self, column: Callable[[str], Array]) -> None:
        self._column = column
        self._known: dict[Term, Array] = {}

    def __call__(self, term: Term) -> Array:
        with np.errstate(all="ignore"):
            return self._value(term)

    def _value(self, term: Term) -> Array:
        found = self._known.get(term)
        if found is None:
            found = self._known[term] = self._compute(term)
        return found

    def _compute(self, term: Term) -> Array:
        args, value = term.args, self._value
        match term.op:
            case "col":
                return self._column(term.value)
            case "lit":
                return np.nan if constant(term) is None else constant(term)
            case "case":
                result = value(args[-1])
                for test, then in zip(args[-3::-2], args[-2::-2], strict=True):
                    result = np.where(value(test), value(then), result)
                return result
            case "count":
                return np.sum(value(args[0]), axis=-1, keepdims=True)
            case "sum":
                values = self._masked(args[0], args[1], 0.0)
                sums = values.sum(axis=-1, keepdims=True)
                return np.nansum(values, axis=-1, keepdims=True) if np.isnan(sums).any() else sums
            case "max":
                values = self._masked(args[0], args[1], np.nan).astype(float, copy=False)
                peaks = values.max(axis=-1, keepdims=True, initial=-np.inf)
                if np.isfinite(peaks).all():
                    return peaks
                return np.fmax.reduce(values, axis=-1, keepdims=True, initial=np.nan)
        return _FUNCTIONS[term.op](*map(value, args))

    def _masked(self, term: Term, where: Term, otherwise: float) -> Array:
        values = self._value(term)
        kept = values if where == TRUE else np.where(self._value(where), values, otherwise)
        return np.atleast_1d(kept)
