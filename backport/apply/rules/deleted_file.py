"""The pick changes a file that the target deleted, or never had."""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, FileCase, FileRule, Rule
from backport.git import Entry


def _propose(case: FileCase) -> Iterator[Answer[Entry | None]]:
    stages = case.stages
    if stages.target or not stages.base or not stages.source:
        return
    if case.change.old_path in case.lineage.fork:
        yield Answer(None, "The target deleted this file.", "dropped")
    else:
        yield Answer(None, "The target does not have this file.", "dropped")


RULE: FileRule = Rule("deleted-file", "safe", _propose)
