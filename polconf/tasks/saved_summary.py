"""A saved summary, read as an ordinary task whose rows are its cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from polconf.errors import UsageError
from polconf.ir.plan import Fault, Output, double
from polconf.ir.steps import Aggregate, CardinalityLimit, Join, Step, Sweep, Table, derive
from polconf.ir.terms import Term, call, coalesce, col, count, largest, smallest, total, when
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.metrics.selection import MetricSelection
from polconf.tasks.binary import BinaryTask
from polconf.tasks.made_from import MADE_FROM, MadeFrom, is_saved_summary
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Measure, Needs
from polconf.tasks.task import MASS, Task
from polconf.tasks.windows import Window

SUMMED_LOSSES = ("log_loss", "brier")
_SUMS = ("probability_sum", *(f"{name}_sum" for name in SUMMED_LOSSES))
_NO_SEGMENTS = ("cell", "n", "weight", "squared_weight", "min_score", "max_score", *_SUMS)
# The windows that are made of whole windows of each length.
_COARSER = {
    "1h": ("1h", "1d", "1w", "1mo", "1q", "1y"),
    "1d": ("1d", "1w", "1mo", "1q", "1y"),
    "1mo": ("1mo", "1q", "1y"),
    "1q": ("1q", "1y"),
}


class SavedSummary(Task):
    """A cell counts as `n` rows, each of the cell's mean weight."""

    def _open(self, made: MadeFrom, said: dict[str, Any], columns: Mapping[str, str]) -> None:
        """After the task has read its usual columns. `columns` are more, by their raw names."""
        self.made, self.settings = made, said
        self._scans: dict[object, Step] = {}
        more = {MADE_FROM: MADE_FROM, **columns}
        if self.weighted:
            more["squared_weight"] = "squared_weight"
            self.definitions["squared_weight"] = col("raw_squared_weight")
        elif said["count"] is not None:
            more["weight"] = "weight"
            self.definitions["has_weight"] &= col("raw_weight").not_null()
        self._more = {f"raw_{name}": self.source.resolve(column) for name, column in more.items()}
        message = "The summaries now hold rows that were made otherwise. Open them again."
        self.forbid("summary", when(col("foreign_rows") > 0, col("foreign_rows")), message)

    def of(self, source: Table, **changes: Any) -> Any:
        """Of rows, it is the task that the summary was made from."""
        if not is_saved_summary(source):
            kind = MulticlassTask if self.has_classes else BinaryTask
            return kind(source, **self.settings | changes)
        summed_by = changes.keys() - {"missing_pred", "favourable"}
        if any(self.settings.get(name) != changes[name] for name in summed_by):
            raise UsageError("A summary holds one model, as it was described. Use the rows.")
        return saved_task(source, self.made, self.settings | changes)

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
        return derive(Aggregate(stored, keys, merged, "summed_cells", held=True), after, "means")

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


def saved_task(source: Table, made: MadeFrom, said: dict[str, Any]) -> SavedSummary:
    return (_SavedBinary if made.kind == "binary" else _SavedMulticlass)(source, made, said)


def _own_columns(said: Mapping[str, Any], **stored: str) -> dict[str, Any]:
    """The settings, with the summary's columns in place of those of the rows."""
    stored |= {"truth": "truth", "pred": "pred", "weight": "weight"}
    named = {role: column for role, column in stored.items() if said[role] is not None}
    return {**said, **named, "count": "n"}


def _as_label(source: Table, label: object) -> object:
    """JSON has no dates."""
    is_date = isinstance(label, str) and source.dtype(source.resolve("truth")) == pl.Date
    return date.fromisoformat(str(label)) if is_date else label


class _SavedMulticlass(SavedSummary, MulticlassTask):
    """It has the predictions, and no scores."""

    def __init__(self, source: Table, made: MadeFrom, said: dict[str, Any]) -> None:
        own: dict[str, Any] = _own_columns(said) | {
            "pred": "pred",
            "scores": None,
            "score_is": None,
        }
        own["labels"] = said["labels"] and [_as_label(source, label) for label in said["labels"]]
        MulticlassTask.__init__(self, source, **own)
        self._open(made, said, {})


class _SavedBinary(SavedSummary, BinaryTask):
    """The scores of a cell count as tied, at the one that is least positive."""

    def __init__(
        self, source: Table, made: MadeFrom, said: dict[str, Any], *, losses: bool = True
    ) -> None:
        """Without `losses` their sums are not read."""
        own, by_row = _own_columns(said, score="min_score"), isinstance(said["threshold"], str)
        own["score_is"] = "probability" if said["score_is"] == "confidence" else said["score_is"]
        own["positive"] = _as_label(source, said["positive"])
        own["threshold"] = None if by_row else said["threshold"]
        BinaryTask.__init__(self, source, **own)
        if by_row:
            self.cut_by_row, self.threshold = True, None
        self.is_binned = self.has_scores
        more: dict[str, str] = {}
        if self.has_scores:
            more |= {"cell": "cell", "max_score": "max_score"}
            self.definitions["mixed"] = when(col("lowest") < col("highest"), 1.0, 0.0)
            self.definitions["outside_unit"] = coalesce(
                (col("lowest") < 0.0) | (col("highest") > 1.0), False
            )
        if self.threshold is not None or by_row:
            # Decided at the precision of the rows' own scores.
            more["flagged"], self.definitions["flagged"] = "pred", col("raw_flagged")
        sums = _SUMS if losses and self.has_scores and self.has_probabilities else ()
        for name in sums:
            more[name], self.definitions[name] = name, col(f"raw_{name}")
        self._open(made, said, more)
        self._lighter = _SavedBinary(source, made, said, losses=False) if sums else None

    def _added_up(self, stored: Step) -> Step:
        cells = super()._added_up(stored)
        if not self.has_scores:
            return cells
        # One threshold cuts a cell in two, which keeps the order.
        cell = ["raw_cell"] if self.threshold is None else ["raw_cell", "raw_flagged"]
        lowest, highest = smallest(col("raw_score")), largest(col("raw_max_score"))
        ends = derive(cells, {"lowest": lowest.over(cell), "highest": highest.over(cell)}, "grid")
        return derive(ends, {"raw_score": col("lowest" if self.sign > 0 else "highest")}, "tied")

    @property
    def row_probability(self) -> Term:
        return col("probability_sum") / MASS

    def row_loss(self, asked: Request) -> Term:
        if asked.metric.name in SUMMED_LOSSES:
            return col(f"{asked.metric.name}_sum") / MASS
        return super().row_loss(asked)

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        if self._lighter is not None and not needs.metrics.of("loss"):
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
        case "recall_at_fpr" | "recall_at_precision":
            # No order does worse than the tie, and none better than a cell's positives first.
            counts = {"positives": tp + fn, "negatives": fp + tn}
            ahead = counts | {"fp": when(mixed, fp - neg, fp)}
            return asked.term.substitute(ahead) - asked.term.substitute(counts)
        case "precision_at_k":
            # Only the cell at the cut matters: its places go to all of one class first.
            k = asked.argument or 1.0
            places = k - (tp + fp - pos - neg)
            shared = places * pos / (pos + neg)
            more = when(places < pos, places, pos) - shared
            fewer = shared - call("greatest", places - neg, 0.0)
            is_cut = mixed & (places > 0.0) & (places < pos + neg)
            return largest(when(is_cut, call("greatest", more, fewer), 0.0)) / k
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
