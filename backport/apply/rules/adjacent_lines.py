"""The target changed lines beside the pick's, but none of the same."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, RegionCase
from backport.diff.lines import Lines


def propose(case: RegionCase) -> Iterator[Answer[Lines]]:
    if case.region.target == case.region.base:
        yield Answer(case.region.source, "The lines beside it differ on the target.")
