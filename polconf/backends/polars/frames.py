"""Steps as a `pl.LazyFrame`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import polars as pl

from polconf.backends.polars.expressions import lower
from polconf.ir import steps
from polconf.ir.steps import Step
from polconf.ir.terms import Term, any_of, col, total


def to_frame(
    root: Step,
    read: Callable[[steps.Scan], pl.LazyFrame],
    sort: Callable[[Callable[[Step], pl.LazyFrame], steps.Scored], pl.LazyFrame],
    *,
    wide: bool,
) -> pl.LazyFrame:
    """`sort` runs a step over sorted scores at once, given the frame of any step before it.

    For `wide`, see `lower`.
    """
    uses = Counter(source for step in root.walk() for source in step.inputs)

    def exprs(columns: Mapping[str, Term]) -> list[pl.Expr]:
        return [_lowered(name, term, wide) for name, term in columns.items()]

    def select(rows: pl.LazyFrame, columns: Mapping[str, Term]) -> pl.LazyFrame:
        if any(term.op == "col" for term in columns.values()):
            return rows.select(exprs(columns))
        # This keeps the number of rows even when every term is a constant.
        return rows.with_columns(exprs(columns)).select(list(columns))

    @cache
    def frame(step: Step) -> pl.LazyFrame:
        built = build(step)
        return built.cache() if uses[step] > 1 and step.is_reduced else built

    def build(step: Step) -> pl.LazyFrame:
        match step:
            case steps.Scan():
                return read(step)
            case steps.Values():
                return pl.LazyFrame({name: list(values) for name, values in step.columns.items()})
            case steps.Select():
                return select(frame(step.input), step.columns)
            case steps.Filter():
                return frame(step.input).filter(lower(step.condition))
            case steps.Aggregate(keys=[]):
                shared, columns = _hoist_shared(step.columns)
                return frame(step.input).with_columns(exprs(shared)).select(exprs(columns))
            case steps.Aggregate():
                grouped = frame(step.input).group_by(step.keys).agg(exprs(step.columns))
                if step.held and root.sorts:
                    return grouped.collect(engine="streaming").lazy()
                return grouped
            case steps.Stack():
                rows = frame(step.input).cache()
                parts = [select(rows, variant) for variant in step.variants]
                return pl.concat(parts, how="vertical_relaxed")
            case steps.Explode():
                return frame(step.input).explode(step.column, empty_as_null=True)
            case steps.Unnest():
                from polconf.backends.polars.vectors import unnest

                return unnest(frame(step.input), step.vectors, step.width, step.place)
            case steps.Top():
                return _top(frame(step.input), step)
            case steps.Join(on=[]):
                return frame(step.left).join(frame(step.right), how="cross", maintain_order="left")
            case steps.Join():
                right = frame(step.right)
                return frame(step.left).join(right, step.on, how=step.how, nulls_equal=True)
            case steps.Union():
                parts = [frame(part).select(step.names) for part in step.parts]
                return pl.concat(parts, how="vertical_relaxed")
            case steps.Scored():
                return sort(frame, step)
        raise TypeError(step)

    return frame(root)


@lru_cache(maxsize=2048)
def _lowered(name: str, term: Term, wide: bool) -> pl.Expr:
    """On a small table, building the expressions takes longer than running them."""
    return lower(term, wide=wide).alias(name)


def _hoist_shared(columns: Mapping[str, Term]) -> tuple[dict[str, Term], dict[str, Term]]:
    """Names each test of a column for a value, and each formula that is summed.

    Polars would compare anew for a test's negation, and compute the formula for each condition.
    """
    names: dict[Term, str] = {}

    def named(term: Term) -> Term:
        return col(names.setdefault(term, f"shared_{len(names)}"))

    def name(term: Term) -> Term | None:
        if term.op == "sum" and term.args[0].args and term.args[0].columns():
            return total(named(term.args[0]), term.args[1].rewrite(name))
        if term.op not in ("eq", "is_in") or any(arg.args for arg in term.args):
            return None
        return any_of(named(term.args[0].eq(value)) for value in term.args[1:])

    rest = {key: term.rewrite(name) for key, term in columns.items()}
    return {alias: shared for shared, alias in names.items()}, rest


def _top(rows: pl.LazyFrame, step: steps.Top) -> pl.LazyFrame:
    order = [lower(term) for term in step.order]
    if step.limit == 1:
        # One pass leaves only the rows that tie for the lead, so that the sort is short.
        lead = order[0].min().over(step.keys) if step.keys else order[0].min()
        rows = rows.filter(order[0].eq_missing(lead))
    ordered = rows.sort(order, nulls_last=True)
    if not step.keys:
        return ordered.head(step.limit)
    return ordered.filter(pl.int_range(pl.len()).over(step.keys) < step.limit)
