"""The target changed lines beside the pick's, but none of the same."""

from collections.abc import Iterator

from backport.apply.edits import Lines
from backport.apply.rules.interface import Answer, Clash, LineRule, Rule


def _propose(clash: Clash) -> Iterator[Answer[Lines]]:
    if clash.region.target == clash.region.base:
        yield Answer(clash.region.source, "The lines beside it differ on the target.")


RULE: LineRule = Rule("adjacent-lines", "all", _propose)
