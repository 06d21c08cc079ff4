import numpy as np
import pytest

import polconf as pcf
from tests.core.values import assert_rows, near

SCORED = {"truth": "y", "score": "s"}
COUNTS = ["tp", "fp", "fn", "tn"]
DATA = {"y": [1, 0, 1, 1, 0, 0, None], "s": [0.9, 0.8, 0.8, 0.4, 0.3, 0.0, 0.7]}


def test_roc_curve(run):
    curve = run.binary(DATA, **SCORED).curve("roc")
    assert curve.columns == ["threshold", *COUNTS, "fpr", "tpr"]
    expected = [
        (None, 0, 0, 3, 3, 0, 0),
        (0.9, 1, 0, 2, 3, 0, 1 / 3),
        (0.8, 2, 1, 1, 2, 1 / 3, 2 / 3),
        (0.4, 3, 1, 0, 2, 1 / 3, 1),
        (0.3, 3, 2, 0, 1, 2 / 3, 1),
        (0.0, 3, 3, 0, 0, 1, 1),
    ]
    assert_rows(curve, expected)


@pytest.mark.parametrize(
    ("kind", "start", "point"),
    [
        ("pr", {"recall": 0, "precision": None}, (1, 3 / 4)),
        ("det", {"fpr": 0, "fnr": 1}, (1 / 3, 0)),
        ("ks", {"fpr": 0, "tpr": 0, "ks": 0}, (1 / 3, 1, 2 / 3)),
    ],
)
def test_other_curves(run, kind, start, point):
    curve = run.binary(DATA, **SCORED).curve(kind)[:, 5:]
    assert curve.row(0, named=True) == start
    assert curve.row(3) == near(point)


def test_curves_by_segment_with_weights(run):
    data = {
        "y": [1, 0, 1, None],
        "s": [0.5, 0.5, 0.2, 0.1],
        "w": [2, 0.5, 1, 1],
        "g": [None, None, 1, 2],
    }
    curve = run.binary(data, **SCORED, weight="w").curve(by="g")
    assert curve[:, :6].rows() == [
        (1, None, 0, 0, 1, 0),
        (1, 0.2, 1, 0, 0, 0),
        (2, None, 0, 0, 0, 0),
        (None, None, 0, 0, 2, 0.5),
        (None, 0.5, 2, 0.5, 0, 0),
    ]


@pytest.mark.parametrize("max_points", [3, 12])
def test_thinning_keeps_the_ends_and_the_ks_point(run, max_points):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    ev = run.binary({"y": y, "s": y + random.normal(size=200), "g": [0, 1] * 100}, **SCORED)
    whole, thin = ev.curve("ks", by="g"), ev.curve("ks", by="g", max_points=max_points)
    assert set(thin.rows()) <= set(whole.rows())
    for segment in (0, 1):
        full, kept = whole.filter(g=segment), thin.filter(g=segment)
        assert max_points - 1 <= kept.height <= max_points
        assert (kept.row(0), kept.row(-1)) == (full.row(0), full.row(-1))
        assert kept["ks"].max() == full["ks"].max()


def test_a_short_curve_is_not_thinned(run):
    assert run.binary(DATA, **SCORED).curve(max_points=6).height == 6


def test_points_at_the_threshold_are_flagged_and_keep_their_value(engine):
    data = {"y": [1, 0], "s": [1e-20, 600.0]}
    ev = pcf.binary(data, **SCORED, higher_is="negative", threshold=1e-20, engine=engine)
    assert ev.metrics(["tp", "tn"]).collect().row(0) == (2, 0, 1, 1)
    assert ev.curve().collect()["threshold"].to_list() == [None, 1e-20, 600.0]


@pytest.mark.parametrize(
    ("max_points", "thresholds"),
    [(3, [None, 16, 1]), (6, [None, 16, 13, 9, 5, 1])],
)
def test_a_thinned_curve_is_evenly_spaced_and_has_the_strictest_ks_point(
    engine, max_points, thresholds
):
    # Each row is a sixteenth of the way, and each positive is as far from chance as the first.
    ev = pcf.binary({"y": [1, 0] * 8, "s": [*range(16, 0, -1)]}, **SCORED, engine=engine)
    assert ev.curve(max_points=max_points).collect()["threshold"].to_list() == thresholds


def test_a_curve_within_max_points_is_whole(engine):
    ev = pcf.binary({"y": [1, 0], "s": [0.9, 0.1]}, **SCORED, engine=engine)
    assert ev.curve(max_points=1_000).collect()["threshold"].to_list() == [None, 0.9, 0.1]
