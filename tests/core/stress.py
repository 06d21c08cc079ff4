"""Generated tables through both engines and the oracle.

python -m tests.core.stress 0 2000        # these seeds, one table in each query
python -m tests.core.stress 0 4000 25     # 25 tables of one layout in each, as its segments
"""

import sys
from dataclasses import replace
from functools import partial
from random import Random

import polars as pl

import polconf as pcf
from tests.core import oracle
from tests.core.tables import binary_table, multiclass_table
from tests.core.values import near


def case(seed, together=1):
    """The task, the table, the options of `metrics`, and the rows that it must give."""
    random = Random(seed)
    task, make, options = "binary", binary_table, {}
    if seed % 3 == 0:
        task, make = "multiclass", multiclass_table
        options = {"average": random.choice(["macro", "weighted"])}
    tables = [make(Random(seed), Random(f"{seed} {index}")) for index in range(together)]
    table, by = tables[0], [tables[0].by] * (tables[0].by is not None)
    if together > 1:
        frames = (one.frame.with_columns(table=index) for index, one in enumerate(tables))
        table, by = replace(table, frame=pl.concat(frames)), ["table", *by]
    define = partial(getattr(oracle, task), **options)
    every = list(define(table, []))
    names = random.sample(every, random.choice([2, 4, len(every)]))
    rows = []
    for index, one in enumerate(tables):
        # Rates and metrics of scores each have their own rows.
        of_rates, of_scores = (oracle.segments(one, [name]) for name in ("f1", "ks"))
        for (key, n, n_missing, _), *sides in zip(
            oracle.segments(one, names), of_rates, of_scores, strict=True
        ):
            if together == 1 or n + n_missing:
                keys = [index] * (together > 1) + [key] * (one.by is not None)
                values = [define(one, used) for *_, used in sides]
                own = (values[name.startswith(oracle.OF_SCORES)][name] for name in names)
                rows.append((*keys, n, n_missing, *own))
    return task, table, options | {"names": names, "by": by or None}, rows


def disagreements(seeds, engines=("polars", "duckdb"), together=1):
    for seed in seeds:
        task, table, options, expected = case(seed, together)
        for engine in engines:
            evaluation = getattr(pcf, task)(table.frame, **table.options, engine=engine)
            found = evaluation.metrics(**options).collect().rows()
            for ours, theirs in zip(found, expected, strict=True):
                if ours != near(theirs, 1e-9):
                    yield f"seed {seed} on {engine}: {options['names']} gave {ours}, not {theirs}"


if __name__ == "__main__":
    first, last, *together = map(int, sys.argv[1:])
    failed = False
    for disagreement in disagreements(range(first, last), together=max(together, default=1)):
        print(disagreement, flush=True)
        failed = True
    sys.exit(failed)
