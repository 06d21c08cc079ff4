"""Simulates how often the intervals hold the truth, and with --write updates docs/intervals.md.

python -m benchmarks.coverage --write
python -m benchmarks.coverage --only roc_auc --designs rare --trials 500

Each trial is one segment of a table, so the figures are those of polconf's own queries.
"""

import argparse
import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special, stats

import polconf as pcf

PAGE = Path(__file__).parents[1] / "docs" / "intervals.md"
AUCS = (0.68, 0.79, 0.87)
# The true value of a metric is its value on this many quantiles of each class.
POPULATION = 200_000
CLASSES, ARMS = 4, 2


def probability(noise, y, auc, prevalence):
    """The calibrated score of a binormal model with this AUC."""
    apart = np.sqrt(2) * stats.norm.ppf(auc)
    return special.expit(apart * (noise + apart * (y - 0.5)) + special.logit(prevalence))


@dataclass(frozen=True)
class Design:
    """How the rows of one trial are drawn. Scores are cut where they equal the prevalence."""

    name: str
    rows: int
    prevalence: float = 0.3
    fixed_positives: bool = False
    weights: str | None = None
    per_customer: int = 1

    def normal(self, random, trials):
        """Standard normal noise, of whose variance a customer's rows share 70%."""
        size = self.rows * trials
        shared = random.normal(size=size // self.per_customer).repeat(self.per_customer)
        return np.sqrt(0.7) * shared + np.sqrt(0.3) * random.normal(size=size)

    def draw(self, auc, trials, random):
        row, normal = np.arange(self.rows * trials), partial(self.normal, random, trials)
        sampled = 0.3 if self.weights == "classes" else self.prevalence
        y = special.ndtr(normal()) < sampled
        if self.fixed_positives:
            y = row % self.rows < round(self.prevalence * self.rows)
        noise = normal()
        other = 0.6 * noise + 0.8 * normal()
        weight = random.lognormal(size=len(row))
        if self.weights == "classes":
            weight = np.where(y, self.prevalence / sampled, (1 - self.prevalence) / (1 - sampled))
        label = (special.ndtr(normal()) * CLASSES).astype(int)
        wrong = (label + random.integers(1, CLASSES, len(row))) % CLASSES
        return pl.DataFrame(
            {
                "trial": row // self.rows,
                "customer": row // self.per_customer,
                "arm": row % ARMS,
                "y": y,
                "s": probability(noise, y, auc, self.prevalence),
                "other": probability(other, y, auc, self.prevalence),
                "w": weight,
                "label": label,
                "guess": np.where(special.ndtr(noise) < auc, label, wrong),
            }
        )

    @property
    def options(self):
        cluster = "customer" if self.per_customer > 1 else None
        return {"weight": self.weights and "w", "cluster": cluster}

    def binary(self, rows):
        return pcf.binary(rows, truth="y", score="s", threshold=self.prevalence, **self.options)


DESIGNS = [
    Design("24 rows", 24),
    Design("400 rows", 400),
    Design("5 rare", 600, 5 / 600, fixed_positives=True),
    Design("10 rare", 600, 10 / 600, fixed_positives=True),
    Design("1% rare", 2_000, 0.01),
    Design("heavy weights", 600, weights="lognormal"),
    Design("downsampled", 600, 0.02, weights="classes"),
    Design("12 customers", 144, per_customer=12),
    Design("100 customers", 1_200, per_customer=12),
]


@cache
def true_value(name, auc, prevalence):
    noise = np.tile(stats.norm.ppf((np.arange(POPULATION) + 0.5) / POPULATION), 2)
    y = np.repeat([True, False], POPULATION)
    rows = {"y": y, "s": probability(noise, y, auc, prevalence)}
    rows["w"] = np.where(y, prevalence, 1 - prevalence)
    evaluation = pcf.binary(rows, truth="y", score="s", threshold=prevalence, weight="w")
    # The quantiles leave a calibrated model a trace of calibration error.
    return 0.0 if name == "ece" else evaluation.metrics(name).collect().row(0)[-1]


def covered(frame, name, truth):
    """The share of intervals that hold the truth, among the trials where there is one."""
    defined = frame.drop_nulls(f"{name}_low")
    low, high = defined[f"{name}_low"], defined[f"{name}_high"]
    return ((low <= truth + 1e-12) & (truth - 1e-12 <= high)).mean()


def metric(name, design, rows, auc):
    # In batches, or the small segments would be too many to resample, as no single trial is.
    batches = rows.with_columns(batch=pl.col("trial") // 250).partition_by("batch")
    queries = (design.binary(one).metrics(name, by="trial", ci=0.95) for one in batches)
    found = pl.concat(query.collect() for query in queries)
    return covered(found, found.columns[3], true_value(name, auc, design.prevalence))


def macro_f1(design, rows, auc):
    evaluation = pcf.multiclass(rows, truth="label", pred="guess", **design.options)
    return covered(evaluation.metrics("f1", by="trial", ci=0.95).collect(), "f1", auc)


def comparison(name, design, rows, auc):
    """Of two equal models: how often they are not called different."""
    found = design.binary(rows).compare(name, score="other", by="trial").collect()
    return (found["p_value"] >= 0.05).mean()


def disparity(name, design, rows, auc):
    """Of two equal segments, which every customer spans."""
    found = design.binary(rows).disparity(name, by="arm", within="trial", reference=0).collect()
    return covered(found.filter(arm=1), "difference", 0.0)


def fairness(design, rows, auc):
    rows = rows.with_columns(region=pl.col("customer") % 4)
    found = design.binary(rows).fairness(by="region", within="trial").collect()
    return covered(found, "demographic_parity_difference", 0.0)


LINEAR = ("accuracy", "recall", "precision", "f1", "mcc", "roc_auc", "ks", "average_precision")
RESAMPLED = ("ece",)
STUDIES = {
    **{name: partial(metric, name) for name in (*LINEAR, "log_loss", "brier", *RESAMPLED)},
    "macro f1": macro_f1,
    **{f"compare, {n}": partial(comparison, n) for n in ("roc_auc", "accuracy", "f1", "log_loss")},
    **{f"disparity, {name}": partial(disparity, name) for name in ("recall", "roc_auc")},
    "fairness": fairness,
}


def coverages(studies, design, trials, aucs=AUCS):
    """For each study, its coverage at each AUC."""
    found = {study: [] for study in studies}
    for auc in aucs:
        rows = design.draw(auc, trials, np.random.default_rng([design.rows, round(auc * 100)]))
        for study in studies:
            few = study in RESAMPLED or (design.rows < 30 or design.fixed_positives) * (
                "," in study
            )
            used = rows.filter(pl.col("trial") < trials // 4) if few else rows
            found[study].append(STUDIES[study](design, used, auc))
    return found


def slices_found_in_noise(rows, trials, per_customer=1, seed=0):
    """The share of searches that report a slice where errors are unrelated to six features."""
    random, found, design = (
        np.random.default_rng(seed),
        0,
        Design("", rows, per_customer=per_customer),
    )
    customer = np.arange(rows) // per_customer
    for _ in range(trials):
        features = {f"code_{k}": random.integers(0, k, rows)[customer] for k in (2, 3, 5, 8)}
        features |= {f"number_{k}": random.normal(size=rows) for k in (1, 2)}
        right = special.ndtr(design.normal(random, 1)) < 0.85
        table = features | {"y": np.ones(rows, bool), "p": right, "customer": customer}
        evaluation = pcf.binary(table, truth="y", pred="p", **design.options)
        found += evaluation.slices(features).collect().height > 0
    return found / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that the study must match")
    parser.add_argument("--designs", default="", help="a pattern that the design must match")
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--write", action="store_true", help="needs all designs")
    options = parser.parse_args()
    studies = [study for study in STUDIES if re.search(options.only, study)]
    designs = [design for design in DESIGNS if re.search(options.designs, design.name)]
    if options.write and designs != DESIGNS:
        parser.error("--write needs all designs")
    columns = [coverages(studies, design, options.trials) for design in designs if studies]
    page = PAGE.read_text()
    print("| what |", " | ".join(design.name for design in designs), "|")
    for study in studies:
        cells = (f" {min(c[study]) * 100:.0f}-{max(c[study]) * 100:.0f} |" for c in columns)
        print(row := f"| {study} |" + "".join(cells))
        page = re.sub(rf"(?m)^\| {re.escape(study)} \| \d.*$", row, page)
    if re.search(options.only, "slices"):
        for each, words in ((1, "of those searches"), (12, "of the searches with")):
            share = slices_found_in_noise(6_000, options.trials // 10, each)
            print(f"slices in noise, {each} rows to a customer: {share:.1%}")
            page = re.sub(rf"[\d.]+%(?= {words})", f"{share:.1%}", page)
    if options.write:
        PAGE.write_text(page)


if __name__ == "__main__":
    main()
