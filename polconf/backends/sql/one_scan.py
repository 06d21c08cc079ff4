"""Takes sums of rows, and their ranking or curve, without reading them twice.

The sums are taken for each distinct score and carried through the sort. A row that the ranking
leaves out is carried too, with a null score.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from polconf.backends.sql.scored import merged
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Rank,
    Scored,
    Select,
    Stack,
    Step,
    Sweep,
    Union,
    Values,
    derive,
    keep,
)
from polconf.ir.terms import (
    AGGREGATES,
    ROW_NUMBER,
    TRUE,
    Term,
    all_of,
    call,
    col,
    columns_of,
    lit,
    when,
)
from polconf.ir.two_stage import combined, unused_name

# The ranking, beside these aggregates of all its input rows. None if it cannot be written.
RankAndSum = Callable[[Rank, Mapping[str, Term]], Step | None]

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
    if step.few:
        return replace(step, few=()) if len(step.columns) <= _FEW_SUMS else None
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
    rows, aggregates = _all_rows(sums, rank)
    if (step := rank_and_sum(replace(rank, input=rows), aggregates)) is None:
        raise _OtherShape
    return derive(step, sums.of_table, "checked")


def _all_rows(sums: _Sums, step: Scored) -> tuple[Step, dict[str, Term]]:
    """The step's input with the rows that it leaves out, and the sums as aggregates of that."""
    _, copies = _copies(step.input, lambda source: source is sums.rows)
    if sums.keys != [{key: copy.columns[key] for key in step.keys} for copy in copies]:
        raise _OtherShape
    if any(_has_window(term) for copy in copies for term in copy.columns.values()):
        raise _OtherShape
    # The sums may need a column under a name that the ranking has a use for.
    read = [name for name in sums.rows.names if name in columns_of(sums.aggregates.values())]
    taken = {*step.input.names, "score", "actual", "mass", "band", "share", "above", "through"}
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
    return rows, {name: term.substitute(renamed) for name, term in sums.aggregates.items()}


def curve_in_one_scan(step: Join | Union) -> Step | None:
    """A union of each key's sums with its sweep, perhaps beside the checks of those sums."""
    union, checks = (step.left, step.right) if isinstance(step, Join) else (step, None)
    if not isinstance(union, Union) or len(union.parts) != 2:
        return None
    try:
        summed, (start, *more) = _copies(union.parts[0], lambda s: isinstance(s, Aggregate))
        sweep, (point, *others) = _copies(union.parts[1], lambda s: isinstance(s, Sweep))
        assert isinstance(summed, Aggregate)
        assert isinstance(sweep, Sweep)
        if more or others or sweep.carry or (isinstance(step, Join) and step.on):
            return None
        flags = {} if checks is None else _constants(checks, summed)
        if any(map(_has_window, [*start.columns.values(), *point.columns.values()])):
            return None
        sums = _Sums(summed, set(sweep.input.walk()))
        if any(not term.columns() <= sums.of_table.keys() for term in flags.values() if sweep.keys):
            return None
        rows, aggregates = _all_rows(sums, sweep)
    except _OtherShape:
        return None
    keys, score = sweep.keys, col("score")
    ranking = merged.Ranking(Rank(rows, keys, {}), aggregates)
    scores: Step = ranking.scores
    if not keys:  # Even an empty table has its sums.
        always, marked = Values({"one": [1]}, "one_row"), derive(scores, {"one": lit(1)})
        scores = Join(always, marked, ["one"], title="at_least_one", never_null=["one"])
    whole = {name: aggregate.over(keys) for name, aggregate in ranking.carried_on().items()}
    of_key = {name: term.substitute(whole) for name, term in ranking.summed.items()}
    of_key |= {name: term.substitute(ranking.summed) for name, term in sums.of_table.items()}
    renamed = {name: col(f"total_{name}") for name in of_key}
    columns = keep([*keys, "score", "pos", "neg"]) | merged.running_counts(sweep)
    columns |= {f"total_{name}": term for name, term in of_key.items()}
    columns["is_first"] = ROW_NUMBER.over(keys, [-score]).eq(1)
    beside = {name: term.substitute(renamed) for name, term in flags.items()}
    first = {name: term.substitute(renamed) for name, term in start.columns.items()}
    variants = [
        first | beside | {"is_point": col("is_first") & start.condition.substitute(renamed)},
        {**point.columns, **beside, "is_point": score.not_null() & point.condition},
    ]
    points = Stack(Select(scores, columns, "sweep"), variants, union.title)
    return Select(Filter(points, col("is_point")), keep(step.names))


def _constants(checks: Step, summed: Aggregate) -> dict[str, Term]:
    """One row of the largest values of some columns of `summed`, as those columns."""
    if not isinstance(checks, Aggregate) or checks.keys:
        raise _OtherShape
    _, (copy, *more) = _copies(checks.input, lambda step: step is summed)

    def value(part: Term) -> Term | None:
        if part.op in AGGREGATES and (part.op != "max" or part.args[1] != TRUE):
            raise _OtherShape
        return part.args[0].substitute(copy.columns) if part.op == "max" else None

    found = {name: term.rewrite(value) for name, term in checks.columns.items()}
    if more or copy.condition != TRUE or any(map(_has_window, found.values())):
        raise _OtherShape
    return found
