"""The steps over sorted scores, on Polars. They run at once, within a limit on memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import TYPE_CHECKING

import polars as pl

from polconf.backends.polars.expressions import lower
from polconf.backends.polars.ranking import over_positives, sorted_classes
from polconf.steps import Place, Rank, Scored, Sweep
from polconf.terms import columns_of, lit

if TYPE_CHECKING:
    from polconf.backends.polars.classes import Classes

# Whether so many bytes may be used.
Fits = Callable[[float], bool]

_BATCH_ROWS = 1_000_000
# Up to here, Polars alone is faster, and NumPy need not be imported.
_FEW_ROWS = 50_000
# Peak memory, as a multiple of the size of what is held to be sorted.
_RANK_GROWTH, _SWEEP_GROWTH = 8, 24
_SCORE, _ACTUAL = pl.col("score"), pl.col("actual")


class TooLarge(Exception):
    """The rows to be sorted would not fit in the memory that the query may take."""


def _hold(parts: Iterable[pl.DataFrame], growth: int, fits: Fits) -> list[pl.DataFrame]:
    """Keeps the parts, while the work on them, which takes `growth` times their size, fits."""
    held, size = [], 0.0
    for part in parts:
        held.append(part)
        size += part.estimated_size()
        if not fits(size * growth):
            raise TooLarge
    return held


class _Rows:
    """A step's input, read once in batches. The memory of each serves the next."""

    def __init__(self, rows: pl.LazyFrame, step: Scored, fits: Fits) -> None:
        self._keys, self._fits = list(step.keys), fits
        self._scores = step.scores if isinstance(step, Place) else ["score"]
        self._held = [name for name in step.input.names if name not in (*step.keys, "actual")]
        batches = iter(rows.collect_batches(chunk_size=_BATCH_ROWS, maintain_order=False))
        # At least one batch, and up to where the rows are no longer few.
        head = [pl.DataFrame(schema=rows.collect_schema())]
        while (size := sum(map(len, head))) <= _FEW_ROWS and (
            one := next(batches, None)
        ) is not None:
            head.append(one)
        self.few = pl.concat(head).lazy() if size <= _FEW_ROWS else None
        self._batches = chain(iter(head), batches)

    def _split(self, batch: pl.DataFrame) -> list[pl.DataFrame]:
        """Holds only the scores of each class and segment, never the rows with their keys."""
        keys, lists = self._keys, pl.col(self._held).cast(pl.Float64).implode()
        negated = batch.lazy().with_columns(-pl.col(self._scores))
        sides = [negated.filter(side) for side in (_ACTUAL, ~_ACTUAL)]
        grouped = (side.group_by(keys).agg(lists) if keys else side.select(lists) for side in sides)
        return pl.collect_all(grouped, engine="in-memory")

    @contextmanager
    def classes(self, growth: int) -> Iterator[tuple[Classes, pl.DataFrame]]:
        """The rows in NumPy, and the keys of each `segment`."""
        from polconf.backends.polars.classes import Classes

        pieces = chain.from_iterable(map(self._split, self._batches))
        numbered, segments = _numbered(_hold(pieces, growth, self._fits), self._keys)
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
            classes = Classes(numbered, max(segments.height, 1), threads)
            del numbered
            yield classes, segments


def _numbered(
    pieces: list[pl.DataFrame], keys: list[str]
) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """The pieces with the number of each `segment` in place of its keys, and the keys of each."""
    if not keys:
        return [piece.with_columns(segment=0) for piece in pieces], pl.DataFrame()
    every = pl.concat(piece.lazy().select(keys) for piece in pieces)
    segments = every.unique().collect()
    known = segments.lazy().with_row_index("segment")
    ids = every.join(known, keys, nulls_equal=True, maintain_order="left")
    numbers, starts = ids.select("segment").collect(), accumulate(map(len, pieces), initial=0)
    placed = zip(pieces, starts, strict=False)
    return [p.drop(keys).hstack(numbers.slice(start, len(p))) for p, start in placed], segments


def _with_keys(rows: pl.LazyFrame, segments: pl.DataFrame) -> pl.LazyFrame:
    return rows.with_columns(pl.lit(key).gather("segment") for key in segments).drop("segment")


def rank(frame: pl.LazyFrame, step: Rank, fits: Fits) -> pl.LazyFrame:
    rows = _Rows(frame, step, fits)
    if rows.few is not None:
        return _rank_by_expression(rows.few, step)
    with rows.classes(_RANK_GROWTH) as (classes, segments):
        fields = classes.rank_fields(columns_of(step.columns.values())).lazy()
    unit = {} if step.weighted else {"mass": lit(1.0)}
    values = {name: lower(term.substitute(unit)) for name, term in step.columns.items()}
    if not step.keys:
        return fields.select(**values).collect().lazy()
    ranked = fields.set_sorted("segment").group_by("segment").agg(**values).collect()
    return _with_keys(ranked.lazy(), segments)


def _rank_by_expression(rows: pl.LazyFrame, step: Rank) -> pl.LazyFrame:
    mass = pl.col("mass").cast(pl.Float64) if step.weighted else None
    classes = sorted_classes(_SCORE, _ACTUAL, mass)
    values = over_positives(classes, step.columns, weighted=step.weighted)
    ranked = (
        rows.group_by(step.keys).agg(values=values) if step.keys else rows.select(values=values)
    )
    return ranked.unnest("values").collect(engine="in-memory").lazy()


def place(frame: pl.LazyFrame, step: Place, fits: Fits) -> pl.LazyFrame:
    with _Rows(frame, step, fits).classes(_RANK_GROWTH) as (classes, segments):
        return _with_keys(classes.placements(step.scores).lazy(), segments)


def sweep(frame: pl.LazyFrame, step: Sweep, fits: Fits) -> pl.LazyFrame:
    rows = _Rows(frame, step, fits)
    if rows.few is not None:
        ordered = rows.few.sort(*step.keys, "score", descending=True)
        return _running_sums(ordered, step, step.keys).collect(engine="in-memory").lazy()
    with rows.classes(_SWEEP_GROWTH) as (classes, segments):
        ordered = classes.merged().lazy().set_sorted("segment")
    return _with_keys(_running_sums(ordered, step, ["segment"] * bool(step.keys)), segments)


def _running_sums(ordered: pl.LazyFrame, step: Sweep, keys: Sequence[str]) -> pl.LazyFrame:
    """From rows that are in order of their keys, and then from the highest score."""

    def within(values: pl.Expr) -> pl.Expr:
        return values.over(keys) if keys else values

    def differs(names: Sequence[str], shift: int) -> pl.Expr:
        changes = (pl.col(name).ne_missing(pl.col(name).shift(shift)) for name in names)
        return pl.any_horizontal(*changes, False)

    mass = pl.col("mass") if step.weighted else pl.lit(1.0)
    masses = {"tp": _ACTUAL.cast(pl.Float64) * mass, "fp": (~_ACTUAL).cast(pl.Float64) * mass}
    masses |= {name: pl.col(name).cast(pl.Float64) for name in step.carry}
    reached = {name: within(values.cum_sum()) for name, values in masses.items()}
    below = {
        # Weights are summed from the other end: a total less a running sum leaves a remainder.
        name: within(masses[above].cum_sum(reverse=True).shift(-1, fill_value=0.0))
        if step.weighted
        else within(masses[above].sum()) - reached[above]
        for name, above in (("fn", "tp"), ("tn", "fp"))
    }
    sums = ordered.with_columns(**reached, **below).filter(differs([*keys, "score"], -1))
    own = {"pos": "tp", "neg": "fp"} | {name: name for name in step.carry}
    earlier = {
        name: pl.when(differs(keys, 1)).then(0.0).otherwise(pl.col(name).shift(fill_value=0.0))
        for name in own.values()
    }
    return sums.with_columns(**{name: pl.col(of) - earlier[of] for name, of in own.items()})
