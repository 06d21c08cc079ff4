"""The result of a gate."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polconf.analyses import rows_in_words
from polconf.metrics.rules import parse_rule
from polconf.outputs import printable

Status = Literal["pass", "fail", "insufficient"]
COLUMNS = ("rule", "value", "status", "n", "note")
MOST_MARKDOWN_ROWS = 500
_ROWS_DESCRIBED = 20
_GRAVEST_FIRST = pl.Enum(["fail", "insufficient", "warn", "pass"])


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """True only if every rule, apart from those in `warn`, passed in every segment."""

    table: pl.DataFrame
    """A row for each rule and segment: the keys, `rule`, `value`, `status`, `n` and `note`."""
    sizes: Mapping[str, int]
    """The rows that all the rules use, and the others by reason, as in `Evaluation.sizes`."""
    not_due: int = 0
    """How many checks are not in the table, since their window is unfinished or awaits labels."""

    @property
    def keys(self) -> Sequence[str]:
        return self.table.columns[: -len(COLUMNS)]

    @property
    def status(self) -> Status:
        """A failure outweighs a lack of data."""
        found = set(self.table["status"].unique())
        if "fail" in found:
            return "fail"
        return "pass" if found and found <= {"pass", "warn"} else "insufficient"

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def ordered(self) -> pl.DataFrame:
        """The table, worst first: by status, then by how far a value is on the wrong side."""
        rules = [*map(parse_rule, self.table["rule"].unique())]
        rule, value, status = pl.col("rule"), pl.col("value"), pl.col("status")
        bound = rule.replace_strict({r.text: r.bound for r in rules})
        side = {r.text: ("<" in r.comparison) - (">" in r.comparison) for r in rules}
        gap = (value - bound) / pl.max_horizontal(value.abs(), bound.abs())
        sign = rule.replace_strict(side)
        excess = pl.when(sign == 0).then(gap.abs()).otherwise(sign * gap).clip(0.0)
        worst = pl.when(status != "pass").then(excess).fill_nan(None).fill_null(0.0)
        return self.table.sort(status.cast(_GRAVEST_FIRST), -worst, maintain_order=True)

    @property
    def problems(self) -> pl.DataFrame:
        """The rows that did not pass, worst first."""
        return self.ordered.filter(pl.col("status") != "pass")

    @property
    def summary(self) -> str:
        tally = Counter(dict(self.table["status"].value_counts().iter_rows()))
        word = {"pass": "Passed", "fail": "Failed", "insufficient": "Insufficient data"}
        warnings = f", {tally['warn']:,} with a warning" if tally["warn"] else ""
        waiting = f", {self.not_due:,} not yet due" if self.not_due else ""
        return (
            f"{word[self.status]}: {tally['pass']:,} passed, {tally['fail']:,} failed, "
            f"{tally['insufficient']:,} with insufficient data{warnings}{waiting}."
        )

    @property
    def left_out(self) -> str:
        """Such as "90 rows used, 10 left out: 7 with no label, 3 with no score."."""
        return f"{rows_in_words(self.sizes)}."

    def findings(self, quoted: Callable[[str], str] = str) -> list[str]:
        """The worst problems in words, a line for each. `quoted` marks what may be users' text."""
        problems = self.problems
        lines = [
            f"{row['status']}: {quoted(self._title(row))}: {self._reason(row, quoted)}"
            for row in problems.head(_ROWS_DESCRIBED).iter_rows(named=True)
        ]
        if problems.height > _ROWS_DESCRIBED:
            lines.append(f"and {problems.height - _ROWS_DESCRIBED:,} more")
        return lines

    def _title(self, row: Mapping[str, object]) -> str:
        """A row's rule and segment."""
        values = (repr(v) if isinstance(v := row[key], str) else v for key in self.keys)
        segment = ", ".join(f"{key}={value}" for key, value in zip(self.keys, values, strict=True))
        return printable(f"{row['rule']} [{segment}]" if segment else str(row["rule"]))

    @staticmethod
    def _reason(row: Mapping[str, object], quoted: Callable[[str], str] = str) -> str:
        value = "" if row["value"] is None else f"the value is {row['value']:.6g}"
        note = quoted(printable(str(row["note"]))) if row["note"] else ""
        return "; ".join(filter(None, [value, note]))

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
            if row["status"] == "warn":
                SubElement(case, "system-out").text = f"warning: {self._reason(row)}"
            elif row["status"] != "pass":
                tag = "failure" if row["status"] == "fail" else "error"
                SubElement(case, tag, type=row["status"], message=self._reason(row))
        indent(root)
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'

    def to_markdown(self) -> str:
        """The summary, the problems in words and the table, for a pull request or a job's page."""
        shown = self.ordered.head(MOST_MARKDOWN_ROWS)
        rows = [[*map(_cell, shown.columns)], ["---"] * shown.width]
        for *keys, rule, value, status, n, note in shown.iter_rows():
            number = "" if value is None else f"{value:.6g}"
            rows.append(
                [*map(_cell, (*keys, rule)), number, status, f"{n:,}", note and _cell(note)]
            )
        findings = self.findings(_code)
        lines = [
            f"**{self.summary}**",
            "",
            *(f"- {line}" for line in findings),
            *([""] if findings else []),
            self.left_out,
            "",
            *(f"| {' | '.join(c or '' for c in r)} |" for r in rows),
        ]
        if shown.height < self.table.height:
            lines += ["", f"{self.table.height - shown.height:,} more rows are not shown."]
        return "\n".join([*lines, ""])

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [self.summary, *(f"  {line}" for line in self.findings())]
        return "\n".join([*lines, self.left_out] if self.sizes["n_missing"] else lines)


def _code(text: str) -> str:
    """Markdown in which nothing is markup, a link or a mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _cell(value: object) -> str:
    text = printable("null" if value is None else str(value))
    return _code(text.replace("\\|", "\\ |").replace("|", "\\|"))
