"""`pcf.measure`: one call on arrays, as in a training loop."""

import polars as pl
import scors
from sklearn import metrics as sk

import polconf as pcf
from benchmarks.data import predictions
from benchmarks.harness import Case
from benchmarks.suites.counts import NINE, in_memory

TITLE = "One call on arrays"


def in_a_loop(function, *arguments):
    """One call would be timed with a cold cache, which a loop does not have."""
    return lambda: [function(*arguments) for _ in range(100)]


def cases(data):
    y, yhat, p = (column.to_numpy() for column in predictions(1_000)["y", "yhat", "p"])
    for name, output, theirs in (("f1", yhat, sk.f1_score), ("roc_auc", p, sk.roc_auc_score)):
        ours, peer = in_a_loop(pcf.measure, name, y, output), in_a_loop(theirs, y, output)
        yield Case(f"{name}, 1,000 rows, 100 calls", ours, {"scikit-learn": peer}, faster=10)

    truth, scores = (column.to_numpy() for column in predictions(100_000)["y", "p"])
    flags = truth.astype(bool)
    for name, work, target in (
        ("scikit-learn", lambda: sk.roc_auc_score(truth, scores), 8),
        ("scors", lambda: scors.roc_auc(flags, scores), 1),
    ):
        yield Case(
            f"roc_auc, 100,000 rows, beside {name}",
            lambda: pcf.measure("roc_auc", truth, scores),
            {name: work},
            faster=target,
        )

    narrow = data.frame.select(pl.col("y", "yhat").cast(pl.Int8))
    yield Case(
        "nine rates, Int8 labels",
        lambda: [*pcf.measure(NINE, narrow["y"], narrow["yhat"]).values()],
        {"polarbearings": in_memory(narrow)["polarbearings"]},
        faster=5,
    )
