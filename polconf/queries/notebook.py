"""How evaluations and queries show in a notebook. Only a small table in memory is ever read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape

import polars as pl

from polconf.errors import PolconfError
from polconf.sources.base import Source


def table_html(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (escape("" if cell is None else str(cell)) for cell in cells)
        return "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in texts)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"


def card_html(title: str, remark: str, table: str, methods: Iterable[str]) -> str:
    calls = ", ".join(f"<code>{name}()</code>" for name in methods)
    return f"<div><p><b>{escape(title)}</b> {escape(remark)}</p>{table}<p>Call {calls}.</p></div>"


def query_html(
    method: str,
    columns: Mapping[str, object],
    collect: Callable[[], pl.DataFrame],
    reads: Mapping[Source, Sequence[str]],
) -> str:
    """`columns` and `reads` are empty for a query that cannot tell them in advance."""
    remark = "has not run yet."
    table = table_html(list(columns), [list(columns.values())]) if columns else ""
    try:
        if reads and all(s.resident and s.is_small(names) for s, names in reads.items()):
            remark, table = "would give:", collect()._repr_html_()
    except PolconfError as error:
        remark = f"would fail: {error}"
    return card_html(f"polconf query {method}", remark, table, ("collect", "lazy", "sql", "plot"))
