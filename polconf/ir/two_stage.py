"""Aggregates in two stages: rows into cells of equal labels, then cells into the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polconf.ir.terms import AGGREGATES, Term, all_of, call, col, count, total


class TwoStage:
    """Rewrites aggregates over rows as aggregates over cells, and gathers what the cells hold."""

    def __init__(self, cell_columns: Iterable[str]) -> None:
        self._cell_columns = set(cell_columns)
        self._names = {count(): "row_count"}

    @property
    def parts(self) -> dict[str, Term]:
        return {name: part for part, name in self._names.items()}

    def __call__(self, term: Term) -> Term:
        return term.rewrite(self._aggregate)

    def _on_cells(self, term: Term) -> bool:
        return term.columns() <= self._cell_columns

    def _aggregate(self, term: Term) -> Term | None:
        if term.op not in AGGREGATES:
            return None
        *value, where = term.args
        if term.op in ("min", "max") and self._on_cells(term):
            return term
        conditions = list(_conjuncts(where))
        early = all_of(part for part in conditions if not self._on_cells(part))
        late = all_of(part for part in conditions if self._on_cells(part))
        name = self._names.setdefault(call(term.op, *value, early), f"part_{len(self._names)}")
        if term.op == "count":
            # Some engines widen a sum of integers to a type that is slow to work with.
            return total(col(name), late).cast("int")
        return call(term.op, col(name), late)


def _conjuncts(condition: Term) -> Iterator[Term]:
    if condition.op == "and":
        for part in condition.args:
            yield from _conjuncts(part)
    else:
        yield condition
