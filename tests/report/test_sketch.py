import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_curve

import polconf as pcf
from polconf.analyses.curves import binned
from polconf.report import slider
from polconf.tasks.segments import Segments
from tests.report.conftest import scored

P = pl.col("p")
SHAPES = {
    "plain": P,
    "crowded near 0": P**12,
    "crowded near 1": 1 - P**6 / 1000,
    "far from 0": 1e9 + P,
    "tiny": P * 1e-200,
    "an outlier": pl.when(P.max() == P).then(1e12).otherwise(P),
    "negative": P.log(),
}


def ranges(data, engine, **options):
    evaluation = pcf.binary(data, truth="y", score="p", engine=engine, **options)
    task, whole = evaluation.task, Segments(evaluation.task.source, None)
    return binned.pooled(
        binned.fine_ranges(evaluation.engine, task.scored(task.rows(whole), whole))
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_points_lie_on_the_exact_curve_and_close_together(shape, engine):
    data = scored(5_000).with_columns(p=SHAPES[shape])
    found = ranges(data, engine)
    points = binned.points(found)
    fpr, tpr, _ = roc_curve(data["y"], data["p"], drop_intermediate=False)
    exact = {(round(x, 9), round(y, 9)) for x, y in zip(fpr, tpr, strict=True)}
    assert {(round(x, 9), round(y, 9)) for x, y in points["fpr", "tpr"].rows()} <= exact
    assert points["fpr", "tpr"][[0, -1]].rows() == [(0, 0), (1, 1)]
    assert (points["fpr"] + points["tpr"]).diff().max() < 0.05

    stops = sorted(slider.stops(found, 1.0, probabilities="crowded" in shape))
    assert len(stops) <= 125
    passed = np.searchsorted(stops, data["p"].to_numpy(), side="right")
    assert np.bincount(passed).max() < 0.2 * data.height


def test_ties_weights_and_infinite_scores(engine):
    data = {"y": [0, 1, 0, 1, 1], "p": [-np.inf, 0.5, 0.5, 0.7, np.inf], "w": [1, 2, 3, 4, 5]}
    points = binned.points(ranges(data, engine, weight="w"))
    assert points["tp", "fp"].rows() == [(0, 0), (5, 0), (9, 0), (11, 3), (11, 4)]


def test_stops_are_round_numbers():
    data = scored().with_columns(p=300 + 550 * (1 - P))
    stops = slider.stops(ranges(data, "polars", higher_is="negative"), -1.0, probabilities=False)
    assert {400.0, 410.0, 700.0} <= set(stops)
    assert all(stop == round(stop) for stop in stops)
