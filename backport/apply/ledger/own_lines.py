"""Finds where a resolution cost the release branch a change of its own."""

from collections import Counter
from collections.abc import Sequence

from backport.apply.ledger.delta import Delta
from backport.apply.lineage import FileHistory
from backport.diff.edits import Edit
from backport.diff.lines import with_words
from backport.git.diff import DiffHunk

_LONGEST_QUOTE = 80


def undone_by(
    delta: Delta, edits: Sequence[Edit], picked: Sequence[DiffHunk], history: FileHistory
) -> str | None:
    """Say which change of the target's these edits undo, unless the `picked` hunks do too."""
    old = [line for edit in edits for line in delta.before[edit.start : edit.end]]
    new = [line for edit in edits for line in delta.after[edit.new_start : edit.new_end]]
    before, after = Counter(with_words(old)), Counter(with_words(new))
    removed = before - after - Counter(with_words(x for hunk in picked for x in hunk.removed))
    added = after - before - Counter(with_words(x for hunk in picked for x in hunk.added))
    for edit in edits if removed else ():
        for line in with_words(history.added(edit.start, edit.end)):
            if line in removed:
                return f"It removes a line that the release branch added: {_quote(line)}"
    for line in new:
        if line.strip() in added and history.deleted_any([line]):
            return f"It restores a line that the release branch deleted: {_quote(line.strip())}"
    return None


def _quote(line: bytes) -> str:
    text = line.decode(errors="replace")
    return f'"{text[:_LONGEST_QUOTE]}{"..." if len(text) > _LONGEST_QUOTE else ""}".'
