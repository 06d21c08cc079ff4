"""Parquet behind a URL. Polars fetches it for every engine, so one set of options serves all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import SourceError, UsageError, first_line
from polconf.sources.base import Source
from polconf.sources.files import Schema, TypedFiles
from polconf.sources.parquet import Parquet
from polconf.sources.paths import is_litter, named_format

if TYPE_CHECKING:
    import duckdb

_SECRET_OPTION = re.compile("key|secret|token|password|sas|credential|account", re.IGNORECASE)


def is_url(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9+.-]+://", path, re.IGNORECASE) is not None


def _credentials(url: str) -> list[str]:
    """The signature after a question mark, and the password before an at sign."""
    parts = urlsplit(url)
    return [secret for secret in (parts.query, parts.password) if secret]


class RemoteParquet(Parquet):
    obeys = ("storage_options",)

    def __init__(self, urls: Sequence[str], options: Mapping[str, Any]) -> None:
        self.options = dict(options)
        self._signatures = [secret for url in urls for secret in _credentials(url)]
        super().__init__("", [], [f"{u}**/*.parquet" if u.endswith("/") else u for u in urls])
        self.description = self.redact(", ".join(map(repr, urls[:3])))
        if not all(map(is_url, urls)):
            raise UsageError(f"{self.description} mixes URLs and local files. Give one kind.")
        if any(named_format(urlsplit(url).path) not in (None, "Parquet") for url in urls):
            raise UsageError(f"Only Parquet is read from a URL. Download {self.description} first.")
        self.files = list(dict.fromkeys(file for url in self.patterns for file in self._list(url)))
        if not self.files:
            raise SourceError(f"There is no data file at {self.description}. Check the URL.")

    @property
    def is_local(self) -> bool:
        return False

    def scan(self, files: Sequence[str], **options: Any) -> pl.LazyFrame:
        return super().scan(files, storage_options=self.options or None, **options)

    def _list(self, url: str) -> list[str]:
        if "*" not in urlsplit(url).path:
            return [url]
        with self._fetching(url):
            scan = pl.scan_parquet(
                url,
                storage_options=self.options or None,
                hive_partitioning=False,
                include_file_paths="file",
                schema={},
                extra_columns="ignore",
            )
            files = sorted(scan.select("file").unique().collect().to_series())
        root = url.partition("*")[0].rpartition("/")[0]
        return [file for file in files if not is_litter(file.removeprefix(root).split("/"))]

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
                + "Check storage_options= and the URL; that of a folder ends in '/'."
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
        secrets = (value for name, value in self.options.items() if _SECRET_OPTION.search(name))
        for secret in [*self._signatures, *secrets]:
            if isinstance(secret, str) and secret:
                message = message.replace(secret, "***")
        return message

    def _patterns_now(self) -> Sequence[str]:
        return self.patterns

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        """SQL is pasted and shared, so it names no URL that holds a credential."""
        if self._signatures:
            return Source.table_sql(self, dialect, names, registered_as)
        return super().table_sql(dialect, names, registered_as)

    def attach(
        self, connection: duckdb.DuckDBPyConnection, names: Sequence[str], registered_as: str
    ) -> None:
        Source.attach(self, connection, names, registered_as)
