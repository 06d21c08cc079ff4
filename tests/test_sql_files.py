"""The folder sql/ is what the definitions generate, and its queries give the library's answers."""

from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.sql_files import sql_files

FOLDER = Path(__file__).parents[1] / "sql"
PREDICTIONS = pl.DataFrame(
    {
        "segment": ["b", "b", "b", "b", "a", "a", None, "b"],
        "truth": [0, 1, 0, 1, 1, 0, 1, None],
        "pred": [0, 1, 1, 1, 0, 0, 1, 1],
        "score": [0.2, 0.5, 0.5, 0.9, 0.1, 0.3, 0.7, 0.6],
    }
)
_HARD = pcf.binary(PREDICTIONS, truth="truth", pred="pred")
_SCORED = pcf.binary(PREDICTIONS, truth="truth", score="score")
_CLASSES = pcf.multiclass(PREDICTIONS, truth="truth", pred="pred")
EXPECTED = {
    "metrics": _HARD.metrics("all", by="segment"),
    "multiclass_metrics": _CLASSES.metrics(by="segment"),
    "confusion": _CLASSES.confusion(by="segment"),
    "per_class": _CLASSES.per_class(by="segment"),
    "roc_curve": _SCORED.curve(by="segment"),
    "auc_ks": _SCORED.metrics(["roc_auc", "ks"], by="segment"),
}


def test_folder_has_not_drifted():
    stored = {
        path.relative_to(FOLDER).as_posix(): path.read_text()
        for path in FOLDER.rglob("*")
        if path.is_file()
    }
    generated = {path: write() for path, write in sql_files().items()}
    stale = [path for path in stored | generated if stored.get(path) != generated.get(path)]
    assert not stale, "Run `polconf sql-files --output sql`."


@pytest.mark.parametrize("name", EXPECTED)
def test_ready_query_gives_the_library_answer(name):
    with duckdb.connect() as connection:
        connection.register("predictions", PREDICTIONS.to_arrow())
        result = connection.sql((FOLDER / "duckdb" / f"{name}.sql").read_text()).pl()
    assert result.drop_in_place("problem").is_null().all()
    assert_frame_equal(result, EXPECTED[name].collect(), check_dtypes=False, abs_tol=1e-12)
