from math import inf, nan

import numpy as np
import polars as pl
import pytest

import polconf as pcf

SCORES = {"a": "a", "b": "b"}


def counts(found):
    return dict(found.select("finding", "count").iter_rows())


def examples(found):
    return dict(found.select("finding", "examples").iter_rows())


def audit(task, data, engine, id=None, by=None, **options):
    frame = pl.DataFrame(data, strict=False)
    return task(frame, truth="y", engine=engine, **options).audit(id, by).collect()


def noisy(rows=400, gap=1.0):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    return {"y": y, "s": 1 / (1 + np.exp(-gap * (y - 0.5) - random.normal(size=rows)))}


def test_lists_bad_data_without_stopping(run):
    data = {
        "id": [1, 2, 2, 4, 5, 6, 7, None, 9],
        "y": [1, 0, None, 1, 0, 7, 1, 0, 0],
        "s": [0.9, 0.2, 0.3, nan, None, 0.4, inf, 1.5, 0.1],
        "w": [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, None, -2.0],
    }
    found = run.binary(data, truth="y", score="s", weight="w").audit(id="id")
    assert counts(found) == {
        "unknown_label": 1,
        "bad_weight": 1,
        "duplicate_id": 2,
        "nan_score": 1,
        "infinite_score": 1,
        "score_out_of_range": 1,
        "missing_truth": 1,
        "missing_score": 1,
        "missing_weight": 1,
        "missing_id": 1,
    }
    assert found["share"][0] == pytest.approx(1 / 9)
    assert found["severity"].to_list() == ["error"] * 6 + ["warning"] * 4


def test_findings_by_segment(run):
    data = {
        "g": ["north"] * 4 + ["North "] * 2 + [None] * 2,
        "y": ["yes", "no", "no", "no", "yes", "yes", "No", None],
        "p": ["yes", "yes", "no", "no", "no", "no", "no", "yes"],
        "s": [0.9, 0.1, 0.5, 0.6, 0.3, 0.3, 0.2, 0.7],
    }
    found = run.binary(data, truth="y", pred="p", score="s", positive="yes").audit(by="g")
    assert found.select("g", "finding", "count").rows() == [
        ("North ", "segment_spelling", 2),
        ("North ", "one_class", 2),
        ("North ", "constant_score", 2),
        ("north", "pred_contradicts_score", 1),
        (None, "label_spelling", 1),
        (None, "missing_truth", 1),
        (None, "one_class", 1),
    ]


def test_class_scores(run):
    data = {
        "y": ["a", "b", "a", "c", "b"],
        "p": ["a", "a", "a", "b", "b"],
        "a": [0.8, 0.3, 0.9, 0.1, -0.5],
        "b": [0.2, 0.7, 0.4, 0.9, 1.5],
    }
    found = run.multiclass(data, truth="y", pred="p", scores={"a": "a", "b": "b"}).audit()
    assert counts(found) == {
        "unknown_label": 1,
        "score_out_of_range": 1,
        "scores_not_summing": 1,
        "pred_contradicts_score": 1,
    }


@pytest.mark.parametrize("by", [None, "g"])
def test_an_empty_table_is_a_finding(run, by):
    empty = pl.DataFrame(schema={"y": pl.Int64, "s": pl.Float64, "g": pl.String})
    assert run.binary(empty, truth="y", score="s").audit(by=by)["finding"].to_list() == ["no_rows"]


def test_columns_that_are_all_missing(run):
    nothing = pl.DataFrame(schema={"y": pl.Int64, "s": pl.Float64, "g": pl.String}).clear(2)
    found = run.binary(nothing, truth="y", score="s").audit(by="g")
    assert counts(found) == {"missing_truth": 2, "missing_score": 2}


def test_clean_tables_have_no_findings(engine):
    assert audit(pcf.binary, noisy(), engine, score="s").is_empty()
    assert audit(pcf.binary, noisy(gap=0), engine, score="s").is_empty()


def test_examples_show_the_values(engine):
    data = {
        "id": ["a", "a", "b", "c", "d", "e"],
        "y": ["cat", "cat", "Cat ", "dog", "dog", None],
        "p": ["cat", "dgo", "cat", "dog", "dog", "cat"],
        "w": [1, 1, -3, inf, 1, 1],
    }
    found = audit(pcf.multiclass, data, engine, "id", pred="p", weight="w")
    assert examples(found) == {
        "label_spelling": "'Cat ', 'cat'",
        "bad_weight": "-3.0, inf",
        "duplicate_id": "'a'",
        "missing_truth": "",
        "label_never_true": "'dgo'",
    }
    assert "Label coverage is 83.3%" in found.filter(finding="missing_truth")["message"].item()


@pytest.mark.parametrize(
    ("labels", "options", "strangers", "shown"),
    [
        ([0, 0, 1, -1], {}, 1, "-1"),
        ([-1, -1, 1, 0], {}, 1, "0"),
        ([1, 2, 2, 1], {}, 2, "2"),
        ([0.0, 1.0, 0.5, 1.0], {}, 1, "0.5"),
        (["a", "b", "b", "c"], {"positive": "a"}, 1, "'c'"),
        (["a", "b", "b", "a"], {}, 4, "'a', 'b'"),
    ],
)
def test_unknown_binary_labels(engine, labels, options, strangers, shown):
    found = audit(pcf.binary, {"y": labels, "p": labels}, engine, pred="p", **options)
    assert (counts(found)["unknown_label"], examples(found)["unknown_label"]) == (strangers, shown)


def test_a_misspelt_positive_is_found_even_if_it_is_the_only_spelling(engine):
    data = {"y": ["Yes", "Yes", "no"], "s": [0.9, 0.8, 0.1]}
    found = audit(pcf.binary, data, engine, score="s", positive="yes")
    assert counts(found)["unknown_label"] == 2


def test_classes_that_are_named_apart_are_no_misspelling(engine):
    data = {"y": ["a", "A", "a"], "p": ["a", "A", "A"]}
    assert audit(pcf.multiclass, data, engine, pred="p", labels=["a", "A"]).is_empty()


@pytest.mark.parametrize("higher_is", ["positive", "negative"])
def test_contradictions_are_the_fewest_changes_that_let_one_threshold_fit(engine, higher_is):
    data = noisy(200)
    rising = data["s"].round(2)
    flagged = rising >= 0.3
    options = {"pred": "p", "score": "s", "higher_is": higher_is}
    data["s"] = rising if higher_is == "positive" else -rising
    assert audit(pcf.binary, data | {"p": flagged}, engine, **options).is_empty()
    flagged[:15] ^= True
    fewest = min(((rising >= t) != flagged).sum() for t in [*rising, inf])
    found = audit(pcf.binary, data | {"p": flagged}, engine, **options)
    assert counts(found) == {"pred_contradicts_score": fewest}


def test_inverted_and_leaked_models(engine):
    def found(data, **options):
        return list(counts(audit(pcf.binary, data, engine, **options)))

    inverted, good = noisy(gap=-1), noisy()
    assert found(inverted, score="s") == ["inverted"]
    assert found(inverted, score="s", higher_is="negative") == []
    assert found(good, score="s", higher_is="negative") == ["inverted"]
    assert found(inverted | {"p": inverted["s"] > 0.5}, pred="p") == ["inverted"]
    assert found(good | {"s": good["y"] * 0.1 + good["s"] * 0.01}, score="s", threshold=0.05) == [
        "too_perfect"
    ]
    assert found(good | {"p": good["y"]}, pred="p") == ["too_perfect"]
    assert found({"y": [0, 1, 0, 1], "s": [0.1, 0.9, 0.2, 0.8]}, score="s") == []
    assert found(good | {"s": np.full(400, 0.3)}, score="s") == ["constant_score"]


def test_inverted_and_leaked_class_scores(engine):
    y = np.arange(300) % 3
    scores = {label: f"s{label}" for label in range(3)}
    for own, expected in [(0.8, "too_perfect"), (0.1, "inverted")]:
        data = {"y": y} | {f"s{k}": np.where(y == k, own, (1 - own) / 2) for k in range(3)}
        assert list(counts(audit(pcf.multiclass, data, engine, scores=scores))) == [expected]


def test_points_with_their_own_threshold_are_not_out_of_range(engine):
    data = {"y": [0, 1, 0, 1], "s": [400, 700, 650, 500]}
    assert audit(pcf.binary, data, engine, score="s", threshold=600).is_empty()
    assert counts(audit(pcf.binary, data, engine, score="s")) == {"score_out_of_range": 4}


def test_counts_stand_for_rows(run):
    data = {"y": [None, 1, 0, 1], "p": [1, 1, 0, 0], "c": [5.0, 2.0, 2.0, 1.5]}
    found = run.binary(data, truth="y", pred="p", count="c").audit()
    assert found.select("finding", "count", "share").rows() == [
        ("bad_count", 1, 0.1),
        ("missing_truth", 5, 0.5),
    ]


def test_an_id_of_several_columns(engine):
    data = {"a": [1, 1, 1, 2], "b": ["x", "y", "y", "y"], "y": [0, 1, 0, 1], "p": [0, 1, 1, 1]}
    assert counts(audit(pcf.binary, data, engine, ["a", "b"], pred="p")) == {"duplicate_id": 2}


def test_ids_of_bytes(engine):
    data = {"id": [b"\xff", b"\xff", b"a"], "y": [0, 1, 1], "p": [0, 1, 0]}
    assert counts(audit(pcf.binary, data, engine, "id", pred="p")) == {"duplicate_id": 2}


def test_lists_of_labels(engine):
    data = {"y": [["a", "b"], ["A", "b"], None, []], "p": [["a"], ["A", "z"], ["a"], []]}
    assert counts(audit(pcf.multilabel, data, engine, pred="p")) == {
        "label_spelling": 1,
        "missing_truth": 1,
        "label_never_true": 1,
    }


def test_needs_no_truth(engine):
    evaluation = pcf.binary({"s": np.array([0.1, nan, 0.4])}, truth=None, score="s", engine=engine)
    assert counts(evaluation.audit().lazy().collect()) == {"nan_score": 1}


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["x", "X"]), pl.Boolean])
def test_types_of_segments(engine, dtype):
    g = pl.Series([True, True, False] if dtype == pl.Boolean else ["x", "x", "X"], dtype=dtype)
    found = audit(
        pcf.binary,
        {"g": g, "y": [True, False, None], "s": [0.2, 0.1, 0.3]},
        engine,
        by="g",
        score="s",
    )
    assert found.filter(finding="missing_truth")["g"].to_list() == [g[2]]
    assert ("segment_spelling" in counts(found)) == (dtype != pl.Boolean)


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
    found = findings_of(pcf.binary, cells, engine, score="p", threshold=0.15)
    assert found == {"too_perfect", "nan_score"}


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
        found = audit(
            pcf.binary, {"y": truth, "s": [*scores, nan, nan]}, engine, score="s", threshold=0.18
        )
        assert counts(found) == {"nan_score": 2, wanted: 62}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"score": "s"}, True), ({"score": "s", "threshold": 0.5}, False), ({"pred": "p"}, False)],
)
def test_one_prediction_for_all_is_found_with_its_cause(engine, options, cause):
    data = noisy()
    found = audit(pcf.binary, data | {"s": data["s"] / 10, "p": 0 * data["y"]}, engine, **options)
    assert counts(found) == {"constant_prediction": 400}
    assert ("The default threshold, 0.5, is the cause" in found["message"].item()) == cause


def test_one_class_for_all(run):
    data = {"y": ["a", "b"] * 15, "p": ["a"] * 30}
    assert counts(run.multiclass(data, truth="y", pred="p").audit()) == {"constant_prediction": 30}


def test_logits_are_audited_as_logits(run):
    data = {"y": [*"abab"], "a": [3.0, -2.0, inf, nan], "b": [-1.0, 4.0, 0.0, 1.0]}
    found = run.multiclass(data, truth="y", scores=SCORES, score_is="logit").audit()
    assert counts(found) == {"nan_score": 1, "infinite_score": 1}
    data = {"y": [0, 1], "s": [-3.0, 2.0]}
    assert run.binary(data, truth="y", score="s", score_is="logit").audit().is_empty()


def test_a_confidence_is_audited_as_it_is_given(engine):
    data = {"y": [1, 0, 1, 0, 1], "p": [1, 0, 1, 0, None], "s": [0.9, 0.95, 0.6, 0.7, 0.8]}
    options = {"pred": "p", "score": "s", "score_is": "confidence"}
    assert counts(audit(pcf.binary, data, engine, **options)) == {"missing_pred": 1}
    data["s"][1] = 1.5
    assert examples(audit(pcf.binary, data, engine, **options))["score_out_of_range"] == "1.5"


@pytest.mark.parametrize(("flips", "severity"), [(False, "warning"), (True, "error")])
def test_a_cut_off_for_one_class_is_no_error_but_the_opposite_class_is(run, flips, severity):
    b = np.linspace(0.01, 0.45, 40)
    data = {"y": [*"ab"] * 20, "p": np.where((b >= 0.05) != flips, "b", "a"), "a": 1 - b, "b": b}
    if flips:
        data |= {"a": 1 - 2 * b, "b": 2 * b, "p": np.where(b >= 0.25, "a", "b")}
    found = run.multiclass(data, truth="y", pred="p", scores=SCORES).audit()
    assert found.select("finding", "severity").rows() == [("pred_contradicts_score", severity)]


def test_the_same_letters_composed_or_not(engine):
    names = ["Z\u00fcrich", "Z\u00fcrich", "Zu\u0308rich"]
    found = audit(pcf.multiclass, {"y": names, "p": names, "g": names}, engine, by="g", pred="p")
    assert {"label_spelling", "segment_spelling"} <= set(found.filter(g=names[2])["finding"])
