"""Measures what a gate's rules are about, with as few scans as it can."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import polars as pl

from polconf.analyses.audit import Inspection, audit_plan
from polconf.analyses.audit.findings import KINDS
from polconf.analyses.audit.tally import AuditPlan
from polconf.analyses.bootstrap import query_of
from polconf.analyses.frames import rename_keys
from polconf.analyses.gates.judging import Reading
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.targets import Subject, denominators
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import estimate
from polconf.analyses.intervals.formulas import at_most
from polconf.errors import DataError, UsageError
from polconf.ir.plan import Plan, integer
from polconf.ir.steps import Step
from polconf.ir.terms import Term
from polconf.metrics.registry import Request, request
from polconf.queries.query import Display
from polconf.tasks.binary import BinaryTask
from polconf.tasks.segments import Key
from polconf.tasks.summary import Averaging, Needs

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
    def averaging(self) -> Averaging:
        return Averaging(self.gate.per_class, self.gate.average or "macro")

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """Every metric that a rule needs, beside `n` and the rows behind each: `rows_<metric>`."""
        data, task, gate = self.evaluation, self.task, self.gate
        if not self._names:
            return rename_keys(data.sizes(task.roles, self.by).collect(), self.segment_keys)
        selection = task.select(self._names, per_class=gate.per_class)
        ranged = [s.metrics[0] for s in self.subjects if s.family == "metric" and s.interval]
        wanted = task.select(ranged, per_class=gate.per_class).asked if ranged else []
        counted = [asked.roles for asked in selection.asked]
        needs = Needs(selection, self.averaging, wanted, counted, self._riding or {})
        estimates = estimate(
            task, data.segments(self.by), needs, Confidence(gate.ci, seed=gate.seed)
        )
        summary = estimates.summary

        def behind(asked: Request) -> Term:
            if summary.averaged:
                return summary.n(asked)
            counts = summary.counts(asked.roles, "rows")
            sizes = (counts.of(sorted(cells)) for cells in denominators(asked))
            return reduce(at_most, sizes)

        def plan(step: Step) -> Plan:
            shown = estimates.shown(step)
            more = [integer(f"rows_{asked.column}", behind(asked)) for asked in selection.asked]
            keys = [
                replace(key, name=name) for key, name in zip(shown.keys, self.keys, strict=True)
            ]
            return replace(
                shown, keys=keys, values=[*shown.values, *more, *map(integer, needs.tallies)]
            )

        return query_of(estimates, data.engine, Display("check"), plan).collect()

    def rows_behind(self, names: Iterable[str]) -> pl.Expr:
        """Over `metrics`: the smallest denominator of these metrics, in rows."""
        return pl.min_horizontal([f"rows_{request(name).column}" for name in names] or ["n"])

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
