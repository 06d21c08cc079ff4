"""How far long work has come, for whoever shows it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("LISTENER", default=None)


def report(done: str, rows: int, of: int | None = None) -> None:
    """As in "read 2,000 of 8,000 rows"."""
    if (listener := LISTENER.get()) is not None:
        listener(f"{done} {rows:,}{'' if of is None else f' of {of:,}'} rows")
