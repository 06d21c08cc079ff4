"""What all tasks share: which rows count, for how much, and what makes them invalid."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, Self, get_args

import polars as pl

from polconf.dtypes import LONG_INTEGERS
from polconf.errors import Limit, UsageError, method, option, require_choice
from polconf.ir.plan import Fault, Output, Plan, distinct_values, double, integer
from polconf.ir.steps import CardinalityLimit, Filter, Select, Step, Table, derive
from polconf.ir.terms import (
    NULL,
    TRUE,
    Term,
    all_of,
    call,
    coalesce,
    col,
    count,
    lit,
    null_like,
    prefixed,
    total,
    when,
)
from polconf.metrics.rates import FAVOURABLE_RATE
from polconf.metrics.record import Metric, Role, Roles
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection, Names, select
from polconf.tasks.columns import LabelType, as_double, require_numeric
from polconf.tasks.late_labels import COPIES, DUPLICATE_MESSAGE, LateLabels, scan
from polconf.tasks.losses import aggregate_loss
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Measure, Needs, Summary, size_column

MissingPred = Literal["drop", "wrong"]
FOUND_LABELS = Limit(
    1_000_000, "different labels", "Is it an id or a score? Name the column of classes."
)
TRUTH, PRED, MASS, LABEL = col("truth"), col("pred"), col("mass"), col("label")
OUTSIDE_UNIT, CLUSTER = col("outside_unit"), col("cluster_id")
# Another model's columns start with this, on rows that hold two models.
OTHER = "other_"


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


class Task(ABC):
    """Turns a source's columns into terms over clean rows.

    A clean row has `truth` and, where the task has them, `pred`, scores and `mass` (weight times
    count). `has_score` and `has_weight` are false where those are missing, and `outside_unit` is
    true where a score, as it is given, lies outside [0, 1]. With clusters it has `cluster_id`.
    """

    label_type: LabelType
    label_limit = FOUND_LABELS
    labels: tuple[Any, ...] | None = None
    """The classes in order, where they are known before the rows are read."""
    has_classes = True
    """Whether a metric is an average over classes, and not that of the positive class."""
    exclusive = True
    """Whether a row has one label, and not a set of them."""
    headline = "accuracy"
    """The share of rows that are predicted right."""
    score_is: str | None = None
    threshold: float | None = None
    """The one that decides the predictions, if any does."""
    favourable: str | None = None
    is_binned = False
    """Whether scores are known only by their cell of the grid, as in a saved summary."""

    def __init__(
        self,
        source: Table,
        columns: Mapping[str, str | None],
        weight: str | None,
        count: str | None,
        missing_pred: MissingPred | None,
        cluster: str | None = None,
    ) -> None:
        """`columns` names the task's other columns, by role."""
        if missing_pred is not None:
            require_choice("missing_pred", missing_pred, get_args(MissingPred))
        # A text file reads all that it has been told of in one pass, and types labels together.
        columns = {**columns, "count": count, "weight": weight, "cluster": cluster}
        for role, column in columns.items():
            if column is not None:
                source.resolve(column, role)
        self.source = source
        self.settings: dict[str, Any] = {"weight": weight, "count": count}
        """The keywords that make the same task of another source."""
        self.settings["missing_pred"] = missing_pred
        self.unanswered_is_wrong = missing_pred == "wrong"
        self.reads: dict[str, str] = {}
        self.dtypes: dict[str, pl.DataType | None] = {}
        self.prepared: dict[str, Term] = {}
        """More raw columns, too costly to compute twice. Each may use those before."""
        self.definitions: dict[str, Term] = {}
        """The columns of a clean row, over the raw ones."""
        self.derived: list[dict[str, Term]] = []
        """More of them, in rounds: each may use the columns of those before."""
        self.checks: list[Check] = []
        self.kept = TRUE
        self.weighted, self.counted = weight is not None, count is not None
        self.other: Task | None = None
        if count is not None:
            self._read_count(count)
        if weight is not None:
            self._read_weight(weight)
        self.clustered = cluster is not None
        if cluster is not None:
            self._read_cluster(cluster)
        if isinstance(source, LateLabels):
            self.forbid("id", COPIES, DUPLICATE_MESSAGE)

    # Reading columns.

    def read(self, role: str, column: str) -> Term:
        self.reads[f"raw_{role}"] = resolved = self.source.resolve(column, role)
        self.dtypes[role] = self.source.dtype(resolved)
        return col(f"raw_{role}")

    def read_double(self, role: str, column: str) -> Term:
        raw = self.read(role, column)
        require_numeric(column, self.dtypes[role], role.rstrip("_0123456789"))
        number, dtype = as_double(raw, self.dtypes[role]), self.dtypes[role]
        if role.startswith("score") and dtype in LONG_INTEGERS:
            message = f"Column {column!r} holds scores such as {{found}}, of which doubles "
            message += "cannot tell neighbours apart. Subtract an offset from them."
            self.forbid(role, when((number >= 2.0**53) | (number <= -(2.0**53)), number), message)
        return number

    def prepare(self, name: str, term: Term) -> Term:
        self.prepared[name] = term
        return col(name)

    def read_labels(self, truth: str | None, pred: str | None, named: Sequence[object]) -> None:
        columns = {r: name for r, name in (("truth", truth), ("pred", pred)) if name is not None}
        self.settings |= {"truth": truth, "pred": pred}
        both = [(self.source, self.source.resolve(name, role)) for role, name in columns.items()]
        for _, name in both if not self.has_classes else ():
            self.source.expect_two_labels(name)
        for role, (_, name) in zip(columns, both, strict=True):
            self.reads[f"raw_{role}"] = name = self.source.comparable(name, both)
            self.dtypes[role] = self.source.dtype(name)
        raws = {role: col(f"raw_{role}") for role in columns}
        self.label_type = typed = LabelType.of(
            [(name, self.dtypes[role]) for role, name in columns.items()], named
        )
        self.definitions |= {r: typed.read(raw, self.dtypes[r]) for r, raw in raws.items()}
        if truth is None:
            self.dtypes["truth"] = self.dtypes.get("pred", pl.Null())
            self.definitions["truth"] = (
                typed.read(NULL, pl.Null()) if pred is None else null_like(self.definitions["pred"])
            )

    def _read_multiplier(self, role: str, number: Term, valid: Term, message: str) -> Term:
        """Zero removes a row and null makes it missing. Returns where the number can be used."""
        self.kept &= number.is_null() | number.ne(0.0)
        usable = number.is_number() & (number > 0.0) & valid
        self.definitions["has_weight"] = self.definitions.get("has_weight", TRUE) & usable
        self.forbid(role, when(number.is_number() & ~usable, number), message)
        return usable

    def forbid(self, role: str, invalid: Term, message: str) -> None:
        """`invalid` is a row's offending value, or null."""
        self.definitions[f"invalid_{role}"] = invalid
        found = col(f"invalid_{role}")
        self.checks.append(Check(role, count(found.not_null()) > 0, message, [found]))

    def _read_count(self, column: str) -> None:
        number = self.read_double("count", column)
        whole = (number < 2.0**63) & number.eq(call("floor", number))
        message = (
            "The count column holds {found}. Counts are whole and not negative; "
            f"pass other weights as {option('weight')}."
        )
        usable = self._read_multiplier("count", number, whole, message)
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

    def _read_cluster(self, column: str) -> None:
        self.settings["cluster"] = column
        raw, dtype = self.read("cluster", column), self.dtypes["cluster"]
        if dtype is not None and (dtype.is_nested() or dtype == pl.Object):
            raise UsageError(f"Column {column!r} is {dtype}. A cluster's id is a number or text.")
        is_float = dtype is not None and dtype.is_float()
        self.definitions[CLUSTER.value] = when(raw.is_number(), raw) if is_float else raw

    # Variants of the task.

    def of(self, source: Table, **changes: Any) -> Self:
        """The same task of another source, or with other settings."""
        return type(self)(source, **self.settings | changes)

    def paired_with(self, other: Task) -> Self:
        """This task, on rows that also hold another model. It uses only rows that both can."""

        def theirs(columns: Mapping[str, Term]) -> dict[str, Term]:
            # The other's checks are made by its own plan.
            read = (name for name in columns if not name.startswith("invalid_"))
            return {OTHER + name: prefixed(columns[name], OTHER) for name in read}

        both = copy(self)
        both.other = other
        both.reads = self.reads | {OTHER + name: column for name, column in other.reads.items()}
        both.prepared = self.prepared | theirs(other.prepared)
        both.definitions = self.definitions | theirs(other.definitions)
        both.derived = [*self.derived, *map(theirs, other.derived)]
        return both

    def limited_to(self, limit: Limit) -> Self:
        """The same task, for work that takes fewer classes."""
        twin = copy(self)
        twin.label_limit = limit if self.has_classes else self.label_limit
        return twin

    # What the task has.

    @property
    def has_truth(self) -> bool:
        """Without it, `truth` is null in every row."""
        return "raw_truth" in self.reads

    @property
    def has_pred(self) -> bool:
        """Whether predictions are given, and not made from scores."""
        return "raw_pred" in self.reads

    @property
    def has_scores(self) -> bool:
        return "has_score" in self.definitions

    @property
    def has_mass(self) -> bool:
        return self.weighted or self.counted

    @property
    def can_predict(self) -> bool:
        return self.why_no_threshold() is None

    def why_no_threshold(self) -> str | None:
        """For scores that need a threshold and have none."""
        return None

    @property
    def roles(self) -> Roles:
        """Those that a column is named for."""
        named: dict[Role, bool] = {"truth": self.has_truth, "pred": self.has_pred}
        named["score"] = self.has_scores
        return frozenset(role for role, given in named.items() if given)

    def require_truth(self) -> None:
        if not self.has_truth:
            raise UsageError(f"This needs the true labels. Give {option('truth')}.")

    @property
    def cell_columns(self) -> list[str]:
        """The columns with few values, by which rows are first grouped."""
        few = ("truth", "pred", "flagged", "has_score", "has_weight")
        own = [name for name in few if name in self.definitions]
        theirs = [OTHER + name for name in few[3:] if OTHER + name in self.definitions]
        return own + theirs

    @property
    def label_roles(self) -> list[str]:
        return [role for role in ("truth", "pred") if role in self.definitions]

    @property
    def given_roles(self) -> list[str]:
        """Without a prediction made from scores, which is valid wherever they are."""
        return ["truth", "pred"] if self.has_pred else ["truth"]

    # Terms over a clean row.

    def has(self, role: Role | Literal["weight"]) -> Term:
        """Where a row has a value for a role. Never null."""
        if role == "truth":
            return TRUTH.not_null()
        if role == "weight":
            return col("has_weight") if self.has_mass else TRUE
        return PRED.not_null() if role == "pred" and self.has_pred else col("has_score")

    def usable(self, role: Role, roles: Roles) -> Term:
        """Like `has`, but an unanswered row that counts as a mistake has its prediction."""
        if role == "pred" and self.unanswered_is_wrong:
            present = TRUE if "truth" in roles else self.has("pred") | self.has("truth")
        else:
            present = self.has(role)
        if self.other is None or role == "truth":
            return present
        return present & prefixed(self.other.usable(role, roles), OTHER)

    def complete(self, roles: Roles) -> Term:
        """Where a row is used by a metric that needs these roles. Never null."""
        if "truth" in roles:
            self.require_truth()
        present = (self.usable(role, roles) for role in sorted(roles, reverse=True))
        return all_of(dict.fromkeys(present)) & self.has("weight")

    def reasons(self, roles: Roles) -> dict[str, Term]:
        """Where a row is left out for want of each column. Its first reason counts."""
        present = dict.fromkeys(("pred", "score", "weight", "truth"), TRUE)
        for role in sorted(roles):
            made_from_scores = role == "pred" and not self.has_pred
            present["score" if made_from_scores else role] &= self.usable(role, roles)
        present["weight"] = self.has("weight")
        found, so_far = {}, TRUE
        for name, has in present.items():
            found[name], so_far = so_far & ~has, so_far & has
        return found

    @property
    def top_score(self) -> Term:
        """A row's score or, of several, the highest."""
        return col("score")

    @property
    def score_scale(self) -> object:
        """Where two tasks have the same, their `top_score` can be compared as it is."""
        return None

    @property
    def top_probability(self) -> Term | None:
        """For tasks of different scales: the probability that the score stands for, if any."""
        return None

    @property
    def answered_class(self) -> Output:
        """What the model predicted, for a row that it answered."""
        dtype = self.label_type.dtype
        return Output("label", PRED, dtype if self.exclusive or dtype is None else pl.List(dtype))

    @property
    def hit(self) -> Term:
        """Where a row with one label is predicted right. Never null."""
        return coalesce(TRUTH.eq(PRED).substitute(self.typed_labels()), False)

    def typed_labels(self) -> dict[str, Term]:
        """The labels of grouped rows, cast to the one type in which they are compared."""
        roles = (role for role in self.label_roles if role in self.dtypes)
        return {role: self.label_type.cast(col(role), self.dtypes[role]) for role in roles}

    def row_measure(self, measure: Measure) -> Term:
        """What one row adds to a sum, as a double."""
        repeats = col("repeats").cast("double") if self.counted else lit(1.0)
        if not self.weighted or measure == "rows":
            return repeats
        weight = MASS / col("repeats") if self.counted else MASS
        return MASS if measure == "mass" else MASS * weight

    # Aggregates over clean rows.

    def n(self, where: Term = TRUE) -> Term:
        """How many rows."""
        return total(col("repeats"), where) if self.counted else count(where)

    def mass(self, where: Term = TRUE, measure: Measure = "mass") -> Term:
        """How much weight, as a double."""
        if self.weighted and measure != "rows":
            return total(self.row_measure(measure), where)
        return self.n(where).cast("double")

    def weigh(self, value: Term, where: Term, measure: Measure = "mass") -> Term:
        return total(self.row_measure(measure) * value if self.has_mass else value, where)

    def loss(self, asked: Request, measure: Measure = "mass") -> Term:
        """Over rows that have the `loss_columns`."""
        used = self.complete(asked.roles)

        def weigh(value: Term, among: Term, own: Measure) -> Term:
            return self.weigh(value, used & among, measure if own == "mass" else own)

        return aggregate_loss(asked, self.row_loss(asked), weigh, self.mass(used, measure))

    def sizes(self, roles: Roles) -> dict[str, Term]:
        used = self.complete(roles)
        return {"n": self.n(used), "n_missing": self.n(~used)}

    def segment_sizes(self, needs: Needs) -> dict[str, Term]:
        """Every count of a segment's rows that a summary holds."""
        each = {size_column(r.roles, needs): self.complete(r.roles) for r in needs.metrics.asked}
        counts = {name: self.n(where) for name, where in (each | dict(needs.tallies)).items()}
        return self.sizes(needs.metrics.roles) | counts

    # Steps and plans.

    @property
    def limits(self) -> list[CardinalityLimit]:
        roles = () if self.label_type.kind == "bool" or not self.exclusive else self.given_roles
        names, limit = [f"raw_{role}" for role in roles], self.label_limit
        return [
            CardinalityLimit((n,), limit.most, limit.message(where=f" in {self.reads[n]!r}"))
            for n in names
            if n in self.reads
        ]

    def scan(self, columns: Mapping[str, str], limits: Sequence[CardinalityLimit]) -> Step:
        """The raw rows."""
        return scan(self.source, columns, limits)

    def rows(
        self,
        segments: Segments,
        columns: Mapping[str, Term] | None = None,
        reads: Mapping[str, str] | None = None,
    ) -> Step:
        """The clean rows. More `columns` may be made from the raw ones, and from more `reads`."""
        read = segments.reads | self.reads | dict(reads or {})
        step: Step = self.scan(read, [*segments.limits, *self.limits])
        if self.kept != TRUE:
            step = Filter(step, self.kept, "nonzero_rows")
        if segments.kept != TRUE:
            step = Filter(step, segments.kept, "rows_in_range")
        for name, term in self.prepared.items():
            step = derive(step, {name: term}, "prepared_rows", reused=True)
        step = Select(step, segments.groups | self.definitions | dict(columns or {}), "clean_rows")
        for more in self.derived:
            step = derive(step, more, "probabilities", reused=True)
        return segments.in_windows(step)

    def mass_output(self, name: str, term: Term | None = None) -> Output:
        """Counts are integers until they are weighted."""
        return double(name, term) if self.weighted else integer(name, term)

    def label_output(self, name: str, term: Term) -> Output:
        return Output(name, term, self.label_type.dtype)

    def metric_outputs(self, metrics: MetricSelection) -> list[Output]:
        return [
            (self.mass_output if one.metric.kind == "count" else double)(one.column, col(one.slot))
            for one in metrics.asked
        ]

    def fault(self, check: Check, voids: Sequence[str] | None = None) -> Fault:
        def evidence() -> Step:
            rows = self.rows(Segments(self.source, None))
            return distinct_values(
                rows, [t.substitute(self.typed_labels()) for t in check.evidence]
            )

        shown = [evidence] if check.evidence else []
        return Fault(check.column, check.message, shown, voids, check.certain)

    def faults(self, *checks: Check) -> list[Fault]:
        return [self.fault(check) for check in (*self.checks, *checks)]

    # Metrics.

    def checks_for(self, roles: Iterable[Role]) -> list[Check]:
        """Beside `checks`, what must hold for the columns of these roles to mean anything."""
        return []

    def loss_columns(self, losses: Sequence[Request]) -> list[dict[str, Term]]:
        """What the losses see of a row, in rounds: each may use the columns of those before."""
        return []

    def row_loss(self, asked: Request) -> Term:
        raise NotImplementedError

    @abstractmethod
    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        """All that a rate or a ranking metric can tell of a row that it uses."""

    def ranked_rows(
        self, rows: Step, segments: Segments, *, per_class: bool, carry: Sequence[str] = ()
    ) -> tuple[Step, list[str]]:
        """The input of a `Rank` of each class against the rest, or of all pooled, and its keys."""
        raise NotImplementedError

    def _voiding(
        self, step: Step, metrics: MetricSelection, check: Check, affected: Sequence[Request]
    ) -> tuple[Step, list[Fault]]:
        """A check that only some metrics need. Among "all", its failure just makes them null."""
        if not metrics.everything:
            return step, [self.fault(check, [asked.column for asked in affected])]
        suits = col(check.column).eq(0)
        return derive(step, {r.slot: when(suits, col(r.slot)) for r in affected}, "metrics"), []

    def select(
        self, names: Names, *, per_class: bool = False, has_threshold: bool = False
    ) -> MetricSelection:
        """The metrics of these names, or an error that says why the task cannot give one.

        `has_threshold` says that the caller brings its own.
        """

        def why_unsupported(metric: Metric) -> str | None:
            if metric is FAVOURABLE_RATE and self.favourable is None:
                return (
                    "needs to know which of two outcomes is the good one. "
                    f"Give {option('favourable', 'positive')} or 'negative'."
                )
            if metric.kind == "loss" and metric.multiclass is None and self.has_classes:
                return "is for the probability of one class. Evaluate that class as binary."
            if reason := self._why_unsupported(metric, per_class=per_class):
                return reason
            of_all_classes = metric.kind in ("loss", "pairs", "sets") or metric is FAVOURABLE_RATE
            if per_class and (of_all_classes or (metric.needs_order and self.has_classes)):
                return f"has no value for one class. Ask {method('metrics')} for it."
            if "pred" in metric.roles and not has_threshold and (reason := self.why_no_threshold()):
                return reason
            if "truth" in metric.roles and not self.has_truth:
                return f"needs the true labels. Give {option('truth')}."
            return None

        return select(names, self._default_metrics(per_class=per_class), why_unsupported)

    @abstractmethod
    def _default_metrics(self, *, per_class: bool) -> Sequence[str]: ...

    @abstractmethod
    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None: ...

    @abstractmethod
    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        """The step of `summarise`. With `per_class` it has `label`, `support` and `class_order`."""

    def summarise(self, segments: Segments, needs: Needs) -> Summary:
        """Reduces the rows to what the metrics, and whatever else is needed, are made from."""
        per_class = needs.averaging.per_class
        if not (per_class or self.has_classes) and needs.averaging != Averaging():
            raise UsageError(
                f"{option('average')} and {option('zero_division')} are for several classes. "
                "Drop them."
            )
        step, faults = self._reduce(segments, needs)
        keys, order, sizes = segments.outputs, segments.order, [integer("n"), integer("n_missing")]
        if per_class:
            keys, order = [*keys, self.label_output("label", LABEL)], [*order, col("class_order")]
            sizes = [self.mass_output("support")]
        plan = Plan(step, keys, [*sizes, *self.metric_outputs(needs.metrics)], order, faults)
        return Summary(plan, segments, needs, self.weighted, self.has_classes and not per_class)
