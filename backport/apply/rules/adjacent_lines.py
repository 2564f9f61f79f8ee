"""The target changed lines beside the pick's, but none of the same."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, LineRule, RegionCase, Rule
from backport.diff.lines import Lines


def _propose(clash: RegionCase) -> Iterator[Answer[Lines]]:
    if clash.region.target == clash.region.base:
        yield Answer(clash.region.source, "The lines beside it differ on the target.")


RULE: LineRule = Rule("adjacent-lines", "all", _propose)
