"""A row's numbers, one for each class, and terms that cost the same however many there are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from polconf.ir.terms import Term, add_up, all_of, any_of, are_places, call, cases, col, lit, when

ITEM, OTHER_ITEM, PLACE = col("v_item"), col("v_other"), col("v_place")
"""In a term over a vector's items: an item, that of a second vector, and their place from 0."""

# top:    the greatest, or null if any is null or NaN. The others say nothing sure of such a row.
# first:  the first place where a condition holds, given that it holds somewhere.
# map:    a vector of the values.
# labels: a list of the labels at whose places a condition holds.
Reduction = Literal["top", "min", "sum", "count", "first", "map", "labels"]
OPS = frozenset({"vector", "as_vector", "dense", "vector_size", "item", "has_null", "across"})
_SHORT_CASE = 100


class Across(NamedTuple):
    """The value of the op `across`. Its arguments go by the `names` in `body`."""

    reduction: Reduction
    body: Term
    names: tuple[str, ...]
    width: int
    labels: tuple[Any, ...] = ()


def listed(items: Sequence[object]) -> Term:
    return call("vector", *items)


def as_vector(column: Term, width: int, dtype: Any) -> Term:
    """A list of numbers or booleans as `width` doubles, all null if it has another length."""
    return Term("as_vector", (column,), (width, dtype))


def label_at(place: Term, labels: Sequence[Any]) -> Term:
    if are_places(labels):
        return place
    return call("pick" if len(labels) <= _SHORT_CASE else "long_pick", place, *labels)


@dataclass(frozen=True)
class Vector:
    """A column that holds `width` doubles in every row."""

    term: Term
    width: int

    def across(
        self,
        reduction: Reduction,
        body: Term = ITEM,
        other: Term | None = None,
        labels: Sequence[Any] = (),
    ) -> Term:
        """`body` may use the row's plain columns too."""
        given = {ITEM.value: self.term} | ({} if other is None else {OTHER_ITEM.value: other})
        given |= {name: col(name) for name in sorted(body.columns() - {*given, PLACE.value})}
        value = Across(reduction, body, tuple(given), self.width, tuple(labels))
        return Term("across", tuple(given.values()), value)

    def at(self, place: Term | int) -> Term:
        """The place is null or within the vector."""
        return call("item", self.term, place)

    def top(self) -> Term:
        return self.across("top")

    def low(self) -> Term:
        return self.across("min")

    def sum(self, body: Term = ITEM) -> Term:
        return self.across("sum", body)

    def count(self, where: Term) -> Term:
        """As a double."""
        return self.across("count", where)

    def is_whole(self, top: Term) -> Term:
        """Whether no item is null or NaN, given the row's `top`. Never null."""
        return top.is_number()

    def has_null(self) -> Term:
        return Term("has_null", (self.term,), self.width)

    def leader(self, top: Term) -> Term:
        """The first place of the row's `top`."""
        return self.across("first", ITEM.eq(top))

    def mapped(self, body: Term) -> dict[str, Term]:
        """The columns that replace each item by `body`."""
        return {self.term.value: self.across("map", body)}


@dataclass(frozen=True)
class ColumnsVector(Vector):
    """A column for each item. Written out, so that it needs no arrays of an engine."""

    def _each(self, body: Term) -> list[Term]:
        return [
            body.substitute({ITEM.value: item, PLACE.value: lit(place)})
            for place, item in enumerate(self.term.args)
        ]

    def at(self, place: Term | int) -> Term:
        if isinstance(place, int):
            return self.term.args[place]
        if self.width > _SHORT_CASE:
            return super().at(place)
        return cases((place.eq(index), item) for index, item in enumerate(self.term.args))

    def top(self) -> Term:
        return call("greatest", *self.term.args)

    def low(self) -> Term:
        return -call("greatest", *self._each(-ITEM))

    def sum(self, body: Term = ITEM) -> Term:
        return add_up(self._each(body))

    def count(self, where: Term) -> Term:
        return self.sum(when(where, 1.0, 0.0))

    def is_whole(self, top: Term) -> Term:
        return all_of(self._each(ITEM.is_number()))

    def has_null(self) -> Term:
        return any_of(self._each(ITEM.is_null()))

    def leader(self, top: Term) -> Term:
        return call("arg_greatest", *self.term.args)

    def mapped(self, body: Term) -> dict[str, Term]:
        return dict(zip((item.value for item in self.term.args), self._each(body), strict=True))
