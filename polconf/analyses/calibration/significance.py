"""Each bin's interval and its tests against the mean probability, and Hosmer-Lemeshow."""

from __future__ import annotations

import numpy as np
import polars as pl
from scipy import special

from polconf.analyses.intervals import Confidence
from polconf.analyses.intervals.formulas import Inline, wilson
from polconf.backends.arrays import Array, Evaluator
from polconf.ir.terms import col

_SPREAD = ("(event_squares)", "(products)", "(mass_squares)", "(units)", "(whole)")


def _effective_size(bins: pl.DataFrame, confidence: Confidence, *, weighted: bool) -> Array:
    """As many independent rows as would give the event rate the same variance."""
    rate, n = bins["event_rate"].to_numpy(), bins["n"].to_numpy().astype(float)
    if _SPREAD[0] not in bins.columns:
        return n
    event_squares, products, mass_squares, units, whole = (
        bins[name].to_numpy() for name in _SPREAD
    )
    spread = event_squares - 2 * rate * products + rate**2 * mass_squares
    is_known = (rate > 0) & (rate < 1) & (units > 1) & (spread > 1e-12 * event_squares)
    # With no event, or only one unit, all that is known is how many units there are.
    size = np.where(is_known, rate * (1 - rate) * whole**2 / spread, whole**2 / mass_squares)
    few_clusters = confidence.z / special.stdtrit(np.maximum(units - 1, 1), 1 - confidence.tail)
    size = np.where(units < n, size * few_clusters**2, size)
    return size if weighted else np.minimum(size, n)


def with_tests(
    bins: pl.DataFrame, segment_columns: int, confidence: Confidence, *, weighted: bool
) -> pl.DataFrame:
    """The p-values of a bin are one-sided: small where the model expects too few events."""
    rate, expected = bins["event_rate"].to_numpy(), bins["mean_score"].to_numpy()
    with np.errstate(all="ignore"):
        size = _effective_size(bins, confidence, weighted=weighted)
        events = rate * size
        evaluate = Evaluator({"rate": rate, "size": size}.__getitem__)
        _, low, high = map(evaluate, wilson(Inline(), col("rate"), col("size"), confidence.z))
        # The beta function extends the binomial tail to a size that is not whole.
        binomial = np.where(events == 0, 1.0, special.betainc(events, size - events + 1, expected))
        jeffreys = special.betainc(events + 0.5, size - events + 0.5, expected)
        squares = size * (rate - expected) ** 2 / (expected * (1 - expected))
    # The bins come in the order of their segments. A key's name may read as a pattern.
    keys = [key.alias(str(i)) for i, key in enumerate(bins.get_columns()[:segment_columns])]
    segment = (
        pl.DataFrame(keys).to_struct().rle_id().to_numpy() if keys else np.zeros(bins.height, int)
    )
    # A bin that is empty, or of certain and right predictions, can show nothing.
    freedom = np.bincount(segment, ~np.isnan(squares))[segment]
    statistic = np.bincount(segment, np.where(np.isnan(squares), 0.0, squares))[segment]
    statistic = np.where(freedom > 0, statistic, np.nan)
    columns = {
        "event_rate_low": low,
        "event_rate_high": high,
        "p_binomial": binomial,
        "p_jeffreys": jeffreys,
        "hosmer_lemeshow": statistic,
        "p_hosmer_lemeshow": special.chdtrc(freedom, statistic),
    }
    tests = (
        pl.Series(name, values, pl.Float64, nan_to_null=True) for name, values in columns.items()
    )
    return bins.drop(_SPREAD, strict=False).with_columns(tests)
