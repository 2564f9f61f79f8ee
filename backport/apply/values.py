"""What the apply stage takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from backport.git import Commit, Repo
from backport.git.merge import Unmerged
from backport.model import Conflict, ExtraChange, Hunk, Outcome


@dataclass(frozen=True)
class Pick:
    commit: Commit
    parent: str | None
    """The parent that its change is measured from. None for a root commit."""

    def parent_tree(self, repo: Repo) -> str:
        return repo.commit(self.parent).tree if self.parent else repo.empty_tree()


@dataclass
class Step:
    pick: Pick
    tree: str
    """The tree after this pick."""
    outcome: Outcome
    hunks: list[Hunk]


@dataclass
class Stop:
    """A pick that a person has to finish."""

    pick: Pick
    tree: str
    """Holds markers only for what the rules left."""
    unmerged: tuple[Unmerged, ...]
    hunks: list[Hunk]
    explain: Callable[[], Conflict] = field(repr=False, compare=False)

    @cached_property
    def conflict(self) -> Conflict:
        """Reads history and tries bolder rules, so a trial pick that never asks pays nothing."""
        return self.explain()


@dataclass
class Series:
    steps: list[Step]
    stop: Stop | None
    tree: str
    """The tree after the last finished step."""
    extra_changes: list[ExtraChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
