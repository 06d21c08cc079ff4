"""`polconf sql` and `polconf sql-files`."""

import duckdb
import pytest

import polconf as pcf
from polconf.cli.running import run
from tests.test_sql_files import FOLDER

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
    found = printed("sql", *words, *TABLE, "--dialect", "trino").replace("--positive", "positive=")
    assert found.split() == query.sql("trino").split()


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
