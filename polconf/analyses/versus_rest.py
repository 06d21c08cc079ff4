"""The predictions of each class against the rest, or of the top class, as binary ones."""

from __future__ import annotations

from dataclasses import dataclass

from polconf.analyses import Predictions
from polconf.errors import Limit, UsageError, option
from polconf.metrics.record import Roles
from polconf.metrics.registry import request
from polconf.queries.query import Query
from polconf.tasks.binary import BinaryTask
from polconf.tasks.class_scores import ScoredClasses
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import SEGMENTS, By, Segments
from polconf.tasks.versus_rest import ClassSegments, VersusRest


@dataclass(frozen=True)
class _EachClass(Predictions[BinaryTask]):
    whole: Predictions[ScoredClasses]

    def segments(self, by: By, *, totals: bool = False, limit: Limit = SEGMENTS) -> Segments:
        return ClassSegments(self.whole.segments(by, totals=totals, limit=limit), self.whole.task)

    def sizes(self, roles: Roles, by: By = None) -> Query:
        return self.whole.sizes(roles, by)


def _require_scores(task: ScoredClasses, what: str) -> None:
    if not task.has_scores:
        raise UsageError(f"{what} needs a score for each class. Give {option('scores')}.")


def each_class(data: Predictions[ScoredClasses], what: str) -> Predictions[BinaryTask]:
    """Its segments end in `label`. `what` names the analysis in an error."""
    _require_scores(data.task, what)
    checks = data.task.score_checks(request("roc_auc"))
    return _EachClass(VersusRest(data.task, checks, "raw"), data.engine, data)


def top_class(data: Predictions[MulticlassTask], what: str) -> Predictions[BinaryTask]:
    """The highest probability, as a forecast that its class is the true one."""
    task = data.task
    _require_scores(task, what)
    if task.score_is == "raw":
        raise UsageError(
            f"{what} needs probabilities, which scores with {option('score_is', 'raw')} are not."
        )
    checks = task.score_checks(request("ece"))
    return Predictions(VersusRest(task, checks, "probability"), data.engine)
