"""Compares predictions with a baseline. The two may be on different engines."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from polconf.analyses import Predictions
from polconf.analyses.drift import chart, variables
from polconf.analyses.drift.changes import Changes
from polconf.analyses.drift.comparison import DISTANCES, Comparison, Distributions
from polconf.analyses.drift.variables import Compared
from polconf.analyses.frames import rename_keys
from polconf.analyses.intervals import Confidence, formulas
from polconf.backends.polars.expressions import lower
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.errors import UsageError, option
from polconf.ir.plan import require_distinct_names
from polconf.ir.terms import col
from polconf.metrics.selection import Names
from polconf.queries.query import Display, Query
from polconf.tasks.segments import Bins, By, as_keys
from polconf.tasks.summary import Averaging
from polconf.tasks.task import Task

if TYPE_CHECKING:
    from polconf.analyses.drift.distances import Histogram

Edges = Iterable[float] | Mapping[str, Iterable[float]] | None
_Schema = dict[str, pl.DataType]
_TEXT, _COUNT, _NUMBER = pl.String(), pl.Int64(), pl.Float64()


class _Compares(Query):
    def __init__(
        self,
        both: Comparison,
        compared: Compared,
        edges: Edges,
        values: _Schema,
        draw: Callable[[Result], Figure],
    ) -> None:
        by = both.segments.columns
        require_distinct_names([*by, *values])
        super().__init__(
            Display("drift", by, draw),
            [*by, *(name for name in ("feature", "bin") if name in values)],
        )
        self._both, self._compared, self._values = both, compared, values
        self._edges = _frozen(edges, compared)

    @abstractmethod
    def _rows(self, found: Distributions) -> pl.DataFrame:
        """The keys and the values, in order, and perhaps more columns."""

    def collect(self) -> pl.DataFrame:
        rows = self._rows(Distributions(self._both, self._compared, self._edges))
        return rename_keys(
            rows.select(*self._both.keys, *self._values), self._both.segments.columns
        )

    @property
    def schema(self) -> pl.Schema:
        keys = {key.name: key.dtype or pl.Null() for key in self._both.segments.outputs}
        return pl.Schema(keys | self._values)

    def sql(self, dialect: str | None = None, *, checks: bool = True) -> str:
        raise UsageError(
            "drift has no SQL form: each table is reduced where it lives, and the two are compared "
            "here. Call collect()."
        )


class Drift(_Compares):
    """A row for each segment. See `Evaluation.drift`."""

    def __init__(
        self,
        current: Predictions[Task],
        baseline: Predictions[Task],
        names: Names,
        by: By,
        bins: int,
        averaging: Averaging,
        confidence: Confidence | None = None,
        edges: Edges = None,
    ) -> None:
        both = Comparison(current, baseline, as_keys(by), bins)
        compared, self._tests = variables.outputs(both.tasks), confidence is not None
        listed = list(names) if isinstance(names, Iterator) else names
        self._changes = None
        if listed or (listed is None and all(task.has_truth for task in both.tasks)):
            self._changes = Changes(both.sides, listed, averaging, confidence)
        endings = ("", "_p_value") if self._tests else ("",)
        self._distances = [name + ending for name in DISTANCES for ending in endings]
        numbers = [f"{output}_{name}" for output in compared.names for name in self._distances]
        numbers += self._changes.columns if self._changes else ()
        require_distinct_names(numbers)
        values: _Schema = dict.fromkeys(("n", "n_baseline", "n_missing"), _COUNT)
        values |= dict.fromkeys(numbers, _NUMBER)
        super().__init__(both, compared, edges, values, chart.outputs)

    def _rows(self, found: Distributions) -> pl.DataFrame:
        keys = self._both.keys
        rows = found.rows.select(*keys, "n", "n_baseline", n_missing=pl.col("rows") - pl.col("n"))
        for output, table in found.distances(tests=self._tests).items():
            rows = rows.hstack(table.select(pl.col(self._distances).name.prefix(f"{output}_")))
        return rows.hstack(self._changes.collect(rows).drop(keys)) if self._changes else rows


class FeatureDrift(_Compares):
    """A row for each segment and feature."""

    def __init__(
        self, both: Comparison, compared: Compared, edges: Edges, confidence: Confidence | None
    ) -> None:
        self._bounds = {}
        if confidence is not None:
            now, before = (
                formulas.wilson(
                    formulas.Inline(), col(f"missing_share{end}"), col(f"size{end}"), confidence.z
                )
                for end in ("", "_baseline")
            )
            _, low, high = map(lower, formulas.difference(now, before))
            self._bounds = {"missing_share_change_low": low, "missing_share_change_high": high}
        missing = ["missing_share", "missing_share_baseline", "missing_share_change"]
        values: _Schema = {"feature": _TEXT, "n": _COUNT, "n_baseline": _COUNT}
        values |= dict.fromkeys(["psi", "js", "p_value", *missing, *self._bounds], _NUMBER)
        super().__init__(both, compared, edges, values, chart.features)

    def _rows(self, found: Distributions) -> pl.DataFrame:
        tables = [
            table.with_columns(feature=pl.lit(name)).with_row_index()
            for name, table in found.distances(tests=True).items()
        ]
        return (
            pl.concat(tables)
            .sort("index", maintain_order=True)
            .with_columns(
                p_value="psi_p_value",
                missing_share_change=pl.col("missing_share") - pl.col("missing_share_baseline"),
                **self._bounds,
            )
        )


class DriftBins(_Compares):
    """A row for each segment, feature and bin."""

    def __init__(self, both: Comparison, compared: Compared, edges: Edges) -> None:
        values: _Schema = dict.fromkeys(("feature", "bin"), _TEXT)
        values |= dict.fromkeys(("low", "high", "share", "share_baseline", "psi"), _NUMBER)
        super().__init__(both, compared, edges, values, chart.bins)

    def _rows(self, found: Distributions) -> pl.DataFrame:
        places, rows = [], []
        for place in range(found.rows.height):
            for feature, name in self._compared.names.items():
                if (one := found.histograms[feature][place]) is not None:
                    named = _named_bins(one, is_number=name in self._compared.dtypes)
                    for label, *shares in zip(
                        named, one.now, one.before, one.psi_parts, strict=True
                    ):
                        places.append(place)
                        rows.append((feature, *label, *shares))
        table = pl.DataFrame(rows, self._values, orient="row")
        return table.hstack([found.rows[key].gather(places) for key in self._both.keys])


def _named_bins(
    one: Histogram, *, is_number: bool
) -> Sequence[tuple[str | None, float | None, float | None]]:
    """Each bin's name and ends. That of the missing values has none of them."""
    missing = (None, None, None)
    if not is_number:
        return [*((str(label), None, None) for label in one.bins), missing]
    ends = zip([-math.inf, *one.bins[:-1]], one.bins, strict=True)
    return [*((f"({low:.6g}, {high:.6g}]", low, high) for low, high in ends), missing]


def _frozen(edges: Edges, compared: Compared) -> dict[str, Sequence[float]]:
    numbers = [shown for shown, name in compared.names.items() if name in compared.dtypes]
    if edges is None:
        return {}
    if not isinstance(edges, Mapping):
        if len(numbers) != 1:
            raise UsageError(
                f"One list of {option('edges')} is for one number. Name the feature of each list."
            )
        edges = {numbers[0]: edges}
    frozen: dict[str, Sequence[float]] = {}
    for name, given in edges.items():
        if name not in numbers:
            raise UsageError(
                f"{option('edges')} names {name!r}, which is none of the numbers being compared."
            )
        # The ends of the first and the last bin, as a table of bins has them, say nothing.
        listed = given if isinstance(given, Iterable) else ()
        inner = tuple(edge for edge in listed if edge not in (None, -math.inf, math.inf))
        frozen[name] = Bins(name, inner).edges
    return frozen


def drift(
    current: Predictions[Task],
    baseline: Predictions[Task],
    names: Names,
    by: By,
    bins: int,
    averaging: Averaging,
    confidence: Confidence | None,
    features: str | Iterable[str] | None,
    edges: Edges,
    *,
    detail: bool,
) -> Query:
    if features is None and not detail:
        return Drift(current, baseline, names, by, bins, averaging, confidence, edges)
    if names is not None or averaging != Averaging():
        asked = option("detail", True) if detail else option("features")
        raise UsageError(f"{asked} compares no metrics. Ask for those in a call of their own.")
    both = Comparison(current, baseline, as_keys(by), bins)
    if features is None:
        compared = variables.outputs(both.tasks)
    else:
        listed = isinstance(features, Iterable) and not isinstance(features, str)
        compared = variables.features(both.tasks, list(features) if listed else [features])  # type: ignore[list-item]
    if not detail:
        return FeatureDrift(both, compared, edges, confidence)
    if confidence is not None:
        raise UsageError(f"The table of bins has no intervals. Drop {option('ci')}.")
    return DriftBins(both, compared, edges)
