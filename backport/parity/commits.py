"""The commits that parity builds."""

from collections.abc import Sequence
from dataclasses import dataclass

from backport.git import Repo
from backport.git.merge import merge_trees, scratch_commit
from backport.model import CommitId, Difference


@dataclass(frozen=True)
class Commits:
    """The target and the source, each before and after the change."""

    branch: str
    base: CommitId
    head: CommitId
    source_parent: CommitId | None
    source: CommitId | None
    """The newest source commit. None if the originals are not known."""
    changes: list[tuple[str, str]]
    """Each source commit, after the tree that it changed."""
    differences: Sequence[Difference] = ()


def source_without_changes(repo: Repo, commits: Commits) -> CommitId | None:
    """Return the newest source commit with only the picked changes undone, or None on a conflict.

    It keeps the unpicked commits between them, whose effects are then not taken for the pick's.
    """
    if not (commits.source and commits.source_parent):
        return None
    tree = repo.tree(commits.source).id
    pending = list(commits.changes)
    while pending:
        # The newest first, also where the commits were named out of order.
        newest = pending[-1]
        for change in pending:
            if repo.is_ancestor(newest[1], change[1]):
                newest = change
        pending.remove(newest)
        before, after = (repo.tree(each).id for each in newest)
        merge = merge_trees(repo, after, tree, before)
        if not merge.clean:
            return None
        tree = merge.tree
    if tree == repo.tree(commits.source_parent).id:
        return commits.source_parent
    return CommitId(scratch_commit(repo, tree, commits.source))
