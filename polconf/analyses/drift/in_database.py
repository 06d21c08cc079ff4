"""Two tables in one database are compared there, and a few rows for each bin come back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import date

from polconf.analyses.drift.side import VALUE, Side, Variables
from polconf.ir.steps import Aggregate, Select, Step, Union, derive
from polconf.ir.terms import Term, bucket, call, cases, col, largest, lit, running, total
from polconf.tasks.task import MASS

# Keeps rounding in sums of weights from moving an exact quantile.
QUANTILE_SLACK = 1e-12
_ANY_WINDOW = lit(date(1970, 1, 1))


def merged_between_edges(
    sides: Sequence[Side],
    variables: Sequence[Variables],
    bins: int,
    edges: Sequence[Sequence[float] | None],
) -> Step:
    """Like `Side.distinct` of both tables, told apart by `is_current`, but with few values.

    Values that no edge of a bin separates become their highest, which leaves every bin as it was.
    A current row's `gap` is the largest between the two distributions at any of those values.
    """
    now, before = sides
    keys, shared = now.keys, [*before.keys, "variable"]

    def part(side: Side, of: Variables) -> Step:
        own = dict(zip(side.keys, map(col, side.segments.keys), strict=True))
        columns = {key: own.get(key, _ANY_WINDOW) for key in keys}
        columns |= {"variable": col("variable"), "value": VALUE, "mass": MASS}
        columns["is_current"] = lit(int(side is now))
        columns["baseline"] = MASS * 0.0 if side is now else MASS
        return Select(side.distinct(of), columns, "side")

    # The baseline is sorted once, with the values of all windows among its own.
    both, baseline = Union([*map(part, sides, variables)], "both_tables"), col("baseline")
    own = [*keys, "variable", "is_current"]
    sums = {
        "baseline_up_to": running(baseline).over(shared, [VALUE, col("is_current")]),
        "baseline_at": total(baseline).over([*shared, "value"]),
        "baseline_all": total(baseline).over(shared),
        "own_up_to": running(MASS).over(own, [VALUE]),
        "own_all": total(MASS).over(own),
    }
    up_to = col("baseline_up_to") / col("baseline_all")
    below = (col("baseline_up_to") - col("baseline_at")) / col("baseline_all")

    def quantiles(share: Term) -> Term:
        return call("floor", (share + QUANTILE_SLACK) * float(bins)).cast("int")

    marks = {"quantiles_below": quantiles(below), "quantiles_up_to": quantiles(up_to)}
    if frozen := [
        (col("variable").eq(index), bucket(VALUE, [math.nextafter(e, math.inf) for e in given]))
        for index, given in enumerate(edges)
        if given
    ]:
        marks["edges_below"] = cases(frozen, 0)
    lead = col("own_up_to") / col("own_all") - up_to
    lag = below - (col("own_up_to") - MASS) / col("own_all")
    marked = derive(derive(both, sums, "cumulative"), marks | {"gap": call("greatest", lead, lag)})
    merged = {"value": largest(VALUE), "mass": total(MASS), "gap": largest(col("gap"))}
    return Aggregate(marked, [*own, *marks], merged, "bins")
