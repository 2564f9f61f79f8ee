"""The inputs and results of the apply stage."""

from collections.abc import Callable
from functools import cached_property

from msgspec import Struct

from backport.git import Commit, Repo
from backport.git.merge import Unmerged
from backport.model import CommitId, Conflict, ExtraChange, Hunk, Outcome, TreeId


class Pick(Struct, frozen=True):
    commit: Commit
    parent: CommitId | None
    """The parent that its change is measured from. None for a root commit."""

    @property
    def mainline(self) -> int | None:
        """For a merge, the number of that parent."""
        parents = self.commit.parents
        return parents.index(self.parent) + 1 if self.parent and len(parents) > 1 else None

    def parent_tree(self, repo: Repo) -> TreeId:
        return repo.commit(self.parent).tree if self.parent else repo.empty_tree()


class Step(Struct, frozen=True):
    pick: Pick
    tree: TreeId
    """The tree after this pick."""
    outcome: Outcome
    hunks: list[Hunk]


class Stop(Struct, dict=True):
    """A pick that a person has to finish."""

    pick: Pick
    tree: TreeId
    """Holds markers only for what the rules left."""
    unmerged: tuple[Unmerged, ...]
    hunks: list[Hunk]
    explain: Callable[[], Conflict]

    @cached_property
    def conflict(self) -> Conflict:
        """Why the pick conflicts. Found on first use, because it reads history and tries rules."""
        return self.explain()


class Series(Struct):
    steps: list[Step]
    stop: Stop | None
    tree: TreeId
    """The tree after the last finished step."""
    extra_changes: list[ExtraChange] = []
    notes: list[str] = []
