"""Tests of two models on the same rows: their sums, and their formulas.

`tasks` maps the prefix of each model's columns to its task.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from polconf.analyses.bootstrap.tables import ResampleColumns, distinct_rows, read_rows
from polconf.analyses.intervals.formulas import Sheet, at_most, sqrt, squared, student
from polconf.analyses.intervals.ranking import AUC, from_auc
from polconf.analyses.intervals.variances import NO_SPREAD, Variance, bounds_of
from polconf.ir.steps import Aggregate, Join, Placements, Select, Step, derive, keep
from polconf.ir.terms import Term, add_up, call, clip, coalesce, col, count, lit, total, when
from polconf.metrics.record import CLASSIFIED, SCORED
from polconf.metrics.registry import Request
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, OTHER, Task

_ACTUAL = col("actual")


def with_discordant(step: Step, tasks: Mapping[str, Task], segments: Segments) -> Step:
    """Adds the weight that only this model gets right, that only the other does, and the rest."""
    if not tasks[""].weighted:
        won, lost = col("broken"), col("fixed")
        counts = {"won": won, "lost": lost, "drawn": col("paired") - won - lost}
        measures = ("mass", "squares")
        return derive(
            step, {f"{o}_{m}": n.cast("double") for o, n in counts.items() for m in measures}
        )
    hits = {p: ResampleColumns({"hit": when(task.hit, 1, 0)}) for p, task in tasks.items()}
    cells = distinct_rows(tasks[""], segments, CLASSIFIED, hits)
    lead = col("hit") - col(f"{OTHER}hit")
    sums = {
        f"{outcome}_{name}": total(col(name), lead.eq(by))
        for outcome, by in (("won", 1), ("lost", -1), ("drawn", 0))
        for name in ("mass", "squares")
    }
    return Join(step, Aggregate(cells, segments.names, sums, "discordant"), segments.names)


def placements(tasks: Mapping[str, Task], segments: Segments) -> Step:
    """For unweighted rows: each model's AUC and, by class, the moments of the placements' gap."""
    task, keys = tasks[""], segments.names
    models = {prefix: ResampleColumns.of(one, AUC) for prefix, one in tasks.items()}
    scores = [f"{prefix}score" for prefix in models]
    columns = keep([*keys, "actual", *scores, *(["mass"] if task.has_mass else [])])
    rows = Select(read_rows(task, segments, SCORED, models), columns, "scored_rows")
    own, other = map(col, scores)
    # A positive gains where fewer negatives are above it, a negative where more positives are.
    sides = {"positive": (_ACTUAL, other - own), "negative": (~_ACTUAL, own - other)}
    sums = {f"{p}misses": task.weigh(col(f"{p}score"), _ACTUAL) for p in models}
    for side, (among, gap) in sides.items():
        mass = total(MASS, among) if task.has_mass else count(among).cast("double")
        sums[f"{side}_mass"] = mass
        sums[f"{side}_gaps"] = task.weigh(gap, among)
        sums[f"{side}_square_gaps"] = task.weigh(squared(gap), among)
    summed = Aggregate(Placements(rows, keys, scores), keys, sums, "placement_sums")

    positives, negatives = (col(f"{side}_mass") for side in sides)
    moments = {
        f"{p}auc": clip(1.0 - col(f"{p}misses") / (positives * negatives), 0.0, 1.0) for p in models
    }
    for side, mass, rivals in zip(
        sides, (positives, negatives), (negatives, positives), strict=True
    ):
        moments[f"{side}_size"] = mass
        moments[f"{side}_squares"] = col(f"{side}_square_gaps") / mass / rivals / rivals
        moments[f"{side}_mean"] = col(f"{side}_gaps") / mass / rivals
    return Select(summed, keep(keys) | moments, "paired_placements")


def mcnemar(sheet: Sheet, asked: Request, z: float) -> tuple[Term, Term, Term]:
    """With Bonett and Price's interval, which adds a row to each discordant count."""
    sides = ("won", "lost") if asked.metric.better == "higher" else ("lost", "won")
    ahead, behind, drawn = (col(f"{side}_mass") for side in (*sides, "drawn"))
    of_ahead, of_behind, of_drawn = (col(f"{side}_squares") for side in (*sides, "drawn"))
    row = sheet.let("row_weight", (of_ahead + of_behind + of_drawn) / (ahead + behind + drawn))
    whole = sheet.let("mass", ahead + behind + drawn + 2.0 * row)
    centre = sheet.let("centre", (ahead - behind) / whole)
    spread = (
        (of_ahead + squared(row)) * squared(1.0 - centre)
        + (of_behind + squared(row)) * squared(1.0 + centre)
        + of_drawn * squared(centre)
    )
    reach = sheet.let("reach", z * sqrt(spread) / whole)
    statistic = when(ahead.eq(behind), 0.0, (ahead - behind) / sqrt(of_ahead + of_behind))
    return clip(centre - reach, -1.0, 1.0), clip(centre + reach, -1.0, 1.0), statistic


def paired_delong(sheet: Sheet, asked: Request, z: float) -> tuple[Term, Term, Term]:
    sides = ("positive", "negative")
    sizes = [col(f"{side}_size") for side in sides]
    spreads = [sheet.let("spread", col(f"{s}_squares") - squared(col(f"{s}_mean"))) for s in sides]
    usable = (add_up(spreads) > NO_SPREAD) & (at_most(*sizes) > 1.0)
    variance = when(usable, add_up(v / (n - 1.0) for v, n in zip(spreads, sizes, strict=True)))
    error = sheet.let("error", sqrt(sheet.let("variance", variance)))
    gap = col("positive_mean")
    # Where they say nothing of it: Wilson's bound on the share of rows unlike all those seen.
    unseen = sheet.let("unseen", z * z / (at_most(*sizes) + z * z))
    below = sheet.let("below", coalesce(z * error, unseen * (1.0 + gap)))
    above = sheet.let("above", coalesce(z * error, unseen * (1.0 - gap)))
    scale = from_auc(asked, lit(1.0)) - from_auc(asked, lit(0.0))
    low, high = (scale * clip(end, -1.0, 1.0) for end in (gap - below, gap + above))
    return low, high, z * gap / when(gap > 0.0, below, above)


def linearised(sheet: Sheet, asked: Request, of: Variance, z: float) -> tuple[Term, Term, Term]:
    """The ends of the gap and its standard error, from the variance of the gaps in influence."""
    value, (least, most) = col(asked.slot), bounds_of(asked)
    other = col(OTHER + asked.slot)
    gap, span = value - other, most - least
    error = sheet.let("error", when(of.says_something(value), sqrt(of.variance)))
    reach = sheet.let("reach", student(sheet, z, of.freedom) * error)
    # Where they say nothing of it: Wilson's bound on the share of units unlike all those seen.
    unseen = sheet.let("unseen", z * z / (of.size + z * z))
    room = lit(span) if math.isfinite(span) else call("abs", value) + call("abs", other)
    below = sheet.let("below", coalesce(reach, unseen * (room + gap)))
    above = sheet.let("above", coalesce(reach, unseen * (room - gap)))
    error = coalesce(error, when(gap > 0.0, below, above) / z)
    return clip(gap - below, -span, span), clip(gap + above, -span, span), error
