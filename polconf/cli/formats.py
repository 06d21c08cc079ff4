"""A result as JSON, CSV or a workbook, in which text is neither an escape code nor a formula."""

import re

import polars as pl

from polconf.dtypes import TEXT


def _writable(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column


def to_json(frame: pl.DataFrame) -> str:
    """A list of rows, one on each line."""

    def encoded(column: pl.Series) -> pl.Series:
        return column.to_frame().to_struct().struct.json_encode().str.head(-1).str.slice(1)

    def member(column: pl.Series) -> pl.Series:
        if not column.dtype.is_float() or (finite := column.is_finite().fill_null(True)).all():
            return encoded(_writable(column))
        # JSON has no infinity, and null would read as undefined.
        return encoded(column).zip_with(finite, encoded(column.cast(pl.String)))

    members = pl.DataFrame({str(index): member(column) for index, column in enumerate(frame)})
    rows = ("{" + pl.concat_str(pl.all(), separator=",") + "}").str.join(",\n ")
    text = f"[{members.select(rows).item()}]\n"
    # JSON allows these control characters bare, and a terminal would obey them.
    return re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def to_csv(frame: pl.DataFrame) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers need none."""

    def defused(text: pl.Series) -> pl.Series:
        text = text.cast(pl.String)
        formula = text.str.contains(r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")
        risky = formula & ~text.str.contains(r"^[+-]?\d+(\.\d+)?$")
        safe = ("'" + text).zip_with(risky.fill_null(False), text)
        return safe.str.replace_all(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd")

    columns = [defused(column) if column.dtype in TEXT else _writable(column) for column in frame]
    names = defused(pl.Series(frame.columns))
    return pl.DataFrame([c.alias(name) for c, name in zip(columns, names, strict=True)]).write_csv()


def to_xlsx(frame: pl.DataFrame) -> bytes:
    from polconf.report.workbook import Sheet, workbook

    rows = pl.DataFrame([_writable(column) for column in frame]).iter_rows()
    return workbook([Sheet("Result", frame.columns, rows, frame.height)])
