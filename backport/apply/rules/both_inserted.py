"""Both sides inserted lines at one place."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.edits import matches
from backport.diff.lines import Lines, likeness

_TWO_VERSIONS = 0.9
"""Blocks this alike are two versions of one change, and keeping both would double it."""


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = clash.region
    if base or not target or not source:
        return
    shared = len(matches(target, source))
    if shared == len(source):
        yield Answer(target, "The target inserted these lines too, among others.", "present")
    elif shared == len(target):
        yield Answer(source, "The target had inserted some of these lines already.")
    elif clash.files.base and likeness(b"".join(target), b"".join(source)) < _TWO_VERSIONS:
        yield Answer(
            target + source, "It follows lines that the target inserted at the same place."
        )
        yield Answer(
            source + target, "It precedes lines that the target inserted at the same place."
        )


RULE: LineRule = Rule("both-inserted", "all", _propose)
