"""Lazy queries: nothing is read until one is collected."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import polars as pl

from polconf.backends.polars.order import in_order
from polconf.backends.sql.dialects import dialect_named
from polconf.charts import require_extra
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.engines.base import Engine, columns_read, statement
from polconf.errors import DataError, UsageError, listing
from polconf.ir.plan import Plan
from polconf.ir.steps import Select, keep
from polconf.queries import flat, notebook

if TYPE_CHECKING:
    import altair as alt

_NOT_COLLECTED = "A query is lazy: call collect() first, which gives a Polars DataFrame."


@dataclass(frozen=True)
class Display:
    """What charts and the command line need to know of a result."""

    method: str
    by: Sequence[str] = ()
    """Its first columns, which name a segment."""
    chart: Callable[[Result], Figure] | None = None
    sizes: Callable[[], Query] | None = None
    """How many rows of the input it uses, and why it leaves out the others."""
    overlap: bool = False
    """Whether a row of the input is in several segments."""


class Query(ABC):
    """A result that has not been computed yet. It is the same on every engine.

    >>> query = pcf.binary({"y": [1, 1], "p": [1, 0]}, truth="y", pred="p").metrics("recall")
    >>> query.collect().to_dicts()
    [{'n': 2, 'n_missing': 0, 'recall': 0.5}]
    """

    call: Callable[[], Any] | None = None
    """Makes the query again. It is what is pickled, since a plan holds local functions."""

    def __init__(self, display: Display, keys: Sequence[str]) -> None:
        self.display = display
        self.keys = list(keys)
        """The leading columns, which tell the rows apart."""

    @abstractmethod
    def collect(self) -> pl.DataFrame:
        """Runs the query. Rows are sorted by their keys, nulls last."""

    @property
    @abstractmethod
    def schema(self) -> pl.Schema:
        """The columns of the result, known before it runs."""

    def lazy(self) -> pl.LazyFrame:
        """The query as a Polars LazyFrame. Invalid data raises when that is collected."""
        return pl.defer(self.collect, schema=self.schema)

    @abstractmethod
    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        """One standalone SELECT. Invalid data gives null, and the last column, `problem`, says why.

        A source that SQL has no name for, such as a frame, is read as the table `predictions`.

        Args:
            dialect: Defaults to that of the table, or else to DuckDB's.
            checks: False leaves out the checks on the data, and `problem`, for a trusted table.
        """

    def item(self) -> float | None:
        """Runs a query of one metric and one row, and gives that value.

        >>> round(ev.metrics("roc_auc").item(), 2)
        0.93
        """
        return flat.only_value(self.collect(), self.keys)

    def to_dict(self) -> dict[str, float]:
        """Runs the query, and gives its numbers under names that `mlflow.log_metrics` takes.

        A name is the column's, followed by the row's keys. Undefined is NaN.

        >>> list(ev.metrics("recall", by="sex").to_dict())[:3]
        ['n.sex_Female', 'n_missing.sex_Female', 'recall.sex_Female']
        """
        return flat.flattened(self.collect(), self.keys)

    def plot(self) -> alt.TopLevelMixin:
        """Runs the query and draws it as an Altair chart, whose `save()` writes PNG, SVG or HTML.

        A chart that has no room for every segment or class says which it shows.
        """
        require_extra()
        assert self.display.chart is not None
        count = len(self.display.by)
        return self.display.chart(Result.of(self._to_draw(), count, self.keys[count:])).altair()

    def _to_draw(self) -> pl.DataFrame:
        return self.collect()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return super().__reduce_ex__(protocol) if self.call is None else (self.call, ())

    def __bool__(self) -> NoReturn:
        raise UsageError("A query is neither true nor false. Call collect() and test its values.")

    def __getitem__(self, _: object) -> NoReturn:
        raise UsageError(_NOT_COLLECTED)

    # Hidden from type checkers, which would take every attribute to exist.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            hint = f" {_NOT_COLLECTED}" * hasattr(pl.DataFrame, name)
            raise AttributeError(f"A query has no attribute {name!r}.{hint}", name=name, obj=self)

    def __repr__(self) -> str:
        return f"<polconf query {self.display.method}: call collect(), lazy(), sql() or plot()>"

    def _repr_html_(self) -> str:
        return notebook.query_html(self.display.method, {}, self.collect, {})


class PlanQuery(Query):
    """A query that its engine computes whole."""

    def __init__(self, display: Display, plan: Plan, engine: Engine) -> None:
        super().__init__(display, [key.name for key in plan.keys])
        self.plan, self.engine = plan, engine
        # By position, because engines change the case of names or cut them short.
        self._outputs = {f"output_{i}": output for i, output in enumerate(plan.outputs)}
        self._order = {f"order_{i}": term for i, term in enumerate(plan.order)}
        columns = {slot: output.term for slot, output in self._outputs.items()} | self._order
        self._step = Select(plan.step, columns | keep([f.column for f in plan.faults]), "result")

    @property
    def schema(self) -> pl.Schema:
        dtypes = {output.name: output.dtype for output in self.plan.outputs}
        known = {name: dtype for name, dtype in dtypes.items() if dtype is not None}
        if len(known) < len(dtypes):
            raise UsageError("This table has no connection. Pass one to pcf.table(), or use sql().")
        return pl.Schema(known)

    def collect(self) -> pl.DataFrame:
        return self._finish(self.engine.run(self._step, list(self._order)))

    def lazy(self) -> pl.LazyFrame:
        native = self.engine.native(self._step)
        if native is None:
            return super().lazy()
        return native.map_batches(self._finish, schema=self.schema)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        for fault in self.plan.faults:
            if fault.certain is not None:
                raise UsageError(fault.certain)
        written_in = dialect_named(dialect or self.engine.dialect)
        by = f" by {', '.join(self.display.by)}" if self.display.by else ""
        heading = f"polconf {self.display.method}{by}. An undefined value is NULL."
        columns = self.plan.voided(checks=checks)
        return statement(self.plan.step, written_in, columns, self.plan.order, heading=heading)

    def _repr_html_(self) -> str:
        columns = {output.name: output.dtype for output in self.plan.outputs}
        return notebook.query_html(
            self.display.method, columns, self.collect, columns_read(self._step)
        )

    def _finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        self._raise_faults(rows, self.plan)
        rows = in_order(rows, list(self._order))
        typed = zip(self._outputs, self.schema.items(), strict=True)
        columns = ((rows.get_column(slot), name, dtype) for slot, (name, dtype) in typed)
        return pl.DataFrame([(c if c.dtype == to else c.cast(to)).alias(n) for c, n, to in columns])

    def _raise_faults(self, rows: pl.DataFrame, plan: Plan) -> None:
        for fault in plan.faults:
            if rows[fault.column].max():
                found = (self.engine.run(step()).to_series().sort() for step in fault.evidence)
                shown = [*(listing(values.to_list()) for values in found), ""]
                parts = fault.message.split("{found}", len(fault.evidence))
                raise DataError("".join(a + b for a, b in zip(parts, shown, strict=True)))


def collect(plan: Plan, engine: Engine) -> pl.DataFrame:
    """Runs a plan that is only a part of what the user asked for."""
    return PlanQuery(Display("part"), plan, engine).collect()
