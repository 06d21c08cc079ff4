"""CSV, JSON Lines and Excel files, which stream to every engine with the same types."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from copy import copy
from itertools import count, groupby
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from polconf.backends.sql.dialects import Dialect
from polconf.dtypes import TEXT
from polconf.errors import SourceError, UsageError
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import File, reading
from polconf.sources.derived import Computed
from polconf.sources.files import partitions
from polconf.sources.text.formats import Delimited, JsonLines, Workbook
from polconf.sources.text.sheets import Sheet
from polconf.sources.text.values import Column

_SHEETS: dict[str, Any] = {"CSV": Delimited, "JSON": JsonLines, "Excel": Workbook}
_SMALL_BYTES = 2_000_000


class TextFiles(Source):
    """A column's type depends on its role, so `resolve` gives it another name for each role."""

    def __init__(self, description: str, files: Sequence[File], options: ReadOptions) -> None:
        self.description, self._options = description, options
        self.files = [file.path for file in files]
        self._sheets: list[Sheet] = []
        for file in files:
            with reading(file.path, _SHEETS[file.format].kind):
                self._sheets.append(_SHEETS[file.format](file, options))
        self.obeys = {name for sheet in self._sheets for name in sheet.obeys}
        self._partitions = partitions(self.files)
        self._columns: dict[str, Column] = {}
        self._names: dict[tuple[str, ...], str] = {}
        self._strict = True

    @property
    def columns(self) -> Sequence[str]:
        return list(dict.fromkeys([*self._sheets[0].names, *self._partitions]))

    @property
    def is_local(self) -> bool:
        return self.is_small(()) or self.height(()) is not None

    def height(self, names: Sequence[str]) -> int | None:
        counts = [sheet.lines.rows for sheet in self._sheets if sheet.lines]
        return sum(counts) if len(counts) == len(self._sheets) else None

    def is_small(self, names: Sequence[str]) -> bool:
        return sum(sheet.file.size for sheet in self._sheets) <= _SMALL_BYTES

    def has(self, name: str) -> bool:
        if isinstance(name, Computed):
            return super().has(name)
        return bool(self._sheets[0].find(name)) or name in self._partitions

    def resolve(self, name: str, role: str | None = None) -> str:
        if not isinstance(name, str) or "\0" in name or isinstance(name, Computed):
            return super().resolve(name)
        name = self._columns[name].name if name in self._columns else name
        role = "segment" if role is None else role if role in ("truth", "pred") else "number"
        if (name, role) in self._names:
            return self._names[name, role]
        lists = []
        for sheet in self._sheets:
            if places := sheet.find(name):
                lists.append(sheet.list_type(places[0]))
            elif sheet.file.path not in self._partitions.get(name, ()):
                raise sheet.absent(name)
        comma = any(sheet.separator == ";" for sheet in self._sheets)
        column = Column(name, role, self.description, self._options, comma)
        column.null_values = self.null_words(name)
        if any(dtype is not None for dtype in lists):
            if None in lists:
                raise SourceError(f"Column {name!r} holds lists in only some of the files.")
            empties = [pl.DataFrame(schema=[("list", dtype)]) for dtype in set(lists)]
            column.dtype = pl.concat(empties, how="vertical_relaxed").dtypes[0]
        return self._named(column, role)

    def _named(self, column: Column, *purpose: str) -> str:
        names = (f"{column.name} ({n})" if n > 1 else column.name for n in count(1))
        taken = {*map(str.lower, self._columns)}  # SQL does not tell cases apart.
        name = next(name for name in names if name.lower() not in taken)
        self._names[column.name, *purpose], self._columns[name] = name, column
        return name

    def is_same_column(self, name: str, other: str) -> bool:
        first = self._sheets[0]
        return name == other or (bool(first.find(name)) and first.find(name) == first.find(other))

    def missing_values(self, name: str) -> list[Any]:
        """A stored column's are null before it is typed."""
        return super().missing_values(name) if name in self.derived else []

    def expect_two_labels(self, name: str) -> None:
        if (column := self._columns.get(name)) is not None:
            column.is_binary = self._strict and column.dtype is None

    def comparable(self, name: str, columns: Sequence[tuple[Any, str]]) -> str:
        if name in self.derived:
            return name
        column = self._settled(name)
        dtypes = [d for source, n in columns if (d := source.dtype(n)) is not None and d != pl.Null]
        texts = [
            source._settled(n)
            for source, n in columns
            if isinstance(source, TextFiles) and n not in source.derived
        ]
        are_unlike_ids = column.role == "segment" and len(texts) == len(dtypes) == len({*dtypes})
        if (
            any(d.is_nested() for d in dtypes)
            or len(dtypes) < 2
            or not (are_unlike_ids or any(d in TEXT for d in dtypes))
        ):
            return name
        purpose = (column.role, *(f"{source.description} {n}" for source, n in columns))
        if (column.name, *purpose) not in self._names:
            (twin := copy(column)).compare_as_text(texts)
            twin.composes = len(texts) == len(columns)  # Other sources keep their text as it is.
            if twin.composes and not twin.is_compared_as_text:
                return name
            self._named(twin, *purpose)
        return self._names[column.name, *purpose]

    def column_sql(self, dialect: Dialect, name: str, alias: str) -> str:
        stored = name if name in self.derived else self._settled(name).name
        if len(parts := self._sheets[0].fields.get(stored, ())) > 1:
            return ".".join([alias, *map(dialect.quoted, parts)])
        return super().column_sql(dialect, stored, alias)

    def require_distinct_case(self, name: str) -> None:
        """Columns reach SQL under the names that `resolve` gave."""

    def stored_dtype(self, name: str) -> pl.DataType | None:
        return self._settled(name).dtype

    def _settled(self, name: str) -> Column:
        """One pass settles all the columns that have been named since the last."""
        name = name if name in self._columns else self.resolve(name)
        if self._columns[name].dtype is None:
            # Copies, so that a pass which fails leaves nothing half seen.
            waiting = {n: copy(one) for n, one in self._columns.items() if one.dtype is None}
            first, left = self._sheets[0], [*waiting.values()]
            for column in left:
                for place in first.find(column.name)[:1]:
                    column.see(first.sample(place))
            names = [column.name for column in left if column.dtype is None]
            for texts, _ in self._text(names, check=False) if names else ():
                for column in (left := [one for one in left if one.dtype is None]):
                    column.see(texts[column.name])
                if all(column.dtype is not None for column in left):
                    break
            for column in (one for one in left if one.dtype is None):
                column.settle()
            self._columns |= waiting
        return self._columns[name]

    def _text(
        self, names: Sequence[str], check: bool = True
    ) -> Generator[tuple[dict[str, pl.Series], bool]]:
        """Batches of these columns, and whether their values are bare."""

        def layout(sheet: Sheet) -> object:
            folders = [self._partitions[n][sheet.file.path] for n in names if not sheet.find(n)]
            with reading(sheet.file.path, sheet.kind):
                return (sheet.skip, sheet.separator, sheet.names, folders) if sheet.lines else sheet

        for _, group in groupby(self._sheets, layout):
            sheets = list(group)
            first, places = sheets[0], {name: sheets[0].find(name) for name in names}
            wanted = sorted({place for found in places.values() for place in found}) or [0]
            is_bare = all(sheet.lines and sheet.lines.is_bare for sheet in sheets)
            for sheet in sheets:
                sheet.file.require_unchanged()
            with reading(first.file.path, first.kind):
                for rows in _scan(sheets, wanted) if first.lines else first.read(wanted):
                    texts = {}
                    for name, found in places.items():
                        if not found:
                            value = self._partitions[name][first.file.path]
                            texts[name] = pl.repeat(value, len(rows), dtype=pl.String, eager=True)
                            continue
                        texts[name], *twins = (rows[f"c{place}"] for place in found)
                        if check and not all(map(texts[name].equals, twins)):
                            raise UsageError(
                                f"{first.file.path!r} has several columns called {name!r}, with "
                                "different values. Rename all but one."
                            )
                    yield texts, is_bare and all(places.values())
            for sheet in sheets:
                sheet.file.require_unchanged()

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return super().batches(names) if self.derived.keys() & {*names} else self._typed(names)

    def _typed(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        columns = {name: self._settled(name) for name in names}
        for texts, is_bare in self._text([column.name for column in columns.values()]):
            yield pl.DataFrame(
                {
                    name: column.convert(texts[column.name], is_bare=is_bare, strict=self._strict)
                    for name, column in columns.items()
                }
            )

    def stored_frame(self, names: Sequence[str]) -> pl.LazyFrame:
        def rows(
            wanted: list[str] | None, kept: pl.Expr | None, most: int | None, _: object
        ) -> Iterator[pl.DataFrame]:
            for batch in self._typed(wanted or names):
                if most is not None:
                    batch, most = batch.head(most), max(most - len(batch), 0)
                yield batch if kept is None else batch.filter(kept)
                if most == 0:
                    break

        schema: Mapping[str, Any] = {name: self.dtype(name) for name in names}
        return register_io_source(rows, schema=schema)

    def culprit(self, names: Sequence[str]) -> str | None:
        """DuckDB hides the error of a stream, so this raises it again."""
        for _ in self._typed(self.inputs(names)):
            pass
        return None

    def tolerant(self) -> Source:
        twin = copy(self)
        twin._strict, twin._columns, twin._names = False, {}, {}
        twin.derived = {}
        return twin


def _scan(sheets: Sequence[Sheet], places: Sequence[int]) -> Iterator[pl.DataFrame]:
    first = sheets[0]
    scan = pl.scan_csv(
        [sheet.file.path for sheet in sheets],
        has_header=False,
        separator=first.separator,
        skip_lines=first.skip,
        schema={f"c{place}": pl.String for place in range(len(first.names))},
        glob=False,
    ).select(f"c{place}" for place in places)
    is_short = sum(sheet.file.size for sheet in sheets) <= _SMALL_BYTES
    return iter([scan.collect()] if is_short else scan.collect_batches(chunk_size=200_000))
