"""Finds the header and the rows in one file of text, whose columns are c0, c1 and so on."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from types import MappingProxyType
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import DUCKDB
from polconf.errors import SourceError, UsageError, listing, option, unknown
from polconf.sources.base import ReadOptions
from polconf.sources.contents import File
from polconf.sources.text.lines import Lines

MOST_TITLE_ROWS = 100
Row = tuple[str, ...]


def folded(name: str) -> str:
    return " ".join(name.split()).strip('"').casefold()


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*", cell) is not None


class Sheet(ABC):
    kind: str
    obeys: tuple[str, ...] = ("decimal", "date_format", "skip_rows", "header")
    separator = ""
    fields: Mapping[str, Row] = MappingProxyType({})
    """The keys that lead to each column, where rows are objects."""
    lines: Lines | None = None
    """Set where Polars can read the file."""

    def __init__(self, file: File, options: ReadOptions, top: Sequence[Row]) -> None:
        """`top` is the first few rows, among which the header is."""
        self.file, self._options, self._top = file, options, top
        self._header: int | None = -1 if options.header is False else None

    @abstractmethod
    def read(self, places: Sequence[int]) -> Iterator[pl.DataFrame]: ...

    def list_type(self, place: int) -> pl.DataType | None:
        return None

    def _candidates(self) -> Iterator[int]:
        """The rows that could be the header. A title fills one field, and data holds numbers."""
        if self._header is not None:
            yield self._header
            return
        rows = (i for i, row in enumerate(self._top) if sum(map(bool, row)) > 1)
        first = next(rows, None)
        yield from (
            islice((i for i, row in enumerate(self._top) if any(row)), 1)
            if first is None
            else [first]
        )
        yield from (index for index in rows if not all(map(_is_number, self._top[index])))

    def _row(self, index: int) -> Row:
        if index >= 0:
            return self._top[index]
        return tuple(f"column_{n + 1}" for n in range(len(next(filter(any, self._top), ()))))

    @property
    def names(self) -> Row:
        return next(map(self._row, self._candidates()), ())

    def find(self, name: str) -> list[int]:
        """A column's places. The header is the first row that holds the first name asked for."""
        for index in self._candidates():
            exact, loose = _places(self._row(index))
            if not (places := exact.get(name) or loose.get(folded(name))):
                continue
            if self._header is None:
                self._require_header(index)
                self._header = index
            return places
        return []

    def _is_data(self, index: int) -> bool:
        """Whether each cell is a number, or stands again in its column."""
        row = self._top[index]

        def recurs(place: int, cell: str) -> bool:
            again = (
                other for other in self._top[index + 1 :] if other[place : place + 1] == (cell,)
            )
            return any([*map(folded, other)] != [*map(folded, row)] for other in again)

        return all(_is_number(cell) or recurs(place, cell) for place, cell in enumerate(row))

    def _require_header(self, index: int) -> None:
        below = next(filter(any, self._top[index + 1 :]), ())
        for row in filter(any, self._top[:index]):
            pairs = [(_is_number(a), _is_number(b)) for a, b in zip(row, below, strict=False) if a]
            is_alike = len(row) == len(below) and all(a == b for a, b in pairs)
            if is_alike and (all(row) or (True, True) in pairs) and len(row) > 1:
                raise SourceError(
                    f"In {self.file.path!r}, {listing(row, 3)} stands above the header "
                    f"{listing(self._top[index], 3)}, but is no title. Check the columns' names, "
                    f"or pass over it with {option('skip_rows')}."
                )
        if self._options.header is None and len(below) > 1 and self._is_data(index):
            raise SourceError(
                f"The header of {self.file.path!r}, {listing(self._top[index], 3)}, looks like "
                f"data. If it is, give {option('header', False)} and name the columns column_1, "
                f"column_2 and so on. If not, give {option('header', True)}."
            )

    def absent(self, name: str) -> Exception:
        cure = f" If the first row is data, give {option('header', False)}."
        is_data = self._header is None and "header" in self.obeys and self._top and self._is_data(0)
        error = unknown("column", name, self.names)
        return UsageError(f"In {self.file.path!r}: {error}{cure if is_data else ''}")

    @property
    def header(self) -> int:
        """Its place among the first rows, or -1 if there is none."""
        return next(self._candidates(), 0)

    @property
    def skip(self) -> int:
        """The rows above the data."""
        return (self._options.skip_rows or 0) + self.header + 1

    @cached_property
    def _not_data(self) -> list[Row]:
        """An empty row, and the titles and the header, which come again where files were joined."""
        width = len(self.names)
        repeats = self.header >= 0 and width > 1 and not self._is_data(self.header)
        rows = [(), *self._top[: self.header + 1 if repeats else 0]]
        return [
            tuple(cell.strip().lower() for cell in (*row, *[""] * width)[:width]) for row in rows
        ]

    def sample(self, place: int) -> pl.Series:
        rows = (row for row in self._top[self.header + 1 :] if len(row) == len(self.names))
        known = {cell for row in self._not_data for cell in row}
        cells = [row[place] for row in rows if row[place].strip("\ufeff ").lower() not in known]
        return pl.Series(cells, dtype=pl.String)

    def _select(self, places: Sequence[int], table: str) -> str:
        def listed(cells: Any) -> str:
            return f"[{', '.join(map(DUCKDB.text, cells))}]"

        cells = ", ".join(f"c{place}" for place in range(len(self.names)))
        row = f"list_transform([{cells}], lambda cell: lower(trim(coalesce(cell, ''))))"
        # Only a row with such a first cell is looked at whole.
        firsts = listed({cell for known in self._not_data for cell in known})
        return (
            f"SELECT {', '.join(f'c{place}' for place in places)} FROM {table} WHERE CASE "
            f"WHEN NOT list_contains({firsts}, lower(trim(coalesce(c0, '')))) THEN true "
            f"WHEN list_contains([{', '.join(map(listed, self._not_data))}], {row}) THEN false "
            f"WHEN list_sort({row}) = list_sort({listed(self._not_data[-1])}) "
            "THEN error('the header comes again with its columns in another order') ELSE true END"
        )


@lru_cache(maxsize=128)
def _places(row: Row) -> list[dict[str, list[int]]]:
    """By each name as it stands, and as it is folded."""
    found: list[dict[str, list[int]]] = [{}, {}]
    for place, cell in enumerate(row):
        for places, name in zip(found, (cell, folded(cell)), strict=True):
            places.setdefault(name, []).append(place)
    return found
