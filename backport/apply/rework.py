"""What a person or a program made of a pick, after git and the rules."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backport.model import CommitId, TreeId

Maker = Literal["by-hand", "skip", "resolver", "generator", "formatter"]
"""Each is also the `rule` of the hunks that it changes."""


class Rework(Struct, frozen=True, omit_defaults=True):
    """One maker's change to a pick. Several may follow each other, each on the tree of the last."""

    by: Maker
    tree: TreeId
    name: str = ""
    """The program, as reports and commit messages call it."""
    paths: tuple[str, ...] = ()
    """The files that it changed."""
    open: tuple[str, ...] = ()
    """The files that still conflict."""
    notes: str = ""
    """A resolver's own account of what it did."""
    on_trial: bool = False
    """A hunk that it leaves out counts as lost, unless its notes give a reason."""


Reworks = tuple[Rework, ...]
Resolutions = Mapping[CommitId, Reworks]
"""The reworks of each source commit that has any."""


def off_trial(reworks: Reworks) -> Reworks:
    """Accept the hunks that these reworks leave out. They are then dropped, and need review."""
    return tuple(replace(each, on_trial=False) for each in reworks)


def made_by(resolutions: Resolutions, *makers: Maker) -> bool:
    return any(each.by in makers for reworks in resolutions.values() for each in reworks)


def note_on(notes: str, path: str) -> str:
    """Return the lines of a resolver's notes that name this file."""
    named = re.compile(rf"(?<![\w/.-])(\./)?{re.escape(path)}(?![\w/-]|\.\w)")
    return " ".join(line.strip("-* \t") for line in notes.splitlines() if named.search(line))
