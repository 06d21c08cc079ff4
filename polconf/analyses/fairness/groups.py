"""Which segments are compared with which."""

from __future__ import annotations

from dataclasses import dataclass

from polconf.errors import Limit, UsageError, option, require_whole
from polconf.ir.plan import Output
from polconf.ir.steps import Aggregate, Join, Select, Step, Table, keep
from polconf.ir.terms import Term, all_of, coalesce, col, count, largest, total, when
from polconf.tasks.reduce import capped
from polconf.tasks.segments import COMPARED_SEGMENTS, By, Segments, as_keys
from polconf.tasks.task import Task

REST_ROWS = Limit(
    25_000_000,
    "rows when the data is repeated for each segment to be compared with the rest",
    "Use fewer segments, or compare against the largest.",
)
OWN, REST = 0, 1


@dataclass(frozen=True)
class Groups:
    """Segments that are compared with each other, within strata that are not."""

    segments: Segments
    shared: int
    min_n: int

    @classmethod
    def of(cls, source: Table, by: By, within: By, min_n: int) -> Groups:
        require_whole("min_n", min_n, 0, 2**62)
        strata, own = as_keys(within), as_keys(by)
        if not own:
            raise UsageError(
                f"There are no segments to compare. Name their column with {option('by')}."
            )
        return cls(
            Segments(source, [*strata, *own], limit=COMPARED_SEGMENTS), len(strata), int(min_n)
        )

    @property
    def strata(self) -> list[str]:
        return self.segments.keys[: self.shared]

    @property
    def outputs(self) -> list[Output]:
        return self.segments.outputs[self.shared :]

    @property
    def order(self) -> list[Term]:
        return self.segments.order[self.shared :]


class WithRest(Segments):
    """Gives each segment a second scope, of the rows of the others that share its first keys.

    Each cell is repeated for each segment, and so is each row for a metric of scores.
    """

    def __init__(self, task: Task, segments: Segments, shared: int, *, of_rows: bool) -> None:
        super().__init__(task.source, segments.by, totals=True, limit=segments.limit)
        self._shared, self._own = self.keys[:shared], self.keys[shared:]
        by_cell = [*self.keys, *task.cell_columns]
        cells = Aggregate(task.rows(segments), by_cell, {"row_count": count()}, "listed_cells")
        size = total(col("row_count")) if of_rows else count()
        listed = Aggregate(cells, self.keys, {"copied": size}, "listed_segments")
        cost = total(col("copied")).over(self._shared)
        allowed, self.fault = capped(listed, self.keys, cost, REST_ROWS)
        self.flag = Aggregate(allowed, (), {"bad_size": coalesce(largest(col("bad_size")), 0)})
        targets = {f"target_{key}": col(key) for key in self._own}
        self._targets = Select(allowed, keep(self._shared) | targets, "targets")

    def expand(self, step: Step) -> Step:
        pairs = {key: (col(key), col(f"target_{key}")) for key in self._own}
        same = all_of(a.eq(b) | (a.is_null() & b.is_null()) for a, b in pairs.values())
        moved = {key: target for key, (_, target) in pairs.items()}
        met = Join(step, self._targets, self._shared, "inner", "with_targets")
        return Select(met, keep(step.names) | moved | {"scope_id": when(same, OWN, REST)}, "scoped")
