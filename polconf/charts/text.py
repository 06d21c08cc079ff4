"""Labels and numbers as people read them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext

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


def fixed(value: float, decimals: int) -> str:
    """A tie goes away from 0, as it does in the page's script."""
    with localcontext(rounding=ROUND_HALF_UP):
        return f"{Decimal(value):,.{decimals}f}"


def number(value: float | None) -> str:
    """Three decimals, or more where a value would lose its digits or wrongly read as 1."""
    if value is None:
        return UNDEFINED
    if isinstance(value, int):
        return f"{value:,}"
    if not math.isfinite(value):
        return str(value).replace("inf", "∞")
    size = abs(value)
    if 0 < size < 1e-4 or size >= 1e12:
        return f"{value:.1e}"
    if 0 < size < 0.01:
        return fixed(value, 4 if size >= 0.001 else 5)
    return fixed(min(value, 0.99999), 5) if 0.9995 <= value < 1 else fixed(value, 3)


def percent(share: float) -> str:
    """Neither 0% nor 100%, unless it is."""
    shown = f"{100 * share:.3g}"
    return "over 99.9%" if shown == "100" and share < 1 else f"{Decimal(shown):f}%"


def amount(value: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"


def in_prose(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b and 7 more"."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def natural(name: str) -> list[str | int]:
    """A sort key by which "m2" comes before "m10"."""
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
