"""Rubin's Bayesian bootstrap, drawn for cells and not for rows.

Each row gets an exponential weight, so a cell of k rows gets a gamma weight of shape k. With
sampling weights, k is the cell's effective size. The cells of a cluster share one weight.

Every other resample also has a prior of a few pseudo-rows, so that an outcome which a small segment
happens to lack is not taken to be impossible. For a proportion, the mixture is close to the mid-p
interval. A prior in all resamples would pull the whole interval away from a value near its bound.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl

from polconf.analyses.intervals import Confidence
from polconf.backends.arrays import Array
from polconf.tasks.task import CLUSTER

Prior = Callable[[float, Array], Array]
"""Given a shape and the weight of a row for each of some pseudo-cells, their drawn masses."""
Statistic = Callable[[Array, Prior], Mapping[str, Array]]
"""Given masses with a row for each resample and a column for each cell, each metric's values."""

WITHOUT_PRIOR = "(without prior)"
"""Beside the metrics' values: which resamples are of the rows alone."""

# Small enough to stay in the processor's cache.
_CHUNK = 1 << 18
# A fixed number, so that the draws do not depend on how many threads there are.
_STREAMS = 8
_MANY_CELLS, _LARGEST_SHAPE, _QUANTILES = 2_048, 64, 256


@cache
def _standard_gammas() -> Array:
    """Evenly spaced quantiles for each whole shape, with mean 0 and variance 1."""
    from scipy.special import gammaincinv

    shapes = np.arange(1, _LARGEST_SHAPE + 1)[:, None]
    values = gammaincinv(shapes, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    values = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
    return np.maximum(values, -0.999 * np.sqrt(shapes)).ravel()


def _sampler(mass: Array, squares: Array) -> Callable[[np.random.Generator, int], Array]:
    # Rounded, or the last bits of a sum, which differ between engines, would change the draws.
    # The offset keeps round weights off the edge between two roundings.
    shapes = np.maximum(np.round(mass * (mass / squares) + np.pi * 1e-5, 3), 1.0)
    if len(mass) <= _MANY_CELLS:
        scales = mass / shapes
        return lambda random, rows: random.standard_gamma(shapes, (rows, len(mass))) * scales
    # Looking a byte up is ten times as fast as drawing a gamma. Mean and variance stay the same,
    # and in a sum over so many cells nothing else of their distributions shows.
    table, deviations = _standard_gammas(), mass / np.sqrt(shapes)
    starts = (np.minimum(shapes, _LARGEST_SHAPE).astype(np.intp) - 1) * _QUANTILES

    def looked_up(random: np.random.Generator, rows: int) -> Array:
        size = rows * len(mass)
        picks = random.bit_generator.random_raw(size // 8 + 1).view(np.uint8)[:size]
        drawn = table.take(picks.reshape(rows, -1) + starts, mode="wrap")
        drawn *= deviations
        drawn += mass
        return drawn

    return looked_up


def _cluster_sampler(mass: Array, cluster: Array) -> Callable[[np.random.Generator, int], Array]:
    ids, places = np.unique(cluster, return_inverse=True)
    return lambda random, rows: random.standard_exponential((rows, len(ids)))[:, places] * mass


def observed(statistic: Statistic, mass: Array) -> Mapping[str, Array]:
    return statistic(mass[None, :], lambda _, units: np.zeros((1, len(units))))


def resample(
    statistic: Statistic, cells: Mapping[str, Array], confidence: Confidence
) -> dict[str, Array]:
    """Each group starts from the seed anew, so its interval does not depend on the others."""
    mass, cluster = cells["mass"], cells.get(CLUSTER.value)
    draw = _sampler(mass, cells["squares"]) if cluster is None else _cluster_sampler(mass, cluster)
    at_once = max(_CHUNK // len(mass), 1)
    streams = _STREAMS if confidence.resamples > at_once else 1

    def chunk(random: np.random.Generator, first: int, rows: int) -> Mapping[str, Array]:
        def prior(shape: float, units: Array) -> Array:
            drawn = np.zeros((rows, len(units)))
            with_prior = drawn[first % 2 :: 2]
            with_prior += random.standard_gamma(shape, with_prior.shape) * units
            return drawn

        without_prior = (np.arange(rows) + first) % 2 == 1
        return {**statistic(draw(random, rows), prior), WITHOUT_PRIOR: without_prior}

    def stream(index: int) -> list[Mapping[str, Array]]:
        random = np.random.default_rng([confidence.seed, index])
        share = len(range(index, confidence.resamples, streams))
        starts = range(0, share, at_once)
        return [chunk(random, index + done, min(at_once, share - done)) for done in starts]

    if streams == 1:
        return dict(stream(0)[0])
    threads = ThreadPoolExecutor(pl.thread_pool_size())
    try:
        chunks = [one for part in threads.map(stream, range(streams)) for one in part]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return {name: np.concatenate([one[name] for one in chunks]) for name in chunks[0]}
