"""Opens saved summaries. `ev` in the example is as in `Evaluation`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polconf.analyses.summaries import open_summary
from polconf.api.binary import Binary
from polconf.api.keywords import checks_keywords
from polconf.api.multiclass import Multiclass
from polconf.api.options import Options
from polconf.engines import choose_engine
from polconf.sources import open_source
from polconf.sources.base import ReadOptions


@checks_keywords
def from_summary(
    source: Any,
    *,
    engine: str | None = None,
    memory_limit: str | int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Binary | Multiclass:
    """Opens any number of saved results of `summary` as one evaluation.

    Counts, rates and losses are those of the rows. Ranking metrics come from the grid, each with
    `<metric>_error`, the most by which it can be off.

    Args:
        source: As in `binary`. It is read at once, to see that all were made alike.
        engine: As in `binary`.
        memory_limit: As in `binary`.
        storage_options: As in `binary`.

    >>> saved = ev.summary(by="sex").collect()
    >>> pcf.from_summary(saved).metrics("roc_auc").collect().columns
    ['n', 'n_missing', 'roc_auc', 'roc_auc_error']
    """
    reading = ReadOptions(storage_options=storage_options)
    opened = open_source(source, reading)
    reading.require_obeyed(opened)
    saved: Any = open_summary(opened, choose_engine(engine, opened, memory_limit))
    return (Multiclass if saved.task.has_classes else Binary)(saved, Options(reading))
