"""Classifier metrics by class and segment, as Polars expressions and as SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polconf import testing
    from polconf.analyses.gates.verdict import Verdict
    from polconf.api.binary import Binary, binary
    from polconf.api.builders import bins, rate, select, table, window
    from polconf.api.evaluation import Evaluation
    from polconf.api.expressions import (
        accuracy,
        average_precision,
        balanced_accuracy,
        brier,
        confusion_counts,
        diagnostic_odds_ratio,
        dor,
        ece,
        error_rate,
        f1,
        fall_out,
        false_omission_rate,
        favourable_rate,
        fbeta,
        fdr,
        fn,
        fnr,
        fowlkes_mallows,
        fp,
        fpr,
        g_mean,
        gini,
        informedness,
        jaccard,
        kappa,
        ks,
        log_loss,
        lr_minus,
        lr_plus,
        markedness,
        mcc,
        mean_score,
        miss_rate,
        negative_likelihood_ratio,
        npv,
        oe_ratio,
        partial_auc,
        positive_likelihood_ratio,
        ppv,
        precision,
        precision_at_k,
        prevalence,
        recall,
        recall_at_fpr,
        recall_at_precision,
        roc_auc,
        selection_rate,
        sensitivity,
        specificity,
        spiegelhalter_z,
        tn,
        tnr,
        top_k_accuracy,
        tp,
        tpr,
    )
    from polconf.api.measure import measure, scorer
    from polconf.api.multiclass import Multiclass, multiclass
    from polconf.api.multilabel import Multilabel, multilabel
    from polconf.api.summaries import from_summary
    from polconf.errors import DataError, PolconfError, SourceError, UsageError
    from polconf.queries.query import Query

__version__ = "0.2.0"

__all__ = [
    "Binary",
    "DataError",
    "Evaluation",
    "Multiclass",
    "Multilabel",
    "PolconfError",
    "Query",
    "SourceError",
    "UsageError",
    "Verdict",
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "binary",
    "bins",
    "brier",
    "confusion_counts",
    "diagnostic_odds_ratio",
    "dor",
    "ece",
    "error_rate",
    "f1",
    "fall_out",
    "false_omission_rate",
    "favourable_rate",
    "fbeta",
    "fdr",
    "fn",
    "fnr",
    "fowlkes_mallows",
    "fp",
    "fpr",
    "from_summary",
    "g_mean",
    "gini",
    "informedness",
    "jaccard",
    "kappa",
    "ks",
    "log_loss",
    "lr_minus",
    "lr_plus",
    "markedness",
    "mcc",
    "mean_score",
    "measure",
    "miss_rate",
    "multiclass",
    "multilabel",
    "negative_likelihood_ratio",
    "npv",
    "oe_ratio",
    "partial_auc",
    "positive_likelihood_ratio",
    "ppv",
    "precision",
    "precision_at_k",
    "prevalence",
    "rate",
    "recall",
    "recall_at_fpr",
    "recall_at_precision",
    "roc_auc",
    "scorer",
    "select",
    "selection_rate",
    "sensitivity",
    "specificity",
    "spiegelhalter_z",
    "table",
    "testing",
    "tn",
    "tnr",
    "top_k_accuracy",
    "tp",
    "tpr",
    "window",
]

# Where each name lives, unless it is an expression.
_HOMES = {
    name: home
    for home, names in {
        "api.binary": ("Binary", "binary"),
        "api.summaries": ("from_summary",),
        "api.builders": ("bins", "rate", "select", "table", "window"),
        "api.evaluation": ("Evaluation",),
        "api.measure": ("measure", "scorer"),
        "api.multiclass": ("Multiclass", "multiclass"),
        "api.multilabel": ("Multilabel", "multilabel"),
        "errors": ("DataError", "PolconfError", "SourceError", "UsageError"),
        "analyses.gates.verdict": ("Verdict",),
        "queries.query": ("Query",),
    }.items()
    for name in names
}

# Hidden from type checkers, which would take every attribute to exist.
if not TYPE_CHECKING:

    def __getattr__(name):
        """Imports on first use, so that the command line can prepare for Ctrl-C before Polars."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "testing":
            return import_module(f"{__name__}.testing")
        home = import_module(f"{__name__}.{_HOMES.get(name, 'api.expressions')}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__():
        return [*__all__, "__version__"]
