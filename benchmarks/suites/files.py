"""Text, table formats and folders, against the same query written by hand."""

import subprocess
import sys

import polars as pl
from deltalake import DeltaTable

import polconf as pcf
from benchmarks.harness import Case

TITLE = "Files"
MEMORY = """
import resource, sys
import polconf as pcf
ev = pcf.binary(sys.argv[1], truth="y", pred="yhat", engine=sys.argv[2])
ev.metrics("recall", by="region").collect()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def recall(evaluation):
    return evaluation.metrics("recall", by="region").collect()["recall"]


def opened(source, **options):
    return pcf.binary(source, truth="y", pred="yhat", **options)


def by_hand(scan):
    true, flagged = pl.col("y") == 1, pl.col("yhat") == 1
    rows = scan.group_by("region").agg(recall=(true & flagged).sum() / true.sum())
    return rows.sort("region").collect()["recall"]


def against_polars(work, path, scan, within):
    others = {"Polars by hand": lambda: by_hand(scan(path))}
    return Case(f"recall by segment, {work}", lambda: recall(opened(path)), others, within=within)


def json_columns(data, count):
    path, names = data.folder / f"{count}.jsonl", {n: f"s{n}" for n in range(count)}
    scores = (pl.col("p").shuffle(n).alias(name) for n, name in names.items())
    data.frame.head(1_000).select("y", *scores).write_ndjson(path)
    return lambda: pcf.multiclass(path, truth="y", scores=names).sizes().collect()["n"]


def cases(data):
    half = data.frame.head(data.rows // 2)
    half.write_csv(path := data.folder / "clean.csv")
    yield against_polars(f"CSV of {len(half):,} rows", path, pl.scan_csv, 2)

    others = {"250 columns": json_columns(data, 250)}
    yield Case("JSON Lines with 1,000 named columns", json_columns(data, 1_000), others, within=4)

    data.frame.write_delta(table := data.folder / "delta")
    (plain := data.folder / "plain").mkdir()
    for index, file in enumerate(DeltaTable(table).file_uris()):
        (plain / f"{index}.parquet").hardlink_to(file)
    for engine in ("polars", "duckdb"):
        delta, files = (opened(source, engine=engine) for source in (table, plain))
        yield Case(
            f"recall by segment, an open Delta table of {data.rows:,} rows, on {engine}",
            lambda delta=delta: recall(delta),
            {"its Parquet files": lambda files=files: recall(files)},
            within=1.25,
        )

    (many := data.folder / "many").mkdir()
    for index, part in enumerate(data.frame.head(data.rows // 5).iter_slices(data.rows // 10_000)):
        part.write_parquet(many / f"{index}.parquet")
    yield against_polars("2,000 small Parquet files", many, pl.scan_parquet, 1.5)

    features = (pl.col("y").alias(f"feature_{n}") for n in range(500 - data.frame.width))
    wide = data.write("wide", data.frame.head(data.rows // 10).with_columns(features))
    yield against_polars("Parquet of 500 columns", wide, pl.scan_parquet, 1.5)


def peak_memory(folder, gigabytes=10):
    """Prints the GiB that each engine takes for a large CSV file. The target is 1."""
    from benchmarks.data import predictions

    rows, path = predictions(1_000_000), folder / "large.csv"
    lines = rows.write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.write(rows.clear().write_csv().encode())
        while file.tell() < gigabytes * 10**9:
            file.write(lines)
    for engine in ("polars", "duckdb"):
        print(engine, end=" ", flush=True)
        subprocess.run([sys.executable, "-c", MEMORY, path, engine], check=True)


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory() as scratch:
        peak_memory(Path(scratch))
