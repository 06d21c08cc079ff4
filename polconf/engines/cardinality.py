"""Refuses a column of ids before grouping by it has filled the memory.

Distinct values are estimated from a sample of their hashes, for as long as new ones keep coming.
"""

from __future__ import annotations

import os

import polars as pl

from polconf.engines.base import read, source_of
from polconf.errors import UsageError
from polconf.ir.steps import CardinalityLimit, Scan, Step

# At the limit, so many values are in the sample. The margin is nine of its standard errors.
_SAMPLE, _MARGIN = 8_192, 1.1
_FIRST_ROWS, _MOST_ROWS = 20_000, 1_000_000


class _DistinctCounter:
    def __init__(self, limit: CardinalityLimit) -> None:
        self.limit, self._one_in = limit, max(limit.most // _SAMPLE, 1)
        self._sample: set[int] = set()
        self._rows_with_no_news = 0

    @property
    def is_settled(self) -> bool:
        return self._rows_with_no_news >= _FIRST_ROWS

    def count(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.is_settled:
            hashes, known = rows.select(self.limit.names).hash_rows(), len(self._sample)
            self._sample.update(hashes.filter(hashes % self._one_in == 0).unique().to_list())
            if len(self._sample) * self._one_in > _MARGIN * self.limit.most:
                raise UsageError(self.limit.complaint)
            quiet = self._rows_with_no_news + rows.height
            self._rows_with_no_news = quiet if len(self._sample) == known else 0
        return rows


def look_ahead(root: Step) -> None:
    """For each source that is cheap to read twice."""
    scans = (step for step in root.walk() if isinstance(step, Scan) and source_of(step).is_local)
    for scan in {(scan.source, *scan.limits): scan for scan in scans if scan.limits}.values():
        most, start, size = _most_values(scan), 0, _FIRST_ROWS
        counters = [_DistinctCounter(limit) for limit in scan.limits if most > limit.most]
        while counters:
            names = [name for one in counters for name in one.limit.names]
            rows = read(scan).select(names).slice(start, size).collect()
            counters = [one for one in counters if one.count(rows).height and not one.is_settled]
            start, size = start + size, min(4 * size, _MOST_ROWS)


def _most_values(scan: Scan) -> int:
    """The rows or, of files too many to count, the bytes: an id takes at least one."""
    source = source_of(scan)
    height = source.height([scan.columns[scan.limits[0].names[0]]])
    return sum(map(os.path.getsize, source.files)) if height is None else height


def watched(scan: Scan) -> pl.LazyFrame:
    """The scan's rows, counted as they pass."""
    rows = read(scan)
    for limit in scan.limits:
        rows = rows.map_batches(_DistinctCounter(limit).count, streamable=True)
    return rows
