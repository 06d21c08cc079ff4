"""What `by` means: the keys that split the rows, and the totals over them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import TypeAlias, cast

import polars as pl

from polconf.errors import Limit, UsageError, listing
from polconf.ir.plan import Output
from polconf.ir.steps import (
    Aggregate,
    CardinalityLimit,
    Explode,
    Filter,
    Join,
    Select,
    Stack,
    Step,
    Table,
    Values,
    derive,
    keep,
)
from polconf.ir.terms import (
    AGGREGATES,
    TRUE,
    Term,
    all_of,
    bucket,
    call,
    cases,
    col,
    largest,
    lit,
    null_like,
    position,
    when,
)
from polconf.ir.two_stage import combined
from polconf.tasks.columns import at_precision, require_numeric

BIN_EDGES = Limit(1_000, "edges of bins", "Use coarser bins.")
SEGMENTS = Limit(5_000_000, "segments", "Is that an id? Use coarser segments, or bins of a number.")
COMPARED_SEGMENTS = replace(SEGMENTS, most=1_000_000)


@dataclass(frozen=True)
class Key:
    """A segment for each value of a column. Subclasses group by something made from it."""

    column: str

    def group(self, raw: Term, dtype: pl.DataType | None) -> Term:
        """What rows are grouped by."""
        if dtype is not None and (dtype.is_nested() or dtype == pl.Object):
            raise UsageError(f"Column {self.column!r} is {dtype}. Segment by a plain column.")
        return raw.cast("text") if dtype == pl.Null else raw

    def output(self, group: Term, dtype: pl.DataType | None) -> Output:
        if isinstance(dtype, pl.Enum):
            return Output(self.column, group.cast("text"), dtype)
        if dtype in (pl.Categorical, pl.Null):
            return Output(self.column, group.cast("text"), pl.String())
        return Output(self.column, group, dtype)

    def order(self, group: Term, dtype: pl.DataType | None) -> Term:
        shown = self.output(group, dtype).term
        if isinstance(dtype, pl.Enum) and len(dtype.categories):
            return position(shown, dtype.categories.to_list())
        return shown

    @property
    def copies(self) -> int:
        """A row is in its own segment and, in a rolling window, in those that follow."""
        return 1

    def moved(self, group: Term, steps: Term) -> Term:
        """The group so many steps later."""
        return group

    def wanted(self, group: Term, *, as_input: bool) -> Term:
        """Where a group is in the result or, `as_input`, gives rows to one that is."""
        return TRUE


@dataclass(frozen=True)
class Bins(Key):
    """See `polconf.bins`."""

    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        finite = all(isinstance(edge, Real) and math.isfinite(edge) for edge in self.edges)
        rising = finite and all(low < high for low, high in pairwise(self.edges))
        if not rising or not 1 <= len(self.edges) <= BIN_EDGES.most:
            raise UsageError(
                f"The edges of bins for {self.column!r} must be 1 to {BIN_EDGES.most:,} finite "
                "numbers in rising order, such as [25, 45, 65]."
            )

    @property
    def names(self) -> list[str]:
        edges = [repr(float(edge)).removesuffix(".0") for edge in self.edges]
        return [f"< {edges[0]}", *(f"[{a}, {b})" for a, b in pairwise(edges)), f">= {edges[-1]}"]

    def group(self, raw: Term, dtype: pl.DataType | None) -> Term:
        require_numeric(self.column, dtype, "bin")
        value = raw.cast("double")
        return when(value.is_number(), bucket(value, [at_precision(e, dtype) for e in self.edges]))

    def output(self, group: Term, dtype: pl.DataType | None) -> Output:
        named = cases((group.eq(index), name) for index, name in enumerate(self.names))
        return Output(self.column, named, pl.Enum(self.names))

    def order(self, group: Term, dtype: pl.DataType | None) -> Term:
        return group


@dataclass(frozen=True)
class Tags(Key):
    """A segment for each item of a column of lists. A row with none is in the null segment."""

    def group(self, raw: Term, dtype: pl.DataType | None) -> Term:
        """The row's distinct tags, until `Segments` repeats the row for each."""
        super().group(raw, dtype)
        tags = call("whole_list", raw)
        return call("list_union", tags, tags)


By: TypeAlias = str | pl.Expr | Key | Iterable[str | pl.Expr | Key] | None


def as_keys(by: By) -> list[Key]:
    """An expression has become a name by now: see `sources.derived.Computed`."""
    listed = (
        [] if by is None else by if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    )
    return [key if isinstance(key, Key) else Key(cast(str, key)) for key in listed]


class Segments:
    def __init__(
        self, source: Table, by: By, *, totals: bool = False, limit: Limit | None = SEGMENTS
    ) -> None:
        self.by, self.limit, self._source = as_keys(by), limit, source
        self.keys = [f"segment_{index + 1}" for index in range(len(self.by))]
        self.reads = {
            f"raw_{name}": source.resolve(key.column, "bin" if isinstance(key, Bins) else None)
            for name, key in zip(self.keys, self.by, strict=True)
        }
        self._dtypes = [source.dtype(column) for column in self.reads.values()]
        for index, (key, dtype) in enumerate(zip(self.by, self._dtypes, strict=True)):
            if isinstance(dtype, pl.List) and type(key) in (Key, Tags):
                self.by[index], self._dtypes[index] = (
                    Tags(key.column),
                    cast(pl.DataType, dtype.inner),
                )
        self.tags = [name for name, key, _ in self._each() if isinstance(key, Tags)]
        """The keys that a row has several values of."""
        self.totals = totals
        # `keys` group the rows; `names` tell apart the rows of a result, totals included.
        self.names = [*self.keys, "scope_id"] if totals else self.keys
        self.overlap = bool(self.tags) or any(key.copies > 1 for key in self.by)
        """Whether a row is in several segments."""
        # A total takes each row once. A subclass with scopes of its own takes rows as they come.
        self._rolls_cells = totals and type(self).expand is Segments.expand
        self._unrolled: dict[Step, Step] = {}

    @cached_property
    def kept(self) -> Term:
        """Over the raw columns: the rows that are in any segment."""
        keyed = zip(self.by, self.groups.values(), strict=True)
        return all_of(key.wanted(group, as_input=True) for key, group in keyed)

    def whole(self) -> Segments:
        """One segment, of the rows that are in any of these."""
        one = Segments(self._source, None)
        if self.kept != TRUE:
            one.reads, one.kept = self.reads, self.kept
        return one

    @property
    def limits(self) -> list[CardinalityLimit]:
        """Bins and windows are few, whatever their columns hold."""
        plain = {f"raw_{name}": key.column for name, key, _ in self._each() if type(key) is Key}
        if not plain or self.limit is None:
            return []
        message = self.limit.message(where=f" by {listing([*plain.values()])}")
        return [CardinalityLimit(tuple(plain), self.limit.most, message)]

    @property
    def columns(self) -> list[str]:
        """What the result calls the keys."""
        return [key.column for key in self.by]

    def _each(self) -> Iterable[tuple[str, Key, pl.DataType | None]]:
        return zip(self.keys, self.by, self._dtypes, strict=True)

    @property
    def groups(self) -> dict[str, Term]:
        return {name: key.group(col(f"raw_{name}"), dtype) for name, key, dtype in self._each()}

    @property
    def _scopes(self) -> Sequence[tuple[str, Sequence[str]]]:
        margins = [(f"by {key.column}", [name]) for name, key, _ in self._each()]
        segments = [("segment", self.keys)] if self.keys else []
        return [*segments, *(margins if len(margins) > 1 else []), ("overall", [])]

    def expand(self, step: Step) -> Step:
        """With totals, each row again for each total that it is part of."""
        if not self.totals:
            return step
        variants = [
            keep(step.names)
            | {key: null_like(col(key)) for key in self.keys if key not in kept}
            | {"scope_id": lit(index)}
            for index, (_, kept) in enumerate(self._scopes)
        ]
        # The step may have lost the latest rows, which may have no label yet.
        rows = next((one for one in step.walk() if one in self._unrolled), None)
        return self._rolled(Stack(step, variants, "with_totals"), rows)

    def in_windows(self, rows: Step) -> Step:
        """Each clean row again for each of its tags, and each rolling window that holds it."""
        if not self.overlap:
            return rows
        self._unrolled[rolled := rows if self._rolls_cells else self._rolled(rows)] = rows
        return rolled

    def each_row_once(self, rows: Step) -> Step:
        """The step that `in_windows` was given."""
        return self._unrolled.get(rows, rows)

    def _rolled(self, step: Step, all_rows: Step | None = None) -> Step:
        for name, key, _ in self._each():
            if key.copies > 1:
                own, steps, names = col(name), col("steps_later"), step.names
                dated = derive(step, {"last_step": largest(own).over()}, "with_last_step")
                if all_rows is not None:
                    dated = Join(step, Aggregate(all_rows, (), {"last_step": largest(own)}), ())
                later = Values({"steps_later": range(key.copies)}, "steps")
                moved = {name: key.moved(own, steps)}
                step = derive(Join(dated, later, (), title="repeated"), moved, "moved")
                # No window ends after the data does, so that a gate sees a feed stop.
                reached = (own <= col("last_step")) & key.wanted(own, as_input=False)
                step = Filter(step, steps.eq(0) & own.is_null() | reached, "within_reach")
                step = Select(step, keep(names), "rolling_windows")
        for name in self.tags:
            each = Explode(derive(step, {"tag": col(name)}, "with_tags"), "tag", "each_tag")
            step = Select(each, keep(step.names) | {name: col("tag")}, "tagged")
        return step

    def cells(self, cells: Aggregate) -> Step:
        """The same grouping of clean rows. Where it can, it rolls the groups and not the rows."""
        rolling = {name for name, key, _ in self._each() if key.copies > 1}

        def is_plain(terms: Iterable[Term]) -> bool:
            parts = (part for term in terms for part in term.walk())
            return not any(p.op == "over" or (p.op == "col" and p.value in rolling) for p in parts)

        def unrolled(step: Step) -> Step | None:
            if step in self._unrolled:
                return self._unrolled[step]
            if not isinstance(step, Select):
                return None
            plain = is_plain(term for name, term in step.columns.items() if term != col(name))
            below = unrolled(step.input) if plain else None
            return None if below is None else replace(step, input=below)

        is_rolled = bool(rolling) and not self.tags and not self._rolls_cells
        rows = unrolled(cells.input) if is_rolled and is_plain(cells.columns.values()) else None
        if rows is None:
            return cells
        sums = {name: _of_groups(term, name) for name, term in cells.columns.items()}
        return Aggregate(self._rolled(replace(cells, input=rows)), cells.keys, sums, "window_cells")

    @property
    def outputs(self) -> list[Output]:
        keys = [key.output(col(name), dtype) for name, key, dtype in self._each()]
        if not self.totals:
            return keys
        scope = cases((col("scope_id").eq(i), name) for i, (name, _) in enumerate(self._scopes))
        return [*keys, Output("scope", scope, pl.String())]

    @property
    def internal_outputs(self) -> list[Output]:
        """The keys under polconf's own names, with which nothing can collide."""
        return [replace(key, name=name) for key, name in zip(self.outputs, self.names, strict=True)]

    @property
    def order(self) -> list[Term]:
        keys = [key.order(col(name), dtype) for name, key, dtype in self._each()]
        return [col("scope_id"), *keys] if self.totals else keys


def _of_groups(aggregate: Term, name: str) -> Term:
    """An aggregate, or a cast of one, over groups that each hold it in this column."""
    if aggregate.op == "cast":
        return _of_groups(aggregate.args[0], name).cast(aggregate.value)
    assert aggregate.op in AGGREGATES
    whole = combined(aggregate, name)
    return whole.cast("int") if aggregate.op == "count" else whole
