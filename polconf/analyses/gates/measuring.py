"""Measures the metrics and the row counts of one table, in one scan while no row is lacking."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.audit import tolerant
from polconf.analyses.bootstrap import query_of
from polconf.analyses.frames import left_join, rename_keys
from polconf.analyses.gates.missing_rows import RowNeed, lost_by_class, with_reach
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.targets import RuleTarget, denominators, rows_called
from polconf.analyses.gates.values import DOWN, UP, VALUE, RuleValues, fewest
from polconf.analyses.intervals.estimates import clusters_of, estimate
from polconf.errors import UsageError
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Filter, Step
from polconf.ir.terms import TRUE, Term, count
from polconf.metrics.record import COUNTS, Roles
from polconf.metrics.registry import Request, request
from polconf.queries.query import Display, collect
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import Key, Segments
from polconf.tasks.summary import Needs, Summary
from polconf.tasks.task import CLUSTER, Task

_ALL = pl.col("all_rows")


class Measurements:
    """What the rules need of the data or of the baseline. Its keys go by the names in `by`."""

    def __init__(
        self,
        data: Predictions[Task],
        gate: Gate,
        by: Mapping[str, Key],
        targets: Iterable[RuleTarget],
        more_tallies: Mapping[str, Term] | None = None,
    ) -> None:
        self.gate, self.targets, self._more_tallies = gate, list(targets), more_tallies or {}
        # Rules on findings are there for bad data, which must not stop them.
        self._is_strict = any(target.family != "audit" for target in self.targets)
        self.data = data if self._is_strict else replace(data, task=tolerant(data.task))
        self.task, self.segments = self.data.task, self.data.segments(by.values())
        self.segment_keys = list(by)
        self.keys = [*by, "label"] if gate.per_class else list(by)
        names = [name for target in self.targets for name in target.metrics]
        # The AUC says which way a ks points.
        names += ["roc_auc" for name in names if request(name).metric.name == "ks"]
        self._selection = self.task.select(names, per_class=gate.per_class) if names else None
        self._asked = {one.column: one for one in self._selection.asked} if self._selection else {}
        self._cluster_counts: dict[RowNeed, pl.DataFrame] = {}
        self._guards: dict[RowNeed, tuple[pl.DataFrame, pl.DataFrame | None]] = {}

    def asked(self, name: str) -> Request:
        return self._asked[request(name).column]

    def need(self, name: str) -> RowNeed:
        return RowNeed.of(self.task, self.asked(name), self.gate.averaging)

    def _need_of(self, target: RuleTarget) -> RowNeed | None:
        """For a rule that is not made from metrics."""
        roles = target.roles(self.task.roles)
        if target.metrics or roles is None or ("score" in roles and not self.task.has_scores):
            return None
        return RowNeed(roles)

    @property
    def _roles(self) -> Roles:
        """What a row must have for all the rules to use it."""
        compared = (t.roles(self.task.roles) for t in self.targets if t.uses_baseline)
        roles = frozenset().union(*filter(None, compared), *(a.roles for a in self._asked.values()))
        return (
            roles if roles and ("score" not in roles or self.task.has_scores) else self.task.roles
        )

    @cached_property
    def _tallies(self) -> dict[str, Term]:
        task, found = self.task, {"all_rows": TRUE, **self._more_tallies}
        needs = [self.need(name) for target in self.targets for name in target.metrics]
        for need in filter(None, dict.fromkeys([*needs, *map(self._need_of, self.targets)])):
            found |= need.tallies(task)
        found |= {f"n_missing_{role}": where for role, where in task.reasons(self._roles).items()}
        if any(target.family == "size" for target in self.targets):
            found["complete_rows"] = task.complete(task.roles)
        if any(map(self.compares_predictions, self.targets)):
            flagged = task.columns_read_by(request("selection_rate").metric)["flagged"]
            found["predicted_positive"] = task.has("pred") & flagged
            found["predicted_negative"] = task.has("pred") & ~flagged
        return found

    def compares_predictions(self, target: RuleTarget) -> bool:
        """Whether it is a gap between segments in how two predictions are handed out."""
        of_pred = any("pred" in self.asked(name).roles for name in target.metrics)
        return target.compares_segments and of_pred and not self.task.has_classes

    @cached_property
    def table(self) -> pl.DataFrame:
        """The tallies, each metric as `value_<metric>`, and the rows behind it."""
        task, segments, gate = self.task, self.segments, self.gate
        if self._selection is None:
            return rename_keys(self._tallied(segments), self.segment_keys)
        ranged = [
            self.asked(t.metrics[0]) for t in self.targets if t.family == "metric" and t.interval
        ]
        counted = [asked.roles for asked in self._selection.asked]
        variances = [*dict.fromkeys(ranged)]
        needs = Needs(self._selection, gate.averaging, variances, counted, self._tallies)
        estimates = estimate(task, segments, needs, gate.confidence)

        def finished(step: Step) -> Plan:
            shown = estimates.shown(step)
            keys = [replace(k, name=name) for k, name in zip(shown.keys, self.keys, strict=True)]
            values = [replace(value, name=f"value_{value.name}") for value in shown.values]
            more = [*self._counts(estimates.summary), *map(integer, self._tallies)]
            return replace(shown, keys=keys, values=[*values, *more])

        return query_of(estimates, self.data.engine, Display("check"), finished).collect()

    def _tallied(self, segments: Segments) -> pl.DataFrame:
        task = self.task
        counts = {name: task.n(where) for name, where in self._tallies.items()}
        step = reduce_rows(task, task.rows(segments), segments, counts)
        faults = task.faults() if self._is_strict else []
        plan = Plan(step, segments.internal_outputs, [*map(integer, counts)], [], faults)
        return collect(plan, self.data.engine)

    def _counts(self, summary: Summary) -> Iterable[Output]:
        for asked in self._asked.values():
            behind = clusters_of(asked) if self._counts_clusters(asked) else summary.n(asked)
            yield integer(f"rows_{asked.column}", behind)
        for roles in () if summary.averaged else {asked.roles for asked in self._asked.values()}:
            rows = zip(COUNTS, summary.counts(roles, "rows"), strict=True)
            yield from (double(_count_name(cell, roles), term) for cell, term in rows)
        of_rates = {a.roles for a in self._asked.values() if a.metric.kind in ("rate", "count")}
        for roles in () if summary.averaged else of_rates:
            masses = zip(COUNTS, summary.counts(roles), strict=True)
            yield from (double(_count_name(cell, roles, "mass"), term) for cell, term in masses)

    @cached_property
    def counts(self) -> pl.DataFrame:
        """A row for each segment, with the tallies."""
        counts = self.table.select(*self.segment_keys, *self._tallies)
        return counts.unique(maintain_order=True) if self.gate.per_class else counts

    def sizes(self) -> dict[str, int]:
        """Of the whole table, as `sizes` gives them."""
        counts = self._tallied(self.segments.whole()) if self.segments.overlap else self.counts
        names = [name for name in self._tallies if name.startswith("n_missing_")]
        lacking = counts.select(pl.col(names).sum()).row(0, named=True)
        left_out = sum(lacking.values())
        return {"n": int(counts["all_rows"].sum()) - left_out, "n_missing": left_out} | lacking

    def obstacles(self, target: RuleTarget) -> pl.Series:
        """For each row of `counts`, and a rule that is not made from metrics."""
        if (need := self._need_of(target)) is None:
            return pl.repeat(None, self.counts.height, dtype=pl.String, eager=True)
        return need.obstacles(self.task, self.counts, self.gate.max_missing)

    def answered(self, target: RuleTarget) -> RuleValues:
        """No value, but the rows that have what a rule on drift needs."""
        need = self._need_of(target)
        assert need is not None
        rows, keys = self.counts.with_columns(obstacle=self.obstacles(target)), self.segment_keys
        fields = {"n": _ALL - pl.col(need.name), "obstacle": pl.col("obstacle")}
        if self.task.clustered:
            rows = left_join(rows, self._clusters(need), keys)
            fields |= {"n": pl.col("clusters").fill_null(0), "unit": pl.lit("clusters")}
        return RuleValues.of(rows, keys, **fields)

    def _clusters(self, need: RowNeed) -> pl.DataFrame:
        if need not in self._cluster_counts:
            task, segments = self.task, self.segments
            used = Filter(task.rows(segments), ~need.lacking(task), "used_rows")
            each = Aggregate(used, [*segments.keys, CLUSTER.value], {}, "clusters")
            step = Aggregate(each, segments.keys, {"clusters": count()}, "cluster_counts")
            plan = Plan(step, segments.internal_outputs, [integer("clusters")], [], [])
            found = rename_keys(collect(plan, self.data.engine), self.segment_keys)
            self._cluster_counts[need] = found
        return self._cluster_counts[need]

    def size(self, target: RuleTarget) -> RuleValues:
        complete = pl.col("complete_rows") if target.column != "n_rows" else _ALL
        value = _ALL - complete if target.column == "n_missing" else complete
        return RuleValues.of(self.counts, self.segment_keys, value=value, n=complete)

    def level(self, target: RuleTarget) -> RuleValues:
        name, column = target.metrics[0], f"value_{target.column}"
        if not target.is_error:
            return self.metric(name, target.interval)
        if column not in self.table.columns:
            raise UsageError(
                f"{name} is exact here: only a saved summary has {target.column}. Drop the rule."
            )
        return self.metric(name, "_error").with_fields(doubt=pl.lit(None, pl.String))

    def metric(self, name: str, end: str = "") -> RuleValues:
        """`end` names another of its columns, such as "_low"."""
        asked, need, task = self.asked(name), self.need(name), self.task
        rows, lost = self._guarded(need)
        fields = self._rows_behind(asked) | {"value": pl.col(f"value_{asked.column}{end}")}
        if asked.metric.name == "ks":
            fields["backwards"] = (pl.col("value_roc_auc") < 0.5).fill_null(False)
        if self.gate.per_class and task.labels is None:
            # Another rule's metric may use rows, and so have classes, that this one does not.
            seen = (pl.col(_count_name(cell, asked.roles)) for cell in ("tp", "fp", "fn"))
            rows = rows.filter(pl.sum_horizontal(seen) > 0)
        if lost is not None:
            rows = rows.with_columns(value=pl.col(f"value_{asked.column}").cast(pl.Float64))
            rows = self._with_reach(rows, lost, asked, need)
            fields |= {"down": VALUE - pl.col("least"), "up": pl.col("most") - VALUE}
            fields["doubt"] = pl.col("doubt")
        values = RuleValues.of(rows, self.keys, obstacle=pl.col("obstacle"), **fields)
        if (error := f"value_{asked.column}_error") not in rows.columns:
            return values
        bound = rows[error].fill_null(0.0)
        text = "the summary leaves an error of up to " + bound.round_sig_figs(2).cast(pl.String)
        doubt = pl.coalesce("doubt", pl.when(bound > 0).then(text))
        return values.with_fields(down=DOWN + bound, up=UP + bound, doubt=doubt)

    def _counts_clusters(self, asked: Request) -> bool:
        return self.task.clustered and asked.metric.kind != "count"

    def _rows_behind(self, asked: Request) -> dict[str, pl.Expr]:
        """The metric's smallest denominator, in rows or clusters."""
        if self._counts_clusters(asked):
            return {"n": pl.col(f"rows_{asked.column}"), "unit": pl.lit("clusters")}
        if self.task.has_classes and not self.gate.per_class:
            return {"n": pl.col(f"rows_{asked.column}")}
        return dict(_smallest_denominator(frozenset(denominators(asked)), asked.roles))

    def _guarded(self, need: RowNeed) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The table with its `obstacle`, and the classes that lack too many rows, if any do."""
        if need not in self._guards:
            task, most, lost = self.task, self.gate.max_missing, None
            if need.may_lose_a_class(task, self.counts, most):
                lost = lost_by_class(self.data, self.segments, self.segment_keys, need, most)
            rows = self.table.hstack([need.obstacles(task, self.table, most).alias("obstacle")])
            self._guards[need] = rows, None if lost is None or lost.is_empty() else lost
        return self._guards[need]

    def _with_reach(
        self, rows: pl.DataFrame, lost: pl.DataFrame, asked: Request, need: RowNeed
    ) -> pl.DataFrame:
        if self.gate.per_class:
            gone = lost.select(self.keys).join(rows, self.keys, how="anti", nulls_equal=True)
            rows = pl.concat(
                [rows, left_join(gone, self.counts, self.segment_keys)], how="diagonal"
            )
        masses = {cell: _count_name(cell, asked.roles, "mass") for cell in COUNTS}
        rows = rows.with_columns(**{c: name for c, name in masses.items() if name in rows.columns})
        return with_reach(
            rows, lost, self.segment_keys, self.task, asked, self.gate.averaging, need
        )


@cache
def _smallest_denominator(of: frozenset[frozenset[str]], roles: Roles) -> Mapping[str, pl.Expr]:
    def size(cells: frozenset[str]) -> pl.Expr:
        return pl.sum_horizontal(_count_name(cell, roles) for cell in cells)

    return fewest({rows_called(cells, roles): size(cells) for cells in of})


def _count_name(cell: str, roles: Roles, measure: str = "count") -> str:
    return "_".join([measure, cell, *sorted(roles)])
