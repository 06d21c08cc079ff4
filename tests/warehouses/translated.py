"""Snowflake and Trino cannot run here. sqlglot parses their SQL and rewrites it for DuckDB.

That shows the syntax is theirs and the logic is right. It cannot show how they treat a value.
"""

import re
from itertools import pairwise

import duckdb
import sqlglot
from sqlglot import exp

_SHARED = """ABS CAST COALESCE COUNT DATE_TRUNC DENSE_RANK EXP FLOOR GREATEST LN LOWER MAX MIN
    NULLIF RANK ROW_NUMBER SQRT SUM TRIM"""
# Look up a function in the vendor's reference before adding it here.
FUNCTIONS = {
    "snowflake": f"""{_SHARED} ARRAY_CAT ARRAY_COMPACT ARRAY_CONTAINS ARRAY_DISTINCT ARRAY_SIZE
        CONVERT_TIMEZONE DATEADD DATEDIFF DATE_PART DAYOFWEEKISO FLATTEN IS_DATE TO_TIMESTAMP_NTZ
        TO_VARIANT TYPEOF""".split(),
    "trino": f"""{_SHARED} ARRAY_UNION AT_TIMEZONE CARDINALITY CONTAINS DATE_ADD INFINITY IS_NAN
        MINUTE NONE_MATCH REGEXP_LIKE SECOND TRY_CAST TYPEOF UNNEST WITH_TIMEZONE""".split(),
}
_SYNTAX = re.compile(
    "AND|AS|BY|CASE|ELSE|FROM|IN|JOIN|NOT|OR|OVER|SELECT|THEN|TIMESTAMP|VALUES|WHEN|WHERE|"
    "CONSTANTS_TABLE|ELEMENTS"
)
# Reserved by one of the two, and not by PostgreSQL or BigQuery, where a run would show it.
_RESERVED = re.compile(
    "account|alter|auto|connect|connection|database|deallocate|delete|describe|drop|increment|"
    "insert|issue|listagg|minus|normalize|organization|prepare|regexp|revoke|rlike|row|sample|"
    "schema|skip|start|trigger|trim|update|values|view|whenever"
)
_MISSING = {
    "snowflake": [
        "is_date(x) AS typeof(x) = 'DATE'",
        "to_timestamp_ntz(x) AS make_timestamp(x::BIGINT * 1000000)",
    ],
    "trino": [
        "infinity() AS 'inf'::DOUBLE",
        "at_timezone(x, zone) AS timezone(zone, x)",
        "with_timezone(x, zone) AS timezone(zone, x)",
        "array_union(a, b) AS list_distinct(list_concat(a, b))",
    ],
}
_FLATTEN = re.compile(r", +CROSS JOIN UNNEST\(INPUT => (\S+)\) AS (\w+)\(.*?\)")
_SNOWFLAKE_CODES = {"double": 1, "varchar": 2, "date": 3, "timestamp": 8, "boolean": 13} | {
    "timestamp with time zone": 7,
    "list": 10,
}


def parse(sql, dialect):
    """The one statement, which may use only known functions and no reserved word as a name."""
    (tree,) = sqlglot.parse(sql, dialect)
    assert isinstance(tree, exp.Select)
    tokens = sqlglot.tokenize(sql, dialect)
    called = {
        word
        for token, following in pairwise(tokens)
        if following.text == "(" and re.fullmatch(r"\w+", word := sql[token.start : token.end + 1])
    }
    unknown = {name for name in map(str.upper, called) if not _SYNTAX.fullmatch(name)}
    assert unknown <= set(FUNCTIONS[dialect]), unknown - set(FUNCTIONS[dialect])
    names = {name.name for name in tree.find_all(exp.Identifier) if not name.quoted}
    assert not list(filter(_RESERVED.fullmatch, names))
    return tree


class Connection:
    """Its own cursor, which describes columns as the vendor's driver does."""

    def __init__(self, dialect):
        self.dialect, self.database = dialect, duckdb.connect()
        for macro in _MISSING[dialect]:
            self.database.execute(f"CREATE MACRO {macro}")

    def cursor(self):
        return self

    def _type_code(self, kind):
        if self.dialect == "snowflake":
            return _SNOWFLAKE_CODES.get(kind.id, 0)
        return exp.DataType.build(str(kind), "duckdb").sql("trino").lower()

    def _as_duckdb_has_it(self, node):
        """What sqlglot leaves untranslated."""
        if isinstance(node, exp.Typeof) and self.dialect == "trino":
            return exp.Lower(this=node.copy())
        if isinstance(node, exp.ToVariant):
            return node.this
        if isinstance(node, exp.Anonymous) and node.name == "none_match":
            return exp.func("len", exp.func("filter", *node.expressions)).eq(0)
        return node

    def execute(self, sql):
        tree = parse(sql, self.dialect).transform(self._as_duckdb_has_it)
        translated = tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.IGNORE)
        result = self.database.sql(
            _FLATTEN.sub(r" LEFT JOIN UNNEST(\1) AS \2(value) ON TRUE", translated)
        )
        self.description = [
            (
                name,
                self._type_code(kind),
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
