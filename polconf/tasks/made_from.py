"""What each row of a saved summary says of its origin."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from polconf.errors import DataError, listing, method
from polconf.ir.steps import Table
from polconf.tasks.binary import BinaryTask
from polconf.tasks.segments import Bins, Key
from polconf.tasks.task import Task
from polconf.tasks.windows import Window

FORMAT = 1
MADE_FROM = "made_from"
_SHARED = ("missing_pred", "weight", "count")
# The settings that are saved, for each kind of task.
_SETTINGS = {
    "binary": (
        *("truth", "pred", "score", "threshold", "positive", "higher_is", "score_is"),
        *("favourable", *_SHARED),
    ),
    "multiclass": ("truth", "pred", "scores", "labels", "score_is", *_SHARED),
}


@dataclass(frozen=True)
class MadeFrom:
    """What each row of a summary says of its origin, as JSON."""

    text: str
    kind: str
    settings: Mapping[str, Any]
    """Those of the task."""
    by: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, task: Task, by: Sequence[Key]) -> MadeFrom:
        kind = "multiclass" if task.has_classes else "binary"
        settings = {name: task.settings[name] for name in _SETTINGS[kind]}
        # With the defaults filled in, so that spelling one out changes nothing.
        settings["missing_pred"] = "wrong" if task.unanswered_is_wrong else None
        if isinstance(task, BinaryTask):
            settings["positive"] = task.two_labels.positive
            settings["threshold"] = settings["threshold"] if task.cut_by_row else task.threshold
        else:
            settings["labels"] = task.labels
            if isinstance(settings["scores"], Mapping):
                # In the order of the labels, because JSON's keys can only be text.
                settings["scores"] = [
                    task.reads[f"raw_score_{i}"] for i in range(len(task.labels or ()))
                ]
        fields = {"format": FORMAT, "task": kind, **settings, "by": [*map(_described, by)]}
        said = {name: value for name, value in fields.items() if value is not None}
        return cls.read([json.dumps(said, separators=(",", ":"), default=str)])

    @classmethod
    def read(cls, texts: Sequence[str | None]) -> MadeFrom:
        """From the distinct values of the column, which must be one."""
        if not texts:
            raise DataError("The summary has no rows, so nothing says what it was made from.")
        first, *others = found = [*map(_parsed, texts)]
        names = _SETTINGS[first["task"]]
        for name in ("task", "by", *names):
            if differing := [one.get(name) for one in others if one.get(name) != first.get(name)]:
                raise DataError(
                    f"These summaries cannot be merged: their {name} is "
                    f"{listing([first.get(name)])} in one and {listing(differing[:1])} in another. "
                    "Open only those that were made alike."
                )
        if len(found) > 1:
            raise DataError(f"The summaries spell {MADE_FROM} differently. Leave it as written.")
        settings = {name: first.get(name) for name in names}
        if isinstance(settings.get("scores"), list):
            settings["scores"] = dict(zip(first["labels"], first["scores"], strict=True))
        return cls(str(texts[0]), first["task"], settings, first["by"])


def _described(key: Key) -> dict[str, object]:
    if isinstance(key, Window):
        return {"column": key.column, "every": key.every, "time_zone": key.time_zone}
    return {"column": key.column} | (
        {"edges": [*map(float, key.edges)]} if isinstance(key, Bins) else {}
    )


def _parsed(text: str | None) -> dict[str, Any]:
    if text is None:
        raise DataError(
            f"Some rows of the summary have no {MADE_FROM}, which is how its SQL marks invalid "
            f"data. Run {method('audit')} on the rows that it was made from."
        )
    try:
        fields = json.loads(text)
        version = fields["format"]
        if (
            version == FORMAT
            and fields["task"] in _SETTINGS
            and all(k["column"] for k in fields["by"])
        ):
            return dict(fields)
    except (ValueError, TypeError, KeyError):
        version = FORMAT
    if version != FORMAT:
        raise DataError(
            f"The summary has format {version!r}, and this polconf reads {FORMAT}. Upgrade polconf."
        )
    raise DataError(
        f"{MADE_FROM} holds {listing([text])}, which {method('summary')} did not write."
    )


def is_saved_summary(source: Table) -> bool:
    return {MADE_FROM, "n"} <= {name.lower() for name in source.columns or ()}
