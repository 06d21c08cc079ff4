"""Small things that users build and pass in: tables, bins, windows and rates of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from polconf.api.expressions import RateFunction, rate_function
from polconf.api.keywords import checks_keywords
from polconf.errors import UsageError, require_choice
from polconf.metrics.record import Direction, Metric
from polconf.metrics.registry import define
from polconf.sources.databases.tables import Selected, Table
from polconf.tasks.segments import Bins
from polconf.tasks.windows import Moment, Window


@checks_keywords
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
        connection: A DB-API or ADBC connection; a client or session of Spark, BigQuery, ClickHouse,
            Snowpark or SQLAlchemy; an Ibis backend; a URL; or the path of a DuckDB file. Without
            one, the table serves `sql()` only.
        schema: Polars types by column. Without a connection, it lets the SQL compare a Float32
            score at its own precision. With one, it replaces the types that the database reports.
        dialect: Defaults to the connection's.

    >>> stored = pcf.binary(pcf.table("prod.preds"), truth="y", score="p")
    >>> "preds" in stored.metrics("recall").sql("postgres")
    True
    """
    return Table(name, connection, schema, dialect)


@checks_keywords
def select(
    sql: str,
    connection: Any = None,
    schema: Mapping[str, Any] | None = None,
    *,
    dialect: str | None = None,
) -> Selected:
    """The rows of a SELECT, which is run as written.

    Args:
        sql: The statement.
        connection: As in `table`.
        schema: As in `table`.
        dialect: As in `table`.

    >>> import duckdb
    >>> rows = pcf.select("SELECT 1 AS y, 0.9 AS p", duckdb.connect())
    >>> pcf.binary(rows, truth="y", score="p").metrics("recall").collect().row(0)
    (1, 0, 1.0)
    """
    return Selected(sql, connection, schema, dialect)


@checks_keywords
def bins(column: str, edges: Iterable[float]) -> Bins:
    """Segments for `by=` from a numeric column.

    Args:
        column: Its name.
        edges: Rising numbers, at each of which a bin starts.

    >>> ev.sizes(by=pcf.bins("age", [25, 45])).collect()["age"].to_list()
    ['< 25', '[25, 45)', '>= 45']
    """
    return Bins(column, tuple(edges) if isinstance(edges, Iterable) else ())


@checks_keywords
def window(
    column: str,
    every: str,
    time_zone: str = "UTC",
    *,
    stored_in_utc: bool = False,
    period: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    mature_after: str | None = None,
) -> Window:
    """Segments for `by=` from dates or times. Weeks start on Monday.

    Args:
        column: Its name.
        every: "1h", "1d", "1w", "1mo", "1q" or "1y".
        time_zone: Whose calendar the windows follow. Times that have no zone are cut as they stand.
        stored_in_utc: Times that have no zone are UTC, and are first moved to `time_zone`.
        period: For rolling windows, their length, such as "30d". Each is named by its last step.
        since: The first window is the one that holds this date or time. A span such as "90d" means
            that long before now.
        until: Likewise for the last window, or "now". A gate expects rows in every window between.
        mature_after: How long labels take, such as "90d". Until so long after a window's end, a
            gate holds it only to rules that need no labels.

    >>> from datetime import date
    >>> daily = pcf.binary({"p": [1, 0], "day": [date(2026, 3, 4), date(2026, 3, 5)]}, pred="p")
    >>> daily.metrics("selection_rate", by=pcf.window("day", "1mo")).collect().row(0)
    (datetime.date(2026, 3, 1), 2, 0, 0.5)
    """
    return Window(column, every, time_zone, stored_in_utc, period, since, until, mature_after)


@checks_keywords
def rate(
    name: str,
    formula: str,
    *,
    better: Direction | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    description: str = "A rate defined by the user.",
) -> RateFunction:
    """Defines a rate, which every engine then knows by its name, and returns its expression.

    Args:
        name: Lower-case letters, digits and "_".
        formula: Over tp, fp, fn, tn and the built-in rates.
        better: "higher" or "lower". With `bounds` it gives the worst value, at which an average
            counts a class that is never predicted; without it, such an average is null.
        bounds: The lowest and the highest value.
        description: For `help()`.

    >>> lift = pcf.rate("lift", "precision / prevalence")
    >>> pl.DataFrame({"y": [1, 0, 0, 0], "p": [1, 1, 0, 0]}).select(lift("y", "p")).item()
    2.0
    """
    from polconf.analyses.gates.targets import require_free_name

    if not isinstance(name, str) or not isinstance(formula, str):
        raise UsageError(
            "A rate is a name and a formula, both text: rate('csi', 'tp / (tp + fp + fn)')."
        )
    if better is not None:
        require_choice("direction", better, ("higher", "lower"))
    require_free_name(name)
    define(Metric(name, "rate", formula, description, better=better, bounds=bounds))
    return rate_function(name)
