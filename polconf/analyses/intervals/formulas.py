"""Intervals and tests in closed form, as terms, so that every engine and the SQL have them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from polconf.ir.steps import Step, derive
from polconf.ir.terms import (
    ROW_NUMBER,
    Term,
    add_up,
    call,
    cases,
    clip,
    coalesce,
    col,
    lit,
    total,
    when,
)

# The two-sided normal tail over t * exp(-z^2 / 2), with t = 4 / (4 + z), is smooth in t. These are
# the coefficients of its Chebyshev interpolant in 2t - 1, highest first. Relative error: 1e-10.
_TAIL = (
    -4.826979420613e-08,
    1.589427908281e-06,
    5.358732172075e-08,
    -1.575710809902e-05,
    -7.517722022972e-07,
    0.0001142438707916,
    6.659575795129e-05,
    -0.0008148942147997,
    -0.001739830886687,
    0.003769988533641,
    0.03019828606657,
    0.0932609386774,
    0.1935687004076,
    0.3039483207274,
    0.3776425652079,
)
# Further out the tail is below 1e-298, and PostgreSQL raises on an underflow.
_FARTHEST_Z = 37.0
_FEW_EXPECTED = 30.0
_FEW_EVENTS = 9.5
_KISH_SLACK = 1.25
UNLIMITED = 1e9
"""The degrees of freedom of independent rows that weigh alike."""


class Sheet:
    """Named parts of formulas. Each is computed once, in the first step after those it uses."""

    def __init__(self) -> None:
        self._rounds: list[dict[str, Term]] = []
        self._round_of: dict[str, int] = {}
        self._known: dict[Term, Term] = {}

    def put(self, name: str, term: Term) -> Term:
        after = max((self._round_of.get(used, -1) for used in term.columns()), default=-1) + 1
        self._rounds += [{}] * (after == len(self._rounds))
        self._rounds[after][name], self._round_of[name] = term, after
        return col(name)

    def let(self, hint: str, term: Term) -> Term:
        if not term.args:
            return term
        if term not in self._known:
            self._known[term] = self.put(f"{hint}_{len(self._known) + 1}", term)
        return self._known[term]

    def after(self, step: Step, title: str, columns: Mapping[str, Term] | None = None) -> Step:
        for name, term in (columns or {}).items():
            self.put(name, term)
        for parts in self._rounds:
            step = derive(step, parts, title, reused=True)
        return step


class Inline(Sheet):
    """Names nothing, for a backend that itself computes a repeated part once."""

    def let(self, hint: str, term: Term) -> Term:
        return term


class Interval(NamedTuple):
    value: Term
    low: Term
    high: Term


def sqrt(term: Term) -> Term:
    return call("sqrt", term)


def squared(term: Term) -> Term:
    return term * term


def at_least(term: Term, floor: Term | float) -> Term:
    return when(term < floor, floor, term)


def at_most(term: Term, ceiling: Term | float) -> Term:
    return when(term > ceiling, ceiling, term)


def effective_size(sheet: Sheet, share: Term, mass: Term, squares: Term, of_hits: Term) -> Term:
    """Kish's size, from the sums of weights and of squared weights, in all and among the hits.

    It takes weights to be unrelated to the outcome. Where they are not, as with downsampled
    negatives, it can be many times too large, and the size of Korn and Graubard replaces it.
    """
    kish = sheet.let("kish_size", mass * (mass / squares))
    spread = of_hits * squared(1.0 - share) + (squares - of_hits) * squared(share)
    design = sheet.let("design_size", share * (1.0 - share) * mass * (mass / spread))
    return sheet.let("size", when((design > 0.0) & (design * _KISH_SLACK < kish), design, kish))


def wilson(sheet: Sheet, share: Term, size: Term, z: Term | float) -> Interval:
    pull = sheet.let("pull", lit(z * z) / size)
    reach = sheet.let("reach", sqrt(pull * (share * (1.0 - share) + pull / 4.0)))
    # The low end is rationalised, and the high end mirrors it, so that 0 and 1 come out exactly.
    low = squared(share) / (share + pull / 2.0 + reach)
    high = 1.0 - squared(1.0 - share) / (1.0 - share + pull / 2.0 + reach)
    return Interval(share, sheet.let("low", low), sheet.let("high", high))


def poisson_widened(sheet: Sheet, score: Interval, size: Term, z: Term, where: Term) -> Interval:
    """A Wilson interval, widened to Poisson's bound (Wilson and Hilferty) on a count under ten.

    Far out in the tail, Wilson's takes one event in a tiny segment as proof of a high rate.
    """

    def floor(share: Term) -> Term:
        count = sheet.let("events", share * size)
        root = sheet.let("cube_root", 1.0 - 1.0 / (9.0 * count) - z / (3.0 * sqrt(count)))
        bound = when(root > 0.0, share * root * root * root, 0.0)
        return sheet.let("poisson_bound", when(where & (count < _FEW_EVENTS), bound))

    low = at_most(score.low, floor(score.value))
    high = at_least(score.high, 1.0 - floor(1.0 - score.value))
    return Interval(score.value, sheet.let("low", low), sheet.let("high", high))


def _wallace(freedom: Term) -> Term:
    return (8.0 * freedom + 1.0) / (8.0 * freedom + 3.0)


def student(sheet: Sheet, z: Term | float, freedom: Term | None) -> Term:
    """The t with the tail of `z`, by Wallace's formula: at 95%, within 0.5% from 4 degrees."""
    if freedom is None:
        return lit(z)
    growth = call("exp", at_most(squared(z / _wallace(freedom)) / freedom, 100.0))
    return sheet.let("critical", when(freedom < 1e6, sqrt(freedom * (growth - 1.0)), z))


def normal_score(sheet: Sheet, t: Term, freedom: Term) -> Term:
    """The inverse of `student`."""
    t = sheet.let("t", t)
    size = _wallace(freedom) * sqrt(freedom * call("ln", 1.0 + squared(t) / freedom))
    return sheet.let("normal_score", when(freedom < 1e6, when(t < 0.0, -1.0, 1.0) * size, t))


def on_logit_scale(sheet: Sheet, share: Term, reach: Term) -> Interval:
    """`reach` is the half-width on the scale of the share itself."""
    reach = sheet.let("logit_reach", reach / (share * (1.0 - share)))
    factor = sheet.let("odds_factor", call("exp", clip(reach, 0.0, 100.0)))
    low = share / (share + (1.0 - share) * factor)
    return Interval(share, low, share / (share + (1.0 - share) / factor))


def _spanned(one: Term, other: Term, correlation: Term | None) -> Term:
    """The reach of a difference, from the reaches of its two sides."""
    both = squared(one) + squared(other)
    return sqrt(both if correlation is None else both - 2.0 * correlation * one * other)


def difference(a: Interval, b: Interval, correlation: Term | None = None) -> Interval:
    """Zou and Donner's recovery of variances from two intervals; for Wilson's, Newcombe's."""
    gap = a.value - b.value
    return Interval(
        gap,
        gap - _spanned(a.value - a.low, b.high - b.value, correlation),
        gap + _spanned(a.high - a.value, b.value - b.low, correlation),
    )


def ratio(sheet: Sheet, a: Interval, b: Interval, correlation: Term | None = None) -> Interval:
    """The ratios r for which the interval of `a - r * b` holds 0. Neither value is negative."""

    def shrunk(of: Interval, end: Term) -> Term:
        return sheet.let("shrunk", end * (2.0 * of.value - end))

    def root(a_end: Term, b_end: Term) -> Term:
        product = a.value * b.value
        if correlation is not None:
            product -= correlation * (a.value - a_end) * (b_end - b.value)
        product = sheet.let("product", product)
        radicand = squared(product) - shrunk(a, a_end) * shrunk(b, b_end)
        return product + sqrt(sheet.let("radicand", radicand))

    low = when(a.low.eq(0.0), 0.0, shrunk(a, a.low) / root(a.low, b.high))
    high = when(b.low <= 0.0, math.inf, root(a.high, b.low) / shrunk(b, b.low))
    return Interval(a.value / b.value, sheet.let("ratio_low", low), sheet.let("ratio_high", high))


def z_of_intervals(a: Interval, b: Interval, z: float) -> Term:
    """The statistic that passes `z` just where the interval of the difference leaves 0."""
    gap, low, high = difference(a, b)
    return when(gap.eq(0.0), 0.0, z * gap / when(gap > 0.0, gap - low, high - gap))


def z_of_proportions(sheet: Sheet, a: Term, a_size: Term, b: Term, b_size: Term) -> Term:
    """The size of the pooled score statistic, or of the G statistic if few counts are expected.

    With few, the score test alone finds differences that are not there, so the smaller counts.
    """
    pooled = sheet.let("pooled", (a * a_size + b * b_size) / (a_size + b_size))
    variance = pooled * (1.0 - pooled) * (1.0 / a_size + 1.0 / b_size)
    score = sheet.let("score_statistic", squared(a - b) / variance)
    cells = [
        (size, seen, expected)
        for share, size in ((a, a_size), (b, b_size))
        for seen, expected in ((share, pooled), (1.0 - share, 1.0 - pooled))
    ]
    logs = (coalesce(n * seen * call("ln", seen / expected), 0.0) for n, seen, expected in cells)
    g = sheet.let("g_statistic", call("abs", 2.0 * add_up(logs)))
    few = at_most(a_size, b_size) * at_most(pooled, 1.0 - pooled) < _FEW_EXPECTED
    return sqrt(sheet.let("statistic", cases([(a.eq(b), 0.0), (few & (g < score), g)], score)))


def two_sided_p(sheet: Sheet, z: Term) -> Term:
    size = sheet.let("distance", at_most(call("abs", sheet.let("z", z)), _FARTHEST_Z))
    u = sheet.let("tail_argument", (4.0 - size) / (4.0 + size))
    smooth = reduce(lambda so_far, next_one: so_far * u + next_one, _TAIL[1:], lit(_TAIL[0]))
    tail = (u + 1.0) / 2.0 * smooth * call("exp", -(size * size) / 2.0)
    return sheet.let("p", cases([(size < 1e-9, 1.0), (size >= _FARTHEST_Z, 0.0)], tail))


def holm(sheet: Sheet, p: Term, family: Sequence[str], tests: Term | float = 1.0) -> Term:
    """Holm's adjustment within each family. Each p-value stands for so many `tests`."""
    all_tests = sheet.let("all_tests", total(tests, p.not_null()).over(family))
    place = sheet.let("p_place", ROW_NUMBER.over(family, [p]))
    scaled = sheet.let("scaled_p", p * (all_tests - place.cast("double") + 1.0))
    so_far = sheet.let("stepped_p", call("running_max", scaled).over(family, [place]))
    return when(p.not_null(), at_most(so_far, 1.0))


def bonferroni_z(sheet: Sheet, level: float, z: float, comparisons: Term) -> Term:
    """The critical value that holds for all comparisons at once, to 0.001; for one it is `z`."""

    def quantile(root: Term) -> Term:
        # Abramowitz and Stegun, 26.2.23.
        top = 2.515517 + root * (0.802853 + root * 0.010328)
        return root - top / (1.0 + root * (1.432788 + root * (0.189269 + root * 0.001308)))

    def root(count: Term) -> Term:
        return sheet.let("tail_root", sqrt(2.0 * call("ln", count * (2.0 / (1.0 - level)))))

    return sheet.let("critical", z + (quantile(root(comparisons)) - quantile(root(lit(1.0)))))
