"""Turns steps into the few SELECTs that a person would write.

Unused columns go, casts that change nothing go, a formula that would be written twice gets a name,
and a SELECT is merged into the next one unless that would paste a formula in.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from polconf.backends.sql.dialect import Dialect
from polconf.backends.sql.expansions import with_inputs
from polconf.backends.sql.scored.banded import Cuts
from polconf.ir import steps
from polconf.ir.steps import Step, keep
from polconf.ir.terms import (
    AGGREGATES,
    NULL,
    TRUE,
    Term,
    call,
    col,
    columns_of,
    constant,
    count,
    lit,
)
from polconf.ir.two_stage import unused_name

Facts = Mapping[str, frozenset[str]]
"""What is known of each column: its type ("double", "int"), "whole" and "never_null"."""

_NOTHING: frozenset[str] = frozenset()
# In nodes of a term: the most that need no name, and the largest that is pasted in.
_NAMED, _PASTED = 4, 12
_LONG_SQL = 60
_ARITHMETIC = ("add", "sub", "mul", "div")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_WINDOW_SUMS = ("running", "running_before", "through_ties", "ties")
_UNTITLED = ("derived", "kept", "result")


@dataclass(eq=False)
class Block(steps.Unary):
    """One SELECT. It is grouped unless `keys`, which are columns of the input, is None."""

    columns: Mapping[str, Term]
    title: str
    where: Term = TRUE
    keys: Sequence[str] | None = None
    order: Sequence[Term] = ()
    reused: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def terms(self) -> list[Term]:
        return [*self.columns.values(), self.where, *map(col, self.keys or ()), *self.order]


def simplify(root: Block, dialect: Dialect) -> Block:
    ordered = root.walk()
    uses = Counter(source for step in ordered for source in step.inputs)
    pruned = _pruned(ordered)
    done: dict[Step, Step] = {}
    facts: dict[Step, Facts] = {}
    for original in ordered:
        step = with_inputs(pruned[original], [done[source] for source in original.inputs])
        given = {n: known for source in original.inputs[::-1] for n, known in facts[source].items()}
        if isinstance(step, steps.Join):
            given = {name: known - {"never_null"} for name, known in given.items()}
        facts[original] = (
            {} if isinstance(step, steps.Union | steps.Explode | steps.Unnest) else given
        )
        if isinstance(step, Block):
            has_rows = step.keys is None or bool(step.keys)
            columns = {n: _folded(t, given, dialect, has_rows) for n, t in step.columns.items()}
            facts[original] = {name: _facts(term, given) for name, term in columns.items()}
            block = replace(step, columns=columns)
            step = _arranged(block, dialect, merges=uses[original.inputs[0]] == 1)
        done[original] = step
    result = done[root]
    assert isinstance(result, Block)
    return result


def _pruned(ordered: Sequence[Step]) -> dict[Step, Step]:
    """Each step with only the columns that a later one reads, as a `Block` if it is one."""
    wanted: dict[Step, set[str]] = defaultdict(set, {ordered[-1]: set(ordered[-1].names)})
    pruned = {}
    for step in reversed(ordered):
        names = wanted[step]
        pruned[step] = lean = _with_only(step, names)
        match lean:
            case Block():
                names = set(columns_of(lean.terms))
                names.update(name for window in _windows(lean.terms) for name in window.value)
            case steps.Union():
                shown = [name for name in step.names if name in names] or step.names[:1]
                names, pruned[step] = set(shown), _Union(lean.parts, lean.title, shown)
            case steps.Join():
                names = {*names, *lean.on}
            case steps.Top():
                names = names | columns_of(lean.order)
            case steps.Explode():
                names = {*names, lean.column}
            case steps.Unnest():
                names = {*names, *lean.vectors}
            case Cuts():
                names = {"score"}
        for source in step.inputs:
            wanted[source] |= names
    return pruned


@dataclass(eq=False)
class _Union(steps.Union):
    """A union of these columns, whatever others its parts have."""

    columns: Sequence[str] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


def _with_only(step: Step, names: set[str]) -> Step:
    def only(columns: Mapping[str, Term], otherwise: Term) -> dict[str, Term]:
        return {n: term for n, term in columns.items() if n in names} or {"unused": otherwise}

    match step:
        case steps.Scan():
            read = {ours: theirs for ours, theirs in step.columns.items() if ours in names}
            return replace(step, columns=read or dict(islice(step.columns.items(), 1)))
        case steps.Select():
            return Block(step.input, only(step.columns, lit(1)), step.title, reused=step.reused)
        case steps.Filter():
            return Block(step.input, only(keep(step.names), lit(1)), step.title, step.condition)
        case steps.Aggregate():
            columns = only(keep(step.keys) | dict(step.columns), count())
            return Block(step.input, columns, step.title, keys=step.keys)
    return step


def _windows(terms: Iterable[Term]) -> list[Term]:
    found, rest = [], list(terms)
    while rest:
        term = rest.pop()
        if term.op == "over":
            found.append(term)
        else:
            rest += term.args
    return found


def _facts(term: Term, given: Facts) -> frozenset[str]:
    op, args = term.op, term.args
    if op == "col":
        return given.get(term.value, _NOTHING)
    if op == "lit":
        return frozenset(["double"]) if type(constant(term)) is float else _NOTHING
    if op in ("as_number", "comparable"):
        return frozenset(["double"])
    if op == "count":
        return frozenset(["int", "whole", "never_null"])
    if op == "cast" and term.value in ("double", "int"):
        return _facts(args[0], given) - {"double", "int"} | {term.value}
    if op == "over":
        return _facts(args[0], given)
    if op in ("min", "max"):
        return _facts(args[0], given) - {"never_null"}
    if op in ("sum", "plain_sum", *_WINDOW_SUMS):
        # A sum of integers is wider than they are.
        return _facts(args[0], given) - {"int"} | {"never_null"}
    if op in (*_ARITHMETIC, "weighted", "clip", "neg", "abs"):
        return _NOTHING.union(*(_facts(arg, given) for arg in args)) & {"double"}
    if op in ("case", "coalesce"):
        values = (*args[1::2], args[-1]) if op == "case" else args
        known = (_facts(value, given) for value in values if value != NULL)
        return next(known, _NOTHING).intersection({"double", "int"}, *known)
    return _NOTHING


def _folded(term: Term, given: Facts, dialect: Dialect, has_rows: bool) -> Term:
    """Without what changes nothing. `has_rows`: no aggregate in the term is of an empty table."""

    def is_known(fact: str, part: Term) -> bool:
        return fact in _facts(part, given)

    def without_int_cast(part: Term) -> Term:
        is_needless = (part.op, part.value) == ("cast", "int") and is_known("whole", part.args[0])
        return part.args[0] if is_needless else part

    def fold(part: Term) -> Term:
        if not part.args:
            return part
        op, args = part.op, [*map(fold, part.args)]
        if op == "cast":
            args[0] = without_int_cast(args[0]) if part.value == "double" else args[0]
            if is_known(part.value, args[0]):
                return args[0]
        elif op in _COMPARISONS and args[1].op == "lit":
            args = [without_int_cast(args[0]), _as_whole(args[1])]
        elif op == "is_in":
            args[1:] = map(_as_whole, args[1:])
        elif op in (*_ARITHMETIC, "clip"):
            if any(arg.op != "lit" and is_known("double", arg) for arg in args):
                args = [*map(_as_whole, args)]
        elif op == "sum" and has_rows and args[1] == TRUE and is_known("never_null", args[0]):
            return call("plain_sum", args[0])
        elif op == "sum" and args[0].op == "mul" and "weighted" in dialect.templates:
            # A count cannot make a product too small for a double.
            is_count = is_known("whole", args[0].args[0])
            args[0] = args[0] if is_count else call("weighted", *args[0].args)
        return Term(op, tuple(args), part.value)

    return fold(term)


def _as_whole(term: Term) -> Term:
    """2.0 as 2, which needs no cast."""
    value = constant(term) if term.op == "lit" else None
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**24
    return lit(int(value or 0)) if is_whole else term


def _is_larger(term: Term, nodes: int) -> bool:
    return bool(term.args) and next(islice(term.walk(), nodes, None), None) is not None


def _arranged(block: Block, dialect: Dialect, *, merges: bool) -> Block:
    """`merges`: nothing else reads the block's input."""
    named = _repeated(block, dialect)
    if not named:
        return _merged(block, dialect) if merges else block
    names = {term: col(name) for name, term in named.items()}
    columns = {name: term.rewrite(names.get) for name, term in block.columns.items()}
    outer = replace(block, columns=columns)
    read = {*columns_of(outer.terms), *(n for w in _windows(outer.terms) for n in w.value)}
    passed = keep([name for name in block.input.names if name in read])
    inner = Block(block.input, passed | named, "formulas")
    return replace(outer, input=_arranged(inner, dialect, merges=merges))


def _repeated(block: Block, dialect: Dialect) -> dict[str, Term]:
    """Names for the formulas that the block would write twice.

    One that is only ever computed under a condition stays there, since the condition may guard it.
    """
    if block.where != TRUE:
        return {}
    seen: dict[Term, str] = {}
    always: set[Term] = set()
    repeated: dict[Term, str] = {}

    def is_long(term: Term) -> bool:
        if len(dialect.templates.get(term.op, "")) > _LONG_SQL:
            return True
        is_plain = term.op == "div" or block.title == "final"
        return _is_larger(term, _NAMED if is_plain and block.keys is None else 2 * _NAMED)

    def visit(term: Term, column: str, guarded: bool, pasted_by: str | None = None) -> None:
        if not term.args:
            return
        if not guarded:
            always.add(term)
        if pasted_by and _is_larger(term, 2):
            repeated[term] = f"unclipped_{column}" if pasted_by == "clip" else f"{column}_term"
        elif term in seen and is_long(term):
            repeated.setdefault(term, f"{seen[term]}_term")
        elif term.op == "over":
            of_rows(term.args[0], column)
        elif term not in seen or not guarded:
            is_branch = term.op in ("case", "coalesce", "pick")
            for index, arg in enumerate(term.args):
                pastes = term.op if index == 0 and dialect.pastes(term.op) else None
                visit(arg, column, guarded or (is_branch and index > 0), pastes)
        seen.setdefault(term, column)

    def of_rows(term: Term, column: str) -> None:
        """Visits what the term's aggregates take of each row."""
        if term.op in AGGREGATES:
            *values, where = term.args
            visit(where, column, False)
            for value in values:
                visit(value, column, where != TRUE)
        elif block.keys is not None:
            for arg in term.args:
                of_rows(arg, column)

    for name, term in block.columns.items():
        column = name.removeprefix("value_")
        if block.keys is None:
            visit(term, column, False)
        else:
            of_rows(term, column)
    if not repeated:
        return {}
    taken = set(block.input.names)
    # The last block's names are a user's.
    own = {term: name for name, term in block.columns.items() if block.title != "final"}
    if block.title == "final":
        repeated = {term: "is_valid" if term.op == "and" else "formula" for term in repeated}
    return {
        unused_name(own.get(term, name), taken): term
        for term, name in repeated.items()
        if term in always and term.columns()
    }


def _merged(outer: Block, dialect: Dialect) -> Block:
    """The block with its input written into it, if that gives the same rows and pastes little."""
    inner = outer.input
    if not isinstance(inner, Block) or inner.reused:
        return outer
    formulas = {name: term for name, term in inner.columns.items() if term.op != "col"}
    windowed = {name for name, term in formulas.items() if _windows([term])}
    is_late = outer.keys is not None or outer.where != TRUE or outer.order
    if is_late and (windowed or inner.keys is not None):
        return outer
    if inner.keys is not None and not columns_of(outer.terms):
        return outer
    windows = _windows(outer.terms)
    keys = {*(outer.keys or ()), *(name for window in windows for name in window.value)}
    keys |= columns_of([*outer.order, *(term for window in windows for term in window.args[1:])])
    if keys & formulas.keys() or windowed & columns_of(windows):
        return outer

    bare = Counter(term.value for term in outer.columns.values() if term.op == "col")
    within: Counter[str] = Counter()
    rest = [(term, 1) for term in outer.terms if term.op != "col" and formulas]
    if outer.where.op == "col":
        within[outer.where.value] += 1
    while rest:
        term, times = rest.pop()
        if term.op == "col":
            within[term.value] += times
        times *= 2 if dialect.pastes(term.op) or term.args[1:2] == term.args[:1] else 1
        rest += [(arg, min(times, 2)) for arg in term.args]
    for name, term in formulas.items():
        # A null or a text has no type until it is a column.
        is_typeless = term.op == "lit" and not isinstance(constant(term), int | float)
        if within[name] and (is_typeless or _is_larger(term, _PASTED)):
            return outer
        if term.args and bare[name] + within[name] > 1:
            return outer

    def inlined(term: Term) -> Term:
        def rule(part: Term) -> Term | None:
            if part.op != "over":
                return inner.columns[part.value] if part.op == "col" else None
            partition = tuple(inner.columns[name].value for name in part.value)
            return Term("over", tuple(map(inlined, part.args)), partition)

        return term.rewrite(rule)

    is_renamed = inner.keys is not None or outer.title in _UNTITLED
    return Block(
        inner.input,
        {name: inlined(term) for name, term in outer.columns.items()},
        inner.title if is_renamed and outer.title != "final" else outer.title,
        inner.where & inlined(outer.where),
        inner.keys if outer.keys is None else [inner.columns[key].value for key in outer.keys],
        [*map(inlined, outer.order)],
        outer.reused,
    )
