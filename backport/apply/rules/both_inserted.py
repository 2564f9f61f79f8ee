"""Both sides inserted lines at one place."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import matches
from backport.diff.lines import Lines, similarity

_TWO_VERSIONS = 0.9
"""Blocks this similar are two versions of one change, and keeping both would double it."""


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = case.region
    if base or not target or not source:
        return
    shared = len(matches(target, source))
    if shared == len(source):
        yield Answer(target, "The target inserted these lines too, among others.", "present")
    elif shared == len(target):
        yield Answer(source, "The target had inserted some of these lines already.")
    elif case.files.base and similarity(b"".join(target), b"".join(source)) < _TWO_VERSIONS:
        others = "lines that the target inserted at the same place"
        yield Answer(target + source, f"It follows {others}.")
        yield Answer(source + target, f"It precedes {others}.")
