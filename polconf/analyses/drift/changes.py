"""How each metric differs from the baseline's, and whether chance could explain that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polconf.analyses.bootstrap import query_of
from polconf.analyses.drift.side import Side
from polconf.analyses.frames import left_join, with_same_keys
from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.estimates import (
    Estimates,
    error_of,
    estimate,
    freedom_of,
    interval_of,
    size_of,
)
from polconf.analyses.intervals.formulas import Interval, Sheet
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.ir.plan import Plan, double
from polconf.ir.steps import Select, Step, keep
from polconf.ir.terms import Term, add_up, call, col, prefixed, when
from polconf.metrics.registry import Request
from polconf.metrics.selection import Names
from polconf.queries.query import Display
from polconf.tasks.saved_summary import grid_error
from polconf.tasks.summary import Averaging, Needs

_BEFORE = "before_"
# With more degrees of freedom, Student's distribution is as good as normal.
_MANY = 1_000.0


class Changes:
    """The two tables count as independent samples."""

    def __init__(
        self,
        sides: Sequence[Side],
        names: Names,
        averaging: Averaging,
        confidence: Confidence | None,
    ) -> None:
        self._sides, self._confidence = sides, confidence
        self._label = ["label"] if averaging.per_class else []
        now, before = (side.task.select(names, per_class=averaging.per_class) for side in sides)
        shared = {asked.column for asked in now.asked} & {asked.column for asked in before.asked}
        self._estimates = []
        for side, own in zip(sides, (now, before), strict=True):
            metrics = own.without([asked for asked in own.asked if asked.column not in shared])
            needs = Needs(metrics, averaging, metrics.asked if confidence else ())
            found = estimate(side.task, side.segments, needs, confidence or Confidence(0.95))
            self._estimates.append(found)
        self._sheet = Sheet()
        self.columns: dict[str, Term] = {}
        """The values of the result."""
        for asked in self._estimates[0].summary.needs.metrics.asked:
            self.columns |= {asked.column + end: term for end, term in self._of(asked).items()}

    def _of(self, asked: Request) -> dict[str, Term]:
        now, before = col(asked.slot), col(_BEFORE + asked.slot)
        columns = {"": now, "_baseline": before, "_change": now - before}
        errors = (
            prefixed(grid_error(asked), prefix)
            for prefix, found in zip(("", _BEFORE), self._estimates, strict=True)
            if grid_error(asked).value in found.plan.step.names
        )
        if known := list(errors):
            columns["_change_error"] = add_up(known)
        if self._confidence is None or asked not in self._estimates[0].asked:
            return columns
        a, size = interval_of(asked), size_of(asked)
        b = Interval(*(prefixed(end, _BEFORE) for end in a))
        if all(size.value in found.plan.step.names for found in self._estimates):
            z = formulas.z_of_proportions(self._sheet, now, size, before, prefixed(size, _BEFORE))
        else:
            z = formulas.z_of_intervals(a, b, self._confidence.z)
        # Student's tails are heavier than an interval at one level shows.
        sheet, error, freedom = self._sheet, error_of(asked), freedom_of(asked)
        fewest = sheet.let("fewest", formulas.at_most(freedom, prefixed(freedom, _BEFORE)))
        spread = formulas.sqrt(error * error + prefixed(error * error, _BEFORE))
        student = formulas.normal_score(sheet, call("abs", now - before) / spread, fewest)
        z = sheet.let("size_of_z", call("abs", z))
        z = when((fewest < _MANY) & (student < z), student, z)
        _, low, high = formulas.difference(a, b)
        p_value = formulas.two_sided_p(self._sheet, z)
        return columns | {"_change_low": low, "_change_high": high, "_change_p_value": p_value}

    def _measured(self, side: Side, found: Estimates, prefix: str) -> pl.DataFrame:
        metrics = found.summary.needs.metrics.asked
        wanted = [term for asked in metrics for term in (col(asked.slot), grid_error(asked))]
        wanted += [
            end
            for asked in found.asked
            for end in (*interval_of(asked), size_of(asked), error_of(asked), freedom_of(asked))
        ]

        def plan(step: Step) -> Plan:
            names = zip(found.plan.keys, [*side.keys, *self._label], strict=True)
            keys = [replace(key, name=name) for key, name in names]
            parts = (term for term in dict.fromkeys(wanted) if term.value in step.names)
            values = [double(prefix + term.value, term) for term in parts]
            return replace(found.plan, step=step, keys=keys, values=values)

        return query_of(found, side.engine, Display("drift"), plan).collect()

    def collect(self, segments: pl.DataFrame | None = None) -> pl.DataFrame:
        """The keys and the `columns`, for these segments or else those of the current table."""
        now, before = map(self._measured, self._sides, self._estimates, ("", _BEFORE))
        keys, shared = ([*side.keys, *self._label] for side in self._sides)
        if segments is not None and keys:
            now = left_join(segments.select(keys), now, keys)
        both = scan_frame(
            left_join(now, with_same_keys(before, now, shared), shared).with_row_index()
        )
        slots = {f"result_{index}": name for index, name in enumerate(self.columns)}
        results = {slot: self.columns[name] for slot, name in slots.items()}
        step = Select(self._sheet.after(both, "changes"), keep(["index", *keys]) | results)
        return LOCAL.run(step).sort("index").drop("index").rename(slots)
