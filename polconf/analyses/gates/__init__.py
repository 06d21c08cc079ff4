"""Runs a gate: measures what its rules are about, and judges each rule in each segment."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.gates.against_baseline import AgainstBaseline
from polconf.analyses.gates.audit_rules import AuditRules
from polconf.analyses.gates.between_segments import BetweenSegments
from polconf.analyses.gates.judging import judge
from polconf.analyses.gates.measuring import Measurements
from polconf.analyses.gates.missing_windows_and_segments import ExpectedSegments
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.targets import Family, RuleTarget
from polconf.analyses.gates.values import RuleValues
from polconf.analyses.gates.verdict import COLUMNS, Verdict
from polconf.errors import DataError, UsageError, option
from polconf.ir.plan import require_distinct_names
from polconf.metrics.rules import Rule
from polconf.tasks.task import Task
from polconf.tasks.windows import Window


class GateRun:
    def __init__(
        self, data: Predictions[Task], gate: Gate, baseline: Predictions[Task] | None
    ) -> None:
        self.data, self.gate, self.baseline = data, gate, baseline
        segments = data.segments(gate.by)
        self.by = dict(zip(segments.keys, segments.by, strict=True))
        self.windows = {name: key for name, key in self.by.items() if isinstance(key, Window)}
        self.groups = {name: key for name, key in self.by.items() if name not in self.windows}
        self.shown = {name: key.column for name, key in self.by.items()}
        self.shown |= {"label": "label"} if gate.per_class else {}
        require_distinct_names([*self.shown.values(), *COLUMNS])
        self._require_settings()
        self._on_findings = {r: t for r, t in gate.targets.items() if t.family == "audit"}
        self._audit = None
        if self._on_findings:
            self._audit = AuditRules(data, gate, self.by, [*self._on_findings.values()])

    def _require_settings(self) -> None:
        gate, task = self.gate, self.data.task
        for rule, target in gate.targets.items():
            problem = None
            if target.estimated and (self.baseline is None or gate.per_class):
                problem = f"needs a binary task, and labelled rows as {option('baseline')}."
            elif target.uses_baseline and self.baseline is None:
                problem = f"compares with a baseline. Give {option('baseline')}."
            elif target.family == "change" and self.baseline and not self.baseline.task.has_truth:
                if "truth" in (target.roles(task.roles) or ()):
                    problem = "needs true labels in the baseline, which has none."
            elif target.compares_segments and not self.groups:
                problem = f"compares segments. Give {option('by')}."
            elif gate.per_class and (target.compares_segments or target.family == "size"):
                problem = f"is not for one class. Check it without {option('per_class')}."
            elif target.family == "fairness" and task.has_classes:
                problem = "is for two classes. Bound a disparity, such as accuracy_ratio."
            if problem:
                raise UsageError(f"{rule.text!r} {problem}")
        if gate.per_class and not task.has_classes:
            raise UsageError(
                f"{option('per_class')} is for a multiclass or multilabel task. Drop it."
            )
        for name, value in {"average": gate.average, "average_over": gate.average_over}.items():
            if value is not None and not task.has_classes:
                raise UsageError(f"{option(name)} is for several classes. Drop it.")

    def verdict(self) -> Verdict:
        try:
            return self._judged(self.gate.targets)
        except DataError as error:
            # A rule that is there to catch bad data has its say before the bad data stops all.
            if self._on_findings:
                verdict = self._judged(self._on_findings, stopped_by=str(error))
                if verdict.status == "fail":
                    return verdict
            raise

    def _judged(self, targets: Mapping[Rule, RuleTarget], stopped_by: str | None = None) -> Verdict:
        gate, audit = self.gate, self._audit
        now = Measurements(
            self.data, gate, self.by, targets.values(), audit.tallies if audit else {}
        )
        before = in_baseline = None
        if self.baseline is not None:
            compared = (target for target in targets.values() if target.uses_baseline)
            before = Measurements(self.baseline, gate, self.groups, compared)
            in_baseline = before.counts.select(list(self.groups)) if self.groups else None
        found = now.counts.select(list(self.by))
        expected = ExpectedSegments(found, in_baseline, self.windows, len(gate.targets))

        measures: dict[Family, Callable[[RuleTarget], RuleValues]] = {
            "size": now.size,
            "metric": now.level,
        }
        if audit is not None:
            measures["audit"] = lambda target: audit.values(target, now)
        if before is not None:
            earlier = AgainstBaseline(now, before)
            measures |= {"change": earlier.change, "drift": earlier.drift}
            measures["estimate"] = earlier.estimate
        if self.groups:
            between = BetweenSegments(now, self.windows, self.groups, expected)
            measures |= {"disparity": between.disparity, "fairness": between.fairness}
        stopped = RuleValues.of(now.counts, list(self.by), obstacle=pl.lit(stopped_by))
        measured = {
            rule: measures[target.family](target) if rule in targets else stopped
            for rule, target in gate.targets.items()
        }

        checks, not_due = judge(gate, measured, expected, now.task.roles)
        table = pl.concat([pl.DataFrame(schema=expected.schema), checks], how="diagonal")
        shown = {name: column for name, column in self.shown.items() if name in table.columns}
        return Verdict(table.select(*shown, *COLUMNS).rename(shown), now.sizes(), not_due)
