"""The record of how a backport was made, which is stored in a header of its last commit.

It is pushed with the branch, so any clone can tell our commits from a person's.
"""

import hashlib
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from backport.git import Commit
from backport.model import CommitId, Resolve


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    base: CommitId
    picks: Sequence[tuple[CommitId, int | None]]
    """Each source commit, with its mainline if it is a merge."""
    resolve: Resolve
    by_hand: bool
    """A person resolved a conflict, so picking again would lose work."""
    checksum: str = ""

    def header_for(self, commit: Commit) -> bytes:
        return msgspec.json.encode(replace(self, checksum=self._checksum_with(commit)))

    def describes(self, commit: Commit) -> bool:
        """Whether the commit is as we made it. `git commit --amend` keeps the header."""
        return self.checksum == self._checksum_with(commit)

    def _checksum_with(self, commit: Commit) -> str:
        own = (self.base, self.picks, self.resolve, self.by_hand)
        content = (own, commit.tree, commit.parents, commit.author, commit.message)
        return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:20]


def record_of(commit: Commit) -> Record | None:
    try:
        return msgspec.json.decode(commit.record, type=Record)
    except (ValueError, msgspec.DecodeError):
        return None
