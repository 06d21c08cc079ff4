"""Summaries, the drift of features and estimates.

NannyML needs an environment of its own, so `benchmarks.nannyml_peer` times it on the same rows.
"""

import numpy as np
import polars as pl

import polconf as pcf
from benchmarks.harness import Case

TITLE = "Monitoring"
DAYS = 365


def grouped(source, *keys, **sums):
    return lambda: pl.scan_parquet(source).group_by(keys).agg(**sums).collect(engine="streaming")


def summaries(data):
    # Twenty times the rows, without twenty times the disk.
    copies = [str(data.folder / f"copy_{index}.parquet") for index in range(20)]
    for copy in copies:
        (data.folder / copy).hardlink_to(data.parquet)
    cell = (pl.col("p") * 10_000).cast(pl.Int32)
    yield Case(
        f"summary, {20 * data.rows:,} rows of Parquet",
        pcf.binary(copies, truth="y", score="p").summary().collect,
        {
            "a bare grouping into 10,000 cells": grouped(
                copies, cell, n=pl.len(), y=pl.col("y").sum()
            )
        },
        within=3,
        tolerance=None,
    )


def a_year(data):
    year = data.folder / "year"
    year.mkdir()
    days = np.arange(data.rows) * DAYS // data.rows + 20_454
    rows = data.frame.with_columns(day=pl.Series(days).cast(pl.Date))
    saved = pcf.binary(rows, truth="y", score="p").summary(by=["day", "region"]).collect()
    for (day,), part in saved.group_by("day"):
        part.write_parquet(year / f"{day}.parquet")
    floor = grouped(year, "region", "truth", "pred", "cell", n=pl.col("n").sum())
    for work, names in [("recall", "recall"), ("the usual metrics", None)]:
        yield Case(
            f"{work} from a year of daily summaries by 20 segments, opening included",
            lambda names=names: pcf.from_summary(year).metrics(names, by="region").collect(),
            {"a bare grouping of those files": floor},
            within=3,
            tolerance=None,
        )


def cases(data):
    yield from summaries(data)
    yield from a_year(data)
