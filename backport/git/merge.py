"""git's own three-way merge of trees, run in the object store."""

import os
from dataclasses import dataclass

from backport.errors import GitError
from backport.git.objects import Entry
from backport.git.repo import Repo

# Fixed, so that scratch commits need no identity and repeat from run to run.
_SCRATCH_IDENTITY = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "backport"), ("EMAIL", "backport@invalid"), ("DATE", "@0 +0000"))
}


@dataclass(frozen=True)
class Unmerged:
    """A conflicted path, with its three index stages."""

    path: str
    base: Entry | None
    target: Entry | None
    source: Entry | None


@dataclass(frozen=True)
class Merge:
    tree: str
    """Conflicted files hold markers, with the base shown."""
    unmerged: tuple[Unmerged, ...]
    clean: bool
    """False also for the few conflicts, such as a split folder, that leave no path unmerged."""


def scratch_commit(repo: Repo, tree: str, *parents: str) -> str:
    """A commit that only serves a computation, and that no ref will hold."""
    links = [word for parent in parents for word in ("-p", parent)]
    return repo.text("commit-tree", "--no-gpg-sign", *links, tree, env=_SCRATCH_IDENTITY)


def merge_trees(repo: Repo, base: str, target: str, source: str) -> Merge:
    """Merge three trees as `git cherry-pick` does."""
    # `merge-tree --merge-base` needs git 2.40, so give both sides the base as their only parent.
    root = scratch_commit(repo, base)
    sides = [scratch_commit(repo, tree, root) for tree in (target, source)]
    done = repo.attempt(
        "-c",
        "merge.conflictStyle=diff3",
        "merge-tree",
        "--write-tree",
        "-z",
        "--no-messages",
        *sides,
    )
    tree, *rows = os.fsdecode(done.out).split("\0")
    # A bad revision exits 1 just like a conflict, but prints no tree.
    if done.code not in (0, 1) or not tree:
        raise GitError(f"git could not merge the trees: {done.err}")
    stages: dict[str, list[Entry | None]] = {}
    for row in filter(None, rows):
        about, _, path = row.partition("\t")
        mode, object_id, stage = about.split()
        stages.setdefault(path, [None] * 3)[int(stage) - 1] = Entry(mode, object_id)
    unmerged = tuple(Unmerged(path, *entries) for path, entries in stages.items())
    return Merge(tree, unmerged, clean=done.code == 0)
