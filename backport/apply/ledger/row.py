"""One source hunk and its fate."""

from msgspec import Struct

from backport.diff.edits import as_diff
from backport.diff.lines import span
from backport.git.diff import DiffHunk, FileDiff
from backport.model import CommitId, Fate, Hunk
from backport.phrases import short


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
        return span(self.hunk.old_start - 1, self.hunk.removed) if self.hunk else range(0)

    @property
    def new(self) -> range:
        return span(self.hunk.new_start - 1, self.hunk.added) if self.hunk else range(0)

    def mark(self, fate: Fate, reason: str | None = None, *, review: bool = False) -> None:
        self.fate, self.reason, self.review = fate, reason, review

    def to_hunk(self) -> Hunk:
        line = self.hunk.new_start if self.hunk else None
        diffs = ("", "") if self.fate == "landed" else (self._original, self.result)
        path = self.change.path
        return Hunk(self.source, path, self.fate, self.rule, self.reason, line, self.review, *diffs)

    @property
    def _original(self) -> str:
        """The source's change, as a diff or in words."""
        if self.hunk:
            return as_diff(self.hunk.removed, self.hunk.added)
        change = self.change
        if not (change.old and change.new):
            return f"{'new' if change.new else 'deleted'} file"
        parts = []
        if change.old_path != change.path:
            parts.append(f"renamed from {change.old_path}")
        if change.old.mode != change.new.mode:
            parts.append(f"mode {change.old.mode} becomes {change.new.mode}")
        if change.old.id != change.new.id and not change.hunks:
            parts.append(f"content {short(change.old.id)} becomes {short(change.new.id)}")
        return "\n".join(parts)


def rows_of(source: CommitId, change: FileDiff) -> list[LedgerRow]:
    """A row for each hunk, and one for whatever else happens to the file."""
    old, new = change.old, change.new
    file_changes = old and new and (old.mode != new.mode or change.old_path != change.path)
    itself = [LedgerRow(source, change, None)] if file_changes or not change.hunks else []
    return itself + [LedgerRow(source, change, hunk) for hunk in change.hunks]
