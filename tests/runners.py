"""The ways a query can run. A test gets one as the fixture `run`.

run.binary(data, truth="y", score="p").metrics(by="g")   # a collected pl.DataFrame
"""

import duckdb
import polars as pl
import pytest

import polconf as pcf


class Collecting:
    """An evaluation whose methods return frames."""

    def __init__(self, evaluation, finish):
        self.evaluation, self._finish = evaluation, finish

    def __getattr__(self, method):
        return lambda *args, **kw: self._finish(getattr(self.evaluation, method)(*args, **kw))


class Runner:
    raises = True  # False where invalid data gives null instead

    def open(self, frame):
        """The source that holds this frame, the options for it, and how to finish a query."""
        raise NotImplementedError

    def store(self, frame):
        """A second table, such as a baseline, where this runner's engine can read it."""
        return frame

    def _evaluate(self, task, data, options):
        frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data, strict=False)
        source, own_options, finish = self.open(frame)
        return Collecting(task(source, **own_options, **options), finish)

    def binary(self, data, **options):
        return self._evaluate(pcf.binary, data, options)

    def multiclass(self, data, **options):
        return self._evaluate(pcf.multiclass, data, options)

    def multilabel(self, data, **options):
        return self._evaluate(pcf.multilabel, data, options)

    def assert_invalid(self, compute, column, match):
        """An error that matches, or else null in every row of the column."""
        if self.raises:
            with pytest.raises(pcf.DataError, match=match):
                compute()
        else:
            values = compute()[column]
            assert values.null_count() == len(values) > 0


class Local(Runner):
    def __init__(self, engine):
        self.engine = engine

    def open(self, frame):
        return frame, {"engine": self.engine}, lambda query: query.collect()


def without_problem(result):
    """A result of `sql()` with the columns of `collect()`."""
    return result.drop("problem", strict=False)


class EmittedSql(Runner):
    """The text of `sql()`, run by a DuckDB that polconf never touches."""

    raises = False

    def __init__(self):
        self.database = duckdb.connect()

    def open(self, frame):
        def finish(query):
            with self.database.cursor() as connection:
                connection.register("predictions", frame.to_arrow())
                return without_problem(connection.sql(query.sql("duckdb")).pl())

        return frame, {}, finish


RUNNERS = {"polars": lambda: Local("polars"), "duckdb": lambda: Local("duckdb"), "sql": EmittedSql}
