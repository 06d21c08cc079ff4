"""The bytes of a file, unpacked, and its text as UTF-8."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polconf.errors import PolconfError, SourceError, UsageError, first_line, pass_on_interrupt

MOST_UNPACKED_BYTES = 4_000_000_000
COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")

# Any bytes fit some code page. Left to choose among all, the library takes São Paulo for Polish.
_LIKELY_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CHUNK = 2**24


@contextmanager
def reading(file: str, kind: str) -> Iterator[None]:
    """Names the file in whatever a library raises about it."""
    import polars as pl

    try:
        yield
    except (PolconfError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        pass_on_interrupt(error)
        reason = error.strerror if isinstance(error, OSError) and error.strerror else None
        raise SourceError(
            f"{file!r} cannot be read as {kind} ({reason or first_line(error)}). "
            "Check that it is whole."
        ) from error


def is_packed(file: str) -> bool:
    return file.lower().endswith(COMPRESSIONS)


@contextmanager
def _opened(file: str) -> Iterator[Any]:
    suffix = Path(file).suffix.lower()
    with Path(file).open("rb") as raw:
        if suffix == ".zip":
            import zipfile

            archive = zipfile.ZipFile(raw)
            names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
            if len(names) != 1:
                raise SourceError(f"{file!r} holds {len(names)} files. Unpack it, and name those.")
            yield archive.open(names[0])
        elif suffix == ".xz":
            import lzma

            with lzma.open(raw) as stream:
                yield stream
        elif suffix in COMPRESSIONS:
            import pyarrow as pa

            yield pa.CompressedInputStream(
                raw, {".gz": "gzip", ".zst": "zstd"}.get(suffix, suffix[1:])
            )
        else:
            yield raw


def unpacked(file: str) -> bytes:
    size = Path(file).stat().st_size
    chunks, total = [], 0
    with _opened(file) as stream:
        while max(size, total) <= MOST_UNPACKED_BYTES and (chunk := stream.read(max(size, _CHUNK))):
            chunks.append(chunk)
            total += len(chunk)
    if max(size, total) > MOST_UNPACKED_BYTES:
        raise SourceError(
            f"{file!r} holds over {MOST_UNPACKED_BYTES:,} bytes, the limit for a file that is read "
            "into memory. Convert it to Parquet."
        )
    if not total:
        raise SourceError(f"{file!r} is empty. Check that it was written whole.")
    return b"".join(chunks)


def as_utf8(file: str, data: bytes, encoding: str | None) -> bytes:
    """The very same object where the data is UTF-8 already."""
    if encoding is not None:
        try:
            return data.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise UsageError(f"{file!r} is not in encoding={encoding!r} ({error}).") from None
    if data.isascii() and b"\0" not in data:
        return data
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_LIKELY_ENCODINGS).best()
    if match is None:
        raise SourceError(
            f"{file!r} is not text in UTF-8, UTF-16 or Windows-1252. If it is whole and is text, "
            "name its encoding, such as encoding='cp1251'."
        )
    return data if match.encoding == "utf_8" else str(match).encode()


def starts_with(file: str, signature: bytes) -> bool:
    """False for a pipe, which a look would use up."""
    if not Path(file).is_file():
        return False
    with reading(file, "data"), Path(file).open("rb") as stream:
        return stream.read(len(signature)) == signature
