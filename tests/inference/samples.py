"""Seeded tables, and DeLong's method written out over all pairs of rows."""

import numpy as np
import polars as pl
from scipy import special, stats

import polconf as pcf

Z = stats.norm.ppf(0.975)


def sample(rows=240, seed=0):
    """Scores `s` and `t` have ties. The segments of `g` differ in size, and one is null."""
    random = np.random.default_rng(seed)
    y, noise = random.random(rows) < 0.4, random.normal(size=(2, rows))
    return pl.DataFrame(
        {
            "y": y.astype(int),
            "s": special.expit(1.3 * y + noise[0] - 0.6).round(2),
            "t": special.expit(0.8 * y + (noise[0] + noise[1]) / 1.5 - 0.4).round(1),
            "g": pl.Series(["a", "b", None]).gather(random.choice(3, rows, p=[0.3, 0.45, 0.25])),
            "h": random.random(rows) < 0.5,
            "w": random.uniform(0.5, 2, rows),
            "c": random.integers(0, 4, rows),
        }
    )


def classes(rows=150, seed=0):
    """Three classes with probabilities `s0` to `s2`, and the guesses `p` and `q` of two models."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, rows)
    scores = special.softmax(1.5 * np.eye(3)[y] + random.normal(size=(rows, 3)), axis=1)
    other = np.where(random.random(rows) < 0.6, y, random.integers(0, 3, rows))
    columns = {"y": y, "p": scores.argmax(1), "q": other, "g": random.integers(0, 2, rows)}
    return pl.DataFrame(columns | {f"s{i}": scores[:, i] for i in range(3)})


SCORES = {i: f"s{i}" for i in range(3)}


def from_counts(**segments):
    """Rows with `y` and `p`, from each segment's tp, fp, fn and tn."""
    outcomes = [(1, 1), (0, 1), (1, 0), (0, 0)]
    rows = [
        (name, *outcome)
        for name, counts in segments.items()
        for outcome, count in zip(outcomes, counts, strict=True)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, schema=["g", "y", "p"], orient="row")


def repeated(frame):
    return frame[np.repeat(np.arange(frame.height), frame["c"])]


def placements(y, score):
    y, score = np.asarray(y, bool), np.asarray(score)
    wins = (np.sign(score[y][:, None] - score[~y]) + 1) / 2
    return wins.mean(1), wins.mean(0)


def delong_variance(of_positives, of_negatives):
    return sum(side.var(ddof=1) / len(side) for side in (of_positives, of_negatives))


def delong_interval(y, score):
    sides = placements(y, score)
    auc = sides[0].mean()
    reach = Z * np.sqrt(delong_variance(*sides)) / (auc * (1 - auc))
    return tuple(special.expit(special.logit(auc) + np.array([-reach, reach])))


def ends(frame, name, row=0):
    return frame[f"{name}_low"][row], frame[f"{name}_high"][row]


def counted(engine, **segments):
    return pcf.binary(from_counts(**segments), truth="y", pred="p", engine=engine)
