"""A saved summary, read as a binary task whose rows are the cells of the grid."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from polconf.errors import DataError, UsageError, listing, method
from polconf.ir.plan import Fault, Output, double
from polconf.ir.steps import Aggregate, CardinalityLimit, Join, Step, Sweep, Table, derive
from polconf.ir.terms import Term, call, coalesce, col, count, largest, smallest, total, when
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection
from polconf.tasks.binary import BinaryTask
from polconf.tasks.segments import Bins, Key, Segments
from polconf.tasks.summary import Measure, Needs
from polconf.tasks.task import MASS
from polconf.tasks.windows import Window

FORMAT = 1
MADE_FROM = "made_from"
SUMMED_LOSSES = ("log_loss", "brier")
_SETTINGS = (
    *("truth", "pred", "score", "threshold", "positive", "higher_is", "score_is"),
    *("favourable", "missing_pred", "weight", "count"),
)
_SUMS = ("probability_sum", *(f"{name}_sum" for name in SUMMED_LOSSES))
_NO_SEGMENTS = ("cell", "n", "weight", "squared_weight", "min_score", "max_score", *_SUMS)
# The windows that are made of whole windows of each length.
_COARSER = {
    "1h": ("1h", "1d", "1w", "1mo", "1q", "1y"),
    "1d": ("1d", "1w", "1mo", "1q", "1y"),
    "1mo": ("1mo", "1q", "1y"),
    "1q": ("1q", "1y"),
}


@dataclass(frozen=True)
class MadeFrom:
    """What each row of a summary says of its origin, as JSON."""

    text: str
    settings: Mapping[str, Any]
    """Those of the task."""
    by: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, task: BinaryTask, by: Sequence[Key]) -> MadeFrom:
        # With the defaults filled in, so that spelling one out changes nothing.
        settings = {name: task.settings[name] for name in _SETTINGS}
        settings["positive"] = task.two_labels.positive
        if not task.cut_by_row:
            settings["threshold"] = task.threshold
        settings["missing_pred"] = "wrong" if task.unanswered_is_wrong else None
        fields = {"format": FORMAT, **settings, "by": [*map(_described, by)]}
        said = {name: value for name, value in fields.items() if value is not None}
        return cls.read([json.dumps(said, separators=(",", ":"), default=str)])

    @classmethod
    def read(cls, texts: Sequence[str | None]) -> MadeFrom:
        """From the distinct values of the column, which must be one."""
        if not texts:
            raise DataError("The summary has no rows, so nothing says what it was made from.")
        first, *others = found = [*map(_parsed, texts)]
        for name in ("by", *_SETTINGS):
            if differing := [one.get(name) for one in others if one.get(name) != first.get(name)]:
                raise DataError(
                    f"These summaries cannot be merged: their {name} is "
                    f"{listing([first.get(name)])} in one and {listing(differing[:1])} in another. "
                    "Open only those that were made alike."
                )
        if len(found) > 1:
            raise DataError(f"The summaries spell {MADE_FROM} differently. Leave it as written.")
        settings = {name: first.get(name) for name in _SETTINGS}
        return cls(str(texts[0]), settings, first["by"])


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
        version, _ = fields["format"], [key["column"] for key in fields["by"]]
    except (ValueError, TypeError, KeyError):
        raise DataError(
            f"{MADE_FROM} holds {listing([text])}, which {method('summary')} did not write."
        ) from None
    if version != FORMAT:
        raise DataError(
            f"The summary has format {version!r}, and this polconf reads {FORMAT}. Upgrade polconf."
        )
    return dict(fields)


def is_saved_summary(source: Table) -> bool:
    return {MADE_FROM, "n"} <= {name.lower() for name in source.columns or ()}


class SavedSummary(BinaryTask):
    """The scores of a cell count as tied, at the one that is least positive."""

    def __init__(
        self, source: Table, made: MadeFrom, changes: Mapping[str, Any], *, losses: bool = True
    ) -> None:
        """Without `losses` their sums are not read."""
        said = {**made.settings, **changes}
        stored = {"truth": "truth", "pred": "pred", "score": "min_score", "weight": "weight"}
        own: dict[str, Any] = said | {
            role: column for role, column in stored.items() if said[role] is not None
        }
        own["score_is"] = "probability" if said["score_is"] == "confidence" else said["score_is"]
        if isinstance(said["positive"], str) and source.dtype(source.resolve("truth")) == pl.Date:
            own["positive"] = date.fromisoformat(said["positive"])
        by_row = isinstance(said["threshold"], str)
        own |= {"count": "n", "threshold": None if by_row else said["threshold"]}
        super().__init__(source, **own)
        if by_row:
            self.cut_by_row, self.threshold = True, None
        self.made, self.settings, self.is_binned = made, said, self.has_scores
        self._scans: dict[object, Step] = {}
        more = {MADE_FROM: MADE_FROM}
        if self.has_scores:
            more |= {"cell": "cell", "max_score": "max_score"}
            self.definitions["mixed"] = when(col("lowest") < col("highest"), 1.0, 0.0)
            self.definitions["outside_unit"] = coalesce(
                (col("lowest") < 0.0) | (col("highest") > 1.0), False
            )
        if self.threshold is not None or by_row:
            # Decided at the precision of the rows' own scores.
            more["flagged"], self.definitions["flagged"] = "pred", col("raw_flagged")
        if said["count"] is not None and not self.weighted:
            more["weight"] = "weight"
            self.definitions["has_weight"] &= col("raw_weight").not_null()
        sums = list(_SUMS) if losses and self.has_scores and self.has_probabilities else []
        for name in [*sums, "squared_weight"] if self.weighted else sums:
            more[name], self.definitions[name] = name, col(f"raw_{name}")
        self._lighter = SavedSummary(source, made, changes, losses=False) if sums else self
        self._more = {f"raw_{name}": source.resolve(column) for name, column in more.items()}
        message = "The summaries now hold rows that were made otherwise. Open them again."
        self.forbid("summary", when(col("foreign_rows") > 0, col("foreign_rows")), message)

    def of(self, source: Table, **changes: Any) -> Any:
        """Of rows, it is the task that the summary was made from."""
        if not is_saved_summary(source):
            return BinaryTask(source, **self.settings | changes)
        summed_by = changes.keys() - {"missing_pred", "favourable"}
        if any(self.settings.get(name) != changes[name] for name in summed_by):
            raise UsageError("A summary holds one model, as it was described. Use the rows.")
        return SavedSummary(source, self.made, self.settings | changes)

    def scan(self, columns: Mapping[str, str], limits: Sequence[CardinalityLimit]) -> Step:
        """The summaries added up. One step serves all parts of a plan, so they are read once."""
        key = (*columns.items(), *limits)
        if key not in self._scans:
            self._scans[key] = self._added_up(super().scan({**columns, **self._more}, limits))
        return self._scans[key]

    def _added_up(self, stored: Step) -> Step:
        summed = ("raw_weight", "raw_squared_weight", *(f"raw_{name}" for name in _SUMS))
        merged = {name: total(col(name).cast("double")) for name in summed if name in stored.names}
        merged["raw_count"] = total(col("raw_count")).cast("int")
        origin = col(f"raw_{MADE_FROM}")
        merged["foreign_rows"] = count(coalesce(origin.ne(self.made.text), True))
        if self.has_scores:
            merged["raw_score"] = smallest(col("raw_score").cast("double"))
            merged["raw_max_score"] = largest(col("raw_max_score").cast("double"))
        after = {}
        if "raw_weight" in merged:
            stored = derive(stored, {"weighed": col("raw_weight").not_null()})
            mean = col("raw_weight") / col("raw_count").cast("double")
            after["raw_weight"] = when(col("weighed"), mean)
        keys = [name for name in stored.names if name not in {*merged, origin.value}]
        if self.has_scores:
            # One threshold cuts a cell in two, which keeps the order.
            cell = ["raw_cell"] if self.threshold is None else ["raw_cell", "raw_flagged"]
            after["lowest"] = smallest(col("raw_score")).over(cell)
            after["highest"] = largest(col("raw_max_score")).over(cell)
        cells = derive(Aggregate(stored, keys, merged, "summed_cells", held=True), after, "grid")
        if not self.has_scores:
            return cells
        return derive(cells, {"raw_score": col("lowest" if self.sign > 0 else "highest")}, "tied")

    def rows(
        self,
        segments: Segments,
        columns: Mapping[str, Term] | None = None,
        reads: Mapping[str, str] | None = None,
    ) -> Step:
        for column in (*segments.reads.values(), *(reads or {}).values()):
            if column.lower() in _NO_SEGMENTS:
                raise UsageError(f"{column!r} is one of the summary's sums, and no column of rows.")
        for key in segments.by:
            for stored in self.made.by:
                if isinstance(key, Window) and stored["column"] == key.column and "every" in stored:
                    _require_coarser(key, stored["every"], stored["time_zone"])
        return super().rows(segments, columns, reads)

    def row_measure(self, measure: Measure) -> Term:
        if self.weighted and measure == "squares":
            return col("squared_weight")
        return super().row_measure(measure)

    @property
    def row_probability(self) -> Term:
        return col("probability_sum") / MASS

    def row_loss(self, asked: Request) -> Term:
        if asked.metric.name in SUMMED_LOSSES:
            return col(f"{asked.metric.name}_sum") / MASS
        return super().row_loss(asked)

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        if self._lighter is not self and not needs.metrics.of("loss"):
            return self._lighter._reduce(segments, needs)
        step, faults = super()._reduce(segments, needs)
        if not (ranking := needs.metrics.of("ranking")):
            return step, faults
        per_class = needs.averaging.per_class
        rows, keys = self.ranked_rows(
            self.rows(segments), segments, per_class=per_class, carry=["mixed"]
        )
        bounds = {grid_error(asked).value: _error_bound(asked) for asked in ranking}
        step = Join(step, Aggregate(Sweep(rows, keys, ["mixed"]), keys, bounds, "errors"), keys)
        known = {grid_error(r).value: when(col(r.slot).not_null(), grid_error(r)) for r in ranking}
        return derive(step, known, "known_errors"), faults

    def metric_outputs(self, metrics: MetricSelection) -> list[Output]:
        outputs = []
        for asked, output in zip(metrics.asked, super().metric_outputs(metrics), strict=True):
            outputs.append(output)
            if asked.metric.kind == "ranking":
                outputs.append(double(f"{asked.column}_error", grid_error(asked)))
        return outputs


def grid_error(asked: Request) -> Term:
    """Beside a ranking metric of a saved summary: how far the exact value can lie from it."""
    return col(f"{asked.slot}_grid_error")


def _error_bound(asked: Request) -> Term:
    """Over a `Sweep`: the most that any order of the scores within the cells changes a metric."""
    tp, fp, fn, tn = map(col, COUNTS)
    pos, neg, mixed = col("pos"), col("neg"), col("mixed") > 0.0
    of_positives, of_negatives = pos / (tp + fn), neg / (fp + tn)
    match asked.metric.name:
        case "roc_auc":
            return total(of_positives * of_negatives, mixed) / 2.0
        case "gini":
            return total(of_positives * of_negatives, mixed)
        case "ks":
            # Within a cell, the gap is widest if all of one class come first.
            gap = tp / (tp + fn) - fp / (fp + tn)
            widest = call("greatest", gap + of_negatives, of_positives - gap)
            return largest(when(mixed, widest, call("abs", gap))) - largest(call("abs", gap))
        case "partial_auc":
            most = asked.argument or 1.0
            reached = (fp - neg) / (fp + tn) < most
            return total(of_positives * of_negatives, mixed & reached) / (4 * most - 2 * most**2)
    assert asked.metric.name == "average_precision"
    best, worst = tp / (tp + fp - neg), (tp - pos) / (tp - pos + fp)
    return total(of_positives * (best - coalesce(worst, 1.0)), mixed & (pos > 0.0))


def _require_coarser(asked: Window, every: str, time_zone: str) -> None:
    # Days and longer are saved as dates, which need no zone.
    zones = (time_zone,) if every == "1h" else (time_zone, "UTC")
    if asked.every not in _COARSER.get(every, (every,)) or asked.time_zone not in zones:
        raise UsageError(
            f"The summary is by windows of {every} in {time_zone}, which do not add up to windows "
            f"of {asked.every} in {asked.time_zone}. Ask for windows that are made of its own."
        )
