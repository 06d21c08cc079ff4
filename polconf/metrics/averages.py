"""Turns a metric into one aggregate over a table with a row for each class."""

from __future__ import annotations

from typing import Literal, get_args

from polconf.errors import UsageError, option, task_name
from polconf.ir.terms import NULL, TRUE, Term, coalesce, col, count, total, when
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request

Average = Literal["macro", "micro", "weighted", "samples"]
AVERAGES: tuple[str, ...] = get_args(Average)

_TP, _FP, _FN, _TN = map(col, COUNTS)
SUPPORT = _TP + _FN
# A class in neither truth nor prediction of a segment is no part of its averages.
PRESENT = _TP + _FP + _FN > 0.0


def filled(value: Term, zero_division: float | None, where: Term) -> Term:
    """The value, with `zero_division` where it is undefined and `where` holds."""
    return value if zero_division is None else coalesce(value, when(where, float(zero_division)))


def require_over_classes(average: Average) -> None:
    if average == "samples":
        raise UsageError(
            f"{option('average', 'samples')} is for sets of labels. Use {task_name('multilabel')}."
        )


def mean_over_classes(
    value: Term, average: Average, where: Term = PRESENT, support: Term = SUPPORT
) -> Term:
    require_over_classes(average)
    defined = where & value.not_null()
    if average == "weighted":
        return total(support * value, defined) / total(support, defined)
    return total(value, defined) / count(defined).cast("double")


def averaged_rate(
    asked: Request,
    average: Average,
    zero_division: float | None,
    *,
    exclusive: bool = True,
    is_class: Term = TRUE,
    chosen: Term = TRUE,
) -> Term:
    """A count or rate of all classes. `exclusive`: each row has exactly one class.

    The table's row for "no label", where `is_class` is false, is in no average. MCC and kappa do
    use it, as the class that unanswered rows were given. Averages and counts are of the `chosen`.
    """
    if asked.metric.kind == "rate":
        require_over_classes(average)
    is_class &= chosen
    metric, present = asked.metric, PRESENT & is_class
    if metric.kind == "sets":
        return asked.multiclass_term
    if metric.kind == "count":
        return total(asked.term, present)
    # Rows of empty lists have mass but belong to no class.
    any_rows = total(_TP + _FP + _FN + _TN if exclusive else col("mass")) > 0.0
    if metric.multiclass is not None and exclusive:
        return filled(asked.multiclass_term, zero_division, any_rows)
    if average == "micro":
        pooled = asked.term.substitute({name: total(col(name), present) for name in COUNTS})
        return filled(pooled, zero_division, any_rows)
    if zero_division is not None:
        mean = mean_over_classes(coalesce(asked.term, float(zero_division)), average, present)
        return filled(mean, zero_division, any_rows)
    ignored = is_class & (_FN > 0.0) & (_TP + _FP).eq(0.0)
    if metric.worst is None or abs(metric.worst) == float("inf"):
        # With no worst value to count, leaving the class out could reward ignoring it.
        unscored = count(ignored & asked.term.is_null()) > 0
        return when(unscored, NULL, mean_over_classes(asked.term, average, present))
    return mean_over_classes(coalesce(asked.term, when(ignored, metric.worst)), average, present)


def rate_of_row(asked: Request, zero_division: float | None) -> Term:
    """Over the counts of one row's labels. Predicting none for a row that has some is the worst."""
    if zero_division is not None:
        return filled(asked.term, zero_division, TRUE)
    if (worst := asked.metric.worst) is None or abs(worst) == float("inf"):
        raise UsageError(
            f"{asked.column} is undefined for many a row, and has no worst value to count there. "
            f"Give {option('zero_division')}, or another {option('average')}."
        )
    return coalesce(asked.term, when((_FN > 0.0) & (_TP + _FP).eq(0.0), worst))
