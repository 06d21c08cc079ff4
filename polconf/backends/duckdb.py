"""DuckDB databases of polconf's own. The library is imported on first use."""

from __future__ import annotations

import os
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
