"""Rewrites the steps that SQL has no clause for into ones that it has."""

from __future__ import annotations

from collections import defaultdict
from typing import Protocol

from polconf.backends.sql.dialects import Dialect
from polconf.backends.sql.scored import banded, by_rows, merged
from polconf.ir import steps
from polconf.ir.steps import Aggregate, Filter, Join, Select, Step, Values, derive, keep
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    cases,
    col,
)
from polconf.ir.two_stage import TwoStage


class _Ranking(Protocol):
    def sweep(self, step: steps.Sweep) -> Step: ...

    def rank(self, step: steps.Rank) -> Step: ...


_RANKINGS: dict[str, _Ranking] = {"merged": merged, "rows": by_rows, "banded": banded}


def expand(step: Step, dialect: Dialect) -> Step:
    match step:
        case steps.Stack():
            return _stack(step)
        case Aggregate(few=[_, *_]):
            split = TwoStage(step.few)
            over_cells = {name: split(term) for name, term in step.columns.items()}
            cells = Aggregate(step.input, [*step.keys, *step.few], split.parts, "label_cells")
            return Aggregate(cells, step.keys, over_cells, step.title)
        case steps.Top(keys=[_, *_]):
            place = ROW_NUMBER.over(step.keys, step.order)
            numbered = derive(step.input, {"place": place}, "numbered")
            return Select(
                Filter(numbered, col("place") <= step.limit), keep(step.names), step.title
            )
        case steps.Sweep():
            return _RANKINGS[dialect.ranking].sweep(step)
        case steps.Rank():
            return _RANKINGS[dialect.ranking].rank(step)
        case steps.Placements() if dialect.has_tie_frames:
            return by_rows.place(step, numbers=dialect.ranking == "rows")
        case steps.Placements():
            return merged.place(step)
    return step


def _stack(step: steps.Stack) -> Step:
    variants = Values({"variant": range(len(step.variants))}, "variants")

    def column(name: str) -> Term:
        users: dict[Term, list[int]] = defaultdict(list)
        for index, variant in enumerate(step.variants):
            users[variant[name]].append(index)
        *others, last = users
        branches = [(col("variant").is_in(users[term]), term) for term in others]
        return cases(branches, last) if others else last

    repeated = Join(step.input, variants, (), title="repeated")
    return Select(repeated, {name: column(name) for name in step.names}, step.title)
