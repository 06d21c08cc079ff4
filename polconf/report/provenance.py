"""Says where the numbers come from, without a folder, host or credential."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.charts import text
from polconf.sources.base import Source
from polconf.sources.databases.tables import Table
from polconf.sources.remote import is_url
from polconf.sources.text.files import TextFiles
from polconf.tasks.late_labels import LateLabels
from polconf.tasks.segments import Key

_MOST_ITEMS = 12


class _Unnamed(Source):
    """The same columns, which SQL reads from the table `predictions`."""

    def __init__(self, source: Source) -> None:
        self._source, self.description = source, source_name(source)
        self.derived = source.derived

    @property
    def columns(self) -> Sequence[str] | None:
        return self._source.columns

    def dtype(self, name: str) -> pl.DataType | None:
        return self._source.dtype(name)

    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        return self._source.frame(names)

    def resolve(self, name: str, role: str | None = None) -> str:
        return self._source.resolve(name, role)

    def missing_values(self, name: str) -> list[Any]:
        return self._source.missing_values(name)

    def comparable(self, name: str, columns: Sequence[tuple[Any, str]]) -> str:
        named = [(one._source if isinstance(one, _Unnamed) else one, n) for one, n in columns]
        return self._source.comparable(name, named)

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        """A text file has names of its own for the columns that it has typed."""
        if isinstance(self._source, TextFiles):
            return self._source.column_sql(dialect, name, alias)
        return super().column_sql(dialect, name, alias)


def unnamed(source: Any) -> Any:
    """Only a table's name is safe to show: a URL or the text of a SELECT may hold a password."""
    if isinstance(source, LateLabels):
        return source.map(unnamed)
    return source if isinstance(source, Table) else _Unnamed(source)


def source_name(source: Any) -> str:
    if isinstance(source, LateLabels):
        return f"{source_name(source.predictions)}, labels from {source_name(source.labels)}"
    if not (files := source.files):
        return text.label(source.description, 100) if source.database is not None else "Data frame"
    if len(files) > 1:
        return text.counted(len(files), "file")
    return text.label(PurePath(urlsplit(files[0]).path if is_url(files[0]) else files[0]).name, 100)


def shown(value: object) -> str:
    """An argument, much as it was written."""
    if isinstance(value, Key):
        return shown(value.column) if type(value) is Key else text.label(repr(value), 200)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _MOST_ITEMS:,} more"] if len(value) > _MOST_ITEMS else []
        return f"[{', '.join([*map(shown, value[:_MOST_ITEMS]), *more])}]"
    return text.label(repr(value) if isinstance(value, str) else value)


def call(method: str, *names: object, **options: object) -> str:
    given = {name: value for name, value in options.items() if value not in ([], (), None)}
    named = (f"{name}={shown(value)}" for name, value in given.items())
    return f"{method}({', '.join([*map(shown, names), *named])})"
