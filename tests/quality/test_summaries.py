import json
from math import inf, nan
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import polconf as pcf
from polconf.engines.on_polars import LOCAL, scan_frame
from polconf.ir.terms import col
from polconf.metrics.scores import SCORE_METRICS
from polconf.tasks.grid import with_cell

STORED = Path(__file__).parents[1] / "stored"
EXACT = [
    "tp",
    "recall",
    "precision",
    "mcc",
    "selection_rate",
    "prevalence",
    "log_loss",
    "brier",
    "oe_ratio",
    "ece",
]
RANKING = ["roc_auc", "gini", "ks", "average_precision", "partial_auc(0.2)"]
TASK = {"truth": "y", "score": "s"}


def rows(n=3_000, seed=0):
    random = np.random.default_rng(seed)
    s = expit(random.normal(-1, 1.5, n))

    def holed(values, share):
        return pl.Series(values).scatter(np.flatnonzero(random.random(n) < share), None)

    return pl.DataFrame(
        {
            "day": pl.Series(random.integers(20_480, 20_490, n)).cast(pl.Date),
            "g": holed(random.choice(["a", "b"], n), 0.1),
            "y": holed((random.random(n) < s).astype(int), 0.1),
            "s": holed(np.where(random.random(n) < 0.02, nan, s), 0.03),
            "p": holed((s + random.normal(0, 0.1, n) > 0.4).astype(int), 0.05),
            "w": holed(random.lognormal(0, 1, n), 0.02),
            "c": random.integers(0, 4, n),
            "k": holed(random.integers(0, 4, n), 0.02),
        }
    )


def in_parts(table, **task):
    parts = [table.head(1_000), table.tail(-1_000)]
    by = [pcf.window("day", "1d"), "g"]
    saved = [pcf.binary(part, **TASK | task).summary(by=by).collect() for part in parts]
    return pcf.from_summary(pl.concat(saved))


def test_by_hand(run):
    table = {"y": [1, 1, 0, None, 0], "s": [0.80001, 0.80002, 0.80003, 0.2, nan]}
    saved = run.binary(table, **TASK).summary()
    assert saved.select(
        "truth", pl.col("pred").cast(pl.Boolean), "n", "min_score", "max_score"
    ).rows() == [
        (0, True, 1, 0.80003, 0.80003),
        (0, None, 1, None, None),
        (1, True, 2, 0.80001, 0.80002),
        (None, False, 1, 0.2, 0.2),
    ]
    found = pcf.from_summary(saved).metrics(["roc_auc", "precision", "brier"]).collect().row(0)
    brier = (0.19999**2 + 0.19998**2 + 0.80003**2) / 3
    assert found == pytest.approx((3, 2, 0.5, 0.5, 2 / 3, brier))


def test_every_engine_makes_and_reads_the_same_summary(run):
    table = rows(400).with_columns(pl.col("s").round(2))
    extremes = [0.0, 1.0, 1e-200, -1e-200, -3.25, 612.5, 1e200, -1e200]
    raw = pl.DataFrame({"y": [0, 1] * 4, "s": extremes})
    for data, task in [(raw, {"threshold": 0.5}), (table, {"weight": "w"})]:
        expected = pcf.binary(data, **TASK | task).summary().collect()
        found = run.binary(data, **TASK | task).summary()
        assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-9)
    names = ["recall", "log_loss", "roc_auc", "ks"]
    there, here = (pcf.from_summary(source) for source in (run.store(expected), expected))
    assert_frame_equal(there.metrics(names).collect(), here.metrics(names).collect(), rel_tol=1e-9)


@pytest.mark.parametrize(
    "task",
    [
        {},
        {"weight": "w", "threshold": 0.123456},
        {"threshold": "w"},
        {"count": "k", "pred": "p", "missing_pred": "wrong"},
        {"count": "c", "weight": "w", "score_is": "logit", "threshold": 0.3},
        {"score_is": "probability", "higher_is": "negative", "positive": 0},
    ],
    ids=str,
)
def test_parts_add_up_to_the_rows(task):
    table = rows()
    raw, saved = pcf.binary(table, **TASK | task), in_parts(table, **task)
    exact = (
        EXACT
        if task.keys() <= {"weight", "threshold", "count", "pred", "missing_pred"}
        else EXACT[:-1]
    )
    for by in (None, ["g", pcf.window("day", "1w", period="2w" if task else None)]):
        for ask in (
            lambda ev, by=by: ev.metrics(exact, by=by, totals=True),
            lambda ev, by=by: ev.metrics(["recall", "fpr"], by=by, ci=0.95),
            lambda ev, by=by: ev.sizes(by=by),
            lambda ev, by=by: ev.confusion(by=by),
        ):
            assert_frame_equal(
                ask(saved).collect(), ask(raw).collect(), rel_tol=1e-9, check_dtypes=False
            )
        found, truth = (ev.metrics(RANKING, by=by).collect() for ev in (saved, raw))
        for name in truth.columns[-len(RANKING) :]:
            assert ((found[name] - truth[name]).abs() <= found[f"{name}_error"] + 1e-12).all()
            assert by or found[f"{name}_error"].item() < 0.005


@pytest.mark.parametrize("positives_first", [True, False])
def test_the_bounds_hold_in_the_worst_order(positives_first):
    y = [int(positives_first)] * 3 + [int(not positives_first)] * 4
    scores = [base + step * 1e-7 for base in (0.3001, 0.6001) for step in range(7)]
    raw = pcf.binary({"y": [*y, *y, 1, 0], "s": [*scores, 0.9, 0.1]}, **TASK)
    saved = pcf.from_summary(raw.summary().collect())
    names = [*RANKING, "partial_auc(0.9)"]
    found, truth = (ev.metrics(names).collect().row(0, named=True) for ev in (saved, raw))
    assert abs(found["roc_auc"] - truth["roc_auc"]) == pytest.approx(found["roc_auc_error"])
    for name in list(truth)[2:]:
        assert abs(found[name] - truth[name]) <= found[f"{name}_error"] + 1e-12
    each = saved.per_class("roc_auc").collect()
    assert each["roc_auc_error"].to_list() == pytest.approx([found["roc_auc_error"]] * 2)


def test_operating_points_have_errors_as_worked_by_hand(run):
    # The four scores in the middle share a cell, with its two positives first.
    table = {"y": [1, 1, 1, 0, 0, 0], "s": [0.9, 0.60014, 0.60013, 0.60012, 0.60011, 0.1]}
    saved = pcf.binary(table, **TASK).summary().collect()
    by_hand = {
        "recall_at_fpr(0.1)": (1 / 3, 2 / 3),
        "recall_at_fpr(0.7)": (1, 0),
        "recall_at_precision(0.9)": (1 / 3, 2 / 3),
        "recall_at_precision(0.6)": (1, 0),
        "precision_at_k(1)": (1, 0),
        "precision_at_k(3)": (2 / 3, 1 / 3),
        "precision_at_k(9)": (1 / 2, 0),
    }
    found = pcf.from_summary(run.store(saved)).metrics(list(by_hand)).collect()
    assert found.row(0)[2:] == pytest.approx([one for pair in by_hand.values() for one in pair])


def test_every_ranking_metric_has_an_error_that_a_gate_heeds():
    ev = pcf.from_summary(pcf.binary(rows(300), **TASK).summary().collect())
    ranking = [metric for metric in SCORE_METRICS if metric.kind == "ranking"]
    names = [f"{m.name}({m.parameter.example})" if m.parameter else m.name for m in ranking]
    errors = ev.metrics(names).collect().select("^.*_error$").row(0)
    assert len(errors) == len(names) and min(errors) >= 0
    close = pcf.binary({"y": [0, 1, 1, 0], "s": [0.60013, 0.60012, 0.60011, 0.1]}, **TASK)
    saved = pcf.from_summary(close.summary().collect())
    assert saved.check(["precision_at_k(3) >= 0.6"], min_n=1)
    assert not saved.check(["precision_at_k(1) >= 0.6"], min_n=1)


SCALES = {
    "probabilities": (expit, {}),
    "near 0": (lambda z: expit(z - 8), {}),
    "near 1": (lambda z: expit(z + 8), {}),
    "logits": (lambda z: z - 4, {"score_is": "logit"}),
    "points": (lambda z: 600 - 40 * z, {"higher_is": "negative"}),
    "whole points": (lambda z: (600 - 40 * z).round(), {"higher_is": "negative"}),
}


@pytest.mark.parametrize("scale", SCALES)
def test_one_grid_serves_every_scale(scale):
    random, (stretch, task) = np.random.default_rng(0), SCALES[scale]
    z = random.normal(0, 1, 100_000)
    y, s = random.random(len(z)) < expit(z - 5), stretch(z)
    saved = pcf.binary({"y": y, "s": s}, **TASK | task).summary().collect()
    auc, error = pcf.from_summary(saved).metrics("roc_auc").collect().row(0)[2:]
    assert abs(auc - roc_auc_score(y, -s if "higher_is" in task else s)) <= error + 1e-12
    assert error == 0 if scale == "whole points" else 0 < error < 0.0005
    assert saved["cell"].n_unique() < 5_000


def test_the_grid_keeps_the_order_within_50000_cells():
    sizes = np.geomspace(1e-300, 1e300, 20_000)
    near = [np.linspace(-30, 1_000, 50_000), 1 - sizes, np.arange(101) / 100]
    scores = np.sort(np.concatenate([[-inf, -0.0, inf], sizes, -sizes, *near]))
    cells = LOCAL.run(with_cell(scan_frame(pl.DataFrame({"s": scores})), col("s"))).sort("s")[
        "cell"
    ]
    assert cells.is_sorted()
    assert cells[-1] - cells[0] < 50_000


def test_curves_gains_and_calibration_come_from_the_grid():
    table = rows()
    raw, saved = pcf.binary(table, **TASK), in_parts(table)
    curve = saved.curve().collect().drop_nulls("threshold").sort("threshold")
    exact = raw.at_thresholds(curve["threshold"], ["tp", "fp"]).collect().sort("threshold")
    assert curve["tp", "fp"].rows() == exact["tp", "fp"].rows()
    for ask in (
        lambda ev: ev.at_thresholds([0.07, 0.29, 0.57]),
        lambda ev: ev.calibration(10, "uniform"),
    ):
        assert_frame_equal(ask(saved).collect(), ask(raw).collect(), abs_tol=1e-3)
    captures = (ev.gains().collect()["cumulative_capture"].to_list() for ev in (saved, raw))
    assert next(captures) == pytest.approx(next(captures), abs=0.005)


def test_a_summary_is_a_baseline(tmp_path, engine):
    before, now = rows(), rows(seed=1).with_columns(pl.col("s") ** 1.2)
    path = tmp_path / "baseline.parquet"
    pcf.binary(before, **TASK).summary(by="g").collect().write_parquet(path)
    ev, names = pcf.binary(now, **TASK, engine=engine), ["recall", "roc_auc"]
    exact = ev.drift(before, names, by="g").collect()
    for current, baseline in [(ev, path), (in_parts(now), path), (in_parts(now), before)]:
        found = current.drift(baseline, names, by="g").collect()
        assert found["roc_auc_change_error"].max() < 0.002
        assert_frame_equal(found.drop("roc_auc_change_error"), exact, abs_tol=0.02)
        assert found["recall_change"].equals(exact["recall_change"])
    same = pcf.binary(before, **TASK, engine=engine)
    assert same.drift(path).collect().select("score_psi", "score_ks").row(0) == (0, 0)
    assert same.check(["score_psi <= 0.01", "recall_drop <= 0"], baseline=path).table[
        "value"
    ].to_list() == [0, 0]


def test_labels_alone_and_scores_alone():
    table = {"y": ["bad", "good", "bad"], "p": ["bad", "bad", "good"], "s": [700, 500, 600]}
    saved = pcf.binary(table, truth="y", pred="p", positive="bad").summary().collect()
    assert saved.columns == ["truth", "pred", "n", "made_from"]
    assert pcf.from_summary(saved).metrics("recall").collect().row(0) == (3, 0, 0.5)
    unlabelled = pcf.from_summary(pcf.binary(table, score="s", threshold=600).summary().collect())
    assert unlabelled.metrics("selection_rate").collect().row(0) == (3, 0, 2 / 3)
    with pytest.raises(pcf.UsageError, match="true labels"):
        unlabelled.metrics("recall")


@pytest.mark.parametrize(
    "task", [{"pred": "p", "weight": "w"}, {"scores": {0: "s", 1: "w", 2: "c"}}]
)
def test_several_classes_keep_their_rates(tmp_path, task):
    table = rows(500).with_columns(
        y=pl.col("y") + pl.col("c") // 3, p=pl.col("p") + pl.col("c") // 3
    )
    for name, part in [("a", table.head(200)), ("b", table.tail(300))]:
        saved = pcf.multiclass(part, truth="y", **task).summary(by="g").collect()
        saved.write_parquet(tmp_path / f"{name}.parquet")
    raw, saved = pcf.multiclass(table, truth="y", **task), pcf.from_summary(tmp_path)
    for ask in (
        lambda ev: ev.metrics(["accuracy", "f1", "mcc"], by="g"),
        lambda ev: ev.per_class("recall", ci=0.95),
        lambda ev: ev.metrics(["accuracy", "f1"], ci=0.95),
    ):
        assert_frame_equal(ask(saved).collect(), ask(raw).collect(), rel_tol=1e-9)
    for now, before in [(raw, tmp_path), (saved, table)]:
        moved = now.drift(before, "f1").collect().select("pred_psi", "f1_change").row(0)
        assert moved == pytest.approx((0, 0))
    with pytest.raises(pcf.UsageError, match="another kind of task"):
        pcf.binary(table, **TASK).drift(tmp_path)
    pcf.multiclass(table, truth="y", labels=[2, 1, 0], **task).summary(
        by="g"
    ).collect().write_parquet(tmp_path / "c.parquet")
    with pytest.raises(pcf.DataError, match="cannot be merged"):
        pcf.from_summary(tmp_path)


def test_a_float32_threshold_is_kept():
    table = pl.DataFrame({"y": [1, 1], "s": pl.Series([0.7, 0.69999], dtype=pl.Float32)})
    saved = pcf.binary(table, **TASK, threshold=0.7).summary().collect()
    assert pcf.from_summary(saved).metrics("recall").collect()["recall"].item() == 0.5


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"threshold": 0.4}, "threshold is 0.4 in one and 0.5 in another"),
        ({"positive": 0}, "positive is 0 in one and 1 in another"),
        ({"score": "w", "threshold": 0.5}, "score is 's' in one and 'w' in another"),
    ],
)
def test_summaries_that_differ_refuse_to_merge(tmp_path, other, message):
    for name, task in [("a", {}), ("b", other)]:
        saved = pcf.binary(rows(50), **TASK | task).summary().collect()
        saved.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(pcf.DataError, match=message):
        pcf.from_summary(tmp_path)


def test_mistakes():
    table = rows(50)
    saved = pcf.binary(table, **TASK).summary(by=pcf.window("day", "1w")).collect()
    ev, origin = pcf.from_summary(saved), pl.col("made_from")
    rolling = pcf.window("day", "1d", period="3d")
    third = pl.concat([saved, saved.with_columns(pl.col("truth") + 1)])
    for act, message in [
        (lambda: pcf.from_summary(table), "no saved summary"),
        (lambda: pcf.from_summary(saved.clear()), "no rows"),
        (lambda: pcf.from_summary(saved.with_columns(origin.shift())), "marks invalid data"),
        (lambda: pcf.from_summary(saved.with_columns(made_from=pl.lit("{"))), "did not write"),
        (
            lambda: pcf.from_summary(saved.with_columns(origin.str.replace(":1,", ":2,"))),
            "format 2",
        ),
        (lambda: pcf.from_summary(third).metrics().collect(), "labels are 0, 1, 2"),
        (lambda: ev.metrics(by=pcf.window("day", "1mo")), "do not add up"),
        (lambda: ev.metrics(by="n"), "summary's sums"),
        (lambda: pcf.binary(table, **TASK).summary(by=rolling), "would not add up"),
        (ev.summary, "summaries already"),
        (lambda: ev.compare(score="max_score"), "one model"),
        (lambda: pcf.binary(table, **TASK, cluster="g").summary(), "holds no id"),
        (
            lambda: pcf.binary(table, truth="y", score="w").summary().collect(),
            "no default threshold",
        ),
    ]:
        with pytest.raises(pcf.PolconfError, match=message):
            act()


def test_a_stored_summary_of_format_1_keeps_opening_and_merging():
    table = {
        "g": ["a", "a", "a", "b", "b", "b"],
        "y": [1, 0, None, 1, 0, 0],
        "s": [0.9, 0.3, 0.5, 1e-5, 0.999, None],
        "w": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
    }
    stored = pl.read_parquet(STORED / "summary_1.parquet")
    assert json.loads(stored["made_from"][0])["format"] == 1
    assert_frame_equal(pcf.binary(table, **TASK, weight="w").summary(by="g").collect(), stored)
    found = pcf.from_summary(STORED / "summary_1.parquet").metrics(["recall", "roc_auc"]).collect()
    assert found.row(0) == pytest.approx((4, 2, 1 / 5, 2 / 35, 0))
