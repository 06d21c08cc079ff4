"""Joins a table of sums to a ranking of the same rows without reading them twice.

The sums are taken for each distinct score and carried through the sort. A row that the ranking
leaves out is carried too, with a null score.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from polconf.ir.steps import Aggregate, Filter, Join, Rank, Select, Stack, Step, derive, keep
from polconf.ir.terms import (
    AGGREGATES,
    TRUE,
    Term,
    all_of,
    call,
    col,
    columns_of,
    when,
)
from polconf.ir.two_stage import combined, unused_name

# The ranking, beside these aggregates of all its input rows.
RankAndSum = Callable[[Rank, Mapping[str, Term]], Step]

_FEW_SUMS = 16


class _OtherShape(Exception):
    """The steps are not of the shape that this module can merge."""


@dataclass(frozen=True)
class _Copy:
    """What some steps make of a row, if it meets the condition. A `Stack` makes several."""

    columns: Mapping[str, Term]
    condition: Term = TRUE


def _copies(step: Step, is_start: Callable[[Step], bool]) -> tuple[Step, list[_Copy]]:
    """The first step on the way up that is a start, and this one in terms of its columns."""
    if is_start(step):
        return step, [_Copy(keep(step.names))]
    if not isinstance(step, Select | Filter | Stack) or (isinstance(step, Select) and step.reused):
        raise _OtherShape
    start, copies = _copies(step.input, is_start)
    if isinstance(step, Filter):
        tests = [step.condition.substitute(copy.columns) for copy in copies]
        return start, [
            _Copy(c.columns, c.condition & t) for c, t in zip(copies, tests, strict=True)
        ]
    variants = step.variants if isinstance(step, Stack) else [step.columns]
    return start, [
        _Copy({name: term.substitute(c.columns) for name, term in variant.items()}, c.condition)
        for c in copies
        for variant in variants
    ]


def _has_window(term: Term) -> bool:
    return any(part.op == "over" for part in term.walk())


def _over_rows(aggregate: Term, cells: Aggregate) -> Term:
    """An aggregate of the cells as one of their rows."""
    *value, where = aggregate.args
    if aggregate.op in ("min", "max") and aggregate.columns() <= {*cells.keys}:
        return aggregate
    part = cells.columns.get(value[0].value) if value and value[0].op == "col" else None
    if part is None or part.op not in AGGREGATES or not where.columns() <= {*cells.keys}:
        raise _OtherShape
    if aggregate.op != ("sum" if part.op == "count" else part.op):
        raise _OtherShape
    return call(part.op, *part.args[:-1], where & part.args[-1])


class _Sums:
    """An `Aggregate` of `rows`, or of cells of them, as aggregates of the rows themselves.

    `of_table` holds the columns that are about the whole table, as windows over the `aggregates`.
    """

    def __init__(self, step: Aggregate, shared: set[Step]) -> None:
        self._step, self._taken = step, set(step.names)
        self.aggregates: dict[str, Term] = {}
        self.of_table: dict[str, Term] = {}
        self._cells: Aggregate | None = None
        start, copies = _copies(step.input, lambda s: s in shared or isinstance(s, Aggregate))
        self._columns, self._of_rows = copies[0].columns, keep(start.names)
        self.rows = start
        if start not in shared:
            assert isinstance(start, Aggregate)
            self._cells = start
            self.rows, (row, *more) = _copies(start.input, shared.__contains__)
            self._of_rows = dict(row.columns)
            if more or row.condition != TRUE:
                raise _OtherShape
        others = columns_of(step.columns.values())
        for copy in copies:
            if copy.condition != TRUE or any(copy.columns[n] != self._columns[n] for n in others):
                raise _OtherShape
        self.keys = [{k: c.columns[k].substitute(self._of_rows) for k in step.keys} for c in copies]
        for name, term in step.columns.items():
            self._add(name, term.substitute(self._columns))

    def _of_all_rows(self, term: Term) -> Term:
        def rule(part: Term) -> Term | None:
            if part.op not in AGGREGATES:
                return None
            return part if self._cells is None else _over_rows(part, self._cells)

        return term.rewrite(rule).substitute(self._of_rows)

    def _add(self, name: str, term: Term) -> None:
        if not _has_window(term):
            self.aggregates[name] = self._of_all_rows(term)
            return
        # With totals each row is there several times, and the first of them counts.
        marks = [col(key).eq(value) for key, value in self.keys[0].items() if value.op == "lit"]
        if self._cells is None or (len(self.keys) > 1 and not marks):
            raise _OtherShape

        def over_segments(part: Term) -> Term | None:
            if part.op == "col" or (part.op == "over" and (part.value or part.args[1:])):
                raise _OtherShape
            if part.op != "over":
                return None
            aggregate = self._of_all_rows(part.args[0])
            known = (n for n, other in self.aggregates.items() if other == aggregate)
            alias = next(known, None) or unused_name(f"{name}_{aggregate.op}", self._taken)
            self.aggregates[alias] = aggregate
            return combined(aggregate, alias, all_of(marks)).over()

        def constant(part: Term) -> Term | None:
            if part.op not in AGGREGATES:
                return None
            if part.op not in ("min", "max") or part.args[1] != TRUE:
                raise _OtherShape
            return part.args[0].rewrite(over_segments)

        self.of_table[name] = term.rewrite(constant)


def without_cells(step: Aggregate) -> Step | None:
    """A few checked sums straight from the rows, which reads better than two groupings."""
    try:
        cells, _ = _copies(step.input, lambda source: isinstance(source, Aggregate))
        sums = _Sums(step, set(cells.inputs))
    except _OtherShape:
        return None
    if sums.keys != [keep(step.keys)] or not sums.of_table or len(sums.aggregates) > _FEW_SUMS:
        return None
    summed = Aggregate(sums.rows, step.keys, sums.aggregates, step.title)
    return Select(summed, keep(step.names) | sums.of_table, "checked")


def joined_in_one_scan(join: Join, rank_and_sum: RankAndSum) -> Step | None:
    """The join's rows, or None if it is not a left join of sums to their ranking."""
    rank = join.right
    if not isinstance(rank, Rank) or join.how != "left" or {*join.on} != {*rank.keys}:
        return None
    after: list[Select] = []
    summed = join.left
    while isinstance(summed, Select) and all(summed.columns.get(k) == col(k) for k in join.on):
        after.append(summed)
        summed = summed.input
    if not isinstance(summed, Aggregate) or {*summed.keys} != {*join.on}:
        return None
    if any({*step.names} & {*rank.columns} for step in (summed, *after)):
        return None
    try:
        step = _merged(summed, rank, rank_and_sum)
    except _OtherShape:
        return None
    for select in reversed(after):
        step = replace(select, input=step, columns={**select.columns, **keep([*rank.columns])})
    return step


def _merged(summed: Aggregate, rank: Rank, rank_and_sum: RankAndSum) -> Step:
    sums = _Sums(summed, set(rank.input.walk()))
    _, copies = _copies(rank.input, lambda step: step is sums.rows)
    if sums.keys != [{key: copy.columns[key] for key in summed.keys} for copy in copies]:
        raise _OtherShape
    if any(_has_window(term) for copy in copies for term in copy.columns.values()):
        raise _OtherShape
    # The sums may need a column under a name that the ranking has a use for.
    read = [name for name in sums.rows.names if name in columns_of(sums.aggregates.values())]
    taken = {*rank.input.names, "score", "actual", "mass"}
    aliases = {n: unused_name(f"row_{n}" if n in taken else n, taken) for n in read}
    carried = {alias: col(name) for name, alias in aliases.items()}
    variants = [
        {**copy.columns, "score": when(copy.condition, copy.columns["score"]), **carried}
        for copy in copies
    ]
    rows: Step = Select(sums.rows, variants[0], "scored_rows")
    if len(variants) > 1:
        rows = Stack(sums.rows, variants, "with_totals")
    renamed = {name: col(alias) for name, alias in aliases.items()}
    aggregates = {name: term.substitute(renamed) for name, term in sums.aggregates.items()}
    return derive(rank_and_sum(replace(rank, input=rows), aggregates), sums.of_table, "checked")
