"""The sections on segments: those that are served worse, and all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polconf.charts import dots, text
from polconf.charts.figure import Figure
from polconf.charts.parts import OVERALL, Result
from polconf.metrics.registry import Request
from polconf.report import meanings
from polconf.report.blocks import Block, Cell, Column, Finding, Grid, Line, Section, Table
from polconf.report.evidence import FEWEST_ROWS, Evidence, Segment, Shortfall

_MOST_PANELS, _MOST_TIMES = 6, 200
# More would not fit a printed page.
METRICS_IN_A_TABLE = 7


def _described(evidence: Evidence, found: Shortfall) -> str:
    segment, column = found.segment, found.asked.column
    value, whole = evidence.cell(segment, column).text, text.number(evidence.overall[column])
    rows = text.counted(segment.rows_behind(column), "row")
    behind = f" (on {rows})" if evidence.is_exact(segment) else ""
    return f"{column} is {value}{behind}, against {whole} for all rows"


def _nothing_worse(evidence: Evidence) -> Finding:
    context, detail = evidence.context, []
    judged = [asked.column for asked in evidence.asked if asked.metric.better]
    if nearest := evidence.nearest:
        detail.append(
            f"The nearest is {context.in_words(nearest.segment.values)}, whose "
            f"{_described(evidence, nearest)}: a gap too small or too uncertain to count."
        )
    detail.append(f"This is judged on {text.in_prose(judged, 6)}.")
    if unjudged := context.segment_count - evidence.judged:
        detail.append(f"Too few rows to judge: {text.counted(unjudged, 'segment')}.")
    is_clear = not unjudged and not any(evidence.failed(one.values) for one in evidence.every)
    headline = f"No segment by {context.segment_title} is served worse beyond chance."
    return Finding("good" if is_clear else "", headline, " ".join(detail))


def _finding(evidence: Evidence) -> Finding:
    context, worse = evidence.context, evidence.worse
    if not evidence.judged:
        return Finding("", f"No segment by {context.segment_title} has enough rows to judge.")
    if not worse:
        return _nothing_worse(evidence)
    first = worse[0]
    where = context.in_words(first.segment.values)
    others = {id(one.segment) for one in worse} - {id(first.segment)}
    detail = [
        f"Its {_described(evidence, first)}, and that is beyond chance.",
        f"({first.asked.column}: {meanings.explained(context, first.asked).meaning})",
    ]
    if others:
        verb = "is" if len(others) == 1 else "are"
        detail.append(f"{text.counted(len(others), 'other segment')} {verb} worse too.")
    return Finding("doubt", f"Served worst: {where}, on {first.asked.column}.", " ".join(detail))


def _unless_only_worse(cell: Cell) -> Cell:
    """In a table of what is worse, that mark would be on every row."""
    return cell if cell.tone == "bad" else replace(cell, tone="", mark="")


def worst(evidence: Evidence) -> Section | None:
    context = evidence.context
    if all(asked.metric.better is None for asked in evidence.asked):
        return None
    lead = (
        f"A segment counts as worse only if it falls clearly short of all rows, on at least "
        f"{FEWEST_ROWS} rows, and beyond chance at {context.level} after allowing for every "
        "segment and metric in this report. Those that also fail the gate come first, and then "
        "the widest gaps."
    )
    finding = _finding(evidence)
    if not evidence.worse:
        return Section("Worst segments", f"{finding.headline} {lead}", [], [finding])
    rows: list[Line] = [
        [
            context.name(one.segment.values),
            column := one.asked.column,
            _unless_only_worse(evidence.cell(one.segment, column)),
            Cell.number(evidence.overall[column]),
            Cell.number(one.segment.rows_behind(column)) if evidence.is_exact(one.segment) else "",
        ]
        for one in evidence.worse
    ]
    columns = [
        Column(context.segment_title, "name"),
        Column("Metric", "name"),
        Column("Value"),
        Column(OVERALL),
        Column("Rows behind it"),
    ]
    named = {one.asked.column: meanings.explained(context, one.asked) for one in evidence.worse}
    notes = [f"{column.name}: {column.meaning}" for column in named.values()]
    return Section("Worst segments", lead, [Table("", columns, rows, notes)], [finding])


def _table(evidence: Evidence, asked: Sequence[Request]) -> Table:
    context, segments = evidence.context, evidence.segments
    shown = {one.column for one in evidence.asked}
    labelled, every = (
        sum(one.row[name] for one in evidence.every) for name in ("labelled", "rows")
    )
    has_gaps = context.task.has_truth and labelled < every

    def sizes(used: int, labelled: int, rows: int) -> list[Cell | str]:
        cells: list[Cell | str] = [
            Cell.number(used, f"{rows - used:,} left out" if used < rows else "")
        ]
        if has_gaps:
            cells.append(Cell(text.percent(labelled / rows), numbers=[labelled / rows]))
        return cells

    def line(segment: Segment) -> Line:
        name, row = Cell(context.name(segment.values)), segment.row
        if elsewhere := evidence.failed(segment.values) - shown:
            name = replace(name, tone="bad", mark=f"fails {text.in_prose(sorted(elsewhere), 1)}")
        counts = sizes(row["used"], row["labelled"], row["rows"])
        if not evidence.is_exact(segment):
            counts = ["withheld" for _ in counts]
        return [name, *counts, *(evidence.cell(segment, one.column) for one in asked)]

    def overall(column: str) -> Cell:
        cell = Cell.estimate(evidence.overall, column)
        return replace(cell, tone="bad", mark="fails") if column in evidence.failed(()) else cell

    columns = [Column(context.segment_title, "name"), Column("Rows")]
    if has_gaps:
        columns.append(Column("Labelled"))
    return Table(
        "",
        [*columns, *(meanings.explained(context, one) for one in asked)],
        [*map(line, segments)],
        meanings.null_note(context),
        [
            OVERALL,
            *sizes(evidence.overall["n"], labelled, every),
            *(overall(a.column) for a in asked),
        ],
        evidence.priority(segments),
    )


def table(evidence: Evidence) -> Section:
    asked, context = evidence.asked, evidence.context
    starts = range(0, len(asked), METRICS_IN_A_TABLE)
    blocks: list[Block] = [_table(evidence, asked[i : i + METRICS_IN_A_TABLE]) for i in starts]
    lead = (
        f"By {context.segment_title}. “Fails” marks a value that breaks a rule of the gate, and "
        "“worse” one that falls short of all rows beyond chance."
    )
    if evidence.result.times:
        lead += " The latest come first."
        frame = context.exact(evidence.result.frame).frame
        frame = frame.with_columns(n="rows", label_coverage=pl.col("labelled") / pl.col("rows"))
        columns = [one.column for one in asked[:_MOST_PANELS]]
        if context.task.has_truth:
            columns.insert(0, "label_coverage")
        result = Result(frame, context.columns)
        blocks.insert(0, Grid([_over_time(result, name) for name in columns]))
    return Section("Segments", lead, blocks)


def alone(figure: Figure, title: str, width: int) -> Figure:
    """A figure of one panel, without the panel's header."""
    return replace(figure, title=title, view=figure.view["spec"] | {"width": width})


def _over_time(result: Result, column: str) -> Figure:
    own = [name for name in (column, f"{column}_low", f"{column}_high") if name in result.frame]
    drawn = Result(result.frame.select(*result.keys, "n", *own), result.by)
    is_coverage = column == "label_coverage"
    figure = dots.over_time(drawn, [column], "", zero=is_coverage, most=_MOST_TIMES)
    return alone(
        figure, f"{'Share of rows with a label' if is_coverage else column} over time", 270
    )
