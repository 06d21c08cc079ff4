"""Compares predictions with a baseline. The two may be on different engines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.drift import distributions as plans
from polconf.analyses.frames import left_join, rename_keys, type_keys, with_same_keys
from polconf.analyses.metrics import metrics
from polconf.charts.dots import (
    values,
)
from polconf.charts.figure import (
    Figure,
)
from polconf.charts.parts import Result
from polconf.errors import Limit, UsageError, require_whole
from polconf.ir.plan import require_distinct_names
from polconf.ir.steps import Aggregate
from polconf.ir.terms import count
from polconf.metrics.selection import Names
from polconf.queries.query import Display, Query, collect
from polconf.tasks.segments import By, Key, Segments, as_keys
from polconf.tasks.summary import Averaging
from polconf.tasks.task import Task
from polconf.tasks.windows import Window

if TYPE_CHECKING:
    from polconf.analyses.drift.distances import Sample

MOST_DRIFT_SCORES = 200_000_000
DRIFT_SEGMENTS = Limit(100_000, "segments in drift", "Is an id among the segment columns?")
MOST_DRIFT_BINS = 1_000
_MEASURES = ("psi", "ks", "js")
_UNKNOWN = (None, None, None)


class _Side:
    """The current table or the baseline, with its keys under the names that both share."""

    def __init__(self, evaluation: Predictions[Task], by: dict[str, Key]) -> None:
        self.evaluation, self.task, self.keys = evaluation, evaluation.task, list(by)
        self.segments = Segments(self.task.source, by.values(), limit=DRIFT_SEGMENTS)
        self._classes = plans.classes(self.task, self.segments)

    def classes(self) -> pl.DataFrame:
        """A row for each segment, with `n` and a list of its predicted `classes`."""
        rows = rename_keys(collect(self._classes, self.evaluation.engine), self.keys).with_columns(
            whole=True
        )
        keys = [*self.keys, "whole"]
        sizes = rows.group_by(keys).agg(pl.col("n").sum())
        DRIFT_SEGMENTS.require(sizes.height)
        if isinstance(rows.schema["label"], pl.List):
            rows = rows.with_columns(pl.col("label").list.unique()).explode(
                "label", empty_as_null=False
            )
        if "unclassified" in rows.columns:
            rows = rows.filter(unclassified=0)
        masses = rows.drop_nulls("label").group_by(*keys, "label").agg(pl.col("mass").sum())
        lists = masses.group_by(keys).agg(classes=pl.struct("label", "mass"))
        table = left_join(sizes, lists, keys).drop("whole")
        return table if self.keys or table.height else table.clear(1)

    def with_scores(self, table: pl.DataFrame, precision: type[pl.DataType]) -> pl.DataFrame:
        """Adds lists of each segment's `score` and, unless all count once, their `mass`."""
        engine, many = self.evaluation.engine, table["n"].sum() > MOST_DRIFT_SCORES
        step = plans.scores(
            self.task, self.segments, merged=many or engine.name not in ("polars", "duckdb")
        )
        if many and engine.run(Aggregate(step, (), {"n": count()})).item() > MOST_DRIFT_SCORES:
            raise UsageError(
                f"There are over {MOST_DRIFT_SCORES:,} distinct scores, which is drift's limit. "
                "Round the scores, or take a shorter period."
            )
        rows, keys = engine.run(step), self.segments.keys
        rows = rows.cast({"score": precision})
        values = pl.exclude(keys).cast(pl.Float64)
        lists = rows.group_by(keys).agg(values) if keys else rows.select(values.implode())
        return left_join(table, rename_keys(type_keys(lists, self.segments), self.keys), self.keys)


class Drift(Query):
    """See `Evaluation.drift`."""

    def __init__(
        self,
        current: Predictions[Task],
        baseline: Predictions[Task],
        names: Names,
        by: By,
        bins: int,
        averaging: Averaging,
    ) -> None:
        by = as_keys(by)
        keys = current.segments(by).columns
        super().__init__(Display("drift", keys, _chart), keys)
        require_whole("bins", bins, 2, MOST_DRIFT_BINS)
        self.bins, self.segments = int(bins), Segments(current.task.source, by)
        every = dict(zip(self.segments.keys, self.segments.by, strict=True))
        shared = {name: key for name, key in every.items() if not isinstance(key, Window)}
        self.now, self.before = _Side(current, every), _Side(baseline, shared)
        tasks = (current.task, baseline.task)
        self.kinds = [
            kind
            for kind, possible in (
                ("score", [t.has_scores for t in tasks]),
                ("pred", [t.can_predict for t in tasks]),
            )
            if all(possible)
        ]
        if not self.kinds:
            raise UsageError("One table has only scores and the other none. Give both the same.")
        listed = list(names) if isinstance(names, Iterator) else names
        self.metrics: list[Any] = []
        if listed or (listed is None and all(task.has_truth for task in tasks)):
            self.metrics = [
                metrics(side.evaluation, listed, side.segments, averaging)
                for side in (self.now, self.before)
            ]
        require_distinct_names([name for name, _ in self._columns])

    @property
    def _shared_metrics(self) -> dict[str, Any]:
        if not self.metrics:
            return {}
        now, before = (
            {value.name: value.dtype for value in query.plan.values[2:]} for query in self.metrics
        )
        return {name: dtype for name, dtype in now.items() if name in before}

    @property
    def _columns(self) -> list[tuple[str, Any]]:
        return [
            *((key.name, key.dtype) for key in self.segments.outputs),
            *((name, pl.Int64()) for name in ("n", "n_baseline")),
            *((f"{kind}_{name}", pl.Float64()) for kind in self.kinds for name in _MEASURES),
            *(
                (name + ending, pl.Float64())
                for name in self._shared_metrics
                for ending in ("", "_baseline", "_change")
            ),
        ]

    def collect(self) -> pl.DataFrame:
        keys, shared = self.now.keys, self.before.keys
        now, before = self.now.classes(), self.before.classes()
        if "score" in self.kinds:
            # The same score, stored once as Float32 and once as Float64, has not moved.
            dtypes = [plans.score_type(side.task) for side in (self.now, self.before)]
            precision = pl.Float32 if pl.Float32 in dtypes else pl.Float64
            now = self.now.with_scores(now, precision)
            before = self.before.with_scores(before, precision)
        before = with_same_keys(before, now, shared)
        if shared and keys == shared:
            # A segment that has vanished is drift too.
            gone = before.select(keys).join(now.select(keys), keys, how="anti", nulls_equal=True)
            now = pl.concat([now, gone], how="diagonal")
        places = before.select(*shared, n_baseline="n").with_row_index("place")
        rows = left_join(now.select(*keys, "n"), places, shared)
        rows = rows.with_columns(pl.col("n", "n_baseline").fill_null(0))
        for kind in self.kinds:
            found = (self._of_scores if kind == "score" else _of_classes)(
                now, before, rows["place"]
            )
            schema = {f"{kind}_{name}": pl.Float64 for name in _MEASURES}
            rows = rows.hstack(pl.DataFrame(found, schema, orient="row"))
        rows = self._with_metrics(rows.drop("place"))
        rows = rows.sort(keys, nulls_last=True) if keys else rows
        return rename_keys(rows, [key.name for key in self.segments.outputs])

    def _of_scores(
        self, now: pl.DataFrame, before: pl.DataFrame, places: pl.Series
    ) -> Sequence[Any]:
        from polconf.analyses.drift import distances

        def sample(table: pl.DataFrame, index: int) -> Sample | None:
            lists = [table[name][index] for name in ("score", "mass") if name in table.columns]
            if lists[0] is None or lists[0].is_empty():
                return None
            return distances.Sample.of(self.bins, *(values.to_numpy() for values in lists))

        # Sorting is most of the work, so the baseline's goes on beside the current table's.
        with ThreadPoolExecutor(1) as thread:
            used = places.drop_nulls().unique().to_list()
            earlier = thread.submit(lambda: {place: sample(before, place) for place in used})
            current = [sample(now, index) for index in range(now.height)]
        pairs = zip(current, map(earlier.result().get, places), strict=True)
        return [distances.of_scores(a, b) if a and b else _UNKNOWN for a, b in pairs]

    def _with_metrics(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not (names := list(self._shared_metrics)):
            return rows
        now, before = (
            rename_keys(query.collect(), side.keys).select(
                *side.keys, pl.col(names).cast(pl.Float64)
            )
            for query, side in zip(self.metrics, (self.now, self.before), strict=True)
        )
        before = with_same_keys(before, now, self.before.keys).rename(
            {n: f"{n}_baseline" for n in names}
        )
        rows = left_join(left_join(rows, now, self.now.keys), before, self.before.keys)
        changes = {f"{name}_change": pl.col(name) - pl.col(f"{name}_baseline") for name in names}
        values = (name for name, _ in self._columns[len(self.now.keys) :])
        return rows.with_columns(**changes).select(*self.now.keys, *values)

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema(self._columns)

    def sql(self, dialect: str | None = None) -> str:
        raise UsageError(
            "drift has no SQL form: each table is reduced where it lives, and the two are compared "
            "here. Call collect()."
        )


def _of_classes(now: pl.DataFrame, before: pl.DataFrame, places: pl.Series) -> Sequence[Any]:
    import numpy as np

    from polconf.analyses.drift import distances

    kinds = [
        table["classes"].explode(empty_as_null=False).struct.unnest() for table in (before, now)
    ]
    with_same_keys(kinds[0], kinds[1], ["label"])  # Refuses labels of another type.
    current, baseline = (
        [
            {one["label"]: one["mass"] for one in classes or ()}
            for classes in table["classes"].to_list()
        ]
        for table in (now, before)
    )

    def compare(one: dict[Any, float], other: dict[Any, float]) -> Any:
        labels = sorted(one | other)
        masses = (np.array([side.get(label, 0.0) for label in labels]) for side in (one, other))
        return distances.of_classes(*masses) if one and other else _UNKNOWN

    return [
        compare(one, {} if p is None else baseline[p])
        for one, p in zip(current, places, strict=True)
    ]


def _chart(result: Result) -> Figure:
    """The distances and the changes, without the values that the changes are made from."""
    changed = [name.removesuffix("_change") for name in result.frame.columns[len(result.by) :]]
    behind = [
        n for name in changed if f"{name}_baseline" in changed for n in (name, f"{name}_baseline")
    ]
    return values(Result(result.frame.drop(*set(behind) - {"n"}), result.by), "Drift", zero=True)
