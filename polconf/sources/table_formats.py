"""Delta and Iceberg tables, whose folders also hold files that are no longer part of them."""

from __future__ import annotations

import glob
import importlib.util
import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from polconf.backends.sql.dialects import Dialect
from polconf.errors import SourceError, UsageError, option
from polconf.sources.base import ReadOptions, Source
from polconf.sources.contents import reading
from polconf.sources.memory import LazySource
from polconf.sources.parquet import Parquet

_SIGNS = {
    "Delta": "_delta_log/*",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie/*",
    "Spark streaming": "_spark_metadata/*",
}
_CURES = {
    "Delta": "Pass the table's own folder, or a frame that Polars has filtered from it.",
    "Iceberg": "Pass its current metadata file, or a pyiceberg table from its catalog.",
}
_OTHER_CURE = "Read it with Spark, and pass the DataFrame."
_ICEBERG_OPTIONS = {
    "aws_endpoint_url": "s3.endpoint",
    "aws_region": "s3.region",
    "aws_access_key_id": "s3.access-key-id",
    "aws_secret_access_key": "s3.secret-access-key",
    "aws_session_token": "s3.session-token",
}


def named(path: str) -> str | None:
    return "Iceberg" if path.endswith(".metadata.json") else None


def of_folder(holds: Callable[[str], bool]) -> str | None:
    """`holds` says whether a glob matches anything in the folder."""
    return next((kind for kind, sign in _SIGNS.items() if holds(sign)), None)


def among(files: Iterable[str]) -> dict[str, str]:
    """The format of each folder that these URLs show to be a table."""
    return {
        file.rsplit("/", 2)[0]: kind
        for file in files
        for kind, sign in _SIGNS.items()
        if fnmatchcase("/".join(file.split("/")[-2:]), sign)
    }


def require_outside(
    given: str, folders: Iterable[str], format_of: Callable[[str], str | None]
) -> None:
    for folder in folders:
        while folder != (parent := os.path.dirname(folder)) and not parent.endswith(":"):  # noqa: PTH120
            if (kind := format_of(folder)) is not None:
                raise _unknowable(f"{given!r} reaches into {folder!r}, which", kind)
            folder = parent


def _unknowable(subject: str, kind: str) -> SourceError:
    return SourceError(
        f"{subject} is a table of {kind}, and its files do not show which of them are current. "
        + _CURES.get(kind, _OTHER_CURE)
    )


class Snapshot(LazySource):
    """One version of a table, whatever is written to it later."""

    current_files: Parquet | None = None
    """Set where the table is just the rows of these local files, which DuckDB reads faster."""

    def __init__(
        self, frame: pl.LazyFrame, description: str, place: str, options: ReadOptions
    ) -> None:
        super().__init__(frame, resident=False)
        is_local = "://" not in place.removeprefix("file://")
        self.description, self.files, self._options = description, [place], options
        self.obeys = ("version",) if is_local else ("version", "storage_options")
        self.redact = options.redact  # type: ignore[method-assign]
        frame.collect_schema()

    def duckdb_reads(self, names: Sequence[str]) -> bool:
        files = self.current_files
        if files is None or not {*names} <= files.stored.keys():
            return False
        return files.duckdb_reads(names) and all(files.dtype(n) == self.dtype(n) for n in names)

    def table_sql(self, dialect: Dialect, names: Sequence[str], registered_as: str) -> str:
        if self.current_files is not None and self.duckdb_reads(names):
            return self.current_files.table_sql(dialect, names, registered_as)
        return super().table_sql(dialect, names, registered_as)


def open_table(kind: str, table: Any, description: str, options: ReadOptions) -> Source:
    """`table` is a path, a URL, or the library's own object."""
    if kind not in _CURES:
        raise _unknowable(description, kind)
    if importlib.util.find_spec({"Delta": "deltalake", "Iceberg": "pyiceberg"}[kind]) is None:
        raise UsageError(
            f"{description} is a table of {kind}, which needs an extra: "
            f"pip install 'polconf[{kind.lower()}]'."
        )
    try:
        with reading(description.strip("'"), f"a table of {kind}"):
            return (_delta if kind == "Delta" else _iceberg)(table, description, options)
    except SourceError as error:
        raise SourceError(options.redact(str(error))) from None


def _no_version(description: str, options: ReadOptions, latest: object) -> UsageError:
    return UsageError(
        f"{description} has no {option('version', options.version)}. The latest is {latest}."
    )


def _delta(table: Any, description: str, options: ReadOptions) -> Source:
    from deltalake import DeltaTable

    storage = dict(options.storage_options or {}) or None
    if not isinstance(table, str):
        # A copy, since the user's table changes as it is written to.
        storage = storage or table._storage_options
        table = DeltaTable(table.table_uri, table.version(), storage)
    else:
        table = DeltaTable(table, storage_options=storage)
    if options.version not in (None, table.version()):
        if options.version > (latest := DeltaTable(table.table_uri, None, storage).version()):
            raise _no_version(description, options, latest)
        table.load_as_version(options.version)
    frame = pl.scan_delta(table, version=table.version(), storage_options=storage)
    snapshot = Snapshot(frame, description, table.table_uri, options)
    is_plain = table.protocol().min_reader_version == 1 and not table.metadata().partition_columns
    if is_plain and (files := table.file_uris()) and not any("://" in file for file in files):
        snapshot.current_files = Parquet(description, files, [*map(glob.escape, files)])
    return snapshot


def _iceberg(table: Any, description: str, options: ReadOptions) -> Source:
    from pyiceberg.io import load_file_io
    from pyiceberg.table import StaticTable

    storage = {_ICEBERG_OPTIONS.get(k, k): v for k, v in (options.storage_options or {}).items()}
    if isinstance(table, str):
        if not named(table):
            folder = f"{table.rstrip('/')}/metadata"
            hint = load_file_io(storage, folder).new_input(f"{folder}/version-hint.text")
            if not hint.exists():
                raise _unknowable(description, "Iceberg")
            with hint.open() as stream:
                name = stream.read().decode().strip().removesuffix(".metadata.json")
            table = f"{folder}/{'v' if name.isdigit() else ''}{name}.metadata.json"
            # A writer commits first and updates the hint afterwards, if it can.
            after = f"{folder}/v{int(name) + 1}.metadata.json" if name.isdigit() else None
            if after and load_file_io(storage, folder).new_input(after).exists():
                raise _unknowable(description, "Iceberg")
        table = StaticTable.from_metadata(table, storage)
    latest = table.metadata.current_snapshot_id
    if options.version is not None and table.snapshot_by_id(options.version) is None:
        raise _no_version(description, options, latest)
    # A copy, since the user's table changes as it is written to.
    fixed = StaticTable(
        table.name(), table.metadata, table.metadata_location, table.io, table.catalog
    )
    frame = pl.scan_iceberg(fixed, snapshot_id=options.version, storage_options=storage or None)
    return Snapshot(frame, description, table.metadata_location, options)
