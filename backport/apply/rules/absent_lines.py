"""The pick edits lines that the target does not have."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import matches
from backport.diff.lines import Lines

_FEW_LINES = 6
_SMALL_SHARE = 0.25


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = case.region
    if target or not base:
        return
    # A pick that rewrites much of a block, or a short one, is about that block and needs it.
    kept = len(matches(base, source))
    changed = max(len(base), len(source)) - kept
    if len(base) >= _FEW_LINES and changed <= _SMALL_SHARE * len(base):
        yield Answer((), "It is a small edit of a block that the target does not have.", "dropped")
