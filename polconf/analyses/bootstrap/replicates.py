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
from polconf.backends.polars.counts import rank as rank_rows
from polconf.backends.polars.sorting import to_rows
from polconf.ir.terms import TRUE, Term, col, total
from polconf.metrics.averages import averaged_rate, mean_over_classes, rate_of_row
from polconf.metrics.record import COUNTS
from polconf.metrics.registry import Request
from polconf.tasks.class_table import ClassTask
from polconf.tasks.losses import summed_loss
from polconf.tasks.summary import Averaging
from polconf.tasks.task import LABEL, MASS, Task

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


def _class_columns(cells: Cells) -> tuple[list[Array], list[Array]]:
    """For each class: the cells' scores, and whether it is true of each."""
    places = range(sum(name.startswith("score_") for name in cells))
    if "true_index" in cells:
        actual = [cells["true_index"] == place for place in places]
    else:
        actual = [cells[f"actual_{place}"].astype(bool) for place in places]
    return [cells[f"score_{place}"] for place in places], actual


def multiclass_ranking(
    averaging: Averaging, chosen: Sequence[int], asked: Sequence[Request], cells: Cells
) -> Statistic:
    (scores, actual), every = _class_columns(cells), np.arange(len(cells["mass"]))
    present, shape = [place for place, own in enumerate(actual) if own.any()], 1 / len(chosen)
    pairs = asked[0].metric.kind == "pairs"
    terms = {one.column: one.multiclass_term if pairs else one.term for one in asked}
    rank = partial(_ranker, terms, cells)
    if averaging.average == "micro" and not pairs:
        score, hit = (
            np.concatenate([side[place] for place in chosen]) for side in (scores, actual)
        )
        return rank(np.tile(every, len(chosen)), score, hit, 1.0)
    if pairs:
        groups = [(a, every[actual[a] | actual[b]]) for a, b in permutations(present, 2)]
    else:
        groups = [(label, every) for label in present]
    groups = [group for group in groups if group[0] in chosen] or [(chosen[0], every)]
    rankers = [rank(at, scores[label][at], actual[label][at], shape) for label, at in groups]
    supports = [at[actual[label][at]] for label, at in groups]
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


def number_labels(
    task: Task, averaging: Averaging, table: pl.DataFrame, prefix: str
) -> pl.DataFrame:
    """Turns `truth` and `pred` into lists of each label's place among those of the whole table.

    A single label that is missing takes the place after the last. `chosen` lists the places that
    averages are over, if that is not all.
    """
    assert isinstance(task, ClassTask)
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
    if (chosen := task.chosen_labels(averaging)) is not None:
        places = [place for place, label in enumerate(labels) if label in chosen]
        table = table.with_columns(pl.lit(places, pl.List(pl.Int64)).alias(f"{prefix}chosen"))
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
    is_chosen = np.isin(present, cells["chosen"][0] if "chosen" in cells else present)
    # A sliver of a pseudo-row below the line would make an unbounded ratio astronomical.
    shape = 2 / max(len(present), 2) if asked[0].metric.bounds[1] < np.inf else 0.0
    terms = {
        one.column: averaged_rate(
            one,
            averaging.average,
            averaging.zero_division,
            exclusive=exclusive,
            is_class=LABEL.not_null(),
            chosen=col("is_chosen"),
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
        counts["is_chosen"] = is_chosen[None, :]
        counts["label"] = np.where(counts["i"] < counts["label_count"], counts["i"], np.nan)

        def column(name: str) -> Array:
            if name in counts:
                return counts[name]
            # Formulas use only the sum of the others, and a pseudo-row misses by one class.
            extra = {"mass": pseudo["tp"] + pseudo["fn"], "matched": pseudo["tp"]}
            return np.hstack([mass * per_cell[name], extra.get(name, pseudo["fn"])])

        return _values(terms, column)

    return statistic


def _rates_of_rows(asked: Sequence[Request], fill: float | None, cells: Cells) -> dict[str, Array]:
    everything = range(cells["label_count"][0])
    chosen = pl.Series([cells["chosen"][0] if "chosen" in cells else pl.Series(everything)])
    truth, pred = (cells[s].fill_null([]).list.set_intersection(chosen) for s in ("truth", "pred"))
    tp, true, predicted = (
        lists.list.len().to_numpy().astype(float)
        for lists in (truth.list.set_intersection(pred), truth, pred)
    )
    counts = {"tp": tp, "fp": predicted - tp, "fn": true - tp}
    counts["tn"] = len(chosen[0]) - sum(counts.values())
    return _values({one.column: rate_of_row(one, fill) for one in asked}, counts.__getitem__)


def _rankings_of_rows(
    asked: Sequence[Request], chosen: Sequence[int], cells: Cells
) -> dict[str, Array]:
    scores, actual = (np.column_stack(side)[:, chosen] for side in _class_columns(cells))
    rows = to_rows(scores.ravel(), actual.ravel())
    rows["segment"] = np.arange(len(scores), dtype=np.int32).repeat(len(chosen))
    found = rank_rows([rows], {one.column: one.term for one in asked}, np.inf)
    values = {one.column: np.full(len(scores), np.nan) for one in asked}
    for name in values if found else ():
        values[name][found["segment"]] = found[name]
    return values


def row_means(
    averaging: Averaging, chosen: Sequence[int], asked: Sequence[Request], cells: Cells
) -> Statistic:
    """The prior is one more row at each of the metric's bounds."""
    if asked[0].metric.of_scores:
        values = _rankings_of_rows(asked, chosen, cells)
    else:
        values = _rates_of_rows(asked, averaging.zero_division, cells)
    units = np.full(2, _row_weight(cells, slice(None)))

    def statistic(mass: Array, prior: Prior) -> dict[str, Array]:
        pseudo, found = np.broadcast_to(prior(1.0, units), (len(mass), 2)), {}
        for one in asked:
            defined, bounds = ~np.isnan(values[one.column]), np.array(one.metric.bounds)
            own, finite = values[one.column][defined], np.isfinite(bounds) & defined.any()
            masses = np.hstack([mass[:, defined], pseudo[:, finite]])
            with np.errstate(invalid="ignore"):
                found[one.column] = masses @ np.append(own, bounds[finite]) / masses.sum(axis=1)
        return found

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
    assert isinstance(task, ClassTask)
    if averaging.average == "samples" and metric.kind != "sets":
        return partial(row_means, averaging, task.chosen_places(averaging), asked)
    if metric.of_scores:
        return partial(multiclass_ranking, averaging, task.chosen_places(averaging), asked)
    return partial(class_rates, averaging, asked, exclusive=task.exclusive)
