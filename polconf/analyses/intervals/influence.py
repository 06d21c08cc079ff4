"""Influence values: how far each independent unit of the data moves a metric.

A unit is a cluster or, without clusters, a row. The influences of a segment's units sum to 0, and
their squares to the metric's variance. This module has those of rates and losses.

`tasks` maps the prefix of each model's columns to its task. With two models, the influences are on
the first one's lead over the second.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from polconf.ir.derivatives import ONE, ZERO, derivative, product, sum_of, summand
from polconf.ir.steps import Aggregate, Filter, Join, Select, Stack, Step, Union, derive, keep
from polconf.ir.terms import (
    AGGREGATES,
    DENSE_RANK,
    TRUE,
    Term,
    add_up,
    coalesce,
    col,
    columns_of,
    hoist,
    largest,
    lit,
    prefixed,
    smallest,
    total,
    when,
)
from polconf.metrics.averages import PRESENT, averaged_rate
from polconf.metrics.record import COUNTS, Roles, outcomes
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection
from polconf.tasks.class_table import ClassTask
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs, as_proportion, over_counts, prefix_of
from polconf.tasks.task import CLUSTER, LABEL, Task

Tasks = Mapping[str, Task]
SHARE = col("unit_share")
"""A row of influences may stand for several units that are alike. This is 1 over their number."""
_ROWS = "unweighted_"
_RECORDED: Sequence[str] = ("tp", "fp", "fn", "mass", "matched")
_MIRROR = dict(zip(COUNTS, reversed(COUNTS), strict=True))


class Part(NamedTuple):
    """A unit's rows among those that a metric rests on, such as the positives."""

    influence: Term
    mass: Term
    rows: Term


@dataclass(frozen=True)
class Influences:
    step: Step
    """A row for each of the `keys` and unit, with `SHARE` and, for clusters, their ids."""
    keys: Sequence[str]
    parts: Mapping[Request, Sequence[Part]]
    rarest: Term | None = None
    """In an average over classes: the share of the rarest."""


def influence_of(asked: Request) -> Term:
    return col(f"influence_{asked.column}")


def sign_of(prefix: str) -> float:
    return -1.0 if prefix else 1.0


def used_rows(task: Task, segments: Segments, roles: Roles) -> Step:
    return Filter(task.rows(segments), task.complete(roles), "complete_rows")


def with_totals(step: Step, keys: Sequence[str], sums: Mapping[str, Term]) -> Step:
    """Each row beside aggregates of its key's rows. A window would hold them all in memory."""
    if step.is_reduced:
        return derive(step, {name: one.over(keys) for name, one in sums.items()}, "with_totals_of")
    return Join(step, Aggregate(step, keys, sums, "totals"), keys, "inner", "beside_totals")


def _units(
    task: Task, rows: Step, segments: Segments, by: Sequence[str] | None, sums: Mapping[str, Term]
) -> Step:
    """The sums for each segment and value of `by`, or with None for each row."""
    sums = {**sums, "unit_mass": task.mass(), "unit_rows": task.mass(measure="rows")}
    if not task.clustered:
        sums["unit_squares"] = task.mass(measure="squares")
    if by is None:

        def of_row(part: Term) -> Term | None:
            return summand(part) if part.op in AGGREGATES else None

        columns = {name: term.rewrite(of_row) for name, term in sums.items()}
        step = segments.expand(Select(rows, keep(segments.keys) | columns, "units"))
    else:
        step = Aggregate(rows, [*segments.keys, *by], sums, "units")
        if segments.totals:
            again = {name: total(col(name)) for name in sums}
            step = Aggregate(segments.expand(step), [*segments.names, *by], again, "units")
    mass = col("unit_mass")
    return derive(step, {SHARE.value: ONE if task.clustered else col("unit_squares") / mass / mass})


def _linearised(units: Step, keys: Sequence[str], formulas: Mapping[Request, Term]) -> Step:
    """Adds the influences on formulas whose columns stand for their sums over the units."""
    names = sorted(columns_of(formulas.values()))
    step = with_totals(units, keys, {f"all_{name}": total(col(name)) for name in names})
    influences = {
        influence_of(asked).value: sum_of(
            product(prefixed(derivative(formula, name), "all_"), col(name)) for name in names
        )
        for asked, formula in formulas.items()
    }
    return derive(step, influences, "influences", reused=True)


def _whole_units(asked: Sequence[Request]) -> dict[Request, list[Part]]:
    return {one: [Part(influence_of(one), col("unit_mass"), col("unit_rows"))] for one in asked}


def of_losses(tasks: Tasks, segments: Segments, asked: Sequence[Request]) -> Influences:
    task = tasks[""]
    rows = used_rows(task, segments, asked[0].roles)
    for prefix, model in tasks.items():
        for one in (model.typed_labels(), *model.loss_columns(asked)):
            rows = derive(rows, {prefix + n: prefixed(t, prefix) for n, t in one.items()}, "losses")
    leads = {
        one: add_up(sign_of(p) * prefixed(model.loss(one), p) for p, model in tasks.items())
        for one in asked
    }
    return of_means(task, rows, segments, leads)


def of_means(
    task: Task, rows: Step, segments: Segments, leads: Mapping[Request, Term]
) -> Influences:
    """For formulas of sums over the rows."""
    sums, formulas = hoist({one.column: t for one, t in leads.items()}, AGGREGATES, "loss_sum")
    sums = {name: term.cast("double") for name, term in sums.items()}
    units = _units(task, rows, segments, [CLUSTER.value] if task.clustered else None, sums)
    step = _linearised(units, segments.names, {one: formulas[one.column] for one in leads})
    return Influences(step, segments.names, _whole_units(list(leads)))


def rests_on(asked: Request) -> list[Sequence[str]]:
    """The sets of counts whose sizes decide how well a rate is known."""
    if proportion := as_proportion(asked):
        return [proportion[1]]
    used = [name for name in COUNTS if name in asked.term.columns()]
    return [("tp", "fn"), ("fp", "tn")] if "tn" in used else [used]


def rows_in(units: Step, count: str) -> Term:
    """One of the four counts, whatever its rows weigh."""
    return col(_ROWS + count if _ROWS + count in units.names else count)


def _of_counts(
    units: Step, keys: Sequence[str], prefixes: Sequence[str], asked: Sequence[Request]
) -> Influences:
    """From each unit's four counts of one class against the rest."""
    leads = {
        one: add_up(sign_of(p) * over_counts(one.term, p) for p in prefixes)
        if len(prefixes) > 1
        else one.term
        for one in asked
    }
    parts = {
        one: [
            Part(
                ZERO if index else influence_of(one),
                add_up(map(col, counts)),
                add_up(rows_in(units, name) for name in counts),
            )
            for index, counts in enumerate(rests_on(one))
        ]
        for one in asked
    }
    return Influences(_linearised(units, keys, leads), keys, parts)


def _read(tasks: Tasks, segments: Segments, asked: Request) -> tuple[Step, list[str]]:
    """The rows with what each model's rates read of them, and the names of those columns."""
    read = {
        prefix + name: prefixed(term, prefix)
        for prefix, model in tasks.items()
        for name, term in model.columns_read_by(asked.metric).items()
    }
    return derive(used_rows(tasks[""], segments, asked.roles), read, "read_rows"), list(read)


def of_binary_rates(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], *, per_class: bool
) -> Influences:
    task, (rows, read) = tasks[""], _read(tasks, segments, asked[0])
    cells = {p: outcomes(col(f"{p}actual"), col(f"{p}flagged")) for p in tasks}
    sums = {p + name: task.mass(where) for p in tasks for name, where in cells[p].items()}
    if task.weighted:
        sums |= {_ROWS + name: task.mass(where, "rows") for name, where in cells[""].items()}
    units = _units(task, rows, segments, [CLUSTER.value] if task.clustered else read, sums)
    if not per_class:
        return _of_counts(units, segments.names, list(tasks), asked)
    as_given = keep(units.names) | {"class_order": lit(1)}
    mirrored = {name: col(name[:-2] + _MIRROR[name[-2:]]) for name in sums}
    both = Stack(units, [as_given | mirrored | {"class_order": lit(0)}, as_given], "classes")
    return _of_counts(both, [*segments.names, "class_order"], [""], asked)


def _class_records(
    model: Task, prefix: str, cells: Step, keys: Sequence[str], asked: Sequence[Request]
) -> Step:
    """For each of the keys and label: its counts, and once for each key what its rows hold."""
    assert isinstance(model, ClassTask)
    columns = keep(keys) | {name: col(prefix + name) for name in ("truth", "pred")}
    columns |= {"mass": col("unit_mass"), f"{_ROWS}mass": col("unit_rows")}
    prefixes = ["", prefix_of(frozenset({"truth", "pred"}), "rows")]
    needs = Needs(MetricSelection([one for one in asked if not one.metric.needs_order]))
    records = model._records(Select(cells, columns, "unit_cells"), keys, prefixes, needs)
    counted = [p + name for p in prefixes for name in _RECORDED]
    sums = {name: total(col(name)) for name in counted if name in records.names}
    return Aggregate(records, [*keys, "label"], sums, "unit_classes")


def _class_cells(tasks: Tasks, segments: Segments, asked: Request) -> tuple[Step, list[str]]:
    """Cells of equal labels, and the columns that tell their units apart."""
    task, (rows, read) = tasks[""], _read(tasks, segments, asked)
    if task.clustered:
        return _units(task, rows, segments, [CLUSTER.value, *read], {}), [CLUSTER.value]
    ids = {f"unit_{name}": col(name) for name in read}
    return derive(_units(task, rows, segments, read, {}), ids), [*ids, SHARE.value]


def of_each_class(task: Task, segments: Segments, asked: Sequence[Request]) -> Influences:
    """For clusters."""
    cells, ids = _class_cells({"": task}, segments, asked[0])
    names, unit = segments.names, [*segments.names, *ids]
    table = _class_records(task, "", cells, unit, asked)
    wholes = {f"{p}whole": total(col(f"{p}mass")) for p in ("", _ROWS)}
    counts = [p + name for p in ("", _ROWS) for name in COUNTS[:3]]
    if any("tn" in one.term.columns() for one in asked):
        # A cluster that lacks a class is all true negatives of it.
        labels = Aggregate(table, ["label"], {}, "labels")
        every = Join(Aggregate(table, unit, wholes, "clusters"), labels, ())
        table = Join(every, Select(table, keep([*unit, "label", *counts])), [*unit, "label"])
        table = derive(table, {name: coalesce(col(name), 0.0) for name in counts}, "all_classes")
        rows, mass = (
            col(f"{p}whole") - add_up(col(p + name) for name in COUNTS[:3]) for p in (_ROWS, "")
        )
        table = derive(table, {f"{_ROWS}tn": rows, "tn": when(rows > 0.0, mass, 0.0)})
    return _of_counts(derive(table, {SHARE.value: ONE}), [*names, "label"], [""], asked)


def _slopes_by_class(
    model: Task, records: Step, names: Sequence[str], asked: Sequence[Request], of: Averaging
) -> tuple[Step, list[str]]:
    """For each segment and label, each average's slope on the returned columns of a record."""
    fields = [name for name in _RECORDED if name in records.names]
    sums = {name: total(col(name)) for name in fields}
    table: Step = Aggregate(records, [*names, "label"], sums, "class_counts")
    tp, fp, fn, _ = map(col, COUNTS)
    is_class, whole = LABEL.not_null(), total(col("mass")).over(names)
    has_tn = is_class | (fp > 0.0) if model.unanswered_is_wrong else is_class
    more = {"tn": when(has_tn, whole - tp - fp - fn, 0.0), "class_share": (tp + fn) / whole}
    table = derive(table, more | {"label_count": lit(len(model.labels or ()))}, "classes")
    if model.labels is None and any(one.metric.kind == "sets" for one in asked):
        table = derive(table, {"i": when(is_class, DENSE_RANK.over((), [LABEL]))}, "placed")
        table = derive(table, {"label_count": largest(col("i")).over()}, "counted_labels")
    assert isinstance(model, ClassTask)
    classes = {"is_class": is_class, "chosen": model.is_chosen(of)}
    averages = {
        one.column: averaged_rate(
            one, of.average, of.zero_division, exclusive=model.exclusive, **classes
        )
        for one in asked
    }
    parts, formulas = hoist(averages, AGGREGATES, "class_sum")
    rarest = smallest(col("class_share"), PRESENT & is_class & classes["chosen"])
    table = with_totals(table, names, parts | {"rarest_share": rarest})

    def slope(formula: Term, field: str) -> Term:
        inner = {n: derivative(p.args[0], field) for n, p in parts.items() if p.op == "sum"}
        return sum_of(
            when(parts[n].args[1], coalesce(product(derivative(formula, n), d), 0.0), 0.0)
            for n, d in inner.items()
            if d != ZERO and n in formula.columns()
        )

    direct = {f"{f}_on_{n}": slope(formulas[n], f) for n in formulas for f in (*fields, "tn")}
    table, slopes = derive(table, direct, "slopes", reused=True), {}
    for name in formulas:
        # A row is a true negative of each class in whose other counts it has no part.
        of_tn = when(has_tn, col(f"tn_on_{name}"), 0.0)
        through_tn = dict.fromkeys(COUNTS[:3], -of_tn) | {"mass": total(of_tn).over(names)}
        for field in fields:
            slopes[f"{field}_on_{name}"] = sum_of(
                [col(f"{field}_on_{name}"), through_tn.get(field, ZERO)]
            )
    return Select(table, keep([*names, "label", "rarest_share"]) | slopes, "class_slopes"), fields


def of_averaged_rates(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], averaging: Averaging
) -> Influences:
    cells, ids = _class_cells(tasks, segments, asked[0])
    names, unit, models = segments.names, [*segments.names, *ids], []
    linear = [one for one in asked if not one.metric.needs_order]
    for prefix, model in tasks.items():
        records = _class_records(model, prefix, cells, unit, asked)
        slopes, fields = _slopes_by_class(model, records, names, linear, averaging)
        columns = {
            influence_of(one).value: sign_of(prefix)
            * add_up(col(f"{field}_on_{one.column}") * col(field) for field in fields)
            if one in linear
            else ZERO
            for one in asked
        }
        columns["unit_mass"] = ZERO if prefix else col("mass")
        columns["unit_rows"] = ZERO if prefix else col(f"{_ROWS}mass")
        met = Join(records, slopes, [*names, "label"], "inner")
        models.append(Select(met, keep([*unit, "rarest_share"]) | columns, "class_influences"))
    sums = {name: total(col(name), TRUE) for name in columns}
    sums["rarest_share"] = smallest(col("rarest_share"))
    step: Step = Aggregate(Union(models) if models[1:] else models[0], unit, sums, "influences")
    if tasks[""].clustered:
        step = derive(step, {SHARE.value: ONE})
    return Influences(step, names, _whole_units(asked), rarest=col("rarest_share"))
