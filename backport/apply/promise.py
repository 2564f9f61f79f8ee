"""Promise 2: no rule undoes a change of the target's own, unless the pick itself does."""

from collections import Counter

from backport.apply.rules.interface import RegionCase
from backport.diff.lines import Lines, words


def keeps_lines(clash: RegionCase, result: Lines) -> bool:
    """Whether `result` removes no line that the target added and restores none that it deleted."""
    region = clash.region
    base, target, source, made = (Counter(side) for side in (*region, result))
    if removed := (target - made) - (base - source):
        own = clash.history.added(region.target_at, region.target_at + len(region.target))
        if any(line.strip() for line in removed & own):
            return False
    return not clash.history.deleted_any((made - target) - (source - base))


def keeps_words(clash: RegionCase, result: Lines) -> bool:
    """Whether `result` differs from the target only in words that the pick adds or removes."""
    base, target, source, made = (Counter(words(side)) for side in (*clash.region, result))
    return target - made <= base - source and made - target <= source - base
