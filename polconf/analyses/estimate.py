"""Metrics before the labels come, from scores that are calibrated on a labelled reference.

Both tables are reduced to cells of the grid. Each cell's rows are then expected to be positive as
often as the reference's were at that score, and the metrics follow from those expected counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.drift.side import Side, Variables
from polconf.analyses.drift.variables import scores_on_one_scale
from polconf.analyses.frames import left_join, rename_keys
from polconf.analyses.intervals import Confidence
from polconf.backends.polars.expressions import lower
from polconf.charts import dots
from polconf.errors import DataError, UsageError, method, option
from polconf.ir.plan import Output, Plan, double, integer, require_distinct_names
from polconf.ir.steps import keep
from polconf.ir.terms import Term, clip, col, when
from polconf.metrics.rates import FAVOURABLE_RATE
from polconf.metrics.record import COUNTS, SCORED, Metric, Roles
from polconf.metrics.registry import Request, request
from polconf.metrics.selection import DEFAULT_RATES, Names, select
from polconf.queries.query import Query, collect
from polconf.tasks.binary import BinaryTask
from polconf.tasks.grid import with_cell
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import COMPARED_SEGMENTS, By, Segments
from polconf.tasks.task import Task

CAVEAT = (
    "These are estimates. They follow a shift in the model's inputs, and cannot see a\n"
    "change in how outcomes follow from those."
)
_AUC = request("roc_auc").term
_MASS, _CHANCE, _POS, _NEG = map(pl.col, ("mass", "chance", "pos", "neg"))
# Of the expected count, to find how a rate moves with it.
_NUDGE = 1e-7
# Brownian motion stays within so many standard deviations 9 times in 10.
_BROWNIAN_90 = 1.96
_FEWEST_EVENTS = 100


class Estimate(Query):
    """See `Binary.estimate`."""

    def __init__(
        self,
        current: Predictions[Task],
        reference: Predictions[Task],
        names: Names,
        by: By,
        confidence: Confidence,
    ) -> None:
        task, known = current.task, reference.task
        if not isinstance(task, BinaryTask) or not isinstance(known, BinaryTask):
            raise UsageError("Estimates are for two classes. Give labels, and measure instead.")
        for one in (task, known):
            one.require_score("An estimate")
        if not known.has_truth:
            raise UsageError(f"An estimate needs a reference with labels. Give {option('truth')}.")
        if task.unanswered_is_wrong:
            raise UsageError(f"A row with no score has no estimate. Drop {option('missing_pred')}.")
        self._current = Predictions(task, current.engine)
        self._reference = Predictions(known, reference.engine)
        self._task, self._known, self._z = task, known, confidence.z
        self._asked = _estimable(task, names)
        self._rates = any(asked.metric.kind != "ranking" for asked in self._asked)
        self._roles: Roles = frozenset(["score", "pred"] if self._rates else ["score"])
        self._segments = current.segments(by, limit=COMPARED_SEGMENTS)
        self._scores = scores_on_one_scale([task, known])
        # Scores that keep their own scale rise with the chance, or fall with it.
        self._rising = task.sign > 0 or task.score_scale != known.score_scale
        self._probabilities = task.has_probabilities and known.has_probabilities
        chart = partial(dots.values, title="Estimated metrics")
        display = current.display("estimate", self._segments, chart, self._roles)
        super().__init__(display, self._segments.columns)
        self._values = [
            f"estimated_{asked.column}{end}"
            for asked in self._asked
            for end in ("", "_low", "_high")
        ]
        require_distinct_names([*self.keys, "n", "n_missing", *self._values])

    @property
    def schema(self) -> pl.Schema:
        keys = {key.name: key.dtype or pl.Null() for key in self._segments.outputs}
        sizes = dict.fromkeys(("n", "n_missing"), pl.Int64())
        return pl.Schema(keys | sizes | dict.fromkeys(self._values, pl.Float64()))

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        raise UsageError(
            "An estimate has no SQL form: it calibrates the scores here. Call collect()."
        )

    def _cells(
        self,
        data: Predictions[BinaryTask],
        segments: Segments,
        score: Term,
        roles: Roles,
        flag: Term | None,
    ) -> pl.DataFrame:
        """The sums for each segment, `cell` and value of the `flag`. A row left out has no cell."""
        task, used = data.task, data.task.complete(roles)
        rows = with_cell(task.rows(segments), when(used, score))
        sums = {"mass": task.mass(), "squares": task.mass(measure="squares")}
        if self._probabilities:
            sums["said"] = task.weigh(clip(task.row_probability, 1e-100, 1.0), used)
        cells, checks = [*task.cell_columns, "cell"], task.checks_for(roles)
        by = keep(["cell"]) | ({} if flag is None else {"flag": when(flag, 1, 0)})
        step = reduce_rows(
            task, rows, segments, {"n": task.n()} | sums, checks, by=by, cell_columns=cells
        )
        flags = Output(
            "flag", col("flag").eq(1) if flag is not None else col("cell").not_null(), pl.Boolean()
        )
        values = [integer("cell"), flags, integer("n"), *map(double, sums)]
        plan = Plan(step, segments.internal_outputs, values, [], task.faults(*checks))
        found = collect(plan, data.engine).with_columns(whole=True)
        if task.clustered:
            found = _with_clusters(
                found, Side(data, dict(zip(segments.keys, segments.by, strict=True)))
            )
        return found if self._rising else found.with_columns(-pl.col("cell"))

    def _reference_cells(self) -> pl.DataFrame:
        known = self._known
        whole = Segments(known.source, None)
        cells = self._cells(self._reference, whole, self._scores[1], SCORED, known.actual)
        if cells.drop_nulls("cell")["flag"].n_unique() < 2:
            raise DataError("The reference needs scored rows of both classes. Give a larger one.")
        sums = [pl.col("^(mass|squares|said)$").sum(), _MASS.filter("flag").sum().alias("pos")]
        return cells.drop_nulls("cell").group_by("cell").agg(sums).sort("cell")

    def collect(self) -> pl.DataFrame:
        reference = self._reference_cells()
        steps, keys = _calibrated(reference), [*self._segments.keys, "whole"]
        flag = self._task.answer if self._rates else None
        cells = self._cells(self._current, self._segments, self._scores[0], self._roles, flag)
        used, n = pl.col("cell").is_not_null(), pl.col("n")
        sizes = cells.group_by(keys).agg(n=n.filter(used).sum(), n_missing=n.filter(~used).sum())
        if len(keys) == 1 and sizes.is_empty():
            sizes = pl.DataFrame({"whole": True, "n": 0, "n_missing": 0}, sizes.schema)
        cells = cells.filter(used)
        # Scores beyond the reference's take its nearest step.
        place = steps["cell"].slice(1).search_sorted(cells["cell"], "right")
        cells = cells.hstack(steps.drop("cell")[place])
        found = _estimates(cells, keys, self._asked, self._z)
        if self._probabilities and _is_calibrated(reference):
            # A fit would only add noise. The interval still allows for what it found.
            as_said = cells.with_columns(chance=pl.col("said") / _MASS)
            both = pl.concat([_estimates(as_said, keys, self._asked, self._z), found])
            values, lows, highs = (pl.col(self._values[start::3]) for start in range(3))
            found = both.group_by(keys).agg(values.first(), lows.min(), highs.max())
        rows = left_join(sizes, found, keys)
        rows = rows.sort(keys, nulls_last=True).select(*keys[:-1], "n", "n_missing", *self._values)
        return rename_keys(rows, self.keys)


def _calibrated(table: pl.DataFrame) -> pl.DataFrame:
    """Rising steps: the first `cell` of each, its `chance`, and that chance's `doubt`."""
    from scipy.optimize import isotonic_regression

    fit = isotonic_regression(table["pos"] / table["mass"], weights=table["mass"])
    starts = pl.int_range(pl.len()).is_in(fit.blocks.tolist())
    steps = table.group_by(step=starts.cum_sum()).agg(
        pl.col("cell").min(), pl.col("mass", "squares", "pos").sum()
    )
    size, chance = _MASS**2 / pl.col("squares"), _POS / _MASS
    # A step with no positive row is not sure to have none.
    cautious = (chance * size + 0.5) / (size + 1)
    noise = cautious * (1 - cautious)
    return steps.sort("step").select("step", "cell", chance=chance, noise=noise, doubt=noise / size)


def _is_calibrated(table: pl.DataFrame) -> bool:
    """Whether a reference that could have shown the probabilities to be off does not.

    The running sum of observed less expected positives then wanders as Brownian motion does.
    """
    said = table["said"] / table["mass"]
    variance = float((table["squares"] * said * (1 - said)).sum())
    information = float((table["said"] * (1 - said)).sum()) ** 2 / variance if variance else 0.0
    strays = (table["pos"] - table["said"]).cum_sum().abs() > _BROWNIAN_90 * variance**0.5
    return information >= _FEWEST_EVENTS and not strays.any()


def _estimable(task: BinaryTask, names: Names) -> list[Request]:
    def why_unsupported(metric: Metric) -> str | None:
        if metric.kind not in ("count", "rate") and metric.statistic != "auc":
            return "has no estimate. Ask for a count, a rate, roc_auc or gini."
        if metric is FAVOURABLE_RATE:
            return f"needs no labels. Ask {method('metrics')} for it."
        if metric.formula is None:
            return "is not for two classes."
        return None if metric.of_scores else task.why_no_threshold()

    default = [*(DEFAULT_RATES if task.can_predict else ()), "roc_auc"]
    return list(select(names, default, why_unsupported).asked)


def _with_clusters(cells: pl.DataFrame, side: Side) -> pl.DataFrame:
    """Squared weights, made as much larger as they would be if a cluster were one row."""
    sizes = side.sizes(Variables())
    loss = sizes.select(*side.keys, loss=_MASS**2 / pl.col("squares") / side.effective_sizes(sizes))
    return left_join(cells, loss, side.keys).with_columns(pl.col("squares") * pl.col("loss"))


def _estimates(
    cells: pl.DataFrame, keys: Sequence[str], wanted: Sequence[Request], z: float
) -> pl.DataFrame:
    """A metric varies with the labels still to come, and with those that the reference drew.

    Each moves the positives of some cells, and the metric by its slope in those.
    """
    flag = pl.col("flag")
    rows = cells.lazy().with_columns(pos=_MASS * _CHANCE, neg=_MASS * (1 - _CHANCE))
    sides = (_POS.filter(flag), _NEG.filter(flag), _POS.filter(~flag), _NEG.filter(~flag))
    totals = rows.group_by(keys).agg(
        **{n: side.sum() for n, side in zip(COUNTS, sides, strict=True)}
    )
    ranked = _ranked(rows, keys)
    auc = ranked.group_by(keys).agg(pl.col("auc").first())
    # Within a step and a prediction, a rate has one slope; the AUC's is summed here.
    slope, squares = pl.col("slope"), pl.col("squares")
    parts = (
        rows.join(ranked.select(*keys, "cell", "slope"), [*keys, "cell"], nulls_equal=True)
        .group_by(*keys, "step", "flag")
        .agg(
            pl.col("mass", "squares").sum(),
            pl.col("noise", "doubt").first(),
            auc_mass=(slope * _MASS).sum(),
            auc_squares=(slope**2 * squares).sum(),
        )
    )
    totals = totals.join(auc, keys, nulls_equal=True).collect().lazy()
    parts = parts.join(totals, keys, nulls_equal=True)
    values, moves, spreads = {}, {}, {}
    for index, asked in enumerate(wanted):
        term = asked.term.rewrite(lambda part: col("auc") if part == _AUC else None)
        values[index] = value = lower(term)
        if asked.metric.kind == "ranking":
            scale = lower(term.substitute({"auc": col("auc") + 1.0})) - value
            move, spread = scale * pl.col("auc_mass"), scale**2 * pl.col("auc_squares")
        else:
            slope = pl.when(flag).then(_slope(term, "tp", "fp")).otherwise(_slope(term, "fn", "tn"))
            move, spread = slope * _MASS, slope**2 * squares
        moves[f"move_{index}"], spreads[f"spread_{index}"] = move.sum(), spread.sum()
    by_step = parts.group_by(*keys, "step").agg(
        pl.col("noise", "doubt").first(), **moves, **spreads
    )
    variances = {
        f"variance_{i}": (
            pl.col(f"move_{i}") ** 2 * pl.col("doubt") + pl.col(f"spread_{i}") * pl.col("noise")
        ).sum()
        for i in values
    }
    columns = {}
    for index, asked in enumerate(wanted):
        name, reach = f"estimated_{asked.column}", z * pl.col(f"variance_{index}").sqrt()
        columns[name] = values[index]
        columns[f"{name}_low"] = (values[index] - reach).clip(*asked.metric.bounds)
        columns[f"{name}_high"] = (values[index] + reach).clip(*asked.metric.bounds)
    found = totals.join(by_step.group_by(keys).agg(**variances), keys, nulls_equal=True)
    return found.select(*keys, **columns).collect()


def _slope(rate: Term, more: str, fewer: str) -> pl.Expr:
    """How a rate changes as one row of a prediction turns from negative to positive."""
    step = (col(more) + col(fewer)) * _NUDGE
    moved = rate.substitute({more: col(more) + step, fewer: col(fewer) - step})
    return lower((moved - rate) / step)


def _ranked(rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """For each cell, its segment's expected `auc`, and the `slope` of that in its positives."""
    cells = rows.group_by(*keys, "cell").agg(pl.col("pos", "neg").sum()).sort("cell")
    placed = cells.with_columns(
        positives=_POS.sum().over(keys),
        negatives=_NEG.sum().over(keys),
        beaten=_NEG.cum_sum().over(keys) - _NEG / 2,
        above=_POS.cum_sum(reverse=True).over(keys) - _POS / 2,
    )
    positives, negatives, beaten, auc = map(pl.col, ("positives", "negatives", "beaten", "auc"))
    pairs = pl.when(positives * negatives > 0).then(positives * negatives)
    with_auc = placed.with_columns(auc=(_POS * beaten).sum().over(keys) / pairs)
    return with_auc.with_columns(
        slope=(beaten - pl.col("above") - auc * (negatives - positives)) / pairs
    )
