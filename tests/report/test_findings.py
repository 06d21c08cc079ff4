"""What a report says that it found, and that its sections agree with that."""

from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest

import polconf as pcf
from polconf.charts import text
from polconf.charts.figure import Figure
from polconf.cli.running import run as command
from polconf.report.evidence import beyond_chance
from tests.report.conftest import Page, counted, scored


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Drawing is most of a small report's time. A chart's notes stay on the page."""
    monkeypatch.setattr(Figure, "svg", lambda figure: "")


def recalls(**found):
    return pcf.binary(**counted(**{g: (hits, 0, n - hits, 0) for g, (hits, n) in found.items()}))


def test_only_what_is_worse_beyond_chance_is_listed_and_marked(report):
    evaluation = recalls(
        fine=(9500, 10_000), weak=(300, 500), weaker=(20, 50), unlucky=(9, 12), two=(0, 2)
    )
    page = report(evaluation, by="g", metrics="recall", hide_below=0)
    assert [row[0] for row in page.rows("worst-segments")] == ["weaker", "weak"]
    assert page.marks("segments") == {("weaker", "recall"): "worse", ("weak", "recall"): "worse"}
    told = "Served worst: g “weaker”, on recall. Its recall is 0.400 (on 50 rows), against 0.930"
    assert told in page.text("findings")


def test_a_worse_segment_that_fails_the_gate_comes_first_everywhere(report):
    evaluation = pcf.binary(**counted(a=(900, 50, 100, 950), b=(70, 5, 30, 95), c=(90, 50, 10, 50)))
    page = report(evaluation, by="g", metrics="recall,fpr", rules="recall >= 0.8")
    assert "fails for g “b” (0.700). That is worse than the 0.883" in page.text("findings")
    assert "Served worst: g “b”, on recall." in page.text("findings")
    assert [row[:2] for row in page.rows("worst-segments")] == [["b", "recall"], ["c", "fpr"]]
    assert page.marks("segments") == {("b", "recall"): "fails, worse", ("c", "fpr"): "worse"}


def test_a_metric_of_the_gate_joins_the_table(report):
    page = report(recalls(a=(90, 100), b=(50, 100)), by="g", rules=["fnr <= 0.2", "n >= 101"])
    marks = page.marks("segments")
    assert marks["b", "fnr"] == "fails, worse"
    assert marks["a", "g"] == "fails n >= 101"


def test_a_rule_on_all_segments_is_not_taken_for_one_on_the_null_segment(report):
    arguments = counted(a=(90, 5, 10, 95), b=(50, 5, 50, 95))
    arguments["source"] = arguments["source"].with_columns(pl.col("g").replace("a", None))
    page = report(pcf.binary(**arguments), by="g", rules="equal_opportunity_difference<=.1")
    assert "fails for all rows (0.400)" in page.text("findings")
    assert "(null)" not in {name for name, _ in page.marks("segments")}


def test_a_gap_too_small_to_matter_is_not_listed(report):
    page = report(recalls(a=(2_680_000, 10**7), b=(2_700_000, 10**7)), by="g", metrics="recall")
    assert "No segment by g is served worse beyond chance." in page.text("worst-segments")
    assert page.marks("segments") == {}


def test_400_merchants_are_all_listed_and_only_the_weak_one_is_worse(report):
    random = np.random.default_rng(0)
    merchant, truth = random.zipf(1.2, 100_000) % 400, random.random(100_000) < 0.01
    logit = random.normal(size=100_000) + np.where(merchant == 2, 0.5, 3) * truth
    data = pl.DataFrame({"y": truth, "p": logit, "g": [f"m{index}" for index in merchant]})
    page = report(pcf.binary(data, truth="y", score="p", threshold=2.5), by="g")
    assert [row[0] for row in page.rows("segments")[1:]] == [f"m{index}" for index in range(400)]
    assert len(page.slider["counts"]) == 401
    assert {row[0] for row in page.rows("worst-segments")} == {"m2"}


def test_segments_that_rank_alike_are_not_all_worse_than_their_whole(report):
    random = np.random.default_rng(0)
    risk = np.arange(20_000) % 2 * 4 - 2 + random.normal(size=20_000)
    truth = random.random(20_000) < 1 / (1 + np.exp(-risk))
    evaluation = pcf.binary(
        {"y": truth, "p": risk, "g": np.arange(20_000) % 2}, truth="y", score="p"
    )
    each = evaluation.metrics("roc_auc", by="g", totals=True).collect()["roc_auc"]
    assert each[:2].max() < each[2] - 0.1
    assert report(evaluation, by="g", metrics="roc_auc").marks("segments") == {}


def test_holms_method_is_that_of_statsmodels():
    from statsmodels.stats.multitest import multipletests

    p_values = [0.012, 0.3, 0.001, 0.016, 0.03]
    found = np.flatnonzero(multipletests(p_values, 0.05, "holm")[0])
    assert beyond_chance(p_values, 0.05) == set(found) == {0, 2, 3}


def test_the_gate_gets_the_reports_level(report, tmp_path):
    arguments = counted(a=(90, 0, 10, 0))
    evaluation, rule = pcf.binary(**arguments), "recall_low >= 0.81"
    assert "The gate passed." in report(evaluation, rules=rule).text("findings")
    assert "The gate failed." in report(evaluation, rules=rule, ci=0.99).text("findings")
    (gate := tmp_path / "gate.toml").write_text(f'version = 1\nci = 0.99\nrules = ["{rule}"]')
    assert "The gate failed." in report(evaluation, rules=gate).text("findings")
    arguments["source"].write_parquet(source := tmp_path / "counts.parquet")
    given = f"report {source} --truth y --pred p --count k --ci 0.99 --output {tmp_path}/cli.html"
    assert command([*given.split(), "--rule", rule]) == 0
    assert "The gate failed." in Page(tmp_path / "cli.html").text("findings")


# Rows and assumptions.


def test_rows_left_out_are_counted_by_reason(report):
    data = {"y": [1, 0, None, None, 1, 1], "p": [1, 0, 1, 1, None, 1], "w": [1] * 5 + [None]}
    findings = report(pcf.binary(data, truth="y", pred="p", weight="w")).text("findings")
    reasons = "2 with no label, 1 with no prediction, 1 with no weight"
    assert f"2 rows used, 4 left out: {reasons}." in findings


def test_unanswered_rows_can_count_as_mistakes(report):
    data = {"y": [1, 0] * 50, "p": [0.9, 0.1] * 25 + [None] * 50}
    page = report(pcf.binary(data, truth="y", score="p", missing_pred="wrong"))
    assert "accuracy 0.500" in page.text("summary")
    assert page.slider["counts"][0][page.slider["start"]][:4] == [25, 25, 25, 25]


def test_logits_are_cut_at_0_and_calibrated_as_probabilities(report):
    data = scored()
    logits = data.with_columns((pl.col("p") / (1 - pl.col("p"))).log())
    plain = report(pcf.binary(data, truth="y", score="p"))
    page = report(pcf.binary(logits, truth="y", score="p", score_is="logit"))
    for section in ("summary", "calibration"):
        assert page.text(section) == plain.text(section)
    assert page.slider["thresholds"][page.slider["start"]] == 0
    assert min(page.slider["thresholds"]) < -2


def lender(**options):
    """Approves 80% of a and 40% of b, and learns the outcome only of those approved."""
    data = {"g": [*"aaabbb"], "y": [1, 0, None] * 2, "p": [1, 1, 0] * 2}
    data["k"] = [70, 10, 20, 35, 5, 60]
    return pcf.binary(data, pred="p", count="k", **{"truth": "y"} | options)


@pytest.mark.parametrize("truth", ["y", None])
def test_unlabelled_rows_count_in_the_four_fifths_rule(report, truth):
    page = report(lender(truth=truth, favourable="positive"), by="g")
    (row,) = page.rows("fairness")
    assert (row[1], row[2], row[3][:5]) == ("b 0.400", "a 0.800", "0.500")
    assert page.text("findings").startswith("The four-fifths rule is broken.")
    assert "Served worst: g “b”, on favourable_rate" in page.text("findings")


def test_the_good_outcome_may_be_the_negative_one(report):
    declined = counted(a=(650, 0, 0, 350), b=(800, 0, 0, 200))
    (row,) = report(pcf.binary(**declined, favourable="negative"), by="g").rows("fairness")
    assert (row[0], row[1], row[3][:5]) == ("not predicted y = 1", "b 0.200", "0.571")


def test_without_a_good_outcome_both_are_shown_and_neither_is_judged(report):
    page = report(lender(), by="g")
    assert [row[3][:5] for row in page.rows("fairness")] == ["0.500", "0.333"]
    assert "fifths" not in page.source
    assert "best" not in page.text("fairness") + page.text("findings")


# Fairness.


def test_a_ratio_stands_beside_the_segments_that_set_it(report, income):
    by = ["sex", pcf.bins("age", [30, 50])]
    rows = {row[0]: row[1:] for row in report(income, by=by).rows("fairness", 1)}
    found = income.fairness(by=by).collect().row(0, named=True)
    ratio, difference = (
        rows[f"Equalized odds {one} recall and fpr"] for one in ("ratio", "difference")
    )
    assert ratio[0].startswith(f"{found['equalized_odds_ratio']:.3f}")
    assert ratio[2].startswith("Female · < 30 fpr")
    assert difference[0].startswith(f"{found['equalized_odds_difference']:.3f}")
    assert " recall " in difference[2]


def test_no_extreme_is_named_among_ties(report):
    none = (0, 0, 50, 50)
    page = report(pcf.binary(**counted(a=none, b=none, c=none)), by="g")
    assert page.rows("fairness", -1)[0][2:4] == ["All equal", ""]
    page = report(pcf.binary(**counted(a=(40, 5, 10, 45), b=none, c=none)), by="g")
    assert page.rows("fairness", 1)[0][3].startswith("2 segments tied")
    assert page.rows("fairness")[0][1].startswith("2 segments tied")


def test_a_low_rate_that_may_be_chance_hides_no_real_one(report):
    segments = counted(a=(1000, 0, 0, 9000), b=(700, 0, 0, 9300), small=(1, 0, 0, 29))
    page = report(pcf.binary(**segments, favourable="positive"), by="g")
    assert page.rows("fairness")[0][1] == "b 0.070"
    assert page.text("findings").startswith("The four-fifths rule is broken. The share")


def test_a_few_flagged_rows_make_no_reference(report):
    segments = counted(a=(100, 100, 0, 9800), b=(50, 50, 0, 9900), few=(2, 2, 0, 36))
    assert report(pcf.binary(**segments), by="g").rows("fairness")[0][2] == "a 0.020"


# Segments.


def test_labels_that_stop_are_dated_and_the_latest_window_is_first(report):
    data = scored(1_400).with_columns(
        day=pl.date(2025, 1, 6) + pl.duration(days=pl.row_index() % 70)
    )
    data = data.with_columns(y=pl.when(pl.col("day") < date(2025, 2, 26)).then("y"))
    page = report(pcf.binary(data, truth="y", score="p"), by=pcf.window("day", "1w"))
    # Of the last three weeks, two days are labelled.
    assert "Labels thin out from the week of 2025-02-24: 9.52% of" in page.text("findings")
    latest = [(row[0], row[2]) for row in page.rows("segments")[1:4]]
    assert latest == [("2025-03-10", "0%"), ("2025-03-03", "0%"), ("2025-02-24", "28.6%")]
    assert "Share of rows with a label over time" in page.text("segments")


def test_null_is_explained(report):
    data = scored(90).with_columns(pl.col("g").replace(0, None))
    page = report(pcf.binary(data, truth="y", score="p"), by="g")
    assert "(null) stands for rows with no g." in page.text("segments")


def test_the_totals_do_not_give_a_lone_hidden_segment_away(report):
    data = scored(9_002).with_columns(g=pl.Series(["secret"] * 2 + ["a"] * 4_000 + ["b"] * 5_000))
    evaluation = pcf.binary(data, truth="y", score="p")
    page = report(evaluation, by="g", rules="recall >= 0.99", baseline=data)
    assert "secret" not in page.source
    recall = evaluation.metrics("recall", by="g").collect()["recall"][0]
    _, a, b = page.rows("segments")
    assert (a[1], a[4], b[1]) == ("withheld", f"≈{recall:.2f} fails", "5,000")
    assert len(page.slider["counts"]) == 2
    for section in ("findings", "gate", "segments", "fairness", "drift"):
        assert f"{recall:.3f}" not in page.text(section)
        assert "4,000" not in page.text(section)
    assert "secret" in report(evaluation, by="g", hide_below=2).source


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (9 / 16, "0.563"),
        (0.00123, "0.0012"),
        (0.00034, "0.00034"),
        (2e-5, "2.0e-05"),
        (0.0, "0.000"),
    ],
)
def test_numbers_keep_their_digits(value, shown):
    assert text.number(value) == shown


def test_a_share_is_rounded_but_never_to_all():
    assert [*map(text.percent, (0.706, 1, 0.99999, 2e-7))] == [
        "70.6%",
        "100%",
        "over 99.9%",
        "0.00002%",
    ]


def test_a_multilabel_task(report):
    data = {"y": [["cat", "dog"], ["dog"]] * 40, "p": [["cat"], ["dog"]] * 40, "g": [*"ab"] * 40}
    page = report(pcf.multilabel(data, truth="y", pred="p"), by="g")
    assert "subset_accuracy 0.500" in page.text("summary")
    assert [(row[0], row[3][:5]) for row in page.rows("classes")] == [
        ("cat", "1.000"),
        ("dog", "0.500"),
    ]
    assert page.marks("segments")["a", "subset_accuracy"] == "worse"


def test_a_saved_summary_gives_the_rates_of_its_rows(report):
    rows = pcf.binary(scored(), truth="y", score="p")
    saved = pcf.from_summary(rows.summary(by="g").collect())
    pages = [report(one, by="g", metrics="recall,fpr") for one in (rows, saved)]
    assert pages[0].rows("segments") == pages[1].rows("segments")
    assert pages[0].rows("fairness") == pages[1].rows("fairness")
    assert "narrow bins" in pages[1].text("threshold")


def test_multilabel_scores_get_curves(report):
    data = {"y": [["cat", "dog"], ["dog"], []] * 20, "s": [[0.9, 0.4], [0.2, 0.8], [0.1, 0.5]] * 20}
    page = report(pcf.multilabel(data, truth="y", scores="s", labels=["cat", "dog"]))
    assert [row[-1][:5] for row in page.rows("classes")] == ["1.000", "0.500"]
    assert "curves" in page.sections


def test_a_few_customers_with_many_rows_prove_nothing(report):
    data = pl.DataFrame({"c": range(40), "g": ["few"] * 3 + ["many"] * 37, "y": 1})
    data = data.with_columns(p=(pl.col("c") % 8 > 1).cast(int)).join(
        pl.select(pl.int_range(50).alias("visit")), how="cross"
    )
    for options, marks in (({}, 1), ({"cluster": "c"}, 0)):
        page = report(pcf.binary(data, truth="y", pred="p", **options), by="g", metrics="recall")
        assert len(page.marks("segments")) == marks


def test_probabilities_that_are_off_are_a_finding(report):
    data = {"y": [1, 0, 1, 0], "p": [0.02, 0.02, 0.2, 0.2], "k": [200, 9800, 200, 800]}
    for factor, told in ((1, "are close to what happened"), (2, "are off, beyond chance")):
        scaled = pl.DataFrame(data).with_columns(pl.col("p") * factor)
        findings = report(pcf.binary(scaled, truth="y", score="p", count="k")).text("findings")
        assert f"The probabilities {told}." in findings
        assert f"{1 / factor:.3f} times as many rows have y = 1 as they predict" in findings


def test_the_sql_on_the_page_keeps_null_values(report):
    data = pl.DataFrame({"y": [1, 0, -100], "p": [1, 0, 1]})
    page = report(pcf.binary(data, truth="y", pred="p", null_values=-100))
    with duckdb.connect() as connection:
        connection.register("predictions", data.to_arrow())
        assert connection.sql(page.statements["sizes()"]).pl()["n", "n_missing"].row(0) == (2, 1)


# Other predictions.


def test_a_baseline_adds_drift(report):
    before = scored(3_000)
    now = before.filter(pl.col("g") < 2).with_columns(pl.col("p") ** 4)
    evaluation = pcf.binary(now, truth="y", score="p")
    page = report(evaluation, by="g", baseline=before, rules="score_psi <= 0.1")
    psi = evaluation.drift(before).collect()["score_psi"].item()
    findings = page.text("findings")
    for told in ("The gate failed.", "the scores have shifted", f"scores is {psi:.3f}."):
        assert told in findings
    assert "g “2” has vanished" in findings
    verdicts = {row[0]: row[-1] for row in page.rows("drift", 1)}
    assert [verdicts[n] for n in ("recall", "fpr", "roc_auc")] == [
        "worse",
        "better",
        "within chance",
    ]
    assert page.marks("drift", -1)["2", "g"] == "vanished"
    assert "Nothing has moved far" in report(evaluation, by="g", baseline=now).text("findings")


def test_a_baseline_on_the_command_line_gets_the_options_and_the_late_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = scored(200).with_row_index("id").with_columns(p=pl.when(pl.col("id") > 0).then("p"))
    data.drop("y").write_csv("now.csv", null_value="-1")
    data["id", "y"].write_csv("labels.csv")
    given = "check now.csv --truth y --score p --truth-from labels.csv --id id --null-values=-1"
    rules = ["--rule", "score_psi <= 0", "--rule", "recall_drop <= 0"]
    assert command([*given.split(), "--baseline", "now.csv", *rules]) == 0


def test_challengers_are_compared_on_the_same_rows(report, income):
    models = {"logistic": "score_logistic", "itself": {"score": "score", "threshold": 0.5}}
    page = report(income, by="sex", metrics="roc_auc,accuracy", challengers=models)
    found = income.compare("roc_auc", score="score_logistic").collect().row(0, named=True)
    gain = "{:.3f} {:.3f} to {:.3f}".format(
        *(-found[f"difference{e}"] for e in ("", "_high", "_low"))
    )
    assert page.rows("challengers")[0] == ["logistic", "roc_auc", "0.927", "0.905", gain, "worse"]
    assert {row[1] for row in page.rows("challengers", 1)} == {"logistic"}
    assert "The challenger logistic is worse on roc_auc and accuracy." in page.text("findings")
    assert "The challenger itself does not differ beyond chance." in page.text("findings")
    with pytest.raises(pcf.UsageError, match="Did you mean 'score'"):
        report(income, challengers={"a": {"scor": "score"}})


def test_challengers_on_the_command_line(adult, tmp_path):
    given = f"report {adult} --truth income --score score_logistic --output {tmp_path}/out.html"
    assert command([*given.split(), "--other-threshold", "0.4"]) == 2
    assert command([*given.split(), "--challengers", "score", "--other-threshold", "0.4"]) == 0
    page = Page(tmp_path / "out.html")
    assert "The challenger score is better on" in page.text("findings")
    assert "score is cut at 0.4." in page.text("challengers")
