import polars as pl
import pytest

import polconf as pcf
from polconf.report.slider import RATES
from tests.report.conftest import MARKUP, scored

pytestmark = pytest.mark.browser
PHONE = {"viewport": {"width": 360, "height": 740}}
CELLS = ["tn", "fp", "fn", "tp"]


@pytest.fixture(scope="module")
def adult_report(income, tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "adult.html"
    return income.report(path, by="race", rules=["recall >= 0.6"])


def assert_slider_is_right(page, evaluation, by):
    last = int(page.locator("#stop").get_attribute("max"))
    for stop in (0, 1, 7, last // 2, last - 1, last):
        page.locator("#stop").fill(str(stop))
        threshold = [float(page.locator("#stop-value").inner_text())]
        whole = evaluation.at_thresholds(threshold, [*CELLS, *RATES]).collect()
        each = evaluation.at_thresholds(threshold, RATES, by=by).collect()
        counts = [
            float(t.replace(",", "")) for t in page.locator("[data-cell] b").all_inner_texts()
        ]
        assert counts == pytest.approx(whole[CELLS].row(0), rel=1e-3 * evaluation.task.weighted)
        names = page.locator("#rates td.name").all_inner_texts()
        assert names == ["All rows", *each[by].cast(pl.String)]
        shown = page.locator("[data-rate]").all_inner_texts()
        rates = [None if text == "\N{EN DASH}" else float(text) for text in shown]
        expected = [rate for row in pl.concat([whole[RATES], each[RATES]]).rows() for rate in row]
        assert rates == pytest.approx(expected, abs=0.000501)


def test_the_slider_gives_the_librarys_numbers(visit, adult_report, income):
    assert_slider_is_right(visit(adult_report), income, "race")


def test_the_slider_is_right_for_weighted_scorecard_points(visit, tmp_path):
    data = scored().with_columns(w=pl.col("p") + 0.5, p=(850 - 550 * pl.col("p")).cast(pl.Float32))
    evaluation = pcf.binary(data, truth="y", score="p", weight="w", higher_is="negative")
    assert_slider_is_right(visit(evaluation.report(tmp_path / "out.html", by="g")), evaluation, "g")


def test_the_slider_starts_at_the_threshold_in_use_and_follows_the_keyboard(visit, adult_report):
    page = visit(adult_report)
    value = page.locator("#stop-value")
    assert page.locator("[data-cell=tp] b").inner_text() == "5,175"
    page.locator("#stop").press("ArrowRight")
    assert value.inner_text() == "0.51"
    page.get_by_role("button", name="Reset").click()
    assert value.inner_text() == "0.5"


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_markup_in_any_name_shows_as_text(visit, tmp_path, task):
    truth, segment, other = f"{MARKUP} truth", f"{MARKUP} segment", "<!--<script>"
    data = scored(200, 2).select(
        "p",
        (1 - pl.col("p")).alias("q"),
        pl.col("y").replace_strict([True, False], [MARKUP, other]).alias(truth),
        pl.col("g").replace_strict([0, 1], [MARKUP, '"><img src=x>']).alias(segment),
    )
    evaluation = (
        pcf.binary(data, truth=truth, score="p", positive=MARKUP)
        if task == "binary"
        else pcf.multiclass(data, truth=truth, scores={MARKUP: "p", other: "q"})
    )
    path = evaluation.report(tmp_path / "out.html", by=segment, title=MARKUP, rules="f1 >= 1")
    page = visit(path)
    assert page.title() == page.locator("h1").inner_text() == MARKUP
    assert MARKUP in page.locator("#matrix svg text").all_text_contents()
    assert MARKUP in page.locator("#segments td.name").all_inner_texts()
    assert page.locator("img, b:not([data-cell] b)").count() == 0
    assert page.locator("#settings-and-sql").is_visible()


def test_a_saved_chart_shows_markup_as_text(visit, tmp_path):
    data = {"y": [MARKUP, "<!--<script>"], "p": [MARKUP, MARKUP]}
    chart = pcf.multiclass(data, truth="y", pred="p").matrix().plot()
    chart.save(tmp_path / "chart.html", inline=True, embed_options={"renderer": "svg"})
    page = visit(tmp_path / "chart.html")
    page.wait_for_selector("svg text")
    shown = page.locator("svg text").all_text_contents()
    assert MARKUP in [text.replace("\N{WORD JOINER}", "") for text in shown]
    assert page.locator("b").count() == 0


def test_a_phone_needs_no_sideways_scrolling(visit, adult_report, handwriting, tmp_path):
    for path in (adult_report, handwriting.report(tmp_path / "digits.html")):
        assert visit(path, **PHONE).evaluate("document.documentElement.scrollWidth") == 360


def test_print_cuts_no_table_short(visit, tmp_path):
    evaluation = pcf.binary(scored(5_000, 60), truth="y", score="p")
    a4 = {"viewport": {"width": 688, "height": 1000}}
    page = visit(evaluation.report(tmp_path / "out.html", by="g"), **a4)
    cut = "all => all.filter(e => e.scrollHeight > e.clientHeight + 1).length"
    assert page.locator(".scroll").evaluate_all(cut) == 2
    page.emulate_media(media="print")
    assert page.locator(".scroll").evaluate_all(cut) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 688
    assert not page.locator("nav").is_visible()
