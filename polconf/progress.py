"""How far long work has come. Engines say so here, and the command line shows it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock


class Progress:
    def __init__(self) -> None:
        self.stages: list[Callable[[], str]] = []
        self.lock = Lock()

    def __str__(self) -> str:
        with self.lock:
            return self.stages[-1]() if self.stages else ""


SHOWN: ContextVar[Progress | None] = ContextVar("SHOWN", default=None)


@contextmanager
def stage(describe: Callable[[], str]) -> Iterator[None]:
    """`describe` is called only inside the block, and only if progress is shown."""
    shown = SHOWN.get() or Progress()
    shown.stages.append(describe)
    try:
        yield
    finally:
        with shown.lock:
            shown.stages.pop()


class RowsRead:
    """Counts the rows of a table, which a query may read more than once."""

    def __init__(self, height: int | None) -> None:
        self._height, self._rows, self._lock = height, 0, Lock()

    def add(self, rows: int) -> None:
        with self._lock:
            self._rows += rows

    def __str__(self) -> str:
        if not self._height or not self._rows:
            return f"read {self._rows:,} rows"
        passes, rows = divmod(self._rows - 1, self._height)
        again = f", pass {passes + 1}" if passes else ""
        return f"read {rows + 1:,} of {self._height:,} rows{again}"
