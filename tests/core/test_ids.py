"""An id, given as a segment or a label, is refused before its values fill the memory."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import polconf as pcf
from polconf.analyses.bootstrap import percentiles as bootstrap
from polconf.backends.arrays import Evaluator
from polconf.engines import cardinality
from polconf.ir.terms import col
from polconf.sources import open_source
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.task import FOUND_LABELS


@pytest.fixture(scope="module")
def ids():
    row = pl.int_range(6_000_000, dtype=pl.Int32)
    return pl.select(id=row, y=row % 2 == 0, few=row % 7).with_columns(s=pl.col("id") / 6e6)


ASKS = {
    "metrics": (lambda ev: ev.metrics("recall", by="id").collect(), "5,000,000"),
    "lazy": (lambda ev: ev.metrics("recall", by=["few", "id"]).lazy().collect(), "5,000,000"),
    "curve": (lambda ev: ev.curve(by="id").collect(), "5,000,000"),
    "disparity": (lambda ev: ev.disparity(by="id").collect(), "1,000,000"),
    "fairness": (lambda ev: ev.fairness(by="few", within="id").collect(), "1,000,000"),
    "compare": (lambda ev: ev.compare(score="few", threshold=1, by="id").collect(), "1,000,000"),
    "audit": (lambda ev: ev.audit(by="id").collect(), "1,000,000"),
    "slices": (lambda ev: ev.slices("few", by="id").collect(), "1,000,000"),
}


@pytest.mark.parametrize("name", ASKS)
@pytest.mark.parametrize("way", ["polars", "duckdb", "lazy"])
def test_an_id_as_a_segment(ids, name, way):
    source, engine = (ids.lazy(), "polars") if way == "lazy" else (ids, way)
    ask, limit = ASKS[name]
    with pytest.raises(pcf.UsageError, match=f"over {limit} (segments|slices).* by .*'id'"):
        ask(pcf.binary(source, truth="y", score="s", engine=engine))


def test_an_id_as_a_label(ids, engine, tmp_path):
    ids.head(1_200_000).select("id", "few").write_parquet(path := tmp_path / "ids.parquet")
    ev = pcf.multiclass(path, truth="few", pred="id", engine=engine)
    with pytest.raises(pcf.UsageError, match="over 1,000,000 different labels in 'id'"):
        ev.per_class().collect()
    with pytest.raises(pcf.UsageError, match="over 100,000 classes in 'id'"):
        ev.fairness(by="few").collect()
    with pytest.raises(pcf.UsageError, match="over 100,000 classes in 'id'"):
        ev.report(tmp_path / "report.html")
    with pytest.raises(pcf.UsageError, match="over 5,000,000 different labels in 's'"):
        pcf.binary(ids, truth="y", pred="s", engine=engine).metrics().collect()


def test_an_id_in_many_files(ids, engine, tmp_path):
    for index, part in enumerate(ids.head(1_500_000).iter_slices(50_000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    with pytest.raises(pcf.UsageError, match="over 1,000,000 segments by 'id'"):
        pcf.binary(tmp_path, truth="y", pred="y", engine=engine).fairness(by="id").collect()


def test_an_id_as_a_late_label(monkeypatch):
    monkeypatch.setattr(MulticlassTask, "label_limit", replace(FOUND_LABELS, most=10))
    labels = {"id": range(20), "y": range(20)}
    ev = pcf.multiclass({"id": [1], "p": [1]}, truth="y", pred="p", truth_from=labels, id="id")
    with pytest.raises(pcf.UsageError, match="over 10 different labels in 'y'"):
        ev.metrics().collect()


def test_classes_up_to_the_limit_are_never_refused(monkeypatch):
    monkeypatch.setattr(MulticlassTask, "label_limit", replace(FOUND_LABELS, most=50_000))
    for start in range(0, 500_000, 100_000):
        labels = np.arange(start, start + 50_000).repeat(2)
        ev = pcf.multiclass({"y": labels}, truth="y", pred="y")
        assert ev.sizes().collect().row(0)[:2] == (100_000, 0)


def test_bins_of_distinct_numbers_are_few_segments(ids):
    sizes = pcf.binary(ids, truth="y", pred="y").sizes(by=pcf.bins("s", [0.5])).collect()
    assert sizes["n"].to_list() == [3_000_000] * 2


def test_few_values_are_not_read_twice(ids, monkeypatch):
    seen, count = [], cardinality._DistinctCounter.count
    monkeypatch.setattr(
        cardinality._DistinctCounter,
        "count",
        lambda one, rows: seen.append(rows.height) or count(one, rows),
    )
    assert pcf.binary(ids, truth="y", pred="y").sizes(by="few").collect().height == 7
    assert 0 < sum(seen) <= 100_000


def test_the_bootstrap_counts_classes_as_it_counts_segments(monkeypatch):
    monkeypatch.setattr(bootstrap, "BOOTSTRAP_CELLS", replace(bootstrap.BOOTSTRAP_CELLS, most=200))
    ev = pcf.multiclass({"y": range(11)}, truth="y", pred="y")
    with pytest.raises(pcf.UsageError, match="each of 11 segments or classes"):
        ev.metrics("f1", ci=0.95, ci_method="bootstrap").collect()


def test_a_resample_frees_its_arrays_at_once():
    gc.disable()
    try:
        values = weakref.ref(Evaluator(lambda _: np.ones(3))(col("tp") * 2.0))
        assert values() is None
    finally:
        gc.enable()


def test_the_look_ahead_takes_more_rows_than_polars_can_count(tmp_path):
    pl.select(y=pl.repeat(True, 2**28)).write_parquet(tmp_path / "0.parquet")
    for index in range(1, 17):
        (tmp_path / f"{index}.parquet").hardlink_to(tmp_path / "0.parquet")
    assert open_source(tmp_path).height(["y"]) is None
    assert open_source(tmp_path / "0.parquet").height(["y"]) == 2**28
