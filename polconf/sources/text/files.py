"""CSV, JSON Lines and Excel files. They are read once, so every engine sees the same table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy

import polars as pl

from polconf.errors import DataError, SourceError
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import reading
from polconf.sources.files import partitions
from polconf.sources.text.sheets import Sheet
from polconf.sources.text.values import Typed, Typing


class TextFiles(Source):
    """A column is read when it is first named: its type depends on all of its values."""

    resident = True
    is_text = True
    obeys = ("encoding", "separator", "skip_rows", "decimal", "date_format", "sheet")

    def __init__(
        self, description: str, kinds: Mapping[str, type[Sheet]], options: ReadOptions
    ) -> None:
        self.description, self.files, self._options = description, list(kinds), options
        self._sheets: list[Sheet] = []
        for file, kind in kinds.items():
            with reading(file, kind.kind):
                self._sheets.append(kind(file, options))  # type: ignore[arg-type]
        self._partitions = partitions(self.files)
        self._roles: dict[str, str] = {}
        self._typed: dict[tuple[str, str | None], Typed] = {}
        self._strict = True

    @property
    def columns(self) -> Sequence[str]:
        return list(dict.fromkeys([*self._sheets[0].names, *self._partitions]))

    def has(self, name: str) -> bool:
        return self._sheets[0].find(name) is not None or name in self._partitions

    def resolve(self, name: str, role: str | None = None) -> str:
        if not isinstance(name, str) or "\0" in name:
            return super().resolve(name)
        for sheet in self._sheets:
            if sheet.find(name) is None and sheet.file not in self._partitions.get(name, ()):
                raise sheet.absent(name)
        if role is not None:
            self._roles.setdefault(name, role)
        return name

    def require_distinct_case(self, name: str) -> None:
        """Columns reach SQL under the names that they were asked for by."""

    def dtype(self, name: str) -> pl.DataType:
        return self._column(name).values.dtype

    def frame(self, names: Sequence[str]) -> pl.LazyFrame:
        columns = {name: self._column(name) for name in names}
        for column in columns.values():
            if column.problem is not None and self._strict:
                raise DataError(column.problem)
        return pl.LazyFrame({name: column.values for name, column in columns.items()})

    def tolerant(self) -> Source:
        twin = copy(self)
        twin._strict = False
        return twin

    def _column(self, name: str) -> Typed:
        """Where only one of truth and prediction has a class such as `other`, both are text."""
        column = self._read(name)
        labels = [other for other, role in self._roles.items() if role in ("truth", "pred")]
        is_text = any(self._read(other).values.dtype == pl.String for other in labels)
        if name in labels and column.values.dtype == pl.Int64 and is_text:
            return Typed(column.values.cast(pl.String))
        return column

    def _read(self, name: str) -> Typed:
        role = self._roles.get(name)
        if (name, role) not in self._typed:
            parts = [self._part(sheet, name).to_frame() for sheet in self._sheets]
            if len({part.dtypes[0].is_nested() for part in parts}) > 1:
                raise SourceError(f"Column {name!r} holds lists in only some of the files.")
            column = pl.concat(parts, how="vertical_relaxed").to_series()
            continental = any(sheet.continental for sheet in self._sheets)
            typing = Typing(name, self.description, self._options, continental)
            is_text = column.dtype == pl.String
            self._typed[name, role] = typing.typed(column, role) if is_text else Typed(column)
        return self._typed[name, role]

    def _part(self, sheet: Sheet, name: str) -> pl.Series:
        if sheet.find(name) is not None:
            return sheet.column(name)
        value = self._partitions[name][sheet.file]
        return pl.repeat(value, sheet.height, dtype=pl.String, eager=True).alias(name)
