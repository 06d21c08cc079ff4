"""What a task reduces its rows to: the sums from which metrics and their intervals follow."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polconf.errors import UsageError, method, option, require_choice
from polconf.ir.plan import Plan
from polconf.ir.terms import Term, add_up, col
from polconf.metrics.averages import AVERAGES, Average
from polconf.metrics.record import ANSWERED, CLASSIFIED, COUNTS, HAS_SCORE, LABELLED, SCORED, Roles
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection
from polconf.tasks.columns import require_number
from polconf.tasks.segments import Segments

# What is summed over rows: their weights, their squared weights, or one for each.
Measure = Literal["mass", "squares", "rows"]
# Some rows, and what is summed over them.
Sums = tuple[Roles, Measure]

_ROWS_PREFIX = {
    CLASSIFIED: "",
    ANSWERED: "answered_",
    LABELLED: "labelled_",
    SCORED: "scored_",
    HAS_SCORE: "with_score_",
}
_MEASURE_PREFIX = {"mass": "", "squares": "squared_", "rows": "unweighted_"}


def prefix_of(roles: Roles, measure: Measure = "mass") -> str:
    """Of the columns that hold sums over the rows that have these roles."""
    return _MEASURE_PREFIX[measure] + _ROWS_PREFIX[roles]


def over_counts(term: Term, prefix: str) -> Term:
    """A formula of the four counts, over the columns with this prefix."""
    return term.substitute({name: col(prefix + name) for name in (*COUNTS, "mass", "matched")})


class Counts(NamedTuple):
    """For metrics that need no prediction, only `tp + fn` and `fp + tn` mean anything, and for
    those that need no truth only `tp + fp` and `fn + tn`."""

    tp: Term
    fp: Term
    fn: Term
    tn: Term

    def of(self, names: Sequence[str]) -> Term:
        return add_up(self[COUNTS.index(name)] for name in names)


class Proportion(NamedTuple):
    """A share of some rows, with the sums of their weights and of their squared weights."""

    share: Term
    mass: Term
    squares: Term
    hit_squares: Term


def _addends(term: Term) -> list[str]:
    if term.op == "add":
        return [name for part in term.args for name in _addends(part)]
    return [term.value if term.op == "col" else ""]


def as_proportion(asked: Request) -> tuple[list[str], list[str]] | None:
    """The counts above and below the line, if the formula is a share of some rows."""
    if asked.metric.kind != "rate" or asked.term.op != "div":
        return None
    hits, whole = map(_addends, asked.term.args)
    distinct = len({*hits}) == len(hits) and len({*whole}) == len(whole)
    return (hits, whole) if distinct and {*hits} < {*whole} <= {*COUNTS} else None


def proportion_of(asked: Request, counts: Counts, squares: Counts) -> Proportion | None:
    if (parts := as_proportion(asked)) is None:
        return None
    hits, whole = parts
    mass = counts.of(whole)
    return Proportion(counts.of(hits) / mass, mass, squares.of(whole), squares.of(hits))


@dataclass(frozen=True)
class Averaging:
    """What becomes of the classes: a row for each, or an average over them."""

    per_class: bool = False
    average: Average = "macro"
    zero_division: float | None = None
    over: Collection[object] | None = None
    """The classes that an average is of, if not all."""

    def __post_init__(self) -> None:
        if self.average is None:
            raise UsageError(
                f"{option('average')}None would give a value for each class. "
                f"Use {method('per_class')}."
            )
        require_choice("average", self.average, AVERAGES)
        if self.over is not None and self.per_class:
            raise UsageError(f"{option('average_over')} is for averages, not for each class.")
        if self.zero_division is not None:
            require_number("zero_division", self.zero_division)


@dataclass(frozen=True)
class Needs:
    """What a summary is asked to hold. Whatever else it holds, a metric's value is the same."""

    metrics: MetricSelection
    averaging: Averaging = Averaging()
    variances: Sequence[Request] = ()
    """Those of the metrics whose intervals are wanted."""
    row_counts: Sequence[Roles] = ()
    """Count the rows that have these roles in each cell, whatever they weigh."""
    tallies: Mapping[str, Term] = field(default_factory=dict)
    """More columns: how many of a segment's clean rows meet each condition."""
    of_rows: Mapping[str, Term] = field(default_factory=dict)
    """For a binary task, more columns: aggregates of a segment's clean rows."""
    of_ranks: Mapping[str, Term] = field(default_factory=dict)
    """For one class against the rest, more columns: aggregates of the `Rank`."""

    @property
    def roles(self) -> Roles:
        return self.metrics.roles.union(*self.row_counts)

    def sums(self, *, weighted: bool) -> list[Sums]:
        """Those for which one class against the rest needs its four counts."""
        rates = self.metrics.of("count", "rate", "sets")
        wanted: list[Sums] = [(asked.roles, "mass") for asked in rates]
        if weighted:
            wanted += [(asked.roles, "squares") for asked in self.variances]
        wanted += [(roles, "rows" if weighted else "mass") for roles in self.row_counts]
        return list(dict.fromkeys(wanted))

    def rank_terms(self, *, averaged: bool = False) -> dict[str, Term]:
        """The aggregates of a `Rank`."""
        terms = {asked.slot: asked.term for asked in self.metrics.of("ranking")}
        return terms if averaged else {**terms, **self.of_ranks}


@dataclass(frozen=True)
class Summary:
    """A row for each segment, or each segment and class. Its terms are over `plan.step`.

    That step also has the `tallies`, and `n` and `n_missing` of the whole segment.
    """

    plan: Plan
    """The metrics as users see them."""
    segments: Segments
    needs: Needs
    weighted: bool
    averaged: bool
    """Whether a row speaks of all classes, and not of one against the rest."""

    @property
    def keys(self) -> list[str]:
        """The columns that tell the rows apart."""
        return [*self.segments.names, *(["label"] if self.needs.averaging.per_class else [])]

    def n(self, asked: Request) -> Term:
        """How many of the segment's rows one metric uses."""
        return col(size_column(asked.roles, self.needs))

    def counts(self, roles: Roles, measure: Measure = "mass") -> Counts:
        """Unless `averaged`."""
        prefix = prefix_of(roles, measure if self.weighted else "mass")
        return Counts(*(col(prefix + name) for name in COUNTS))

    def proportion(self, asked: Request) -> Proportion | None:
        """For one of `needs.variances`, if it is a share of some rows."""
        if not self.averaged:
            return proportion_of(
                asked, self.counts(asked.roles), self.counts(asked.roles, "squares")
            )
        if asked.metric.statistic != "share of rows":
            return None
        mass = col(f"{prefix_of(asked.roles)}mass")
        if not self.weighted:
            return Proportion(col(asked.slot), mass, mass, mass * col(asked.slot))
        squares = col(f"{prefix_of(asked.roles, 'squares')}mass")
        return Proportion(col(asked.slot), mass, squares, squares * col(f"squared_{asked.slot}"))


def size_column(roles: Roles, needs: Needs) -> str:
    return "n" if roles == needs.metrics.roles else f"{prefix_of(roles)}rows"
