"""The sections that every report opens with: the gate, the metrics of all rows, and the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from polconf.analyses import rows_in_words
from polconf.analyses.audit import Audit
from polconf.analyses.gates.verdict import Verdict
from polconf.charts import text
from polconf.charts.parts import OVERALL, Result
from polconf.metrics.registry import request
from polconf.metrics.rules import parse_rule
from polconf.report import meanings, provenance
from polconf.report.blocks import Cell, Column, Finding, Line, Section, Table, Tiles, Tone
from polconf.report.context import UNNAMED, ReportContext, Values, identity
from polconf.report.evidence import Evidence, keys_by_rule, metric_named_by

MOST_GATE_GROUPS = 40
_NAMED = {"fail": 200, "insufficient": 5, "warn": 5, "pass": 0}
_TONES: dict[str, Tone] = {
    "pass": "good",
    **dict.fromkeys(("insufficient", "warn", "warning"), "doubt"),
    **dict.fromkeys(("fail", "error"), "bad"),
}
_VERDICTS = {
    "pass": "The gate passed.",
    "insufficient": "The gate did not pass: there is not enough data.",
    "fail": "The gate failed.",
}
_MOST_RULES_TOLD = 3
# Labels have thinned out where a window has less than this much of the usual share.
_THIN = 0.9


def overall(context: ReportContext, names: Sequence[str], row: Mapping[str, Any]) -> Section:
    asked = context.task.select(names).asked
    tiles = Tiles(
        [meanings.explained(context, one) for one in asked],
        [Cell.estimate(row, one.column) for one in asked],
    )
    lead = f"Under each value is its {context.level} confidence interval."
    if context.task.weighted:
        lead += " Rates, matrices and support are weighted; counts of rows are not."
    if context.task.unanswered_is_wrong:
        lead += " A labelled row with no prediction counts as a mistake."
    errors = (row.get(f"{one.column}_error") for one in asked)
    if error := max(filter(None, errors), default=None):
        lead += f" Scores were saved in bins, which moves a value by {text.number(error)} at most."
    return Section("Summary", lead, [tiles])


# The gate.


class _Checks:
    """A gate's table, as far as it may be shown."""

    def __init__(self, context: ReportContext, gate: Verdict, evidence: Evidence | None) -> None:
        self.context, self.evidence = context, evidence
        self.keys, self._keys_of = list(gate.keys), keys_by_rule(gate)
        both = pl.concat([gate.problems, gate.table.filter(status="pass")])
        self.groups = both.partition_by("status", "rule")

    def _values(self, row: Mapping[str, Any]) -> Values:
        return tuple(row[key] for key in self._keys_of[row["rule"]])

    def _segment(self, row: Mapping[str, Any]) -> Values | None:
        """The one of the report's own segments that a check is about, if it is about one."""
        columns = self.context.columns
        if columns and self._keys_of[row["rule"]] in (columns, [*columns, "label"]):
            return self._values(row)[: len(columns)]
        return None

    def _is_hidden(self, row: Mapping[str, Any]) -> bool:
        if (segment := self._segment(row)) is not None:
            return identity(segment) in self.context.hidden
        # Of a gate's own segments, only the rows behind a value are known.
        return bool(self._values(row)) and (row["n"] or 0) < self.context.hide_below

    def value(self, row: Mapping[str, Any]) -> Cell:
        if row["value"] is not None and self._is_hidden(row):
            return Cell("withheld")
        cell = self.context.cell(row, "value", row["n"] or 0, self._segment(row) or ())
        if cell.numbers and row["value"] is not None:
            return replace(cell, text=_beside_rule(row["value"], row["rule"]))
        return cell

    def _note(self, checks: pl.DataFrame) -> str:
        """The one that they share. That of a single segment may give its counts."""
        first = checks.row(0, named=True)
        is_private = checks.height == 1 and (
            self._is_hidden(first) or identity(self._segment(first) or ()) in self.context.rounded
        )
        if is_private or not first["note"] or checks["note"].n_unique() > 1:
            return ""
        return text.label(first["note"], 300)

    def line(self, checks: pl.DataFrame, noun: str = "segment") -> list[Cell | str]:
        first = checks.row(0, named=True)
        where, value = text.counted(checks.height, noun), self.value(first)
        if checks.height == 1:
            where = UNNAMED if self._is_hidden(first) else text.joined(self._values(first))
        else:
            rising = checks.drop_nulls("value").sort("value")
            shown = (
                (cell.text for cell in map(self.value, rows.iter_rows(named=True)) if cell.numbers)
                for rows in (rising, rising.reverse())
            )
            ends = dict.fromkeys(next(texts, text.UNDEFINED) for texts in shown)
            value = Cell(" to ".join(ends))
        return [
            text.label(first["rule"], 120),
            Cell(first["status"], tone=_TONES[first["status"]]),
            *([where or OVERALL] if self.keys else []),
            value,
            self._note(checks),
        ]

    def table(self) -> Table:
        """For each rule and status, the first checks, and then one row for the rest."""
        rows: list[list[Cell | str]] = []
        for checks in self.groups[:MOST_GATE_GROUPS]:
            named = _NAMED[checks["status"][0]]
            rows += map(self.line, checks.head(named).iter_slices(1))
            if checks.height > named:
                rows.append(self.line(checks[named:], "more segment" if named else "segment"))
        rest = sum(checks.height for checks in self.groups[MOST_GATE_GROUPS:])
        notes = (
            [f"{text.counted(rest, 'more check')}, none graver, are not listed."] if rest else []
        )
        columns = [Column("Rule", "name"), Column("Status", "name")]
        if self.keys:
            columns.append(Column(text.joined(self.keys), "name"))
        columns.append(Column("Value"))
        if any(row[-1] for row in rows):
            return Table("", [*columns, Column("Note", "prose")], rows, notes)
        return Table("", columns, [row[:-1] for row in rows], notes)

    def sentence(self, checks: pl.DataFrame) -> str:
        first = checks.row(0, named=True)
        rule, status = text.label(first["rule"], 120), first["status"]
        verb = {"fail": "fails", "warn": "warns", "insufficient": "cannot be judged"}[status]

        def place(row: Mapping[str, Any]) -> str:
            where = self.context.in_words(self._values(row), self._keys_of[row["rule"]])
            where = where or "all rows"
            return where if status == "insufficient" else f"{where} ({self.value(row).text})"

        named = (row for row in checks.iter_rows(named=True) if not self._is_hidden(row))
        places = [*map(place, islice(named, 3))]
        if rest := checks.height - len(places):
            places.append(f"{rest:,} more" if places else text.counted(rest, "small segment"))
        told = f"{rule} {verb} for {text.in_prose(places)}"
        if note := self._note(checks):
            told += f": {note.rstrip('.')}"
        return f"{told}.{self._chance(checks) if status == 'fail' else ''}"

    def _chance(self, checks: pl.DataFrame) -> str:
        """What the report's own rule says of the segments that fail."""
        evidence, rule = self.evidence, checks["rule"][0]
        name = metric_named_by(rule)
        if evidence is None or name is None or self._keys_of[rule] != self.context.columns:
            return ""
        asked = request(name)
        if asked.column not in {one.column for one in evidence.asked if one.metric.better}:
            return ""
        rows = checks.iter_rows(named=True)
        worse = sum(evidence.is_worse(self._values(row), asked.column) for row in rows)
        whole = f"the {text.number(evidence.overall[asked.column])} of all rows"
        if checks.height == 1 and not worse:
            return f" That breaks the rule, but is not worse than {whole} beyond chance."
        if checks.height == 1:
            return f" That is worse than {whole} beyond chance."
        count = f"{worse:,} of them {'is' if worse == 1 else 'are'}" if worse else "None of them is"
        return f" {count} worse than {whole} beyond chance."


def _beside_rule(value: float, rule: str) -> str:
    """0.7996 must not read as 0.800 where it fails `>= 0.8`."""
    if value.is_integer() and 1 < abs(value) < 1e15:
        return text.number(int(value))
    return f"{value:.12g}" if round(value, 3) == parse_rule(rule).bound else text.number(value)


def gate(context: ReportContext, verdict: Verdict, evidence: Evidence | None) -> Section:
    checks = _Checks(context, verdict, evidence)
    passed = verdict.table.filter(status="pass").height
    tally = f"{passed:,} of {text.counted(verdict.table.height, 'check')} passed."
    problems = [group for group in checks.groups if group["status"][0] != "pass"]
    told = [checks.sentence(group) for group in problems[:_MOST_RULES_TOLD]]
    finding = Finding(_TONES[verdict.status], _VERDICTS[verdict.status], " ".join([*told, tally]))
    return Section("Gate", f"{finding.headline} {tally}", [checks.table()], [finding])


# The data.


def data(
    context: ReportContext, names: Sequence[str], id: Any, evidence: Evidence | None
) -> Section:
    roles = context.task.select(names).roles
    sizes = context.sizes.frame if roles == context.task.roles else context.rows_with(roles)
    totals = sizes.select(pl.col("^n(_missing.*)?$").sum()).row(0, named=True)
    rows = f"{rows_in_words(totals)}."
    call = provenance.call("audit", id=id, by=context.by)
    found = context.run(call, lambda data: Audit(data, context.by, id))
    kinds = _audit_lines(context, Result.of(found, len(context.by)))
    detail = [rows, *_thinning_labels(context, evidence)]
    if not kinds:
        checked = "The audit found nothing wrong with the data."
        tone: Tone = "doubt" if totals["n_missing"] else "good"
        return Section("Data", f"{rows} {checked}", [], [Finding(tone, checked, " ".join(detail))])
    errors = sum(kind["severity"] == "error" for kind in kinds)
    counts = [(errors, "error"), (len(kinds) - errors, "warning")]
    headline = f"The data has {text.in_prose([text.counted(*one) for one in counts if one[0]])}."
    # What leaves rows out has just been counted, as have no rows at all.
    others = [k for k in kinds if not totals.get(f"n_{k['finding']}") and k["finding"] != "no_rows"]
    detail += [f"{k['meaning'].rstrip('.')} ({k['extent']})." for k in others[:3]]
    lines: list[Line] = [
        [
            kind["finding"],
            Cell(kind["severity"], tone=_TONES[kind["severity"]]),
            *([kind["where"]] if context.by else []),
            Cell.number(kind["count"]),
            kind["meaning"],
        ]
        for kind in kinds
    ]
    columns = [Column("Finding", "name"), Column("Severity", "name")]
    if context.by:
        columns.append(Column(context.segment_title, "name"))
    table = Table("", [*columns, Column("Count"), Column("Meaning", "prose")], lines)
    finding = Finding("bad" if errors else "doubt", headline, " ".join(detail))
    return Section("Data", rows, [table], [finding])


def _audit_lines(context: ReportContext, found: Result) -> list[dict[str, Any]]:
    """One for each kind. The examples stay out: they are values and ids of single rows."""
    gravest = [pl.col("severity") != "error", -pl.col("count")]
    kinds = []
    for kind in found.frame.sort(gravest, maintain_order=True).partition_by("finding", "severity"):
        first = kind.row(0, named=True)
        where = context.name(tuple(first[key] for key in found.keys))
        extent = text.counted(int(kind["count"].sum()), "row")
        if kind.height > 1:
            where = text.counted(kind.height, "segment")
            extent += f" in {where}"
        elif found.by:
            extent += f", in {context.in_words(tuple(first[key] for key in found.keys))}"
        # The message on missing labels goes on to a share, which is that of one segment.
        message = first["message"].partition(" Label coverage")[0]
        more = {"where": where, "count": kind["count"].sum(), "meaning": text.label(message, 300)}
        kinds.append(first | more | {"extent": extent})
    return kinds


def _thinning_labels(context: ReportContext, evidence: Evidence | None) -> list[str]:
    """Where the latest windows have fewer labels than is usual: from which on."""
    if evidence is None or not evidence.result.times or not context.task.has_truth:
        return []
    time = evidence.result.times[0]
    windows = evidence.result.frame.drop_nulls(time).group_by(time)
    table = windows.agg(pl.col("labelled", "rows").sum()).sort(time)
    share = pl.col("labelled") / pl.col("rows")
    usual = share.filter(share > 0).quantile(0.75)
    is_late = (share < _THIN * usual).cast(pl.Int8).cum_min(reverse=True) == 1
    late, before = table.filter(is_late), table.filter(~is_late)
    if late.is_empty() or before.is_empty():
        return []
    since, earlier = (
        part.select(pl.sum("labelled") / pl.sum("rows")).item() for part in (late, before)
    )
    column = context.columns[evidence.result.keys.index(time)]
    first = context.in_words((late[time][0],), [column])
    return [
        f"Labels {'thin out' if since else 'stop'} from {first}: {text.percent(since)} of the rows "
        f"since then have one, against {text.percent(earlier)} before."
    ]
