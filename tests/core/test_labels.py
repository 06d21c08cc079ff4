from datetime import date
from decimal import Decimal
from math import nan

import polars as pl
import pytest

import polconf as pcf

SCORED = {"truth": "y", "score": "s"}
LABELLED = {"truth": "y", "pred": "p"}
COUNTS = ["tp", "fp", "fn", "tn"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("curve", ()),
        ("at_thresholds", ([0.5],)),
        ("best_threshold", ("f1",)),
        ("gains", ()),
        ("calibration", ()),
    ],
)
def test_every_table_of_scores_checks_the_labels(engine, method, arguments):
    ev = pcf.binary({"y": [0, 1, 2], "s": [0.1, 0.2, 0.3]}, **SCORED, engine=engine)
    with pytest.raises(pcf.DataError, match="0, 1, 2"):
        getattr(ev, method)(*arguments).collect()


# tp 7, fp 3, fn 2, tn 11: no two formulas give the same number by accident.
CELLS = {"y": [1] * 7 + [0] * 3 + [1] * 2 + [0] * 11, "p": [1] * 10 + [0] * 13}


@pytest.mark.parametrize(
    ("no", "yes", "dtype", "positive"),
    [
        (False, True, pl.Boolean, None),
        (True, False, pl.Boolean, False),
        (-1, 1, pl.Int8, None),
        (0.0, 1.0, pl.Float64, None),
        (1, 0, pl.Int32, 0),
        (2, 1, pl.Int64, 1),
        ("good", "bad", pl.String, "bad"),
        ("good", "bad", pl.Categorical, "bad"),
        ("good", "bad", pl.Enum(["good", "bad"]), "bad"),
        (date(2020, 1, 1), date(2021, 1, 1), pl.Date, date(2021, 1, 1)),
    ],
    ids=str,
)
def test_label_types(run, no, yes, dtype, positive):
    data = pl.DataFrame(
        {name: pl.Series([[no, yes][i] for i in CELLS[name]], dtype=dtype) for name in CELLS}
    )
    ev = run.binary(data, **LABELLED, positive=positive)
    assert ev.metrics(["tp", "fp", "fn", "tn"]).rows() == [(23, 0, 7, 3, 2, 11)]
    assert ev.matrix().rows() == [(no, 11, 3), (yes, 2, 7)]


def test_boolean_truth_beside_integer_predictions(run):
    ev = run.binary({"y": [True, False, None], "p": [1, 1, 0]}, **LABELLED)
    assert ev.metrics("precision").rows() == [(2, 1, 0.5)]


def test_nan_labels_are_missing(run):
    ev = run.binary({"y": [1.0, nan, 0.0, 1.0], "p": [1.0, 1.0, 1.0, nan]}, **LABELLED)
    assert ev.metrics("precision").rows() == [(2, 2, 0.5)]


def test_a_label_outside_labels_is_a_fault(run):
    ev = run.multiclass({"y": [*"abz"], "p": [*"abb"]}, **LABELLED, labels=[*"ab"])
    run.assert_invalid(ev.metrics, "accuracy", "'z', which labels= does not name")


def test_labels_that_differ_by_case_or_spaces_are_a_fault(run):
    data = {"y": ["cat", "dog"], "p": ["Cat ", "dog"]}
    ev = run.multiclass(data, **LABELLED)
    run.assert_invalid(ev.metrics, "accuracy", "'Cat ', 'cat' differ only by case")
    run.assert_invalid(ev.confusion, "count", "differ only by case")
    named = run.multiclass(data, **LABELLED, labels=["cat", "Cat ", "dog"])
    assert named.metrics("accuracy")["accuracy"].item() == 0.5


def test_fractions_are_no_predictions(run):
    ev = run.multiclass({"y": [0, 1], "p": [0.25, 1.0]}, **LABELLED)
    run.assert_invalid(ev.metrics, "accuracy", "0.25.*scores=")


def test_unlabelled_rows_are_not_counted(run):
    result = run.binary({"y": [1, 0, None], "p": [1, 1, 1]}, **LABELLED).metrics("precision")
    assert result.rows() == [(2, 1, 0.5)]


@pytest.mark.parametrize(("labels", "shown"), [([1, 2], "1, 2"), (range(10), "0, 1, 2, 3")])
def test_other_labels_are_not_taken_for_zero_and_one(run, labels, shown):
    ev = run.binary({"y": [*labels], "p": [*labels]}, **LABELLED)
    run.assert_invalid(lambda: ev.metrics("recall"), "recall", f"{shown}.*positive=")


def test_a_named_positive_may_be_any_64_bit_integer(engine):
    big = 2**62
    ev = pcf.binary({"y": [big, 7], "p": [big, big]}, **LABELLED, positive=big, engine=engine)
    assert ev.metrics(COUNTS).collect().row(0)[2:] == (1, 1, 0, 0)


@pytest.mark.parametrize("positive", [2**63, 1.5])
def test_a_positive_that_no_integer_column_holds_is_refused(positive):
    with pytest.raises(pcf.UsageError, match="labels are integers"):
        pcf.binary({"y": [1], "p": [1]}, **LABELLED, positive=positive)


@pytest.mark.parametrize(("truth", "pred"), [([1, 0], [1, 2]), ([1, 2], [1, 0])])
def test_a_stray_number_is_found_in_either_column(engine, truth, pred):
    with pytest.raises(pcf.DataError, match="not 0 and 1"):
        pcf.binary({"y": truth, "p": pred}, **LABELLED, engine=engine).metrics().collect()


def test_labels_may_name_one_class_or_two_that_differ_by_case(engine):
    one = pcf.multiclass({"y": ["a"], "p": ["a"]}, **LABELLED, labels=["a"], engine=engine)
    assert one.confusion().collect().rows() == [("a", "a", 1)]
    two = pcf.multiclass({"y": ["a"], "p": ["A"]}, **LABELLED, labels=["a", "A"], engine=engine)
    assert two.confusion().collect().rows() == [("a", "A", 1)]


@pytest.mark.parametrize(
    ("truth", "pred", "positive", "labels"),
    [
        ([1, 1], [1, -1], None, [-1, 1]),
        ([1, -1], [1, 1], None, [-1, 1]),
        ([5], [5], 5, [0, 5]),
        ([0], [0], 0, [1, 0]),
        (pl.Series(["yes"], dtype=pl.Enum(["no", "yes"])), ["yes"], "yes", ["no", "yes"]),
    ],
)
def test_the_negative_label_where_the_table_barely_shows_it(engine, truth, pred, positive, labels):
    data = pl.DataFrame({"y": truth, "p": pred})
    ev = pcf.binary(data, **LABELLED, positive=positive, engine=engine)
    assert ev.per_class("tp").collect()["label"].to_list() == labels


@pytest.mark.parametrize(("truth", "pred"), [(["a"], [None]), ([None], ["a"])])
def test_a_single_text_label_needs_positive(engine, truth, pred):
    data = pl.DataFrame({"y": truth, "p": pred}, schema={"y": pl.String, "p": pl.String})
    with pytest.raises(pcf.DataError, match="positive="):
        pcf.binary(data, **LABELLED, engine=engine).metrics().collect()


@pytest.mark.parametrize("pred", [["a", "b"], ["b", "c"]])
def test_a_third_label_is_found_on_either_side_of_the_second(engine, pred):
    ev = pcf.binary({"y": ["b", "yes"], "p": pred}, **LABELLED, positive="yes", engine=engine)
    with pytest.raises(pcf.DataError, match="one other label"):
        ev.metrics().collect()


def test_fractions_in_pred_are_told_from_whole_floats(engine):
    whole = pcf.multiclass({"y": [1, 2], "p": [1.0, 1.0]}, **LABELLED, engine=engine)
    table = whole.per_class("tp").collect()
    assert (table["label"].dtype, table.rows()) == (pl.Int64, [(1, 1, 1), (2, 1, 0)])
    with pytest.raises(pcf.DataError, match="give them as score="):
        pcf.binary({"y": [1, 0], "p": [0.5, 0.0]}, **LABELLED, engine=engine).metrics().collect()


def test_labels_of_two_widths_are_shown_in_one_that_holds_both(engine):
    data = pl.DataFrame({"y": [1], "p": [300]}, schema={"y": pl.Int8, "p": pl.Int16})
    table = pcf.multiclass(data, **LABELLED, engine=engine).per_class("tp").collect()
    assert table["label"].to_list() == [1, 300]


@pytest.mark.parametrize(("text", "dtype"), [("2", pl.Int64), ("2.5", pl.Float64)])
def test_decimal_labels_are_integers_only_with_no_scale(engine, text, dtype):
    data = pl.DataFrame({"y": [Decimal(text)], "p": [Decimal(text)]})
    ev = pcf.multiclass(data, **LABELLED, labels=[float(text)], engine=engine)
    labels = ev.per_class("tp").collect()["label"]
    assert (labels.dtype, labels.to_list()) == (dtype, [float(text)])


@pytest.mark.parametrize(("truth", "pred"), [("c", "a"), ("a", "c")])
def test_a_label_outside_labels_is_found_in_either_column(engine, truth, pred):
    ev = pcf.multiclass({"y": [truth], "p": [pred]}, **LABELLED, labels=["a", "b"], engine=engine)
    with pytest.raises(pcf.DataError, match="'c', which labels= does not name"):
        ev.metrics().collect()


@pytest.mark.parametrize("labels", ["ab", frozenset("ab")])
def test_labels_need_an_order(labels):
    with pytest.raises(pcf.UsageError, match="classes in order"):
        pcf.multiclass({"y": ["a"], "p": ["b"]}, **LABELLED, labels=labels)


def test_an_error_says_that_there_are_more_labels(engine):
    with pytest.raises(pcf.DataError, match=r"10, 11, \.\.\., not 0 and 1"):
        pcf.binary({"y": range(20)}, truth="y", pred="y", engine=engine).metrics().collect()
