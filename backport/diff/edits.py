"""Differences between two sequences of lines or tokens, computed in process."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# difflib is quadratic or worse, so a larger gap with no unique line counts as one edit.
_LARGEST_GAP = 250_000
_MOST_LINES_SHOWN = 400
_LONGEST_SHOWN = 2000


class Edit(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int

    def touches(self, start: int, end: int) -> bool:
        """Whether it changes one of these old lines, or inserts between two of them."""
        return self.start < end and start < self.end


def edits(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Edit]:
    found = []
    position = new_position = 0
    for index, new_index in [*matches(old, new).items(), (len(old), len(new))]:
        if (index, new_index) != (position, new_position):
            found.append(Edit(position, index, new_position, new_index))
        position, new_position = index + 1, new_index + 1
    return found


def matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Where each unchanged item of `old` is in `new`, in order. A patience diff."""
    pairs = []
    gaps = [Edit(0, len(old), 0, len(new))]
    while gaps:
        start, end, new_start, new_end = gaps.pop()
        while start < end and new_start < new_end and old[start] == new[new_start]:
            pairs.append((start, new_start))
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
            pairs.append((end, new_end))
        if start == end or new_start == new_end:
            continue
        ours, theirs = old[start:end], new[new_start:new_end]
        if anchors := _unique_anchors(ours, theirs):
            position, new_position = start, new_start
            for i, j in anchors:
                pairs.append((start + i, new_start + j))
                gaps.append(Edit(position, start + i, new_position, new_start + j))
                position, new_position = start + i + 1, new_start + j + 1
            gaps.append(Edit(position, end, new_position, new_end))
        elif len(ours) * len(theirs) <= _LARGEST_GAP:
            matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
            for i, j, size in matcher.get_matching_blocks():
                pairs += [(start + i + k, new_start + j + k) for k in range(size)]
    return dict(sorted(pairs))


def _unique_anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest run of items that occur once on each side, in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if new_counts[item] == 1 == old_counts[item]}
    tails: list[int] = []
    origin: dict[int, tuple[int, int | None]] = {}
    for i, item in enumerate(old):
        if (j := places.get(item)) is not None:
            length = bisect_left(tails, j)
            origin[j] = (i, tails[length - 1] if length else None)
            tails[length : length + 1] = [j]
    anchors = []
    last = tails[-1] if tails else None
    while last is not None:
        anchors.append((origin[last][0], last))
        last = origin[last][1]
    return anchors[::-1]


def as_diff(removed: Sequence[bytes], added: Sequence[bytes]) -> str:
    """Format lines as a diff for a report. Very long lines and hunks are cut."""
    rows = []
    for sign, lines in (("-", removed), ("+", added)):
        shown = (line.rstrip(b"\r\n")[:_LONGEST_SHOWN] for line in lines[:_MOST_LINES_SHOWN])
        rows += [sign + line.decode(errors="replace") for line in shown]
        if len(lines) > _MOST_LINES_SHOWN:
            rows.append(f"\\ and {len(lines) - _MOST_LINES_SHOWN} more lines")
    return "\n".join(rows)
