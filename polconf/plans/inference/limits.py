"""Keeps a join of two small tables from growing past a limit, inside the one query."""

from __future__ import annotations

from collections.abc import Sequence

from polconf.ir.plan import Fault
from polconf.ir.steps import Aggregate, Filter, Step, derive
from polconf.ir.terms import ROW_NUMBER, Term, col, largest, total, when


def capped(
    step: Step, keys: Sequence[str], cost: Term, limit: int, message: str
) -> tuple[Step, Fault]:
    """The step and a fault, or, if its rows cost too much in all, one row to carry that fault.

    `{found}` in the message is the cost.
    """
    costed = derive(step, {"own_cost": cost.cast("double")}, "costs")
    whole = total(col("own_cost")).over()
    columns = {
        "whole_cost": whole,
        "bad_size": when(whole > float(limit), 1, 0),
        "position_in_list": ROW_NUMBER.over((), [*map(col, keys)]),
    }
    marked = derive(costed, columns, "checked_size")
    found = {"found": largest(col("whole_cost")).cast("int")}
    fault = Fault("bad_size", message, lambda: Aggregate(marked, (), found))
    return Filter(marked, col("bad_size").eq(0) | col("position_in_list").eq(1), "allowed"), fault
