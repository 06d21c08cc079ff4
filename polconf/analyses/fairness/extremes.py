"""The widest gap between segments, by each of four criteria.

The extreme segments are picked by the data, which widens the gap. So the end of an interval that
claims a gap must hold for all pairs of segments at once, and the end that limits the gap is the
loosest that any pair gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.fairness import CRITERIA, chart
from polconf.analyses.fairness.groups import Groups
from polconf.analyses.intervals import Confidence, formulas
from polconf.analyses.intervals.estimates import (
    Estimates,
    clusters_of,
    estimate,
    freedom_of,
    share_and_size,
    size_of,
)
from polconf.analyses.intervals.formulas import Interval, Sheet, at_least, at_most
from polconf.errors import Limit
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
    null_like,
    smallest,
    total,
    when,
)
from polconf.metrics.registry import request
from polconf.queries.query import Query
from polconf.tasks.class_table import label_order
from polconf.tasks.columns import NAMED_LABELS
from polconf.tasks.reduce import capped, carry_flags, flag_columns
from polconf.tasks.summary import Averaging, Needs
from polconf.tasks.task import Task

SEGMENT_CLASSES = Limit(
    2_000_000,
    "pairs of a segment and a class in fairness",
    "Use fewer segments, and check that the labels are no ids.",
)
# Pairs are formed among this many segments from each end, by rate and by each end of the interval.
_CONTENDERS = 4
_VARIANTS = [(name, rate) for name, rates in CRITERIA.items() for rate in rates]
_VARIANT, _SHARE, _LABEL = col("criterion_rate"), col("share"), col("label")
_SELECTED = request("selection_rate")
_FIELDS = ("share", "low_end", "high_end", "joint_low", "joint_high", "place")


def _with_absent_classes(estimates: Estimates) -> tuple[Step, Fault]:
    """In a segment that lacks a class, nobody is selected for it: all rows are true negatives."""
    summary = estimates.summary
    step, keys, needs = estimates.plan.step, summary.segments.keys, summary.needs
    sums = [summary.counts(*one) for one in needs.sums(weighted=summary.weighted)]
    wholes = {f"all_{counts.tn.value}": largest(add_up(counts)) for counts in sums}
    sizes = {summary.n(asked).value: largest(summary.n(asked)) for asked in needs.metrics.asked}
    fields = (size_of, freedom_of, clusters_of) if estimates.task.clustered else ()
    sizes |= {f"segment_{of(_SELECTED).value}": smallest(of(_SELECTED)) for of in fields}
    segments = Aggregate(step, keys, sizes | wholes | carry_flags(step), "sizes")
    classes = derive(Aggregate(step, ["label"], {}), {"label_count": count().over()}, "labels")
    classes = Filter(classes, _LABEL.not_null() | col("label_count").eq(1), "known_labels")
    how_many = Aggregate(classes, (), {"class_count": count()}, "class_count")
    allowed, fault = capped(Join(segments, how_many, ()), keys, col("class_count"), SEGMENT_CLASSES)
    zeros = {cell.value: coalesce(cell, 0.0) for counts in sums for cell in counts}
    zeros |= {c.tn.value: coalesce(c.tn, col(f"all_{c.tn.value}")) for c in sums}
    zeros |= {
        of(asked).value: coalesce(of(asked), col(f"segment_{of(_SELECTED).value}"))
        for of in fields
        for asked in estimates.asked
    }
    found = Select(step, keep([*keys, "label", *zeros]), "class_sums")
    every = Join(Join(allowed, Select(classes, keep(["label"])), ()), found, [*keys, "label"])
    return derive(every, zeros, "all_classes"), fault


def _by_rate(estimates: Estimates, step: Step, min_n: int) -> Step:
    """A row for each segment and rate of a criterion, with a null share where it is left out."""
    summary, sheet, rates = estimates.summary, Sheet(), {}
    for asked in summary.needs.metrics.asked:
        proportion = summary.proportion(asked)
        assert proportion is not None
        share, size = share_and_size(sheet, proportion, weighted=summary.weighted)
        units, freedom = summary.n(asked), lit(formulas.UNLIMITED)
        if estimates.task.clustered:
            size, units, freedom = size_of(asked), clusters_of(asked), freedom_of(asked)
        rates[asked.column] = when(units >= min_n, share), size, freedom
    # With no truth, only the selection rate is known.
    unknown = (null_like(rates["selection_rate"][1]),) * 3
    shared = keep([*summary.keys, *flag_columns(step)])

    def variant(index: int, name: str, rate: str) -> dict[str, Term]:
        undefined = any_of(rates.get(one, unknown)[0].is_null() for one in CRITERIA[name])
        return {
            "criterion_rate": lit(index),
            "share": rates.get(rate, unknown)[0],
            "size": rates.get(rate, unknown)[1],
            "freedom": rates.get(rate, unknown)[2],
            "is_left_out": when(undefined, 1, 0),
            "rate_count": lit(float(len(CRITERIA[name]))),
        }

    variants = [shared | variant(index, *pair) for index, pair in enumerate(_VARIANTS)]
    return Stack(sheet.after(step, "rates"), variants, "by_rate")


def _with_intervals(
    rows: Step, family: Sequence[str], groups: Groups, estimates: Estimates
) -> Step:
    sheet, confidence, size = Sheet(), estimates.confidence, col("size")
    k = sheet.put("compared", count(_SHARE.not_null()).over(family).cast("double"))
    pairs = sheet.let("pairs", k * (k - 1.0) / 2.0 * col("rate_count"))
    joint_z = formulas.bonferroni_z(sheet, confidence.level, confidence.z, pairs)
    own = formulas.wilson(sheet, _SHARE, col("size"), confidence.z)
    if estimates.task.clustered:
        # The size allows for few clusters at the level of one interval, and these go further out.
        near, far = (
            formulas.student(sheet, z, col("freedom")) / z for z in (confidence.z, joint_z)
        )
        size = sheet.let("joint_size", size * formulas.squared(near / far))
    joint = formulas.wilson(sheet, _SHARE, size, joint_z)
    joint = formulas.poisson_widened(sheet, joint, size, joint_z, k > 2.0)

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


def fairness(data: Predictions[Task], groups: Groups, confidence: Confidence) -> Query:
    task, segments = data.task.limited_to(NAMED_LABELS), groups.segments
    rates = [rate for _, rate in _VARIANTS] if task.has_truth else ["selection_rate"]
    selection = task.select(rates, per_class=task.has_classes)
    needs = Needs(selection, Averaging(per_class=task.has_classes), selection.asked)
    estimates = estimate(task, segments, needs, confidence)
    step = estimates.plan.step
    faults = [replace(fault, voids=None) for fault in estimates.plan.faults]
    strata = groups.strata
    keys, order = segments.outputs[: groups.shared], segments.order[: groups.shared]
    if task.has_classes:
        step, too_many = _with_absent_classes(estimates)
        faults.append(too_many)
        strata = [*strata, "label"]
        keys.append(task.label_output("label", _LABEL))
        order.append(label_order(task.labels))
    family = [*strata, "criterion_rate"]
    rows = _with_intervals(_by_rate(estimates, step, groups.min_n), family, groups, estimates)
    rows = _paired(rows, family)
    extremes = [_Extremes(index, groups.outputs) for index in range(len(_VARIANTS))]
    aggregates = {"segments": coalesce(largest(col("segment_count")), 0)} | carry_flags(rows)
    for one in extremes:
        aggregates |= one.aggregates()
    values = [integer("segments")]
    for name in CRITERIA:
        values += _criterion(name, [one for one in extremes if _VARIANTS[one.index][0] == name])
    plan = Plan(Aggregate(rows, strata, aggregates, "extremes"), keys, values, order, faults)
    display = data.display("fairness", segments, chart.fairness, selection.roles)
    return data.query(replace(display, by=[key.name for key in keys]), plan)
