"""The search for slices, which takes several queries: one for each feature, then one to count."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.frames import left_join
from polconf.analyses.intervals import Confidence, variances
from polconf.analyses.slices import features as plans
from polconf.analyses.slices.features import Feature, Lattice
from polconf.charts.dots import (
    MOST_DOTS,
    dot_layers,
    dot_view,
    estimate,
    reading_notes,
    row_names,
)
from polconf.charts.figure import (
    MUTED,
    Figure,
    mark,
)
from polconf.charts.parts import Result
from polconf.errors import Limit, UsageError, option, require_whole
from polconf.ir.plan import require_distinct_names
from polconf.queries.query import Query, collect
from polconf.tasks.columns import require_number
from polconf.tasks.segments import Bins, By, Key, Segments, as_keys
from polconf.tasks.summary import Needs
from polconf.tasks.task import Task

DEPTH = Limit(4, "features in one slice", "Lower depth.")
_FIGURES = ("value", "value_low", "value_high", "overall", "difference", "p_value", "p_adjusted")
_COLUMNS: dict[Any, Any] = {
    "slice": pl.String,
    "depth": pl.Int64,
    "metric": pl.String,
    "n": pl.Int64,
} | dict.fromkeys(_FIGURES, pl.Float64)


@dataclass(frozen=True)
class SliceSearch:
    depth: int
    min_n: int
    bins: int
    fdr: float
    k: int

    def __post_init__(self) -> None:
        require_whole("depth", self.depth, 1, DEPTH.most)
        require_whole("min_n", self.min_n, 0, 2**62)
        require_whole("bins", self.bins, 2, 100)
        require_whole("k", self.k, 1, plans.SLICES.most)
        if not 0 < require_number("fdr", self.fdr) <= 0.25:
            raise UsageError(f"fdr must be above 0 and at most 0.25, not {self.fdr!r}.")


class Slices(Query):
    def __init__(
        self,
        data: Predictions[Task],
        features: By,
        metric: str,
        by: By,
        settings: SliceSearch,
        confidence: Confidence,
    ) -> None:
        task, segments = data.task, data.segments(by, limit=plans.SLICES)
        selection = task.select(metric)
        display = data.display("slices", segments, _chart, selection.roles)
        super().__init__(display, [*segments.columns, "slice"])
        self._task, self._engine, self._segments = task, data.engine, segments
        self._settings, self._confidence = settings, confidence
        self._keys = list(dict.fromkeys(as_keys(features)))
        if not self._keys:
            raise UsageError("There is nothing to search. Name some columns as features.")
        plans.FEATURE_SETS.require(math.comb(len(self._keys), min(settings.depth, len(self._keys))))
        found = Segments(task.source, self._keys)
        if found.groups and found.overlap:
            raise UsageError(
                "A row has one value of a feature. Give lists of tags and rolling windows to "
                f"{option('by')}, or make a column for each tag."
            )
        require_distinct_names([*(key.name for key in segments.outputs), *_COLUMNS])
        self._asked, *more = selection.asked
        known = self._asked.metric
        if more or known.kind != "rate" or known.better is None:
            raise UsageError(
                "slices takes one rate that has a worse direction, such as error_rate, recall or "
                f"f1, not {metric!r}."
            )
        if task.has_classes and known.statistic != "share of rows":
            raise UsageError("For several classes, slices takes error_rate or accuracy.")
        tallies = variances.unclustered_rows(task, selection.asked)
        plan = task.summarise(segments, Needs(selection, tallies=tallies)).plan
        if tallies:
            step, fault = variances.cluster_fault(plan.step)
            plan = replace(plan, step=step, faults=[*plan.faults, fault])
        self._checked = data.query(display, plan)

    @property
    def schema(self) -> pl.Schema:
        keys = list(self._checked.schema.items())[: len(self._segments.keys)]
        return pl.Schema(dict(keys) | _COLUMNS)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        raise UsageError(
            "slices has no SQL form: it bins the features, counts, and then tests in Python. "
            "Call collect(), which leaves the counting to the engine."
        )

    def collect(self) -> pl.DataFrame:
        from polconf.analyses.slices import search as statistics

        settings, schema = self._settings, self.schema
        segment_count = self._checked.collect().height
        lattice = Lattice([*map(self._feature, self._keys)], settings.depth, segment_count)
        plan = lattice.counts(self._task, self._asked.metric, self._segments)
        counts = collect(plan, self._engine)
        if counts.is_empty():
            return pl.DataFrame(schema=schema)
        # The counts come in the order of their segments. A key's name may read as a pattern.
        keys = counts.get_columns()[: len(self._segments.keys)]
        unnamed = pl.DataFrame([key.alias(str(index)) for index, key in enumerate(keys)])
        group = (unnamed.to_struct() if keys else pl.zeros(counts.height, eager=True)).rle_id()
        task, asked, segments = self._task, self._asked, self._segments
        search = statistics.Search(task, asked, settings.min_n, settings.fdr, self._confidence)
        sums = statistics.spread(counts, group, lattice)
        found = search.discoveries(lattice, sums)
        if task.clustered and found.height:
            # Clusters only weaken a finding, so they are summed for these slices alone.
            narrow, slices = statistics.with_parents(lattice, found)
            rows = collect(narrow.cluster_sums(task, asked.metric, segments, slices), self._engine)
            named = [*map(pl.Series.alias, keys, segments.keys), group.alias("group")]
            rows = left_join(rows, pl.DataFrame(named).unique(), segments.keys)
            found = search.discoveries(
                lattice, sums, statistics.by_features(rows, len(sums), narrow)
            )
        worst = search.worst(found, settings.k)
        firsts = group.arg_unique().gather(worst["group"])
        return pl.DataFrame(
            [*(key[firsts] for key in keys), *worst.select(*_COLUMNS).cast(_COLUMNS)]
        )

    def _feature(self, key: Key) -> Feature:
        if isinstance(key, Bins):
            return Feature.of_bins(key)
        task, run = self._task, self._engine.run
        dtype = task.source.dtype(task.source.resolve(key.column))
        numeric = dtype is not None and dtype.is_numeric()
        if not numeric or (dtype is not None and dtype.is_integer()):
            common = run(
                plans.common_values(task, self._asked.roles, key, dtype, self._settings.min_n)
            )
            if not numeric or (common.height and common["kinds"][0] <= plans.FEW_INTEGERS):
                return Feature.of_values(key, common["found"].sort().to_list())
        ranges = run(
            plans.quantile_ranges(task, self._asked.roles, key, dtype, self._settings.bins)
        )
        edges = plans.round_edges(sorted(ranges.select("least", "most").rows()), dtype)
        if not edges:
            # One value, or none: only its absence can set rows apart.
            return Feature.of_presence(key)
        return Feature.of_bins(Bins(key.column, tuple(edges)))


def _chart(result: Result) -> Figure:
    frame = result.frame
    shown = frame.head(MOST_DOTS).to_dicts()
    names = row_names(result, shown, "slice")
    rows = [
        estimate(row, "value") | {"name": name, "overall": row["overall"]}
        for name, row in zip(names, shown, strict=True)
    ]
    layers = dot_layers(names, shown[0]["metric"] if shown else None)
    for layer in layers:
        layer["encoding"]["y"]["axis"]["labelLimit"] = 480
    place = {"x": {"field": "overall", "type": "quantitative"}, "y": layers[0]["encoding"]["y"]}
    overall = mark("tick", place, color=MUTED, size=12, thickness=1.5)
    notes = [f"The first {len(rows)} of {frame.height:,} slices."] * (len(rows) < frame.height)
    notes += ["Ticks are the value for all rows." if rows else "No slice stands out from chance."]
    return Figure("Worst slices", dot_view([overall, *layers]), rows, notes + reading_notes(rows))
