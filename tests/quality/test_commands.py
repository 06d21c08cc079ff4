import json
from dataclasses import replace
from datetime import date
from importlib import import_module
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.cli.conftest import polconf  # noqa: F401
from tests.quality.test_gates import REGIONS, cells

HOSTILE = "</td>|`x`[a](b) @all\n\x1b[31m\x00"


@pytest.fixture
def cli(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    REGIONS.write_parquet("rows.parquet")
    return request.getfixturevalue("polconf")


ROWS = ["rows.parquet", "--truth", "y", "--score", "s"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--rule", "recall >= 0.7"], 0),
        (["--rule", "recall >= 0.8", "--by", "g"], 1),
        (["--rule", "recal >= 0.8"], 2),
        ([], 2),
        (["--rule", "recall >= 0.7", "--by", "g"], 3),
        (["--rule", "recall >= 0.7", "--by", "g", "--min-n", "5"], 0),
        (["--rule", "recall_ratio >= 0.8", "--by", "g", "--reference", "b", "--min-n", "5"], 0),
        (["--rule", "recall_ratio >= 0.8", "--by", "g", "--min-n", "5"], 3),
        (["--rule", "selection_rate_ratio >= 0.8", "--by", "g", "--min-n", "5"], 1),
        (["--rule", "score_psi == 0", "--baseline", "rows.parquet"], 0),
    ],
)
def test_exit_codes(cli, options, status):
    assert cli("check", *ROWS, *options).status == status


def test_a_rule_file_and_the_files_written(cli, tmp_path):
    REGIONS.with_columns(pl.col("g").replace("b", HOSTILE)).write_parquet("rows.parquet")
    (tmp_path / "gate.toml").write_text('version = 1\nby = "g"\nrules = ["recall >= 0.8"]')
    files = ["--junit", "a.xml", "--json", "a.json", "--markdown", "a.md"]
    done = cli("check", *ROWS, "--rules", "gate.toml", *files)
    assert done.status == 1
    assert done.out.endswith("Failed: 1 passed, 1 failed, 1 with insufficient data.\n")
    assert "\x1b" not in done.out

    suite = ElementTree.parse("a.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert suite.find("testcase[failure]").get("name") == f"recall >= 0.8 [g={HOSTILE!r}]"

    written = json.loads((tmp_path / "a.json").read_text())
    assert (written["status"], written["passed"]) == ("fail", False)
    assert written["checks"][0]["g"] == HOSTILE

    assert (tmp_path / "a.md").read_text().splitlines()[9] == (
        r"| `` </td>\|`x`[a](b) @all\n\x1b[31m\x00 `` | `recall >= 0.8` | 0.7 | fail | 40 |  |"
    )


@pytest.mark.parametrize("target", ["rows.parquet", "before.parquet", "labels.csv", "gate.toml"])
def test_no_output_replaces_an_input(cli, tmp_path, target):
    REGIONS.write_parquet("before.parquet")
    (tmp_path / "labels.csv").write_text("g,y\na,1\n")
    (tmp_path / "gate.toml").write_text('version = 1\nrules = ["n > 0"]')
    before = (tmp_path / target).read_bytes()
    inputs = ["--rules", "gate.toml", "--baseline", "before.parquet", "--truth-from", "labels.csv"]
    cli.mistake("check", *ROWS, *inputs, "--id", "g", "--junit", target)
    assert (tmp_path / target).read_bytes() == before


def test_metrics_may_be_repeated(cli):
    (row,) = cli.rows("metrics", *ROWS, "--metrics", "tp,fp", "--metrics", "fn")
    assert list(row)[2:] == ["tp", "fp", "fn"]


def test_audit(cli):
    assert "No findings." in cli.text("audit", *ROWS)
    (found,) = cli.rows("audit", *ROWS, "--id", "g")
    assert (found["finding"], found["count"]) == ("duplicate_id", 245)
    assert "duplicate_id: The id is shared" in cli.text("audit", *ROWS, "--id", "g")


def test_drift_by_window_needs_no_truth(cli):
    days = [cells(45, 5, 5, 45, t=date(2026, 1, 1)), cells(90, 5, 0, 5, t=date(2026, 2, 1))]
    pl.concat(days).drop("y").write_csv("now.csv")
    cells(45, 5, 5, 45).write_parquet("before.parquet")
    rows = cli.rows(
        "drift", "now.csv", "--score", "s", "--baseline", "before.parquet", "--by", "t:1mo"
    )
    assert [(row["t"], round(row["score_ks"], 9)) for row in rows] == [
        ("2026-01-01", 0),
        ("2026-02-01", 0.45),
    ]


def test_bins_late_labels_and_reading_options(cli, tmp_path):
    (tmp_path / "p.csv").write_bytes("ид;s;age\n01;0,9;20\n1;0,2;50\n2;0,7;50\n".encode("cp1251"))
    (tmp_path / "y.csv").write_bytes("ид;y\n1;да\n01;да\n2;NA\n".encode("cp1251"))
    arguments = [
        "metrics",
        "p.csv",
        "--score",
        "s",
        "--truth",
        "y",
        "--truth-from",
        "y.csv",
        "--id",
        "ид",
    ]
    arguments += [
        "--encoding",
        "cp1251",
        "--positive",
        "да",
        "--by",
        "age:30",
        "--metrics",
        "recall",
    ]
    assert "--null-values 'NA'" in cli.mistake(*arguments)
    assert [tuple(row.values()) for row in cli.rows(*arguments, "--null-values", "y=NA")] == [
        ("< 30", 1, 0, 1.0),
        (">= 30", 1, 1, 0.0),
    ]


@pytest.mark.parametrize(
    ("module", "limit", "command"),
    [
        ("polconf.analyses.audit", "AUDITED_SEGMENTS", ["audit"]),
        (
            "polconf.analyses.gates.missing_windows_and_segments",
            "CHECKS",
            ["check", "--rule", "recall > 0"],
        ),
        ("polconf.analyses.drift.side", "DRIFT_SEGMENTS", ["drift", "--baseline", "rows.parquet"]),
    ],
)
def test_an_id_given_as_a_segment_is_refused(cli, monkeypatch, module, limit, command):
    # So near the limit, the estimate lets it pass.
    lower = replace(getattr(import_module(module), limit), most=REGIONS.height - 1)
    monkeypatch.setattr(f"{module}.{limit}", lower)
    REGIONS.with_row_index("id").write_parquet("rows.parquet")
    assert "among the segment columns" in cli.mistake(*command, *ROWS, "--by", "id")


def test_the_command_leads_with_what_failed_and_says_which_rows_it_left_out(cli, tmp_path):
    rows = REGIONS.with_columns(y=pl.when(pl.row_index() < 240).then("y"))
    rows.write_parquet("rows.parquet")
    rules = ["--rule", "recall >= 0.8", "--rule", "fpr <= 0.11", "--warn", "n_rows >= 60"]
    done = cli("check", *ROWS, "--by", "g", *rules, "--json", "a.json", "--markdown", "a.md")
    lines = done.out.splitlines()
    assert lines[:4] == [
        "fail: fpr <= 0.11 [g='b']: the value is 0.2",
        "fail: recall >= 0.8 [g='b']: the value is 0.7",
        "insufficient: recall >= 0.8 [g='c']: the value is 1; 5 positive rows, 30 needed",
        "warn: n_rows >= 60 [g='c']: the value is 55",
    ]
    assert lines[-2] == "240 rows used, 5 left out: 5 with no label."
    written = (tmp_path / "a.md").read_text().splitlines()
    assert written[2] == "- fail: `fpr <= 0.11 [g='b']`: the value is 0.2"
    assert lines[-2] in written
    assert json.loads((tmp_path / "a.json").read_text())["sizes"]["n_missing_truth"] == 5


def test_a_warning_does_not_change_the_exit_code(cli, tmp_path):
    content = 'version = 1\nrules = ["recall >= 0.7"]\nwarn = ["recall >= 0.99", "fpr_low > 0.9"]'
    (tmp_path / "gate.toml").write_text(content)
    done = cli("check", *ROWS, "--rules", "gate.toml", "--junit", "a.xml")
    assert done.status == 0
    assert done.out.endswith("0 with insufficient data, 2 with a warning.\n")
    suite = ElementTree.parse("a.xml").find("testsuite")
    assert (suite.get("failures"), len(suite.findall("testcase/system-out"))) == ("0", 2)


def test_max_missing_is_an_option_and_a_key(cli, tmp_path):
    REGIONS.with_columns(s=pl.when(pl.row_index() % 20 > 0).then("s")).write_parquet("rows.parquet")
    (tmp_path / "gate.toml").write_text('version = 1\nrules = ["recall >= 0.7"]\nmax_missing = 0.1')
    assert cli("check", *ROWS, "--rules", "gate.toml").status == 0
    done = cli("check", *ROWS, "--rules", "gate.toml", "--max-missing", "0.02")
    assert done.status == 3
    assert "13 of 245 rows have no score, past --max-missing 0.02" in done.out
