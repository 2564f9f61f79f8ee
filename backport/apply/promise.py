"""Checks promise 2: no rule undoes one of the target's own changes, unless the pick does."""

from collections import Counter

from backport.apply.rules.interface import RegionCase
from backport.diff.lines import Lines, span, words


def keeps_lines(case: RegionCase, result: Lines) -> bool:
    """Whether `result` removes no line that the target added and restores none that it deleted."""
    region = case.region
    base, target, source, made = (Counter(side) for side in (*region, result))
    if removed := (target - made) - (base - source):
        own = case.history.added(span(region.target_at, region.target))
        if any(line.strip() for line in removed & own):
            return False
    return not case.history.deleted_any((made - target) - (source - base))


def keeps_words(case: RegionCase, result: Lines) -> bool:
    """Whether `result` differs from the target only in words that the pick adds or removes."""
    base, target, source, made = (Counter(words(side)) for side in (*case.region, result))
    return target - made <= base - source and made - target <= source - base
