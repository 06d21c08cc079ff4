"""Reduces rows to cells, in one scan that no value can stop, and finds what any task can show."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import inf

import polars as pl

from polconf.analyses.audit.findings import (
    ABSENT,
    FINE,
    HIGH,
    INFINITE,
    LOW,
    NAN,
    OUTSIDE,
    RANKED,
    STATE,
    Finding,
    N,
    ends,
    part,
    spread,
)
from polconf.analyses.audit.labels import misspelt, spellings, text_keys
from polconf.errors import option
from polconf.ir.steps import (
    Aggregate,
    Step,
    derive,
    keep,
)
from polconf.ir.terms import (
    FALSE,
    TRUE,
    Term,
    all_of,
    any_of,
    call,
    cases,
    coalesce,
    col,
    count,
    largest,
    lit,
    smallest,
    total,
    when,
)
from polconf.tasks.class_table import unknown_label_check
from polconf.tasks.segments import Segments
from polconf.tasks.task import LABEL, OUTSIDE_UNIT, PRED, TRUTH, Task

# An honest model often gives fewer rows than these the same prediction.
_CONSTANT_ROWS = 20


class TaskAudit:
    """What can be found in any task. Subclasses add what follows from one label and from scores."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.scores: list[Term] = []
        """As the table holds them."""
        self.given: dict[str, Term] = {}
        """More columns, for scores that a clean row holds in another form."""

    @property
    def expects_probabilities(self) -> bool:
        return self.task.score_is in (None, "probability", "confidence")

    def faulty_scores(self) -> list[tuple[Term, int]]:
        """Conditions on a row, each with its `state`. The first that holds counts."""
        found = [
            (any_of(score.is_null() for score in self.scores), ABSENT),
            (any_of(~score.is_number() for score in self.scores), NAN),
            (any_of(call("abs", score).eq(inf) for score in self.scores), INFINITE),
        ]
        return [*found, (OUTSIDE_UNIT, OUTSIDE)] if self.expects_probabilities else found

    @property
    def state(self) -> Term:
        return cases(self.faulty_scores(), FINE)

    def score_parts(self) -> tuple[dict[str, Term], dict[str, Term]]:
        """More columns for the rows, and aggregates over them."""
        return {}, {}

    @property
    def _misshapen(self) -> dict[str, Term]:
        """For each kind of fault that the task's lists can have: a row's offending value."""
        starts = {"wrong_length": "invalid_length_", "bad_indicator": "invalid_indicator_"}
        names = self.task.definitions
        found = {kind: [col(n) for n in names if n.startswith(s)] for kind, s in starts.items()}
        return {kind: coalesce(*columns, None) for kind, columns in found.items() if columns}

    def row_total(self, value: Term) -> Term:
        return total(value * col("repeats") if self.task.counted else value)

    def cells(self, segments: Segments, ids: Sequence[str], used: Collection[str]) -> Step:
        """A row for each segment, pair of labels and `state`: `n` and the `used` aggregates."""
        task = self.task
        reads = {f"raw_id_{index}": task.source.resolve(name) for index, name in enumerate(ids)}
        multipliers = [role for role in ("weight", "count") if f"raw_{role}" in task.reads]
        given = {f"given_{role}": col(f"raw_{role}").cast("double") for role in multipliers}
        rows = task.rows(segments, given | self.given | keep(list(reads)), reads)
        # A row is no duplicate of its own copy in the next rolling window.
        rows = segments.each_row_once(rows)
        keys = [name for name in task.cell_columns if name != "has_score"]
        columns: dict[str, Term] = {}
        parts: dict[str, Term] = {}
        if task.has_scores:
            columns, parts = self.score_parts()
            columns["state"] = self.state
            keys.append("state")
        for role in multipliers:
            invalid = col(f"invalid_{role}")
            parts |= {
                f"no_{role}": task.n(~col(f"given_{role}").is_number()),
                f"bad_{role}": task.n(invalid.not_null()),
            }
            parts |= spread(role, invalid)
        if "invalid_id" in task.definitions:
            repeated = col("invalid_id")
            parts |= {"relabelled": task.n(repeated.not_null())} | spread("relabelled", repeated)
        for kind, odd in self._misshapen.items():
            parts |= {kind: task.n(odd.not_null())} | spread(kind, odd)
        if reads:
            known = all_of(col(name).not_null() for name in reads)
            columns["shares_id"] = known & (count().over(list(reads)) > 1)
            first, dtype = col("raw_id_0"), task.source.dtype(reads["raw_id_0"])
            plain = dtype is None or dtype.is_numeric() or dtype.is_temporal()
            parts |= {"no_id": task.n(~known), "repeated": task.n(col("shares_id"))}
            shown = first if plain else lit("(bytes)") if dtype == pl.Binary else first.cast("text")
            parts |= spread("id", shown, col("shares_id"))

        wanted = {name: term for name, term in parts.items() if name in used}
        cells = Aggregate(
            segments.in_windows(derive(rows, columns, "inspected_rows")),
            [*segments.keys, *keys],
            {"n": task.n().cast("int")} | wanted,
            "cells",
        )
        return derive(
            segments.cells(cells),
            task.typed_labels() | ({} if "state" in keys else {"state": lit(FINE)}),
            "typed",
        )

    def known_labels(self, records: Step, twin: Term) -> tuple[Step, Term]:
        """Where a record's label is one that the task accepts. `twin` marks a misspelt one."""
        if (named := self.task.labels) is not None:
            (stranger,) = unknown_label_check(named, [LABEL], "labels").evidence
            return records, stranger.is_null()
        fraction = self.task.label_type.is_fraction(LABEL)
        return records, TRUE if fraction == FALSE else ~(fraction & col("side").eq(1))

    def contradictions(self, segments: Segments) -> Step | None:
        """Where `pred_contradicts_score` only says if there are any: a step with their number."""
        return None

    def findings(self, segments: Segments, *, has_id: bool) -> Iterator[Finding]:
        """Those that the task's columns allow, and that lie in its rows."""
        task = self.task
        for role in ("truth", "pred"):
            if f"raw_{role}" in task.reads:
                yield Finding(f"missing_{role}", total(N, col(role).is_null()))
        for role in ("weight", "count"):
            if f"raw_{role}" in task.reads:
                yield Finding(f"missing_{role}", part(f"no_{role}"))
                yield Finding(f"bad_{role}", part(f"bad_{role}"), ends(role))
        if has_id:
            yield Finding("missing_id", part("no_id"))
            yield Finding("duplicate_id", part("repeated"), ends("id"))
        if "invalid_id" in task.definitions:
            yield Finding("duplicate_label", part("relabelled"), ends("relabelled"))
        yield from (Finding(kind, part(kind), ends(kind)) for kind in self._misshapen)
        yield from self._of_labels()
        if keys := text_keys(segments):
            twins = [term for key in keys for term in spellings(key, misspelt(key))]
            yield Finding("segment_spelling", total(N, any_of(map(misspelt, keys))), twins)
        if task.has_scores:
            yield Finding("missing_score", total(N, STATE.eq(ABSENT)))
            yield Finding("nan_score", total(N, STATE.eq(NAN)))
            yield self.in_state("infinite_score", INFINITE)
            yield self.in_state("score_out_of_range", OUTSIDE)
            constant = when(self.has_constant_score, total(N, RANKED), 0)
            yield Finding("constant_score", constant, [when(RANKED, LOW)])
        if task.has_truth and task.exclusive:
            yield Finding("one_class", self.of_labelled(self.is_constant(TRUTH)), [TRUTH])
        yield from self.of_model()

    def _of_labels(self) -> Iterator[Finding]:
        def marked(name: str, mark: str, advice: str = "") -> Finding:
            rows = total(N, col(f"has_{mark}").eq(1))
            return Finding(name, rows, [when(col(mark).eq(1), LABEL)], advice)

        task = self.task
        cure = option("labels" if task.has_classes else "positive")
        yield marked("unknown_label", "stranger", f"Check {cure}.")
        if task.label_type.kind == "text":
            rows = total(N, col("has_twin").eq(1))
            yield Finding("label_spelling", rows, spellings("label", col("twin").eq(1)))
        if task.has_classes and task.has_truth:
            yield marked("label_never_true", "novel")

    def of_model(self) -> Iterator[Finding]:
        return iter(())

    @staticmethod
    def in_state(name: str, state: int) -> Finding:
        return Finding(name, total(N, STATE.eq(state)), ends("shown", STATE.eq(state)))

    @staticmethod
    def of_labelled(found: Term) -> Term:
        return when(found, total(N, TRUTH.not_null()), 0)

    @property
    def has_constant_score(self) -> Term:
        return smallest(LOW, RANKED).eq(largest(HIGH, RANKED)) & (total(N, RANKED) > 1)

    def is_constant(self, label: Term) -> Term:
        # Not every engine has a minimum of booleans.
        value = when(label, 1, 0) if self.task.label_type.kind == "bool" else label
        return smallest(value, label.not_null()).eq(largest(value, label.not_null()))

    def constant_prediction(self, constant: Term, answered: Term, advice: str = "") -> Finding:
        rows = total(N, answered)
        if not self.task.has_pred:
            constant &= ~self.has_constant_score
        found = when(constant & (rows >= _CONSTANT_ROWS), rows, 0)
        return Finding("constant_prediction", found, [PRED] if self.task.has_pred else [], advice)
