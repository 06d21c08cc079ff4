"""Reads a formula such as `tp / (tp + fp)` into a term. Nothing in it is ever run as code."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from polconf.errors import UsageError
from polconf.ir import terms
from polconf.ir.terms import Term, call, lit

LONGEST_FORMULA = 1_000
_LARGEST_POWER = 8
_MOST_PARTS = 5_000

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _mean(value: Term) -> Term:
    return terms.total(value) / terms.count(value.not_null()).cast("double")


_FUNCTIONS: dict[tuple[str, int], Callable[..., Term]] = {
    ("abs", 1): lambda x: call("abs", x),
    ("sqrt", 1): lambda x: call("sqrt", x),
    ("ln", 1): lambda x: call("ln", x),
    ("min", 2): lambda a, b: terms.cases([(a <= b, a), (a > b, b)]),
    ("max", 2): lambda a, b: terms.cases([(a >= b, a), (a < b, b)]),
    ("clip", 3): lambda x, low, high: call("clip", x, low, high),
    ("sum", 1): terms.total,
    ("count", 1): terms.count,
    ("mean", 1): _mean,
    ("largest", 1): terms.largest,
    # The variance of a weighted sum, given that of each row.
    ("variance_sum", 1): lambda x: call("variance_sum", x),
    ("running", 1): terms.running,
}


def parse(formula: str, meaning: Callable[[str], Term]) -> Term:
    """The term for a formula, where `meaning` gives the term for each name in it."""
    if len(formula) > LONGEST_FORMULA:
        raise UsageError(f"A formula may have {LONGEST_FORMULA:,} characters. Shorten this one.")
    try:
        term = _read(ast.parse(formula.strip(), mode="eval").body, meaning)
    except (SyntaxError, RecursionError, OverflowError) as error:
        raise UsageError(
            f"{formula!r} is not a formula. Write one like 'tp / (tp + fp)'."
        ) from error
    if any(index > _MOST_PARTS for index, _ in enumerate(term.walk())):
        raise UsageError(f"{formula!r} expands to over {_MOST_PARTS:,} parts. Simplify it.")
    return term


def _read(node: ast.expr, meaning: Callable[[str], Term]) -> Term:
    def read(child: ast.expr) -> Term:
        return _read(child, meaning)

    match node:
        case ast.Constant(value=None):
            return terms.NULL
        case ast.Constant(value=int() | float() as number):
            return lit(float(number))
        case ast.Name(id=name):
            return meaning(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -read(operand)
        case ast.BinOp(left, ast.Pow(), ast.Constant(value=int(power))) if (
            1 <= power <= _LARGEST_POWER
        ):
            base = result = read(left)
            for _ in range(power - 1):
                result = result * base
            return result
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return lit(_OPERATORS[type(op)](read(left), read(right)))
        case ast.IfExp(test, body, otherwise):
            return terms.when(read(test), read(body), read(otherwise))
        case ast.Call(ast.Name(id=name), args, []) if (name, len(args)) in _FUNCTIONS:
            return _FUNCTIONS[name, len(args)](*map(read, args))
    raise UsageError(
        f"A formula cannot hold {ast.unparse(node)!r}. Use numbers, + - * /, small whole powers, "
        "abs, sqrt, ln, min, max and 'a if b > c else d'."
    )
