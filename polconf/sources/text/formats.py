"""How the rows of a CSV, a JSON Lines and an Excel file are read."""

from __future__ import annotations

import csv
import glob
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import polars as pl

from polconf.backends.duckdb import shared
from polconf.backends.sql.dialects import DUCKDB
from polconf.errors import SourceError, UsageError, listing, option, require_choice
from polconf.sources.base import ReadOptions
from polconf.sources.contents import File
from polconf.sources.text.lines import Lines, even_lines
from polconf.sources.text.sheets import MOST_TITLE_ROWS, Row, Sheet


def _batches(sql: str, table: pl.DataFrame | None = None) -> Iterator[pl.DataFrame]:
    with shared(memory_limit="400MB") as connection:
        if table is not None:
            connection.register("cells", table.to_arrow())
        yield from map(pl.DataFrame, connection.sql(sql).to_arrow_reader(100_000))


def _rows(lines: Sequence[str], separator: str, escape: str | None) -> list[Row]:
    """As far as they are well formed."""
    rows: list[Row] = []
    reader = csv.reader(
        lines, delimiter=separator, escapechar=escape, strict='\\"' in "".join(lines)
    )
    with suppress(csv.Error):
        rows.extend(map(tuple, reader))
    return rows


class Delimited(Sheet):
    kind, obeys = "CSV", (*Sheet.obeys, "encoding", "separator")

    def __init__(self, file: File, options: ReadOptions) -> None:
        text = file.head()
        lines = islice(
            io.StringIO(text.removeprefix("\ufeff"), newline=""), options.skip_rows, None
        )
        top = [*islice(lines, MOST_TITLE_ROWS + 2)]
        top = top[:-1] if len(top) > 2 and not top[-1].endswith(("\n", "\r")) else top
        separators = [options.separator] if options.separator else "\t;|,"
        marks = [one for one in separators if any(one in line for line in top)]
        escapes = [None, "\\"] if any('\\"' in line for line in top) else [None]
        if not marks and not options.separator and all(" " in line.strip() for line in top[:2]):
            marks = [" "]
        tried = {(m, e): _rows(top, m[0], e) for m in marks or separators[-1:] for e in escapes}

        def evenness(layout: tuple[str, str | None]) -> int:
            return max(Counter(len(r) for r in tried[layout] if len(r) > 1).values(), default=0)

        self.separator, self._escape = layout = max(tried, key=evenness)
        super().__init__(file, options, tried[layout])

    @cached_property
    def lines(self) -> Lines | None:  # type: ignore[override]
        above = "".join(map("".join, self._top[: self.header + 1]))
        is_odd = self._escape or self._options.encoding or re.search('[\r\n"]', above)
        if is_odd or not self.file.is_stored_plain or len(self.separator.encode()) > 1:
            return None
        return even_lines(self.file, self.skip, self.separator, self._not_data)

    def read(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        import duckdb

        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(self.names)))
        with self.file.tidy_path() as path:
            table = (
                f"read_csv({DUCKDB.text(glob.escape(path))}, auto_detect = false, header = false, "
                "compression = 'none', hive_partitioning = false, quote = '\"', "
                f"escape = '{self._escape or chr(34)}', delim = {DUCKDB.text(self.separator)}, "
                f"skip = {self.skip}, columns = {{{columns}}})"
            )
            try:
                yield from _batches(self._select(places, table))
            except (duckdb.InvalidInputException, OSError) as error:
                if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
                    raise self._broken(int(line[1]), str(error)) from error
                raise

    def _broken(self, line: int, complaint: str) -> SourceError:
        cause = "is broken"
        cure = (
            "Check that the file is whole, and that text which holds a separator or a quote is "
            f"quoted, or give {option('separator')}."
        )
        if "Maximum line size" in complaint:
            cause, cure = "is over 2 MB", "Check that its quotes are closed, or save it as Parquet."
        elif fields := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", complaint):
            cause = f"has {fields[2]} field(s), not {fields[1]}"
            if {len(row) for row in self._top[self.header + 1 :]} == {len(self.names) + 1}:
                cure += " If it starts with row names, as R writes them, give that column a name."
        return SourceError(f"Line {line} of {self.file.path!r} {cause}. {cure}")


class JsonLines(Sheet):
    kind, obeys = "JSON Lines or a list of rows", ("decimal", "date_format", "encoding")

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file = file
        every_row = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
        (found,) = self._ask(f"DESCRIBE FROM read_json({{}}, {every_row})", records="auto")
        import duckdb

        # Outer fields come first, so that a key with a dot in it wins over a nested one.
        self.fields, self._types = {}, []
        typed: list[tuple[Row, Any]] = [
            ((name,), duckdb.sqltype(kind)) for name, kind in found[:, :2].rows()
        ]
        for keys, kind in typed:
            if self.fields.setdefault(".".join(keys), keys) is keys:
                self._types.append(str(kind))
            if kind.id == "struct":
                typed += [((*keys, key), inner) for key, inner in kind.children]
        names = tuple(self.fields)
        if names == ("json",) and not self._types[0].startswith(("STRUCT", "VARCHAR")):
            names = ()
        super().__init__(file, options, [names])
        self._header = 0

    def _ask(self, sql: str, records: str = "true") -> Iterator[pl.DataFrame]:
        with self.file.tidy_path() as path:
            plainly = "hive_partitioning = false, compression = 'uncompressed'"
            file = f"{DUCKDB.text(glob.escape(path))}, records = '{records}', {plainly}"
            yield from _batches(sql.replace("read_json({}", f"read_json({file}", 1))

    @cached_property
    def _is_one_object(self) -> bool:
        rows = self._ask("FROM read_json({}, columns = {_: 'JSON'}) LIMIT 2")
        return sum(map(len, rows)) == 1 and not self.file.head().lstrip("\ufeff \r\n").startswith(
            "["
        )

    def _not_rows(self) -> Exception:
        return SourceError(
            f"{self.file.path!r} is JSON, but not a list of rows. Write an object for each row, "
            "as pandas does with orient='records'."
        )

    def absent(self, name: str) -> Exception:
        return self._not_rows() if not self.names or self._is_one_object else super().absent(name)

    def list_type(self, place: int) -> pl.DataType | None:
        kind = self._types[place]
        is_nested = kind.endswith(("]", ")")) or len(self.fields[self.names[place]]) > 1
        if is_nested and self._is_one_object:
            raise self._not_rows()
        if kind.startswith(("STRUCT", "MAP")):
            name = self.names[place]
            inner = [other for other in self.names if other.startswith(f"{name}.")]
            raise UsageError(
                f"Field {name!r} of {self.file.path!r} holds objects. "
                + (f"Name one of {listing(inner)}." if inner else "Give a field of plain values.")
            )
        if not kind.endswith("[]"):
            return None
        with shared() as connection:
            return pl.DataFrame(connection.sql(f"SELECT NULL::{kind}").to_arrow_table()).dtypes[0]

    def read(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        columns, values = {}, []
        roots = {keys[0] for p in places if len(keys := self.fields[self.names[p]]) > 1}
        for place in places:
            name, kind = self.names[place], self._types[place]
            root, keys = self.fields[name][0], self.fields[name][1:]
            kind = kind if kind == "JSON" or kind.endswith("[]") else "VARCHAR"
            value, columns[root] = DUCKDB.quoted(root), "JSON" if root in roots else kind
            if keys:
                pointer = "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in keys)
                value = f"({value} {'->>' if kind == 'VARCHAR' else '->'} {DUCKDB.text(pointer)})"
                value = f"CAST({value} AS {kind})"
            if kind == "JSON":  # Values of several types.
                complaint = DUCKDB.text(f"field {name!r} holds objects or lists in some rows")
                is_nested = f"json_type({value}) IN ('OBJECT', 'ARRAY')"
                value = f"CASE WHEN {is_nested} THEN error({complaint}) ELSE {value} ->> '$' END"
            values.append(f"{value} AS c{place}")
        listed = ", ".join(f"{DUCKDB.text(n)}: {DUCKDB.text(kind)}" for n, kind in columns.items())
        table = f"read_json({{}}, columns = {{{listed}}})"
        return self._ask(f"FROM {table} SELECT {', '.join(values)}")


class Workbook(Sheet):
    kind, obeys = "a workbook", (*Sheet.obeys, "sheet")

    def __init__(self, file: File, options: ReadOptions) -> None:
        try:
            import fastexcel
        except ImportError:
            raise UsageError(
                f"Reading {file.path!r} needs an extra: pip install 'polconf[xlsx]'."
            ) from None
        book = fastexcel.read_excel(data := file.unpacked())
        self._sheets = book.sheet_names
        self._sheet = options.sheet or self._sheets[0]
        require_choice("sheet", self._sheet, self._sheets)
        as_text, as_numbers = (
            book.load_sheet(self._sheet, header_row=None, skip_rows=0, dtypes=dtype)
            for dtype in ("string", "float")
        )
        columns = {}
        for column, text, number in zip(
            as_text.available_columns(), as_text.to_polars(), as_numbers.to_polars(), strict=True
        ):
            # As text, the library rounds a number to nine decimals.
            rounded = (number != text.cast(pl.Float64, strict=False)).fill_null(False)
            columns[column.absolute_index] = number.cast(pl.String).zip_with(rounded, text)
        for place, sources in _merged_cells(data, self._sheets.index(self._sheet)).items():
            if place in columns:
                rows = range(len(columns[place]))
                columns[place] = columns[place].gather([sources.get(row, row) for row in rows])
        cells = pl.DataFrame({f"c{n}": text for n, text in enumerate(columns.values())})
        self._cells = cells.slice(options.skip_rows or 0)
        super().__init__(file, options, self._cells.head(MOST_TITLE_ROWS + 2).fill_null("").rows())

    def absent(self, name: str) -> Exception:
        if len(self._sheets) == 1:
            return super().absent(name)
        others = listing([sheet for sheet in self._sheets if sheet != self._sheet])
        return UsageError(
            f"{super().absent(name)} Or choose among {others} with {option('sheet')}."
        )

    def sample(self, place: int) -> pl.Series:
        return pl.Series(dtype=pl.String)

    def read(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        # A workbook has no type for a date without a time.
        date = pl.all().str.replace(r"^([\d-]{10}) 00:00:00$", "$1")
        below = self._cells.slice(self.header + 1)
        return (rows.select(date) for rows in _batches(self._select(places, "cells"), below))


def _merged_cells(data: bytes, sheet: int) -> dict[int, dict[int, int]]:
    """By column, the row whose value each merged cell shows. The library does not tell."""
    import zipfile
    from xml.etree.ElementTree import fromstring

    merged: dict[int, dict[int, int]] = {}
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(data)) as book:
        entry = fromstring(book.read("xl/workbook.xml")).findall("{*}sheets/*")[sheet]
        links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
        part = next(e.attrib["Target"] for e in links if e.get("Id") in entry.attrib.values())
        cells = book.read(part[1:] if part.startswith("/") else f"xl/{part}")
        for letters, top, end in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', cells):
            place = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
            rows = dict.fromkeys(range(int(top), min(int(end), 2**20)), int(top) - 1)
            merged.setdefault(place - 1, {}).update(rows)
    return merged
