"""What a page is made of. Every string here is plain text, which the template escapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from polconf.charts import text
from polconf.charts.figure import Figure

Tone = Literal["", "good", "doubt", "bad"]


@dataclass(frozen=True)
class Cell:
    text: str
    below: str = ""
    tone: Tone = ""

    @classmethod
    def estimate(cls, row: Mapping[str, Any], column: str) -> Cell:
        """A value, over its interval where it has one."""
        low, high = row.get(f"{column}_low"), row.get(f"{column}_high")
        interval = "" if None in (low, high) else f"{text.number(low)} to {text.number(high)}"
        return cls(text.number(row[column]), interval)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Mapping[str, Literal["name", "number", "prose"]]
    rows: Sequence[Sequence[Cell | str]]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Tiles:
    """A few large values, each under its name."""

    kind: Literal["status", "metrics"]
    cells: Mapping[str, Cell]


@dataclass(frozen=True)
class Grid:
    """Small blocks side by side, as many as fit."""

    blocks: Sequence[Figure | Table]


@dataclass(frozen=True)
class Slider:
    data: Mapping[str, Any]
    """For assets/slider.js."""
    chart: Figure
    segment_title: str
    segments: Sequence[str]


@dataclass(frozen=True)
class Code:
    title: str
    text: str


Block = Table | Tiles | Grid | Slider | Code | Figure


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    blocks: Sequence[Block] = ()

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")
