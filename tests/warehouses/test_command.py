"""`polconf sql` and `polconf sql-files`."""

import re

import duckdb
import pytest

import polconf as pcf
from polconf.cli.running import run
from tests.test_sql_files import FOLDER
from tests.warehouses.test_connections import ROWS

TABLE = ["prod.preds", "--table", "--truth", "y", "--score", "p", "--by", "g"]
EVALUATION = pcf.binary(pcf.table("prod.preds"), truth="y", score="p")


@pytest.fixture
def printed(capsys):
    def call(*arguments, status=0):
        assert run([*map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("words", "query"),
    [
        ([], EVALUATION.metrics(by="g")),
        (["metrics", "--totals"], EVALUATION.metrics(by="g", totals=True)),
        (["per-class"], EVALUATION.per_class(by="g")),
        (["confusion", "--normalize", "truth"], EVALUATION.confusion(by="g", normalize="truth")),
        (["audit"], EVALUATION.audit(by="g")),
        (["fairness"], EVALUATION.fairness(by="g")),
        (["curve", "--kind", "pr"], EVALUATION.curve("pr", by="g")),
    ],
)
def test_a_command_keeps_its_own_options(printed, words, query):
    # A message names an option as the command line spells it.
    found = printed("sql", *words, *TABLE, "--dialect", "trino")
    without_messages = [re.sub(r"'[A-Z][^']*'", "", sql) for sql in (found, query.sql("trino"))]
    assert without_messages[0].split() == without_messages[1].split()


def test_the_sql_of_a_file_reads_it(printed, digits, tmp_path):
    options = [
        "--truth",
        "digit",
        "--pred",
        "digit",
        "--multiclass",
        "--output",
        tmp_path / "q.sql",
    ]
    printed("sql", "confusion", digits, *options)
    assert len(duckdb.sql((tmp_path / "q.sql").read_text()).fetchall()) == 10


def test_a_file_that_the_engine_cannot_read_becomes_a_table(printed, adult):
    sql = printed("sql", adult, "--truth", "income", "--score", "score", "--dialect", "postgres")
    assert sql.startswith("-- Reads the input's rows from the table predictions.\n")


def test_help_and_mistakes(printed):
    assert "--max-points" in printed("sql", "curve", "--help")
    assert "per-class" in printed("sql", "--help")
    assert "Did you mean 'postgres'" in printed("sql", *TABLE, "--dialect", "postgre", status=2)
    for name in ("list", "check", "drift", "report"):
        assert f"no SQL for the command {name!r}" in printed("sql", name, *TABLE, status=2)
    assert "one name" in printed("sql", "other", *TABLE, status=2)


def test_files_are_printed_listed_and_written(printed, tmp_path):
    assert printed("sql-files", "trino/auc_ks.sql") == (FOLDER / "trino/auc_ks.sql").read_text()
    assert "duckdb/macros.sql\n" in printed("sql-files", "duckdb")
    printed("sql-files", "spark", "--output", tmp_path)
    assert (tmp_path / "spark/metrics.sql").read_text() == (
        FOLDER / "spark/metrics.sql"
    ).read_text()


def test_checks_can_be_left_out(printed):
    assert "problem" in printed("sql", *TABLE)
    assert "problem" not in printed("sql", *TABLE, "--no-checks")


COLUMNS = ["--truth", "y", "--pred", "p", "--metrics", "precision", "--format", "csv"]


@pytest.fixture
def store(tmp_path):
    with duckdb.connect(path := tmp_path / "store.duckdb") as connection:
        connection.from_arrow(ROWS.to_arrow()).create("preds")
        connection.sql("CREATE TABLE before AS FROM preds WHERE id <> 2")
    return path


def test_commands_read_a_duckdb_file(printed, store, monkeypatch):
    monkeypatch.setenv("STORE", f"duckdb:///{store}")
    for source in ([store], ["--connection-env", "STORE"]):
        assert "3,0,0.5" in printed("metrics", *source, "--table", "preds", *COLUMNS)
        assert "2,0,1.0" in printed("metrics", *source, "--select", "FROM before", *COLUMNS)
    rule = ["--rule", "precision_drop <= 0.1", "--min-n", "1", "--baseline", "before"]
    # The drop from 1 to 0.5 is found, on too few rows to be sure of it.
    assert "0.5" in printed("check", store, "--table", "preds", *COLUMNS[:4], *rule, status=3)


def test_mistakes_with_a_database(printed, store):
    url = "postgresql://me:s3cret@127.0.0.1/db"
    mistakes = {
        "Choose one with --table": [store],
        "one of --table and --select": ["preds", "--connection-env", "STORE"],
        "no environment variable": ["--table", "preds", "--connection-env", url],
        "Give --connection-env": ["--table", "preds"],
        "For a query, use --select": [store, "--table", "SELECT 1"],
        "input": [store, "--table", "preds", "--output", store],
    }
    for message, arguments in mistakes.items():
        assert message in (said := printed("metrics", *arguments, *COLUMNS, status=2))
        assert "s3cret" not in said


@pytest.mark.on("postgres")
def test_commands_reach_a_server_through_a_variable(printed, warehouse, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", warehouse.url)
    source = ["--connection-env", "WAREHOUSE", "--table", warehouse.load(ROWS)[0]]
    assert "3,0,0.5" in printed("metrics", *source, *COLUMNS)
    assert "FLOAT8" in printed("sql", *source, *COLUMNS[:6])
