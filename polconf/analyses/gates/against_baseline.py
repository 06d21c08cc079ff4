"""Measures the rules on drift and on a metric's change. Each window meets the whole baseline."""

from __future__ import annotations

from functools import cached_property

import polars as pl

from polconf.analyses.drift import Drift
from polconf.analyses.frames import left_join, rename_keys, with_same_keys
from polconf.analyses.gates.measuring import Measurements
from polconf.analyses.gates.targets import RuleTarget
from polconf.analyses.gates.values import DOWN, UP, VALUE, RuleValues, against_other
from polconf.errors import UsageError
from polconf.tasks.summary import Averaging


class AgainstBaseline:
    def __init__(self, now: Measurements, before: Measurements) -> None:
        self.now, self.before = now, before

    def _beside(self, now: RuleValues, before: RuleValues) -> pl.DataFrame:
        earlier = with_same_keys(before.rows, now.rows, before.keys)
        rows = now.rows
        if "label" in now.keys:
            # A class that has vanished from a segment is kept, as a segment is.
            groups = [key for key in before.keys if key != "label"]
            classes = earlier.select(before.keys).drop_nulls("label")
            if segments := [key for key in now.keys if key != "label"]:
                classes = left_join(rows.select(segments).unique(), classes, groups)
            gone = classes.drop_nulls("label").join(rows, now.keys, how="anti", nulls_equal=True)
            rows = pl.concat([rows, RuleValues.of(gone, now.keys).rows])
        return left_join(rows, earlier, before.keys)

    def change(self, target: RuleTarget) -> RuleValues:
        now, before = (side.metric(target.metrics[0]) for side in (self.now, self.before))
        change = VALUE - pl.col("value_right")
        down, up = DOWN + pl.col("up_right"), UP + pl.col("down_right")
        if target.column == "drop":
            change, down, up = pl.col("value_right") - VALUE, up, down
        return RuleValues.of(
            self._beside(now, before),
            now.keys,
            value=change,
            down=down,
            up=up,
            **against_other("the baseline"),
        )

    @cached_property
    def _drifts(self) -> pl.DataFrame:
        now = self.now
        query = Drift(now.data, self.before.data, [], now.segments.by, 10, Averaging())
        return rename_keys(query.collect(), now.segment_keys)

    def drift(self, target: RuleTarget) -> RuleValues:
        if target.column not in self._drifts.columns:
            raise UsageError(f"There is no {target.column}: both tables need what it is about.")
        now, before = (side.answered(target) for side in (self.now, self.before))
        distances = self._drifts.select(*now.keys, distance=target.column)
        rows = left_join(self._beside(now, before), distances, now.keys)
        return RuleValues.of(
            rows, now.keys, value=pl.col("distance"), **against_other("the baseline")
        )
