"""Reads dates and times from text, where only one reading fits the whole column."""

from __future__ import annotations

import re
from itertools import product

import polars as pl

from polconf.errors import UsageError, first_line

# Years have four digits: 1.2.10 is as likely a version, and 01/02/03 could be anything.
_LOOKS_LIKE_A_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{4}\b")
_DAYS = (
    *(mark.join(order) for mark in "-/." for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_ZONED_CLOCKS = (" %H:%M:%S%.f%#z", " %H:%M%#z")


def as_times(text: pl.Series, spelling: str | None) -> pl.Series | None:
    """None unless every value is a date, and all spellings that fit agree on which."""
    if spelling is not None:
        try:
            times = _read(text, spelling)
        except pl.exceptions.PolarsError as error:
            raise UsageError(f"date_format={spelling!r} is unusable: {first_line(error)}") from None
        if times.null_count() == text.null_count():
            return times
    if not _LOOKS_LIKE_A_DATE.match(text.drop_nulls()[0]):
        return None
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC)$", "+00")
    # Each shape that the values take, such as 0-0-0 0:0, needs a spelling of its own.
    shapes = text.str.replace_all(r"\w+", "0")
    samples = text.filter(shapes.is_first_distinct()).drop_nulls()
    readings = [
        reading
        for day, clocks in product(_DAYS, (_CLOCKS, _ZONED_CLOCKS))
        if (reading := _read_any(text, samples, [day + clock for clock in clocks])) is not None
    ]
    return readings[0] if readings and all(map(readings[0].equals, readings)) else None


def _read_any(text: pl.Series, samples: pl.Series, spellings: list[str]) -> pl.Series | None:
    used = [one for one in spellings if _read(samples, one).null_count() < len(samples)]
    if not used:
        return None
    times = pl.select(pl.coalesce(_read(text, one) for one in used)).to_series()
    return times if times.null_count() == text.null_count() else None


def _read(text: pl.Series, spelling: str) -> pl.Series:
    if re.search(r"%[HITRs+c]", spelling):
        return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return text.str.to_date(spelling, strict=False, cache=False)
