"""A small frozen expression tree. Each backend gives every `op` one meaning.

Nulls propagate as in SQL. Division by zero is null. A sum over no rows is 0.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, Literal, TypeAlias

Operand: TypeAlias = "Term | object"
Type = Literal["int", "double", "text", "bool"]

AGGREGATES = frozenset({"sum", "count", "min", "max"})


class Term:
    """Never changed once made. Not a frozen dataclass, which is slow to make and compare."""

    __slots__ = ("_columns", "_hash", "args", "op", "value")

    def __init__(self, op: str, args: tuple[Term, ...] = (), value: Any = None) -> None:
        self.op, self.args, self.value = op, args, value
        self._hash = hash((op, args, value))
        self._columns: frozenset[str] | None = None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Term)
            and self._hash == other._hash
            and (self.op, self.value, self.args) == (other.op, other.value, other.args)
        )

    def __reduce__(self) -> tuple[type[Term], tuple[Any, ...]]:
        # Another process hashes text differently.
        return Term, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"Term{self.op, self.args, self.value}"

    def __add__(self, other: Operand) -> Term:
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Term:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Term:
        return call("sub", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return call("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return call("mul", self, other)

    def __rmul__(self, other: Operand) -> Term:
        return call("mul", other, self)

    def __truediv__(self, other: Operand) -> Term:
        """One side must be a double: engines disagree on dividing integers."""
        return call("div", self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return call("div", other, self)

    def __neg__(self) -> Term:
        return call("neg", self)

    def __lt__(self, other: Operand) -> Term:
        return call("lt", self, other)

    def __le__(self, other: Operand) -> Term:
        return call("le", self, other)

    def __gt__(self, other: Operand) -> Term:
        return call("gt", self, other)

    def __ge__(self, other: Operand) -> Term:
        return call("ge", self, other)

    def __and__(self, other: Term) -> Term:
        return other if self == TRUE else self if other == TRUE else call("and", self, other)

    def __or__(self, other: Term) -> Term:
        return other if self == FALSE else self if other == FALSE else call("or", self, other)

    def __invert__(self) -> Term:
        return self.args[0] if self.op == "not" else call("not", self)

    def __bool__(self) -> bool:
        raise TypeError("A term has no truth value until an engine runs it.")

    def eq(self, other: Operand) -> Term:
        return call("eq", self, other)

    def ne(self, other: Operand) -> Term:
        return call("ne", self, other)

    def is_null(self) -> Term:
        return call("is_null", self)

    def not_null(self) -> Term:
        return call("not_null", self)

    def is_number(self) -> Term:
        """For a double: neither null nor NaN. Never null itself."""
        return call("is_number", self)

    def cast(self, to: Type) -> Term:
        """Floor a double before casting it to int: some engines round."""
        return self if (self.op, self.value) == ("cast", to) else Term("cast", (self,), to)

    def is_in(self, values: Iterable[object]) -> Term:
        return call("is_in", self, *values)

    def over(self, partition: Iterable[str] = (), order: Iterable[Term] = ()) -> Term:
        """This aggregate, or an ordered function, for each row of its partition.

        The order is ascending with nulls last.
        """
        return Term("over", (self, *order), tuple(partition))

    def walk(self) -> Iterator[Term]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def rewrite(self, rule: Callable[[Term], Term | None]) -> Term:
        """Replace the outermost subterms for which the rule has an answer."""
        if (replacement := rule(self)) is not None:
            return replacement
        if not self.args:
            return self
        return Term(self.op, tuple([arg.rewrite(rule) for arg in self.args]), self.value)

    def substitute(self, columns: Mapping[str, Term]) -> Term:
        return self.rewrite(lambda term: columns.get(term.value) if term.op == "col" else None)

    def columns(self) -> frozenset[str]:
        if self._columns is None:
            self._columns = frozenset([self.value]) if self.op == "col" else columns_of(self.args)
        return self._columns


@lru_cache(maxsize=4096)
def col(name: str) -> Term:
    return Term("col", (), name)


def lit(value: Operand) -> Term:
    # The type is part of the value because 1 == 1.0 == True in Python.
    return value if isinstance(value, Term) else Term("lit", (), (type(value), value))


def constant(term: Term) -> Any:
    """The Python value of a literal."""
    return term.value[1]


TRUE, FALSE, NULL = lit(True), lit(False), lit(None)
ROW_NUMBER = Term("row_number")
DENSE_RANK = Term("dense_rank")


def call(op: str, *args: Operand) -> Term:
    return Term(op, tuple(map(lit, args)))


def cases(branches: Iterable[tuple[Term, Operand]], otherwise: Operand = None) -> Term:
    return call("case", *(part for branch in branches for part in branch), otherwise)


def when(condition: Term, then: Operand, otherwise: Operand = None) -> Term:
    return lit(then) if condition == TRUE else cases([(condition, then)], otherwise)


def null_like(term: Term) -> Term:
    """A null of the term's type."""
    return cases([(FALSE, term)])


def coalesce(*options: Operand) -> Term:
    return call("coalesce", *options)


def clip(term: Term, low: float, high: float) -> Term:
    return call("clip", term, low, high)


def unsigned_zero(term: Term) -> Term:
    """Turns -0.0 into the 0.0 that it ties with."""
    return when(term.eq(0.0), 0.0, term)


def position(term: Term, values: Sequence[object]) -> Term:
    """The index of the term among the values, or null."""
    if len(values) > 100 and are_places(values):
        return when((term >= 0) & (term < len(values)), term).cast("int")
    return call("position", term, *values)


def are_places(values: Sequence[object]) -> bool:
    """Whether they are 0, 1, 2 and so on."""
    return all(type(value) is int and value == index for index, value in enumerate(values))


def bucket(term: Term, edges: Sequence[float]) -> Term:
    """How many of the ascending edges a double has reached. Mask null and NaN yourself."""
    return Term("bucket", (term,), tuple(edges))


def _balanced(combine: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    # A chain over a thousand classes would overflow the stack of Python and of SQL parsers.
    if len(terms) <= 16:
        return reduce(combine, terms)
    half = len(terms) // 2
    return combine(_balanced(combine, terms[:half]), _balanced(combine, terms[half:]))


def all_of(conditions: Iterable[Term]) -> Term:
    return _balanced(operator.and_, [TRUE, *conditions])


def any_of(conditions: Iterable[Term]) -> Term:
    return _balanced(operator.or_, [FALSE, *conditions])


def add_up(terms: Iterable[Term]) -> Term:
    return _balanced(operator.add, list(terms))


def total(value: Operand, where: Term = TRUE) -> Term:
    return call("sum", value, where)


def count(where: Term = TRUE) -> Term:
    return call("count", where)


def smallest(value: Term, where: Term = TRUE) -> Term:
    return call("min", value, where)


def largest(value: Term, where: Term = TRUE) -> Term:
    return call("max", value, where)


def running(value: Term) -> Term:
    """With `over`: the sum up to this row. The order must have no ties."""
    return call("running", value)


def prefixed(term: Term, prefix: str) -> Term:
    return term.substitute({name: col(prefix + name) for name in term.columns()})


def columns_of(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset().union(*[term.columns() for term in terms])


def hoist(
    terms: Mapping[str, Term], ops: Iterable[str], prefix: str
) -> tuple[dict[str, Term], dict[str, Term]]:
    """Name each distinct subterm of these ops: the named parts, and the terms over those names."""
    wanted = frozenset(ops)
    names: dict[Term, str] = {}

    def name(term: Term) -> Term | None:
        if term.op not in wanted:
            return None
        return col(names.setdefault(term, f"{prefix}_{len(names) + 1}"))

    rest = {key: term.rewrite(name) for key, term in terms.items()}
    return {alias: part for part, alias in names.items()}, rest
