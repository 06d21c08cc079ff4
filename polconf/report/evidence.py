"""Each segment's metrics, and the one rule by which a report calls a segment worse.

A segment is worse on a metric if it falls short of all rows by enough to matter, on enough rows,
and beyond chance once every segment and metric of the report has had its try.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import polars as pl

from polconf.analyses.bootstrap import query_of
from polconf.analyses.gates.targets import denominators
from polconf.analyses.gates.verdict import Verdict
from polconf.analyses.intervals.estimates import Estimates, clusters_of, estimate, size_of
from polconf.analyses.intervals.formulas import at_most
from polconf.charts import text
from polconf.charts.parts import Result
from polconf.errors import UsageError
from polconf.ir.plan import Plan, double, integer
from polconf.ir.steps import Step
from polconf.ir.terms import Term, col
from polconf.metrics.registry import Request, request
from polconf.queries.query import Display
from polconf.report.blocks import Cell
from polconf.report.context import ReportContext, Values, identity
from polconf.tasks.summary import Needs

FEWEST_ROWS, FEWEST_MISTAKES = 10, 5
# A metric that is no share of rows has only an approximate test, which needs more.
FEWEST_ROWS_UNLESS_A_SHARE = 30
# A gap matters from this share of the way from the value of all rows to the range's nearer end.
LEAST_GAP = 0.1


def beyond_chance(p_values: Sequence[float], alpha: float) -> set[int]:
    """The places of the tests that hold all at once, by Holm's method."""
    found: set[int] = set()
    for index in sorted(range(len(p_values)), key=p_values.__getitem__):
        if p_values[index] * (len(p_values) - len(found)) > alpha:
            break
        found.add(index)
    return found


def metric_named_by(rule: str) -> str | None:
    """Such as recall, for `recall_low >= 0.8`."""
    subject = re.match(r"\w*(\([^)]*\))?", rule.replace(" ", "").lower())
    words = subject[0].split("_") if subject else []
    for end in range(len(words), 0, -1):
        with suppress(UsageError):
            request(name := "_".join(words[:end]))
            return name
    return None


def keys_by_rule(gate: Verdict) -> dict[str, list[str]]:
    """A rule on all segments at once, such as one on fairness, has null for their keys."""
    return {
        checks["rule"][0]: [key for key in gate.keys if checks.get_column(key).count()]
        for checks in gate.table.partition_by("rule")
    }


@dataclass(frozen=True)
class Segment:
    values: Values
    row: Mapping[str, Any]
    """The metrics, with `rows <metric>` behind each, and the rows `used`, `labelled` and in all."""

    def rows_behind(self, column: str) -> int:
        return int(self.row[f"rows {column}"] or 0)


@dataclass(frozen=True)
class Shortfall:
    segment: Segment
    asked: Request
    gap: float
    """From the value of all rows, as a share of the metric's range."""
    p_value: float


class Evidence:
    def __init__(
        self,
        context: ReportContext,
        names: Sequence[str],
        more: Sequence[str],
        overall: Mapping[str, Any],
        gate: Verdict | None,
    ) -> None:
        """`names` are the report's metrics. `more` are measured beside them, but not judged."""
        self.context, self.overall, self._gate = context, overall, gate
        self.asked = context.task.select(names).asked
        self.result = Result(self._measure(names, more), context.columns)
        context.keep_metrics_sql(names, context.by)
        keys = self.result.keys
        self.every = [
            Segment(tuple(row[key] for key in keys), row) for row in self.result.frame.to_dicts()
        ]
        self.segments = self._in_order(
            [one for one in self.every if identity(one.values) not in context.hidden]
        )
        """Those that can be named, as a reader expects them: 2 before 10, the latest first."""

    def _measure(self, names: Sequence[str], more: Sequence[str]) -> pl.DataFrame:
        context, task = self.context, self.context.task
        selection, segments = task.select([*names, *more]), context.data.segments(context.by)
        tallies = {"used": task.complete(task.select(names).roles), "labelled": task.has("truth")}
        roles = [asked.roles for asked in selection.asked]

        def estimates(wanted: Sequence[Request]) -> Estimates:
            needs = Needs(selection, variances=wanted, row_counts=roles, tallies=tallies)
            return estimate(task, segments, needs, context.confidence)

        found = estimates(self.asked)
        with context.optional("Some intervals"):
            return _collected(found, context)
        return _collected(estimates([a for a in self.asked if a not in found.resampled]), context)

    def _in_order(self, segments: list[Segment]) -> list[Segment]:
        frame, keys = self.result.frame, self.result.keys
        if not self.result.times and pl.String not in frame.select(keys).dtypes:
            return segments

        def ranks(key: str) -> dict[str, int]:
            values = frame[key].drop_nulls().unique().sort(descending=key in self.result.times)
            ordered = sorted(values, key=text.natural) if values.dtype == pl.String else values
            return {repr(value): rank for rank, value in enumerate([*ordered, None])}

        places = {key: ranks(key) for key in dict.fromkeys([*self.result.times, *keys])}
        return sorted(segments, key=lambda one: [p[repr(one.row[k])] for k, p in places.items()])

    # The rule.

    @cached_property
    def _tests(self) -> list[Shortfall]:
        """One for each segment and metric that has enough rows to judge by."""
        return [
            test
            for asked in self.asked
            if asked.metric.better is not None and self.overall[asked.column] is not None
            for test in self._tests_of(asked)
        ]

    def _yardstick(self, asked: Request) -> float:
        """The value of all rows, or the segments' mean if that is worse.

        An AUC or an average over classes can be lower in every segment than in all rows together.
        """
        column, whole = asked.column, float(self.overall[asked.column])
        rows, value = pl.col(f"rows {column}"), pl.col(column)
        known = self.result.frame.filter(value.is_finite(), rows > 0)
        if f"size {column}" in known or known.is_empty():
            return whole
        mean: float = known.select((value * rows).sum() / rows.sum()).item()
        return min(whole, mean) if asked.metric.better == "higher" else max(whole, mean)

    def _tests_of(self, asked: Request) -> list[Shortfall]:
        from scipy.special import betainc, ndtr, ndtri

        column, whole = asked.column, self._yardstick(asked)
        sign, (low, high) = 1 if asked.metric.better == "higher" else -1, asked.metric.bounds
        best = high if sign > 0 else low
        least = LEAST_GAP * min(abs(whole - low), abs(high - whole))
        scale = high - low if math.isfinite(high - low) else abs(whole) or 1.0
        all_rows = sum(one.rows_behind(column) for one in self.every)
        task, tests = self.context.task, []
        for segment in self.segments:
            value, rows = segment.row[column], segment.rows_behind(column)
            size = segment.row.get(f"size {column}")
            end = segment.row.get(f"{column}_{'high' if sign > 0 else 'low'}")
            units = segment.row.get(f"clusters {column}", rows) or 0
            fewest = FEWEST_ROWS if size else FEWEST_ROWS_UNLESS_A_SHARE
            if value is None or end is None or units < fewest or rows == all_rows:
                continue
            gap, p_value = sign * (whole - value), 1.0
            matters = gap > 0 and gap >= least
            if matters and size and (wrong := abs(best - value)) * rows >= FEWEST_MISTAKES - 1e-9:
                # The binomial tail. All rows include the segment, which shrinks its gap.
                tail = betainc(wrong * size, size - wrong * size + 1, abs(best - whole))
                others = 1.0 if task.weighted or task.clustered else 1 - rows / all_rows
                p_value = ndtr(ndtri(tail) / math.sqrt(others))
            elif matters and not size and end != value:
                p_value = ndtr(-self.context.confidence.z * gap / abs(end - value))
            tests.append(Shortfall(segment, asked, gap / scale, float(p_value)))
        return tests

    @cached_property
    def worse(self) -> list[Shortfall]:
        """Those that are beyond chance."""
        found = beyond_chance([t.p_value for t in self._tests], self.context.confidence.tail)
        return sorted((self._tests[index] for index in sorted(found)), key=self._gravity)

    def _gravity(self, test: Shortfall) -> tuple[bool, float]:
        """First what fails the gate, and then the widest gap."""
        return test.asked.column not in self.failed(test.segment.values), -test.gap

    @property
    def nearest(self) -> Shortfall | None:
        """The gravest shortfall, whether or not it is beyond chance."""
        return min((test for test in self._tests if test.gap > 0), key=self._gravity, default=None)

    @property
    def judged(self) -> int:
        """How many segments have enough rows for some metric."""
        return len({identity(test.segment.values) for test in self._tests})

    @cached_property
    def _worse_on(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for one in self.worse:
            found[identity(one.segment.values)].add(one.asked.column)
        return dict(found)

    def is_worse(self, values: Values, column: str) -> bool:
        return column in self._worse_on.get(identity(values), ())

    @cached_property
    def _failures(self) -> dict[str, set[str]]:
        gate, found = self._gate, defaultdict(set)
        if gate is None:
            return {}
        keys = keys_by_rule(gate)
        for row in gate.table.filter(status="fail").iter_rows(named=True):
            if (own := keys[row["rule"]]) in ([], self.context.columns):
                name, values = metric_named_by(row["rule"]), tuple(row[key] for key in own)
                found[identity(values)].add(row["rule"] if name is None else request(name).column)
        return dict(found)

    def failed(self, values: Values) -> set[str]:
        """The metrics, or else the rules, on which a segment fails the gate."""
        return self._failures.get(identity(values), set())

    # Showing it.

    def cell(self, segment: Segment, column: str) -> Cell:
        """The same figure and mark wherever it stands."""
        cell = self.context.cell(segment.row, column, segment.rows_behind(column), segment.values)
        worse = self.is_worse(segment.values, column)
        if column in self.failed(segment.values):
            return replace(cell, tone="bad", mark="fails, worse" if worse else "fails")
        return replace(cell, tone="doubt", mark="worse") if worse else cell

    def is_exact(self, segment: Segment) -> bool:
        return identity(segment.values) not in self.context.rounded

    def priority(self, segments: Sequence[Segment]) -> list[int]:
        """Their places: first the marked ones, and then the latest or the largest."""

        def claim(index: int) -> tuple[bool, int]:
            one = segments[index]
            marked = bool(self.failed(one.values)) or identity(one.values) in self._worse_on
            return not marked, index if self.result.times else -one.row["rows"]

        return sorted(range(len(segments)), key=claim)


def _collected(estimates: Estimates, context: ReportContext) -> pl.DataFrame:
    summary = estimates.summary
    asked = summary.needs.metrics.asked

    def behind(one: Request) -> Term:
        if summary.averaged:
            return summary.n(one)
        counts = summary.counts(one.roles, "rows")
        return reduce(at_most, (counts.of(sorted(cells)) for cells in denominators(one)))

    def plan(step: Step) -> Plan:
        shown = estimates.shown(step)
        keys = [replace(key, name=f"key {index}") for index, key in enumerate(shown.keys)]
        more = [
            integer("rows", col("n") + col("n_missing")),
            *map(integer, summary.needs.tallies),
            *(integer(f"rows {one.column}", behind(one)) for one in asked),
            *(
                double(f"size {a.column}", size_of(a))
                for a in asked
                if size_of(a).value in step.names
            ),
        ]
        if estimates.task.clustered:
            more += [double(f"clusters {one.column}", clusters_of(one)) for one in estimates.asked]
        return replace(shown, keys=keys, values=[*shown.values, *more])

    return query_of(estimates, context.data.engine, Display("report"), plan).collect()
