"""One source hunk and its fate."""

from msgspec import Struct

from backport.diff.edits import as_diff
from backport.git.diff import DiffHunk, FileDiff
from backport.model import CommitId, Fate, Hunk


class LedgerRow(Struct):
    source: CommitId
    change: FileDiff
    hunk: DiffHunk | None
    """None for a change of the file itself: its name, its mode, or content that is not lines."""
    fate: Fate = "landed"
    reason: str | None = None
    rule: str | None = None
    review: bool = False
    result: str = ""

    @property
    def old(self) -> range:
        """Its lines in the parent, from 0."""
        hunk = self.hunk
        return (
            range(hunk.old_start - 1, hunk.old_start - 1 + len(hunk.removed)) if hunk else range(0)
        )

    @property
    def new(self) -> range:
        hunk = self.hunk
        return range(hunk.new_start - 1, hunk.new_start - 1 + len(hunk.added)) if hunk else range(0)

    def settle(self, fate: Fate, reason: str | None = None, *, review: bool = False) -> None:
        self.fate, self.reason, self.review = fate, reason, review

    def to_hunk(self) -> Hunk:
        hunk, landed = self.hunk, self.fate == "landed"
        return Hunk(
            self.source,
            self.change.path,
            self.fate,
            self.rule,
            self.reason,
            hunk.new_start if hunk else None,
            self.review,
            original="" if landed else as_diff(hunk.removed, hunk.added) if hunk else self._summary,
            result="" if landed else self.result,
        )

    @property
    def _summary(self) -> str:
        change = self.change
        if not (change.old and change.new):
            return f"{'new' if change.new else 'deleted'} file"
        parts = []
        if change.old_path != change.path:
            parts.append(f"renamed from {change.old_path}")
        if change.old.mode != change.new.mode:
            parts.append(f"mode {change.old.mode} becomes {change.new.mode}")
        if change.old.id != change.new.id and not change.hunks:
            parts.append(f"content {change.old.id[:9]} becomes {change.new.id[:9]}")
        return "\n".join(parts)


def rows_of(source: CommitId, change: FileDiff) -> list[LedgerRow]:
    """A row for each hunk, and one for whatever else happens to the file."""
    old, new = change.old, change.new
    reshaped = old and new and (old.mode != new.mode or change.old_path != change.path)
    itself = [LedgerRow(source, change, None)] if reshaped or not change.hunks else []
    return itself + [LedgerRow(source, change, hunk) for hunk in change.hunks]
