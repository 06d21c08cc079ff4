"""Labels and numbers as people read them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal

from polconf.tasks.columns import column_name

LONGEST_LABEL = 48
UNDEFINED = "\N{EN DASH}"
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    """A value from the data. A long one loses its middle, as names often differ at the end."""
    if value is None:
        return "(null)"
    if isinstance(value, datetime):
        midnight = value.time() == time()
        value = value.date() if midnight else value.isoformat(" ").replace(":00+", "+")
    text = _UNSEEN.sub("\N{REPLACEMENT CHARACTER}", column_name(value))
    if not text or text != text.strip():
        text = f'"{text}"'
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def joined(values: Sequence[object]) -> str:
    return " · ".join(map(label, values))


def told_apart(names: Iterable[str]) -> list[str]:
    """Numbers the repeats, so that different values never share a place in a chart."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        while seen[name]:
            seen[name] += 1
            name = f"{name} ({seen[name]})"
        seen[name] += 1
        distinct.append(name)
    return distinct


def number(value: float | None) -> str:
    """Three decimals, or more where a value would wrongly read as 0 or 1."""
    if value is None:
        return UNDEFINED
    if isinstance(value, int):
        return f"{value:,}"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 0 < abs(value) < 0.001:
        return f"{Decimal(f'{value:.2g}'):g}"
    return f"{min(value, 0.99999):.5f}" if 0.9995 <= value < 1 else f"{value:,.3f}"


def amount(value: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
