"""Small results in the cache, so that a rerun does no work again. Losing one costs only time."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

import backport
from backport import cache as disk
from backport.locks import digest, write_atomically

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """Values of one type. `scope` is all that they depend on, apart from each one's key."""

    def __init__(self, kind: type[_Value], *scope: object) -> None:
        self._kind = kind
        self._folder = disk.root() / "results" / digest(_own_code(), kind.__name__, scope)

    def get(self, *key: object) -> _Value | None:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            checksum, _, content = self._file(key).read_bytes().partition(b"\n")
            if checksum == _checksum(key, content):
                return msgspec.json.decode(content, type=self._kind)
        return None

    def put(self, value: _Value, *key: object) -> None:
        # A path that is not UTF-8 has no JSON form, and a full disk must not stop a dry run.
        with suppress(OSError, UnicodeEncodeError):
            content = msgspec.json.encode(value)
            write_atomically(self._file(key), _checksum(key, content) + b"\n" + content)

    def _file(self, key: object) -> Path:
        return self._folder / f"{digest(key)}.json"


def _checksum(key: object, content: bytes) -> bytes:
    return digest(key, hashlib.sha256(content).hexdigest()).encode()


@cache
def _own_code() -> str:
    """Return a digest that changes when backport is upgraded or edited."""
    files = sorted(Path(backport.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
