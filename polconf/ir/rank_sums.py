"""The aggregates of a `Rank`, taken over a `Sweep`. SQL needs that for those with running sums."""

from __future__ import annotations

from polconf.ir.steps import Aggregate, Filter, Rank, Step, Sweep, derive
from polconf.ir.terms import col, hoist

RANK_FIELDS = {
    "mass": col("pos"),
    "tp_above": col("tp") - col("pos"),
    "fp_above": col("fp") - col("neg"),
    "positives": col("tp") + col("fn"),
    "negatives": col("fp") + col("tn"),
}
"""The fields of a `Rank` that a `Sweep` lacks, from those that it has."""


def _has_running_sums(step: Step) -> bool:
    terms = step.columns.values() if isinstance(step, Rank) else ()
    return any(part.op == "running" for term in terms for part in term.walk())


def _from_sweep(step: Step) -> Step:
    if not _has_running_sums(step):
        return step
    assert isinstance(step, Rank)
    sums, columns = hoist(step.columns, ["running"], "so_far")
    positives = Filter(Sweep(step.input, step.keys), col("pos") > 0.0, "positive_scores")
    windows = {name: term.over(step.keys, [-col("score")]) for name, term in sums.items()}
    placed = derive(derive(positives, RANK_FIELDS, "fields"), windows, "running_sums")
    return Aggregate(placed, step.keys, columns, step.title)


def without_running_sums(root: Step) -> Step:
    return root.rewrite(_from_sweep) if any(map(_has_running_sums, root.walk())) else root
