"""Runs a gate."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import polars as pl

from polconf.analyses.drift import Drift
from polconf.analyses.fairness.disparity import disparity
from polconf.analyses.fairness.extremes import fairness
from polconf.analyses.fairness.groups import Groups
from polconf.analyses.frames import left_join, rename_keys, with_same_keys
from polconf.analyses.gates.judging import Reading, judge
from polconf.analyses.gates.measuring import Readings
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.targets import SIZES, Family, Subject
from polconf.analyses.gates.verdict import COLUMNS, Verdict
from polconf.analyses.intervals import Confidence
from polconf.errors import DataError, UsageError
from polconf.ir.plan import require_distinct_names
from polconf.metrics.registry import request
from polconf.metrics.rules import Rule
from polconf.tasks.binary import BinaryTask
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.windows import Window

_VALUE, _N = pl.col("value"), pl.col("n")


class GateRun:
    """Windows of time are never compared with each other: segments are, within each window."""

    def __init__(self, evaluation: Any, gate: Gate, baseline: Any) -> None:
        self.evaluation, self.gate, self.baseline = evaluation, gate, baseline
        self._segments = segments = Segments(evaluation.task.source, gate.by)
        self.by = dict(zip(segments.keys, segments.by, strict=True))
        self.windows = {name: key for name, key in self.by.items() if isinstance(key, Window)}
        self.groups = {name: key for name, key in self.by.items() if name not in self.windows}
        self.shown = {name: key.column for name, key in self.by.items()}
        self.shown |= {"label": "label"} if gate.per_class else {}
        require_distinct_names([*self.shown.values(), *COLUMNS])
        self._require_settings()
        self.current = Readings(evaluation, gate, self.by, gate.rules.values())

    def _of(self, *families: Family) -> list[Subject]:
        return [subject for subject in self.gate.rules.values() if subject.family in families]

    def _require_settings(self) -> None:
        gate, task = self.gate, self.evaluation.task
        binary = isinstance(task, BinaryTask)
        for rule, subject in gate.rules.items():
            compares = subject.family in ("disparity", "fairness")
            if subject.family in ("drift", "change") and self.baseline is None:
                raise UsageError(f"{rule.text!r} compares with a baseline. Give baseline=.")
            if subject.family == "change" and not self.baseline.task.has_truth:
                raise UsageError(
                    f"{rule.text!r} needs true labels in the baseline, which has none."
                )
            if compares and not self.groups:
                raise UsageError(f"{rule.text!r} compares segments. Give by=.")
            if gate.per_class and (compares or subject.column in SIZES):
                raise UsageError(
                    f"{rule.text!r} is not for one class. Check it without per_class=."
                )
            if subject.family == "fairness" and not binary:
                raise UsageError(
                    f"{rule.text!r} is for two classes. Bound a disparity, such as accuracy_ratio."
                )
        if gate.per_class and not isinstance(task, MulticlassTask):
            raise UsageError("per_class= is for a multiclass task. Drop it.")
        if gate.average is not None and binary:
            raise UsageError("average= is for several classes. Drop it.")

    def verdict(self) -> Verdict:
        rules = self.gate.rules
        readings = {r: self.current.audit(s) for r, s in rules.items() if s.family == "audit"}
        try:
            readings |= {r: self._read(s) for r, s in rules.items() if r not in readings}
        except DataError as error:
            # A rule that is there to catch bad data has its say before the bad data stops all.
            if not readings or self._judged(readings).status != "fail":
                raise
            seen = next(iter(readings.values()))
            nothing = seen.rows.with_columns(value=None, n=0)
            stopped = Reading(nothing, seen.keys, obstacle=str(error))
            readings = dict.fromkeys(rules, stopped) | readings
        return self._judged({rule: readings[rule] for rule in rules})

    def _judged(self, readings: dict[Rule, Reading]) -> Verdict:
        dtypes = zip(self.by, self._segments.outputs, strict=True)
        every_key = pl.DataFrame(schema={name: output.dtype for name, output in dtypes})
        table = pl.concat([every_key, judge(readings, self.by, self.gate.min_n)], how="diagonal")
        shown = {name: column for name, column in self.shown.items() if name in table.columns}
        return Verdict(table.select(*shown, *COLUMNS).rename(shown))

    def _read(self, subject: Subject) -> Reading:
        readers = {
            "metric": self.current.metric,
            "change": self._change,
            "drift": self._drift,
            "disparity": self._disparity,
            "fairness": self._fairness,
        }
        return readers[subject.family](subject)

    @cached_property
    def _before(self) -> Readings:
        return Readings(self.baseline, self.gate, self.groups, self._of("change"))

    def _change(self, subject: Subject) -> Reading:
        metric = Subject("metric", request(subject.metrics[0]).column, subject.metrics)
        now, before = self.current.metric(metric), self._before.metric(metric)
        rows, earlier = now.rows.collect(), before.rows.collect()
        both = left_join(rows, with_same_keys(earlier, rows, before.keys), before.keys).lazy()
        was = pl.col("value_right")
        return Reading(
            both.select(
                *now.keys,
                value=_VALUE - was if subject.column == "change" else was - _VALUE,
                n=pl.min_horizontal(_N, pl.col("n_right").fill_null(0)),
            ),
            now.keys,
        )

    @cached_property
    def _drifts(self) -> pl.DataFrame:
        query = Drift(self.evaluation, self.baseline, [], list(self.by.values()), 10, Averaging())
        return rename_keys(query.collect(), list(self.by))

    def _drift(self, subject: Subject) -> Reading:
        if subject.column not in self._drifts.columns:
            raise UsageError(f"There is no {subject.column}: both tables need what it is about.")
        n = pl.min_horizontal("n", "n_baseline")
        return Reading(
            self._drifts.lazy().select(*self.by, value=subject.column, n=n), list(self.by)
        )

    @property
    def _groups(self) -> Groups:
        by, within = list(self.groups.values()), list(self.windows.values())
        return Groups.of(self.evaluation.task.source, by, within, 0)

    @cached_property
    def _disparities(self) -> pl.DataFrame:
        gate, names = self.gate, [subject.metrics[0] for subject in self._of("disparity")]
        confidence, averaging = Confidence(gate.ci, seed=gate.seed), self.current.averaging
        query = disparity(
            self.evaluation,
            names,
            self._groups,
            averaging,
            confidence,
            gate.reference,
            gate.compared_with,
        )
        return rename_keys(query.collect(), [*self.windows, *self.groups])

    def _disparity(self, subject: Subject) -> Reading:
        keys, within = list(self.by), list(self.windows) or pl.lit(1)
        behind = self.current.metrics.select(*keys, n=self.current.rows_behind(subject.metrics))
        own = self._disparities.filter(metric=request(subject.metrics[0]).column).drop("n")
        reference = pl.col("is_reference")
        # The reference has no interval against itself, and alone it is compared with nothing.
        value = pl.when(reference).then(subject.column.partition("_")[0]).otherwise(subject.column)
        value = pl.col("difference").abs() if subject.column == "gap" else value
        rows = (
            left_join(own, behind, keys)
            .lazy()
            .select(
                *keys,
                value=pl.when(pl.len().over(within) > 1).then(value),
                n=pl.min_horizontal(_N, _N.filter(reference).min().over(within)),
            )
        )
        return Reading(rows, keys)

    @cached_property
    def _criteria(self) -> pl.DataFrame:
        rows = fairness(self.evaluation, self._groups, Confidence(self.gate.ci)).collect()
        return rename_keys(rows, list(self.windows))

    def _fairness(self, subject: Subject) -> Reading:
        keys, least = list(self.windows), self.current.rows_behind(subject.metrics).min()
        metrics = self.current.metrics
        behind = metrics.group_by(keys).agg(n=least) if keys else metrics.select(n=least)
        rows = left_join(behind, self._criteria.select(*keys, value=subject.column), keys)
        return Reading(rows.lazy(), keys)
