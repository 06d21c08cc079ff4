"""Windows of time, on Polars."""

from __future__ import annotations

import polars as pl

_EVERY = {"week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


def window_start(moment: pl.Expr, unit: str, zone: str, kind: str) -> pl.Expr:
    """The local date on which the window starts or, for an hour, the UTC time with no zone.

    Windows are cut on the wall clock, where no midnight is skipped or repeated.
    """
    utc = local = moment
    if kind != "date":
        utc = local = moment.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if zone != "UTC":
            local = moment.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    if unit == "hour":
        return (utc - (local - local.dt.truncate("1h"))).dt.cast_time_unit("us")
    return local.dt.date() if unit == "day" else local.dt.date().dt.truncate(_EVERY[unit])


def later(start: pl.Expr, amount: pl.Expr, unit: str) -> pl.Expr:
    """A date some days or months later, or a time with no zone some minutes later."""
    if unit == "minute":
        return start.cast(pl.Datetime("us")) + pl.duration(minutes=amount)
    if unit == "day":
        return (start.cast(pl.Int32) + amount.cast(pl.Int32)).cast(pl.Date)
    return start.dt.offset_by(pl.format("{}mo", amount))
