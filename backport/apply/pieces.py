"""Splits a region into the smallest pieces that can be settled apart."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from backport.diff.edits import Edit, edits
from backport.diff.lines import Lines, likeness
from backport.diff.markers import Region

_SAME_LINE = 0.5
"""The likeness at which a new line counts as an edit of an old one."""
_MOST_PAIRS = 10_000


def split_lines_apart(region: Region) -> list[Region]:
    """Pieces that cover the region. In most, one side alone differs from the base."""
    ours, theirs = _line_edits(region.base, region.target), _line_edits(region.base, region.source)
    return list(split(region, ours, theirs, join_gaps=True))


def split(
    region: Region, ours: Sequence[Edit], theirs: Sequence[Edit], *, join_gaps: bool = False
) -> Iterator[Region]:
    """Group the target's and the pick's edits where they overlap.

    With `join_gaps`, an insertion of the pick's joins lines beside it that the target lacks.
    """
    waiting = sorted(
        [(edit, 0) for edit in ours] + [(edit, 1) for edit in theirs], key=lambda item: item[0][:2]
    )
    groups: list[list[tuple[Edit, int]]] = []
    for edit, side in waiting:
        if groups and any(
            _overlap(*((other, edit) if side else (edit, other)), join_gaps)
            for other, other_side in groups[-1]
            if other_side != side
        ):
            groups[-1].append((edit, side))
        else:
            groups.append([(edit, side)])
    position, target_at, source_at = 0, 0, 0

    def piece(end: int, group: list[tuple[Edit, int]]) -> Region:
        nonlocal position, target_at, source_at
        sizes = [end - position] * 2
        for edit, side in group:
            sizes[side] += (edit.new_end - edit.new_start) - (edit.end - edit.start)
        found = Region(
            region.base[position:end],
            region.target[target_at : target_at + sizes[0]],
            region.source[source_at : source_at + sizes[1]],
            region.base_at + position,
            region.target_at + target_at,
            region.source_at + source_at,
        )
        position, target_at, source_at = end, target_at + sizes[0], source_at + sizes[1]
        return found

    for group in groups:
        if group[0][0].start > position:
            yield piece(group[0][0].start, [])
        yield piece(max(edit.end for edit, _ in group), group)
    if position < len(region.base):
        yield piece(len(region.base), [])


def _overlap(ours: Edit, theirs: Edit, join_gaps: bool) -> bool:
    inserted = theirs.start == theirs.end
    if inserted and ours.start == ours.end:
        return ours.start == theirs.start
    if join_gaps and inserted and ours.new_start == ours.new_end:
        return ours.start <= theirs.start <= ours.end
    return ours.touches(theirs.start, theirs.end)


def _line_edits(old: Lines, new: Lines) -> list[Edit]:
    """Edits in which each line that was changed, rather than replaced, stands alone."""
    found = []
    for start, end, new_start, new_end in edits(old, new):
        position, new_position = start, new_start
        for i, j in paired(old[start:end], new[new_start:new_end]):
            found.append(Edit(position, start + i, new_position, new_start + j))
            position, new_position = start + i + 1, new_start + j + 1
            found.append(Edit(position - 1, position, new_position - 1, new_position))
        found.append(Edit(position, end, new_position, new_end))
    return [edit for edit in found if edit.start < edit.end or edit.new_start < edit.new_end]


@lru_cache(maxsize=64)
def paired(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The pairs of alike lines, in order, that are most alike in sum."""
    if len(old) * len(new) > _MOST_PAIRS:
        return []
    Best = tuple[float, list[tuple[int, int]]]
    above: list[Best] = [(0.0, [])] * (len(new) + 1)
    for i, line in enumerate(old):
        row: list[Best] = [(0.0, [])]
        for j, other in enumerate(new):
            best = max(above[j + 1], row[j], key=lambda entry: entry[0])
            score = likeness(line, other)
            if score >= _SAME_LINE and above[j][0] + score > best[0]:
                best = (above[j][0] + score, [*above[j][1], (i, j)])
            row.append(best)
        above = row
    return above[-1][1]
