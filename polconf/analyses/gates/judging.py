"""Holds measured values against rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from polconf.analyses.frames import left_join
from polconf.analyses.gates.chance import allow_for_chance
from polconf.analyses.gates.missing_windows_and_segments import ExpectedSegments
from polconf.analyses.gates.rule_files import Gate
from polconf.analyses.gates.values import DOWN, UP, VALUE, N, RuleValues, holds, note_where, whole
from polconf.metrics.record import Roles
from polconf.metrics.rules import Rule

_BOUND, _HOLDS, _NOTE = pl.col("bound"), pl.col("holds"), pl.col("note")


def judge(
    gate: Gate, measured: Mapping[Rule, RuleValues], expected: ExpectedSegments, roles: Roles
) -> tuple[pl.DataFrame, int]:
    """A row for each rule and segment that is due, in the order of the rules, and how many more
    there will be. `roles` are those of the task."""
    about = [
        {
            "rule": rule.text,
            "bound": rule.bound,
            "holds_below": "<" in rule.comparison or rule.comparison == "!=",
            "holds_at": rule.comparison in ("<=", "==", ">="),
            "holds_above": ">" in rule.comparison or rule.comparison == "!=",
            "is_count": target.is_count,
            "is_about_rows": target.family in ("size", "audit"),
            "wants_high": target.wants_high_metric(rule),
            "needs_truth": target.needs_truth(roles),
            "no_difference": target.at_no_difference,
            "is_warning": rule in gate.warnings,
        }
        for rule, target in gate.targets.items()
    ]
    rules = (
        pl.DataFrame(about, infer_schema_length=None)
        .cast({"no_difference": pl.Float64})
        .with_row_index("place")
    )
    alike: dict[tuple[tuple[str, ...], int | None], dict[int, pl.DataFrame]] = defaultdict(dict)
    for place, rule in enumerate(gate.targets):
        values = measured[rule]
        rows = values.rows.with_columns(place=pl.lit(place, pl.UInt32))
        # Each rule has the classes of its own metric.
        alike[tuple(values.keys), place if "label" in values.keys else None][place] = rows
    parts = []
    for (keys, _), found in alike.items():
        wanted, rows = rules[list(found)], expected.typed(pl.concat(found.values()))
        grid = expected.rows(keys, rows.select(keys) if "label" in keys else None)
        wanted = wanted.join(grid, how="cross", maintain_order="left_right")
        parts.append(left_join(wanted, rows, ["place", *keys]))
    table = pl.concat(parts, how="diagonal").sort("place", maintain_order=True)
    table = _with_status(table, gate.min_n)
    status, is_warning = pl.col("status"), pl.col("is_warning")
    early = expected.not_yet_due(table)
    if (early | table["is_warning"]).all() and early.any():
        # A gate does not pass on nothing.
        waiting = {"status": "insufficient", "note": "it is too early to judge this window"}
        table = table.with_columns(
            pl.when(early).then(pl.lit(text)).otherwise(name).alias(name)
            for name, text in waiting.items()
        )
        early &= False
    table = allow_for_chance(
        table.filter(~early), [measured[r] for r in gate.targets], expected, gate.ci
    )
    warned = pl.when(is_warning & (status != "pass")).then(pl.lit("warn")).otherwise(status)
    return table.with_columns(status=warned), int(early.sum())


def _with_status(rows: pl.DataFrame, min_n: int) -> pl.DataFrame:
    absent, is_count, doubt = N.is_null(), pl.col("is_count"), pl.col("doubt")
    rows = rows.with_columns(
        VALUE.fill_nan(None),
        pl.col("down", "up").fill_nan(0.0).fill_null(0.0),
        N.fill_null(0),
        obstacle=pl.when(absent).then("if_absent").otherwise("obstacle"),
    ).with_columns(holds=holds(VALUE))
    least, most = VALUE - DOWN, VALUE + UP
    overturned = doubt.is_not_null() & (
        (holds(least) != _HOLDS) | (holds(most) != _HOLDS) | _BOUND.is_between(least, most, "none")
    )
    too_few = pl.when(is_count).then((N == 0) & _HOLDS).otherwise(N.lt(max(min_n, 1)))
    needed = pl.when(is_count).then(1).otherwise(max(min_n, 1))
    unit = pl.when(N == 1).then(pl.col("unit").str.replace("s\\b", "")).otherwise("unit")
    few_text = pl.format("{} {}, {} needed", whole(N), unit, whole(needed))
    note = (
        # A count of bad rows that is too high stays so, whatever else is wrong.
        pl.when(is_count & pl.col("is_about_rows") & ~_HOLDS)
        .then(None)
        .when(pl.col("obstacle").is_not_null())
        .then("obstacle")
        .when(VALUE.is_null() & doubt.is_not_null())
        .then(doubt)
        .when(too_few)
        .then(note_where(rows, too_few, few_text))
        .when(VALUE.is_null())
        .then(pl.lit("the value is undefined"))
        .when(overturned)
        .then(doubt + ", which could overturn the rule")
    )
    backwards = _NOTE.is_null() & pl.col("backwards") & pl.col("wants_high")
    status = (
        pl.when(_NOTE.is_not_null())
        .then(pl.lit("insufficient"))
        .when(_HOLDS & ~backwards)
        .then(pl.lit("pass"))
        .otherwise(pl.lit("fail"))
    )
    explained = pl.when(backwards).then(pl.lit("the score ranks negatives above positives"))
    return rows.with_columns(note=note).with_columns(status=status, note=explained.otherwise(_NOTE))
