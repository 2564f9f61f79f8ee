"""What a rule is given, and what it answers.

A rule is a function from one subject to the answers that it can offer, best first. It offers none
where it does not apply. The engine holds each answer to promise 2 and ranks them by the checks.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from backport.apply.lineage import FileHistory, Lineage
from backport.diff.lines import Lines
from backport.diff.markers import Region, Sides
from backport.git import Entry, Tree
from backport.git.diff import FileDiff
from backport.git.merge import Unmerged
from backport.model import Fate, Resolve

Subject = TypeVar("Subject")
Value = TypeVar("Value")


class Answer(Struct, Generic[Value], frozen=True):
    value: Value
    reason: str
    fate: Fate = "adapted"
    doubtful: bool = False
    """This answer belongs to the tier `all`, even if its rule is safe."""


class Rule(Struct, Generic[Subject, Value], frozen=True):
    name: str
    tier: Literal["safe", "all"]
    propose: Callable[[Subject], Iterable[Answer[Value]]]
    edits_lines: bool = False
    """It changes words within the target's lines, so promise 2 is held word by word."""

    def answers(self, subject: Subject, resolve: Resolve) -> Iterable[Answer[Value]]:
        if resolve == "all":
            return self.propose(subject)
        if resolve == self.tier:
            return (answer for answer in self.propose(subject) if not answer.doubtful)
        return ()

    def decision(
        self, answer: Answer[Value], old: range | None = None, new: range | None = None
    ) -> "Decision":
        review = answer.doubtful or self.tier == "all"
        return Decision(self.name, answer.fate, answer.reason, review, old, new)


class Decision(Struct, frozen=True):
    """An answer that was taken, for the ledger."""

    rule: str | None
    fate: Fate
    reason: str
    review: bool = False
    old: range | None = None
    """The lines of the pick's parent that it settles, from 0. None for the whole file."""
    new: range | None = None
    """Likewise in the pick's own version."""


class FileCase(Struct, frozen=True):
    """A file that one side lacks. The answer is its entry in the result, or None for no file."""

    stages: Unmerged
    change: FileDiff
    changes: Sequence[FileDiff]
    """All that the pick changes."""
    conflicted: bool
    """False for a new file, which git adds without a word."""
    parent: Tree
    target: Tree
    lineage: Lineage


FileRule = Rule[FileCase, Entry | None]


class TextCase(Struct, frozen=True):
    """A text with conflicts, for rules that know its structure."""

    path: str
    files: Sides
    regions: tuple[Region, ...]

    def in_conflict(self, old: range, new: range) -> bool:
        """Whether these lines of the base or the source meet a region."""
        return any(
            meet(old, span(region.base_at, region.base))
            and meet(new, span(region.source_at, region.source))
            for region in self.regions
        )


class Rewrite(Struct, frozen=True):
    """The target with part of the pick made in it. git then merges the rest."""

    target: Lines
    made: tuple[tuple[range, range], ...]
    """The lines of the base and of the source whose change was made, in order."""


StructureRule = Rule[TextCase, Rewrite]


class RegionCase(Struct, frozen=True):
    """A region, or a piece of one. The answer is the lines that replace it."""

    files: Sides
    region: Region
    history: FileHistory


LineRule = Rule[RegionCase, Lines]


def span(start: int, lines: Lines) -> range:
    return range(start, start + len(lines))


def meet(one: range, other: range) -> bool:
    """They share a line, or one is a place between lines that lies in or beside the other."""
    if one and other:
        return one.start < other.stop and other.start < one.stop
    return one.start <= other.stop and other.start <= one.stop
