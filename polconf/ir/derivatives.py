"""Derivatives of terms, from which a metric's variance follows."""

from __future__ import annotations

from collections.abc import Iterable

from polconf.ir.terms import AGGREGATES, TRUE, Term, add_up, call, cases, hoist, lit, total, when

ZERO, ONE = lit(0.0), lit(1.0)


def product(a: Term, b: Term) -> Term:
    return ZERO if ZERO in (a, b) else b if a == ONE else a if b == ONE else a * b


def sum_of(terms: Iterable[Term]) -> Term:
    return add_up([term for term in terms if term != ZERO] or [ZERO])


def _less(a: Term, b: Term) -> Term:
    return a if b == ZERO else -b if a == ZERO else a - b


def derivative(term: Term, name: str) -> Term:
    """With respect to one column. A step, such as a comparison or `floor`, has none."""
    if name not in term.columns():
        return ZERO
    if term.op == "col":
        return ONE
    args = term.args
    if term.op == "case":
        values = [derivative(value, name) for value in (*args[1::2], args[-1])]
        if all(value == ZERO for value in values):
            return ZERO
        return cases(zip(args[:-1:2], values, strict=False), values[-1])
    slopes = [derivative(arg, name) for arg in args]
    if all(slope == ZERO for slope in slopes):
        return ZERO
    match term.op:
        case "add":
            return sum_of(slopes)
        case "sub":
            return _less(*slopes)
        case "neg":
            return -slopes[0]
        case "cast":
            return slopes[0]
        case "mul":
            return sum_of(map(product, slopes, args[::-1]))
        case "div":
            # Not over the square of the divisor, which tiny weights would take to 0.
            return _less(slopes[0], product(term, slopes[1])) / args[1]
        case "sqrt":
            return slopes[0] / (2.0 * term)
        case "ln":
            return slopes[0] / args[0]
        case "exp":
            return product(slopes[0], term)
        case "abs":
            return when(args[0] < 0.0, -slopes[0], slopes[0])
        case "clip":
            return cases(
                [(args[0] < args[1], slopes[1]), (args[0] > args[2], slopes[2])], slopes[0]
            )
        case "coalesce":
            return cases(zip((a.not_null() for a in args[:-1]), slopes, strict=False), slopes[-1])
    return ZERO


def summand(aggregate: Term) -> Term:
    """What one row adds to a sum or a count, as a double."""
    value = ONE if aggregate.op == "count" else aggregate.args[0].cast("double")
    return when(aggregate.args[-1], value, 0.0)


def variance_of_sums(formula: Term, repeats: Term = ONE) -> Term:
    """An aggregate: the variance of a formula over sums of independent rows.

    Each row's values are those of `repeats` equal rows together.
    """
    sums, named = hoist({"": formula}, AGGREGATES, "sum")
    slopes = [derivative(named[""], name).substitute(sums) for name in sums]
    parts, terms = list(sums.values()), []
    for i, one in enumerate(parts):
        for j, other in enumerate(parts[: i + 1]):
            where = one.args[-1] & (TRUE if one.args[-1] == other.args[-1] else other.args[-1])
            values = product(*(ONE if p.op == "count" else p.args[0] for p in (one, other)))
            if repeats != ONE:
                moment = total(values.cast("double") / repeats, where)
            else:
                moment = call("count", where) if values == ONE else total(values, where)
            terms.append(product(slopes[i], slopes[j]) * (moment * (1.0 if i == j else 2.0)))
    return add_up(terms)
