"""Splits a result into named segments, and keeps as many as a chart can show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polconf.charts import text
from polconf.sources.base import read_as

OVERALL = "All rows"


@dataclass(frozen=True)
class Result:
    """A collected query. Its segment columns are renamed, so that none is taken for a value."""

    frame: pl.DataFrame
    by: Sequence[str] = ()
    """The segment columns' own names."""
    within: Sequence[str] = ()
    """The query's other keys, which tell apart the rows of a segment, such as `label`."""

    @classmethod
    def of(cls, frame: pl.DataFrame, key_count: int, within: Sequence[str] = ()) -> Result:
        by = frame.columns[:key_count]
        names = {f"key {index}": name for index, name in enumerate(by)}
        names |= {name: name for name in frame.columns[key_count:]}
        return cls(read_as(frame.lazy(), names).collect(), by, within)

    @property
    def keys(self) -> list[str]:
        return self.frame.columns[: len(self.by)]

    @property
    def has_totals(self) -> bool:
        return "scope" in self.within

    @property
    def times(self) -> list[str]:
        return [key for key in self.keys if self.frame[key].dtype in (pl.Date, pl.Datetime)]

    @property
    def segment_title(self) -> str:
        return text.joined(self.by)

    def name(self, row: dict[str, object]) -> str:
        values = [row[key] for key in self.keys]
        scope = row.get("scope", "segment")
        if scope == "overall" or not values:
            return OVERALL
        if scope == "segment":
            return text.joined(values)
        shown = zip(self.by, values, strict=True)
        return text.joined([value if scope == f"by {name}" else "all" for name, value in shown])

    def parts(self, size: pl.Expr, most: int) -> Parts:
        """The `most` segments for which the aggregate `size` is largest."""
        keys = [*self.keys, "scope"] if self.has_totals else self.keys
        if not keys:
            return Parts({OVERALL: self.frame}, [OVERALL], 1)
        sizes = self.frame.group_by(keys, maintain_order=True).agg(size=size)
        kept = sizes.sort("size", descending=True, nulls_last=True, maintain_order=True).head(most)
        names = text.told_apart(map(self.name, kept.iter_rows(named=True)))
        named = kept.select(*keys, pl.Series("part name", names, pl.String))
        rows = self.frame.join(named, keys, nulls_equal=True, maintain_order="left")
        frames = rows.partition_by("part name", as_dict=True, include_key=False)
        return Parts({name: frame for (name,), frame in frames.items()}, names, sizes.height)


@dataclass(frozen=True)
class Parts:
    frames: dict[str, pl.DataFrame]
    """In the order of the result."""
    by_size: list[str]
    total: int

    @property
    def notes(self) -> list[str]:
        kept = len(self.frames)
        return [f"The {kept:,} largest of {self.total:,} segments."] * (kept < self.total)
