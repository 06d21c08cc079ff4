"""Gives a column of text its type, by what it is for. No two values are merged on a guess."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polconf.errors import DataError, listing
from polconf.sources.base import ReadOptions
from polconf.sources.text.dates import as_times

_MISSING = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "NaT", "\\N"]
_NO_NUMBER = [*(word for word in _MISSING if word.lower() != "nan"), "-", "?", "."]
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\u2019\u00a0\u202f"


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)"
    return rf"(?i)^[+\-\u2212]?(?:{digits}(?:e[+-]?\d+|\s?%)?|inf|infinity|nan)$"


def _parse(text: pl.Series, mark: str) -> pl.Series:
    """Null where the text is no number with this decimal mark."""
    if not text.str.contains(_OTHER_MARK[mark], literal=True).any():
        simple = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
        if simple.null_count() == text.null_count():
            return simple
    plain = (
        text.str.replace_all(f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
        .str.replace_many([mark, "\u2212", "%"], [".", "-", "e-2"])
        .cast(pl.Float64, strict=False)
    )
    return plain.zip_with(text.str.contains(_number_pattern(mark)).fill_null(False), plain.clear(1))


class Typed(NamedTuple):
    values: pl.Series
    problem: str | None = None
    """Why only an audit may use the values."""


@dataclass(frozen=True)
class Typing:
    name: str
    where: str
    """Names the files in a message."""
    options: ReadOptions
    continental: bool

    def typed(self, text: pl.Series, role: str | None) -> Typed:
        if (missing := self._named_missing()) is not None:
            text = _without(text, missing)
        if role is not None and role.startswith(("score", "weight", "count")):
            return self._strictly_numbers(text)
        distinct = text.drop_nulls().unique()
        # Spaces around a value are an accident of saving, and so is one that does not break.
        tidy = _without(distinct.str.replace_all("\u00a0", " ").str.strip_chars(), [""])
        words = [] if missing is not None else _MISSING
        values = self._other_than_text(_without(tidy, words), is_label=role is not None)
        if values is not None and values.dtype == pl.Null:
            # A column of nothing but NA is a region, or else labels that have yet to come.
            if role is not None or tidy.null_count() == len(tidy):
                return Typed(values.clear(len(text)))
            values = None
        if values is not None:
            return Typed(text.replace_strict(distinct, values, default=None))
        text = text if tidy.equals(distinct) else text.replace_strict(distinct, tidy, default=None)
        if role is None or not (doubtful := tidy.filter(tidy.is_in(words)).to_list()):
            return Typed(text)
        return Typed(
            text,
            f"In column {self.name!r} of {self.where}, {doubtful[0]!r} could be a class or a "
            f"missing label. If it is missing, give null_values={doubtful[0]!r}; if it is a "
            "class, give null_values=''.",
        )

    def _named_missing(self) -> list[str] | None:
        named = self.options.null_values
        words = named.get(self.name) if isinstance(named, Mapping) else named
        return None if words is None else [words] if isinstance(words, str) else list(words)  # type: ignore

    def _strictly_numbers(self, text: pl.Series) -> Typed:
        if not self.continental and self.options.decimal != ",":
            plain = text.cast(pl.Float64, strict=False)
            if plain.null_count() == text.null_count():
                return Typed(plain)
        text = _without(text.str.strip_chars(), ["", *_NO_NUMBER])
        readings = self._readings(text)
        best = min(readings, key=pl.Series.null_count)
        if best.null_count() > text.null_count():
            strangers = text.filter(best.is_null()).drop_nulls().unique(maintain_order=True)
            return Typed(
                best.set(best.is_null() & text.is_not_null(), float("nan")),
                f"Column {self.name!r} of {self.where} must hold numbers, but holds "
                f"{listing(strangers.head(4).to_list(), 3)}. Correct that or, if it stands for "
                "a missing value, name it in null_values=.",
            )
        for other in readings:
            if other.null_count() == best.null_count() and not other.equals(best):
                raise DataError(
                    f"In column {self.name!r} of {self.where}, {text.filter(other != best)[0]!r} "
                    "could hold a decimal or a thousands mark. Give decimal='.' or decimal=','."
                )
        return Typed(best)

    def _readings(self, text: pl.Series) -> list[pl.Series]:
        """The numbers, by each decimal mark that the column may have."""
        if (mark := self.options.decimal) is not None:
            return [_parse(text, mark)]
        if not text.str.contains(",", literal=True).any() and not self.continental:
            return [_parse(text, ".")]
        if not text.str.contains(".", literal=True).any() and self.continental:
            return [_parse(text, ",")]
        return [_parse(text, mark) for mark in ".,"]

    def _other_than_text(self, text: pl.Series, *, is_label: bool) -> pl.Series | None:
        """Nulls, booleans, numbers or times, if all of the values are one of those."""
        if text.null_count() == len(text):
            return pl.Series(dtype=pl.Null)
        lower = text.str.to_lowercase()
        if lower.is_in(["true", "false"]).all():
            return lower == "true"
        times = None if is_label else as_times(text, self.options.date_format)
        return self._lossless_numbers(text) if times is None else times

    def _lossless_numbers(self, text: pl.Series) -> pl.Series | None:
        """None where numbers would merge `01` with `1`, or version `1.10` with `1.1`."""
        known = text.drop_nulls()
        if (
            not re.match(r"[+\-\u2212]?[\d.,]", known[0])
            or text.str.contains(r"^[+-]?0\d|%|^\+").any()
        ):
            return None
        whole = text.str.replace(r"[.,]0{0,2}$", "")
        if whole.str.contains(r"^-?\d+$").all():
            integers = whole.cast(pl.Int64, strict=False)
            return integers if integers.null_count() == text.null_count() else None
        fitting = [r for r in self._readings(text) if r.null_count() == text.null_count()]
        if not fitting or not fitting[0].equals(fitting[-1]):
            return None
        numbers = fitting[0]
        if (numbers == numbers.floor()).all() and (numbers.abs() < 2**53).all():
            return numbers.cast(pl.Int64) if not text.str.contains("[eE]").any() else None
        return numbers if numbers.n_unique() == whole.n_unique() else None


def _without(text: pl.Series, words: list[str]) -> pl.Series:
    return text.set(text.is_in(words).fill_null(False), None) if words else text
