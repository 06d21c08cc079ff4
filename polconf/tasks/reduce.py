"""Reduces rows to a small table in one scan, with the checks on the data riding along."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polconf.errors import Limit
from polconf.ir.plan import Fault
from polconf.ir.steps import Aggregate, Filter, Join, Select, Step, Values, derive, keep
from polconf.ir.terms import (
    AGGREGATES,
    ROW_NUMBER,
    TRUE,
    Term,
    coalesce,
    col,
    columns_of,
    largest,
    total,
    when,
)
from polconf.ir.two_stage import TwoStage
from polconf.tasks.segments import Segments
from polconf.tasks.task import Check, Task

CELLS = Limit(
    25_000_000,
    "cells, one for each segment and each class or threshold",
    "Check that no segment column is an id, or ask for fewer.",
)
_FITS = col("bad_size").eq(0)


def reduce_rows(
    task: Task,
    rows: Step,
    segments: Segments,
    aggregates: Mapping[str, Term],
    checks: Sequence[Check] = (),
    *,
    by: Mapping[str, Term] | None = None,
    cell_columns: Sequence[str] | None = None,
    whole: Mapping[str, Term] | None = None,
) -> Step:
    """A row for each segment and value of `by`, with the aggregates and a column for each check.

    Aggregates are written over rows, but rows are first grouped into cells, so that conditions on
    `cell_columns` are tested once for each cell. `whole` holds aggregates of the whole table; the
    terms of `by` may use those and the cell columns.
    """
    by = by or {}
    cell_columns = task.cell_columns if cell_columns is None else cell_columns
    flags = {check.column: when(check.failed, 1, 0) for check in (*task.checks, *checks)}
    terms = (*aggregates.values(), *flags.values(), *by.values(), *(whole or {}).values())
    used = columns_of(terms)
    cell_columns = [name for name in cell_columns if name in used]
    split = TwoStage(cell_columns)
    over_cells = {name: split(term) for name, term in aggregates.items()}
    of_all = _as_windows if segments.keys or cell_columns else _of_one_cell
    of_table = {name: of_all(split(term)) for name, term in (flags | dict(whole or {})).items()}

    few = [] if cell_columns else [name for name in task.cell_columns if name in used]
    cells = segments.cells(
        Aggregate(rows, [*segments.keys, *cell_columns], split.parts, "cells", few)
    )
    settled = {role: label for role, label in task.typed_labels().items() if role in cell_columns}
    checked = derive(derive(cells, settled, "typed_cells"), of_table, "checked_cells")

    keys = [*segments.names, *by]
    if not segments.totals and by == keep(cell_columns):
        values = {name: _of_one_cell(term) for name, term in over_cells.items()}
        return Select(checked, keep(keys) | values | keep(list(of_table)), "counts")
    # An aggregate may need a cell column under the name that `by` gives to something else.
    aliases = {f"key_{name}": term for name, term in by.items()}
    keyed = segments.expand(derive(checked, aliases, "keyed_cells"))
    carried = {name: largest(col(name)) for name in of_table}
    if not keys:
        carried |= {name: coalesce(largest(col(name)), 0) for name in flags}
    grouped = Aggregate(keyed, [*segments.names, *aliases], over_cells | carried, "counts")
    if not by:
        return grouped
    renamed = {name: col(f"key_{name}") for name in by}
    return Select(
        grouped, keep(segments.names) | renamed | keep([*over_cells, *carried]), "keyed_counts"
    )


def _as_windows(term: Term) -> Term:
    return term.rewrite(lambda part: part.over() if part.op in AGGREGATES else None)


def _of_one_cell(term: Term) -> Term:
    def value(part: Term) -> Term | None:
        if part.op not in AGGREGATES:
            return None
        return when(part.args[1], part.args[0], 0 if part.op == "sum" else None)

    return term.rewrite(value)


def flag_columns(step: Step) -> list[str]:
    return [name for name in step.names if name.startswith("bad_")]


def carry_flags(step: Step) -> dict[str, Term]:
    """Aggregates that bring the step's fault columns through a grouping."""
    return {name: coalesce(largest(col(name)), 0) for name in flag_columns(step)}


def add_columns(step: Step, keys: Sequence[str], title: str) -> Step:
    """A row for each key, with every other column summed."""
    flags = carry_flags(step)
    sums = {name: total(col(name)) for name in step.names if name not in {*keys, *flags}}
    return Aggregate(step, keys, sums | flags, title)


def _sized(step: Step, cost: Term, limit: Limit) -> tuple[Step, Fault]:
    """For a limit on a size that only the query finds: the sum of `cost` over the rows."""
    whole = total(cost.cast("double")).over()
    columns = {"whole_cost": whole, "bad_size": when(whole > float(limit.most), 1, 0)}
    sized, found = derive(step, columns, "sized"), largest(col("whole_cost")).cast("int")
    evidence = [lambda: Aggregate(sized, (), {"found": found})]
    return sized, Fault("bad_size", limit.message("{found}"), evidence)


def capped(step: Step, keys: Sequence[str], cost: Term, limit: Limit) -> tuple[Step, Fault]:
    """The step and a fault, or, if its rows cost too much in all, one row to carry that fault."""
    sized, fault = _sized(derive(step, {"own_cost": cost}, "costs"), col("own_cost"), limit)
    numbered = derive(sized, {"row_place": ROW_NUMBER.over((), [*map(col, keys)])}, "numbered")
    return Filter(numbered, _FITS | col("row_place").eq(1), "allowed"), fault


def pad(
    step: Step, keys: Sequence[str], column: str, values: Sequence[object], width: int = 0
) -> tuple[Step, list[Fault]]:
    """Gives each key a row for each of the values, with zeros where it had none.

    The step is read once, because some warehouses would scan the table again for a second use.
    `width` is the size of the result for each key, if that is more.
    """
    first = when(ROW_NUMBER.over(keys, [col(column)]).eq(1), 1, 0)
    step, faults = derive(step, {"is_first": first}, "marked"), []
    if keys:
        step, fault = _sized(step, col("is_first") * max(width, len(values)), CELLS)
        faults.append(fault)
        # Past the limit, the rows become one that carries the fault.
        merged = {key: when(_FITS, col(key)) for key in keys}
        merged["is_first"] = when(_FITS, col("is_first"), 0)
        merged[column] = when(_FITS, col(column), values[0])
        step = derive(step, merged, "within_limit")
    # Each key's first row meets all the values, and a null that stands for the row itself.
    padding = Values({"is_first": [1] * (len(values) + 1), "padding": [*values, None]}, "padding")
    met = Join(step, padding, ["is_first"], title="met", never_null=["is_first"])
    own = col("padding").is_null()
    unchanged = {*keys, *flag_columns(step)}
    names = (name for name in step.names if name not in ("is_first", "whole_cost"))
    columns = {name: when(TRUE if name in unchanged else own, col(name), 0) for name in names}
    columns[column] = coalesce(col("padding"), col(column))
    return add_columns(Select(met, columns, "zeros"), [*keys, column], "padded"), faults
