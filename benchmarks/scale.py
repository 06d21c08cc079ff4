"""Peak memory of a whole process on tables far larger than it, with the answers checked.

python -m benchmarks.scale --write      # needs Linux, 20 GB of disk, and 8 GiB of memory for scors
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.data import predictions
from benchmarks.page import replace_table

FILE_ROWS = 10_000_000
SCRIPT = """
import json, re, sys
path, options, names, by = json.loads(sys.argv[1])
if options["engine"] == "scors":
    import polars, scors
    rows = polars.read_parquet(path)
    found = [[scors.roc_auc(rows["y"].to_numpy(), rows["p"].to_numpy())]]
else:
    import polconf
    query = polconf.binary(path, truth="y", **options).metrics(names, by=by)
    found = query.collect().select(names).rows()
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([found, int(peak) / 2**20]))
"""


def repeated_labels(folder, files, by):
    """One file under many names, and its counts."""
    frame = predictions(FILE_ROWS).select("y", "yhat", "region")
    if by is None:
        frame = frame.with_columns(y=pl.lit(1, pl.Int8), yhat=pl.lit(1, pl.Int8))
    frame.write_parquet(folder / "0.parquet")
    for index in range(1, files):
        (folder / f"{index}.parquet").hardlink_to(folder / "0.parquet")
    hits = (pl.col("y") * pl.col("yhat")).sum()
    sums = {"tp": hits.cast(pl.Int64) * files, "recall": hits / pl.col("y").sum()}
    return (frame.group_by(by).agg(**sums).sort(by).drop(by) if by else frame.select(**sums)).rows()


def distinct_scores(folder, files):
    """Each score from 0 to n - 1 once, so that a score is its own rank, in shuffled order."""
    rows, random = files * FILE_ROWS, np.random.default_rng(0)
    truth = np.empty(rows, bool)
    for index in range(files):
        ranks = random.permutation(FILE_ROWS) * files + index
        truth[ranks] = y = random.random(FILE_ROWS) < 0.1 + 0.4 * ranks / rows
        pl.DataFrame({"y": y, "p": ranks / rows}).write_parquet(folder / f"{index}.parquet")
    positives, seen, pairs, gap = int(truth.sum()), 0, 0, 0.0
    for start in range(0, rows, FILE_ROWS):
        ranks = start + np.flatnonzero(truth[start : start + FILE_ROWS])
        positives_below = seen + np.arange(len(ranks))
        negatives_below = ranks - positives_below
        gaps = negatives_below / (rows - positives) - positives_below / positives
        seen, pairs = seen + len(ranks), pairs + int(negatives_below.sum())
        gap = gaps.max(initial=gap)
    return [[pairs / positives / (rows - positives), gap]]


COUNTS = {"pred": "yhat"}, ["tp", "recall"]
RANKING = {"score": "p"}, ["roc_auc", "ks"]
LIMITED = {"score": "p", "memory_limit": "1GB"}, ["roc_auc", "ks"]
# Each table, and its runs: the work, the engine, options and metrics, `by`, and the most GiB.
TABLES = [
    (
        lambda folder: repeated_labels(folder, 100, "region"),
        [
            ("counts and rates, 1 billion rows, 20 segments", engine, COUNTS, "region", 1)
            for engine in ("polars", "duckdb")
        ],
    ),
    (
        lambda folder: repeated_labels(folder, 430, None),
        [
            ("counts and rates, 4.3 billion rows in one cell", engine, COUNTS, None, 1)
            for engine in ("polars", "duckdb")
        ],
    ),
    (
        lambda folder: distinct_scores(folder, 20),
        [
            ("roc_auc and ks, 200M distinct scores", "polars", RANKING, None, 1),
            ("roc_auc alone, 200M distinct scores", "scors", RANKING, None, None),
            (
                'roc_auc and ks, 200M distinct scores, `memory_limit="1GB"`',
                "duckdb",
                LIMITED,
                None,
                2,
            ),
        ],
    ),
    (
        lambda folder: distinct_scores(folder, 100),
        [("roc_auc and ks, 1 billion distinct scores", "polars", RANKING, None, 2)],
    ),
]


def measure(*arguments):
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, json.dumps(arguments)])
    return *json.loads(output), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="a pattern that work and engine must match")
    choice.add_argument("--write", action="store_true")
    options = parser.parse_args()
    lines = ["| work | engine | seconds | peak, GiB | target |", "|---|---|--:|--:|---|"]
    for make, runs in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            expected = cache(make)
            for work, engine, (roles, names), by, most in runs:
                if re.search(options.only, f"{work} {engine}"):
                    answer = np.array(expected(Path(folder)))
                    found, peak, seconds = measure(folder, roles | {"engine": engine}, names, by)
                    np.testing.assert_allclose(found, answer[:, : len(found[0])], rtol=1e-11)
                    target = f"{most} GiB{', missed' if peak > most else ''}" if most else ""
                    lines.append(f"| {work} | {engine} | {seconds:.0f} | {peak:.2f} | {target} |")
                    print(lines[-1], flush=True)
    if options.write:
        replace_table("scale", "Scale", "\n".join(lines))


if __name__ == "__main__":
    main()
