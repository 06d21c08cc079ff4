"""What users have stored keeps opening: rule files of version 1, and saved `confusion()` counts.

The counts in stored/ were written by db541e4, and the rule files are as it read them. Never
regenerate or edit one: a new format gets a new file.
"""

from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
from pytest import approx
from statsmodels.stats.proportion import proportion_confint

import polconf as pcf

STORED = Path(__file__).parent / "stored"
SAVED = {"truth": "truth", "pred": "pred", "count": "count"}
# Both are on 1 March in UTC, but in Berlin the second is on the next day.
NOON, NIGHT = datetime(2024, 3, 1, 12), datetime(2024, 3, 1, 23, 30)


def rows(columns, *cells):
    """Each cell ends with its number of rows."""
    repeated = [cell[:-1] for cell in cells for _ in range(cell[-1])]
    return pl.DataFrame(repeated, schema=columns, orient="row")


def judged(verdict, rule, *keys):
    return verdict.table.filter(rule=rule).select(*keys, "value", "status").rows()


def test_a_rule_file_with_a_column_a_window_and_bins(engine):
    data = rows(
        ["region", "ts", "age", "y", "p"],
        ("north", NOON, 30, 1, 1, 8),
        ("north", NOON, 30, 1, 0, 2),
        ("north", NIGHT, 30, 1, 1, 9),
        ("north", NIGHT, 30, 1, 0, 1),
        ("south", NOON, 40, 1, 1, 5),
        ("south", NOON, 40, 1, 0, 5),
        ("south", NIGHT, 40, 1, 1, 1),
        ("south", NIGHT, 40, 1, 0, 3),
    ).with_columns(id=pl.row_index().clip(lower_bound=1))  # The first two rows share an id.
    verdict = pcf.binary(data, truth="y", pred="p", engine=engine).check(STORED / "segments.toml")
    assert verdict.status == "fail"
    assert judged(verdict, "recall >= 0.7", "region", "ts", "age") == [
        ("north", date(2024, 3, 1), "< 40", approx(8 / 10), "pass"),
        ("north", date(2024, 3, 2), "< 40", approx(9 / 10), "pass"),
        ("south", date(2024, 3, 1), ">= 40", approx(5 / 10), "fail"),
        ("south", date(2024, 3, 2), ">= 40", approx(1 / 4), "insufficient"),
    ]
    lows, _ = proportion_confint([8, 9, 5, 1], [10, 10, 10, 4], alpha=0.2, method="wilson")
    assert judged(verdict, "recall_low >= 0.65") == [
        (approx(low), status)
        for low, status in zip(lows, ["fail", "pass", "fail", "insufficient"], strict=True)
    ]
    assert judged(verdict, "recall_difference <= 0.2") == [
        (approx(8 / 10 - 5 / 10), "insufficient"),
        (approx(9 / 10 - 1 / 4), "insufficient"),
        (0, "pass"),
        (0, "insufficient"),
    ]
    assert judged(verdict, "duplicate_id == 0") == [(2, "fail"), *[(0, "pass")] * 3]


@pytest.fixture
def animals(engine):
    data = rows(
        ["region", "y", "p"],
        ("east", "cat", "cat", 16),
        ("east", "dog", "dog", 2),
        ("east", "dog", "cat", 2),
        ("north", "cat", "cat", 6),
        ("north", "dog", "dog", 2),
        ("north", "fox", "dog", 2),
        ("south", "cat", "cat", 2),
        ("south", "dog", "dog", 1),
        ("south", "dog", "fox", 4),
        ("south", "fox", "fox", 3),
    ).with_columns(ts=NOON, id=pl.row_index().over("region"))
    return pcf.multiclass(data, truth="y", pred="p", engine=engine)


def test_a_rule_file_that_averages_and_compares_with_the_rest(animals):
    verdict = animals.check(STORED / "averages.toml")
    assert judged(verdict, "recall >= 0.7", "region") == [
        ("east", approx(18 / 20), "pass"),
        ("north", approx(8 / 10), "pass"),
        ("south", approx(6 / 10), "fail"),
    ]
    assert judged(verdict, "recall_difference >= -0.1") == [
        (approx(18 / 20 - 14 / 20), "pass"),
        (approx(8 / 10 - 24 / 30), "pass"),
        (approx(6 / 10 - 26 / 30), "insufficient"),
    ]
    # An id repeats only across regions.
    assert judged(verdict, "duplicate_id == 0") == [(0, "pass")] * 3


def test_the_seed_of_a_rule_file_sets_the_draws(animals):
    own, same, other = (
        judged(animals.check(STORED / "averages.toml", **given), "mcc_low >= -0.9")
        for given in ({}, {"seed": 7}, {"seed": 0})
    )
    assert own == same != other


def test_a_rule_file_for_each_class(animals):
    verdict = animals.check(STORED / "classes.toml")
    assert judged(verdict, "recall >= 0.7", "ts", "label") == [
        (date(2024, 3, 1), "cat", approx(24 / 24), "pass"),
        (date(2024, 3, 1), "dog", approx(5 / 11), "fail"),
        (date(2024, 3, 1), "fox", approx(3 / 5), "insufficient"),
    ]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_saved_binary_counts(engine, suffix):
    ev = pcf.binary(STORED / f"binary_counts.{suffix}", **SAVED, positive="yes", engine=engine)
    found = ev.metrics(["tp", "fp", "fn", "tn"], by="region").collect()
    assert found.select("region", "n", "n_missing", "tp", "fp", "fn", "tn").rows() == [
        ("north", 20, 4, 6, 3, 2, 9),
        ("south", 9, 3, 1, 0, 3, 5),
        (None, 1, 0, 0, 1, 0, 0),
    ]
    names = ["precision", "recall", "accuracy"]
    whole = ev.metrics(names).collect().select("n", "n_missing", *names)
    assert whole.row(0) == approx((30, 7, 7 / 11, 7 / 12, 21 / 30))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_saved_multiclass_counts(engine, suffix):
    ev = pcf.multiclass(STORED / f"multiclass_counts.{suffix}", **SAVED, engine=engine)
    found = ev.metrics(["accuracy", "recall"], by="region").collect()
    assert found.select("region", "n", "n_missing", "accuracy", "recall").rows() == [
        ("north", 10, 2, approx(8 / 10), approx((4 / 5 + 3 / 4 + 1) / 3)),
        ("south", 5, 3, approx(2 / 5), approx((1 + 1 / 2 + 0) / 3)),
    ]
    assert ev.matrix().collect().rows() == [("cat", 5, 1, 0), ("dog", 1, 4, 1), ("fox", 0, 2, 1)]
