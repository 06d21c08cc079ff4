"""No gate passes a broken model on the rows that happen to remain."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import polconf as pcf
from tests.quality.test_gates import cells, statuses

PRED = {"truth": "y", "pred": "p"}
SCORE = {"truth": "y", "score": "s"}


def table(columns, *groups):
    """Each group is a number of rows and then their values."""
    rows = [values for times, *values in groups for _ in range(times)]
    return pl.DataFrame(rows, columns.split(), orient="row", infer_schema_length=None)


def judged(verdict):
    return verdict.table.select("value", "status").rows()


def notes(verdict):
    return verdict.table["note"].to_list()


def test_labels_only_for_the_selected(run):
    data = table("g y p", (80, "a", 1, 1), (20, "a", None, 0), (40, "b", 1, 1), (60, "b", None, 0))
    verdict = run.binary(data, **PRED).evaluation.check("selection_rate_ratio >= 0.8", by="g")
    assert judged(verdict) == [(1.0, "pass"), (0.5, "fail")]


def test_abstaining_does_not_pay(run):
    data = table("y p", (25, 1, 1), (25, 0, 0), (25, 1, None), (25, 0, None))
    verdict = run.binary(data, **PRED).evaluation.check("accuracy >= 0.9")
    assert judged(verdict) == [(1.0, "insufficient")]
    assert notes(verdict) == ["50 of 100 rows have no prediction, past max_missing=0.01"]
    assert repr(verdict).endswith("50 rows used, 50 left out: 50 with no prediction.")
    strict = run.binary(data, **PRED, missing_pred="wrong").evaluation
    assert judged(strict.check("accuracy >= 0.9")) == [(0.5, "fail")]


def test_a_column_that_most_files_lack(run):
    data = table("y s", (20, 1, 0.9), (20, 0, 0.1), (4_000, 1, None))
    verdict = run.binary(data, **SCORE).evaluation.check("accuracy >= 0.9")
    assert notes(verdict) == ["4,000 of 4,040 rows have no score, past max_missing=0.01"]


def test_drift_sees_nulls(run):
    before = cells(250, 250, 250, 250)
    now = before.with_columns(s=pl.when(pl.row_index() % 10 == 0).then("s"))
    verdict = run.binary(now, **SCORE).evaluation.check("score_psi <= 0.1", baseline=before)
    assert verdict.status == "insufficient"


@pytest.mark.parametrize("windowed", [False, True])
def test_a_segment_that_vanishes_is_insufficient_under_every_rule(run, windowed):
    day = date(2026, 3, 2)
    en, fr, sw = (cells(45, 5, 5, 45, g=name, t=day) for name in ("en", "fr", "sw"))
    rules = ["recall_drop <= 0.02", "recall > 0", "n > 0", "nan_score == 0", "recall_gap < 1"]
    verdict = run.binary(pl.concat([en, fr]), **SCORE).evaluation.check(
        [*rules, "equal_opportunity_ratio > 0"],
        by=["g", pcf.window("t", "1w")] if windowed else "g",
        baseline=pl.concat([en, fr, sw]),
    )
    assert statuses(verdict) == ["pass", "pass", "insufficient"] * 5 + ["insufficient"]
    assert verdict.table.row(2)[0] == "sw"
    assert "the baseline has this segment" in notes(verdict)[2]


@pytest.mark.parametrize("dtype", [pl.Enum(["1"]), pl.Int64])
def test_a_segment_vanishes_though_the_column_could_not_hold_it(dtype):
    now = cells(45, 5, 5, 45, g="1")
    before = pl.concat([now, cells(45, 5, 5, 45, g="sw")])
    evaluation = pcf.binary(now.cast({"g": dtype}), **SCORE)
    verdict = evaluation.check(["recall > 0", "recall_drop < 1"], by="g", baseline=before)
    assert verdict.table.select("g", "status").rows() == [("1", "pass"), ("sw", "insufficient")] * 2


def test_a_reference_that_vanishes():
    now = pl.concat([cells(45, 5, 5, 45, g=name) for name in "ab"])
    before = pl.concat([now, cells(45, 5, 5, 45, g="c")])
    verdict = pcf.binary(now, **SCORE).check(
        "recall_ratio > 0.8", by="g", baseline=before, reference="c"
    )
    assert statuses(verdict) == ["insufficient"] * 3


def test_a_job_that_died_halfway(run):
    if not run.raises:
        pytest.skip("This runner holds one table.")
    labels = pl.DataFrame({"id": range(100), "y": [0, 1] * 50})
    data = pl.DataFrame(
        {"id": range(50), "p": [0, 1, 1, 1, 0] * 10, "g": ["a", "a", "b", "b", "b"] * 10}
    )
    found = run.binary(data, **PRED, truth_from=run.store(labels), id="id")
    assert found.audit(by="g").select("g", "finding", "severity", "count", "share").rows() == [
        (None, "unmatched_label", "warning", 50, 0.5)
    ]
    verdict = found.evaluation.check(["prediction_coverage >= 0.99", "n_rows >= 20"], by="g")
    assert judged(verdict) == [(0.5, "fail"), (20, "pass"), (30, "pass")]


def test_the_positive_is_the_bad_outcome(run):
    data = table("g p", (650, "a", 1), (350, "a", 0), (800, "b", 1), (200, "b", 0))
    evaluation = run.binary(data, truth=None, pred="p", favourable="negative").evaluation
    verdict = evaluation.check("favourable_rate_ratio >= 0.8", by="g")
    assert judged(verdict) == [(1.0, "pass"), (pytest.approx(20 / 35), "fail")]


def test_nobody_is_flagged(run):
    data = table("g y s", *((50, g, y, 0.1 + y / 10) for g in "ab" for y in (0, 1)))
    rules = ["demographic_parity_difference <= 0.02", "fpr_gap <= 0.1", "roc_auc_gap <= 0.1"]
    verdict = run.binary(data, **SCORE).evaluation.check(rules, by="g")
    assert statuses(verdict) == ["insufficient"] * 3 + ["pass"] * 2
    assert notes(verdict)[0] == "0 rows in all are predicted positive, 30 needed"


def test_a_rise_in_a_rate_where_lower_is_better(run):
    evaluation, before = run.binary(cells(50, 50, 0, 0), **SCORE).evaluation, cells(50, 0, 0, 50)
    with pytest.raises(pcf.UsageError, match="fpr_rise"):
        evaluation.check("fpr_drop <= 0.02", baseline=before)
    assert judged(evaluation.check("fpr_rise <= 0.02", baseline=before)) == [(1.0, "fail")]


def test_a_score_that_ranks_backwards(run):
    evaluation = run.binary(
        cells(5, 45, 45, 5).with_columns(pl.col("s").round()), **SCORE
    ).evaluation
    rules = ["ks >= 0.3", "ks_drop <= 0.1", "ks <= 0.9"]
    verdict = evaluation.check(
        rules, baseline=cells(45, 5, 5, 45).with_columns(pl.col("s").round())
    )
    assert statuses(verdict) == ["fail", "fail", "pass"]
    assert notes(verdict)[0] == "the score ranks negatives above positives"


@pytest.mark.parametrize(("sign", "severity"), [(1, "warning"), (-1, "error")])
def test_cut_offs_by_product(run, sign, severity):
    s, cut = np.linspace(0.001, 0.06, 120), np.tile([0.02, 0.04], 60)
    found = run.binary({"s": s, "p": sign * s >= sign * cut}, truth=None, pred="p", score="s")
    assert found.audit().select("finding", "severity").rows() == [
        ("pred_contradicts_score", severity)
    ]
    assert found.evaluation.check("audit_errors == 0").passed == (severity == "warning")


def test_one_row_in_a_hundred_may_be_lacking():
    for lacking, status in [(1, "pass"), (2, "insufficient")]:
        data = table("y p", (50, 1, 1), (50 - lacking, 0, 0), (lacking, 0, None))
        assert pcf.binary(data, **PRED).check("accuracy >= 0.9").status == status


def test_the_share_among_labelled_rows_counts_too(engine):
    data = table("y p", (10_000, None, 0), (40, 1, 1), (40, 0, 0), (20, 0, None))
    verdict = pcf.binary(data, **PRED, engine=engine).check(["recall > 0", "selection_rate < 1"])
    assert notes(verdict) == [
        "20 of 100 labelled rows have no prediction, past max_missing=0.01",
        None,
    ]


def test_a_rule_needs_only_its_own_columns_and_the_weight():
    data = cells(45, 5, 5, 45).with_columns(
        p=pl.col("s").round().cast(int), gap=pl.when(pl.row_index() % 2 == 0).then("s")
    )
    rules = ["recall > 0", "roc_auc > 0", "prevalence > 0"]
    assert statuses(pcf.binary(data, **PRED, score="gap").check(rules)) == [
        "pass",
        "insufficient",
        "pass",
    ]
    assert (
        statuses(pcf.binary(data, **PRED, score="s", weight="gap").check(rules))
        == ["insufficient"] * 3
    )


def test_the_baseline_and_the_reference_are_guarded_too():
    whole, holed = cells(90, 10, 10, 90, g="a"), cells(100, 0, 0, 100, g="b")
    holed = holed.with_columns(s=pl.when(pl.row_index() % 10 > 0).then("s"))
    verdict = pcf.binary(whole, **SCORE).check(
        ["recall_drop <= 0.5", "score_ks <= 0.9"], baseline=holed
    )
    assert all(note.startswith("in the baseline, 20 of 200 rows") for note in notes(verdict))
    both = pcf.binary(pl.concat([whole, holed]), **SCORE)
    for against, other in [("best", "the reference segment"), ("rest", "the other segments")]:
        verdict = both.check("recall_ratio >= 0.8", by="g", against=against)
        assert notes(verdict)[0].startswith(f"in {other}, 20 of 200 rows")
    assert (
        "in one segment, 20 of 200" in notes(both.check("equalized_odds_difference < 1", by="g"))[0]
    )


RARE = table("y s", (45, 1, 0.9), (5, 1, 0.2), (50, 1, None), (9_900, 0, 0.1))


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        # With the 50 unanswered positives, recall lies from 0.45 to 0.95 and the AUC from 0.5 to 1.
        ("recall >= 0.45", "pass"),
        ("recall >= 0.46", "insufficient"),
        ("recall >= 0.95", "insufficient"),
        ("recall >= 0.96", "fail"),
        ("recall_low >= 0.7", "insufficient"),
        ("roc_auc >= 0.5", "pass"),
        ("roc_auc >= 0.51", "insufficient"),
        ("fpr <= 0", "pass"),
        ("accuracy >= 0.99", "pass"),
        ("recall_drop <= 0.1", "insufficient"),
        ("recall_drop <= 0.6", "pass"),
    ],
)
def test_rare_positives_that_could_overturn_the_rule(engine, rule, status):
    verdict = pcf.binary(RARE, **SCORE, engine=engine).check(rule, baseline=RARE.drop_nulls())
    assert verdict.status == status
    if status == "insufficient":
        assert notes(verdict) == [
            "50 of 100 positive rows have no score, which could overturn the rule"
        ]


def test_rare_positives_that_could_overturn_a_gap():
    data = pl.concat(
        [RARE.with_columns(g=pl.lit("a")), RARE.drop_nulls().with_columns(g=pl.lit("b"))]
    )
    evaluation = pcf.binary(data, **SCORE)
    for subject in ("recall_gap <=", "equal_opportunity_difference <="):
        found = [
            evaluation.check(f"{subject} {b}", by="g", reference="b").status for b in (0.44, 0.51)
        ]
        assert found == ["insufficient", "pass"]
    for subject in ("recall_ratio >=", "equal_opportunity_ratio >="):
        found = [
            evaluation.check(f"{subject} {b}", by="g", reference="b").status for b in (0.51, 0.47)
        ]
        assert found == ["insufficient", "pass"]


def test_a_few_lacking_rows_that_carry_the_weight():
    data = table("y p w", (500, 1, 1, 1.0), (500, 0, 0, 1.0), (1, 1, None, 1_000.0))
    assert pcf.binary(data, **PRED, weight="w").check("recall >= 0.9").status == "insufficient"


def test_a_class_with_no_answers_does_not_vanish(run):
    data = table("y p", (3_000, "a", "a"), (3_000, "b", "b"), (40, "c", None))
    evaluation = run.multiclass(data, **PRED).evaluation
    verdict = evaluation.check("recall >= 0.9", per_class=True)
    assert verdict.table.select("label", "status", "note").rows()[1:] == [
        ("b", "pass", None),
        ("c", "insufficient", "40 of 40 rows of the class have no prediction"),
    ]
    verdict = evaluation.check(["recall >= 0.9", "recall >= 0.6", "accuracy >= 0.9"])
    assert statuses(verdict) == ["insufficient", "pass", "pass"]


def test_a_label_with_no_answers_does_not_vanish(engine):
    data = table("y p", (5_000, ["a"], ["a"]), (40, ["a", "c"], None))
    assert (
        pcf.multilabel(data, **PRED, engine=engine).check("recall > 0.9").status == "insufficient"
    )


def test_mistakes_excuse_only_the_rates_that_they_make_worse(engine):
    data = table("y s", (90, 1, 0.9), (90, 0, 0.1), (10, 1, None), (10, 0, None))
    evaluation = pcf.binary(data, **SCORE, missing_pred="wrong", engine=engine)
    rules = ["recall > 0.8", "fpr < 0.2", "roc_auc > 0.5", "selection_rate > 0", "pred_psi < 1"]
    assert (
        statuses(evaluation.check(rules, baseline=data.drop_nulls()))
        == ["pass"] * 2 + ["insufficient"] * 3
    )
    data = table("y p", (90, "a", "a"), (90, "b", "b"), (20, "a", None))
    evaluation = pcf.multiclass(data, **PRED, missing_pred="wrong", engine=engine)
    rules = ["recall > 0.8", "accuracy > 0.8", "precision > 0.8", "fpr < 0.2"]
    assert statuses(evaluation.check(rules)) == ["pass"] * 2 + ["insufficient"] * 2


def test_no_rule_depends_on_the_others(engine):
    data = table("y p s", (60, 1, 1, 0.9), (50, 0, 0, 0.2), (9, None, 1, 0.8), (7, 0, 1, None))
    binary = [
        "n >= 1",
        "n_missing <= 99",
        "n_rows > 0",
        "recall > 0",
        "roc_auc > 0",
        "selection_rate > 0",
    ]
    classes = table("y p", (60, "a", "a"), (50, "b", "b"), (9, None, "z"))
    for evaluation, rules, options in [
        (pcf.binary(data, **PRED, score="s", engine=engine), [*binary, "label_coverage > 0"], {}),
        (
            pcf.multiclass(classes, **PRED, engine=engine),
            ["recall > 0", "selection_rate > 0"],
            {"per_class": True},
        ),
    ]:
        alone = [row for rule in rules for row in evaluation.check(rule, **options).table.rows()]
        assert evaluation.check(rules, **options).table.rows() == alone
    sizes = pcf.binary(data, **PRED, score="s", engine=engine).check(binary[:3])
    assert sizes.table["value"].to_list() == [110, 16, 126]


RULES = [
    *("accuracy >= 0.8", "recall >= 0.8", "precision >= 0.8", "fpr <= 0.2", "roc_auc >= 0.9"),
    *("brier <= 0.15", "fp <= 20", "ks >= 0.6", "recall_low >= 0.75", "recall_drop <= 0.05"),
    *("fpr_rise <= 0.05", "score_psi <= 0.1", "pred_ks <= 0.05", "accuracy_gap <= 0.05"),
    *("selection_rate_ratio >= 0.9", "equalized_odds_difference <= 0.1", "audit_errors == 0"),
]


def sample(seed, skills):
    random = np.random.default_rng(seed)
    y, g = random.integers(0, 2, 1_500), np.arange(1_500) % 3
    logit = (
        np.array(skills)[g] * (y - 0.5) + random.normal(size=1_500) - (g == 0) * (3 - skills[0]) / 3
    )
    return pl.DataFrame({"y": y, "g": g, "s": 1 / (1 + np.exp(-logit)), "p": logit >= 0}).cast(
        {"p": int}
    )


@settings(max_examples=60)
@given(
    st.sampled_from(RULES),
    st.integers(0, 99),
    st.sampled_from([-1.0, 0.5]),
    st.sampled_from([0.011, 0.1, 0.5, 1.0, None]),
    st.booleans(),
    st.booleans(),
)
def test_no_gate_is_passed_by_losing_rows(rule, seed, skill, share, worst_first, with_pred):
    data, before = sample(seed, [skill, 3.0, 3.0]), sample(100, [3.0] * 3)

    def verdict(rows):
        evaluation = pcf.binary(rows, **SCORE, pred="p" if with_pred else None)
        return evaluation.check(rule, by="g", baseline=before)

    assume(verdict(data).status == "fail")
    if share is None:
        assert not verdict(data.filter(pl.col("g") != 0))
        return
    order = -(pl.col("s") - pl.col("y")).abs() if worst_first else pl.row_index().shuffle(seed)
    lost = (pl.col("g") == 0) & (order.rank("ordinal").over("g") <= np.ceil(500 * share))
    assert not verdict(data.with_columns(pl.when(~lost).then(pl.col("s", "p"))))
