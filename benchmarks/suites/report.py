"""The report and a chart, beside what scikit-learn takes for far less."""

import re

from sklearn import metrics as sk

import polconf as pcf
from benchmarks.harness import Case

TITLE = "Report and charts"


def cases(data):
    y, p = data.frame["y"].to_numpy(), data.frame["p"].to_numpy()

    def auc_twice():
        sk.roc_auc_score(y, p)
        return sk.roc_auc_score(y, p)

    twice = {"scikit-learn's roc_auc_score, twice": auc_twice}

    def report(source, **options):
        def write():
            evaluation = pcf.binary(source, truth="y", score="p", **options)
            page = evaluation.report(data.folder / "report.html", by="region").read_text("utf-8")
            return float(re.search(r"roc_auc</dt><dd>([\d.]+)", page)[1])

        return write

    # The page shows three decimals.
    yield Case(
        "report, 20 segments, in memory", report(data.frame), twice, faster=1, tolerance=5e-4
    )
    yield Case(
        "report, 20 segments, Parquet", report(data.parquet), twice, faster=1, tolerance=5e-4
    )
    on_duckdb = report(data.parquet, engine="duckdb")
    yield Case("report, 20 segments, on DuckDB", on_duckdb, twice, faster=1, tolerance=5e-4)

    curve = pcf.binary(data.frame, truth="y", score="p").curve("roc")
    points = {"scikit-learn's roc_curve, not drawn": lambda: sk.roc_curve(y, p)}
    yield Case("ROC chart", curve.plot, points, tolerance=None)
