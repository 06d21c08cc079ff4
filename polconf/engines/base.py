"""What runs a plan's steps."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.backends.sql.statement import to_sql
from polconf.errors import SourceError, first_line
from polconf.ir.rank_sums import without_running_sums
from polconf.ir.steps import Scan, Step
from polconf.ir.terms import Term
from polconf.sources.base import Source, read_as
from polconf.sources.databases.tables import Stored
from polconf.sources.memory import LazySource

REGISTERED_NAME = "predictions"


class Engine(ABC):
    name: str
    dialect = "duckdb"
    """What `sql()` writes unless it is told otherwise."""

    @abstractmethod
    def run(self, step: Step, order: Sequence[str] = ()) -> pl.DataFrame:
        """The step's rows in the engine's own types. It sorts by `order` only if that is fast."""

    def native(self, step: Step) -> pl.LazyFrame | None:
        """The step as a plain Polars plan, where this engine has one."""
        return None


def source_of(scan: Scan) -> Source:
    return cast(Source, scan.source)


def read(scan: Scan) -> pl.LazyFrame:
    names = list(dict.fromkeys(scan.columns.values()))
    return read_as(source_of(scan).frame(names), scan.columns)


def columns_read(root: Step) -> dict[Source, list[str]]:
    found: dict[Source, dict[str, None]] = {}
    for step in root.walk():
        if isinstance(step, Scan):
            found.setdefault(source_of(step), {}).update(dict.fromkeys(step.columns.values()))
    return {source: list(names) for source, names in found.items()}


def fetched_once(root: Step) -> Step:
    """The step over one copy of each database's rows, since a second read may give others."""
    copies: dict[Source, Source] = {
        source: LazySource(source.frame(names).collect().lazy(), resident=True)
        for source, names in columns_read(root).items()
        if isinstance(source, Stored)
    }

    def rule(step: Step) -> Step:
        if isinstance(step, Scan) and step.source in copies:
            return replace(step, source=copies[source_of(step)])
        return step

    return root.rewrite(rule) if copies else root


def is_small(root: Step) -> bool:
    return all(source.is_small(names) for source, names in columns_read(root).items())


def registered_names(root: Step) -> dict[Source, str]:
    """The table that stands for each source that SQL has no name for."""
    return {
        source: f"{REGISTERED_NAME}_{index + 1}" if index else REGISTERED_NAME
        for index, source in enumerate(columns_read(root))
    }


def statement(
    root: Step,
    dialect: Dialect,
    columns: Mapping[str, Term] | None = None,
    order: Sequence[Term] = (),
    stand_ins: Mapping[Any, str] | None = None,
    heading: str | None = None,
) -> str:
    """`stand_ins` are tables to read in place of sources, whatever SQL would call those.

    With a `heading`, the statement is laid out for people to read.
    """
    tables = registered_names(root)

    def written(scan: Scan, alias: str) -> tuple[str, dict[str, str]]:
        source, names = source_of(scan), list(scan.columns.values())
        for name in names if dialect.case == "ignored" else ():
            source.require_distinct_case(name)
        if stand_ins and source in stand_ins:
            plain = {name: dialect.column(alias, dialect.quoted(name)) for name in names}
            if isinstance(source, Stored):
                plain |= {n: source.column_sql(dialect, n, alias) for n in source.derived}
            return dialect.quoted(stand_ins[source]), plain
        reads = {name: source.column_sql(dialect, name, alias) for name in names}
        return source.table_sql(dialect, names, tables[source]), reads

    stored = (s for s in tables if isinstance(s, Stored) and s.dialect in (None, dialect))
    may_vary = dialect.name != "duckdb" or any(stored)
    return to_sql(
        without_running_sums(root),
        dialect,
        written,
        columns,
        order,
        heading=heading,
        may_vary=may_vary,
    )


def failure(root: Step, engine: str, error: BaseException) -> SourceError:
    sources = columns_read(root)
    reason = first_line(error)
    for source, names in sources.items():
        reason = source.redact(reason)
        if re.search("(?i)conver|cast", reason):
            source.require_64_bits(names)
        if (file := source.culprit(names)) is not None:
            return SourceError(f"{file!r} cannot be read ({reason}). Check that it is whole.")
    described = " and ".join(source.description for source in sources)
    return SourceError(f"{engine} could not evaluate {described}: {reason}")
