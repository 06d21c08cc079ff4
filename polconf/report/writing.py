"""A report as one HTML page that needs nothing else, or as a workbook of its tables."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import resources

from polconf.charts import text
from polconf.charts.figure import Figure
from polconf.report.blocks import Block, Cell, Column, Grid, Line, Report, Slider, Table, Tiles
from polconf.report.workbook import Sheet, workbook

LARGEST_PAGE = 3_000_000
# No more than this many of the shortest rows would fit.
_MOST_ROWS = 10_000


def page(report: Report) -> str:
    """Tables are cut short only as far as the page's size demands."""
    import jinja2

    assets = resources.files(__package__) / "assets"
    source, style, script = (
        (assets / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    drawn: dict[int, str] = {}

    def svg(figure: Figure) -> str:
        if id(figure) not in drawn:
            drawn[id(figure)] = figure.svg()
        return drawn[id(figure)]

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests["kind"] = lambda block, name: type(block).__name__ == name
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    shared = {"style": style, "script": script, "script_hash": digest, "svg": svg}
    template = environment.from_string(source, shared)

    def render(most: int) -> tuple[str, int]:
        content = template.render(report=_limited(report, most)).lstrip()
        return content, len(content.encode())

    most = min(_longest(report), _MOST_ROWS)
    content, size = render(most)
    fixed = render(0)[1] if size > LARGEST_PAGE else 0
    while size > LARGEST_PAGE and most:
        most = max(int(0.97 * most * (LARGEST_PAGE - fixed) / max(size - fixed, 1)), 0)
        content, size = render(most)
    return content


def _blocks(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from block.blocks if isinstance(block, Grid) else [block]


def _longest(report: Report) -> int:
    blocks = (block for section in report.sections for block in section.blocks)
    return max(len(block.rows) for block in blocks if isinstance(block, Table | Slider))


def _limited(report: Report, most: int) -> Report:
    # Short tables, such as that of the settings, always stay whole.
    most = max(most, 40)
    if most >= _longest(report):
        return report
    sections = [
        replace(
            s, blocks=[b.limited(most) if isinstance(b, Table | Slider) else b for b in s.blocks]
        )
        for s in report.sections
    ]
    omission = (
        f"Rows of a table past {most:,}, for the page's size. Marked segments are kept first, the "
        "findings rest on all of them, and a report that ends in .xlsx has every row."
    )
    return replace(report, sections=sections, omissions=[*report.omissions, omission])


def tables(report: Report) -> bytes:
    """The findings, and then a sheet for each table."""
    opening: list[Line] = [[report.title, " · ".join(report.subject)]]
    opening += [[finding.headline, finding.detail] for finding, _ in report.findings]
    opening += [["Left out of this report", omission] for omission in report.omissions]
    found = [Table("Findings", [Column("Finding"), Column("Detail")], opening)]
    for section in report.sections:
        for block in _blocks(section.blocks):
            if isinstance(block, Tiles):
                pairs = zip(block.columns, block.cells, strict=True)
                lines: list[Line] = [[column.name, cell, column.meaning] for column, cell in pairs]
                block = Table("", [*map(Column, ("Metric", "Value", "Meaning"))], lines)
            if isinstance(block, Table):
                found.append(replace(block, title=block.title or section.title))
    return workbook([*map(_sheet, text.told_apart(table.title for table in found), found)])


def _sheet(name: str, table: Table) -> Sheet:
    """A cell's interval, its remark and its mark get columns of their own."""
    lines = [*([table.total] if table.total else []), *table.rows]
    header: list[str] = []
    columns: list[Sequence[object]] = []
    for index, column in enumerate(table.columns):
        cells = [cell if isinstance(cell := line[index], Cell) else Cell(cell) for line in lines]
        ends = [cell.numbers[1:] or (None, None) for cell in cells]
        header.append(column.name)
        columns.append([cell.numbers[0] if cell.numbers else cell.text for cell in cells])
        more: dict[str, Sequence[object]] = {
            "low": [low for low, _ in ends],
            "high": [high for _, high in ends],
            "note": [(len(cell.numbers) < 3 and cell.below) or None for cell in cells],
            "mark": [cell.mark or None for cell in cells],
        }
        for ending, values in more.items():
            if any(value is not None for value in values):
                header.append(f"{column.name}_{ending}")
                columns.append(values)
    return Sheet(name, header, zip(*columns, strict=True), len(lines))
