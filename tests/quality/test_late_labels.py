import duckdb
import polars as pl
import pytest

import polconf as pcf

PREDICTIONS = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, None],
        "s": [0.9, 0.8, 0.2, 0.7, 0.6],
        "g": ["a", "a", "b", "b", "b"],
        "y": [0, 0, 0, 0, 0],  # A stale copy, which must not be read.
    }
)
LABELS = pl.DataFrame({"id": [3, 2, 1, 9, None, None], "y": [1, 0, 1, 1, 1, 0], "g": "other"})
EXPECTED = [("a", 2, 0, 0.5, 1.0), ("b", 1, 2, 0.0, None)]


def result(predictions=PREDICTIONS, labels=LABELS, **options):
    evaluation = pcf.binary(
        predictions, truth="y", score="s", truth_from=labels, id="id", **options
    )
    return evaluation.metrics(["accuracy", "roc_auc"], by="g").collect().rows()


@pytest.fixture
def connected(run):
    if not run.raises:
        pytest.skip("This runner holds one table.")
    return run


def test_unmatched_rows_are_missing(connected):
    labels = connected.store(LABELS)
    evaluation = connected.binary(PREDICTIONS, truth="y", score="s", truth_from=labels, id="id")
    assert evaluation.metrics(["accuracy", "roc_auc"], by="g").rows() == EXPECTED


def test_a_repeated_id_is_an_error_that_an_audit_lists(connected):
    labels = connected.store(pl.concat([LABELS, LABELS.slice(1, 1)]))
    evaluation = connected.binary(PREDICTIONS, truth="y", score="s", truth_from=labels, id="id")
    with pytest.raises(pcf.DataError, match="several rows for the ids 2"):
        evaluation.metrics()
    assert evaluation.audit().select("finding", "count", "share", "examples").rows() == [
        ("duplicate_label", 1, 0.2, "2"),
        ("missing_truth", 2, 0.4, ""),
        ("unmatched_label", 3, pytest.approx(3 / 7), ""),
    ]


def test_emitted_sql_joins_and_gives_null_for_a_repeated_id():
    query = pcf.binary(
        pcf.table("preds"), truth="y", score="s", truth_from=pcf.table("labels"), id="id"
    ).metrics("accuracy")
    with duckdb.connect() as connection:
        connection.register("preds", PREDICTIONS.to_arrow())
        connection.register("labels", LABELS.to_arrow())
        assert connection.sql(query.sql()).fetchall() == [(3, 2, 1 / 3, None)]
        connection.register("labels", pl.concat([LABELS, LABELS]).to_arrow())
        ((*values, problem),) = connection.sql(query.sql()).fetchall()
        assert values == [None, None, None]
        assert "several rows" in problem


@pytest.mark.parametrize("kind", ["labels", "predictions"])
def test_a_relation_beside_a_file(tmp_path, kind):
    frames = {"predictions": PREDICTIONS, "labels": LABELS}
    frames[kind].write_parquet(path := tmp_path / "rows.parquet")
    with duckdb.connect() as connection:
        sources = {name: connection.from_arrow(rows.to_arrow()) for name, rows in frames.items()}
        assert result(**sources | {kind: path}) == EXPECTED


@pytest.mark.parametrize(
    ("truth", "positive"),
    [(pl.col("y") == 1, None), (pl.col("y").cast(pl.String).cast(pl.Categorical), "1")],
)
def test_types_of_ids_and_labels(engine, truth, positive):
    predictions = PREDICTIONS.with_columns(pl.col("id").cast(pl.String).cast(pl.Categorical))
    labels = LABELS.with_columns(truth, pl.col("id").cast(pl.String))
    assert result(predictions, labels, engine=engine, positive=positive) == EXPECTED
    assert result(PREDICTIONS.cast({"id": pl.UInt8}), engine=engine) == EXPECTED


def test_an_id_of_several_columns_and_lists_of_labels(engine):
    predictions = {"a": [1, 1], "b": ["x", "y"], "p": [["cat"], ["dog"]]}
    labels = {"a": [1, 1], "b": ["y", "x"], "y": [["dog"], ["cat", "dog"]]}
    evaluation = pcf.multilabel(
        predictions, truth="y", pred="p", truth_from=labels, id=["a", "b"], engine=engine
    )
    assert evaluation.metrics("subset_accuracy").collect().row(0) == (2, 0, 0.5)


def test_mistakes():
    with pytest.raises(pcf.UsageError, match="Int64 in the predictions and String in the labels"):
        result(labels=LABELS.cast({"id": pl.String}))
    with pytest.raises(pcf.UsageError, match="Give both"):
        pcf.binary(PREDICTIONS, truth="y", score="s", truth_from=LABELS)
