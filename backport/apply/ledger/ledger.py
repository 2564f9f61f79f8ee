"""Holds source commits against the difference between two trees."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from msgspec import Struct

from backport.apply.ledger.delta import Delta
from backport.apply.ledger.own_lines import undone_by
from backport.apply.ledger.row import LedgerRow, rows_of
from backport.apply.ledger.trace import PRESENT, Trace, find_elsewhere
from backport.apply.lineage import FileHistory, Lineage
from backport.diff.encoding import plain
from backport.diff.lines import Lines, split_lines, trimmed
from backport.git import Entry, Tree
from backport.git.diff import FileDiff, changed_files
from backport.model import CommitId, ExtraChange

_SAME_FILE = 0.5
"""The share of lines that makes a file of the same name the same file."""


class SourceCommit(Struct, frozen=True):
    sha: CommitId
    parent: Tree
    changes: Sequence[FileDiff]
    lineage: Lineage | None = None
    """With it, a hunk that undoes a change of the release branch's own needs review."""


class _Course(Struct, frozen=True):
    """One change to a file, among the other source commits' changes to that file."""

    source: SourceCommit
    change: FileDiff
    earlier: list[tuple[str, FileDiff]]
    later: list[tuple[str, FileDiff]]

    @property
    def first(self) -> FileDiff:
        return self.earlier[0][1] if self.earlier else self.change

    @property
    def last(self) -> FileDiff:
        return self.later[-1][1] if self.later else self.change


class Ledger:
    """`sources` are in the order in which they apply. `after` is the backport of them all."""

    def __init__(self, sources: Sequence[SourceCommit], before: Tree, after: Tree) -> None:
        self._repo = before.repo
        self._before = before
        self._after = after
        self._sources = sources
        self._deltas: dict[tuple[str, str], Delta] = {}
        self._explained: set[str] = set()
        """Paths whose name, mode and unreadable content some source commit accounts for."""
        self._renames: dict[str, dict[str, str]] = {}

    def rows(self, *, search: bool = True) -> list[LedgerRow]:
        """With `search`, a hunk that is not in its place is looked for in every changed file."""
        rows: list[LedgerRow] = []
        traces: list[tuple[Trace, set[bytes], Lines]] = []
        traced_files: list[tuple[list[Trace], _Course, str]] = []
        homeless: list[tuple[LedgerRow, _Course]] = []
        for course in self._courses():
            own = rows_of(course.source.sha, course.change)
            rows += own
            old_path, path = self._paths(course)
            self._explained |= {old_path, path}
            entries = self._before.entry(old_path), self._after.entry(path)
            if not any(entries):
                homeless += [(row, course) for row in own]
                continue
            as_lines = all(e.is_file for e in (*entries, course.change.old, course.change.new) if e)
            for row in own:
                if not (row.hunk and as_lines):
                    self._judge_entries(row, course, path, *entries)
            if as_lines and course.change.hunks:
                found = list(self._trace([row for row in own if row.hunk], course, old_path, path))
                traces += found
                traced_files.append(([trace for trace, _, _ in found], course, old_path))
        troubled = homeless or any(trace.missing for trace, _, _ in traces)
        deltas = self._all_deltas if search and troubled else []
        for trace, added_earlier, base in traces:
            trace.conclude(deltas, added_earlier, base)
        for row, course in homeless:
            self._judge_homeless(row, course, deltas)
        for file in traced_files:
            self._mark_undone(*file)
        return rows

    def _mark_undone(self, traces: list[Trace], course: _Course, path: str) -> None:
        """Ask for a review of each hunk that cost the release branch a change of its own."""
        if not course.source.lineage:
            return
        lines = split_lines(plain(self._text(self._before, path)))
        history = FileHistory(course.source.lineage, path, course.first.old_path, lines)
        changes = [course.change, *(change for _, change in course.earlier + course.later)]
        picked = [hunk for change in changes for hunk in change.hunks]
        find = cache(lambda delta, edits: undone_by(delta, edits, picked, history))
        for trace in traces:
            row = trace.row
            if row.fate not in ("lost", "dropped") and (
                why := find(trace.delta, tuple(trace.edits))
            ):
                row.settle("adapted", f"{row.reason or ''} {why}".strip(), review=True)

    def extra_changes(self) -> list[ExtraChange]:
        """What the backport changes beyond the source's hunks. Ask for the rows first."""
        extras = [extra for delta in self._all_deltas for extra in delta.extra_changes()]
        for change in self._changes:
            if summary := self._unexplained(change):
                extras.append(ExtraChange(change.path, None, summary))
        return sorted(extras, key=lambda extra: (extra.path, extra.line or 0))

    def _unexplained(self, change: FileDiff) -> str:
        old, new = change.old, change.new
        own = [c for s in self._sources for c in s.changes if c.path == change.path]
        known = change.path in self._explained
        if old and new and old.mode != new.mode and not any(_changes_mode(c) for c in own):
            return f"mode {old.mode} becomes {new.mode}"
        if known:
            return ""
        if change.old_path != change.path:
            return f"renamed from {change.old_path}"
        if self._text(self._before, change.old_path) or self._text(self._after, change.path):
            return ""
        return "content changed" if old and new else f"{'new' if new else 'deleted'} file"

    def _courses(self) -> Iterator[_Course]:
        histories: dict[str, list[tuple[str, FileDiff]]] = {}
        places = []
        for source in self._sources:
            found = [histories.pop(change.old_path, []) for change in source.changes]
            for change, history in zip(source.changes, found, strict=True):
                places.append((source, change, history, len(history)))
                history.append((source.sha, change))
                histories[change.path] = history
        for source, change, history, index in places:
            yield _Course(source, change, history[:index], history[index + 1 :])

    def _paths(self, course: _Course) -> tuple[str, str]:
        """The file's path in the target and in the backport."""
        old_path, path = course.first.old_path, course.last.path
        if course.first.old and old_path not in self._before:
            moved = path if path in self._before else self._renamed(course)
            if moved and (old_path == path or path not in self._after):
                return moved, moved
            old_path = moved or old_path
        if path not in self._after:
            name = path.rpartition("/")[2]
            for change in self._changes:
                twin = not course.first.old and not change.old and change.new == course.last.new
                if (twin and change.path.endswith(f"/{name}")) or (
                    change.new and change.old_path == old_path and course.last.new
                ):
                    return old_path, change.path
            if old_path in self._after:
                return old_path, old_path
        return old_path, path

    def _renamed(self, course: _Course) -> str | None:
        """The target's name for a file that the source knows by another."""
        for change in self._changes:
            if change.old and change.old == course.first.old:
                return change.old_path
        if twin := self._namesake(course):
            return twin
        # One answer serves the whole series: git's search for renames is slow in a large tree.
        parents = [self._sources[0].parent, course.source.parent]
        parent = next((tree for tree in parents if course.first.old_path in tree), parents[0])
        if parent.id not in self._renames:
            files = changed_files(self._repo, parent.id, self._before.id, renames=True)
            self._renames[parent.id] = {f.old_path: f.path for f in files if f.old and f.new}
        return self._renames[parent.id].get(course.first.old_path)

    def _namesake(self, course: _Course) -> str | None:
        """The same file in a renamed folder. git gives up on renames when there are thousands."""
        name = course.first.old_path.rpartition("/")[2]
        old = course.first.old
        lines = set(self._lines(old)) - {b""} if old and old.is_file else set()
        shares = {
            path: len(lines & (theirs := set(self._lines(entry)))) / len(lines | theirs)
            for path in (self._before.named(name) if lines else ())
            if (entry := self._before.entry(path)) and entry.is_file
            if path not in course.source.parent
        }
        return max(
            (p for p in shares if shares[p] > _SAME_FILE), key=shares.__getitem__, default=None
        )

    @cached_property
    def _changes(self) -> list[FileDiff]:
        return changed_files(self._repo, self._before.id, self._after.id, renames=True)

    @cached_property
    def _all_deltas(self) -> list[Delta]:
        as_picked = {(c.path, c.new) for source in self._sources for c in source.changes}
        traced = {path for pair in self._deltas for path in pair}
        for change in self._changes:
            if change.path not in traced and (change.path, change.new) not in as_picked:
                old_path = change.path if change.old_path in traced else change.old_path
                self._delta(old_path, change.path)
        return list(self._deltas.values())

    def _delta(self, old_path: str, path: str) -> Delta:
        if (old_path, path) not in self._deltas:
            texts = self._text(self._before, old_path), self._text(self._after, path)
            self._deltas[old_path, path] = Delta(path, *texts)
        return self._deltas[old_path, path]

    def _text(self, tree: Tree, path: str) -> bytes:
        content = tree.read(path) or b""
        return b"" if b"\0" in content[:8000] else content

    def _lines(self, entry: Entry | None) -> Lines:
        return trimmed(split_lines(self._repo.blob(entry.id))) if entry else ()

    def _trace(
        self, rows: list[LedgerRow], course: _Course, old_path: str, path: str
    ) -> Iterator[tuple[Trace, set[bytes], Lines]]:
        change = course.change
        base, source = self._lines(change.old), self._lines(change.new)
        windows = self._delta(old_path, path).windows(base, source, change.hunks)
        added_later, removed_later = _changed_lines(course.later)
        added_earlier = set(_changed_lines(course.earlier)[0])
        for row, window in zip(rows, windows, strict=True):
            trace = Trace(row, window)
            trace.claim_exact(added_later, removed_later)
            if trace.removed == trace.added:
                self._judge_white_space(row, old_path, path)
            else:
                yield trace, added_earlier, base

    def _judge_white_space(self, row: LedgerRow, old_path: str, path: str) -> None:
        """For a hunk that changes only line endings or trailing space."""
        assert row.hunk
        wanted = b"".join(row.hunk.added)
        before, after = self._text(self._before, old_path), self._text(self._after, path)
        if wanted not in after and plain(wanted) not in plain(after).removesuffix(b"\n"):
            row.settle("dropped", "It changes only white space, and the backport has its own.")
        elif before == after:
            row.settle("present", PRESENT)

    def _judge_entries(
        self, row: LedgerRow, course: _Course, path: str, before: Entry | None, after: Entry | None
    ) -> None:
        change = course.change
        # Each trait that the row changes: as the pick has it, then the target and the backport.
        traits: list[tuple[object, ...]] = []
        if not (change.old and change.new):
            traits.append((bool(change.new), bool(before), bool(after)))
        if _changes_mode(change):
            traits.append(_of("mode", change.new, before, after))
        if (row.hunk or not change.hunks) and _of("id", change.old)[0] != _of("id", change.new)[0]:
            traits.append(_of("id", change.new, before, after))
        if change.old_path != change.path and not row.hunk:
            traits.append((True, change.path in self._before, path == change.path))
        if all(wanted == made for wanted, _, made in traits):
            if all(wanted == found for wanted, found, _ in traits) and not course.earlier:
                row.settle("present", PRESENT)
            elif not change.hunks and self._replaces_own(course, path, before, after):
                row.settle("adapted", "It replaces the release branch's own version.", review=True)
        elif course.later and (before != after or course.last.new == after):
            row.settle("adapted", f"{course.later[0][0][:9]}, also picked, rewrote it.")
        elif all(made != found for wanted, found, made in traits if wanted != made):
            row.settle("adapted", "The backport changes this file in another way.", review=True)
        else:
            row.settle("lost", "The backport does not make this change to the file.")

    def _replaces_own(
        self, course: _Course, path: str, before: Entry | None, after: Entry | None
    ) -> bool:
        lineage = course.source.lineage
        if not lineage or not before or before.id in _of("id", course.first.old, after):
            return False
        return before.id not in _of("id", lineage.fork.entry(path))

    def _judge_homeless(self, row: LedgerRow, course: _Course, deltas: Sequence[Delta]) -> None:
        """For a file that is in neither the target nor the backport."""
        folder = course.first.old_path.rpartition("/")[0]
        while folder and folder not in course.source.parent:
            folder = folder.rpartition("/")[0]
        if course.last.new is None and (course.later or not course.first.old):
            last = course.later[-1][0] if course.later else None
            reason = last and f"{last[:9]}, also picked, deleted this file."
            row.settle("adapted" if last else "landed", reason)
        elif course.last.new is None:
            row.settle("present", "The target does not have this file either.")
        elif row.hunk and find_elsewhere(row, trimmed(row.hunk.added), deltas):
            return
        elif course.first.old:
            row.settle("dropped", "The target does not have this file.")
        elif folder not in self._before and folder in self._sources[0].parent:
            row.settle("dropped", f"The target does not have {folder}/.")
        else:
            row.settle("lost", "The backport lacks this new file.")


def _changes_mode(change: FileDiff) -> bool:
    return bool(change.old and change.new and change.old.mode != change.new.mode)


def _of(trait: str, *entries: Entry | None) -> tuple[str | None, ...]:
    return tuple(getattr(entry, trait, None) for entry in entries)


def _changed_lines(
    changes: Iterable[tuple[str, FileDiff]],
) -> tuple[dict[bytes, str], dict[bytes, str]]:
    """The lines that these changes add and remove, each with the commit that does so."""
    added: dict[bytes, str] = {}
    removed: dict[bytes, str] = {}
    for sha, change in changes:
        for hunk in change.hunks:
            added |= dict.fromkeys(trimmed(hunk.added), sha)
            removed |= dict.fromkeys(trimmed(hunk.removed), sha)
    return added, removed
