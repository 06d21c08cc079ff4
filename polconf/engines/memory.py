"""How much memory a query may take."""

from __future__ import annotations

import re
from functools import cache

from polconf.backends import duckdb
from polconf.errors import UsageError

_UNITS = {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
} | {"b": 1}
SMALLEST_LIMIT = 64_000_000
# No machine is asked about its memory for less than this.
_SURE_TO_FIT = 1_000_000_000


def parse_size(size: str | int) -> int:
    """Bytes, from a number of them or from text such as `1GB` or `512 MiB`."""
    if isinstance(size, str) and (
        match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", size.strip().lower())
    ):
        size = int(float(match[1]) * _UNITS.get(match[2], 0)) or size
    if not isinstance(size, int) or size < SMALLEST_LIMIT:
        raise UsageError(f"memory_limit is a size of at least 64MB, such as '1GB', not {size!r}.")
    return size


def fits(size: float, limit: int | None) -> bool:
    """Whether so many bytes are within the limit, or else within the default one."""
    if limit is not None:
        return size <= limit
    return size <= _SURE_TO_FIT or size <= default_limit()


@cache
def default_limit() -> int:
    """Half of what DuckDB would take, which is 80% of the machine's or the container's memory."""
    with duckdb.shared() as connection:
        (setting,) = connection.sql("SELECT current_setting('memory_limit')").fetchall()[0]
    return parse_size(setting) // 2
