"""Draws the pictures of the README and the manual. From the root: python docs/images/make.py

Needs the extras `report` and `browser`, and Chromium on PATH.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import polconf as pcf

HERE = Path(__file__).parent

ev = pcf.binary("datasets/adult.parquet", truth="income", score="score")
chart = ev.metrics(["recall", "fpr"], by=["sex", "race"], ci=0.95).plot()
chart.save(HERE / "readme.png", scale_factor=1.25)

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    report = ev.report(
        Path(folder, "adult.html"), by="sex", rules=["recall >= 0.65"], challengers="score_logistic"
    )
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    page = browser.new_page(viewport={"width": 1120, "height": 1000})
    page.goto(report.as_uri())
    page.screenshot(path=HERE / "report.png")
