"""Segments made of time."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from polconf.errors import UsageError, listing, option
from polconf.ir.plan import Output
from polconf.ir.terms import Term
from polconf.tasks.segments import Key

UNITS = {"1h": "hour", "1d": "day", "1w": "week", "1mo": "month", "1q": "quarter", "1y": "year"}
_SHORTEST = {
    every: timedelta(days) for every, days in zip(UNITS, (1 / 24, 1, 7, 28, 90, 365), strict=True)
}


@dataclass(frozen=True)
class Window(Key):
    """See `polconf.window`."""

    every: str
    time_zone: str = "UTC"
    stored_in_utc: bool = False

    def __post_init__(self) -> None:
        if self.every not in UNITS:
            raise UsageError(f"A window is one of {listing(list(UNITS))}, not {self.every!r}.")
        if self.time_zone != "UTC" and not _is_zone(self.time_zone):
            raise UsageError(
                f"There is no time zone {self.time_zone!r}. Name one like 'Europe/Berlin'."
            )

    def group(self, raw: Term, dtype: pl.DataType | None) -> Term:
        if dtype == pl.Null:
            return raw.cast("text")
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
        """The starts of all windows from the first of these to the last, empty ones included."""
        known = starts.drop_nulls().unique().sort()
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


def _is_zone(name: object) -> bool:
    """Offsets and abbreviations are out: engines disagree on what `+02:00` and `CET` mean."""
    if not isinstance(name, str) or "/" not in name:
        return False
    try:
        pl.Series(dtype=pl.Datetime).dt.convert_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return True
