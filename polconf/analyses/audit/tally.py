"""The audit of a table: its cells, a tally for each segment, and a row for each finding."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import polars as pl

from polconf.analyses.audit import scan as audit_cells
from polconf.analyses.audit.findings import KINDS, Finding, findings
from polconf.analyses.audit.scan import N
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Rank,
    Select,
    Stack,
    Step,
    Values,
    keep,
    with_matches,
)
from polconf.ir.terms import Term, call, coalesce, col, columns_of, largest, lit, total, when
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import PRED, Task

CONTRADICTIONS = "pred_contradicts_score"
NO_ROWS = when(coalesce(N, 0).eq(0), 1, 0)
_LABEL_MARKS = {"has_stranger", "has_twin", "has_novel"}


class AuditPlan:
    def __init__(
        self,
        task: Task,
        segments: Segments,
        ids: Sequence[str] = (),
        wanted: Collection[str] | None = None,
    ) -> None:
        """Looks for the `wanted` findings or all."""
        self.task, self.segments = task, segments
        possible = findings(task, segments, has_id=bool(ids))
        self.findings = [f for f in possible if wanted is None or f.name in wanted]
        self._sums = {"n": total(N).cast("int")} | {
            f.name: f.rows.cast("int") for f in self.findings
        }
        terms = [*self._sums.values(), *(term for f in self.findings for term in f.examples)]
        self._used = columns_of(terms)
        self.cells = audit_cells.cells(task, segments, ids, self._used)

    def marked(self, cells: Step) -> Step:
        for key in audit_cells.text_keys(self.segments):
            if f"{key}_usual" in self._used:
                cells = audit_cells.mark_spellings(cells, key, col(key).cast("text"), N)
        if self._used & _LABEL_MARKS:
            cells = audit_cells.label_records(self.task, cells, self.segments)
        return cells

    def tally(self, marked: Step) -> Step:
        """A row for each segment, with `n` and the rows of each finding."""
        return Aggregate(marked, self.segments.keys, self._sums, "tally")

    def over_rows(self) -> dict[str, Term] | None:
        """The findings as conditions on a task's rows, if each row speaks for itself in all."""
        meanings = {"state": audit_cells.state(self.task)} if "state" in self._used else {}
        counts = {}
        for finding in self.findings:
            rows = finding.rows
            if rows.op != "sum" or not rows.columns() <= {"n", "state", "truth", "pred"}:
                return None
            counts[finding.name] = rows.args[1].substitute(meanings)
        return counts

    @property
    def needs_sort(self) -> bool:
        """Whether the tally says only if predictions contradict scores, and not how many."""
        return isinstance(self.task, BinaryTask) and CONTRADICTIONS in self._sums

    def contradictions(self) -> Step:
        """The fewest predictions that would have to change for one threshold to explain all."""
        task, keys = self.task, self.segments.keys
        assert isinstance(task, BinaryTask)
        rows = Filter(task.rows(self.segments), SCORE.is_number() & PRED.not_null(), "predicted")
        columns = keep(keys) | {"score": task.oriented(SCORE), "actual": task.answer}
        columns |= {"mass": col("repeats")} if task.counted else {}
        explained = largest(col("tp") - col("fp"))
        changes = largest(col("positives")) - call("greatest", explained, 0.0)
        return Rank(Select(rows, columns, "scored_rows"), keys, {"changes": changes})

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
        variants = [
            keep([*keys, "n"]) | {"kind": lit(kinds.index(name)), "affected": rows.cast("int")}
            for name, rows in counts.items()
        ]
        found: Step = Filter(Stack(tally, variants, "candidates"), col("affected") > 0, "findings")
        if examples is not None:
            found = Join(found, examples, [*keys, "kind"])

        def text(name: str, values: Sequence[str]) -> Output:
            return Output(name, call("pick", col("kind"), *values), pl.String())

        severities, messages = zip(*KINDS.values(), strict=True)
        shown_examples = coalesce(col("examples"), "")
        values = [
            text("severity", severities),
            integer("count", col("affected")),
            double("share", col("affected").cast("double") / N),
            *([] if examples is None else [Output("examples", shown_examples, pl.String())]),
            text("message", messages),
        ]
        shown = [*self.segments.outputs, text("finding", kinds)]
        order = [*self.segments.order, col("kind")]
        return Plan(found, shown, values, order, [])
