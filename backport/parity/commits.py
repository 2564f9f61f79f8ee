"""The commits that parity builds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Commits:
    """The four corners of a backport."""

    branch: str
    base: str
    head: str
    source_parent: str | None
    source: str | None
    """The newest source commit. None if the originals are not known."""
    changes: list[tuple[str, str]]
    """Each source commit, after the tree that it changed."""
