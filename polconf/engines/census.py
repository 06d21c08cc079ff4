"""Refuses a column of ids before grouping by it has filled the memory.

Distinct values are estimated from a sample of their hashes, for as long as new ones keep coming.
"""

from __future__ import annotations

import polars as pl

from polconf.engines.base import read, source_of
from polconf.errors import UsageError
from polconf.steps import Scan, Step, Variety

# At the limit, so many values are in the sample. The margin is nine of its standard errors.
_SAMPLE, _MARGIN = 8_192, 1.1
_FIRST_ROWS, _MOST_ROWS = 20_000, 1_000_000


class _Census:
    def __init__(self, limit: Variety) -> None:
        self._limit, self._one_in = limit, max(limit.most // _SAMPLE, 1)
        self._sample: set[int] = set()
        self._rows_with_no_news = 0

    @property
    def is_settled(self) -> bool:
        return self._rows_with_no_news >= _FIRST_ROWS

    def count(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.is_settled:
            hashes, known = rows.select(self._limit.names).hash_rows(), len(self._sample)
            self._sample.update(hashes.filter(hashes % self._one_in == 0).unique().to_list())
            if len(self._sample) * self._one_in > _MARGIN * self._limit.most:
                raise UsageError(self._limit.complaint)
            quiet = self._rows_with_no_news + rows.height
            self._rows_with_no_news = quiet if len(self._sample) == known else 0
        return rows


def look_ahead(root: Step) -> None:
    """For each source that is cheap to read twice."""
    scans = (step for step in root.walk() if isinstance(step, Scan) and source_of(step).is_local)
    for (_, limit), scan in {(s.source, one): s for s in scans for one in s.limits}.items():
        height = source_of(scan).height([scan.columns[limit.names[0]]])
        if height is not None and height <= limit.most:
            continue
        census, rows, start, size = _Census(limit), read(scan).select(limit.names), 0, _FIRST_ROWS
        while not census.is_settled and census.count(rows.slice(start, size).collect()).height:
            start, size = start + size, min(4 * size, _MOST_ROWS)


def watched(scan: Scan) -> pl.LazyFrame:
    """The scan's rows, counted as they pass."""
    rows = read(scan)
    for limit in scan.limits:
        rows = rows.map_batches(_Census(limit).count, streamable=True)
    return rows
