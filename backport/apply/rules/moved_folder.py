"""The pick adds a file to a folder that the target renamed."""

from collections.abc import Iterator
from posixpath import basename

from backport.apply.rules.interface import Answer, FileCase
from backport.git import Entry


def propose(case: FileCase) -> Iterator[Answer[Entry | None]]:
    stages = case.stages
    # git has already put the file in the new folder, and asks only whether that is right.
    moved = case.conflicted and basename(stages.path) == basename(case.change.path)
    if moved and stages.source and not (stages.base or stages.target or case.change.old):
        yield Answer(stages.source, f"The target renamed its folder, so it is now {stages.path}.")
