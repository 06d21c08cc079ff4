"""What multiclass and multilabel tasks share where each class has a score."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, get_args

import polars as pl

from polconf.errors import Limit, UsageError, listing, option, require_choice
from polconf.ir.plan import Fault
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Rank,
    Select,
    Step,
    Table,
    Unnest,
    derive,
    keep,
)
from polconf.ir.terms import TRUE, Term, col, count, largest, position, unsigned_zero
from polconf.ir.vectors import ColumnsVector, Vector, listed
from polconf.metrics.averages import mean_over_classes, require_over_classes
from polconf.metrics.record import SCORED
from polconf.metrics.registry import Request
from polconf.tasks.class_table import ClassTask
from polconf.tasks.columns import plain
from polconf.tasks.reduce import carry_flags, reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Needs, prefix_of
from polconf.tasks.task import Check
from polconf.tasks.vector_columns import Width, item_type, read_vector, width_of

ClassScoresAre = Literal["probability", "logit", "raw"]
Scores: TypeAlias = str | Mapping[Any, str]
SCORED_CLASSES = Limit(50_000, "classes with scores", "Evaluate the predicted labels alone.")
SCORE_COLUMNS = Limit(1_000, "columns of scores", "Put them in one column of lists.")
RESAMPLED_CLASSES = Limit(
    1_000, "classes in a bootstrap of an averaged ranking", "Ask for each class's interval."
)
CLASS_ORDER = col("class_order")


def score_columns(scores: Scores | None) -> dict[str, str]:
    """By role."""
    if isinstance(scores, Mapping):
        return {f"score_{index}": column for index, column in enumerate(scores.values())}
    return {} if scores is None else {"score": scores}


def mapped_labels(scores: Scores | None) -> list[object]:
    return [*map(plain, scores)] if isinstance(scores, Mapping) else []


def require_coherent(pred: str | None, scores: object, score_is: str | None) -> None:
    if pred is None and scores is None:
        raise UsageError(
            f"There is nothing to evaluate. Give {option('pred')}, {option('scores')} or both."
        )
    if score_is is not None:
        require_choice("score_is", score_is, get_args(ClassScoresAre))
        if scores is None:
            raise UsageError(f"{option('score_is')} describes scores. Give {option('scores')} too.")
    if isinstance(scores, Mapping):
        SCORE_COLUMNS.require(len(scores))
    if isinstance(scores, list | tuple) or (isinstance(scores, Mapping) and len(scores) < 2):
        raise UsageError(
            f"{option('scores')} names a column of lists, or maps each of 2 or more labels to its "
            "column, such as {'cat': 'p_cat', 'dog': 'p_dog'}."
        )


class ScoredClasses(ClassTask):
    """With scores, a clean row has `top_score` too, and the classes are known."""

    vector: Vector
    """A clean row's scores in class order, if the task has any."""
    given: Vector
    """The scores as the table holds them, over the raw columns."""
    width: Width = None
    checks_labels_in_table = False
    """Whether only the class table shows what is wrong with the labels."""

    def of(self, source: Table, **changes: Any) -> Self:
        return super().of(source, **{"width": self.width} | changes)

    # Reading.

    def number_classes(self, role: str) -> None:
        """Unless they are named, the classes are the places in a column's lists."""
        if self.labels is None:
            if self.label_type.kind in ("text", "date"):
                raise UsageError(
                    f"Name the classes of {self.reads[f'raw_{role}']!r} in their order, in "
                    f"{option('labels')}. A scikit-learn model has them in classes_."
                )
            self.width = width_of(self, role, self.width)
            if self.width < 2 or (self.label_type.kind == "bool" and self.width > 2):
                raise UsageError(
                    f"Rows of {self.reads[f'raw_{role}']!r} have the length {self.width:,}. "
                    f"Give a number for each class, and name the classes in {option('labels')}."
                )
            SCORED_CLASSES.require(self.width)
            self.labels = self.label_type.values(range(self.width), "labels")
        SCORED_CLASSES.require(len(self.labels))

    def read_scores(self, scores: Scores) -> None:
        if isinstance(scores, Mapping):
            self.given = self._read_columns(scores)
            top = self.given.top()
        else:
            self.given = self._read_lists(scores)
            top = self.prepare("top_given", self.given.top())
        present = self.given.is_whole(top)
        outside = present & ((self.given.low() < 0.0) | (top > 1.0))
        self.definitions |= {"has_score": present, "outside_unit": outside, "top_score": top}

    def _read_lists(self, column: str) -> Vector:
        self.read("score", column)
        dtype, inner = self.dtypes["score"], item_type(self.dtypes["score"])
        if dtype is not None and (inner is None or not inner.is_numeric()):
            raise UsageError(
                f"The scores column {column!r} is {dtype}. Give a column of lists of numbers, or "
                f"map each label to its column in {option('scores')}."
            )
        if self.label_type.order and not self.labels_are_named:
            # An Enum's order need not be the model's.
            self.labels = None
        self.number_classes("score")
        cure = f"Give each row a score for each class of {option('labels')}, in that order."
        given = read_vector(self, "score", len(self.labels or ()), cure)
        self.dtypes["score"], self.definitions["scores"] = inner, given.term
        self.vector = Vector(col("scores"), given.width)
        return given

    def _read_columns(self, scores: Mapping[Any, str]) -> Vector:
        columns = dict(zip(self.label_type.values(scores, "scores"), scores.values(), strict=True))
        order = self.labels or ()
        if self.labels_are_named and set(order) != set(columns):
            odd = listing(sorted(set(order) ^ set(columns)))
            raise UsageError(
                f"{option('labels')} and {option('scores')} disagree on {odd}. "
                "Name the same classes in both."
            )
        self.labels = (
            *(label for label in order if label in columns),
            *sorted(set(columns) - set(order)),
        )
        roles = {f"score_{index}": columns[label] for index, label in enumerate(self.labels)}
        given = {role: self.read_double(role, column) for role, column in roles.items()}
        self.definitions |= given
        self.dtypes["score"] = self.dtypes["score_0"]
        self.vector = ColumnsVector(listed([*map(col, given)]), len(given))
        return ColumnsVector(listed([*given.values()]), len(given))

    def score_type(self, index: int) -> pl.DataType | None:
        return self.dtypes.get(f"score_{index}", self.dtypes["score"])

    # Terms over a clean row.

    @cached_property
    def scores(self) -> dict[Any, Term]:
        """For each class, its score. To work on them all, use `vector`."""
        labels = (self.labels or ()) if self.has_scores else ()
        return {label: self.vector.at(index) for index, label in enumerate(labels)}

    @property
    def top_score(self) -> Term:
        return col("top_score")

    def place_of(self, label: Term) -> Term:
        return position(label, self.labels or ())

    def each_score(self) -> dict[str, Term]:
        """For the bootstrap."""
        RESAMPLED_CLASSES.require(self.vector.width)
        return {f"score_{i}": unsigned_zero(score) for i, score in enumerate(self.scores.values())}

    @abstractmethod
    def truth_of_class(self) -> tuple[dict[str, Term], list[str], Term]:
        """Columns for a clean row, those of them that are vectors, and, once a row has become one
        for each `class_order`, whether that class is true. That is only for rows that have a truth.
        """

    @abstractmethod
    def score_checks(self, asked: Request) -> list[Check]:
        """What must hold for the scores to suit one metric."""

    # Steps.

    def checked(self, checks: Sequence[Check]) -> tuple[Step, list[Fault]]:
        """One row, with the column of each fault that the scores and the labels may have."""
        rows = self.rows(whole := Segments(self.source, None))
        if self.checks_labels_in_table:
            step, faults = self.class_table(rows, whole, Needs(self.select("roc_auc")), checks)
        else:
            step, faults = reduce_rows(self, rows, whole, {"n": self.n()}, checks), self.faults()
        flags = carry_flags(step) | {"checked_rows": count()}
        return Aggregate(step, (), flags, "checks"), [*faults, *map(self.fault, checks)]

    def class_rows(
        self, rows: Step, carried: Mapping[str, Term], segments: Segments | None = None
    ) -> Step:
        """A row for each row and class, with `class_order`, `score` and `actual`."""
        truth, vectors, actual = self.truth_of_class()
        packed: Step = Select(rows, {**carried, "score": self.vector.term, **truth}, "vectors")
        packed = packed if segments is None else segments.expand(packed)
        each = Unnest(packed, ["score", *vectors], self.vector.width, CLASS_ORDER.value)
        kept = keep([name for name in each.names if name in carried or name not in truth])
        return Select(each, kept | {"actual": actual}, "scored_rows")

    def ranked_rows(
        self, rows: Step, segments: Segments, *, per_class: bool, carry: Sequence[str] = ()
    ) -> tuple[Step, list[str]]:
        shared = keep([*segments.keys, *(["mass"] if self.has_mass else []), *carry])
        used = Filter(rows, self.complete(SCORED), "complete_rows")
        each = self.class_rows(used, shared, segments)
        if per_class:
            return each, [*segments.names, CLASS_ORDER.value]
        return Select(each, keep([n for n in each.names if n != "class_order"])), segments.names

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        if self.exclusive:
            require_over_classes(needs.averaging.average)
        metrics, keys, rows = needs.metrics, segments.names, self.rows(segments)
        parts: list[Step] = []
        faults, losses = self.faults(), metrics.of("loss")
        checks = [
            *{c.name: c for asked in metrics.asked for c in self.score_checks(asked)}.values()
        ]
        # The checks ride on the scan that reads the scores anyway, if there is one.
        with_counts = [] if losses else checks
        if needs.averaging.per_class:
            table, faults = self.class_table(rows, segments, needs, with_counts)
            parts.append(self.each_class(table, segments, needs))
            if ranking := needs.rank_terms():
                scored, by = self.ranked_rows(rows, segments, per_class=True)
                parts[0] = Join(parts[0], Rank(scored, by, ranking), by)
        elif metrics.of("count", "rate", "sets") or self.checks_labels_in_table:
            table, faults = self.class_table(rows, segments, needs, with_counts)
            parts.append(self.over_classes(self._for_averages(table, needs), segments, needs))
        if not parts or losses:
            parts.append(self._of_scores(rows, segments, needs, checks, alone=not parts))
        if not needs.averaging.per_class:
            parts += self._other_averages(rows, segments, needs)
        step = parts[0]
        for part in parts[1:]:
            step = Join(step, part, keys)
        for check in checks:
            affected = [asked for asked in metrics.asked if check in self.score_checks(asked)]
            step, more = self._voiding(step, metrics, check, affected)
            faults += more
        return step, faults

    @abstractmethod
    def _for_averages(self, table: Step, needs: Needs) -> Step:
        """The class table, with what else the formulas of all classes read."""

    def _of_scores(
        self, rows: Step, segments: Segments, needs: Needs, checks: Sequence[Check], *, alone: bool
    ) -> Step:
        """The losses and the checks on the scores, and with `alone` the segment's sizes too."""
        losses, used = needs.metrics.of("loss"), self.complete(SCORED)
        for columns in self.loss_columns(losses) if losses else ():
            rows = derive(rows, columns, "loss_rows", reused=True)
        values = {asked.slot: self.loss(asked) for asked in losses}
        for asked in losses:
            if asked in needs.variances and asked.metric.statistic == "share of rows":
                values[f"{prefix_of(SCORED)}mass"] = self.mass(used)
                if self.weighted:
                    values[f"squared_{asked.slot}"] = self.loss(asked, "squares")
                    values[f"{prefix_of(SCORED, 'squares')}mass"] = self.mass(used, "squares")
        values |= self.segment_sizes(needs) if alone else {}
        cells = [*self.cell_columns, *(name for name in rows.names if name.startswith("loss_bin_"))]
        step = reduce_rows(self, rows, segments, values, checks, cell_columns=cells)
        shown = [*segments.names, *values, *(check.column for check in checks)]
        return step if alone else Select(step, keep(shown), "losses")

    def _other_averages(self, rows: Step, segments: Segments, needs: Needs) -> list[Step]:
        """Those that the class table does not give, in steps with a row for each segment."""
        average, terms = needs.averaging.average, needs.rank_terms(averaged=True)
        if not terms:
            return []
        scored, keys = self.ranked_rows(rows, segments, per_class=True)
        if average == "micro":
            return [Rank(self.only_chosen(scored, needs.averaging), segments.names, terms)]
        ranked: Step = Rank(scored, keys, terms | {"support": largest(col("positives"))})
        ranked = self.only_chosen(ranked, needs.averaging)
        means = {
            name: mean_over_classes(col(name), average, TRUE, col("support")) for name in terms
        }
        return [Aggregate(ranked, segments.names, means, "class_means")]
