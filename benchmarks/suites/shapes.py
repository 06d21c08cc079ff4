"""Ranking and rates away from the usual table: many segments, ties, few rows and narrow labels."""

import numpy as np
import polars as pl

from benchmarks.data import predictions
from benchmarks.harness import Case
from benchmarks.suites.counts import in_memory, rates
from benchmarks.suites.ranking import grouped_peers, ours, whole

TITLE = "Other shapes of table"


def cases(data):
    frame, random = data.frame, np.random.default_rng(2)
    work = "roc_auc, 10,000 segments"
    yield Case(work, ours(frame, by="shop"), grouped_peers(frame, "shop"), faster=2.5)

    fifth = frame.head(data.rows // 5)
    for name, score in (
        ("rounded", pl.col("p").round(3)),
        ("Float32", pl.col("p").cast(pl.Float32)),
    ):
        shaped = fifth.with_columns(score)
        work = f"roc_auc, 10,000 segments, {len(shaped):,} {name} scores"
        yield Case(work, ours(shaped, by="shop"), grouped_peers(shaped, "shop"), faster=2)

    users = frame.with_columns(user=random.integers(0, data.rows // 10, data.rows))
    # polars-ds gives a number for a segment with one class, and takes longer.
    peer = {"polarbearings": grouped_peers(users, "user")["polarbearings"]}
    yield Case(f"roc_auc, {data.rows // 10:,} segments", ours(users, by="user"), peer, faster=6)

    tied = frame.with_columns(pl.col("p").round(2))
    yield Case("roc_auc, 100 distinct scores", ours(tied), whole(tied), faster=1.1)

    small = predictions(100_000)
    peer = {"polarbearings": whole(small)["polarbearings"]}
    yield Case("roc_auc, 100,000 rows", ours(small), peer, faster=1.5)

    narrow = frame.cast({"y": pl.Int8, "yhat": pl.Int8})
    peer = {"polarbearings": in_memory(narrow)["polarbearings"]}
    yield Case("nine rates, Int8 labels", lambda: rates(narrow), peer, faster=2)
