"""Reads git's conflict markers back into regions, and writes them for a person."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backport.apply.edits import Lines, split_lines

_CONTEXT_COMPARED = 20


@dataclass(frozen=True)
class Sides:
    """The pick's parent, the target and the pick itself."""

    base: Lines
    target: Lines
    source: Lines

    def __iter__(self) -> Iterator[Lines]:
        return iter((self.base, self.target, self.source))


@dataclass(frozen=True)
class Region(Sides):
    """Lines that the sides disagree on, and where they start in each file, from 0."""

    base_at: int
    target_at: int
    source_at: int


Chunk = Lines | Region


def parse(merged: bytes, label: str, files: Sides) -> list[Chunk] | None:
    """Split a diff3 merge of `files` into settled lines and regions.

    A file may itself hold lines that look like markers, so a reading counts only if each side of
    it is found in its file. None if there is no such reading, or more than one.
    """
    opening = re.compile(rb"(<+) " + re.escape(label.encode()) + rb"\b")
    lines = split_lines(merged)
    starts = [(i, len(found[1])) for i, line in enumerate(lines) if (found := opening.match(line))]
    chunks: list[Chunk] = []
    position = 0
    cursors = (0, 0, 0)
    for number, (start, size) in enumerate(starts):
        limit = starts[number + 1][0] if number + 1 < len(starts) else len(lines)
        settled = lines[position:start]
        readings = []
        for sides, end in _readings(lines[start + 1 : limit], size):
            after = lines[start + 1 + end : limit]
            places = [
                _locate(side, file, cursor, settled, after)
                for side, file, cursor in zip(sides, files, cursors, strict=True)
            ]
            if min(places) >= 0:
                readings.append((Region(sides.base, sides.target, sides.source, *places), end))
        if len(readings) != 1:
            return None
        region, end = readings[0]
        chunks += [settled, region]
        position = start + 1 + end
        cursors = (
            region.base_at + len(region.base),
            region.target_at + len(region.target),
            region.source_at + len(region.source),
        )
    return [*chunks, lines[position:]]


def _readings(lines: Lines, size: int) -> Iterator[tuple[Sides, int]]:
    """Each way to read what follows an opening marker, with the number of lines it takes."""

    def marked(pattern: bytes) -> list[int]:
        marker = re.compile(pattern % size)
        return [i for i, line in enumerate(lines) if marker.match(line)][:_CONTEXT_COMPARED]

    dividers, ends = marked(rb"={%d}\r?\n"), marked(rb">{%d} [0-9a-f]{7}")
    for base in marked(rb"\|{%d} [0-9a-f]{4}"):
        for divider in dividers:
            for end in ends:
                if base < divider < end:
                    sides = lines[base + 1 : divider], lines[:base], lines[divider + 1 : end]
                    yield Sides(*sides), end + 1


def _locate(side: Lines, file: Lines, cursor: int, before: Lines, after: Lines) -> int:
    """Where `side` is in `file`: the place with most of its context. -1 if it is nowhere."""

    def fit(at: int) -> tuple[bool, int, int]:
        end = at + len(side)
        above = _shared(before[::-1], file[max(at - _CONTEXT_COMPARED, 0) : at][::-1])
        below = _shared(after, file[end : end + _CONTEXT_COMPARED])
        framed = (above > 0 or at == 0 == len(before)) and (below > 0 or end == len(file))
        return framed, above + below, -abs(at - expected)

    expected = cursor + len(before)
    before = before[-_CONTEXT_COMPARED:]
    # git leaves an unchanged line on either side of a region, which rules most places out.
    places = [
        at
        for at in range(cursor, len(file) - len(side) + 1)
        if (not side or file[at] == side[0])
        and (side or not before or at == 0 or file[at - 1] == before[-1])
        and file[at : at + len(side)] == side
    ]
    return max(places, key=fit, default=-1 if side else min(expected, len(file)))


def _shared(one: Lines, other: Lines) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((i for i, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))


def render(chunks: Sequence[Chunk], labels: tuple[str, str, str]) -> bytes:
    """The text, with markers labelled for the target, the base and the source."""
    target, base, source = (label.encode() + b"\n" for label in labels)
    lines: list[bytes] = []
    for chunk in chunks:
        if isinstance(chunk, Region):
            lines += [b"<<<<<<< " + target, *chunk.target, b"||||||| " + base, *chunk.base]
            lines += [b"=======\n", *chunk.source, b">>>>>>> " + source]
        else:
            lines += chunk
    return b"".join(lines)
