"""Writes a file whole or not at all, and text as nothing but text."""

from __future__ import annotations

import os
import sys
import uuid
from pathlib import Path

from polconf.errors import SourceError

_MOST_LINKS = 40


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    target = Path(path)
    try:
        descriptor = _descriptor(target)
        if descriptor is not None or (target.exists() and not target.is_file()):
            # A pipe, a device or an open stream cannot be replaced, and must not be.
            if descriptor == 1:
                sys.stdout.flush()
            with open(target if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                stream.write(data)
            return
        target = target.resolve()
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SourceError(
            f"{os.fspath(path)!r} could not be written ({error.strerror}). "
            "Choose a folder that exists and has room."
        ) from error


def _descriptor(path: Path) -> int | None:
    """The open stream that a path such as /dev/stdout stands for, though a file be behind it."""
    for _ in range(_MOST_LINKS):
        if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
            # The command line moves its standard error to another descriptor.
            return sys.stderr.fileno() if path.name == "2" else int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that no terminal or parser obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
