"""The options that say how to read a source and where to run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypedDict

from polconf.engines import choose_engine
from polconf.engines.base import Engine
from polconf.errors import UsageError, require_choice
from polconf.ir.steps import Table
from polconf.plans.tasks.late_labels import LateLabels, id_columns
from polconf.sources import open_source
from polconf.sources.base import ReadOptions

_TASK_KEYWORDS = {"truth", "pred", "score", "scores", "threshold", "positive", "labels", "weight"}
_OTHER_NAMES = {
    "y_true": "Name the column with truth=.",
    "y_pred": "Name the column with pred=.",
    "y_score": "Name the column with score=.",
    "pos_label": "Use positive=.",
    "sample_weight": "Name the column with weight=.",
    "by": "Give it to a method, as in metrics(by=...).",
}


class Options(TypedDict, total=False):
    engine: str | None
    """`"polars"` or `"duckdb"`. Defaults to the database that holds the rows, else Polars."""
    memory_limit: str | int | None
    """A size such as "1GB", past which sorts spill to a private temporary folder."""
    truth_from: Any
    """A second source, which holds the column `truth`. Rows that it does not match are missing."""
    id: str | Iterable[str] | None
    """The column, or the columns, that `truth_from` shares with the predictions."""


def open_with_engine(source: Any, options: Options) -> tuple[Table, Engine]:
    for option in options:
        if option in _OTHER_NAMES:
            raise UsageError(f"There is no option {option!r}. {_OTHER_NAMES[option]}")
        require_choice(
            "option",
            option,
            [
                *Options.__annotations__,
                *ReadOptions.__annotations__,
                *sorted(_TASK_KEYWORDS - {option}),
            ],
        )
    name, labels, ids = (
        options.get("engine"),
        options.get("truth_from"),
        id_columns(options.get("id")),
    )
    if (labels is None) == bool(ids):
        raise UsageError("truth_from= and id= join late labels to the predictions. Give both.")
    given: dict[str, Any] = {k: v for k, v in options.items() if k in ReadOptions.__annotations__}
    reading = ReadOptions(**given)
    opened = open_source(source, reading)
    engine = choose_engine(name, opened, options.get("memory_limit"))
    if labels is None:
        return opened, engine
    return LateLabels(opened, open_source(labels, reading), ids), engine
