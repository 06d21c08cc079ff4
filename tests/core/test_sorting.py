"""The Polars engine's sort against scikit-learn, on both sides of each size at which it changes."""

import os
import signal
import subprocess
import sys
import tempfile
from math import isnan
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from sklearn import metrics as sk

import polconf as pcf
from polconf.backends.polars import runs, sorting
from polconf.backends.polars.counts import rank, rank_arrays
from polconf.engines import on_polars
from polconf.ir.terms import col, largest, running, smallest, total
from polconf.metrics.registry import request
from tests.core.values import near

NAMES = ["roc_auc", "ks", "average_precision"]
TERMS = {name: request(name).term for name in NAMES}
SCORES = {
    "probabilities": lambda x: 1 / (1 + np.exp(-x)),
    "both signs": lambda x: x,
    "Float32": lambda x: x.astype(np.float32),
    "whole numbers": lambda x: (x * 100).round(),
    "few values": lambda x: x.round(0) / 10,
    "all equal": lambda x: 0 * x,
    "half zeros": lambda x: x.clip(0),
    "last bits": lambda x: np.where(abs(x) > 2, x * 1e300, 1 + (x * 900).round() * 2.0**-52),
    "around zero": lambda x: np.where(x > 2, np.inf, (x * 3).round() * 5e-324),
    "infinite": lambda x: np.where(abs(x) > 1, np.copysign(np.inf, x), x),
    "rising": np.sort,
    "falling": lambda x: np.sort(x)[::-1].copy(),
}
KEYS = {
    "natural": pl.Series([0, 1, 2, 3, 4, 5], dtype=pl.Int8),
    "far apart": pl.Series([0, 2**30 - 1, 2**30, 2**31, -1, None]),
    "extreme": pl.Series([-(2**63), 2**63 - 1, -(2**31), -2, 7, 2**32 + 7]),
    "unsigned": pl.Series([2**64 - 1, 2**63, 0, None, 1, 2**32 - 1], dtype=pl.UInt64),
    "text": pl.Series(["b", None, "", "a", "A", "null"]),
    "floats": pl.Series([0.5, None, -1.0, np.inf, 2.0, 0.0]),
}


def table(rows, scores="both signs", positives=0.3):
    random = np.random.default_rng(rows)
    y = random.random(rows) < positives
    columns = {"y": y, "s": SCORES[scores](random.normal(size=rows) + y), "w": random.random(rows)}
    return pl.DataFrame(columns | {"g": random.zipf(1.6, rows).clip(1, 6) - 1})


def expected(rows, weight=None):
    y, ranks, weights = rows["y"], rankdata(rows["s"]), weight and rows[weight]
    fpr, tpr, _ = sk.roc_curve(y, ranks, sample_weight=weights)
    precision = sk.average_precision_score(y, ranks, sample_weight=weights)
    return near((sk.auc(fpr, tpr), abs(tpr - fpr).max(), precision), 1e-10)


def found(rows, weight=None, by=None):
    evaluation = pcf.binary(rows, truth="y", score="s", weight=weight)
    return evaluation.metrics(NAMES, by=by).collect().drop("n", "n_missing").rows()


@pytest.fixture(params=["one sort", "bands", "bands on disk"])
def way(request, monkeypatch):
    if request.param != "one sort":
        monkeypatch.setattr(runs, "BATCH_ROWS", 400)
        monkeypatch.setattr(sorting, "STRIDE", 8)
    if request.param == "bands on disk":
        monkeypatch.setattr(on_polars, "_SORTED_IN_MEMORY", 10_000)


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_any_scores(way, scores, weight):
    rows = table(4_000, scores)
    assert found(rows, weight) == [expected(rows, weight)]
    each = [expected(rows.filter(g=g), weight) for g in range(6)]
    assert [row[1:] for row in found(rows, weight, "g")] == each


@pytest.mark.parametrize("keys", KEYS)
def test_any_keys_in_any_batch(way, keys):
    # Sorted, so that some keys are first seen late.
    rows = table(3_000).sort("g")
    rows = pl.concat(rows.with_columns(k=KEYS[keys].gather(rows["g"]), one=1).iter_slices(500))
    each = {key: expected(rows.filter(g=g)) for g, key in enumerate(KEYS[keys])}
    assert {row[0]: row[1:] for row in found(rows, by="k")} == each
    assert {row[0]: row[2:] for row in found(rows, by=["k", "one"])} == each


def test_light_weights_count_beside_a_segment_of_heavy_ones(way):
    rows = table(3_000).with_columns(pl.col("w") * 10.0 ** (30 - 15 * pl.col("g")))
    each = [expected(rows.filter(g=g), "w") for g in range(6)]
    assert [row[1:] for row in found(rows, "w", "g")] == each


def test_many_short_segments_and_rare_positives(way):
    rows = table(5_000, positives=0.01).with_columns(g=pl.int_range(pl.len()) % 1_000)
    for g, *values in found(rows, by="g"):
        own = rows.filter(g=g)
        assert tuple(values) == (expected(own) if own["y"].any() else (None, None, None))


@pytest.mark.parametrize("rows", [2**18 - 1, 2**18, 2**18 + 1, 3 * 2**18])
def test_the_real_size_of_a_batch(rows):
    assert runs.BATCH_ROWS == 2**18
    rows = table(rows)
    answer = expected(rows)
    assert tuple(rank_arrays(rows["s"].to_numpy(), rows["y"].to_numpy(), TERMS).values()) == answer
    assert found(rows) == [answer]


@pytest.mark.parametrize("tied", [sorting.STRIDE, sorting.STRIDE + 1, 3 * sorting.STRIDE])
def test_the_real_length_of_a_long_tie(tied):
    top = pl.int_range(pl.len()) < tied
    rows = table(5_000, "probabilities").with_columns(
        s=pl.when(top).then(1.0).otherwise("s"), y=top | pl.col("y")
    )
    assert found(rows) == [expected(rows)]


def test_a_tie_longer_than_a_band_does_not_swell_it(monkeypatch):
    monkeypatch.setattr(runs, "BATCH_ROWS", 1_000)
    monkeypatch.setattr(sorting, "STRIDE", 4)
    rows = table(40_000, "half zeros")
    parts = [sorting.to_rows(*(rows[name].to_numpy() for name in "syw"))]
    assert max(runs.in_bands(parts, lambda band, _: len(band["score"]), 0)) < 2_000


def test_arrays_give_each_field_as_worked_by_hand():
    scores = np.array([0.9, 0.5, 0.5, 0.5, 0.1, -0.0, 0.0])
    actual, mass = np.array([0, 1, 1, 0, 0, 1, 0], bool), np.array([1, 2, 3, 4, 5, 6, 7])
    fields = ["tp", "fp", "tp_above", "fp_above", "positives", "negatives"]
    terms = {name: total(col("mass") * col(name)) for name in fields}
    terms |= {"least": smallest(col("fp")), "none": largest(col("tp"), col("fp") < 0.0)}
    given = scores.copy()
    values = rank_arrays(scores, actual, terms, mass)
    assert isnan(values.pop("none"))
    assert list(values.values()) == [25 + 66, 25 + 102, 30, 5 + 60, 121, 187, 5]
    assert scores.tobytes() == given.tobytes()


def test_a_running_sum_goes_on_through_the_bands_of_its_segment(way):
    rows = table(3_000)
    parts = [
        sorting.to_rows(*(rows[n].to_numpy() for n in "syw")) | {"segment": rows["g"].to_numpy()}
    ]
    term = total(col("mass") * running(col("mass") * col("mass")))
    each = (pl.col("w") * (pl.col("w") ** 2).cum_sum()).sum()
    answer = rows.filter("y").sort("s", descending=True).group_by("g").agg(each).sort("g")
    assert rank(parts, {"sum": term}, 0)["sum"].tolist() == near(answer["w"].to_list(), 1e-10)


@pytest.mark.parametrize("actual", [[], [False, False], [True, True]])
def test_arrays_of_one_class_have_no_auc(actual):
    assert isnan(rank_arrays(np.arange(len(actual)), np.array(actual, bool), TERMS)["roc_auc"])


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's limits and /proc.")


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rows.parquet"
    table(4_000_000).select("y", "s").write_parquet(path, compression="uncompressed")
    return path


def spill(path, engine, folder, before=""):
    code = f"""
import polconf as pcf, resource, signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)
{before}
try:
    options = dict(truth="y", score="s", engine={engine!r}, memory_limit="64MB")
    pcf.binary({str(path)!r}, **options).metrics("roc_auc").collect()
except pcf.SourceError as error:
    print(error)
"""
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | {"TMPDIR": str(folder)},
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
    )


@on_linux
def test_a_full_disk_is_a_clear_error(engine, long_file, tmp_path):
    small_disk = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    complaint, _ = spill(long_file, engine, tmp_path, small_disk).communicate(timeout=120)
    assert f"temporary folder {str(tmp_path)!r} (File too large). Make room" in complaint
    assert not any(tmp_path.iterdir())


@on_linux
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(engine, long_file, tmp_path, stop):
    send = f"""
import contextlib, os, pathlib, threading, time
def once_it_spills():
    while True:
        for file in pathlib.Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(file).startswith({str(tmp_path)!r}) and file.stat().st_size > 1_000:
                    return os.kill(os.getpid(), {int(stop)})
        time.sleep(0.001)
threading.Thread(target=once_it_spills, daemon=True).start()
"""
    process = spill(long_file, engine, tmp_path, send)
    process.communicate(timeout=120)
    assert process.returncode == -stop
    assert not any(tmp_path.iterdir())


def test_rows_on_disk_are_private(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(runs, "BATCH_ROWS", 100)
    parts = [sorting.to_rows(np.arange(1_000.0), np.ones(1_000, bool))]
    opened, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **how: opened.append(make(**how)) or opened[-1]
    )
    seen = runs.in_bands(parts, lambda *_: os.fstat(opened[0].fileno()), 0)[0]
    assert (seen.st_size, seen.st_nlink, seen.st_mode & 0o077) == (9_000, 0, 0)
    assert [file.closed for file in opened] == [True]
