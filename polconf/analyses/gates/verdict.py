"""The result of a gate."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from polconf.outputs import printable

Status = Literal["pass", "fail", "insufficient"]
COLUMNS = ("rule", "value", "status", "n", "note")
MOST_MARKDOWN_ROWS = 500
_ROWS_DESCRIBED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """True only if every rule passed in every segment."""

    table: pl.DataFrame
    """A row for each rule and segment: the keys, `rule`, `value`, `status`, `n` and `note`."""

    @property
    def keys(self) -> Sequence[str]:
        return self.table.columns[: -len(COLUMNS)]

    @property
    def status(self) -> Status:
        """A failure outweighs a lack of data."""
        found = set(self.table["status"].unique())
        return "fail" if "fail" in found else "pass" if found == {"pass"} else "insufficient"

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def ordered(self) -> pl.DataFrame:
        """The table with failures first and passes last."""
        return self.table.sort("status", maintain_order=True)

    @property
    def problems(self) -> pl.DataFrame:
        """The rows that did not pass."""
        return self.ordered.filter(pl.col("status") != "pass")

    @property
    def summary(self) -> str:
        tally = Counter(dict(self.table["status"].value_counts().iter_rows()))
        word = {"pass": "Passed", "fail": "Failed", "insufficient": "Insufficient data"}
        return (
            f"{word[self.status]}: {tally['pass']:,} passed, {tally['fail']:,} failed, "
            f"{tally['insufficient']:,} with insufficient data."
        )

    def _title(self, row: dict[str, Any]) -> str:
        """A row's rule and segment."""
        values = (repr(v) if isinstance(v := row[key], str) else v for key in self.keys)
        segment = ", ".join(f"{key}={value}" for key, value in zip(self.keys, values, strict=True))
        return printable(f"{row['rule']} [{segment}]" if segment else row["rule"])

    @staticmethod
    def _reason(row: dict[str, Any]) -> str:
        value = "" if row["value"] is None else f"the value is {row['value']:.6g}"
        return printable("; ".join(filter(None, [value, row["note"]])))

    def to_junit(self) -> str:
        """A test case for each row. Insufficient data is an error: CI shows a skip as green."""
        from xml.etree.ElementTree import Element, SubElement, indent, tostring

        statuses = self.table["status"]
        sizes = {
            "tests": str(len(statuses)),
            "failures": str((statuses == "fail").sum()),
            "errors": str((statuses == "insufficient").sum()),
        }
        root = Element("testsuites", sizes)
        suite = SubElement(root, "testsuite", sizes, name="polconf")
        for row in self.table.iter_rows(named=True):
            case = SubElement(suite, "testcase", classname="polconf", name=self._title(row))
            if row["status"] != "pass":
                tag = "failure" if row["status"] == "fail" else "error"
                SubElement(case, tag, type=row["status"], message=self._reason(row))
        indent(root)
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'

    def to_markdown(self) -> str:
        """The summary and the table, failures first, for a pull request or a job's page."""
        shown = self.ordered.head(MOST_MARKDOWN_ROWS)
        rows = [[*map(_code, shown.columns)], ["---"] * shown.width]
        for *keys, rule, value, status, n, note in shown.iter_rows():
            number = "" if value is None else f"{value:.6g}"
            rows.append(
                [*map(_code, (*keys, rule)), number, status, f"{n:,}", note and _code(note)]
            )
        lines = [
            f"**{self.summary}**",
            "",
            *(f"| {' | '.join(c or '' for c in r)} |" for r in rows),
        ]
        if shown.height < self.table.height:
            lines += ["", f"{self.table.height - shown.height:,} more rows are not shown."]
        return "\n".join([*lines, ""])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        problems = self.problems
        rows = problems.head(_ROWS_DESCRIBED).iter_rows(named=True)
        lines = [f"  {row['status']}: {self._title(row)}: {self._reason(row)}" for row in rows]
        if problems.height > _ROWS_DESCRIBED:
            lines.append(f"  and {problems.height - _ROWS_DESCRIBED:,} more")
        return "\n".join([self.summary, *lines])


def _code(value: object) -> str:
    """A cell of a Markdown table in which nothing is markup, a link or a mention."""
    text = (
        printable("null" if value is None else str(value))
        .replace("\\|", "\\ |")
        .replace("|", "\\|")
    )
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
