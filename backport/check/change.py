"""The two trees under comparison."""

from collections.abc import Sequence
from functools import cache

from backport.check.problem import File
from backport.git import Tree
from backport.git.diff import changed_files


class Change:
    def __init__(self, before: Tree, after: Tree, sources: Sequence[Tree]) -> None:
        self.before = before
        self.after = after
        self.sources = tuple({tree.id: tree for tree in sources}.values())
        self.diffs = changed_files(after.repo, before.id, after.id, renames=True)
        self._old_paths = {diff.path: diff.old_path for diff in self.diffs}
        self.files = cache(self._read_files)

    @property
    def paths(self) -> list[str]:
        """The regular files that were added, changed or renamed."""
        return [diff.path for diff in self.diffs if diff.new and diff.new.is_file]

    def _read_files(self, suffixes: str | tuple[str, ...]) -> list[File]:
        """Return the added, changed or renamed files that have one of these suffixes."""
        return [self.file(path) for path in self.paths if path.endswith(suffixes)]

    def file(self, path: str) -> File:
        """Return any file of the new tree, changed or not."""
        old_path = self._old_paths.get(path, path)
        old = self.before.read(old_path)
        earlier = None if old is None else File(old_path, old, self.before, self.sources)
        content = self.after.read(path) or b""
        return File(path, content, self.after, self.sources, earlier, self.before)

    def old_files(self, suffixes: str | tuple[str, ...]) -> list[File]:
        """Return the old versions of the files that were changed, renamed or deleted."""
        paths = self.old_paths(suffixes)
        return [File(path, self.before.read(path) or b"", self.before) for path in paths]

    def leave_out(self, paths: set[str]) -> None:
        """Treat these files as unchanged. Call it before `files` is first used."""
        self.diffs = [diff for diff in self.diffs if diff.path not in paths]

    def old_paths(self, suffixes: str | tuple[str, ...]) -> list[str]:
        """The files of the old tree that were changed, renamed or deleted."""
        return [
            diff.old_path
            for diff in self.diffs
            if diff.old and diff.old.is_file and diff.old_path.endswith(suffixes)
        ]
