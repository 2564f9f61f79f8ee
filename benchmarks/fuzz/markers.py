"""Conflict markers: what was written is read back exactly, or not at all."""

import re
from collections.abc import Sequence

from backport.diff import markers
from backport.diff.encoding import normalised
from backport.diff.lines import Lines, split_lines
from backport.diff.markers import Chunk, Region, Sides

_LABEL = "0123456789abcdef"
_LOOKALIKE = re.compile(rb"<{7}|\|{7}|={7}|>{7}")


def seeds() -> list[bytes]:
    """Zero bytes part a merged text, the base, the target, the source, a merged text, and so on."""
    return [
        b"a\n\0b\n\0c\n\0d\n\0e\n",
        b"\0\0Title\n=======\n\0b\r\n\0a\n\0b\n\0\0c\n",
        b"a\n<<<<<<< HEAD\nb\n||||||| base\nc\n=======\nd\n>>>>>>> 1234567 (Fix)\n",
        b"\0||||||| a\n\0<<<<<<<<< b\n=========\n>>>>>>>>> abcdef0\n\0>>>>>>> 1234567\n\0",
    ]


def check(data: bytes) -> None:
    lines = split_lines(data)
    assert all(1 <= line <= len(lines) for line in markers.marker_lines(data, lone_dividers=True))
    assert markers.split(data)
    markers.parse(data, _LABEL, Sides(lines, lines, lines))

    texts = [split_lines(normalised(text)) for text in data.split(b"\0")]
    chunks: list[Chunk] = [texts[0]]
    for at in range(1, len(texts) - 3, 4):
        chunks += [Region(texts[at], texts[at + 1], texts[at + 2], 0, 0, 0), texts[at + 3]]
    written = _sides(chunks)
    files = Sides(*(tuple(line for each in written for line in each[n]) for n in range(3)))
    merged = markers.render(chunks, (_LABEL,) * 3)
    if _LABEL.encode() in data:  # No file can hold the id of the commit that it is in.
        return
    assert len(markers.marker_lines(merged)) >= 4 * (len(chunks) // 2), "a marker was missed"
    read = markers.parse(merged, _LABEL, files)
    assert read is None or _sides(read) == written, "a conflict was read wrongly"
    if not any(_LOOKALIKE.match(line) for text in texts for line in text):
        assert read is not None, "a plain conflict was not read"
        assert _sides(markers.split(merged)) == written, "a conflict was split wrongly"
    for region in (chunk for chunk in read or () if isinstance(chunk, Region)):
        starts = region.base_at, region.target_at, region.source_at
        for file, side, at in zip(files, region, starts, strict=True):
            assert file[at : at + len(side)] == side, "a side is not where it is said to be"


def _sides(chunks: Sequence[Lines | Sides]) -> list[tuple[Lines, ...]]:
    return [tuple(chunk) if isinstance(chunk, Sides) else (chunk,) * 3 for chunk in chunks]
