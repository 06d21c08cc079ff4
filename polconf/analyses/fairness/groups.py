"""Which segments are compared with which."""

from __future__ import annotations

from dataclasses import dataclass, replace

from polconf.errors import Limit, UsageError, option, require_whole
from polconf.ir.plan import Fault, Output
from polconf.ir.steps import Aggregate, Join, Select, Step, Table, derive, keep
from polconf.ir.terms import Term, all_of, call, coalesce, col, count, largest, total, when
from polconf.tasks.reduce import capped
from polconf.tasks.segments import COMPARED_SEGMENTS, By, Segments, as_keys
from polconf.tasks.task import Task

_CURE = "Use fewer segments, or compare against the largest."
_REPEATED = "when the data is repeated for each segment to be compared with the rest"
REST_CELLS = Limit(25_000_000, f"cells {_REPEATED}", _CURE)
REST_ROWS = Limit(1_000_000_000, f"rows {_REPEATED}", _CURE)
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
            raise UsageError(f"There are no segments to compare. Give {option('by')}.")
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

    Each cell is repeated for each segment, and so is each row for scores or clusters.
    """

    def __init__(self, task: Task, segments: Segments, shared: int, *, of_rows: bool) -> None:
        super().__init__(task.source, segments.by, totals=True, limit=segments.limit)
        self._shared, self._own = self.keys[:shared], self.keys[shared:]
        # Lists stay whole, so that a tag's rest is the rows without it, each taken once.
        self._lists = [key for key in self.tags if key in self._own]
        self.tags = [key for key in self.tags if key not in self._own]
        by_cell = [*self.keys, *task.cell_columns]
        cells = Aggregate(task.rows(segments), by_cell, {"row_count": count()}, "listed_cells")
        sizes = {"cell_count": count(), "all_rows": total(col("row_count"))}
        allowed: Step = Aggregate(cells, self.keys, sizes, "listed_segments")
        self.faults: list[Fault] = []
        limits = {"cell_count": REST_CELLS} | ({"all_rows": REST_ROWS} if of_rows else {})
        for size, limit in limits.items():
            allowed, fault = capped(allowed, self.keys, total(col(size)).over(self._shared), limit)
            allowed = derive(allowed, {f"bad_{size}": col(fault.column)})
            self.faults.append(replace(fault, column=f"bad_{size}"))
        flags = {fault.column: coalesce(largest(col(fault.column)), 0) for fault in self.faults}
        self.flag = Aggregate(allowed, (), flags)
        targets = {f"target_{key}": col(key) for key in self._own}
        self._targets = Select(allowed, keep(self._shared) | targets, "targets")

    def expand(self, step: Step) -> Step:
        pairs = {key: (col(key), col(f"target_{key}")) for key in self._own}
        same = all_of((_has_tag if key in self._lists else _is)(*pairs[key]) for key in pairs)
        moved = {key: target for key, (_, target) in pairs.items()}
        met = Join(step, self._targets, self._shared, "inner", "with_targets")
        return Select(met, keep(step.names) | moved | {"scope_id": when(same, OWN, REST)}, "scoped")


def _is(value: Term, target: Term) -> Term:
    return value.eq(target) | (value.is_null() & target.is_null())


def _has_tag(tags: Term, target: Term) -> Term:
    is_untagged = coalesce(call("list_size", tags), 0).eq(0)
    return when(target.is_null(), is_untagged, ~is_untagged & call("list_contains", tags, target))
