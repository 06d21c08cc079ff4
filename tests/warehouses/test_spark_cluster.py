"""On two executor processes, no task gets more than its share of the rows."""

import json
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from benchmarks.data import predictions
from tests.warehouses import servers

pytestmark = pytest.mark.on("spark-cluster")
ROWS, FILES = 400_000, 8
SCORE = pl.col("p")


class Cluster:
    def __init__(self, session, folder):
        self.session, self.folder, self._seen = session, folder, 0

    def read(self, name, frame):
        parts = frame.with_columns(part=np.arange(ROWS) % FILES)
        parts.write_parquet(self.folder / name, partition_by="part")
        return self.session.read.parquet(str(self.folder / name))

    def new_tasks(self):
        """For each task since the last call: its executor, and the rows it read and shuffled."""
        self.session.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
        (log,) = self.folder.glob("app-*")
        lines = log.read_text().splitlines()
        events, self._seen = map(json.loads, lines[self._seen :]), len(lines)
        tasks = [
            (
                event["Task Info"]["Executor ID"],
                metrics["Input Metrics"]["Records Read"],
                metrics["Shuffle Read Metrics"]["Total Records Read"],
            )
            for event in events
            if (metrics := event.get("Task Metrics"))
        ]
        return pl.DataFrame(tasks, ["executor", "scanned", "shuffled"], orient="row")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        # Spark's sizes for a task, scaled down to these few rows.
        "spark.sql.shuffle.partitions": "16",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.files.minPartitionNum": str(FILES),
    }
    with servers.spark("local-cluster[2,1,1024]", settings) as session:
        yield Cluster(session, folder)


def checked(cluster, name, frame, ask):
    """The tasks that ran the query, once its answer is seen to be the one that Polars gives."""
    rows = cluster.read(name, frame)
    cluster.new_tasks()
    found, expected = (ask(pcf.binary(s, truth="y", score="p")).collect() for s in (rows, frame))
    assert_frame_equal(found, expected, abs_tol=1e-12, rel_tol=1e-12)
    return cluster.new_tasks()


def test_counts_are_one_scan_and_aggregate_before_the_shuffle(cluster):
    tasks = checked(cluster, "counts", predictions(ROWS), lambda ev: ev.metrics("f1", by="region"))
    assert tasks["scanned"].sum() == ROWS
    assert tasks["shuffled"].sum() < 1_000
    assert tasks["executor"].n_unique() == 2


@pytest.mark.parametrize(
    "score",
    [SCORE, 0.5 + SCORE * 1e-9, pl.when(pl.col("shop") % 10 == 0).then(SCORE).otherwise(0.0)],
    ids=["spread", "narrow", "mostly-tied"],
)
def test_exact_auc_and_ks_are_spread_over_the_tasks(cluster, score, request):
    frame, name = predictions(ROWS).with_columns(p=score), request.node.callspec.id
    tasks = checked(cluster, name, frame, lambda ev: ev.metrics(["roc_auc", "ks"]))
    assert tasks["scanned"].sum() == ROWS
    assert 0 < max(tasks["shuffled"].max(), tasks["scanned"].max()) <= ROWS / FILES
    assert tasks.filter(pl.col("shuffled") > 1_000)["executor"].n_unique() == 2


@pytest.mark.parametrize("tied", [False, True], ids=["spread", "mostly-zero"])
def test_auc_with_rates_is_one_scan_and_one_shuffle_of_the_rows(cluster, tied):
    score = pl.when(pl.col("shop") % 10 == 0).then(SCORE).otherwise(0.0) if tied else SCORE
    frame = predictions(ROWS).with_columns(p=score)
    tasks = checked(
        cluster, f"auc_{tied}", frame, lambda ev: ev.metrics(["roc_auc", "f1", "brier"])
    )
    assert tasks["scanned"].sum() == ROWS
    assert tasks["shuffled"].sum() < 1.1 * ROWS
    assert tasks["shuffled"].max() < ROWS / 2


def test_the_best_threshold_is_spread_too(cluster):
    tasks = checked(cluster, "best", predictions(ROWS), lambda ev: ev.best_threshold("f1"))
    assert 0 < tasks["shuffled"].max() <= ROWS / FILES


def test_every_window_over_scores_is_partitioned(cluster):
    cluster.read("plan", predictions(ROWS)).createTempView("predictions")
    query = pcf.binary(pcf.table("predictions", cluster.session), truth="y", score="p")
    plan = cluster.session.sql(f"EXPLAIN {query.metrics(['roc_auc', 'ks']).sql()}").first()[0]
    windows = [line for line in plan.splitlines() if re.search(r"Window .*score", line)]
    assert windows
    assert all(re.search(r"\], \[band#\d+\], \[score", line) for line in windows)
