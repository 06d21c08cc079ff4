"""Binary tasks made from class scores, so that whatever works on two classes works on those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polconf.ir.plan import Fault, Output
from polconf.ir.steps import Join, Select, Step, Table, derive, keep
from polconf.ir.terms import Term, col, largest, when
from polconf.ir.vectors import label_at
from polconf.metrics.record import Role
from polconf.tasks.binary import BinaryTask, ScoreIs
from polconf.tasks.class_scores import CLASS_ORDER, ScoredClasses
from polconf.tasks.segments import Key, Segments
from polconf.tasks.task import CLUSTER, TRUTH, Check


class ClassSegments(Segments):
    """Each segment of the rows, once for each class."""

    def __init__(self, of_rows: Segments, task: ScoredClasses) -> None:
        vars(self).update(vars(of_rows))
        self.of_rows, self._task = of_rows, task
        self.keys = [*of_rows.keys, CLASS_ORDER.value]
        self.names = [*of_rows.names, CLASS_ORDER.value]

    def _each(self) -> Iterable[tuple[str, Key, pl.DataType | None]]:
        return self.of_rows._each()

    def expand(self, step: Step) -> Step:
        return self.of_rows.expand(step)

    @property
    def columns(self) -> list[str]:
        return [*self.of_rows.columns, "label"]

    @property
    def outputs(self) -> list[Output]:
        label = label_at(CLASS_ORDER, self._task.labels or ())
        return [*self.of_rows.outputs, self._task.label_output("label", label)]

    @property
    def order(self) -> list[Term]:
        return [*self.of_rows.order, CLASS_ORDER]


class _Decisions(Table):
    """The two columns that `VersusRest` makes for itself."""

    columns, files = ("actual", "score"), ()

    def __init__(self, score: pl.DataType | None) -> None:
        self._dtypes = {"actual": pl.Boolean(), "score": score or pl.Float64()}

    def resolve(self, name: str, role: str | None = None) -> str:
        return name

    def dtype(self, name: str) -> pl.DataType:
        return self._dtypes[name]


class VersusRest(BinaryTask):
    """By `ClassSegments`, each class against the rest. By others, whether the top class is true."""

    def __init__(self, whole: ScoredClasses, checks: Sequence[Check], score_is: ScoreIs) -> None:
        is_exact = not whole.derived and whole.dtypes["score"] == pl.Float32
        super().__init__(
            _Decisions(pl.Float32() if is_exact else None),
            truth="actual" if whole.has_truth else None,
            score="score",
            score_is=score_is,
            missing_pred=whole.settings["missing_pred"],
        )
        self.source, self._whole = whole.source, whole
        self.weighted, self.counted = whole.weighted, whole.counted
        self.clustered = whole.clustered
        shared = ("mass", "repeats", "has_weight", CLUSTER.value)
        self._shared = keep([name for name in shared if name in whole.definitions])
        self.definitions |= self._shared
        self._flags, faults = whole.checked(checks)
        self._faults = {f"classes_{fault.column}": fault for fault in faults}
        self.checks += [
            Check(name, largest(col(fault.column)) > 0, fault.message, [])
            for name, fault in self._faults.items()
        ]

    def fault(self, check: Check, voids: Sequence[str] | None = None) -> Fault:
        if check.name in self._faults:
            return replace(self._faults[check.name], column=check.column)
        return super().fault(check, voids)

    def checks_for(self, roles: Iterable[Role]) -> list[Check]:
        """The whole task's checks cover the scores."""
        return []

    def rows(
        self,
        segments: Segments,
        columns: Mapping[str, Term] | None = None,
        reads: Mapping[str, str] | None = None,
    ) -> Step:
        whole, flags = self._whole, keep(self._flags.names)
        of_rows = segments.of_rows if isinstance(segments, ClassSegments) else segments
        read = keep(list(reads or ()))
        rows: Step = Join(whole.rows(of_rows, read, reads), self._flags, (), title="checked_rows")
        if isinstance(segments, ClassSegments):
            present = {"has_score": whole.has("score"), "has_label": whole.has("truth")}
            carried = keep(of_rows.keys) | self._shared | flags | read | present
            rows, score, actual = whole.class_rows(rows, carried), col("score"), col("actual")
            actual = when(col("has_label"), actual)
        else:
            score, actual = whole.top_score, TRUTH.eq(col("leader"))
        raw = {"raw_truth": actual, "raw_score": when(col("has_score"), score)}
        own = keep(segments.keys) | flags | self.definitions | dict(columns or {})
        return Select(derive(rows, raw, "decisions"), own, "binary_rows")
