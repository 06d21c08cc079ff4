"""How a loss's formula of one row becomes an aggregate over many."""

from __future__ import annotations

from collections.abc import Callable

from polconf.ir.terms import TRUE, Term, add_up, call, col
from polconf.metrics.registry import Request
from polconf.tasks.summary import Measure


def uniform_edges(bins: int) -> list[float]:
    return [index / bins for index in range(1, bins)]


def bin_edges(asked: Request) -> list[float]:
    return uniform_edges(int(asked.argument or 1))


def summed_loss(asked: Request, sum_where: Callable[[Term], Term]) -> Term:
    """A binned loss cancels within each bin, which a row has in its column `loss_bin_<metric>`."""
    groups = [TRUE]
    if asked.metric.binned:
        groups = [col(loss_bin(asked)).eq(index) for index in range(len(bin_edges(asked)) + 1)]
    return add_up(call("abs", sum_where(group)) for group in groups)


def loss_bin(asked: Request) -> str:
    return f"loss_bin_{asked.column}"


def aggregate_loss(
    asked: Request, formula: Term, weigh: Callable[[Term, Term, Measure], Term], mass: Term
) -> Term:
    """The weighted mean of a formula of one row, or else a formula of sums, with those weighted."""

    def weighted(part: Term) -> Term | None:
        if part.op not in ("sum", "variance_sum"):
            return None
        return weigh(part.args[0], TRUE, "mass" if part.op == "sum" else "squares")

    if any(part.op == "sum" for part in formula.walk()):
        return formula.rewrite(weighted)
    return summed_loss(asked, lambda among: weigh(formula, among, "mass")) / mass
