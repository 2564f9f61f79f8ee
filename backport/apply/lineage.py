"""What each branch did to a file since the two forked."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from backport.apply.values import Pick
from backport.diff.edits import Edit, edits
from backport.diff.encoding import plain
from backport.diff.lines import Lines, non_blank, split_lines, words
from backport.diff.markers import Sides
from backport.git import Repo, Tree
from backport.git.diff import PATCH_FLAGS, changed_files

MOST_COMMITS = 500
"""How far back the history of one file is read."""


class FileCommit(Struct, frozen=True):
    """One commit's change to one file. Lines have no endings."""

    sha: str
    subject: str
    added: frozenset[bytes]
    removed: frozenset[bytes]

    def __str__(self) -> str:
        return f"{self.sha[:9]} {self.subject}"


class Lineage:
    """Each question costs git's time only when it is first asked."""

    def __init__(self, repo: Repo, target: str, pick: Pick, picked: Collection[str]) -> None:
        self.repo = repo
        self.target = target
        """The target's commit, before any pick."""
        self.pick = pick
        self._parent = pick.parent
        self._picked = picked
        self._logs: dict[tuple[str, str], list[FileCommit]] = {}
        self._sizes: dict[str, float] = {}
        self._cut_short: set[tuple[str, str]] = set()
        self.unread: set[str] = set()
        """The source's paths for which promise 2 was checked against only part of the history."""

    @cached_property
    def _fork_commit(self) -> str | None:
        return self.repo.merge_base(self.target, self._parent) if self._parent else None

    @cached_property
    def fork(self) -> Tree:
        """Empty if the branches share no history: then every line is the target's own."""
        return self.repo.tree(self._fork_commit or self.repo.empty_tree())

    def at_fork(self, path: str) -> bytes | None:
        """The content that the target's file had at the fork, under whatever name."""
        content = self.fork.read(path)
        return self.fork.read(self._old_names.get(path, path)) if content is None else content

    @cached_property
    def _old_names(self) -> dict[str, str]:
        files = changed_files(self.repo, self.fork.id, self.target, renames=True)
        return {file.path: file.old_path for file in files}

    def on_target(self, path: str) -> list[FileCommit]:
        """Newest first."""
        return self._log(self.target, path)

    def has_read_all(self, path: str) -> bool:
        """Whether `on_target` gave every commit."""
        return (self.target, path) not in self._cut_short

    def unpicked(self, path: str) -> list[FileCommit]:
        """The source's commits before the pick that the series does not carry, newest first."""
        changes = self._log(self._parent, path) if self._parent else []
        return [change for change in changes if change.sha not in self._picked]

    def size(self, sha: str) -> float:
        """How many lines a commit adds and removes. Infinite if a partial clone cannot tell."""
        if sha not in self._sizes:
            done = self.repo.attempt("diff-tree", "-r", "--root", "--numstat", sha)
            counts = re.findall(rb"(?m)^(\d+)\t(\d+)\t", done.out)
            lines = sum(int(added) + int(removed) for added, removed in counts)
            self._sizes[sha] = math.inf if done.code else lines
        return self._sizes[sha]

    def _log(self, tip: str, path: str) -> list[FileCommit]:
        if (tip, path) not in self._logs:
            span = f"{self._fork_commit}..{tip}" if self._fork_commit else tip
            flags = [*PATCH_FLAGS, "--no-merges", "--no-color"]
            flags += ["--no-show-signature", "--no-follow", "--encoding=UTF-8", f"-{MOST_COMMITS}"]
            top = ["-C", str(self.repo.root)] if self.repo.root else []
            # A partial clone may lack old blobs; what git printed until then still holds.
            done = self.repo.attempt(
                *top, "--literal-pathspecs", "log", *flags, "--format=%x00%H %s", span, "--", path
            )
            records = re.split(rb"(?m)^\0", done.out)[1:]
            self._logs[tip, path] = [_parse_change(record) for record in records]
            if done.code or len(records) == MOST_COMMITS:
                self._cut_short.add((tip, path))
        return self._logs[tip, path]


def _parse_change(record: bytes) -> FileCommit:
    title, _, patch = record.partition(b"\n")
    sha, _, subject = title.decode(errors="replace").partition(" ")
    rows = patch.partition(b"\n@@ ")[2].split(b"\n")
    added, removed = (
        frozenset(non_blank(row[1:] for row in rows if row[:1] == sign)) for sign in (b"+", b"-")
    )
    return FileCommit(sha, subject, added - removed, removed - added)


def causes(changes: Iterable[FileCommit], regions: Sequence[Sides]) -> list[FileCommit]:
    """Those that wrote or removed the lines in which the target and the pick's parent differ."""
    differing = {line for r in regions for line in {*non_blank(r.base)} ^ {*non_blank(r.target)}}
    # A line such as `}` is touched by many commits that have nothing to do with it.
    telling = {line for line in differing if len(line.strip()) > len("else:")} or differing
    return [change for change in changes if telling & (change.added | change.removed)]


class FileHistory:
    """The target's own changes to one file, which promise 2 protects, and those that it lacks."""

    def __init__(self, lineage: Lineage, path: str, source_path: str, target: Lines) -> None:
        self.lineage = lineage
        self._path = path
        self._source_path = source_path
        self._target = target

    def lacked(self, region: Sides) -> list[FileCommit]:
        """The unpicked commits that changed these lines."""
        return causes(self.lineage.unpicked(self._source_path), [region])

    @cached_property
    def _fork(self) -> Lines:
        return split_lines(plain(self.lineage.at_fork(self._path) or b""))

    @cached_property
    def _edits(self) -> list[Edit]:
        return edits(self._fork, self._target)

    def changed(self, start: int, end: int) -> bool:
        """Whether it added any of these lines, or deleted lines among or beside them."""
        return any(
            edit.new_start <= end and start <= edit.new_end
            if edit.new_start == edit.new_end or (start == end and edit.start < edit.end)
            else edit.new_start < end and start < edit.new_end
            for edit in self._edits
        )

    def added(self, start: int, end: int) -> Counter[bytes]:
        """Those of these lines that it added."""
        return Counter(
            line
            for edit in self._edits
            for line in self._target[max(start, edit.new_start) : min(end, edit.new_end)]
        )

    def deleted_any(self, lines: Iterable[bytes]) -> bool:
        """Whether it deleted one of these lines, be it one that it had added after the fork.

        A line that it still has elsewhere, such as `else:`, goes by its place: see `changed`.
        """
        wanted = set(non_blank(line for line in lines if words([line])))
        wanted = wanted and wanted.difference(non_blank(self._target))
        if not wanted:
            return False
        if any(wanted.intersection(non_blank(self._fork[e.start : e.end])) for e in self._edits):
            return True
        changes = self.lineage.on_target(self._path)
        if not self.lineage.has_read_all(self._path):
            self.lineage.unread.add(self._source_path)
        return any(wanted & change.removed for change in changes)
