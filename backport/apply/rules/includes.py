"""`#include` lines, merged as a set within each `#if` branch."""

import re
from collections.abc import Iterator

from backport.apply.edits import Lines
from backport.apply.rules.entries import Entry, merge_entries
from backport.apply.rules.interface import Answer, Rewrite, Rule, StructureRule, TextCase
from backport.apply.rules.preprocessor import with_conditions

_INCLUDE = re.compile(rb'\s*#\s*include\s*(<[^>]+>|"[^"]+")')


def _read(lines: Lines) -> list[Entry]:
    return [
        Entry(index, (line,), conditions, found[1])
        for index, line, conditions in with_conditions(lines)
        if (found := _INCLUDE.match(line))
    ]


def _propose(case: TextCase) -> Iterator[Answer[Rewrite]]:
    if any(_INCLUDE.match(line) for r in case.regions for line in r.base + r.source):
        yield from merge_entries(case, _read, "includes")


RULE: StructureRule = Rule("includes", "safe", _propose)
