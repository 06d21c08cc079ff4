"""What the matrix times: each method on a usual table, then two of them on awkward tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polarbearings as pb
import polars as pl
import rapidstats.metrics as rapid
from fairlearn import metrics as fair
from sklearn import calibration
from sklearn import metrics as sk

import polconf as pcf
from benchmarks.matrix.tables import CLASSES, LONG


@dataclass
class Work:
    name: str
    roles: dict
    method: str
    options: dict = field(default_factory=dict)
    table: str = "usual"
    task: str = "binary"
    keys: tuple = ()
    """More columns that the floor groups by, beside the labels and `by`."""
    sorts: tuple = ()
    """The columns that the floor sorts by, one after the other. Without any, it only groups."""
    reads: tuple = ()
    """More columns that the floor only reads. For a list of scores, it reads a column for each."""
    is_long: bool = False
    """The result has a row for each row, so the floor returns its sorted rows too."""
    expressions: Callable | None = None
    peer: Callable | None = None
    """The same work or less by the fastest other library, from a frame of the columns."""
    most_peer_rows: int = 10_000_000


PRED = {"truth": "y", "pred": "yhat"}
SCORE = {"truth": "y", "score": "p"}
SCORES = {"truth": "y", "scores": {label: f"p{label}" for label in range(CLASSES)}}
VECTOR = {"truth": "y", "scores": "vector"}
REGION = {"by": "region"}
RATES, RANKING = ["precision", "recall", "f1"], ["roc_auc", "ks"]
POINTS = ["recall_at_fpr(0.01)", "recall_at_precision(0.9)", "precision_at_k(100)"]
TENTHS = [tenth / 10 for tenth in range(1, 10)]
CLASS_SCORES = tuple(SCORES["scores"].values())


def each(names, second, **options):
    return lambda: [getattr(pcf, name)("y", second, **options) for name in names]


def class_scores(frame):
    return frame["y"].to_numpy(), frame.select(CLASS_SCORES).to_numpy()


def indicators(lists):
    rows = np.arange(len(lists)).repeat(lists.list.len())
    table = np.zeros((len(lists), 25), bool)
    table[rows, lists.explode().to_numpy()] = True
    return table


def grouped(by, function, second, **options):
    return lambda f: f.lazy().group_by(by).agg(function("y", second, **options)).sort(by).collect()


def by_fairlearn(*metrics):
    def gaps(frame):
        columns = {"y_true": "y", "y_pred": "yhat", "sensitive_features": "region"}
        arrays = {role: frame[name].to_numpy() for role, name in columns.items()}
        return fair.MetricFrame(metrics={m.__name__: m for m in metrics}, **arrays).difference()

    # It takes minutes for more.
    return {"peer": gaps, "most_peer_rows": 1_000_000}


def of_classes(name, roles, method, options=None, **more):
    return Work(name, roles, method, options or {}, "scored classes", "multiclass", **more)


def of_lists(name, names, **more):
    return Work(name, VECTOR, "metrics", {"names": names}, "score lists", "multiclass", **more)


def with_scores(name, method, options=None, **more):
    return Work(name, SCORE, method, options or {}, **more)


def with_sort(name, method, options=None, **more):
    return with_scores(name, method, options, sorts=("p",), **more)


METHODS = [
    Work(
        "metrics: rates",
        PRED,
        "metrics",
        {"names": RATES},
        expressions=each(RATES, "yhat"),
        peer=lambda f: rapid.confusion_matrix(f["y"], f["yhat"]),
    ),
    Work(
        "metrics: rates, by",
        PRED,
        "metrics",
        {"names": RATES} | REGION,
        expressions=each(RATES, "yhat"),
        peer=grouped("region", pb.confusion_matrix, "yhat"),
    ),
    Work("metrics: rates, totals", PRED, "metrics", {"totals": True} | REGION),
    Work("metrics: rates, ci", PRED, "metrics", {"names": RATES[:2], "ci": 0.95} | REGION),
    Work("metrics: f1, bootstrap", PRED, "metrics", {"names": ["f1"], "ci": 0.95} | REGION),
    Work("metrics: rates, by week", PRED, "metrics", {"by": pcf.window("day", "1w")}),
    Work(
        "metrics: rates, ci, clusters",
        PRED | {"cluster": "shop"},
        "metrics",
        {"names": RATES[:2], "ci": 0.95} | REGION,
        keys=("shop",),
    ),
    Work("metrics: rates, by tags", PRED, "metrics", {"names": RATES, "by": "tags"}, "tagged"),
    Work(
        "metrics: roc_auc, ci, clusters",
        SCORE | {"cluster": "shop"},
        "metrics",
        {"names": ["roc_auc"], "ci": 0.95},
        keys=("shop",),
        sorts=("p",),
    ),
    with_sort(
        "metrics: operating points",
        "metrics",
        {"names": POINTS},
        peer=lambda f: sk.roc_curve(f["y"], f["p"]),
    ),
    with_sort(
        "metrics: ranking",
        "metrics",
        {"names": RANKING},
        expressions=each(RANKING, "p"),
        peer=lambda f: (rapid.roc_auc(f["y"], f["p"]), rapid.max_ks(f["y"], f["p"])),
    ),
    with_sort(
        "metrics: ranking, by",
        "metrics",
        {"names": RANKING} | REGION,
        expressions=each(RANKING, "p"),
        peer=grouped("region", pb.roc_auc, "p"),
    ),
    with_scores(
        "metrics: log_loss, brier",
        "metrics",
        {"names": ["log_loss", "brier"]},
        expressions=each(["log_loss", "brier"], "p"),
        peer=lambda f: (sk.log_loss(f["y"], f["p"]), rapid.brier_loss(f["y"], f["p"])),
    ),
    with_scores(
        "metrics: ece",
        "metrics",
        {"names": ["ece"]},
        expressions=each(["ece"], "p"),
        peer=lambda f: f.select(pb.expected_calibration_error("y", "p")),
    ),
    Work("per_class", PRED, "per_class", REGION),
    Work(
        "confusion", PRED, "confusion", REGION, peer=grouped("region", pb.confusion_matrix, "yhat")
    ),
    Work("matrix", PRED, "matrix", REGION, peer=grouped("region", pb.confusion_matrix, "yhat")),
    with_sort(
        "curve",
        "curve",
        is_long=True,
        peer=lambda f: sk.roc_curve(f["y"], f["p"], drop_intermediate=False),
    ),
    with_sort("curve, by", "curve", REGION, is_long=True),
    with_sort(
        "curve, thinned", "curve", {"max_points": 500}, peer=lambda f: sk.roc_curve(f["y"], f["p"])
    ),
    with_scores(
        "at_thresholds",
        "at_thresholds",
        {"thresholds": TENTHS},
        peer=lambda f: rapid.confusion_matrix_at_thresholds(f["y"], f["p"], TENTHS),
    ),
    with_sort(
        "best_threshold",
        "best_threshold",
        {"maximize": "f1"},
        peer=lambda f: sk.precision_recall_curve(f["y"], f["p"]),
    ),
    with_sort("gains", "gains"),
    with_scores(
        "calibration",
        "calibration",
        peer=lambda f: calibration.calibration_curve(f["y"], f["p"], n_bins=10),
    ),
    Work(
        "disparity",
        PRED,
        "disparity",
        {"names": ["recall", "fpr"]} | REGION,
        **by_fairlearn(sk.recall_score, fair.false_positive_rate),
    ),
    Work(
        "fairness",
        PRED,
        "fairness",
        REGION,
        **by_fairlearn(
            fair.selection_rate, sk.recall_score, fair.false_positive_rate, sk.precision_score
        ),
    ),
    Work(
        "compare", SCORE, "compare", {"names": ["roc_auc"], "score": "other"}, sorts=("p", "other")
    ),
    Work("slices", PRED, "slices", {"features": ["region", "age"]}, keys=("region", "age")),
    with_sort("audit", "audit", REGION),
    Work("check", PRED, "check", {"rules": ["recall >= 0.5", "fpr <= 0.5"]} | REGION),
    with_scores("drift", "drift", {"baseline": None}, sorts=("p", "p")),
    with_scores(
        "drift of features",
        "drift",
        {"baseline": None, "features": ["age", "other"]},
        sorts=("age", "other") * 2,
    ),
    with_scores("summary", "summary", REGION),
    with_scores("estimate", "estimate", {"reference": None} | REGION, sorts=("p",)),
    with_scores("errors", "errors", REGION),
    with_sort("report", "report", REGION),
    of_classes(
        "multiclass metrics",
        PRED,
        "metrics",
        {"names": RATES},
        expressions=each(RATES, "yhat", labels=range(CLASSES)),
        peer=lambda f: sk.precision_recall_fscore_support(f["y"], f["yhat"], average="macro"),
    ),
    of_classes("multiclass matrix", PRED | {"labels": [*range(CLASSES)]}, "matrix"),
    of_classes("multiclass top_confusions", PRED, "top_confusions"),
    of_classes(
        "multiclass roc_auc",
        SCORES,
        "metrics",
        {"names": ["roc_auc"]},
        sorts=CLASS_SCORES,
        expressions=each(["roc_auc"], SCORES["scores"]),
        peer=lambda f: [rapid.roc_auc(f["y"] == i, f[p]) for i, p in enumerate(CLASS_SCORES)],
    ),
    of_classes(
        "multiclass roc_auc_ovo",
        SCORES,
        "metrics",
        {"names": ["roc_auc_ovo"]},
        sorts=CLASS_SCORES * 2,
    ),
    of_classes(
        "multiclass log_loss",
        SCORES,
        "metrics",
        {"names": ["log_loss"]},
        expressions=each(["log_loss"], SCORES["scores"]),
        peer=lambda f: sk.log_loss(*class_scores(f)),
    ),
    of_lists("multiclass roc_auc, lists", ["roc_auc"], sorts=CLASS_SCORES),
    of_lists("multiclass log_loss, lists", ["log_loss"], reads=CLASS_SCORES),
    Work(
        "multilabel metrics",
        PRED,
        "metrics",
        {"names": RATES},
        "label lists",
        "multilabel",
        peer=lambda f: sk.precision_recall_fscore_support(*map(indicators, f), average="macro"),
    ),
]


def shape(name, table, by="region", **roles):
    for kind, given, names, sorts in (
        ("rates", PRED, RATES, ()),
        ("ranking", SCORE, RANKING, ("p",)),
    ):
        built = each(names, given.get("pred", "p"), **roles)
        options = {"names": names, "by": by}
        theirs = {"weight": roles.get("weight"), "pos_label": roles.get("positive", 1)}
        peer = grouped(by, pb.roc_auc, "p", **theirs)
        if kind == "rates":
            # It takes numbers for predictions.
            is_text = "positive" in roles
            predicted = (pl.col("yhat") == roles["positive"]).cast(pl.Int8) if is_text else "yhat"
            peer = grouped(by, pb.confusion_matrix, predicted, **theirs)
        yield Work(
            f"{name}: {kind}",
            given | roles,
            "metrics",
            options,
            table,
            sorts=sorts,
            expressions=built,
            peer=peer,
        )


SHAPES = [
    *shape("long text labels", "long text", positive=f"{LONG}1"),
    *shape("categorical labels", "categorical", positive=f"{LONG}1"),
    Work(
        "5,000 classes: per_class",
        PRED,
        "per_class",
        {"names": RATES},
        "many classes",
        "multiclass",
        peer=lambda f: sk.precision_recall_fscore_support(f["y"], f["yhat"], zero_division=0),
    ),
    *shape("1M segments", "many segments", by="shop"),
    *shape("2,000 files", "small files"),
    *shape("500 columns", "wide"),
    *shape("half the labels missing", "half labelled"),
    *shape("weights", "usual", weight="w"),
    *shape("sorted by score", "sorted"),
]
