"""A local file: its format, its bytes unpacked, and its text as UTF-8."""

from __future__ import annotations

import codecs
import io
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from polconf.errors import (
    Limit,
    PolconfError,
    SourceError,
    UsageError,
    first_line,
    option,
    pass_on_interrupt,
)

UNPACKED_BYTES = Limit(
    4_000_000_000,
    "bytes in a pipe, a workbook, an Arrow stream or a packed Parquet or Arrow file",
    "Save it as a plain file of Parquet or CSV.",
)

_ENDINGS = {
    "Parquet": "parquet|parq|pq",
    "Arrow": "arrow|arrows|feather|ipc",
    "CSV": "csv|tsv|tab|psv",
    "JSON": "jsonl|ndjson|json",
    "Excel": "xlsx|xlsm|xlsb|xls|ods",
    "Stata": "dta",
    "SPSS": "sav|zsav|por",
    "SAS": "sas7bdat|xpt",
}
_BY_ENDING = {ending: name for name, endings in _ENDINGS.items() for ending in endings.split("|")}
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "Arrow": rb"ARROW1|\xff\xff\xff\xff",
    "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\x00",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "ORC": rb"ORC[\x00-\x08\x0b\x0e-\x1f]|ORC\n[\x00-\x1f]",
    "Avro": rb"Obj\x01",
    "SQLite": rb"SQLite format 3",
    "HDF5": rb"\x89HDF",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "tar": rb"(?s).{257}ustar[\0 ]",
}
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(1AY|\x17rE)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK\x03\x04",
}
# Any bytes fit some code page. Left to choose among all, the library takes São Paulo for Polish.
_LIKELY_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_BLOCK = 2**21


@contextmanager
def reading(file: str, kind: str) -> Iterator[None]:
    """Names the file in whatever a library raises about it."""
    try:
        yield
    except (PolconfError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        pass_on_interrupt(error)
        if type(error).__name__ == "OutOfMemoryException":
            raise MemoryError(first_line(error)) from error
        reason = error.strerror if isinstance(error, OSError) and error.strerror else None
        raise SourceError(
            f"{file!r} cannot be read as {kind} ({reason or first_line(error)}). "
            "Check that it is whole."
        ) from error


def named_format(path: str) -> str | None:
    name, _, ending = path.lower().rpartition(".")
    is_packed = ending in ("gz", "gzip", "bz2", "zst", "lz4", "xz", "zip")
    return _BY_ENDING.get(name.rpartition(".")[2] if is_packed else ending)


def _first_match(patterns: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in patterns.items() if re.match(pattern, start)), None)


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns


class File:
    """One version of a file. A pipe can be read only once, so its bytes are kept."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path, self._encoding, self._piped = path, encoding, None
        with reading(path, "data"), Path(path).open("rb") as raw:
            found = os.fstat(raw.fileno())
            self._stamp, self.size = _stamp(found), found.st_size
            if not stat.S_ISREG(found.st_mode):
                self._piped = self._whole(raw)
                self.size = len(self._piped)
            self.start = raw.read(512) if self._piped is None else self._piped[:512]
        self._compression = _first_match(_COMPRESSIONS, self.start)
        if self._compression is not None:
            with reading(path, self._compression), self._opened() as stream:
                self.start = stream.read(512)
        self.is_stored_plain = self._piped is None and self._compression is None
        self.is_empty = len(self.start) < 512 and not self.start.strip(b"\xef\xbb\xbf \t\r\n")

    @cached_property
    def format(self) -> str:
        text = self.start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        guess = "JSON" if re.match(rb'\{\s*["}]|\[\s*[\[\]{]', text) else "CSV"
        return _first_match(_SIGNATURES, self.start) or named_format(self.path) or guess

    def require_unchanged(self) -> None:
        """Its layout and types were taken from the version that was opened."""
        with reading(self.path, "data"):
            if self._piped is None and _stamp(Path(self.path).stat()) != self._stamp:
                raise SourceError(
                    f"{self.path!r} has changed since it was opened. Make the evaluation again."
                )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with Path(self.path).open("rb") if self._piped is None else io.BytesIO(self._piped) as raw:
            if self._compression == "zip":
                import zipfile

                archive = zipfile.ZipFile(raw)
                names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
                if {"[Content_Types].xml", "META-INF/manifest.xml"} & {*names}:
                    raw.seek(0)
                    yield raw  # A workbook.
                elif len(names) == 1:
                    yield archive.open(names[0])
                else:
                    raise SourceError(
                        f"{self.path!r} holds {len(names)} files. Unpack it, and name those."
                    )
            elif self._compression == "xz":
                import lzma

                with lzma.open(raw) as stream:
                    yield stream
            elif self._compression is not None:
                import pyarrow as pa

                yield pa.CompressedInputStream(raw, self._compression)
            else:
                yield raw

    def _whole(self, stream: Any) -> bytes:
        whole = io.BytesIO()
        while block := stream.read(_BLOCK):
            if whole.write(block) and whole.tell() > UNPACKED_BYTES.most:
                raise SourceError(f"{self.path!r} is too large. {UNPACKED_BYTES.message()}")
        return whole.getvalue()

    def unpacked(self) -> bytes:
        with self._opened() as stream:
            return self._whole(stream)

    def _decoded(self) -> Iterator[tuple[bytes, str]]:
        """Each block and its text. The first block that is not ASCII shows the encoding."""
        encoding, decoder = self._encoding, None
        with self._opened() as stream:
            try:
                while block := stream.read(_BLOCK):
                    if encoding is None and (not block.isascii() or b"\0" in block):
                        encoding = self._encoding = self._encoding_of(block)
                    if encoding is not None and decoder is None:
                        decoder = codecs.getincrementaldecoder(encoding)()
                    yield block, decoder.decode(block) if decoder else block.decode()
                if decoder is not None:
                    decoder.decode(b"", final=True)
            except (LookupError, UnicodeError) as error:
                raise UsageError(
                    f"{self.path!r} is not in {option('encoding', encoding)} ({error})."
                ) from None

    def _encoding_of(self, block: bytes) -> str:
        from charset_normalizer import from_bytes

        if len(block) == _BLOCK and b"\0" not in block:
            block = block.rstrip(bytes(range(128, 256)))  # It may end within a character.
        match = from_bytes(block, cp_isolation=_LIKELY_ENCODINGS).best()
        if match is None:
            raise SourceError(
                f"{self.path!r} is not text in UTF-8, UTF-16 or Windows-1252. If it is whole and "
                f"is text, name its encoding, such as {option('encoding', 'cp1251')}."
            )
        return "utf_8" if block.isascii() and b"\0" not in block else match.encoding

    def head(self) -> str:
        """The text of the first two megabytes."""
        return next(self._decoded(), (b"", ""))[1]

    def _tidied(self) -> Iterator[tuple[bytes, bytes]]:
        """DuckDB refuses mixed line ends, a line of spaces and the end mark of DOS."""
        rest = ""
        for block, text in self._decoded():
            text, rest = rest + text, ""
            # The next block may go on with the line end or the spaces.
            if len(block) == _BLOCK and (end := len(text.rstrip("\r\n "))) < len(text):
                text, rest = text[:end], text[end:]
            if "\r" in text:
                text = text.replace("\r\n", "\n")
            if "\n " in text:
                text = re.sub(r"\n +(?=\n|\Z)", "\n", text)
            yield block, text.replace("\ufeff", "").replace("\x1a", "").encode()

    @cached_property
    def is_tidy(self) -> bool:
        """Whether DuckDB can read the file where it lies."""
        pairs = self._tidied()
        return self.is_stored_plain and all(a.strip(b"\n ") == b.strip(b"\n ") for a, b in pairs)

    @contextmanager
    def tidy_path(self) -> Iterator[str]:
        """The file, or a private copy of it in plain UTF-8 that is removed on leaving."""
        if self.is_tidy:
            yield self.path
            return
        with ExitStack() as stack:
            with self._writing():
                if sys.platform == "linux":
                    # A file with no name is gone even if the process is killed.
                    unnamed = stack.enter_context(tempfile.TemporaryFile())
                    copy = f"/proc/self/fd/{unnamed.fileno()}"
                else:
                    copy = f"{stack.enter_context(tempfile.TemporaryDirectory())}/text"
            for _, text in self._tidied():
                with self._writing(), Path(copy).open("ab") as stream:
                    stream.write(text)
            yield copy

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SourceError(
                f"A temporary copy of {self.path!r} could not be written ({error.strerror}). "
                "Make room in the temporary folder, or set TMPDIR to another."
            ) from error
