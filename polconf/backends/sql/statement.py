"""Steps as one SELECT, with a named CTE for each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, count

from polconf.backends.sql.dialects import Dialect
from polconf.backends.sql.expansions import expand
from polconf.backends.sql.expressions import Writer
from polconf.backends.sql.scored.banded import Cuts
from polconf.backends.sql.scored.by_rows import Few
from polconf.ir import steps
from polconf.ir.steps import Step, keep
from polconf.ir.terms import Term

# For a scan: what follows FROM, and the SQL for each of the source's columns, given the alias.
Reader = Callable[[steps.Scan, str], tuple[str, Mapping[str, str]]]

_SOURCE_ALIAS, _INPUT_ALIAS = "t", "s"
_LINE = 88
_NESTED_RUN = 6
# Layout is by lines, and a line break inside a user's label or name must not be indented.
_KEPT_NEWLINE = "\0"


def to_sql(
    root: Step,
    dialect: Dialect,
    read: Reader,
    columns: Mapping[str, Term] | None = None,
    order: Sequence[Term] = (),
) -> str:
    """`columns` and `order` shape the final SELECT, where the names may be a user's."""
    expanded = cache(lambda step: expand(step, dialect))
    ordered, uses = _in_order(expanded(root), expanded)
    scans = {step: read(step, _SOURCE_ALIAS) for step in ordered if isinstance(step, steps.Scan)}
    outputs = columns or keep(root.names)
    users_words = [*(source for source, _ in scans.values()), *(columns or ())]
    names = _cte_names(ordered, " ".join(users_words).lower())

    depths: dict[Step, int] = {}
    for step in ordered:
        depths[step] = 1 + max((depths[expanded(source)] for source in step.inputs), default=0)
    is_deep = depths[ordered[-1]] > dialect.deepest
    nested = {step for step in ordered[:-1] if is_deep and uses[step] == 1}

    def name(step: Step) -> str:
        step = expanded(step)
        if step not in nested:
            return names[step]
        subquery = f"(\n{body(step)}\n)"
        return (
            subquery if depths[step] % _NESTED_RUN else dialect.template("apart").format(subquery)
        )

    def body(step: Step) -> str:
        if isinstance(step, steps.Scan):
            source, reads = scans[step]
            items = (f"{reads[theirs]} AS {ours}" for ours, theirs in step.columns.items())
            return f"{_select(items)}\nFROM {_one_line(source)} AS {_SOURCE_ALIAS}"
        return _body(step, dialect, name)

    def keyword(step: Step) -> str:
        return dialect.template("shared") if uses[step] > 1 and not step.is_reduced else "AS"

    ctes = ",\n".join(
        f"{names[step]} {keyword(step)} (\n{_indent(body(step))}\n)"
        for step in ordered
        if step not in nested
    )
    # Qualified, so that a user's name in the result cannot shadow one of ours.
    final = Writer(dialect, lambda column: f"{name(root)}.{column}")
    select = _select(
        f"{final.as_column(term)} AS {dialect.identifier(n)}" for n, term in outputs.items()
    )
    order_by = f"\nORDER BY {final.order(order)}" if order else ""
    return f"WITH {ctes}\n{select}\nFROM {name(root)}{order_by}".replace(_KEPT_NEWLINE, "\n")


def _one_line(sql: str) -> str:
    return sql.replace("\n", _KEPT_NEWLINE)


def _select(items: Iterable[str]) -> str:
    listed = [*map(_one_line, items)]
    line = f"SELECT {', '.join(listed)}"
    return line if len(line) <= _LINE else "SELECT\n" + _indent(",\n".join(listed))


def _indent(sql: str) -> str:
    return "\n".join(f"  {line}" for line in sql.split("\n"))


def _in_order(root: Step, expanded: Callable[[Step], Step]) -> tuple[list[Step], Counter[Step]]:
    ordered: list[Step] = []
    uses: Counter[Step] = Counter()

    def visit(step: Step) -> None:
        uses[step] += 1
        if uses[step] == 1:
            for source in step.inputs:
                visit(expanded(source))
            ordered.append(step)

    visit(root)
    return ordered, uses


def _cte_names(ordered: Sequence[Step], users_words: str) -> dict[Step, str]:
    """Distinct names, none of which is a table that the statement reads or a column it gives."""
    taken = set(re.findall(r"\w+", users_words))
    names = {}
    for step in ordered:
        candidates = (f"{step.title}_{number}" for number in count(2))
        names[step] = next(name for name in chain([step.title], candidates) if name not in taken)
        taken.add(names[step])
    return names


def _body(step: Step, dialect: Dialect, name: Callable[[Step], str]) -> str:
    prefix = f"{_INPUT_ALIAS}." * dialect.qualifies
    write = Writer(dialect, lambda column: prefix + column)

    def source(read: Step) -> str:
        return name(read) + f" AS {_INPUT_ALIAS}" * dialect.qualifies

    def items(columns: Mapping[str, Term]) -> list[str]:
        return [_aliased(write.as_column(term), alias) for alias, term in columns.items()]

    match step:
        case steps.Values():
            return _one_line(_values(step, write))
        case steps.Select():
            listed, kept = items(step.columns), items(keep(step.input.names))
            if listed[: len(kept)] == kept:
                listed = ["*", *listed[len(kept) :]]
            select = f"{_select(listed)}\nFROM {source(step.input)}"
            return dialect.template("reused").format(select) if step.reused else select
        case steps.Top():
            order = _one_line(write.order(step.order))
            return f"SELECT *\nFROM {source(step.input)}\nORDER BY {order}\nLIMIT {step.limit}"
        case steps.Filter():
            return f"SELECT *\nFROM {source(step.input)}\nWHERE {_one_line(write(step.condition))}"
        case steps.Aggregate():
            keys = ", ".join(map(write.column, step.keys))
            select = _select(items(keep(step.keys) | dict(step.columns)))
            return f"{select}\nFROM {source(step.input)}" + f"\nGROUP BY {keys}" * bool(keys)
        case steps.Explode():
            return dialect.template("explode").format(
                others=", ".join(items(keep([n for n in step.names if n != step.column]))),
                list=write.column(step.column),
                name=step.column,
                input=source(step.input),
            )
        case steps.Union():
            select = _select(items(keep(step.names)))
            return "\nUNION ALL\n".join(f"{select}\nFROM {source(part)}" for part in step.parts)
        case steps.Join():
            return _join(step, dialect, name)
        case Cuts() | Few():
            return step.sql(name(step.input))
    raise TypeError(step)


def _aliased(sql: str, alias: str) -> str:
    return alias if sql == alias else f"{sql} AS {alias}"


def _values(step: steps.Values, write: Writer) -> str:
    def row(values: Sequence[object]) -> str:
        cells = [*map(write.literal, values)]
        named = ", ".join(map(_aliased, cells, step.names))
        return write.dialect.template("row").format(cells=", ".join(cells), named_cells=named)

    rows = ", ".join(map(row, zip(*step.columns.values(), strict=True)))
    return write.dialect.template("values").format(rows=rows, names=", ".join(step.names))


def _join(step: steps.Join, dialect: Dialect, name: Callable[[Step], str]) -> str:
    added = [column for column in step.right.names if column not in step.on]
    listed = ["l.*", *(f"r.{column}" for column in added)]
    if dialect.qualifies:
        sides = (("l", step.left.names), ("r", added))
        listed = [f"{side}.{column} AS {column}" for side, names in sides for column in names]
    head, right = f"{_select(listed)}\nFROM {name(step.left)} AS l\n", name(step.right)
    if not step.on:
        return f"{head}CROSS JOIN {right} AS r"
    if step.how == "left" and "unmatched" in dialect.templates:
        unmatched = dialect.templates["unmatched"]
        nullable = (f"{unmatched.format(f'{_INPUT_ALIAS}.{n}')} AS {n}" for n in added)
        right = f"(SELECT {', '.join([*step.on, *nullable])} FROM {right} AS {_INPUT_ALIAS})"
    tests = ("{0} = {1}" if key in step.never_null else dialect.template("same") for key in step.on)
    on = " AND ".join(t.format(f"l.{k}", f"r.{k}") for t, k in zip(tests, step.on, strict=True))
    return f"{head}{step.how.upper()} JOIN {right} AS r ON {on}"
