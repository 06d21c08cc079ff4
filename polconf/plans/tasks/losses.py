"""Means over rows of a formula of the truth and the probabilities."""

from __future__ import annotations

from polconf.ir.terms import Term, add_up, call, col
from polconf.metrics.registry import Request
from polconf.plans.tasks.task import Task


def uniform_edges(bins: int) -> list[float]:
    return [index / bins for index in range(1, bins)]


def bin_edges(asked: Request) -> list[float]:
    return uniform_edges(int(asked.argument or 1))


def mean_loss(task: Task, asked: Request, row: Term) -> Term:
    """A binned loss finds each row's bin in the column `bin_<metric>`."""
    groups = [task.complete]
    if asked.metric.binned:
        column = col(f"bin_{asked.column}")
        groups = [task.complete & column.eq(index) for index in range(len(bin_edges(asked)) + 1)]
    sums = (call("abs", task.weigh(row, group)) for group in groups)
    return add_up(sums) / task.mass(task.complete)
