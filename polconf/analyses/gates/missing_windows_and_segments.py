"""Gives a gate a row for each window and segment that should have data, whether or not it has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from polconf.analyses.frames import left_join, with_same_keys
from polconf.errors import Limit
from polconf.tasks.windows import Window

CHECKS = Limit(
    5_000_000, "checks, one for each rule and segment", "Is an id among the segment columns?"
)
_NO_ROWS = "no rows to judge by"
_VANISHED = "the baseline has this segment, and the data has no rows of it"


class ExpectedSegments:
    """Each segment of the data or of the baseline, in each window that it should have."""

    def __init__(
        self,
        found: pl.DataFrame,
        in_baseline: pl.DataFrame | None,
        windows: Mapping[str, Window],
        rule_count: int,
    ) -> None:
        self.windows, self._rule_count = windows, rule_count
        self.vanished = found.clear().drop(windows)
        """The baseline's segments that the data lacks."""
        if in_baseline is not None:
            keys = in_baseline.columns
            aligned = with_same_keys(in_baseline, found, keys)
            if aligned.height < in_baseline.height:
                # The data's type, such as an Enum, cannot hold a segment that has vanished.
                types = {
                    key: dtype if found[key].is_null().all() else pl.String()
                    for key, dtype in in_baseline.schema.items()
                    if dtype != found.schema[key]
                }
                found, aligned = (side.cast(pl.Schema(types)) for side in (found, in_baseline))
            self.vanished = aligned.join(found, keys, how="anti", nulls_equal=True)
        self.schema, self._found = found.schema, found
        self._all = self._in_every_window(found, self.vanished)

    def typed(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.cast({key: to for key, to in self.schema.items() if key in rows.columns})

    def _in_every_window(self, found: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
        if not self.windows:
            return pl.concat([found, more]) if more.height else found
        grid = pl.concat([found, more], how="diagonal")
        for name, window in self.windows.items():
            others = grid.drop(name).unique() if grid.width > 1 else None
            each = self._rule_count * (1 if others is None else max(others.height, 1))
            starts = window.between(found[name], CHECKS.most // each).to_frame()
            full = starts if others is None else others.join(starts, how="cross")
            grid = full.select(grid.columns) if full.height else grid
        return pl.concat([found, grid]).unique()

    def rows(self, keys: Sequence[str], classes: pl.DataFrame | None = None) -> pl.DataFrame:
        """In order, with `has_rows` and a note `if_absent`. `classes` has each one's labels."""
        if not keys:
            return pl.DataFrame({"if_absent": [_NO_ROWS], "has_rows": [True]})
        own = [key for key in keys if key != "label"]
        grid = self._all.select(own).unique()
        if classes is not None:
            known = self.typed(classes).drop_nulls("label").unique()
            grid = (
                left_join(grid, self._in_every_window(known, known.clear()), own) if own else known
            )
        CHECKS.require(grid.height * self._rule_count)
        grid = grid.clear(1) if grid.is_empty() else grid.sort(keys, nulls_last=True)
        grid = grid.with_columns(if_absent=pl.lit(_NO_ROWS))
        present = self._found.select(own).unique() if own else pl.DataFrame({"has_rows": [True]})
        grid = left_join(grid, present.with_columns(has_rows=True), own)
        if self.vanished.is_empty() or not set(self.vanished.columns) <= set(own):
            return grid
        noted = self.vanished.with_columns(note=pl.lit(_VANISHED))
        grid = left_join(grid, noted, self.vanished.columns)
        return grid.with_columns(if_absent=pl.coalesce("note", "if_absent")).drop("note")

    def not_yet_due(self, checks: pl.DataFrame) -> pl.Series:
        """Which of the judged rows it is too early for.

        A window that has no rows at all is not waiting for labels, and the window that is still
        running is not excused for rows that the model did not answer.
        """
        has_rows, early = pl.col("has_rows").fill_null(False), pl.lit(False)
        too_few = (pl.col("status") == "insufficient") & (pl.col("obstacle").is_null() | ~has_rows)
        too_few |= (pl.col("status") == "fail") & pl.col("is_count") & pl.col("wants_high")
        for name, window in self.windows.items():
            if name in checks.columns:
                early |= pl.col("needs_truth") & has_rows & window.awaits_labels(checks[name])
                early |= too_few & window.is_unfinished(checks[name])
        return checks.with_columns(early=early.fill_null(False))["early"]
