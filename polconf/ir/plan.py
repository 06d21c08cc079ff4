"""A plan: steps, the columns that users see, and the faults that void them."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import polars as pl

from polconf.errors import MOST_SHOWN, UsageError
from polconf.ir.steps import Aggregate, Filter, Stack, Step, Top
from polconf.ir.terms import Term, all_of, cases, col, when
from polconf.ir.two_stage import unused_name


@dataclass(frozen=True)
class Output:
    name: str
    term: Term
    dtype: pl.DataType | None
    """None only where the source has no schema, and so the plan can only be written as SQL."""


def integer(name: str, term: Term | None = None) -> Output:
    return Output(name, (col(name) if term is None else term).cast("int"), pl.Int64())


def double(name: str, term: Term | None = None) -> Output:
    return Output(name, col(name) if term is None else term, pl.Float64())


@dataclass(frozen=True)
class Fault:
    """Invalid data. If any input row is at fault, `column` is above 0 in every row."""

    column: str
    message: str
    """Each `{found}` stands for the values of a step of `evidence`, run only to word the error."""
    evidence: Sequence[Callable[[], Step]]
    voids: Collection[str] | None = None
    """The results that SQL nulls. None: all of them."""
    certain: str | None = None
    """The error for `sql()`, where the schema alone shows the fault."""

    @property
    def summary(self) -> str:
        """The cause without its values, short enough for a line of SQL."""
        cause = re.split(r"(?<=\.) (?=[A-Z])", self.message)[0]
        cause = re.sub(r" such as \{found\}| \{found\},(?: which is)?(?= not)", "", cause)
        cause = cause.replace("holds {found}.", "holds an invalid value.")
        cause = cause.replace("the ids {found}", "some ids").replace("{found}", "...")
        return textwrap.shorten(cause, 80, placeholder="...")


def distinct_values(step: Step, terms: Sequence[Term]) -> Step:
    """The first few values that the terms take, in a column called `found`."""
    values = Stack(step, [{"found": term} for term in terms])
    distinct = Aggregate(Filter(values, col("found").not_null()), ["found"], {})
    return Top(distinct, (), [col("found")], MOST_SHOWN + 1)


def require_distinct_names(names: Sequence[str]) -> None:
    for name, uses in Counter(names).items():
        if uses > 1:
            raise UsageError(
                f"The result would have two columns called {name!r}. "
                "Rename that segment column or label, or name it only once."
            )


@dataclass(frozen=True)
class Plan:
    step: Step
    keys: Sequence[Output]
    values: Sequence[Output]
    order: Sequence[Term]
    faults: Sequence[Fault]

    def __post_init__(self) -> None:
        require_distinct_names([output.name for output in self.outputs])

    @property
    def outputs(self) -> list[Output]:
        return [*self.keys, *self.values]

    def voided(self, *, checks: bool = True) -> dict[str, Term]:
        """The columns where no error can be raised: invalid data gives null, and `problem` why."""
        # Past a limit on size the rows are cut short, which no user can vouch against.
        faults = [fault for fault in self.faults if checks or fault.column == "bad_size"]

        def guarded(output: Output) -> Term:
            voiding = (f for f in faults if f.voids is None or output.name in f.voids)
            return when(all_of(col(fault.column).eq(0) for fault in voiding), output.term)

        columns = {key.name: key.term for key in self.keys}
        columns |= {value.name: guarded(value) for value in self.values}
        if faults:
            name = unused_name("problem", {taken.lower() for taken in columns})
            columns[name] = cases((col(fault.column) > 0, fault.summary) for fault in faults)
        return columns
