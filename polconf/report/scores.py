"""The sections on the classifier as a whole: its matrix, its curves and its calibration."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import polars as pl

from polconf.analyses import Predictions, calibration
from polconf.analyses.confusion import Cells, confusion
from polconf.analyses.confusion import chart as matrices
from polconf.analyses.confusion.matrix import binary_matrix
from polconf.analyses.curves import binned
from polconf.analyses.curves import chart as lines
from polconf.analyses.intervals import Confidence
from polconf.analyses.versus_rest import top_class
from polconf.charts import text
from polconf.charts.figure import COLOURS, Figure
from polconf.charts.parts import Result
from polconf.errors import DataError
from polconf.ir.plan import Output
from polconf.ir.steps import Filter
from polconf.queries.query import Query
from polconf.report import meanings, slider
from polconf.report.blocks import Cell, Column, Finding, Grid, Line, Section, Table
from polconf.report.context import ReportContext
from polconf.report.evidence import LEAST_GAP, Evidence
from polconf.tasks.binary import BinaryTask
from polconf.tasks.class_scores import CLASS_ORDER, ScoredClasses

_LARGE_ECE = 0.05
_LOSSES = {
    "oe_ratio": "Events observed for each one expected; 1 is right",
    "ece": "Mean gap from the diagonal, over 10 bins of equal width; lower is better",
    "brier": "Mean squared error of the probability; lower is better",
    "log_loss": "Mean surprise at the truth; lower is better",
}
_CLASS_RATES = ("precision", "recall", "f1")
_MATRIX_LEAD = "Rows are the truth and columns the prediction."
_CURVES_LEAD = "Each point is the exact rate at one threshold."


def sections(context: ReportContext, evidence: Evidence | None) -> Iterator[Section]:
    task = context.task
    if not task.has_truth:
        return
    if context.binary is not None:
        yield from _of_two_classes(context, context.binary, evidence)
    else:
        yield from _of_classes(context)


def _class_table(context: ReportContext, names: Sequence[str]) -> tuple[Table, pl.DataFrame]:
    frame = context.estimates(names, per_class=True)
    rows: list[Line] = [
        [
            text.label(row["label"]),
            Cell(text.amount(row["support"]), numbers=[row["support"]]),
            *(Cell.estimate(row, name) for name in names),
        ]
        for row in frame.to_dicts()
    ]
    asked = context.task.select(names, per_class=True).asked
    columns = [Column(text.label(context.task.settings["truth"]), "name"), Column("Support")]
    columns += [meanings.explained(context, one, per_class=True) for one in asked]
    weakest = frame["f1" if "f1" in names else "support"].arg_sort(nulls_last=True).to_list()
    return Table("Classes", columns, rows, priority=weakest), frame


def _classes(context: ReportContext) -> tuple[Section, pl.DataFrame]:
    names = [name for name in (*_CLASS_RATES, "roc_auc") if context.allows(name, per_class=True)]
    try:
        table, frame = _class_table(context, names)
    except DataError as doubt:
        # The rates do not depend on how the scores are to be read.
        table, frame = _class_table(context, _CLASS_RATES)
        context.omissions.append(f"The classes' roc_auc and curves: {doubt}")
    return Section("Classes", "Each class against the rest.", [replace(table, title="")]), frame


def _of_two_classes(
    context: ReportContext, task: BinaryTask, evidence: Evidence | None
) -> Iterator[Section]:
    if context.has_predictions:
        cells = context.run("matrix()", lambda data: binary_matrix(data, data.segments(None), None))
        blocks: list[Figure | Table] = [
            matrices.matrix(Result(cells)),
            _class_table(context, _CLASS_RATES)[0],
        ]
        yield Section("Matrix", _MATRIX_LEAD, [Grid(blocks)])
    if not task.has_scores:
        return
    # By segment where each can have a colour of its own.
    few = 2 <= context.segment_count <= len(COLOURS)
    segments = context.data.segments(context.by if few else None)
    scored = task.scored(task.rows(segments), segments)
    ranges = binned.fine_ranges(context.data.engine, scored, segments.outputs)
    yield _curves(context, ranges)
    if context.losses is not None:
        yield _calibration(context, lambda data: data, meanings.positive(context))
    yield slider.section(context, task, binned.pooled(ranges), evidence)


def _curves(context: ReportContext, found: pl.DataFrame) -> Section:
    charts = (lines.roc, lines.precision_recall, lines.capture)
    figures = [chart(Result(binned.points(binned.pooled(found)))) for chart in charts]
    if keys := found.columns[: found.columns.index("place")]:
        apart = Result(context.exact(binned.points(found, keys)).frame, context.columns)
        figures += [
            replace(drawn, title=f"{drawn.title} by {context.segment_title}")
            for drawn in (chart(apart) for chart in charts)
        ]
    lead = (
        f"{_CURVES_LEAD} The further a curve lies above the dashed line, the better the score "
        f"finds the rows with {meanings.positive(context)}."
    )
    return Section("Curves", lead, [Grid(figures)])


def _calibration(
    context: ReportContext,
    forecast: Callable[[Predictions[Any]], Predictions[BinaryTask]],
    event: str,
) -> Section:
    """`event` is what the probabilities are of, such as "income = 1"."""
    losses = context.losses
    assert losses is not None

    def make(data: Predictions[Any], confidence: Confidence | None = None) -> Query:
        data = forecast(data)
        return calibration.calibration(data, data.segments(None), confidence=confidence)

    bins = make(context.data, context.confidence).collect()
    context.keep_sql("calibration()", make)
    rows: list[Line] = [
        [Cell(name, meaning), Cell.number(losses[name])]
        for name, meaning in _LOSSES.items()
        if name in losses
    ]
    table = Table("Calibration in figures", [Column("Measure", "name"), Column("Value")], rows)
    chart = replace(calibration.chart(Result(bins)), title="Predicted against observed")
    lead = f"On the diagonal, a probability of 0.3 means that 30% of such rows have {event}."
    return Section("Calibration", lead, [Grid([chart, table])], _fit(context, bins, event))


def _fit(context: ReportContext, bins: pl.DataFrame, event: str) -> list[Finding]:
    """Off, if beyond chance by Hosmer and Lemeshow's test, and by enough to matter."""
    assert context.losses is not None
    ratio, ece = context.losses.get("oe_ratio"), context.losses["ece"]
    if ece is None or (p_value := bins["p_hosmer_lemeshow"].first()) is None:
        return []
    detail = f"On average they are {text.number(ece)} from the observed share (ece)."
    if ratio is not None:
        times = f"{text.number(ratio)} times as many rows have {event} as they predict (oe_ratio)."
        detail = f"{detail} {times}"
    is_large = ece >= _LARGE_ECE or (ratio is not None and abs(ratio - 1) >= LEAST_GAP)
    if not is_large:
        return [Finding("good", "The probabilities are close to what happened.", detail)]
    if cast(float, p_value) <= 1 - context.confidence.level:
        return [Finding("doubt", "The probabilities are off, beyond chance.", detail)]
    return [Finding("", "The probabilities seem off, but that may be chance.", detail)]


def _of_classes(context: ReportContext) -> Iterator[Section]:
    task = context.task
    if task.exclusive:
        cells = context.run(
            "confusion()",
            lambda data: confusion(data, Cells.of_several_classes(data.task, data.segments(None))),
        ).drop_nulls(["truth", "pred"])
        mistakes = Result(cells.filter(pl.col("truth") != pl.col("pred")))
        figures = [matrices.confusion(Result(cells)), matrices.top_confusions(mistakes, 12)]
        yield Section("Matrix", _MATRIX_LEAD, [Grid(figures)])
    section, classes = _classes(context)
    yield section
    if "roc_auc" in classes and classes["roc_auc"].count():
        yield _class_curves(context, task, classes)
    if task.exclusive and context.losses is not None:
        event = "the class with the highest score"
        yield _calibration(context, lambda data: top_class(data, "calibration"), event)


def _class_curves(context: ReportContext, task: ScoredClasses, classes: pl.DataFrame) -> Section:
    ranked = classes.drop_nulls("roc_auc").sort("roc_auc", maintain_order=True)
    labels = ranked["label"].head(len(COLOURS)).to_list()
    assert task.labels is not None
    places = {task.labels.index(label): label for label in labels}
    whole = context.data.segments(None)
    scored, _ = task.ranked_rows(task.rows(whole), whole, per_class=True)
    drawn = Filter(scored, CLASS_ORDER.is_in(list(places)), "drawn_classes")
    key = Output("class", CLASS_ORDER, pl.Int64())
    points = binned.points(binned.fine_ranges(context.data.engine, drawn, [key]), ["key_0"])
    named = points.with_columns(pl.col("key_0").replace_strict(places))
    result = Result(named, [task.settings["truth"]])
    lead = f"Each class against the rest. {_CURVES_LEAD}"
    if len(labels) < classes.height:
        lead += f" The {len(labels)} classes with the lowest roc_auc are drawn."
    return Section("Curves", lead, [Grid([lines.roc(result), lines.precision_recall(result)])])
