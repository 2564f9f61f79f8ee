"""The cache of builds, recordings and evidence. Any entry may be deleted or damaged."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

import platformdirs

from backport.errors import UsageError
from backport.git.worktree import remove_tree, unregister
from backport.locks import locked
from backport.progress import Progress

DEFAULT_LIMIT_GB = 20
_FORMAT = "v1"

CacheKind = Literal["builds", "recordings", "evidence", "resolver"]


def root() -> Path:
    folder = os.environ.get("BACKPORT_CACHE_DIR") or platformdirs.user_cache_dir("backport")
    return _resolved(os.path.abspath(os.path.expanduser(folder)))


@cache  # Each file that is parsed asks for it.
def _resolved(folder: str) -> Path:
    return Path(folder).resolve() / _FORMAT


def size_limit() -> float:
    text = os.environ.get("BACKPORT_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return float(text) * 2**30
    except ValueError:
        raise UsageError(f"BACKPORT_CACHE_GB is {text!r}.", "Set it to a number.") from None


def _lock_of(folder: Path) -> Path:
    return root() / "locks" / f"{folder.parent.name}-{folder.name}"


@contextmanager
def entry(kind: CacheKind, name: str, what: str, progress: Progress) -> Iterator[Path]:
    """Lock an entry until the block ends, and yield its folder.

    To avoid a deadlock, nest them only as evidence, then recording, then one build.
    """
    folder = root() / kind / name
    with locked(_lock_of(folder), what, progress):
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        yield folder


def empty(folder: Path) -> None:
    remove_tree(folder)
    folder.mkdir()


def trim(limit: float) -> int:
    """Remove the least recently used entries that no run has locked. Return the bytes freed."""
    from filelock import FileLock, Timeout

    found = []
    for folder in root().glob("*/*/"):
        with suppress(FileNotFoundError):  # Another run is trimming too.
            if folder.is_dir():
                found.append((folder.stat().st_mtime, _size(folder), folder))
    total = before = sum(size for _, size, _ in found)
    for _, size, folder in sorted(found):
        if limit and total <= limit:
            break
        with suppress(Timeout, FileNotFoundError), FileLock(_lock_of(folder), timeout=0):
            # The JSON files say that the rest is complete, so they are removed first.
            for stamp in folder.glob("*.json"):
                stamp.unlink()
            for link in folder.glob("*/.git"):
                unregister(link.parent)
            remove_tree(folder)
            total -= size
    return before - total


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
