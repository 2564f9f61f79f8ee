"""Cached values that are used only while they, and the files they speak for, are unchanged."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from backport.locks import digest, write_atomically
from backport.model import to_json

T = TypeVar("T")


def write(path: Path, value: object, *folders: Path) -> None:
    """A line with the seal, then the value as JSON."""
    content = to_json(value)
    write_atomically(path, _seal(path, content, folders) + b"\n" + content)


def read(path: Path, kind: type[T], *folders: Path) -> T | None:
    """None if the value or anything in `folders` is absent or damaged."""
    with suppress(OSError, msgspec.DecodeError):
        seal, _, content = path.read_bytes().partition(b"\n")
        if seal == _seal(path, content, folders):
            return msgspec.json.decode(content, type=kind)
    return None


def checksum(file: Path) -> str:
    if file.is_symlink():
        return digest(os.readlink(file))
    summed = hashlib.sha256()
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            summed.update(block)
    return summed.hexdigest()


def _seal(path: Path, content: bytes, folders: tuple[Path, ...]) -> bytes:
    files = [[(f.name, checksum(f)) for f in sorted(folder.iterdir())] for folder in folders]
    return digest(path.parent.name, hashlib.sha256(content).hexdigest(), files).encode()
