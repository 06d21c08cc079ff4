"""Measures the rules that compare segments. With windows of time, that is within each window."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import polars as pl

from polconf.analyses.fairness.disparity import disparity
from polconf.analyses.fairness.extremes import fairness
from polconf.analyses.fairness.groups import Groups
from polconf.analyses.frames import left_join, rename_keys
from polconf.analyses.gates.measuring import Measurements
from polconf.analyses.gates.missing_windows_and_segments import ExpectedSegments
from polconf.analyses.gates.targets import RuleTarget
from polconf.analyses.gates.values import (
    DOWN,
    FIELDS,
    UP,
    VALUE,
    N,
    RuleValues,
    against_other,
    note_where,
    whole,
)
from polconf.tasks.segments import Key

_OBSTACLE, _IS_REFERENCE = pl.col("obstacle"), pl.col("is_reference")


class BetweenSegments:
    def __init__(
        self,
        measured: Measurements,
        windows: Mapping[str, Key],
        groups: Mapping[str, Key],
        expected: ExpectedSegments,
    ) -> None:
        self.measured, self.gate, self.expected = measured, measured.gate, expected
        self.keys, self.windows, self.groups = measured.segment_keys, list(windows), list(groups)
        self._within = [*map(pl.col, windows)] or [pl.lit(1)]
        self._compared = Groups.of(measured.task.source, groups.values(), windows.values(), 0)

    @cached_property
    def _disparities(self) -> pl.DataFrame:
        gate, measured = self.gate, self.measured
        names = [target.metrics[0] for target in measured.targets if target.family == "disparity"]
        query = disparity(
            measured.data,
            names,
            self._compared,
            gate.averaging,
            gate.confidence,
            gate.reference,
            gate.compared_with,
        )
        return rename_keys(query.collect(), [*self.windows, *self.groups])

    @property
    def _reference_has_vanished(self) -> bool:
        named = self.gate.reference
        if isinstance(named, Mapping):
            named = [named.get(output.name) for output in self._compared.outputs]
        values = tuple(named) if isinstance(named, tuple | list) else (named,)
        return named is not None and values in self.expected.vanished.rows()

    def disparity(self, target: RuleTarget) -> RuleValues:
        name, gap = target.metrics[0], target.column.partition("_")[0]
        own = self.measured.metric(name)
        if self._reference_has_vanished:
            obstacle = pl.lit("the reference segment has no rows")
            return RuleValues.of(own.rows, self.keys, obstacle=obstacle)
        # The reference has no interval against itself.
        shown = pl.col("difference").abs()
        if gap != "gap":
            shown = pl.when(_IS_REFERENCE).then(gap).otherwise(target.column)
        found = self._disparities.filter(metric=self.measured.asked(name).column)
        found = found.select(*self.keys, "is_reference", "reference_value", "p_value", shown=shown)
        rows = left_join(own.rows, found, self.keys)
        if self.gate.against == "rest":
            rows, other = self._beside_the_rest(rows, name), "the other segments"
        else:
            theirs = pl.col(FIELDS).filter(_IS_REFERENCE).first().over(self._within)
            rows, other = rows.with_columns(theirs.name.suffix("_right")), "the reference segment"
        down, up = (
            pl.when(_IS_REFERENCE).then(0.0).otherwise(reach) for reach in _reach_of_gap(gap)
        )
        # Alone, a segment is compared with nothing.
        value = pl.when(pl.len().over(self._within) > 1).then("shown")
        values = RuleValues.of(
            rows, self.keys, value=value, down=down, up=up, **against_other(other)
        )
        # The best segment is picked by the data, so that a test stands for all pairs.
        pairs = pl.len().over(self._within) / 2 if self.gate.compared_with == "best" else 1
        tests = found.select(*self.keys, pl.col("p_value") * pairs)
        return self._unless_one_prediction(values, target).tested_by(lambda: tests)

    def _beside_the_rest(self, rows: pl.DataFrame, name: str) -> pl.DataFrame:
        measured, tallies = self.measured, pl.exclude(self.keys)
        rest = measured.counts.select(tallies.sum().over(self._within) - tallies)
        need = measured.need(name)
        return rows.with_columns(
            pl.col("down", "up").max().over(self._within).name.suffix("_right"),
            n_right=N.sum().over(self._within) - N,
            unit_right="unit",
            doubt_right=pl.col("doubt").drop_nulls().first().over(self._within),
            obstacle_right=need.obstacles(measured.task, rest, self.gate.max_missing),
        )

    @cached_property
    def _criteria(self) -> pl.DataFrame:
        rows = fairness(self.measured.data, self._compared, self.gate.confidence).collect()
        return rename_keys(rows, self.windows)

    def fairness(self, target: RuleTarget) -> RuleValues:
        """It is judged once for all segments, so that each of them can make it insufficient."""
        expected, is_ratio = self.expected, "_ratio" in target.column
        grid = expected.rows(self.keys)
        parts = [
            left_join(grid, expected.typed(self.measured.metric(name).rows), self.keys)
            for name in target.metrics
        ]
        least, most = VALUE - DOWN, VALUE + UP
        widest, narrowest = most.max() - least.min(), least.max() - most.min()
        gap = VALUE.max() - VALUE.min()
        down, up = gap - narrowest.clip(0.0), widest - gap
        if is_ratio:
            gap = VALUE.min() / VALUE.max()
            down, up = gap - least.min() / most.max(), (most.min() / least.max()).clip(0, 1) - gap
        fields = {
            "n": N.fill_null(0).min(),
            "unit": pl.col("unit").sort_by(N).first().fill_null("rows") + " in one segment",
            "obstacle": "in one segment, " + _OBSTACLE.drop_nulls().first(),
            "doubt": "in one segment, " + pl.col("doubt").drop_nulls().first(),
            "down": down.fill_nan(0.0),
            "up": up.fill_nan(0.0),
        }
        rows = pl.concat(part.group_by(self._within).agg(**fields) for part in parts)
        fields |= {"unit": pl.col("unit").sort_by(N).first(), "down": DOWN.max(), "up": UP.max()}
        fields |= {name: pl.col(name).drop_nulls().first() for name in ("obstacle", "doubt")}
        rows = rows.group_by(self._within).agg(**fields) if len(parts) > 1 else rows
        criteria = self._criteria.select(*self.windows, value=target.column)
        rows = left_join(rows, criteria, self.windows)
        values = RuleValues.of(rows, self.windows, **{n: pl.col(n) for n in ("value", *fields)})
        return self._unless_one_prediction(values, target).tested_by(lambda: self._pairs(target))

    def _pairs(self, target: RuleTarget) -> pl.DataFrame:
        """Tests of each segment against the best, which allow for all pairs and rates."""
        gate, names = self.gate, target.metrics
        query = disparity(
            self.measured.data, names, self._compared, gate.averaging, gate.confidence, None, "best"
        )
        rows = rename_keys(query.collect(), [*self.windows, *self.groups])
        own = gap = pl.col("difference").abs()
        if "_ratio" in target.column:
            ends = ("value", "reference_value")
            own = (pl.min_horizontal(ends) / pl.max_horizontal(ends)).fill_nan(1.0)
            gap = -own
        tests = pl.len().over(self._within)
        return rows.select(
            *self.windows,
            p_value=pl.col("p_value") * tests * (tests / len(names) - 1) / 2,
            own_value=pl.when(gap < gap.max().over(self._within)).then(own),
        )

    def _unless_one_prediction(self, values: RuleValues, target: RuleTarget) -> RuleValues:
        """A model that gives nearly everyone the same answer treats all segments alike."""
        if not self.measured.compares_predictions(target):
            return values
        positive, negative = pl.col("predicted_positive"), pl.col("predicted_negative")
        totals = self.measured.counts.group_by(self._within).agg(positive.sum(), negative.sum())
        fewer, min_n = pl.min_horizontal(positive, negative), self.gate.min_n
        side = pl.when(positive <= negative).then(pl.lit("positive")).otherwise(pl.lit("negative"))
        text = pl.format(
            f"{{}} rows in all are predicted {{}}, {min_n:,} needed", whole(fewer), side
        )
        notes = note_where(totals, fewer < min_n, text)
        rows = left_join(values.rows, totals.select(*self.windows, note=notes), self.windows)
        return values.with_fields(obstacle=pl.coalesce(_OBSTACLE, rows["note"]))


def _reach_of_gap(gap: str) -> tuple[pl.Expr, pl.Expr]:
    """How far down and up it may lie, given how far each side may."""
    their_down, their_up, theirs = map(pl.col, ("down_right", "up_right", "reference_value"))
    if gap == "ratio":
        ratio = VALUE / theirs
        return ratio - (VALUE - DOWN) / (theirs + their_up), (VALUE + UP) / (
            theirs - their_down
        ) - ratio
    down, up = DOWN + their_up, UP + their_down
    if gap == "difference":
        return down, up
    difference = VALUE - theirs
    least, most = difference - down, difference + up
    nearest = pl.max_horizontal(least, -most, 0.0)
    return difference.abs() - nearest, pl.max_horizontal(-least, most) - difference.abs()
