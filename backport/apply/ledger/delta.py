"""What a backport did to one file, and which of those lines belong to (are claimed by) a hunk."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from backport.diff.edits import Edit, as_diff, edits, matches
from backport.diff.encoding import normalised
from backport.diff.lines import Lines, span, split_lines, trimmed, without_layout
from backport.git.diff import DiffHunk
from backport.model import ExtraChange


class Delta:
    def __init__(self, path: str, before: bytes, after: bytes) -> None:
        self.path = path
        self.before = trimmed(split_lines(normalised(before)))
        self.after = trimmed(split_lines(normalised(after)))
        self.edits = edits(self.before, self.after)
        self.gone = {i for edit in self.edits for i in range(edit.start, edit.end)}
        """The lines of `before` that it removed, and that no hunk has claimed."""
        self.gained = {i for edit in self.edits for i in range(edit.new_start, edit.new_end)}
        self._removed_at: dict[bytes, list[int]] = defaultdict(list)
        self._added_at: dict[bytes, list[int]] = defaultdict(list)
        for index in sorted(self.gone):
            self._removed_at[self.before[index]].append(index)
        for index in sorted(self.gained):
            self._added_at[self.after[index]].append(index)

    def claim_removal(self, line: bytes, among: range) -> bool:
        return _claim(self._removed_at.get(line, []), self.gone, among)

    def claim_addition(self, line: bytes, among: range) -> bool:
        return _claim(self._added_at.get(line, []), self.gained, among)

    def unclaimed_additions(self, line: bytes) -> list[int]:
        return [index for index in self._added_at.get(line, []) if index in self.gained]

    def unclaimed(self, edit: Edit) -> tuple[Lines, Lines]:
        return (
            tuple(self.before[i] for i in range(edit.start, edit.end) if i in self.gone),
            tuple(self.after[i] for i in range(edit.new_start, edit.new_end) if i in self.gained),
        )

    def claim(self, edit: Edit) -> None:
        self.gone.difference_update(range(edit.start, edit.end))
        self.gained.difference_update(range(edit.new_start, edit.new_end))

    def show(self, shown: Iterable[Edit]) -> str:
        return "\n".join(
            as_diff(self.before[e.start : e.end], self.after[e.new_start : e.new_end])
            for e in shown
        )

    def extra_changes(self) -> Iterator[ExtraChange]:
        for edit in self.edits:
            removed, added = self.unclaimed(edit)
            if any(removed) or any(added):
                lines = (i for i in range(edit.new_start, edit.new_end) if i in self.gained)
                first = next(lines, edit.new_start)
                yield ExtraChange(self.path, first + 1, as_diff(removed, added))

    def windows(self, base: Lines, source: Lines, hunks: Sequence[DiffHunk]) -> list[Window]:
        """For each hunk, the lines around it, up to lines that all four versions share."""
        removed = {i for hunk in hunks for i in span(hunk.old_start - 1, hunk.removed)}
        added = {i for hunk in hunks for i in span(hunk.new_start - 1, hunk.added)}
        context = zip(
            (i for i in range(len(base)) if i not in removed),
            (i for i in range(len(source)) if i not in added),
            strict=True,
        )
        counts = Counter(source), Counter(self.after)
        unique = [
            (old, new)
            for old, new in context
            if source[new] and counts[0][source[new]] == 1 == counts[1][source[new]]
        ]
        anchors = [(-1, -1, -1, -1)]
        for index, place in matches([source[new] for _, new in unique], self.after).items():
            if place in self._in_before:
                anchors.append((*unique[index], self._in_before[place], place))
        anchors.append((len(base), len(source), len(self.before), len(self.after)))
        positions = [anchor[1] for anchor in anchors]
        found: dict[int, Window] = {}
        numbers = [bisect_left(positions, hunk.new_start - 1) for hunk in hunks]
        for number in set(numbers):
            old, new, before, after = (
                range(low + 1, high)
                for low, high in zip(*anchors[number - 1 : number + 1], strict=True)
            )
            sides = base[old.start : old.stop], source[new.start : new.stop]
            found[number] = Window(self, *sides, before, after)
        return [found[number] for number in numbers]

    @cached_property
    def stripped_before(self) -> frozenset[bytes]:
        return frozenset(line.strip() for line in self.before)

    @cached_property
    def _in_before(self) -> dict[int, int]:
        return {after: before for before, after in matches(self.before, self.after).items()}


def _claim(places: list[int], unclaimed: set[int], among: range) -> bool:
    for position in range(bisect_left(places, among.start), bisect_left(places, among.stop)):
        if (index := places[position]) in unclaimed:
            del places[position]
            unclaimed.remove(index)
            return True
    return False


class Window:
    """One part of a file in the pick's parent, the pick, the target and the backport."""

    def __init__(self, delta: Delta, base: Lines, source: Lines, before: range, after: range):
        self.delta, self.base, self.source = delta, base, source
        self.before_lines, self.after_lines = before, after
        self.before = delta.before[before.start : before.stop]
        self.after = delta.after[after.start : after.stop]
        self.is_as_picked = self.after == source
        first = bisect_left(delta.edits, after.start, key=lambda edit: edit.new_start)
        last = bisect_right(delta.edits, after.stop, key=lambda edit: edit.new_start)
        self.edits = delta.edits[first:last]
        """What the backport did here."""

    @cached_property
    def flattened(self) -> tuple[bytes, ...]:
        """The parent, the pick, the target and the backport, without layout."""
        return tuple(map(without_layout, (self.base, self.source, self.before, self.after)))

    @cached_property
    def before_set(self) -> frozenset[bytes]:
        return frozenset(self.before)

    @cached_property
    def surplus(self) -> Counter[bytes]:
        """How many more of each line the backport has here than the pick. May be negative."""
        counts = Counter(self.after)
        counts.subtract(self.source)
        return counts

    @cached_property
    def only_moved(self) -> frozenset[bytes]:
        """The lines whose number the pick does not change, so that counting cannot find them."""
        old, new = Counter(self.base), Counter(self.source)
        return frozenset(line for line, count in old.items() if new[line] == count)
