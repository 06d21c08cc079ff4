"""Holds measured values against rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polconf.analyses.frames import left_join
from polconf.backends.polars.expressions import lower
from polconf.errors import UsageError
from polconf.ir.terms import col
from polconf.metrics.rules import Rule
from polconf.tasks.segments import Key
from polconf.tasks.windows import Window

MOST_GATE_ROWS = 5_000_000
# Sums differ by this much between engines, and 0.9 - 0.88 is a little over 0.02.
_ROUNDING = 1e-12
_RULE_SCHEMA = {
    "rule": pl.String,
    "comparison": pl.String,
    "bound": pl.Float64,
    "is_count": pl.Boolean,
    "obstacle": pl.String,
}
_VALUE, _N = pl.col("value"), pl.col("n")


@dataclass(frozen=True)
class Reading:
    """A subject's `value` in each segment, with `n`, the rows behind it."""

    rows: pl.LazyFrame
    keys: Sequence[str]
    is_count: bool = False
    """A count is exact however few rows there are."""
    obstacle: str | None = None
    """Why there are no values."""


def _require_few(segment_count: int, rule_count: int) -> None:
    if segment_count * rule_count > MOST_GATE_ROWS:
        raise UsageError(
            f"{rule_count:,} rule(s) in {segment_count:,} segments are past the limit of "
            f"{MOST_GATE_ROWS:,} checks. Is an id among the segment columns?"
        )


def every_segment(found: pl.DataFrame, by: Mapping[str, Key], rule_count: int) -> pl.DataFrame:
    """The segments that have rows, and those for the windows of time that have none."""
    grid = found = found.unique()
    for name, key in by.items():
        if isinstance(key, Window) and name in found.columns:
            others = grid.drop(name).unique() if grid.width > 1 else None
            most = MOST_GATE_ROWS // rule_count // (1 if others is None else max(others.height, 1))
            starts = key.between(found[name], most).to_frame()
            full = starts if others is None else others.join(starts, how="cross")
            grid = pl.concat([grid, full.select(grid.columns)]).unique()
    _require_few(grid.height, rule_count)
    return grid.clear(1) if grid.is_empty() else grid.sort(grid.columns, nulls_last=True)


def judge(readings: Mapping[Rule, Reading], by: Mapping[str, Key], min_n: int) -> pl.DataFrame:
    """A row for each rule and segment, in the order of the rules."""
    rules = pl.DataFrame(
        [
            (r.text, r.comparison, r.bound, one.is_count, one.obstacle)
            for r, one in readings.items()
        ],
        _RULE_SCHEMA,
        orient="row",
    ).with_row_index("place")
    alike: dict[tuple[str, ...], dict[int, pl.LazyFrame]] = defaultdict(dict)
    for place, reading in enumerate(readings.values()):
        alike[tuple(reading.keys)][place] = reading.rows.select(
            *reading.keys,
            _VALUE.cast(pl.Float64),
            _N.cast(pl.Int64),
            place=pl.lit(place, pl.UInt32),
        )
    parts = []
    for keys, measured in alike.items():
        first = next(iter(measured.values()))
        _require_few(first.select(pl.len()).collect(engine="in-memory").item(), len(measured))
        rows = pl.concat(measured.values()).collect(engine="in-memory")
        wanted = rules[list(measured)]
        if keys:
            grid = every_segment(rows.select(keys), by, len(readings))
            wanted = wanted.join(grid, how="cross", maintain_order="left_right")
        parts.append(left_join(wanted, rows, ["place", *keys]))
    table = pl.concat(parts, how="diagonal").sort("place", maintain_order=True)
    return _with_status(table.lazy(), set(rules["comparison"]), min_n).collect(engine="in-memory")


def _with_status(rows: pl.LazyFrame, comparisons: set[str], min_n: int) -> pl.LazyFrame:
    gap, is_count, holds = _VALUE - pl.col("bound"), pl.col("is_count"), pl.col("holds")
    excess = pl.when(gap.abs() <= _ROUNDING * pl.col("bound").abs()).then(0.0).otherwise(gap)
    tests = (
        pl.when(comparison=sign).then(lower(Rule("", "", sign, 0.0).holds(col("excess"))))
        for sign in comparisons
    )
    note = (
        pl.when(pl.col("obstacle").is_not_null())
        .then("obstacle")
        .when(is_count & ~holds)
        .then(None)
        .when(_N == 0)
        .then(pl.lit("no rows to judge by"))
        .when(_VALUE.is_null())
        .then(pl.lit("the value is undefined"))
        .when(~is_count & (min_n > _N))
        .then(pl.lit(f"n is under {min_n:,}"))
    )
    status = (
        pl.when(pl.col("note").is_not_null())
        .then(pl.lit("insufficient"))
        .when(holds)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("fail"))
    )
    return (
        rows.with_columns(_VALUE.fill_nan(None), _N.fill_null(0))
        .with_columns(excess=excess)
        .with_columns(holds=pl.coalesce(tests))
        .with_columns(note=note)
        .with_columns(status=status)
    )
