"""Helpers for the files of a tree: caches, paths, and links from file to file."""

import posixpath
from collections.abc import Callable, Iterable
from typing import TypeVar

from backport.git import Repo, Tree

_CACHED_FILES = 1024
_CACHED_TREES = 16
Parsed = TypeVar("Parsed")


def per_blob(parse: Callable[[bytes], Parsed]) -> Callable[[Tree, str], Parsed | None]:
    """Return `load(tree, path)`, which parses each blob once, whichever tree or path holds it.

    `load` returns None if the tree has no regular file at that path.
    """
    parsed: dict[str, Parsed] = {}

    def load(tree: Tree, path: str) -> Parsed | None:
        entry = tree.entry(path)
        if entry is None or not entry.is_file:
            return None
        if entry.id not in parsed:
            if len(parsed) >= _CACHED_FILES:
                del parsed[next(iter(parsed))]
            parsed[entry.id] = parse(tree.repo.blob(entry.id))
        return parsed[entry.id]

    return load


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


def beside(path: str, relative: str) -> str:
    """Return the path that `relative` leads to from the folder of the file `path`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))


def reachable(start: str, links_of: Callable[[str], Iterable[str]]) -> set[str]:
    """Return the other files that `start` links to, directly or through others."""
    found, pending = {start}, [start]
    while pending:
        new = set(links_of(pending.pop())) - found
        found |= new
        pending += new
    return found - {start}
