"""Standard errors against oracles that know no derivative: each unit's weight is nudged."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import special, stats
from sklearn import metrics as sk

import polconf as pcf
from polconf.analyses.bootstrap import query_of
from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.estimates import error_of, estimate
from polconf.ir.plan import Plan, double
from polconf.queries.query import Display
from polconf.tasks.summary import Averaging, Needs
from tests.inference.samples import SCORES, Z, classes, ends, repeated, sample

LINEAR = {"ci": 0.95, "ci_method": "linear"}


def errors(evaluation, names, **averaging):
    """For each metric, its standard error in each row of the result."""
    data, averaging = evaluation.predictions, Averaging(**averaging)
    selection = data.task.select(names, per_class=averaging.per_class)
    needs = Needs(selection, averaging, selection.asked)
    found = estimate(data.task, data.segments(None), needs, Confidence(0.95, "linear"))
    values = [double(asked.column, error_of(asked)) for asked in selection.asked]

    def plan(step):
        return Plan(step, [], values, found.plan.order, [])

    return query_of(found, data.engine, Display("errors"), plan).collect()


def nudged_error(metric, frame, weight=None, cluster=None):
    """The infinitesimal jackknife of a function of the rows' weights."""
    weights = np.ones(frame.height) if weight is None else frame[weight].to_numpy()
    units = np.arange(frame.height) if cluster is None else frame[cluster].to_numpy()
    value = metric(weights)
    moves = [metric(weights * (1 + 1e-7 * (units == unit))) - value for unit in np.unique(units)]
    return np.sqrt(np.sum(np.square(moves)) * len(moves) / (len(moves) - 1)) / 1e-7


def customers(frame, each=6):
    return frame.with_columns(
        customer=pl.int_range(pl.len()) // each, w=pl.Series(sample(frame.height)["w"])
    )


def ks(y, score, weights):
    fpr, recall, _ = sk.roc_curve(y, score, sample_weight=weights)
    return np.abs(recall - fpr).max()


@pytest.mark.parametrize("design", [{}, {"weight": "w", "cluster": "customer"}], ids=str)
def test_errors_of_two_classes_are_those_of_nudged_weights(engine, design):
    frame = customers(sample(90, seed=1))
    y, s = frame["y"].to_numpy(), frame["s"].to_numpy()
    pcf.rate("precision_lift", "precision / prevalence")
    p = s >= 0.5
    oracles = {
        "f1": lambda w: 2 * w @ (y * p) / (w @ y + w @ p),
        "mcc": lambda w: (c := np.cov(y, p, aweights=w))[0, 1] / np.sqrt(c[0, 0] * c[1, 1]),
        "precision_lift": lambda w: w @ (y * p) / (w @ p) / np.average(y, weights=w),
        "brier": lambda w: np.average((y - s) ** 2, weights=w),
        "average_precision": lambda w: sk.average_precision_score(y, s, sample_weight=w),
        "partial_auc(0.3)": lambda w: sk.roc_auc_score(y, s, sample_weight=w, max_fpr=0.3),
        "ks": lambda w: ks(y, s, w),
    }
    found = errors(pcf.binary(frame, truth="y", score="s", engine=engine, **design), oracles)
    for (name, oracle), error in zip(oracles.items(), found.row(0), strict=True):
        expected = nudged_error(oracle, frame, **design)
        if not design and name in ("f1", "mcc", "precision_lift"):
            expected *= np.sqrt(89 / 90)
        # ks allows for the mean of each class, and the oracle for one mean.
        assert error == approx(expected, rel=0.02 if name == "ks" else 1e-4), name


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize("design", [{}, {"weight": "w", "cluster": "customer"}], ids=str)
def test_errors_of_averages_are_those_of_nudged_weights(engine, design, average):
    frame = customers(classes(48), 3)
    y, p, s = frame["y"].to_numpy(), frame["p"].to_numpy(), frame["s0", "s1", "s2"].to_numpy()
    is_true, is_predicted = np.eye(3)[y], np.eye(3)[p]
    wins = [(s[:, None, k] > s[:, k]) * np.outer(y == k, y != k) for k in range(3)]

    def mean(w, above, below):
        if average == "micro":
            return np.sum(above) / np.sum(below)
        return np.average(above / below, weights=w @ is_true if average == "weighted" else None)

    def auc(w):
        if average == "micro":
            return sk.roc_auc_score(is_true.ravel(), s.ravel(), sample_weight=np.repeat(w, 3))
        return mean(w, np.array([w @ won @ w for won in wins]), w @ is_true * (w @ (1 - is_true)))

    def ovo(w):
        pairs = [(a, w * (y == a), w * (y == b)) for a in range(3) for b in range(3) if a != b]
        return np.mean([u @ wins[a] @ v / u.sum() / v.sum() for a, u, v in pairs])

    oracles = {
        "f1": lambda w: mean(w, 2 * w @ (is_true * is_predicted), w @ (is_true + is_predicted)),
        "fpr": lambda w: mean(w, w @ ((1 - is_true) * is_predicted), w @ (1 - is_true)),
        "roc_auc": auc,
    }
    if average == "macro":
        oracles["mcc"] = lambda w: sk.matthews_corrcoef(y, p, sample_weight=w)
        oracles["log_loss"] = lambda w: np.average(-np.log(s[is_true > 0]), weights=w)
        oracles["roc_auc_ovo"] = ovo
    evaluation = pcf.multiclass(frame, truth="y", scores=SCORES, engine=engine, **design)
    found = errors(evaluation, oracles, average=average)
    for (name, oracle), error in zip(oracles.items(), found.row(0), strict=True):
        assert error == approx(nudged_error(oracle, frame, **design), rel=1e-4), name


def test_errors_of_label_sets_are_those_of_nudged_weights(engine):
    frame = customers(classes(60), 3)
    lists = frame.with_columns(
        y=pl.concat_list("y", "g").list.unique(), p=pl.concat_list("p", "q").list.unique()
    )
    true, said = (np.array([np.isin(range(3), row) for row in lists[n].to_list()]) for n in "yp")
    oracles = {
        "recall": lambda w: np.mean(w @ (true & said) / (w @ true)),
        "hamming_loss": lambda w: np.average((true != said).mean(1), weights=w),
    }
    evaluation = pcf.multilabel(lists, truth="y", pred="p", cluster="customer", engine=engine)
    for oracle, error in zip(oracles.values(), errors(evaluation, oracles).row(0), strict=True):
        assert error == approx(nudged_error(oracle, frame, cluster="customer"), rel=1e-4)


def test_each_class_has_the_intervals_of_its_own_binary_task(engine):
    frame, names = customers(classes()), ["recall", "fpr", "mcc", "roc_auc", "average_precision"]
    options = {"cluster": "customer", "weight": "w", "engine": engine}
    found = pcf.multiclass(frame, truth="y", scores=SCORES, **options).per_class(names, ci=0.95)
    alone = frame.with_columns(y=pl.col("y") == 1, p=pl.col("p") == 1)
    binary = pcf.binary(alone, truth="y", pred="p", score="s1", score_is="raw", **options)
    expected = binary.metrics(names, ci=0.95).collect().row(0)[2:]
    assert found.collect().row(1)[2:] == approx(expected)
    both = binary.per_class(names, ci=0.95).collect()
    assert both.row(1)[2:] == approx(expected)
    assert ends(both, "mcc", 0) == approx(ends(both, "mcc", 1))


def test_every_engine_linearises_averages_alike(run):
    frame, names = classes(), ["f1", "roc_auc", "ks", "log_loss"]
    found = run.multiclass(frame, truth="y", scores=SCORES).metrics(names, ci=0.95)
    expected = pcf.multiclass(frame, truth="y", scores=SCORES).metrics(names, ci=0.95).collect()
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-7)


def test_a_filled_value_has_no_interval_with_clusters(engine):
    frame = customers(sample()).with_columns(p=0)
    evaluation = pcf.binary(frame, truth="y", pred="p", cluster="customer", engine=engine)
    found = evaluation.per_class(["mcc", "precision"], zero_division=0, ci=0.95).collect()
    assert found.row(1)[2:] == (0, None, None, 0, None, None)


def test_the_scale_respects_the_bounds(run):
    frame = sample()
    names = ["f1", "mcc", "log_loss", "average_precision"]
    found = run.binary(frame, truth="y", score="s").metrics(names, ci=0.95)
    error = errors(pcf.binary(frame, truth="y", score="s"), names)
    logit = (special.logit, lambda v: v * (1 - v))
    scales = [logit, (np.arctanh, lambda v: 1 - v * v), (np.log, lambda v: v), logit]
    for name, (scale, slope) in zip(names, scales, strict=True):
        value = found[name][0]
        reach = Z * error[name][0] / slope(value)
        assert scale(ends(found, name)) == approx([scale(value) - reach, scale(value) + reach])


def test_a_users_rate_is_not_held_to_bounds_that_it_passes():
    pcf.rate("odds", "tp / fp")
    data = {"y": [1, 0, 0], "p": [1, 1, 0], "c": [49, 50, 50]}
    found = pcf.binary(data, truth="y", pred="p", count="c").metrics("odds", ci=0.95).collect()
    reach = Z * np.sqrt(1 / 49 + 1 / 50)
    assert ends(found, "odds") == approx(0.98 * np.exp([-reach, reach]))


def test_counts_equal_weights_and_clusters_of_one_row_change_nothing(engine):
    names, options = ["roc_auc", "ks", "average_precision", "log_loss"], {"engine": engine}
    frame = sample()
    rows = repeated(frame).with_columns(w=3.0, id=pl.int_range(pl.len()))
    plain, *others = (
        pcf.binary(data, truth="y", score="s", **design, **options)
        .metrics(names, **LINEAR)
        .collect()
        for data, design in (
            (rows, {}),
            (frame, {"count": "c"}),
            (rows, {"weight": "w"}),
            (rows, {"cluster": "id"}),
        )
    )
    for other in others:
        assert_frame_equal(other, plain, rel_tol=1e-7)


def test_small_segments_are_resampled_and_null_in_sql():
    import duckdb

    predictions = sample().with_columns(small=pl.int_range(pl.len()) < 25)
    evaluation, names = pcf.binary(predictions, truth="y", score="s"), ["f1", "average_precision"]
    auto, linear, drawn = (
        evaluation.metrics(names, by="small", ci=0.95, ci_method=method)
        for method in ("auto", "linear", "bootstrap")
    )
    assert_frame_equal(auto.collect(), pl.concat([linear.collect()[0], drawn.collect()[1]]))
    assert ends(duckdb.sql(auto.sql()).pl(), "f1", 1) == (None, None)
    assert ends(duckdb.sql(linear.sql()).pl(), "f1", 1) == approx(ends(linear.collect(), "f1", 1))


def test_cluster_robust_errors_equal_statsmodels(engine):
    frame = customers(sample()).with_columns(s=pl.col("s").mean().over("customer"))
    y, s, groups = (frame[name].to_numpy() for name in ("y", "s", "customer"))
    evaluation = pcf.binary(
        frame, truth="y", score="s", weight="w", cluster="customer", engine=engine
    )

    def fitted(values):
        model = sm.WLS(values, np.ones(len(y)), frame["w"].to_numpy())
        return model.fit(cov_type="cluster", cov_kwds={"groups": groups})

    assert errors(evaluation, "brier").item() == approx(fitted((y - s) ** 2).bse[0])
    found = evaluation.compare("brier", score="t").collect()
    expected = fitted((y - s) ** 2 - (y - frame["t"].to_numpy()) ** 2)
    assert found["statistic"][0] == approx(expected.tvalues[0])
    assert found["test"][0] == "linear"


def test_few_clusters_take_students_t(run):
    frame = customers(sample(600), 100)
    losses = ((frame["y"] - frame["s"]) ** 2 - (frame["y"] - frame["t"]) ** 2).to_numpy()
    expected = stats.ttest_1samp(losses.reshape(6, 100).mean(1), 0)
    found = run.binary(frame, truth="y", score="s", cluster="customer").compare("brier", score="t")
    low, high = expected.confidence_interval()
    assert ends(found, "difference") == approx((low, high), abs=0.005 * (high - low))
    assert found["p_value"][0] == approx(expected.pvalue, rel=0.05)


def test_a_rare_class_widens_delongs_interval_to_hanley_and_mcneils(engine):
    y, s = np.arange(600) < 5, np.arange(600.0)
    s[:5] = [590.5, 580.5, 570.5, 560.5, 550.5]
    found = pcf.binary({"y": y, "s": s}, truth="y", score="s", engine=engine)
    auc = sk.roc_auc_score(y, s)
    variance = auc * (1 - auc) * (1 + 299 * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (5 * 595)
    assert errors(found, "roc_auc").item() == approx(np.sqrt(variance))
