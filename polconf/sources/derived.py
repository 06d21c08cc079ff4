"""Columns that a source does not store as such: a field of a struct, or a Polars expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polconf.errors import UsageError, first_line


class Computed(str):
    """An expression where a column's name is expected. It reads as the name of its output."""

    expression: pl.Expr


def with_names(value: Any) -> Any:
    """An argument, with a `Computed` in place of each expression in it."""
    if isinstance(value, list | tuple) and any(isinstance(item, pl.Expr) for item in value):
        return [*map(with_names, value)]
    if isinstance(value, dict) and any(isinstance(item, pl.Expr) for item in value.values()):
        return {key: with_names(item) for key, item in value.items()}
    if not isinstance(value, pl.Expr):
        return value
    meta = value.meta
    if meta.has_multiple_outputs() or not meta.root_names() or not meta.is_length_preserving():
        raise UsageError(
            f"The expression {value} does not give one value for each row. Give one that is made "
            "from named columns and neither sums, filters nor explodes them."
        )
    name = Computed(meta.output_name())
    name.expression = value
    return name


@dataclass(frozen=True)
class Derived:
    expression: pl.Expr
    inputs: Mapping[str, str]
    """The resolved column for each name in the expression."""
    dtype: pl.DataType
    fields: Sequence[str] = ()
    """The way from its one input to a field. SQL can read only such a column."""


def computed(name: Computed, inputs: Mapping[str, str], dtype: Callable[[str], Any]) -> Derived:
    empty = pl.LazyFrame(schema={ours: dtype(theirs) for ours, theirs in inputs.items()})
    try:
        (found,) = empty.select(name.expression).collect_schema().dtypes()
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"The expression for {name!r} fails: {first_line(error)}") from None
    return Derived(name.expression, inputs, found)


def way_to_field(path: str, dtype: Any) -> tuple[list[str], Any] | None:
    """The fields that lead to a dotted path within a struct, and its type. Names may hold dots."""
    fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    if path in fields:
        return [path], fields[path]
    for name in (name for name in fields if path.startswith(f"{name}.")):
        if found := way_to_field(path[len(name) + 1 :], fields[name]):
            return [name, *found[0]], found[1]
    return None
