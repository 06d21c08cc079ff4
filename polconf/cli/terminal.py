"""Shows a result as a table that fits the terminal. Users' text stays text."""

from __future__ import annotations

import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby, zip_longest

import polars as pl
from rich.cells import cell_len, chop_cells

from polconf.outputs import printable
from polconf.progress import SHOWN, Progress

MOST_ROWS_SHOWN = 200
QUIET_SECONDS = 0.5
_NARROWEST_KEY, _NARROWEST_TEXT, _WIDEST_TEXT = 8, 20, 40
# Passed back as an option, a rounded threshold would give other counts.
_EXACT_COLUMNS = ("threshold",)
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
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 0.0005 or abs(value) >= 1e12 else f"{value:,.3f}"
    return printable(str(value))


@dataclass
class _Column:
    name: str
    cells: list[str]
    numeric: bool
    width: int

    @classmethod
    def of(cls, values: pl.Series, *, key: bool) -> _Column:
        name = printable(values.name)
        cells = [*map(_key_cell if key or name in _EXACT_COLUMNS else _cell, values)]
        width = max(map(cell_len, [name, *cells]))
        return cls(name, cells, values.dtype.is_numeric(), width)

    def lines(self, text: str) -> list[str]:
        parts = [text]
        if cell_len(text) > self.width:
            wrapped = textwrap.wrap(text, self.width)
            parts = [part for line in wrapped for part in chop_cells(line, self.width)]
        gaps = (" " * (self.width - cell_len(part)) for part in parts)
        return [g + p if self.numeric else p + g for p, g in zip(parts, gaps, strict=True)]


def render(
    frame: pl.DataFrame, key_count: int, width: int | None = None, *, whole: bool = False
) -> str:
    """A table too wide takes its first key for headings, or else goes on in further blocks."""
    room = width or shutil.get_terminal_size().columns
    shown = frame if whole else frame.head(MOST_ROWS_SHOWN)
    columns = [_Column.of(values, key=index < key_count) for index, values in enumerate(shown)]
    keys, values, rows = columns[:key_count], columns[key_count:], range(shown.height)
    if _span(columns) > room:
        for column in columns:
            column.width = min(column.width, _WIDEST_TEXT)
    texts = [column for column in values if not column.numeric]
    if _span(columns) - room <= sum(max(text.width - _NARROWEST_TEXT, 0) for text in texts):
        _narrow(texts, _span(columns) - room, _NARROWEST_TEXT)

    if len(keys) > 1 and rows and _span(columns[1:]) <= room < _span(columns):
        first = keys[0]
        heading = _Column(first.name, [], numeric=False, width=room)
        parts = [
            _join([heading], [f"{first.name}: {value}"]) + _table(columns[1:], run)
            for value, run in groupby(rows, first.cells.__getitem__)
        ]
    else:
        widest = max((column.width for column in values), default=0)
        named = [key for key in keys if not key.numeric]
        _narrow(named, _span(keys) + 1 + widest - room, _NARROWEST_KEY)
        parts = [_table(block, rows) for block in _blocks(keys, values, room)]
    if shown.height < frame.height:
        parts.append(f"{frame.height - shown.height:,} more rows: add --format csv for all.\n")
    return "\n".join(parts)


def _span(columns: Sequence[_Column]) -> int:
    return sum(column.width + 1 for column in columns) - 1


def _narrow(columns: Sequence[_Column], by: int, narrowest: int) -> None:
    """Wraps the widest of these columns."""
    for _ in range(by if columns else 0):
        widest = max(columns, key=lambda column: column.width)
        widest.width -= widest.width > narrowest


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


def _table(columns: Sequence[_Column], rows: Iterable[int]) -> str:
    # Rich's own tables cut cells short to fit, and take a millisecond for each row.
    body = (_join(columns, [column.cells[row] for column in columns]) for row in rows)
    return _join(columns, [column.name for column in columns]) + "".join(body)


def _join(columns: Sequence[_Column], texts: Sequence[str]) -> str:
    lines = zip_longest(*(column.lines(text) for column, text in zip(columns, texts, strict=True)))
    return "".join(
        " ".join(part or " " * c.width for c, part in zip(columns, line, strict=True)).rstrip()
        + "\n"
        for line in lines
    )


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
