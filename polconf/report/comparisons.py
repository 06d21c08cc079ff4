"""The sections that compare the model: with earlier predictions, and with other models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.compare import compare
from polconf.analyses.compare.models import OtherModel
from polconf.analyses.drift import Drift
from polconf.charts import text
from polconf.charts.parts import Result
from polconf.errors import Limit, UsageError, option, require_choice
from polconf.metrics.registry import Request
from polconf.report import meanings, provenance
from polconf.report.blocks import Block, Cell, Column, Finding, Line, Section, Table, Tone
from polconf.report.context import ReportContext, identity
from polconf.report.evidence import FEWEST_ROWS_UNLESS_A_SHARE, Evidence, beyond_chance
from polconf.report.segments import METRICS_IN_A_TABLE
from polconf.tasks.segments import Key
from polconf.tasks.summary import Averaging
from polconf.tasks.task import Task

Challengers: TypeAlias = str | Iterable[str] | Mapping[str, str | Mapping[str, Any]]
CHALLENGERS = Limit(20, "challengers in a report", "Name fewer.")
_KEYWORDS = ("score", "pred", "scores", "threshold", "other_higher_is", "other_score_is")
_OUTPUTS = {"score": "scores", "pred": "predictions"}
# The customary marks for PSI.
_SHIFTED, _SHIFTED_FAR = 0.1, 0.25
_DRIFT_BINS = 10
_PSI = Column(
    "PSI",
    meaning=f"The population stability index, 0 if nothing has moved. From {_SHIFTED} it is marked "
    f"as a shift and from {_SHIFTED_FAR} as a far one, unless it may be chance.",
)
_KS = Column("KS", meaning="The widest gap between the two cumulative distributions.")
_REMARKS = {
    "vanished": ("has vanished", "have vanished"),
    "new": ("is new", "are new"),
    "shifted": ("has shifted", "have shifted"),
}


def _rates(context: ReportContext, names: Sequence[str]) -> dict[str, Request]:
    """Counts grow with a table, so they are not compared."""
    asked = {name: context.task.select([name]).asked[0] for name in names}
    return {name: one for name, one in asked.items() if one.metric.kind != "count"}


def _suits(task: Task, name: str) -> bool:
    try:
        return bool(task.select([name]))
    except UsageError:
        return False


def _judgement(asked: Request, change: float | None, *, is_real: bool) -> Cell:
    if change is None or not is_real:
        return Cell(text.UNDEFINED if change is None else "within chance")
    # Giving the good outcome more often does not make a model better.
    if asked.metric.better is None or "truth" not in asked.roles:
        return Cell("higher" if change > 0 else "lower")
    if (change > 0) == (asked.metric.better == "higher"):
        return Cell("better", tone="good")
    return Cell("worse", tone="bad")


# Drift.


def drift(
    context: ReportContext,
    baseline: Predictions[Task],
    names: Sequence[str],
    evidence: Evidence | None,
) -> Section:
    rates = {n: one for n, one in _rates(context, names).items() if _suits(baseline.task, n)}

    def measured(by: Sequence[Key]) -> pl.DataFrame:
        sides, confidence = (context.data, baseline), context.confidence
        return Drift(*sides, list(rates), by, _DRIFT_BINS, Averaging(), confidence).collect()

    whole = measured([]).row(0, named=True)
    outputs = [name for name in _OUTPUTS if f"{name}_psi" in whole]
    changed = [one for one in rates.values() if f"{one.column}_change" in whole]
    p_values = [_p(whole[f"{one.column}_change_p_value"]) for one in changed]
    alpha = 1 - context.confidence.level
    real = beyond_chance(p_values, alpha)
    verdicts = [
        _judgement(one, whole[f"{one.column}_change"], is_real=index in real)
        for index, one in enumerate(changed)
    ]
    shifts: list[Line] = [
        [f"The {_OUTPUTS[name]}", _shift(whole, name, alpha), Cell.number(whole.get(f"{name}_ks"))]
        for name in outputs
    ]
    columns = [Column("Distribution of", "name"), _PSI, _KS]
    blocks: list[Block] = [Table("Shifts", columns, shifts)]
    if changed:
        lines: list[Line] = [
            [
                one.column,
                Cell.number(whole[f"{one.column}_baseline"]),
                Cell.number(whole[one.column]),
                Cell.estimate(whole, f"{one.column}_change"),
                verdict,
            ]
            for one, verdict in zip(changed, verdicts, strict=True)
        ]
        columns = [Column("Metric", "name"), *map(Column, ("Baseline", "Now", "Change"))]
        notes = [f"{one.column}: {meanings.explained(context, one).meaning}" for one in changed]
        blocks.append(Table("Changes", [*columns, Column("It is now", "name")], lines, notes))
    detail = [f"PSI of the {_OUTPUTS[n]} is {text.number(whole[f'{n}_psi'])}." for n in outputs]
    detail += [
        f"{one.column} went from {text.number(whole[f'{one.column}_baseline'])} to "
        f"{text.number(whole[one.column])}, which is {verdict.text} beyond chance."
        for one, verdict in zip(changed, verdicts, strict=True)
        if verdict.tone == "bad"
    ][:3]
    troubles = [f"the {_OUTPUTS[n]} have shifted" for n in outputs if _shift(whole, n, alpha).tone]
    if worse := [a.column for a, v in zip(changed, verdicts, strict=True) if v.tone == "bad"]:
        troubles.append(f"{text.in_prose(worse)} {'is' if len(worse) == 1 else 'are'} worse")
    if evidence is not None:
        with context.optional("Drift by segment"):
            result = context.exact(measured(context.by))
            table, remarks = _drift_by_segment(evidence, result, outputs, changed)
            blocks.append(table)
            troubles += remarks
    finding = Finding("good", "Nothing has moved far from the baseline.", " ".join(detail))
    if troubles:
        finding = Finding("doubt", f"Since the baseline, {'; '.join(troubles)}.", finding.detail)
    elif any(whole[f"{name}_psi"] is None for name in outputs):
        finding = Finding("doubt", "There are no rows to compare with the baseline.")
    lead = (
        f"{text.counted(whole['n'], 'row')} against the {whole['n_baseline']:,} of the baseline, "
        f"{provenance.source_name(baseline.task.source)}."
    )
    return Section("Drift", lead, blocks, [finding])


def _p(value: float | None) -> float:
    return 1.0 if value is None else value


def _shift(row: Mapping[str, Any], output: str, alpha: float) -> Cell:
    """Few rows give a large PSI by chance, so that alone marks nothing."""
    psi = row[f"{output}_psi"]
    cell = Cell.number(psi)
    if psi is None or psi < _SHIFTED or _p(row[f"{output}_psi_p_value"]) > alpha:
        return cell
    if psi < _SHIFTED_FAR:
        return replace(cell, tone="doubt", mark="shifted")
    return replace(cell, tone="bad", mark="shifted far")


def _drift_by_segment(
    evidence: Evidence, result: Result, outputs: Sequence[str], changed: Sequence[Request]
) -> tuple[Table, list[str]]:
    context = evidence.context
    places = {identity(one.values): place for place, one in enumerate(evidence.segments)}
    # A segment may be small in the baseline alone, or be there alone.
    is_small = pl.col("n_baseline").is_between(1, context.hide_below - 1)
    named = [
        (tuple(r[k] for k in result.keys), r) for r in result.frame.filter(~is_small).to_dicts()
    ]
    named.sort(key=lambda one: places.get(identity(one[0]), -1))
    drawn, alpha = changed[: METRICS_IN_A_TABLE - len(outputs)], 1 - context.confidence.level
    lines: list[Line] = []
    remarks: dict[str, list[str]] = {"vanished": [], "new": [], "shifted": []}
    for values, row in named:
        shifts = [_shift(row, name, alpha / (len(named) * len(outputs))) for name in outputs]
        name = Cell(text.joined(values))
        if identity(values) not in places or not row["n_baseline"]:
            name = replace(name, tone="doubt", mark="vanished" if row["n_baseline"] else "new")
        if kind := name.mark or ("shifted" if any(cell.tone for cell in shifts) else ""):
            remarks[kind].append(context.in_words(values))
        changes = [Cell.estimate(row, f"{one.column}_change") for one in drawn]
        sizes = Cell.number(row["n"], f"{row['n_baseline']:,} before")
        lines.append([name, sizes, *shifts, *changes])
    columns = [Column(context.segment_title, "name"), Column("Rows")]
    columns += [Column(f"PSI of {_OUTPUTS[name]}") for name in outputs]
    columns += [Column(f"Change in {one.column}") for one in drawn]
    marked = [any(isinstance(cell, Cell) and cell.tone for cell in line) for line in lines]
    priority = sorted(range(len(lines)), key=lambda index: not marked[index])
    told = [
        f"{text.in_prose(found, 1)} {verbs[len(found) > 1]}"
        for kind, verbs in _REMARKS.items()
        if (found := remarks[kind])
    ]
    return Table("Drift by segment", columns, lines, priority=priority), told


# Challengers.


def read_challengers(task: Task, given: Challengers) -> dict[str, OtherModel]:
    """A bare column holds scores if this model has one column of them, and else predictions."""
    named = given if isinstance(given, Mapping) else [given] if isinstance(given, str) else given
    models = dict(named) if isinstance(named, Mapping) else {str(one): one for one in named}
    CHALLENGERS.require(len(models))
    role = "score" if task.settings.get("score") is not None else "pred"
    found = {}
    for name, model in models.items():
        keywords = dict(model) if isinstance(model, Mapping) else {role: model}
        for keyword in keywords:
            require_choice(f"keyword for {option('challengers')} called", keyword, _KEYWORDS)
        settings = {key.removeprefix("other_"): value for key, value in keywords.items()}
        found[name] = OtherModel.of(task, **settings)
    return found


def _compared(
    context: ReportContext, other: OtherModel, names: Sequence[str], *, by_segment: bool
) -> Result:
    by = context.by if by_segment else []
    query = compare(context.data, other, names, by, Averaging(), context.confidence)
    return context.exact(query.collect()) if by else Result(query.collect())


def challengers(
    context: ReportContext, models: Mapping[str, OtherModel], names: Sequence[str]
) -> Section:
    rates = _rates(context, names)
    asked = {one.column: one for one in rates.values()}
    whole: list[dict[str, Any]] = []
    apart: list[dict[str, Any]] = []
    for name, other in models.items():
        if not (shared := [metric for metric in rates if _suits(other.task, metric)]):
            raise UsageError(
                f"The challenger {name!r} has none of the report's metrics. Give it a "
                f"{option('threshold')}, or ask for others with {option('metrics')}."
            )
        label = {"challenger": text.label(name)}
        whole += [
            r | label for r in _compared(context, other, shared, by_segment=False).frame.to_dicts()
        ]
        # Only these have tests that stay quick and exact in many small segments.
        quick = [m for m in shared if rates[m].metric.statistic in ("auc", "share of rows")]
        if context.by and context.binary and quick:
            result = _compared(context, other, quick, by_segment=True)
            rows = result.frame.filter(pl.col("n") >= FEWEST_ROWS_UNLESS_A_SHARE).to_dicts()
            apart += [r | label | {"segment": result.name(r)} for r in rows]
    for rows in (whole, apart):
        p_values = [_p(row["p_value"]) for row in rows]
        real = beyond_chance(p_values, 1 - context.confidence.level)
        for index, row in enumerate(rows):
            # `compare` takes the challenger from this model, and a reader the other way round.
            gains = {
                "gain": "difference",
                "gain_low": "difference_high",
                "gain_high": "difference_low",
            }
            row |= {new: None if row[old] is None else 0.0 - row[old] for new, old in gains.items()}
            row["verdict"] = _judgement(asked[row["metric"]], row["gain"], is_real=index in real)

    def line(row: Mapping[str, Any], *first: str) -> Line:
        values = [
            Cell.number(row["value"]),
            Cell.number(row["other_value"]),
            Cell.estimate(row, "gain"),
        ]
        return [*first, row["challenger"], row["metric"], *values, row["verdict"]]

    columns = [Column("Challenger", "name"), Column("Metric", "name"), Column("This model")]
    columns += [Column("Challenger's"), Column("Difference"), Column("The challenger is", "name")]
    notes = [f"{name}: {meanings.explained(context, one).meaning}" for name, one in asked.items()]
    blocks: list[Block] = [Table("", columns, [line(row) for row in whole], notes)]
    if apart:
        differing = [line(row, row["segment"]) for row in apart if row["verdict"].tone]
        tested = text.in_prose(list(dict.fromkeys(row["metric"] for row in apart)))
        note = f"Only differences in {tested} that are beyond chance are listed."
        header = [Column(context.segment_title, "name"), *columns]
        blocks.append(Table("Challengers by segment", header, differing, [note]))
    lead = "Each challenger beside this model on the same rows, by paired tests."
    for name, other in models.items():
        if other.task.threshold is not None:
            lead += f" {text.label(name)} is cut at {text.label(other.task.threshold)}."
    names = list(dict.fromkeys(row["challenger"] for row in whole))
    findings = [_challenge(name, [r for r in whole if r["challenger"] == name]) for name in names]
    return Section("Challengers", lead, blocks, findings)


def _challenge(name: str, rows: Sequence[Mapping[str, Any]]) -> Finding:
    sides = {
        side: [row for row in rows if row["verdict"].text == side]
        for side in ("better", "worse", "higher", "lower")
    }
    claims = [
        f"{side} on {text.in_prose([row['metric'] for row in found])}"
        for side, found in sides.items()
        if found
    ][:2]
    left_out = max(row["n_missing"] for row in rows)
    detail = (
        [f"{text.counted(left_out, 'row')} are left out of the comparison."] if left_out else []
    )
    if all(row["gain"] is None for row in rows):
        return Finding("doubt", f"No rows can compare the challenger {name}.", " ".join(detail))
    if not claims:
        return Finding(
            "", f"The challenger {name} does not differ beyond chance.", " ".join(detail)
        )
    first = next(found[0] for found in sides.values() if found)
    detail.insert(
        0,
        f"That is beyond chance. Its {first['metric']} is {text.number(first['other_value'])}, "
        f"against this model's {text.number(first['value'])}.",
    )
    tone: Tone = "doubt" if sides["better"] else "good" if sides["worse"] else ""
    return Finding(tone, f"The challenger {name} is {', and '.join(claims)}.", " ".join(detail))
