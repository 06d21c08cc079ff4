"""Every type, in every role: the same answer on both engines, or an error that names the column."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import polconf as pcf

UNITS = ("s", "ms", "us", "ns")
TIMES = [datetime(2026, 1, 2, 3), datetime(2026, 2, 3, 4)]
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
LISTS = (pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda t: pa.list_(t, 1))
# Each type, with a lower and a higher value.
ARROW = [
    (pa.null(), [None, None]),
    (pa.bool_(), [False, True]),
    *((kind, [0, 1]) for kind in (*INTEGERS, pa.float32(), pa.float64())),
    (pa.uint64(), [2**63, 2**64 - 1]),
    (pa.int64(), [2**53, 2**53 + 1]),
    (pa.float16(), np.array([0, 1], np.float16)),
    (pa.decimal128(38, 0), [Decimal(10**30), Decimal(10**30 + 1)]),
    *(
        (getattr(pa, f"decimal{bits}")(digits, 2), [Decimal("0.25"), Decimal("0.75")])
        for bits, digits in ((32, 5), (64, 12), (128, 30), (256, 10), (256, 60))
        if hasattr(pa, f"decimal{bits}")
    ),
    *((kind, ["a", "b"]) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(
        (k, [b"a", b"\xff"])
        for k in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))
    ),
    *((kind, [date(2026, 1, 2), date(9999, 12, 31)]) for kind in (pa.date32(), pa.date64())),
    *((kind, [time(1), time(2)]) for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("ns"))),
    *((pa.timestamp(unit, zone), TIMES) for unit in UNITS for zone in (None, "Asia/Tokyo")),
    *((pa.timestamp("us", zone), TIMES) for zone in ("+02:00", "+05:30")),
    *((pa.timestamp("ns", zone), [1, 2]) for zone in (None, "UTC")),
    *((pa.duration(unit), [1, 2]) for unit in UNITS),
    (pa.month_day_nano_interval(), [(1, 0, 0), (2, 0, 0)]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", "b"]),
    (pa.dictionary(pa.int32(), pa.int64()), [0, 1]),
    *((of(pa.string()), [["a"], ["b"]]) for of in LISTS),
    (pa.list_(pa.int8()), [[3], [4]]),
    (pa.list_(pa.duration("s")), [[3], [4]]),
    (pa.list_(pa.float16()), [np.array([3], np.float16), np.array([4], np.float16)]),
    (pa.struct({"a": pa.int8()}), [{"a": 0}, {"a": 1}]),
    (pa.map_(pa.string(), pa.int8()), [[("a", 0)], [("a", 1)]]),
    (pa.run_end_encoded(pa.int32(), pa.int64()), [0, 1]),
    (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes]),
    (pa.bool8(), [0, 1]),
]
POLARS = [
    pl.Series([0, 1], dtype=pl.Int128),
    pl.Series([2**100, 2**100 + 1], dtype=pl.Int128),
    pl.Series([0, 2**127], dtype=pl.UInt128),
    pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
    pl.Series([object(), object()], dtype=pl.Object),
]
PANDAS = [
    pd.Series(pd.period_range("2026-01", periods=2, freq="M")),
    pd.Series(pd.cut([1, 30], [0, 9, 99])),
    pd.Series(pd.interval_range(0, 2)),
    pd.Series(pd.period_range("2026-01", periods=2, freq="M")).astype("category"),
    pd.Series(pd.Categorical(TIMES)),
    pd.Series(pd.arrays.SparseArray([0, 1])),
    pd.Series([1j, 2j]),
    pd.Series([0, 1], dtype=np.longdouble),
    pd.Series([timedelta(1), timedelta(2)]),
    pd.Series([2**70, 2**71]),
    pd.Series([uuid.UUID(int=1), uuid.UUID(int=2)]),
    *(
        pd.Series([0, 1]).astype(kind)
        for kind in ("boolean", "Int8", "Float32", "string", "float16")
    ),
]
OTHERS = {"y": [0, 1], "s": [0.25, 0.75]}


def tables():
    for kind, values in ARROW:
        yield f"{kind} {values[1]}", pa.table(OTHERS | {"odd": pa.array(values, kind)})
    yield (
        "union",
        pa.table(
            OTHERS
            | {
                "odd": pa.UnionArray.from_sparse(
                    pa.array([0, 1], pa.int8()), [pa.array([0, 1]), pa.array(["a", "b"])]
                )
            }
        ),
    )
    for index, column in enumerate(POLARS):
        yield f"polars {column.dtype} {index}", pl.DataFrame(OTHERS | {"odd": column})
    for index, column in enumerate(PANDAS):
        yield f"pandas {column.dtype} {index}", pd.DataFrame(OTHERS | {"odd": column})


TABLES = dict(tables())


def binary(source, engine, **roles):
    return pcf.binary(source, **{"truth": "y", "score": "s"} | roles, engine=engine)


ROLES = {
    "labels": lambda t, e: pcf.multiclass(t, truth="odd", pred="odd", engine=e).confusion(),
    "lists": lambda t, e: pcf.multilabel(t, truth="odd", pred="odd", engine=e).per_class("tp"),
    "truth": lambda t, e: binary(t, e, truth="odd").metrics("accuracy"),
    "score": lambda t, e: binary(t, e, score="odd").metrics("roc_auc"),
    "weight": lambda t, e: binary(t, e, weight="odd").metrics("tp"),
    "count": lambda t, e: binary(t, e, count="odd").metrics("recall"),
    "segment": lambda t, e: binary(t, e).metrics("accuracy", by="odd"),
    "bins": lambda t, e: binary(t, e).sizes(by=pcf.bins("odd", [0.5])),
    "window": lambda t, e: binary(t, e).sizes(by=pcf.window("odd", "1mo")),
    "id": lambda t, e: binary(t, e, truth_from=t, id="odd").metrics("accuracy"),
}


def answer(role, source, engine):
    """The result, or None for a refusal."""
    try:
        return ROLES[role](source, engine).collect()
    except pcf.PolconfError as error:
        message = str(error)
    assert "could not evaluate" not in message
    assert "'odd'" in message or message.startswith(
        ("The count", "The labels are", "pred holds fractions")
    ), message
    return None


def saved(table, path):
    """None for a type that its library does not write to Parquet."""
    try:
        if isinstance(table, pa.Table):
            pq.write_table(table, path)
        else:
            (table.write_parquet if isinstance(table, pl.DataFrame) else table.to_parquet)(path)
    except (pa.ArrowException, TypeError, OverflowError, pl.exceptions.PolarsError):
        return None
    return path


def check(name, role, source):
    ours, theirs = (answer(role, source, engine) for engine in ("polars", "duckdb"))
    if ours is not None and theirs is not None:
        assert ours.schema == theirs.schema
        assert ours.equals(theirs)
    else:
        # DuckDB's integers have 38 digits.
        assert ours is None or "UInt128" in name
        assert theirs is None
    return ours


@pytest.mark.parametrize("name", TABLES)
def test_every_type_in_every_role(tmp_path, name):
    sources = [TABLES[name], saved(TABLES[name], tmp_path / "rows.parquet")]
    for source in (source for source in sources if source is not None):
        results = {role: check(name, role, source) for role in ROLES}
        if not name.startswith("null"):
            # The two values stay apart and in order.
            for role, column in (("score", "roc_auc"), ("id", "accuracy")):
                assert results[role] is None or results[role][column].to_list() == [1], role
            for role in ("segment", "labels"):
                assert results[role] is None or len(results[role]) == 2, role


@pytest.mark.parametrize(
    ("index", "names"), [(0, ["2026-01", "2026-02"]), (2, ["(0, 1]", "(1, 2]"])]
)
def test_periods_and_intervals_keep_their_names(tmp_path, engine, index, names):
    frame = pd.DataFrame(OTHERS | {"odd": PANDAS[index]})
    for source in (frame, pa.table(frame), saved(frame, tmp_path / "rows.parquet")):
        assert answer("segment", source, engine)["odd"].to_list() == names


def test_int96_times_reach_the_year_9999(tmp_path, engine):
    times = [datetime(2026, 1, 2), datetime(9999, 12, 31)]
    path = tmp_path / "rows.parquet"
    table = pa.table(OTHERS | {"odd": times})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert answer("segment", path, engine)["odd"].to_list() == times
    assert answer("window", path, engine)["odd"].to_list() == [date(2026, 1, 1), date(9999, 12, 1)]


def test_scores_that_doubles_would_tie_are_refused(engine):
    with pytest.raises(pcf.DataError, match="'odd' holds scores such as 9007199254740992"):
        ROLES["score"](OTHERS | {"odd": [2**53, 2**53 + 1]}, engine).collect()


@pytest.mark.parametrize("zone", ["America/Vancouver", "Africa/Casablanca", "America/St_Johns"])
@pytest.mark.parametrize("every", ["1h", "1d", "1mo"])
def test_one_database_of_time_zones(zone, every):
    start = datetime(2026, 12, 1, 7, 30, tzinfo=UTC)
    times = [start + timedelta(minutes=97 * step) for step in range(-9_000, 9_000)]
    frame = pl.DataFrame({"y": 1, "s": 0.5, "t": [*times, None]})
    ours, theirs = (
        binary(frame, engine).sizes(by=pcf.window("t", every, time_zone=zone)).collect()
        for engine in ("polars", "duckdb")
    )
    assert ours.equals(theirs)
