"""The tables of the matrix, each written to Parquet when it is first asked for."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.data import classes, predictions

CLASSES = 5
LONG = "a long label that says a great deal about this class, number "


def usual(rows):
    random = np.random.default_rng(1)
    frame = predictions(rows)
    return frame.with_columns(
        other=(frame["p"] + random.normal(0, 0.1, rows)).clip(0, 1),
        age=random.integers(18, 90, rows),
        day=pl.Series(random.integers(0, 365 * 86_400_000, rows)).cast(pl.Datetime("ms", "UTC")),
    )


def scored_classes(rows):
    frame, random = classes(rows, CLASSES), np.random.default_rng(1)
    odds = np.exp(np.eye(CLASSES)[frame["y"].to_numpy()] + random.normal(size=(rows, CLASSES)))
    scores = odds / odds.sum(axis=1, keepdims=True)
    return frame.with_columns(**{f"p{label}": scores[:, label] for label in range(CLASSES)})


def score_lists(rows):
    return scored_classes(rows).with_columns(vector=pl.concat_list(r"^p\d+$"))


def tagged(rows):
    frame = predictions(rows)
    return frame.with_columns(tags=pl.concat_list("region", pl.col("region").reverse()))


def label_lists(rows):
    first, second = classes(rows, 20), classes(rows, 5, seed=1) + 20
    return pl.select(pl.concat_list(first[name], second[name]) for name in ("y", "yhat"))


def text_labels(rows, dtype):
    labels = pl.Series([f"{LONG}{label}" for label in (0, 1)], dtype=dtype)
    frame = predictions(rows)
    return frame.with_columns(y=labels.gather(frame["y"]), yhat=labels.gather(frame["yhat"]))


def many_segments(rows):
    shops = np.random.default_rng(1).integers(0, min(1_000_000, rows // 2), rows)
    return predictions(rows).with_columns(shop=shops)


def wide(rows):
    return predictions(rows).with_columns(pl.lit(0, pl.Int8).alias(f"x{i}") for i in range(494))


def half_labelled(rows):
    known = pl.Series(np.random.default_rng(1).random(rows) < 0.5)
    return predictions(rows).with_columns(pl.when(known).then("y"))


TABLES = {
    "usual": usual,
    "scored classes": scored_classes,
    "score lists": score_lists,
    "tagged": tagged,
    "label lists": label_lists,
    "long text": lambda rows: text_labels(rows, pl.String),
    "categorical": lambda rows: text_labels(rows, pl.Categorical),
    "many classes": lambda rows: classes(rows, 5_000),
    "many segments": many_segments,
    "small files": predictions,
    "wide": wide,
    "half labelled": half_labelled,
    "sorted": lambda rows: predictions(rows).sort("p"),
}


@cache
def written(folder, name, rows):
    """The glob of the table's files."""
    place = folder / f"{name}-{rows}".replace(" ", "-")
    if not place.exists():
        frame, files = TABLES[name](rows), 2_000 if name == "small files" else 1
        place.mkdir()
        for index, part in enumerate(frame.iter_slices(max(rows // files, 1))):
            part.write_parquet(place / f"{index}.parquet")
    return f"{place}/*.parquet"
