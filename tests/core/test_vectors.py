"""Scores in one column: lists, arrays and Spark ML's vectors."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import polconf as pcf
from polconf.dtypes import ML_VECTOR
from tests.core.values import assert_rows, near

LISTED = {"truth": "y", "scores": "s"}
PETS = ["dog", "cat", "fox"]
ROWS = {
    "y": ["dog", "cat", "fox", "cat", "dog", None, "fox"],
    "s": [
        [0.5, 0.25, 0.25],
        [0.5, 0.5, 0.0],
        [0.125, 0.125, 0.75],
        [0.25, 0.5, 0.25],
        [0.5, None, 0.5],
        [1.0, 0.0, 0.0],
        [float("nan"), 0.5, 0.5],
    ],
    "g": [1, 1, 1, 1, 2, 2, 2],
}
NAMES = ["accuracy", "roc_auc", "log_loss", "brier", "top_k_accuracy(1)", "roc_auc_ovo"]
needs_typed_lists = pytest.mark.not_on("snowflake", reason="its arrays have no type of item")


def sample(rows=600, classes=7):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    logits = random.normal(size=(rows, classes)) + 1.5 * np.eye(classes)[y]
    return y, logits, random.uniform(0.1, 3, rows)


def values(evaluation, names, **options):
    return evaluation.metrics(names, **options).collect().row(0)[2:]


@needs_typed_lists
def test_hand_worked_lists(run):
    result = run.multiclass(ROWS, **LISTED, labels=PETS).metrics(NAMES, by="g")
    auc, loss = (2.5 / 3 + 1 + 1) / 3, (3 * np.log(2) - np.log(0.75)) / 4
    brier, ovo = (0.375 + 0.5 + 0.09375 + 0.375) / 4, (0.75 + 5) / 6
    assert_rows(result, [(1, 4, 0, 0.75, auc, loss, brier, 0.75, ovo), (2, 0, 3, *[None] * 6)])


@needs_typed_lists
def test_logits_in_lists_with_numbered_classes(run):
    y, logits, _ = sample(30, 3)
    ev = run.multiclass({"y": y, "s": logits.tolist()}, **LISTED, score_is="logit")
    p = softmax(logits, axis=1)
    expected = sk.log_loss(y, p), sk.roc_auc_score(y, p, multi_class="ovr")
    assert ev.metrics(["log_loss", "roc_auc"]).row(0)[2:] == near(expected)


@needs_typed_lists
@pytest.mark.parametrize("row", [[0.5, 0.5], [0.25] * 4])
def test_a_row_of_another_length_is_a_fault(run, row):
    ev = run.multiclass({"y": PETS[:2], "s": [[1.0, 0.0, 0.0], row]}, **LISTED, labels=PETS)
    run.assert_invalid(ev.metrics, "roc_auc", f"length {len(row)}, but there are 3 classes")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["array", "float32", "list", "columns"])
def test_each_form_agrees_with_scikit_learn(engine, form, weighted):
    y, logits, w = sample()
    p = softmax(logits, axis=1).astype("f4" if form == "float32" else "f8")
    data = pl.DataFrame({"y": y, "w": w, "s": p.tolist() if form == "list" else p})
    scores = {k: f"p{k}" for k in range(7)} if form == "columns" else "s"
    data = data.with_columns(**{f"p{k}": p[:, k] for k in range(7)})
    ev = pcf.multiclass(
        data, truth="y", scores=scores, weight="w" if weighted else None, engine=engine
    )
    given, hot = {"sample_weight": w if weighted else None}, np.eye(7)[y]
    names = ["f1", "top_k_accuracy(3)", "log_loss", "roc_auc", "average_precision"]
    assert values(ev, names) == near(
        (
            sk.f1_score(y, p.argmax(1), average="macro", **given),
            sk.top_k_accuracy_score(y, p, k=3, **given),
            np.average(
                -np.log(p[np.arange(len(y)), y].astype(float)), weights=given["sample_weight"]
            ),
            sk.roc_auc_score(hot, p, **given),
            sk.average_precision_score(hot, p, **given),
        )
    )
    for average in ("micro", "weighted"):
        expected = sk.roc_auc_score(hot, p, average=average, **given)
        assert values(ev, "roc_auc", average=average) == near((expected,))


def test_ties_segments_and_totals_agree_with_scikit_learn(engine):
    y, logits, _ = sample(6_000, 4)
    scores, g = logits.round(), np.arange(len(y)) % 2
    data = pl.DataFrame({"y": y, "s": scores, "g": g})
    ev = pcf.multiclass(data, **LISTED, score_is="raw", engine=engine)
    names, hot = ["roc_auc", "average_precision"], np.eye(4)[y]
    for row, at in enumerate([g == 0, g == 1, g >= 0]):
        expected = [f(hot[at], scores[at]) for f in (sk.roc_auc_score, sk.average_precision_score)]
        assert ev.metrics(names, by="g", totals=True).collect()[names].row(row) == near(
            (*expected,)
        )
    each = ev.per_class("roc_auc").collect()["roc_auc"].to_list()
    assert each == near(sk.roc_auc_score(hot, scores, average=None).tolist())


def test_lists_give_the_intervals_and_verdicts_of_columns(engine):
    y, logits, _ = sample(120, 3)
    columns = {f"p{k}": softmax(logits, axis=1)[:, k] for k in range(3)}
    data = pl.DataFrame({"y": y, "s": softmax(logits, axis=1)} | columns)
    listed, mapped = (
        pcf.multiclass(data, truth="y", scores=scores, engine=engine)
        for scores in ("s", dict(enumerate(columns)))
    )
    names = ["roc_auc", "log_loss", "top_k_accuracy(2)"]
    found, expected = (
        ev.metrics(names, ci=0.9, resamples=200).collect() for ev in (listed, mapped)
    )
    assert found.row(0) == near(expected.row(0))
    assert listed.check("roc_auc >= 0.6", min_n=1)
    assert not listed.check("top_k_accuracy(1) >= 0.99")


def test_another_model_in_lists_is_compared(engine):
    y, logits, _ = sample(120, 3)
    data = pl.DataFrame({"y": y, "s": logits, "t": logits[::-1].tolist()})
    ev = pcf.multiclass(data, **LISTED, score_is="logit", engine=engine)
    found = ev.compare(["accuracy", "log_loss"], scores="t", resamples=200).collect()
    other = softmax(logits[::-1], axis=1)
    expected = [sk.accuracy_score(y, other.argmax(1)), sk.log_loss(y, other)]
    assert found["other_value"].to_list() == near(expected)


def test_an_unanswered_row_can_count_as_wrong(engine):
    ev = pcf.multiclass(
        pl.DataFrame(ROWS), **LISTED, labels=PETS, missing_pred="wrong", engine=engine
    )
    assert ev.metrics("accuracy").collect().row(0) == (6, 1, 0.5)


def test_thousands_of_named_classes(engine):
    labels, y = [f"c{k}" for k in range(3_000)], np.array([0, 2_999, 7])
    scores = np.zeros((3, 3_000))
    scores[[0, 1, 2, 2], [0, 2_999, 8, 7]] = 1, 1, 0.75, 0.25
    data = pl.DataFrame({"y": np.take(labels, y), "s": scores})
    ev = pcf.multiclass(data, **LISTED, labels=labels, engine=engine)
    assert values(ev, ["accuracy", "top_k_accuracy(2)", "roc_auc"]) == near((2 / 3, 1, 1))


def test_spark_vectors_in_parquet(engine, tmp_path):
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [0.5, 0.25, 0.25]},
        {"type": 0, "size": 3, "indices": [0, 2], "values": [0.75, 0.25]},
        None,
        {"type": 0, "size": 3, "indices": [1], "values": [1.0]},
    ]
    frame = pl.DataFrame({"y": [0.0, 2.0, 1.0, 1.0], "s": pl.Series(vectors, dtype=ML_VECTOR)})
    frame.write_parquet(path := tmp_path / "scored.parquet")
    found = pcf.multiclass(path, **LISTED, engine=engine).metrics("accuracy,log_loss").collect()
    assert_rows(found, [(3, 1, 2 / 3, np.log(2))])


@pytest.mark.on("spark")
def test_spark_vectors_in_a_dataframe(warehouse):
    from pyspark.ml.linalg import Vectors

    rows = [
        (0.0, Vectors.dense([0.5, 0.25, 0.25]), Vectors.dense([0.75, 0.25])),
        (2.0, Vectors.sparse(3, [0, 2], [0.75, 0.25]), Vectors.dense([0.5, 0.5])),
        (1.0, None, None),
        (1.0, Vectors.sparse(3, [1], [1.0]), Vectors.sparse(2, [1], [1.0])),
    ]
    frame = warehouse.connection.createDataFrame(rows, ["y", "s", "pair"])
    # PySpark cannot hand a null vector to Arrow.
    for source, engine, missing in [(frame, None, 1), (frame.where("s IS NOT NULL"), "polars", 0)]:
        found = pcf.multiclass(source, **LISTED, engine=engine).metrics("accuracy,log_loss")
        assert_rows(found.collect(), [(3, missing, 2 / 3, np.log(2))])
    two = pcf.binary(frame.where("y < 2"), truth="y", score="pair").metrics("brier")
    assert_rows(two.collect(), [(2, 1, 1 / 32)])


@pytest.mark.parametrize(
    ("data", "options", "match"),
    [
        ({"y": ["a"], "s": np.eye(2)[:1]}, {}, "Name the classes"),
        ({"y": [0], "s": np.eye(2)[:1]}, {"labels": [0, 1, 2]}, "length 2, but there are 3"),
        ({"y": [0], "s": [0.5]}, {}, "lists of numbers"),
        ({"y": [0], "s": [["a", "b"]]}, {}, "lists of numbers"),
        ({"y": [0], "s": [[1.0]]}, {}, "a number for each class"),
        ({"y": [0], "s": np.zeros((1, 50_001))}, {}, "limit of 50,000"),
    ],
)
def test_scores_that_cannot_be_read(data, options, match):
    with pytest.raises(pcf.UsageError, match=match):
        pcf.multiclass(pl.DataFrame(data), **LISTED, **options)


def test_a_label_past_the_scores_is_a_fault(engine):
    ev = pcf.multiclass(pl.DataFrame({"y": [1, 2], "s": np.eye(2)}), **LISTED, engine=engine)
    for name in ("accuracy", "roc_auc", "log_loss"):
        with pytest.raises(pcf.DataError, match="labels 2"):
            ev.metrics(name).collect()


@needs_typed_lists
def test_an_audit_of_lists(run):
    data = {"y": [*ROWS["y"], "dog"], "s": [*ROWS["s"], [0.5, 0.5]]}
    ev = run.multiclass(data, **LISTED, labels=PETS).evaluation
    found = dict(ev.audit().collect()["finding", "count"].rows())
    assert found == {"wrong_length": 1, "nan_score": 1, "missing_truth": 1, "missing_score": 2}


@needs_typed_lists
@pytest.mark.parametrize("scores", [[[0.25], [0.5], [0.0]], [[0.75, 0.25], [0.5, 0.5], [1.0, 0.0]]])
def test_a_binary_score_of_width_one_or_two(run, scores):
    ev = run.binary({"y": [1, 1, 0], "s": scores}, truth="y", score="s")
    assert ev.per_class(["recall", "roc_auc"]).row(1) == (1, 2, 0.5, 1.0)


def test_which_of_two_scores_is_the_positive(engine):
    y, logits, _ = sample(80, 2)
    p = softmax(logits, axis=1)
    data = pl.DataFrame({"y": y, "text": np.take(["a", "b"], y), "p": p, "z": logits})

    def found(**options):
        return values(pcf.binary(data, **options, engine=engine), ["roc_auc", "log_loss"])

    expected = near((sk.roc_auc_score(y, p[:, 1]), sk.log_loss(y, p)))
    assert found(truth="y", score="p", positive=0) == expected
    assert found(truth="text", score="p", positive="b") == expected
    assert found(truth="y", score="z", score_is="logit") == expected
    with pytest.raises(pcf.DataError, match="which of the two scores"):
        found(truth="text", score="p", positive="a")
    with pytest.raises(pcf.DataError, match="no probabilities"):
        found(truth="y", score="z")


@pytest.mark.parametrize("scores", [[[0.5], [0.5, 0.5]], [[0.5, 0.25, 0.25]] * 2])
def test_binary_scores_of_other_lengths_are_a_fault(engine, scores):
    ev = pcf.binary({"y": [0, 1], "s": scores}, truth="y", score="s", engine=engine)
    with pytest.raises(pcf.DataError, match="takes 1 or 2"):
        ev.metrics().collect()


@needs_typed_lists
def test_hand_worked_curves_and_calibration(run):
    ev = run.multiclass(ROWS, **LISTED, labels=PETS)
    points = ev.curve().filter(label="cat").select("threshold", "tp", "fp")
    assert points.rows() == [(None, 0, 0), (0.5, 2, 0), (0.25, 2, 1), (0.125, 2, 2)]
    bins = ev.calibration(4, "uniform").select("n", "mean_score", "event_rate")
    assert_rows(bins, [(3, 0.5, 2 / 3), (1, 0.75, 1.0)])


@pytest.mark.parametrize("mapped", [False, True])
def test_curves_and_calibration_agree_with_scikit_learn(engine, mapped):
    y, logits, w = sample(200, 3)
    p, g, columns = softmax(logits, axis=1), np.arange(200) % 2, {k: f"z{k}" for k in range(3)}
    data = pl.DataFrame(
        {"y": y, "s": logits, "w": w, "g": g} | {f"z{k}": logits[:, k] for k in columns}
    )
    options = {"truth": "y", "scores": columns if mapped else "s", "score_is": "logit"}
    curves = pcf.multiclass(data, **options, weight="w", engine=engine).curve(by="g").collect()
    assert curves["g", "label"].n_unique() == 6
    for (group, label), curve in curves.group_by("g", "label"):
        at = g == group
        fpr, tpr, _ = sk.roc_curve(
            y[at] == label, p[at, label], sample_weight=w[at], drop_intermediate=False
        )
        assert curve["fpr", "tpr"].to_numpy() == pytest.approx(np.column_stack([fpr, tpr]))
    for strategy in ("uniform", "quantile"):
        bins = pcf.multiclass(data, **options, engine=engine).calibration(5, strategy).collect()
        expected = calibration_curve(p.argmax(1) == y, p.max(1), n_bins=5, strategy=strategy)
        assert pytest.approx(np.array(expected)) == bins["event_rate", "mean_score"].to_numpy().T


@pytest.mark.parametrize("method", ["curve", "calibration"])
@pytest.mark.parametrize(
    ("y", "row", "match"),
    [(0, [1.0], "length 1"), (0, [2.0, -1.0], "logit"), (5, [0.5, 0.5], "labels 5")],
)
def test_curves_and_calibration_keep_the_checks(engine, method, y, row, match):
    ev = pcf.multiclass({"y": [1, y], "s": [[0.5, 0.5], row]}, **LISTED, engine=engine)
    with pytest.raises(pcf.DataError, match=match):
        getattr(ev, method)().collect()


def test_top_class_calibration_is_that_of_a_binary_task(engine):
    y, logits, w = sample(200, 3)
    p, options = softmax(logits, axis=1), {"weight": "w", "cluster": "c", "engine": engine}
    data = {
        "y": y,
        "s": p,
        "w": w,
        "c": np.arange(200) // 4,
        "hit": p.argmax(1) == y,
        "top": p.max(1),
    }
    found = pcf.multiclass(data, **LISTED, **options).calibration(3, ci=0.9)
    expected = pcf.binary(data, truth="hit", score="top", **options).calibration(3, ci=0.9)
    assert_frame_equal(found.collect(), expected.collect())


@pytest.mark.parametrize("weight", [None, "w"])
def test_rankings_of_many_classes_agree_with_scikit_learn(engine, weight):
    y, logits, w = sample(1_500, 100)
    scores, hot = logits.round(3), np.eye(100)[y]
    data = {"y": y, "s": scores, "w": w}
    ev = pcf.multiclass(data, **LISTED, score_is="raw", weight=weight, engine=engine)
    for average in ("macro", "micro"):
        given = {"average": average, "sample_weight": data.get(weight)}
        expected = (f(hot, scores, **given) for f in (sk.roc_auc_score, sk.average_precision_score))
        assert values(ev, ["roc_auc", "average_precision"], average=average) == near((*expected,))
