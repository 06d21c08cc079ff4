"""Terms as SQL text."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime

from polconf.backends.sql import time, vectors
from polconf.backends.sql.dialects import Dialect
from polconf.errors import UsageError
from polconf.ir.terms import NULL, TRUE, Term, call, col, constant, lit, when

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(7)
_INFIX = {
    "or": ("OR", _OR),
    "and": ("AND", _AND),
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "gt": (">", _COMPARISON),
    "ge": (">=", _COMPARISON),
    "eq": ("=", _COMPARISON),
    "ne": ("<>", _COMPARISON),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
}
_PRECEDENCE = {op: level for op, (_, level) in _INFIX.items()} | {
    "not": _NOT,
    "is_null": _COMPARISON,
    "not_null": _COMPARISON,
    "is_in": _COMPARISON,
    "neg": _PRODUCT,
    "div": _PRODUCT,
}
_LONG_CASE, _LONG_SEARCH = 100, 300
_UP_TO_HERE = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_FRAMES = {
    "running": _UP_TO_HERE,
    "running_max": _UP_TO_HERE,
    "running_before": "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
    "through_ties": "RANGE UNBOUNDED PRECEDING",
    "ties": "RANGE BETWEEN CURRENT ROW AND CURRENT ROW",
}


class _Argument:
    """SQL for a template, where the format `p` puts a compound argument in parentheses."""

    def __init__(self, sql: str, simple: bool) -> None:
        self.sql, self.simple = sql, simple

    def __format__(self, spec: str) -> str:
        return f"({self.sql})" if spec == "p" and not self.simple else self.sql


class Writer:
    def __init__(self, dialect: Dialect, column: Callable[[str], str] = str) -> None:
        self.dialect, self.column = dialect, column

    def __call__(self, term: Term, at_least: int = _OR) -> str:
        sql = self._write(term)
        return f"({sql})" if _level(term) < at_least else sql

    def as_column(self, term: Term) -> str:
        return self._fill("boolean", term) if _is_condition(term) else self(term)

    def literal(self, value: object) -> str:
        match value:
            case None:
                return "NULL"
            case bool():
                return "TRUE" if value else "FALSE"
            case int():
                return str(value)
            case float() if math.isinf(value):
                return self.dialect.template("infinity").format("-" * (value < 0))
            case float() if not math.isnan(value):
                digits, exponent = repr(value).removesuffix(".0"), "e0" * ("e" not in repr(value))
                sql = self.dialect.template("double").format(digits, exponent=exponent)
                return f"({sql})" if sql.startswith("-") else sql
            case str() if "\0" not in value:
                return self.dialect.text(value)
            case date() if not isinstance(value, datetime):
                return f"DATE '{value.isoformat()}'"
        raise UsageError(f"{value!r} cannot be written in SQL. Use text, a number or a boolean.")

    def order(self, terms: Sequence[Term]) -> str:
        return ", ".join(
            f"{self(term.args[0])} DESC NULLS LAST"
            if term.op == "neg"
            else f"{self(term)} NULLS LAST"
            for term in terms
        )

    def _fill(self, template: str, *args: Term, **more: str) -> str:
        written = [_Argument(self(arg), _level(arg) == _ATOM) for arg in args]
        everything = ", ".join(arg.sql for arg in written)
        return self.dialect.template(template).format(*written, all=everything, **more)

    def _write(self, term: Term) -> str:
        op, args = term.op, term.args
        if op == "mul" and args[0] == args[1]:
            return self._fill("square", args[0])
        if op in _INFIX:
            symbol, level = _INFIX[op]
            left = self(args[0], level + (level == _COMPARISON))
            return f"{left} {symbol} {self(args[1], level + (level > _AND))}"
        match op:
            case "col":
                return self.column(term.value)
            case "lit":
                return self.literal(constant(term))
            case "not" if args[0].op == "eq":
                return self(call("ne", *args[0].args))
            case "not" if args[0].op == "is_in":
                return self._write_in("NOT IN", *args[0].args)
            case "not":
                return f"NOT {self(args[0], _ATOM)}"
            case "neg":
                return f"-{self(args[0], _ATOM)}"
            case "div" if args[1].op == "lit" and constant(args[1]):
                return f"{self(args[0], _PRODUCT)} / {self(args[1], _ATOM)}"
            case "div":
                return self.dialect.template(op).format(self(args[0], _PRODUCT), self(args[1]))
            case "cast":
                return self._fill(op, *args, type=self.dialect.template(f"type_{term.value}"))
            case "is_in":
                return self._write_in("IN", *args)
            case "case" if "long_lookup" in self.dialect.templates and _is_long_lookup(term):
                names = _array([*map(self, args[1::2])])
                return self._fill("long_lookup", args[0].args[0], array=names)
            case "case":
                pairs = zip(args[:-1:2], args[1::2], strict=True)
                branches = " ".join(f"WHEN {self(test)} THEN {self(then)}" for test, then in pairs)
                return f"CASE {branches}{'' if args[-1] == NULL else f' ELSE {self(args[-1])}'} END"
            case "position" if len(args) > _LONG_CASE and "long_position" in self.dialect.templates:
                listed = [*map(self, args[1:])]
                return self._fill(
                    "long_position", args[0], listed=", ".join(listed), array=_array(listed)
                )
            case "position":
                branches = " ".join(f"WHEN {self(v)} THEN {i}" for i, v in enumerate(args[1:]))
                return f"CASE {self(args[0])} {branches} END"
            case "pick":
                branches = " ".join(f"WHEN {i} THEN {self(v)}" for i, v in enumerate(args[1:]))
                return f"CASE {self(args[0])} {branches} END"
            case "arg_greatest":
                return self(call("position", call("greatest", *args), *args))
            case _ if op in vectors.OPS:
                return vectors.write_term(self, term)
            case "later":
                moment, other = (self(arg, _ATOM) for arg in args)
                return time.later(self.dialect, moment, other, term.value)
            case "window_start":
                return time.window_start(self.dialect, self(args[0], _ATOM), *term.value)
            case "bucket" if (
                len(term.value) > _LONG_SEARCH and "long_bucket" in self.dialect.templates
            ):
                return self._long_bucket(args[0], term.value)
            case "bucket":
                return self(_binary_search(args[0], term.value))
            case "over":
                return self._function(args[0], self._window(term))
            case "sum" | "plain_sum" | "count" | "min" | "max":
                return self._function(term, "")
        return self._fill(op, *args)

    def _long_bucket(self, value: Term, edges: Sequence[float]) -> str:
        return self._fill(
            "long_bucket",
            value,
            strides=str([2**power for power in reversed(range(len(edges).bit_length()))]),
            edges=", ".join(map(self.literal, edges)),
            finite=_array([*map(self.literal, filter(math.isfinite, edges))]),
            lowest=str(edges.count(-math.inf)),
            highest=str(edges.count(math.inf)),
        )

    def _write_in(self, word: str, value: Term, *listed: Term) -> str:
        if len(listed) == 1:
            return self(call("eq" if word == "IN" else "ne", value, *listed))
        return f"{self(value, _SUM)} {word} ({', '.join(map(self, listed))})"

    def _window(self, term: Term) -> str:
        function, *order = term.args
        keys = (self._fill("partition_key", col(name)) for name in term.value)
        clauses = [
            term.value and f"PARTITION BY {', '.join(keys)}",
            order and f"ORDER BY {self.order(order)}",
            _FRAMES.get(function.op),
        ]
        return f" OVER ({' '.join(clause for clause in clauses if clause)})"

    def _function(self, term: Term, window: str) -> str:
        op, args = term.op, term.args
        if op == "count":
            return self._fill("count_all" if args[0] == TRUE else op, *args, over=window)
        if op == "running_max":
            return self._fill("max", *args, over=window)
        if op == "plain_sum":
            return self._fill("sum", *args, over=window)
        if op in _FRAMES:
            return f"COALESCE({self._fill('sum', args[0], over=window)}, 0)"
        if op not in ("sum", "min", "max"):
            return self._fill(op, *args, over=window)
        sql = self._fill(op, when(args[1], args[0]), over=window)
        return f"COALESCE({sql}, 0)" if op == "sum" else sql


def _is_long_lookup(case: Term) -> bool:
    """Whether the CASE only turns the numbers 0, 1, 2 and so on into constants."""
    *branches, otherwise = case.args
    if len(branches) <= 2 * _LONG_CASE or otherwise != NULL or branches[0].op != "eq":
        return False
    number = branches[0].args[0]
    pairs = enumerate(zip(branches[::2], branches[1::2], strict=True))
    return all(test == number.eq(index) and then.op == "lit" for index, (test, then) in pairs)


def _array(items: Sequence[str]) -> str:
    """For Trino, which takes at most 254 items at a time."""
    parts = (items[start : start + 250] for start in range(0, len(items), 250))
    return " || ".join(f"ARRAY[{', '.join(part)}]" for part in parts)


def _level(term: Term) -> int:
    is_negative = term.op == "lit" and type(constant(term)) is int and constant(term) < 0
    return _SUM if is_negative else _PRECEDENCE.get(term.op, _ATOM)


def _is_condition(term: Term) -> bool:
    if term.op in ("case", "coalesce"):
        values = term.args if term.op == "coalesce" else (*term.args[1::2], term.args[-1])
        return any(map(_is_condition, values))
    return _PRECEDENCE.get(term.op, _ATOM) <= _COMPARISON or term.op == "is_number"


def _binary_search(value: Term, edges: Sequence[float], passed: int = 0) -> Term:
    if not edges:
        return lit(passed)
    middle = len(edges) // 2
    above = _binary_search(value, edges[middle + 1 :], passed + middle + 1)
    return when(value >= edges[middle], above, _binary_search(value, edges[:middle], passed))
