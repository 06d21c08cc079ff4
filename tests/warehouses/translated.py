"""Snowflake cannot run here. sqlglot parses its SQL and rewrites it for DuckDB.

That shows the syntax is Snowflake's and the logic is right. It cannot show how it treats a value.
"""

import re
from itertools import pairwise

import duckdb
import sqlglot
from sqlglot import exp

# Look up a function in the vendor's reference before adding it here.
_FUNCTIONS = """ABS ARRAY_CAT ARRAY_COMPACT ARRAY_CONSTRUCT ARRAY_CONTAINS ARRAY_DISTINCT ARRAY_SIZE
    CAST COALESCE CONVERT_TIMEZONE COUNT CURRENT_SCHEMA DATEADD DATEDIFF DATE_PART DATE_TRUNC
    DAYOFWEEKISO DENSE_RANK EXP FLATTEN FLOOR GET GREATEST HASH_AGG IS_DATE LN LOWER MAX MIN NULLIF
    RANK ROW_NUMBER SQRT SUM TO_TIMESTAMP_NTZ TO_VARIANT TRIM TYPEOF"""
_SYNTAX = re.compile(
    "AND|AS|BY|CASE|ELSE|FROM|IN|JOIN|NOT|OR|OVER|SELECT|THEN|TIMESTAMP|VALUES|WHEN|WHERE|"
    "CONSTANTS_TABLE"
)
# Reserved there, and not by PostgreSQL or BigQuery, where a run would show it.
_RESERVED = re.compile(
    "account|alter|auto|connect|connection|database|deallocate|delete|describe|drop|increment|"
    "insert|issue|listagg|minus|normalize|organization|prepare|regexp|revoke|rlike|row|sample|"
    "schema|skip|start|trigger|trim|update|values|view|whenever"
)
_MISSING = [
    "is_date(x) AS typeof(x) = 'DATE'",
    "to_timestamp_ntz(x) AS make_timestamp(x::BIGINT * 1000000)",
]
_FLATTEN = re.compile(r", +CROSS JOIN UNNEST\(INPUT => (\S+)\) AS (\w+)\(.*?\)")
_UNNEST = (
    r" LEFT JOIN LATERAL (SELECT unnest(\1) AS value, generate_subscripts(\1, 1) - 1 AS index)"
    r" AS \2 ON TRUE"
)
_SNOWFLAKE_CODES = {"double": 1, "varchar": 2, "date": 3, "timestamp": 8, "boolean": 13} | {
    "timestamp with time zone": 7,
    "list": 10,
}


def parse(sql):
    """The one statement, which may use only known functions and no reserved word as a name."""
    (tree,) = sqlglot.parse(sql, "snowflake")
    assert isinstance(tree, exp.Select)
    tokens = sqlglot.tokenize(sql, "snowflake")
    called = {
        word
        for token, following in pairwise(tokens)
        if following.text == "(" and re.fullmatch(r"\w+", word := sql[token.start : token.end + 1])
    }
    unknown = {name for name in map(str.upper, called) if not _SYNTAX.fullmatch(name)}
    assert not unknown - set(_FUNCTIONS.split())
    names = {name.name for name in tree.find_all(exp.Identifier) if not name.quoted}
    assert not list(filter(_RESERVED.fullmatch, names))
    return tree


class Connection:
    """Its own cursor, which describes columns as the vendor's driver does."""

    def __init__(self):
        self.database = duckdb.connect()
        # As some releases of sqlglot write lambdas.
        self.database.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
        for macro in _MISSING:
            self.database.execute(f"CREATE MACRO {macro}")

    def cursor(self):
        return self

    def _as_duckdb_has_it(self, node):
        """What sqlglot leaves untranslated."""
        if node.key == "hashagg" or (isinstance(node, exp.Anonymous) and node.name == "HASH_AGG"):
            hashed = exp.Anonymous(this="hash", expressions=[*node.iter_expressions()])
            return exp.func("bit_xor", hashed)
        return node.this if isinstance(node, exp.ToVariant) else node

    def execute(self, sql):
        tree = parse(sql).transform(self._as_duckdb_has_it)
        translated = tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.IGNORE)
        result = self.database.sql(_FLATTEN.sub(_UNNEST, translated))
        self.description = [
            (
                name,
                _SNOWFLAKE_CODES.get(kind.id, 0),
                None,
                None,
                None,
                dict(_scale(kind)).get("scale", 0),
                True,
            )
            for name, kind in zip(result.columns, result.types, strict=True)
        ]
        self._rows = result.pl().rows()

    def fetchall(self):
        return self._rows

    def close(self):
        pass


def _scale(kind):
    return kind.children if kind.id == "decimal" else ()
