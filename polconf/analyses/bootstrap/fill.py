"""Fills in what a plan left to the bootstrap, from a count table for each family of metrics."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polconf.analyses.bootstrap import replicates, tables
from polconf.analyses.bootstrap.draws import Prior, Statistic
from polconf.analyses.bootstrap.percentiles import Bootstrap, TooManyCells, around
from polconf.analyses.bootstrap.replicates import Cells
from polconf.analyses.bootstrap.tables import ResampleColumns
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import (
    Estimates,
    always_resampled,
    error_of,
    interval_of,
    is_resampled,
)
from polconf.backends.arrays import Array
from polconf.backends.polars.expressions import lower
from polconf.engines.base import Engine
from polconf.errors import Limit, listing
from polconf.ir.steps import Filter, Step
from polconf.ir.terms import any_of
from polconf.metrics.registry import Request
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Summary
from polconf.tasks.task import OTHER, Task

PAIRED_CLASSES = Limit(
    50, "classes in a bootstrap of each pair", "Ask for no interval of it, or use roc_auc."
)


def _families(
    asked: Sequence[Request], confidence: Confidence, summary: Summary
) -> list[list[Request]]:
    """Metrics that share a table, and so have the same interval whatever else is asked for."""
    averaged, of_rows = summary.averaged, summary.needs.averaging.average == "samples"
    found: dict[object, list[Request]] = defaultdict(list)
    for one in asked:
        kind, always = one.metric.kind, always_resampled(one, confidence)
        if kind == "loss":
            found[one.column].append(one)
        elif kind == "ranking" and not averaged:
            found[kind, always, tables.sees_within_runs(one)].append(one)
        else:
            unbounded = averaged and one.metric.bounds[1] == math.inf
            found[
                "rate" if kind == "sets" and not of_rows else kind, always, unbounded, one.roles
            ].append(one)
    return list(found.values())


def _fetch(
    bootstrap: Bootstrap, engine: Engine, step: Step, asked: Sequence[Request]
) -> pl.DataFrame:
    """A table that is known to have rows."""
    bootstrap.require_few(bootstrap.result.height)
    classes = sum(name.startswith("score_") for name in step.names)
    if asked[0].metric.kind == "pairs" and classes > PAIRED_CLASSES.most:
        raise TooManyCells(PAIRED_CLASSES.message(classes))
    table = engine.run(tables.unless_over(step, bootstrap.most_cells // max(classes, 1)))
    if table.is_empty():
        raise bootstrap.too_many(f" of {listing([one.column for one in asked])}")
    return table.cast({"mass": pl.Float64, "squares": pl.Float64})


def of_rows(
    bootstrap: Bootstrap,
    tasks: Mapping[str, Task],
    segments: Segments,
    averaging: Averaging,
    engine: Engine,
    asked: Sequence[Request],
) -> Mapping[str, Array]:
    """From the distinct rows: for one model, or for its lead over the other on the same draws."""
    read = {prefix: ResampleColumns.of(task, asked[0]) for prefix, task in tasks.items()}
    step = tables.distinct_rows(tasks[""], segments, asked[0].roles, read)
    table = _fetch(bootstrap, engine, step, asked)
    for prefix, task in tasks.items():
        if "truth" in read[prefix].columns:
            table = replicates.number_labels(task, averaging, table, prefix)
            bootstrap.require_few(table[f"{prefix}label_count"][0])
    model = replicates.model(tasks[""], averaging, asked)

    def paired(cells: Cells) -> Statistic:
        theirs = {name.removeprefix(OTHER): cells[name] for name in cells if name.startswith(OTHER)}
        own, other = model(cells), model({**cells, **theirs})

        def lead(mass: Array, prior: Prior) -> dict[str, Array]:
            ahead, behind = own(mass, prior), other(mass, prior)
            return {name: ahead[name] - behind[name] for name in ahead}

        return lead

    return bootstrap.summarise(table, paired if bootstrap.paired else model, asked)


def fill(
    result: pl.DataFrame,
    step: Step,
    summary: Summary,
    asked: Sequence[Request],
    confidence: Confidence,
    draw: Callable[[Bootstrap, Segments, Sequence[Request]], Mapping[str, Array]],
    *,
    paired: bool = False,
) -> pl.DataFrame:
    """The step's rows, with the bootstrap's bounds and errors where they ask for those."""
    confidence.require_resolution()
    for family in _families(asked, confidence, summary):
        is_wanted = any_of(is_resampled(one).eq(1) for one in family)
        places = result.select(lower(is_wanted)).to_series().arg_true()
        if places.is_empty():
            continue
        rows, segments = result[places], summary.segments
        optional = not always_resampled(family[0], confidence)
        if optional and rows.height < result.height:
            segments = tables.Only(segments, Filter(step, is_wanted))
        bootstrap = Bootstrap(confidence, rows, summary.keys, summary.averaged, paired, optional)
        try:
            found = draw(bootstrap, segments, family)
        except TooManyCells:
            if not optional:
                raise
            result = result.with_columns(**{is_resampled(one).value: 0 for one in family})
            continue
        for one in family:
            value = rows[one.slot] - rows[OTHER + one.slot] if paired else rows[one.slot]
            ends, error = around(value, found[one.column]), found[one.column][:, 2]
            error = np.where(np.isnan(error), np.ptp(ends, axis=1) / (2 * confidence.z), error)
            own = rows[is_resampled(one).value].to_numpy() == 1
            names = (term.value for term in (*interval_of(one)[1:], error_of(one)))
            result = result.with_columns(
                result[name]
                .cast(pl.Float64)
                .clone()
                .scatter(places.filter(own), pl.Series(values[own], nan_to_null=True))
                for name, values in zip(names, (*ends.T, error), strict=True)
                if own.any()
            )
    return result


def fill_estimates(estimates: Estimates, engine: Engine, result: pl.DataFrame) -> pl.DataFrame:
    task, summary = estimates.task, estimates.summary
    averaging = summary.needs.averaging

    def draw(
        bootstrap: Bootstrap, segments: Segments, asked: Sequence[Request]
    ) -> Mapping[str, Array]:
        kind, roles = asked[0].metric.kind, asked[0].roles
        if summary.averaged or kind == "loss":
            return of_rows(bootstrap, {"": task}, segments, averaging, engine, asked)
        if kind == "rate" and not task.clustered:
            counts = summary.counts(roles), summary.counts(roles, "squares")
            return bootstrap.of_counts(asked, *counts)
        if kind == "rate":
            counted = next(one for one in estimates.influences if asked[0] in one.parts)
            step, keys, model = tables.of_clusters(counted), counted.keys, replicates.binary_rates
        else:
            step, keys = tables.runs(task, asked, segments, per_class=averaging.per_class)
            model = replicates.binary_ranking
        table = _fetch(bootstrap, engine, step, asked)
        return replace(bootstrap, keys=keys).summarise(table, partial(model, asked), asked)

    asked, confidence = estimates.resampled, estimates.confidence
    return fill(result, estimates.plan.step, summary, asked, confidence, draw)
