"""The columns of `steps.Sweep`, from rows by `segment` and then from the highest score."""

from __future__ import annotations

import polars as pl

from polconf.steps import Sweep

_SEGMENT, _SCORE, _ACTUAL = pl.col("segment"), pl.col("score"), pl.col("actual")
_IS_FIRST, _IS_LAST = (_SEGMENT.ne_missing(_SEGMENT.shift(by)) for by in (1, -1))


def running_sums(ordered: pl.LazyFrame, step: Sweep) -> pl.LazyFrame:
    mass = pl.col("mass") if step.weighted else pl.lit(1.0)
    masses = {"tp": _ACTUAL.cast(pl.Float64) * mass, "fp": (~_ACTUAL).cast(pl.Float64) * mass}

    def within(values: pl.Expr) -> pl.Expr:
        return values.over(_SEGMENT) if step.keys else values

    def from_top(values: pl.Expr) -> pl.Expr:
        if step.weighted or not step.keys:
            return within(values.cum_sum())
        # Whole numbers subtract exactly, and a window is slow over many segments.
        return values.cum_sum() - pl.when(_IS_FIRST).then(values.cum_sum() - values).forward_fill()

    def below(name: str) -> pl.Expr:
        if step.weighted:
            # A total less a running sum would leave a remainder for 0.
            return within(masses[name].cum_sum(reverse=True).shift(-1, fill_value=0.0))
        return pl.when(_IS_LAST).then(name).backward_fill() - pl.col(name)

    def at_score(name: str) -> pl.Expr:
        return pl.col(name) - pl.when(_IS_FIRST).then(0.0).otherwise(pl.col(name).shift())

    reached = {name: from_top(values) for name, values in masses.items()}
    reached |= {name: within(pl.col(name).cast(pl.Float64).cum_sum()) for name in step.carry}
    return (
        ordered.with_columns(**reached)
        .with_columns(fn=below("tp"), tn=below("fp"))
        .filter(_IS_LAST | _SCORE.ne_missing(_SCORE.shift(-1)))
        .with_columns(*map(at_score, step.carry), pos=at_score("tp"), neg=at_score("fp"))
    )
