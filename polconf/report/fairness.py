"""The section on fairness: how often each segment gets each outcome, and the widest gaps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.fairness import CRITERIA
from polconf.analyses.fairness import chart as charts
from polconf.analyses.fairness.disparity import disparity
from polconf.analyses.fairness.extremes import fairness
from polconf.analyses.fairness.groups import Groups
from polconf.charts import dots, text
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.errors import option
from polconf.metrics.record import Direction
from polconf.queries.query import Query
from polconf.report import meanings, provenance
from polconf.report.blocks import Block, Cell, Column, Finding, Grid, Line, Section, Table, Tone
from polconf.report.context import Values, identity
from polconf.report.evidence import FEWEST_ROWS, Evidence, Segment
from polconf.report.segments import alone
from polconf.tasks.summary import Averaging

RATES = ("selection_rate", "recall", "fpr", "precision")
FEWEST_COMPARED = 30
_MOST_DRAWN = 15
_UNDER_FOUR_FIFTHS = pl.col("ratio") < charts.FOUR_FIFTHS - 1e-12
_IN_LEAD = (charts.AGAINST_REFERENCE, dots.INTERVALS)


def section(evidence: Evidence) -> Section | None:
    context = evidence.context
    if evidence.result.times or len(evidence.segments) < 2 or not context.has_predictions:
        return None
    with context.optional("Fairness"):
        return _Fairness(evidence).section()
    return None


class _Fairness:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.context = evidence, evidence.context
        self.min_n = max(self.context.hide_below, FEWEST_COMPARED)
        self.segments = {identity(one.values): one for one in evidence.every}
        self.findings: list[Finding] = []

    def _groups(self, data: Predictions[Any]) -> Groups:
        return Groups.of(data.task.source, self.context.by, None, self.min_n)

    def _call(self, method: str, *names: object, **more: object) -> str:
        shared = {"by": self.context.by, "min_n": self.min_n, "ci": self.context.confidence.level}
        return provenance.call(method, *names, **shared, **more)

    def section(self) -> Section:
        context = self.context
        gaps = context.run(
            self._call("fairness"),
            lambda data: fairness(data, self._groups(data), context.confidence),
        )
        blocks: list[Block] = []
        figures: list[Figure] = []
        if context.binary is None:
            blocks, names = [_criteria_by_class(self.evidence, gaps)], [context.task.headline]
        else:
            with context.optional("The ratios of outcomes"):
                blocks.append(self._outcomes(figures))
            blocks.append(self._criteria(gaps.row(0, named=True)))
            names = list(RATES[1:])
        if context.task.has_truth:
            call = self._call("disparity", names)
            found = context.run(call, lambda data: self._disparity(data, names, None))
            for (name,), part in found.partition_by("metric", as_dict=True).items():
                figures += self._chart(part, f"Ratio of {name} to the largest segment")
        lead = (
            f"Segments of {self.min_n:,} rows or more against each other. A difference of 0 and a "
            "ratio of 1 are parity. A gap shows that outcomes differ, not why. The charts give "
            f"each segment's ratio to the reference, with its {context.level} interval."
        )
        return Section("Fairness", lead, [*blocks, Grid(figures)], self.findings)

    def _disparity(self, data: Predictions[Any], names: Sequence[str], reference: object) -> Query:
        groups, confidence = self._groups(data), self.context.confidence
        return disparity(data, names, groups, Averaging(), confidence, reference)

    def _chart(self, ratios: pl.DataFrame, title: str) -> list[Figure]:
        result = self.context.exact(ratios)
        frame = result.frame.drop_nulls("ratio")
        if frame.height < 2 or not frame["is_reference"].any():
            return []
        figure = alone(charts.disparity(replace(result, frame=frame), _MOST_DRAWN), title, 200)
        return [replace(figure, notes=[note for note in figure.notes if note not in _IN_LEAD])]

    # Outcomes.

    def _outcomes(self, figures: list[Figure]) -> Table:
        """Of the good outcome or, since polconf does not guess which that is, of both."""
        context, good = self.context, self.context.task.favourable
        rows: list[Line] = []
        notes = [
            f"The reference has the highest rate of the segments in which at least {FEWEST_ROWS} "
            "rows get the outcome. A low rate that may be chance gives way to one that is not."
        ]
        sentences, tones = [], []
        for side in [good] if good else ["positive", "negative"]:
            words = meanings.outcome(context, side)
            if (compared := self._against_highest(side)) is None:
                notes.append(f"Too few rows are {words} to compare that outcome.")
                continue
            figures += self._chart(compared, f"Ratio of the share {words}")
            line, sentence, tone = self._outcome(Result.of(compared, len(context.by)), words)
            rows.append(line)
            sentences.append(sentence)
            tones.append(tone)
        if good is None:
            ask = f"Give {option('favourable')} to say which of them is the good one."
            notes.append(f"Both outcomes are shown, and neither is judged. {ask}")
            if sentences:
                verb = "differ" if any(tones) else "do not differ"
                headline = f"Outcomes {verb} by {context.segment_title} beyond chance."
                self.findings.append(Finding("", headline, " ".join([*sentences, ask])))
        elif rows:
            verdict = {"bad": "is broken", "doubt": "is broken, but that may be chance"}
            headline = f"The four-fifths rule {verdict.get(tones[0], 'is met')}."
            if small := sum(
                one.rows_behind("selection_rate") < self.min_n for one in self.evidence.every
            ):
                sentences.append(f"Too few rows to compare: {text.counted(small, 'segment')}.")
            self.findings.append(Finding(tones[0], headline, " ".join(sentences)))
        columns = [Column(name, "name") for name in ("Outcome", "Lowest rate", "Reference")]
        return Table("Outcomes", [*columns, Column("Ratio")], rows, notes)

    def _against_highest(self, side: str) -> pl.DataFrame | None:
        def share(segment: Segment) -> float:
            rate = segment.row["selection_rate"] or 0.0
            return rate if side == "positive" else 1 - rate

        steady = [
            one
            for one in self.evidence.segments
            if (rows := one.rows_behind("selection_rate")) >= self.min_n
            and share(one) * rows >= FEWEST_ROWS - 1e-9
        ]
        if not steady:
            return None
        reference, names = max(steady, key=share).values, ["favourable_rate"]

        def make(data: Predictions[Any]) -> Query:
            task = data.task.of(data.task.source, favourable=side)
            return self._disparity(replace(data, task=task), names, reference)

        if self.context.task.favourable is None:
            found = make(self.context.data).collect().with_columns(metric=pl.lit("outcome"))
        else:
            found = self.context.run(self._call("disparity", names, reference=reference), make)
        # A higher rate than the reference's rests on too few rows.
        found = found.filter(pl.col("ratio") <= 1)
        return found if found.height > 1 else None

    def _outcome(self, result: Result, words: str) -> tuple[Line, str, Tone]:
        context, frame = self.context, result.frame
        others = frame.filter(~pl.col("is_reference"))
        # Chance is judged among all the segments, since the lowest is picked from them.
        real = others.filter(pl.col("p_adjusted") <= 1 - context.confidence.level)
        if context.task.favourable is not None and others.filter(_UNDER_FOUR_FIFTHS).height:
            real = real.filter(_UNDER_FOUR_FIFTHS)
        is_real = bool(real.height)
        tied = (real if is_real else others).filter(pl.col("ratio") == pl.col("ratio").min())
        lowest = tied.sort("ratio_high", maintain_order=True).row(0, named=True)
        highest = frame.row(by_predicate=pl.col("is_reference"), named=True)
        low, high = (tuple(row[key] for key in result.keys) for row in (lowest, highest))
        ratio = context.cell(lowest, "ratio", min(lowest["n"], highest["n"]), low, high)
        low_rate = context.cell(lowest, "value", lowest["n"], low).text
        high_rate = context.cell(highest, "value", highest["n"], high).text
        tone: Tone = "doubt" if is_real else ""
        if context.task.favourable is not None:
            tone = "good"
            if tied.filter(_UNDER_FOUR_FIFTHS).height:
                tone = "bad" if is_real and lowest["ratio_high"] < charts.FOUR_FIFTHS else "doubt"
                ratio = replace(ratio, tone=tone, mark="under four-fifths")
        if lowest["ratio"] == 1:
            line: Line = [words, Cell("All equal", low_rate), "", ratio]
            return line, f"Every segment is {words} equally often.", tone
        many = f"{tied.height:,} segments" if tied.height > 1 else None
        sentence = (
            f"The share {words} is {low_rate} for {many or context.in_words(low)} and {high_rate} "
            f"for {context.in_words(high)}: a ratio of {ratio.text}, "
            f"{'beyond chance' if is_real else 'which may be chance'}."
        )
        name = f"{many} tied" if many else context.name(low)
        return (
            [words, Cell(name, low_rate), Cell(context.name(high), high_rate), ratio],
            sentence,
            tone,
        )

    # Criteria.

    def _criteria(self, row: Mapping[str, Any]) -> Table:
        lines: list[Line] = []
        for name, rates in CRITERIA.items():
            if not all(rate in self.evidence.result.frame for rate in rates):
                continue
            for measure in ("difference", "ratio"):
                title = Cell(f"{charts.CRITERION_TITLES[name]} {measure}", " and ".join(rates))
                left_out = Cell.number(row[f"{name}_left_out"])
                lines.append([title, *self._gap(row, name, measure), left_out])
        columns = [Column("Criterion", "name"), Column("Value")]
        columns += [
            Column("Highest", "name"),
            Column("Lowest", "name"),
            Column("Segments left out"),
        ]
        asked = self.context.task.select(
            [r for r in RATES if r in self.evidence.result.frame]
        ).asked
        notes = ["The two segments that set a gap are named only where it is beyond chance."]
        notes += [f"{a.column}: {meanings.explained(self.context, a).meaning}" for a in asked]
        return Table("The widest gaps", columns, lines, [*notes, *meanings.null_note(self.context)])

    def _gap(self, row: Mapping[str, Any], name: str, measure: str) -> list[Cell | str]:
        """The value, and the segments that set it."""
        column, rates = f"{name}_{measure}", CRITERIA[name]
        if row[column] is None:
            return [Cell.number(None), "", ""]
        # Of two rates, one may set the difference and the other the ratio.
        prefix = column if measure == "ratio" and len(rates) > 1 else name
        ends: list[Values] = [
            tuple(row[f"{prefix}_{end}_{key}"] for key in self.context.columns)
            for end in ("highest", "lowest")
        ]
        high, low = (self.segments[identity(values)] for values in ends)

        def miss(rate: str) -> float:
            top, bottom = high.row[rate], low.row[rate]
            if None in (top, bottom) or (measure == "ratio" and not top):
                return float("inf")
            return float(abs((bottom / top if measure == "ratio" else top - bottom) - row[column]))

        rate = min(rates, key=miss)
        rows = min(high.rows_behind(rate), low.rows_behind(rate))
        value = self.context.cell(row, column, rows, *ends)
        if row[column] == (1 if measure == "ratio" else 0):
            return [value, "All equal", ""]
        if not _is_real(row, name, measure):
            return [value, Cell("Within chance"), ""]
        # The interval of two rates may owe its end to the one that does not set the gap.
        if len(rates) > 1 and rate == "recall" and not _is_real(row, "equal_opportunity", measure):
            return [value, Cell("Within chance for recall", "a narrower gap in fpr is not"), ""]
        return [value, self._extreme(high, rate, "lower"), self._extreme(low, rate, "higher")]

    def _extreme(self, segment: Segment, rate: str, worse_if_better_is: Direction) -> Cell:
        cell = self.evidence.cell(segment, rate)
        tied = sum(
            one.row[rate] == segment.row[rate] and one.row["used"] >= self.min_n
            for one in self.evidence.segments
        )
        if tied > 1:
            return Cell(f"{tied:,} segments tied", f"{rate} {cell.text}")
        below = f"{rate} {cell.text}"
        if self.evidence.is_exact(segment):
            below += f" on {text.counted(segment.rows_behind(rate), 'row')}"
        # Other pairs may be what puts the gap beyond chance.
        judged = (one.metric.better for one in self.evidence.asked if one.column == rate)
        if worse_if_better_is in judged and not self.evidence.is_worse(segment.values, rate):
            below += "; does not count as worse"
        return Cell(self.context.name(segment.values), below, cell.tone, cell.mark)


def _is_real(row: Mapping[str, Any], criterion: str, measure: str) -> bool:
    """Whether the gap's interval leaves out parity."""
    end = row[f"{criterion}_{'ratio_high' if measure == 'ratio' else 'difference_low'}"]
    return end is not None and bool(end < 1 if measure == "ratio" else end > 0)


def _criteria_by_class(evidence: Evidence, gaps: pl.DataFrame) -> Table:
    columns = [f"{name}_difference" for name in CRITERIA]
    # Which segments set a gap is not shown, so it may be the one whose figures are rough.
    rough = [one for one in evidence.segments if not evidence.is_exact(one)]
    behind = min((one.row["used"] // max(gaps.height, 1) for one in rough), default=0)

    def cell(row: Mapping[str, Any], column: str) -> Cell:
        return evidence.context.cell(row, column, behind, *(one.values for one in rough))

    rows: list[Line] = [
        [text.label(row["label"]), *(cell(row, column) for column in columns)]
        for row in gaps.to_dicts()
    ]
    header = [
        Column(title, meaning=f"The widest difference in {' or '.join(CRITERIA[name])}.")
        for name, title in charts.CRITERION_TITLES.items()
    ]
    widest = gaps["equalized_odds_difference"].arg_sort(descending=True, nulls_last=True)
    notes = ["Each class is taken against the rest."]
    return Table("", [Column("Class", "name"), *header], rows, notes, priority=widest.to_list())
