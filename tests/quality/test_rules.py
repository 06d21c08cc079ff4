"""Rules and rule files are data: any text is either understood or refused."""

import inspect
from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polconf as pcf
from polconf.analyses.gates.rule_files import Gate, read_gate
from polconf.metrics.rules import parse_rule
from polconf.tasks.segments import Bins
from polconf.tasks.windows import Window

PIECES = st.sampled_from(
    [
        *[
            "recall",
            "fbeta",
            "roc_auc",
            "n",
            "tp",
            "_low",
            "_ratio",
            "_drop",
            "_share",
            "kappa",
            "ece",
            "nan",
            "inf",
            "__import__",
        ],
        *["(", ")", ">=", "<", "==", "!=", "0.5", "-1", "1e999", ".", ",", ";", "'", "_", "%", "٣"],
        " ",
        "\n",
        "\0",
    ]
)
EVALUATION = pcf.binary({"y": [0, 1], "s": [0.2, 0.7], "g": [1, 2]}, truth="y", score="s")


@settings(max_examples=600)
@given(
    st.text()
    | st.lists(PIECES, max_size=8).map("".join)
    | st.lists(PIECES, max_size=5).map(lambda p: "".join(p) + "> 0")
)
def test_any_text_is_judged_or_refused(text):
    with suppress(pcf.UsageError):
        assert (
            EVALUATION.check([text], by="g", baseline=EVALUATION).table["rule"][0] == text.strip()
        )


@given(
    st.sampled_from([">=", "<=", ">", "<", "==", "!="]),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_the_bound_is_read_exactly(comparison, bound):
    rule = parse_rule(f" fbeta(0.5)_low{comparison} {bound!r} ")
    assert (rule.subject, rule.comparison, rule.bound) == ("fbeta(0.5)_low", comparison, bound)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd() > 0",
        "recall > 0 or 1",
        "0 < recall < 1",
        "recall > nan",
        "a" * 10**6,
        None,
    ],
    ids=range(6),
)
def test_what_is_no_rule(text):
    with pytest.raises(pcf.UsageError, match="rule"):
        EVALUATION.check([text])


def test_a_rule_file(tmp_path):
    (path := tmp_path / "gate.toml").write_text(
        'version = 1\nrules = ["n > 1"]\nmin_n = 5\nci = 0.9\n'
        'by = ["g", {column = "t", every = "1w"}, {column = "age", edges = [25]}]\n',
        encoding="utf-8-sig",
    )
    gate = read_gate([str(path), "fpr < 1"], {"min_n": 7, "ci": None})
    assert [rule.text for rule in gate.rules] == ["n > 1", "fpr < 1"]
    assert (gate.min_n, gate.ci, gate.by) == (7, 0.9, ["g", Window("t", "1w"), Bins("age", (25,))])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('rules = ["n > 1"]', "no version"),
        ('version = 2\nrules = ["n > 1"]', "version 2"),
        ('version = 1\nrules = ["n > 1"]\nmin_m = 3', "'min_m'. Did you mean 'min_n'"),
        (
            'version = 1\nrules = ["n > 1"]\nby = {column = "t", evry = "1w"}',
            "Did you mean 'every'",
        ),
        ('version = 1\nrules = ["n > 1"]\nby = {column = "t"}', "write `by` like"),
        ('version = 1\nrules = ["n > 1"]\nby = 3', "by its name"),
        ('version = 1\nrules = ["n > 1"]\nmin_n = "3"', "min_n"),
        ('version = 1\nrules = ["recall_low > 0"]\nci = "high"', "ci"),
        ('version = 1\nrules = "n > 1"', "list of rules"),
        ("version = 1\nrules = []", "no rules"),
        ("version = ", "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=range(13),
)
def test_mistakes_in_a_rule_file(tmp_path, content, message):
    (path := tmp_path / "gate.toml").write_text(content)
    with pytest.raises(pcf.UsageError, match=message):
        EVALUATION.check(path)


def test_check_takes_every_key_of_a_rule_file():
    keywords = set(inspect.signature(EVALUATION.check).parameters)
    assert keywords == {"baseline", *(field.name for field in fields(Gate))}


@pytest.mark.parametrize(
    "name",
    [
        *("recall_low", "fpr_rise", "f1_ratio_high", "n_rows", "prediction_coverage"),
        *("constant_prediction", "unmatched_label_share", "equal_opportunity", "score_psi"),
    ],
)
def test_a_rate_cannot_take_a_name_that_a_rule_means(name):
    with pytest.raises(pcf.UsageError, match="Rename it"):
        pcf.rate(name, "tp / (tp + fn)")


def test_a_rate_cannot_give_a_second_meaning_to_an_earlier_one():
    pcf.rate("tide_rise", "tp / (tp + fn)")
    with pytest.raises(pcf.UsageError, match="Rename it"):
        pcf.rate("tide", "tp / (tp + fp)")
