"""The pick edits lines that the target does not have."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.edits import matches
from backport.diff.lines import Lines

_FEW_LINES = 6
_SMALL_SHARE = 0.25


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = clash.region
    if target or not base:
        return
    # A pick that rewrites much of a block, or a short one, is about that block and needs it.
    kept = len(matches(base, source))
    changed = max(len(base), len(source)) - kept
    if len(base) >= _FEW_LINES and changed <= _SMALL_SHARE * len(base):
        yield Answer((), "It touches up a block that the target does not have.", "dropped")


RULE: LineRule = Rule("absent-lines", "all", _propose)
