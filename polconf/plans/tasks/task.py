"""What all tasks share: which rows count, for how much, and what makes them invalid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from math import inf
from types import MappingProxyType
from typing import Any, Self

import polars as pl

from polconf.errors import UsageError
from polconf.ir.plan import Fault, Output, distinct_values, double, integer
from polconf.ir.steps import CardinalityLimit, Filter, Select, Step, Table
from polconf.ir.terms import (
    NULL,
    TRUE,
    Term,
    all_of,
    call,
    col,
    count,
    null_like,
    prefixed,
    total,
    when,
)
from polconf.plans.columns import Domain, as_double, require_numeric
from polconf.plans.segments import Segments
from polconf.plans.tasks.late_labels import COPIES, DUPLICATE_MESSAGE, LateLabels, scan

MOST_FOUND_LABELS = 1_000_000

TRUTH, PRED, MASS = col("truth"), col("pred"), col("mass")


@dataclass(frozen=True)
class Check:
    """A test of the whole table. `failed` is made of aggregates over the task's rows."""

    name: str
    failed: Term
    message: str
    evidence: Sequence[Term]
    certain: str | None = None

    @property
    def column(self) -> str:
        return f"bad_{self.name}"


class Task:
    """Turns a source's columns into terms over clean rows.

    A row has `truth`, and as the task needs `pred`, scores, `mass` (weight times count) and
    `intact`, which is false where a score or weight is missing.
    """

    domain: Domain
    most_labels = MOST_FOUND_LABELS
    labels: tuple[Any, ...] | None = None
    """The classes in order, where they are known before the rows are read."""
    settings: dict[str, Any]
    """The keywords that make the same task of another source."""
    tallies: Mapping[str, Term] = MappingProxyType({})
    """More counts of rows for binary `metrics` to take on its scan and show after `n_missing`."""

    def __init__(
        self, source: Table, roles: Mapping[str, str | None], weight: str | None, count: str | None
    ) -> None:
        """`roles` names the task's other columns."""
        # A text file reads all that it has been told of in one pass, and types labels together.
        for role, column in {**roles, "count": count, "weight": weight}.items():
            if column is not None:
                source.resolve(column, role)
        self.source = source
        self.settings = {"weight": weight, "count": count}
        self.reads: dict[str, str] = {}
        self.dtypes: dict[str, pl.DataType | None] = {}
        self.definitions: dict[str, Term] = {}
        self.checks: list[Check] = []
        self.kept = TRUE
        self.weighted, self.counted = weight is not None, count is not None
        self._present: list[Term] = []
        if count is not None:
            self._read_count(count)
        if weight is not None:
            self._read_weight(weight)
        if isinstance(source, LateLabels):
            self._forbid("id", COPIES, DUPLICATE_MESSAGE)

    def of(self, source: Table, **changes: Any) -> Self:
        """The same task of another source, or with other settings."""
        return type(self)(source, **self.settings | changes)

    def beside(self, other: Task, prefix: str) -> Self:
        """This task, on rows that also hold the other's columns and are complete in them."""
        both = copy(self)
        both.reads = self.reads | {prefix + name: column for name, column in other.reads.items()}
        # The other's checks are made by its own plan.
        read = {name: t for name, t in other.definitions.items() if not name.startswith("invalid_")}
        theirs = {prefix + name: prefixed(term, prefix) for name, term in read.items()}
        both.definitions, both._present = self.definitions | theirs, [*self._present]
        both._require(prefixed(other.complete.substitute(other.definitions), prefix))
        return both

    def read(self, role: str, column: str) -> Term:
        self.reads[f"raw_{role}"] = resolved = self.source.resolve(column, role)
        self.dtypes[role] = self.source.dtype(resolved)
        return col(f"raw_{role}")

    def read_double(self, role: str, column: str) -> Term:
        raw = self.read(role, column)
        require_numeric(column, self.dtypes[role], role.rstrip("_0123456789"))
        return as_double(raw, self.dtypes[role])

    def read_score(self, role: str, column: str) -> None:
        self.definitions[role] = score = self.read_double(role, column)
        self._require(score.is_number())

    def read_labels(self, truth: str | None, pred: str | None, named: Sequence[object]) -> None:
        columns = {r: name for r, name in (("truth", truth), ("pred", pred)) if name is not None}
        self.settings |= {"truth": truth, "pred": pred}
        raws = {role: self.read(role, column) for role, column in columns.items()}
        self.domain = Domain.of(
            [(name, self.dtypes[role]) for role, name in columns.items()], named
        )
        self.definitions |= {r: self.domain.read(raw, self.dtypes[r]) for r, raw in raws.items()}
        if truth is None:
            self.dtypes["truth"] = self.dtypes.get("pred", pl.Null())
            self.definitions["truth"] = (
                self.domain.read(NULL, pl.Null())
                if pred is None
                else null_like(self.definitions["pred"])
            )

    @property
    def has_truth(self) -> bool:
        """Without it, `truth` is null in every row."""
        return "raw_truth" in self.reads

    def require_truth(self) -> None:
        if not self.has_truth:
            raise UsageError("This needs the true labels. Give truth=.")

    def _require(self, present: Term) -> None:
        self._present.append(present)
        self.definitions["intact"] = all_of(self._present)

    def _read_multiplier(self, role: str, number: Term, valid: Term, message: str) -> Term:
        """Zero removes a row and null makes it missing. Returns where the number can be used."""
        self.kept &= number.is_null() | number.ne(0.0)
        usable = number.is_number() & (number > 0.0) & valid
        self._require(usable)
        self._forbid(role, when(number.is_number() & ~usable, number), message)
        return usable

    def _forbid(self, role: str, invalid: Term, message: str) -> None:
        """`invalid` is a row's offending value, or null."""
        self.definitions[f"invalid_{role}"] = invalid
        found = col(f"invalid_{role}")
        self.checks.append(Check(role, count(found.not_null()) > 0, message, [found]))

    def _read_count(self, column: str) -> None:
        number = self.read_double("count", column)
        whole = (number < 2.0**63) & number.eq(call("floor", number))
        message = "The count column holds {found}. Counts are whole and not negative; "
        usable = self._read_multiplier(
            "count", number, whole, message + "pass other weights as weight=."
        )
        dtype = self.dtypes["count"]
        exact = col("raw_count") if dtype is not None and dtype.is_integer() else number
        self.definitions["repeats"] = when(usable, when(usable, exact).cast("int"), 1)
        self.definitions["mass"] = self.definitions["repeats"]

    def _read_weight(self, column: str) -> None:
        weight = self.read_double("weight", column)
        message = "The weight column holds {found}. Make every weight finite and not negative."
        usable = self._read_multiplier("weight", weight, weight < inf, message)
        mass = weight * self.definitions["repeats"] if self.counted else weight
        self.definitions["mass"] = when(usable, mass)

    @property
    def cell_columns(self) -> list[str]:
        """The columns with few values, by which rows are first grouped."""
        return [name for name in ("truth", "pred", "flagged", "intact") if name in self.definitions]

    @property
    def has_mass(self) -> bool:
        return self.weighted or self.counted

    @property
    def intact(self) -> Term:
        return col("intact") if self._present else TRUE

    @property
    def label_roles(self) -> list[str]:
        return [role for role in ("truth", "pred") if role in self.definitions]

    @property
    def given_roles(self) -> list[str]:
        """Without a prediction made from scores, which is valid wherever they are."""
        return [role for role in self.label_roles if role == "truth" or "raw_pred" in self.reads]

    @property
    def complete(self) -> Term:
        """Where a row is used. Never null."""
        self.require_truth()
        return all_of(col(role).not_null() for role in self.given_roles) & self.intact

    def settled(self) -> dict[str, Term]:
        """The labels of grouped rows in the domain's one type."""
        roles = (role for role in self.label_roles if role in self.dtypes)
        return {role: self.domain.settle(col(role), self.dtypes[role]) for role in roles}

    @property
    def limits(self) -> list[CardinalityLimit]:
        roles = () if self.domain.kind == "bool" else self.given_roles
        names = [f"raw_{role}" for role in roles if f"raw_{role}" in self.reads]
        complaint = (
            f"holds over {self.most_labels:,} different labels, which is the limit here. "
            "Is it an id or a score? Name the column of classes."
        )
        return [
            CardinalityLimit((name,), self.most_labels, f"Column {self.reads[name]!r} {complaint}")
            for name in names
        ]

    def limited_to(self, classes: int) -> Self:
        """The same task, for work that takes fewer classes."""
        twin = copy(self)
        twin.most_labels = classes
        return twin

    def rows(
        self,
        segments: Segments,
        columns: Mapping[str, Term] | None = None,
        reads: Mapping[str, str] | None = None,
    ) -> Step:
        """The clean rows. More `columns` may be made from the raw ones, and from more `reads`."""
        read = segments.reads | self.reads | dict(reads or {})
        step: Step = scan(self.source, read, [*segments.limits, *self.limits])
        if self.kept != TRUE:
            step = Filter(step, self.kept, "nonzero_rows")
        return Select(step, segments.groups | self.definitions | dict(columns or {}), "clean_rows")

    def n(self, where: Term = TRUE) -> Term:
        """How many rows."""
        return total(col("repeats"), where) if self.counted else count(where)

    def mass(self, where: Term = TRUE) -> Term:
        """How much weight, as a double."""
        return total(MASS, where) if self.weighted else self.n(where).cast("double")

    def weigh(self, value: Term, where: Term) -> Term:
        return total(MASS * value if self.has_mass else value, where)

    @property
    def sizes(self) -> dict[str, Term]:
        return {"n": self.n(self.complete), "n_missing": self.n(~self.complete), **self.tallies}

    def mass_output(self, name: str, term: Term | None = None) -> Output:
        """Counts are integers until they are weighted."""
        return double(name, term) if self.weighted else integer(name, term)

    def label_output(self, name: str, term: Term) -> Output:
        return Output(name, term, self.domain.dtype)

    def fault(self, check: Check, voids: Sequence[str] | None = None) -> Fault:
        def evidence() -> Step:
            rows = self.rows(Segments(self.source, None))
            return distinct_values(
                rows, [term.substitute(self.settled()) for term in check.evidence]
            )

        return Fault(check.column, check.message, evidence, voids, check.certain)

    def faults(self, *checks: Check) -> list[Fault]:
        return [self.fault(check) for check in (*self.checks, *checks)]
