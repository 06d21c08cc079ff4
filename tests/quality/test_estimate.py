import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import f1_score, roc_auc_score

import polconf as pcf


def rows(n, seed, shift=0.0, segments=1):
    """The model is too sure of itself, so its scores must be calibrated."""
    random = np.random.default_rng(seed)
    x = random.normal(shift, 1, n)
    y = random.random(n) < expit(1.5 * x - 1)
    return pl.DataFrame({"g": np.arange(n) % segments, "s": expit(3 * x), "y": y})


def test_by_hand(run):
    # A score of 0.2 means a chance of 1/4, and 0.8 one of 3/4.
    reference = {"y": [1, 0, 0, 0, 1, 1, 1, 0, None], "s": [0.2] * 4 + [0.8] * 5}
    known = pcf.binary(reference, truth="y", score="s")
    ev = run.binary({"s": [0.2, 0.1, 0.8, None]}, score="s").evaluation
    query = ev.estimate(known, ["tp", "recall", "precision", "roc_auc"])
    row = query.collect().row(0, named=True)
    assert query.collect().schema == query.schema
    found = [row[f"estimated_{name}"] for name in ("tp", "recall", "precision", "roc_auc")]
    pairs = 0.25 * 0.375 + 0.25 * 1.125 + 0.75 * 1.625
    assert found == pytest.approx([0.75, 0.6, 0.75, pairs / (1.25 * 1.75)])
    assert (row["n"], row["n_missing"]) == (3, 1)


@pytest.mark.parametrize("weight", [None, "w"])
def test_against_scikit_learn(engine, weight):
    reference, now = (
        rows(2_000, seed, shift).with_columns(pl.col("s").round(2), w=pl.int_range(2_000) % 3 + 1)
        for seed, shift in [(0, 0), (1, 0.7)]
    )
    ev = pcf.binary(now, truth="y", score="s", weight=weight, engine=engine)
    row = ev.estimate(reference, ["f1", "roc_auc", "gini"]).collect().row(0, named=True)
    w = now["w"].to_numpy() if weight else np.ones(now.height)
    chance = IsotonicRegression().fit(reference["s"], reference["y"], w).predict(now["s"])
    y, s = np.repeat([1, 0], now.height), np.tile(now["s"], 2)
    expected = np.concatenate([w * chance, w * (1 - chance)])
    auc = roc_auc_score(y, s, sample_weight=expected)
    assert row["estimated_f1"] == pytest.approx(f1_score(y, s >= 0.5, sample_weight=expected))
    assert row["estimated_roc_auc"] == pytest.approx(auc)
    assert row["estimated_gini_low"] == pytest.approx(2 * row["estimated_roc_auc_low"] - 1)


def test_intervals_cover_what_the_labels_give_after_a_shift():
    names, covered = ["recall", "precision", "roc_auc"], []
    for seed in range(30):
        ev = pcf.binary(rows(8_000, seed, 0.6, segments=8), truth="y", score="s")
        found = ev.estimate(rows(3_000, 100 + seed), names, by="g").collect()
        found = found.hstack(ev.metrics(names, by="g").collect()[names])
        inside = (pl.col(n).is_between(f"estimated_{n}_low", f"estimated_{n}_high") for n in names)
        covered.append(found.select(inside))
    assert all(0.9 < share < 0.99 for share in pl.concat(covered).mean().row(0))


@pytest.mark.parametrize(("size", "as_given"), [(5_000, True), (200, False)])
def test_probabilities_are_kept_where_a_large_reference_bears_them_out(size, as_given):
    chance = 1 / (1 + (1 - (pl.col("s") / (1 - pl.col("s"))).log() / 2).exp())
    reference, now = (rows(n, seed).with_columns(s=chance) for n, seed in [(size, 0), (500, 1)])
    found = pcf.binary(now, truth="y", score="s").estimate(reference, "prevalence").collect()
    value, low, high = found.row(0)[2:]
    assert (value == pytest.approx(now["s"].mean())) is as_given
    assert low < now["y"].mean() < high


def test_other_scales_and_summaries_give_the_same():
    reference, now = (rows(2_000, seed).with_columns(pl.col("s").round(2)) for seed in (0, 1))
    ev, known = pcf.binary(now, score="s"), pcf.binary(reference, truth="y", score="s")
    expected = pytest.approx(ev.estimate(known).collect().row(0), rel=1e-5)
    assert ev.estimate(known.summary().collect()).collect().row(0) == expected
    assert pcf.from_summary(ev.summary().collect()).estimate(known).collect().row(0) == expected
    now, reference = (t.with_columns(s=800 - 400 * pl.col("s")) for t in (now, reference))
    points = pcf.binary(now, truth="y", score="s", higher_is="negative", threshold=600)
    assert points.estimate(reference).collect().row(0) == expected


def test_repeating_a_customer_narrows_nothing():
    reference, now = (rows(500, seed).with_row_index("c") for seed in (0, 1))
    once = pcf.binary(now, truth="y", score="s").estimate(reference, "recall").collect()
    often = pcf.binary(pl.concat([now] * 9), truth="y", score="s", cluster="c")
    found = often.estimate(pl.concat([reference] * 9), "recall").collect()
    assert found.row(0)[2:] == pytest.approx(once.row(0)[2:], rel=1e-5)


def test_empty_tables_and_segments_with_no_score(engine):
    known = pcf.binary(rows(100, 0), truth="y", score="s")
    table = pl.DataFrame({"g": ["a", None], "s": [None, 0.1]})
    found = pcf.binary(table, score="s", engine=engine).estimate(known, "precision", by="g")
    assert found.collect().rows() == [("a", 0, 1, None, None, None), (None, 1, 0, None, None, None)]
    empty = pcf.binary(table.clear(), score="s", engine=engine).estimate(known, "recall")
    assert empty.collect().rows() == [(0, 0, None, None, None)]


def test_mistakes():
    table = rows(100, 0)
    ev = pcf.binary(table, truth="y", score="s")
    for act, message in [
        (lambda: ev.estimate(table.drop("y")), "reference with labels"),
        (lambda: ev.estimate(table.filter("y")).collect(), "both classes"),
        (lambda: ev.estimate(table, "log_loss"), "has no estimate"),
        (lambda: ev.estimate(table).sql(), "no SQL form"),
        (lambda: pcf.binary(table, truth="y", pred="y").estimate(table), "needs scores"),
    ]:
        with pytest.raises(pcf.PolconfError, match=message):
            act()
