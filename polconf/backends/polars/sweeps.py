"""The columns of `steps.Sweep`, from rows by `segment` and then from the highest score."""

from __future__ import annotations

import polars as pl

from polconf.ir.steps import Sweep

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

    def at_score(values: pl.Expr) -> pl.Expr:
        """Summed directly: a difference of running sums loses a small weight after large ones."""
        is_alone = pl.col("ends_tie") & pl.col("ends_tie").shift(fill_value=True)
        tie = pl.when(~is_alone).then(pl.col("ends_tie").cum_sum() - pl.col("ends_tie"))
        return pl.when(is_alone).then(values).otherwise(values.sum().over(tie))

    def since_last(name: str) -> pl.Expr:
        return pl.col(name) - pl.when(_IS_FIRST).then(0.0).otherwise(pl.col(name).shift())

    sides = {"pos": "tp", "neg": "fp"}
    tied = {name: pl.col(name).cast(pl.Float64) for name in step.carry}
    tied |= {side: masses[name] for side, name in sides.items() if step.weighted}
    return (
        ordered.with_columns(
            ends_tie=_IS_LAST | _SCORE.ne_missing(_SCORE.shift(-1)),
            **{name: from_top(values) for name, values in masses.items()},
        )
        .with_columns(fn=below("tp"), tn=below("fp"), **{n: at_score(v) for n, v in tied.items()})
        .filter("ends_tie")
        .with_columns(
            **{side: since_last(name) for side, name in sides.items() if side not in tied}
        )
    )
