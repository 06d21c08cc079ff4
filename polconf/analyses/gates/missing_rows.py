"""Keeps a gate from judging a model on the rows that it happened to answer."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.frames import left_join, rename_keys
from polconf.analyses.gates.values import VALUE, note_where, whole
from polconf.backends.polars.expressions import lower
from polconf.errors import option
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.terms import TRUE, Term, all_of, col, when
from polconf.metrics.record import CLASSIFIED, COUNTS, Roles
from polconf.metrics.registry import Request, request
from polconf.queries.query import collect
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.task import TRUTH, Task

# A row with no weight could have had any.
_UNKNOWN_MASS = 1e30
_SHARE = pl.col("lost_share")


@dataclass(frozen=True)
class RowNeed:
    """What a rule needs a row to have. A row with no label is normal, and lacks nothing."""

    roles: Roles
    excused: bool = False
    """An unanswered, labelled row already counts against the model."""

    @classmethod
    def of(cls, task: Task, asked: Request, averaging: Averaging) -> RowNeed:
        return cls(asked.roles, task.unanswered_is_wrong and _is_made_worse(task, asked, averaging))

    @property
    def name(self) -> str:
        return "_".join(["lacking", *sorted(self.roles), *(["excused"] if self.excused else [])])

    def lacking(self, task: Task) -> Term:
        present = [
            task.has(role) | task.has("truth") if self.excused else task.has(role)
            for role in sorted(self.roles - {"truth"})
        ]
        return ~all_of([*present, task.has("weight")])

    def tallies(self, task: Task) -> dict[str, Term]:
        """The conditions whose counts `obstacles` reads."""
        found = {"all_rows": TRUE, self.name: self.lacking(task)}
        if "truth" in self.roles:
            found["labelled_rows"] = labelled = task.has("truth")
            found[f"labelled_{self.name}"] = labelled & self.lacking(task)
        if "truth" in self.roles and not task.has_classes:
            found["positive_rows"] = positive = task.has("truth") & _actual(task)
            found[f"positive_{self.name}"] = positive & self.lacking(task)
        return found

    def may_lose_a_class(self, task: Task, counts: pl.DataFrame, max_missing: float) -> bool:
        """False where the tallies already show that `lost_by_class` would find none."""
        if "truth" not in self.roles or not counts[f"labelled_{self.name}"].sum():
            return False
        if task.has_classes or task.weighted:
            return True
        lost, rows = counts[f"positive_{self.name}"], counts["positive_rows"]
        other_lost, other_rows = (
            counts[f"labelled_{self.name}"] - lost,
            counts["labelled_rows"] - rows,
        )
        return bool(((lost > max_missing * rows) | (other_lost > max_missing * other_rows)).any())

    def what(self, task: Task) -> str:
        words = {
            "prediction" if role == "pred" and task.has_pred else "score"
            for role in self.roles - {"truth"}
        }
        return " or ".join([*sorted(words), *(["weight"] if task.has_mass else [])])

    def obstacles(self, task: Task, counts: pl.DataFrame, max_missing: float) -> pl.Series:
        """For each row of `counts`: a note if too many of its rows are lacking."""
        lacking, rows, unit = pl.col(self.name), pl.col("all_rows"), pl.lit("rows")
        if "truth" in self.roles:
            in_all = lacking / rows > max_missing
            lacking = pl.when(in_all).then(lacking).otherwise(f"labelled_{self.name}")
            rows = pl.when(in_all).then(rows).otherwise("labelled_rows")
            unit = pl.when(in_all).then(unit).otherwise(pl.lit("labelled rows"))
        limit = f"have no {self.what(task)}, past {option('max_missing', max_missing)}"
        text = pl.format("{} of {} {} {}", whole(lacking), whole(rows), unit, pl.lit(limit))
        return note_where(counts, (lacking > 0) & (lacking / rows > max_missing), text)


def _actual(task: Task) -> Term:
    return task.columns_read_by(request("prevalence").metric)["actual"]


def _is_made_worse(task: Task, asked: Request, averaging: Averaging) -> bool:
    """Among several classes an unanswered row is a false negative, and nobody's false positive."""
    metric = asked.metric
    if asked.roles != CLASSIFIED or (metric.better is None and metric.kind != "count"):
        return False
    if not task.has_classes:
        return True
    if metric.kind == "sets":
        return metric.statistic == "share of rows"
    if metric.multiclass is not None and task.exclusive and not averaging.per_class:
        return True
    return "fn" in asked.term.columns() and "tn" not in asked.term.columns()


def lost_by_class(
    data: Predictions[Task], segments: Segments, keys: list[str], need: RowNeed, max_missing: float
) -> pl.DataFrame:
    """The true classes that lack more than `max_missing` of their rows, or of their weight.

    A binary task's `label` is 1 for the positives and 0 for the negatives.
    """
    task = data.task
    labelled, lacking = task.has("truth"), need.lacking(task)
    label, dtype = TRUTH, task.label_type.dtype
    if not task.has_classes:
        label, dtype = when(labelled, when(_actual(task), 1, 0)), pl.Int64()
    elif not task.exclusive:
        dtype = pl.List(dtype or pl.Null)
    weighed = labelled & task.has("weight")
    rows = {"rows": labelled, "lost": labelled & lacking, "unweighed": labelled & ~weighed}
    masses = {"class_mass": weighed, "lost_mass": weighed & lacking}
    sums = {n: task.n(w) for n, w in rows.items()} | {n: task.mass(w) for n, w in masses.items()}
    step = reduce_rows(task, task.rows(segments), segments, sums, by={"label": label})
    values = [Output("label", col("label"), dtype), *map(integer, rows), *map(double, masses)]
    found = rename_keys(
        collect(Plan(step, segments.internal_outputs, values, [], []), data.engine), keys
    )
    if not task.exclusive:
        found = found.with_columns(pl.col("label").list.unique())
        found = found.explode("label", empty_as_null=False)
    classes = found.drop_nulls("label").group_by(*keys, "label").agg(pl.col(*sums).sum())
    unknown = pl.when(pl.col("unweighed") > 0).then(_UNKNOWN_MASS).otherwise(0.0)
    lost, mass = pl.col("lost_mass"), pl.col("class_mass")
    too_many = (pl.col("lost") / pl.col("rows") > max_missing) | (lost > max_missing * mass)
    return classes.with_columns(
        too_many=too_many,
        lost_mass=lost + unknown,
        lost_share=(lost + unknown) / (mass + unknown),
        segment_mass=mass.sum().over(keys or pl.lit(1)),
        classes=pl.len().over(keys or pl.lit(1)),
    ).filter("too_many")


def with_reach(
    rows: pl.DataFrame,
    lost: pl.DataFrame,
    keys: list[str],
    task: Task,
    asked: Request,
    averaging: Averaging,
    need: RowNeed,
) -> pl.DataFrame:
    """Adds the `least` and the `most` that a metric could be if the `lost` rows had answers.

    `rows` has the metric's `value` and, for a rate of one class, the four counts.
    """
    unit = pl.lit("rows of the class" if averaging.per_class else "rows of a class")
    if not task.has_classes:
        unit = pl.when(label=1).then(pl.lit("positive rows")).otherwise(pl.lit("negative rows"))
    ending = pl.lit(f"have no {need.what(task)}")
    doubt = pl.format("{} of {} {} {}", whole("lost"), whole("rows"), unit, ending)
    positive = pl.lit(True) if task.has_classes else pl.col("label") == 1
    keys = [*keys, "label"] if averaging.per_class else keys
    sums = {
        "doubt": doubt.sort_by(_SHARE, "label").last(),
        "lost_positives": (pl.col("lost_mass") * positive).sum(),
        "lost_negatives": (pl.col("lost_mass") * ~positive).sum(),
        "kept_pairs": (1.0 - _SHARE).product(),
        "of_classes": (_SHARE / pl.col("classes")).sum(),
        "of_rows": (pl.col("lost_mass") / pl.col("segment_mass")).sum().clip(0.0, 1.0),
    }
    rows = left_join(rows, lost.group_by(keys).agg(**sums) if keys else lost.select(**sums), keys)
    low, high = asked.metric.bounds
    least, most = _reach(asked, averaging, averaged=task.has_classes and not averaging.per_class)
    in_doubt = pl.col("doubt").is_not_null()
    return rows.with_columns(
        least=pl.when(in_doubt).then(least.fill_nan(None).fill_null(low)).otherwise(VALUE),
        most=pl.when(in_doubt).then(most.fill_nan(None).fill_null(high)).otherwise(VALUE),
    )


def _reach(asked: Request, averaging: Averaging, *, averaged: bool) -> tuple[pl.Expr, pl.Expr]:
    metric, (low, high) = asked.metric, asked.metric.bounds
    if metric.kind in ("rate", "count") and not averaged:
        corners = [_with_answers(asked, *cells) for cells in product(("tp", "fn"), ("fp", "tn"))]
        return pl.min_horizontal(corners), pl.max_horizontal(corners)
    if metric.kind == "count":
        return VALUE, VALUE + pl.col("lost_positives")
    if averaged and averaging.over is not None:
        share = pl.lit(1.0)
    elif metric.kind in ("loss", "sets") or metric.statistic == "share of rows":
        share = pl.col("of_rows")
    elif averaged:
        share = pl.col("of_classes" if averaging.average == "macro" else "of_rows")
        # A pair, or a multiclass form such as balanced accuracy, weighs classes its own way.
        if metric.multiclass is not None:
            share = pl.max_horizontal(2.0 * pl.col("of_classes"), 2.0 * pl.col("of_rows"))
    elif metric.statistic == "auc" or metric.name == "ks":
        share = (1.0 if metric.statistic == "auc" else 2.0) * (1.0 - pl.col("kept_pairs"))
    else:
        share = pl.lit(1.0)
    share = share.clip(0.0, 1.0)
    return VALUE + share * (low - VALUE), VALUE + share * (high - VALUE)


def _with_answers(asked: Request, of_positives: str, of_negatives: str) -> pl.Expr:
    more = {of_positives: col("lost_positives"), of_negatives: col("lost_negatives")}
    return lower(asked.term.substitute({n: col(n) + more[n] for n in COUNTS if n in more}))
