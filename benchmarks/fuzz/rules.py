"""The rules for tables and lists: they lose none of the target's own words, and invent none.

Zero bytes part the base, the target and the source.
"""

import ast
from collections.abc import Iterator

from backport.apply.rules import tables
from backport.apply.rules.interface import TextCase
from backport.apply.rules.order import STRUCTURE_RULES
from backport.diff.encoding import normalised
from backport.diff.lines import Lines, split_lines, words
from backport.diff.markers import Region, Sides


def _versions(base: str, old: str, ours: str, theirs: str) -> bytes:
    return "\0".join([base, base.replace(old, ours), base.replace(old, theirs)]).encode()


def table_seeds() -> list[bytes]:
    aligned = "| Op  | CPU |\n| --- | :-: |\n| nms |  √  |\n"
    return [
        _versions(aligned, "√  |\n", "√  |\n| roi |     |\n", "√  |\n| 框  |  x  |\n"),
        _versions("a|b\n-|-\nc|d\ne|f\n", "c|d", "c|g", "h|i\\|j\nc|d"),
        b"|a|b|\n|-|-|\n|c|d|\n\0|a|e|\n|-|-:|\n|c|d|\n\0|a|b|f|\n|-|-|-|\n|c|d|g|\n",
        _versions("```\na|b\n```\n\n  |a|b|\n  |-|-|\n  |c|d|\n", "  |c|d|\n", "", "  |e||\n"),
    ]


def list_seeds() -> list[bytes]:
    binding = 'M(e, m) {\n  m.def("a", &a);\n  m.def("b",\n        &b);\n}\nREGISTER_X(a, b);\n'
    return [
        _versions("import os\nfrom m import a, b  # c\n", "b ", "b, x ", "y as z "),
        _versions("from . import (\n    a,  # c\n    b\n)\n", "    a", "    x,\n    a", "    y"),
        _versions("__all__ = [\n    'a', 'b',\n    'c'\n]\n", "'b',", "'b', 'x',", "'y',"),
        _versions("if a:\n    import b\n    import c\n", " b\n", " b, x\n", " b\n    import y\n"),
        _versions("from m import (a, b,\n               c)\n", "c)", "c, x)", "y)"),
        _versions("__all__ = ('a', 'b')\n", "'b'", "'b', 'x'", ""),
        _versions('#if A\n#include <a>\n#endif\n#include "b"\n', "<a>", "<x>", "<a>\n#include <y>"),
        _versions(binding, "&a);", '&a);\n  m.def("x", &x);', "&y);"),
    ]


def check_tables(data: bytes) -> None:
    for table in tables.read(split_lines(normalised(data))):
        if not tables.read(table.lines):  # Its first line also closes a code block.
            continue
        written = tables.write(table.rows, table, table, range(len(table.rows[0])))
        cells = [(each.rows[0], *each.rows[2:]) for each in (table, *tables.read(written))]
        assert cells[1:] == cells[:1], "a table changed"
    for target, result in _merges("ops.md", data):
        assert len(tables.read(result)) == len(tables.read(target)), "a table was broken"


def check_lists(data: bytes) -> None:
    list(_merges("ops.cpp", data))
    for _, result in _merges("ops.py", data):
        if all(map(_is_python, data.split(b"\0"))):
            assert _is_python(b"".join(result)), "the result is not Python"


def _merges(path: str, data: bytes) -> Iterator[tuple[Lines, Lines]]:
    """The target, with each result that a rule proposes."""
    texts = [split_lines(normalised(text)) for text in data.split(b"\0")]
    if len(texts) != 3:
        return
    files = Sides(*texts)
    base, target, source = (set(words(lines)) for lines in files)
    case = TextCase(path, files, (Region(files.base, files.target, files.source, 0, 0, 0),))
    for rule in STRUCTURE_RULES:
        for answer in rule.propose(case):
            result = answer.value.target
            made = set(words(result))
            assert target - base <= made, f"{rule.name} lost a word that the target added"
            assert made <= target | source, f"{rule.name} made a word up"
            assert all(line.endswith(b"\n") for line in result), "a line has no end"
            yield files.target, result


def _is_python(text: bytes) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
