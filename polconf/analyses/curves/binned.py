"""Exact points of a curve from counts on the grid, where `curve()` would sort every score.

One scan mostly does. A cell that holds too much of the curve is cut finer for another, between its
own lowest and highest score, until it holds only ties.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from polconf.backends.polars.expressions import lower
from polconf.engines.base import Engine
from polconf.ir.plan import Output
from polconf.ir.steps import Aggregate, Select, Step, derive, keep
from polconf.ir.terms import bucket, call, col, largest, lit, smallest, total
from polconf.metrics.registry import request
from polconf.tasks.grid import CELL, with_cell

POINTS = 200
MOST_SCANS = 5
_SCORE, _ACTUAL = col("score"), col("actual")
_POS, _NEG = pl.col("pos"), pl.col("neg")
_SHARE = ((_POS / _POS.sum()).fill_nan(0) + (_NEG / _NEG.sum()).fill_nan(0)) / 2


def ranges(
    engine: Engine,
    scored: Step,
    edges: Sequence[float],
    keys: Sequence[Output] = (),
    *,
    on_grid: bool = False,
) -> pl.DataFrame:
    """From the input of a `Sweep`, a row for each key and range that holds a score."""
    mass = col("mass").cast("double") if "mass" in scored.names else lit(1.0)
    finite = call("abs", _SCORE) < math.inf
    aggregates = {
        "pos": total(mass, _ACTUAL),
        "neg": total(mass, ~_ACTUAL),
        "low": smallest(_SCORE, finite),
        "high": largest(_SCORE, finite),
        "score_sum": total(mass * _SCORE, finite),
    }
    groups = [name for name in scored.names if name not in ("score", "actual", "mass")]
    place = bucket(_SCORE, edges) if edges else lit(0)
    if on_grid:
        # Both rise with the score, so their sum changes wherever either does.
        scored, place = with_cell(scored, _SCORE), place + CELL
    counted = Aggregate(derive(scored, {"place": place}), [*groups, "place"], aggregates, "ranges")
    slots = {f"key_{index}": key for index, key in enumerate(keys)}
    named = {slot: key.term for slot, key in slots.items()}
    frame = engine.run(Select(counted, named | keep(["place", *aggregates]), "result"))
    types = {slot: key.dtype for slot, key in slots.items()} | dict.fromkeys(aggregates, pl.Float64)
    return frame.cast(types).sort(*slots, "place", nulls_last=True)  # type: ignore[arg-type]


def pooled(found: pl.DataFrame) -> pl.DataFrame:
    """All keys together, with each range's `share` of the way along the ROC curve."""
    sums = pl.col("pos", "neg").sum(), pl.col("low").min(), pl.col("high").max()
    return found.group_by("place").agg(sums).sort("place").with_columns(share=_SHARE)


def fine_ranges(engine: Engine, scored: Step, keys: Sequence[Output] = ()) -> pl.DataFrame:
    edges: list[float] = []
    for _ in range(MOST_SCANS):
        found = ranges(engine, scored, edges, keys, on_grid=True)
        table = pooled(found).drop_nulls("low")
        coarse = table.filter(pl.col("share") > 3 / POINTS, pl.col("low") < pl.col("high"))
        if not coarse.height:
            break
        cuts = {*edges}
        for low, high, share in coarse["low", "high", "share"].rows():
            cuts |= _cuts(low, high, math.ceil(share * POINTS))
        edges = sorted(cuts)
    return _merged(found, [f"key_{index}" for index in range(len(keys))])


def _merged(found: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Neighbouring ranges joined, to leave a few hundred. A large one stays by itself."""
    large = pl.col("share") > 1 / POINTS
    step = (pl.col("share").cum_sum() * POINTS).floor()
    starts = (large | large.shift() | (step != step.shift())).fill_null(True)
    joined = pooled(found).select("place", joined=starts.cum_sum().cast(pl.Int64))
    sums = [
        _POS.sum(),
        _NEG.sum(),
        pl.col("low").min(),
        pl.col("high").max(),
        pl.col("score_sum").sum(),
    ]
    groups = found.join(joined, "place").group_by(*keys, place="joined")
    return groups.agg(sums).sort(*keys, "place", nulls_last=True)


def _cuts(low: float, high: float, pieces: int) -> set[float]:
    """In equal steps and, for probabilities that span many powers of ten, in equal ratios too."""
    parts = [index / pieces for index in range(pieces + 1)]
    # Weighted, so that the widest range of doubles cannot overflow.
    cuts = {low * (1 - part) + high * part for part in parts}
    if 0 <= low < high / 1000:
        cuts |= {(low or high * 1e-30) ** (1 - part) * high**part for part in parts}
    return cuts


def points(found: pl.DataFrame, keys: Sequence[str] = ()) -> pl.DataFrame:
    """For each key, the counts and rates from the strictest threshold, after a start at 0."""

    def own(value: pl.Expr) -> pl.Expr:
        return value.over(keys) if keys else value

    steps = found.select(*keys, "place", "pos", "neg")
    first = steps.unique(keys, maintain_order=True) if keys else steps.head(1)
    starts = first.with_columns(place=pl.lit(None, steps["place"].dtype), pos=0.0, neg=0.0)
    ordered = pl.concat([starts, steps]).sort(
        *keys, -pl.col("place").cast(pl.Int64), nulls_last=[*(True for _ in keys), False]
    )
    counts = ordered.select(
        *keys,
        tp=own(_POS.cum_sum()),
        fp=own(_NEG.cum_sum()),
        fn=own(_POS.cum_sum(reverse=True) - _POS),
        tn=own(_NEG.cum_sum(reverse=True) - _NEG),
    )
    return with_rates(counts, ("tpr", "fpr", "recall", "precision", "selection_rate"))


def with_rates(counts: pl.DataFrame, rates: Sequence[str]) -> pl.DataFrame:
    return counts.with_columns(**{name: lower(request(name).term) for name in rates})
