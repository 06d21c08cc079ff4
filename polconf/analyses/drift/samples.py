"""Brings each segment's numbers from the engines, in as few rows as those allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from polconf.analyses.drift.distances import Sample
from polconf.analyses.drift.in_database import merged_between_edges
from polconf.analyses.drift.side import Side, Variables
from polconf.analyses.drift.variables import Compared
from polconf.engines.base import columns_read
from polconf.engines.in_database import DatabaseEngine
from polconf.errors import Limit
from polconf.ir.steps import Aggregate
from polconf.ir.terms import count

DRIFT_VALUES = Limit(
    200_000_000,
    "distinct scores or values of features in drift",
    "Round them, take a shorter period, or use a saved summary as the baseline.",
)
Edges = Mapping[str, Sequence[float]]
# By the segment's place in the table of sizes, and the variable.
Samples = dict[tuple[int, str], Sample | None]


def samples(
    sides: Sequence[Side],
    sizes: Sequence[pl.DataFrame],
    compared: Compared,
    bins: int,
    edges: Edges,
) -> list[Samples]:
    """Of the current table and of the baseline."""
    names = list(compared.sides[0].numbers)
    if names == ["score"] and any(side.task.is_binned for side in sides):
        tables = _on_grid(sides, compared)
    elif _share_a_database(sides, compared):
        step = merged_between_edges(sides, compared.sides, bins, [*map(edges.get, names)])
        rows = sides[0].engine.run(step).cast(dict.fromkeys(("value", "mass", "gap"), pl.Float64))
        tables = []
        for side, is_current, more in zip(sides, (1, 0), (["gap"], []), strict=True):
            keys = dict(zip(side.segments.keys, side.keys, strict=True))
            own = rows.filter(is_current=is_current)
            tables.append(own.select("variable", "value", "mass", *more, **keys))
    else:
        tables = [*map(_fetched, sides, sizes, compared.sides)]

    def sample(
        name: str, values: pl.Series, mass: pl.Series | None, ks: float | None
    ) -> Sample | None:
        return Sample.of(bins, values.cast(compared.precision(name)).cast(pl.Float64), mass, ks)

    def of_side(side: Side, rows: pl.DataFrame, known: pl.DataFrame) -> Samples:
        stacked = "variable" in rows.columns
        lists = side.lists(rows, known, ["variable"] if stacked else [])
        columns, found = lists.to_dict(), {}
        gaps = lists["gap"].list.max().clip(0.0) if "gap" in columns else [None] * lists.height
        for index, (place, gap) in enumerate(zip(lists["place"], gaps, strict=True)):
            mass = columns["mass"][index].cast(pl.Float64) if "mass" in columns else None
            for name in [names[columns["variable"][index]]] if stacked else names:
                values = columns["value" if stacked else name][index]
                found[place, name] = sample(name, values, mass, gap)
        return found

    # Sorting is most of the work, so the baseline's goes on beside the current table's.
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(of_side, sides, tables, sizes))


def _on_grid(sides: Sequence[Side], compared: Compared) -> list[pl.DataFrame]:
    """Beside a saved summary, all scores of a cell count as one, in both tables."""
    found = [
        side.engine.run(side.on_grid(of)) for side, of in zip(sides, compared.sides, strict=True)
    ]
    both = pl.concat([rows["cell", "value"] for rows in found], how="vertical_relaxed")
    scores = both.group_by("cell").agg(score=pl.col("value").max())
    return [rows.join(scores, "cell").drop("cell", "value") for rows in found]


def _share_a_database(sides: Sequence[Side], compared: Compared) -> bool:
    """And store the keys and the numbers alike, so that it can line them up."""
    keys = [dict(zip(s.keys, (o.dtype for o in s.segments.outputs), strict=True)) for s in sides]
    sources = [source for s in sides for source in columns_read(s.task.rows(s.segments))]
    return (
        all(isinstance(side.engine, DatabaseEngine) for side in sides)
        and len({id(source.database) for source in sources}) == 1
        and all(keys[0][key] == dtype for key, dtype in keys[1].items())
        and all((a == pl.Float32) == (b == pl.Float32) for a, b in compared.dtypes.values())
    )


def _fetched(side: Side, sizes: pl.DataFrame, variables: Variables) -> pl.DataFrame:
    """Tied values are added up first where they are very many, or have far to travel."""
    many = sizes["rows"].sum() * len(variables.numbers) > DRIFT_VALUES.most
    if not many and side.engine.name in ("polars", "duckdb"):
        return side.engine.run(side.each_row(variables))
    step = side.distinct(variables)
    if many:
        DRIFT_VALUES.require(side.engine.run(Aggregate(step, (), {"n": count()})).item())
    return side.engine.run(step)
