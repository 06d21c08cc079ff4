"""Segments made of time."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

import polars as pl

from polconf.errors import Limit, UsageError, listing, option
from polconf.ir.plan import Output
from polconf.ir.terms import TRUE, Term, lit, when
from polconf.tasks.segments import Key

UNITS = {"1h": "hour", "1d": "day", "1w": "week", "1mo": "month", "1q": "quarter", "1y": "year"}
PERIOD_STEPS = Limit(1_000, "steps in a rolling window's period", "Use longer steps.")
_SHORTEST = {
    every: timedelta(days) for every, days in zip(UNITS, (1 / 24, 1, 7, 28, 90, 365), strict=True)
}
_SPAN = re.compile(r"(\d{1,5})(h|d|w|mo|q|y)", re.ASCII)
_HOURS, _MONTHS = {"h": 1, "d": 24, "w": 168}, {"mo": 1, "q": 3, "y": 12}
# What the term `later` counts in, and how many of those make a step.
_STEPS = {"1h": ("minute", 60), "1d": ("day", 1), "1w": ("day", 7)} | {
    f"1{unit}": ("month", months) for unit, months in _MONTHS.items()
}
_EPOCH = datetime(1970, 1, 1)

Moment: TypeAlias = str | date | datetime


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Window(Key):
    """See `polconf.window`. A step's `start` is a date or, for hours, a UTC time with no zone."""

    every: str
    time_zone: str = "UTC"
    stored_in_utc: bool = False
    period: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    mature_after: str | None = None

    def __post_init__(self) -> None:
        if self.every not in UNITS:
            raise UsageError(f"A window is one of {listing(list(UNITS))}, not {self.every!r}.")
        if self.time_zone != "UTC" and not _is_zone(self.time_zone):
            raise UsageError(
                f"There is no time zone {self.time_zone!r}. Name one like 'Europe/Berlin'."
            )
        PERIOD_STEPS.require(self.copies)
        if self.mature_after is not None:
            self._ago("mature_after", self.mature_after)
        first, last = self._first, self._last
        if first is not None and last is not None and first > last:
            raise UsageError(
                f"{option('since', str(self.since))} lies after {option('until', str(self.until))}."
                " Swap them."
            )

    # Which windows there are.

    @property
    def copies(self) -> int:
        if self.period is None:
            return 1
        (amount, unit), step = _span("period", self.period), self.every[1:]
        for sizes in (_HOURS, _MONTHS):
            if {unit, step} <= {*sizes} and amount and amount * sizes[unit] % sizes[step] == 0:
                return amount * sizes[unit] // sizes[step]
        raise UsageError(
            f"{option('period', self.period)} is no whole number of steps of {self.every}. "
            f"Write it like '4{step}'."
        )

    def _ago(self, name: str, span: object) -> datetime:
        amount, unit = _span(name, span)
        if amount * _SHORTEST[f"1{unit}"].total_seconds() > 1_000 * _SHORTEST["1y"].total_seconds():
            raise UsageError(f"{option(name, span)} is over 1,000 years. Give a shorter span.")
        moved: datetime = pl.Series([now()]).dt.offset_by(f"-{amount}{unit}").item()
        return moved

    def _moment(self, name: str, given: Moment, time_of_day: time) -> datetime:
        if isinstance(given, str):
            if given == "now" or _SPAN.fullmatch(given):
                return now() if given == "now" else self._ago(name, given)
            with suppress(ValueError):
                given = (date if len(given) <= 10 else datetime).fromisoformat(given)
        if not isinstance(given, date):
            raise UsageError(
                f"{option(name)} takes a date or a time such as '2026-03-01', 'now', or a span "
                f"before now such as '30d', not {given!r}."
            )
        moment = given if isinstance(given, datetime) else datetime.combine(given, time_of_day)
        return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.time_zone))

    def _start_of(self, moment: datetime) -> date:
        local = moment.astimezone(ZoneInfo(self.time_zone))
        if self.every == "1h":
            past = timedelta(0, local.second, local.microsecond, minutes=local.minute)
            return moment.astimezone(UTC).replace(tzinfo=None) - past
        start: date = pl.Series([local.date()]).dt.truncate(self.every).item()
        return start

    @property
    def _first(self) -> date | None:
        if self.since is None:
            return None
        return self._start_of(self._moment("since", self.since, time.min))

    @property
    def _last(self) -> date | None:
        if self.until is None:
            return None
        return self._start_of(self._moment("until", self.until, time.max))

    def _shown(self, start: date, like: pl.DataType) -> pl.Series:
        return pl.Series([start]).cast(like)

    def is_unfinished(self, starts: pl.Series) -> pl.Series:
        """Which of these windows are there only because `until` reaches the present, or past it."""
        if self.until is None:
            return starts.is_null() & False
        return starts >= self._shown(self._start_of(now()), starts.dtype)

    def awaits_labels(self, starts: pl.Series) -> pl.Series:
        """Which of these windows ended less than `mature_after` ago."""
        if self.mature_after is None:
            return starts.is_null() & False
        due = self._start_of(self._ago("mature_after", self.mature_after))
        return starts >= self._shown(due, starts.dtype)

    # Terms.

    def _later(self, start: Term, steps: Term) -> Term:
        unit, size = _STEPS[self.every]
        return Term("later", (start, steps if size == 1 else steps * size), unit)

    def _written(self, start: date, steps_before: int = 0) -> Term:
        if isinstance(start, datetime):
            minutes = (start - _EPOCH) // timedelta(minutes=1) - 60 * steps_before
            return Term("later", (lit(_EPOCH.date()), lit(minutes)), "minute")
        return lit(pl.Series([start]).dt.offset_by(f"-{steps_before}{self.every[1:]}").item())

    def moved(self, group: Term, steps: Term) -> Term:
        later = self._later(group, steps)
        if self.every != "1h" or self.time_zone == "UTC":
            return later
        # A zone's offset can change by half an hour.
        return Term("window_start", (later,), ("hour", self.time_zone, "naive"))

    def wanted(self, group: Term, *, as_input: bool) -> Term:
        first, last, inside = self._first, self._last, TRUE
        if first is not None:
            inside &= group >= self._written(first, self.copies - 1 if as_input else 0)
        if last is not None and as_input:
            inside &= group <= self._written(last)
        return inside if inside == TRUE else group.is_null() | inside

    def group(self, raw: Term, dtype: pl.DataType | None) -> Term:
        if dtype == pl.Null:
            # It reads the column, so that each row keeps its place.
            return when(
                raw.not_null(), self._written(_EPOCH if self.every == "1h" else _EPOCH.date())
            )
        return Term("window_start", (raw,), (UNITS[self.every], self.time_zone, self._kind(dtype)))

    def _kind(self, dtype: pl.DataType | None) -> str:
        if dtype is None:
            return "unknown"
        if dtype == pl.Date and self.every == "1h":
            raise UsageError(f"Column {self.column!r} holds dates. Use windows of a day or more.")
        if dtype == pl.Date:
            return "date"
        if not isinstance(dtype, pl.Datetime):
            raise UsageError(
                f"Column {self.column!r} is {dtype}, and a window needs dates or times. Cast it "
                "or, in a text file, say how it is spelled: "
                f"{option('date_format', '%d/%m/%Y')} (day first)."
            )
        if dtype.time_zone is None and self.time_zone != "UTC" and not self.stored_in_utc:
            raise UsageError(
                f"The times in {self.column!r} have no time zone. If they are UTC, say so with "
                f"{option('stored_in_utc', True)}. If they are local times already, "
                f"drop {option('time_zone')}."
            )
        return "naive" if dtype.time_zone is None else "instant"

    def output(self, group: Term, dtype: pl.DataType | None) -> Output:
        if self.every != "1h":
            return Output(self.column, group, pl.Date())
        zoned = self.time_zone != "UTC" or getattr(dtype, "time_zone", None) is not None
        return Output(self.column, group, pl.Datetime("us", self.time_zone if zoned else None))

    def between(self, starts: pl.Series, most: int) -> pl.Series:
        """All windows from `since` or the first of these to `until` or the last, empty ones too."""
        ends = (self._shown(end, starts.dtype) for end in (self._first, self._last) if end)
        known = pl.concat([starts, *(end.alias(starts.name) for end in ends)])
        known = known.drop_nulls().unique().sort()
        if known.is_empty():
            return known
        if (known[-1] - known[0]) / _SHORTEST[self.every] > most:
            raise UsageError(
                f"{self.column!r} runs from {known[0]} to {known[-1]}, which is too many windows. "
                "Use longer ones, or leave out the rows with stray times."
            )
        if self.every != "1h":
            return pl.date_range(known[0], known[-1], self.every, eager=True).alias(starts.name)
        # From each known start to the next, because a zone's offset can change by half an hour.
        start = pl.first()
        hours = pl.datetime_ranges(start, start.shift(-1).fill_null(start), "1h", closed="left")
        found = known.to_frame().select(hours.explode(empty_as_null=False)).to_series()
        return pl.concat([found, known.tail(1)])


def _span(name: str, text: object) -> tuple[int, str]:
    if not isinstance(text, str) or not (found := _SPAN.fullmatch(text)):
        raise UsageError(
            f"{option(name)} takes a number of h, d, w, mo, q or y, such as '30d', not {text!r}."
        )
    return int(found[1]), found[2]


def _is_zone(name: object) -> bool:
    """Offsets and abbreviations are out: engines disagree on what `+02:00` and `CET` mean."""
    if not isinstance(name, str) or "/" not in name:
        return False
    try:
        pl.Series(dtype=pl.Datetime).dt.convert_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return True
