"""A dialect is a short record of how an engine differs from the SQL that most of them share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

# `{0}` is an argument, `{0:p}` one that needs parentheses unless it is simple, `{all}` all of them.
# `{over}` is a function's window, if it has one. What a template gives must need no parentheses.
STANDARD: Mapping[str, str] = {
    "type_int": "BIGINT",
    "type_double": "DOUBLE",
    "type_text": "VARCHAR",
    "type_bool": "BOOLEAN",
    "cast": "CAST({0} AS {type})",
    "infinity": "CAST('{0}Infinity' AS DOUBLE)",
    # An exponent makes a double; 0.5 alone would make decimal arithmetic.
    "double": "{0}{exponent}",
    "is_null": "{0:p} IS NULL",
    "not_null": "{0:p} IS NOT NULL",
    "same": "{0} IS NOT DISTINCT FROM {1}",
    "partition_key": "{0}",
    "div": "{0} / NULLIF({1}, 0)",
    "square": "({0:p} * {0:p})",
    "coalesce": "COALESCE({all})",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "exp": "EXP({0})",
    "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
    "ln": "LN(CASE WHEN {0} > 0 THEN {0} END)",
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END",
    "greatest": "GREATEST({all})",
    "concat": "({0} || {1:p})",
    "fold_text": "LOWER(TRIM({0}))",
    "count_all": "COUNT(*){over}",
    "count": "COUNT(CASE WHEN {0} THEN 1 END){over}",
    "sum": "SUM({0}){over}",
    "min": "MIN({0}){over}",
    "max": "MAX({0}){over}",
    "row_number": "ROW_NUMBER(){over}",
    "rank": "RANK(){over}",
    "dense_rank": "DENSE_RANK(){over}",
    # A label of unknown type, boolean or numeric, as a double.
    "as_number": "CAST({0} AS DOUBLE)",
    "comparable": "CAST({0} AS DOUBLE)",
    # A condition as a column.
    "boolean": "{0}",
    # How a table's column is read, where its type is known.
    "read_text": "{0}",
    "read_instant": "{0}",
    "read_naive": "{0}",
    "read_int128": "{0}",
    "current_schema": "current_schema",
    "values": "SELECT * FROM (VALUES {rows}) AS constants_table({names})",
    "row": "({cells})",
    # What declares a CTE that is used twice: to be computed for each use, or only once.
    "read_again": "AS",
    "held": "AS",
    "held_rows": "{0}",
    # A SELECT whose columns are each used many times.
    "reused": "{0}",
}

# Ops with no plain template, whose SQL repeats an argument.
_PASTING = {"bucket", "window_start", "across", "as_vector", "dense", "has_null"}
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    templates: Mapping[str, str]
    quote: str = '"'
    name_escapes: Mapping[str, str] = field(default_factory=lambda: {'"': '""'})
    text_escapes: Mapping[str, str] = field(default_factory=lambda: {"'": "''"})
    escaped_text_prefix: str = ""
    case: Literal["ignored", "kept", "lower", "upper"] = "ignored"
    """What becomes of the case of a name without quotes."""
    substitutes: bool = False
    """`${name}` is replaced with a setting before the statement is parsed, even inside quotes."""
    qualifies: bool = False
    """An alias or a CTE would hide an input column of the same name."""
    deepest: float = inf
    """The longest chain of CTEs that the engine resolves. Past it, steps are nested `apart`."""
    ranking: Literal["merged", "rows", "banded"] = "merged"
    """How steps over sorted scores are written: see `scored`."""
    has_tie_frames: bool = False
    """A window can sum just the rows that tie with a row, and does so in linear time."""
    groups_cells: bool = True
    """Grouping rows by their labels first is faster than testing each row for a few sums."""
    holds_rows: bool = False
    """The templates `held` and `held_rows` make sure that a CTE is computed only once."""

    def pastes(self, op: str) -> bool:
        """Whether the SQL for the op has its first argument more than once."""
        template = self.templates.get(op) or STANDARD.get(op, "")
        return op in _PASTING or template.count("{0") > 1

    def template(self, name: str) -> str:
        return self.templates[name] if name in self.templates else STANDARD[name]

    def quoted(self, name: str) -> str:
        """Exactly this name."""
        quoted = self.quote + _escape(name, self.name_escapes) + self.quote
        return f"IDENTIFIER({self.text(quoted)})" if self.substitutes and "${" in name else quoted

    def folded(self, name: str) -> str:
        """The name that the engine would read, were this one written without quotes."""
        if not _PLAIN_NAME.fullmatch(name):
            return name
        return {"lower": name.lower(), "upper": name.upper()}.get(self.case, name)

    def identifier(self, name: str) -> str:
        """A name that a user gave. Where names are stored in upper case, `score` means SCORE."""
        if self.case != "upper":
            return self.quoted(name)
        if len(name) > 2 and name[0] == name[-1] == self.quote:
            return self.quoted(name[1:-1])
        return self.quoted(self.folded(name) if name.islower() else name)

    def column(self, table: str, quoted: str) -> str:
        return f"{table}.{quoted}" if quoted.startswith(self.quote) else quoted

    def text(self, value: str) -> str:
        prefix = self.escaped_text_prefix if "\\" in value else ""
        return f"{prefix}'{_escape(value, self.text_escapes)}'"


def _escape(text: str, escapes: Mapping[str, str]) -> str:
    for plain, escaped in escapes.items():
        text = text.replace(plain, escaped)
    return text
