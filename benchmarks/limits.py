"""Mistakes that could exhaust a machine, each as a command in a process whose memory is capped.

python -m benchmarks.limits --write      # needs Linux
"""

import argparse
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from benchmarks.data import predictions
from benchmarks.page import replace_table

ROWS, CAP_GIB, MOST_SECONDS = 10_000_000, 8, 60
ENGINES = ("polars", "duckdb")
PRED, SCORE = "--truth y --pred yhat", "--truth y --score p"
BOOTSTRAP = "--ci 0.95 --ci-method bootstrap"
IDS = "--multiclass --truth id --pred other_id"
THRESHOLDS = ",".join(str(step / 10_000) for step in range(10_000))
MISTAKES = {
    "an id as the truth of two classes": "metrics --truth id --pred other_id --positive row-1",
    "a score as `pred`": "metrics --truth y --pred p --by region",
    "ids as classes: `metrics`": f"metrics {IDS}",
    "ids as classes: `per_class`": f"per-class {IDS}",
    "ids as classes: `matrix`": f"matrix {IDS}",
    "ids as classes: intervals": f"per-class {IDS} --ci 0.95 --metrics recall",
    "ids as classes: bootstrap": f"metrics {IDS} {BOOTSTRAP}",
    "ids as classes: `fairness`": f"fairness {IDS} --by region",
    "ids as classes: `audit`": f"audit {IDS}",
    "ids as classes: `drift`": f"drift {IDS} --baseline rows.parquet",
    "ids as classes: `report`": f"report {IDS}",
    "an id as segment: `metrics`": f"metrics {SCORE} --by id",
    "an id as segment: `matrix`": f"matrix {PRED} --by id",
    "an id as segment: `curve`": f"curve {SCORE} --by id --max-points 100",
    "an id as segment: `gains`": f"gains {SCORE} --by id",
    "an id as segment: `best_threshold`": f"best-threshold {SCORE} --by id --maximize f1",
    "an id as segment: `at_thresholds`": f"at-thresholds {SCORE} --by id --thresholds {THRESHOLDS}",
    "an id as segment: intervals": f"metrics {PRED} --by id --ci 0.95 --metrics recall,fpr",
    "an id as segment: bootstrap": f"metrics {PRED} --by id {BOOTSTRAP}",
    "an id as segment: `disparity`": f"disparity {PRED} --by id",
    "an id as segment: against the rest": f"disparity {PRED} --by id --against rest",
    "an id as segment: `fairness`": f"fairness {PRED} --by id",
    "an id as segment: `compare`": f"compare {SCORE} --by id --other-score w --other-threshold 1",
    "an id as segment: `slices`": f"slices {PRED} --by id --features region",
    "an id as segment: `audit`": f"audit {SCORE} --by id",
    "an id as segment: `check`": f"check {PRED} --by id --rule 'recall >= 0.5'",
    "an id as segment: `drift`": f"drift {SCORE} --by id --baseline rows.parquet",
    "an id as segment: `report`": f"report {SCORE} --by id",
    "an id as a feature of `slices`": f"slices {PRED} --features id,region --min-n 1",
    "a matrix of 10,000 classes": "matrix --multiclass --truth shop --pred shop",
    "100M cells of `at_thresholds`": f"at-thresholds {SCORE} --by shop --thresholds {THRESHOLDS}",
    "20,000 thresholds": f"at-thresholds {SCORE}" + f" --thresholds {THRESHOLDS}" * 2,
    "1.5M candidate slices": f"slices {PRED} --by shop --features region,w",
    "2,000,000 bins": f"calibration {SCORE} --bins 2000000",
    "a billion resamples": f"metrics {PRED} --ci 0.95 --resamples 1000000000",
    "a bootstrap of every distinct score": f"metrics {SCORE} {BOOTSTRAP} --metrics ks",
    "a rule of 100,000 characters": f"check {PRED} --rule '{'f1 + ' * 20_000} > 0'",
}


def write_rows(path, rows):
    ids = pl.format("row-{}", pl.int_range(pl.len()))
    predictions(rows).with_columns(id=ids, other_id=ids.reverse()).write_parquet(path)


def attempt(command, engine, folder):
    """How the command ended, its seconds and its peak memory in GiB."""
    name, *options = shlex.split(command)
    output = "report.html" if name == "report" else "result.parquet"
    words = [
        "-m",
        "polconf",
        name,
        "rows.parquet",
        *options,
        "--engine",
        engine,
        "--output",
        output,
    ]

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_GIB * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS,) * 2)

    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *words], cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=cap
    )
    complaint = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = code = os.waitstatus_to_exitcode(status)
    is_refusal = code == 2 and not re.search("(?i)memory|POLCONF_DEBUG|could not", complaint)
    ending = "refused" if is_refusal else "answered" if code in (0, 1, 3) else "**crashed**"
    print(f"  {engine}: {code} {complaint.strip()[:150]}", file=sys.stderr)
    return ending, time.perf_counter() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that the mistake must match")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=[*ENGINES])
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if options.write and (options.only or options.rows != ROWS or options.engines != [*ENGINES]):
        parser.error("--write takes every mistake and engine, at the usual size")
    lines = ["| mistake | on Polars | on DuckDB |", "|---|---|---|"]
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or each child would start with this one's peak.
        with ProcessPoolExecutor(1, get_context("spawn")) as writer:
            writer.submit(write_rows, Path(folder, "rows.parquet"), options.rows).result()
        for mistake, command in MISTAKES.items():
            if re.search(options.only, mistake):
                found = [attempt(command, engine, folder) for engine in options.engines]
                cells = (f"{how}, {seconds:.1f} s, {peak:.1f} GiB" for how, seconds, peak in found)
                lines.append(f"| {' | '.join([mistake, *cells])} |")
                print(lines[-1], flush=True)
    if options.write:
        replace_table("limits", "Mistakes", "\n".join(lines))


if __name__ == "__main__":
    main()
