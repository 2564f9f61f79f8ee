"""Reads git's conflict markers back into regions, and writes them for a person."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec import Struct

from backport.apply.edits import Lines, matches, split_lines

_MOST_LOOKALIKES = 20


class Sides(Struct, frozen=True):
    """The pick's parent, the target and the pick itself."""

    base: Lines
    target: Lines
    source: Lines

    def __iter__(self) -> Iterator[Lines]:
        return iter((self.base, self.target, self.source))


class Region(Sides, frozen=True):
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
    texts = [b"\n" + b"".join(file) for file in files]
    parts: list[Lines | Sides] = []
    position = 0
    for number, (start, size) in enumerate(starts):
        limit = starts[number + 1][0] if number + 1 < len(starts) else len(lines)
        readings = [
            (sides, end)
            for sides, end in _readings(lines[start + 1 : limit], size)
            if all(b"\n" + b"".join(side) in text for side, text in zip(sides, texts, strict=True))
        ]
        if len(readings) != 1:
            return None
        parts += [lines[position:start], readings[0][0]]
        position = start + 1 + readings[0][1]
    parts.append(lines[position:])
    if not starts:
        return [lines]
    places = zip(*(_places(parts, side, file) for side, file in enumerate(files)), strict=True)
    return [
        Region(part.base, part.target, part.source, *next(places))
        if isinstance(part, Sides)
        else part
        for part in parts
    ]


def _readings(lines: Lines, size: int) -> Iterator[tuple[Sides, int]]:
    """Each way to read what follows an opening marker, with the number of lines it takes."""

    def marked(pattern: bytes) -> list[int]:
        marker = re.compile(pattern % size)
        return [i for i, line in enumerate(lines) if marker.match(line)][:_MOST_LOOKALIKES]

    dividers, ends = marked(rb"={%d}\r?\n"), marked(rb">{%d} [0-9a-f]{7}")
    for base in marked(rb"\|{%d} [0-9a-f]{4}"):
        for divider in dividers:
            for end in ends:
                if base < divider < end:
                    sides = lines[base + 1 : divider], lines[:base], lines[divider + 1 : end]
                    yield Sides(*sides), end + 1


def _places(parts: Sequence[Lines | Sides], side: int, file: Lines) -> Iterator[int]:
    """Where one side of each region is in its file."""
    view: list[bytes] = []
    spans = []
    for part in parts:
        if isinstance(part, Sides):
            spans.append((len(view), list(part)[side]))
        view += spans[-1][1] if isinstance(part, Sides) else part
    aligned = matches(view, file)
    known = list(aligned)
    for start, lines in spans:
        nearest = bisect_left(known, start + bool(lines)) - 1
        estimate = aligned[known[nearest]] + start - known[nearest] if nearest >= 0 else start
        end = start + len(lines)
        # git leaves an unchanged line on either side of a region.
        above, below = view[start - 1 : start] if start else [], view[end : end + 1]
        framed = _nearest((*above, *lines, *below), file, estimate - len(above))
        yield framed + len(above) if framed is not None else _nearest(lines, file, estimate) or 0


def _nearest(run: Lines, file: Lines, estimate: int) -> int | None:
    for distance in range(len(file) + abs(estimate) + 1):
        for at in (estimate - distance, estimate + distance):
            if 0 <= at <= len(file) and file[at : at + len(run)] == run:
                return at
    return None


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
