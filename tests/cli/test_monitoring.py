import polars as pl
import pytest

import polconf as pcf

TASK = ["--truth", "income", "--score", "score"]


@pytest.fixture
def files(adult, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pl.read_parquet(adult).head(2_000)
    rows.head(1_000).write_parquet("before.parquet")
    rows.tail(1_000).drop("income").write_parquet("now.parquet")
    return pcf.binary("before.parquet", truth="income", score="score")


@pytest.mark.parametrize("saved", ["saved.parquet", "saved.csv"])
def test_a_summary_is_written_and_read(polconf, files, saved):
    polconf.text("summary", "before.parquet", *TASK, "--by", "sex", "--output", saved)
    polconf.text(
        "metrics", saved, "--from-summary", "--metrics", "tp,fn", "--output", "found.parquet"
    )
    assert pl.read_parquet("found.parquet").equals(files.metrics("tp,fn").collect())
    assert "--threshold is for rows" in polconf.mistake(
        "metrics", saved, "--from-summary", "--threshold", "0"
    )


def test_an_estimate_takes_labelled_rows_or_their_summary(polconf, files):
    files.summary().collect().write_parquet("saved.parquet")
    expected = pcf.binary("now.parquet", score="score").estimate(files, "recall").collect().row(0)
    for reference in (["before.parquet", "--truth", "income"], ["saved.parquet"]):
        asked = ["--score", "score", "--metrics", "recall", "--reference", *reference]
        polconf.text("estimate", "now.parquet", *asked, "--output", "found.parquet")
        assert pl.read_parquet("found.parquet").row(0) == pytest.approx(expected)


def test_features_take_edges(polconf, files):
    asked = ["drift", "now.parquet", "--score", "score", "--baseline", "before.parquet"]
    polconf.text(
        *asked, "--features", "age", "--edges", "age:30:50", "--detail", "--output", "bins.parquet"
    )
    bins = pl.read_parquet("bins.parquet")["bin"].to_list()
    assert bins == ["(-inf, 30]", "(30, 50]", "(50, inf]", None]
    assert "a name and numbers" in polconf.mistake(*asked, "--edges", "age:old")
