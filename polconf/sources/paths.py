"""Finds the files that a path, folder, glob or list of them stands for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from polconf.errors import SourceError
from polconf.sources import table_formats
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import File, named_format, reading
from polconf.sources.files import ArrowFiles, matches
from polconf.sources.parquet import Parquet

_SIDECARS = re.compile(
    r"(?i)(readme|licen[cs]e|notice|changelog|notes?|(md5|sha\d*)sums?|checksums?)(\.(txt|rst))?"
    r"|(.*[._-])?(manifest|metadata|schema|dataset_infos?)(\.json)?|state\.json|thumbs\.db"
    r"|.*\.(md|crc|md5|sha\d*|log|ya?ml|toml|ini|html|pdf|png|jpe?g|svg|py|ipynb|sql|dvc|done)"
    r"|.*\$folder\$|success"
)
_TEXT = {"CSV", "JSON", "Excel"}


def open_paths(paths: Sequence[str], options: ReadOptions) -> Source:
    description = ", ".join(map(repr, paths[:3])) + (", ..." if len(paths) > 3 else "")
    files: dict[tuple[str, str], str] = {}
    patterns: list[str] = []
    real_folder, format_of = cache(os.path.realpath), cache(_table_format)

    def real_path(file: str) -> tuple[str, str]:
        # Resolving each file's folders anew takes half as long as reading its schema.
        folder, name = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)  # noqa: PTH114
        return real_folder(folder), name

    for given in paths:
        path = str(Path(given).expanduser().absolute())
        if given and len(paths) == 1 and (kind := table_formats.named(path) or format_of(path)):
            return table_formats.open_table(kind, path, description, options)
        pattern, found = _expand(given, path) if given else (None, [])
        if not found:
            raise SourceError(f"There is no data file at {given!r}. Check the path.")
        places = {real_path(file): file for file in found}
        if pattern is not None or len(paths) > 1:
            table_formats.require_outside(given, {folder for folder, _ in places}, format_of)
        if pattern is not None:
            _require_one_format(found)
        # A file that two paths reach is read once.
        new = {real: file for real, file in places.items() if real not in files}
        files |= new
        is_whole = pattern is not None and len(new) == len(found)
        patterns += (
            without_litter(pattern, found)
            if pattern and is_whole
            else map(glob.escape, new.values())
        )
    return _open(description, list(files.values()), patterns, options)


def _table_format(folder: str) -> str | None:
    return table_formats.of_folder(
        lambda sign: (
            os.path.isdir(f"{folder}/{sign.partition('/')[0]}")  # noqa: PTH112
            and (sign.endswith("/*") or bool(matches(f"{glob.escape(folder)}/{sign}")))
        )
    )


def _open(description: str, paths: list[str], patterns: list[str], options: ReadOptions) -> Source:
    if all(path.endswith(".parquet") for path in paths):
        # Of thousands of files, a look at each one's first bytes would take as long as the query.
        with suppress(OSError):
            if all(map(os.path.getsize, paths)):
                return Parquet(description, paths, patterns)
    files = [file for path in paths if not (file := File(path, options.encoding)).is_empty]
    if not files:
        raise SourceError(f"{paths[0]!r} is empty. Check that it was written whole.")
    examples = {file.format: file.path for file in reversed(files)}
    for name in examples.keys() - {"Parquet", "Arrow", *_TEXT}:
        raise SourceError(
            f"{examples[name]!r} is in the format of {name}, which polconf does not read. Load it "
            "with another library, such as pandas, and pass the frame or save it as Parquet."
        )
    if examples.keys() <= _TEXT:
        from polconf.sources.text.files import TextFiles

        return TextFiles(description, files, options)
    if len(examples) > 1:
        raise several_formats(examples)
    if "Parquet" in examples and all(file.is_stored_plain for file in files):
        return Parquet(description, [file.path for file in files], patterns)
    return ArrowFiles(description, files)


def several_formats(examples: dict[str, str]) -> SourceError:
    found = " and ".join(f"{file!r} is {name}" for name, file in examples.items())
    return SourceError(f"{found}. Name files of one format, with a glob such as '*.parquet'.")


def _require_one_format(files: Sequence[str]) -> None:
    """One may be an export or an unfinished copy of another, whose rows would count twice."""
    examples = {}
    for file in reversed(files):
        ending = os.path.splitext(file)[1]  # noqa: PTH122
        if name := named_format(file) or (
            re.fullmatch(r"\.[a-zA-Z]+~?", ending) and f"a {ending} file"
        ):
            examples[name] = file
    if len(examples) > 1:
        raise several_formats(examples)


def _expand(given: str, path: str) -> tuple[str | None, list[str]]:
    """A glob that stands for the path, if it needs one, and the files. A real path is literal."""
    if Path(path).is_dir():
        found = sorted(file for file in _walk(path) if not is_sidecar(file))
        return str(Path(glob.escape(path), "**", "*.parquet")), found
    if Path(path).exists():
        return None, [path]
    pattern = str(Path(glob.escape(str(Path.cwd())), Path(given).expanduser()))
    literal = next(
        (
            n
            for n, part in enumerate(Path(path).parts)
            if n >= _depth_of_cwd(given) and glob.has_magic(part)
        ),
        0,
    )
    found = [
        f for f in matches(pattern) if Path(f).is_file() and not is_litter(Path(f).parts[literal:])
    ]
    return pattern, [file for file in found if not is_sidecar(file)] or found


def _depth_of_cwd(given: str) -> int:
    return 0 if Path(given).expanduser().is_absolute() else len(Path.cwd().parts)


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


def is_sidecar(file: str) -> bool:
    if file.endswith(".log") and Path(file).is_file():
        return File(file).format != "JSON"
    return not file.endswith(".parquet") and bool(_SIDECARS.fullmatch(os.path.basename(file)))  # noqa: PTH119


def without_litter(pattern: str, files: Sequence[str]) -> list[str]:
    """Globs for SQL that match no litter, even later: one for each depth that has files."""
    depths = sorted({file.count(os.sep) - pattern.count(os.sep) + 1 for file in files})
    globs = {pattern.replace(f"**{os.sep}", f"*{os.sep}" * depth, 1) for depth in depths}
    return sorted(re.sub(r"(?<=[/\\])\*+", "[!._]*", one) for one in globs)
