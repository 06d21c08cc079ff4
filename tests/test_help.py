"""`help()` explains every public function, and a mistyped name gets the right one."""

import inspect
import re

import pytest

import polconf as pcf

EVALUATIONS = (pcf.Binary, pcf.Multiclass, pcf.Multilabel)
FUNCTIONS = {
    f"{getattr(owner, '__name__', '')}.{name}": member
    for owner in (pcf, pcf.testing, *EVALUATIONS)
    for name in dir(owner)
    if not name.startswith("_") and inspect.isfunction(member := getattr(owner, name))
}
ROWS = {"y": [0, 1], "s": [0.2, 0.7]}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_has_its_meaning_and_there_is_an_example(name):
    text, signature = inspect.getdoc(FUNCTIONS[name]), inspect.signature(FUNCTIONS[name])
    assert re.findall(r"^    (\w+): \S", text, re.MULTILINE) == [
        argument for argument in signature.parameters if argument != "self"
    ]
    assert ">>> " in text


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: pcf.binary(ROWS, truth="y", scor="s"), "'score'"),
        (lambda: pcf.binary(ROWS, y_true="y", score="s"), "truth="),
        (lambda: pcf.binary(ROWS, truth="y", score="s").metrics(total=True), "'totals'"),
        (lambda: pcf.binary(ROWS, truth="y", score="s").check("n > 0", minn=1), "'min_n'"),
        (lambda: pcf.roc_auc("y", "s", weights="w"), "'weight'"),
        (lambda: pcf.window("t", "1d", timezone="UTC"), "'time_zone'"),
    ],
)
def test_a_mistyped_keyword_gets_the_nearest(call, meant):
    with pytest.raises(pcf.UsageError, match=meant):
        call()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("auroc", "roc_auc"),
        ("AUC", "roc_auc"),
        ("pr_auc", "average_precision"),
        ("top5", "top_k_accuracy(5)"),
        ("f2", "fbeta(2)"),
    ],
)
def test_another_library_s_name_for_a_metric_gets_ours(written, meant):
    ev = pcf.binary(ROWS, truth="y", score="s")
    with pytest.raises(pcf.UsageError, match=re.escape(f"Did you mean '{meant}'?")):
        ev.metrics(written)
    with pytest.raises(pcf.UsageError, match=re.escape(f"Did you mean '{meant}'?")):
        ev.check(f"{written} >= 0.5")


def test_lists_of_labels_offer_only_what_they_can_do():
    assert not {"slices", "matrix", "confusion"} & {*dir(pcf.Multilabel)}
    assert all(issubclass(kind, pcf.Evaluation) for kind in EVALUATIONS)
