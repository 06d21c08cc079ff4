"""The commands that print SQL."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_type_hints

from typer import Argument, Context, Option, Typer

import polconf as pcf
from polconf.backends.sql.dialects import DIALECTS, dialect_named
from polconf.cli.app import COMMANDS, app, command, with_options
from polconf.cli.inputs import Evaluation, Inputs
from polconf.cli.output import Output, emit, require_apart
from polconf.engines.base import REGISTERED_NAME
from polconf.errors import SourceError, unknown
from polconf.sources.databases.tables import Stored

# These finish their work in Python.
_NO_SQL = ("check", "drift", "estimate", "slices")


@dataclass
class _SqlOutput:
    dialect: Annotated[
        str | None, Option(help=f"{', '.join(DIALECTS)}. Default: the connection's, or duckdb.")
    ] = None
    checks: Annotated[bool, Option(help="Check the data, and say what is wrong.")] = True
    output: Annotated[Path | None, Option(help="Write to this file.")] = None

    def show(self, query: pcf.Query, evaluation: Evaluation, *layout: object) -> None:
        require_apart(self.output, evaluation)
        sql = query.sql(self.dialect, checks=self.checks)
        stand_in = dialect_named(self.dialect or "duckdb").identifier(REGISTERED_NAME)
        if f"FROM {stand_in} " in sql and not isinstance(evaluation.task.source, Stored):
            sql = f"-- Reads the input's rows from the table {REGISTERED_NAME}.\n{sql}"
        emit(f"{sql}\n", self.output)


def _audit(inputs: Inputs, output: Output) -> None:
    evaluation = inputs.evaluation()
    by = inputs.segments(evaluation)
    output.show(evaluation.audit(inputs.ids, by), evaluation)


@app.command(
    "sql",
    short_help="A command's query as one standalone SELECT.",
    # Every argument, --help too, is for the command that is named.
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "help_option_names": [],
    },
)
def sql(context: Context) -> None:
    queries = {
        name: function
        for name, function in (COMMANDS | {"audit": _audit}).items()
        if {Inputs, Output} <= {*get_type_hints(function).values()} and name not in _NO_SQL
    }
    arguments = context.args
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "metrics"
    if name not in queries:
        raise unknown("SQL for the command", name, queries)
    printer = Typer(add_completion=False, rich_markup_mode=None)
    printer.command(
        help=f"Prints the query of `polconf {name}` as one standalone SELECT.\n\n"
        f"COMMAND is one of {', '.join(queries)}. It defaults to metrics.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )(with_options(queries[name], {Output: _SqlOutput}))
    printer(arguments, prog_name="polconf sql [COMMAND]", standalone_mode=False)


@command("sql-files")
def sql_files(
    name: Annotated[str, Argument(help="A file, such as duckdb/macros.sql, or a folder.")] = "",
    output: Annotated[Path | None, Option(help="Write the files under this folder.")] = None,
) -> None:
    """Ready queries, DuckDB macros and the dbt package: prints a file, or lists a folder."""
    from polconf import sql_files as generated

    files = generated.sql_files()
    chosen = [path for path in files if Path(path).is_relative_to(name)]
    if not chosen:
        raise unknown("SQL file", name, files)
    if output is None:
        emit(files[name]() if name in files else "".join(f"{path}\n" for path in chosen), None)
        return
    for path in chosen:
        try:
            (output / path).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SourceError(
                f"{str(output)!r} cannot hold the files ({error.strerror}). Choose another folder."
            ) from error
        emit(files[path](), output / path)
