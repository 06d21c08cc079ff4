import pytest

import polconf as pcf


@pytest.fixture
def evaluation(adult):
    return pcf.binary(adult, truth="income", score="score")


def assert_same(rows, query):
    assert rows == [pytest.approx(row) for row in query.collect().to_dicts()]
    assert rows


def test_ci_and_its_options(polconf, scored, evaluation):
    options = ["--metrics", "recall,f1", "--ci", 0.9, "--resamples", 200, "--seed", 7]
    same = {"ci": 0.9, "resamples": 200, "seed": 7}
    rows = polconf.rows("metrics", *scored, "--by", "sex", *options)
    assert_same(rows, evaluation.metrics("recall,f1", by="sex", **same))
    rows = polconf.rows("per-class", *scored, *options, "--ci-method", "bootstrap")
    assert_same(rows, evaluation.per_class("recall,f1", ci_method="bootstrap", **same))


def test_clusters(polconf, scored, adult):
    clustered = pcf.binary(adult, truth="income", score="score", cluster="age")
    rows = polconf.rows("metrics", *scored, "--cluster", "age", "--ci", 0.9)
    assert_same(rows, clustered.metrics(ci=0.9))


def test_several_other_models(polconf, scored, evaluation):
    others = ["--other-score", "score_logistic", "--other-score", "score"]
    rows = polconf.rows("compare", *scored, *others, "--other-threshold", 0.4)
    assert_same(rows, evaluation.compare(score=["score_logistic", "score"], threshold=0.4))


def test_disparity(polconf, scored, evaluation):
    rows = polconf.rows("disparity", *scored, "--by", "sex,age", "--reference", "Male,40")
    assert_same(rows, evaluation.disparity(by=["sex", "age"], reference=("Male", 40)))
    rows = polconf.rows("disparity", *scored, "--by", "age:25:60", "--reference", "[25, 60)")
    assert_same(rows, evaluation.disparity(by=pcf.bins("age", [25, 60]), reference="[25, 60)"))
    options = ["--by", "race", "--within", "sex", "--against", "rest", "--min-n", 200]
    query = evaluation.disparity(by="race", within="sex", against="rest", min_n=200)
    assert_same(polconf.rows("disparity", *scored, *options), query)


def test_fairness_is_one_row_in_a_file_and_a_row_for_each_measure_on_screen(
    polconf, scored, evaluation, monkeypatch
):
    assert_same(polconf.rows("fairness", *scored, "--by", "sex"), evaluation.fairness(by="sex"))
    monkeypatch.setenv("COLUMNS", "200")
    lines = polconf.text("fairness", *scored, "--by", "sex").splitlines()
    (line,) = (line for line in lines if "demographic_parity_ratio" in line)
    assert line.split()[1:] == ["0.320", "0.299", "0.341", "Male", "Female", "0"]


def test_fairness_of_several_classes(polconf, saved):
    table = saved({"y": [*"abcabc"], "p": [*"abcaab"], "g": [*"xxxyyy"]})
    text = polconf.text("fairness", *table, "--multiclass", "--by", "g")
    labels = [line.split()[0] for line in text.splitlines() if "demographic_parity_d" in line]
    assert labels[:3] == ["a", "b", "c"]


def test_compare(polconf, scored, evaluation):
    rows = polconf.rows("compare", *scored, "--other-score", "score_logistic", "--by", "sex")
    assert_same(rows, evaluation.compare(score="score_logistic", by="sex"))


def test_compare_takes_scores_by_class(polconf, saved):
    table = saved({"y": [0, 1, 1], "p": [0, 1, 1], "a": [0.9, 0.8, 0.1], "b": [0.1, 0.2, 0.9]})
    (row,) = polconf.rows("compare", *table, "--multiclass", "--other-scores", "0=a,1=b")
    assert row["difference"] == pytest.approx(1 / 3)


def test_slices(polconf, scored, evaluation):
    rows = polconf.rows("slices", *scored, "--features", "sex,age", "--metric", "fnr", "-k", 3)
    assert_same(rows, evaluation.slices(["sex", "age"], "fnr", k=3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fairness"], "by"),
        (["compare"], "--other-score"),
        (["metrics", "--ci", 95], "such as 0.95"),
        (["disparity", "--by", "sex", "--reference", "male"], "'Female', 'Male'"),
        (["disparity", "--by", "sex,race", "--reference", "Male"], "one value for each"),
    ],
)
def test_mistakes(polconf, scored, arguments, message):
    assert message in polconf.mistake(*arguments, *scored)
