import re
from datetime import date, datetime
from statistics import NormalDist
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import altair as alt
import polars as pl
import pytest

import polconf as pcf
from polconf.charts.parts import Result
from polconf.engines.on_polars import PolarsEngine
from tests.report.conftest import MARKUP, scored

BINARY = {
    "sizes": (),
    "metrics": (),
    "per_class": (),
    "confusion": (),
    "matrix": (),
    "top_confusions": (),
    "gains": (),
    "calibration": (),
    "best_threshold": ("f1",),
    "at_thresholds": ([0.2, 0.5],),
}
QUERIES = [*BINARY.items(), *(("curve", (kind,)) for kind in ("roc", "pr", "det", "ks"))]


def rows(chart):
    return chart.data["values"]


def notes(chart):
    return " ".join(chart.to_dict()["title"]["subtitle"])


def texts(chart, folder):
    chart.save(folder / "chart.svg")
    found = ElementTree.parse(folder / "chart.svg").findall(".//{*}text")
    return ["".join(text.itertext()).replace("\N{WORD JOINER}", "") for text in found]


@pytest.mark.parametrize(("method", "arguments"), QUERIES)
def test_every_query_draws_odd_names_as_text(method, arguments, tmp_path):
    column, odd = "a.b['c']\\\"", 'it\'s "a\\b" & more'
    data = scored(60, 2).with_columns(
        pl.col("g").replace_strict([0, 1], [MARKUP, odd]).alias(column)
    )
    chart = getattr(pcf.binary(data, truth="y", score="p"), method)(*arguments, by=column).plot()
    shown = " ".join(texts(chart, tmp_path))
    assert MARKUP in shown
    assert odd in shown
    assert MARKUP not in chart.to_html()


@pytest.mark.parametrize(("method", "arguments"), QUERIES)
@pytest.mark.parametrize("by", [None, "g"])
def test_a_table_with_no_rows_draws_no_marks(method, arguments, by):
    empty = pcf.binary(scored(10).clear(), truth="y", score="p")
    query = getattr(empty, method)(*arguments, by=by)
    drawn = query.display.chart(
        Result.of(query.collect(), len(query.display.by), query.keys[bool(by) :])
    )
    assert not any(row.get("value") or row.get("y") for row in drawn.rows)
    assert drawn.svg().startswith("<svg")


def test_a_chart_is_altair_and_saves_in_three_formats(income, tmp_path):
    chart = income.calibration().plot().properties(title="Mine")
    assert isinstance(chart, alt.LayerChart)
    for ending, start in (("png", b"\x89PNG"), ("svg", b"<svg"), ("html", b"<!DOCTYPE html>")):
        chart.save(tmp_path / f"chart.{ending}")
        assert (tmp_path / f"chart.{ending}").read_bytes().lstrip().startswith(start)


def test_a_long_curve_is_thinned_in_the_engine(monkeypatch):
    heights, run = [], PolarsEngine.run

    def watched(engine, *query):
        heights.append((frame := run(engine, *query)).height)
        return frame

    evaluation = pcf.binary(scored(20_000), truth="y", score="p")
    ks = evaluation.metrics("ks").collect()["ks"].item()
    monkeypatch.setattr(PolarsEngine, "run", watched)
    drawn = rows(evaluation.curve("ks").plot())
    assert 400 < max(heights) <= 500
    assert [row["text"] for row in drawn if "text" in row] == [f"KS {ks:.3f}"]


def test_curves_hold_the_hand_worked_points():
    evaluation = pcf.binary(
        {"y": [0, 1, 0, 1, 0], "p": [0.1, 0.4, 0.5, 0.9, 0.2]}, truth="y", score="p"
    )

    def points(query):
        return [value for row in rows(query.plot()) for value in (row["x"], row["y"])]

    third = 1 / 3
    roc = [0, 0, 0, 0.5, third, 0.5, third, 1, 2 * third, 1, 1, 1]
    assert points(evaluation.curve()) == pytest.approx(roc)
    assert points(evaluation.curve("pr")) == pytest.approx([0, 1, 0.5, 1, 1, 2 / 3])
    assert points(evaluation.curve("det")) == pytest.approx([NormalDist().inv_cdf(third), 0])
    assert points(evaluation.gains(5))[:8] == pytest.approx([0, 0, 0.2, 0.5, 0.4, 0.5, 0.6, 1])


@pytest.mark.parametrize("method", ["matrix", "confusion"])
def test_the_heatmap_has_truth_in_rows_and_the_classes_in_order(method):
    data = {"y": ["low", "low", "low", "high", None], "p": ["low", "low", "high", "high", "low"]}
    evaluation = pcf.multiclass(data, truth="y", pred="p", labels=["low", "high"])
    chart = getattr(evaluation, method)().plot()
    cells = {(row["truth"], row["pred"]): (row["text"], row["share"]) for row in rows(chart)}
    assert cells["low", "high"] == ("1", "33.3%")
    assert cells["high", "low"] == ("0", "0.0%")
    encoding = chart.to_dict()["layer"][0]["encoding"]
    assert (encoding["y"]["field"], encoding["y"]["scale"]["domain"]) == ("truth", ["low", "high"])


def test_the_heatmap_names_100_classes_and_says_when_there_are_more(tmp_path):
    truth = [*range(150), *range(50, 150)]
    chart = pcf.multiclass({"y": truth, "p": truth}, truth="y", pred="p").confusion().plot()
    assert "100 largest of 150 classes" in notes(chart)
    shown = texts(chart, tmp_path)
    assert all(shown.count(str(label)) == 2 for label in range(50, 150))


def test_many_segments_show_the_worst_and_say_so():
    query = pcf.binary(scored(20_000, 500), truth="y", score="p").metrics("fpr", by="g")
    chart, worst = query.plot(), query.collect()["fpr"].top_k(40).sort(descending=True)
    assert [row["value"] for row in rows(chart)] == worst.to_list()
    assert "40 of 500 with the highest fpr" in notes(chart)


def test_segments_that_read_alike_stay_apart():
    names = [None, "(null)", "", " ", "x" * 40 + "a" + "x" * 40, "x" * 40 + "b" + "x" * 40]
    data = {"y": [1] * 6, "p": [1] * 6, "g": names}
    chart = pcf.binary(data, truth="y", pred="p").metrics("recall", by="g").plot()
    assert len({row["name"] for row in rows(chart)}) == 6


@pytest.mark.parametrize(
    ("method", "column"),
    [("metrics", "scope"), ("metrics", "label"), ("confusion", "share"), ("matrix", "^a.*$")],
)
def test_a_segment_column_is_never_taken_for_a_value(column, method):
    data = scored(100, 2).with_columns(pl.col("g").replace_strict([0, 1], ["a", "overall"]))
    plain = getattr(pcf.binary(data, truth="y", score="p"), method)(by="g")
    renamed = getattr(pcf.binary(data.rename({"g": column}), truth="y", score="p"), method)
    assert rows(renamed(by=column).plot()) == rows(plain.plot())


def test_nan_is_a_segment_like_any_other():
    data = scored(90).with_columns(pl.col("g") / pl.col("g"))
    chart = pcf.binary(data, truth="y", score="p").disparity("recall", by="g").plot()
    assert [row["name"] for row in rows(chart)] == ["1", "nan"]


def test_totals_are_named(income):
    chart = income.metrics("recall", by=["sex", "race"], totals=True).plot()
    assert {"Male · Black", "all · Black", "All rows"} <= {row["name"] for row in rows(chart)}


@pytest.mark.parametrize(
    ("moment", "drawn"),
    [
        (date(2025, 3, 30), "2025-03-30T00:00:00Z"),
        (datetime(2025, 3, 30, 9, tzinfo=ZoneInfo("Asia/Tokyo")), "2025-03-30T09:00:00Z"),
    ],
)
def test_times_are_a_line_on_their_own_clock(moment, drawn):
    data = pl.DataFrame({"y": [1, 1], "p": [1, 0], "t": [moment] * 2})
    chart = pcf.binary(data, truth="y", pred="p").metrics("recall", by="t").plot()
    assert [(row["x"], row["y"]) for row in rows(chart)] == [(drawn, 0.5)]
    assert chart.to_dict()["title"] == "Metrics over time"


def test_intervals_are_drawn(income):
    query = income.metrics("recall", by="sex", ci=0.95)
    drawn = [(row["value"], row["low"], row["high"]) for row in rows(query.plot())]
    assert drawn == query.collect()["recall", "recall_low", "recall_high"].rows()


@pytest.mark.parametrize(
    ("metric", "options", "banded"),
    [
        ("favourable_rate", {"against": "best"}, True),
        ("favourable_rate", {"reference": "Asian-Pac-Islander"}, True),
        ("favourable_rate", {"against": "largest"}, False),
        ("favourable_rate", {"against": "rest"}, False),
        ("selection_rate", {"against": "best"}, False),
        ("recall", {"against": "best"}, False),
    ],
)
def test_the_four_fifths_band_is_for_the_good_outcome_at_its_highest(
    adult, metric, options, banded
):
    income = pcf.binary(adult, truth="income", score="score", favourable="positive")
    query = income.disparity(metric, by="race", **options)
    chart = query.plot()
    assert [row["value"] for row in rows(chart)] == query.collect()["ratio"].to_list()
    marks = [layer["mark"]["type"] for layer in chart.to_dict()["spec"]["layer"]]
    assert ("rect" in marks) is banded


@pytest.mark.parametrize(
    ("ask", "shown"),
    [
        (lambda ev: ev.fairness(by="sex"), "Equalized odds"),
        (lambda ev: ev.fairness(by="sex", within="race"), "Black"),
        (lambda ev: ev.compare("accuracy", score="score_logistic"), "accuracy"),
        (lambda ev: ev.compare("accuracy", score="score_logistic", by="sex"), "Female"),
        (lambda ev: ev.slices(["sex"]), "Male"),
        (lambda ev: ev.audit(id="age"), "duplicate_id"),
        (lambda ev: ev.drift(ev, by="sex"), "score_psi"),
    ],
)
def test_comparisons_and_findings_draw(income, ask, shown, tmp_path):
    assert shown in " ".join(texts(ask(income).plot(), tmp_path))


def test_a_missing_extra_says_what_to_install(income, without_extra, tmp_path):
    for call in (income.metrics().plot, lambda: income.report(tmp_path / "out.html")):
        with pytest.raises(pcf.UsageError, match=re.escape('pip install ".[report]"')):
            call()
