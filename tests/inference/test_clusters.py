import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

import polconf as pcf
from tests.inference.samples import ends, placements


def visits(customers=150, each=6, seed=0):
    """A customer's rows share much of their score, and span both classes and both arms."""
    random = np.random.default_rng(seed)
    customer = np.repeat(np.arange(customers), each)
    shared, own = (
        random.normal(size=(3, customers))[:, customer],
        random.normal(size=(3, len(customer))),
    )
    y = shared[0] + own[0] > 0.4
    return pl.DataFrame(
        {
            "customer": [f"c{number}" for number in customer],
            "y": y,
            "s": special.expit(1.5 * y + shared[1] + own[1] / 3 - 0.7).round(3),
            "t": special.expit(1.2 * y + shared[2] + own[2] / 3 - 0.7).round(3),
            "arm": np.arange(len(customer)) % 2,
            "region": customer % 3,
        }
    )


def clustered(frame, **options):
    return pcf.binary(frame, truth="y", score="s", cluster="customer", **options)


def obuchowski(frame, of_positives, of_negatives):
    """The variance of an AUC, or of a difference, from its placements (Biometrics 53, 567)."""
    y, ids = frame["y"].to_numpy(), np.unique(frame["customer"], return_inverse=True)[1]
    auc, count = of_positives.mean(), ids.max() + 1
    x10 = np.bincount(ids[y], of_positives - auc, count)
    x01 = np.bincount(ids[~y], of_negatives - auc, count)
    (m, i10), (n, i01) = ((side.sum(), len(set(ids[side]))) for side in (y, ~y))
    s10, s01 = i10 / (i10 - 1) / m * x10 @ x10, i01 / (i01 - 1) / n * x01 @ x01
    return s10 / m + s01 / n + 2 * count / (count - 1) * x10 @ x01 / (m * n)


def test_roc_auc_has_obuchowskis_variance(run):
    frame = visits()
    evaluation = run.binary(frame, truth="y", score="s", cluster="customer")
    found = evaluation.metrics("roc_auc", by="arm", totals=True, ci=0.95)
    for row, part in enumerate([frame.filter(arm=0), frame.filter(arm=1), frame]):
        auc = found["roc_auc"][row]
        error = np.sqrt(obuchowski(part, *placements(part["y"], part["s"])))
        reach = np.ptp(special.logit(ends(found, "roc_auc", row))) / 2 * auc * (1 - auc)
        assert 1.96 < reach / error < stats.t.ppf(0.975, 40)
    own, other = (placements(frame["y"], frame[score]) for score in "st")
    compared = evaluation.compare("roc_auc", score="t")
    error = np.sqrt(obuchowski(frame, own[0] - other[0], own[1] - other[1]))
    assert compared["statistic"][0] == approx(compared["difference"][0] / error)


def robust(values, frame, *columns):
    design = np.column_stack([np.ones(frame.height), *(frame[name] for name in columns)])
    groups = np.unique(frame["customer"], return_inverse=True)[1]
    return sm.OLS(np.asarray(values, float), design).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )


def test_a_proportion_has_the_size_of_korn_and_graubard(run):
    frame = visits()
    fit = robust((frame["s"] >= 0.5) == frame["y"], frame)
    share = fit.params[0]
    size = share * (1 - share) / fit.bse[0] ** 2 * np.divide(*stats.t.ppf(0.975, [899, 149])) ** 2
    found = run.binary(frame, truth="y", score="s", cluster="customer").metrics("accuracy", ci=0.95)
    expected = proportion_confint(share * size, size, method="wilson")
    assert ends(found, "accuracy") == approx(expected, abs=2e-5)


def test_clusters_that_all_hit_count_once_each(engine):
    frame = visits(10).with_columns(s=pl.col("y").cast(float))
    found = clustered(frame, engine=engine).metrics("accuracy", ci=0.95).collect()
    assert ends(found, "accuracy") == approx(proportion_confint(10, 10, method="wilson"))


def test_one_cluster_says_next_to_nothing(engine):
    found = clustered(visits().with_columns(customer=1), engine=engine)
    found = found.metrics(["recall", "f1", "roc_auc", "log_loss"], ci=0.95).collect()
    assert all(np.ptp(ends(found, name)) > 0.8 for name in ("recall", "f1", "roc_auc"))
    assert ends(found, "log_loss") == (0, np.inf)


@pytest.mark.parametrize("choice", [{"reference": 0}, {"against": "rest"}], ids=str)
def test_segments_that_share_clusters_are_compared_within_them(run, choice):
    frame = visits()
    fit = robust(frame["s"] >= 0.5, frame, "arm")
    evaluation = run.binary(frame, truth="y", score="s", cluster="customer")
    found = evaluation.disparity(["selection_rate", "roc_auc"], by="arm", **choice)
    assert ends(found, "difference", 2) == approx(fit.conf_int()[1], abs=0.001)
    assert found["p_value"][2] == approx(fit.pvalues[1], rel=0.05)
    assert np.ptp(ends(found, "ratio", 2)) == approx(
        np.ptp(fit.conf_int()[1]) / fit.params[0], rel=0.1
    )


def test_min_n_counts_clusters(engine):
    evaluation = clustered(visits(), engine=engine)
    for min_n, left_out in ((50, 0), (51, 3)):
        gaps = evaluation.disparity("accuracy", by="region", min_n=min_n).collect()
        assert gaps["difference"].null_count() == left_out
        widest = evaluation.fairness(by="region", min_n=min_n).collect()
        assert widest["demographic_parity_left_out"].item() == left_out


def test_copies_of_a_row_tell_nothing_more(engine):
    once = visits(400, 1).with_columns(y=pl.col("y").cast(int), p=(pl.col("s") * 3).cast(int))
    copied, name = pl.concat([once] * 5), "demographic_parity_difference"
    for task, model in ((pcf.binary, {"score": "s"}), (pcf.multiclass, {"pred": "p"})):
        plain, found = (
            task(frame, truth="y", cluster=cluster, engine=engine, **model)
            .fairness(by="region")
            .collect()
            for frame, cluster in ((once, None), (copied, "customer"))
        )
        assert ends(found, name) == approx(ends(plain, name), abs=0.005)


def test_the_bootstrap_draws_whole_clusters(engine):
    once, names = visits(300, 1), ["f1", "roc_auc", "brier", "ece"]
    plain, found = (
        pcf.binary(frame, truth="y", score="s", cluster=cluster, engine=engine)
        .metrics(names, ci=0.95, ci_method="bootstrap")
        .collect()
        for frame, cluster in ((once, None), (pl.concat([once] * 9), "customer"))
    )
    for name in names:
        assert np.ptp(ends(found, name)) == approx(np.ptp(ends(plain, name)), rel=0.2), name


def test_a_slice_must_stand_out_among_clusters(engine):
    random = np.random.default_rng(0)
    customer = np.repeat(np.arange(600), 20)
    features = {f"f{k}": random.integers(0, 4, 600)[customer] for k in range(4)}
    luck = random.random(600)[customer]

    def found(wrong, **options):
        data = features | {
            "y": np.ones(len(luck), bool),
            "p": ~wrong,
            "id": customer,
            "g": customer % 2,
        }
        evaluation = pcf.binary(data, truth="y", pred="p", engine=engine, **options)
        return evaluation.slices(list(features), by="g").collect()

    assert found(luck < 0.2).height > 5
    assert found(luck < 0.2, cluster="id").is_empty()
    planted = found(luck < np.where(features["f1"] == 2, 0.6, 0.15), cluster="id")
    assert planted.select("g", "slice").rows() == [(0, "f1 = 2"), (1, "f1 = 2")]
    size, share = planted["n"][0] / 20, planted["value"][0]
    expected = proportion_confint(share * size, size, method="wilson")
    assert ends(planted, "value") == approx(expected, abs=0.005)


def test_a_row_with_no_cluster_is_an_error_where_clusters_matter(run):
    frame = visits(20).with_columns(customer=pl.when(pl.int_range(pl.len()) > 0).then("customer"))
    evaluation = run.binary(frame, truth="y", score="s", cluster="customer")
    assert_frame_equal(evaluation.metrics(), run.binary(frame, truth="y", score="s").metrics())
    run.assert_invalid(lambda: evaluation.metrics("recall", ci=0.95), "recall_low", "cluster=")
    run.assert_invalid(lambda: evaluation.compare(score="t"), "difference", "cluster=")
    with pytest.raises(pcf.DataError, match="cluster="):
        clustered(frame).slices("arm").collect()
