"""Exact ranking metrics."""

import duckdb
import numpy as np
import polarbearings as pb
import polars as pl
import polars_ds as pds
import rapidstats.metrics as rapid
import scors
from sklearn import metrics as sk

import polconf as pcf
from benchmarks.data import predictions
from benchmarks.harness import Case

TITLE = "Ranking metrics"
TEXTBOOK = """
WITH scores AS (
    SELECT region, p, sum(y) AS pos, sum(1 - y) AS neg FROM '{path}' GROUP BY region, p
), below AS (
    SELECT *, sum(neg) OVER (PARTITION BY region ORDER BY p ROWS UNBOUNDED PRECEDING) AS seen
    FROM scores
)
SELECT sum(pos * (seen - neg / 2)) / sum(pos) / sum(neg) FROM below GROUP BY region ORDER BY region
"""


def ours(source, names=("roc_auc",), by=None, **options):
    evaluation = pcf.binary(source, truth="y", score="p", **options)
    return lambda: evaluation.metrics(names, by=by).collect().select(names)


def whole(frame, weight=None):
    y, p = frame["y"], frame["p"]
    weights = None if weight is None else frame[weight]
    arrays = {"weights": weights.to_numpy()} if weight else {}
    labels, scores = y.cast(pl.UInt8).to_numpy(), p.to_numpy()
    peers = {
        "scors": lambda: scors.roc_auc(labels, scores, **arrays),
        "rapidstats": lambda: rapid.roc_auc(y, p, weights),
        "polarbearings": lambda: frame.select(pb.roc_auc("y", "p", weight=weight)),
    }
    if weight is None:
        peers["polars-ds"] = lambda: frame.select(pds.query_roc_auc("y", "p"))
    return peers


def grouped(frame, by, function):
    return lambda: frame.lazy().group_by(by).agg(auc=function("y", "p")).sort(by).collect()["auc"]


def grouped_peers(frame, by):
    return {
        "polarbearings": grouped(frame, by, pb.roc_auc),
        "polars-ds": grouped(frame, by, pds.query_roc_auc),
    }


def cases(data):
    frame, path = data.frame, data.parquet
    y, p = frame["y"], frame["p"]
    with_sklearn = whole(frame) | {"scikit-learn": lambda: sk.roc_auc_score(y, p)}
    yield Case("roc_auc, in memory", ours(frame), with_sklearn, faster=2.5)

    three = ours(frame, ["roc_auc", "average_precision", "ks"])
    calls = (rapid.roc_auc, rapid.average_precision, rapid.max_ks)
    peers = {"rapidstats, three calls": lambda: [call(y, p) for call in calls]}
    yield Case("roc_auc, average_precision and ks", three, peers, faster=8)

    for by, count in (("region", "20"), ("shop", "10,000")):
        peers = grouped_peers(pl.scan_parquet(path), by)
        yield Case(f"roc_auc, {count} segments, Parquet", ours(path, by=by), peers, faster=2)

    expressions = {name: work for name, work in whole(frame).items() if name.startswith("polar")}
    yield Case(
        "roc_auc expression, whole frame",
        lambda: frame.select(pcf.roc_auc("y", "p")),
        expressions,
        faster=1.5,
    )
    for by, count in (("region", "20"), ("shop", "10,000")):
        work = f"roc_auc expression, {count} groups"
        yield Case(work, grouped(frame, by, pcf.roc_auc), grouped_peers(frame, by), faster=1.5)

    connection = duckdb.connect()
    textbook = {"textbook query": lambda: connection.sql(TEXTBOOK.format(path=path)).pl()}
    yield Case(
        "roc_auc, 20 segments, on DuckDB",
        ours(path, by="region", engine="duckdb"),
        textbook,
        faster=3,
    )

    shapes = {
        "Float32 scores": lambda: frame.with_columns(pl.col("p").cast(pl.Float32)),
        "negative scores": lambda: frame.with_columns(pl.col("p").log()),
        "0.1% positives": lambda: predictions(data.rows, positive_share=0.001),
    }
    for name, make in shapes.items():
        shaped = make()
        yield Case(f"roc_auc, {name}", ours(shaped), whole(shaped), faster=1)
    yield Case("roc_auc, weighted", ours(frame, weight="w"), whole(frame, "w"), faster=1)

    in_huge = np.random.default_rng(1).random(data.rows) < 0.9
    skewed = frame.with_columns(shop=pl.when(pl.Series(in_huge)).then(-1).otherwise("shop"))
    work = "roc_auc, one huge segment among 10,000"
    yield Case(work, ours(skewed, by="shop"), grouped_peers(skewed, "shop"), faster=1)
