"""Shows a result as a table that fits the terminal. Users' text stays text."""

from __future__ import annotations

import io
import math
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby

import polars as pl
from rich.cells import cell_len

from polconf.charts.text import number
from polconf.errors import Limit
from polconf.outputs import printable
from polconf.progress import SHOWN, Progress

MOST_ROWS_SHOWN = 200
TEXT_CELLS = Limit(200_000, "cells in a table of text", "Write CSV or Parquet.")
QUIET_SECONDS = 0.5
_NARROWEST_KEY, _NARROWEST_TEXT, _WIDEST_TEXT = 8, 20, 40
# Passed back as an option, a rounded threshold would give other counts.
_EXACT_COLUMNS = ("threshold", "other_threshold")
# Such a column stays beside the one that it qualifies.
_COMPANION = re.compile(r"_(low|high|baseline|change)$")


def _key_cell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return _cell(value)
    # Bare, these would look like another key.
    unclear = isinstance(value, str) and (value in ("", "null") or value != value.strip())
    return printable(repr(value) if unclear else str(value))


def _cell(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and math.isfinite(value):
        return number(value)
    return printable(str(value))


@dataclass(frozen=True)
class _Column:
    name: str
    cells: list[str]
    numeric: bool
    width: int
    """The room that it asks for. Longer text wraps."""

    @classmethod
    def of(cls, values: pl.Series, *, key: bool) -> _Column:
        name, numeric = printable(values.name), values.dtype.is_numeric()
        cells = [*map(_key_cell if key or name in _EXACT_COLUMNS else _cell, values)]
        width = max(map(cell_len, [name, *cells]))
        most = _WIDEST_TEXT if key or numeric else _NARROWEST_TEXT
        return cls(name, cells, numeric, min(width, most))


def render(
    frame: pl.DataFrame, key_count: int, width: int | None = None, *, whole: bool = False
) -> str:
    """A table that is too wide goes on in further blocks, each with the keys."""
    room = width or shutil.get_terminal_size().columns
    shown = frame if whole else frame.head(MOST_ROWS_SHOWN)
    if whole:
        TEXT_CELLS.require(shown.height * shown.width)
    columns = [_Column.of(values, key=index < key_count) for index, values in enumerate(shown)]
    keys, values = columns[:key_count], columns[key_count:]
    parts = [_table(block, room) for block in _blocks(keys, values, room)]
    if shown.height < frame.height:
        parts.append(f"{frame.height - shown.height:,} more rows: add --format csv for all.\n")
    return "\n".join(parts)


def _span(columns: Sequence[_Column]) -> int:
    return sum(column.width + 1 for column in columns) - 1


def _blocks(keys: list[_Column], values: list[_Column], room: int) -> Iterator[list[_Column]]:
    block = list(keys)
    for _, found in groupby(values, lambda column: _COMPANION.sub("", column.name)):
        family = list(found)
        for part in [family] if _span([*keys, *family]) <= room else ([c] for c in family):
            if len(block) > len(keys) and _span([*block, *part]) > room:
                yield block
                block = list(keys)
            block += part
    yield block


def _table(columns: Sequence[_Column], room: int) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for column in columns:
        # As `Text`, nothing is read as markup. Folded, nothing is cut short.
        table.add_column(
            Text(column.name),
            justify="right" if column.numeric else "left",
            overflow="fold",
            width=column.width if column.numeric else None,
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    # With less room than this, Rich would drop whole columns.
    least = sum(1 + (c.width if c.numeric else min(c.width, _NARROWEST_KEY)) for c in columns) - 1
    written = io.StringIO()
    plain = {"color_system": None, "force_terminal": False, "legacy_windows": False}
    Console(file=written, width=max(room, least), **plain).print(table)  # type: ignore[arg-type]
    return "".join(f"{line.rstrip()}\n" for line in written.getvalue().splitlines())


@contextmanager
def progress(doing: str = "Evaluating") -> Iterator[None]:
    """How far the work has come, on standard error, if that is a terminal and the work is long."""
    if not sys.stderr.isatty():
        yield
        return

    def spin() -> None:
        from rich import progress as live
        from rich.console import Console

        text = live.TextColumn("{task.fields[shown]}")
        columns = (live.SpinnerColumn(), doing, live.TimeElapsedColumn(), text)
        console = Console(stderr=True)
        spinner = live.Progress(*columns, console=console, transient=True, redirect_stdout=False)
        spinner.add_task(doing, total=None, shown=shown)
        running.enter_context(spinner)

    with ExitStack() as running:
        running.callback(SHOWN.reset, SHOWN.set(shown := Progress()))
        (timer := threading.Timer(QUIET_SECONDS, spin)).start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
