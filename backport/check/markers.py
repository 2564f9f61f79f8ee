"""Conflict markers left in a file."""

import codecs
import re

_MARKER = re.compile(rb"^(?:(<{7,}|>{7,}|\|{7,})(?: .*)?|(={7,}))\r?$", re.MULTILINE)


def marker_lines(content: bytes) -> list[int]:
    """The lines, from 1, that are conflict markers.

    A row of `=` also underlines headings, and longer rows are rulers. So only git's usual
    seven `<`, `|` or `>` count alone; the rest count as part of a whole conflict.
    """
    if b"<<<<<<<" not in content and b">>>>>>>" not in content and b"|||||||" not in content:
        return []
    content = content.removeprefix(codecs.BOM_UTF8)
    lines: set[int] = set()
    opened: dict[int, list[tuple[bytes, int]]] = {}
    line, counted = 1, 0
    for match in _MARKER.finditer(content):
        line += content.count(b"\n", counted, match.start())
        counted = match.start()
        row = match[1] or match[2]
        sign, size = row[:1], len(row)
        if sign == b"<":
            opened[size] = []
        if size in opened:
            opened[size].append((sign, line))
        if size == 7 and (sign != b"=" or size in opened):
            lines.add(line)
        if sign == b">" and b"=" in dict(conflict := opened.pop(size, [])):
            lines.update(number for _, number in conflict)
    return sorted(lines)
