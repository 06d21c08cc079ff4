from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import polconf as pcf
from polconf.analyses.bootstrap import draws
from polconf.analyses.bootstrap import percentiles as bootstrap
from polconf.analyses.bootstrap import tables as cells
from polconf.analyses.bootstrap.tables import sees_within_runs
from polconf.metrics.registry import request
from polconf.tasks.segments import Segments
from tests.inference.samples import (
    SCORES,
    classes,
    ends,
    from_counts,
    repeated,
    sample,
)

MIXED = ["f1", "ks", "average_precision", "brier"]
FEW = {"ci": 0.95, "resamples": 100, "ci_method": "bootstrap"}


def scipy_interval(statistic, *columns):
    found = stats.bootstrap(
        [np.asarray(column) for column in columns],
        statistic,
        paired=True,
        vectorized=False,
        n_resamples=500,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return approx(tuple(found), abs=0.12 * (found.high - found.low))


def test_intervals_agree_with_scipys_bootstrap_of_the_rows():
    frame = sample(1_500)
    oracles = {
        "mcc": lambda y, s: np.corrcoef(y, s >= 0.5)[0, 1],
        "roc_auc": lambda y, s: (
            stats.rankdata(s)[y == 1].mean() / (y == 0).sum() - (y.sum() + 1) / 2 / (y == 0).sum()
        ),
        "average_precision": sk.average_precision_score,
        "log_loss": lambda y, s: -np.log(np.where(y, s, 1 - s)).mean(),
    }
    evaluation = pcf.binary(frame, truth="y", score="s")
    found = evaluation.metrics(oracles, ci=0.95, ci_method="bootstrap").collect()
    for name, oracle in oracles.items():
        assert ends(found, name) == scipy_interval(oracle, frame["y"], frame["s"]), name


def test_an_average_over_classes_agrees_with_scipy():
    def macro_f1(y, p):
        return np.mean(
            [2 * (p[y == k] == k).sum() / ((y == k).sum() + (p == k).sum()) for k in SCORES]
        )

    frame = classes(900)
    found = (
        pcf.multiclass(frame, truth="y", pred="p")
        .metrics("f1", ci=0.95, ci_method="bootstrap")
        .collect()
    )
    assert ends(found, "f1") == scipy_interval(macro_f1, frame["y"], frame["p"])


def test_a_large_table_gives_delongs_interval():
    random = np.random.default_rng(0)
    y = random.random(12_000) < 0.4
    data = {"y": y, "s": y + random.normal(size=len(y)), "w": random.uniform(0.5, 2, len(y))}
    evaluation = pcf.binary(data, truth="y", score="s", weight="w")
    low, high = ends(evaluation.metrics("roc_auc", ci=0.95).collect(), "roc_auc")
    found = evaluation.metrics("roc_auc", ci=0.95, ci_method="bootstrap").collect()
    assert ends(found, "roc_auc") == approx((low, high), abs=(high - low) / 12)


def evaluations(**options):
    lists = classes().with_columns(
        y=pl.concat_list("y", "g").list.unique(), p=pl.concat_list("p", "q").list.unique(), w=2.0
    )
    many = classes().with_columns(w=pl.col("s0") + 0.5)
    binary = pcf.binary(sample(), truth="y", score="s", weight="w", **options)
    multiclass = pcf.multiclass(many, truth="y", scores=SCORES, weight="w", **options)
    multilabel = pcf.multilabel(lists, truth="y", pred="p", weight="w", **options)
    return [
        binary.metrics("all", by="h", totals=True, **FEW),
        binary.per_class(["f1", "ks", "partial_auc(0.3)"], **FEW),
        multiclass.metrics("all", by="g", **FEW),
        multiclass.metrics(["f1", "roc_auc"], average="weighted", **FEW),
        multiclass.metrics(["f1", "average_precision"], average="micro", **FEW),
        multiclass.per_class(["mcc", "ks"], by="g", **FEW),
        multilabel.metrics("all", **FEW),
    ]


def test_numpy_gives_every_metric_the_engines_value(monkeypatch):
    # With no resampling, both ends are what NumPy makes of the formula on the table itself.
    monkeypatch.setattr(draws, "resample", lambda *_: defaultdict(list))
    monkeypatch.setattr(bootstrap.Bootstrap, "_summary", lambda _, asked, value, *rest: value)
    for query in evaluations():
        found = query.collect()
        for name in (name[:-4] for name in found.columns if name.endswith("_low")):
            for end in (f"{name}_low", f"{name}_high"):
                assert found[end].to_list() == approx(found[name].to_list(), abs=1e-9), name


def test_engines_draw_the_same_resamples():
    for ours, theirs in zip(evaluations(), evaluations(engine="duckdb"), strict=True):
        assert_frame_equal(ours.collect(), theirs.collect(), rel_tol=1e-8)


def test_a_database_gives_the_tables_to_draw_from(run):
    if not run.raises:
        pytest.skip("The bootstrap has no SQL form.")
    frame = sample(80)
    found = run.binary(frame, truth="y", score="s").metrics(MIXED, by="g", **FEW)
    expected = pcf.binary(frame, truth="y", score="s").metrics(MIXED, by="g", **FEW).collect()
    assert_frame_equal(found, expected, rel_tol=1e-8)


def test_only_the_seed_changes_the_draws():
    def found(frame, names=MIXED, by=None, seed=3, **options):
        evaluation = pcf.binary(frame, truth="y", score="s", **options)
        return evaluation.metrics(names, by=by, seed=seed, **FEW).collect()

    frame = sample()
    first = found(frame)
    assert_frame_equal(found(frame.reverse()), first)
    assert_frame_equal(found(frame.with_columns(w=1e6), weight="w"), first)
    assert_frame_equal(found(frame, count="c"), found(repeated(frame)))
    assert_frame_equal(found(frame, by="g")[0].drop("g"), found(frame.filter(g="a")))
    assert ends(found(frame, "ks"), "ks") == ends(first, "ks")
    rescaled = frame.with_columns(pl.col("w") / 777)
    assert_frame_equal(found(rescaled, weight="w"), found(frame, weight="w"))
    assert all(ends(found(frame, seed=4), name) != ends(first, name) for name in MIXED)


@pytest.mark.parametrize("rows", [1, 2, 6])
def test_a_tiny_perfect_segment_has_width(rows):
    y = [1, 0, 1, 0, 1, 0][:rows]
    data = {"y": y, "s": [0.9 if label else 0.1 for label in y]}
    queries = [
        pcf.binary(data, truth="y", score="s").metrics("all", **FEW),
        pcf.multiclass(data | {"p": y}, truth="y", pred="p").metrics("all", **FEW),
    ]
    for found in (query.collect().row(0, named=True) for query in queries):
        for name in (name[:-4] for name in found if name.endswith("_low")):
            low, value, high = (found[name + end] for end in ("_low", "", "_high"))
            if value is None:
                assert (low, high) == (None, None), name
            else:
                assert low - 1e-12 <= value <= high + 1e-12 and high - low > 0.01, name


def test_a_filled_value_and_an_empty_table_have_no_interval(engine):
    data = from_counts(a=(0, 0, 0, 4))
    evaluation = pcf.binary(data, truth="y", pred="p", engine=engine)
    found = evaluation.per_class(["f1", "precision"], zero_division=0, ci=0.95).collect()
    assert found.row(1)[2:] == (0, None, None, 0, None, None)
    empty = pcf.binary(sample().clear(), truth="y", score="s", engine=engine)
    assert empty.metrics(MIXED, ci=0.95).collect().row(0) == (0, 0, *[None] * 12)
    assert empty.metrics(MIXED, by="g", ci=0.95).collect().is_empty()


def test_a_users_rate_is_resampled_from_its_formula():
    pcf.rate("twice_f1", "2 * f1", bounds=(0, 2))
    evaluation = pcf.binary(sample(), truth="y", score="s")
    found = evaluation.metrics(["f1", "twice_f1"], **FEW).collect()
    assert ends(found, "twice_f1") == approx(2 * np.array(ends(found, "f1")))


def test_runs_of_one_class_are_one_cell(engine):
    data = {"y": [1, 1, 1, 0, 0, 1, 0, 0, 0], "s": [9.0, 8, 7, 6, 5, 4, 4, 2, 1]}
    evaluation = pcf.binary(data, truth="y", score="s", engine=engine)

    def masses(name):
        task, whole = evaluation.task, Segments(evaluation.task.source, None)
        step, _ = cells.runs(task, task.select(name).asked, whole, per_class=False)
        return (
            evaluation.engine.run(step).sort("score", "actual", descending=True)["mass"].to_list()
        )

    assert masses("roc_auc") == [3, 2, 1, 1, 2]
    assert masses("average_precision") == [1, 1, 1, 2, 1, 1, 2]


def test_tables_past_the_limits_are_refused():
    rows, many = np.arange(30_000), FEW | {"resamples": 100_000}
    evaluation = pcf.binary(
        {"y": rows % 2, "s": rows / len(rows), "id": rows}, truth="y", score="s"
    )
    with pytest.raises(pcf.UsageError, match="resamples in the bootstrap of 'brier'"):
        evaluation.metrics("brier", **many).collect()
    with pytest.raises(pcf.UsageError, match="each of 30,000 segments"):
        evaluation.metrics("accuracy", by="id", **many).collect()
    classes = pcf.multiclass(
        {"y": [0, 1], "s": [0.1, 0.2]}, truth="y", scores=dict.fromkeys(range(51), "s")
    )
    with pytest.raises(pcf.UsageError, match="51 classes in a bootstrap"):
        classes.metrics("roc_auc_ovo", **FEW).collect()


def test_too_many_small_segments_keep_their_linearised_intervals():
    frame = sample(1_200).with_columns(id=pl.int_range(pl.len()) // 10)
    evaluation = pcf.binary(frame, truth="y", score="s")
    found = evaluation.metrics("f1", by="id", ci=0.95, resamples=100_000).collect()
    linear = evaluation.metrics("f1", by="id", ci=0.95, ci_method="linear").collect()
    assert_frame_equal(found, linear)


def test_a_large_table_has_few_cells():
    random = np.random.default_rng(0)
    s = random.random(100_000)
    evaluation = pcf.binary({"y": random.random(len(s)) < s, "s": s}, truth="y", score="s")
    task, whole = evaluation.task, evaluation.predictions.segments(None)
    ranking, ece = task.select("average_precision").asked, request("ece")
    runs, _ = cells.runs(task, ranking, whole, per_class=False)
    losses = cells.distinct_rows(task, whole, ece.roles, {"": cells.ResampleColumns.of(task, ece)})
    assert evaluation.engine.run(runs).height < 25_000
    assert evaluation.engine.run(losses).height < 200


def test_there_is_a_lazy_form_and_no_sql():
    query = pcf.binary(sample(), truth="y", score="s").metrics("f1,ks", by="g", **FEW)
    assert_frame_equal(query.lazy().collect(), query.collect())
    with pytest.raises(pcf.UsageError, match="'f1', 'ks' has no SQL form"):
        query.sql()


def test_invalid_data_is_reported_before_any_resampling(engine):
    evaluation = pcf.binary({"y": [0, 1, 2], "p": [0, 1, 1]}, truth="y", pred="p", engine=engine)
    with pytest.raises(pcf.DataError, match="0, 1, 2"):
        evaluation.metrics("f1", ci=0.95).collect()


def test_the_bootstrap_of_a_ranking_takes_counts_as_repeats(engine):
    data = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.7, 0.2], "c": [9, 4, 6, 11]})
    counts, repeats = (
        pcf.binary(rows, truth="y", score="s", count=count, engine=engine).metrics("ks", ci=0.9)
        for rows, count in ((data, "c"), (repeated(data), None))
    )
    assert_frame_equal(counts.collect(), repeats.collect())


def test_only_precision_sees_the_order_within_a_run():
    names = ["roc_auc", "ks", "partial_auc(0.1)", "average_precision"]
    assert [sees_within_runs(request(name)) for name in names] == [False, False, False, True]


def test_small_weights_survive_beside_large_ones():
    data = {
        "y": [1, 0, 1, 1, 0, 1, 0],
        "s": [0.9, 0.8, 0.7, 0.7, 0.5, 0.4, 0.1],
        "w": [1e9, 1e9, 1e-9, 2e-9, 1e-9, 1e-9, 1.0],
    }
    evaluations = [
        pcf.binary(data, truth="y", score="s", weight="w", engine=engine)
        for engine in ("polars", "duckdb")
    ]
    ours, theirs = (ev.metrics("average_precision", ci=0.9).collect().row(0) for ev in evaluations)
    assert ours == approx(theirs)
