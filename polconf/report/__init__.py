"""The report: one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Iterator
from importlib import resources
from typing import TYPE_CHECKING, Any

from polconf.analyses.curves import binned as sketch
from polconf.charts import dots, text
from polconf.charts.parts import Result
from polconf.errors import UsageError
from polconf.report import provenance, scores, segments, slider, summary
from polconf.report.blocks import Block, Code, Section, Table
from polconf.report.study import Study
from polconf.tasks.binary import BinaryTask

if TYPE_CHECKING:
    from polconf.analyses.gates.verdict import Verdict

LONGEST_SHOWN_SQL = 400_000
MOST_REPORTED_METRICS = 50


def render(
    study: Study,
    title: str,
    names: str | list[str] | None,
    id: Any,
    gate: Verdict | None,
    version: str,
) -> str:
    import jinja2

    assets = resources.files(__name__) / "assets"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["kind"] = lambda block, name: type(block).__name__ == name
    template, style, script = (
        (assets / name).read_text("utf-8") for name in ("page.html", "page.css", "slider.js")
    )
    found = [section for section in _sections(study, names, id, gate) if section is not None]
    return (
        environment.from_string(template)
        .render(
            title=text.label(title, 200),
            subject=_subject(study),
            sections=[*found, _method(study, version)],
            omissions=list(dict.fromkeys(study.omissions)),
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .lstrip()
    )


def _sections(
    study: Study, names: str | list[str] | None, id: Any, gate: Verdict | None
) -> Iterator[Section | None]:
    task = study.task
    asked = summary.default_metrics(study) if names is None else names
    whole = study.estimates("metrics", asked)
    overall, columns = whole.row(0, named=True), dots.metric_columns(Result(whole))
    if len(columns) > MOST_REPORTED_METRICS:
        raise UsageError(f"A report has room for {MOST_REPORTED_METRICS} metrics. Name fewer.")
    yield summary.summary(study, overall, columns, id, gate)

    each = listed = None
    if study.by:
        each = study.named(study.estimates("metrics", asked, by=study.by))
        listed = segments.listed(each, overall, columns)
        yield segments.worst(study, each, overall, columns)
    ranges = None
    if not isinstance(task, BinaryTask):
        yield from scores.multiclass_sections(study, task)
    else:
        if study.has_predictions:
            yield scores.binary_matrix(study)
        if study.has_scores:
            ranges = scores.binary_ranges(study, task)
            yield scores.binary_curves(study, ranges)
        if study.losses is not None:
            yield scores.binary_calibration(study)
    if each is not None and listed is not None:
        yield segments.table(study, each, listed, overall, columns)
        yield segments.fairness(study, each)
    if ranges is not None and isinstance(task, BinaryTask):
        yield slider.section(study, task, sketch.pooled(ranges), listed)


def _subject(study: Study) -> list[str]:
    task = study.task
    truth, pred, score, weight = (
        None if (name := task.settings.get(role)) is None else text.label(name)
        for role in ("truth", "pred", "score", "weight")
    )
    if not isinstance(task, BinaryTask):
        parts = [f"Truth: {truth}", f"Predicted: {pred or 'the highest score'}"]
    else:
        parts = [f"Positive: {truth} = {text.label(task.two_labels.positive)}"]
        if study.threshold is not None:
            cut = text.label(study.threshold)
            parts.append(f"Predicted: {score} {'≥' if task.sign > 0 else '≤'} {cut}")
        else:
            parts += [f"Predicted: {pred}"] * bool(pred) + [f"Score: {score}"] * bool(score)
    return [provenance.source_name(task.source), *parts, *[f"Weight: {weight}"] * bool(weight)]


def _method(study: Study, version: str) -> Section:
    task = study.task
    ordered = {"truth": None, "pred": None} | task.settings
    if isinstance(task, BinaryTask):
        ordered |= {"positive": task.two_labels.positive, "threshold": study.threshold}
    given = {name: value for name, value in ordered.items() if value is not None}
    settings = {
        "source": provenance.source_name(task.source),
        "task": "binary" if isinstance(task, BinaryTask) else "multiclass",
        **{name: provenance.shown(value) for name, value in given.items()},
        **({"by": provenance.shown(study.asked_by)} if study.asked_by else {}),
        "intervals": f"{study.level}: Wilson for proportions, DeLong for roc_auc, and a seeded "
        "bootstrap for the rest",
        "engine": study.evaluation.engine.name,
        "version": f"polconf {version}",
    }
    blocks: list[Block] = [Table("", {"Setting": "name", "Value": "prose"}, [*settings.items()])]
    room = LONGEST_SHOWN_SQL
    for call, sql in study.statements.items():
        if (size := len(html.escape(sql).encode())) > room:
            study.omissions.append(f"The SQL of {call}, for its length.")
        else:
            blocks.append(Code(call, sql))
            room -= size
    lead = (
        "The page holds counts and rates only, and no row of the data. In the SQL, the table "
        "“predictions” stands for a file or frame. A dash is a value that is undefined."
    )
    return Section("Settings and SQL", lead, blocks)
