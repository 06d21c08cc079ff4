"""The threshold slider: exact counts at each of its stops, and the formulas of its rates."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal
from itertools import pairwise
from typing import Any

import polars as pl

from polconf.analyses.curves import binned as sketch
from polconf.analyses.thresholds import chart as threshold_chart
from polconf.charts.parts import OVERALL, Result
from polconf.ir.terms import Term, constant
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import request
from polconf.report.blocks import Section, Slider
from polconf.report.study import Study
from polconf.tasks.binary import BinaryTask

RATES = ("selection_rate", "accuracy", "precision", "recall", "fpr", "f1")
_EVEN_STEPS, _CURVE_STEPS = 100, 20


def _roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    exact = Decimal(repr(low))
    places = (Decimal(1).scaleb(exact.adjusted() + 1 - digits) for digits in range(17))
    rounded = (float(exact.quantize(place, ROUND_CEILING)) for place in places)
    return next((number for number in rounded if number <= high), low)


def _even(low: float, high: float) -> list[float]:
    """Round numbers in equal steps, from at most `low` to at least `high`."""
    least = high / _EVEN_STEPS - low / _EVEN_STEPS
    if least <= 0:
        return [low]
    power = Decimal(1).scaleb(math.floor(math.log10(least)))
    step = next(power * size for size in (1, 2, 5, 10) if float(power * size) >= least)
    first, last = math.floor(Decimal(low) / step), math.ceil(Decimal(high) / step)
    return [float(step * index) for index in range(first, last + 1)]


def stops(ranges: pl.DataFrame, sign: float, *, probabilities: bool) -> list[float]:
    """Equal steps over the scores, and more where the scores crowd between two of them."""
    table = ranges.drop_nulls("low").with_columns(reached=pl.col("share").cum_sum())
    if not table.height:
        return _even(0.0, 1.0)
    # Outliers would stretch the steps until the bulk of the scores fell within one.
    bulk = table.filter(pl.col("reached") > 0.001, pl.col("reached") - pl.col("share") < 0.999)
    bulk = bulk if bulk.height else table
    found = _even(0.0, 1.0) if probabilities else _even(bulk["low"][0], bulk["high"][-1])
    marks = table.filter((pl.col("reached") * _CURVE_STEPS).floor().is_first_distinct())["low"]
    found += [
        _roundest(math.nextafter(low, high), high)
        for low, high in pairwise(marks)
        if not any(low < stop <= high for stop in found)
    ]
    return [sign * stop + 0.0 for stop in found if math.isfinite(stop)]


def _formula(term: Term) -> Any:
    """A count's name, a number, or a list of an operation and its two sides."""
    if term.op == "col":
        return term.value
    return constant(term) if term.op == "lit" else [term.op, *map(_formula, term.args)]


def _counts(frame: pl.DataFrame) -> list[list[float]]:
    """A sum of weights keeps 12 digits: the rest depend on the order of the rows."""
    return [
        [count if isinstance(count, int) else float(f"{count:.12g}") for count in row]
        for row in frame.select(COUNTS).rows()
    ]


def section(study: Study, task: BinaryTask, ranges: pl.DataFrame, listed: Result | None) -> Section:
    in_use = study.threshold
    found = stops(ranges, task.sign, probabilities=study.losses is not None)
    own = [in_use] if in_use is not None and math.isfinite(in_use) else []
    thresholds = sorted({*found, *own})

    table = study.run("at_thresholds", thresholds, COUNTS, by=study.by)
    whole = table.group_by("threshold", maintain_order=True).agg(pl.col(COUNTS).sum())
    names, counts = [OVERALL], [_counts(whole)]
    if listed is not None:
        each = study.named(table)
        kept = each.frame.join(
            listed.frame, each.keys, "semi", nulls_equal=True, maintain_order="left"
        )
        for part in kept.iter_slices(len(thresholds)):
            names.append(each.name(part.row(0, named=True)))
            counts.append(_counts(part))
    data = {
        "thresholds": thresholds,
        "start": thresholds.index(own[0]) if own else len(thresholds) // 2,
        "counts": counts,
        "rates": {name: _formula(request(name).term) for name in RATES},
    }
    relation = "at or above" if task.sign > 0 else "at or below"
    lead = (
        f"A row is predicted positive when its score is {relation} the threshold. "
        "The counts at every stop are exact. Moving it changes this section only."
    )
    if task.has_pred:
        lead += " The other sections use the table's own predictions."
    drawn = sketch.with_rates(whole, ("precision", "recall", "fpr", "f1"))
    chart = replace(threshold_chart(Result(drawn)), title="")
    title = "" if listed is None else listed.segment_title
    return Section("Threshold", lead, [Slider(data, chart, title, names)])
