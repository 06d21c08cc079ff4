"""What a reviewer needs first: the headline, the state of the data, the gate and the weak spots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.charts import text
from polconf.metrics.selection import DEFAULT_RATES
from polconf.report.blocks import Block, Cell, Section, Table, Tiles, Tone
from polconf.report.study import UNNAMED, Study
from polconf.tasks.binary import BinaryTask

if TYPE_CHECKING:
    from polconf.analyses.gates.verdict import Verdict

MOST_GATE_GROUPS = 40
_NAMED = {"fail": 5, "insufficient": 1, "pass": 0}
_TONES: dict[str, Tone] = {
    "pass": "good",
    "insufficient": "doubt",
    "warning": "doubt",
    "fail": "bad",
    "error": "bad",
}
_GATE = {"pass": "Passed", "insufficient": "Not enough data", "fail": "Failed"}


def default_metrics(study: Study) -> list[str]:
    """Those whose intervals are quick at any number of rows."""
    if not isinstance(study.task, BinaryTask):
        return [name for name in DEFAULT_RATES if name != "fpr"]
    return [*(DEFAULT_RATES * study.has_predictions), *["roc_auc"] * study.has_scores]


def summary(
    study: Study, overall: dict[str, Any], columns: Sequence[str], id: Any, gate: Verdict | None
) -> Section:
    findings = study.run("audit", id=id, by=study.by)
    status = {"Rows": _rows(study), "Audit": _audit_status(findings), "Gate": _gate_status(gate)}
    headline = {column: Cell.estimate(overall, column) for column in columns}
    blocks: list[Block] = [Tiles("metrics", headline), Tiles("status", status)]
    blocks += [] if gate is None else [_gate(study, gate)]
    blocks += [_findings(study, findings)] if findings.height else []
    lead = f"Under each value is its {study.level} confidence interval."
    if study.task.weighted:
        lead += " Rates, matrices and support are weighted; counts of rows are not."
    if not isinstance(study.task, BinaryTask):
        lead += " Precision, recall and the like are macro averages, in which classes count alike."
    return Section("Summary", lead, blocks)


def _rows(study: Study) -> Cell:
    used, missing = study.n, study.n_missing
    if not missing:
        return Cell(f"{used:,} used", "None left out", "good" if used else "bad")
    share = f"{100 * missing / (used + missing):.3g}%"
    return Cell(f"{used:,} used", f"{missing:,} ({share}) left out for missing values", "doubt")


def _audit_status(findings: pl.DataFrame) -> Cell:
    if not findings.height:
        return Cell("No findings", "Labels, scores and weights were checked", "good")
    kinds = findings.unique(["finding", "severity"])
    errors = kinds.filter(severity="error").height
    detail = f"{text.counted(errors, 'error')}, {text.counted(kinds.height - errors, 'warning')}"
    return Cell(text.counted(kinds.height, "finding"), detail, "bad" if errors else "doubt")


def _gate_status(gate: Verdict | None) -> Cell:
    if gate is None:
        return Cell("No rules", "No gate was set for this report")
    passed, checks = gate.table.filter(status="pass").height, gate.table.height
    detail = f"{passed:,} of {text.counted(checks, 'check')} passed"
    return Cell(_GATE[gate.status], detail, _TONES[gate.status])


def _findings(study: Study, findings: pl.DataFrame) -> Table:
    """A row for each kind. The examples stay out: they are values and ids of single rows."""
    keys = findings.columns[: len(study.by)]
    ranked = findings.sort(pl.col("severity") != "error", -pl.col("count"), maintain_order=True)
    rows: list[list[Cell | str]] = []
    for kind in ranked.partition_by("finding", "severity"):
        worst = kind.row(0, named=True)
        where, meaning = study.segment_name(worst, keys), text.label(worst["message"], 300)
        if kind.height > 1:
            where, meaning = text.counted(kind.height, "segment"), f"Most in {where}: {meaning}"
        severity = Cell(worst["severity"], tone=_TONES[worst["severity"]])
        count = f"{kind['count'].sum():,}"
        rows.append([worst["finding"], severity, *[where] * bool(keys), count, meaning])
    columns: Any = {"Finding": "name", "Severity": "name"} | ({"Segment": "name"} if keys else {})
    return Table("Audit findings", columns | {"Count": "number", "Meaning": "prose"}, rows)


def _gate(study: Study, gate: Verdict) -> Table:
    """For each rule and status, the first few checks, and then one row for the rest."""
    keys = gate.keys

    def line(checks: pl.DataFrame, noun: str = "segment") -> list[Cell | str]:
        first, values = checks.row(0, named=True), checks["value"].drop_nulls().sort()
        where = text.counted(checks.height, noun)
        if checks.height == 1:
            # A gate may have segments of its own, of which only the rows behind a value are known.
            small = keys != study.sizes.by and (first["n"] or 0) < study.hide_below
            where = UNNAMED if small else study.segment_name(first, keys)
        ends = (_beside_rule(value, first["rule"]) for value in (*values[:1], *values[-1:]))
        note = first["note"] if checks["note"].n_unique() == 1 else None
        return [
            text.label(first["rule"], 120),
            Cell(first["status"], tone=_TONES[first["status"]]),
            *[where] * bool(keys),
            " to ".join(dict.fromkeys(ends)) or text.UNDEFINED,
            text.label(note, 300) if note else "",
        ]

    groups = pl.concat([gate.problems, gate.table.filter(status="pass")]).partition_by(
        "status", "rule"
    )
    rows: list[list[Cell | str]] = []
    for checks in groups[:MOST_GATE_GROUPS]:
        named = _NAMED[checks["status"][0]]
        rows += map(line, checks.head(named).iter_slices(1))
        rows += (
            [line(checks[named:], "more " * bool(named) + "segment")]
            if checks.height > named
            else []
        )
    rest = sum(checks.height for checks in groups[MOST_GATE_GROUPS:])
    notes = [f"{text.counted(rest, 'more check')}, none graver, are not listed."] * bool(rest)
    columns: Any = {"Rule": "name", "Status": "name"} | ({"Segment": "name"} if keys else {})
    columns |= {"Value": "number"}
    if any(row[-1] for row in rows):
        return Table("Gate", columns | {"Note": "prose"}, rows, notes)
    return Table("Gate", columns, [row[:-1] for row in rows], notes)


def _beside_rule(value: float, rule: str) -> str:
    """0.7996 must not read as 0.800 where it fails `>= 0.8`."""
    rounded = f"{value:.3f}"
    return f"{value:.12g}" if f"{float(rounded):g}" in rule.split() else text.number(value)
