import polars as pl
import pytest

TABLE = {
    "y": ["dog", "cat", "cat", "dog"],
    "tags": [[1, 0], [0, 1], [1, 1], [0, 0]],
    "s": [[0.75, 0.25], [0.25, 0.75], [0.625, 0.375], [0.5, 0.5]],
}


@pytest.fixture
def lists(tmp_path):
    pl.DataFrame(TABLE).write_parquet(path := tmp_path / "lists.parquet")
    return [path, "--scores", "s", "--labels", "dog,cat"]


def test_scores_in_one_column(polconf, lists):
    data = [*lists, "--truth", "y"]
    (row,) = polconf.rows("metrics", *data, "--metrics", "accuracy,recall", "--average-over", "cat")
    assert (row["accuracy"], row["recall"]) == (0.75, 0.5)
    assert [row["label"] for row in polconf.rows("curve", *data)] == ["dog"] * 5 + ["cat"] * 5
    bins = polconf.rows("calibration", *data, "--edges", "0.7")
    assert [row["event_rate"] for row in bins] == [0.5, 1]
    gate = ["check", *data, "--rule", "recall >= 0.9", "--min-n", 1, "--average-over"]
    assert [polconf(*gate, label).status for label in ("dog", "cat")] == [0, 1]
    assert "not for a multiclass task" in polconf.mistake("best-threshold", *data)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_thresholds_by_label(polconf, lists, tmp_path, ending):
    data, saved = [*lists, "--multilabel", "--truth", "tags"], tmp_path / f"best.{ending}"
    polconf("best-threshold", *data, "--maximize", "f1", "--output", saved)
    for threshold, hits in [(saved, [2, 2]), ("cat=0.5,dog=0.7", [1, 1]), (0.6, [2, 1])]:
        rows = polconf.rows("per-class", *data, "--metrics", "tp", "--threshold", threshold)
        assert [row["tp"] for row in rows] == hits
    (row,) = polconf.rows("metrics", *data, "--metrics", "recall", "--average", "samples")
    assert row["recall"] == pytest.approx(2.5 / 3)
