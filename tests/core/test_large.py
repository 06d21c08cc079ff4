"""The paths that only large input takes, against the ones that small input takes."""

import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polconf as pcf
from polconf.backends.polars import runs, sorting
from polconf.backends.polars.order import in_order
from polconf.engines import on_duckdb, on_polars
from polconf.sources import base
from tests.core import stress
from tests.core.values import near

NAMES = ["roc_auc", "ks", "average_precision", "partial_auc(0.2)"]
SHAPES = {
    "distinct": lambda scores: scores,
    "tied": lambda scores: scores.round(1),
    "close": lambda scores: 1 + (scores * 300).round() * 2.0**-52,
    "infinite": lambda scores: np.where(abs(scores) > 2, np.copysign(np.inf, scores), scores),
}


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(base, "FEW_ROWS", -1)
    monkeypatch.setattr(runs, "BATCH_ROWS", 7)


@pytest.mark.parametrize("stride", [1, 3])
def test_generated_tables(all_is_large, monkeypatch, stride):
    monkeypatch.setattr(sorting, "STRIDE", stride)
    assert list(stress.disagreements(range(40), ["polars"])) == []


def test_generated_tables_in_the_sorts_that_duckdb_fits(all_is_large):
    assert list(stress.disagreements(range(12), ["duckdb"])) == []


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_bands_give_what_one_sort_gives(monkeypatch, shape, weight):
    random, rows = np.random.default_rng(0), 30_000
    y = random.random(rows) < 0.4
    frame = pl.DataFrame(
        {
            "y": y,
            "s": SHAPES[shape](random.normal(size=rows) + y - 0.5),
            "w": random.random(rows),
            "g": random.zipf(2.5, rows).clip(1, 30),
        }
    )
    ev = pcf.binary(frame, truth="y", score="s", weight=weight)
    queries = (ev.metrics(NAMES, by="g"), ev.curve(by="g"), ev.curve(), ev.gains(by="g"))
    as_few = [query.collect() for query in queries]
    monkeypatch.setattr(runs, "BATCH_ROWS", 2_000)
    monkeypatch.setattr(sorting, "STRIDE", 16)
    for query, rows in zip(queries, as_few, strict=True):
        assert_frame_equal(query.collect(), rows, rel_tol=1e-9, abs_tol=1e-9)
    expected = sk.roc_auc_score(y, frame["s"].rank(), sample_weight=weight and frame[weight])
    assert ev.metrics("roc_auc").collect()[0, -1] == near(expected, 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_long_runs_are_placed_as_duckdb_places_them(shape, weight):
    random, rows = np.random.default_rng(0), 20_000
    y = random.random(rows) < 0.4
    frame = pl.DataFrame(
        {name: SHAPES[shape](random.normal(size=rows) + y) for name in ("s", "t")}
        | {"y": y, "w": random.random(rows), "g": random.zipf(2.5, rows).clip(1, 30)}
    )
    found = [
        pcf.binary(frame, truth="y", score="s", weight=weight, engine=engine)
        .compare("roc_auc", score="t", by="g")
        .collect()
        for engine in ("polars", "duckdb")
    ]
    assert_frame_equal(*found, rel_tol=1e-9, abs_tol=1e-9)
    first = frame.filter(g=1)
    for column, name in (("s", "value"), ("t", "other_value")):
        auc = sk.roc_auc_score(
            first["y"], first[column].rank(), sample_weight=weight and first["w"]
        )
        assert found[0][0, name] == near(auc, 1e-9)


@pytest.mark.parametrize(
    "runs",
    [
        [("b", 0, 6_000), (None, 0, 500), ("a", 3_000, 6_000), ("a", 0, 3_000)],
        [("a", 2_000, 9_000), ("a", 0, 4_000)],
    ],
    ids=["apart", "overlapping"],
)
def test_a_long_result_is_put_in_order(runs):
    rows = pl.concat(
        pl.DataFrame({"v": range(start, end)}).with_columns(k=pl.lit(key, pl.String))
        for key, start, end in runs
    )
    assert_frame_equal(in_order(rows, ["k", "v"]), rows.sort("k", "v", nulls_last=True))


def test_many_thresholds_meet_scores_on_and_between_them(engine):
    thresholds = [-np.inf, *(step / 1_000 for step in range(511))]
    scores = [-np.inf, -1.0, 0.0, 0.2, 0.2005, 0.51, 0.9, np.inf]
    ev = pcf.binary({"y": [1] * 8, "s": scores}, truth="y", score="s", engine=engine)
    found = ev.at_thresholds(thresholds, "tp").collect()["tp"].to_list()
    assert found == [sum(score >= threshold for score in scores) for threshold in thresholds]


@pytest.fixture
def spill_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("shape", ["infinite", "distinct"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_past_the_memory_limit(engine, spill_folder, monkeypatch, weight, shape):
    random, rows = np.random.default_rng(0), 5_000
    frame = pl.DataFrame(
        {
            "y": random.random(rows) < 0.4,
            "s": SHAPES[shape](random.normal(size=rows).round(3)),
            "w": random.random(rows),
            "g": random.choice([None, "a"], rows).tolist(),
        }
    )
    roles = {"truth": "y", "score": "s", "weight": weight}
    asks = (
        lambda ev: ev.metrics(NAMES, by="g", totals=True),
        lambda ev: ev.curve(by="g"),
        lambda ev: ev.compare("roc_auc", score="w", other_higher_is="positive", by="g"),
    )
    expected = [ask(pcf.binary(frame, **roles)).collect() for ask in asks]
    folders = []

    def nothing_fits(size, limit):
        folders.extend(path.stat().st_mode & 0o777 for path in spill_folder.iterdir())
        return False

    monkeypatch.setattr(runs, "BATCH_ROWS", 500)
    monkeypatch.setattr(on_polars, "_SORTED_IN_MEMORY", 0)
    monkeypatch.setattr(base, "FEW_ROWS", 0)
    for module in (on_polars, on_duckdb):
        monkeypatch.setattr(module, "fits", nothing_fits)
    for ask, rows in zip(asks, expected, strict=True):
        found = ask(pcf.binary(frame, **roles, engine=engine)).collect()
        assert_frame_equal(found, rows, rel_tol=1e-9, abs_tol=1e-9)
    assert set(folders) == {0o700}
    assert list(spill_folder.iterdir()) == []


def test_ctrl_c_removes_the_temporary_folder(spill_folder, request):
    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    rows = pl.LazyFrame({"y": [1, 0] * 500}).join(pl.LazyFrame({"s": range(10**6)}), how="cross")
    query = pcf.binary(rows, truth="y", score="s", engine="duckdb", memory_limit="200MB").curve()

    def interrupt_once_it_runs():
        while not any(spill_folder.iterdir()):
            time.sleep(0.01)
        time.sleep(0.2)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        query.collect()
    assert list(spill_folder.iterdir()) == []


def test_threads_share_an_evaluation(engine, adult):
    evaluation = pcf.binary(adult, truth="income", score="score", engine=engine)
    keys = ["sex", "race", "education", "age"] * 3
    alone = [evaluation.metrics(by=key).collect() for key in keys[:4]] * 3
    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(lambda key: evaluation.metrics(by=key).collect(), keys))
    for found, expected in zip(together, alone, strict=True):
        assert_frame_equal(found, expected, rel_tol=1e-12)
