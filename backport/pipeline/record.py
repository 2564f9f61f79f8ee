"""The record of how a backport was made, which is stored in a header of its last commit.

It is pushed with the branch, so any clone can tell our commits from a person's.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from backport.apply.rework import Reworks
from backport.git import Commit
from backport.model import CommitId, Resolve


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    base: CommitId
    picks: Sequence[tuple[CommitId, int | None]]
    """Each source commit, with its mainline if it is a merge."""
    resolve: Resolve
    by_hand: bool
    """A person or a resolver resolved a conflict, so picking again would lose work."""
    reworks: dict[CommitId, Reworks] = {}
    """Who changed which files of a pick, unless only a person did."""
    unresolved: list[str] = []
    """In a draft that was pushed with its conflict: the files that conflict."""
    checksum: str = ""

    def header_for(self, commit: Commit) -> bytes:
        fields = msgspec.to_builtins(replace(self, checksum=self._checksum_with(commit)))
        # The standard library's JSON keeps paths that are not UTF-8.
        return json.dumps(fields, separators=(",", ":")).encode()

    def describes(self, commit: Commit) -> bool:
        """Whether the commit is as we made it. `git commit --amend` keeps the header."""
        return self.checksum == self._checksum_with(commit)

    def _checksum_with(self, commit: Commit) -> str:
        own = (self.base, self.picks, self.resolve, self.by_hand)
        content = (own, commit.tree, commit.parents, commit.author, commit.message)
        # The first records had none of the later fields, and their checksums must still match.
        later = (self.reworks, self.unresolved)
        more = json.dumps(msgspec.to_builtins(later)).encode() if any(later) else b""
        return hashlib.sha256(msgspec.json.encode(content) + more).hexdigest()[:20]


def record_of(commit: Commit) -> Record | None:
    try:
        return msgspec.convert(json.loads(commit.record), Record)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
