from math import log, sqrt

import polars as pl
import pytest

import polconf as pcf
from tests.core.values import assert_rows, near, only_row

LABELLED = {"truth": "y", "pred": "p"}
EXAMPLE = {"y": [2, 0, 2, 2, 0, 1], "p": [0, 0, 2, 2, 0, 2]}
SCORES = {"a": "pa", "b": "pb", "c": "pc"}
SCORED = {
    "y": [*"aabc"],
    "pa": [0.6, 0.2, 0.4, 0.1],
    "pb": [0.3, 0.5, 0.4, 0.2],
    "pc": [0.1, 0.3, 0.2, 0.7],
    "g": [1, 1, 1, 2],
}


def test_counts_of_each_class(run):
    table = run.multiclass(EXAMPLE, **LABELLED).per_class(["tp", "fp", "fn", "tn", "precision"])
    assert_rows(
        table, [(0, 2, 2, 1, 0, 3, 2 / 3), (1, 1, 0, 0, 1, 5, None), (2, 3, 2, 1, 1, 2, 2 / 3)]
    )


def test_zero_division_and_absent_classes_per_class(run):
    ev = run.multiclass({"y": [*"ab"], "p": [*"aa"]}, **LABELLED, labels=[*"cba"])
    table = ev.per_class(["tn", "precision"], zero_division=1)
    assert table.rows() == [("c", 0, 2, 1), ("b", 1, 1, 1), ("a", 1, 0, 0.5)]


@pytest.mark.parametrize(
    ("average", "precision", "recall"),
    [("macro", 4 / 9, 5 / 9), ("micro", 2 / 3, 2 / 3), ("weighted", 5 / 9, 2 / 3)],
)
def test_averages_and_true_multiclass_forms(run, average, precision, recall):
    worked = {
        "precision": precision,
        "recall": recall,
        "accuracy": 4 / 6,
        "error_rate": 2 / 6,
        "balanced_accuracy": 5 / 9,
        "mcc": 9 / sqrt(22 * 18),
        "kappa": 3 / 7,
        "kappa(linear)": 1 / 2,
        "kappa(quadratic)": 6 / 11,
    }
    ev = run.multiclass(EXAMPLE, **LABELLED, labels=[0, 1, 2])
    assert_rows(ev.metrics(list(worked), average=average), [(6, 0, *worked.values())])


def test_a_class_that_is_only_predicted_has_no_recall_to_average(run):
    ev = run.multiclass({"y": [*"aa"], "p": [*"ab"]}, **LABELLED, labels=[*"ab"])
    assert ev.metrics("recall")["recall"].item() == 0.5
    assert ev.metrics("recall", zero_division=0)["recall"].item() == 0.25


def test_an_ignored_class_with_no_worst_value_voids_the_average(run):
    pcf.rate("undirected_precision", "tp / (tp + fp)")
    ev = run.multiclass({"y": [*"aabbc"], "p": [*"abbaa"]}, **LABELLED)
    result = ev.metrics(["precision", "undirected_precision"])
    assert_rows(result, [(5, 0, (1 / 3 + 1 / 2 + 0) / 3, None)])


def test_weighted_kappa_needs_the_order_of_text(engine):
    data = pl.DataFrame({"y": ["lo", "hi", "mid", "mid"], "p": ["lo", "mid", "mid", "lo"]})
    with pytest.raises(pcf.UsageError, match="order"):
        pcf.multiclass(data, **LABELLED).metrics("kappa(linear)")
    ordered = pcf.multiclass(data.cast(pl.Enum(["lo", "mid", "hi"])), **LABELLED, engine=engine)
    assert ordered.metrics("kappa(linear)").collect()[0, -1] == near(1 / 3)


def test_the_highest_score_predicts_and_a_tie_goes_to_the_first_class(run):
    cells = run.multiclass(SCORED, truth="y", scores=dict(reversed(SCORES.items()))).confusion()
    assert cells.rows() == [("a", "a", 1), ("a", "b", 1), ("b", "a", 1), ("c", "c", 1)]
    cells = run.multiclass(SCORED, truth="y", scores=SCORES, labels=[*"cba"]).confusion()
    assert ("b", "b", 1) in cells.rows()


def test_score_metrics_have_their_worked_values(run):
    worked = {
        "roc_auc": (3 / 4 + 2 / 3 + 1) / 3,
        "average_precision": (5 / 6 + 1 / 2 + 1) / 3,
        "ks": (1 / 2 + 2 / 3 + 1) / 3,
        "roc_auc_ovo": (1 / 2 + 1 / 2 + 4) / 6,
        "log_loss": -log(0.6 * 0.2 * 0.4 * 0.7) / 4,
        "brier": (0.26 + 0.98 + 0.56 + 0.14) / 4,
        "top_k_accuracy(1)": 1 / 2,
        "top_k_accuracy(2)": 3 / 4,
        "ece(2)": (0.4 + 0.2) / 4,
    }
    result = run.multiclass(SCORED, truth="y", scores=SCORES).metrics(list(worked))
    assert_rows(result, [(4, 0, *worked.values())])


def test_a_segment_that_lacks_a_class_gets_an_answer(run):
    ev = run.multiclass(SCORED, truth="y", scores=SCORES)
    result = ev.metrics(["roc_auc", "roc_auc_ovo"], by="g")
    assert result.rows() == [(1, 3, 0, 0.5, 0.5), (2, 1, 0, None, None)]
    assert ev.per_class("roc_auc", by="g")["roc_auc"].to_list() == [0.5, 0.5] + [None] * 4


def test_losses_refuse_scores_that_are_not_probabilities(run):
    ev = run.multiclass(SCORED | {"pc": [0.5] * 4}, truth="y", scores=SCORES)
    run.assert_invalid(lambda: ev.metrics("log_loss"), "log_loss", "summing to 1")
    assert only_row(ev.metrics("all"), "brier", "accuracy") == (None, 0.5)


def test_many_classes_make_no_dense_square(engine):
    labels = pl.int_range(20_000, eager=True)
    ev = pcf.multiclass({"y": labels, "p": labels // 2 * 2}, **LABELLED, engine=engine)
    assert only_row(ev.metrics(["recall", "precision"]).collect(), "recall", "precision") == near(
        (0.5, 0.25)
    )
    assert ev.confusion().collect().height == 20_000
    with pytest.raises(pcf.UsageError, match=r"20,000 classes.*confusion"):
        ev.matrix().collect()


def test_an_absent_class_is_not_averaged_in(run):
    ev = run.multiclass({"y": [*"aabb"], "p": [*"abbb"]}, **LABELLED, labels=[*"abc"])
    assert ev.metrics("f1")["f1"].item() == near(11 / 15)


def test_ignoring_classes_does_not_pay(run):
    data = {"y": ["a"] * 90 + ["b"] * 5 + ["c"] * 5, "p": ["a"] * 100}
    result = run.multiclass(data, **LABELLED, labels=[*"abc"]).metrics(["precision", "fdr"])
    assert only_row(result, "precision", "fdr") == near((0.3, 0.7))


def values(evaluation, names, **options):
    """The metrics of the only segment."""
    return evaluation.metrics(names, **options).collect().row(0)[2:]


def test_weighted_kappas_of_five_classes(engine):
    # The 25 pairs of a truth and a prediction are 40 apart in all, and 100 when squared.
    ev = pcf.multiclass({"y": [0, 1, 2, 3, 4], "p": [1, 0, 4, 3, 2]}, **LABELLED, engine=engine)
    expected = (1 - 6 * 5 / 40, 1 - 10 * 5 / 100)
    assert values(ev, ["kappa(linear)", "kappa(quadratic)"]) == near(expected)


@pytest.mark.parametrize("name", ["kappa(linear)", "kappa(quadratic)"])
def test_weighted_kappa_needs_two_classes(engine, name):
    two = pcf.multiclass({"y": [0, 0, 1, 1], "p": [0, 1, 1, 1]}, **LABELLED, engine=engine)
    assert values(two, name) == near((0.5,))
    # Fractional weights leave a remainder of rounding where the expected distance is 0.
    data = {"y": [3, 5, 7] * 2 + [None], "w": [0.1, 0.7, 0.3, 0.2, 0.6, 1.1, 1.0]}
    data |= {"p": data["y"], "g": [3, 5, 7] * 2 + [7]}
    one = pcf.multiclass(data, **LABELLED, weight="w", labels=range(8), engine=engine)
    assert one.metrics(name, by="g").collect()[:, -1].to_list() == [None] * 3


def test_a_ratio_with_no_worst_value_is_null_only_if_an_ignored_class_lacks_it(engine):
    # Class b has tp 1, fn 1 and fp 0: it is predicted, so its undefined lr_plus is left out.
    predicted = pcf.multiclass({"y": [*"aabb"], "p": [*"aaab"]}, **LABELLED, engine=engine)
    assert values(predicted, "lr_plus") == near((2.0,))
    ignored = pcf.multiclass({"y": [*"aabb"], "p": [*"aaaa"]}, **LABELLED, engine=engine)
    assert values(ignored, ["lr_minus", "selection_rate"]) == near((1.0, 0.5))
    # Label a is never predicted and has no negatives; b alone would give 1/2.
    data = {"y": [["a", "b"], ["a", "b"], ["a"]], "p": [["b"], [], []]}
    assert values(pcf.multilabel(data, **LABELLED, engine=engine), "lr_minus") == (None,)


def test_zero_division_leaves_a_segment_with_no_usable_row_null(engine):
    data = {"y": ["a", None], "p": ["b", "a"], "g": [1, 2]}
    result = pcf.multiclass(data, **LABELLED, engine=engine).metrics("f1", by="g", zero_division=0)
    assert result.collect()["f1"].to_list() == [0.0, None]


def test_missing_rows_add_no_class_to_an_average(engine):
    data = {"y": ["a", "a", "b", None, "c"], "p": ["a", "b", "b", "d", None]}
    ev = pcf.multiclass(data, **LABELLED, engine=engine)
    assert values(ev, ["recall", "precision"], zero_division=0) == near((0.75, 0.75))
    assert ev.per_class("tp").collect()["label"].to_list() == ["a", "b"]


def test_a_segment_with_no_usable_row_has_a_row_with_no_class(engine):
    data = {"y": ["a", None, None], "p": ["a", "a", "a"], "g": [1, 1, 2]}
    table = pcf.multiclass(data, **LABELLED, engine=engine).per_class("tn", by="g").collect()
    assert table.rows() == [(1, "a", 1, 0), (2, None, 0, 0)]


def test_a_class_with_no_score_is_a_fault(engine):
    data = {"y": ["c"], "a": [0.5], "b": [0.5]}
    ev = pcf.multiclass(data, truth="y", scores={"a": "a", "b": "b"}, engine=engine)
    with pytest.raises(pcf.DataError, match="'c', which scores= does not name"):
        ev.metrics("accuracy").collect()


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


def test_a_row_that_lacks_a_score_need_not_hold_probabilities(run):
    data = {"y": ["a", "a"], "a": [1.0, 7.0], "b": [0.0, None]}
    found = run.multiclass(data, truth="y", scores={"a": "a", "b": "b"}).metrics("brier")
    assert found.row(0) == (1, 1, 0.0)
