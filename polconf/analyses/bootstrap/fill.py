"""Fills in what a plan left to the bootstrap, from a count table for each family of metrics."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from polconf.analyses.bootstrap import replicates, tables
from polconf.analyses.bootstrap.draws import Prior, Statistic
from polconf.analyses.bootstrap.percentiles import Bootstrap, around
from polconf.analyses.bootstrap.replicates import Cells
from polconf.analyses.bootstrap.tables import ResampleColumns
from polconf.analyses.intervals.estimates import Estimates, interval_of
from polconf.backends.arrays import Array
from polconf.engines.base import Engine
from polconf.errors import Limit, UsageError, listing, option
from polconf.ir.steps import Step
from polconf.metrics.registry import Request
from polconf.tasks.summary import Summary
from polconf.tasks.task import OTHER, Task

PAIRED_CLASSES = Limit(
    50, "classes in a bootstrap of each pair", "Ask for no interval of it, or use roc_auc."
)


def families(
    asked: Sequence[Request], result: pl.DataFrame, *, averaged: bool
) -> Iterator[list[Request]]:
    """Metrics that share a table, and so have the same interval whatever else is asked for.

    Those that are undefined in the whole result are left out.
    """
    found: dict[object, list[Request]] = defaultdict(list)
    for one in asked:
        kind = one.metric.kind
        if kind == "loss":
            found[one.column].append(one)
        elif kind == "ranking" and not averaged:
            found[kind, tables.sees_within_runs(one)].append(one)
        else:
            unbounded = averaged and one.metric.bounds[1] == math.inf
            found["rate" if kind == "sets" else kind, unbounded, one.roles].append(one)
    for family in found.values():
        if any(result[one.slot].is_not_null().any() for one in family):
            yield family


def _fetch(
    bootstrap: Bootstrap, engine: Engine, step: Step, asked: Sequence[Request]
) -> pl.DataFrame:
    """A table that is known to have rows."""
    classes = sum(name.startswith("score_") for name in step.names)
    if asked[0].metric.kind == "pairs":
        PAIRED_CLASSES.require(classes)
    most = bootstrap.most_cells // max(classes, 1)
    table = engine.run(tables.unless_over(step, most))
    if table.is_empty():
        raise UsageError(
            f"The bootstrap for {listing([one.column for one in asked])} would draw from over "
            f"{most:,} cells, its limit at {bootstrap.confidence.resamples:,} resamples. Leave "
            f"it out of {option('ci_for')}, round the scores or evaluate a sample. Proportions "
            "and a single class's roc_auc need no bootstrap, and have no limit."
        )
    return table.cast({"mass": pl.Float64, "squares": pl.Float64})


def of_rows(
    bootstrap: Bootstrap,
    tasks: Mapping[str, Task],
    summary: Summary,
    engine: Engine,
    asked: Sequence[Request],
) -> Mapping[str, Array]:
    """From the distinct rows: for one model, or for its lead over the other on the same draws."""
    read = {prefix: ResampleColumns.of(task, asked[0]) for prefix, task in tasks.items()}
    step = tables.distinct_rows(tasks[""], summary.segments, asked[0].roles, read)
    table = _fetch(bootstrap, engine, step, asked)
    for prefix, task in tasks.items():
        if "truth" in read[prefix].columns:
            table = replicates.number_labels(task, table, prefix)
            bootstrap.require_few(table[f"{prefix}label_count"][0])
    model = replicates.model(tasks[""], summary.needs.averaging, asked)

    def paired(cells: Cells) -> Statistic:
        theirs = {name.removeprefix(OTHER): cells[name] for name in cells if name.startswith(OTHER)}
        own, other = model(cells), model({**cells, **theirs})

        def lead(mass: Array, prior: Prior) -> dict[str, Array]:
            ahead, behind = own(mass, prior), other(mass, prior)
            return {name: ahead[name] - behind[name] for name in ahead}

        return lead

    return bootstrap.summarise(table, paired if bootstrap.paired else model, asked)


def fill_estimates(estimates: Estimates, engine: Engine, result: pl.DataFrame) -> pl.DataFrame:
    """The rows of the estimates' step, with the bounds that it left null."""
    task, summary = estimates.task, estimates.summary
    bootstrap = Bootstrap(estimates.confidence, result, summary.keys, summary.averaged)
    for asked in families(estimates.resampled, result, averaged=summary.averaged):
        kind, roles = asked[0].metric.kind, asked[0].roles
        if summary.averaged or kind == "loss":
            found = of_rows(bootstrap, {"": task}, summary, engine, asked)
        elif kind == "rate":
            found = bootstrap.of_counts(
                asked, summary.counts(roles), summary.counts(roles, "squares")
            )
        else:
            per_class = summary.needs.averaging.per_class
            step, keys = tables.runs(task, asked, summary.segments, per_class=per_class)
            table, model = (
                _fetch(bootstrap, engine, step, asked),
                partial(replicates.binary_ranking, asked),
            )
            found = replace(bootstrap, keys=keys).summarise(table, model, asked)
        for one in asked:
            value, low, high = (term.value for term in interval_of(one))
            result = result.with_columns(around(result[value], found[one.column], low, high))
    return result
