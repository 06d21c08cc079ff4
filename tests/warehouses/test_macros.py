"""sql/duckdb/macros.sql gives the library's answers."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.sql_files.questions import QUESTIONS
from tests.test_sql_files import EXPECTED, FOLDER, PREDICTIONS

WEIGHTED = PREDICTIONS.with_columns(w=pl.Series([0.5, 2, 0, 1.5, 3, None, 1, 1], strict=False))


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        connection.execute((FOLDER / "duckdb" / "macros.sql").read_text())
        connection.from_arrow(WEIGHTED.to_arrow()).create("cells")
        yield connection


def assert_same(found, expected):
    assert found.drop_in_place("problem").is_null().all()
    assert_frame_equal(found, expected, abs_tol=1e-12, rel_tol=1e-12)


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.name)
def test_each_macro(database, question):
    call = f"FROM polconf_{question.name}('cells', 'truth', '{question.prediction}'"
    expected = EXPECTED[question.name].collect()
    assert_same(database.sql(f"{call}, segments := ['segment'])").pl(), expected)
    assert_same(database.sql(f"{call})").pl(), question.query(PREDICTIONS, []).collect())
    roles = {"truth": "truth", question.prediction: question.prediction, "weight": "w"}
    found = database.sql(f"{call}, weight := 'w', segments := ['segment'])").pl()
    assert_same(found, question.query(WEIGHTED, ["segment"], **roles).collect())
    if question.is_binary:
        found = database.sql(f"{call}, positive := 0, segments := ['segment'])").pl()
        assert_same(found, question.query(PREDICTIONS, ["segment"], 0).collect())


@pytest.mark.parametrize(("labels", "positive"), [("1, -1", ""), ("'a', 'b'", ", positive := 'a'")])
def test_a_threshold_takes_scores_and_leaves_nan_out(database, labels, positive):
    database.sql(
        f"""CREATE OR REPLACE TABLE cut AS SELECT [{labels}][i] AS y, s::DOUBLE AS s, 2.5 AS w
        FROM (VALUES (1, '0.7'), (1, '0.69'), (2, '9'), (2, 'NaN')) AS v(i, s)"""
    )
    call = f"SELECT n_missing, tp, fp, fn FROM polconf_metrics('cut', 'y', 's'{positive}"
    assert database.sql(f"{call}, threshold := 0.7)").fetchall() == [(1, 1, 1, 1)]
    weighted = database.sql(f"{call}, threshold := 0.7, weight := 'w')")
    assert weighted.fetchall() == [(1, 2.5, 2.5, 2.5)]


def test_a_file_and_several_segments(database, adult):
    query = pcf.binary(adult, truth="income", score="score")
    found = database.sql(
        f"FROM polconf_auc_ks('{adult}', 'income', 'score', segments := ['sex', 'race'])"
    )
    assert_same(found.pl(), query.metrics(["roc_auc", "ks"], by=["sex", "race"]).collect())


def test_odd_names_and_labels(database):
    odd = pl.DataFrame({"a.*": ["it's", "no"], "source": ["it's", "it's"], 'x"; --': [1, 1]})
    database.from_arrow(odd.to_arrow()).create("odd")
    call = "polconf_metrics('odd', 'a.*', 'source', positive := 'it''s', segments := ['x\"; --'])"
    assert database.sql(f"FROM {call}").pl().select('x"; --', "tp", "fp").rows() == [(1, 1, 1)]


@pytest.mark.parametrize("positive", ["", ", positive := 1"])
def test_a_third_label_gives_null(database, positive):
    database.sql("CREATE OR REPLACE VIEW three AS SELECT range AS y FROM range(3)")
    found = database.sql(f"FROM polconf_metrics('three', 'y', 'y'{positive})").pl()
    assert found.select("n", "recall").rows() == [(None, None)]
    assert found["problem"].item().startswith("The labels are not")


def test_a_segment_cannot_pass_for_a_result(database):
    with pytest.raises(duckdb.Error, match="name of a column of the result"):
        database.sql("FROM polconf_confusion('cells', 'truth', 'pred', segments := ['truth'])").pl()
