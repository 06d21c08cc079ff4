import json
import re
from dataclasses import dataclass

import polars as pl
import pytest

from polconf.cli import running
from polconf.cli.app import OPTION_NAMES

# Users' own text, which a message repeats as it is.
QUOTED = re.compile(r"""(?<![\w=])(['"]).*?\1""")


@dataclass
class Finished:
    status: int
    out: str
    err: str


class CommandLine:
    """Runs `polconf` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        return Finished(running.run([*map(str, arguments)]), *self._capsys.readouterr())

    def text(self, *arguments):
        done = self(*arguments)
        assert (done.status, done.err) == (0, "")
        return done.out

    def rows(self, *arguments):
        return json.loads(self.text(*arguments, "--format", "json"))

    def mistake(self, *arguments):
        done = self(*arguments)
        assert (done.status, done.out) == (2, "")
        (line,) = done.err.splitlines()
        assert line.startswith("polconf: ")
        assert running.DEBUG not in line
        assert not re.search(rf"\w\(\)|\b({'|'.join(OPTION_NAMES)})=", QUOTED.sub("", line)), line
        return line


@pytest.fixture
def polconf(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return CommandLine(capsys)


@pytest.fixture
def scored(adult):
    return [adult, "--truth", "income", "--score", "score"]


@pytest.fixture
def saved(tmp_path):
    """Saves columns as a Parquet file, and gives the arguments for its `y` and `p`."""

    def save(columns, second="--pred"):
        pl.DataFrame(columns).write_parquet(path := tmp_path / "predictions.parquet")
        return [path, "--truth", "y", second, "p"]

    return save
