"""The methods that watch over a table: audit, gates and drift."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from polconf.engines import choose_engine
from polconf.engines.in_database import DatabaseEngine
from polconf.errors import UsageError
from polconf.plans.segments import By
from polconf.plans.windows import Window
from polconf.sources import open_source

if TYPE_CHECKING:
    from polconf.engines.base import Engine
    from polconf.metrics.averages import Average
    from polconf.plans.choice import Names
    from polconf.quality.gates.gate import Rules
    from polconf.quality.gates.verdict import Verdict
    from polconf.queries.query import Query


def window(
    column: str, every: str, time_zone: str = "UTC", *, stored_in_utc: bool = False
) -> Window:
    """Segments for `by=` from dates or times: "1h", "1d", "1w", "1mo", "1q" or "1y".

    Windows follow the calendar of `time_zone`, and weeks start on Monday. Times that have no zone
    are cut as they stand, or with `stored_in_utc` are first moved from UTC to `time_zone`.
    """
    return Window(column, every, time_zone, stored_in_utc)


class Monitoring:
    task: Any
    engine: Engine

    def audit(self, id: str | Iterable[str] | None = None, by: By = None) -> Query:
        """A row for each segment and kind of bad data in it. No value in the table stops it.

        `id` names the column, or the columns, that should tell the rows apart.
        """
        from polconf.quality.audit import Audit, audit_plan

        return Audit(audit_plan(self.task, by, id), self.engine)

    def check(
        self,
        rules: Rules,
        *,
        by: By = None,
        min_n: int | None = None,
        baseline: Any = None,
        id: str | Iterable[str] | None = None,
        per_class: bool | None = None,
        average: Average | None = None,
        ci: float | None = None,
        seed: int | None = None,
        reference: object = None,
        against: str | None = None,
    ) -> Verdict:
        """Runs at once, and is true only if every rule holds in every segment.

        Args:
            rules: Such as `"recall >= 0.8"`, or the path of a `.toml` rule file, or a list of them.
                A keyword that is given wins over the file's.
            min_n: A value with fewer rows in its denominator is insufficient. Defaults to 30.
            baseline: For rules on drift and change, as in `drift`.
            id: For rules on `duplicate_id`, as in `audit`.
            per_class: Holds each class of a multiclass task to the rules on metrics.
            average: As in `metrics`.
            ci: The level for rules on `_low` and `_high`. Defaults to 0.95.
            seed: For intervals that are bootstrapped.
            reference: As in `disparity`, for rules on `_difference` and `_ratio`.
            against: Likewise, but it defaults to "best".
        """
        from polconf.quality.gates.gate import read_gate
        from polconf.quality.gates.run import GateRun

        settings: dict[str, object] = {
            "by": by,
            "min_n": min_n,
            "id": id,
            "per_class": per_class,
            "ci": ci,
        }
        settings |= {"average": average, "seed": seed, "reference": reference, "against": against}
        before = None if baseline is None else self._baseline(baseline)
        return GateRun(self, read_gate(rules, settings), before).verdict()

    def drift(
        self,
        baseline: Any,
        names: Names = None,
        *,
        by: By = None,
        bins: int = 10,
        average: Average | None = None,
    ) -> Query:
        """A row for each segment: how far scores and predicted classes lie from the baseline's.

        `baseline` is an evaluation, or a source with the same columns. Each window of time is
        compared with all of it. Where both have labels, the metrics in `names` are compared too.
        """
        from polconf.quality.drift import Drift

        options = {} if average is None else {"average": average}
        return Drift(self, self._baseline(baseline), names, by, bins, options)

    def _baseline(self, baseline: Any) -> Any:
        if isinstance(baseline, Monitoring):
            if type(baseline) is not type(self):
                raise UsageError(
                    f"The baseline is {type(baseline).__name__}, and this is "
                    f"{type(self).__name__}. Describe both alike, or pass the baseline's source."
                )
            return baseline
        source, truth = open_source(baseline), self.task.settings["truth"]
        task = self.task.of(
            source, truth=truth if truth is not None and source.has(truth) else None
        )
        local = source.database is None and not isinstance(self.engine, DatabaseEngine)
        engine = self.engine if local else choose_engine(None, source, None)
        return type(self)(task, engine)  # type: ignore[call-arg]
