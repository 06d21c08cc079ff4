"""The search for slices, which takes several queries: one for each feature, then one to count."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import polars as pl

from polconf.engines.base import Engine
from polconf.errors import UsageError, require_whole
from polconf.ir.plan import require_distinct_names
from polconf.plans.columns import require_number
from polconf.plans.inference import slices as plans
from polconf.plans.inference.confidence import Confidence
from polconf.plans.inference.slices import Feature, Lattice
from polconf.plans.inference.subject import Subject
from polconf.plans.segments import Bins, By, Key, Segments, as_keys
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.task import Task
from polconf.queries.query import PlanQuery, Query

MOST_SLICE_DEPTH = 4
_FIGURES = ("value", "value_low", "value_high", "overall", "difference", "p_value", "p_adjusted")
_COLUMNS: dict[Any, Any] = {
    "slice": pl.String,
    "depth": pl.Int64,
    "metric": pl.String,
    "n": pl.Int64,
} | dict.fromkeys(_FIGURES, pl.Float64)


@dataclass(frozen=True)
class Settings:
    depth: int
    min_n: int
    bins: int
    fdr: float
    k: int

    def __post_init__(self) -> None:
        require_whole("depth", self.depth, 1, MOST_SLICE_DEPTH)
        require_whole("min_n", self.min_n, 0, 2**62)
        require_whole("bins", self.bins, 2, 100)
        require_whole("k", self.k, 1, plans.MOST_SLICES)
        if not 0 < require_number("fdr", self.fdr) <= 0.25:
            raise UsageError(f"fdr must be above 0 and at most 0.25, not {self.fdr!r}.")


class Slices(Query):
    def __init__(
        self,
        task: Task,
        engine: Engine,
        features: By,
        metric: str,
        segments: Segments,
        settings: Settings,
        confidence: Confidence,
    ) -> None:
        super().__init__("slices")
        self._task, self._engine, self._segments = task, engine, segments
        self._settings, self._confidence = settings, confidence
        self._keys = list(dict.fromkeys(as_keys(features)))
        if not self._keys:
            raise UsageError("There is nothing to search. Name some columns as features.")
        plans.require_few_sets(len(self._keys), settings.depth)
        Segments(task.source, self._keys).groups  # noqa: B018 (refuses unknown and nested columns)
        require_distinct_names([*(key.name for key in segments.outputs), *_COLUMNS])
        self._asked, *more = Subject(task).choose(metric).asked
        known = self._asked.metric
        if more or known.kind != "rate" or known.better is None:
            raise UsageError(
                "slices takes one rate that has a worse direction, such as error_rate, recall or "
                f"f1, not {metric!r}."
            )
        if not isinstance(task, BinaryTask) and known.name not in ("accuracy", "error_rate"):
            raise UsageError("For several classes, slices takes error_rate or accuracy.")
        self._checked = PlanQuery(self.method, Subject(task).plan(metric, segments), engine)

    @property
    def schema(self) -> pl.Schema:
        keys = list(self._checked.schema.items())[: len(self._segments.keys)]
        return pl.Schema(dict(keys) | _COLUMNS)

    def sql(self, dialect: str | None = None) -> str:
        raise UsageError(
            "slices has no SQL form: it bins the features, counts, and then tests in Python. "
            "Call collect(), which leaves the counting to the engine."
        )

    def collect(self) -> pl.DataFrame:
        from polconf.stats import slices as statistics

        settings, schema = self._settings, self.schema
        segment_count = self._checked.collect().height
        lattice = Lattice([*map(self._feature, self._keys)], settings.depth, segment_count)
        plan = lattice.counts(self._task, self._segments)
        counts = PlanQuery(self.method, plan, self._engine).collect()
        if counts.is_empty():
            return pl.DataFrame(schema=schema)
        # The counts come in the order of their segments. A key's name may read as a pattern.
        keys = counts.get_columns()[: len(self._segments.keys)]
        unnamed = pl.DataFrame([key.alias(str(index)) for index, key in enumerate(keys)])
        group = (unnamed.to_struct() if keys else pl.zeros(counts.height, eager=True)).rle_id()
        search = statistics.Search(self._task, self._asked, settings.min_n, settings.fdr)
        found = search.discoveries(lattice, statistics.spread(counts, group, lattice))
        worst = search.worst(found, self._confidence, settings.k)
        rows = group.arg_unique().gather(worst["group"])
        return pl.DataFrame([*(key[rows] for key in keys), *worst.select(*_COLUMNS).cast(_COLUMNS)])

    def _feature(self, key: Key) -> Feature:
        if isinstance(key, Bins):
            return Feature.of_bins(key)
        task, run = self._task, self._engine.run
        dtype = task.source.dtype(task.source.resolve(key.column))
        numeric = dtype is not None and dtype.is_numeric()
        if not numeric or (dtype is not None and dtype.is_integer()):
            common = run(plans.common_values(task, key, dtype, self._settings.min_n))
            if not numeric or (common.height and common["kinds"][0] <= plans.FEW_INTEGERS):
                return Feature.of_values(key, common["found"].sort().to_list())
        ranges = run(plans.quantile_ranges(task, key, dtype, self._settings.bins))
        edges = plans.round_edges(sorted(ranges.select("least", "most").rows()), dtype)
        if not edges:
            # One value, or none: only its absence can set rows apart.
            return Feature.of_presence(key)
        return Feature.of_bins(Bins(key.column, tuple(edges)))
