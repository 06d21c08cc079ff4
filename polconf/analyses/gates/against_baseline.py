"""Measures the rules that use a baseline, all of which each window of time is compared with."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import polars as pl

from polconf.analyses.drift.comparison import Comparison
from polconf.analyses.estimate import Estimate
from polconf.analyses.frames import left_join, rename_keys, with_same_keys
from polconf.analyses.gates.measuring import Measurements
from polconf.analyses.gates.targets import RuleTarget, denominators, rows_called, target_of
from polconf.analyses.gates.values import DOWN, UP, VALUE, N, RuleValues, against_other, fewest
from polconf.errors import UsageError
from polconf.metrics.registry import request


class AgainstBaseline:
    def __init__(self, now: Measurements, before: Measurements) -> None:
        self.now, self.before = now, before
        self._estimates: dict[str, pl.DataFrame] = {}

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
        fields = {"value": change, "down": down, "up": up} | against_other("the baseline")
        p_value = f"{self.now.asked(target.metrics[0]).column}_change_p_value"
        values = RuleValues.of(self._beside(now, before), now.keys, **fields)
        return values.tested_by(lambda: self._changes.select(*now.keys, p_value=p_value))

    @cached_property
    def _both(self) -> Comparison:
        return Comparison(self.now.data, self.before.data, self.now.segments.by)

    @cached_property
    def _changes(self) -> pl.DataFrame:
        names = [target.metrics[0] for target in self.now.targets if target.family == "change"]
        return self._both.changes(names, self.now.gate.averaging, self.now.gate.confidence)

    @cached_property
    def _outputs(self) -> dict[str, pl.DataFrame]:
        return self._both.outputs(tests=True)

    @cached_property
    def _features(self) -> dict[str, pl.DataFrame]:
        columns = (target.feature for target in self.now.targets if target.feature)
        return self._both.features([*dict.fromkeys(columns)], tests=True)

    def drift(self, target: RuleTarget) -> RuleValues:
        variable, _, distance = target.column.rpartition("_")
        found = self._features[target.feature] if target.feature else self._outputs.get(variable)
        if found is None:
            raise UsageError(f"There is no {target.column}: both tables need what it is about.")
        now, before = (side.answered(target) for side in (self.now, self.before))
        found = found.select(*now.keys, distance=distance, p_value=f"{distance}_p_value")
        rows = left_join(self._beside(now, before), found, now.keys)
        fields = {"value": pl.col("distance")} | against_other("the baseline")
        return RuleValues.of(rows, now.keys, **fields).tested_by(lambda: found)

    def estimate(self, target: RuleTarget) -> RuleValues:
        """Its `n` is the rows that the metric's smallest denominator is expected to have."""
        now, gate, asked = self.now, self.now.gate, request(target.estimated)
        sides = ["prevalence", *(["selection_rate"] if "pred" in asked.roles else [])]
        if asked.column not in self._estimates:
            names = [target.estimated, *sides]
            query = Estimate(now.data, self.before.data, names, now.segments.by, gate.confidence)
            self._estimates[asked.column] = rename_keys(query.collect(), now.segment_keys)
        positive, flagged = pl.col("estimated_prevalence"), pl.col("estimated_selection_rate")
        shares = {
            frozenset({"tp", "fn"}): positive,
            frozenset({"fp", "tn"}): 1 - positive,
            frozenset({"tp", "fp"}): flagged,
            frozenset({"fn", "tn"}): 1 - flagged,
            frozenset({"tp", "fp", "fn"}): pl.max_horizontal(positive, flagged),
        }
        own = now.answered(target)
        unit = "clusters" if now.task.clustered else "rows"
        sizes = {
            rows_called(cells, frozenset()).replace("rows", unit): (
                N * shares.get(cells, pl.lit(1.0))
            ).round()
            for cells in denominators(asked)
        }
        rows = left_join(own.rows, self._estimates[asked.column].drop("n"), own.keys)
        rows = rows.with_columns(**fewest(sizes)).with_columns(
            unit="expected " + pl.col("unit"), **self._reference
        )
        fields = {"value": pl.col(target.column)} | against_other("the baseline")
        return RuleValues.of(rows, own.keys, **fields)

    @cached_property
    def _reference(self) -> dict[str, pl.Expr]:
        """The whole baseline calibrates the scores, so it needs what an AUC of it would."""
        gate = replace(self.now.gate, per_class=False)
        whole = Measurements(self.before.data, gate, {}, [target_of("roc_auc")]).metric("roc_auc")
        row = whole.rows.row(0, named=True)
        return {f"{name}_right": pl.lit(row[name], to) for name, to in whole.rows.schema.items()}
