"""One CSV, JSON Lines or Excel file as columns of text. Libraries find the layout."""

from __future__ import annotations

import csv
import glob
import re
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from polconf.backends.duckdb import shared
from polconf.backends.sql.dialects import DUCKDB
from polconf.errors import SourceError, UsageError, listing, require_choice, unknown
from polconf.sources.base import ReadOptions
from polconf.sources.contents import as_utf8, is_packed, reading, unpacked

MOST_TITLE_ROWS = 100
# Up to here, all columns are read at once. Of a larger file, those named since the last pass.
_SMALL_FILE = 8_000_000


def folded(name: str | None) -> str:
    return " ".join((name or "").split()).casefold()


class Sheet(ABC):
    kind: str
    continental = False
    """Semicolons part the fields, so a point in a number may mark thousands."""

    def __init__(self, file: str, top: Sequence[Sequence[str | None]]) -> None:
        """`top` is the first few rows, among which the header is."""
        self.file, self._top = file, top
        self._header: int | None = None
        self._found: set[int] = set()

    @abstractmethod
    def _read(self, index: int, header: int) -> pl.Series:
        """A column below the header, less the rows in which every field is empty."""

    def _headers(self) -> list[int]:
        """The rows that could be the header: a title fills only one field."""
        filled = [sum(map(bool, row)) for row in self._top]
        return [i for i, n in enumerate(filled) if n >= min(max(filled), 2)]

    @property
    def names(self) -> list[str]:
        rows = self._headers() if self._header is None else [self._header]
        return [name or "" for name in self._top[rows[0]]] if rows else []

    def find(self, name: str) -> int | None:
        """A column's place. The header is the first row that holds the first name asked for."""
        for row in self._headers() if self._header is None else [self._header]:
            cells = list(enumerate(self._top[row]))
            places = [i for i, cell in cells if cell == name]
            places = places or [i for i, cell in cells if folded(cell) == folded(name)]
            if len(places) > 1:
                raise UsageError(
                    f"{self.file!r} has several columns called {name!r}. Rename all but one."
                )
            if places:
                self._header = row
                self._found.add(places[0])
                return places[0]
        return None

    def absent(self, name: str) -> Exception:
        return UsageError(f"In {self.file!r}: {unknown('column', name, self.names)}")

    @property
    def height(self) -> int:
        with reading(self.file, self.kind):
            return len(self._read(0, self._header or 0))

    def column(self, name: str) -> pl.Series:
        index = self.find(name)
        if index is None or self._header is None:
            raise self.absent(name)
        with reading(self.file, self.kind):
            return self._read(index, self._header).alias(name)


def _ask(sql: str) -> pl.DataFrame:
    with shared() as connection:
        return pl.DataFrame(connection.sql(sql).to_arrow_table())


def _for_duckdb(sheet: Sheet, file: str, encoding: str | None) -> tuple[str, int]:
    """The path, as SQL, of the file as plain UTF-8, and its size. A copy goes with the sheet."""
    data = unpacked(file)
    text = as_utf8(file, data, encoding)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    # DuckDB takes a line of spaces, or the end mark of DOS, for a row with one field.
    if (b" " in text and b"\n " in text) or text.endswith(b"\x1a"):
        text = re.sub(rb"\n +(?=\n|\Z)", b"\n", text.removesuffix(b"\x1a"))
    path = Path(file).absolute()
    if text is not data or is_packed(file) or not path.is_file():
        folder = tempfile.mkdtemp(prefix="polconf-")
        weakref.finalize(sheet, shutil.rmtree, folder, ignore_errors=True)
        (path := Path(folder, "text")).write_bytes(text.removeprefix(b"\xef\xbb\xbf"))
    return DUCKDB.text(glob.escape(str(path))), len(text)


class Delimited(Sheet):
    kind = "CSV"

    def __init__(self, file: str, options: ReadOptions) -> None:
        self.file = file
        self._path, self._size = _for_duckdb(self, file, options.encoding)
        # Left to guess, DuckDB can take an apostrophe for a quote and `#1` for a comment.
        given = "header = false, quote = '\"', comment = '', compression = 'none'"
        if (separator := options.separator) is not None:
            given += f", delim = {DUCKDB.text(separator)}"
        if (skip := options.skip_rows) is not None:
            given += f", skip = {int(skip)}"
        found = self._ask(f"FROM sniff_csv({self._path}, {given}, all_varchar = true)")
        separator, skip, columns, escape = found["Delimiter", "SkipRows", "Columns", "Escape"].row(
            0
        )
        self.continental, self._escape = separator == ";", "\\" if escape == "\\" else '"'
        self._fields = [f"c{index}" for index in range(len(columns))]
        self._table = self._laid_out(separator, skip, len(columns))
        self._columns: dict[int, pl.Series] = {}
        self._filled: pl.Series | None = None
        super().__init__(file, self._ask(f"FROM {self._table} LIMIT {MOST_TITLE_ROWS + 1}").rows())

    def _laid_out(self, separator: Any, skip: Any, width: int) -> str:
        columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        return (
            f"read_csv({self._path}, auto_detect = false, header = false, compression = 'none', "
            f"hive_partitioning = false, quote = '\"', escape = '{self._escape}', "
            f"delim = {DUCKDB.text(separator)}, skip = {skip}, columns = {{{columns}}})"
        )

    def _ask(self, sql: str) -> pl.DataFrame:
        import duckdb

        try:
            return _ask(sql)
        except duckdb.InvalidInputException as error:
            line = re.search(r"CSV Error on Line: (\d+)", str(error))
            fields = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", str(error))
            if "Maximum line size" in str(error):
                raise SourceError(
                    f"{self.file!r} has a line of over 2 MB. Check that its quotes are closed, or "
                    "convert it to Parquet."
                ) from error
            if line is None:
                raise self._uneven() from error
            cause = f"has {fields[2]} field(s), not {fields[1]}" if fields else "is broken"
            raise SourceError(
                f"Line {line[1]} of {self.file!r} {cause}. Check that the file is whole, and that "
                "text which holds a separator or a quote is quoted, or give separator=."
            ) from error

    def _uneven(self) -> SourceError:
        return SourceError(
            f"The lines of {self.file!r} do not all have the same fields. Check that the file is "
            "whole and its quotes are closed, or give separator= and skip_rows=."
        )

    def absent(self, name: str) -> Exception:
        """One uneven line makes DuckDB see a single column, or take all above it for a title."""
        start = self._ask(f"SELECT content[:100000] FROM read_text({self._path})").item()
        field = rf'(?i)(?:^|([,;|\t]))[ "]*{re.escape(name)}[ "]*(?:$|([,;|\t]))'
        for skip, line in enumerate(start.removeprefix("\ufeff").splitlines()[:MOST_TITLE_ROWS]):
            if self._header is None and (found := re.search(field, line)):
                # Read as the header is laid out, so that DuckDB names the line that differs.
                separator = found[1] or found[2] or ","
                width = len(next(csv.reader([line], delimiter=separator)))
                self._ask(f"SELECT count(COLUMNS(*)) FROM {self._laid_out(separator, skip, width)}")
                return self._uneven()
        return super().absent(name)

    def _read(self, index: int, header: int) -> pl.Series:
        if index not in self._columns:
            named = range(len(self._fields)) if self._size <= _SMALL_FILE else self._found
            wanted = sorted({*named, index} - self._columns.keys())
            fields = ", ".join(self._fields[one] for one in wanted)
            self._columns |= zip(
                wanted, self._ask(f"SELECT {fields} FROM {self._table}"), strict=True
            )
        column = self._columns[index].slice(header + 1)
        if not column.has_nulls():
            return column
        if self._filled is None:
            filled = f"COALESCE({', '.join(self._fields)}) IS NOT NULL"
            self._filled = self._ask(f"SELECT {filled} FROM {self._table}").to_series()
        return column.filter(self._filled.slice(header + 1))


class JsonLines(Sheet):
    kind = "JSON Lines"

    def __init__(self, file: str, options: ReadOptions) -> None:
        path, _ = _for_duckdb(self, file, options.encoding)
        self._file = f"{path}, hive_partitioning = false, compression = 'uncompressed'"
        every_row = "sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
        found = _ask(f"DESCRIBE FROM read_json({self._file}, records = true, {every_row})")
        # Plain values are read as text, so that they are typed as a CSV's are.
        types = [kind if kind.endswith("[]") else "VARCHAR" for kind in found["column_type"]]
        self._types = list(zip(found["column_name"], types, strict=True))
        super().__init__(file, [found["column_name"].to_list()])

    def _read(self, index: int, header: int) -> pl.Series:
        name, kind = map(DUCKDB.text, self._types[index])
        read = f"read_json({self._file}, records = true, columns = {{{name}: {kind}}})"
        return _ask(f"FROM {read}").to_series()


class Workbook(Sheet):
    kind = "a workbook"

    def __init__(self, file: str, options: ReadOptions) -> None:
        try:
            import fastexcel
        except ImportError:
            raise UsageError(
                f"Reading {file!r} needs an extra: pip install 'polconf[xlsx]'."
            ) from None
        book = fastexcel.read_excel(unpacked(file))
        self._sheets = book.sheet_names
        self._sheet = options.sheet or self._sheets[0]
        require_choice("sheet", self._sheet, self._sheets)
        skip = options.skip_rows or 0
        self._text, self._numbers = (
            book.load_sheet(self._sheet, header_row=None, skip_rows=skip, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
        super().__init__(file, self._text.head(MOST_TITLE_ROWS + 1).rows())

    def absent(self, name: str) -> Exception:
        if len(self._sheets) == 1:
            return super().absent(name)
        others = listing([sheet for sheet in self._sheets if sheet != self._sheet])
        return UsageError(f"{super().absent(name)} Or choose among {others} with sheet=.")

    def _read(self, index: int, header: int) -> pl.Series:
        text, number = self._text.to_series(index), self._numbers.to_series(index)
        # As text, the library rounds a number to nine decimals.
        rounded = (number != text.cast(pl.Float64, strict=False)).fill_null(False)
        filled = self._text.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        below = pl.int_range(len(text), eager=True) > header
        text = number.cast(pl.String).zip_with(rounded, text).filter(filled & below)
        # A workbook has no type for a date without a time.
        return text.str.head(10) if text.str.contains(r"^[\d-]{10} 00:00:00$").all() else text
