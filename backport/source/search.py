"""Finds the files of a tree that hold a word."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from backport.errors import GitError
from backport.git import Tree
from backport.limits import MIB
from backport.source.files import per_tree

# git reads every file again for each search, and one file of ours can ask about hundreds of names.
_SEARCHES_BY_GIT = 6
_MOST_BYTES_LOADED = 32 * MIB
_BINARY_WITHIN = 8000

Endings = tuple[str, ...]


def files_with(
    tree: Tree, texts: Iterable[str], endings: Iterable[str] = (), *, whole_words: bool = True
) -> list[str]:
    """The text files that hold any of `texts`, among those whose path has one of the `endings`."""
    wanted = tuple(os.fsencode(text) for text in sorted(set(texts)) if text)
    if not wanted:
        return []
    return list(_searcher_of(tree).find(wanted, tuple(endings) or ("",), whole_words))


def matches_in(tree: Tree, pattern: str, endings: Iterable[str]) -> list[tuple[str, str]]:
    """Return each match of an extended regular expression, with the path of its file."""
    found = _grep(tree, ["-o", "-E", "-e", pattern], endings)
    rows = re.findall(r"([^\0]*)\0(.*)\n", found)
    return [(where.partition(":")[2], text) for where, text in rows]


def _grep(tree: Tree, flags: list[str], endings: Iterable[str], input: bytes = b"") -> str:
    plain = ["-z", "-I", "--full-name", "--no-color", "--no-line-number", "--no-column"]
    paths = [f":(top)*{ending}" for ending in endings]
    done = tree.repo.attempt(
        "grep", *plain, "--no-recurse-submodules", *flags, tree.id, "--", *paths, input=input
    )
    # git goes on after a file that it cannot read, and exits as if it had no match there.
    if done.code not in (0, 1) or "unable to read" in done.err:
        raise GitError(f"git could not search the files: {done.err}")
    return os.fsdecode(done.out)


class _Searcher:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._searches: Counter[Endings] = Counter()
        self._loaded: dict[Endings, dict[str, bytes]] = {}
        self.find = lru_cache(maxsize=256)(self._find)

    def _find(self, texts: tuple[bytes, ...], endings: Endings, whole_words: bool) -> list[str]:
        self._searches[endings] += 1
        if self._searches[endings] == _SEARCHES_BY_GIT + 1:
            self._load(endings)
        # git is quicker with many texts at once.
        if endings not in self._loaded or len(texts) > _SEARCHES_BY_GIT:
            return self._run_grep(texts, endings, whole_words)
        # The text comes first in a pattern, so that `re` skips to it.
        edges = rb"(?!\w)(?<!\w%s)" if whole_words else b"(?<=%s)"
        patterns = [re.compile(text + edges % text) for text in map(re.escape, texts)]
        return [
            path
            for path, content in self._loaded[endings].items()
            if any(pattern.search(content) for pattern in patterns)
        ]

    def _load(self, endings: Endings) -> None:
        repo, contents, size = self._tree.repo, {}, 0
        for path, entry in self._tree.files.items():
            if entry.is_file and any(fnmatchcase(path, f"*{ending}") for ending in endings):
                if (size := size + repo.size(entry.id)) > _MOST_BYTES_LOADED:
                    return
                content = repo.blob(entry.id)
                if b"\0" not in content[:_BINARY_WITHIN]:
                    contents[path] = content
        self._loaded[endings] = contents

    def _run_grep(self, texts: tuple[bytes, ...], endings: Endings, whole_words: bool) -> list[str]:
        flags = ["-l", "-F", "-f", "-", *(["-w"] if whole_words else [])]
        found = _grep(self._tree, flags, endings, input=b"\n".join(texts))
        return [row.partition(":")[2] for row in found.split("\0")[:-1]]


_searcher_of = per_tree(_Searcher, most=3)
