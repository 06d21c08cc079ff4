"""The sections on the classifier as a whole: its matrix, its curves and its calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polconf.analyses import calibration
from polconf.analyses.confusion import chart as matrices
from polconf.analyses.curves import binned as sketch
from polconf.analyses.curves import chart as lines
from polconf.charts import text
from polconf.charts.figure import COLOURS, Figure
from polconf.charts.parts import Result
from polconf.ir.plan import Output
from polconf.ir.steps import Filter, Select, Stack, Step
from polconf.ir.terms import Term, col, lit
from polconf.metrics.record import SCORED
from polconf.report.blocks import Block, Cell, Grid, Section, Table
from polconf.report.segments import MOST_LISTED
from polconf.report.study import Study
from polconf.tasks.binary import BinaryTask
from polconf.tasks.columns import at_precision
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import MASS, TRUTH, uniform_edges

_BINS = 10
_MATRIX_LEAD = "Rows are the truth and columns the prediction."
_CURVES_LEAD = "Each point is the exact rate at one threshold."


def _matrix(frame: pl.DataFrame, method: str) -> Figure:
    return replace(
        (matrices.matrix if method == "matrix" else matrices.confusion)(Result(frame)), title=""
    )


def _class_table(frame: pl.DataFrame, names: Sequence[str]) -> Table:
    weakest = frame.sort("f1", nulls_last=True, maintain_order=True).head(MOST_LISTED)
    shown = frame if frame.height <= MOST_LISTED else weakest
    rows: list[list[Cell | str]] = [
        [
            text.label(row["label"]),
            text.amount(row["support"]),
            *(Cell.estimate(row, name) for name in names),
        ]
        for row in shown.to_dicts()
    ]
    notes = [f"The {len(rows)} of {frame.height:,} classes with the lowest f1."]
    columns: Any = {"Class": "name", "Support": "number"} | dict.fromkeys(names, "number")
    return Table("", columns, rows, notes * (len(rows) < frame.height))


def binary_matrix(study: Study) -> Section:
    names = ["precision", "recall", "f1"]
    classes = _class_table(study.estimates("per_class", names), names)
    return Section(
        "Matrix", _MATRIX_LEAD, [Grid([_matrix(study.run("matrix"), "matrix"), classes])]
    )


def binary_ranges(study: Study, task: BinaryTask) -> pl.DataFrame:
    """By segment where each can have a colour of its own."""
    few = 2 <= study.segment_count <= len(COLOURS)
    segments = study.segments if few else Segments(task.source, None)
    scored = task.scored(task.rows(segments), segments)
    return sketch.fine_ranges(study.evaluation.engine, scored, segments.outputs)


def binary_curves(study: Study, found: pl.DataFrame) -> Section:
    whole = Result(sketch.points(sketch.pooled(found)))
    figures = [lines.roc(whole), lines.precision_recall(whole), lines.capture(whole)]
    if keys := found.columns[: found.columns.index("place")]:
        apart = Result(study.named(sketch.points(found, keys)).frame, study.sizes.by)
        figures += [
            replace(drawn, title=f"{drawn.title} by segment")
            for drawn in (lines.roc(apart), lines.precision_recall(apart), lines.capture(apart))
        ]
    return Section("Curves", _CURVES_LEAD, [Grid(figures)])


def _calibration(study: Study, bins: pl.DataFrame, lead: str) -> Section:
    assert study.losses is not None
    meanings = {
        "ece": f"Mean gap from the diagonal, over {_BINS} bins",
        "brier": "Mean squared error of the probability",
        "log_loss": "Mean surprise at the truth",
    }
    rows: list[list[Cell | str]] = [
        [Cell(name, meaning), text.number(study.losses[name])] for name, meaning in meanings.items()
    ]
    losses = Table("", {"Loss": "name", "Lower is better": "number"}, rows)
    chart = replace(calibration.chart(Result(bins)), title="")
    return Section("Calibration", lead, [Grid([chart, losses])])


def binary_calibration(study: Study) -> Section:
    lead = "On the diagonal, a score of 0.3 means that 30% of such rows are positive."
    return _calibration(study, study.run("calibration", _BINS), lead)


def multiclass_sections(study: Study, task: MulticlassTask) -> list[Section]:
    names = ["precision", "recall", "f1", *["roc_auc"] * study.has_scores]
    classes, cells = study.estimates("per_class", names), study.run("confusion")
    cells = cells.drop_nulls(["truth", "pred"])
    mistakes = cells.filter(pl.col("truth") != pl.col("pred"))
    commonest = matrices.top_confusions(Result(mistakes), most=12)
    matrix = _matrix(cells, "confusion")
    blocks: list[Block] = (
        [Grid([matrix, commonest])] if classes.height <= 12 else [matrix, Grid([commonest])]
    )
    sections = [
        Section("Matrix", _MATRIX_LEAD, blocks),
        Section("Classes", "Each class against the rest.", [_class_table(classes, names)]),
    ]
    if study.has_scores and classes["roc_auc"].count():
        sections.append(_class_curves(study, task, classes))
    if study.losses is not None:
        sections.append(_confidence(study, task))
    return sections


def _scored(task: MulticlassTask, variants: Sequence[dict[str, Term]]) -> Step:
    used = Filter(task.rows(Segments(task.source, None)), task.complete(SCORED), "complete_rows")
    columns = [variant | ({"mass": MASS} if task.has_mass else {}) for variant in variants]
    return Stack(used, columns) if len(columns) > 1 else Select(used, columns[0])


def _class_curves(study: Study, task: MulticlassTask, classes: pl.DataFrame) -> Section:
    ranked = classes.drop_nulls("roc_auc").sort("roc_auc", maintain_order=True)
    labels = ranked["label"].head(len(COLOURS))
    variants = [
        {"score": task.scores[label], "actual": TRUTH.eq(label), "class_index": lit(index)}
        for index, label in enumerate(labels)
    ]
    key = Output("class", col("class_index"), pl.Int64())
    found = sketch.fine_ranges(study.evaluation.engine, _scored(task, variants), [key])
    points = sketch.points(found, ["key_0"])
    result = Result(points.with_columns(key_0=labels.gather(points["key_0"])), ["class"])
    some = f" The {len(labels)} classes with the lowest roc_auc are drawn."
    lead = f"Each class against the rest. {_CURVES_LEAD}" + some * (len(labels) < classes.height)
    return Section("Curves", lead, [Grid([lines.roc(result), lines.precision_recall(result)])])


def _confidence(study: Study, task: MulticlassTask) -> Section:
    top = {"score": task.top_score, "actual": TRUTH.eq(task.leader)}
    edges = [at_precision(edge, task.dtypes["score_0"]) for edge in uniform_edges(_BINS)]
    found = sketch.ranges(study.evaluation.engine, _scored(task, [top]), edges)
    mass = pl.col("pos") + pl.col("neg")
    size = {"weight": mass} if task.weighted else {"n": mass.cast(pl.Int64)}
    bins = found.select(
        mean_score=pl.col("score_sum") / mass, event_rate=pl.col("pos") / mass, **size
    )
    lead = "On the diagonal, a top class with a score of 0.8 is the true one 80% of the time."
    return _calibration(study, bins, lead)
