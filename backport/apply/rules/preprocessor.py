"""Shared by the rules for C and C++: which conditions hold each line."""

import re
from collections.abc import Iterator

from backport.apply.edits import Lines, squeeze

_DIRECTIVE = re.compile(rb"\s*#\s*(if|el|endif)")


def with_conditions(lines: Lines) -> Iterator[tuple[int, bytes, tuple[bytes, ...]]]:
    """Each line with its index and the `#if` branches that it lies in."""
    conditions: tuple[bytes, ...] = ()
    for index, line in enumerate(lines):
        if directive := _DIRECTIVE.match(line):
            if directive[1] == b"if":
                conditions += (squeeze(line),)
            elif directive[1] == b"el" and conditions:
                conditions = (*conditions[:-1], conditions[-1] + squeeze(line))
            else:
                conditions = conditions[:-1]
        yield index, line, conditions
