"""Tables as an Excel workbook, in which text stays text and numbers keep every digit."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from importlib.util import find_spec
from typing import Any

from polconf.errors import Limit, UsageError

SHEET_ROWS = Limit(1_048_575, "rows in a sheet", "Write CSV or Parquet.")
SHEET_COLUMNS = Limit(16_384, "columns in a sheet", "Write CSV or Parquet.")
CELL_CHARACTERS = Limit(32_767, "characters in a cell of a sheet", "Write CSV or Parquet.")
# Excel keeps 15 digits, and its calendar is wrong before March 1900.
_LARGEST_EXACT, _FIRST_YEAR = 10**15, 1901


@dataclass(frozen=True)
class Sheet:
    name: str
    header: Sequence[str]
    rows: Iterable[Sequence[object]]
    height: int


def require_writer() -> None:
    if not find_spec("xlsxwriter"):
        raise UsageError(
            "A workbook needs the extra 'xlsx'. In a clone of polconf, run: pip install \".[xlsx]\""
        )


def workbook(sheets: Sequence[Sheet]) -> bytes:
    require_writer()
    import xlsxwriter

    for sheet in sheets:
        SHEET_ROWS.require(sheet.height)
        SHEET_COLUMNS.require(len(sheet.header))
    book = xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True})
    styles = {
        date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    bold = book.add_format({"bold": True})
    for sheet in sheets:
        cells = book.add_worksheet(sheet.name)
        cells.set_row(0, None, bold)
        cells.freeze_panes(1, 0)
        for column, name in enumerate(sheet.header):
            _write(cells, 0, column, name, styles)
        for line, row in enumerate(sheet.rows, 1):
            for column, value in enumerate(row):
                if value is not None:
                    _write(cells, line, column, value, styles)
        cells.autofit(700)
    book.close()
    return content.getvalue()


def _write(cells: Any, line: int, column: int, value: object, styles: dict[Any, Any]) -> None:
    if isinstance(value, bool):
        cells.write_boolean(line, column, value)
    elif _is_number(value):
        cells.write_number(line, column, value)
    elif _is_moment(value):
        cells.write_datetime(line, column, value, styles[type(value)])
    else:
        CELL_CHARACTERS.require(len(text := str(value)))
        if text.startswith("<r>"):
            # XlsxWriter would paste this into the file as its own markup.
            cells.write_rich_string(line, column, text[0], text[1], text[2:])
        else:
            cells.write_string(line, column, text)


def _is_number(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < _LARGEST_EXACT
    return isinstance(value, float) and math.isfinite(value)


def _is_moment(value: object) -> bool:
    """A sheet has no time zones."""
    zoned = isinstance(value, datetime) and value.tzinfo is not None
    return isinstance(value, date) and value.year >= _FIRST_YEAR and not zoned
