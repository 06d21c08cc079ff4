import pytest

import polconf as pcf
from tests.core.values import assert_rows

SCORED = {"truth": "y", "score": "s"}
DATA = {"y": [1, 0, 1, 1, 0, 0, None], "s": [0.9, 0.8, 0.8, 0.4, 0.3, 0.0, 0.7]}


def test_uniform_calibration(run):
    data = {"y": [0, 1, 0, 1, 1, None], "s": [0.0, 0.2, 0.25, 0.75, 1.0, 0.6]}
    table = run.binary(data, **SCORED).calibration(4)
    assert table.columns == ["bin", "n", "low", "high", "mean_score", "event_rate"]
    expected = [(1, 2, 0, 0.25, 0.1, 0.5), (2, 1, 0.25, 0.5, 0.25, 0), (4, 2, 0.75, 1, 0.875, 1)]
    assert_rows(table, expected)


def test_a_score_on_an_edge_starts_a_bin(run):
    table = run.binary({"y": [1, 0], "s": [0.7, 0.3]}, **SCORED).calibration()
    assert table.select("low", "high").rows() == [(0.3, 0.4), (0.7, 0.8)]


def test_quantile_calibration(run):
    table = run.binary(DATA, **SCORED).calibration(2, "quantile")
    assert_rows(table, [(1, 3, 0, 0.4, 0.7 / 3, 1 / 3), (2, 3, 0.8, 0.9, 2.5 / 3, 2 / 3)])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_refuses_other_scores(run, strategy):
    ev = run.binary({"y": [0, 1], "s": [0.5, 7.0]}, **SCORED)
    run.assert_invalid(lambda: ev.calibration(2, strategy), "event_rate", "probabilities")


def test_calibration_keeps_a_segment_with_no_usable_row(engine):
    data = {"y": [1, 0, 1], "s": [0.2, 0.4, None], "g": [1, 1, 2]}
    table = pcf.binary(data, **SCORED, engine=engine).calibration(2, by="g").collect()
    assert table.select("g", "bin", "n", "event_rate").rows() == [
        (1, 1, 2, 0.5),
        (2, None, 0, None),
    ]
