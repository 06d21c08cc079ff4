"""The ways to ask for a work, each with the floor on the same engine."""

import re
import subprocess
import sys
from functools import cache

import duckdb
import polars as pl

import polconf as pcf
from tests.warehouses import servers

FLAGS = {"names": "metrics", "rules": "rule"}
RUN_PLANS = """import io, polars
for plan in {}: polars.LazyFrame.deserialize(io.BytesIO(plan)).collect()"""
# A database has no small files, and 500 columns of 10M rows would take 10 GB.
NOT_ON_POSTGRES = re.compile(r"/(small-files-|wide-10000000/)")


def segment_columns(work):
    by = work.options.get("by")
    return [by] if isinstance(by, str) else []


def columns(work):
    """The columns that the floor groups by, and the ones that it only has to read."""
    roles, by = work.roles, work.options.get("by")
    keys = [
        *segment_columns(work),
        *work.keys,
        *(roles[r] for r in ("truth", "pred") if r in roles),
    ]
    scores = roles.get("scores")
    values = [
        *(roles[r] for r in ("score", "weight") if r in roles),
        *(scores.values() if isinstance(scores, dict) else ()),
        *work.reads,
    ]
    return keys, list(
        dict.fromkeys([*values, *work.sorts, *([by.column] if hasattr(by, "column") else [])])
    )


def polars_floor(work, path):
    (keys, values), scan = columns(work), pl.scan_parquet(path)
    if not work.sorts:
        return [scan.group_by(keys).agg(pl.len(), pl.col(values).max())]
    carried = [*keys, *(["w"] if "w" in values else [])]
    return [scan.select(*carried, score).sort(score) for score in work.sorts]


def sql_floor(work, table):
    keys, values = columns(work)
    if not work.sorts:
        cells = [*keys, "count(*)", *(f"max({value}) AS {value}" for value in values)]
        return [f"SELECT {', '.join(cells)} FROM {table} GROUP BY {', '.join(keys)}"]
    if work.is_long:
        order = ", ".join([*segment_columns(work), *work.sorts])
        return [f"SELECT {', '.join([*keys, *values])} FROM {table} ORDER BY {order}"]
    within = "".join(f"PARTITION BY {key}" for key in segment_columns(work))
    return [
        f"SELECT y, sum(place) FROM (SELECT y, rank() OVER ({within} ORDER BY {score}) AS place "
        f"FROM {table}) AS ranked GROUP BY y"
        for score in work.sorts
    ]


def ask(work, source, folder=None, **options):
    evaluation = getattr(pcf, work.task)(source, **work.roles, **options)
    arguments = work.options | {
        name: source for name in ("baseline", "reference") if name in work.options
    }
    if work.method == "report":
        return evaluation.report(folder / "report.html", **arguments)
    return getattr(evaluation, work.method)(**arguments)


def collected(result):
    return result.collect() if isinstance(result, pcf.Query) else None


class Interfaces:
    """Each method returns the pair, or None where the interface does not offer the work."""

    def __init__(self, folder, postgres):
        self.folder, self._postgres, self._duckdb = folder, postgres, duckdb.connect()

    def expression(self, work, path):
        if work.expressions is None:
            return None
        keys = segment_columns(work)

        def ours():
            scan, metrics = pl.scan_parquet(path), work.expressions()
            return (
                scan.group_by(keys).agg(metrics).sort(keys) if keys else scan.select(metrics)
            ).collect()

        return ours, self.polars(work, path)[1]

    def polars(self, work, path):
        def floor():
            return [query.collect().height for query in polars_floor(work, path)]

        return lambda: collected(ask(work, path, self.folder)), floor

    def duckdb(self, work, path):
        def floor():
            return [self._duckdb.sql(query).pl() for query in sql_floor(work, f"'{path}'")]

        return lambda: collected(ask(work, path, self.folder, engine="duckdb")), floor

    def _sql(self, work, source, dialect):
        if work.method in ("check", "report"):
            return None
        try:
            return ask(work, source).sql(dialect)
        except pcf.UsageError:
            return None  # It has no SQL form.

    def sql(self, work, path):
        text = self._sql(work, path, "duckdb")
        return text and (lambda: self._duckdb.sql(text).pl(), self.duckdb(work, path)[1])

    def postgres(self, work, path):
        if NOT_ON_POSTGRES.search(path):
            return None
        connection = self._postgres()
        table = _loaded(connection, path)
        text = self._sql(work, pcf.table(table, connection), "postgres")

        def run(query):
            cursor = connection.execute(query, binary=True)
            names = [column.name for column in cursor.description]
            batches = iter(lambda: cursor.fetchmany(100_000), [])
            frames = [
                pl.DataFrame(b, names, orient="row", infer_schema_length=None) for b in batches
            ]
            return pl.concat(frames or [pl.DataFrame(schema=names)], how="vertical_relaxed")

        def floor():
            return [len(run(query)) for query in sql_floor(work, table)]

        return text and (lambda: run(text), floor)

    def command(self, work, path):
        output = self.folder / ("report.html" if work.method == "report" else "result.parquet")
        words = ["-m", "polconf", work.method.replace("_", "-"), path]
        words += [] if work.task == "binary" else [f"--{work.task}"]
        words += _flags(work.roles) + _flags(work.options, path)
        plans = [query.serialize() for query in polars_floor(work, path)]

        def ours():
            _python(*words, *([] if work.method == "check" else ["--output", output]))
            return None if work.method in ("check", "report") else pl.read_parquet(output)

        script = RUN_PLANS.format(plans)
        return ours, lambda: _python("-c", script)


@cache
def _loaded(connection, path):
    name = "_".join(path.split("/")[-2].split("-"))
    types = {pl.Categorical: pl.String, pl.Int8: pl.Int16}
    servers.copy_to_postgres(connection, name, pl.read_parquet(path).cast(types))
    connection.execute(f"VACUUM ANALYZE {name}")
    return name


def _flags(options, baseline=None):
    words = []
    for name, value in options.items():
        flag = "--" + FLAGS.get(name, name).replace("_", "-")
        if name == "score" and baseline:
            flag = "--other-score"
        if name == "rules":
            words += [word for rule in value for word in (flag, rule)]
        elif isinstance(value, dict):
            words += [flag, ",".join(f"{label}={column}" for label, column in value.items())]
        elif isinstance(value, list):
            words += [flag, ",".join(map(str, value))]
        elif hasattr(value, "column"):
            words += [flag, f"{value.column}:1w"]
        else:
            words += [flag] if value is True else [flag, baseline if value is None else value]
    return words


def _python(*words):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if done.stderr and done.returncode:
        raise RuntimeError(done.stderr)
