"""Averages over some of the classes, and over the rows of a multilabel task."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import polconf as pcf
from tests.core import test_multilabel_scores as tags
from tests.core.test_vectors import needs_typed_lists, sample, values
from tests.core.values import assert_rows, near
from tests.inference.test_linearisation import errors, nudged_error

SETS = {
    "y": [["a", "b"], ["a"], [], ["c"], [], None],
    "p": [["b", "b"], ["a", "c"], [], [], ["a"], ["a"]],
}


def test_hand_worked_means_over_rows(run):
    ev = run.multilabel(SETS, truth="y", pred="p")
    names = ["precision", "recall", "tp", "subset_accuracy"]
    # A row with labels and no prediction has precision 0. One with neither has none.
    assert_rows(ev.metrics(names, average="samples"), [(5, 1, 1.5 / 4, 1.5 / 3, 2, 0.2)])
    filled = ev.metrics(names[:2], average="samples", zero_division=1)
    assert_rows(filled, [(5, 1, 3.5 / 5, 3.5 / 5)])


@needs_typed_lists
def test_hand_worked_rankings_of_rows(run):
    data = {
        "Y": [[1, 0, 0], [0, 1, 1], [0, 0, 0]],
        "S": [[0.5, 0.5, 0.1], [0.6, 0.7, 0.2], [0.1] * 3],
    }
    ev = run.multilabel(data, **tags.SCORED, labels=["a", "b", "c"])
    found = ev.metrics(["roc_auc", "average_precision"], average="samples")
    assert_rows(found, [(3, 0, (0.75 + 0.5) / 2, (1 / 2 + 5 / 6) / 2)])


def mixed_rows(rows):
    y, s, w = tags.sample(rows)
    at = y.any(axis=1) & ~y.all(axis=1)
    y, s, w = y[at], s[at], w[at]
    return pl.DataFrame({"Y": y, "S": s, "w": w, "g": np.arange(len(w)) // 3}), y, s, w


def test_means_over_rows_agree_with_scikit_learn(engine):
    data, y, s, w = mixed_rows(100)
    ev = pcf.multilabel(data, **tags.SCORED, weight="w", engine=engine)
    given = {"average": "samples", "sample_weight": w}
    expected = (
        *sk.precision_recall_fscore_support(y, s >= 0.5, zero_division=0, **given)[:3],
        sk.jaccard_score(y, s >= 0.5, **given),
        sk.roc_auc_score(y, s, **given),
        sk.average_precision_score(y, s, **given),
    )
    names = ["precision", "recall", "f1", "jaccard", "roc_auc", "average_precision"]
    assert values(ev, names, average="samples") == near(expected)
    overall = ev.metrics(names, by="g", totals=True, average="samples").collect()[names].row(-1)
    assert overall == near(expected)


@pytest.mark.parametrize("design", [{}, {"weight": "w", "cluster": "g"}], ids=str)
@pytest.mark.parametrize("over", [None, [0, 2]])
@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_errors_of_multilabel_averages_are_those_of_nudged_weights(design, average, over):
    data, y, s, _ = mixed_rows(36)
    y, s = y[:, over or [0, 1, 2]], s[:, over or [0, 1, 2]]
    data = data if over else data.with_columns(Y=y, S=s)
    hits, sizes = 2 * (y & (s >= 0.5)), y.astype(int) + (s >= 0.5)

    def precision_at_positives(y, s, w):
        above = s >= s[y, None]
        return np.average(above @ (w * y) / (above @ w), weights=w[y])

    def f1(w):
        if average == "samples":
            at = sizes.any(axis=1)
            return np.average(hits[at].sum(1) / sizes[at].sum(1), weights=w[at])
        return (
            np.mean(w @ hits / (w @ sizes))
            if average == "macro"
            else (w @ hits).sum() / (w @ sizes).sum()
        )

    def ap(w):
        if average == "samples":
            at = y.any(axis=1)
            each = [
                precision_at_positives(*row, np.ones(y.shape[1]))
                for row in zip(y[at], s[at], strict=True)
            ]
            return np.average(each, weights=w[at])
        if average == "micro":
            return precision_at_positives(y.ravel(), s.ravel(), w.repeat(y.shape[1]))
        return np.mean([precision_at_positives(*label, w) for label in zip(y.T, s.T, strict=True)])

    ev = pcf.multilabel(data, **tags.SCORED, **design)
    found = errors(ev, ["f1", "average_precision"], average=average, over=over).row(0)
    # Rows that have no value are not counted in n / (n - 1).
    assert found == pytest.approx([nudged_error(one, data, **design) for one in (f1, ap)], rel=0.02)


@pytest.mark.parametrize("average", ["macro", "micro", "samples"])
def test_the_bootstrap_of_multilabel_averages_is_near_the_linear_interval(engine, average):
    data, y, s, _ = mixed_rows(400)
    data = data.with_columns(Y=y[:, :3], S=s[:, :3], T=s[::-1, :3].copy())
    ev, names = pcf.multilabel(data, **tags.SCORED, engine=engine), ["f1", "roc_auc"]
    for query in (ev.metrics, lambda *names, **given: ev.compare(*names, scores="T", **given)):
        linear, drawn = (
            query(names, average=average, ci=0.9, ci_method=method)
            .collect()
            .select("^.*_(low|high)$")
            for method in ("linear", "bootstrap")
        )
        assert drawn.to_numpy() == pytest.approx(linear.to_numpy(), abs=0.012)


def test_means_over_rows_are_refused_where_they_mean_nothing():
    single = {"y": ["a"], "p": ["a"]}
    with pytest.raises(pcf.UsageError, match="for sets of labels"):
        pcf.multiclass(single, truth="y", pred="p").metrics(average="samples")
    with pytest.raises(pcf.UsageError, match="for sets of labels"):
        pcf.f1("y", "p", labels=["a", "b"], average="samples")
    with pytest.raises(pcf.UsageError, match="Name all in labels="):
        pcf.multilabel(SETS, truth="y", pred="p").metrics("fpr", average="samples")


ENTITIES = {"y": ["O", "O", "O", "PER", "PER", "LOC"], "p": ["O", "O", "PER", "PER", "O", "LOC"]}


def test_other_classes_still_count_as_mistakes(run):
    ev = run.multiclass(ENTITIES, truth="y", pred="p").evaluation
    names, over = ["precision", "fp", "accuracy"], {"average_over": ["PER", "LOC"]}
    assert values(ev, names, **over) == near((0.75, 1, 4 / 6))
    assert values(ev, "f1", average="micro", **over) == near((2 / 3,))


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_chosen_classes_agree_with_scikit_learn(engine, average):
    (y, logits, w), over = sample(300, 4), [3, 1]
    p, given = softmax(logits, axis=1), {"average": average, "sample_weight": w}
    ev = pcf.multiclass({"y": y, "s": p, "w": w}, truth="y", scores="s", weight="w", engine=engine)
    expected = (
        *sk.precision_recall_fscore_support(y, p.argmax(1), labels=over, **given)[:3],
        sk.roc_auc_score(np.eye(4)[y][:, over], p[:, over], **given),
    )
    names = ["precision", "recall", "f1", "roc_auc"]
    assert values(ev, names, average=average, average_over=over) == near(expected)


def test_chosen_labels_of_rows_agree_with_scikit_learn(engine):
    data, y, s, _ = mixed_rows(100)
    ev, over = pcf.multilabel(data, **tags.SCORED, engine=engine), [0, 2]
    expected = sk.f1_score(y, s >= 0.5, labels=over, average="samples", zero_division=0)
    assert values(ev, "f1", average="samples", average_over=over, zero_division=0) == near(
        (expected,)
    )


def test_intervals_of_chosen_classes(engine):
    y, logits, _ = sample(500, 3)
    logits[y == 0, 0] += 5
    data = {"y": y, "s": logits, "p": logits.argmax(1)}
    ev = pcf.multiclass(data, truth="y", scores="s", score_is="logit", engine=engine)
    names, bounds = ["f1", "roc_auc", "roc_auc_ovo"], "^.*_(low|high)$"
    linear, drawn = (
        ev.metrics(names, average_over=[2], ci=0.9, ci_method=method)
        .collect()
        .select(bounds)
        .row(0)
        for method in ("linear", "bootstrap")
    )
    assert drawn == pytest.approx(linear, abs=0.012)
    alone = ev.per_class(names[:2], ci=0.9, ci_method="linear").collect().select(bounds).row(2)
    assert linear[:4] == pytest.approx(alone, abs=1e-3)


def test_chosen_classes_that_are_mistakes(engine):
    ev = pcf.multiclass(ENTITIES, truth="y", pred="p", engine=engine)
    with pytest.raises(pcf.DataError, match="not among the labels 'LOC', 'O', 'PER'"):
        ev.metrics(average_over=["PER", "loc"]).collect()
    named = pcf.multiclass(ENTITIES, truth="y", pred="p", labels=["O", "PER", "LOC", "ORG"])
    assert values(named, "recall", average_over=["PER", "ORG"]) == (0.5,)
    for over, match in [(["loc"], "which is no class"), ("PER", "a list"), ([], "each class once")]:
        with pytest.raises(pcf.UsageError, match=match):
            named.metrics(average_over=over)
    with pytest.raises(pcf.UsageError, match="would change nothing"):
        ev.metrics("accuracy", average_over=["PER"])
    with pytest.raises(pcf.UsageError, match="average_over= is for several classes"):
        pcf.binary({"y": [1]}, truth="y", pred="y").metrics(average_over=[1])


def test_gates_on_chosen_classes_and_on_rows(engine, tmp_path):
    ev = pcf.multiclass(ENTITIES, truth="y", pred="p", engine=engine)
    (rules := tmp_path / "gate.toml").write_text(
        'version = 1\nmin_n = 1\nrules = ["recall >= 0.6"]\naverage_over = ["PER"]'
    )
    assert ev.check(rules).status == "fail"
    assert ev.check(rules, average_over=["LOC"]).status == "pass"
    sets = pcf.multilabel(SETS, truth="y", pred="p", engine=engine)
    assert sets.check("precision <= 0.375", average="samples", min_n=1).status == "pass"
    assert sets.check("precision <= 0.375", min_n=1).status == "fail"
