"""Times the matrix and, with --write, replaces benchmarks/matrix.md and its summary in the docs.

python -m benchmarks.matrix --write
python -m benchmarks.matrix --only curve --rows 1000000 --through polars duckdb
"""

import argparse
import gc
import re
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.harness import best_time
from benchmarks.matrix.interfaces import Interfaces, columns
from benchmarks.matrix.tables import written
from benchmarks.matrix.works import METHODS, SHAPES
from benchmarks.page import replace_table
from tests.warehouses import servers

PAGE = Path(__file__).parents[1] / "matrix.md"
SIZES = [1_000, 1_000_000, 10_000_000]
INTERFACES = {
    "polars": "Polars",
    "expression": "expression",
    "duckdb": "DuckDB",
    "sql": "SQL on DuckDB",
    "postgres": "SQL on PostgreSQL",
    "command": "command line",
}
FLOOR_ENGINES = {"expression": "polars", "sql": "duckdb"}
MOST_GROWTH = 13
INTRODUCTION = """\
# Every method through every interface

Made by `python -m benchmarks.matrix --write`; [the benchmarks page](../docs/benchmarks.md) has the
method and a summary. A cell holds seconds and, in brackets, that time over the floor's on the same
engine. It is bold where it is neither within twice the floor nor twice as fast as the peer.
"""


@dataclass
class Cell:
    seconds: float
    floor: float
    peer: float | None

    @property
    def is_met(self):
        return self.seconds <= 2 * self.floor or 2 * self.seconds <= (self.peer or 0)

    def __str__(self):
        text = f"{self.seconds:.3g} ({self.seconds / self.floor:.1f})"
        return text if self.is_met else f"**{text}**"


def quick_time(work):
    return best_time(work, repeats_within=0.2, once_from=0.5)


def require_same(found, expected):
    if found is not None and expected is not None:
        found = found.drop("problem", strict=False)  # Only SQL has it.
        assert_frame_equal(found, expected[found.columns], check_dtypes=False, rel_tol=1e-7)


def time_work(work, path, interfaces, through, floors):
    """The peer's seconds, and a cell for each interface. Their answers must be the same."""
    peer, cells, answers = None, {}, []
    if work.peer is not None:
        read = [name for names in columns(work) for name in names]
        peer, _ = quick_time(lambda: work.peer(pl.read_parquet(path, columns=read)))
    for name in through:
        if pair := getattr(interfaces, name)(work, path):
            seconds, answer = quick_time(pair[0])
            same_floor = (
                FLOOR_ENGINES.get(name, name),
                path,
                str(columns(work)),
                work.sorts,
                work.is_long,
            )
            if same_floor not in floors:
                floors[same_floor], _ = quick_time(pair[1])
            require_same(answer, answers[0] if answers else None)
            answers = answers or [answer]
            cells[name] = Cell(seconds, floors[same_floor], peer)
    return peer, cells


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def summary(results):
    lines = [row("interface", *(f"{rows:,} rows" for rows in SIZES), "growth"), "|---" * 5 + "|"]
    for name, title in INTERFACES.items():
        sized = [results[name, rows] for rows in SIZES]
        shown = [
            f"{sum(cell.is_met for cell in cells.values())} of {len(cells)} "
            f"({median(cell.seconds / cell.floor for cell in cells.values()):.1f})"
            if cells
            else ""
            for cells in sized
        ]
        growths = [cell.seconds / sized[1][work].seconds for work, cell in sized[2].items()]
        steady = sum(growth <= MOST_GROWTH for growth in growths)
        growth = f"{steady} of {len(growths)} (worst {max(growths):.0f}x)" if growths else ""
        lines.append(row(title, *shown, growth))
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that the work must match")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=[*INTERFACES])
    parser.add_argument("--folder", type=Path, help="keeps the tables for the next run")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    is_part = options.only or options.no_peers or options.through != [*INTERFACES]
    if options.write and (is_part or options.rows != SIZES):
        parser.error("--write takes the whole matrix")
    works = [work for work in (*METHODS, *SHAPES) if re.search(options.only, work.name)]
    lines, results, floors = [INTRODUCTION], defaultdict(dict), {}
    gc.freeze()  # Else collecting before each run takes longer than most runs.
    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))

        @cache
        def postgres():
            import psycopg

            url = stack.enter_context(servers.postgres())
            return stack.enter_context(psycopg.connect(url, autocommit=True))

        interfaces = Interfaces(folder, postgres)
        for rows in options.rows:
            header = row("work", "peer", *map(INTERFACES.get, options.through))
            lines += [
                f"## {rows:,} rows\n",
                header,
                "|---" + "|--:" * (len(options.through) + 1) + "|",
            ]
            for work in works:
                if options.no_peers or rows > work.most_peer_rows:
                    work = replace(work, peer=None)
                path = written(folder, work.table, rows)
                peer, cells = time_work(work, path, interfaces, options.through, floors)
                shown = (cells.get(name, "") for name in options.through)
                lines.append(row(work.name, f"{peer:.3g}" if peer else "", *shown))
                print(lines[-1], flush=True)
                for name, cell in cells.items():
                    results[name, rows][work.name] = cell
            lines.append("")
    if options.write:
        PAGE.write_text("\n".join(lines))
        replace_table("matrix", "Every method and interface", summary(results))


if __name__ == "__main__":
    main()
