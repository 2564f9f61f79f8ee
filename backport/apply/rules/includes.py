"""`#include` lines, merged as a set within each `#if` branch."""

import re
from collections.abc import Iterator

from backport.apply.rules.entries import ListEntry, conditions, merge_entries
from backport.apply.rules.interface import Answer, Rewrite, TextCase
from backport.diff.lines import Lines
from backport.source import cpp

_INCLUDE = re.compile(rb'\s*#\s*include\s*(<[^>]+>|"[^"]+")')


def _read(lines: Lines) -> list[ListEntry]:
    source = cpp.parse(b"".join(lines))
    return [
        ListEntry(index, (line,), conditions(source, index), found[1])
        for index, line in enumerate(lines)
        if (found := _INCLUDE.match(line))
    ]


def propose(case: TextCase) -> Iterator[Answer[Rewrite]]:
    if any(_INCLUDE.match(line) for r in case.regions for line in r.base + r.source):
        yield from merge_entries(case, _read, "includes")
