"""Each finding of an audit just inside and just outside its condition."""

from math import inf, nan

import pytest

import polconf as pcf
from tests.quality.test_audit import audit, counts, examples

SCORES = {"a": "a", "b": "b"}


def test_one_bad_score_among_the_classes_marks_the_row(engine):
    data = {
        "y": [*"ababa"],
        "a": [None, nan, inf, -0.25, 0.0],
        "b": [0.5, 0.5, 0.5, 0.75, 1.5],
    }
    found = audit(pcf.multiclass, data, engine, scores=SCORES)
    assert counts(found) == {
        "missing_score": 1,
        "nan_score": 1,
        "infinite_score": 1,
        "score_out_of_range": 2,
    }
    assert examples(found)["score_out_of_range"] == "-0.25, 1.5"


@pytest.mark.parametrize(("threshold", "outside"), [(0, None), (0.5, 2), (1, None), (1.5, None)])
def test_only_a_threshold_between_0_and_1_asks_for_probabilities(engine, threshold, outside):
    data = {"y": [0, 0, 1, 1], "s": [-2.0, 0.0, 1.0, 3.0]}
    found = audit(pcf.binary, data, engine, score="s", threshold=threshold)
    assert counts(found).get("score_out_of_range") == outside


def test_missing_ids_are_no_duplicates(engine):
    data = {"id": [None, None, 1], "y": [0, 1, 1], "p": [0, 1, 1]}
    assert counts(audit(pcf.binary, data, engine, "id", pred="p")) == {"missing_id": 2}
    assert counts(audit(pcf.binary, data, engine, ["id", "y"], pred="p")) == {"missing_id": 2}


@pytest.mark.parametrize(
    ("truth", "pred", "expected"),
    [
        ([None, None], ["a", "b"], {"missing_truth": 2}),
        (["a"], ["b"], {"label_never_true": 1, "one_class": 1}),
        (["a", "b"], ["a", None], {"missing_pred": 1}),
        (["a", "a", "b"], ["a", "A", "b"], {"label_spelling": 1}),
        (["a", "b"], ["c", "c"], {"label_never_true": 2}),
        ([1.0, 2.5, 2.0], [1.0, 1.0, 0.5], {"unknown_label": 1}),
    ],
    ids=["no truth", "one row", "no prediction", "misspelt", "never true", "fraction"],
)
def test_an_odd_prediction_has_one_finding(engine, truth, pred, expected):
    assert counts(audit(pcf.multiclass, {"y": truth, "p": pred}, engine, pred="p")) == expected


def test_a_named_class_outnumbered_by_its_misspelling_is_found(engine):
    data = {"y": ["a", "A", "b"], "p": ["A", "A", "b"]}
    found = audit(pcf.multiclass, data, engine, pred="p", labels=["a", "b"])
    assert counts(found) == {"label_spelling": 1, "unknown_label": 2}


def test_the_negative_label_is_the_commonest_beside_the_positive(engine):
    labels = ["yes"] * 3 + ["no"] * 2 + ["maybe"]
    found = audit(pcf.binary, {"y": labels, "p": labels}, engine, pred="p", positive="yes")
    assert examples(found) == {"unknown_label": "'maybe'"}


def test_boolean_labels_are_known(engine):
    data = {"y": [True, False], "p": [True, False]}
    assert audit(pcf.binary, data, engine, pred="p").is_empty()


def test_one_score_is_not_constant(engine):
    data = {"y": [0, 1], "s": [0.5, None]}
    assert counts(audit(pcf.binary, data, engine, score="s")) == {"missing_score": 1}


def test_missing_values_contradict_nothing(engine):
    data = {"y": [0, 1, 0, 1], "p": [0, 1, 0, None], "s": [0.1, 0.6, nan, 0.9]}
    found = audit(pcf.binary, data, engine, pred="p", score="s")
    assert counts(found) == {"nan_score": 1, "missing_pred": 1}


def test_flagging_nobody_may_be_the_nearest_threshold(engine):
    data = {"y": [0, 1, 0, 1, 1], "p": [1, 0, 0, 0, 1], "s": [0.1, 0.5, 0.6, 0.7, None]}
    found = audit(pcf.binary, data, engine, pred="p", score="s")
    assert counts(found) == {"pred_contradicts_score": 1, "missing_score": 1}


def findings_of(task, cells, engine, **options):
    """From a count for each pair of a truth and a prediction or score."""
    truth, pred = zip(*cells, strict=True)
    data = {"y": list(truth), "p": list(pred), "c": list(cells.values())}
    return set(counts(audit(task, data, engine, count="c", **options)))


@pytest.mark.parametrize(
    ("cells", "perfect"),
    [
        ({(0, 0): 50, (1, 1): 50}, True),
        ({(0, 0): 50, (1, 1): 49}, False),
        ({(0, 0): 50, (1, 1): 49, (1, None): 9}, False),
        ({(0, 0): 50, (1, 1): 49, (None, 1): 9}, False),
        ({(0, 0): 100}, False),
        ({(0, 0): 250, (1, 1): 250, (0, 1): 1}, True),
        ({(0, 0): 250, (1, 1): 250, (0, 1): 2}, False),
    ],
)
def test_several_classes_are_too_perfect_from_100_rows(engine, cells, perfect):
    assert ("too_perfect" in findings_of(pcf.multiclass, cells, engine, pred="p")) == perfect


@pytest.mark.parametrize(
    ("cells", "perfect"),
    [
        ({(0, 0): 20, (1, 1): 20}, True),
        ({(0, 0): 19, (1, 1): 20}, False),
        ({(0, 0): 20, (1, 1): 19}, False),
        ({(0, 0): 999, (0, 1): 1, (1, 1): 1_999, (1, 0): 1}, True),
        ({(0, 0): 999, (0, 1): 1, (1, 1): 1_997, (1, 0): 3}, False),
    ],
)
def test_two_classes_are_too_perfect_from_20_rows_of_each(engine, cells, perfect):
    assert ("too_perfect" in findings_of(pcf.binary, cells, engine, pred="p")) == perfect


def test_separated_scores_are_too_perfect_beside_a_nan(engine):
    cells = {(0, 0.1): 20, (1, 0.2): 20, (0, nan): 1, (1, nan): 1}
    assert findings_of(pcf.binary, cells, engine, score="p") == {"too_perfect", "nan_score"}


@pytest.mark.parametrize(("wrong", "inverted"), [(58, False), (59, True)])
@pytest.mark.parametrize("role", ["pred", "score"])
def test_a_binary_model_is_inverted_past_2_33_standard_errors(engine, role, wrong, inverted):
    # The gap is (2 * wrong - 100) / 100 and its error 0.5 * sqrt(2 / 100): z is 2.26 or 2.55.
    cells = {(0, 1.0): wrong, (0, 0.0): 100 - wrong, (1, 0.0): wrong, (1, 1.0): 100 - wrong}
    cells[0, None] = cells[1, None] = 100
    assert ("inverted" in findings_of(pcf.binary, cells, engine, **{role: "p"})) == inverted


@pytest.mark.parametrize(("last", "inverted"), [(13, False), (14, True)])
def test_class_scores_are_inverted_when_the_truth_is_too_often_last(engine, last, inverted):
    # Against 4 firsts, z is 9 / sqrt(17) = 2.18 or 10 / sqrt(18) = 2.36. Ties are neither.
    data = {"y": [*"abb"], "a": [0.9, 0.8, 0.5], "b": [0.1, 0.2, 0.5], "c": [4, last, 30]}
    found = audit(pcf.multiclass, data, engine, scores=SCORES, count="c")
    assert ("inverted" in counts(found)) == inverted


def test_a_segment_is_misspelt_if_any_of_its_keys_is(engine):
    data = {"y": [0, 1, 1], "p": [0, 1, 1], "g": ["x", "x", "X"], "h": ["u"] * 3}
    found = audit(pcf.binary, data, engine, by=["g", "h"], pred="p")
    assert found.filter(finding="segment_spelling").select("g", "count").rows() == [("X", 1)]


def test_missing_values_add_nothing_to_real_contradictions(engine):
    data = {
        "y": [0, 1] * 3,
        "p": [0, 1, 0, 1, 0, None],
        "s": [0.1, 0.3, 0.4, 0.9, nan, 0.95],
    }
    found = audit(pcf.binary, data, engine, pred="p", score="s")
    assert counts(found) == {"nan_score": 1, "missing_pred": 1, "pred_contradicts_score": 1}


@pytest.mark.parametrize(("last", "inverted"), [(0, False), (30, True)])
def test_a_truth_in_second_place_is_neither_first_nor_last(engine, last, inverted):
    data = {"y": ["b"] * 60 + ["c"] * last} | {
        name: [score] * (60 + last) for name, score in zip("abc", (0.6, 0.3, 0.1), strict=True)
    }
    found = audit(pcf.multiclass, data, engine, scores={name: name for name in "abc"})
    assert ("inverted" in counts(found)) is inverted


def test_only_beaten_predictions_are_shown_as_contradictions(engine):
    data = {"y": [*"aba"], "p": [*"aba"], "a": [0.9, 0.8, 0.7], "b": [0.1, 0.2, 0.3]}
    found = audit(pcf.multiclass, data, engine, pred="p", scores=SCORES)
    assert examples(found)["pred_contradicts_score"] == "'b'"


def test_repeated_numbers_are_shown_as_numbers(engine):
    data = {"id": [9, 9, 10, 10], "y": [0, 1, 0, 1], "p": [0, 1, 0, 1]}
    assert examples(audit(pcf.binary, data, engine, "id", pred="p")) == {"duplicate_id": "9, 10"}


def test_a_stray_spelling_of_a_named_class_is_no_unknown_label(engine):
    data = {"y": [*"aab", "A"], "p": [*"aabb"]}
    found = audit(pcf.multiclass, data, engine, pred="p", labels=["a", "b"])
    assert counts(found) == {"label_spelling": 1}


def test_the_positive_label_may_be_the_commoner(engine):
    data = {"y": [2, 2, 2, 1], "p": [2, 2, 1, 1]}
    assert counts(audit(pcf.binary, data, engine, pred="p", positive=2)) == {}


def test_a_nan_hides_neither_an_inversion_nor_a_leak(engine):
    truth, noise = [0, 1] * 30 + [0, 1], [step / 1_000 for step in range(60)]
    for wanted, side in (("inverted", 0), ("too_perfect", 1)):
        scores = [0.1 + 0.1 * (y == side) + e for y, e in zip(truth, noise, strict=False)]
        found = audit(pcf.binary, {"y": truth, "s": [*scores, nan, nan]}, engine, score="s")
        assert counts(found) == {"nan_score": 2, wanted: 62}
