"""Intervals, comparisons and slices."""

from functools import partial

import numpy as np
import polars as pl
import rapidstats
from sliceline import Slicefinder

import polconf as pcf
from benchmarks.harness import Case

TITLE = "Intervals and slices"
RESAMPLES = 1_000
RATES = ["precision", "recall", "f1"]
FORCED = {"ci": 0.95, "ci_method": "bootstrap", "resamples": RESAMPLES}


def bounds(query, names):
    columns = [f"{name}_{end}" for name in names for end in ("low", "high")]
    return lambda: query.collect().select(columns)


def rapid(sampling):
    """Each case takes the faster of its two ways to sample. polarbearings is slower than both."""
    return rapidstats.Bootstrap(RESAMPLES, sampling_method=sampling, seed=0)


def resampled_auc(frame):
    query = pcf.binary(frame, truth="y", score="p").metrics("roc_auc", **FORCED)
    peers = {"rapidstats": lambda: rapid("poisson").roc_auc(frame["y"], frame["p"])[::2]}
    work = f"1,000 resamples of roc_auc, {frame.height:,} rows"
    return Case(work, bounds(query, ["roc_auc"]), peers, faster=5, tolerance=0.002)


def resampled_rates(frame):
    def with_rapidstats():
        parts = frame.select("region", "y", "yhat").sort("region").partition_by("region")
        found = (rapid("multinomial").confusion_matrix(part["y"], part["yhat"]) for part in parts)
        return [[one.precision[::2], one.tpr[::2], one.fbeta[::2]] for one in found]

    query = pcf.binary(frame, truth="y", pred="yhat").metrics(RATES, by="region", **FORCED)
    peers = {"rapidstats": with_rapidstats}
    work = f"1,000 resamples of rates, 20 segments, {frame.height:,} rows"
    return Case(work, bounds(query, RATES), peers, faster=100, tolerance=0.005)


def closed_forms(frame):
    shapes = {
        "Wilson intervals": ({"pred": "yhat"}, ["accuracy", "precision", "recall", "fpr"], None),
        "Wilson intervals, 20 segments": ({"pred": "yhat"}, ["precision", "recall"], "region"),
        "Wilson intervals, weighted": ({"pred": "yhat", "weight": "w"}, ["recall", "fpr"], None),
        "DeLong interval": ({"score": "p"}, ["roc_auc"], None),
        "Wilson and DeLong, 20 segments": ({"score": "p"}, ["recall", "roc_auc"], "region"),
    }
    for work, (columns, names, by) in shapes.items():
        evaluation = pcf.binary(frame, truth="y", **columns)

        def values(ci, evaluation=evaluation, names=names, by=by):
            return lambda: evaluation.metrics(names, by=by, ci=ci).collect().select(names)

        yield Case(work, values(0.95), {"the same without intervals": values(None)}, within=1.5)


def linearised(frame):
    evaluation = pcf.binary(frame, truth="y", score="p")
    for name in ("log_loss", "ks", "average_precision"):

        def value(ci, name=name):
            return lambda: evaluation.metrics(name, ci=ci).collect()[name]

        yield Case(f"interval of {name}", value(0.95), {"the metric alone": value(None)}, within=2)


def clustered(frame):
    """Twelve rows to a customer, in no order."""
    frame = frame.with_columns(customer=(pl.int_range(pl.len()) // 12).shuffle(0))
    for name in ("recall", "f1", "log_loss", "roc_auc"):

        def value(cluster, name=name):
            evaluation = pcf.binary(frame, truth="y", score="p", cluster=cluster)
            return evaluation.metrics(name, ci=0.95).collect()[name]

        def with_grouping(value=value):
            frame.lazy().group_by("customer").len().collect(engine="streaming")
            return value(None)

        peers = {"the same without clusters, and a grouping by them": with_grouping}
        yield Case(f"interval of {name} with clusters", partial(value, "customer"), peers, within=2)


def slices(rows):
    """Ten features of five values each. Both searches return the size of their first slice."""
    random = np.random.default_rng(0)
    codes = random.integers(0, 5, (rows, 10))
    errors = random.random(rows) < np.where((codes[:, 2] == 1) & (codes[:, 7] == 3), 0.5, 0.1)
    features = pl.DataFrame(codes)
    query = pcf.binary(
        features.with_columns(y=True, yhat=pl.Series(~errors)), truth="y", pred="yhat"
    ).slices(features.columns)

    def with_sliceline():
        finder = Slicefinder(alpha=0.95, k=20, max_l=2, min_sup=30, verbose=False)
        return finder.fit(codes, errors.astype(float)).top_slices_statistics_[0]["slice_size"]

    work = f"slices, depth 2, 10 features, {rows:,} rows"
    return Case(work, lambda: query.collect()["n"][0], {"sliceline": with_sliceline}, faster=5)


def cases(data):
    yield resampled_auc(data.frame.head(data.rows // 100))
    yield resampled_rates(data.frame.head(data.rows // 10))
    yield from closed_forms(data.frame)
    yield from linearised(data.frame)
    yield from clustered(data.frame)
    yield slices(data.rows // 10)
