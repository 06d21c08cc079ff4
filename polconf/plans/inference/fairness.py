"""The widest gap between segments, by each of four criteria.

The extreme segments are picked by the data, which widens the gap. So the end of an interval that
claims a gap must hold for all pairs of segments at once, and the end that limits the gap is the
loosest that any pair gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polconf.ir.plan import Fault, Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Join, Select, Stack, Step, derive, keep
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    add_up,
    any_of,
    cases,
    coalesce,
    col,
    count,
    largest,
    lit,
    smallest,
    total,
    when,
)
from polconf.metrics.criteria import CRITERIA
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import request
from polconf.plans.inference import formulas
from polconf.plans.inference.confidence import Confidence
from polconf.plans.inference.disparity import Groups
from polconf.plans.inference.estimates import proportion, with_sums
from polconf.plans.inference.formulas import Interval, Sheet, at_least, at_most
from polconf.plans.inference.limits import capped
from polconf.plans.inference.subject import Subject
from polconf.plans.reduce import carry_flags, flag_columns

MOST_FAIRNESS_ROWS = 2_000_000
# Pairs are formed among this many segments from each end, by rate and by each end of the interval.
_CONTENDERS = 4
_VARIANTS = [(name, rate) for name, rates in CRITERIA.items() for rate in rates]
_VARIANT, _SHARE, _LABEL = col("criterion_rate"), col("share"), col("label")
_FIELDS = ("share", "low_end", "high_end", "joint_low", "joint_high", "place")


def _with_absent_classes(
    subject: Subject, step: Step, keys: Sequence[str]
) -> tuple[Step, list[Fault]]:
    """In a segment that lacks a class, nobody is selected for it: all rows are true negatives."""
    sides = ["value", "square"] if subject.task.weighted else ["value"]
    wholes = {f"all_{s}": largest(add_up(col(f"{s}_{name}") for name in COUNTS)) for s in sides}
    segments = Aggregate(step, keys, {"n": total(col("n"))} | wholes | carry_flags(step), "sizes")
    classes = derive(Aggregate(step, ["label"], {}), {"label_count": count().over()}, "labels")
    classes = Filter(classes, _LABEL.not_null() | col("label_count").eq(1), "known_labels")
    how_many = Aggregate(classes, (), {"class_count": count()}, "class_count")
    allowed, fault = capped(
        Join(segments, how_many, ()),
        keys,
        col("class_count"),
        MOST_FAIRNESS_ROWS,
        f"fairness takes {MOST_FAIRNESS_ROWS:,} pairs of a segment and a class, not {{found}}. "
        "Use fewer segments, and check that the labels are no ids.",
    )
    names = [f"{side}_{name}" for side in sides for name in COUNTS]
    found = Select(step, keep([*keys, "label", *names]), "class_sums")
    every = Join(Join(allowed, Select(classes, keep(["label"])), ()), found, [*keys, "label"])
    zeros = {
        f"{side}_{name}": coalesce(
            col(f"{side}_{name}"), col(f"all_{side}") if name == "tn" else 0.0
        )
        for side in sides
        for name in COUNTS
    }
    return derive(every, zeros, "all_classes"), [fault]


def _by_rate(subject: Subject, step: Step, groups: Groups) -> Step:
    """A row for each segment and rate of a criterion, with a null share where it is left out."""
    sheet, large = Sheet(), col("n") >= groups.min_n
    rates = {rate: proportion(sheet, request(rate), subject.task.weighted) for _, rate in _VARIANTS}
    shared = keep([*subject.keys(groups.segments), *flag_columns(step)])

    def variant(index: int, name: str, rate: str) -> dict[str, Term]:
        undefined = any_of(rates[one][0].is_null() for one in CRITERIA[name])
        return {
            "criterion_rate": lit(index),
            "share": when(large, rates[rate][0]),
            "size": rates[rate][1],
            "is_left_out": when(undefined | ~large, 1, 0),
            "rate_count": lit(float(len(CRITERIA[name]))),
        }

    variants = [shared | variant(index, *pair) for index, pair in enumerate(_VARIANTS)]
    return Stack(sheet.after(step, "rates"), variants, "by_rate")


def _with_intervals(
    rows: Step, family: Sequence[str], groups: Groups, confidence: Confidence
) -> Step:
    sheet = Sheet()
    k = sheet.put("compared", count(_SHARE.not_null()).over(family).cast("double"))
    pairs = sheet.let("pairs", k * (k - 1.0) / 2.0 * col("rate_count"))
    joint_z = formulas.bonferroni_z(sheet, confidence.level, confidence.z, pairs)
    own = formulas.wilson(sheet, _SHARE, col("size"), confidence.z)
    joint = formulas.wilson(sheet, _SHARE, col("size"), joint_z)
    joint = formulas.far_out(sheet, joint, col("size"), joint_z, k > 2.0)

    def place(by: Term) -> Term:
        return sheet.let("place", ROW_NUMBER.over(family, [by, *groups.order]))

    highest = place(-_SHARE)
    leading = [
        highest,
        k - highest + 1.0,
        *map(place, (-own.high, own.low, -joint.low, joint.high)),
    ]
    contends = _SHARE.not_null() & any_of(one <= _CONTENDERS for one in leading)
    columns = dict(zip(_FIELDS[1:], (*own[1:], *joint[1:], highest), strict=True)) | {
        "contends": when(contends, 1, 0),
        "left_out": total(col("is_left_out")).over(family),
        "segment_count": count().over(family),
    }
    return sheet.after(rows, "rate_intervals", columns)


def _paired(rows: Step, family: Sequence[str]) -> Step:
    """Each contender beside each other one, as the higher of the two. Other rows stay single."""
    others = keep([*family, "contends"]) | {f"other_{name}": col(name) for name in _FIELDS}
    met = Join(rows, Select(Filter(rows, col("contends").eq(1)), others), [*family, "contends"])
    sheet = Sheet()

    def sides(low: str, high: str) -> tuple[Interval, Interval]:
        names = ("share", low, high)
        return Interval(*map(col, names)), Interval(*(col(f"other_{name}") for name in names))

    own, joint = sides("low_end", "high_end"), sides("joint_low", "joint_high")
    ends = {
        "gap_low": formulas.difference(*joint).low,
        "gap_high": formulas.difference(*own).high,
        "quotient_low": formulas.ratio(sheet, *own[::-1]).low,
        "quotient_high": formulas.ratio(sheet, *joint[::-1]).high,
    }
    distinct = col("place").ne(col("other_place"))
    return sheet.after(met, "pairs", {name: when(distinct, end) for name, end in ends.items()})


@dataclass(frozen=True)
class _Extremes:
    """The columns that `aggregates` gives for one rate of one criterion."""

    index: int
    keys: Sequence[Output]

    def __getitem__(self, name: str) -> Term:
        return col(f"{name}_of_{self.index}")

    def aggregates(self) -> dict[str, Term]:
        mine = _VARIANT.eq(self.index)
        enough = mine & (col("compared") >= 2.0)
        found = {
            "top": largest(_SHARE, enough),
            "bottom": smallest(_SHARE, enough),
            "gap_low": largest(col("gap_low"), enough),
            "gap_high": largest(col("gap_high"), enough),
            "quotient_low": smallest(col("quotient_low"), enough),
            "quotient_high": smallest(col("quotient_high"), enough),
            "left_out": coalesce(largest(col("left_out"), mine), 0),
        }
        for end, place in (("highest", lit(1)), ("lowest", col("compared"))):
            for number, key in enumerate(self.keys):
                # Not every engine has a maximum of booleans.
                value = cases([(key.term, 1), (~key.term, 0)]) if _is_flag(key) else key.term
                found[f"{end}_{number}"] = largest(value, enough & col("place").eq(place))
        return {self[name].value: term for name, term in found.items()}

    @property
    def difference(self) -> Term:
        return self["top"] - self["bottom"]

    @property
    def ratio(self) -> Term:
        return self["bottom"] / self["top"]


def _is_flag(key: Output) -> bool:
    return key.dtype == pl.Boolean


def _criterion(name: str, rates: Sequence[_Extremes]) -> list[Output]:
    """Of two rates, the wider gap counts. A ratio of 0 to 0 gives way to the other."""
    first, last = rates[0], rates[-1]

    def either(first_wins: Term, a: Term, b: Term) -> Term:
        return a if first is last else when(first_wins, a, b)

    def extreme(field: str, sign: float) -> Term:
        a, b = first[field], last[field]
        return either(b.is_null() | (sign * a >= sign * b), a, b)

    def setters(prefix: str, first_wins: Term, defined: Term) -> list[Output]:
        outputs = []
        for end in ("highest", "lowest"):
            for number, key in enumerate(first.keys):
                field = f"{end}_{number}"
                value = when(defined, either(first_wins, first[field], last[field]))
                value = value.eq(1) if _is_flag(key) else value
                outputs.append(Output(f"{prefix}_{end}_{key.name}", value, key.dtype))
        return outputs

    wider = first.difference >= last.difference
    lower = last.ratio.is_null() | (first.ratio <= last.ratio)
    has_gap = first["top"].not_null() & last["top"].not_null()
    has_ratio = has_gap & (first["top"] + last["top"] > 0.0)
    values = {
        "difference": when(has_gap, either(wider, first.difference, last.difference)),
        "difference_low": when(has_gap, at_least(extreme("gap_low", 1.0), 0.0)),
        "difference_high": when(has_gap, extreme("gap_high", 1.0)),
        "ratio": when(has_ratio, either(lower, first.ratio, last.ratio)),
        "ratio_low": when(has_ratio, extreme("quotient_low", -1.0)),
        "ratio_high": when(has_ratio, at_most(extreme("quotient_high", -1.0), 1.0)),
    }
    return [
        *(double(f"{name}_{suffix}", term) for suffix, term in values.items()),
        *setters(name, wider, has_gap),
        *(setters(f"{name}_ratio", lower, has_ratio) if first is not last else []),
        integer(f"{name}_left_out", first["left_out"]),
    ]


def fairness(subject: Subject, groups: Groups, confidence: Confidence) -> Plan:
    segments, task = groups.segments, subject.task
    choice = subject.choose([rate for _, rate in _VARIANTS])
    sums = with_sums(subject, choice, segments, choice.asked)
    step, faults = sums.step, [replace(fault, voids=None) for fault in sums.faults]
    if subject.per_class:
        step, too_many = _with_absent_classes(subject, step, segments.keys)
        faults += too_many
    strata = [*groups.strata, *["label"] * subject.per_class]
    family = [*strata, "criterion_rate"]
    rows = _paired(
        _with_intervals(_by_rate(subject, step, groups), family, groups, confidence), family
    )

    extremes = [_Extremes(index, groups.outputs) for index in range(len(_VARIANTS))]
    aggregates = {"segments": coalesce(largest(col("segment_count")), 0)} | carry_flags(rows)
    for one in extremes:
        aggregates |= one.aggregates()
    values = [integer("segments")]
    for name in CRITERIA:
        values += _criterion(name, [one for one in extremes if _VARIANTS[one.index][0] == name])
    keys, order = segments.outputs[: groups.shared], segments.order[: groups.shared]
    if subject.per_class:
        keys.append(task.label_output("label", _LABEL))
        order.append(sums.order[-1])
    return Plan(Aggregate(rows, strata, aggregates, "extremes"), keys, values, order, faults)
