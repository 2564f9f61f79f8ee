"""Removes what an earlier build left and the next one might wrongly trust."""

import os
from pathlib import Path, PurePosixPath

from backport.build.sources import is_library, is_native, is_unit
from backport.git import Tree
from backport.git.diff import FileDiff
from backport.git.worktree import Worktree

_NINJA_FILES = {".ninja_log", "build.ninja"}


def products(worktree: Worktree) -> list[str]:
    """Every file that git does not track, ignored or not."""
    return worktree.paths("ls-files", "-z", "--others")


def remove_leftovers(worktree: Worktree, tree: Tree, changes: list[FileDiff] | None) -> None:
    """Keep only what its build tool is sure to remake when needed.

    ninja follows headers and command lines. make and setuptools are only sure to notice an
    edited source file, and setuptools does not even call ninja while the library looks new.
    `changes` is None when the last build is unknown, or ran in another environment.
    """
    paths = products(worktree)
    ninja_folders = tuple(
        f"{os.path.dirname(path)}/" for path in paths if os.path.basename(path) in _NINJA_FILES
    )
    if changes is not None and _shadows_a_header(tree, changes):
        ninja_folders = ()
    keeps_objects = changes is not None and _only_edits_units(tree, changes)
    for path in paths:
        trusted = path.startswith(ninja_folders) or (keeps_objects and path.endswith((".o", ".d")))
        if not path.endswith("/") and (is_library(path) or not trusted):
            _remove(worktree.path, path)


def _remove(root: Path, path: str) -> None:
    (root / path).unlink()
    # An empty folder would still import, as a namespace package.
    for folder in PurePosixPath(path).parents[:-1]:
        if any((root / folder).iterdir()):
            break
        (root / folder).rmdir()


def _shadows_a_header(tree: Tree, changes: list[FileDiff]) -> bool:
    """ninja knows only the headers that were found, not the places that were tried first."""
    added = [c.path for c in changes if not c.old and is_native(c.path) and not is_unit(c.path)]
    names = [os.path.basename(path) for path in tree.files] if added else []
    return any(names.count(os.path.basename(path)) > 1 for path in added)


def _only_edits_units(tree: Tree, changes: list[FileDiff]) -> bool:
    if not all(change.old and change.new and is_unit(change.path) for change in changes):
        return False
    names = [word for c in changes for word in ("-e", f'{os.path.basename(c.path)}"')]
    found = tree.repo.attempt(
        "grep", "-q", "-F", "-e", "include", "--and", "(", *names, ")", tree.id
    )
    return not changes or found.code == 1
