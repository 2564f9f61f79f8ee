"""What a backport did to one file, and which of it source hunks have claimed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from backport.diff.edits import Edit, as_diff, edits, matches
from backport.diff.encoding import plain
from backport.diff.lines import Lines, split_lines, trimmed, without_layout
from backport.git.diff import DiffHunk
from backport.model import ExtraChange


class Delta:
    def __init__(self, path: str, before: bytes, after: bytes) -> None:
        self.path = path
        self.before = trimmed(split_lines(plain(before)))
        self.after = trimmed(split_lines(plain(after)))
        self.edits = edits(self.before, self.after)
        self.gone = {i for edit in self.edits for i in range(edit.start, edit.end)}
        """The lines of `before` that it removed, and that no hunk has claimed."""
        self.gained = {i for edit in self.edits for i in range(edit.new_start, edit.new_end)}
        self._places: list[dict[bytes, list[int]]] = [defaultdict(list), defaultdict(list)]
        for places, lines, changed in zip(
            self._places, (self.before, self.after), (self.gone, self.gained), strict=True
        ):
            for index in sorted(changed):
                places[lines[index]].append(index)

    def claim_removal(self, line: bytes, among: range) -> bool:
        return _claim(self._places[0].get(line, []), self.gone, among)

    def claim_addition(self, line: bytes, among: range) -> bool:
        return _claim(self._places[1].get(line, []), self.gained, among)

    def unclaimed_additions(self, line: bytes) -> list[int]:
        return [index for index in self._places[1].get(line, []) if index in self.gained]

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
                yield ExtraChange(
                    self.path, next(lines, edit.new_start) + 1, as_diff(removed, added)
                )

    def windows(self, base: Lines, source: Lines, hunks: Sequence[DiffHunk]) -> list[Window]:
        """For each hunk, the stretch around it between lines that all four versions share."""
        removed = {h.old_start - 1 + i for h in hunks for i in range(len(h.removed))}
        added = {h.new_start - 1 + i for h in hunks for i in range(len(h.added))}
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


class Window(Struct, eq=False, dict=True):
    """One stretch of a file in the pick's parent, the pick, the target and the backport."""

    delta: Delta
    base: Lines
    source: Lines
    before_lines: range
    after_lines: range

    @cached_property
    def before(self) -> Lines:
        return self.delta.before[self.before_lines.start : self.before_lines.stop]

    @cached_property
    def after(self) -> Lines:
        return self.delta.after[self.after_lines.start : self.after_lines.stop]

    @cached_property
    def edits(self) -> list[Edit]:
        """What the backport did here."""
        everywhere = self.delta.edits
        first = bisect_left(everywhere, self.after_lines.start, key=lambda edit: edit.new_start)
        last = bisect_right(everywhere, self.after_lines.stop, key=lambda edit: edit.new_start)
        return everywhere[first:last]

    @cached_property
    def flattened(self) -> tuple[bytes, ...]:
        """The parent, the pick, the target and the backport."""
        return tuple(map(without_layout, (self.base, self.source, self.before, self.after)))

    @cached_property
    def had(self) -> frozenset[bytes]:
        return frozenset(self.before)

    @cached_property
    def is_as_picked(self) -> bool:
        return self.after == self.source

    @cached_property
    def surplus(self) -> Counter[bytes]:
        """How many more of each line the backport has here than the pick. May be negative."""
        counts = Counter(self.after)
        counts.subtract(self.source)
        return counts

    @cached_property
    def only_moved(self) -> frozenset[bytes]:
        """Lines of which the pick leaves as many as it found, so that counting tells nothing."""
        old, new = Counter(self.base), Counter(self.source)
        return frozenset(line for line, count in old.items() if new[line] == count)
