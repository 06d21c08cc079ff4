"""Shrinks a ranking of many classes before DuckDB sorts it.

Each class has few positives, and the order of the negatives between two of them changes nothing.
So the rows in a narrow band of scores that holds no positive become one.
"""

from __future__ import annotations

from dataclasses import replace

from polconf.ir.steps import Aggregate, Filter, Join, Rank, Select, Step, Unnest, derive, keep
from polconf.ir.terms import call, cases, col, count, smallest, total, when

_MANY_CLASSES, _BANDS_PER_LOG = 100, 128.0
_SCORE, _ACTUAL = col("score"), col("actual")
# No double above 0 has a logarithm below -750.
_SIZE = call("floor", (call("ln", call("abs", _SCORE)) + 750.0) * _BANDS_PER_LOG)
_BAND = cases([(_SCORE > 0.0, _SIZE), (_SCORE < 0.0, -_SIZE)], 0.0)


def thinned(root: Step) -> Step:
    return root.rewrite(_thin) if any(map(_has_many_classes, root.walk())) else root


def _has_many_classes(step: Step) -> bool:
    each = step.input if isinstance(step, Rank) else None
    unnest = each.input if isinstance(each, Select) else None
    return isinstance(unnest, Unnest) and unnest.width >= _MANY_CLASSES


def _thin(step: Step) -> Step:
    if not (isinstance(step, Rank) and _has_many_classes(step)):
        return step
    rows, bands = derive(step.input, {"score_band": _BAND}), [*step.keys, "score_band"]
    mixed = Aggregate(Filter(rows, _ACTUAL), bands, {"in_band": count()}, "mixed_bands")
    met = Join(rows, mixed, bands, never_null=["score_band"])
    marked = derive(met, {"exact_score": when(col("in_band").not_null(), _SCORE)})
    sums = {
        "lowest": smallest(_SCORE),
        "band_mass": total(col("mass")) if step.weighted else count(),
    }
    merged = Aggregate(marked, [*bands, "exact_score", "actual"], sums, "thinned_rows")
    columns = {"score": col("lowest"), "mass": col("band_mass").cast("double")}
    return replace(step, input=Select(merged, keep([*step.keys, "actual"]) | columns))
