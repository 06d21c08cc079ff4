"""Terms as native Polars expressions."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from polconf.backends.polars import time
from polconf.ir.terms import TRUE, Term, constant
from polconf.ir.vectors import OPS

Columns = Callable[[str], pl.Expr]

TYPES: dict[str, pl.DataType] = {
    "int": pl.Int64(),
    "double": pl.Float64(),
    "text": pl.String(),
    "bool": pl.Boolean(),
}

# Up to here, comparing with each value in turn is faster than hashing or gathering.
_SHORT_CHAIN = 12

_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "div": lambda a, b: pl.when(b != 0).then(a / b),
    "is_null": pl.Expr.is_null,
    "not_null": pl.Expr.is_not_null,
    "is_number": lambda x: x.is_not_nan().fill_null(False),
    # Only a bare expression has no schema, and it has read its labels with `as_number`.
    "as_number": lambda x: x,
    "comparable": lambda x: x,
    "coalesce": pl.coalesce,
    "abs": pl.Expr.abs,
    "floor": pl.Expr.floor,
    "sqrt": lambda x: pl.when(x >= 0).then(x.sqrt()),
    "ln": lambda x: pl.when(x > 0).then(x.log()),
    "exp": pl.Expr.exp,
    "clip": pl.Expr.clip,
    "greatest": pl.max_horizontal,
    "composed_text": lambda x: x.cast(pl.String).str.normalize("NFC"),
    "fold_text": lambda x: x.cast(pl.String).str.strip_chars(" ").str.to_lowercase(),
    "running": pl.Expr.cum_sum,
    "running_max": pl.Expr.cum_max,
    "running_before": lambda x: x.cum_sum().shift(fill_value=0),
    "list_size": lambda x: x.list.len().cast(pl.Int64),
    "whole_list": lambda x: pl.when(~x.list.agg(pl.element().has_nulls())).then(x),
    "list_union": lambda a, b: pl.concat_list(a, b).list.unique(),
    "list_contains": lambda x, item: x.list.contains(item),
}


def lower(term: Term, columns: Columns = pl.col, *, wide: bool = False) -> pl.Expr:
    """`wide` counts in 64 bits, which is slower; Polars' sums of booleans wrap at 2^32."""

    def expr(part: Term) -> pl.Expr:
        args = part.args
        match part.op:
            case "col":
                return columns(part.value)
            case "lit":
                return pl.lit(constant(part))
            case "cast":
                return expr(args[0]).cast(TYPES[part.value])
            case "case":
                return branch(args)
            case "count":
                return count(args[0])
            case "sum" if not args[0].columns():
                # The sum of a Polars literal is the literal, however many rows there are.
                return count(args[1]) * expr(args[0])
            case "sum" if args[1] != TRUE:
                return pl.when(expr(args[1])).then(expr(args[0])).otherwise(0).sum()
            case "sum" | "min" | "max":
                value = expr(args[0])
                masked = value if args[1] == TRUE else pl.when(expr(args[1])).then(value)
                return getattr(masked, part.op)()  # type: ignore[no-any-return]
            case "over":
                return window(args[0], part.value, args[1:])
            case "is_in":
                return pl.any_horizontal(expr(args[0]) == expr(value) for value in args[1:])
            case "position":
                return _position(expr(args[0]), [constant(value) for value in args[1:]])
            case "arg_greatest":
                return _arg_greatest([*map(expr, args)])
            case "pick" | "long_pick":
                choices = pl.lit(pl.Series([constant(value) for value in args[1:]])).implode()
                return choices.list.get(expr(args[0]))
            case "later":
                return time.later(expr(args[0]), expr(args[1]), part.value)
            case "window_start":
                return time.window_start(expr(args[0]), *part.value)
            case "bucket":
                return _bucket(expr(args[0]), part.value)
            case "div" if args[1].op == "lit" and constant(args[1]):
                return expr(args[0]) / expr(args[1])
            case op if op in OPS:
                # NumPy is slow to import, and counts do without it.
                from polconf.backends.polars import vectors

                return vectors.lower(part, expr)
        return _FUNCTIONS[part.op](*map(expr, args))

    def typed(part: Term) -> pl.Expr:
        is_int = part.op == "lit" and type(constant(part)) is int
        return pl.lit(constant(part), pl.Int64) if is_int else expr(part)

    def branch(args: tuple[Term, ...]) -> pl.Expr:
        if len(args) > 65:
            # Polars nests the branches, and so overflows its stack on a long chain.
            half = len(args) // 4 * 2
            reached = pl.any_horizontal(expr(condition) for condition in args[:half:2])
            return (
                pl.when(reached)
                .then(branch((*args[:half], args[-1])))
                .otherwise(branch(args[half:]))
            )
        chain: Any = pl
        for condition, value in zip(args[:-1:2], args[1::2], strict=True):
            chain = chain.when(expr(condition)).then(typed(value))
        return chain.otherwise(typed(args[-1]))  # type: ignore[no-any-return]

    def count(where: Term) -> pl.Expr:
        if not where.columns():
            rows = pl.len().cast(pl.Int64)
            return rows if where == TRUE else rows * expr(where).cast(pl.Int64).fill_null(0)
        flags = expr(where)
        return flags.cast(pl.Int64).sum() if wide else flags.sum().cast(pl.Int64)

    def window(function: Term, partition: tuple[str, ...], order: tuple[Term, ...]) -> pl.Expr:
        keys = [columns(name) for name in partition]
        if function.op == "dense_rank":
            ranks = expr(order[0]).rank("dense").cast(pl.Int64)
            return ranks.over(keys) if keys else ranks
        value = pl.int_range(1, pl.len() + 1) if function.op == "row_number" else expr(function)
        if not keys and not order:
            return value
        return value.over(keys or None, order_by=[*map(expr, order)] or None, nulls_last=True)

    return typed(term)


def _first_true(conditions: Iterable[pl.Expr]) -> pl.Expr:
    chain: Any = pl
    for index, condition in enumerate(conditions):
        chain = chain.when(condition).then(pl.lit(index, pl.Int8))
    return chain.cast(pl.Int64)  # type: ignore[no-any-return]


def _position(value: pl.Expr, values: list[Any]) -> pl.Expr:
    if values and not isinstance(values[0], str) and len(values) <= _SHORT_CHAIN:
        return _first_true(value == one for one in values)
    value = value.cast(pl.Float64) if values and isinstance(values[0], float) else value
    return value.replace_strict(values, range(len(values)), default=None, return_dtype=pl.Int64)


def _arg_greatest(values: list[pl.Expr]) -> pl.Expr:
    if len(values) > 3 * _SHORT_CHAIN:
        return pl.concat_arr(values).arr.arg_max().cast(pl.Int64)
    return _first_true(value == pl.max_horizontal(values) for value in values)


def as_number(column: pl.Expr) -> pl.Expr:
    """A column of any type as numbers, with null for text that is none."""
    if not column.meta.is_column():
        return column.cast(pl.Float64, strict=False)
    # Just one of the selectors matches, so that numbers are not copied.
    named, flags = cs.by_name(column.meta.output_name()), cs.boolean()
    numbers = cs.integer() | cs.float()
    others = (named - numbers - flags).cast(pl.Float64, strict=False)
    return pl.coalesce((named & numbers).as_expr(), (named & flags).cast(pl.Int8), others)


def _bucket(value: pl.Expr, edges: tuple[float, ...]) -> pl.Expr:
    if not edges:
        return pl.when(value.is_not_null()).then(pl.lit(0, pl.Int64))
    distinct = sorted(set(edges))
    index = value.bin_intervals(distinct, labels=False).cast(pl.Int64)
    if len(distinct) == len(edges):
        return index
    # Edges can merge when they are rounded to a column's precision.
    return index.replace(range(1, len(distinct) + 1), [bisect_right(edges, e) for e in distinct])


def struct(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(value.alias(name) for name, value in fields.items())


def let(values: Mapping[str, pl.Expr], body: Callable[[Columns], pl.Expr]) -> pl.Expr:
    """Computes single values once and lets `body` aggregate over them by name.

    Inside a group, Polars computes a repeated subexpression again at each use.
    """
    return pl.concat_list(struct(values)).list.agg(body(pl.element().struct.field))
