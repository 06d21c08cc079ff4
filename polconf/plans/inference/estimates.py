"""Metrics with their intervals: Wilson and DeLong in the plan, and room for the bootstrap's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from polconf.errors import UsageError, listing
from polconf.ir.plan import Output, Plan, double
from polconf.ir.steps import Join, Select, Step, keep
from polconf.ir.terms import Term, add_up, col, lit, null_like, when
from polconf.metrics.record import COUNTS, Kind, Metric
from polconf.metrics.registry import Request, request
from polconf.plans import binary
from polconf.plans.choice import Choice, Names
from polconf.plans.inference import formulas
from polconf.plans.inference.cells import weights
from polconf.plans.inference.confidence import Confidence
from polconf.plans.inference.formulas import Interval, Sheet, at_most
from polconf.plans.inference.subject import Subject
from polconf.plans.segments import Segments
from polconf.plans.tasks.binary import BinaryTask

AUC = request("roc_auc")
SHARES_OF_ROWS = ("accuracy", "error_rate", "subset_accuracy", "top_k_accuracy")
# Below this, a variance of placements is what rounding leaves of 0.
NO_SPREAD = 1e-13


def _helper(name: str, kind: Kind, formula: str) -> Request:
    """A sum that rides on the scan and the sort of the metrics. Users cannot name it."""
    return Request(Metric(name, kind, formula, "", multiclass=formula), f"_{name}")


_ALL_MASS = _helper("mass", "rate", "sum(mass)")
_ALL_SET_MASS = _helper("mass", "sets", "sum(mass)")
POSITIVES = _helper("positives", "ranking", "largest(positives)")
NEGATIVES = _helper("negatives", "ranking", "largest(negatives)")
# DeLong needs each row's placement: the share of the other class that it is wrongly ranked with.
_POSITIVE_SQUARES = _helper(
    "positive_squares",
    "ranking",
    "sum(mass / positives * (fp + fp_above)**2) / (4 * largest(negatives)**2)",
)
# Summed over the positives, to which the negatives' squares telescope, so no second pass is needed.
_NEGATIVE_SQUARES = _helper(
    "negative_squares",
    "ranking",
    "sum(mass / positives * ((tp + tp_above) * (negatives - fp)"
    " + (fp - fp_above) * (tp + 3 * tp_above) / 4)) / (largest(negatives) * largest(positives))",
)


def interval_of(asked: Request) -> Interval:
    return Interval(col(asked.slot), col(f"low_{asked.column}"), col(f"high_{asked.column}"))


def size_of(asked: Request) -> Term:
    """A proportion's effective denominator."""
    return col(f"size_{asked.column}")


def _addends(term: Term) -> list[str]:
    if term.op == "add":
        return [name for part in term.args for name in _addends(part)]
    return [term.value if term.op == "col" else ""]


def as_proportion(asked: Request) -> tuple[list[str], list[str]] | None:
    """The counts above and below the line, if the formula is a share of some rows."""
    if asked.metric.kind != "rate" or asked.term.op != "div":
        return None
    hits, whole = map(_addends, asked.term.args)
    distinct = len({*hits}) == len(hits) and len({*whole}) == len(whole)
    return (hits, whole) if distinct and {*hits} < {*whole} <= {*COUNTS} else None


def has_wilson(subject: Subject, asked: Request) -> bool:
    if subject.is_averaged:
        return asked.metric.name in SHARES_OF_ROWS
    return as_proportion(asked) is not None


def has_delong(subject: Subject, asked: Request) -> bool:
    return not subject.is_averaged and asked.metric.name in ("roc_auc", "gini")


def _all_mass(asked: Request) -> Request:
    return _ALL_SET_MASS if asked.metric.kind == "sets" else _ALL_MASS


def _sum(prefix: str, names: Sequence[str]) -> Term:
    return add_up(col(f"{prefix}_{name}") for name in names)


def _squared_counts(task: BinaryTask, choice: Choice) -> dict[str, Term]:
    """For the scan that counts. With no rates, only the size of each class matters."""
    positive, negative = task.complete & task.actual, task.complete & ~task.actual
    sizes = {"tp": lit(0.0), "fp": lit(0.0), "fn": task.mass(positive), "tn": task.mass(negative)}
    counts, squares = task.counts if choice.of("count", "rate") else sizes, weights(task)["squares"]
    return {f"square_{name}": term.substitute({"mass": squares}) for name, term in counts.items()}


def with_sums(subject: Subject, choice: Choice, segments: Segments, of: Sequence[Request]) -> Plan:
    """The plan of the metrics, whose step also has the sums for the intervals `of` some of them.

    Counts are in `value_tp` and so on, and with weights their squares are in `square_tp`.
    """
    extra: list[Request] = []
    squares: list[Request] = []
    if subject.is_averaged:
        shares = [asked for asked in of if has_wilson(subject, asked)]
        extra = [*map(_all_mass, shares)]
        squares = [*extra, *shares]
    else:
        ranks = any(has_delong(subject, asked) for asked in of)
        counts = [*map(request, COUNTS)]
        extra += counts * any(asked.metric.kind == "rate" for asked in of)
        extra += [AUC, POSITIVES, NEGATIVES, _POSITIVE_SQUARES, _NEGATIVE_SQUARES] * ranks
        squares = counts * bool(extra)

    def distinct(asked: Sequence[Request]) -> Choice:
        return replace(choice, asked=list({one.column: one for one in asked}.values()))

    task, wanted = subject.task, distinct([*choice.asked, *extra])
    if not task.weighted or not squares:
        step = subject.plan(wanted, segments).step
    elif isinstance(task, BinaryTask) and not subject.per_class:
        step = binary.metrics(task, wanted, segments, _squared_counts(task, wanted)).step
    else:
        keys, step = subject.keys(segments), subject.plan(wanted, segments).step
        other = subject.with_squared_weights().plan(distinct(squares), segments).step
        sums = {f"square_{asked.column}": col(asked.slot) for asked in squares}
        step = Join(step, Select(other, keep(keys) | sums, "squared_weights"), keys)
    return replace(subject.plan(choice, segments), step=step)


def proportion(sheet: Sheet, asked: Request, weighted: bool) -> tuple[Term, Term]:
    """The share and its effective denominator, from the columns of `with_sums`."""
    hits, counts = as_proportion(asked) or ([], [])
    mass, squares = sheet.let("mass", _sum("value", counts)), _sum("square", counts)
    share = sheet.let("share", _sum("value", hits) / mass)
    if not weighted:
        return share, mass
    return share, formulas.effective_size(sheet, share, mass, squares, _sum("square", hits))


def _share_of_rows(sheet: Sheet, asked: Request, weighted: bool) -> tuple[Term, Term]:
    """The same for a proportion of all rows, whatever their class."""
    whole = _all_mass(asked)
    share, mass, squares = col(asked.slot), col(whole.slot), col(f"square_{whole.column}")
    if not weighted:
        return share, mass
    of_hits = squares * col(f"square_{asked.column}")
    return share, formulas.effective_size(sheet, share, mass, squares, of_hits)


def class_sizes(sheet: Sheet, subject: Subject) -> list[Term]:
    """The effective number of positives and of negatives."""
    sides = ((col(POSITIVES.slot), ("tp", "fn")), (col(NEGATIVES.slot), ("fp", "tn")))
    if not subject.task.weighted:
        return [mass for mass, _ in sides]
    return [sheet.let("size", mass * (mass / _sum("square", names))) for mass, names in sides]


def delong_variance(spreads: Sequence[Term], sizes: Sequence[Term]) -> Term:
    """From the variance of the placements in each class. Null where it says nothing."""
    usable = (add_up(spreads) > NO_SPREAD) & (at_most(*sizes) > 1.000001)
    return when(usable, add_up(v / (n - 1.0) for v, n in zip(spreads, sizes, strict=True)))


def _delong(sheet: Sheet, subject: Subject, z: float) -> Interval:
    auc, sizes = col(AUC.slot), class_sizes(sheet, subject)
    # A positive is placed among the negatives above it, a negative among the positives above it.
    spreads = [
        sheet.let("spread", col(_POSITIVE_SQUARES.slot) - formulas.squared(1.0 - auc)),
        sheet.let("spread", col(_NEGATIVE_SQUARES.slot) - formulas.squared(auc)),
    ]
    variance = sheet.let("variance", delong_variance(spreads, sizes))
    delong = formulas.on_logit_scale(sheet, auc, variance, z)
    # No AUC varies more than a proportion of the smaller class does (Birnbaum and Klose).
    score = formulas.wilson(sheet, auc, at_most(*sizes), z)
    usable = variance.not_null() & (auc > 0.0) & (auc < 1.0)
    return Interval(auc, when(usable, delong.low, score.low), when(usable, delong.high, score.high))


def from_auc(asked: Request, auc: Term) -> Term:
    """roc_auc or gini, given the AUC."""
    return asked.term.rewrite(lambda part: auc if part == AUC.term else None)


@dataclass(frozen=True)
class Estimates:
    subject: Subject
    segments: Segments
    confidence: Confidence
    asked: Sequence[Request]
    """Those that have an interval: counts are facts, and have none."""
    plan: Plan
    """Its step has the columns of `interval_of`, and of `size_of` for a Wilson interval."""
    resampled: Sequence[Request]
    """Those whose bounds are null until the bootstrap fills them."""

    def shown(self, step: Step) -> Plan:
        """The plan of `metrics` or `per_class`, from a step like that of `plan`."""
        bounds: dict[str, list[Output]] = {}
        for asked in self.asked:
            _, low, high = interval_of(asked)
            name = asked.column
            bounds[name] = [double(f"{name}_low", low), double(f"{name}_high", high)]
        values = [one for value in self.plan.values for one in (value, *bounds.get(value.name, ()))]
        faults = [
            fault
            if fault.voids is None
            else replace(
                fault, voids=[n + end for n in fault.voids for end in ("", "_low", "_high")]
            )
            for fault in self.plan.faults
        ]
        return replace(self.plan, step=step, values=values, faults=faults)


def estimate(
    subject: Subject, names: Names, segments: Segments, confidence: Confidence, only: Names = None
) -> Estimates:
    choice = subject.choose(names)
    wanted = choice.asked if only is None else subject.choose(only).asked
    if strangers := [asked.column for asked in wanted if asked not in choice.asked]:
        raise UsageError(f"ci_for names {listing(strangers)}. Ask for it among the metrics too.")
    with_interval = [asked for asked in wanted if asked.metric.kind != "count"]
    plan, sheet, z = with_sums(subject, choice, segments, with_interval), Sheet(), confidence.z
    closed, resampled = confidence.ci_method == "auto", []
    for asked in with_interval:
        if closed and has_wilson(subject, asked):
            shared = _share_of_rows if subject.is_averaged else proportion
            share, size = shared(sheet, asked, subject.task.weighted)
            _, low, high = formulas.wilson(sheet, share, size, z)
            sheet.put(size_of(asked).value, size)
        elif closed and has_delong(subject, asked):
            low, high = (from_auc(asked, end) for end in _delong(sheet, subject, z)[1:])
        else:
            low = high = null_like(col(asked.slot))
            resampled.append(asked)
        for column, end in zip(interval_of(asked)[1:], (low, high), strict=True):
            sheet.put(column.value, end)
    if resampled:
        confidence.require_resolution()
    plan = replace(plan, step=sheet.after(plan.step, "intervals"))
    return Estimates(subject, segments, confidence, with_interval, plan, resampled)
