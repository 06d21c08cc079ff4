"""DuckDB databases of polconf's own. The library is imported on first use."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import duckdb

_SETTINGS: dict[str, Any] = {
    "temp_directory": "",
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
}


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """A new database, which writes no file unless it is given a `temp_directory`."""
    import duckdb

    return _quiet(duckdb.connect(config=_SETTINGS | settings))


def shared(**settings: Any) -> duckdb.DuckDBPyConnection:
    """A connection to the one database with these settings: starting one takes a query's time."""
    return _quiet(_database(os.getpid(), **settings).cursor())


@cache
def _database(process: int, **settings: Any) -> duckdb.DuckDBPyConnection:
    return connect(**settings)


def _quiet(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Its progress bar would write into the program's standard output."""
    return connection.execute("SET enable_progress_bar = false")


@contextmanager
def private_folder() -> Iterator[str]:
    """A temporary folder that only this user can read. It is removed on leaving, and before a
    signal that the program does not handle ends the process."""

    def end(number: int, _: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as handlers, tempfile.TemporaryDirectory(prefix="polconf-") as folder:
        # Python lets only the main thread handle signals.
        for stop in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
                handlers.callback(signal.signal, stop, signal.signal(stop, end))
        yield folder
