"""The steps over sorted scores, on Polars. They run at once, within a limit on memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate, chain
from typing import TYPE_CHECKING

import polars as pl

from polconf.backends.polars.expressions import lower
from polconf.backends.polars.ranking import over_positives, sorted_classes
from polconf.backends.polars.sweeps import running_sums
from polconf.ir.steps import Placements, Rank, Scored, Sweep
from polconf.ir.terms import Term, columns_of, lit

if TYPE_CHECKING:
    from polconf.backends.polars.classes import Classes

# Whether so many bytes may be used.
Fits = Callable[[float], bool]

_BATCH_ROWS = 1_000_000
# Up to here, Polars alone is faster, and NumPy need not be imported.
_FEW_ROWS = 50_000
_SAMPLE_ROWS, _HEAVY_TIES = 20_000, 4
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
        self._scores = step.scores if isinstance(step, Placements) else ["score"]
        self._held = [name for name in step.input.names if name not in (*step.keys, "actual")]
        batches = iter(rows.collect_batches(chunk_size=_BATCH_ROWS, maintain_order=False))
        # At least one batch, and up to where the rows are no longer few.
        head = [pl.DataFrame(schema=rows.collect_schema())]
        for batch in batches:
            head.append(batch)
            if sum(map(len, head)) > _FEW_ROWS:
                break
        self.few = pl.concat(head).lazy() if sum(map(len, head)) <= _FEW_ROWS else None
        self._batches: Iterable[pl.DataFrame] = chain(head, batches)
        self._sample = head[-1].head(_SAMPLE_ROWS)

    def merge_heavy_ties(self) -> None:
        """Where scores take few values, counting each is faster than sorting them all."""
        cell = [*self._keys, "score"]
        if "mass" in self._held or self._sample.n_unique(cell) * _HEAVY_TIES > self._sample.height:
            return

        def merged(batch: pl.DataFrame) -> pl.DataFrame:
            counts = batch.lazy().group_by(cell).agg(hits=_ACTUAL.sum(), rows=pl.len()).collect()
            masses = {True: pl.col("hits"), False: pl.col("rows") - pl.col("hits")}
            sides = (counts.select(*cell, actual=side, mass=mass) for side, mass in masses.items())
            return pl.concat(sides).filter(pl.col("mass") > 0)

        self._batches, self._held = map(merged, self._batches), ["score", "mass"]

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
    rows.merge_heavy_ties()
    with rows.classes(_RANK_GROWTH) as (classes, segments):
        found = classes.rank_fields(columns_of(step.columns.values()))
    fields, unit = found.lazy(), {} if "mass" in found.columns else {"mass": lit(1.0)}
    values = {name: lower(term.substitute(unit)) for name, term in step.columns.items()}
    if not step.keys:
        return fields.select(**values).collect().lazy()
    ranked = fields.set_sorted("segment").group_by("segment").agg(**values).collect()
    return _with_keys(ranked.lazy(), segments)


def _rank_by_expression(rows: pl.LazyFrame, step: Rank) -> pl.LazyFrame:
    values = _ranking(tuple(step.columns.items()), step.weighted)
    ranked = rows.group_by(step.keys).agg(values) if step.keys else rows.select(values)
    return ranked.unnest("values").select(step.names).collect(engine="in-memory").lazy()


@lru_cache(maxsize=64)
def _ranking(terms: tuple[tuple[str, Term], ...], weighted: bool) -> pl.Expr:
    mass = pl.col("mass").cast(pl.Float64) if weighted else None
    classes = sorted_classes(_SCORE, _ACTUAL, mass)
    return over_positives(classes, dict(terms), weighted=weighted).alias("values")


def place(frame: pl.LazyFrame, step: Placements, fits: Fits) -> pl.LazyFrame:
    with _Rows(frame, step, fits).classes(_RANK_GROWTH) as (classes, segments):
        return _with_keys(classes.placements(step.scores).lazy(), segments)


def sweep(frame: pl.LazyFrame, step: Sweep, fits: Fits) -> pl.LazyFrame:
    rows = _Rows(frame, step, fits)
    if rows.few is not None:
        ordered = rows.few.sort(*step.keys, "score", descending=True)
        numbered = ordered.with_columns(segment=pl.struct(step.keys).rle_id() if step.keys else 0)
        return running_sums(numbered, step).select(step.names).collect(engine="in-memory").lazy()
    with rows.classes(_SWEEP_GROWTH) as (classes, segments):
        ordered = classes.merged().lazy().set_sorted("segment")
    return _with_keys(running_sums(ordered, step), segments)
