"""The commits that parity builds."""

from dataclasses import dataclass

from backport.model import CommitId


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
