"""Audits, gates, windows, drift, late labels and files."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from scipy.stats import ks_2samp
from sklearn.metrics import recall_score

import polconf as pcf
from benchmarks.data import classes, predictions
from benchmarks.harness import Case

TITLE = "Data quality and files"
RATES = [
    *("accuracy", "precision", "recall", "fpr", "f1", "specificity", "npv", "mcc", "kappa"),
    *("balanced_accuracy", "selection_rate", "prevalence", "fdr", "fnr", "jaccard", "g_mean"),
]
RANKING = ["roc_auc", "ks"]
RECALL = ((pl.col("y") == 1) & (pl.col("p") >= 0.5)).sum() / (pl.col("y") == 1).sum()


def binary(source, **options):
    return pcf.binary(source, truth="y", score="p", **options)


def recall(source, by=None, **options):
    return lambda: binary(source, **options).metrics("recall", by=by).collect()["recall"]


def against_metrics(work, ours, evaluation, names, by):
    floor = {"polconf metrics": evaluation.metrics(names, by=by).collect}
    return Case(work, ours, floor, within=2, tolerance=None)


def audits_and_gates(data):
    row = pl.int_range(pl.len())
    spoiled = data.frame.with_columns(
        y=pl.when(row % 10 > 0).then("y"),
        p=pl.when(row % 1000 == 1).then(float("nan")).otherwise("p"),
    )
    path = data.write("spoiled", spoiled)
    for where, source, engine, by in [
        ("memory", spoiled, "polars", None),
        ("Parquet, 20 segments", path, "polars", "region"),
        ("DuckDB, 20 segments", path, "duckdb", "region"),
    ]:
        ev = binary(source, engine=engine)
        yield against_metrics(f"audit, {where}", ev.audit(by=by).collect, ev, None, by)
        for kind, names, more in [
            ("rates", RATES, ["recall_low >= 0.5", "fp >= 0"]),
            ("rates and ranking", RATES[:14] + RANKING, ["recall_low >= 0.5", "roc_auc_low >= 0"]),
        ]:
            rules = [*(f"{name} >= 0" for name in names), *more, "label_coverage >= 0.8", "n > 9"]
            gate = lambda ev=ev, rules=rules, by=by: ev.check(rules, by=by)  # noqa: E731
            yield against_metrics(f"gate of 20 rules, {kind}, {where}", gate, ev, names, by)


def audits_of_labels(data):
    for work, ev in [
        ("predictions alone, Parquet", pcf.binary(data.parquet, truth="y", pred="yhat")),
        ("predictions alone, memory", pcf.binary(data.frame, truth="y", pred="yhat")),
        ("5,000 classes", pcf.multiclass(classes(data.rows, 5_000), truth="y", pred="yhat")),
    ]:
        yield against_metrics(f"audit, {work}", ev.audit().collect, ev, None, None)


def monitoring(data):
    frame, before = data.frame, predictions(data.rows, 0.32, seed=1)
    query = pcf.binary(frame, truth=None, score="p").drift(before)
    yield Case(
        "drift: PSI, exact KS and Jensen-Shannon",
        lambda: query.collect()["score_ks"],
        {"SciPy, KS alone": lambda: ks_2samp(frame["p"], before["p"], method="asymp").statistic},
        faster=2,
    )

    random = np.random.default_rng(0)
    micros = random.integers(1_700_000_000, 1_730_000_000, data.rows) * 1_000_000
    timed = frame.with_columns(t=pl.Series(micros).cast(pl.Datetime("us", "UTC")))
    week = pl.col("t").dt.convert_time_zone("Europe/Berlin").dt.truncate("1w")
    yield Case(
        "recall by week in a time zone",
        recall(timed, pcf.window("t", "1w", "Europe/Berlin")),
        {
            "Polars by hand": lambda: (
                timed.lazy().group_by(week).agg(r=RECALL).sort("t").collect()["r"]
            )
        },
        within=2,
    )

    scores = frame.select("p", id=pl.int_range(pl.len()))
    labels = frame.select("y", id=pl.int_range(pl.len())).sample(fraction=0.8, shuffle=True, seed=0)
    joined = scores.lazy().join(labels.lazy(), "id", "left", validate="m:1").select(RECALL)
    yield Case(
        "recall with late labels",
        recall(scores, truth_from=labels, id="id"),
        {"Polars by hand": joined.collect},
        within=2,
    )


def files(data):
    csv = str(data.folder / "predictions.csv")
    data.frame.head(data.rows // 5).write_csv(csv)

    def with_pandas():
        rows = pd.read_csv(csv, usecols=["y", "p"])
        return recall_score(rows["y"], rows["p"] >= 0.5)

    yield Case(
        f"recall from CSV, {data.rows // 5:,} rows",
        recall(csv),
        {"pandas and scikit-learn": with_pandas},
        faster=2,
    )

    small = data.frame.head(1_000_000)
    for day, part in enumerate(small.iter_slices(small.height // 2_000)):
        part.write_parquet(data.folder / f"days/day={day}/part.parquet", mkdir=True)
    days = str(data.folder / "days")
    by_day = pl.scan_parquet(days).group_by("day").agg(r=RECALL).sort("day").select("r")
    sql = (
        f"SELECT avg((p >= 0.5)::INT) FROM '{days}/*/*.parquet' "
        "WHERE y = 1 GROUP BY day ORDER BY day"
    )
    wide = data.write("wide", small.with_columns(pl.lit(i).alias(f"c{i}") for i in range(494)))
    for work, ours, name, floor in [
        ("2,000 small files", recall(days, "day"), "Polars by hand", by_day.collect),
        (
            "2,000 small files, DuckDB",
            recall(days, "day", engine="duckdb"),
            "SQL by hand",
            lambda: duckdb.sql(sql).pl(),
        ),
        (
            "500 columns",
            recall(wide),
            "Polars by hand",
            lambda: pl.scan_parquet(wide).select(RECALL).collect(),
        ),
    ]:
        yield Case(f"recall from {work}", ours, {name: floor}, within=2)


def cases(data):
    yield from audits_and_gates(data)
    yield from audits_of_labels(data)
    yield from monitoring(data)
    yield from files(data)
