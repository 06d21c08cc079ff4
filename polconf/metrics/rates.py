"""The confusion counts and the rates over them. A formula may use an earlier rate by name.

In a multiclass formula `sum`, `mean` and `count` run over the classes of a segment, and `running`
sums them up to the class at hand, in class order.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf

from polconf.metrics.record import ANSWERED, LABELLED, Metric, Parameter

_count = partial(Metric, kind="count", bounds=(0.0, inf), better=None)
_rate = partial(Metric, kind="rate")

_NO_ROWS = "there are no rows"
_NO_POSITIVES = "there are no positives"
_NO_NEGATIVES = "there are no negatives"
_NONE_SELECTED = "nothing is predicted positive"
_ALL_SELECTED = "nothing is predicted negative"
_ONE_CLASS = "the truth has one class"
_NO_POSITIVE_AT_ALL = "tp, fp and fn are all 0"

_KAPPA = "2 * covariance / chance"
_AGREEMENT = {
    "covariance": "tp * tn - fp * fn",
    "chance": "(tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)",
}
_kappa = partial(
    _rate,
    formula=_KAPPA,
    null_when="truth and prediction are all one class",
    bounds=(-1.0, 1.0),
)


def _weighted_kappa(name: str, observed: str, reach: str) -> Metric:
    """`reach` is the distance from class `i` to the mass `{0}` of the classes up to it."""
    return _kappa(
        name=f"kappa({name})",
        description=f"Kappa for ordered classes, with a {name} penalty on the distance of a miss.",
        multiclass=f"1 - sum({observed}) * sum(t) / sum(expected) "
        "if count(t + p > 0) > 1 else None",
        where=_AGREEMENT
        | {
            "t": "tp + fn",
            "p": "tp + fp",
            "expected": f"t * ({reach.format('p')}) + p * ({reach.format('t')})",
        },
        needs_order=True,
    )


FAVOURABLE_RATE = _rate(
    name="favourable_rate",
    formula="selection_rate",
    description="Share of rows given the outcome that `favourable` names; if that is the negative "
    "one, 1 less the selection rate.",
    null_when=_NO_ROWS,
    needs_only=ANSWERED,
)
FAVOURABLE_IF_NEGATIVE = replace(FAVOURABLE_RATE, formula="(fn + tn) / (tp + fp + fn + tn)")

RATES = (
    _count(name="tp", formula="tp", description="Positives predicted positive."),
    _count(name="fp", formula="fp", description="Negatives predicted positive."),
    _count(name="fn", formula="fn", description="Positives predicted negative."),
    _count(name="tn", formula="tn", description="Negatives predicted negative."),
    _rate(
        name="accuracy",
        formula="(tp + tn) / (tp + fp + fn + tn)",
        multiclass="sum(tp) / sum(tp + fn)",
        statistic="share of rows",
        description="Share of predictions that are right.",
        null_when=_NO_ROWS,
    ),
    _rate(
        name="precision",
        formula="tp / (tp + fp)",
        description="Share of predicted positives that are positive.",
        null_when=_NONE_SELECTED,
        aliases=("ppv",),
    ),
    _rate(
        name="fdr",
        formula="fp / (tp + fp)",
        description="False discovery rate: share of predicted positives that are negative.",
        null_when=_NONE_SELECTED,
        better="lower",
    ),
    _rate(
        name="false_omission_rate",
        formula="fn / (fn + tn)",
        description="Share of predicted negatives that are positive.",
        null_when=_ALL_SELECTED,
        better="lower",
        aliases=("for",),
    ),
    _rate(
        name="npv",
        formula="tn / (fn + tn)",
        description="Negative predictive value: share of predicted negatives that are negative.",
        null_when=_ALL_SELECTED,
    ),
    _rate(
        name="recall",
        formula="tp / (tp + fn)",
        description="Share of positives that are found.",
        null_when=_NO_POSITIVES,
        aliases=("tpr", "sensitivity"),
    ),
    _rate(
        name="fpr",
        formula="fp / (fp + tn)",
        description="False positive rate: share of negatives predicted positive.",
        null_when=_NO_NEGATIVES,
        better="lower",
        aliases=("fall_out",),
    ),
    _rate(
        name="fnr",
        formula="fn / (tp + fn)",
        description="False negative rate: share of positives that are missed.",
        null_when=_NO_POSITIVES,
        better="lower",
        aliases=("miss_rate",),
    ),
    _rate(
        name="tnr",
        formula="tn / (fp + tn)",
        description="True negative rate: share of negatives predicted negative.",
        null_when=_NO_NEGATIVES,
        aliases=("specificity",),
    ),
    _rate(
        name="prevalence",
        formula="(tp + fn) / (tp + fp + fn + tn)",
        description="Share of rows that are positive.",
        null_when=_NO_ROWS,
        better=None,
        needs_only=LABELLED,
    ),
    _rate(
        name="selection_rate",
        formula="(tp + fp) / (tp + fp + fn + tn)",
        description="Share of rows predicted positive.",
        null_when=_NO_ROWS,
        better=None,
        needs_only=ANSWERED,
    ),
    FAVOURABLE_RATE,
    _rate(
        name="error_rate",
        formula="(fp + fn) / (tp + fp + fn + tn)",
        multiclass="sum(fn) / sum(tp + fn)",
        statistic="share of rows",
        description="Share of predictions that are wrong.",
        null_when=_NO_ROWS,
        better="lower",
    ),
    _rate(
        name="f1",
        formula="2 * tp / (2 * tp + fp + fn)",
        description="Harmonic mean of precision and recall.",
        null_when=_NO_POSITIVE_AT_ALL,
    ),
    _rate(
        name="fbeta",
        formula="(1 + beta**2) * tp / ((1 + beta**2) * tp + fp + beta**2 * fn)",
        description="F score in which recall counts beta times as much as precision.",
        null_when=_NO_POSITIVE_AT_ALL,
        parameter=Parameter("beta", 0.5, lambda beta: 0 <= beta <= 1e6, "from 0 to 1e6"),
    ),
    _rate(
        name="jaccard",
        formula="tp / (tp + fp + fn)",
        description="Overlap of the positives and the predicted positives.",
        null_when=_NO_POSITIVE_AT_ALL,
    ),
    _rate(
        name="balanced_accuracy",
        formula="(recall + tnr) / 2",
        multiclass="mean(recall)",
        description="Mean recall of the classes.",
        null_when="a binary truth has one class",
    ),
    _rate(
        name="mcc",
        formula="covariance / sqrt(truth_spread * pred_spread)",
        multiclass="sum(covariance) / sqrt(sum(truth_spread) * sum(pred_spread))",
        where={
            "covariance": _AGREEMENT["covariance"],
            "truth_spread": "(tp + fn) * (fp + tn)",
            "pred_spread": "(tp + fp) * (fn + tn)",
        },
        description="Matthews correlation between truth and prediction.",
        null_when="the truth or the prediction has one class",
        bounds=(-1.0, 1.0),
    ),
    _kappa(
        name="kappa",
        multiclass="2 * sum(covariance) / sum(chance)",
        where=_AGREEMENT,
        description="Cohen's kappa: agreement beyond chance.",
    ),
    _weighted_kappa("linear", "distance", "i * running({0}) - running({0} * i)"),
    _weighted_kappa(
        "quadratic",
        "squared_distance",
        "i**2 * running({0}) - 2 * i * running({0} * i) + running({0} * i**2)",
    ),
    _rate(
        name="informedness",
        formula="recall - fpr",
        description="Youden's J: recall plus specificity, less 1.",
        null_when=_ONE_CLASS,
        bounds=(-1.0, 1.0),
    ),
    _rate(
        name="markedness",
        formula="precision - false_omission_rate",
        description="Precision plus negative predictive value, less 1.",
        null_when="the prediction has one class",
        bounds=(-1.0, 1.0),
    ),
    _rate(
        name="g_mean",
        formula="sqrt(recall * tnr)",
        description="Geometric mean of recall and specificity.",
        null_when=_ONE_CLASS,
    ),
    _rate(
        name="fowlkes_mallows",
        formula="sqrt(precision * recall)",
        description="Geometric mean of precision and recall.",
        null_when="there are no positives, or none is predicted",
    ),
    _rate(
        name="positive_likelihood_ratio",
        formula="recall / fpr",
        description="Factor by which a positive prediction multiplies the odds.",
        null_when="there are no positives, or fp is 0",
        bounds=(0.0, inf),
        aliases=("lr_plus",),
    ),
    _rate(
        name="negative_likelihood_ratio",
        formula="fnr / tnr",
        description="Factor by which a negative prediction multiplies the odds.",
        null_when="there are no positives, or tn is 0",
        better="lower",
        bounds=(0.0, inf),
        aliases=("lr_minus",),
    ),
    _rate(
        name="diagnostic_odds_ratio",
        formula="tp * tn / (fp * fn)",
        description="Odds of a positive prediction for positives, over those for negatives.",
        null_when="fp or fn is 0",
        bounds=(0.0, inf),
        aliases=("dor",),
    ),
    Metric(
        name="hamming_loss",
        kind="sets",
        formula=None,
        multiclass="sum(fp + fn) / (sum(mass) * largest(label_count))",
        description="Share of all row and label pairs that are wrong.",
        null_when="there are no rows or no labels",
        better="lower",
    ),
    Metric(
        name="subset_accuracy",
        kind="sets",
        formula=None,
        multiclass="sum(matched) / sum(mass)",
        statistic="share of rows",
        description="Share of rows whose predicted set is exactly right.",
        null_when=_NO_ROWS,
    ),
)
