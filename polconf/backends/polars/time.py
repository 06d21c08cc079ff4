"""Windows of time, on Polars."""

from __future__ import annotations

from functools import partial

import polars as pl

from polconf.backends.duckdb import shared

_DAY = 86_400
_EVERY = {"week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


def window_start(moment: pl.Expr, unit: str, zone: str, kind: str) -> pl.Expr:
    """The local date on which the window starts or, for an hour, the UTC time with no zone.

    Windows are cut on the wall clock, where no midnight is skipped or repeated.
    """
    utc = local = moment
    if kind != "date":
        utc = local = moment.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if zone != "UTC":
            offsets = partial(_offsets, zone)
            seconds = utc.dt.epoch("s").map_batches(offsets, pl.Int64, is_elementwise=True)
            local = utc + pl.duration(seconds=seconds, time_unit="ms")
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


def _offsets(zone: str, seconds: pl.Series) -> pl.Series:
    """The zone's lead on UTC at each time, by DuckDB's database, since Polars has another."""

    def asked(times: pl.Series) -> pl.Series:
        with shared() as connection:
            connection.register("times", times.to_frame("t").to_arrow())
            query = "SELECT epoch(timezone(?, to_timestamp(t)))::BIGINT - t FROM times"
            return pl.Series(connection.sql(query, params=[zone]).to_arrow_table()[0])

    # Only on a day on which the clocks change does each time have to be asked for.
    days = seconds // _DAY
    distinct = days.drop_nulls().unique()
    before, after = asked(distinct * _DAY), asked(distinct * _DAY + _DAY)
    steady = before.set(before != after, None) if len(distinct) else before
    offsets = days.replace_strict(distinct, steady, default=None, return_dtype=pl.Int64)
    changing = (offsets.is_null() & seconds.is_not_null()).arg_true()
    return offsets.scatter(changing, asked(seconds.gather(changing))) if len(changing) else offsets
