"""The options that say how to read an evaluation's sources and where to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from polconf.analyses import Predictions
from polconf.analyses.summaries import open_summary
from polconf.engines import choose_engine
from polconf.engines.in_database import DatabaseEngine
from polconf.errors import UsageError, option
from polconf.ir.steps import Table
from polconf.sources import open_source
from polconf.sources.base import ReadOptions, Source
from polconf.tasks.late_labels import LateLabels, id_columns
from polconf.tasks.made_from import is_saved_summary
from polconf.tasks.task import Task

TaskT = TypeVar("TaskT", bound=Task)


@dataclass(frozen=True)
class Options:
    """Every source of an evaluation is opened with these: predictions, labels and baseline."""

    reading: ReadOptions
    labels: Source | None = None
    """The table that `truth_from` names."""
    ids: Sequence[str] = ()

    def with_labels(self, predictions: Source) -> Table:
        return (
            predictions if self.labels is None else LateLabels(predictions, self.labels, self.ids)
        )

    def baseline(self, source: Any, current: Predictions[Task]) -> Predictions[Task]:
        """A source with the same columns, but perhaps no truth, or a saved summary."""
        opened, task = open_source(source, self.reading), current.task
        local = opened.database is None and not isinstance(current.engine, DatabaseEngine)
        engine = current.engine if local else choose_engine(None, opened, None)
        if is_saved_summary(opened):
            saved = open_summary(opened, engine)
            if saved.task.has_classes != task.has_classes or not task.exclusive:
                raise UsageError(
                    "The baseline is a summary of another kind of task. Give its rows."
                )
            return saved
        table: Table = opened
        truth = task.settings["truth"]
        has_own = truth is not None and opened.has(truth)
        # A column that the predictions have too is one that `truth_from` is there to replace.
        is_replaced = truth in (task.source.columns or ())
        if self.labels and all(map(opened.has, self.ids)) and (is_replaced or not has_own):
            table = self.with_labels(opened)
        elif not has_own:
            truth = None
        return Predictions(task.of(table, truth=truth), engine)


def open_task(
    kind: type[TaskT], arguments: Mapping[str, Any]
) -> tuple[Predictions[TaskT], Options]:
    """From the arguments of `pcf.binary` or its like. Those that are no options are the task's."""
    given = dict(arguments)
    reading = ReadOptions(**{field.name: given.pop(field.name) for field in fields(ReadOptions)})
    late, ids = given.pop("truth_from"), id_columns(given.pop("id"))
    if (late is None) == bool(ids):
        raise UsageError(
            f"{option('truth_from')} and {option('id')} join late labels to the predictions. "
            "Give both."
        )
    opened = open_source(given.pop("source"), reading)
    engine = choose_engine(given.pop("engine"), opened, given.pop("memory_limit"))
    options = Options(reading, None if late is None else open_source(late, reading), ids)
    reading.require_obeyed(opened, *([options.labels] if options.labels else []))
    return Predictions(kind(options.with_labels(opened), **given), engine), options
