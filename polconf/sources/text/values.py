"""Gives a column of text its type, by what it is for. No two values are merged on a guess."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import product

import polars as pl

from polconf.errors import DataError, UsageError, first_line, listing, option
from polconf.sources.base import ReadOptions

_WORDS = r"NA|N/A|n/a|#N/A|<NA>|NULL|null|None|NaN|nan|NaT|\\N"
# What stands for a missing value among numbers or dates, though it could be a word among words.
_MISSING = (
    rf"^(?:{_WORDS}|(?i:n[./]?a\.?|nan|\(?null\)?|\.[a-z]?)|#[A-Z/0]+[!?]|[-\u2013\u2014?]+)$"
)
_SPACES = " '\u2019\u00a0\u202f"
_ZEROS = r"[.,]0*$"
# Years have four digits: 1.2.10 is as likely a version, and 01/02/03 could be anything.
_DATE = r"^(?:\d{4}[-/.]\d\d?[-/.]\d|\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{4}\b)"
_DAYS = (
    *(mark.join(order) for mark in "-/." for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
_CLOCKS = {
    "date": ("",),
    "time": (" %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p"),
    "instant": (" %H:%M:%S%.f%#z", " %H:%M%#z"),
}
_MOST_REMEMBERED = 1_100_000
Parser = tuple[str, str]
"""A kind of value, and its decimal mark or the spelling of its day."""


def _numbers(text: pl.Series, mark: str) -> pl.Series:
    other = "," if mark == "." else "."
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+"
    number = rf"(?i)^[+\-\u2212]?(?:(?:{digits})(?:e[+-]?\d+|\s?%)?|inf|infinity|nan)$"
    plain = _only(text, text.str.contains(number)).str.replace_all(f"[{other}{_SPACES}]", "")
    plain = plain.str.replace_many([mark, "\u2212", "%"], [".", "-", "e-2"])
    return plain.cast(pl.Float64, strict=False)


def _times(text: pl.Series, spelling: str) -> pl.Series:
    if re.search(r"%[HITRs+c]", spelling):
        return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return text.str.to_date(spelling, strict=False, cache=False)


def _only(values: pl.Series, kept: pl.Series) -> pl.Series:
    return values.zip_with(kept.fill_null(False), values.clear(1)) if len(values) else values


class Column:
    """Looks at values until one type is left, and from then on only converts them.

    `role` is "number", "truth", "pred" or "segment".
    """

    def __init__(self, name: str, role: str, where: str, options: ReadOptions, comma: bool) -> None:
        """`comma`: semicolons part the fields, so a point in a number may mark thousands."""
        self.name, self.role, self._options = name, role, options
        self._title = f"column {name!r} of {where}"
        self._is_label, self._usual_mark = role in ("truth", "pred"), "," if comma else "."
        kinds = ["float"] if role == "number" else ["int", "float"]
        parsers = [*product(kinds, options.decimal or (",." if comma else ".,"))]
        if role == "segment":
            given = [("given", options.date_format)] if options.date_format else []
            parsers = [*given, *parsers, *product(_CLOCKS, _DAYS)]
        # Those that fit so far, each with a digest of what it has made of the values.
        self._fitting = dict.fromkeys(parsers if role == "number" else [("bool", ""), *parsers], 0)
        self._seen = pl.Series(dtype=pl.String)
        self.null_values: Sequence[str] | None = None
        self.dtype: pl.DataType | None = None
        self.is_binary = self.is_compared_as_text = self._is_ambiguous = False
        self.composes = True
        """Whether a letter and its accent become one character, as they usually are."""
        self._parser: Parser | None = None
        self._spellings: dict[str, str] = {}

    def _parse(self, text: pl.Series, kind: str, spelling: str) -> pl.Series:
        """Null where the text is no such value."""
        if kind == "bool":
            lower = text.str.to_lowercase()
            return _only(lower == "true", lower.is_in(["true", "false"]))
        if kind == "given":
            try:
                return _times(text, spelling)
            except pl.exceptions.PolarsError as error:
                given = option("date_format", spelling)
                raise UsageError(f"{given} is unusable: {first_line(error)}") from None
        if kind in _CLOCKS:
            text = _only(text, text.str.contains(_DATE)).str.replace(r"(\d)T(\d)", "$1 $2")
            text = text.str.replace(r" ?(Z|UTC)$", "+00")
            times = _times(text, spelling + _CLOCKS[kind][0])
            for clock in _CLOCKS[kind][1:]:
                if times.null_count() > text.null_count():
                    times = times.fill_null(_times(text, spelling + clock).cast(times.dtype))
            return times
        if self.role != "number":
            # As numbers, `01` and `1` would be one. So would a dialling code and its digits.
            code = r"^[+-]?0\d|%|\d[eE]\d{2}|^[a-zA-Z]" + ("" if self._is_label else r"|^\+|[eE]\d")
            text = _only(text, ~text.str.contains(code))
        exact = text.str.replace(rf"[{spelling}]0*$", "").cast(pl.Int64, strict=False)
        if kind == "int" and exact.null_count() == text.null_count():
            return exact
        numbers = _numbers(text, spelling)
        if self.role != "number":
            numbers = _only(numbers, numbers.abs() < 2**53)
        if kind == "float":
            return numbers
        return exact.fill_null(_only(numbers, numbers == numbers.floor()).cast(pl.Int64))

    def _tidy(self, text: pl.Series) -> pl.Series:
        """Spaces around a value are an accident of saving, and so is one that does not break."""
        text = text.str.replace(r'^ +"(.*)" *$', "$1").str.replace_all("\u00a0", " ")
        text = (text.str.normalize("NFC") if self.composes else text).str.strip_chars()
        named = pl.Series(["", *(self.null_values or ())])
        text_, named = (one.str.replace(rf"(\d){_ZEROS}", "$1") for one in (text, named))
        return _only(text, ~text_.is_in(named.implode()))

    def _known(self, text: pl.Series) -> pl.Series:
        """Without the usual marks for a missing value, unless the user has said there are none."""
        if self.role != "number" and self.null_values is not None and not any(self.null_values):
            return text
        is_nan = (text.str.to_lowercase() == "nan") & (self.role == "number")
        return _only(text, ~text.str.contains(_MISSING) | is_nan)

    def see(self, text: pl.Series) -> None:
        """Settles the type at once if no later value could change it."""
        if self.role == "number" and self._usual_mark == "." and ("float", ".") in self._fitting:
            numbers = text.filter(text.str.contains(".", literal=True)).cast(
                pl.Float64, strict=False
            )
            if len(numbers) and not numbers.has_nulls() and not text.str.contains(",").any():
                self._parser, self.dtype = ("float", "."), pl.Float64()
                return
        text = self._tidy(text.unique()).drop_nulls()
        if len(self._seen) < _MOST_REMEMBERED:
            self._seen = pl.concat([self._seen, text]).unique()
        known = self._known(text).drop_nulls()
        if self.role == "number":
            known = known.filter(_numbers(known, ".").fill_null(_numbers(known, ",")).is_not_null())
        marks = [mark for mark in ".," if known.str.contains(mark, literal=True).any()]
        unlikely = ".,".replace(marks[0], "") if marks == [self._usual_mark] else None
        may_be_dates = known.head(1).str.contains(_DATE).all()
        self._fitting = dict(self._fitting)
        for parser in [*reversed(self._fitting)] if len(known) else ():
            is_out = parser[1] == unlikely and (parser[0], marks[0]) in self._fitting
            is_out = is_out or (parser[0] in _CLOCKS and not may_be_dates)
            if is_out or any(
                (values := self._parse(some, *parser)).has_nulls() for some in (known[:1], known)
            ):
                if self.role != "number" or len(self._fitting) > 1:
                    del self._fitting[parser]
            else:
                alike = values.cast(pl.Datetime if values.dtype.is_temporal() else pl.Float64)
                self._fitting[parser] += int((alike.hash() // 2**32).sum())
        if self._is_label:
            # A third label is an error in a binary task, whatever its type.
            is_clear = self.is_binary and len(self._seen) == len(known) == 2
            is_clear = is_clear and any(kind in ("bool", "int") for kind, _ in self._fitting)
            is_clear = is_clear and self._parse(known, *next(iter(self._fitting))).n_unique() == 2
        else:
            is_clear = len(self._fitting) == (1 if self.role == "number" else 0)
        if is_clear:
            self.settle()

    def settle(self) -> None:
        parser = next(iter(self._fitting), None)
        known = self._known(self._seen).drop_nulls()
        self._is_ambiguous = len({*self._fitting.values()}) > 1
        if self.role == "number":
            self._parser, self.dtype = parser, pl.Float64()
        elif known.is_empty():
            # A column of nothing but NA is a region, or else labels that have yet to come.
            self.dtype = pl.Null() if self._is_label or self._seen.is_empty() else pl.String()
        elif parser is None or (self._is_ambiguous and parser[0] != "given"):
            self.dtype = pl.String()
        else:
            values = self._parse(known, *parser)
            # Version 1.10 is not 1.1.
            merges = values.n_unique() < known.str.replace(_ZEROS, "").n_unique()
            is_text = parser[0] == "float" and merges and self.role != "pred"
            self._parser, self.dtype = (None, pl.String()) if is_text else (parser, values.dtype)

    def compare_as_text(self, columns: Sequence[Column]) -> None:
        """Gives each number or boolean one spelling in all the columns. The truth is the first.

        Spellings that the truth itself tells apart, such as 1.1 and 1.10, stay apart.
        """
        self.dtype, self.is_compared_as_text = (
            pl.String(),
            self.dtype != pl.String or not self._is_label,
        )
        if self._is_label:
            text = pl.concat([column._seen for column in columns]).unique().sort()
            value = self._parse(text, "float", self._options.decimal or self._usual_mark)
            value = value.fill_null(self._parse(text, "float", "."))
            value = value.fill_null(self._parse(text, "bool", "").cast(pl.Float64))
            spelled = pl.col("text")
            true = spelled.filter(spelled.is_in(columns[0]._seen.implode()))
            is_one = true.str.to_lowercase().str.replace(rf"^\+|{_ZEROS}", "").n_unique() <= 1
            shortest = spelled.get(spelled.str.len_chars().arg_min())
            rows = pl.DataFrame({"text": text, "value": value}).drop_nulls()
            rows = rows.group_by("value").agg(spelled, shortest=shortest, is_one=is_one)
            pairs = rows.filter("is_one").select("text", "shortest").rows()
            self._spellings = {one: to for all_, to in pairs for one in all_ if one != to}
            self.is_compared_as_text |= bool(self._spellings)

    def convert(self, text: pl.Series, *, is_bare: bool, strict: bool) -> pl.Series:
        """`is_bare`: no value has spaces or quotes. Unless `strict`, a word among scores is NaN."""
        assert self.dtype is not None
        if self.dtype.is_nested():
            return text.cast(self.dtype)
        if self.dtype == pl.Null:
            return pl.Series(dtype=pl.Null).clear(len(text))
        is_usual = not self.null_values and not self.is_compared_as_text
        if is_usual and self._parser in (("int", "."), ("float", ".")) and not self._is_ambiguous:
            if (quick := text.cast(self.dtype, strict=False)).null_count() == text.null_count():
                return (
                    quick.fill_nan(None)
                    if self.role == "segment" and quick.dtype.is_float()
                    else quick
                )
        elif is_usual and is_bare and self.dtype == pl.String and not self._is_label:
            return text
        distinct = text.drop_nulls().unique(maintain_order=True)
        tidy = self._tidy(distinct)
        tidy = tidy if self._parser is None else self._known(tidy)
        values = (
            self._as_text(tidy, strict) if self.dtype == pl.String else self._typed(tidy, strict)
        )
        return text.replace_strict(distinct, values, default=None, return_dtype=self.dtype)

    def _as_text(self, text: pl.Series, strict: bool) -> pl.Series:
        if not self._is_label:
            whole = self._parse(text, "int", ".") if self.is_compared_as_text else text
            return whole.cast(pl.String).fill_null(text)
        has_numbers = self._seen.str.contains(r"^-?\d").any()
        doubtful = text.filter(text.str.contains(_MISSING if has_numbers else f"^(?:{_WORDS})$"))
        if strict and self.null_values is None and len(doubtful):
            raise DataError(
                f"In {self._title}, {doubtful[0]!r} could be a class or a missing label. If it is "
                f"missing, give {option('null_values', doubtful[0])}; if it is a class, give "
                f"{option('null_values', '')}."
            )
        return text.replace(self._spellings) if self._spellings else text

    def _typed(self, text: pl.Series, strict: bool) -> pl.Series:
        assert self._parser is not None
        values = self._parse(text, *self._parser)
        if self.role == "number" and self._is_ambiguous:
            for unclear in text.filter(_numbers(text, ".") != _numbers(text, ","))[:1]:
                raise DataError(
                    f"In {self._title}, {unclear!r} could hold a decimal or a thousands mark. "
                    f"Give {option('decimal', '.')} or {option('decimal', ',')}."
                )
        is_strange = values.is_null() & text.is_not_null()
        if is_strange.any() and (strict or self.role != "number"):
            wanted = "two labels" if self.is_binary else "numbers with one decimal mark"
            raise DataError(
                f"C{self._title[1:]} must hold {wanted}, but also holds "
                f"{listing(text.filter(is_strange)[:4].to_list(), 3)}. Correct that or, if it "
                f"stands for a missing value, name it in {option('null_values')}."
            )
        if self.role != "number":
            return values
        named = pl.Series(self.null_values or (), dtype=pl.String).cast(pl.Float64, strict=False)
        return _only(values, ~values.is_in(named.implode())).set(is_strange, float("nan"))
