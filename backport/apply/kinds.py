"""Conflicts between a file and a folder or symlink, where git moves one of them aside."""

import re

from msgspec.structs import replace

from backport.git import Entry, Repo, Tree
from backport.git.merge import Merge

_ASIDE_BY_GIT = re.compile(r"(.+)~([0-9a-f]{40,})", re.DOTALL)
_ASIDE = re.compile(r"(.+)~(target|picked)_*", re.DOTALL)


def with_readable_names(repo: Repo, merge: Merge, target: Tree, source: Tree) -> Merge:
    """Rename `d~<id of a scratch commit>` to `d~target` or `d~picked`."""
    merged = Tree(repo, merge.tree)
    edits: dict[str, Entry | None] = {}
    unmerged = []
    for stages in merge.unmerged:
        aside = _ASIDE_BY_GIT.fullmatch(stages.path)
        if aside and stages.path not in target and stages.path not in source:
            path = f"{aside[1]}~{'target' if aside[2] == merge.label else 'picked'}"
            while path in merged:
                path += "_"
            edits |= {stages.path: None, path: merged.entry(stages.path)}
            stages = replace(stages, path=path)
        unmerged.append(stages)
    if not edits:
        return merge
    return replace(merge, tree=repo.edit_tree(merge.tree, edits), unmerged=tuple(unmerged))


def real_path(path: str, target: Tree, source: Tree) -> str:
    """Return the path that a conflicted file was moved aside from, or else its own."""
    aside = _ASIDE.fullmatch(path)
    return aside[1] if aside and path not in target and path not in source else path


def describe_clash(aside: str, target: Tree, source: Tree, branch: str) -> str:
    """Say what each side has at the real path of `aside`, as in "a folder on 2.x and ..."."""
    path = real_path(aside, target, source)
    ours, theirs = _kind(target.entry(path)), _kind(source.entry(path))
    return f"a {ours} on {branch} and a {theirs} in the pick"


def _kind(entry: Entry | None) -> str:
    if (
        not entry or entry.is_file
    ):  # A file that a rename brought here has another path on its side.
        return "file"
    return {"tree": "folder", "commit": "submodule"}.get(entry.kind, "symlink")
