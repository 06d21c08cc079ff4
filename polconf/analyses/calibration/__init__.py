"""Mean probability beside event rate, by bin or by grade."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.calibration.chart import chart as chart
from polconf.analyses.curves.gains import BINS, binned_points, bins_plan, equal_bins
from polconf.analyses.intervals import Confidence
from polconf.errors import UsageError, option, require_choice, require_whole, run_instead
from polconf.ir.plan import Plan, double, integer, require_distinct_names
from polconf.ir.steps import Aggregate, Filter, Join, Select, Step, derive, keep
from polconf.ir.terms import Term, call, col, count, largest, smallest, total, unsigned_zero, when
from polconf.metrics.record import SCORED
from polconf.queries.query import PlanQuery, Query, collect
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.columns import require_number
from polconf.tasks.losses import uniform_edges
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Key, Segments, as_keys
from polconf.tasks.task import CLUSTER, MASS, Check

_BIN = col("bin_number")
_TESTS = (
    "event_rate_low",
    "event_rate_high",
    "p_binomial",
    "p_jeffreys",
    "hosmer_lemeshow",
    "p_hosmer_lemeshow",
)


@dataclass(frozen=True)
class _Binning:
    bins: int | None = None
    strategy: str | None = None
    edges: Iterable[float] | None = None
    grades: str | Key | None = None

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value is not None]
        if len(given) > 1 and given != ["bins", "strategy"]:
            raise UsageError(
                f"{option(given[0])} and {option(given[-1])} would each choose the bins. Give one."
            )
        require_whole("bins", self.count, 1, BINS.most)
        require_choice("strategy", self.strategy or "quantile", ("uniform", "quantile"))

    @property
    def count(self) -> int:
        return 10 if self.bins is None else self.bins

    def fixed_edges(self) -> list[float] | None:
        """Those between the bins, where they do not depend on the data."""
        if self.edges is None:
            return uniform_edges(int(self.count)) if self.strategy == "uniform" else None
        listed = self.edges if isinstance(self.edges, Iterable) else [self.edges]
        edges = [require_number("An edge", edge) for edge in listed]
        BINS.require(len(edges))
        if (
            not edges
            or not 0 <= edges[0] <= edges[-1] <= 1
            or any(a >= b for a, b in pairwise(edges))
        ):
            raise UsageError(
                f"{option('edges')} takes rising probabilities, such as [0.01, 0.05, 0.2]."
            )
        return [edge for edge in edges if 0 < edge < 1]


@dataclass(frozen=True)
class _Bins:
    plan: Plan
    keys: Sequence[str]
    """The columns of the plan's step that tell the bins apart."""
    rows: Step
    """The rows that are used, each with those keys."""


def calibration(
    data: Predictions[BinaryTask],
    segments: Segments,
    bins: int | None = None,
    strategy: str | None = None,
    edges: Iterable[float] | None = None,
    grades: str | Key | None = None,
    confidence: Confidence | None = None,
) -> Query:
    task, binning = data.task, _Binning(bins, strategy, edges, grades)
    task.require_score("calibration")
    if reason := task.why_no_probabilities():
        raise UsageError(f"calibration {reason}")
    checks = [*task.checks_for(SCORED), *task.probability_checks]
    if binning.grades is not None:
        table = _of_grades(task, data.segments([*segments.by, *as_keys(binning.grades)]), checks)
    elif (fixed := binning.fixed_edges()) is not None:
        table = _of_edges(task, segments, fixed, checks)
    else:
        table = _of_equal_size(task, segments, int(binning.count), checks)
    values = [
        double("mean_score", col("score_sum") / MASS),
        double("event_rate", col("events") / MASS),
    ]
    table = replace(table, plan=replace(table.plan, values=[*table.plan.values, *values]))
    return _Calibration(data, segments, table, confidence)


def _sums(task: BinaryTask) -> dict[str, Term]:
    used = task.complete(SCORED)
    return {
        "n": task.n(used),
        "mass": task.mass(used),
        "events": task.mass(used & task.actual),
        "score_sum": task.weigh(task.row_probability, used),
    }


def _used(task: BinaryTask, rows: Step) -> Step:
    return Filter(rows, task.complete(SCORED), "complete_rows")


def _of_equal_size(
    task: BinaryTask, segments: Segments, bins: int, checks: Sequence[Check]
) -> _Bins:
    rows, keys = task.rows(segments), segments.names
    points = binned_points(task, rows, segments, bins, col("fn") + col("tn"))
    low, high = (
        task.probability(task.oriented(col(end))) for end in ("low", "high")[:: int(task.sign)]
    )
    step = equal_bins(task, rows, points, segments, checks)
    plan = bins_plan(task, step, segments, [double("low", low), double("high", high)], *checks)
    scored = derive(_used(task, rows), {"score": unsigned_zero(task.oriented(SCORE))})
    numbers = Select(points, keep([*keys, "bin_number"]) | {"score": unsigned_zero(SCORE)})
    return _Bins(
        plan, [*keys, "bin_number"], Join(scored, numbers, [*keys, "score"], never_null=["score"])
    )


def _of_edges(
    task: BinaryTask, segments: Segments, edges: Sequence[float], checks: Sequence[Check]
) -> _Bins:
    rows = derive(task.rows(segments), {"passed": task.probability_bin(edges)}, "binned_rows")
    by = {"bin_number": when(task.complete(SCORED), col("passed") + 1)}
    step = reduce_rows(
        task, rows, segments, _sums(task), checks, by=by, cell_columns=task.cells_by_threshold
    )
    step = derive(step, {"segment_n": total(col("n")).over(segments.names)}, "bins")
    step = Filter(step, _BIN.not_null() | col("segment_n").eq(0))
    bounds = {"low": [0.0, *edges], "high": [*edges, 1.0]}
    ends = [double(name, call("pick", _BIN - 1, *values)) for name, values in bounds.items()]
    plan = bins_plan(task, step, segments, ends, *checks)
    return _Bins(plan, [*segments.names, "bin_number"], derive(_used(task, rows), by))


def _of_grades(task: BinaryTask, graded: Segments, checks: Sequence[Check]) -> _Bins:
    rows, used = task.rows(graded), task.complete(SCORED)
    probability = task.probability(task.oriented(SCORE))
    ends = {"low": smallest(probability, used), "high": largest(probability, used)}
    step = task.by_segment(rows, graded, _sums(task) | ends, checks)
    values = [
        integer("n"),
        *([double("weight", MASS)] if task.weighted else []),
        *map(double, ends),
    ]
    plan = Plan(step, graded.outputs, values, graded.order, task.faults(*checks))
    return _Bins(plan, graded.names, _used(task, rows))


def _with_spread(task: BinaryTask, bins: _Bins) -> Plan:
    """Adds what the variance of each bin's event rate takes, where rows are weighted or clustered.

    A unit is a cluster, or else a row.
    """
    if task.clustered:
        sums = {"events": task.mass(task.actual), "mass": task.mass()}
        units: Step = Aggregate(bins.rows, [*bins.keys, CLUSTER.value], sums, "clusters")
        events = col("events")
        parts = [
            total(events * events),
            total(events * MASS),
            total(MASS * MASS),
            count(),
            total(MASS),
        ]
    else:
        units, of_events = bins.rows, task.mass(task.actual, "squares")
        parts = [of_events, of_events, task.mass(measure="squares"), task.n(), task.mass()]
    names = ("event_squares", "products", "mass_squares", "units", "whole")
    spread = {name: part.cast("double") for name, part in zip(names, parts, strict=True)}
    step = Join(bins.plan.step, Aggregate(units, bins.keys, spread, "spread"), bins.keys)
    return replace(
        bins.plan, step=step, values=[*bins.plan.values, *(double(f"({n})", col(n)) for n in names)]
    )


class _Calibration(PlanQuery):
    """With a level of confidence, SciPy adds each bin's interval and tests."""

    def __init__(
        self,
        data: Predictions[BinaryTask],
        segments: Segments,
        bins: _Bins,
        confidence: Confidence | None,
    ) -> None:
        super().__init__(
            data.display("calibration", segments, chart, SCORED), bins.plan, data.engine
        )
        self._task, self._bins, self._confidence = data.task, bins, confidence
        if confidence is not None:
            require_distinct_names([*(output.name for output in bins.plan.outputs), *_TESTS])

    @property
    def schema(self) -> pl.Schema:
        tests = dict.fromkeys(_TESTS if self._confidence else (), pl.Float64())
        return pl.Schema(dict(super().schema) | tests)

    def collect(self) -> pl.DataFrame:
        return super().collect() if self._confidence is None else self._tested(self._confidence)

    def _tested(self, confidence: Confidence) -> pl.DataFrame:
        from polconf.analyses.calibration.significance import with_tests

        task, plan = self._task, self._bins.plan
        if task.weighted or task.clustered:
            plan = _with_spread(task, self._bins)
        return with_tests(
            collect(plan, self.engine), len(self.display.by), confidence, weighted=task.weighted
        )

    def _to_draw(self) -> pl.DataFrame:
        return self._tested(self._confidence or Confidence(0.95))

    def lazy(self) -> pl.LazyFrame:
        return super().lazy() if self._confidence is None else Query.lazy(self)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        if self._confidence is not None:
            raise UsageError(
                f"Calibration's tests have no SQL form. {run_instead()}, or drop {option('ci')}."
            )
        return super().sql(dialect, checks=checks)
