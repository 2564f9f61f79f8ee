"""Cached values that are used only while they, and the files that belong to them, are unchanged."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from backport.locks import digest, write_atomically

T = TypeVar("T")


def write(path: Path, value: object, *folders: Path) -> None:
    """Write a line with the checksum, then the value as JSON."""
    content = json.dumps(msgspec.to_builtins(value)).encode()
    write_atomically(path, _checksum_of_all(path, content, folders) + b"\n" + content)


def read(path: Path, kind: type[T], *folders: Path) -> T | None:
    """Return the value, or None if it or anything in `folders` is absent or damaged."""
    with suppress(OSError, ValueError, msgspec.ValidationError):
        checksum_line, _, content = path.read_bytes().partition(b"\n")
        if checksum_line == _checksum_of_all(path, content, folders):
            return msgspec.convert(json.loads(content), kind)
    return None


def checksum(file: Path) -> str:
    if file.is_symlink():
        return digest(os.readlink(file))
    summed = hashlib.sha256()
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            summed.update(block)
    return summed.hexdigest()


def _checksum_of_all(path: Path, content: bytes, folders: tuple[Path, ...]) -> bytes:
    files = [[(f.name, checksum(f)) for f in sorted(folder.iterdir())] for folder in folders]
    return digest(path.parent.name, hashlib.sha256(content).hexdigest(), files).encode()
