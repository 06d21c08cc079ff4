"""The text of `sql()`, written with no knowledge of the columns' types, on the real engines."""

from datetime import UTC, date, datetime, timedelta
from math import inf, nan

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.sql_files.questions import QUESTIONS
from tests.test_sql_files import EXPECTED, FOLDER, PREDICTIONS

CLASSES = {"truth": "truth", "pred": "pred"}


def assert_same(found, expected):
    assert_frame_equal(found.cast(expected.schema), expected, abs_tol=1e-12, rel_tol=1e-12)


def emitted(warehouse, frame, ask):
    name, _ = warehouse.load(frame)
    return warehouse.emitted(ask(pcf.table(name)).sql(warehouse.dialect))


def test_ready_queries_give_the_library_answers(warehouse):
    warehouse.load(PREDICTIONS, "predictions")
    for question in QUESTIONS:
        sql = (FOLDER / warehouse.dialect / f"{question.name}.sql").read_text()
        assert_same(warehouse.emitted(sql), EXPECTED[question.name].collect())


@pytest.mark.parametrize(
    "truth",
    [[True, False, True, None], [1, -1, 1, None], [1.0, 0.0, 1.0, nan]],
    ids=["booleans", "signs", "floats"],
)
def test_binary_labels_of_any_type(warehouse, truth):
    frame = pl.DataFrame({"y": [*truth, *truth[:2]], "s": [inf, 0.0, -0.0, 0.5, nan, -inf]})

    def ask(rows):
        return pcf.binary(rows, truth="y", score="s", threshold=0).metrics(["tp", "fp", "roc_auc"])

    assert emitted(warehouse, frame, ask).rows() == [(4, 2, 2, 1, 0.875)]


@pytest.mark.parametrize(
    "labels",
    [
        ["1.5", "nan", None],
        [1.0, 2.0, nan],
        [False, True, None],
        [date(2024, 1, d) for d in (1, 2)],
    ],
    ids=["text", "floats", "booleans", "dates"],
)
def test_classes_of_any_type(warehouse, labels):
    frame = pl.DataFrame({"truth": labels * 2, "pred": [labels[0]] * len(labels) + labels})

    def ask(rows):
        return pcf.multiclass(rows, **CLASSES).per_class()

    assert_same(emitted(warehouse, frame, ask), ask(frame).collect())


@pytest.mark.parametrize(
    ("task", "pred"),
    [(pcf.binary, [0.0, 2.0]), (pcf.multiclass, [0.0, 0.7])],
    ids=["third", "score"],
)
def test_invalid_data_gives_null(warehouse, task, pred):
    frame = pl.DataFrame({"truth": [0.0, 1.0], "pred": pred})
    result = emitted(warehouse, frame, lambda rows: task(rows, **CLASSES).metrics(["accuracy"]))
    assert result.rows() == [(None, None, None)]


def test_lists_of_labels(warehouse):
    frame = pl.DataFrame({"truth": [["a", "b"], [], ["a", None]], "pred": [["b"], ["c"], ["a"]]})

    def ask(rows):
        return pcf.multilabel(rows, **CLASSES).metrics()

    assert_same(emitted(warehouse, frame, ask), ask(frame).collect())


@pytest.mark.parametrize(
    ("moment", "day"),
    [
        (datetime(2024, 4, 1, 3, tzinfo=UTC), 31),
        (datetime(2024, 4, 1, 3), 31),
        (date(2024, 3, 1), 1),
    ],
    ids=["instant", "naive", "date"],
)
def test_windows_of_any_type(warehouse, moment, day):
    def ask(rows):
        by = pcf.window("ts", "1d", time_zone="America/New_York")
        return pcf.binary(rows, truth="y", pred="y").sizes(by=by)

    result = emitted(warehouse, pl.DataFrame({"y": [1], "ts": [moment]}), ask)
    assert result["ts"].to_list() == [date(2024, 3, day)]


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/Sao_Paulo", datetime(2018, 11, 4, 3)),  # Midnight does not happen.
        ("America/Havana", datetime(2024, 11, 3, 5)),  # Midnight happens twice.
        ("Australia/Lord_Howe", datetime(2024, 4, 6, 15)),  # By half an hour.
        ("Asia/Kathmandu", datetime(2024, 9, 29, 2)),  # The session's zone skips this hour.
    ],
)
def test_windows_have_the_same_edges(warehouse, zone, change):
    moments = pl.Series(
        [change + timedelta(minutes=25 * step, microseconds=-1) for step in range(-9, 9)]
    )
    frame = pl.DataFrame({"y": 1, "naive": moments, "instant": moments.dt.replace_time_zone("UTC")})
    frame = frame.with_columns(naive_day="naive", instant_day="instant")
    by = [
        pcf.window(n, "1d" if "day" in n else "1h", time_zone=zone, stored_in_utc=True)
        for n in frame.columns[1:]
    ]
    found, expected = (
        pcf.binary(rows, truth="y", pred="y").sizes(by=by).collect()
        for rows in (warehouse.store(frame), frame)
    )
    assert_frame_equal(found, expected)


def test_tiny_probabilities_do_not_underflow(run):
    data = {"y": ["a", "b"], "a": [1.0, 1e-200], "b": [5e-324, 1.0], "w": [0.25, 0.5]}
    scores = {"a": "a", "b": "b"}
    assert run.multiclass(data, truth="y", scores=scores).metrics(["brier"])["brier"].item() == 0
    binary = run.binary(data, truth="y", positive="a", score="b", weight="w")
    assert binary.calibration(2, strategy="uniform")["mean_score"].to_list() == pytest.approx(
        [0, 1]
    )


def test_text_is_ordered_by_code_point_whatever_the_locale(run):
    data = {"y": ["a", "B", "c"], "p": ["c", "c", "a"]}
    assert run.multiclass(data, truth="y", pred="p").top_confusions(1)["truth"].item() == "B"
