"""Runs a command, and turns whatever stops it into one line and an exit code."""

from __future__ import annotations

import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import polars as pl
import typer

from polconf.cli import OVER_THE_CAP, commands, is_memory_capped
from polconf.cli.app import COMMANDS, OPTION_NAMES, PipeClosed, app
from polconf.errors import COMMAND_LINE, PolconfError, first_line
from polconf.outputs import printable

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
DEBUG = "POLCONF_DEBUG"
_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


def run(arguments: Sequence[str]) -> int:
    try:
        # The main commands come first in the help.
        for module in ("counts", *(m.name for m in pkgutil.iter_modules(commands.__path__))):
            importlib.import_module(f"{commands.__name__}.{module}")
        status = _invoke(list(arguments) or ["--help"])
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except (BrokenPipeError, PipeClosed):
        return PIPE_CLOSED
    except typer.TyperException as error:
        message = error.format_message()
        return _complain(f"{message}{'' if message.endswith(('.', '?')) else '.'} See --help.")
    except (Exception, pl.exceptions.PanicException) as error:
        if os.environ.get(DEBUG):
            raise
        return _complain(_explain(error))
    return status if isinstance(status, int) else 0


def _invoke(arguments: list[str]) -> object:
    methods = (f"{name.replace('-', '_')}()" for name in COMMANDS)
    # The parameter behind --metrics is called `names`.
    COMMAND_LINE.set({*OPTION_NAMES, "metrics", *methods})
    try:
        return app(arguments, prog_name="polconf", standalone_mode=False)
    finally:
        COMMAND_LINE.set(())


def _explain(error: BaseException) -> str:
    # An engine that cannot start a thread to read a file blames the file.
    if is_memory_capped() and "Resource temporarily unavailable" in str(error):
        return OVER_THE_CAP
    if isinstance(error, PolconfError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer segments, or give --memory-limit."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename!r}' if error.filename else ''}."
    if is_memory_capped():
        # A library that cannot be loaded, or cannot start a thread, fails in any way.
        return f"There is probably not enough memory under this process's cap: {first_line(error)}"
    return f"{type(error).__name__}: {first_line(error)} (set {DEBUG}=1 for the details)"


def _complain(message: str) -> int:
    print(f"polconf: {printable(message)}", file=sys.stderr)
    return MISTAKE


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def run_process() -> NoReturn:
    for stop in signal.Signals:
        # Each ends as Ctrl-C does, which removes temporary files. `nohup` is left to work.
        if stop.name in _STOPS and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # With a buffer, since an unbuffered stream takes a short write for a whole one.
        sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    if sys.stderr and not os.environ.get(DEBUG):
        # An engine writes its panic straight to the descriptor, before it raises.
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
        _discard(2)
    status = run(sys.argv[1:])
    if status in (MISTAKE, PIPE_CLOSED):
        # Python flushes once more on exit, and would fail again.
        _discard(1)
    sys.exit(status)
