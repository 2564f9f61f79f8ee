"""Finds git's conflict markers, reads them back into regions, and writes them for a person."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from backport.diff.edits import matches
from backport.diff.lines import Lines, split_lines

_USUAL_SIZE = 7
_MOST_MARKERS_TRIED = 20
_MARKER = re.compile(rb"(?:(?P<row><+|>+|\|+)(?: (?P<label>.*?))?|(?P<divider>=+))\r?\n?")
_COMMIT_ID = re.compile(rb"[0-9a-f]{7}")


class _Marker(Struct, frozen=True):
    """A line that looks like a marker. `index` counts lines from 0."""

    index: int
    sign: bytes
    size: int
    label: bytes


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
_Parsed = tuple[Sides, int]
"""A conflict, and the index of the line after it."""


def marker_lines(content: bytes, *, lone_dividers: bool = False) -> list[int]:
    """List the lines, from 1, that are conflict markers.

    A row of `=` also underlines headings, and longer rows are rulers. So only git's usual
    seven `<`, `|` or `>` count alone; the rest count as part of a whole conflict.
    """
    signs = b"<|>=" if lone_dividers else b"<|>"
    if not any(bytes([sign]) * _USUAL_SIZE in content for sign in signs):
        return []
    lines: set[int] = set()
    opened: dict[int, list[tuple[bytes, int]]] = {}
    for marker in _markers(split_lines(content.removeprefix(BOM_UTF8))):
        sign, size, line = marker.sign, marker.size, marker.index + 1
        if sign == b"<" and size >= _USUAL_SIZE:
            opened[size] = []
        if size in opened:
            opened[size].append((sign, line))
        if size == _USUAL_SIZE and (sign in signs or size in opened):
            lines.add(line)
        if sign == b">" and b"=" in dict(conflict := opened.pop(size, [])):
            lines.update(number for _, number in conflict)
    return sorted(lines)


def split(merged: bytes, label: str = "") -> list[Lines | Sides]:
    """Split a merge into merged lines and conflicts, taking the first marker that fits."""
    return _split(merged, label, lambda parses: next(parses, None)) or [split_lines(merged)]


def parse(merged: bytes, label: str, files: Sides) -> list[Chunk] | None:
    """Split a diff3 merge of `files` into merged lines and regions.

    A file may itself hold lines that look like markers, so a parse counts only if each side of
    it is found in its file. None if there is no such parse, or more than one.
    """
    texts = [b"\n" + b"".join(file) for file in files]

    def only_valid(parses: Iterator[_Parsed]) -> _Parsed | None:
        found = [
            (sides, end)
            for sides, end in parses
            if all(b"\n" + b"".join(side) in text for side, text in zip(sides, texts, strict=True))
        ]
        return found[0] if len(found) == 1 else None

    parts = _split(merged, label, only_valid)
    if parts is None:
        return None
    starts = zip(*(_starts_in(parts, side, file) for side, file in enumerate(files)), strict=True)
    return [
        Region(part.base, part.target, part.source, *next(starts))
        if isinstance(part, Sides)
        else part
        for part in parts
    ]


def _markers(lines: Lines) -> Iterator[_Marker]:
    for index, line in enumerate(lines):
        if found := _MARKER.fullmatch(line):
            row = found["row"] or found["divider"]
            yield _Marker(index, row[:1], len(row), found["label"] or b"")


def _split(
    merged: bytes, label: str, choose: Callable[[Iterator[_Parsed]], _Parsed | None]
) -> list[Lines | Sides] | None:
    lines = split_lines(merged)
    conflicts: list[list[_Marker]] = []
    for marker in _markers(lines):
        is_ours = marker.label.startswith(label.encode()) if label else marker.size >= _USUAL_SIZE
        if marker.sign == b"<" and is_ours:
            conflicts.append([marker])
        elif conflicts and marker.size == conflicts[-1][0].size:
            conflicts[-1].append(marker)
    parts: list[Lines | Sides] = []
    position = 0
    for markers in conflicts:
        if not (parsed := choose(_possible_parses(lines, markers))):
            return None
        parts += [lines[position : markers[0].index], parsed[0]]
        position = parsed[1]
    return [*parts, lines[position:]]


def _possible_parses(lines: Lines, markers: list[_Marker]) -> Iterator[_Parsed]:
    """Yield each way to read the conflict that the first of `markers` opens."""
    bases = [m.index for m in markers if m.sign == b"|" and m.label]
    dividers = [m.index for m in markers if m.sign == b"="]
    ends = [m.index for m in markers if m.sign == b">" and _COMMIT_ID.match(m.label)]
    for divider in dividers[:_MOST_MARKERS_TRIED]:
        # Only the diff3 styles show the base.
        for base in bases[:_MOST_MARKERS_TRIED] or [divider]:
            for end in ends[:_MOST_MARKERS_TRIED]:
                if base <= divider < end:
                    target, source = lines[markers[0].index + 1 : base], lines[divider + 1 : end]
                    yield Sides(lines[base + 1 : divider], target, source), end + 1


def _starts_in(parts: Sequence[Lines | Sides], side: int, file: Lines) -> Iterator[int]:
    """Yield the line of `file` at which this side of each region starts."""
    view: list[bytes] = []
    spans = []
    for part in parts:
        if isinstance(part, Sides):
            part = list(part)[side]
            spans.append((len(view), part))
        view += part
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
    """Write the text, with markers labelled for the target, the base and the source."""
    target, base, source = (label.encode() + b"\n" for label in labels)
    lines: list[bytes] = []
    for chunk in chunks:
        if isinstance(chunk, Region):
            lines += [b"<<<<<<< " + target, *chunk.target, b"||||||| " + base, *chunk.base]
            lines += [b"=======\n", *chunk.source, b">>>>>>> " + source]
        else:
            lines += chunk
    return b"".join(lines)
