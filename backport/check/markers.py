"""Conflict markers left in a file."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator

from backport.check.problem import File, Problem, error_if
from backport.code import cpp
from backport.code.files import CPP_LIKE_SUFFIXES

_MARKER = re.compile(rb"^(?:(<{7,}|>{7,}|\|{7,})(?: .*)?|(={7,}))\r?$", re.MULTILINE)
_MAY_QUOTE_THEM = (".md", ".rst", ".txt", ".py", ".sh", ".patch", ".diff")


def problems(file: File) -> Iterator[Problem]:
    """One problem for each conflict, and for each marker that is left of one."""
    if b"\0" in file.content[:8000]:  # Git takes it for binary, and writes no markers there.
        return
    rows = file.content.removeprefix(codecs.BOM_UTF8).split(b"\n")
    lines = marker_lines(file.content)
    if not lines and file.path.endswith(CPP_LIKE_SUFFIXES) and b"\n=======" in file.content:
        # Outside comments, no C++ has such a row. Other languages' parsers reject it anyway.
        code = cpp.parse(file.content).bare.split(b"\n")
        lines = [number for number, row in enumerate(code, 1) if row == b"======="]
    if not lines:
        return
    quoted: Counter[bytes] = Counter()
    for tree in file.sources if file.path.endswith(_MAY_QUOTE_THEM) else ():
        quoted |= Counter(row.strip() for row in (tree.read(file.path) or b"").split(b"\n"))
    seen: Counter[bytes] = Counter()
    inside = False
    for line in lines:
        row = rows[line - 1].strip()
        seen[row] += 1
        if row.startswith(b"<") or not inside:
            example = seen[row] <= quoted[row] and _is_example(file, rows, line)
            message = "A conflict marker is left here."
            if example:
                message = "This looks like a conflict marker. The source commit has it too."
            yield Problem("conflict-marker", error_if(not example), line, message, (row, seen[row]))
        inside = row.startswith(b"<") or (inside and not row.startswith(b">"))


def _is_example(file: File, rows: list[bytes], line: int) -> bool:
    """It stands in a code fence, a string, a here-document or a patch."""
    above = b"\n".join(rows[: line - 1])
    fenced = any(above.count(quote) % 2 for quote in (b"```", b'"""', b"'''"))
    return fenced or file.path.endswith((".sh", ".patch", ".diff"))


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
