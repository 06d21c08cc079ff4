"""The sections on segments: the worst ones, all of them, and fairness between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.analyses.fairness import CRITERIA
from polconf.analyses.fairness import chart as comparisons
from polconf.charts import dots, text
from polconf.charts.figure import Figure
from polconf.charts.parts import OVERALL, Result
from polconf.errors import UsageError
from polconf.report.blocks import Block, Cell, Grid, Section, Table
from polconf.report.study import Study
from polconf.tasks.binary import BinaryTask

MOST_LISTED = 100
_WORST, _MOST_PANELS, _MOST_TIMES = 3, 6, 200
_IN_LEAD = (comparisons.AGAINST_REFERENCE, dots.INTERVALS)


def worst_first(frame: pl.DataFrame, column: str, overall: float | None) -> pl.DataFrame:
    """Those worse than overall, by their interval's better end: few rows prove little."""
    better = dots.direction(column)
    if better is None or overall is None:
        return frame.clear()
    sign, end = (1, f"{column}_high") if better == "higher" else (-1, f"{column}_low")
    bound = pl.coalesce(end, column) if end in frame.columns else pl.col(column)
    worse = frame.filter(sign * pl.col(column) < sign * overall)
    return worse.sort(sign * bound, maintain_order=True)


def _directed(columns: Sequence[str]) -> list[str]:
    return [column for column in columns if dots.direction(column)][:_MOST_PANELS]


def worst(study: Study, result: Result, overall: dict[str, Any], columns: Sequence[str]) -> Section:
    def name(row: dict[str, Any]) -> str:
        values = {name: row[key] for name, key in zip(result.by, result.keys, strict=True)}
        return study.segment_name(values, result.by)

    tables = []
    for column in _directed(columns):
        lowest = dots.direction(column) == "higher"
        picked = worst_first(result.frame, column, overall[column]).head(_WORST)
        rows: list[list[Cell | str]] = [
            [Cell(name(row), text.counted(row["n"], "row")), Cell.estimate(row, column)]
            for row in picked.sort(column, descending=not lowest).to_dicts()
        ]
        title = f"{'Lowest' if lowest else 'Highest'} {column}"
        whole = f"{text.number(overall[column])} overall"
        notes = ["No segment is worse than the whole."] * (not rows)
        tables.append(Table("", {title: "name", whole: "number"}, rows, notes))
    lead = (
        f"Of {text.counted(study.segment_count, 'segment')} by {study.segment_title}, "
        "picked by the better end of each interval so that a few unlucky rows are not enough."
    )
    return Section("Worst segments", lead, [Grid(tables)])


def listed(result: Result, overall: dict[str, Any], columns: Sequence[str]) -> Result:
    """As many segments as a page lists: the worst for each metric, then the largest."""
    frame = result.frame.with_row_index("row number")
    share = MOST_LISTED // (2 * _MOST_PANELS)
    weak = [worst_first(frame, name, overall[name]).head(share) for name in _directed(columns)]
    wanted = pl.concat([*weak, frame.sort("n", descending=True, maintain_order=True)])
    kept = wanted.unique("row number", keep="first", maintain_order=True).head(MOST_LISTED)
    return Result(kept.sort("row number").drop("row number"), result.by)


def table(
    study: Study, result: Result, shown: Result, overall: dict[str, Any], columns: Sequence[str]
) -> Section:
    def line(name: str, row: dict[str, Any]) -> list[Cell | str]:
        left_out = f"{row['n_missing']:,} left out" * bool(row["n_missing"])
        return [name, Cell(f"{row['n']:,}", left_out), *(Cell.estimate(row, c) for c in columns)]

    rows = [line(OVERALL, overall), *(line(shown.name(r), r) for r in shown.frame.to_dicts())]
    notes = []
    if shown.frame.height < result.frame.height:
        notes.append(f"The {MOST_LISTED} worst and largest of {study.segment_count:,} segments.")
        study.omissions.append(
            f"{result.frame.height - MOST_LISTED:,} of {study.segment_count:,} segments from the "
            "tables. The worst segments and fairness are found among all of them."
        )
    header: Any = {"Segment": "name", "Rows": "number"} | dict.fromkeys(columns, "number")
    blocks: list[Block] = [Table("", header, rows, notes)]
    if result.times:
        blocks.insert(0, Grid([_over_time(result, name) for name in columns[:_MOST_PANELS]]))
    return Section("Segments", f"By {study.segment_title}.", blocks)


def _alone(figure: Figure, title: str, width: int) -> Figure:
    """A figure of one panel, without the panel's header."""
    return replace(figure, title=title, view=figure.view["spec"] | {"width": width})


def _over_time(result: Result, column: str) -> Figure:
    own = [name for name in (column, f"{column}_low", f"{column}_high") if name in result.frame]
    frame = result.frame.select(*result.keys, "n", *own)
    figure = dots.over_time(Result(frame, result.by), [column], "", most=_MOST_TIMES)
    return _alone(figure, column, 280)


def fairness(study: Study, result: Result) -> Section | None:
    if result.times or result.frame.height < 2 or not study.has_predictions:
        return None
    options = {"by": study.by, "min_n": study.hide_below, "ci": study.ci}
    binary = isinstance(study.task, BinaryTask)
    try:
        gaps = study.run("fairness", **options)
        # The four-fifths rule is against the highest rate; the largest segment is a steadier base.
        asked = {"best": ["selection_rate"], "largest": ["recall", "fpr", "precision"]}
        ratios = [
            study.named(study.run("disparity", names, against=against, **options))
            for against, names in (asked if binary else {"largest": ["accuracy"]}).items()
        ]
    except UsageError as refusal:
        study.omissions.append(f"Fairness: {refusal}")
        return None
    figures = [
        _alone(comparisons.disparity(Result(part, result.by), most=15), f"{metric} ratio", 270)
        for found in ratios
        for (metric,), part in found.frame.partition_by("metric", as_dict=True).items()
    ]
    figures = [replace(f, notes=[n for n in f.notes if n not in _IN_LEAD]) for f in figures]
    lead = (
        "The gap between the highest and the lowest segment, as a difference (0 is parity) and as "
        "a ratio (1 is parity). A gap shows that outcomes differ, not why. The charts give each "
        f"segment's ratio to the one in black, with its {study.level} interval."
    )
    criteria = _criteria(study, result, gaps) if binary else _criteria_by_class(gaps)
    return Section("Fairness", lead, [criteria, Grid(figures)])


def _in_words(rate: str) -> str:
    return "false positive rate" if rate == "fpr" else rate.replace("_", " ")


def _criteria(study: Study, result: Result, gaps: pl.DataFrame) -> Table:
    row = gaps.row(0, named=True)

    def extreme(prefix: str, criterion: str) -> str:
        if row[f"{criterion}_difference"] is None:
            return text.UNDEFINED
        return study.segment_name(
            {key: row[f"{criterion}_{prefix}_{key}"] for key in result.by}, result.by
        )

    rows: list[list[Cell | str]] = [
        [
            Cell(comparisons.CRITERION_TITLES[name], " and ".join(map(_in_words, rates))),
            Cell.estimate(row, f"{name}_difference"),
            Cell.estimate(row, f"{name}_ratio"),
            extreme("highest", name),
            extreme("lowest", name),
            f"{row[f'{name}_left_out']:,}",
        ]
        for name, rates in CRITERIA.items()
    ]
    columns: Any = {"Criterion": "name", "Difference": "number", "Ratio": "number"}
    columns |= {"Highest": "name", "Lowest": "name", "Segments left out": "number"}
    return Table("", columns, rows)


def _criteria_by_class(gaps: pl.DataFrame) -> Table:
    columns = [f"{name}_difference" for name in CRITERIA]
    widest = gaps.sort("equalized_odds_difference", descending=True, nulls_last=True)
    shown = gaps if gaps.height <= MOST_LISTED else widest.head(MOST_LISTED)
    rows: list[list[Cell | str]] = [
        [text.label(row["label"]), *(Cell.estimate(row, column) for column in columns)]
        for row in shown.to_dicts()
    ]
    notes = ["Differences, with each class against the rest."]
    notes += [f"The {len(rows)} widest of {gaps.height:,} classes."] * (len(rows) < gaps.height)
    header: Any = {"Class": "name"} | dict.fromkeys(comparisons.CRITERION_TITLES.values(), "number")
    return Table("", header, rows, notes)
