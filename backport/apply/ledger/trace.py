"""Looks for one hunk's lines in a backport: as they are, reformatted, moved or reworded."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from backport.apply.ledger.delta import Delta, Window
from backport.apply.ledger.row import LedgerRow
from backport.diff.edits import Edit
from backport.diff.lines import Lines, likeness, tokens, trimmed, without_layout, words

PRESENT = "The target already has it."
_INDENTATION_MATTERS = (".py", ".pyi", ".yaml", ".yml")
_SAME_LINE = 0.6
_MOST_EDITS_SHOWN = 20
_MOST_EDITS_SEARCHED = 200
_FEW_WORDS = 4
_MOST_COMPARED = 100_000


class Trace:
    """All hunks first claim their exact lines. Only then does each look among what is left."""

    def __init__(self, row: LedgerRow, window: Window) -> None:
        assert row.hunk
        self.row = row
        self.window = window
        self.delta = window.delta
        self.removed, self.added = trimmed(row.hunk.removed), trimmed(row.hunk.added)
        self.missing: list[bytes] = []
        """Lines that it adds and the backport lacks."""
        self.remaining: list[bytes] = []
        """Lines that it removes and the backport keeps."""
        self.edits: list[Edit] = []
        """The backport's edits that stand for it."""
        self._claimed = False
        self._rewritten_by: str | None = None

    def claim_exact(self, added_later: dict[bytes, str], removed_later: dict[bytes, str]) -> None:
        """The two maps name the later source commit that undoes a line."""
        window = self.window
        additions = Counter(self.added) - Counter(self.removed)
        removals = Counter(self.removed) - Counter(self.added)
        # Blank lines and brackets come and go with formatting, unless they are the whole hunk.
        counts = (
            words if words([*additions, *removals]) else any if any(additions + removals) else len
        )
        for line in additions.elements():
            if self.delta.claim_addition(line, window.after_lines):
                self._claimed |= bool(counts([line]))
            elif line in removed_later:
                self._rewritten_by = removed_later[line]
            elif counts([line]) and (window.surplus[line] < 0 or self._is_unmoved(line)):
                self.missing.append(line)
        for line in removals.elements():
            if self.delta.claim_removal(line, window.before_lines):
                self._claimed |= bool(counts([line]))
            elif line in added_later:
                self._rewritten_by = added_later[line]
            elif counts([line]) and (window.surplus[line] > 0 or self._is_unmoved(line)):
                self.remaining.append(line)
            elif not additions and (variant := self._variant_of(line)):
                self.remaining.append(variant)
        if window.is_as_picked:
            self.missing, self.remaining = [], []
            self._claimed |= window.before == window.base != window.source
            self._claim_edits(window.edits)

    def _is_unmoved(self, line: bytes) -> bool:
        return line in self.window.only_moved and not self.window.edits

    @property
    def _is_too_large(self) -> bool:
        """To compare line with line. What cannot be shown to be there then counts as lost."""
        return len(self.window.after) * len(self.removed) > _MOST_COMPARED

    def _variant_of(self, line: bytes) -> bytes | None:
        """The backport's own version of a line, if the line itself is not there."""
        if self._is_too_large or len(words([line])) < 2:
            return None
        own = [other for other, count in self.window.surplus.items() if count > 0]
        best = max(own, key=lambda other: likeness(line, other), default=None)
        return best if best and likeness(line, best) >= _SAME_LINE else None

    def conclude(self, deltas: Sequence[Delta], added_earlier: set[bytes], base: Lines) -> None:
        row = self.row
        if self.missing or self.remaining:
            if not (self._reformatted() or self._elsewhere(deltas) or self._reworded()):
                self._absent(base)
        elif self._rewritten_by:
            row.settle("adapted", f"{self._rewritten_by[:9]}, also picked, rewrote it.")
        elif self._claimed or self._is_new(added_earlier):
            row.settle("landed")
        elif self.removed != self.added and sorted(self.removed) == sorted(self.added):
            self._reordered()
        else:
            row.settle("present", PRESENT)
        self.edits = self.edits or self._own_edits()
        row.result = self.delta.show(self.edits[:_MOST_EDITS_SHOWN])

    def _own_edits(self) -> list[Edit]:
        """The backport's edits here, but those that belong to other hunks alone."""
        delta, lines = self.delta, {*self.removed, *self.added} if self._claimed else set()
        return [
            edit
            for edit in self.window.edits[:_MOST_EDITS_SHOWN]
            if any(map(any, delta.unclaimed(edit)))
            or not lines.isdisjoint(delta.before[edit.start : edit.end])
            or not lines.isdisjoint(delta.after[edit.new_start : edit.new_end])
        ]

    def _is_new(self, added_earlier: set[bytes]) -> bool:
        """The backport has it only thanks to the series, whichever hunk claimed its lines."""
        if self.window.before == self.window.after:
            return False
        if any(self.added):
            return not self.window.had.issuperset(self.added)
        return added_earlier.issuperset(self.removed)

    def _reordered(self) -> None:
        if not _holds(self.window.after, self.added):
            self.row.settle("lost", "It reorders lines, and the backport does not.")
        elif _holds(self.window.before, self.added):
            self.row.settle("present", PRESENT)

    def _reformatted(self) -> bool:
        old, new = without_layout(self.removed), without_layout(self.added)
        if old == new:
            reindented = [line.strip() for line in self.removed if line] == [
                line.strip() for line in self.added if line
            ]
            if reindented and old and self.row.change.path.endswith(_INDENTATION_MATTERS):
                return False
            self.row.settle("dropped", "It changes only the layout, and the backport has its own.")
            return True
        window = self.window
        base, source, before, after = window.flattened
        arrived = new and after.count(new) > base.count(new) - old.count(new)
        if not arrived or (old and after.count(old) > source.count(old)):
            return False
        if before.count(new) >= after.count(new):
            self.row.settle("present", PRESENT)
        elif any(map(self._is_extended, self.missing)):
            return False
        else:
            self.row.settle("adapted", "It is there, formatted or indented differently.")
            self.row.review = self._indented_otherwise()
            self._claim_edits([edit for edit in window.edits if self._explains(edit)])
        return True

    def _is_extended(self, line: bytes) -> bool:
        """`return y.double()` holds the text of `return y`, but is no other layout of it."""
        text, source = without_layout([line]), self.window.flattened[1]
        own = (without_layout([other]) for other, count in self.window.surplus.items() if count > 0)
        return bool(text) and any(text in other and other not in source for other in own)

    def _indented_otherwise(self) -> bool:
        """In Python and YAML, lines that only moved sideways may mean something else."""
        stripped = {line.strip() for line in self.window.after}
        sideways = all(line.strip() in stripped for line in self.missing)
        return sideways and self.row.change.path.endswith(_INDENTATION_MATTERS)

    def _explains(self, edit: Edit) -> bool:
        removed, added = self.delta.unclaimed(edit)
        base, source, _, _ = self.window.flattened
        return without_layout(added) in source and without_layout(removed) in base

    def _elsewhere(self, deltas: Sequence[Delta]) -> bool:
        return not self.remaining and find_elsewhere(self.row, self.missing, [self.delta, *deltas])

    def _reworded(self) -> bool:
        """Whether the backport makes a change here in much the same words."""
        old, new = (
            Counter(_words_and_operators(self.removed)),
            Counter(_words_and_operators(self.added)),
        )
        wanted = _signed(new - old, old - new)
        related, made = [], set[tuple[bool, bytes]]()
        # Once some of its lines are found, the rest may have been reworded anywhere in the file.
        for edit in self.delta.edits if self._claimed else self.window.edits:
            if wanted & (changed := self._change_in(edit)):
                related.append(edit)
                made |= changed
        reason = "The backport makes this change in its own words."
        if not related or 2 * len(wanted & made) < min(len(wanted), len(made)):
            # Further off, only an edit of just the same words will do.
            others = self.delta.edits[:_MOST_EDITS_SEARCHED] if len(wanted) >= _FEW_WORDS else []
            related = [edit for edit in others if self._change_in(edit) == wanted][:1]
            reason = "The backport makes this change at another place in the file."
        if related:
            self.row.settle("adapted", reason, review=True)
            self._claim_edits(related)
        return bool(related)

    def _change_in(self, edit: Edit) -> set[tuple[bool, bytes]]:
        removed, added = (
            Counter(_words_and_operators(lines)) for lines in self.delta.unclaimed(edit)
        )
        return _signed(added - removed, removed - added)

    def _claim_edits(self, claimed: list[Edit]) -> None:
        self.edits = claimed
        for edit in claimed:
            self.delta.claim(edit)

    def _absent(self, base: Lines) -> None:
        row = self.row
        before = self.delta.stripped_before
        subjects = [line for line in self.removed if words([line])]
        variants = [variant for line in subjects if (variant := self._variant_of(line))]
        if not subjects:
            above = (base[i] for i in reversed(range(row.old.start)) if words([base[i]]))
            below = (base[i] for i in range(row.old.stop, len(base)) if words([base[i]]))
            subjects = [line for line in (next(above, b""), next(below, b"")) if line]
        if self._claimed and not self.remaining and all(map(self._variant_of, self.missing)):
            reason = "Some of its lines are there in the target's own version."
            row.settle("adapted", reason, review=True)
        elif self._claimed:
            lacking = len(self.missing) + len(self.remaining)
            total = len(self.added) + len(self.removed)
            row.settle("lost", f"The backport lacks {lacking} of its {total} changed lines.")
        elif variants and self._made_in(variants):
            row.settle("present", "The target's version of these lines already has this edit.")
        elif (
            subjects
            and not (variants or self._is_too_large)
            and not any(line.strip() in before for line in subjects)
        ):
            where = "changes" if any(self.removed) else "goes among"
            row.settle("dropped", f"It {where} lines that the target does not have.", review=True)
        else:
            row.settle("lost", "The target has this code, and the backport does not change it.")

    def _made_in(self, variants: list[bytes]) -> bool:
        old, new, ours = (Counter(tokens(lines)) for lines in (self.removed, self.added, variants))
        return old != new and all(ours[piece] == new[piece] for piece in (old - new) + (new - old))


def find_elsewhere(row: LedgerRow, missing: Sequence[bytes], deltas: Iterable[Delta]) -> bool:
    """Settle a hunk whose lines the backport adds in another place or file."""
    wanted = [line for line in missing if words([line])]
    for delta in deltas if wanted else ():
        if all(places := [delta.unclaimed_additions(line) for line in wanted]):
            for line in missing:
                delta.claim_addition(line, range(len(delta.after)))
            reason = f"Its lines are in another place: {delta.path}, line {places[0][0] + 1}."
            row.settle("adapted", reason, review=True)
            return True
    return False


def _holds(lines: Lines, run: Lines) -> bool:
    return b"\n".join((b"", *run, b"")) in b"\n".join((b"", *lines, b""))


def _words_and_operators(lines: Sequence[bytes]) -> list[bytes]:
    """Words and operators. Brackets and commas are too common to show that edits are related."""
    return re.findall(rb"[\w\x80-\xff]+|[<>=!+*/&|%^~-]+", b"\n".join(lines))


def _signed(added: Iterable[bytes], removed: Iterable[bytes]) -> set[tuple[bool, bytes]]:
    return {(True, token) for token in added} | {(False, token) for token in removed}
