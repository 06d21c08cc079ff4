"""Lines up the segments of two tables, and measures how far each has moved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.drift import variables
from polconf.analyses.drift.changes import Changes
from polconf.analyses.drift.side import DRIFT_SEGMENTS, Side
from polconf.analyses.drift.variables import Compared
from polconf.analyses.frames import left_join, with_same_keys
from polconf.analyses.intervals import Confidence
from polconf.errors import Limit, UsageError, require_whole
from polconf.metrics.selection import Names
from polconf.tasks.columns import at_precision
from polconf.tasks.segments import By, Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.task import Task
from polconf.tasks.windows import Window

if TYPE_CHECKING:
    from polconf.analyses.drift.distances import Histogram

DRIFT_BINS = Limit(1_000, "bins in drift", "Use fewer.")
CATEGORIES = Limit(10_000, "categories", "Is it an id? Group its values, or leave it out.")
DISTANCES = ("psi", "ks", "js")


class Comparison:
    """Each window of time is compared with all of the baseline. Keys have their internal names."""

    def __init__(
        self, current: Predictions[Task], baseline: Predictions[Task], by: By, bins: int = 10
    ) -> None:
        require_whole("bins", bins, 2, DRIFT_BINS.most)
        self.bins, self.segments = int(bins), Segments(current.task.source, by)
        every = dict(zip(self.segments.keys, self.segments.by, strict=True))
        shared = {name: key for name, key in every.items() if not isinstance(key, Window)}
        self.sides = Side(current, every), Side(baseline, shared)
        self.keys, self.tasks = list(every), (current.task, baseline.task)

    def outputs(self, *, tests: bool) -> dict[str, pl.DataFrame]:
        """`Distributions.distances` of "score" and "pred", where both tables have them."""
        return Distributions(self, variables.outputs(self.tasks), {}).distances(tests=tests)

    def features(self, columns: Sequence[str], *, tests: bool) -> dict[str, pl.DataFrame]:
        compared = variables.features(self.tasks, columns)
        return Distributions(self, compared, {}).distances(tests=tests)

    def changes(
        self, names: Names, averaging: Averaging, confidence: Confidence | None
    ) -> pl.DataFrame:
        return Changes(self.sides, names, averaging, confidence).collect()


class Distributions:
    """Reads both tables. `rows` has the keys of each segment, and each table's sizes for it."""

    def __init__(
        self, both: Comparison, compared: Compared, edges: Mapping[str, Sequence[float]]
    ) -> None:
        self._both, self._compared = both, compared
        self._edges = {
            name: [at_precision(edge, compared.precision(name)) for edge in edges[shown]]
            for shown, name in compared.names.items()
            if shown in edges
        }
        self._sizes = [side.sizes(of) for side, of in zip(both.sides, compared.sides, strict=True)]
        self.rows = _paired(self._sizes, both.keys, both.sides[1].keys)
        self.histograms = self._histograms()
        """For each variable, one for each of the `rows`, or None where a table has no row."""

    def _histograms(self) -> dict[str, list[Histogram | None]]:
        from polconf.analyses.drift import distances
        from polconf.analyses.drift.samples import samples

        both, compared, numbers = self._both, self._compared, self._compared.sides[0].numbers
        sampled = (
            samples(both.sides, self._sizes, compared, both.bins, self._edges) if numbers else []
        )
        counted = self._categories() if compared.sides[0].categories else self._classes()
        found: dict[str, list[Histogram | None]] = {}
        for shown, name in compared.names.items():
            histograms = found.setdefault(shown, [])
            missing = (_missing_share(name, end).fill_nan(None) for end in ("", "_baseline"))
            for row in self.rows.select("place", "place_baseline", *missing).iter_rows():
                keys, shares = [(place, name) for place in row[:2]], row[2:]
                if None in shares:
                    histograms.append(None)
                elif name in numbers:
                    pair = [side.get(key) for side, key in zip(sampled, keys, strict=True)]
                    frozen, with_ks = self._edges.get(name), name == "score"
                    histograms.append(distances.of_numbers(pair, shares, frozen, with_ks=with_ks))
                else:
                    masses = [side.get(key, {}) for side, key in zip(counted, keys, strict=True)]
                    histograms.append(distances.of_categories(masses, shares))
        return found

    def _classes(self) -> list[dict[tuple[int, str], dict[Any, float]]]:
        if "pred" not in self._compared.sides[0].roles:
            return []
        now, before = (
            t["classes"].explode(empty_as_null=False).struct.unnest() for t in self._sizes
        )
        with_same_keys(before, now, ["label"])  # Refuses labels of another type.
        return [
            {
                (place, "pred"): {one["label"]: one["mass"] for one in classes or ()}
                for place, classes in table.select("place", "classes").iter_rows()
            }
            for table in self._sizes
        ]

    def _categories(self) -> list[dict[tuple[int, str], dict[Any, float]]]:
        shown, found = {name: column for column, name in self._compared.names.items()}, []
        for side, sizes, of in zip(
            self._both.sides, self._sizes, self._compared.sides, strict=True
        ):
            rows, names = side.engine.run(side.distinct(of, categories=True)), list(of.categories)
            for index, kinds in rows.group_by("variable").agg(pl.col("value").n_unique()).rows():
                if kinds > CATEGORIES.most:
                    raise UsageError(CATEGORIES.message(kinds, f" in {shown[names[index]]!r}"))
            lists = side.lists(rows, sizes, ["variable"])["place", "variable", "value", "mass"]
            found.append(
                {
                    (place, names[index]): dict(zip(values, masses, strict=True))
                    for place, index, values, masses in lists.iter_rows()
                }
            )
        return found

    def distances(self, *, tests: bool) -> dict[str, pl.DataFrame]:
        """For each variable, a row for each segment: the keys, the sizes and the `DISTANCES`.

        `n` counts the rows that have the variable and a weight, and `n_missing` the others.
        `tests` adds a p-value for each distance, and the effective `size` that it rests on.
        """
        ends, found = ("", "_baseline"), {}
        effective = {
            f"size{end}": side.effective_sizes(sizes).gather(self.rows[f"place{end}"])
            for side, sizes, end in zip(self._both.sides, self._sizes, ends, strict=True)
            if tests
        }
        measured = [*DISTANCES, *(f"{name}_p_value" for name in DISTANCES if tests)]
        for shown, name in self._compared.names.items():
            is_number = name in self._compared.dtypes
            values: list[Sequence[float | None]] = []
            for index, one in enumerate(self.histograms[shown]):
                if one is None:
                    values.append([None] * len(measured))
                    continue
                row = [float(one.psi_parts.sum()), one.ks, one.jensen_shannon]
                if tests:
                    size = [side[index] for side in effective.values()]
                    p_value = one.p_value(*size)
                    of_ks = one.ks_p_value(*size) if is_number or one.ks is None else p_value
                    row += [p_value, of_ks, p_value]
                values.append(row)
            columns: dict[str, pl.Expr] = {}
            for end in ends:
                rows, n = pl.col(f"rows{end}"), pl.col(f"n_{name}{end}")
                columns |= {f"n{end}": n, f"n_missing{end}": rows - n}
                columns[f"n_missing_weight{end}"] = rows - pl.col(f"weighed{end}")
                columns[f"missing_share{end}"] = _missing_share(name, end).fill_nan(None)
            schema = dict.fromkeys(measured, pl.Float64)
            table = self.rows.select(*self._both.keys, **columns, **effective)
            found[shown] = table.hstack(pl.DataFrame(values, schema, orient="row"))
        return found


def _missing_share(name: str, end: str) -> pl.Expr:
    lost = pl.col(f"lost_{name}{end}")
    return lost / (lost + pl.col(f"mass_{name}{end}"))


def _paired(
    sizes: Sequence[pl.DataFrame], keys: Sequence[str], shared: Sequence[str]
) -> pl.DataFrame:
    """The sizes side by side, in the order of the keys. A segment that has vanished has a row."""
    now, before = (table.drop("classes", strict=False) for table in sizes)
    before = with_same_keys(before, now, shared)
    if shared:
        expected = before.select(shared)
        if windows := [key for key in keys if key not in shared]:
            seen = now.select(windows).unique()
            DRIFT_SEGMENTS.require(seen.height * expected.height)
            expected = expected.join(seen if seen.height else seen.clear(1), how="cross")
        gone = expected.join(now.select(keys), keys, how="anti", nulls_equal=True)
        now = pl.concat([now, gone], how="diagonal")
    renamed = before.rename(
        {name: f"{name}_baseline" for name in before.columns if name not in shared}
    )
    rows = left_join(now, renamed, shared)
    rows = rows.with_columns(pl.exclude(*keys, "place", "place_baseline").fill_null(0))
    return rows.sort(keys, nulls_last=True) if keys else rows
