"""What a report is made of. Every string here is plain text, which the template escapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from polconf.charts import text
from polconf.charts.figure import Figure

Tone = Literal["bad", "doubt", "", "good"]


@dataclass(frozen=True)
class Cell:
    text: str
    below: str = ""
    tone: Tone = ""
    mark: str = ""
    """Why the cell has its tone. Without one, the text says it."""
    numbers: Sequence[float | None] = ()
    """For a workbook: the value and, if it has an interval, its two ends."""

    @classmethod
    def number(cls, value: float | None, below: str = "") -> Cell:
        return cls(text.number(value), below, numbers=[value])

    @classmethod
    def estimate(cls, row: Mapping[str, Any], column: str) -> Cell:
        """A value, over its interval where it has one."""
        value, low, high = row[column], row.get(f"{column}_low"), row.get(f"{column}_high")
        if None in (low, high):
            return cls.number(value)
        interval = f"{text.number(low)} to {text.number(high)}"
        return cls(text.number(value), interval, numbers=[value, low, high])


class Column(NamedTuple):
    name: str
    kind: Literal["name", "number", "prose"] = "number"
    meaning: str = ""


Line = Sequence[Cell | str]


def _likeliest(priority: Sequence[int], most: int) -> list[int]:
    return sorted(priority[:most])


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Line]
    notes: Sequence[str] = ()
    total: Line | None = None
    """A first row, which sorting and searching leave in place."""
    priority: Sequence[int] | None = None
    """The rows' numbers, from the last that a page short of room would leave out."""

    def limited(self, most: int) -> Table:
        if len(self.rows) <= most:
            return self
        kept = _likeliest(self.priority or range(len(self.rows)), most)
        note = f"The page has room for {most:,} of these {len(self.rows):,} rows."
        return replace(self, rows=[self.rows[i] for i in kept], notes=[note, *self.notes])


@dataclass(frozen=True)
class Tiles:
    """A few large values, each between its name and its meaning."""

    columns: Sequence[Column]
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Grid:
    """Small blocks side by side, as many as fit."""

    blocks: Sequence[Figure | Table]


@dataclass(frozen=True)
class Slider:
    data: Mapping[str, Any]
    """For assets/page.js: the stops, and the formulas of the rates."""
    chart: Figure
    classes: tuple[str, str]
    columns: Sequence[Column]
    rows: Sequence[tuple[str, Sequence[Sequence[float | None]]]]
    """For all rows and then each segment: its name, and its counts at each stop."""
    priority: Sequence[int]
    segment_count: int

    def limited(self, most: int) -> Slider:
        return replace(self, rows=[self.rows[i] for i in _likeliest(self.priority, most + 1)])


@dataclass(frozen=True)
class Code:
    title: str
    text: str


Block = Table | Tiles | Grid | Slider | Code | Figure


@dataclass(frozen=True)
class Finding:
    """A sentence for the top of the report, and those that back it."""

    tone: Tone
    headline: str
    detail: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = ()

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


@dataclass(frozen=True)
class Report:
    title: str
    subject: Sequence[str]
    sections: Sequence[Section]
    omissions: Sequence[str]

    @property
    def findings(self) -> list[tuple[Finding, Section]]:
        """The gate's verdict, and then the gravest first."""
        found = [(finding, section) for section in self.sections for finding in section.findings]
        gravity = ["bad", "doubt", "", "good"]
        return sorted(found, key=lambda one: (one[1].title != "Gate", gravity.index(one[0].tone)))
