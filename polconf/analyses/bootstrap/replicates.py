"""Metrics of a resampled count table, from the same formulas that the engines run.

The prior is one row of each outcome. In an average over classes, they share it between them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl

from polconf.analyses.bootstrap.draws import Prior, Statistic, observed
from polconf.analyses.bootstrap.tables import summands
from polconf.backends.arrays import Array, Evaluator
from polconf.ir.terms import TRUE, Term, col, total
from polconf.metrics.averages import averaged_rate, mean_over_classes
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.tasks.summary import Averaging
from polconf.tasks.task import LABEL, MASS, Task, summed_loss

Cells = Mapping[str, Array]
"""The columns of one group's cells."""
Model = Callable[[Cells], Statistic]
NOISE = "(noise)"
"""Beside a binned loss: what chance alone would make of it, were each bin calibrated."""


def _values(terms: Mapping[str, Term], column: Callable[[str], Array]) -> dict[str, Array]:
    evaluate = Evaluator(column)
    return {name: np.ravel(evaluate(term)) for name, term in terms.items()}


def _row_weight(cells: Cells, among: Array) -> float:
    """The weight of a typical row among some cells, or among all if there are none."""
    among = among if cells["mass"][among].size else slice(None)
    return float(cells["squares"][among].sum() / cells["mass"][among].sum())


def binary_rates(asked: Sequence[Request], cells: Cells) -> Statistic:
    actual, flagged = cells["actual"], cells["flagged"]
    outcomes = np.eye(4)[2 * ~flagged + ~actual]
    units = np.array([_row_weight(cells, actual), _row_weight(cells, ~actual)] * 2)
    terms = {one.column: one.term for one in asked}

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        counts = mass @ outcomes + prior(1.0, units)
        return _values(terms, dict(zip(COUNTS, counts.T, strict=True)).__getitem__)

    return statistic


def _ranker(
    terms: Mapping[str, Term], cells: Cells, at: Array, score: Array, actual: Array, shape: float
) -> Statistic:
    """Ranks the cells `at`. The prior is a row of each class above all scores, and one below."""
    levels, place = np.unique(-score, return_inverse=True)
    members, places, units = {}, {}, {}
    for side, own in (("tp", actual), ("fp", ~actual)):
        order = np.argsort(place[own], kind="stable")
        members[side] = np.concatenate([[0], at[own][order], [0]]).astype(np.intp)
        places[side] = np.concatenate([[-1], place[own][order], [len(levels)]])
        units[side] = np.full(2, _row_weight(cells, at[own]))
    reached = {
        side + suffix: np.searchsorted(places[side], places["tp"], edge)  # type: ignore[call-overload]
        for side in members
        for suffix, edge in (("", "right"), ("_above", "left"))
    }

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        masses = {side: mass.take(members[side], axis=1, mode="wrap") for side in members}
        for side, own in masses.items():
            own[:, [0, -1]] = prior(shape, units[side])

        @cache
        def running(side: str) -> Array:
            sums = np.empty((len(mass), len(members[side]) + 1))
            sums[:, 0] = 0.0
            np.cumsum(masses[side], axis=1, out=sums[:, 1:])
            return sums

        def field(name: str) -> Array:
            if name == "mass":
                return masses["tp"]
            if name in reached:
                return running(name[:2]).take(reached[name], axis=1, mode="wrap")
            return masses["tp" if name == "positives" else "fp"].sum(axis=1, keepdims=True)

        return _values(terms, field)

    return statistic


def binary_ranking(asked: Sequence[Request], cells: Cells) -> Statistic:
    terms, every = {one.column: one.term for one in asked}, np.arange(len(cells["mass"]))
    return _ranker(terms, cells, every, cells["score"], cells["actual"], 1.0)


def multiclass_ranking(averaging: Averaging, asked: Sequence[Request], cells: Cells) -> Statistic:
    truth, every = cells["true_index"], np.arange(len(cells["mass"]))
    scores = [
        cells[f"score_{index}"] for index in range(sum(n.startswith("score_") for n in cells))
    ]
    present, shape = np.unique(truth), 1 / len(scores)
    pairs = asked[0].metric.kind == "pairs"
    terms = {one.column: one.multiclass_term if pairs else one.term for one in asked}
    rank = partial(_ranker, terms, cells)
    if averaging.average == "micro" and not pairs:
        actual = np.concatenate([truth == index for index in range(len(scores))])
        return rank(np.tile(every, len(scores)), np.concatenate(scores), actual, 1.0)
    if pairs:
        groups = [(a, every[np.isin(truth, (a, b))]) for a, b in permutations(present, 2)]
    else:
        groups = [(label, every) for label in present]
    groups = groups or [(present[0], every)]
    rankers = [rank(at, scores[label][at], truth[at] == label, shape) for label, at in groups]
    supports = [at[truth[at] == label] for label, at in groups]
    seen = [observed(ranker, cells["mass"]) for ranker in rankers]
    average = "macro" if pairs else averaging.average
    means = {name: mean_over_classes(col(name), average, TRUE, col("_support")) for name in terms}

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        drawn = [ranker(mass, prior) for ranker in rankers]

        def column(name: str) -> Array:
            if name == "_support":
                return np.column_stack([mass[:, at].sum(axis=1) for at in supports])
            # The prior must not define what the rows leave undefined.
            return np.column_stack(
                [d[name] + 0 * s[name] for d, s in zip(drawn, seen, strict=True)]
            )

        return _values(means, column)

    return statistic


def number_labels(task: Task, table: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """Turns `truth` and `pred` into lists of each label's place among those of the whole table.

    A single label that is missing takes the place after the last.
    """
    names, dtype = [f"{prefix}truth", f"{prefix}pred"], task.label_type.dtype or pl.Null()
    listed = (pl.concat_list(name) if task.exclusive else pl.col(name) for name in names)
    table = table.with_columns(column.cast(pl.List(dtype)) for column in listed)
    found = pl.concat([table[name].explode(empty_as_null=False) for name in names])
    labels = task.labels or found.drop_nulls().unique().sort()
    place = pl.element().replace_strict(
        labels, range(len(labels)), default=len(labels), return_dtype=pl.Int64
    )
    table = table.with_columns(
        pl.col(names).list.eval(place).list.unique().list.sort(),
        pl.lit(len(labels)).alias(f"{prefix}label_count"),
    )
    # Lists that were one set in different orders are now alike.
    return table.group_by(pl.exclude("mass", "squares")).sum()


def class_rates(
    averaging: Averaging, asked: Sequence[Request], cells: Cells, *, exclusive: bool
) -> Statistic:
    from scipy.sparse import csr_array

    sizes = {side: cells[side].list.len().fill_null(0).to_numpy() for side in ("truth", "pred")}
    labels = {
        side: cells[side].explode(empty_as_null=False, keep_nulls=False).to_numpy()
        for side in sizes
    }
    present = np.union1d(*labels.values())

    def membership(side: str) -> Any:
        at = np.repeat(np.arange(len(sizes[side])), sizes[side])
        entries = (np.ones(len(at)), (np.searchsorted(present, labels[side]), at))
        return csr_array(entries, shape=(len(present), len(sizes[side])))

    truth, pred = membership("truth"), membership("pred")
    hits = truth * pred
    parts = {"tp": hits, "fp": pred - hits, "fn": truth - hits}
    gap = np.abs(labels["truth"] - labels["pred"]) if exclusive else None
    per_cell = {
        "mass": 1.0,
        "matched": (cells["truth"] == cells["pred"]).fill_null(False).to_numpy(),
    }
    per_cell |= {} if gap is None else {"distance": gap, "squared_distance": gap * gap}

    support, predicted = truth @ cells["mass"], pred @ cells["mass"]
    typical = _row_weight(cells, slice(None))
    own = np.divide(truth @ cells["squares"], support, np.zeros(len(present)), where=support > 0)
    # A class that is absent from the truth or from the prediction stays so.
    units = {"tp": own * (predicted > 0), "fp": typical * (predicted > 0), "fn": own}
    # A sliver of a pseudo-row below the line would make an unbounded ratio astronomical.
    shape = 2 / max(len(present), 2) if asked[0].metric.bounds[1] < np.inf else 0.0
    terms = {
        one.column: averaged_rate(
            one,
            averaging.average,
            averaging.zero_division,
            exclusive=exclusive,
            is_class=LABEL.not_null(),
        )
        for one in asked
    }

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        pseudo = {name: prior(shape, units[name]) for name in parts}
        if exclusive:
            # Each pseudo-row that one class misses is another's false positive.
            scale = pseudo["fn"].sum(1, keepdims=True) / (
                pseudo["fp"].sum(1, keepdims=True) + 1e-300
            )
            pseudo["fp"] *= scale
        counts = {name: (part @ mass.T).T + pseudo[name] for name, part in parts.items()}
        whole = mass.sum(1, keepdims=True) + (pseudo["tp"] + pseudo["fn"]).sum(1, keepdims=True)
        counts["tn"] = np.maximum(whole - sum(counts.values()), 0.0)
        counts |= {"i": present[None, :], "label_count": cells["label_count"][None, :1]}
        counts["label"] = np.where(counts["i"] < counts["label_count"], counts["i"], np.nan)

        def column(name: str) -> Array:
            if name in counts:
                return counts[name]
            # Formulas use only the sum of the others, and a pseudo-row misses by one class.
            extra = {"mass": pseudo["tp"] + pseudo["fn"], "matched": pseudo["tp"]}
            return np.hstack([mass * per_cell[name], extra.get(name, pseudo["fn"])])

        return _values(terms, column)

    return statistic


def losses(task: Task, asked: Request, cells: Cells) -> Statistic:
    """The prior is one more of the row with the least loss, and of that with the most."""
    if asked.metric.binned:
        loss = cells["loss"]
        mean = summed_loss(asked, lambda among: total(MASS * col("loss"), among)) / total(MASS)
    else:
        loss, mean = cells["summand_1"], summands(task, asked)[1]
    ends = [loss.argmin(), loss.argmax()]
    units = cells["squares"][ends] / cells["mass"][ends]

    def mean_loss(mass: Array) -> dict[str, Array]:
        return _values({asked.column: mean}, lambda name: mass if name == "mass" else cells[name])

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        with_prior = mass.copy()
        with_prior[:, ends] += prior(1.0, units)
        found = mean_loss(with_prior)
        if asked.metric.binned:
            moved = mass - cells["mass"]
            found[NOISE] = mean_loss(moved)[asked.column] * moved.sum(axis=1) / mass.sum(axis=1)
        return found

    return statistic


def model(task: Task, averaging: Averaging, asked: Sequence[Request]) -> Model:
    """For metrics of one family, over the cells of their `ResampleColumns`."""
    metric = asked[0].metric
    if metric.kind == "loss":
        return partial(losses, task, asked[0])
    if not task.has_classes:
        return partial(binary_ranking if metric.of_scores else binary_rates, asked)
    if metric.of_scores:
        return partial(multiclass_ranking, averaging, asked)
    return partial(class_rates, averaging, asked, exclusive=task.exclusive)
