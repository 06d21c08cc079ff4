"""How often a nightly gate fails on healthy data, and how often it catches a real fault.

python -m benchmarks.gates [NIGHTS]

Each night draws a new baseline and new data. "Literal" is the share of nights on which some value
broke its bound, which is how often a gate that made no allowance for chance would fail.
"""

import sys
from statistics import NormalDist

import numpy as np
import polars as pl

import polconf as pcf

RULES = [
    *(f"{name}_drop <= 0.02" for name in ("roc_auc", "gini", "recall", "precision", "accuracy")),
    *(f"{name}_rise <= 0.02" for name in ("fpr", "fnr", "selection_rate")),
    *("score_psi <= 0.1", "score_ks <= 0.1", "score_js <= 0.1", "pred_psi <= 0.05"),
    *("recall_gap <= 0.05", "fpr_gap <= 0.05", "roc_auc_gap <= 0.05", "accuracy_gap <= 0.05"),
    *("selection_rate_ratio >= 0.8", "precision_ratio >= 0.8"),
    *("equalized_odds_difference <= 0.1", "demographic_parity_ratio >= 0.8"),
]
AUC, DROP, PREVALENCE = 0.85, 0.08, 0.25


def night(random, sizes, aucs, rows_each=1):
    """Each customer has so many identical rows."""
    segment = np.repeat(np.arange(len(sizes)), sizes)
    y = random.random(len(segment)) < PREVALENCE
    separation = np.array([2**0.5 * NormalDist().inv_cdf(auc) for auc in aucs])[segment]
    logit = separation * (y - 0.5) + random.normal(size=len(y))
    rows = pl.DataFrame({"g": segment, "y": y, "s": 1 / (1 + np.exp(-logit))})
    return pl.concat([rows.with_row_index("customer")] * rows_each)


def verdict(random, sizes, *, drop=0.0, rules=RULES, rows_each=1):
    """The first segment's true AUC falls by `drop`."""
    aucs = [AUC] * len(sizes)
    before = night(random, sizes, aucs, rows_each)
    now = night(random, sizes, [AUC - drop, *aucs[1:]], rows_each)
    cluster = {"cluster": "customer"} if rows_each > 1 else {}
    return pcf.binary(now, truth="y", score="s", **cluster).check(rules, by="g", baseline=before)


def sizes_of(segments):
    """The first has about 1,000 positives, and the others from 200 to 4,000 rows."""
    return [4_000, *np.geomspace(200, 4_000, segments - 1).astype(int)]


def is_breached(found):
    return found.status == "fail" or found.table["note"].str.contains("bound is broken").any()


def is_caught(found):
    return found.table.filter(g=0, rule="roc_auc_drop <= 0.02")["status"].item() == "fail"


def main(nights):
    random, sizes = np.random.default_rng(2027), sizes_of(50)
    print("| nights of | literal | the gate fails |\n| --- | ---: | ---: |")
    for name, options in [
        ("50 healthy segments, 20 rules", {"sizes": sizes}),
        ("`score_psi <= 0.1` on 50 healthy rows", {"sizes": [50], "rules": "score_psi <= 0.1"}),
        ("10 healthy segments, 6 rows for each customer", {"sizes": sizes_of(10), "rows_each": 6}),
    ]:
        found = [verdict(random, **options) for _ in range(nights)]
        literal, failed = sum(map(is_breached, found)), sum(v.status == "fail" for v in found)
        print(f"| {name} | {literal / nights:.1%} | {failed / nights:.1%} |", flush=True)
    caught = sum(is_caught(verdict(random, sizes, drop=DROP)) for _ in range(nights))
    print(f"| the first gate, with roc_auc down {DROP} in one segment | | {caught / nights:.1%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
