import polars as pl
import pytest

import polconf as pcf
from polconf.charts import text
from polconf.report.slider import RATES
from tests.report.conftest import MARKUP, counted, scored

pytestmark = [
    pytest.mark.browser,
    # Firefox's driver imports telnetlib, and leaves sockets open while it waits for the browser.
    pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated"),
    pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning"),
]
PHONE, A4 = 390, 688
CELLS = ["tn", "fp", "fn", "tp"]
PAGE_WIDTH = "() => document.documentElement.scrollWidth"
MOVE_SLIDER = """value => {
    Object.assign(document.getElementById("stop"), {value}).dispatchEvent(new Event("input"));
}"""
# Firefox cannot be told to emulate a medium, so the page's own rules for it are switched on.
APPLY_MEDIA = """word => {
    for (const rule of document.styleSheets[0].cssRules) {
        if (rule.media?.mediaText.includes(word)) rule.media.mediaText = "all";
    }
}"""
SMALLEST_TEXT = """() => Math.min(
    ...[...document.querySelectorAll("svg text")].map(label => {
        const svg = label.ownerSVGElement;
        const scale = svg.getBoundingClientRect().width / svg.viewBox.baseVal.width;
        return Math.round(10 * scale * parseFloat(label.getAttribute("font-size"))) / 10;
    }),
    ...[...document.querySelectorAll("small, th, td, .note")].map(
        part => parseFloat(getComputedStyle(part).fontSize)
    ),
)"""
LOWEST_CONTRAST = """() => {
    const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
    const light = colour => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(
            v => v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4
        );
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = part => {
        const colour = getComputedStyle(part).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(part.parentElement) : colour;
    };
    const parts = "li, strong, p, a, th, td, small, b, .badge, .role-axis text, .role-legend text";
    return Math.min(...[...document.querySelectorAll(parts)].map(part => {
        const ink = getComputedStyle(part)[part instanceof SVGElement ? "fill" : "color"];
        const ratio = light(ink) / light(behind(part));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture(scope="module")
def adult_report(income, tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "adult.html"
    return income.report(path, by="race", rules=["recall >= 0.6"])


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    data = scored(5_000, 60).with_columns(y=pl.when(pl.row_index() > 9).then("y"))
    evaluation = pcf.binary(data, truth="y", score="p", favourable="positive")
    path = tmp_path_factory.mktemp("browser") / "long.html"
    return evaluation.report(path, by="g", rules="recall >= 0.8", baseline=data)


def assert_slider_is_right(page, evaluation, by):
    last = int(page.locator("#stop").get_attribute("max"))
    for stop in (0, 1, 7, last // 2, last - 1, last):
        page.locator("#stop").fill(str(stop))
        threshold = [float(page.locator("#typed").input_value())]
        whole = evaluation.at_thresholds(threshold, [*CELLS, *RATES]).collect()
        each = evaluation.at_thresholds(threshold, RATES, by=by).collect()
        counts = [
            float(t.replace(",", "")) for t in page.locator("[data-cell] b").all_inner_texts()
        ]
        assert counts == pytest.approx(whole[CELLS].row(0), rel=1e-3 * evaluation.task.weighted)
        names = page.locator("#rates td.name").all_inner_texts()
        assert names == ["All rows", *each[by].cast(pl.String)]
        expected = [rate for row in pl.concat([whole[RATES], each[RATES]]).rows() for rate in row]
        assert page.locator("td.rate").all_inner_texts() == [*map(text.number, expected)]


def test_the_slider_gives_the_librarys_numbers(visit, adult_report, income):
    assert_slider_is_right(visit(adult_report), income, "race")


def test_the_slider_is_right_for_weighted_scorecard_points(visit, tmp_path):
    data = scored().with_columns(w=pl.col("p") + 0.5, p=(850 - 550 * pl.col("p")).cast(pl.Float32))
    evaluation = pcf.binary(data, truth="y", score="p", weight="w", higher_is="negative")
    assert_slider_is_right(visit(evaluation.report(tmp_path / "out.html", by="g")), evaluation, "g")


def test_the_slider_counts_unlabelled_rows_and_rounds_as_the_tables_do(visit, tmp_path):
    data = {"y": [1] * 16 + [None] * 4, "p": [0.9] * 9 + [0.1] * 7 + [0.9] * 4, "g": ["a"] * 20}
    evaluation = pcf.binary(data, truth="y", score="p")
    page = visit(evaluation.report(tmp_path / "out.html", by="g"))
    rates = dict(zip(RATES, page.locator(".total td.rate").all_inner_texts(), strict=True))
    assert (rates["selection_rate"], rates["recall"]) == ("0.650", "0.563")
    assert "0.563" in page.locator("#segments .total").inner_text()


def test_a_threshold_can_be_moved_or_typed_and_is_then_a_trial(visit, adult_report):
    page = visit(adult_report)
    typed, trial = page.locator("#typed"), page.locator("#trial")
    assert page.locator("[data-cell=tp] b").inner_text() == "5,175"
    assert trial.inner_text() == "0.5 is the threshold in use."
    page.locator("#stop").press("ArrowRight")
    assert typed.input_value() == "0.51"
    assert trial.inner_text() == "Trial threshold 0.51. The rest of this report uses 0.5."
    typed.fill("0.3721")
    typed.press("Enter")
    assert typed.input_value() == "0.37"
    assert "nearest to 0.3721" in trial.inner_text()
    page.get_by_role("button", name="Reset").click()
    assert (typed.input_value(), trial.inner_text()) == ("0.5", "0.5 is the threshold in use.")


def test_a_table_sorts_and_is_searched(visit, tmp_path):
    segments = {f"m{i}": (i * 7 % 12, 0, 12 - i * 7 % 12, 100 * i) for i in range(1, 13)}
    evaluation = pcf.binary(**counted(**segments, unlabelled=(0, 0, 0, 50)))
    page = visit(evaluation.report(tmp_path / "out.html", by="g", metrics="recall"))
    table = page.locator("#segments")

    def names():
        return table.locator("tr:visible td.name").all_inner_texts()

    table.get_by_role("button", name="recall").click()
    assert (names()[:3], names()[-1]) == (["All rows", "m12", "m7"], "unlabelled")
    table.get_by_role("button", name="recall").click()
    assert (names()[:2], names()[-1]) == (["All rows", "m5"], "unlabelled")
    table.get_by_role("button", name="Rows").click()
    assert names()[-3:] == ["m10", "m11", "m12"]
    table.locator("th button").first.click()
    assert names() == ["All rows", *segments, "unlabelled"]
    table.get_by_role("searchbox").fill("M1")
    assert names() == ["All rows", "m1", "m10", "m11", "m12"]
    assert table.locator("output").inner_text() == "4 of 13 rows match “m1”."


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
    assert MARKUP in [one.replace("\N{WORD JOINER}", "") for one in shown]
    assert page.locator("b").count() == 0


def test_a_phone_needs_no_sideways_scrolling(lay_out, adult_report, handwriting, tmp_path):
    for path in (adult_report, handwriting.report(tmp_path / "digits.html")):
        assert lay_out(path, PHONE)(PAGE_WIDTH) <= PHONE


def test_a_phone_shows_the_verdict_first_and_keeps_names_and_labels(lay_out, adult_report):
    call = lay_out(adult_report, PHONE)
    first = "document.querySelector('#findings strong')"
    assert call(f"() => {first}.innerText") == "The gate failed."
    assert call(f"() => {first}.getBoundingClientRect().bottom") < 250
    assert call(SMALLEST_TEXT) >= 12
    lefts = """() => [...document.querySelectorAll(".scroll")].flatMap(box => {
        box.scrollLeft = 1000;
        const left = box.querySelector("td").getBoundingClientRect().left;
        return box.scrollLeft ? [left - box.getBoundingClientRect().left] : [];
    })"""
    assert len(scrolled := call(lefts)) >= 3
    assert scrolled == pytest.approx([0] * len(scrolled), abs=1)


def test_the_slider_never_covers_the_column_heads(lay_out, long_report):
    on_top = """() => {
        const table = document.querySelector("#rates .scroll");
        table.scrollIntoView();
        table.scrollTop = 400;
        const head = table.querySelectorAll("th")[2], box = head.getBoundingClientRect();
        return head.contains(document.elementFromPoint(box.right - 20, box.top + 10));
    }"""
    assert lay_out(long_report, 1000)(on_top)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_themes(lay_out, adult_report, scheme):
    call = lay_out(adult_report, 1000)
    if scheme == "dark":
        call(APPLY_MEDIA, "dark")
    paper = call("() => getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") is (scheme == "light")
    for stop in (0, 30, 60, 90):
        call(MOVE_SLIDER, stop)
        assert call(LOWEST_CONTRAST) >= 4.5


def test_print_is_whole_and_legible_and_marks_a_trial(lay_out, long_report):
    call = lay_out(long_report, A4)
    call(MOVE_SLIDER, 20)
    cut = """() => [...document.querySelectorAll(".scroll, .chart")].filter(
        e => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1
    ).length"""
    assert call(cut) >= 2
    call(APPLY_MEDIA, "print")
    assert call(cut) == 0
    assert call(PAGE_WIDTH) <= A4
    # A pixel is three quarters of a point.
    assert 0.75 * call(SMALLEST_TEXT) >= 8
    printed = call("() => document.body.innerText")
    assert "Trial threshold" in printed
    assert "Reset" not in printed
