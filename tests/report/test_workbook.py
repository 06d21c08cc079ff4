import sys
import zipfile
from datetime import UTC, date, datetime
from math import inf

import fastexcel
import polars as pl
import pytest

import polconf as pcf
from polconf.cli.formats import to_xlsx
from polconf.cli.running import run as command
from tests.report.conftest import counted

TEXTS = ["=1+1", "007", "https://example.com", "{=A1}", "<r><t>x</t></r>", "1e5", "_x0041_", "é界"]


def sheet(workbook, name=0):
    return fastexcel.read_excel(workbook).load_sheet(name).to_polars()


def test_a_result_keeps_text_as_text_and_every_digit(tmp_path):
    data = pl.DataFrame({"=g": TEXTS * 3, "y": 1, "p": [1] * len(TEXTS) + [0] * 2 * len(TEXTS)})
    data.write_parquet(source := tmp_path / "preds.parquet")
    given = f"metrics {source} --truth y --pred p --by =g --metrics recall,fpr --output"
    path = tmp_path / "out.xlsx"
    assert command([*given.split(), str(path)]) == 0
    found = sheet(path)
    assert found["=g"].to_list() == sorted(TEXTS)
    assert found["recall"].to_list() == [1 / 3] * len(TEXTS)
    assert found["fpr"].null_count() == len(TEXTS)
    cells = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in cells
    assert "hyperlink" not in cells


@pytest.mark.parametrize(
    ("value", "read"),
    [
        (2**53 + 1, "9007199254740993"),
        (-inf, "-inf"),
        (True, True),
        (date(2026, 3, 1), datetime(2026, 3, 1)),
        (date(1850, 3, 1), "1850-03-01"),
        (datetime(2026, 3, 1, 7, tzinfo=UTC), "2026-03-01 07:00:00+00:00"),
    ],
)
def test_what_a_sheet_cannot_hold_is_written_as_text(value, read):
    assert sheet(to_xlsx(pl.DataFrame({"a": [value]}))).item() == read


def test_a_result_that_a_sheet_would_cut_short_is_refused():
    for frame in (pl.DataFrame({"a": ["x" * 32_768]}), pl.select(a=pl.int_range(2**20))):
        with pytest.raises(pcf.UsageError, match="Write CSV or Parquet"):
            to_xlsx(frame)


def test_the_reports_tables(tmp_path, without_extra):
    evaluation = pcf.binary(**counted(**{"=a": (90, 10, 10, 90), "007": (50, 10, 50, 90)}))
    path = evaluation.report(tmp_path / "out.xlsx", by="g", rules="recall >= 0.8")
    names = fastexcel.read_excel(path).sheet_names
    assert names[:4] == ["Findings", "Summary", "Gate", "Worst segments"]
    assert sheet(path)["Finding"][1] == "The gate failed."
    segments = sheet(path, "Segments")
    assert segments["g", "recall_mark"].rows()[1:] == [("007", "fails, worse"), ("=a", None)]
    expected = evaluation.metrics("recall", by="g", ci=0.95).collect()
    for column in ("recall", "recall_low", "recall_high"):
        assert segments[column][1:].to_list() == pytest.approx(expected[column].to_list(), 1e-15)


def test_a_missing_extra_says_what_to_install(monkeypatch, income, tmp_path):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(pcf.UsageError, match="extra 'xlsx'"):
        income.report(tmp_path / "out.xlsx")
