"""Files behind a URL. Polars fetches them for every engine, so one set of options serves all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import SourceError, UsageError, first_line, option
from polconf.sources import table_formats
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import named_format
from polconf.sources.files import Schema, TypedFiles
from polconf.sources.parquet import Parquet
from polconf.sources.paths import is_litter, is_sidecar, without_litter


def is_url(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9+.-]+://", path, re.IGNORECASE) is not None


def open_urls(urls: Sequence[str], options: ReadOptions) -> Source:
    source = RemoteParquet(urls, options)
    if not all(map(is_url, urls)):
        raise UsageError(f"{source.description} mixes URLs and local files. Give one kind.")
    format_of = cache(source.table_format)
    if len(urls) == 1 and (kind := table_formats.named(urls[0]) or format_of(urls[0].rstrip("/"))):
        return table_formats.open_table(kind, urls[0], source.description, options)
    for url in urls:
        pattern, found = source.expand(url)
        if pattern is not None or len(urls) > 1:
            # Each look is a request, so only the folders above the URL are looked at.
            above = url.partition("*")[0].rpartition("/")[0]
            table_formats.require_outside(source.redact(url), [above], format_of)
        for file in found:
            if named_format(urlsplit(file).path) not in (None, "Parquet"):
                raise UsageError(
                    f"Only Parquet is read from a URL. Download {source.redact(file)!r} first, or "
                    "leave it out with a glob such as '*.parquet'."
                )
        globs = without_litter(pattern, found) if pattern else []
        is_whole = all(any(fnmatchcase(file, one) for one in globs) for file in found)
        source.patterns = [*source.patterns, *(globs if is_whole else found)]
        source.files = list(dict.fromkeys([*source.files, *found]))
    if not source.files:
        raise SourceError(f"There is no data file at {source.description}. Check the URL.")
    return source


class RemoteParquet(Parquet):
    obeys = ("storage_options",)

    def __init__(self, urls: Sequence[str], options: ReadOptions) -> None:
        self._options, self._storage = options, dict(options.storage_options or {}) or None
        # The signature after a question mark, and the password before an at sign.
        self._signatures = [s for u in map(urlsplit, urls) for s in (u.query, u.password) if s]
        super().__init__(self.redact(", ".join(map(repr, urls[:3]))), [], [])

    @property
    def is_local(self) -> bool:
        return False

    def scan(self, files: Sequence[str], **options: Any) -> pl.LazyFrame:
        return super().scan(files, storage_options=self._storage, **options)

    def _list(self, pattern: str) -> list[str]:
        # Polars' public scans list only files that they can read.
        from polars.io._expand_paths import _expand_paths

        with self._fetching(pattern):
            return sorted(_expand_paths(pattern, storage_options=self._storage).collect()["path"])

    def table_format(self, folder: str) -> str | None:
        def holds(sign: str) -> bool:
            with suppress(SourceError):  # The user may not list the folders above the data.
                return bool(self._list(f"{folder}/{sign}"))
            return False

        is_folder = "*" not in folder and named_format(urlsplit(folder).path) is None
        return table_formats.of_folder(holds) if is_folder and self._can_list(folder) else None

    def _can_list(self, url: str) -> bool:
        return not url.lower().startswith("http")

    def expand(self, url: str) -> tuple[str | None, list[str]]:
        """A glob that stands for the URL, if it needs one, and the files."""
        is_glob = "*" in urlsplit(url).path
        if not is_glob and (named_format(urlsplit(url).path) or not self._can_list(url)):
            return None, [url]
        listed = url if is_glob else f"{url.rstrip('/')}/**/*"
        root, files = listed.partition("*")[0].rpartition("/")[0], self._list(listed)
        if not files and not is_glob and not url.endswith("/"):
            return None, [url]
        # Tables below: a glob's own listing would not show their logs.
        everything = self._list(f"{root}/**/*") if is_glob else files
        tables = table_formats.among(everything)
        table_formats.require_outside(url, {file.rpartition("/")[0] for file in files}, tables.get)
        found = [f for f in files if not is_litter(f[len(root) :].split("/")) and not is_sidecar(f)]
        return url if is_glob else f"{listed}.parquet", found

    def file_schema(self, file: str) -> Schema:
        with self._fetching(file):
            return self.scan([file]).collect_schema()

    @contextmanager
    def _fetching(self, url: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pl.exceptions.PolarsError) as error:
            raise SourceError(
                self.redact(f"{url!r} cannot be read ({first_line(error)}). ")
                + f"Check {option('storage_options')} and the URL."
            ) from None

    def with_partitions(
        self, files: Sequence[str], columns: Schema, names: Sequence[str]
    ) -> pl.LazyFrame:
        """Polars may spell a URL its own way, so no row's file is looked up."""
        return TypedFiles.with_partitions(self, files, columns, names)

    def culprit(self, names: Sequence[str]) -> str | None:
        """Looking would fetch every file again."""
        return None

    def redact(self, message: str) -> str:
        for secret in self._signatures:
            message = message.replace(secret, "***")
        return self._options.redact(message)

    def _patterns_now(self) -> Sequence[str]:
        return self.patterns

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        """SQL is pasted and shared, so it names no URL that holds a credential."""
        if self._signatures:
            return Source.table_sql(self, dialect, names, registered_as)
        return super().table_sql(dialect, names, registered_as)

    def duckdb_reads(self, names: Sequence[str]) -> bool:
        return False
