"""Fills in what a plan left to the bootstrap, from a count table for each family of metrics."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polconf.backends.arrays import Array
from polconf.engines.base import Engine
from polconf.errors import UsageError, listing
from polconf.ir.steps import Step
from polconf.metrics.registry import Request
from polconf.plans.inference import cells as tables
from polconf.plans.inference.compare import OTHER, Comparison, error_of
from polconf.plans.inference.estimates import Estimates, interval_of
from polconf.plans.inference.subject import Subject
from polconf.plans.segments import Segments
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.stats import replicates
from polconf.stats.bootstrap import Bootstrap, around
from polconf.stats.draws import Prior, Statistic
from polconf.stats.replicates import Cells

MOST_RESAMPLED_PAIR_CLASSES = 50


def _families(subject: Subject, asked: Sequence[Request]) -> list[list[Request]]:
    """Metrics that share a table, and so have the same interval whatever else is asked for."""
    found: dict[object, list[Request]] = defaultdict(list)
    for one in asked:
        kind = one.metric.kind
        if kind == "loss":
            found[one.column].append(one)
        elif kind == "ranking" and not subject.is_averaged:
            found[kind, tables.sees_within_runs(one)].append(one)
        else:
            unbounded = subject.is_averaged and one.metric.bounds[1] == math.inf
            found["rate" if kind == "sets" else kind, unbounded].append(one)
    return list(found.values())


def _fetch(
    bootstrap: Bootstrap, subject: Subject, engine: Engine, step: Step, asked: Sequence[Request]
) -> pl.DataFrame:
    """A table that is known to have rows."""
    most, task = bootstrap.most_cells, subject.task
    ranks = asked[0].metric.kind in ("ranking", "pairs")
    if ranks and subject.is_averaged and isinstance(task, MulticlassTask):
        most //= len(task.scores)
        if asked[0].metric.kind == "pairs" and len(task.scores) > MOST_RESAMPLED_PAIR_CLASSES:
            raise UsageError(
                f"The bootstrap for {asked[0].column} ranks each pair of classes, and takes "
                f"{MOST_RESAMPLED_PAIR_CLASSES} classes. Leave it out of ci_for, or use roc_auc."
            )
    table = engine.run(tables.unless_over(step, most))
    if table.is_empty():
        raise UsageError(
            f"The bootstrap for {listing([one.column for one in asked])} would draw from over "
            f"{most:,} cells, its limit at {bootstrap.confidence.resamples:,} resamples. Leave "
            "it out of ci_for, round the scores or evaluate a sample. Proportions and a single "
            "class's roc_auc need no bootstrap, and have no limit."
        )
    return table.cast({"mass": pl.Float64, "squares": pl.Float64})


def _of_rows(
    bootstrap: Bootstrap,
    subjects: Mapping[str, Subject],
    engine: Engine,
    segments: Segments,
    asked: Sequence[Request],
) -> Mapping[str, Array]:
    """From the distinct rows: for one model, or for its lead over the other on the same draws."""
    readings = {prefix: tables.reading(one.task, asked) for prefix, one in subjects.items()}
    step = tables.distinct_rows(subjects[""].task, segments, readings)
    table = _fetch(bootstrap, subjects[""], engine, step, asked)
    for prefix, subject in subjects.items():
        if "truth" in readings[prefix].columns:
            table = replicates.number_labels(subject, table, prefix)
            bootstrap.require_few(table[f"{prefix}label_count"][0])
    models = {p: replicates.model(subject, asked, readings[p]) for p, subject in subjects.items()}

    def paired(cells: Cells) -> Statistic:
        theirs = {name.removeprefix(OTHER): cells[name] for name in cells if name.startswith(OTHER)}
        own, other = models[""](cells), models[OTHER]({**cells, **theirs})

        def lead(mass: Array, prior: Prior) -> dict[str, Array]:
            ahead, behind = own(mass, prior), other(mass, prior)
            return {name: ahead[name] - behind[name] for name in ahead}

        return lead

    return bootstrap.summarise(table, paired if bootstrap.paired else models[""], asked)


def _is_defined(result: pl.DataFrame, asked: Sequence[Request]) -> bool:
    return any(result[one.slot].is_not_null().any() for one in asked)


def fill_estimates(estimates: Estimates, engine: Engine, result: pl.DataFrame) -> pl.DataFrame:
    """The rows of the estimates' step, with the bounds that it left null."""
    subject, segments = estimates.subject, estimates.segments
    bootstrap = Bootstrap(estimates.confidence, result, subject.keys(segments), subject.is_averaged)
    for asked in _families(subject, estimates.resampled):
        if not _is_defined(result, asked):
            continue
        kind = asked[0].metric.kind
        if subject.is_averaged or kind == "loss":
            found = _of_rows(bootstrap, {"": subject}, engine, segments, asked)
        elif kind == "rate":
            found = bootstrap.of_own_counts(asked, weighted=subject.task.weighted)
        else:
            step, keys = tables.runs(subject, asked, segments)
            table = _fetch(bootstrap, subject, engine, step, asked)
            model = replicates.model(subject, asked, tables.Reading({}))
            found = replace(bootstrap, keys=keys).summarise(table, model, asked)
        for one in asked:
            value, low, high = (term.value for term in interval_of(one))
            result = result.with_columns(around(result[value], found[one.column], low, high))
    return result


def fill_comparison(comparison: Comparison, engine: Engine, result: pl.DataFrame) -> pl.DataFrame:
    """The rows of the comparison's sums, with the bounds and standard errors that it left null."""
    keys, averaged = comparison.segments.names, comparison.subject.is_averaged
    bootstrap = Bootstrap(comparison.confidence, result, keys, averaged, paired=True)
    subjects = {"": comparison.subject, OTHER: comparison.other}
    for asked in _families(comparison.subject, comparison.resampled):
        if not _is_defined(result, asked):
            continue
        found = _of_rows(bootstrap, subjects, engine, comparison.segments, asked)
        for one in asked:
            value, low, high = (term.value for term in interval_of(one))
            result = result.with_columns(
                *around(result[value] - result[OTHER + value], found[one.column], low, high),
                pl.Series(error_of(one).value, found[one.column][:, 2], nan_to_null=True),
            )
    return result
