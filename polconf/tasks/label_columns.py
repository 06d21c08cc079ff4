"""Reads a multilabel task's truth or prediction: lists of labels, or a 0 or 1 for each label."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polconf.errors import COMMAND_LINE, UsageError, option
from polconf.ir.terms import Term, call, coalesce, when
from polconf.ir.vectors import ITEM, Vector
from polconf.tasks.task import Task
from polconf.tasks.vector_columns import item_type, read_vector


def is_matrix(
    column: str, dtype: pl.DataType | None, named: Sequence[object] | None, *, has_vector: bool
) -> bool:
    """Whether the user has said that a column holds indicators.

    `has_vector`: another column has a place for each label.
    """
    if dtype is None:
        if has_vector:
            cure = "Give --connection-env" if COMMAND_LINE.get() else "Give its type in schema="
            raise UsageError(f"Column {column!r} may hold labels or indicators. {cure}.")
        return False
    inner = item_type(dtype)
    if inner is None or not (
        inner.is_numeric() or isinstance(dtype, pl.List) or inner == pl.Boolean
    ):
        raise UsageError(
            f"Column {column!r} is {dtype}. A multilabel task takes lists of text or integer "
            "labels, such as ['cat', 'dog'], or a matrix of 0 and 1."
        )
    if not is_surely_matrix(dtype):
        are_names = any(isinstance(label, str) for label in named or ())
        return inner.is_numeric() and named is not None and (has_vector or are_names)
    if named is None and inner != pl.Boolean:
        raise UsageError(
            f"Column {column!r} is {dtype}, and so no lists of text or integer labels. If it holds "
            f"indicator vectors, name the label of each place in {option('labels')}."
        )
    return True


def is_surely_matrix(dtype: pl.DataType | None) -> bool:
    inner = item_type(dtype)
    if inner is None:
        return False
    return inner == pl.Boolean or inner.is_float() or isinstance(dtype, pl.Array)


def chosen(
    vector: Vector, where: Term, labels: Sequence[object], present: Term, other: Term | None = None
) -> Term:
    """The list of the labels at whose places a condition holds."""
    return when(present, call("whole_list", vector.across("labels", where, other, labels)))


def read_indicators(task: Task, role: str) -> None:
    """The role becomes a list of labels, beside `has_<role>` and `<role>_indicators`."""
    labels, name = task.labels or (), task.reads[f"raw_{role}"]
    cure = f"For lists of label numbers beside scores, leave {option('labels')} out."
    vector = read_vector(task, role, len(labels), f"Give a 0 or 1 for each label. {cure}")
    top, inner = task.prepare(f"{role}_top", vector.top()), item_type(task.dtypes[role])
    present = vector.is_whole(top)
    if inner is not None and inner != pl.Boolean:
        low = task.prepare(f"{role}_low", vector.low())
        odd = when(top > 1.0, top, when(low < 0.0, low))
        if not inner.is_integer():
            between = vector.across("min", when((ITEM > 0.0) & (ITEM < 1.0), ITEM, 1.0))
            least = task.prepare(f"{role}_fraction", between)
            odd = coalesce(odd, when(least < 1.0, least))
        message = (
            f"The indicators in {name!r} hold {{found}}, where only 0 and 1 have a meaning. "
            f"Give scores as {option('scores')}, and null for what is unknown. {cure}"
        )
        task.forbid(f"indicator_{role}", when(present, odd), message)
    task.definitions |= {
        role: chosen(vector, ITEM > 0.0, labels, present),
        f"has_{role}": present,
        f"{role}_indicators": vector.term,
    }
