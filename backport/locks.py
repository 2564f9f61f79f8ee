"""Locks and atomic writes, so that runs may run at the same time or be killed."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backport.progress import Progress


@contextmanager
def locked(path: Path, what: str, progress: Progress) -> Iterator[None]:
    """Hold a lock that the system releases if we are killed. Tell the user of any wait."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with progress.step(f"Waiting for another run that uses {what}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{os.getpid()}.part")
    unfinished.write_bytes(content)
    unfinished.replace(path)


def digest(*parts: object) -> str:
    """Return a short key for values whose `repr` is stable."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def file_name(text: str, *more: object) -> str:
    """Return a readable file name that differs whenever any argument does."""
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:60]
    return f"{readable}-{digest(text, *more)[:8]}"
