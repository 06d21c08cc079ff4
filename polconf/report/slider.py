"""The threshold slider: exact counts at each of its stops, and the formulas of its rates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal
from itertools import pairwise
from typing import Any

import polars as pl

from polconf.analyses.curves import binned
from polconf.analyses.thresholds import at_thresholds, chart
from polconf.charts import text
from polconf.charts.parts import OVERALL, Result
from polconf.ir.terms import Term, constant
from polconf.metrics.record import COUNTS
from polconf.report import meanings, provenance
from polconf.report.blocks import Column, Section, Slider
from polconf.report.context import ReportContext, identity
from polconf.report.evidence import Evidence
from polconf.tasks.binary import BinaryTask
from polconf.tasks.segments import Key

RATES = ("selection_rate", "accuracy", "precision", "recall", "fpr", "f1")
_EVEN_STEPS, _CURVE_STEPS = 100, 20
# The counts of more would alone fill the page.
_MOST_SEGMENTS = 2_000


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


def _counts(frame: pl.DataFrame, columns: Sequence[str]) -> list[list[float | None]]:
    """A sum of weights keeps 12 digits: the rest depend on the order of the rows."""
    return [
        [float(f"{count:.12g}") if isinstance(count, float) else count for count in row]
        for row in frame.select(columns).rows()
    ]


def section(
    context: ReportContext, task: BinaryTask, ranges: pl.DataFrame, evidence: Evidence | None
) -> Section:
    in_use = context.threshold
    in_unit = context.losses is not None and task.score_is != "logit" and task.sign > 0
    own = [in_use] if in_use is not None and math.isfinite(in_use) else []
    thresholds = sorted({*stops(ranges, task.sign, probabilities=in_unit), *own})
    rates = [RATES[0] if task.favourable is None else "favourable_rate", *RATES[1:]]
    # The four counts hold only labelled rows, and the share of an outcome is of all rows.
    sent = [*COUNTS, rates[0]] if context.sizes.frame["n_missing"].sum() else list(COUNTS)

    def counted(by: Sequence[Key]) -> pl.DataFrame:
        return context.run(
            provenance.call("at_thresholds", thresholds, sent, by=by),
            lambda data: at_thresholds(data, thresholds, sent, data.segments(by)),
        )

    whole = counted([])
    rows, priority = [(OVERALL, _counts(whole, sent))], [0]
    segments = [one for one in evidence.segments if evidence.is_exact(one)] if evidence else []
    if evidence is not None:
        kept = evidence.priority(segments)[:_MOST_SEGMENTS]
        result = Result.of(counted(context.by), len(context.by))
        firsts = result.frame.select(result.keys).gather_every(len(thresholds)).rows()
        starts = {identity(values): index * len(thresholds) for index, values in enumerate(firsts)}
        for values in (segments[index].values for index in sorted(kept)):
            part = result.frame.slice(starts[identity(values)], len(thresholds))
            rows.append((context.name(values), _counts(part, sent)))
        places = {index: place for place, index in enumerate(sorted(kept), 1)}
        priority += [places[index] for index in kept]

    asked = task.select(rates, has_threshold=True).asked
    data = {
        "thresholds": thresholds,
        "start": thresholds.index(own[0]) if own else len(thresholds) // 2,
        "in_use": bool(own),
        "names": sent,
        "rates": [one.column if one.column in sent else _formula(one.term) for one in asked],
    }
    positive = meanings.positive(context)
    lead = (
        f"A row is predicted {positive} when {text.label(task.settings['score'])} is "
        f"{'at or above' if task.sign > 0 else 'at or below'} the threshold. "
        "Moving it changes this section only."
    )
    if task.is_binned:
        lead += " A saved summary holds scores in narrow bins, and each bin passes or fails whole."
    if task.score_is == "confidence":
        lead += f" The confidence is first turned into the probability of {positive}."
    if task.has_pred:
        lead += " The other sections use the table's own predictions."
    drawn = binned.with_rates(whole.select("threshold", *COUNTS), RATES[2:])
    columns = [Column(context.segment_title if evidence else "", "name")]
    columns += [meanings.explained(context, one) for one in asked]
    classes = (f"not {positive}", positive)
    block = Slider(data, chart(Result(drawn)), classes, columns, rows, priority, len(segments))
    return Section("Threshold", lead, [block])
