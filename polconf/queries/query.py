"""Lazy queries: nothing is read until one is collected."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import polars as pl

from polconf.backends.polars.order import in_order
from polconf.backends.sql.dialects import dialect_named
from polconf.engines.base import Engine, columns_read, statement
from polconf.errors import DataError, UsageError, listing
from polconf.ir.plan import Plan
from polconf.ir.steps import Select, keep
from polconf.queries import notebook

if TYPE_CHECKING:
    import altair as alt

MOST_DRAWN_POINTS = 500
_NOT_COLLECTED = "A query is lazy: call collect() first, which gives a Polars DataFrame."


class Query(ABC):
    """A result that has not been computed yet. It is the same on every engine."""

    def __init__(self, method: str) -> None:
        self.method = method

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
    def sql(self, dialect: str | None = None) -> str:
        """One standalone SELECT, in which invalid data gives null.

        `dialect` defaults to that of the table, or else to DuckDB's. A source that SQL has no name
        for, such as a frame, is read as the table `predictions`.
        """

    def plot(self) -> alt.TopLevelMixin:
        """Runs the query and draws it as an Altair chart, whose `save()` writes PNG, SVG or HTML.

        A chart that has no room for every segment or class says which it shows.
        """
        from polconf import charts
        from polconf.charts.extra import require_extra

        require_extra()
        return charts.draw(self.method, self._to_draw()).altair()

    def _to_draw(self) -> pl.DataFrame:
        return self.collect()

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
        return f"<polconf query {self.method}: call collect(), lazy(), sql() or plot()>"

    def _repr_html_(self) -> str:
        return notebook.query_html(self.method, {}, self.collect, {})


class PlanQuery(Query):
    """A query that its engine computes whole."""

    def __init__(self, method: str, plan: Plan, engine: Engine) -> None:
        super().__init__(method)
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

    def sql(self, dialect: str | None = None) -> str:
        for fault in self.plan.faults:
            if fault.certain is not None:
                raise UsageError(fault.certain)
        written_in = dialect_named(dialect or self.engine.dialect)
        return statement(self.plan.step, written_in, self.plan.voided(), self.plan.order)

    def _repr_html_(self) -> str:
        columns = {output.name: output.dtype for output in self.plan.outputs}
        return notebook.query_html(self.method, columns, self.collect, columns_read(self._step))

    def _finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        self._raise_faults(rows, self.plan)
        rows = in_order(rows, list(self._order))
        typed = zip(self._outputs, self.schema.items(), strict=True)
        columns = ((rows.get_column(slot), name, dtype) for slot, (name, dtype) in typed)
        return pl.DataFrame([(c if c.dtype == to else c.cast(to)).alias(n) for c, n, to in columns])

    def _raise_faults(self, rows: pl.DataFrame, plan: Plan) -> None:
        for fault in plan.faults:
            if rows[fault.column].max():
                found = self.engine.run(fault.evidence()).to_series().sort().to_list()
                raise DataError(fault.message.replace("{found}", listing(found), 1))


class Curve(PlanQuery):
    """A query with a row for each distinct score, which the engine thins before it is drawn."""

    def __init__(
        self, method: str, plan: Callable[[int | None], Plan], engine: Engine, points: int | None
    ) -> None:
        super().__init__(method, plan(points), engine)
        self._thinned = partial(plan, min(points or MOST_DRAWN_POINTS, MOST_DRAWN_POINTS))

    def _to_draw(self) -> pl.DataFrame:
        return PlanQuery(self.method, self._thinned(), self.engine).collect()
