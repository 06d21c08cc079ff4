"""Measures what a gate's rules are about, with as few scans as it can."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any

import polars as pl

from polconf.errors import DataError, UsageError
from polconf.ir.terms import TRUE, Term
from polconf.metrics.record import outcomes
from polconf.metrics.registry import request
from polconf.plans.audit.findings import KINDS
from polconf.plans.audit.tally import AuditPlan
from polconf.plans.segments import Key
from polconf.plans.tasks.binary import BinaryTask
from polconf.quality.audit import Inspection, audit_plan
from polconf.quality.frames import beside, rename_keys
from polconf.quality.gates.gate import Gate
from polconf.quality.gates.judging import Reading
from polconf.quality.gates.subjects import Subject, denominators

_N = pl.col("n")


class Readings:
    """The metrics and audit findings of one evaluation, by segment."""

    def __init__(
        self, evaluation: Any, gate: Gate, by: dict[str, Key], subjects: Iterable[Subject]
    ) -> None:
        self.evaluation, self.task, self.gate = evaluation, evaluation.task, gate
        self.by, self.subjects = list(by.values()), list(subjects)
        self.segment_keys = list(by)
        self.keys = [*by, "label"] if gate.per_class else list(by)
        self._names = list(dict.fromkeys(name for s in self.subjects for name in s.metrics))
        self._binary = isinstance(self.task, BinaryTask)

    @property
    def averaging(self) -> dict[str, Any]:
        return {} if self.gate.average is None else {"average": self.gate.average}

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """Every metric that a rule needs, beside `n` and the rows in each cell: `rows_tp`..."""
        evaluation = self.evaluation
        if not self._names:
            return rename_keys(evaluation.sizes(by=self.by).collect(), self.segment_keys)
        options: dict[str, Any] = {"by": self.by}
        if ranged := [s.metrics[0] for s in self.subjects if s.family == "metric" and s.interval]:
            options |= {"ci": self.gate.ci, "ci_for": ranged, "seed": self.gate.seed}
        if self.gate.per_class:
            rows = rename_keys(evaluation.per_class(self._names, **options).collect(), self.keys)
            return beside(rows, self._class_rows(rows), self.keys)
        if self._binary:
            task = copy(self.task)
            rates = any(request(name).metric.kind == "rate" for name in self._names)
            task.tallies = _cell_rows(task, predictions=rates) | (self._riding or {})
            evaluation = type(evaluation)(task, evaluation.engine)
        rows = evaluation.metrics(self._names, **self.averaging, **options).collect()
        return rename_keys(rows, self.keys)

    def _class_rows(self, classes: pl.DataFrame) -> pl.DataFrame:
        keys, rows = self.segment_keys, pl.col("count")
        cells = rename_keys(self.evaluation.confusion(by=self.by).collect(), keys)
        used = cells.drop_nulls(["truth", "pred"])
        hit = pl.col("truth") == pl.col("pred")
        true = used.group_by(*keys, label="truth").agg(
            rows_tp=rows.filter(hit).sum(), rows_fn=rows.filter(~hit).sum()
        )
        wrong = used.group_by(*keys, label="pred").agg(rows_fp=rows.filter(~hit).sum())
        table = beside(beside(classes.select(self.keys), true, self.keys), wrong, self.keys)
        table = table.with_columns(pl.selectors.starts_with("rows_").fill_null(0))
        n = (pl.col("rows_tp") + pl.col("rows_fn")).sum().over(keys or pl.lit(1))
        return table.with_columns(
            n=n, rows_tn=n - pl.sum_horizontal("rows_tp", "rows_fn", "rows_fp")
        )

    def rows_behind(self, names: Iterable[str]) -> pl.Expr:
        """Over `metrics`: the smallest denominator of these metrics, in rows."""
        if not (self._binary or self.gate.per_class):
            return _N
        sets = {cells for name in names for cells in denominators(request(name))}
        sums = [pl.sum_horizontal(f"rows_{cell}" for cell in cells) for cells in sets]
        return pl.min_horizontal(_N, *sums)

    def metric(self, subject: Subject) -> Reading:
        is_count = all(request(name).metric.kind == "count" for name in subject.metrics)
        rows = self.metrics.lazy().select(
            *self.keys, value=subject.column, n=self.rows_behind(subject.metrics)
        )
        return Reading(rows, self.keys, is_count)

    @cached_property
    def _audit(self) -> AuditPlan | None:
        asked = {s.column.removesuffix("_share") for s in self.subjects if s.family == "audit"}
        wanted = set(asked)
        if "label_coverage" in asked:
            self.task.require_truth()
            wanted.add("missing_truth")
        for total in asked & {"audit_findings", "audit_errors"}:
            wanted.update(self._kinds(total))
        if not wanted:
            return None
        plan = audit_plan(self.task, self.by, self.gate.id, wanted)
        if impossible := asked & set(KINDS) - {"no_rows", *(f.name for f in plan.findings)}:
            raise UsageError(
                f"These columns can never show {min(impossible)}, so its rule could not fail. "
                "Give what it is about, such as id= or score=, or drop the rule."
            )
        return plan

    @cached_property
    def _riding(self) -> dict[str, Term] | None:
        """The findings as counts that ride on the scan for the metrics, if all can."""
        return self._audit.over_rows() if self._audit and self._binary and self._names else None

    @cached_property
    def _tally(self) -> pl.DataFrame:
        assert self._audit is not None
        tally = None
        if self._riding is not None:
            with suppress(DataError):
                tally = self.metrics.select(*self.keys, *self._riding, n=_N + pl.col("n_missing"))
        if tally is None:
            tally = Inspection(self._audit, self.evaluation.engine).tally()
        return rename_keys(tally, self.segment_keys).with_columns(no_rows=(_N == 0).cast(pl.Int64))

    @staticmethod
    def _kinds(total: str) -> list[str]:
        return [
            n for n, (level, _) in KINDS.items() if total == "audit_findings" or level == "error"
        ]

    def audit(self, subject: Subject) -> Reading:
        name, tally = subject.column, self._tally
        value: pl.Expr
        if name == "label_coverage":
            value = (_N - pl.col("missing_truth")) / _N
        elif name.endswith("_share"):
            value = pl.col(name.removesuffix("_share")) / _N
        elif name in KINDS:
            value = pl.col(name)
        else:
            value = pl.sum_horizontal(
                pl.col(n) > 0 for n in self._kinds(name) if n in tally.columns
            )
        rows = tally.lazy().select(*self.segment_keys, value=value, n=_N)
        is_share = name == "label_coverage" or name.endswith("_share")
        return Reading(rows, self.segment_keys, is_count=not is_share)


def _cell_rows(task: BinaryTask, *, predictions: bool) -> dict[str, Term]:
    """The rows in each cell, whatever they weigh. Without `predictions`, all are flagged."""
    cells = outcomes(task.actual, task.predicted if predictions else TRUE)
    return {f"rows_{name}": task.n(cell & task.intact) for name, cell in cells.items()}
