"""Measures the rules that are about the audit's findings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.audit import Inspection, audit_plan
from polconf.analyses.audit.findings import KINDS, error_column
from polconf.analyses.audit.tally import LABEL_ROWS, UNMATCHED
from polconf.analyses.frames import left_join, rename_keys
from polconf.analyses.gates.measuring import Measurements
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.targets import RuleTarget
from polconf.analyses.gates.values import N, RuleValues
from polconf.errors import UsageError, option
from polconf.ir.terms import Term
from polconf.tasks.segments import Key
from polconf.tasks.task import Task

_TOTALS = ("audit_errors", "audit_findings")


class AuditRules:
    def __init__(
        self,
        data: Predictions[Task],
        gate: Gate,
        by: Mapping[str, Key],
        targets: Sequence[RuleTarget],
    ) -> None:
        self._engine, self._keys = data.engine, list(by)
        if any(target.column == "label_coverage" for target in targets):
            data.task.require_truth()
        named = {target.finding for target in targets} - set(_TOTALS)
        wanted = set(named)
        if any(target.column == "audit_findings" for target in targets):
            wanted.update(KINDS)
        elif any(target.column == "audit_errors" for target in targets):
            wanted.update(name for name, kind in KINDS.items() if kind.can_be_error)
        self._plan = audit_plan(data.task, by.values(), gate.id, wanted)
        if impossible := named - self._plan.names:
            cure = [option("id"), option("score")]
            if UNMATCHED in impossible:
                cure = [option("truth_from")]
            raise UsageError(
                f"These columns can never show {min(impossible)}, so its rule could not fail. "
                f"Give what it is about, such as {' or '.join(cure)}, or drop the rule."
            )
        self.tallies: dict[str, Term] = {
            f"finding_{name}": where for name, where in self._plan.over_rows().items()
        }
        """The findings as counts that ride on the gate's own scan, if all of them can."""

    @cached_property
    def _inspected(self) -> pl.DataFrame:
        return rename_keys(Inspection(self._plan, self._engine).tally(), self._keys)

    def values(self, target: RuleTarget, measured: Measurements) -> RuleValues:
        counts, keys = measured.counts, self._keys
        tally = counts.select(*keys, "all_rows").with_columns(obstacle=measured.obstacles(target))
        if self.tallies:
            found = {name.removeprefix("finding_"): counts[name] for name in self.tallies}
            tally = tally.with_columns(n="all_rows", **found)
        else:
            tally = left_join(tally, self._inspected, keys)
        tally = tally.with_columns(no_rows=(N == 0).cast(pl.Int64))
        rows, n = pl.col(target.finding), N
        if target.finding == UNMATCHED:
            # A label that has no prediction has no segment either.
            tally, keys, n = tally.head(1), [], pl.col(LABEL_ROWS)
        if target.column in _TOTALS:
            kinds = [*self._plan.names]
            if target.column == "audit_errors":
                kinds = [c for name in kinds if (c := error_column(name)) is not None]
            value = pl.sum_horizontal(pl.col(kinds) > 0)
        elif target.column.endswith("_coverage"):
            value = (n - rows) / n
        else:
            value = rows / n if target.column.endswith("_share") else rows
        return RuleValues.of(tally, keys, value=value, n=n, obstacle=pl.col("obstacle"))
