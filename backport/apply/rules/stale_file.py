"""The pick deletes or replaces a whole file that the target has not touched since the fork.

Replacing a binary file, LFS pointer, symlink or submodule waits for tier `all`, because unpicked
changes come along.
"""

from collections.abc import Iterator

from backport.apply.rules.interface import Answer, FileCase
from backport.diff.encoding import is_text
from backport.git import Entry


def propose(case: FileCase) -> Iterator[Answer[Entry | None]]:
    stages = case.stages
    if not (stages.base and stages.target) or stages.target != case.lineage.fork.entry(stages.path):
        return
    behind = "The target has not touched this file since the fork"
    if stages.source is None:
        yield Answer(None, f"{behind}, so it was deleted.")
    elif (content := case.target.read(stages.path)) is None or not is_text(content):
        reason = f"{behind}, so it was replaced, unpicked changes included."
        yield Answer(stages.source, reason, uncertain=True)
