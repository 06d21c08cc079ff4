"""Where a command's result goes, and in what form."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Annotated

import polars as pl
from typer import Option

import polconf as pcf
from polconf.analyses import rows_in_words
from polconf.cli import terminal
from polconf.cli.formats import to_csv, to_json, to_xlsx
from polconf.cli.inputs import Evaluation
from polconf.errors import UsageError, require_choice
from polconf.outputs import write_whole

_FORMATS = ("table", "json", "csv", "parquet", "xlsx")
_UNPRINTABLE = {"parquet": "Parquet", "xlsx": "A workbook"}
_FILE_WIDTH = 10_000
_NO_ROWS = "The result has no rows.\n"


@dataclass
class Output:
    format: Annotated[
        str | None, Option(help="table, json, csv, parquet or xlsx. Default: by --output's ending.")
    ] = None
    output: Annotated[Path | None, Option(help="Write to this file, whole or not at all.")] = None

    def __post_init__(self) -> None:
        if self.format is None:
            ending = self.output.suffix[1:].lower() if self.output else ""
            self.format = "table" if ending in ("", "txt") else ending
            if self.format not in _FORMATS:
                raise UsageError(
                    f"polconf writes no {ending!r} files. "
                    "End --output in .csv, .json, .parquet, .xlsx or .txt, or give --format."
                )
        require_choice("format", self.format, _FORMATS)
        if self.format in _UNPRINTABLE and self.output is None:
            raise UsageError(f"{_UNPRINTABLE[self.format]} cannot be printed. Give --output.")

    def show(
        self,
        query: pcf.Query,
        evaluation: Evaluation,
        arrange: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    ) -> None:
        """Runs the query. A table also says how many rows of the input were left out.

        `arrange` lays a table out for reading; the other formats keep the query's columns.
        """
        require_apart(self.output, evaluation)
        footer = ""
        with terminal.progress():
            frame = query.collect()
            if self.format == "table":
                frame, footer = _with_footer(query, frame)
                frame = arrange(frame) if arrange else frame
                footer = _NO_ROWS + footer if frame.is_empty() else footer
        self.write(frame, sum(key in frame.columns for key in query.keys), footer)

    def write(self, frame: pl.DataFrame, keys: int = 0, footer: str = "", header: str = "") -> None:
        content: str | bytes
        if self.format == "table" and frame.is_empty():
            content = footer.lstrip() or _NO_ROWS
        elif self.format == "table":
            to_file = self.output is not None
            content = (
                header
                + terminal.render(frame, keys, _FILE_WIDTH if to_file else None, whole=to_file)
                + footer
            )
        elif self.format == "parquet":
            frame.write_parquet(buffer := BytesIO())
            content = buffer.getvalue()
        elif self.format == "xlsx":
            content = to_xlsx(frame)
        else:
            content = to_json(frame) if self.format == "json" else to_csv(frame)
        emit(content, self.output)


def emit(content: str | bytes, path: Path | None) -> None:
    if path is not None:
        write_whole(path, content)
    else:
        assert isinstance(content, str)
        sys.stdout.write(content)


def require_apart(path: Path | None, evaluation: Evaluation) -> None:
    if path is not None:
        evaluation.predictions.require_apart(path)


def _with_footer(query: pcf.Query, frame: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Says how many rows were left out and why. If none was, the column of zeros goes too."""
    display = query.display
    if display.sizes is None:
        return frame, ""
    # Only these rows are known to hold each row of the input once, which spares a scan.
    if display.method == "metrics" and not display.overlap and not frame["n_missing"].sum():
        whole = frame.filter(scope="overall") if len(query.keys) > len(display.by) else frame
        sizes = {"n": whole["n"].sum(), "n_missing": 0}
    else:
        sizes = display.sizes().collect().row(0, named=True)
    if not sizes["n_missing"] and "n_missing" in frame.columns[len(query.keys) :]:
        frame = frame.drop("n_missing")
    return frame, f"\n{rows_in_words(sizes)}.\n"
