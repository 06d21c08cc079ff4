"""Aggregates in two stages: rows into cells of equal labels, then cells into the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polconf.ir.terms import AGGREGATES, TRUE, Term, all_of, call, col, count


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
        part = call(term.op, *value, early)
        if part not in self._names:
            subject = "_".join(sorted((value or [early])[0].columns())[:2]) or "cell"
            taken = {*self._names.values(), *self._cell_columns}
            self._names[part] = unused_name(f"{subject}_{term.op}", taken)
        whole = combined(part, self._names[part], late)
        # Some engines widen a sum of integers to a type that is slow to work with.
        return whole.cast("int") if term.op == "count" else whole


def combined(aggregate: Term, name: str, where: Term = TRUE) -> Term:
    """The aggregate of many groups, each of which has its own in the column of that name."""
    return call("sum" if aggregate.op == "count" else aggregate.op, col(name), where)


def unused_name(wanted: str, taken: set[str]) -> str:
    """The name, with a number if need be. It is added to those taken."""
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def _conjuncts(condition: Term) -> Iterator[Term]:
    if condition.op == "and":
        for part in condition.args:
            yield from _conjuncts(part)
    else:
        yield condition
