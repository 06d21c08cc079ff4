"""The audit of a table: its cells, a tally for each segment, and a row for each finding."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import polars as pl

from polconf.analyses.audit import labels
from polconf.analyses.audit.binary import BinaryAudit
from polconf.analyses.audit.findings import KINDS, Finding, N, error_column
from polconf.analyses.audit.multiclass import MulticlassAudit, MultilabelAudit
from polconf.analyses.audit.scan import TaskAudit
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Select,
    Stack,
    Step,
    Values,
    derive,
    keep,
    with_matches,
)
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    call,
    coalesce,
    col,
    columns_of,
    lit,
    null_like,
    total,
    when,
)
from polconf.tasks.binary import BinaryTask
from polconf.tasks.late_labels import LateLabels
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.multilabel import MultilabelTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import Task

CONTRADICTIONS, UNMATCHED, LABEL_ROWS = "pred_contradicts_score", "unmatched_label", "label_rows"
NO_ROWS = when(coalesce(N, 0).eq(0), 1, 0)
_LABEL_MARKS = {"has_stranger", "has_twin", "has_novel"}


def _audit_of(task: Task) -> TaskAudit:
    if isinstance(task, BinaryTask):
        return BinaryAudit(task)
    if isinstance(task, MultilabelTask):
        return MultilabelAudit(task)
    return MulticlassAudit(task) if isinstance(task, MulticlassTask) else TaskAudit(task)


class AuditPlan:
    def __init__(
        self,
        task: Task,
        segments: Segments,
        ids: Sequence[str] = (),
        wanted: Collection[str] = KINDS,
    ) -> None:
        self.task, self.segments, self._audit = task, segments, _audit_of(task)
        possible = self._audit.findings(segments, has_id=bool(ids))
        self.findings = [f for f in possible if f.name in wanted]
        self._sums = {"n": total(N).cast("int")}
        for finding in self.findings:
            self._sums[finding.name] = finding.rows.cast("int")
            if finding.is_error is not None:
                self._sums[str(error_column(finding.name))] = when(finding.is_error, 1, 0)
        terms = [*self._sums.values(), *(term for f in self.findings for term in f.examples)]
        self._used = columns_of(terms)
        self.cells = self._audit.cells(segments, ids, self._used)
        self.contradictions = None
        """If the tally says only whether predictions contradict scores: the step that counts."""
        if CONTRADICTIONS in self._sums:
            self.contradictions = self._audit.contradictions(segments)
        self.coverage = None
        """With late labels: one row, which counts them and those that match no prediction."""
        if isinstance(task.source, LateLabels) and UNMATCHED in wanted:
            self.coverage = task.source.coverage(LABEL_ROWS, UNMATCHED)

    @property
    def names(self) -> set[str]:
        """The findings that it looks for."""
        names = {"no_rows", *(finding.name for finding in self.findings)}
        return names if self.coverage is None else {*names, UNMATCHED}

    def marked(self, cells: Step, *, as_sql: bool = False) -> Step:
        for key in labels.text_keys(self.segments):
            if f"{key}_usual" in self._used:
                cells = labels.mark_spellings(cells, key, col(key).cast("text"), N, as_sql=as_sql)
        if self._used & _LABEL_MARKS:
            cells = labels.label_records(
                self.task, cells, self.segments, self._audit.known_labels, as_sql=as_sql
            )
        return cells

    def tally(self, marked: Step, coverage: Step | None) -> Step:
        """A row for each segment, with `n` and the rows of each finding."""
        tally = Aggregate(marked, self.segments.keys, self._sums, "tally")
        return tally if coverage is None else Join(tally, coverage, (), title="covered")

    def over_rows(self) -> dict[str, Term]:
        """The findings as conditions on a task's rows, if each row speaks for itself in all."""
        if self.coverage is not None or self._audit.given:
            return {}
        meanings = {"state": self._audit.state} if "state" in self._used else {}
        counts = {}
        for finding in self.findings:
            rows = finding.rows
            if rows.op != "sum" or not rows.columns() <= {"n", "state", "truth", "pred"}:
                return {}
            counts[finding.name] = rows.args[1].substitute(meanings)
        return counts

    def with_contradictions(self, tally: Step, contradictions: Step) -> Step:
        joined = Join(tally, contradictions, self.segments.keys)
        counted = when(col(CONTRADICTIONS) > 0, coalesce(col("changes"), 0.0).cast("int"), 0)
        return Select(joined, keep(tally.names) | {CONTRADICTIONS: counted}, "counted_tally")

    def rows(
        self, tally: Step, examples: Step | None = None, only: Sequence[Finding] | None = None
    ) -> Plan:
        """A row for each segment and finding. `examples` is keyed by those: see `kind`."""
        keys, kinds = self.segments.keys, list(KINDS)
        # A table with no rows has no segments either, but it has a finding.
        tally = with_matches(Values({"one": [1]}), tally, (), "at_least_one")
        possible = self.findings if only is None else only
        counts = {f.name: col(f.name) for f in possible} | {"no_rows": NO_ROWS}

        def variant(name: str, rows: Term) -> dict[str, Term]:
            is_error = lit(int(KINDS[name].severity == "error"))
            if KINDS[name].severity == "either":
                is_error = col(str(error_column(name)))
            columns = {"kind": lit(kinds.index(name)), "affected": rows, "is_error": is_error}
            return keep([*keys, "n"]) | {name: term.cast("int") for name, term in columns.items()}

        variants = [variant(name, rows) for name, rows in counts.items()]
        if self.coverage is not None:
            # These labels have no segment, so the first segment's row brings them.
            place = ROW_NUMBER.over((), [*map(col, keys), N])
            tally = derive(tally, {"place": place}, "numbered")
            once = variant(UNMATCHED, when(col("place").eq(1), col(UNMATCHED), 0))
            variants.append(once | {k: null_like(col(k)) for k in keys} | {"n": col(LABEL_ROWS)})
        found: Step = Filter(Stack(tally, variants, "candidates"), col("affected") > 0, "findings")
        if examples is not None:
            found = Join(found, examples, [*keys, "kind"])

        def text(name: str, values: Sequence[str]) -> Output:
            return Output(name, call("pick", col("kind"), *values), pl.String())

        advice = {finding.name: finding.advice for finding in self.findings}
        messages = [f"{kind.message} {advice.get(n, '')}".rstrip() for n, kind in KINDS.items()]
        shown_examples = coalesce(col("examples"), "")
        values = [
            Output("severity", when(col("is_error").eq(1), "error", "warning"), pl.String()),
            integer("count", col("affected")),
            double("share", col("affected").cast("double") / N),
            *([] if examples is None else [Output("examples", shown_examples, pl.String())]),
            text("message", messages),
        ]
        shown = [*self.segments.outputs, text("finding", kinds)]
        order = [*self.segments.order, col("kind")]
        return Plan(found, shown, values, order, [])
