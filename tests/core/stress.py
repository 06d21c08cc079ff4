"""Generated tables through both engines and the oracle.

python -m tests.core.stress 0 2000               # these seeds, one table in each query
python -m tests.core.stress 0 4000 25            # 25 tables of one layout in each, as its segments
python -m tests.core.stress 0 200 25 tags lists  # only these of the FORMS, which take turns
"""

import sys
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from math import isnan
from random import Random
from unittest.mock import patch

import numpy as np
import polars as pl

import polconf as pcf
from tests.core import oracle
from tests.core.tables import binary_table, multiclass_table, multilabel_table
from tests.core.values import near

# With these, a few rows go the way of many rows, classes or segments.
LOWERED_SIZES = {
    "analyses.measure._BLOCK": 3,
    "backends.polars.expressions._SHORT_CHAIN": 0,
    "backends.polars.runs.BATCH_ROWS": 7,
    "backends.polars.sorting.STRIDE": 2,
    "backends.polars.vector_ranking._CLASSES_AT_ONCE": 3,
    "backends.polars.vector_ranking._SEGMENT_ROWS": 0,
    "backends.polars.vector_ranking._TILE_ROWS": 5,
    "backends.sql.one_scan._FEW_SUMS": 0,
    "engines.dense_counts.FEW_CELLS": 1,
    "engines.on_polars._SORTED_IN_MEMORY": 0,
    "engines.rare_positives._MANY_CLASSES": 2,
    "ir.vectors._SHORT_CASE": 0,
    "sources.base.FEW_ROWS": -1,
}
# A summary takes these from its grid, and states no error for them.
NOT_IN_SUMMARIES = ("ece", "spiegelhalter_z")


@contextmanager
def lowered_sizes():
    with ExitStack() as stack:
        for name, size in LOWERED_SIZES.items():
            stack.enter_context(patch(f"polconf.{name}", size))
        yield


def _task(seed, random, form):
    """Its name, what makes its tables, its definitions and the options of `metrics`."""
    if form == "multilabel":
        average = random.choice(["macro", "weighted", "micro"])
        return "multilabel", multilabel_table, oracle.multilabel, {"average": average}
    if form == "lists" or (seed % 3 == 0 and form != "points"):
        make = partial(multiclass_table, scored=form == "lists")
        average = random.choice(["macro", "weighted"])
        return "multiclass", make, oracle.multiclass, {"average": average}
    return "binary", binary_table, oracle.binary if form == "plain" else oracle.binary_in_full, {}


def _tagged(table, random):
    """The table with lists of tags, and the same with a row for each tag."""
    tags = [
        None if random.random() < 0.1 else random.choices(["a", "A", "", None], [5, 5, 5, 1], k=k)
        for k in random.choices(range(4), k=table.frame.height)
    ]
    own = [set(row) if row and None not in row else {None} for row in tags]
    each = table.frame[[index for index, row in enumerate(own) for _ in row], :]
    each = each.with_columns(tags=pl.Series([tag for row in own for tag in row], dtype=pl.String))
    listed = table.frame.with_columns(tags=pl.Series(tags, dtype=pl.List(pl.String)))
    return replace(table, frame=listed, by="tags"), replace(table, frame=each, by="tags")


def _names(random, task, every, form):
    if form == "summary":
        left_out = NOT_IN_SUMMARIES if task == "binary" else oracle.OF_SCORES
        every = [name for name in every if not name.startswith(left_out)]
    return random.sample(every, random.choice([2, 4, 3 if form == "clusters" else len(every)]))


def _expected(table, names, define):
    """For each segment: its key, `n`, `n_missing` and the values."""

    def alike(name):
        """Rates, metrics of scores and the mean score each have their own rows."""
        return name if name == "mean_score" else "ks" if name.startswith(oracle.OF_SCORES) else "f1"

    values = {
        kind: [define(table, used) for *_, used in oracle.segments(table, [kind])]
        for kind in set(map(alike, names))
    }
    for index, (key, n, n_missing, _) in enumerate(oracle.segments(table, names)):
        yield key, n, n_missing, *(values[alike(name)][index][name] for name in names)


def case(seed, together=1, form="plain"):
    """The task, the table, the options of `metrics`, and the rows that it must give."""
    random = Random(seed)
    task, make, define, options = _task(seed, random, form)
    define = partial(define, **options)
    tables = defined = [make(Random(seed), Random(f"{seed} {index}")) for index in range(together)]
    if form == "tags":
        tables, defined = zip(*(_tagged(one, random) for one in tables), strict=True)
    table, by = tables[0], [tables[0].by] * (tables[0].by is not None)
    if together > 1:
        frames = (one.frame.with_columns(table=index) for index, one in enumerate(tables))
        table, by = replace(table, frame=pl.concat(frames)), ["table", *by]
    names = _names(random, task, list(define(table, [])), form)
    rows = [
        (*[index] * (together > 1), *[key] * (one.by is not None), n, n_missing, *values)
        for index, one in enumerate(defined)
        for key, n, n_missing, *values in _expected(one, names, define)
        if together == 1 or n + n_missing
    ]
    return task, table, options | {"names": names, "by": by or None}, rows


def _of_rows(random, evaluate, table, options):
    return evaluate(table.frame, **table.options).metrics(**options).collect()


def _with_clusters(random, evaluate, table, options):
    """The values beside the intervals that allow for clusters."""
    ids = pl.Series(random.choices(range(8), k=table.frame.height), dtype=pl.Int64)
    evaluation = evaluate(table.frame.with_columns(id=ids), **table.options, cluster="id")
    values = evaluation.metrics(**options).collect()
    beside = evaluation.metrics(**options, ci=0.9, resamples=100).collect()
    return beside[values.columns] if random.random() < 0.8 else values


def _of_lists(random, evaluate, table, options):
    columns = list(table.options["scores"].values())
    scores = pl.concat_list(columns)
    if random.random() < 0.5:
        scores = scores.list.to_array(len(columns))
    if random.random() < 0.5:
        scores = pl.when(pl.all_horizontal(pl.col(columns).is_not_nan())).then(scores)
    frame = table.frame.with_columns(vector=scores).drop(columns)
    return evaluate(frame, **table.options | {"scores": "vector"}).metrics(**options).collect()


def _of_label_sets(random, evaluate, table, options):
    truth, form = table.options["truth"], random.choice([None, pl.Boolean, pl.Int8])
    if form is not None:
        sets = table.frame[truth].to_list()
        flags = [row if row is None else [one in row for one in table.labels] for row in sets]
        indicators = pl.Series(truth, flags, pl.List(pl.Boolean)).cast(pl.List(form))
        table = replace(table, frame=table.frame.with_columns(indicators))
    return random.choice([_of_rows, _of_lists, _of_lists])(random, evaluate, table, options)


def _of_summaries(random, evaluate, table, options):
    cut = random.randint(0, table.frame.height)
    parts = (evaluate(part, **table.options) for part in (table.frame[:cut], table.frame[cut:]))
    saved = pl.concat(part.summary(by=options["by"]).collect() for part in parts)
    if saved.is_empty():  # It would be refused, since it does not say how it was made.
        return _of_rows(random, evaluate, table, options)
    return pcf.from_summary(saved, **evaluate.keywords).metrics(**options).collect()


QUERIES = {
    "plain": _of_rows,
    "points": _of_rows,
    "clusters": _with_clusters,
    "lists": _of_lists,
    "multilabel": _of_label_sets,
    "summary": _of_summaries,
    "tags": _of_rows,
}
FORMS = [*QUERIES, "measure"]


def _wrong_rows(found, expected):
    """A value with an `_error` beside it may be off by that much."""
    columns = [name for name in found.columns if not name.endswith("_error")]
    for ours, theirs in zip(found.iter_rows(named=True), expected, strict=True):
        for name, value in zip(columns, theirs, strict=True):
            error = ours.get(f"{name}_error")
            is_within = None not in (error, value) and abs(ours[name] - value) <= error + 1e-9
            if not is_within and ours[name] != near(value, 1e-9):
                yield f"{name} is not {value} in {ours}"


def _wrong_measures(seed, index):
    """`pcf.measure` of a table's whole rows, with each repeated as often as it counts."""
    random = Random(f"{seed} {index}")
    task, make, define, options = _task(seed, random, "measure")
    table = replace(make(Random(seed), random), by=None)
    table.options.pop("higher_is", None)
    every = list(define(table, [], **options))
    for of_scores in (False, True):
        names = [name for name in every if name.startswith(oracle.OF_SCORES) == of_scores]
        if not names:
            continue
        ((*_, rows),) = oracle.segments(table, names)
        if not rows:
            continue
        expected = define(table, rows, **options)
        rows = [row for row in rows for _ in range(round(row.mass / row.weight))]
        given = options | {role: table.options.get(role) for role in ("positive", "labels")}
        second = [row.score if of_scores else row.pred for row in rows]
        if task == "binary" and (of_scores or "pred" not in table.options):
            dtype = table.frame[table.options["score"]].to_numpy().dtype
            second = np.array([row.score for row in rows], dtype)
            given["threshold"] = table.options.get("threshold", 0.5)
        if "weight" in table.options:
            given["weight"] = [row.weight for row in rows]
        found = pcf.measure(names, [row.truth for row in rows], second, **given)
        for name, value in found.items():
            if (None if isnan(value) else value) != near(expected[name], 1e-9):
                yield f"{name} of table {index} is {value}, not {expected[name]}"


def disagreements(seeds, engines=("polars", "duckdb"), together=1, form="plain"):
    for seed in seeds:
        if form == "measure":
            for index in range(together):
                yield from (f"seed {seed}: {wrong}" for wrong in _wrong_measures(seed, index))
            continue
        task, table, options, expected = case(seed, together, form)
        for engine in engines:
            evaluate = partial(getattr(pcf, task), engine=engine)
            found = QUERIES[form](Random(f"{seed} form"), evaluate, table, options)
            yield from (f"seed {seed} on {engine}: {one}" for one in _wrong_rows(found, expected))


if __name__ == "__main__":
    first, last, *together = (int(word) for word in sys.argv[1:] if word.isdigit())
    forms, failed = [word for word in sys.argv[1:] if not word.isdigit()] or FORMS, False
    for seed in range(first, last):
        turn, place = divmod(seed, len(forms))
        with lowered_sizes() if turn % 2 else nullcontext():
            for wrong in disagreements(
                [seed], together=max(together, default=1), form=forms[place]
            ):
                print(f"{forms[place]}, {'lowered' if turn % 2 else 'real'} sizes, {wrong}")
                failed = True
    sys.exit(failed)
