"""Caches of what was parsed, and parts of paths."""

import posixpath
from collections.abc import Callable
from typing import Generic, TypeVar

from backport.git import Repo, Tree

_CACHED_FILES = 1024
_CACHED_TREES = 16
Parsed = TypeVar("Parsed")


class BlobCache(Generic[Parsed]):
    """Parses each blob once, whichever tree or path holds it."""

    def __init__(self, parse: Callable[[bytes], Parsed]) -> None:
        self._parse = parse
        self._by_id: dict[str, Parsed] = {}

    def load(self, tree: Tree, path: str) -> Parsed | None:
        entry = tree.entry(path)
        if entry is None or not entry.is_file:
            return None
        if entry.id not in self._by_id:
            if len(self._by_id) >= _CACHED_FILES:
                del self._by_id[next(iter(self._by_id))]
            self._by_id[entry.id] = self._parse(tree.repo.blob(entry.id))
        return self._by_id[entry.id]


def per_tree(make: Callable[[Tree], Parsed], most: int = _CACHED_TREES) -> Callable[[Tree], Parsed]:
    """Remember `make(tree)` for the last few trees, by their id."""
    made: dict[tuple[Repo, str], Parsed] = {}

    def get(tree: Tree) -> Parsed:
        key = (tree.repo, tree.id)
        made[key] = made.pop(key) if key in made else make(tree)
        if len(made) > most:
            del made[next(iter(made))]
        return made[key]

    return get


def stem(path: str) -> str:
    """The file's name up to its first dot."""
    return posixpath.basename(path).partition(".")[0]


def folders_above(path: str) -> list[str]:
    """The folders that hold `path`, nearest first. The last is the root, `""`."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]
