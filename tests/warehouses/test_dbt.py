"""The package in sql/dbt: built by dbt on DuckDB and PostgreSQL, and its SQL on every engine."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from math import nan
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest
from jinja2 import Environment

from polconf.sql_files.questions import QUESTIONS
from tests.test_sql_files import EXPECTED, FOLDER, PREDICTIONS
from tests.warehouses.runners import Postgres
from tests.warehouses.test_emitted import assert_same

ROWS = PREDICTIONS.with_columns(
    w=pl.Series([0.5, 2, 0, 1.5, 3, None, 1, 1], strict=False),
    gaps=pl.Series([0.2, 0.5, nan, nan, 0.1, 0.3, 0.7, 0.6]),
)
HARD = {"truth": "truth", "pred": "pred", "min_n": 1}
CUT = {"truth": "truth", "score": "score", "min_n": 1}
BOOLEAN = HARD | {"pred": "pred = 1"}
# Overall recall is 3/4. By segment it is 0, 1 and 1, and the null segment has no AUC.
BOUNDS = {
    "met": ("preds", HARD | {"metric": "recall", "at_least": 0.75}, 0),
    "missed": ("preds", HARD | {"metric": "tpr", "at_least": 0.76}, 1),
    "ceiling": ("preds", HARD | {"metric": "recall", "at_most": 0, "segments": ["segment"]}, 2),
    "too_few": ("preds", HARD | {"metric": "recall", "at_least": 0, "min_n": 8}, 1),
    "no_rows": ("empty", HARD | {"metric": "recall", "at_least": 0}, 1),
    "named": ("preds", HARD | {"metric": "recall", "at_most": 0.67, "positive": 0}, 0),
    "invalid": ("preds", HARD | {"metric": "recall", "at_least": 0, "pred": "pred * 2"}, 1),
    "classes": ("preds", HARD | {"metric": "accuracy", "at_least": 0.7, "multiclass": True}, 0),
    "filtered": ("preds", HARD | {"metric": "recall", "at_least": 1}, 0),
    "weighted": ("preds", HARD | {"metric": "recall", "at_most": 0.6, "weight": "w"}, 0),
    "cut": ("preds", CUT | {"metric": "recall", "at_most": 0.5, "threshold": 0.6}, 0),
    "boolean": ("preds", BOOLEAN | {"metric": "recall", "at_least": 0.75, "positive": 1}, 0),
    "boolean_classes": (
        "preds",
        BOOLEAN | {"metric": "accuracy", "at_least": 0.7, "multiclass": True},
        0,
    ),
    "nan": ("preds", HARD | {"metric": "fp", "at_most": 0, "pred": "gaps >= 0.5"}, 0),
    "undefined": (
        "preds",
        HARD | {"metric": "roc_auc", "score": "score", "at_least": 0, "segments": "segment"},
        1,
    ),
}


def dbt(folder, *arguments):
    offline = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    command = [os.environ.get("DBT", "dbt"), "--no-version-check", *arguments]
    return subprocess.run(command, cwd=folder, env=offline, capture_output=True, text=True)


@contextmanager
def on_duckdb(folder):
    """Yields dbt's settings for a database that holds `ROWS`, and how to read a table there."""

    def read(name):
        with duckdb.connect(folder / "store.duckdb") as store:
            return store.table(name).pl().drop("problem")

    with duckdb.connect(folder / "store.duckdb") as store:
        store.from_arrow(ROWS.to_arrow()).create("raw_rows")
    yield {"type": "duckdb", "path": str(folder / "store.duckdb")}, read


@contextmanager
def on_postgres(folder):
    with Postgres.started() as server:
        server.load(ROWS, "raw_rows")
        output = {"type": "postgres", "host": server.url.partition("host=")[2], "port": 5432}
        output |= {"user": "postgres", "password": "", "dbname": "postgres", "schema": "public"}
        yield output, lambda name: server.emitted(f"SELECT * FROM {name}")


def write_project(folder, output, bounds):
    configs = {"filtered": {"config": {"where": "segment = 'b'"}}}

    def tests(model):
        return [
            {"polconf.metric_bound": {"name": name, "arguments": arguments} | configs.get(name, {})}
            for name, (tested, arguments, _) in bounds.items()
            if tested == model
        ]

    settings = {
        "dbt_project.yml": {"name": "shop", "profile": "shop"},
        "profiles.yml": {"shop": {"target": "local", "outputs": {"local": output}}},
        "packages.yml": {"packages": [{"local": str(FOLDER / "dbt")}]},
        "models/models.yml": {
            "models": [{"name": name, "data_tests": tests(name)} for name in ("preds", "empty")]
        },
    }
    files = {path: json.dumps(content) for path, content in settings.items()}
    files["models/preds.sql"] = "select * from raw_rows"
    files["models/empty.sql"] = "select * from {{ ref('preds') }} where false"
    for question in QUESTIONS:
        arguments = f"ref('preds'), 'truth', '{question.prediction}', segments=['segment']"
        files[f"models/of_{question.name}.sql"] = f"{{{{ polconf.{question.name}({arguments}) }}}}"
    (folder / "models").mkdir()
    for path, text in files.items():
        (folder / path).write_text(text)
    done = dbt(folder, "deps")
    assert done.returncode == 0, done.stdout


def in_order(frame):
    return frame.sort(frame.columns)


@pytest.mark.on("dbt")
@pytest.mark.parametrize("database", [on_duckdb, on_postgres])
def test_models_and_bounds(tmp_path, database):
    with database(tmp_path) as (output, read):
        write_project(tmp_path, output, BOUNDS)
        for arguments in (["run", "--empty"], ["run"]):
            done = dbt(tmp_path, *arguments)
            assert done.returncode == 0, done.stdout
        for name, query in EXPECTED.items():
            found, expected = read(f"of_{name}"), query.collect()
            assert_same(in_order(found), in_order(expected))
        assert read("of_metrics")["tp"].dtype == pl.Int64
        done = dbt(tmp_path, "test")
    results = json.loads((tmp_path / "target" / "run_results.json").read_text())["results"]
    failures = {result["unique_id"].split(".")[2]: result["failures"] for result in results}
    assert failures == {name: count for name, (*_, count) in BOUNDS.items()}, done.stdout
    assert done.returncode == 1


@pytest.mark.on("dbt")
def test_mistakes_are_named(tmp_path):
    mistakes = {
        "There is no metric recal.": HARD | {"metric": "recal", "at_least": 0},
        "Give at_least, at_most or both": HARD | {"metric": "recall"},
        "ks needs score": HARD | {"metric": "ks", "at_least": 0},
    }
    for index, (message, arguments) in enumerate(mistakes.items()):
        (folder := tmp_path / str(index)).mkdir()
        write_project(folder, {"type": "duckdb"}, {"wrong": ("preds", arguments, 0)})
        done = dbt(folder, "compile")
        assert done.returncode != 0
        assert message in done.stdout


def package_for(dialect):
    """The macros, with as much of dbt around them as they use when no query may run."""
    package = {}
    adapter = SimpleNamespace(dispatch=lambda name, _: package[f"{dialect}__{name}"])
    context = {"polconf": package, "adapter": adapter, "modules": {"re": re}, "execute": False}
    for path in ("polconf.sql", f"adapters/{dialect}.sql"):
        source = (FOLDER / "dbt" / "macros" / path).read_text()
        package |= vars(Environment().from_string(source, context).module)
    return package


def test_each_adapters_macros(warehouse):
    package, positive = package_for(warehouse.dialect), "it's 100% \\"
    labelled = ROWS.with_columns(
        pl.col("truth", "pred").replace_strict({0: "no", 1: positive}, default=None)
    )
    tables = {id(rows): warehouse.load(rows)[0] for rows in (ROWS, labelled)}

    def check(question, rows, given, role, **options):
        table = tables[id(rows)]
        table = f"`{table}`" if warehouse.dialect == "bigquery" else table
        sql = package[question.name](table, "truth", given, ["segment"], **options)
        expected = question.query(rows, ["segment"], truth="truth", **{role: given}, **options)
        assert_same(in_order(warehouse.emitted(sql)), in_order(expected.collect()))

    for question in QUESTIONS:
        role = question.prediction
        check(question, ROWS, role, role)
        named = {"positive": positive} if question.is_binary else {}
        check(question, labelled, role, role, weight="w", **named)
    check(QUESTIONS[0], ROWS, "gaps", "score", threshold=0.5)
    check(QUESTIONS[0], labelled, "gaps", "score", threshold=0.5, positive=positive)
    check(QUESTIONS[0], ROWS, "pred", "pred", positive=0)
