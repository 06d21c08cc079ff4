"""The report: what was found, and then the tables and charts that bear it out."""

from __future__ import annotations

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polconf.analyses import Predictions
from polconf.analyses.gates import GateRun
from polconf.analyses.gates.rule_files import Rules, read_gate
from polconf.analyses.gates.verdict import Verdict
from polconf.analyses.intervals import Confidence
from polconf.charts import require_extra, text
from polconf.errors import Limit, UsageError, option, require_whole
from polconf.metrics.registry import Request
from polconf.metrics.selection import DEFAULT_RATES, Names
from polconf.outputs import write_whole
from polconf.report import (
    comparisons,
    fairness,
    meanings,
    provenance,
    scores,
    segments,
    summary,
    writing,
)
from polconf.report.blocks import Block, Code, Column, Report, Section, Table
from polconf.report.context import ReportContext
from polconf.report.evidence import Evidence, metric_named_by
from polconf.report.workbook import require_writer
from polconf.tasks.segments import By, as_keys
from polconf.tasks.task import Task

LONGEST_SHOWN_SQL = 400_000
REPORTED_METRICS = Limit(50, "metrics in a report", "Name fewer.")


@dataclass(frozen=True)
class ReportOptions:
    """See `Evaluation.report`."""

    by: By
    rules: Rules | Verdict | None
    metrics: Names
    baseline: Predictions[Task] | None
    challengers: comparisons.Challengers | None
    title: str
    id: str | Sequence[str] | None
    ci: float | None
    hide_below: int


def write_report(
    data: Predictions[Task], path: str | os.PathLike[str], options: ReportOptions, version: str
) -> Path:
    target = Path(path)
    for read in (data, options.baseline):
        if read is not None:
            read.require_apart(target)
    if (ending := target.suffix.lower()) not in (".html", ".htm", "", ".xlsx"):
        raise UsageError(
            f"A report is a page or a workbook, so {target.name!r} would not open. End the name "
            "in .html or .xlsx; for a PDF, print the page from a browser."
        )
    if ending == ".xlsx":
        require_writer()
    else:
        require_extra()
    report = _report(data, options, version)
    write_whole(path, writing.tables(report) if ending == ".xlsx" else writing.page(report))
    return target


def _report(data: Predictions[Task], options: ReportOptions, version: str) -> Report:
    require_whole("hide_below", options.hide_below, 0, 2**62)
    by, gate = as_keys(options.by), options.rules
    confidence = Confidence(0.95 if options.ci is None else options.ci)
    models = comparisons.read_challengers(data.task, options.challengers or {})
    if gate is not None and not isinstance(gate, Verdict):
        settings = {"by": by or None, "id": options.id, "ci": options.ci}
        gate = GateRun(data, read_gate(gate, settings), options.baseline).verdict()
    context = ReportContext(data, by, confidence, int(options.hide_below))
    names = _metric_names(context, options.metrics, gate)
    overall, evidence = context.estimates(names).row(0, named=True), None
    if context.by:
        rates = [name for name in fairness.RATES if context.binary and context.allows(name)]
        evidence = Evidence(context, names, rates, overall, gate)
    sections = [
        summary.overall(context, names, overall),
        None if gate is None else summary.gate(context, gate, evidence),
        evidence and segments.worst(evidence),
        summary.data(context, names, options.id, evidence),
        options.baseline and comparisons.drift(context, options.baseline, names, evidence),
        comparisons.challengers(context, models, names) if models else None,
        evidence and segments.table(evidence),
        evidence and fairness.section(evidence),
        *scores.sections(context, evidence),
    ]
    found = [section for section in (*sections, _settings(context, version)) if section]
    omissions = list(dict.fromkeys(context.omissions))
    return Report(text.label(options.title, 200), meanings.subject(context), found, omissions)


def _metric_names(context: ReportContext, given: Names, gate: Verdict | None) -> list[str]:
    """By default, those whose intervals are quick at any number of rows, and the gate's."""
    task = context.task
    if given is not None:
        asked = task.select(given).asked
        REPORTED_METRICS.require(len(asked))
        return [*map(_spelled, asked)]
    if context.binary is None:
        usual = [task.headline, "hamming_loss", "precision", "recall", "f1"]
    else:
        usual = [*DEFAULT_RATES, "roc_auc", "favourable_rate"]
    names = [name for name in usual if context.allows(name)]
    names = names or [name for name in ("roc_auc", "selection_rate") if context.allows(name)]
    if not names:
        raise UsageError(
            f"These columns give no metric. Give {option('truth')} or {option('threshold')}."
        )
    if gate is not None and "label" not in gate.keys:
        ruled = map(metric_named_by, gate.table["rule"].unique(maintain_order=True))
        names += [name for name in ruled if name and context.allows(name)]
    return list(dict.fromkeys(names))[: REPORTED_METRICS.most]


def _spelled(asked: Request) -> str:
    """The name that asks for it again."""
    metric = asked.metric
    if asked.column in (metric.name, *metric.aliases):
        return asked.column
    return metric.name if asked.argument is None else f"{metric.name}({asked.argument:.12g})"


def _settings(context: ReportContext, version: str) -> Section:
    task = context.task
    ordered: dict[str, Any] = {"truth": None, "pred": None} | task.settings
    if context.binary is not None:
        ordered["positive"] = context.binary.two_labels.positive
        if context.threshold is not None:
            ordered["threshold"] = context.threshold
    ordered["by"] = context.asked_by or None
    settings = {
        "source": provenance.source_name(task.source),
        **{name: provenance.shown(value) for name, value in ordered.items() if value is not None},
        "intervals": f"{context.level}: Wilson for proportions, DeLong for roc_auc, "
        "linearisation for the rest, and a seeded bootstrap for small segments",
        "engine": context.data.engine.name,
        "version": f"polconf {version}",
    }
    columns = [Column("Setting", "name"), Column("Value", "prose")]
    blocks: list[Block] = [Table("", columns, [*settings.items()])]
    room = LONGEST_SHOWN_SQL
    for call, sql in context.statements.items():
        if (size := len(html.escape(sql).encode())) > room:
            context.omissions.append(f"The SQL of {call}, for its length.")
        else:
            blocks.append(Code(call, sql))
            room -= size
    lead = (
        "The page holds counts and rates only, and no row of the data. In the SQL, the table "
        "“predictions” stands for a file or frame. A dash is a value that is undefined."
    )
    return Section("Settings and SQL", lead, blocks)
