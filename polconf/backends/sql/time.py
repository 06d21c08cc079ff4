"""Windows of time, in SQL. Nothing here depends on a session's time zone or first day of the week.

A moment becomes a timestamp with no zone that holds UTC, and from that the wall clock of the zone.
"""

from __future__ import annotations

from dataclasses import dataclass

from polconf.backends.sql.dialect import Dialect


@dataclass(frozen=True)
class _Clock:
    instant: str
    """UTC from a timestamp with a zone."""
    unknown: str
    """UTC from a date or from either kind of timestamp."""
    is_date: str
    local: str
    hour: str
    """UTC, less the time since the local hour began."""
    later: tuple[str, str, str]
    """A date some days later, a date some months later, and a time some minutes after either."""
    date: str = "CAST({0} AS DATE)"
    first_day: str = "CAST(DATE_TRUNC('{unit}', {0}) AS DATE)"
    monday: str | None = None
    naive: str = "{0}"


_LESS_MINUTES = "({utc} - ({local} - DATE_TRUNC('hour', {local})))"
# epoch() alone takes every type, and a cast would round nanoseconds up across midnight.
_DUCKDB_UTC = "make_timestamp(CAST(floor(epoch({0})) AS BIGINT) * 1000000)"
_SPARK_UTC = (
    "(TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, unix_seconds(CAST({0} AS TIMESTAMP))))"
)
_CLICKHOUSE_UTC = "toDateTime64({0}, 0, 'UTC')"
_TRINO_UTC = "CAST(at_timezone({0}, 'UTC') AS TIMESTAMP(9))"

_CLOCKS = {
    "duckdb": _Clock(
        later=(
            "({0} + CAST({1} AS INTEGER))",
            "CAST({0} + to_months(CAST({1} AS INTEGER)) AS DATE)",
            "(CAST({0} AS TIMESTAMP) + to_minutes({1}))",
        ),
        instant=_DUCKDB_UTC,
        naive=_DUCKDB_UTC,
        unknown=_DUCKDB_UTC,
        is_date="typeof({0}) = 'DATE'",
        local="timezone({zone}, timezone('UTC', {0}))",
        hour=_LESS_MINUTES,
    ),
    "postgres": _Clock(
        later=(
            "({0} + CAST({1} AS INTEGER))",
            "CAST({0} + {1} * INTERVAL '1 month' AS DATE)",
            "(CAST({0} AS TIMESTAMP) + {1} * INTERVAL '1 minute')",
        ),
        instant="({0} AT TIME ZONE 'UTC')",
        unknown="(to_timestamp(FLOOR(EXTRACT(EPOCH FROM {0}))) AT TIME ZONE 'UTC')",
        is_date="pg_typeof({0}) = 'date'::regtype",
        local="({0} AT TIME ZONE 'UTC' AT TIME ZONE {zone})",
        hour=_LESS_MINUTES,
        # A date alone would be read in the session's zone.
        first_day="CAST(DATE_TRUNC('{unit}', CAST({0} AS TIMESTAMP)) AS DATE)",
    ),
    "spark": _Clock(
        later=(
            "date_add({0}, CAST({1} AS INT))",
            "add_months({0}, CAST({1} AS INT))",
            "(CAST({0} AS TIMESTAMP_NTZ) + make_dt_interval(0, 0, CAST({1} AS INT), 0))",
        ),
        instant=_SPARK_UTC,
        unknown=f"CASE typeof({{0}}) WHEN 'timestamp' THEN {_SPARK_UTC} "
        "ELSE CAST({0} AS TIMESTAMP_NTZ) END",
        is_date="typeof({0}) = 'date'",
        local="convert_timezone('UTC', {zone}, {0})",
        hour="({utc} - make_dt_interval(0, 0, minute({local}), EXTRACT(SECOND FROM {local})))",
        first_day="trunc({0}, '{unit}')",
    ),
    "clickhouse": _Clock(
        later=(
            "addDays({0}, {1})",
            "addMonths({0}, {1})",
            "addMinutes(toDateTime64({0}, 0, 'UTC'), {1})",
        ),
        instant=_CLICKHOUSE_UTC,
        naive=_CLICKHOUSE_UTC,
        unknown=_CLICKHOUSE_UTC,
        is_date="toTypeName({0}) NOT LIKE '%DateTime%'",
        local="toTimeZone({0}, {zone})",
        hour="subtractSeconds({utc}, toMinute({local}) * 60 + toSecond({local}))",
        date="toDate32({0})",
        first_day="DATE_TRUNC('{unit}', {0})",
    ),
    "bigquery": _Clock(
        later=(
            "DATE_ADD({0}, INTERVAL {1} DAY)",
            "DATE_ADD({0}, INTERVAL {1} MONTH)",
            "DATETIME_ADD(CAST({0} AS DATETIME), INTERVAL {1} MINUTE)",
        ),
        instant="DATETIME({0}, 'UTC')",
        unknown="CASE TYPEOF({0}) WHEN 'TIMESTAMP' THEN DATETIME(CAST({0} AS TIMESTAMP), 'UTC') "
        "ELSE CAST({0} AS DATETIME) END",
        is_date="TYPEOF({0}) = 'DATE'",
        local="DATETIME(TIMESTAMP({0}, 'UTC'), {zone})",
        hour="DATETIME_SUB({utc}, INTERVAL "
        "DATETIME_DIFF({local}, DATETIME_TRUNC({local}, HOUR), MICROSECOND) MICROSECOND)",
        first_day="DATE_TRUNC({0}, {unit})",
        monday="DATE_TRUNC({0}, ISOWEEK)",
    ),
    "snowflake": _Clock(
        later=(
            "DATEADD(DAY, {1}, {0})",
            "DATEADD(MONTH, {1}, {0})",
            "DATEADD(MINUTE, {1}, CAST({0} AS TIMESTAMP_NTZ))",
        ),
        instant="CAST(CONVERT_TIMEZONE('UTC', {0}) AS TIMESTAMP_NTZ)",
        unknown="TO_TIMESTAMP_NTZ(DATE_PART(EPOCH_SECOND, {0}))",
        is_date="IS_DATE(TO_VARIANT({0}))",
        local="CONVERT_TIMEZONE('UTC', {zone}, {0})",
        hour="DATEADD(NANOSECOND, "
        "DATEDIFF(NANOSECOND, {local}, DATE_TRUNC('hour', {local})), {utc})",
        monday="DATEADD(DAY, 1 - DAYOFWEEKISO({0}), {0})",
    ),
    "trino": _Clock(
        later=(
            "date_add('day', {1}, {0})",
            "date_add('month', {1}, {0})",
            "date_add('minute', {1}, CAST({0} AS TIMESTAMP(9)))",
        ),
        instant=_TRINO_UTC,
        unknown=f"CASE WHEN typeof({{0}}) LIKE '%with time zone' THEN {_TRINO_UTC} "
        "ELSE CAST({0} AS TIMESTAMP(9)) END",
        is_date="typeof({0}) = 'date'",
        local="CAST(at_timezone(with_timezone({0}, 'UTC'), {zone}) AS TIMESTAMP(9))",
        hour="date_add('second', -60 * minute({local}) - second({local}), "
        "date_trunc('second', {utc}))",
    ),
}


def window_start(dialect: Dialect, moment: str, unit: str, zone: str, kind: str) -> str:
    """The local date on which the window starts or, for an hour, the time in UTC."""
    clock = _CLOCKS[dialect.name]
    if kind == "date":
        return _first_day(clock, moment, unit)
    utc = getattr(clock, kind).format(moment)
    local = utc if zone == "UTC" else clock.local.format(utc, zone=dialect.text(zone))
    if unit == "hour":
        return clock.hour.format(utc=utc, local=local)
    day = clock.date.format(local)
    if kind == "unknown" and local != utc:
        day = (
            f"CASE WHEN {clock.is_date.format(moment)} THEN {clock.date.format(utc)} ELSE {day} END"
        )
    return _first_day(clock, day, unit)


def later(dialect: Dialect, start: str, amount: str, unit: str) -> str:
    template = _CLOCKS[dialect.name].later[("day", "month", "minute").index(unit)]
    return template.format(start, amount)


def _first_day(clock: _Clock, day: str, unit: str) -> str:
    if unit == "day":
        return day
    return (clock.monday if unit == "week" and clock.monday else clock.first_day).format(
        day, unit=unit
    )
