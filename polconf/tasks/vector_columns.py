"""Reads a column that holds a number for each class: a list, an array or a Spark ML vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import polars as pl

from polconf.dtypes import ML_VECTOR
from polconf.errors import UsageError, option
from polconf.ir.steps import Aggregate, Scan, Select, Step
from polconf.ir.terms import Term, call, clip, col, count, largest, when
from polconf.ir.vectors import Vector, as_vector
from polconf.tasks.late_labels import LateLabels
from polconf.tasks.task import Check, Task

Width: TypeAlias = int | Callable[[Step], pl.DataFrame] | None
"""How many classes there are where no labels say so, or what runs a step to find out."""
_LARGEST = 1e300


def is_ml_vector(dtype: pl.DataType | None) -> bool:
    return isinstance(dtype, pl.Struct) and [*dtype.to_schema()] == [*ML_VECTOR.to_schema()]


def item_type(dtype: pl.DataType | None) -> pl.DataType | None:
    """None unless the column is known to hold several values in a row."""
    if isinstance(dtype, pl.List | pl.Array):
        return pl.Series(dtype=dtype.inner).dtype
    return pl.Float64() if is_ml_vector(dtype) else None


def _as_list(task: Task, role: str) -> tuple[Term, pl.DataType | None]:
    raw, dtype = col(f"raw_{role}"), task.source.dtype(task.reads[f"raw_{role}"])
    return (call("dense", raw), pl.List(pl.Float64)) if is_ml_vector(dtype) else (raw, dtype)


def width_of(task: Task, role: str, width: Width) -> int:
    """Of a column that the task reads. Only an array's type tells it without a look at the rows."""
    (items, dtype), name = _as_list(task, role), task.reads[f"raw_{role}"]
    if isinstance(dtype, pl.Array):
        return dtype.size
    if callable(width) and dtype is not None:
        source = task.source
        if isinstance(source, LateLabels):
            source = source.labels if role == "truth" else source.predictions
        sizes = Select(Scan(source, {f"raw_{role}": name}), {"size": call("vector_size", items)})
        width = width(Aggregate(sizes, (), {"width": largest(col("size"))})).item()
    if not isinstance(width, int):
        raise UsageError(
            f"The number of classes in {name!r} is not known. Name them in {option('labels')}."
        )
    return width


def _prepared_list(task: Task, role: str) -> tuple[Term, pl.DataType | None]:
    items, dtype = _as_list(task, role)
    return items if items.op == "col" else task.prepare(f"{role}_list", items), dtype


def read_vector(task: Task, role: str, width: int, cure: str) -> Vector:
    """Over the raw columns. A row of another length is a fault, for which `cure` is the advice."""
    (items, dtype), name = _prepared_list(task, role), task.reads[f"raw_{role}"]
    message = f"Rows of {name!r} have the length {{found}}, but there are {width:,} classes. {cure}"
    if not isinstance(dtype, pl.Array):
        size = call("vector_size", items)
        task.forbid(f"length_{role}", when(size.ne(width), size), message)
    elif dtype.size != width:
        raise UsageError(message.replace("{found}", f"{dtype.size:,}"))
    return Vector(task.prepare(f"{role}_vector", as_vector(items, width, dtype)), width)


def read_positive_score(task: Task, column: str, *, is_first: bool, takes_two: bool) -> Term:
    """A binary score from a row of one number, or of one for each class in sorted order."""
    task.read("score", column)
    items, dtype = _prepared_list(task, "score")
    task.dtypes["score"] = inner = item_type(dtype)
    if inner is None or not inner.is_numeric():
        raise UsageError(f"The score column {column!r} is {dtype}. Give a column of numbers.")
    widths = (1, 2) if takes_two else (1,)
    message = (
        f"Rows of {column!r} have the length {{found}}, and this score takes "
        f"{' or '.join(map(str, widths))}, the same in each row. More classes are for multiclass."
    )
    if isinstance(dtype, pl.Array):
        if dtype.size not in widths:
            raise UsageError(message.replace("{found}", f"{dtype.size:,}"))
        widths = (dtype.size,)
        task.definitions["score_width"] = size = when(items.not_null(), dtype.size)
    else:
        task.definitions["score_width"] = size = call("vector_size", items)
        task.forbid("length_score", when(~size.is_in(widths), size), message)
        one, two = (count(col("score_width").eq(n)) > 0 for n in (1, 2))
        task.checks.append(Check("lengths", one & two, message, [col("score_width")]))
    rows = {n: Vector(task.prepare(f"scores_{n}", as_vector(items, n, dtype)), n) for n in widths}
    if 2 not in rows:
        return rows[1].at(0)
    score, other = rows[2].at(int(not is_first)), rows[2].at(int(is_first))
    if task.score_is == "logit":
        # The softmax of two logits is the sigmoid of their difference.
        score = clip(score, -_LARGEST, _LARGEST) - clip(other, -_LARGEST, _LARGEST)
        task.dtypes["score"] = pl.Float64()
    elif task.score_is is None:
        outside = (score < 0.0) | (score > 1.0) | (other < 0.0) | (other > 1.0)
        task.forbid(
            "score_pair",
            when(score.is_number() & other.is_number() & outside, score),
            f"The pairs in {column!r}, with scores such as {{found}}, are no probabilities. Give "
            f"{option('score_is', 'logit')} for logits, or {option('score_is', 'raw')} to rank "
            "by the positive class's score alone.",
        )
    score = when(other.is_number(), score)
    return when(size.eq(1), rows[1].at(0), score) if 1 in rows else score
