"""Labels, scores and arguments just inside and just outside what is taken."""

from decimal import Decimal
from math import inf, nan

import polars as pl
import pytest

import polconf as pcf

LABELLED = {"truth": "y", "pred": "p"}
COUNTS = ["tp", "fp", "fn", "tn"]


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


def test_a_class_with_no_score_is_a_fault(engine):
    data = {"y": ["c"], "a": [0.5], "b": [0.5]}
    ev = pcf.multiclass(data, truth="y", scores={"a": "a", "b": "b"}, engine=engine)
    with pytest.raises(pcf.DataError, match="'c', which scores= does not name"):
        ev.metrics("accuracy").collect()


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


def brier(scores, engine):
    columns = {f"c{index}": [score] for index, score in enumerate(scores)}
    names = {name: name for name in columns}
    ev = pcf.multiclass(columns | {"y": ["c0"]}, truth="y", scores=names, engine=engine)
    return ev.metrics("brier").collect()["brier"].item()


@pytest.mark.parametrize(
    ("scores", "expected"),
    [((1.0, 0.0), 0.0), ((0.5, 0.51), 0.5101), ((0.33, 0.33, 0.33), 0.6667)],
)
def test_probabilities_may_have_been_rounded_to_two_decimals(engine, scores, expected):
    assert brier(scores, engine) == pytest.approx(expected)


@pytest.mark.parametrize(
    "scores", [(0.5, 0.52), (0.5, 0.48), (1.005, 0.0), (0.6, 0.5, -0.1), (0.028,) * 40]
)
def test_scores_that_are_nearly_probabilities_are_refused(engine, scores):
    with pytest.raises(pcf.DataError, match="needs probabilities"):
        brier(scores, engine)


@pytest.mark.parametrize(("truth", "pred"), [([0, 1], [1]), ([1], [0, 1])])
def test_one_long_list_of_zeros_and_ones_looks_like_indicators(engine, truth, pred):
    ev = pcf.multilabel({"y": [truth], "p": [pred]}, **LABELLED, engine=engine)
    with pytest.raises(pcf.DataError, match="indicator vectors"):
        ev.metrics().collect()


@pytest.mark.parametrize(("truth", "pred"), [([0], [1]), ([0, 2], [0])])
def test_other_lists_of_small_integers_are_labels(engine, truth, pred):
    ev = pcf.multilabel({"y": [truth], "p": [pred]}, **LABELLED, engine=engine)
    assert ev.metrics("subset_accuracy").collect().row(0) == (1, 0, 0.0)


def test_a_nan_weight_is_missing_and_no_fault(engine):
    data = pl.DataFrame({"y": [1, 1], "p": [1, 0], "w": [2.0, nan]})
    ev = pcf.binary(data, **LABELLED, weight="w", engine=engine)
    assert ev.metrics("recall").collect().row(0) == (1, 1, 1.0)


def test_a_count_past_64_bits_is_a_fault(engine):
    ev = pcf.binary({"y": [1], "p": [1], "c": [2.0**63]}, **LABELLED, count="c", engine=engine)
    with pytest.raises(pcf.DataError, match="count column holds"):
        ev.metrics().collect()


@pytest.mark.parametrize("edges", [[], [1, 1], [2, 1], [1, inf], ["1"], range(1_001)])
def test_edges_of_bins_are_finite_and_rising(edges):
    with pytest.raises(pcf.UsageError, match="rising order"):
        pcf.bins("age", edges)


def test_a_fault_is_raised_though_there_is_no_mistake_to_list(engine):
    ev = pcf.binary({"y": [1, 0], "w": [1.0, -1.0]}, truth="y", pred="y", weight="w", engine=engine)
    with pytest.raises(pcf.DataError, match="weight column"):
        ev.top_confusions().collect()


def test_a_row_that_lacks_a_score_need_not_hold_probabilities(run):
    data = {"y": ["a", "a"], "a": [1.0, 7.0], "b": [0.0, None]}
    found = run.multiclass(data, truth="y", scores={"a": "a", "b": "b"}).metrics("brier")
    assert found.row(0) == (1, 1, 0.0)


def test_the_labels_of_a_half_missing_row_are_no_classes(engine):
    data = {"y": [["a"], ["b"], None], "p": [["a"], None, ["c"]]}
    found = pcf.multilabel(data, truth="y", pred="p", engine=engine).per_class("tp").collect()
    assert found.rows() == [("a", 1, 1)]


def test_an_error_says_that_there_are_more_labels(engine):
    with pytest.raises(pcf.DataError, match=r"10, 11, \.\.\., not 0 and 1"):
        pcf.binary({"y": range(20)}, truth="y", pred="y", engine=engine).metrics().collect()


def test_a_count_past_the_precision_of_doubles_stays_exact(engine):
    ev = pcf.binary({"y": [1], "c": [2**53 + 1]}, truth="y", pred="y", count="c", engine=engine)
    assert ev.sizes().collect()["n"][0] == 2**53 + 1


def test_input_at_a_limit_is_taken():
    ev = pcf.binary({"y": [1], "s": [0.5]}, truth="y", score="s")
    assert ev.at_thresholds(range(10_001), "tp").collect()["tp"].sum() == 1
    assert ev.sizes(by=pcf.bins("s", range(1_000))).collect()["s"][0] == "[0, 1)"
    for level in (0.5, 0.999999):
        assert ev.metrics("recall", ci=level).collect()["recall_high"][0] == 1.0
    square = pcf.multiclass({"y": [0]}, truth="y", pred="y", labels=range(2_000)).matrix()
    assert square.collect().shape == (2_000, 2_001)
