"""The dialects. Each states only where it departs from `dialect.STANDARD`."""

from __future__ import annotations

from polconf.backends.sql.dialect import Dialect
from polconf.errors import require_choice

__all__ = ["DIALECTS", "DUCKDB", "SPARK", "Dialect", "dialect_named"]

# The backslash comes first, so that those of the other escapes are not doubled.
_BACKSLASHES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_BACKSLASHED_TEXT = _BACKSLASHES | {"'": "\\'"}
_BACKSLASHED_NAME = _BACKSLASHES | {"`": "\\`"}
# Some drivers read %% as one sign, even in a statement that has no parameters.
_PERCENT = {"%": "\\x25"}

DUCKDB = Dialect(
    "duckdb",
    "DuckDB",
    {
        # isnan() is answered from Parquet statistics, which leave NaN out.
        "is_number": "COALESCE(isfinite({0}) OR isinf({0}), FALSE)",
        "if_fractional_type": "CASE WHEN regexp_matches(typeof({0}), '^(DOUBLE|FLOAT|DECIMAL)') "
        "THEN TRY_CAST({0} AS DOUBLE) END",
        "whole_list": "CASE WHEN list_count({0}) = len({0}) THEN {0} END",
        # A CASE of thousands of branches takes seconds.
        "long_position": "(list_position([{listed}], {0}) - 1)",
        "long_bucket": "list_reduce({strides}, lambda passed_edges, stride: passed_edges + "
        "CASE WHEN {0:p} >= [{edges}][passed_edges + stride] THEN stride ELSE 0 END, 0)",
        "narrow": "CAST({0} AS INTEGER)",
        "list_size": "len({0})",
        "list_union": "list_distinct(list_concat({0}, {1}))",
        "list_contains": "list_contains({0}, {1})",
        "explode": "SELECT {others}, unnest(CASE WHEN len({list}) > 0 THEN {list} ELSE [NULL] "
        "END) AS {name}\n{source}",
        # Reading the rows twice is faster than holding them, and needs no memory.
        "read_again": "AS NOT MATERIALIZED",
        "held": "AS MATERIALIZED",
        "cast": "{0:p}::{type}",
    },
    holds_rows=True,
    ranking="rows",
    has_tie_frames=True,
)

POSTGRES = Dialect(
    "postgres",
    "PostgreSQL",
    {
        "type_double": "FLOAT8",
        "type_text": "TEXT",
        "double": "{0}::FLOAT8",
        "infinity": "'{0}Infinity'::FLOAT8",
        "is_number": "COALESCE({0:p} <> 'NaN', FALSE)",
        # A product too small for a double is an error, and tiny probabilities are common.
        "square": "CASE WHEN ABS({0}) < 1e-150 THEN 0 ELSE {0:p} * {0:p} END",
        "weighted": "CASE WHEN ABS({1}) < 1e-300::FLOAT8 THEN 0 ELSE {0:p} * {1:p} END",
        # A boolean has no cast to a double, but a quoted digit takes the column's own type.
        "as_number": "CASE {0} WHEN '0' THEN 0 WHEN '1' THEN 1 ELSE {0:p}::TEXT::FLOAT8 END",
        "comparable": "CAST({0} AS FLOAT8)",
        "if_fractional_type": "CASE WHEN pg_typeof({0}) = ANY('{{float4,float8,numeric}}'"
        "::regtype[]) THEN {0:p}::TEXT::FLOAT8 END",
        # Enums and UUIDs become text, and text sorts by code point whatever the locale.
        "read_text": 'CAST({0} AS TEXT) COLLATE "C"',
        "fold_text": 'LOWER(TRIM({0}) COLLATE "default")',
        # IS NOT DISTINCT FROM cannot be hashed, so a join on it compares every pair of rows.
        "same": "jsonb_build_array({0}) = jsonb_build_array({1})",
        "whole_list": "CASE WHEN array_position({0}, NULL) IS NULL THEN {0} END",
        "list_size": "cardinality({0})",
        "list_union": "ARRAY(SELECT DISTINCT unnest({0} || {1}))",
        "list_contains": "({1:p} = ANY({0}))",
        "explode": "SELECT {others}, element AS {name}\n{source}\n"
        "LEFT JOIN unnest({list}) AS element ON TRUE",
        "read_again": "AS NOT MATERIALIZED",
        "held": "AS MATERIALIZED",
        "cast": "{0:p}::{type}",
        # Else each formula is pasted into its uses, and compiling the result takes seconds.
        "reused": "{0}OFFSET 0",
    },
    # E'...' reads the same whatever standard_conforming_strings is.
    text_escapes={"\\": "\\\\", "'": "''"},
    escaped_text_prefix="E",
    case="lower",
    holds_rows=True,
    has_tie_frames=True,
)

SPARK = Dialect(
    "spark",
    "Spark",
    {
        # The analyser gives up after 100 rounds, but starts anew for a lateral subquery.
        "apart": "(SELECT * FROM LATERAL ({0}))",
        # A CTE that is not deterministic is computed once, and its uses share the result.
        "held_rows": "SELECT * FROM ({0}) WHERE monotonically_increasing_id() >= 0",
        # Rises with the score, in steps that are as fine near 0 and 1 as on a scale of points.
        "fixed_band": "COALESCE(FLOOR(512 * SIGN({0}) * CASE WHEN ABS({0}) < 1 "
        "THEN 800 + LN(ABS({0}) / (1 - ABS({0}))) WHEN ABS({0}) = 1 THEN 839 "
        "ELSE 840 + LN(LEAST(ABS({0}), 1e308)) END), 0)",
        "share_of_band": "CASE WHEN COALESCE(ABS({0}), 0) IN (0, 1) THEN spark_partition_id() END",
        "type_text": "STRING",
        "is_number": "COALESCE({0:p} <> CAST('NaN' AS DOUBLE), FALSE)",
        "if_fractional_type": "CASE WHEN typeof({0}) RLIKE '^(double|float|decimal)' "
        "THEN TRY_CAST(CAST({0} AS STRING) AS DOUBLE) END",
        "whole_list": "CASE WHEN NOT exists({0}, e -> e IS NULL) THEN {0} END",
        "read_text": "CAST({0} AS STRING)",
        "element": "get({0}, {1})",
        "list_size": "array_size({0})",
        "list_union": "array_union({0}, {1})",
        "list_contains": "array_contains({0}, {1})",
        "explode": "SELECT {others}, explode_outer({list}) AS {name}\n{source}",
    },
    quote="`",
    name_escapes={"`": "``"},
    text_escapes=_BACKSLASHED_TEXT | {"${": "\\u0024{"},
    substitutes=True,
    holds_rows=True,
    ranking="banded",
    groups_cells=False,
    deepest=28,
)

# An array cannot be null, so a list of labels travels as JSON text.
_MEMBERS = "JSONExtract(ifNull({%s}, '[]'), 'Array(String)')"

CLICKHOUSE = Dialect(
    "clickhouse",
    "ClickHouse",
    {
        "type_int": "Int64",
        "type_double": "Float64",
        "type_text": "String",
        "type_bool": "Bool",
        "cast": "CAST({0} AS Nullable({type}))",
        "boolean": "toBool({0})",
        "infinity": "({0}inf)",
        "is_number": "COALESCE(NOT isNaN({0}), FALSE)",
        "as_number": "toFloat64({0})",
        "comparable": "toFloat64({0})",
        "if_fractional_type": "CASE WHEN match(toTypeName({0}), '^[^\\']*(Float|Decimal)') "
        "THEN toFloat64OrNull(toString({0})) END",
        "read_text": "toString({0})",
        "read_instant": "toDateTime64({0}, 6, 'UTC')",
        "read_naive": "toDateTime64({0}, 6, 'UTC')",
        # Arrow has no wider integer than 64 bits. Through text, too large a number is an error.
        "read_int128": "toDecimal128(toString({0}), 0)",
        "checksum": "SUM(cityHash64(toString(tuple({0}))))",
        "current_schema": "currentDatabase()",
        "fold_text": "lowerUTF8(TRIM({0}))",
        # Unsigned integers share no type with signed ones. Subtracting makes a sum signed.
        "count_all": "toInt64(COUNT(*){over})",
        "count": "toInt64(COUNT(CASE WHEN {0} THEN 1 END){over})",
        "sum": "(SUM({0}){over} - 0)",
        "row_number": "toInt64(ROW_NUMBER(){over})",
        "rank": "toInt64(RANK(){over})",
        "dense_rank": "toInt64(DENSE_RANK(){over})",
        # Where there is no value, a column that is not Nullable gives 0 or ''.
        "min": "MIN(toNullable({0})){over}",
        "max": "MAX(toNullable({0})){over}",
        "unmatched": "toNullable({0})",
        "whole_list": "CASE WHEN NOT arrayExists(e -> e IS NULL, {0}) "
        "THEN toJSONString(arrayMap(e -> toString(e), {0})) END",
        "list_size": "toInt64(JSONLength({0}))",
        "list_union": f"toJSONString(arrayDistinct(arrayConcat({_MEMBERS % 0}, {_MEMBERS % 1})))",
        "list_contains": f"has({_MEMBERS % 0}, toString({{1}}))",
        "explode": "SELECT {others}, element AS {name}\n{source}\n"
        f"LEFT ARRAY JOIN CAST({_MEMBERS % 'list'} AS Array(Nullable(String))) AS element",
    },
    quote="`",
    name_escapes=_BACKSLASHED_NAME | _PERCENT,
    text_escapes=_BACKSLASHED_TEXT | _PERCENT,
    case="kept",
    qualifies=True,
)

BIGQUERY = Dialect(
    "bigquery",
    "BigQuery",
    {
        "type_int": "INT64",
        "type_double": "FLOAT64",
        "type_text": "STRING",
        "type_bool": "BOOL",
        "infinity": "CAST('{0}inf' AS FLOAT64)",
        "is_number": "COALESCE(NOT IS_NAN({0}), FALSE)",
        "as_number": "CASE CAST({0} AS STRING) WHEN 'false' THEN 0 WHEN 'true' THEN 1 "
        "ELSE CAST(CAST({0} AS STRING) AS FLOAT64) END",
        "comparable": "CAST({0} AS FLOAT64)",
        "if_fractional_type": "CASE WHEN TYPEOF({0}) IN ('FLOAT64', 'NUMERIC', 'BIGNUMERIC') "
        "THEN SAFE_CAST(CAST({0} AS STRING) AS FLOAT64) END",
        "read_text": "CAST({0} AS STRING)",
        "fold_text": "LOWER(TRIM({0}, ' '))",
        "checksum": "SUM(MOD(FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0}))), 1000003))",
        # An outer join needs a plain equality, and a window cannot be partitioned by a float.
        "same": "TO_JSON_STRING({0}) = TO_JSON_STRING({1})",
        "partition_key": "TO_JSON_STRING({0})",
        "whole_list": "CASE WHEN NOT EXISTS(SELECT 1 FROM UNNEST({0}) AS e WHERE e IS NULL) "
        "THEN {0} END",
        "list_size": "ARRAY_LENGTH({0})",
        "list_union": "ARRAY(SELECT DISTINCT e FROM UNNEST(ARRAY_CONCAT({0}, {1})) AS e)",
        "list_contains": "({1:p} IN UNNEST({0}))",
        "explode": "SELECT {others}, element AS {name}\n{source}\n"
        "LEFT JOIN UNNEST({list}) AS element",
        "values": "SELECT * FROM UNNEST([{rows}])",
        "row": "STRUCT({named_cells})",
    },
    quote="`",
    name_escapes=_BACKSLASHED_NAME | _PERCENT,
    text_escapes=_BACKSLASHED_TEXT | _PERCENT,
    qualifies=True,
)

SNOWFLAKE = Dialect(
    "snowflake",
    "Snowflake",
    {
        # A bare number is a decimal, exponent or not.
        "double": "'{0}'::DOUBLE",
        "infinity": "'{0}inf'::DOUBLE",
        # False for NaN, whether that is unordered or above infinity.
        "is_number": "COALESCE({0:p} <= 'inf'::DOUBLE, FALSE)",
        "as_number": "CASE CAST({0} AS VARCHAR) WHEN 'false' THEN 0 WHEN 'true' THEN 1 "
        "ELSE CAST(CAST({0} AS VARCHAR) AS DOUBLE) END",
        "if_fractional_type": "CASE WHEN TYPEOF(TO_VARIANT({0})) IN ('DOUBLE', 'DECIMAL') "
        "THEN CAST(TO_VARIANT({0}) AS DOUBLE) END",
        "read_text": "CAST({0} AS VARCHAR)",
        "checksum": "HASH_AGG({0})",
        "current_schema": "CURRENT_SCHEMA()",
        "whole_list": "CASE WHEN ARRAY_SIZE(ARRAY_COMPACT({0})) = ARRAY_SIZE({0}) THEN {0} END",
        "list_size": "ARRAY_SIZE({0})",
        "list_union": "ARRAY_DISTINCT(ARRAY_CAT({0}, {1}))",
        "list_contains": "ARRAY_CONTAINS({1}, {0})",
        "explode": "SELECT {others}, element.value AS {name}\n{source}\n"
        ", LATERAL FLATTEN(INPUT => {list}, OUTER => TRUE) AS element",
    },
    text_escapes=_BACKSLASHED_TEXT,
    case="upper",
    qualifies=True,
)

TRINO = Dialect(
    "trino",
    "Trino",
    {
        "infinity": "({0}infinity())",
        "is_number": "COALESCE(NOT is_nan({0}), FALSE)",
        "if_fractional_type": "CASE WHEN regexp_like(typeof({0}), '^(double|real|decimal)') "
        "THEN TRY_CAST(CAST({0} AS VARCHAR) AS DOUBLE) END",
        "read_text": "CAST({0} AS VARCHAR)",
        # Each value has a zone of its own, whose wall clock is all that the client is sent.
        "read_instant": "at_timezone({0}, 'UTC')",
        "long_position": "(NULLIF(array_position({array}, {0}), 0) - 1)",
        "long_lookup": "element_at({array}, {0:p} + 1)",
        "checksum": "to_hex(checksum(ROW({0})))",
        # A CASE of a thousand branches is too much code for one Java method.
        "long_bucket": "CASE WHEN NOT is_nan({0}) THEN width_bucket({0}, {finite}) "
        "+ {lowest} + CASE WHEN {0:p} = infinity() THEN {highest} ELSE 0 END END",
        "fold_text": "LOWER(TRIM(BOTH ' ' FROM {0}))",
        "whole_list": "CASE WHEN none_match({0}, e -> e IS NULL) THEN {0} END",
        "list_size": "cardinality({0})",
        "list_union": "array_union({0}, {1})",
        "list_contains": "contains({0}, {1})",
        "explode": "SELECT {others}, element AS {name}\n{source}\n"
        "LEFT JOIN UNNEST({list}) AS elements(element) ON TRUE",
    },
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (DUCKDB, POSTGRES, SPARK, CLICKHOUSE, BIGQUERY, SNOWFLAKE, TRINO)
}


def dialect_named(name: str) -> Dialect:
    require_choice("dialect", name, DIALECTS)
    return DIALECTS[name]
