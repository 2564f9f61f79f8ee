"""What the apply stage takes and gives."""

from collections.abc import Callable
from functools import cached_property

from msgspec import Struct

from backport.git import Commit, Repo
from backport.git.merge import Unmerged
from backport.model import Conflict, ExtraChange, Hunk, Outcome


class Pick(Struct, frozen=True):
    commit: Commit
    parent: str | None
    """The parent that its change is measured from. None for a root commit."""

    def parent_tree(self, repo: Repo) -> str:
        return repo.commit(self.parent).tree if self.parent else repo.empty_tree()


class Step(Struct):
    pick: Pick
    tree: str
    """The tree after this pick."""
    outcome: Outcome
    hunks: list[Hunk]


class Stop(Struct, dict=True):
    """A pick that a person has to finish."""

    pick: Pick
    tree: str
    """Holds markers only for what the rules left."""
    unmerged: tuple[Unmerged, ...]
    hunks: list[Hunk]
    explain: Callable[[], Conflict]

    @cached_property
    def conflict(self) -> Conflict:
        """Reads history and tries bolder rules, so a trial pick that never asks pays nothing."""
        return self.explain()


class Series(Struct):
    steps: list[Step]
    stop: Stop | None
    tree: str
    """The tree after the last finished step."""
    extra_changes: list[ExtraChange] = []
    notes: list[str] = []
