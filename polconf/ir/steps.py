"""The relational steps that plans are made of. Row order means nothing in any of them.

Column names are polconf's own, lower case and safe in any SQL dialect: a user's names appear only
in a `Scan` and in the final result. A `title` names the step's CTE in emitted SQL.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from polconf.ir.terms import Term, col, lit

if TYPE_CHECKING:
    import polars as pl


class Table(Protocol):
    """What a plan may know of a source."""

    @property
    def columns(self) -> Sequence[str] | None:
        """None where there is no schema."""

    @property
    def files(self) -> Sequence[str]:
        """Those that hold the rows, which no output may replace."""

    def resolve(self, name: str, role: str | None = None) -> str:
        """The source's spelling of a column, or an error that offers the nearest."""

    def dtype(self, name: str) -> pl.DataType | None:
        """The type of a resolved column, or None where there is no schema."""

    def missing_values(self, name: str) -> Sequence[Any]:
        """The values of a resolved column that a plan must read as null."""
        return ()

    def expect_two_labels(self, name: str) -> None:
        """Lets a text file type a column of labels as soon as it has seen two."""
        return

    def comparable(self, name: str, columns: Sequence[tuple[Table, str]]) -> str:
        """The name under which one of these columns can be compared with the others.

        A text file reads numbers as text where another of the columns holds a word.
        """
        return name


class Step:
    title: str

    @property
    def inputs(self) -> tuple[Step, ...]:
        return ()

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def walk(self) -> list[Step]:
        """Each distinct step once, inputs first."""
        seen: dict[Step, None] = {}

        def visit(step: Step) -> None:
            if step not in seen:
                for source in step.inputs:
                    visit(source)
                seen[step] = None

        visit(self)
        return list(seen)

    @property
    def is_reduced(self) -> bool:
        """Whether rows have been grouped or sorted on the way here, so that reuse saves work."""
        return any(isinstance(step, Aggregate | Scored) for step in self.walk())

    @property
    def sorts(self) -> bool:
        return any(isinstance(step, Scored) for step in self.walk())

    def rewrite(self, rule: Callable[[Step], Step]) -> Step:
        """A copy in which the rule has replaced each step, inputs first."""
        copies: dict[Step, Step] = {}

        def copied(part: object) -> object:
            if isinstance(part, list | tuple):
                return [*map(copied, part)]
            return copies[part] if isinstance(part, Step) else part

        for step in self.walk():
            twin = copy(step)
            vars(twin).update({name: copied(part) for name, part in vars(step).items()})
            copies[step] = rule(twin)
        return copies[self]


@dataclass(frozen=True)
class CardinalityLimit:
    """Some columns of a scan, which together may take `most` distinct values."""

    names: tuple[str, ...]
    most: int
    complaint: str


@dataclass(eq=False)
class Scan(Step):
    """Reads columns of a source under polconf's names: `columns` maps ours to the source's."""

    source: Table
    columns: Mapping[str, str]
    title: str = "input_rows"
    limits: Sequence[CardinalityLimit] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(eq=False)
class Values(Step):
    """A small table of constants, given column by column."""

    columns: Mapping[str, Sequence[object]]
    title: str = "constants"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


@dataclass(eq=False)
class Unary(Step):
    input: Step

    @property
    def inputs(self) -> tuple[Step, ...]:
        return (self.input,)

    @property
    def names(self) -> tuple[str, ...]:
        return self.input.names


@dataclass(eq=False)
class Select(Unary):
    """A row for each input row. Terms may hold windows, but not one inside another."""

    columns: Mapping[str, Term]
    title: str = "derived"
    reused: bool = False
    """Later terms use its columns many times, so an engine must not paste their formulas in."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)


def keep(names: Sequence[str]) -> dict[str, Term]:
    return {name: col(name) for name in names}


def derive(
    step: Step, columns: Mapping[str, Term], title: str = "derived", *, reused: bool = False
) -> Step:
    """The step with columns added or replaced."""
    changed = {name: term for name, term in columns.items() if term != col(name)}
    return Select(step, keep(step.names) | changed, title, reused) if changed else step


@dataclass(eq=False)
class Filter(Unary):
    condition: Term
    title: str = "kept"


@dataclass(eq=False)
class Aggregate(Unary):
    """A row for each distinct key, null included; with no keys, always one row."""

    keys: Sequence[str]
    columns: Mapping[str, Term]
    title: str = "grouped"
    few: Sequence[str] = ()
    """Columns with few values. A backend that is slow to test each row groups by them first."""
    held: bool = False
    """Few rows come of many, so a backend that runs a plan in parts should keep them."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.keys, *self.columns)


@dataclass(eq=False)
class Stack(Unary):
    """Each input row once per variant, from one pass. All variants name the same columns."""

    variants: Sequence[Mapping[str, Term]]
    title: str = "stacked"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.variants[0])


@dataclass(eq=False)
class Explode(Unary):
    """A row for each element of a list column; an empty or null list gives one null."""

    column: str
    title: str = "exploded"


@dataclass(eq=False)
class Unnest(Unary):
    """`width` rows for each row: one for each `place`, with that item of one or two `vectors`."""

    vectors: Sequence[str]
    width: int
    place: str
    title: str = "class_rows"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.input.names, self.place)


@dataclass(eq=False)
class Top(Unary):
    """The first `limit` rows for each key, in ascending order with nulls last."""

    keys: Sequence[str]
    order: Sequence[Term]
    limit: int
    title: str = "leading_rows"


@dataclass(eq=False)
class Join(Step):
    """Joins on columns of the same name, where null matches null. No columns: every pair."""

    left: Step
    right: Step
    on: Sequence[str]
    how: Literal["left", "inner"] = "left"
    title: str = "joined"
    never_null: Sequence[str] = ()
    """Those of `on` in which one side holds no null. Some engines join faster on these."""

    @property
    def inputs(self) -> tuple[Step, ...]:
        return (self.left, self.right)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.left.names, *(name for name in self.right.names if name not in self.on))


def with_matches(left: Step, right: Step, on: Sequence[str], title: str = "joined") -> Step:
    """A left join, which keeps the left rows beside an empty table even with no columns `on`."""
    if on:
        return Join(left, right, on, title=title)
    left, right = (derive(side, {"one": lit(1)}) for side in (left, right))
    return Join(left, right, ["one"], title=title, never_null=["one"])


@dataclass(eq=False)
class Union(Step):
    """The rows of all parts, which have the same columns."""

    parts: Sequence[Step]
    title: str = "combined"

    @property
    def inputs(self) -> tuple[Step, ...]:
        return tuple(self.parts)

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names


@dataclass(eq=False)
class Scored(Unary):
    """A step over scores in order.

    The input holds the keys, `score` (a double, never null or NaN), `actual` (a boolean) and,
    unless every row counts once, `mass`.
    """

    keys: Sequence[str]

    @property
    def weighted(self) -> bool:
        return "mass" in self.input.names


@dataclass(eq=False)
class Sweep(Scored):
    """A row for each key and distinct score: the counts with that score as the threshold.

    `pos` and `neg` are the mass at the score itself. Columns in `carry` are summed there too.
    All of these are doubles.
    """

    carry: Sequence[str] = ()
    title: str = "sweep"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.keys, "score", "pos", "neg", "tp", "fp", "fn", "tn", *self.carry)


@dataclass(eq=False)
class Placements(Scored):
    """Each row, with each of its `scores` replaced by the other class's mass above that score.

    A tie counts half. `score` is one of the `scores`. Further columns are kept.
    """

    scores: Sequence[str]
    title: str = "placements"


@dataclass(eq=False)
class Rank(Scored):
    """A row for each key that has a positive: aggregates over its positive rows.

    Each positive row offers these doubles: its own `mass`; each class's mass at or above its score,
    `tp` and `fp`, and strictly above it, `tp_above` and `fp_above`; and each class's whole mass,
    `positives` and `negatives`. A backend may merge tied rows or work in parts, so an aggregate is
    a maximum or a sum linear in `mass`. It may also be `total(a * running(b))`, in which `b` is
    summed from the highest score down to the row.
    """

    columns: Mapping[str, Term]
    title: str = "ranked"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.keys, *self.columns)
