"""Runs an audit: the engine reduces the rows to cells, and Polars looks those over."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import TypeAlias, cast

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.audit.findings import KINDS, Finding
from polconf.analyses.audit.labels import text_keys
from polconf.analyses.audit.tally import CONTRADICTIONS, AuditPlan
from polconf.analyses.frames import type_keys
from polconf.backends.polars.expressions import lower
from polconf.charts.dots import (
    MOST_DOTS,
    bars,
    row_names,
)
from polconf.charts.figure import (
    BLUE,
    RED,
    Figure,
    category,
)
from polconf.charts.parts import Result
from polconf.engines.base import Engine
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.errors import Limit
from polconf.ir.steps import Step
from polconf.queries.query import Display, PlanQuery, Query, collect
from polconf.sources.base import Source
from polconf.tasks.late_labels import LateLabels, id_columns
from polconf.tasks.segments import By, Segments
from polconf.tasks.task import Task

AUDITED_SEGMENTS = Limit(
    1_000_000, "segments in an audit", "If an id is among the segment columns, name it as the id."
)
_EXAMPLES_SHOWN, _EXAMPLE_LENGTH = 5, 40
Ids: TypeAlias = str | Iterable[str] | None


def tolerant(task: Task) -> Task:
    """The task of the same files, read so that no value stops the reading."""
    source = task.source
    if isinstance(source, LateLabels):
        return task.of(source.map(lambda table: table.tolerant()))
    return task.of(cast(Source, source).tolerant())


def audit_plan(task: Task, by: By, id: Ids, wanted: Collection[str] = KINDS) -> AuditPlan:
    task = tolerant(task)
    return AuditPlan(
        task, Segments(task.source, by, limit=AUDITED_SEGMENTS), id_columns(id), wanted
    )


class Inspection:
    """One run of an audit's plan."""

    def __init__(self, plan: AuditPlan, engine: Engine) -> None:
        self.plan = plan
        cells, keys = self._typed(engine.run(plan.cells)), plan.segments.keys
        AUDITED_SEGMENTS.require(cells.n_unique(keys) if keys else 1)
        self._marked = LOCAL.run(plan.marked(scan_frame(cells)))
        coverage = None if plan.coverage is None else scan_frame(engine.run(plan.coverage))
        self._tally = LOCAL.run(plan.tally(scan_frame(self._marked), coverage))
        if plan.contradictions is not None and self._tally[CONTRADICTIONS].sum():
            counted = scan_frame(engine.run(plan.contradictions))
            self._tally = LOCAL.run(plan.with_contradictions(scan_frame(self._tally), counted))

    def _typed(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A database gives no type for a column of nulls."""
        task, segments = self.plan.task, self.plan.segments
        label = task.label_type.dtype or pl.Null()
        label = label if task.exclusive else pl.List(label)
        types = {
            **dict.fromkeys(segments.keys, pl.Null()),
            **dict.fromkeys(text_keys(segments), pl.String()),
            **dict.fromkeys(("flagged", "has_weight"), pl.Boolean()),
            **dict.fromkeys(("n", "state"), pl.Int64()),
            **dict.fromkeys(("truth", "pred"), label),
        }
        blank = [name for name, dtype in cells.schema.items() if dtype == pl.Null]
        return cells.cast({name: types.get(name, pl.Float64()) for name in blank})

    def tally(self) -> pl.DataFrame:
        """The plan's sums for each segment, whose keys go by their internal names."""
        return type_keys(self._tally, self.plan.segments)

    def findings(self) -> pl.DataFrame:
        found = [f for f in self.plan.findings if self._tally[f.name].sum()]
        keys = self.plan.segments.keys
        none = self._marked.clear().select(*keys, kind=pl.lit(0, pl.Int64), examples=pl.lit(""))
        examples = pl.concat(
            [
                none.clear(),
                *(self._examples(finding, keys) for finding in found if finding.examples),
            ]
        )
        plan = self.plan.rows(scan_frame(self._tally), scan_frame(examples), found)
        rows = collect(plan, LOCAL)
        tenths = (1000 * (1 - pl.col("share")) + 1e-9).floor().cast(pl.Int64)
        explained = pl.format("{} Label coverage is {}.{}%.", "message", tenths // 10, tenths % 10)
        missing = pl.col("finding") == "missing_truth"
        return rows.with_columns(message=pl.when(missing).then(explained).otherwise("message"))

    def _examples(self, finding: Finding, keys: Sequence[str]) -> pl.DataFrame:
        cells = self._marked.lazy().with_columns(
            kind=pl.lit(list(KINDS).index(finding.name), pl.Int64)
        )
        groups, value = [*keys, "kind"], pl.col("examples")
        parts = [cells.select(*groups, examples=lower(term)) for term in finding.examples]
        values = pl.concat(parts, how="vertical_relaxed").drop_nulls("examples").unique()
        text = value.cast(pl.String)
        if values.collect_schema()["examples"] == pl.String:
            # Quoted, so that stray spaces show.
            cut = (
                pl.when(text.str.len_chars() > _EXAMPLE_LENGTH)
                .then(pl.lit("...'"))
                .otherwise(pl.lit("'"))
            )
            text = "'" + text.str.head(_EXAMPLE_LENGTH) + cut
        first = (
            values.sort("examples")
            .with_columns(examples=text)
            .group_by(groups)
            .agg(value.head(_EXAMPLES_SHOWN))
        )
        return first.with_columns(value.list.join(", ")).collect()


class Audit(Query):
    """See `Evaluation.audit`."""

    def __init__(self, data: Predictions[Task], by: By, id: Ids) -> None:
        plan, engine = audit_plan(data.task, by, id), data.engine
        keys = plan.segments.columns
        super().__init__(Display("audit", keys, _chart), [*keys, "finding"])
        self.plan, self.engine = plan, engine
        # Also finds a segment column that is named like a column of the result.
        self._whole = PlanQuery(self.display, plan.rows(self._tally, plan.cells), engine)

    @cached_property
    def _tally(self) -> Step:
        plan = self.plan
        tally = plan.tally(plan.marked(plan.cells, as_sql=True), plan.coverage)
        if plan.contradictions is None:
            return tally
        return plan.with_contradictions(tally, plan.contradictions)

    def collect(self) -> pl.DataFrame:
        return Inspection(self.plan, self.engine).findings()

    @property
    def schema(self) -> pl.Schema:
        return self._whole.schema

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        """The same findings, without `examples`."""
        return PlanQuery(self.display, self.plan.rows(self._tally), self.engine).sql(
            dialect, checks=checks
        )


def _chart(result: Result) -> Figure:
    frame = result.frame
    ranked = frame.sort(pl.col("severity") != "error", -pl.col("count"), maintain_order=True)
    shown = ranked.head(MOST_DOTS).to_dicts()
    names = row_names(result, shown, "finding")
    rows = [
        {"name": name, "value": row["count"], "severity": row["severity"]}
        for name, row in zip(names, shown, strict=True)
    ]
    colour = category("severity", ["error", "warning"], scale={"range": [RED, BLUE]})
    notes = [f"The {len(rows)} gravest of {frame.height:,}."] if len(rows) < frame.height else []
    if not rows:
        return bars("Audit findings", rows, {"value": BLUE}, ["Nothing was found."])
    return bars("Audit findings", rows, colour, notes)
