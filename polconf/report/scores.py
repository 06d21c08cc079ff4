"""The sections on the classifier as a whole: its matrix, its curves and its calibration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from polconf.analyses import calibration
from polconf.analyses.confusion import Cells, confusion
from polconf.analyses.confusion import chart as matrices
from polconf.analyses.confusion.matrix import binary_matrix
from polconf.analyses.curves import binned
from polconf.analyses.curves import chart as lines
from polconf.charts import text
from polconf.charts.figure import COLOURS, Figure
from polconf.charts.parts import Result
from polconf.errors import DataError
from polconf.ir.plan import Output
from polconf.ir.steps import Filter, Select, Stack, Step
from polconf.ir.terms import Term, col, lit
from polconf.metrics.record import SCORED
from polconf.report import meanings, slider
from polconf.report.blocks import Cell, Column, Grid, Line, Section, Table
from polconf.report.context import ReportContext
from polconf.report.evidence import Evidence
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import at_precision
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, TRUTH, uniform_edges

_BINS = 10
_CLASS_RATES = ("precision", "recall", "f1")
_MATRIX_LEAD = "Rows are the truth and columns the prediction."
_CURVES_LEAD = "Each point is the exact rate at one threshold."


def sections(context: ReportContext, evidence: Evidence | None) -> Iterator[Section]:
    task = context.task
    if not task.has_truth:
        return
    if context.binary is not None:
        yield from _of_two_classes(context, context.binary, evidence)
    elif task.exclusive:
        yield from _of_several_classes(context, task)
    else:
        yield _classes(context)[0]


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
        bins = context.run(
            "calibration()",
            lambda data: calibration.calibration(data, data.segments(None), _BINS, "uniform"),
        )
        lead = (
            "On the diagonal, a probability of 0.3 means that 30% of such rows have "
            f"{meanings.positive(context)}."
        )
        yield _calibration(context, bins, lead)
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


def _calibration(context: ReportContext, bins: pl.DataFrame, lead: str) -> Section:
    assert context.losses is not None
    explained = {
        "ece": f"Mean gap from the diagonal, over {_BINS} bins of equal width",
        "brier": "Mean squared error of the probability",
        "log_loss": "Mean surprise at the truth",
    }
    rows: list[Line] = [
        [Cell(name, meaning), Cell.number(context.losses[name])]
        for name, meaning in explained.items()
    ]
    losses = Table("Losses", [Column("Loss", "name"), Column("Lower is better")], rows)
    chart = replace(calibration.chart(Result(bins)), title="Predicted against observed")
    return Section("Calibration", lead, [Grid([chart, losses])])


def _of_several_classes(context: ReportContext, task: MulticlassTask) -> Iterator[Section]:
    cells = context.run(
        "confusion()",
        lambda data: confusion(data, Cells.of_several_classes(data.task, data.segments(None))),
    ).drop_nulls(["truth", "pred"])
    section, classes = _classes(context)
    commonest = matrices.top_confusions(Result(cells.filter(pl.col("truth") != pl.col("pred"))), 12)
    yield Section("Matrix", _MATRIX_LEAD, [Grid([matrices.confusion(Result(cells)), commonest])])
    yield section
    if "roc_auc" in classes and classes["roc_auc"].count():
        yield _class_curves(context, task, classes)
    if context.losses is not None:
        yield _confidence(context, task)


def _scored(task: MulticlassTask, variants: Sequence[dict[str, Term]]) -> Step:
    used = Filter(task.rows(Segments(task.source, None)), task.complete(SCORED), "complete_rows")
    columns = [variant | ({"mass": MASS} if task.has_mass else {}) for variant in variants]
    return Stack(used, columns) if len(columns) > 1 else Select(used, columns[0])


def _class_curves(context: ReportContext, task: MulticlassTask, classes: pl.DataFrame) -> Section:
    ranked = classes.drop_nulls("roc_auc").sort("roc_auc", maintain_order=True)
    labels = ranked["label"].head(len(COLOURS))
    variants = [
        {"score": task.scores[label], "actual": TRUTH.eq(label), "class_index": lit(index)}
        for index, label in enumerate(labels)
    ]
    key = Output("class", col("class_index"), pl.Int64())
    found = binned.fine_ranges(context.data.engine, _scored(task, variants), [key])
    points = binned.points(found, ["key_0"])
    result = Result(points.with_columns(key_0=labels.gather(points["key_0"])), ["class"])
    lead = f"Each class against the rest. {_CURVES_LEAD}"
    if len(labels) < classes.height:
        lead += f" The {len(labels)} classes with the lowest roc_auc are drawn."
    return Section("Curves", lead, [Grid([lines.roc(result), lines.precision_recall(result)])])


def _confidence(context: ReportContext, task: MulticlassTask) -> Section:
    top = {"score": task.top_score, "actual": TRUTH.eq(task.leader)}
    edges = [at_precision(edge, task.dtypes["score_0"]) for edge in uniform_edges(_BINS)]
    found = binned.ranges(context.data.engine, _scored(task, [top]), edges)
    mass = pl.col("pos") + pl.col("neg")
    size = {"weight": mass} if task.weighted else {"n": mass.cast(pl.Int64)}
    bins = found.select(
        mean_score=pl.col("score_sum") / mass, event_rate=pl.col("pos") / mass, **size
    )
    lead = "On the diagonal, a top class with a score of 0.8 is the true one 80% of the time."
    return _calibration(context, bins, lead)
