"""Each segment beside everyone else."""

from __future__ import annotations

from polconf.ir.steps import Aggregate, Join, Select, Step, keep
from polconf.ir.terms import all_of, coalesce, col, count, largest, total, when
from polconf.plans.inference.limits import capped
from polconf.plans.segments import Segments
from polconf.plans.tasks.task import Task

MOST_REST_ROWS = 25_000_000
OWN, REST = 0, 1


class WithRest(Segments):
    """Gives each segment a second scope, of the rows of the others that share its first keys.

    Each cell is repeated for each segment, and so is each row for a metric of scores.
    """

    def __init__(self, task: Task, segments: Segments, shared: int, *, of_rows: bool) -> None:
        super().__init__(task.source, segments.by, totals=True, most=segments.most)
        self._shared, self._own = self.keys[:shared], self.keys[shared:]
        by_cell = [*self.keys, *task.cell_columns]
        cells = Aggregate(task.rows(segments), by_cell, {"row_count": count()}, "listed_cells")
        size = total(col("row_count")) if of_rows else count()
        listed = Aggregate(cells, self.keys, {"copied": size}, "listed_segments")
        allowed, self.fault = capped(
            listed,
            self.keys,
            total(col("copied")).over(self._shared),
            MOST_REST_ROWS,
            "against='rest' would repeat the data for each segment, to {found} rows, and takes "
            f"{MOST_REST_ROWS:,}. Use fewer segments, or compare against='largest'.",
        )
        self.flag = Aggregate(allowed, (), {"bad_size": coalesce(largest(col("bad_size")), 0)})
        targets = {f"target_{key}": col(key) for key in self._own}
        self._targets = Select(allowed, keep(self._shared) | targets, "targets")

    def expand(self, step: Step) -> Step:
        pairs = {key: (col(key), col(f"target_{key}")) for key in self._own}
        same = all_of(a.eq(b) | (a.is_null() & b.is_null()) for a, b in pairs.values())
        moved = {key: target for key, (_, target) in pairs.items()}
        met = Join(step, self._targets, self._shared, "inner", "with_targets")
        return Select(met, keep(step.names) | moved | {"scope_id": when(same, OWN, REST)}, "scoped")
