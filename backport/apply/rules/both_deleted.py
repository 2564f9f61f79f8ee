"""The pick removes lines, some of which the target does not have."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.edits import matches
from backport.diff.lines import Lines


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    base, target, source = case.region
    ours, theirs = matches(base, target), matches(base, source)
    if len(ours) < len(target) or len(theirs) < len(source):
        return
    kept = tuple(base[i] for i in ours if i in theirs)
    if kept == target:
        yield Answer(kept, "The target already lacks the lines that it removes.", "present")
    else:
        yield Answer(kept, "The target already lacked some of the lines that it removes.")
