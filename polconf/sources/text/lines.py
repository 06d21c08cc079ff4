"""Finds out whether Polars can read a CSV file.

It is three times as fast as DuckDB. But it pads a short line, cuts a long one, and loses the rows
between two stray quotes, all without a word.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polconf.sources.contents import File

_BLOCK = 2**20
Rows = Sequence[Sequence[str]]


class Lines(NamedTuple):
    rows: int
    is_bare: bool
    """No value has spaces or quotes."""


def even_lines(file: File, skip: int, separator: str, not_data: Rows) -> Lines | None:
    """None unless each line is UTF-8, has as many fields as the rows `not_data`, and is none."""
    with Path(file.path).open("rb") as stream:
        above = b"".join(stream.readline(_BLOCK) for _ in range(skip))
    if not _is_utf8(above.removeprefix(b"\xef\xbb\xbf")) or b"\r" in above.replace(b"\r\n", b""):
        return None
    count = partial(_count, file.path, separator.encode(), not_data)
    starts = range(len(above), file.size, _BLOCK)
    if len(starts) > 1:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            blocks = [*pool.map(count, starts)]
    else:
        blocks = [*map(count, starts)]
    even = [block for block in blocks if block is not None]
    if not blocks or len(even) < len(blocks):
        return None
    return Lines(sum(block.rows for block in even), all(block.is_bare for block in even))


def _is_utf8(data: bytes) -> bool:
    text = "" if data.isascii() else data.decode(errors="replace")
    return not (b"\0" in data or "\ufffd" in text or "\ufeff" in text)


def _count(path: str, separator: bytes, not_data: Rows, start: int) -> Lines | None:
    """Of the lines that start within a block."""
    with Path(path).open("rb") as stream:
        first, last = (
            edge and stream.seek(edge - 1) + len(stream.readline(2 * _BLOCK))
            for edge in (start, start + _BLOCK)
        )
        stream.seek(first)
        if not (data := stream.read(last - first)):
            return Lines(0, True)
    data = data if data.endswith(b"\n") else data + b"\n"
    text, width = np.frombuffer(data, np.uint8), len(not_data[0])
    # As signed bytes, all that is not ASCII is below the space and the quote, like a line end.
    is_special = text.view(np.int8) <= ord('"')
    ends = np.flatnonzero(text == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)

    def by_line(character: bytes) -> Any:
        """Modulo 256, since bytes are summed fastest."""
        found = (text == ord(character)).view(np.uint8)
        return np.add.reduceat(found, starts, dtype=np.uint8)

    lengths, returns = ends - starts, text[ends - 1] == ord("\r")
    if (by_line(separator) != (width - 1) % 256).any() or (
        lengths.max() > 255 and np.count_nonzero(text == ord(separator)) != (width - 1) * len(ends)
    ):
        return None
    layout = len(ends) * (width if separator <= b'"' else 1) + np.count_nonzero(returns)
    lengths = lengths.astype(np.uint8) - returns
    if not (is_bare := np.count_nonzero(is_special) == layout):
        quotes, spaces = by_line(b'"'), by_line(b" ") * (separator != b" ")
        is_padded = quotes.any() and spaces.any() and (separator + b' "' in data or b'" ' in data)
        if (
            is_padded
            or (quotes % 2).any()
            or (by_line(b"\r") != returns).any()
            or not _is_utf8(data)
        ):
            return None
        lengths -= quotes + spaces
    for row in not_data:
        # Only a line of the right length and first letter is compared.
        cells = sorted(cell.replace(" ", "").encode() for cell in row)
        if len(found := starts[lengths == len(separator.join(cells)) % 256]):
            letters = [cell[0] | 32 for cell in cells if cell] + [ord(" "), separator[0] | 32]
            found = found[np.isin(text[found + (text[found] == ord('"'))] | 32, letters)]
        for line in {data[one : data.index(b"\n", one)] for one in found.tolist()}:
            if sorted(c.translate(None, b'"\r ') for c in line.lower().split(separator)) == cells:
                return None
    return Lines(len(ends), bool(is_bare))
