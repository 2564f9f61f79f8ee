"""Finds the file that an `#include` means, without knowing the build's include path."""

from __future__ import annotations

import posixpath

from backport.git import Tree
from backport.source.cpp import Include
from backport.source.files import per_tree


class Headers:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def resolve(self, includer: str, include: Include) -> list[str]:
        """The file beside the includer, else those that end in the name and lie nearest to it."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), include.name))
        if include.quoted and beside in self.tree:
            return [beside]
        ending = "/" + posixpath.normpath(include.name).replace("../", "").lstrip("/")
        matches = [
            path
            for path in self.tree.named(posixpath.basename(ending))
            if f"/{path}".endswith(ending) and path != includer
        ]
        shared = {path: len(posixpath.commonpath([path, includer])) for path in matches}
        return [path for path in matches if shared[path] == max(shared.values())]


headers_of = per_tree(Headers)
