"""The steps over sorted scores for Spark, where a window's whole partition goes through one task.

Scores are cut into bands. Each band is sorted on its own, and the totals of the bands above and
below it are added to its running sums. The result is exact wherever the cuts fall.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from polconf.backends.sql.scored import merged
from polconf.backends.sql.scored.merged import SCORE, SIDES, before
from polconf.ir import steps
from polconf.ir.steps import Aggregate, Join, Select, Step, derive, keep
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

    SQL = (
        "SELECT sort_array(collect_set(score)) AS cuts FROM (SELECT score\n{source}\n"
        f"WHERE score IS NOT NULL ORDER BY xxhash64(score) LIMIT {2**_HALVINGS - 1})"
    )


def _with_sampled_band(rows: Step, cuts: Cuts) -> Step:
    """A binary search for how many cuts each score has reached."""
    step: Step = Join(rows, cuts, (), title="beside_cuts")
    band = lit(0)
    for stride in (2**power for power in reversed(range(_HALVINGS))):
        reached = call("element", col("cuts"), band + (stride - 1)) <= SCORE
        step, band = derive(step, {"band": band + when(reached, stride, 0)}, "halved"), _BAND
    return Select(step, keep([*rows.names, "band"]), "banded")


def _with_offsets(rows: Step, totals: Step, keys: list[str], offsets: Mapping[str, Term]) -> Step:
    on = [*keys, "band"]
    return Join(rows, Select(totals, keep(on) | dict(offsets), "band_offsets"), on, "inner")


def sweep(step: steps.Sweep, with_band: WithBand | None = None) -> Step:
    with_band = with_band or partial(_with_sampled_band, cuts=Cuts(step.input))
    sums = dict(zip(("pos", "neg"), merged.class_sums(step), strict=True))
    totals = Aggregate(with_band(step.input), [*step.keys, "band"], sums, "band_totals")
    # Ties are merged first, so that a score which most rows share weighs no more than another.
    scores = with_band(merged.merge_ties(step, step.carry))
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
    return rank_and_sum(step, None, with_band)


def rank_and_sum(
    step: steps.Rank, sums: Mapping[str, Term] | None, with_band: WithBand | None = None
) -> Step:
    """See `merged.Ranking` for `sums`."""
    ranking, keys = merged.Ranking(step, sums), list(step.keys)
    on = [*keys, "band"]
    within = {f"{side}_above": before(side).over(on, [-SCORE]) for side, *_ in SIDES}
    if with_band is None and ranking.is_linear:
        return _rank_in_one_pass(ranking, keys, within)
    with_band = with_band or partial(_with_sampled_band, cuts=Cuts(step.input))
    totals = Aggregate(with_band(step.input), on, ranking.masses, "band_totals")
    offsets, across = {}, {}
    for side, *_ in SIDES:
        offsets[f"{side}_offset"] = before(side).over(keys, [-_BAND])
        offsets[f"all_{side}"] = total(col(side)).over(keys)
        across[f"{side}_above"] = col(f"{side}_offset") + col(f"{side}_above")
    scores = derive(with_band(ranking.scores), within, "within_bands")
    placed = derive(_with_offsets(scores, totals, keys, offsets), across, "running_totals")
    return ranking.finish(placed, ranking.over_scores())


def _rank_in_one_pass(ranking: merged.Ranking, keys: list[str], within: Mapping[str, Term]) -> Step:
    """Sums within each band, then adds what the bands above it give. No row waits for a total.

    The bands cannot come from a sample, which would be a second pass, so they are fixed.
    """
    banded = derive(ranking.scores, {"band": call("fixed_band", SCORE)}, "banded")
    masses = {side: total(col(side)) for side, *_ in SIDES}
    sums = masses | ranking.carried_on() | ranking.over_scores()
    bands = Aggregate(derive(banded, within, "within_bands"), [*keys, "band"], sums, "band_totals")
    offsets, fields = {}, {"mass": col("pos")}
    for side, count, *_ in SIDES:
        offsets[f"{side}_above"] = before(side).over(keys, [-_BAND])
        fields |= dict.fromkeys((count, f"{count}_above"), col(f"{side}_above"))
    parts = {
        n: total(col(n) + part.args[0].substitute(fields)) for n, part in ranking.parts.items()
    }
    return ranking.finish(derive(bands, offsets, "band_offsets"), parts)
