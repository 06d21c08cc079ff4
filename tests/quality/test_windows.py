from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import polars as pl
import pytest

import polconf as pcf
from polconf import window


def table(times):
    return pl.DataFrame({"t": times}).with_columns(y=1, p=1)


def sizes(times, key, engine="polars"):
    return pcf.binary(table(times), truth="y", pred="p", engine=engine).sizes(by=key).collect()


def start(moment, every, zone):
    local = moment.astimezone(ZoneInfo(zone))
    day = local.date()
    return {
        "1h": moment - timedelta(minutes=local.minute, seconds=local.second),
        "1d": day,
        "1w": day - timedelta(day.weekday()),
        "1mo": day.replace(day=1),
        "1q": date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
        "1y": date(day.year, 1, 1),
    }[every]


def expected(times, every, zone):
    starts = pl.Series("t", [start(moment, every, zone) for moment in times])
    return starts.value_counts().sort("t").rows()


def found(rows):
    is_hour = rows["t"].dtype != pl.Date
    key = pl.col("t").dt.replace_time_zone("UTC") if is_hour else pl.col("t")
    if is_hour and rows["t"].dtype.time_zone:
        key = pl.col("t").dt.convert_time_zone("UTC")
    return rows.select(key, "n").rows()


def around(*days, step=timedelta(minutes=20)):
    first = (datetime(*day, tzinfo=UTC) - timedelta(1) for day in days)
    return [moment + step * index for moment in first for index in range(timedelta(3) // step)]


@pytest.mark.parametrize("every", ["1h", "1d", "1w", "1mo", "1q", "1y"])
def test_edges_across_daylight_saving(run, every):
    times = around((2023, 3, 12), (2023, 11, 5), (2024, 1, 1), step=timedelta(hours=1))
    key = window("t", every, "America/New_York")
    rows = run.binary(table(times), truth="y", pred="p").sizes(by=key)
    assert found(rows) == expected(times, every, "America/New_York")


@pytest.mark.parametrize("every", ["1h", "1d", "1w"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Sao_Paulo", (2018, 11, 4)),  # no midnight
        ("America/Havana", (2023, 11, 5)),  # two midnights
        ("Asia/Kathmandu", (2024, 1, 1)),
        ("Australia/Lord_Howe", (2023, 10, 1)),  # a shift of half an hour
        ("UTC", (1969, 12, 31)),
    ],
)
def test_awkward_zones(engine, zone, day, every):
    times = around(day)
    stored = pl.Series(times).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    assert found(sizes(stored, window("t", every, zone), engine)) == expected(times, every, zone)


def test_dates_and_times_without_a_zone(run):
    times = [datetime(2026, 1, 4, 23, 30), datetime(2026, 1, 5), None]
    evaluation = run.binary(table(times).with_columns(d=pl.col("t").dt.date()), truth="y", pred="p")
    weeks = [(date(2025, 12, 29), 1, 0), (date(2026, 1, 5), 1, 0), (None, 1, 0)]
    assert evaluation.sizes(by=window("t", "1w"))[:, :3].rows() == weeks
    assert evaluation.sizes(by=window("d", "1w", "Asia/Tokyo"))[:, :3].rows() == weeks
    moved = evaluation.sizes(by=window("t", "1w", "Asia/Tokyo", stored_in_utc=True))
    assert moved[:, :3].rows() == [(date(2026, 1, 5), 2, 0), (None, 1, 0)]


def test_the_zone_of_the_connection_does_not_matter():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Pacific/Auckland'")
        rows = connection.sql("SELECT TIMESTAMPTZ '2026-01-04 23:30:00+00' AS t, 1 AS y, 1 AS p")
        query = pcf.binary(rows, truth="y", pred="p").sizes(by=window("t", "1d"))
        assert query.collect()["t"].item() == date(2026, 1, 4)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
def test_empty_hours_are_those_that_rows_would_have_made(zone):
    key, times = window("t", "1h", zone), around((2023, 11, 5))
    every = sizes(times, key)["t"]
    assert key.between(every.gather([0, 3, -1]), 1000).equals(every, check_dtypes=True)


@pytest.mark.parametrize(
    ("times", "arguments", "message"),
    [
        ([date(2026, 1, 1)], ("2w",), "'1h', '1d'"),
        ([date(2026, 1, 1)], ("1h",), "holds dates"),
        ([date(2026, 1, 1)], ("1d", "Mars/Olympus"), "no time zone"),
        ([date(2026, 1, 1)], ("1d", "+02:00"), "no time zone"),
        (["2026-01-01"], ("1d",), "needs dates or times"),
        ([datetime(2026, 1, 1)], ("1d", "Europe/Berlin"), "stored_in_utc"),
    ],
)
def test_mistakes(times, arguments, message):
    with pytest.raises(pcf.UsageError, match=message):
        sizes(times, window("t", *arguments))


@pytest.mark.parametrize(
    ("stored", "options", "shown"),
    [
        (None, {}, None),
        (UTC, {}, "UTC"),
        (None, {"time_zone": "Europe/Berlin", "stored_in_utc": True}, "Europe/Berlin"),
    ],
)
def test_hours_have_a_zone_if_the_times_or_the_window_do(engine, stored, options, shown):
    data = pl.DataFrame({"y": [1], "t": [datetime(2024, 1, 1, 9, 30, tzinfo=stored)]})
    ev = pcf.binary(data, truth="y", pred="y", engine=engine)
    starts = ev.sizes(by=pcf.window("t", "1h", **options)).collect()["t"]
    assert starts.dtype == pl.Datetime("us", shown)
