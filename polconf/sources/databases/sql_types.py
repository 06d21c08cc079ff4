"""The Polars type for what a database calls a column's type."""

from __future__ import annotations

import re

import polars as pl

from polconf.dtypes import ML_VECTOR

UNSTATED_SCALE = 18
"""Decimal places for a decimal that does not say how many it has."""

_WRAPPED = re.compile(
    r"(?:nullable\(|lowcardinality\(|simpleaggregatefunction\(\w+(?:\([^)]*\))?,)(.*)\)"
)
_INSTANT, _NAIVE = pl.Datetime("us", "UTC"), pl.Datetime("us")
_SHARED: dict[str, pl.DataType] = {
    name: dtype
    for names, dtype in (
        ("boolean, bool", pl.Boolean()),
        ("tinyint, int8", pl.Int8()),
        ("smallint, int16", pl.Int16()),
        ("integer, int, int32", pl.Int32()),
        ("bigint, int64", pl.Int64()),
        ("uint8, utinyint", pl.UInt8()),
        ("uint16, usmallint", pl.UInt16()),
        ("uint32, uinteger", pl.UInt32()),
        ("uint64, ubigint", pl.UInt64()),
        ("int128, uint128, int256, uint256, hugeint, uhugeint", pl.Int128()),
        ("real, float, float32, bfloat16", pl.Float32()),
        ("double, double precision, float64", pl.Float64()),
        ("date, date32", pl.Date()),
        ("timestamp, timestamp without time zone, timestamp_ntz", _NAIVE),
        ("timestamp_s, timestamp_ms, timestamp_ns", _NAIVE),
        ("timestamp with time zone, timestamp_ltz, timestamp_tz, datetime, datetime64", _INSTANT),
        ("time, time without time zone", pl.Time()),
        ("void, nothing, unknown", pl.Null()),
        ("struct, record, row, tuple, map, object", pl.Struct({})),
    )
    for name in names.split(", ")
}
_OWN: dict[str, dict[str, pl.DataType]] = {
    "spark": {"timestamp": _INSTANT, "vector": ML_VECTOR},
    "bigquery": {
        "integer": pl.Int64(),
        "float": pl.Float64(),
        "timestamp": _INSTANT,
        "datetime": _NAIVE,
    },
    # Its arrays have no type of element.
    "snowflake": {"real": pl.Float64(), "array": pl.List(pl.String())},
}
# What Snowflake's connector gives in a cursor's description, by number.
SNOWFLAKE_TYPES = {
    0: "decimal",
    1: "real",
    3: "date",
    4: "timestamp",
    6: "timestamp_ltz",
    7: "timestamp_tz",
    8: "timestamp_ntz",
    9: "object",
    10: "array",
    12: "time",
    13: "boolean",
}


def polars_type(dialect: str, name: str, scale: int | None = None) -> pl.DataType:
    """Any other type, such as an enum or a UUID, is read as text."""
    name, spelled = name.strip().lower(), name.strip()
    if wrapper := _WRAPPED.fullmatch(name):
        return polars_type(dialect, spelled[wrapper.start(1) : wrapper.end(1)])
    if array := re.fullmatch(r"array[(<](.*)[)>]|(.*)\[\d*\]", name):
        return pl.List(polars_type(dialect, array[1] or array[2]))
    if re.fullmatch(r"struct\W+type\b.*\bsize\b.*\bindices\b.*\bvalues\b.*", name):
        return ML_VECTOR
    if struct := re.fullmatch(r"(?is)(?:struct|row|tuple)[(<](.*)[)>]", spelled):
        return pl.Struct({key: polars_type(dialect, kind) for key, kind in _fields(struct[1])})
    plain = re.sub(r"[(<].*[)>]", "", name)
    if plain not in ("decimal", "numeric", "bignumeric"):
        return (_SHARED | _OWN.get(dialect, {})).get(plain, pl.String())
    if stated := re.search(r", *(\d+)\)", name):
        scale = int(stated[1])
    if scale == 0 and dialect == "snowflake":
        return pl.Int64()
    return pl.Decimal(38, scale if scale is not None and 0 <= scale <= 37 else UNSTATED_SCALE)


def _fields(listed: str) -> list[tuple[str, str]]:
    """The name and type of each named field in `a:int,b:map<int,int>` or `"a" integer, b real`."""
    parts, depth = [""], 0
    for token in re.findall(r"""(?s)"[^"]*"|`[^`]*`|'[^']*'|.""", listed):
        depth += (token in "(<") - (token in ")>")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    field = re.compile(r"""(?s)\s*(?:"([^"]+)"|`([^`]+)`|([^:(<]+)(?=:)|(\w+))[: ]\s*(\w.*)""")
    return [(m[1] or m[2] or m[3] or m[4], m[5]) for part in parts if (m := field.fullmatch(part))]
