"""What may be done with a column, given its type. A type of None is one that is not known."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real
from typing import Any, Literal

import polars as pl

from polconf.dtypes import TEXT
from polconf.errors import Limit, UsageError, listing, option, task_name
from polconf.ir.terms import FALSE, Term, Type, call, cases, coalesce, when

NAMED_LABELS = Limit(100_000, "classes", "Are they ids or scores? Name the classes.")
# Further out a probability is within 1e-130 of 0 or 1, and PostgreSQL raises on an underflow.
LARGEST_LOGIT = 300.0

Kind = Literal["bool", "int", "float", "text", "date", "unknown"]
_CANONICAL: dict[Kind, tuple[Type, pl.DataType]] = {
    "bool": ("bool", pl.Boolean()),
    "int": ("int", pl.Int64()),
    "float": ("double", pl.Float64()),
    "text": ("text", pl.String()),
}


def require_numeric(name: str, dtype: pl.DataType | None, role: str) -> None:
    if dtype is not None and not dtype.is_numeric() and dtype != pl.Null:
        raise UsageError(f"The {role} column {name!r} is {dtype}. Give a column of numbers.")


def at_precision(threshold: float, dtype: pl.DataType | None) -> float:
    """The threshold as the column would hold it, so that a Float32 0.7 passes 0.7."""
    if dtype is not None and dtype in (pl.Float32, pl.Float16):
        return float(pl.Series([float(threshold)]).cast(dtype).item())
    return float(threshold)


def as_double(term: Term, dtype: pl.DataType | None) -> Term:
    return term if dtype == pl.Float64 else term.cast("double")


def plain(value: Any) -> Any:
    """A Python value for a NumPy scalar."""
    return value.item() if type(value).__module__ == "numpy" else value


def require_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise UsageError(f"{name} must be a number, not {value!r}.")
    return float(value)


def _kind(name: str, dtype: pl.DataType | None) -> Kind:
    if dtype is None:
        return "unknown"
    if dtype == pl.Boolean:
        return "bool"
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
        return "int"
    if dtype.is_numeric():
        return "float"
    if dtype in TEXT:
        return "text"
    if dtype == pl.Date:
        return "date"
    cure = (
        f"Use {task_name('multilabel')} for lists."
        if dtype.is_nested()
        else "Cast it to text or integers."
    )
    raise UsageError(f"Column {name!r} is {dtype}, which cannot hold class labels. {cure}")


def _kind_of_values(values: Sequence[object]) -> Kind:
    if all(isinstance(value, str) for value in values):
        return "text"
    return "date" if all(isinstance(value, date) for value in values) else "float"


@dataclass(frozen=True)
class LabelType:
    """The one type in which the labels of truth and prediction are compared."""

    kind: Kind
    dtype: pl.DataType | None
    """The type of a label in a result."""
    order: tuple[str, ...] | None = None
    """The categories of an Enum."""

    @classmethod
    def of(
        cls, columns: Sequence[tuple[str, pl.DataType | None]], named: Sequence[object]
    ) -> LabelType:
        """From the label columns, truth first, or failing that from labels that the user named."""
        typed = [(name, dtype) for name, dtype in columns if dtype != pl.Null]
        kinds = {_kind(name, dtype) for name, dtype in typed}
        if not typed:
            kind = "int" if all(type(label) is int for label in named) else _kind_of_values(named)
            return cls(kind, _CANONICAL[kind][1] if kind in _CANONICAL else pl.Date())
        if "unknown" in kinds:
            return cls(_kind_of_values(named) if named else "unknown", None)
        if len(kinds) > 1 and not kinds <= {"bool", "int", "float"}:
            found = " and ".join(f"{name!r} is {dtype}" for name, dtype in typed)
            raise UsageError(f"Labels cannot be compared: {found}. Cast one to the other's type.")
        kind = next(k for k in ("float", "int", *kinds) if k in kinds)
        first = typed[0][1]
        if kind == "text":
            enums = [tuple(dtype.categories) for _, dtype in typed if isinstance(dtype, pl.Enum)]
            order = tuple(dict.fromkeys(label for labels in enums for label in labels))
            return cls(kind, pl.String(), order or None)
        alike = all(dtype == first for _, dtype in typed) and not isinstance(first, pl.Decimal)
        # Fractions in pred are an error, so integer truth beside float predictions stays integer.
        shown = "int" if _kind(*typed[0]) != "float" and kind == "float" else kind
        return cls(kind, first if alike else _CANONICAL[shown][1])

    def read(self, raw: Term, dtype: pl.DataType | None) -> Term:
        """A row's label, with NaN as null. As cheap as can be: `cast` comes after grouping."""
        if dtype == pl.Null and self.kind in _CANONICAL:
            return raw.cast(_CANONICAL[self.kind][0])
        if dtype == pl.Boolean and self.kind != "bool":
            return cases([(raw, 1), (~raw, 0)])
        if self.kind == "unknown":
            number = call("if_fractional_type", raw)
            return when(number.is_null() | number.is_number(), raw)
        if self.kind != "float":
            return raw
        number = call("as_number", raw) if dtype is None else as_double(raw, dtype)
        return when(number.is_number(), number)

    def cast(self, label: Term, dtype: pl.DataType | None) -> Term:
        """A label that has been read, in this type."""
        if self.kind not in _CANONICAL or dtype == _CANONICAL[self.kind][1]:
            return label
        return label.cast(_CANONICAL[self.kind][0])

    def is_fraction(self, label: Term) -> Term:
        if self.kind not in ("float", "unknown"):
            return FALSE
        number = label if self.kind == "float" else call("if_fractional_type", label)
        return coalesce(number.ne(call("floor", number)), False)

    def value(self, label: object, given_as: str = "labels") -> Any:
        """A label that the user named in an option, in this type."""
        label = plain(label)
        match self.kind, label:
            case "bool", int() | float() if label in (0, 1):
                return bool(label)
            case "int", int() | float() if float(label).is_integer() and abs(label) < 2**63:
                return int(label)
            case "float", int() | float() if not math.isnan(label):
                return at_precision(label, self.dtype)
            case ("text", str()) | ("date", date()):
                return label
        held = {"bool": "booleans", "int": "integers", "float": "numbers", "date": "dates"}
        raise UsageError(
            f"{option(given_as)} holds {label!r}, but the labels are "
            f"{held.get(self.kind, 'text')}. Give it as the column holds it."
        )

    def values(self, labels: Iterable[object], given_as: str) -> tuple[Any, ...]:
        listed = tuple(self.value(label, given_as) for label in labels)
        NAMED_LABELS.require(len(listed))
        if not listed or len(set(listed)) < len(listed):
            raise UsageError(
                f"{option(given_as)} must name each class once, not [{listing(listed)}]."
            )
        return listed


def listed_labels(labels: Iterable[object] | None) -> list[object] | None:
    if labels is None:
        return None
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise UsageError(
            f"{option('labels')} takes the classes in order, such as ['a', 'b'], not {labels!r}."
        )
    return [*map(plain, labels)]


def column_name(label: object) -> str:
    """A label as the name of a result's column."""
    if isinstance(label, bool):
        return str(label).lower()
    if isinstance(label, float):
        return repr(label).removesuffix(".0")
    return str(label) or "(empty)"  # SQL has no empty name.
