"""Small awkward tables, made from a `random.Random` so that Hypothesis or a seed can drive them."""

from dataclasses import dataclass
from math import inf, nan

import polars as pl

BINARY_LABELS = [
    ([0, 1], pl.Int64, None),
    ([-1, 1], pl.Int8, None),
    ([0.0, 1.0], pl.Float64, None),
    ([False, True], pl.Boolean, None),
    ([True, False], pl.Boolean, False),
    ([7, 2], pl.UInt16, 2),
    (["no", "it's"], pl.String, "it's"),
    (["z", "a"], pl.Categorical, "a"),
    (["z", "a"], pl.Enum(["a", "z"]), "a"),
]
CLASS_LABELS = [
    ([-3, 0, 2, 10], pl.Int32),
    (["", "b\\", 'c"', "é"], pl.String),
    (["low", "mid", "high", "top"], pl.Enum(["low", "mid", "high", "top"])),
]
SEGMENTS = [
    (["a", "A", "", None], pl.String),
    ([-1, 0, None], pl.Int64),
    ([True, None], pl.Boolean),
]
NAMES = ["tp", "select", "a b", '"', "*", "^.*$", "{0}", "名", "mass", "T"]


@dataclass
class Table:
    frame: pl.DataFrame
    options: dict
    labels: list
    """For a binary table, the negative and the positive."""
    by: str | None


def _column(random, rows, draw, dtype, missing=(None,)):
    gaps = random.choice([0, 0, 0.2])
    values = [random.choice(missing) if random.random() < gaps else draw() for _ in range(rows)]
    return pl.Series(values, dtype=dtype)


def _labels(random, rows, labels, dtype):
    present = labels if random.random() < 0.8 else random.sample(labels, 1)
    missing = (None, nan) if dtype == pl.Float64 else (None,)
    return _column(random, rows, lambda: random.choice(present), dtype, missing)


def _table(random, values, rows, columns, options, labels):
    if random.random() < 0.4:
        weights = [0, 0.1, 0.7, 1, 2.5, 1e3]
        dtype = random.choice([pl.Float64, pl.Float32])
        columns["weight"] = _column(
            values, rows, lambda: values.choice(weights), dtype, (None, nan)
        )
    if random.random() < 0.2:
        columns["count"] = _column(values, rows, lambda: values.randint(0, 4), pl.Int32)
    if random.random() < 0.6:
        keys, dtype = random.choice(SEGMENTS)
        columns["by"] = _column(values, rows, lambda: values.choice(keys), dtype)
    roles = [role for role in columns if not role.startswith("score_")]
    names = dict(zip(roles, random.sample(NAMES, len(roles)), strict=True))
    frame = pl.DataFrame({names.get(role, role): column for role, column in columns.items()})
    by = names.pop("by", None)
    return Table(frame, options | names, labels, None if by == "tp" else by)


def binary_table(random, values=None):
    """`values` draws the rows, where they are to differ between tables of one layout."""
    values = values or random
    rows = values.choice([0, 1, 2, 5, 12, 30])
    labels, dtype, positive = random.choice(BINARY_LABELS)
    columns, options = {"truth": _labels(values, rows, labels, dtype)}, {"positive": positive}
    draw, is_probability = random.choice(
        [
            (lambda: values.randint(0, 10) / 10, True),
            (lambda: values.randint(0, 10**9) / 10**9, True),
            (lambda: 0.5 + values.randint(-3, 3) * 2**-53, True),
            (lambda: values.choice([-inf, -2.5, -0.0, 0.0, 1e-30, 0.7, 1e30, inf]), False),
        ]
    )
    precision = random.choice([pl.Float64, pl.Float64, pl.Float32])
    columns["score"] = _column(values, rows, draw, precision, (None, nan))
    if random.random() < 0.3:
        columns["pred"] = _labels(values, rows, labels, dtype)
        # By chance, a few scores can look like the confidence of the prediction.
        options["score_is"] = "probability" if is_probability else "raw"
    elif not is_probability or random.random() < 0.5:
        options["threshold"] = random.choice([0, 0.3, 0.7])
    if "threshold" in options and random.random() < 0.2:
        options["higher_is"] = "negative"
    return _table(random, values, rows, columns, options, labels)


def multiclass_table(random, values=None, scored=False):
    values = values or random
    rows = values.choice([0, 1, 3, 12, 30])
    labels, dtype = random.choice(CLASS_LABELS)
    columns, options = {"truth": _labels(values, rows, labels, dtype)}, {"labels": labels}
    has_scores = random.random() < 0.4 or scored
    if has_scores:
        options["scores"] = {label: f"score_{index}" for index, label in enumerate(labels)}
        parts = [[values.randint(1, 4) for _ in labels] for _ in range(rows)]
        for index in range(len(labels)):
            shares = [nan if values.random() < 0.02 else row[index] / sum(row) for row in parts]
            columns[f"score_{index}"] = pl.Series(shares, dtype=pl.Float64)
    if not has_scores or random.random() < 0.3:
        columns["pred"] = _labels(values, rows, labels, dtype)
    return _table(random, values, rows, columns, options, labels)


def multilabel_table(random, values):
    rows = values.choice([0, 1, 3, 12, 30])
    labels, dtype = random.choice(CLASS_LABELS[1:])  # Numbers would be read as indicators.
    sets = _column(
        values, rows, lambda: values.sample(labels, values.randint(0, 4)), pl.List(dtype)
    )
    columns, options = {"truth": sets}, {"labels": labels, "threshold": random.choice([0.3, 0.5])}
    options["scores"] = {label: f"score_{index}" for index, label in enumerate(labels)}
    steps = random.choice([10, 10**9])
    for name in options["scores"].values():
        drawn = [values.randint(0, steps) / steps for _ in range(rows)]
        gaps = [values.choice([None, nan]) if values.random() < 0.02 else one for one in drawn]
        columns[name] = pl.Series(gaps, dtype=pl.Float64)
    return _table(random, values, rows, columns, options, labels)
