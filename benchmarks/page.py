"""Writes a table into benchmarks/results.md and, without its targets, into docs/benchmarks.md."""

import re
from pathlib import Path

import polconf

RESULTS = Path(__file__).parent / "results.md"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def replace_table(name: str, title: str, table: str) -> None:
    """The manual gets only the tables that it has a place for."""
    start, end = f"<!-- {name} -->", f"<!-- end {name} -->"
    results = RESULTS.read_text()
    if start not in results:
        results += f"\n## {title}\n\n{start}\n{end}\n"
    version = f"Measured on polconf {polconf.__version__}."

    def filled(page: str, rows: str) -> str:
        return re.sub(f"(?s){start}.*{end}", lambda _: f"{start}\n{version}\n\n{rows}\n{end}", page)

    RESULTS.write_text(filled(results, table))
    PAGE.write_text(filled(PAGE.read_text(), _without_targets(table)))


def _without_targets(table: str) -> str:
    has_targets = table.partition("\n")[0].endswith("| target |")
    return re.sub(r"(?m)[^|\n]*\|$", "", table) if has_targets else table
