"""Small things that users build and pass in: tables, bins and rates of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from polconf.api.expressions import RateFunction, rate_function
from polconf.errors import UsageError, require_choice
from polconf.metrics.record import Direction, Metric
from polconf.metrics.registry import define
from polconf.plans.segments import Bins
from polconf.sources.databases.tables import Selected, Table


def table(
    name: str,
    connection: Any = None,
    schema: Mapping[str, Any] | None = None,
    *,
    dialect: str | None = None,
) -> Table:
    """A table in a database. Queries run there, and only their results come back.

    Args:
        name: Such as `"prod.preds"`. A part in double quotes or backticks keeps its case and dots.
        connection: A DB-API or ADBC connection, a SQLAlchemy engine or connection, or a
            SparkSession. Without one, the table serves `sql()` only.
        schema: Polars types by column. Without a connection, it lets the SQL compare a Float32
            score at its own precision. With one, it replaces the types that the database reports.
        dialect: Defaults to the connection's.
    """
    return Table(name, connection, schema, dialect)


def select(
    sql: str,
    connection: Any = None,
    schema: Mapping[str, Any] | None = None,
    *,
    dialect: str | None = None,
) -> Selected:
    """The rows of a SELECT, which is run as written. Other arguments are those of `table`."""
    return Selected(sql, connection, schema, dialect)


def bins(column: str, edges: Iterable[float]) -> Bins:
    """Segments for `by=` from a numeric column: `[25, 45]` gives `< 25`, `[25, 45)` and `>= 45`."""
    return Bins(column, tuple(edges) if isinstance(edges, Iterable) else ())


def rate(
    name: str,
    formula: str,
    *,
    better: Direction | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    description: str = "A rate defined by the user.",
) -> RateFunction:
    """Defines a rate over tp, fp, fn and tn, which every engine then knows by its name.

    Returns its expression function. `better` and `bounds` give the worst value, at which an
    average counts a class that is never predicted; without `better`, such an average is null.

    >>> import polars as pl
    >>> lift = rate("lift", "precision / prevalence")
    >>> pl.DataFrame({"y": [1, 0, 0, 0], "p": [1, 1, 0, 0]}).select(lift("y", "p")).item()
    2.0
    """
    if not isinstance(name, str) or not isinstance(formula, str):
        raise UsageError(
            "A rate is a name and a formula, both text: rate('csi', 'tp / (tp + fp + fn)')."
        )
    if better is not None:
        require_choice("direction", better, ("higher", "lower"))
    define(Metric(name, "rate", formula, description, better=better, bounds=bounds))
    return rate_function(name)
