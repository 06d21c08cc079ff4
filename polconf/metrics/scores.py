"""The metrics of scores: how well they rank, and how good they are as probabilities.

Ranking formulas run over the positive rows (see `steps.Rank`). A multiclass loss sees, for each
row, the score of the true class `p_true`, how many classes beat it `rank`, the sum of the squared
scores `squares`, and the highest score `p` with `y` saying whether that class is the true one.
"""

from __future__ import annotations

import sys
from math import inf

from polconf.metrics.record import HAS_SCORE, Metric, Parameter

_ONE_CLASS = "the truth has one class"
_NO_ROWS = "there are no rows"
_EPSILON = {"eps": repr(sys.float_info.epsilon)}
# Keeps rounding from deciding a threshold that meets its bound exactly.
_SLACK = {"slack": "1.000000000001"}

SCORE_METRICS = (
    Metric(
        name="roc_auc",
        kind="ranking",
        formula="clip(1 - sum(mass * (fp + fp_above)) / (2 * pairs), 0, 1)",
        where={"pairs": "largest(positives) * largest(negatives)"},
        description="Chance that a positive outranks a negative; a tie counts half.",
        statistic="auc",
        null_when=_ONE_CLASS,
    ),
    Metric(
        name="ks",
        kind="ranking",
        # The gap peaks just after a positive and is lowest just before one.
        formula="clip(max(largest(gap_after), largest(-gap_before)), 0, 1)",
        where={
            "gap_after": "tp / positives - fp / negatives",
            "gap_before": "tp_above / positives - fp_above / negatives",
        },
        description="Kolmogorov-Smirnov statistic: the largest gap between tpr and fpr.",
        statistic="maximum",
        null_when=_ONE_CLASS,
    ),
    Metric(
        name="average_precision",
        kind="ranking",
        formula="clip(sum(mass * tp / (tp + fp)) / largest(positives), 0, 1)",
        description="Mean precision at the positives: the step sum under the PR curve.",
        statistic="area",
        null_when="there are no positives",
    ),
    Metric(
        name="gini",
        kind="ranking",
        formula="2 * roc_auc - 1",
        description="Accuracy ratio, or Somers' D.",
        statistic="auc",
        null_when=_ONE_CLASS,
        bounds=(-1.0, 1.0),
    ),
    Metric(
        name="partial_auc",
        kind="ranking",
        formula="clip((1 + (area - chance) / (max_fpr - chance)) / 2, 0, 1) "
        "if largest(negatives) > 0 else None",
        where={
            "area": "sum(mass * width) / largest(positives)",
            "width": "max_fpr - (start + end) / 2 if end <= max_fpr else "
            "(max_fpr - start)**2 / (2 * (end - start)) if start < max_fpr else 0",
            "start": "fp_above / negatives",
            "end": "fp / negatives",
            "chance": "max_fpr**2 / 2",
        },
        description="Area under the ROC curve up to max_fpr, scaled so that chance is 0.5.",
        statistic="area",
        null_when=_ONE_CLASS,
        parameter=Parameter("max_fpr", 0.1, lambda fpr: 0 < fpr <= 1, "above 0 and at most 1"),
    ),
    Metric(
        name="recall_at_fpr",
        kind="ranking",
        formula="largest(tp / positives if fp <= max_fpr * negatives * slack else 0) "
        "if largest(negatives) > 0 else None",
        where=_SLACK,
        description="Highest recall of any threshold whose fpr is at most max_fpr.",
        null_when=_ONE_CLASS,
        parameter=Parameter("max_fpr", 0.01, lambda fpr: 0 <= fpr <= 1, "from 0 to 1"),
    ),
    Metric(
        name="recall_at_precision",
        kind="ranking",
        formula="largest(tp / positives if tp * slack >= min_precision * (tp + fp) else 0)",
        where=_SLACK,
        description="Highest recall of any threshold whose precision is at least min_precision.",
        null_when="there are no positives",
        parameter=Parameter("min_precision", 0.9, lambda share: 0 <= share <= 1, "from 0 to 1"),
    ),
    Metric(
        name="precision_at_k",
        kind="ranking",
        formula="clip(sum(mass * taken) / min(k, largest(positives) + largest(negatives)), 0, 1)",
        where={
            "taken": "1 if tp + fp <= k else 0 if above >= k else (k - above) / (tp + fp - above)",
            "above": "tp_above + fp_above",
        },
        description="Share of positives among the k highest scores, or among all if there are "
        "fewer. Rows that tie at the cut share its places equally.",
        null_when=_NO_ROWS,
        parameter=Parameter(
            "k", 50, lambda k: 1 <= k < inf and k.is_integer(), "a whole number from 1"
        ),
        zero_without_positives=True,
    ),
    Metric(
        name="roc_auc_ovo",
        kind="pairs",
        formula=None,
        multiclass="roc_auc",
        description="Hand-Till AUC: the mean roc_auc of each class against each other class.",
        null_when=_ONE_CLASS,
    ),
    Metric(
        name="log_loss",
        kind="loss",
        formula="-ln(clip(p if y > 0 else 1 - p, eps, 1 - eps))",
        multiclass="-ln(clip(p_true, eps, 1 - eps))",
        where=_EPSILON,
        description="Mean negative log of the probability given to the truth.",
        null_when=_NO_ROWS,
        better="lower",
        bounds=(0.0, inf),
        needs_probabilities=True,
    ),
    Metric(
        name="brier",
        kind="loss",
        formula="(y - p)**2",
        multiclass="squares - 2 * p_true + 1",
        description="Mean squared error of the probability; multiclass: summed over classes.",
        null_when=_NO_ROWS,
        better="lower",
        bounds=(0.0, 2.0),
        needs_probabilities=True,
    ),
    Metric(
        name="ece",
        kind="loss",
        formula="y - p",
        multiclass="y - p",
        description="Expected calibration error over equal bins; multiclass: of the top class.",
        null_when=_NO_ROWS,
        better="lower",
        parameter=Parameter(
            "bins", 10, lambda bins: bins in range(1, 101), "a whole number from 1 to 100", True
        ),
        needs_probabilities=True,
        binned=True,
    ),
    Metric(
        name="mean_score",
        kind="loss",
        formula="p",
        description="Mean probability: the event rate that the model expects. Needs no truth.",
        null_when=_NO_ROWS,
        better=None,
        needs_only=HAS_SCORE,
        needs_probabilities=True,
    ),
    Metric(
        name="oe_ratio",
        kind="loss",
        formula="sum(y) / sum(p)",
        description="Observed events over expected ones; 1 for a model that is right on average.",
        null_when="every probability is 0",
        better=None,
        bounds=(0.0, inf),
        needs_probabilities=True,
    ),
    Metric(
        name="spiegelhalter_z",
        kind="loss",
        formula="sum((y - p) * (1 - 2 * p)) / sqrt(variance_sum((1 - 2 * p)**2 * p * (1 - p)))",
        description="Spiegelhalter's statistic; standard normal if the probabilities are right.",
        null_when="every probability is 0, 0.5 or 1",
        better=None,
        bounds=(-inf, inf),
        needs_probabilities=True,
    ),
    Metric(
        name="top_k_accuracy",
        kind="loss",
        formula=None,
        multiclass="1 if rank < k else 0",
        description="Share of rows whose true class is among the k highest scores.",
        statistic="share of rows",
        null_when=_NO_ROWS,
        parameter=Parameter("k", 2, lambda k: k >= 1 and k.is_integer(), "a whole number from 1"),
    ),
)
