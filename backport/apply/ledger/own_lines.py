"""Finds where a resolution undoes one of the release branch's own changes."""

from collections import Counter
from collections.abc import Sequence

from backport.apply.ledger.delta import Delta
from backport.apply.lineage import FileHistory
from backport.diff.edits import Edit
from backport.diff.lines import quoted, with_words
from backport.git.diff import DiffHunk


def undone_by(
    delta: Delta, edits: Sequence[Edit], picked: Sequence[DiffHunk], history: FileHistory
) -> str | None:
    """Say which change of the target's these edits undo, unless the `picked` hunks do too."""
    old = [line for edit in edits for line in delta.before[edit.start : edit.end]]
    new = [line for edit in edits for line in delta.after[edit.new_start : edit.new_end]]
    before, after = Counter(with_words(old)), Counter(with_words(new))
    removed = before - after - Counter(with_words(x for hunk in picked for x in hunk.removed))
    added = after - before - Counter(with_words(x for hunk in picked for x in hunk.added))
    if removed:
        for edit in edits:
            for line in with_words(history.added(range(edit.start, edit.end))):
                if line in removed:
                    return f"It removes a line that the release branch added: {quoted(line)}."
    for line in new:
        if line.strip() in added and history.deleted_any([line]):
            return f"It restores a line that the release branch deleted: {quoted(line)}."
    return None
