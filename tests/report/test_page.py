import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import numpy as np
import polars as pl
import pytest

import polconf as pcf
from polconf.cli.running import run as command
from tests.report.conftest import Page, scored

LIMIT = 3_000_000


@pytest.fixture(scope="module")
def adult_page(income, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "adult.html"
    return Page(income.report(path, by="race", rules=["recall >= 0.6"]))


def test_the_page_opens_with_what_was_found(adult_page, income):
    assert adult_page.sections == [
        *("findings", "summary", "gate", "worst-segments", "data", "segments", "fairness"),
        *("matrix", "curves", "calibration", "threshold", "settings-and-sql"),
    ]
    findings = adult_page.text("findings")
    assert findings.startswith(
        "The gate failed. recall >= 0.6 fails for race “Amer-Indian-Eskimo” (0.583)."
    )
    assert "served worse beyond chance. The nearest is race “Amer-Indian-Eskimo”" in findings
    assert "Outcomes differ by race beyond chance." in findings
    assert "32,561 rows used, none left out." in findings
    # 5,175 of 7,841 positives are found, and Wilson's interval for that is 0.649 to 0.670.
    explained = "Of the rows with income = 1, the share that the model finds."
    assert f"recall 0.660 0.649 to 0.670 {explained}" in adult_page.text("summary")
    assert f"recall: {explained}" in adult_page.text("segments")
    assert "recall >= 0.6 fail Amer-Indian-Eskimo 0.583" in adult_page.text("gate")
    assert "recall >= 0.6 pass 3 segments 0.615 to 0.674" in adult_page.text("gate")
    assert adult_page.marks("segments") == {("Amer-Indian-Eskimo", "recall"): "fails"}


def test_the_classes_are_the_librarys(adult_page, income):
    for row in income.per_class("f1", ci=0.95).collect().to_dicts():
        shown = "{f1:.3f} {f1_low:.3f} to {f1_high:.3f}".format(**row)
        assert shown in adult_page.text("matrix")


def test_every_chart_has_a_name_of_its_own(adult_page):
    names = re.findall(r'role="img" aria-label="([^"]*)"', adult_page.source)
    assert len(set(names)) == len(names) == adult_page.source.count("<svg")
    assert not {"", "Chart"} & set(names)


def test_the_sql_on_the_page_runs_and_gives_its_numbers(adult_page, adult):
    with duckdb.connect() as connection:
        connection.register("predictions", pl.read_parquet(adult).to_arrow())
        results = {call: connection.sql(sql).pl() for call, sql in adult_page.statements.items()}
    assert results["matrix()"]["pred_positive"].to_list() == [1452, 5175]
    assert any("roc_auc" in result.columns for result in results.values())
    assert str(adult.parent) not in adult_page.source


def test_the_sql_on_the_page_reaches_a_nested_field_and_leaves_out_an_expression(report):
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "out": [{"p": p} for p in (0.9, 0.7, 0.8, 0.1)]})
    page = report(pcf.binary(frame, truth="y", score="out.p"))
    with duckdb.connect() as connection:
        connection.register("predictions", frame.to_arrow())
        assert connection.sql(page.statements["matrix()"]).pl()["pred_positive"].to_list() == [1, 2]
    computed = report(pcf.binary(frame, truth="y", score=pl.col("out").struct["p"] / 2))
    assert "matrix()" not in computed.statements


def test_a_multiclass_page(report, handwriting):
    page = report(handwriting)
    assert page.sections == [
        *(
            "findings",
            "summary",
            "data",
            "matrix",
            "classes",
            "curves",
            "calibration",
            "settings-and-sql",
        )
    ]
    accuracy = handwriting.metrics("accuracy").collect()["accuracy"].item()
    assert f"accuracy {accuracy:.3f}" in page.text("summary")
    assert "8 → 1" in page.text("matrix")


def test_every_engine_gives_the_hand_worked_page(run, report):
    data = {
        "y": [1, 0, 1, 0, 1, 0, None],
        "p": [0.9, 0.6, 0.4, 0.1, 0.8, 0.2, 0.5],
        "g": ["a", "a", "a", "b", "b", "b", "b"],
    }
    page = report(run.binary(data, truth="y", score="p").evaluation, by="g", hide_below=0)
    for shown in ("recall 0.667", "roc_auc 0.889"):
        assert shown in page.text("summary")
    assert "6 rows used, 1 left out: 1 with no label." in page.text("findings")
    at_half = page.slider["thresholds"].index(0.5)
    assert page.slider["start"] == at_half
    counts = [segment[at_half] for segment in page.slider["counts"]]
    # The last is the selection rate, which counts the unlabelled row too.
    assert counts == [
        [2, 1, 1, 2, pytest.approx(4 / 7)],
        [1, 1, 1, 0, pytest.approx(2 / 3)],
        [1, 0, 0, 2, 0.5],
    ]


def test_a_near_miss_does_not_read_as_a_pass(report):
    data = {"y": [1, 1], "p": [1, 0], "n": [7996, 2004]}
    page = report(pcf.binary(data, truth="y", pred="p", count="n"), rules="recall >= 0.8")
    assert "recall >= 0.8 fail 0.7996" in page.text("gate")


def test_a_common_finding_does_not_hide_a_rare_one(report):
    data = scored(3_000, 30).with_row_index("id")
    data = data.with_columns(y=pl.when(pl.col("id") >= 90).then("y"), id=pl.col("id").clip(0, 2998))
    summary = report(pcf.binary(data, truth="y", score="p"), by="g", id="id").text("data")
    assert "missing_truth warning 30 segments 90" in summary
    assert "duplicate_id error" in summary


def test_scorecard_points_need_no_threshold(report):
    data = scored().with_columns(p=(850 - 550 * pl.col("p")).round())
    evaluation = pcf.binary(data, truth="y", score="p", higher_is="negative")
    page = report(evaluation, by="g")
    assert not {"matrix", "calibration", "fairness"} & set(page.sections)
    assert "they need a threshold" in page.text("findings")
    assert "Lower p means y = true is likelier" in page.source
    assert not re.search(r">\de\+\d<", page.source)
    assert ">600<" in page.source
    flagged = data.filter(pl.col("p") <= 600)["y"]
    counts = page.slider["counts"][0][page.slider["thresholds"].index(600)]
    assert counts[:2] == [flagged.sum(), (~flagged).sum()]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.clear(),
        lambda data: data.with_columns(y=pl.lit(None, pl.Boolean)),
        lambda data: data.with_columns(y=True, p=0.5),
    ],
)
def test_a_table_with_nothing_to_rank_shows_a_dash(report, change):
    page = report(pcf.binary(change(scored(20)), truth="y", score="p"), by="g")
    assert "roc_auc \N{EN DASH}" in page.text("summary")


def test_no_id_or_value_of_a_row_is_on_the_page(report):
    data = scored(60).with_columns(
        id=pl.format("person-{}", pl.int_range(60).clip(0, 58)),
        p=pl.Series([7.654321, *[0.3] * 59]),
        g=pl.Series(["person-0", *["a"] * 30, *["b"] * 29]),
    )
    evaluation = pcf.binary(data, truth="y", score="p", threshold=0.5)
    for by in ("g", "id"):
        page = report(evaluation, by=by, id="id", rules="recall >= 0.5", hide_below=3)
        assert "duplicate_id" in report(evaluation, id="id").text("data")
        assert "person-" not in page.source
        assert "7.654" not in page.source
        assert "which could identify someone" in page.text("findings")


def test_no_credential_or_host_is_on_the_page(report):
    scored(50).write_parquet(content := io.BytesIO())

    class Ranges(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", content.tell())
            self.end_headers()

        def do_GET(self):
            start, end = self.headers["Range"].removeprefix("bytes=").split("-")
            places = range(content.tell())
            asked = places[int(start) : int(end) + 1] if start else places[-int(end) :]
            first, last = asked[0], asked[-1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{content.tell()}")
            self.send_header("Content-Length", last + 1 - first)
            self.end_headers()
            self.wfile.write(content.getvalue()[first : last + 1])

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/preds.parquet?token=sesame-open"
        try:
            page = report(pcf.binary(url, truth="y", score="p"))
        finally:
            server.shutdown()
    assert "preds.parquet" in page.text("settings-and-sql")
    assert "sesame" not in page.source
    assert "127.0.0.1" not in page.source


def test_the_text_of_a_select_is_not_on_the_page(report):
    with duckdb.connect() as connection:
        connection.register("preds", scored(50).to_arrow())
        rows = pcf.select("SELECT * FROM preds WHERE 'sesame' <> ''", connection)
        page = report(pcf.binary(rows, truth="y", score="p"))
    assert "sesame" not in page.source
    assert '"predictions"' in page.statements["sizes()"]


def test_late_labels_and_windows(report, tmp_path):
    days = pl.date(2025, 1, 6) + pl.duration(days=pl.col("id") % 21)
    data = scored(300).with_row_index("id").with_columns(day=days)
    data.drop("y").write_parquet(tmp_path / "preds.parquet")
    data["id", "y"].head(270).write_parquet(labels := tmp_path / "labels.parquet")
    evaluation = pcf.binary(
        tmp_path / "preds.parquet", truth="y", score="p", truth_from=labels, id="id"
    )
    page = report(evaluation, by=pcf.window("day", "1w"), metrics=["recall", "tp"])
    assert "270 rows used, 30 left out: 30 with no label" in page.text("findings")
    assert "2025-01-20" in page.text("segments")
    assert "fairness" not in page.sections
    assert str(tmp_path) not in page.source
    with pytest.raises(pcf.UsageError, match="is an input"):
        evaluation.report(labels)


def test_many_long_weighted_segments_stay_small_and_say_what_is_left_out(report):
    data = scored(20_000, 2_000).with_columns(
        g=pl.format("{}" + "<&>" * 100, "g"), w=pl.col("p") * np.pi * 1e-7
    )
    page = report(
        pcf.binary(data, truth="y", score="p", weight="w"),
        by="g",
        rules="f1 >= 0.9",
        metrics="recall,fpr",
    )
    assert len(page.source.encode()) < LIMIT
    assert len(page.source.encode()) > 0.85 * LIMIT
    assert "for the page's size" in page.text("findings")
    assert f"room for {len(page.rows('segments')) - 1:,} of these 2,000 rows" in page.text(
        "segments"
    )


def test_a_full_matrix_of_many_classes_stays_small(report):
    cells = np.arange(120 * 120)
    data = {"y": cells // 120, "p": cells % 120, "n": cells % 7 + 1}
    page = report(pcf.multiclass(data, truth="y", pred="p", count="n"))
    assert len(page.source.encode()) < LIMIT
    assert "100 largest of 120 classes" in page.text("matrix")


def test_too_many_segments_are_left_out(report):
    page = report(pcf.binary(scored(30_000, 10_001), truth="y", score="p"), by="g")
    assert "10,001 segments" in page.text("findings")
    assert "segments" not in page.sections


def test_a_failed_report_loses_nothing(tmp_path):
    scored(20).with_columns(w=-1).write_parquet(source := tmp_path / "preds.parquet")
    (old := tmp_path / "old.html").write_text("old")
    before = source.read_bytes()
    with pytest.raises(pcf.UsageError, match="is an input"):
        pcf.binary(source, truth="y", score="p").report(source)
    with pytest.raises(pcf.DataError, match="weight"):
        pcf.binary(source, truth="y", score="p", weight="w").report(old)
    with pytest.raises(pcf.UsageError, match="for a PDF, print"):
        pcf.binary(source, truth="y", score="p").report(tmp_path / "out.pdf")
    with pytest.raises(pcf.UsageError, match="ci"):
        pcf.binary(source, truth="y", score="p").report(old, ci=95)
    with pytest.raises(pcf.UsageError, match="is an input"):
        pcf.binary(scored(20), truth="y", score="p").report(source, baseline=source)
    assert (source.read_bytes(), old.read_text()) == (before, "old")


def test_the_command_takes_a_rule_file_and_a_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scored(200).write_parquet("now.parquet")
    scored(200).with_columns(p=pl.col("p") ** 4).write_parquet("before.parquet")
    (tmp_path / "gate.toml").write_text('version = 1\nrules = ["score_psi <= 0.1"]')
    given = ["report", "now.parquet", "--truth", "y", "--score", "p", "--output", "out.html"]
    assert command([*given, "--min-n", "5"]) == 2
    assert command([*given, "--baseline", "before.parquet", "--rules", "gate.toml"]) == 0
    assert "score_psi <= 0.1 fail" in Page(tmp_path / "out.html").text("gate")


def test_the_command_writes_the_same_page(adult_page, adult, tmp_path):
    given = ["--truth", "income", "--score", "score", "--by", "race", "--output"]
    path = tmp_path / "out.html"
    assert command(["report", str(adult), *given, str(path), "--rule", "recall >= 0.6"]) == 0
    # The audit's SQL holds messages, which name options as the command line does.
    for section in adult_page.sections[:-1]:
        assert Page(path).text(section) == adult_page.text(section).replace(
            "favourable=", "--favourable"
        )
