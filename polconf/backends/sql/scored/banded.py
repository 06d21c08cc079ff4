"""The steps over sorted scores for Spark, where a window's whole partition goes through one task.

Scores are cut into bands. Each band is sorted on its own, and the totals of the bands above and
below it are added to its running sums. The result is exact wherever the cuts fall.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from polconf.backends.sql.scored import merged
from polconf.backends.sql.scored.merged import SCORE, SIDES, before
from polconf.ir import steps
from polconf.ir.steps import Aggregate, Filter, Join, Select, Step, derive, keep
from polconf.ir.terms import Term, call, col, lit, running, total, when

WithBand = Callable[[Step], Step]
"""Adds the integer column `band`, which rises with the score."""

_HALVINGS = 10
_BAND = col("band")


@dataclass(eq=False)
class Cuts(steps.Unary):
    """One row, whose array `cuts` holds a sample of the scores in rising order.

    The sample is the scores with the lowest hashes, so it is the same each time it is computed.
    """

    title: str = "band_cuts"

    @property
    def names(self) -> tuple[str, ...]:
        return ("cuts",)

    def sql(self, rows: str) -> str:
        sample = f"SELECT score FROM {rows} ORDER BY xxhash64(score) LIMIT {2**_HALVINGS - 1}"
        return f"SELECT sort_array(collect_set(score)) AS cuts\nFROM ({sample})"


def _with_sampled_band(rows: Step, cuts: Cuts) -> Step:
    """A binary search for how many cuts each score has reached."""
    step: Step = Join(rows, cuts, (), title="beside_cuts")
    band = lit(0)
    for stride in (2**power for power in reversed(range(_HALVINGS))):
        reached = call("element", col("cuts"), band + (stride - 1)) <= SCORE
        step, band = derive(step, {"band": band + when(reached, stride, 0)}, "halved"), _BAND
    return Select(step, keep([*rows.names, "band"]), "banded")


def _bands(
    step: steps.Scored, carry: Sequence[str], with_band: WithBand | None
) -> tuple[Step, Step]:
    """The distinct scores with their bands, and each band's `pos` and `neg`."""
    with_band = with_band or partial(_with_sampled_band, cuts=Cuts(step.input))
    sums = dict(zip(("pos", "neg"), merged.class_sums(step), strict=True))
    totals = Aggregate(with_band(step.input), [*step.keys, "band"], sums, "band_totals")
    # Ties are merged first, so that a score which most rows share weighs no more than another.
    return with_band(merged.merge_ties(step, carry)), totals


def _with_offsets(rows: Step, totals: Step, keys: list[str], offsets: Mapping[str, Term]) -> Step:
    on = [*keys, "band"]
    return Join(rows, Select(totals, keep(on) | dict(offsets), "band_offsets"), on, "inner")


def sweep(step: steps.Sweep, with_band: WithBand | None = None) -> Step:
    scores, totals = _bands(step, step.carry, with_band)
    keys, within, offsets = list(step.keys), {}, {}
    for side, above, below, _ in SIDES:
        within[above] = running(col(side)).over([*keys, "band"], [-SCORE])
        within[below] = before(side).over([*keys, "band"], [SCORE])
        offsets[f"{above}_offset"] = before(side).over(keys, [-_BAND])
        offsets[f"{below}_offset"] = before(side).over(keys, [_BAND])
    placed = _with_offsets(derive(scores, within, "within_bands"), totals, keys, offsets)
    counts = {name: col(name) + col(f"{name}_offset") for name in within}
    return Select(placed, keep(step.names) | counts, step.title)


def rank(step: steps.Rank, with_band: WithBand | None = None) -> Step:
    scores, totals = _bands(step, (), with_band)
    keys, within, offsets, fields = list(step.keys), {}, {}, {"mass": col("pos")}
    for side, count, _, whole in SIDES:
        within[f"{side}_above"] = before(side).over([*keys, "band"], [-SCORE])
        offsets[f"{side}_offset"] = before(side).over(keys, [-_BAND])
        offsets[whole], fields[whole] = total(col(side)).over(keys), col(whole)
        fields[f"{count}_above"] = col(f"{side}_offset") + col(f"{side}_above")
        fields[count] = fields[f"{count}_above"] + col(side)
    positives = Filter(derive(scores, within, "within_bands"), col("pos") > 0, "positive_rows")
    placed = _with_offsets(positives, totals, keys, offsets)
    placed = derive(placed, merged.used_fields(step, fields), "placed")
    return merged.aggregate_positives(step, placed, keys)
