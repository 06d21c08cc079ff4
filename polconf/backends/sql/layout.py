"""Lays SQL out in lines of at most `WIDTH` characters. Only a longer name or label passes that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from polconf.backends.sql.dialect import Dialect

WIDTH = 100
# What it costs to start a line with a word, beside 10 for each bracket or CASE that is open there.
_COSTS = {"WHEN": -8, "ELSE": -8, "THEN": -4, "OR": 1, "AND": 2, "+": 3, "-": 3, "/": 4, "*": 4}
_COSTS |= {"OVER": 4, "ORDER": 0, "ROWS": 0, "RANGE": 0, "ON": 0, "AS": 25, "END": 15}
_AFTER_COMMA, _ANYWHERE = 1, 30


class Verbatim(str):
    """A line that holds a user's own SQL."""


def indented(lines: Iterable[str]) -> list[str]:
    return [type(line)(f"  {line}") for line in lines]


def filled(head: str, items: Sequence[str], separator: str = ",") -> list[str]:
    """Short items share a line. There is room left to indent each line once."""
    lines = [head]
    for index, item in enumerate(items, 1):
        item += separator if index < len(items) else ""
        if len(lines[-1]) + len(item) + 3 <= WIDTH:
            lines[-1] += f" {item}"
        else:
            lines.append(f"  {item}")
    return lines


def wrapped(lines: Iterable[str], dialect: Dialect) -> Iterator[str]:
    for line in lines:
        if len(line) <= WIDTH or isinstance(line, Verbatim):
            yield line
        else:
            yield from _broken(line, dialect)


@cache
def _words(quote: str, backslash_in_names: bool, backslash_in_text: bool) -> re.Pattern[str]:
    def quoted(mark: str, backslash: bool) -> str:
        return rf"{mark}(?:[^{mark}\\]|\\.)*{mark}" if backslash else f"{mark}[^{mark}]*{mark}"

    names, text = quoted(quote, backslash_in_names), quoted("'", backslash_in_text)
    return re.compile(rf"{names}|{text}|\w+|.", re.DOTALL)


def _breaks(line: str, dialect: Dialect) -> Iterator[tuple[int, int]]:
    """Each space outside quotes, with the cost of ending a line there."""
    pattern = _words(dialect.quote, "\\" in dialect.name_escapes, "\\" in dialect.text_escapes)
    depth, space, last = 0, None, ""
    for match in pattern.finditer(line):
        word = match[0]
        if word == " ":
            space = match.start() if last else None
            continue
        if space is not None:
            yield space, 10 * depth + _COSTS.get(word, _AFTER_COMMA if last == "," else _ANYWHERE)
        depth += (word in ("(", "[", "CASE")) - (word in (")", "]", "END"))
        space, last = None, word


def _broken(line: str, dialect: Dialect) -> Iterator[str]:
    margin = " " * min(len(line) - len(line.lstrip()) + 2, WIDTH // 4)
    breaks = list(_breaks(line, dialect))
    start, first, prefix = 0, 0, ""
    while len(prefix) + len(line) - start > WIDTH and first < len(breaks):
        end, last = start + WIDTH - len(prefix), first + 1
        while last < len(breaks) and breaks[last][0] <= end:
            last += 1
        # Ten characters left empty cost as much as two points.
        best = min(range(first, last), key=lambda i: breaks[i][1] + (end - breaks[i][0]) / 5)
        yield prefix + line[start : breaks[best][0]]
        start, first, prefix = breaks[best][0] + 1, best + 1, margin
    yield prefix + line[start:]
