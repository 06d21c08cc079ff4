import polars as pl

import polconf as pcf
from tests.core.values import assert_rows

SCORED = {"truth": "y", "score": "s"}
DATA = {"y": [1, 0, 1, 1, 0, 0, None], "s": [0.9, 0.8, 0.8, 0.4, 0.3, 0.0, 0.7]}


def test_gains_keep_ties_in_one_bin(run):
    gains = run.binary(DATA, **SCORED).gains(3)
    assert gains.columns[:6] == ["bin", "n", "min_score", "max_score", "events", "event_rate"]
    assert gains.columns[6:] == ["cumulative_capture", "lift", "cumulative_lift", "ks"]
    expected = [
        (1, 3, 0.8, 0.9, 2, 2 / 3, 2 / 3, 4 / 3, 4 / 3, 1 / 3),
        (2, 1, 0.4, 0.4, 1, 1, 1, 2, 3 / 2, 2 / 3),
        (3, 2, 0.0, 0.3, 0, 0, 1, 0, 1, 0),
    ]
    assert_rows(gains, expected)


def test_gains_follow_weights(run):
    data = {"y": [1, 0, 1, 0], "s": [4, 3, 2, 1], "w": [0.3, 0.1, 0.1, 0.1]}
    gains = run.binary(data, **SCORED, weight="w").gains(2)
    assert_rows(gains.select("n", "weight", "events"), [(1, 0.3, 0.3), (3, 0.3, 0.1)])


def test_gains_keep_a_segment_with_no_usable_row_but_add_none(engine):
    data = pl.DataFrame({"y": [1, 1], "s": [0.2, None], "g": [1, 2]})
    table = pcf.binary(data, **SCORED, engine=engine).gains(by="g").collect()
    assert table.select("g", "bin", "n").rows() == [(1, 1, 1), (2, None, 0)]
    assert pcf.binary(data.clear(), **SCORED, engine=engine).gains().collect().is_empty()
