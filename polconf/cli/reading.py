"""The options that say how to read files."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from polconf.errors import UsageError
from polconf.sources.base import ReadOptions


@dataclass
class ReadingOptions:
    encoding: Annotated[str | None, Option(help="Of text files, such as cp1251.")] = None
    separator: Annotated[str | None, Option(help="Between the fields of text files.")] = None
    skip_rows: Annotated[int | None, Option(help="Lines to pass over at the top.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: '.' or ','.")] = None
    date_format: Annotated[str | None, Option(help="Such as %d/%m/%Y.")] = None
    null_values: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]TEXT", help="Text that means missing. Repeat it."),
    ] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None
    version: Annotated[int | None, Option(help="Of a Delta or Iceberg table.")] = None
    storage_options: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="For URLs. Repeat it.")
    ] = None

    def reading(self) -> ReadOptions:
        pairs = [pair.partition("=") for pair in self.storage_options or ()]
        if not all(sign for _, sign, _ in pairs):
            raise UsageError("--storage-options takes KEY=VALUE, such as region=eu-west-1.")
        return ReadOptions(
            version=self.version,
            header=self.header,
            encoding=self.encoding,
            separator=self.separator,
            skip_rows=self.skip_rows,
            decimal=self.decimal,
            date_format=self.date_format,
            null_values=self._missing(),
            sheet=self.sheet,
            storage_options={key: value for key, _, value in pairs},
        )

    def _missing(self) -> list[str] | dict[str, list[str]] | None:
        if not any("=" in text for text in self.null_values or ()):
            return self.null_values
        by_column: dict[str, list[str]] = {}
        for column, sign, word in (text.partition("=") for text in self.null_values or ()):
            if not sign:
                raise UsageError("Give a column with every --null-values, or with none.")
            by_column.setdefault(column, []).append(word)
        return by_column
