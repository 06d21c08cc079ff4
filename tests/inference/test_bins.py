import math
from math import inf

import polars as pl
import pytest

import polconf as pcf

AGES = pcf.bins("age", [9, 25, 100])
NAMES = ["< 9", "[9, 25)", "[25, 100)", ">= 100"]


def sizes(run, by, **columns):
    frame = pl.DataFrame(columns).with_columns(y=True)
    return run.binary(frame, truth="y", pred="y").sizes(by=by).drop("^n_missing.*$")


def test_an_edge_starts_a_bin_and_bins_come_in_order(run):
    ages = [100.0, 25, 24.999, 9, -math.inf, math.inf, None, math.nan]
    assert sizes(run, AGES, age=ages).rows() == [*zip([*NAMES, None], [1, 2, 1, 2, 2], strict=True)]


def test_bins_intersect_with_columns_and_with_other_bins(run):
    by = ["g", AGES, pcf.bins("debt", [-0.5])]
    found = sizes(run, by, g=[*"aaab"], age=[30, 40, 50, 30], debt=[-1, 0, 3, -1])
    assert found.rows() == [
        ("a", "[25, 100)", "< -0.5", 1),
        ("a", "[25, 100)", ">= -0.5", 2),
        ("b", "[25, 100)", "< -0.5", 1),
    ]


def test_an_edge_is_taken_at_the_columns_precision(engine):
    frame = pl.DataFrame({"y": [1, 0], "x": pl.Series([0.7, 0.69], dtype=pl.Float32)})
    query = pcf.binary(frame, truth="y", pred="y", engine=engine).sizes(by=pcf.bins("x", [0.7]))
    assert query.collect()["x"].to_list() == ["< 0.7", ">= 0.7"]


@pytest.mark.parametrize("edges", [[], [2, 1], [1, 1], [math.nan], [math.inf], ["1"], range(1_001)])
def test_edges_are_few_finite_and_rising(edges):
    with pytest.raises(pcf.UsageError, match="rising order"):
        pcf.bins("age", edges)


def test_text_has_no_bins():
    with pytest.raises(pcf.UsageError, match="column of numbers"):
        pcf.binary({"y": [1], "age": ["old"]}, truth="y", pred="y").sizes(by=AGES)


@pytest.mark.parametrize("edges", [[], [1, 1], [2, 1], [1, inf], ["1"], range(1_001)])
def test_edges_of_bins_are_finite_and_rising(edges):
    with pytest.raises(pcf.UsageError, match="rising order"):
        pcf.bins("age", edges)
