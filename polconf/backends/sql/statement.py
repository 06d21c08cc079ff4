"""Steps as one SELECT, with named CTEs."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from polconf.backends.sql import layout, vectors
from polconf.backends.sql.dialects import Dialect
from polconf.backends.sql.expansions import lower
from polconf.backends.sql.expressions import Writer
from polconf.backends.sql.layout import Verbatim, filled, indented
from polconf.backends.sql.scored.banded import Cuts
from polconf.backends.sql.scored.by_rows import Few
from polconf.backends.sql.simplify import Block, simplify
from polconf.ir import steps
from polconf.ir.steps import Step, keep
from polconf.ir.terms import TRUE, Term, col, columns_of
from polconf.ir.two_stage import unused_name

# For a scan: what follows FROM, and the SQL for each of the source's columns, given the alias.
Reader = Callable[[steps.Scan, str], tuple[str, Mapping[str, str]]]

_SOURCE_ALIAS, _INPUT_ALIAS = "t", "s"
_NESTED_RUN = 6
# Words that a plan might take for a name, and that some engine reserves.
_RESERVED = re.compile(
    "all|any|both|check|current|default|end|following|full|group|groups|hash|interval|left|limit|"
    "lookup|new|offset|order|over|partition|preceding|range|right|row|rows|sample|set|start|"
    "table|user|values|window|within"
)
_COMMENTS = {
    "cells": "Rows that count alike become one.",
    "label_cells": "Rows that count alike become one.",
    "checked_cells": "The checks are of the whole table.",
    "checked": "The checks are of the whole table.",
    "distinct_scores": "Tied scores become one row, with the mass of each class.",
    "running_totals": "The mass of the higher scores.",
    "ranks": "How many rows score higher, and how many at least as high.",
    "few_rows": "The same rows, in a form that DuckDB knows to be few.",
    "numbered_rows": "DuckDB sorts on a number faster than on text.",
    "rank_sums": "Sums over the positives, of the rows ranked above each.",
    "sweep": "The counts with each score as the threshold.",
    "with_totals": "Each row again, for each total that it is part of.",
    "padded": "What has no rows gets zeros.",
    "banded": "Each band of scores is sorted by a task of its own.",
    "band_cuts": "A sample of the scores, at which the bands are cut.",
    "band_offsets": "The mass of the other bands.",
    "placements": "The mass of the other class above each score.",
    "formulas": "What the next step uses more than once.",
}


def to_sql(
    root: Step,
    dialect: Dialect,
    read: Reader,
    columns: Mapping[str, Term] | None = None,
    order: Sequence[Term] = (),
    *,
    heading: str | None = None,
    may_vary: bool = True,
) -> str:
    """`columns` and `order` shape the final SELECT, where the names may be a user's.

    With a `heading` the statement is laid out for people to read. Unless the rows `may_vary`
    between reads, they are read again where that is faster than holding them.
    """
    lowered = lower(root, dialect, for_people=heading is not None, may_vary=may_vary)
    final = simplify(Block(lowered, columns or keep(root.names), "final", order=order), dialect)
    lines = _Statement(final, dialect, read, may_vary).lines()
    if heading is None:
        return "\n".join(lines)
    # A line break would end the comment, and drivers and templates act on other signs.
    plain = re.sub(r"[^\w .,()-]", "_", heading)
    comment = textwrap.wrap(plain, layout.WIDTH, initial_indent="-- ", subsequent_indent="-- ")
    return "\n".join([*comment, *layout.wrapped(lines, dialect)])


class _Statement:
    def __init__(self, final: Block, dialect: Dialect, read: Reader, may_vary: bool) -> None:
        self._final, self._dialect, self._may_vary = final, dialect, may_vary
        *self._ctes, _ = ordered = final.walk()
        self._uses = Counter(source for step in ordered for source in step.inputs)
        self._scans = {s: read(s, _SOURCE_ALIAS) for s in ordered if isinstance(s, steps.Scan)}
        self._inline = {s.input for s in self._ctes if isinstance(s, Block) and self._is_direct(s)}

        # No CTE is named like a table that the statement reads or a column that it gives.
        users_words = " ".join([*(source for source, _ in self._scans.values()), *final.columns])
        taken = set(re.findall(r"\w+", users_words.lower()))
        self._names = {step: unused_name(_unreserved(step.title), taken) for step in self._ctes}
        self._renamed = _better_names(final, ordered)

        self._depths: dict[Step, int] = {}
        for step in ordered:
            self._depths[step] = 1 + max((self._depths[s] for s in step.inputs), default=0)
        is_deep = self._depths[final] > dialect.deepest
        self._nested = {s for s in self._ctes if is_deep and self._uses[s] == 1} - {final.input}

    def _is_direct(self, block: Block) -> bool:
        """Whether the block can read its table itself.

        With no schema, the scan stays apart as the one place to edit.
        """
        scan = block.input
        if not isinstance(scan, steps.Scan) or self._uses[scan] > 1 or not scan.source.columns:
            return False
        _, reads = self._scans[scan]
        computed = [term for term in block.columns.values() if term.op != "col"]
        used = columns_of([*computed, *block.terms[len(block.columns) :]])
        return all(
            sql.startswith(f"{_SOURCE_ALIAS}.") and sql.endswith(self._dialect.quote)
            for sql in (reads[scan.columns[name]] for name in used)
        )

    def lines(self) -> list[str]:
        lines: list[str] = []
        for step in self._ctes:
            if step in self._nested or step in self._inline:
                continue
            keyword, body = "AS", self._body(step)
            if self._uses[step] > 1 and not isinstance(step, steps.Values):
                if not self._may_vary and not _is_reduced(step):
                    keyword = self._dialect.template("read_again")
                elif self._may_vary:
                    keyword = self._dialect.template("held")
                    body = self._around("held_rows", body)
            comment = f"  -- {_COMMENTS[step.title]}" if step.title in _COMMENTS else ""
            lines.append(f"{'),' if lines else 'WITH'} {self._names[step]} {keyword} ({comment}")
            lines += indented(body)
        return [*lines, ")", *self._block(self._final)]

    def _around(self, template: str, body: list[str]) -> list[str]:
        before, after = self._dialect.template(template).split("{0}")
        return [*filter(None, [before]), *body, *filter(None, [after])]

    def _name(self, column: str) -> str:
        return _unreserved(self._renamed.get(column, column))

    def _from(self, word: str, step: Step, alias: str | None) -> list[str]:
        ending = f" AS {alias}" if alias else ""
        if isinstance(step, steps.Scan) and step in self._inline:
            return [Verbatim(f"{word} {self._scans[step][0]} AS {_SOURCE_ALIAS}")]
        if step not in self._nested:
            return [f"{word} {self._names[step]}{ending}"]
        template = "({0})" if self._depths[step] % _NESTED_RUN else self._dialect.template("apart")
        before, after = template.split("{0}")
        return [f"{word} {before}", *self._body(step), f"{after}{ending}"]

    def _input(self, step: Step) -> tuple[Writer, list[str]]:
        """How to write the columns of a step that is read, and the FROM clause."""
        alias = _INPUT_ALIAS if self._dialect.qualifies else None

        def column(name: str) -> str:
            if isinstance(step, steps.Scan) and step in self._inline:
                return self._scans[step][1][step.columns[name]]
            return f"{alias}.{self._name(name)}" if alias else self._name(name)

        return Writer(self._dialect, column), self._from("FROM", step, alias)

    def _items(self, write: Writer, columns: Mapping[str, Term]) -> list[str]:
        written = ((write.as_column(term), self._name(name)) for name, term in columns.items())
        return [n if sql == f"{_INPUT_ALIAS}.{n}" else _aliased(sql, n) for sql, n in written]

    def _body(self, step: Step) -> list[str]:
        match step:
            case Block():
                return self._block(step)
            case steps.Scan():
                source, reads = self._scans[step]
                items = [
                    f"{reads[theirs]} AS {self._name(n)}" for n, theirs in step.columns.items()
                ]
                return [*filled("SELECT", items), Verbatim(f"FROM {source} AS {_SOURCE_ALIAS}")]
            case steps.Values():
                return [self._values(step)]
            case steps.Join():
                return self._join(step)
            case steps.Union():
                lines = []
                for write, source_lines in map(self._input, step.parts):
                    select = filled("SELECT", self._items(write, keep(step.names)))
                    lines += ["UNION ALL", *select, *source_lines]
                return lines[1:]
        assert isinstance(step, steps.Unary)
        write, source_lines = self._input(step.input)
        match step:
            case steps.Top():
                clauses = [f"ORDER BY {write.order(step.order)}", f"LIMIT {step.limit}"]
                return ["SELECT *", *source_lines, *clauses]
            case steps.Unnest():
                items, rows = vectors.write_unnest(
                    write, step, lambda n: self._items(write, keep(n))
                )
                return [*filled("SELECT", items), *source_lines, *filter(None, [rows])]
            case steps.Explode():
                others = self._items(write, keep([n for n in step.names if n != step.column]))
                text = self._dialect.template("explode").format(
                    others=", ".join(others or ["1 AS unused"]),
                    list=write.column(step.column),
                    name=step.column,
                    source="\0",
                )
            case Cuts() | Few():
                text = step.SQL.format(source="\0")
            case _:
                raise TypeError(step)
        before, after = (part.strip().splitlines() for part in text.split("\0"))
        return [*before, *source_lines, *after]

    def _block(self, block: Block) -> list[str]:
        write, source = self._input(block.input)
        ordering = write
        if block is self._final:
            write, ordering, source = self._final_input(write, source)
            names = map(self._dialect.identifier, block.columns)
            items = [*map(_aliased, map(write.as_column, block.columns.values()), names)]
        else:
            items = self._items(write, block.columns)
            passed = keep(block.input.names)
            keeps_all = all(block.columns.get(name) == term for name, term in passed.items())
            if keeps_all and block.keys is None and block.input not in self._inline:
                added = {name: term for name, term in block.columns.items() if name not in passed}
                items = ["*", *self._items(write, added)]
        clauses = []
        if block.where != TRUE:
            clauses.append(f"WHERE {write(block.where)}")
        if block.keys:
            clauses.append(f"GROUP BY {', '.join(map(write.column, dict.fromkeys(block.keys)))}")
        if block.order:
            clauses.append(f"ORDER BY {ordering.order(block.order)}")
        last = " ".join([source[-1], *clauses])
        if len(last) <= layout.WIDTH - 2:
            source, clauses = [*source[:-1], type(source[-1])(last)], []
        lines = [*filled("SELECT", items), *source, *clauses]
        return self._around("reused", lines) if block.reused else lines

    def _final_input(self, write: Writer, source: list[str]) -> tuple[Writer, Writer, list[str]]:
        """Writers for the result and for its order, in which a user's name must not hide ours."""
        table = self._names[self._final.input]
        qualified = Writer(self._dialect, lambda name: f"{table}.{self._name(name)}")
        if self._dialect.qualifies:
            return qualified, qualified, [f"FROM {table}"]
        hides = {name.lower() for name in self._final.columns} & columns_of(self._final.order)
        return write, qualified if hides else write, source

    def _values(self, step: steps.Values) -> str:
        dialect, write = self._dialect, Writer(self._dialect)
        names = [*map(self._name, step.names)]

        def row(values: Sequence[object]) -> str:
            cells = [*map(write.literal, values)]
            named = ", ".join(map(_aliased, cells, names))
            return dialect.template("row").format(cells=", ".join(cells), named_cells=named)

        rows = ", ".join(map(row, zip(*step.columns.values(), strict=True)))
        return dialect.template("values").format(rows=rows, names=", ".join(names))

    def _join(self, step: steps.Join) -> list[str]:
        dialect, name = self._dialect, self._name
        added = [column for column in step.right.names if column not in step.on]
        items = ["l.*", *(f"r.{name(column)}" for column in added)]
        if dialect.qualifies:
            sides = (("l", step.left.names), ("r", added))
            items = [f"{side}.{name(n)} AS {name(n)}" for side, names in sides for n in names]
        head = [*filled("SELECT", items), *self._from("FROM", step.left, "l")]
        if not step.on:
            return [*head, *self._from("CROSS JOIN", step.right, "r")]
        right = self._from(f"{step.how.upper()} JOIN", step.right, "r")
        if step.how == "left" and "unmatched" in dialect.templates:
            write, source = self._input(step.right)
            nullable = {n: Term("unmatched", (col(n),)) for n in added}
            select = filled("LEFT JOIN (SELECT", self._items(write, keep(step.on) | nullable))
            right = [*select, *indented(source), ") AS r"]
        same = ("{0} = {1}" if k in step.never_null else dialect.template("same") for k in step.on)
        keys = map(name, step.on)
        on = " AND ".join(t.format(f"l.{k}", f"r.{k}") for t, k in zip(same, keys, strict=True))
        return [*head, *right[:-1], f"{right[-1]} ON {on}"]


def _better_names(final: Block, ordered: Sequence[Step]) -> dict[str, str]:
    """A segment is named after its column, and a numbered sum after the column that it becomes."""
    names: dict[str, str] = {}

    def rename(old: str, new: str) -> None:
        is_free = old not in names and new not in names.values()
        if is_free and not any({old, new} <= {*step.names} for step in ordered[:-1]):
            names[old] = new

    for name, term in final.columns.items():
        is_segment = term.op == "col" and re.fullmatch(r"segment_\d+", term.value)
        if is_segment and re.fullmatch(r"[a-z][a-z0-9_]{0,30}", name):
            rename(term.value, f"by_{name}")
    for block in (step for step in ordered[:-1] if isinstance(step, Block) and step.keys is None):
        for name, term in block.columns.items():
            column = term.args[0] if term.op == "cast" else term
            if column.op == "col" and re.search(r"_(count|sum)(_\d+)?$", column.value):
                rename(column.value, name)
    return names


def _unreserved(name: str) -> str:
    return f"{name}_" if _RESERVED.fullmatch(name) else name


def _is_reduced(step: Step) -> bool:
    return any(isinstance(part, Block) and part.keys is not None for part in step.walk())


def _aliased(sql: str, alias: str) -> str:
    return alias if sql == alias else f"{sql} AS {alias}"
