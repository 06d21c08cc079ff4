"""A result as one number, or as a flat dict of numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import nan

import polars as pl

from polconf.errors import UsageError, listing

_SIZES = ("n", "n_missing", "support")
# Experiment trackers allow few signs in a name, and bins differ only by these.
_IN_WORDS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt"}


def _numbers(frame: pl.DataFrame, keys: Sequence[str]) -> list[pl.Series]:
    return [column for column in frame.get_columns()[len(keys) :] if column.dtype.is_numeric()]


def only_value(frame: pl.DataFrame, keys: Sequence[str]) -> float | None:
    values = [column for column in _numbers(frame, keys) if column.name not in _SIZES]
    if frame.height != 1 or len(values) != 1:
        raise UsageError(
            f"item() needs one value, and this result has {frame.height:,} row(s) of "
            f"{listing([column.name for column in values])}. Ask for one metric, or call to_dict()."
        )
    value: float | None = values[0].item()
    return value


def flattened(frame: pl.DataFrame, keys: Sequence[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    columns, taken = _numbers(frame, keys), set()
    for index in range(frame.height):
        parts = zip(keys, frame.row(index), strict=False)
        suffix = name = "".join(f".{_safe(f'{key}_{value}')}" for key, value in parts)
        # Two segments may differ only in signs that a name cannot hold.
        if name in taken:
            suffix = f"{name}.row_{index + 1}"
        taken.add(name)
        found |= {_safe(c.name) + suffix: nan if c[index] is None else c[index] for c in columns}
    return found


def _safe(text: str) -> str:
    spelled = re.sub("|".join(_IN_WORDS), lambda sign: _IN_WORDS[sign[0]], text)
    return re.sub(r"[^\w.-]+|_{2,}", "_", spelled).replace("__", "_").strip("_.")
