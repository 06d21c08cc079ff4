"""The steps over sorted scores for Spark, where a window's whole partition goes through one task.

Scores are cut into bands. Each band is sorted on its own, and the totals of the bands above and
below it are added to its running sums. The result is exact wherever the cuts fall.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from polconf.backends.sql.scored import merged
from polconf.backends.sql.scored.merged import ACTUAL, SCORE, SIDES, before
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
    if with_band is None and ranking.counts_only_pairs:
        return _misranked_in_one_pass(step, ranking)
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


def _misranked_in_one_pass(step: steps.Rank, ranking: merged.Ranking) -> Step:
    """Counts pairs within each band, then adds those across bands. The rows are shuffled once.

    The bands cannot come from a sample, which would be a second pass, so they are fixed.
    """
    keys, (name,) = list(step.keys), ranking.parts
    # 0, 1 and no score, which most rows may share, have bands of their own. All rows of such a
    # band tie, so its sum of `lead` is 0 however it is split among tasks.
    places = {"band": call("fixed_band", SCORE), "share": call("share_of_band", SCORE)}
    mass = col("mass").cast("double") if step.weighted else lit(1)
    own = {"pos": when(ACTUAL, mass, 0), "neg": when(ACTUAL, 0, mass)}
    through = {
        f"{side}_through": call("through_ties", value).over([*keys, *places], [-SCORE])
        for side, value in own.items()
    }
    rows = derive(derive(step.input, places, "banded"), through, "within_bands")
    lead = when(ACTUAL, col("neg_through"), -col("pos_through")).cast("double")
    sums = {name: total(mass * lead if step.weighted else lead, SCORE.not_null())}
    sums |= ranking.masses | ranking.carried
    bands = Aggregate(rows, [*keys, "band"], sums, "band_totals")
    placed = derive(bands, {"neg_above": before("neg").over(keys, [-_BAND])}, "band_offsets")
    misranked = col(name) + col("pos") * (col("neg") + 2.0 * col("neg_above"))
    return ranking.finish(placed, {name: total(misranked)})
