"""What holds of every registered metric."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.metrics.rates import FAVOURABLE_RATE
from polconf.metrics.registry import BUILT_IN, request

BINARY = [metric for metric in BUILT_IN if metric.formula is not None]
MULTICLASS = [
    metric
    for metric in BUILT_IN
    if metric.kind != "sets"
    and metric is not FAVOURABLE_RATE
    and (metric.kind != "loss" or metric.multiclass)
]
MULTILABEL = [
    metric
    for metric in BUILT_IN
    if metric.kind in ("count", "rate", "sets")
    and not metric.needs_order
    and metric.name not in ("accuracy", "error_rate", "favourable_rate")
]
TASKS = {
    "binary": (BINARY, {"truth": "is_zero", "score": "s0", "favourable": "negative"}),
    "multiclass": (MULTICLASS, {"truth": "y", "scores": {0: "s0", 1: "s1", 2: "s2"}}),
    "multilabel": (MULTILABEL, {"truth": "tags", "pred": "found", "labels": [0, 1, 2]}),
}


def predictions(skill, seed=0, rows=150):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, rows)
    odds = np.exp(np.round(np.eye(3)[y] * skill + random.normal(size=(rows, 3))))
    scores = odds / odds.sum(axis=1, keepdims=True)
    return pl.DataFrame(
        {
            "y": y,
            "is_zero": y == 0,
            **{f"s{label}": scores[:, label] for label in range(3)},
            "tags": [[label] for label in y.tolist()],
            "found": [np.flatnonzero(row > 0.4).tolist() for row in scores],
            "times": random.integers(0, 4, rows),
            "g": random.integers(0, 2, rows),
        }
    )


ROWS = predictions(skill=1)


@pytest.fixture(params=TASKS)
def task(request):
    return request.param


@pytest.fixture
def every_metric(task, engine):
    metrics, roles = TASKS[task]

    def compute(frame, by=None, **options):
        evaluation = getattr(pcf, task)(frame, **roles, **options, engine=engine)
        return evaluation.metrics([metric.example for metric in metrics], by=by).collect()

    return compute


def assert_same(left, right, *but):
    assert_frame_equal(
        left.drop(but), right.drop(but), check_dtypes=False, rel_tol=1e-12, abs_tol=1e-12
    )


def test_every_metric_belongs_to_a_task():
    assert {*BINARY, *MULTICLASS, *MULTILABEL} == set(BUILT_IN)


def test_row_order_changes_nothing(every_metric):
    assert_same(every_metric(ROWS), every_metric(ROWS.sample(fraction=1, shuffle=True, seed=1)))


def test_weights_and_counts_equal_repetition_and_zero_equals_removal(every_metric):
    repeated = every_metric(ROWS[np.repeat(np.arange(ROWS.height), ROWS["times"])])
    assert_same(every_metric(ROWS, count="times"), repeated)
    # A weight is no evidence, as a repeated row would be.
    weighted = every_metric(ROWS, weight="times")
    assert_same(weighted, repeated, "n", *{"spiegelhalter_z"} & {*weighted.columns})


def test_the_scale_of_weights_changes_no_rate(every_metric):
    scaled = every_metric(ROWS.with_columns(pl.col("times") * 1e-7), weight="times")
    in_weight = ["tp", "fp", "fn", "tn", *{"precision_at_k_50"} & {*scaled.columns}]
    assert_same(scaled, every_metric(ROWS, weight="times"), *in_weight)


def test_a_segment_equals_its_rows_alone(every_metric):
    alone = pl.concat(every_metric(ROWS.filter(g=segment)) for segment in (0, 1))
    assert_same(every_metric(ROWS, by="g").drop("g"), alone)


def test_missing_rows_are_only_counted(every_metric):
    unlabelled = ROWS.head(7).drop("y", "is_zero", "tags")
    result = every_metric(pl.concat([ROWS, unlabelled], how="diagonal"))
    assert result["n_missing"].item() == 7
    # Only the rates of the prediction alone can use them.
    of_answers = result.select(pl.col("^(selection_rate|favourable_rate|mean_score)$")).columns
    assert_same(result, every_metric(ROWS), "n_missing", *of_answers)


def test_no_rows_give_null_and_never_nan(every_metric):
    assert set(every_metric(ROWS.clear()).drop("tp", "fp", "fn", "tn").row(0)[2:]) == {None}


def test_values_are_in_range_and_better_models_score_better(task, every_metric):
    bad, good = (every_metric(predictions(skill, rows=1500)) for skill in (-2, 2))
    for metric in TASKS[task][0]:
        worse, better = (result[request(metric.example).column].item() for result in (bad, good))
        assert metric.bounds[0] <= min(worse, better) <= max(worse, better) <= metric.bounds[1]
        # KS measures separation in either direction.
        if metric.better is not None and metric.name != "ks" and "truth" in metric.roles:
            assert (better > worse) == (metric.better == "higher"), metric.name


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_every_interface_gives_every_metric_alike(run, task):
    metrics, roles = TASKS[task]
    names, rows = [metric.example for metric in metrics], ROWS.drop("tags", "found")
    if task == "multiclass":
        roles = roles | {"pred": "times", "labels": [0, 1, 2]}
        rows = rows.with_columns(pl.col("times") % 3)
    expected = getattr(pcf, task)(rows, **roles).metrics(names, by="g").lazy().collect()
    found = getattr(run, task)(rows, **roles).metrics(names, by="g")
    assert_same(found, expected)
    assert found.dtypes[1:] == expected.dtypes[1:]
