"""What only a real process shows: pipes, signals, full disks and terminals."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import polars as pl
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's devices and limits.")

# Stands in for long work: says that it has begun, then waits for a line.
SLOW = """
import polconf as pcf
collect = (Planned := type(pcf.binary({"y": [1]}, truth="y", pred="y").metrics())).collect
def slowly(query):
    print("begun", flush=True)
    input()
    return collect(query)
Planned.collect = slowly
"""


def start(*arguments, before="", stdout=PIPE, stderr=PIPE, **environment):
    code = f"{before}\nfrom polconf.cli import main\nmain()"
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        stdin=PIPE,
        stdout=stdout,
        stderr=stderr,
        encoding="utf-8",
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
    )


def finish(process):
    _, complaint = process.communicate(timeout=60)
    return process.returncode, complaint


@pytest.mark.parametrize("command", ["matrix", "curve"], ids=["buffered", "large"])
def test_a_closed_pipe_ends_quietly(scored, command):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(command, *scored, "--format", "csv", stdout=writer)
    os.close(writer)
    assert finish(process) == (141, "")


@pytest.mark.parametrize("command", ["matrix", "curve"], ids=["buffered", "large"])
def test_a_full_disk_behind_standard_output(scored, command):
    with Path("/dev/full").open("w") as full:
        found = finish(start(command, *scored, "--format", "csv", stdout=full))
    assert found == (2, "polconf: No space left on device.\n")


def test_a_write_that_fails_midway_leaves_the_old_file(scored, tmp_path):
    (path := tmp_path / "curve.csv").write_text("old")
    small_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    status, complaint = finish(start("curve", *scored, "--output", path, before=small_disk))
    assert (status, complaint.count("\n")) == (2, 1)
    assert "could not be written" in complaint
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"curve.csv": "old"}


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interruption_ends_quietly_and_writes_nothing(scored, tmp_path, stop):
    # A test run in the background passes on signals that are ignored.
    heeded = "from signal import *; signal(SIGINT, default_int_handler); signal(SIGHUP, SIG_DFL)"
    process = start("metrics", *scored, "--output", tmp_path / "a.csv", before=heeded + SLOW)
    assert process.stdout.readline() == "begun\n"
    process.send_signal(signal.Signals[stop])
    assert finish(process) == (130, "")
    assert not any(tmp_path.iterdir())


def test_ctrl_c_while_libraries_load_shows_no_traceback(scored):
    interrupt = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def on_event(event, details):
    if event == "import" and details[0] == "polars":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(on_event)
"""
    assert finish(start("metrics", *scored, before=interrupt)) == (-signal.SIGINT, "")


def test_what_an_engine_prints_as_it_panics_is_not_shown(scored):
    panic = """
import os, polars as pl
def panic(*_, **__):
    os.write(2, b"thread 'polars-0' panicked at src/lib.rs\\n")
    raise pl.exceptions.PanicException("index out of bounds")
pl.LazyFrame.collect = panic
"""
    status, complaint = finish(start("metrics", *scored, before=panic))
    assert (status, complaint.count("\n")) == (2, 1)
    assert "index out of bounds" in complaint


def test_long_work_shows_progress_on_a_terminal(scored):
    screen, terminal = os.openpty()
    process = start("metrics", *scored, before=SLOW, stderr=terminal, TERM="xterm")
    os.close(terminal)
    seen = b""
    while b"Evaluating" not in seen:
        seen += os.read(screen, 1000)
    table, _ = process.communicate("\n", timeout=60)
    os.close(screen)
    assert process.returncode == 0
    assert "roc_auc" in table
    assert "\x1b" not in table


@pytest.mark.parametrize(
    ("engine", "slowed", "shown"),
    [
        ("polars", "backends.polars.counts.running", rb"sorted [\d,]+ of 700,000 rows"),
        ("polars", "backends.polars.runs.sort_rows", rb"read [1-9][\d,]+ of 700,000 rows"),
        ("duckdb", "engines.on_duckdb.statement", rb"\d+% done"),
    ],
)
def test_progress_says_how_far_the_work_has_come(tmp_path, engine, slowed, shown):
    rows = pl.select(s=pl.int_range(700_000)).with_columns(y=pl.col("s") % 2, w=0.5)
    rows.with_columns(pl.col("s") / len(rows)).write_parquet(path := tmp_path / "rows.parquet")
    module, _, name = f"polconf.{slowed}".rpartition(".")
    wait = f"""
import sys, {module} as module
work = module.{name}
module.{name} = lambda *given, **named: [sys.stdin.read(), work(*given, **named)][1]
"""
    options = ("--truth", "y", "--score", "s", "--weight", "w", "--engine", engine)
    screen, terminal = os.openpty()
    process = start("metrics", path, *options, before=wait, stderr=terminal, TERM="xterm")
    os.close(terminal)
    seen = b""
    while not re.search(shown, seen) and len(seen) < 20_000:
        seen += os.read(screen, 1000)
    table, _ = process.communicate(timeout=60)
    os.close(screen)
    assert re.search(shown, seen)
    assert {"roc_auc", "700,000", "0.500"} <= set(table.split())


def test_output_is_utf8_in_any_locale(saved):
    data = saved({"y": [1], "p": [1], "g": ["界"]})
    process = start("metrics", *data, "--by", "g", "--format", "csv", PYTHONIOENCODING="cp1252")
    assert "\n界," in process.communicate(timeout=60)[0]


def test_start_up_imports_no_large_library(scored):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    loaded = start("metrics", *scored, before=report).communicate(timeout=60)[0].split()
    assert "polars" in loaded
    assert not {"altair", "duckdb", "jinja2", "pandas", "pyarrow", "scipy"} & set(loaded)
