"""Messages on the command line name options and commands as it does, and not as Python does.

`polconf.mistake` holds every message that a test provokes to that too.
"""

import ast
import re
from pathlib import Path

import pytest

import polconf as package
from polconf.cli.app import COMMANDS, OPTION_NAMES

ROOT = Path(package.__file__).parent
# No command gets as far as the messages of these.
PYTHON_ONLY = ("api/expression", "api/keywords", "api/measure", "queries/flat", "sql_files/")


def sentences(path):
    tree = ast.parse(path.read_text("utf-8"))
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and id(node) not in docstrings and " " in node.value:
            yield node.value


def test_no_message_spells_out_what_the_command_line_has_a_name_for(polconf):
    polconf.text("list")
    options = "|".join(OPTION_NAMES | {"metrics"})
    methods = "|".join(name.replace("-", "_") for name in [*COMMANDS, "multiclass", "multilabel"])
    spelled = re.compile(rf"(?<![\w-])(({options})=(?![=\"])|({methods})\(\))")
    assert all(map(spelled.search, ["Give min_n=.", "Use per_class().", "Use pcf.multiclass()."]))
    found = [
        (name, sentence)
        for path in ROOT.rglob("*.py")
        if not (name := path.relative_to(ROOT).as_posix()).startswith(PYTHON_ONLY)
        for sentence in sentences(path)
        # The one exception shows how to pass arrays, which a command cannot be given.
        if spelled.search(sentence) and "pcf.binary({" not in sentence
    ]
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "sql calibration --score score --ci 0.9",
        "sql metrics --score score --ci 0.9 --ci-method bootstrap",
        "sql matrix --pred age --multiclass",
    ],
)
def test_a_query_with_no_sql_says_to_run_the_command(polconf, adult, line):
    assert "Run the command without `sql`" in polconf.mistake(
        *line.split(), adult, "--truth=income"
    )
