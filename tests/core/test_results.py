"""A result as one number, as a flat dict, and as a classification report."""

import math
import re

import numpy as np
import pytest
from sklearn.metrics import classification_report

import polconf as pcf
from tests.core.values import near

ROWS = {
    "y": [1, 1, 0, 0],
    "p": [1, 0, 0, 0],
    "age": [20, 30, 20, 70],
    "g": ["a/b", "a b", "a b", None],
}


def test_item_gives_the_one_value():
    ev = pcf.binary(ROWS, truth="y", pred="p")
    assert ev.metrics("recall").item() == 0.5
    assert ev.metrics("dor").item() is None
    for query in (ev.metrics("recall", by="g"), ev.metrics("recall,fpr")):
        with pytest.raises(pcf.UsageError, match="needs one value"):
            query.item()


def test_to_dict_is_flat_with_names_that_a_tracker_takes():
    ev = pcf.binary(ROWS, truth="y", pred="p")
    assert ev.metrics("recall").to_dict() == {"n": 4, "n_missing": 0, "recall": 0.5}
    binned = ev.metrics("recall", by=pcf.bins("age", [25])).to_dict()
    assert (binned["recall.age_lt_25"], binned["recall.age_ge_25"]) == (1, 0)
    found = ev.metrics("recall", by="g").to_dict()
    assert len(found) == 9
    assert math.isnan(found["recall.g_None"])
    assert all(re.fullmatch(r"\w[\w.-]*", name) for name in found)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_totals_are_those_of_a_classification_report(run, task):
    y, p = np.random.default_rng(0).integers(0, 2 if task == "binary" else 3, (2, 60))
    found = getattr(run, task)({"y": y, "p": p}, truth="y", pred="p").per_class(
        "precision,recall,f1", totals=True
    )
    theirs = classification_report(y, p, output_dict=True)
    accuracy = dict.fromkeys(("precision", "recall", "f1-score"), theirs.pop("accuracy"))
    *classes, macro, weighted = theirs.values()
    expected = [*classes, accuracy | {"support": 60}, macro, weighted]
    assert found["scope"].to_list() == ["class"] * len(classes) + ["micro", "macro", "weighted"]
    assert found["label"].to_list() == [*range(len(classes)), None, None, None]
    columns = found.select("precision", "recall", "f1", "support")
    assert columns.rows() == near([tuple(row.values()) for row in expected])


def test_totals_by_segment_are_the_metrics_averages(engine, digits):
    scores = {digit: f"score_{digit}" for digit in range(10)}
    ev, by = (
        pcf.multiclass(digits, truth="digit", scores=scores, engine=engine),
        pcf.bins("score_0", [1e-5]),
    )
    names = ["accuracy", "precision", "roc_auc"]
    found = ev.per_class(names, by=by, totals=True, ci=0.95).collect()
    for average in ("macro", "weighted"):
        expected = ev.metrics(names, by=by, average=average).collect().select(names)
        assert found.filter(scope=average).select(names).rows() == near(expected.rows())
