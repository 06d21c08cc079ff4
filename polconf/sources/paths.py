"""Finds the local files that a path, folder, glob or list of them stands for."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from polconf.errors import SourceError
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import is_packed, reading, starts_with
from polconf.sources.files import ArrowFiles, matches
from polconf.sources.parquet import Parquet

_FORMATS = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "Arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "CSV": (".csv", ".tsv", ".tab", ".psv"),
    "JSON": (".jsonl", ".ndjson", ".json"),
    "Excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_BY_SUFFIX = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes}
_SIGNATURES = {"Parquet": b"PAR1", "Arrow": b"ARROW1"}


def open_paths(paths: Sequence[str], options: ReadOptions) -> Source:
    files: dict[tuple[str, str], str] = {}
    patterns: list[str] = []
    real_folder = cache(os.path.realpath)

    def real_path(file: str) -> tuple[str, str]:
        # Resolving each file's folders anew takes half as long as reading its schema.
        folder, name = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)  # noqa: PTH114
        return real_folder(folder), name

    for path in paths:
        pattern, found = _expand(str(Path(path).expanduser())) if path else (None, [])
        if not found:
            raise SourceError(f"There is no data file at {path!r}. Check the path.")
        # A file that two paths reach is read once.
        new = {real: file for file in found if (real := real_path(file)) not in files}
        files |= new
        whole = pattern is not None and len(new) == len(found)
        patterns += [pattern] if pattern and whole else map(glob.escape, new.values())
    description = ", ".join([*map(repr, paths[:3]), *["..."] * (len(paths) > 3)])
    return _open(description, list(files.values()), patterns, options)


def _open(description: str, files: list[str], patterns: list[str], options: ReadOptions) -> Source:
    formats = {file: _format(file) for file in files}
    examples = {name: file for file, name in formats.items()}
    if examples.keys() == {"Parquet"} and not any(map(is_packed, files)):
        return Parquet(description, files, patterns)
    if len(examples) == 1 and examples.keys() <= _SIGNATURES.keys():
        return ArrowFiles(description, files)
    if examples.keys() & _SIGNATURES.keys():
        found = " and ".join(f"{file!r} is {name}" for name, file in examples.items())
        raise SourceError(f"{found}. Name files of one format.")
    from polconf.sources.text import files as text
    from polconf.sources.text import sheets

    kinds = {"CSV": sheets.Delimited, "JSON": sheets.JsonLines, "Excel": sheets.Workbook}
    return text.TextFiles(description, {f: kinds[name] for f, name in formats.items()}, options)


def named_format(file: str) -> str | None:
    name = file.rpartition(".")[0] if is_packed(file) else file
    return _BY_SUFFIX.get(f".{name.rpartition('.')[2].lower()}")


def _format(file: str) -> str:
    signed = (name for name, signature in _SIGNATURES.items() if starts_with(file, signature))
    return named_format(file) or next(signed, "CSV")


def _expand(path: str) -> tuple[str | None, list[str]]:
    """A glob that stands for the path, if it needs one, and the files. A real path is literal."""
    if Path(path).is_dir():
        formats = {file: named_format(file) for file in sorted(_walk(path))}
        # Notes and exports lie beside the data, so the first format that is there is the data.
        first = next((name for name in _FORMATS if name in formats.values()), None)
        files = [file for file, name in formats.items() if name == first]
        return str(Path(glob.escape(path), "**", "*.parquet")), files
    if Path(path).exists():
        return None, [path]
    parts = Path(path).parts
    literal = next((index for index, part in enumerate(parts) if glob.has_magic(part)), 0)
    found = map(Path, matches(path))
    return path, [str(f) for f in found if f.is_file() and not is_litter(f.parts[literal:])]


def _walk(folder: str) -> Iterator[str]:
    """A folder that cannot be listed is an error: its rows would be left out unnoticed."""
    with reading(folder, "a folder"), os.scandir(folder) as listed:
        entries = [entry for entry in listed if not is_litter([entry.name])]
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif not entry.is_symlink() or not Path(folder).resolve().is_relative_to(
            Path(entry).resolve()
        ):
            yield from _walk(entry.path)


def is_litter(parts: Sequence[str]) -> bool:
    """Writers leave `_SUCCESS`, `_temporary/`, `.crc` and Excel's `~$` files beside the data."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)
