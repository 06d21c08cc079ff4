"""The options that take the rows from a database."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import polconf as pcf
from polconf.errors import UsageError
from polconf.sources.databases.connections import is_duckdb_file


@dataclass
class DatabaseOptions:
    connection_env: Annotated[
        str | None,
        Option(metavar="NAME", help="The environment variable that holds a database's URL."),
    ] = None
    table: Annotated[bool, Option("--table", help="FILE is the name of a table.")] = False
    select: Annotated[bool, Option("--select", help="FILE is the text of a SELECT.")] = False

    def located(self, given: Any, files: list[str]) -> Any:
        """What an argument names. `files` is the main one, which may start with a DuckDB file."""
        if self.table == self.select and (self.table or self.connection_env is not None):
            raise UsageError("Name the rows in a database with one of --table and --select.")
        if not (self.table or self.select):
            return given
        names = [given] if isinstance(given, str) else list(given)
        connection = self._connection(files)
        if given is files:
            names = [name for name in names if name is not connection]
        elif all(map(os.path.isfile, names)):
            return given  # A baseline, or late labels, in files.
        if len(names) != 1:
            raise UsageError("--table takes one name, and --select one query in quotes.")
        is_query = self.select if given is files else re.match(r"[\s(]*\w+\s", names[0])
        return (pcf.select if is_query else pcf.table)(names[0], connection)

    def _connection(self, files: list[str]) -> str | None:
        if self.connection_env is None:
            return next(filter(is_duckdb_file, files), None)
        if url := os.environ.get(self.connection_env):
            return url
        # Never echoed: it may be the URL itself.
        raise UsageError(
            "--connection-env names no environment variable that is set. "
            "Give the variable's name, with no $ before it."
        )
