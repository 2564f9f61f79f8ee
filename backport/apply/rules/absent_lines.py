"""The pick edits lines that the target does not have."""

from collections.abc import Iterator

from backport.apply.edits import Lines
from backport.apply.rules.interface import Answer, Clash, LineRule, Rule


def _propose(clash: Clash) -> Iterator[Answer[Lines]]:
    if clash.region.base and not clash.region.target:
        yield Answer((), "It changes lines that the target does not have.", "dropped")


RULE: LineRule = Rule("absent-lines", "all", _propose)
