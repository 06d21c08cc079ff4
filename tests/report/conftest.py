import html
import json
import re
import shutil
import socket
import sys

import numpy as np
import polars as pl
import pytest

import polconf as pcf

MARKUP = "</script><b>x"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def scored(rows=2_000, segments=3, seed=0):
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.3
    score = 1 / (1 + np.exp(0.5 - 2 * truth - random.normal(size=rows)))
    return pl.DataFrame({"y": truth, "p": score, "g": np.arange(rows) % segments})


def plain(markup):
    bare = re.sub(r"(?s)<script.*?</script>|<[^>]+>", " ", markup)
    return " ".join(html.unescape(bare).split())


class Page:
    def __init__(self, path):
        self.source = path.read_text("utf-8")
        self.sections = re.findall(r'<section id="([^"]+)"', self.source)

    def markup(self, section):
        (part,) = re.findall(f'(?s)<section id="{section}".*?</section>', self.source)
        return part

    def text(self, section):
        return plain(self.markup(section))

    def _cells(self, section, table):
        found = re.findall(r"(?s)<table.*?</table>", self.markup(section))[table]
        return [re.findall(r"(?s)<t[hd] .*?</t[hd]>", row) for row in found.split("<tr>")[1:]]

    def rows(self, section, table=0):
        """Without the heads."""
        return [[*map(plain, row)] for row in self._cells(section, table)[1:]]

    def marks(self, section, table=0):
        """By the row's name and the column's head."""
        heads, *rows = self._cells(section, table)
        return {
            (plain(row[0].partition("<span")[0]), plain(head)): plain(mark[0])
            for row in rows
            for head, cell in zip(heads, row, strict=True)
            if (mark := re.search(r'<span class="badge">.*?</span>', cell))
        }

    @property
    def slider(self):
        return json.loads(re.search(r'application/json">(.*?)</script>', self.source)[1])

    @property
    def statements(self):
        found = re.findall(r"(?s)<code>(.*?)</code></summary><pre>(.*?)</pre>", self.source)
        return {html.unescape(call): html.unescape(sql) for call, sql in found}


@pytest.fixture
def report(tmp_path):
    return lambda evaluation, **options: Page(evaluation.report(tmp_path / "out.html", **options))


def counted(**segments):
    """From each segment's tp, fp, fn and tn: the arguments of `pcf.binary`."""
    cells = [(1, 1), (0, 1), (1, 0), (0, 0)]
    rows = [(g, *cell, n) for g, ns in segments.items() for cell, n in zip(cells, ns, strict=True)]
    source = pl.DataFrame(rows, ["g", "y", "p", "k"], orient="row")
    return {"source": source, "truth": "y", "pred": "p", "count": "k"}


@pytest.fixture(scope="session")
def income(adult):
    return pcf.binary(adult, truth="income", score="score")


@pytest.fixture(scope="session")
def handwriting(digits):
    return pcf.multiclass(digits, truth="digit", scores={i: f"score_{i}" for i in range(10)})


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "--browser needs chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    """Through Marionette, since Playwright drives only its own builds of Firefox."""
    from marionette_driver.marionette import Marionette

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "--browser needs firefox on PATH"
    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    files = {"workspace": str(folder), "gecko_log": str(folder / "log")}
    browser = Marionette(port=port, bin=program, headless=True, prefs=QUIET_FIREFOX, **files)
    browser.start_session()
    yield browser
    browser.quit()
    browser.cleanup()


@pytest.fixture
def visit(chromium):
    """Opens a file, and fails the test on any console message, error or other request."""
    contexts, complaints = [], []

    def open_page(path, **options):
        contexts.append(chromium.new_context(offline=True, **options))
        page, url = contexts[-1].new_page(), path.as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url == url or complaints.append(request.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture(params=["chromium", "firefox"])
def lay_out(request):
    """Opens a file at a width, and gives a function that calls JavaScript functions on it."""

    def in_chromium(path, width):
        return request.getfixturevalue("visit")(
            path, viewport={"width": width, "height": 740}
        ).evaluate

    def in_firefox(path, width):
        # Its window cannot be as narrow as a phone, but a frame can.
        browser, outer = request.getfixturevalue("firefox"), path.with_name("frame.html")
        outer.write_text(f'<iframe src="{path.name}" width="{width}" height="740"></iframe>')
        browser.navigate(outer.as_uri())
        browser.switch_to_frame(0)
        return lambda function, argument=None: browser.execute_script(
            f"return ({function})(arguments[0])", [argument], sandbox=None
        )

    return in_chromium if request.param == "chromium" else in_firefox
