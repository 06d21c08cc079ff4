from math import inf, nan

import polars as pl
import pytest

import polconf as pcf
from tests.core.values import assert_rows, near

LABELLED = {"truth": "y", "pred": "p"}
SCORED = {"truth": "y", "score": "s"}


@pytest.mark.parametrize(
    ("role", "value"),
    [("weight", -1.0), ("weight", inf), ("count", -1.0), ("count", 1.5), ("count", inf)],
)
def test_bad_weights_and_counts(run, role, value):
    ev = run.binary({"y": [1, 0], "p": [1, 1], "w": [1.0, value]}, **LABELLED, **{role: "w"})
    run.assert_invalid(lambda: ev.metrics("recall"), "recall", f"{role} column holds {value}")


def test_weight_and_count_together(run):
    data = {
        "y": [1, 1, 0, 0, 1, 1],
        "p": [1, 0, 1, 0, 1, 1],
        "w": [0.5, 2.0, 1.0, 0.0, None, 1.0],
        "c": [4, 3, 2, 9, 5, None],
    }
    result = run.binary(data, **LABELLED, weight="w", count="c").metrics(["tp", "fn", "fp", "tn"])
    assert result.rows() == [(9, 6, 2, 6, 2, 0)]


@pytest.mark.parametrize("unit", [100_000, 2**40])
def test_products_of_counts_do_not_overflow(run, unit):
    data = {"y": [1, 0, 0, 1], "p": [1, 0, 1, 0], "c": [3 * unit, 3 * unit, unit, unit]}
    for task in (run.binary, run.multiclass):
        result = task(data, **LABELLED, count="c").metrics(["mcc", "kappa"])
        assert_rows(result, [(8 * unit, 0, 0.5, 0.5)])


def test_float32_weights_are_summed_as_doubles(run):
    data = pl.DataFrame(
        {"y": [1] * 3, "p": [1] * 3, "w": pl.Series([2**24, 1, 1], dtype=pl.Float32)}
    )
    assert run.binary(data, **LABELLED, weight="w").metrics("tp")["tp"].item() == 16_777_218


def test_zero_weight_leaves_no_point(run):
    data = {"y": [0, 1, 0, 1], "s": [0.9, 0.7, 0.5, 0.3], "w": [0, 2, 1, 1]}
    ev = run.binary(data, **SCORED, weight="w")
    assert ev.curve()["threshold"].to_list() == [None, 0.7, 0.5, 0.3]
    assert_rows(ev.metrics("average_precision"), [(3, 0, 11 / 12)])


def test_weights_leave_no_remainder_where_the_truth_is_zero(run):
    data = {"y": [1, 1, 1, 0], "s": [0.9, 0.8, 0.7, 0.95], "w": [0.1, 0.2, 0.7, 0.3]}
    assert run.binary(data, **SCORED, weight="w").curve().select("fn", "tn").row(-1) == (0, 0)
    data = {"y": [*"aab"], "p": [*"aba"], "w": [0.1, 0.2, 0.3]}
    table = run.multiclass(data, **LABELLED, weight="w").per_class(["tn"])
    assert table["tn"].to_list() == near([0, 0.1])


def test_weighted_true_negatives_beside_missing_rows(engine):
    data = {"y": ["a", "a", "b", None], "p": ["a", "b", "c", "a"], "w": [0.5, 1.5, 2.0, 4.0]}
    table = pcf.multiclass(data, **LABELLED, weight="w", engine=engine).per_class("tn").collect()
    assert table["tn"].to_list() == [2.0, 0.5, 2.0]


def test_a_label_in_every_row_has_no_true_negatives_despite_rounding(engine):
    weights = [0.1, 0.2, 0.3, 0.7, 1e-3, 5.0]
    data = {"y": [["a"], ["a"], [], ["a", "b"], ["b"], None], "w": weights}
    data["p"] = [["a"], [], ["a"], ["b"], ["a"], []]
    table = pcf.multilabel(data, **LABELLED, weight="w", engine=engine).per_class("tn").collect()
    assert table["tn"].to_list() == [0.0, pytest.approx(0.6)]


def test_a_nan_weight_is_missing_and_no_fault(engine):
    data = pl.DataFrame({"y": [1, 1], "p": [1, 0], "w": [2.0, nan]})
    ev = pcf.binary(data, **LABELLED, weight="w", engine=engine)
    assert ev.metrics("recall").collect().row(0) == (1, 1, 1.0)


def test_a_count_past_64_bits_is_a_fault(engine):
    ev = pcf.binary({"y": [1], "p": [1], "c": [2.0**63]}, **LABELLED, count="c", engine=engine)
    with pytest.raises(pcf.DataError, match="count column holds"):
        ev.metrics().collect()


def test_a_count_past_the_precision_of_doubles_stays_exact(engine):
    ev = pcf.binary({"y": [1], "c": [2**53 + 1]}, truth="y", pred="y", count="c", engine=engine)
    assert ev.sizes().collect()["n"][0] == 2**53 + 1
