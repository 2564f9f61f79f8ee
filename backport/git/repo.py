"""Reads and writes the objects of one repository."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

from backport.errors import GitError, UsageError
from backport.git.batch import Batch
from backport.git.commands import Commands, find_repository, input_lines
from backport.git.failures import failure
from backport.git.objects import TREE_MODE, Commit, Entry, parse_commit, parse_tree
from backport.git.promisor import Promisor, promisors_in
from backport.limits import MIB
from backport.memory import remembering
from backport.model import CommitId, TreeId
from backport.phrases import some

_CACHED_BLOB_BYTES = 8 * MIB
# They must fit in a pipe, or git and we would each wait for the other to read.
_REQUESTS_AT_ONCE = 50
_LIST_TREE = ("ls-tree", "-r", "-z", "--full-tree")
_SHORT_ID = re.compile(r"[0-9a-f]{7,39}")
_FULL_ID = re.compile(r"[0-9a-f]{40,64}")
_OBJECT_HEADER = re.compile(rb"([0-9a-f]+) \w+ (\d+)\n")


class Repo(Commands):
    """A git repository. Paths are `str` (see `os.fsdecode`), content is `bytes`, ids are full."""

    def __init__(self, git_dir: Path, root: Path | None) -> None:
        super().__init__(git_dir, root)
        self.is_copy = False
        """Another machine sent it. It has the files of few commits, and those of submodules."""
        self._reader = Batch(lambda: self._start("cat-file", "--batch-command"))
        self._tree_writer = Batch(lambda: self._start("mktree", "-z", "--missing", "--batch"))
        self._folders: dict[str, dict[str, Entry]] = {}
        self._blobs: dict[str, bytes] = {}
        self._blob_bytes = 0
        self._trees: dict[str, TreeId] = {}
        self._commits: dict[str, Commit] = {}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Repo]:
        """Open the repository that holds `path`."""
        repo = cls(*find_repository(path))
        try:
            with remembering():
                yield repo
        finally:
            repo.forget()
            if "isolation" in vars(repo):
                vars(repo).pop("isolation").remove()

    @contextmanager
    def for_thread(self) -> Iterator[Repo]:
        """Open the repository again. Its batch processes can serve only one thread."""
        with Repo.open(self.root or self.git_dir) as repo:
            repo.env, repo.credentials = dict(self.env), dict(self.credentials)
            yield repo

    @cached_property
    def promisor(self) -> Promisor | None:
        """None unless this is a partial clone."""
        if not promisors_in(self.settings):
            return None

        def run(args: Sequence[str], input: bytes) -> str | None:
            done = self.attempt(*args, input=input, credentials=True)
            return done.err if done.code else None

        check = ("cat-file", "--batch-check=%(objectname)")
        checker = Batch(lambda: self._start(*check, env=self.isolation.offline))
        return Promisor(self.settings, checker, run)

    @property
    def unfinished_search(self) -> str | None:
        """Say what a search for renames had to do without, if anything."""
        if not (self.promisor and self.promisor.not_searched):
            return None
        names = some(sorted(self.promisor.not_searched))
        return f"The search for renames left out {names}, which this partial clone could not fetch."

    def main_checkout(self) -> Path | None:
        """The checkout that holds the repository. None for a bare one."""
        is_bare = self.git_dir.name != ".git" or self.config("core.bare", "bool") == "true"
        return None if is_bare else self.git_dir.parent

    def move_to(self, root: Path | None) -> None:
        """Run git in another checkout of this repository, or in none."""
        self.forget()
        self.root = root

    def forget(self) -> None:
        """Stop the batch processes and clear the cache that a fetch can make out of date."""
        self._reader.stop()
        self._tree_writer.stop()
        if promisor := vars(self).get("promisor"):
            promisor.stop()
        self._commits.clear()

    def find(self, revision: str) -> CommitId | None:
        """The commit that a revision names, if any. Safe for users' text."""
        if "\0" in revision or "\n" in revision:
            return None
        if revision.startswith(":/"):  # All that follows it would be part of the pattern.
            found = self._find(revision)
            return found and self._find(f"{found}^{{commit}}")
        found = self._find(f"{revision}^{{commit}}")
        if found and _SHORT_ID.fullmatch(revision) and not found.startswith(revision):
            # git prefers a ref of that name, except in what `git describe` prints.
            return self._find(f"tag-1-g{revision}^{{commit}}") or found
        return found

    def _find(self, name: str) -> CommitId | None:
        self._reader.send(os.fsencode(f"info {name}\n"))
        answer = self._reader.read_line()
        if not answer:  # Some revisions, such as an `@{upstream}` that is not set, make git exit.
            self._reader.stop()
        found = _OBJECT_HEADER.fullmatch(answer)
        return CommitId(found[1].decode()) if found else None

    def resolve(self, revision: str) -> CommitId:
        if found := self.find(revision):
            return found
        raise UsageError(
            f"{revision!r} does not name one commit in this repository.",
            "Check the spelling, or fetch the branch that holds it.",
        )

    def has(self, object_id: str) -> bool:
        return self.attempt("cat-file", "-e", "--end-of-options", object_id).code == 0

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant).code == 0

    def merge_base(self, one: str, other: str) -> CommitId | None:
        return CommitId(self.attempt("merge-base", one, other).out.decode().strip()) or None

    def size(self, object_id: str) -> int:
        return self._header("info", object_id)[1]

    def blob(self, object_id: str) -> bytes:
        """The checks read the same files again and again, and each request waits for git."""
        if (content := self._blobs.get(object_id)) is None:
            content = self._object(object_id)[1]
            if self._blob_bytes + len(content) > _CACHED_BLOB_BYTES:
                self._blobs, self._blob_bytes = {}, 0
            if len(content) <= _CACHED_BLOB_BYTES and _FULL_ID.fullmatch(object_id):
                self._blobs[object_id] = content
                self._blob_bytes += len(content)
        return content

    def content(self, entry: Entry | None) -> bytes:
        """Read a regular file. Anything else, or no entry, is empty."""
        return self.blob(entry.id) if entry and entry.is_file else b""

    def blobs(self, object_ids: Sequence[str]) -> Iterator[bytes]:
        """Read many blobs. git works on the next ones while we read the first."""
        if self.promisor:
            self.promisor.require({each: self.promisor.name_of(each) for each in object_ids})
        for first in range(0, len(object_ids), _REQUESTS_AT_ONCE):
            batch = object_ids[first : first + _REQUESTS_AT_ONCE]
            self._reader.send(input_lines(f"contents {each}" for each in batch))
            yield from [self._content(each, self._parse_header(each)[1]) for each in batch]

    def commit(self, sha: str) -> Commit:
        """Read a commit as it is stored, so that its parents are known in a shallow clone."""
        if sha not in self._commits:
            self._commits[sha] = parse_commit(*self._object(sha))
        return self._commits[sha]

    def tree(self, commit_or_tree: str) -> Tree:
        if not (tree_id := self._trees.get(commit_or_tree)):
            tree_id = TreeId(self._header("info", f"{commit_or_tree}^{{tree}}")[0])
            if _FULL_ID.fullmatch(commit_or_tree):
                self._trees[commit_or_tree] = tree_id
        return Tree(self, tree_id)

    def folder(self, tree_id: str) -> dict[str, Entry]:
        """The entries of one tree object, by name."""
        if tree_id not in self._folders:
            self._folders[tree_id] = parse_tree(self._object(tree_id)[1], len(tree_id) // 2)
        return self._folders[tree_id]

    def empty_tree(self) -> TreeId:
        return TreeId(self._write_tree(""))

    def write_blob(self, content: bytes) -> str:
        return self.text("hash-object", "-w", "--stdin", "--no-filters", input=content)

    def edit_tree(self, tree_id: TreeId, edits: Mapping[str, Entry | None]) -> TreeId:
        """A copy of a tree with these paths set, or removed where the value is None."""
        return TreeId(self._edit_folder(tree_id, edits) or self.empty_tree())

    def _edit_folder(self, tree_id: str | None, edits: Mapping[str, Entry | None]) -> str | None:
        entries: dict[str, Entry | None] = dict(self.folder(tree_id)) if tree_id else {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            else:
                entries[name] = entry
        for name, inner in below.items():
            old = entries.get(name)
            old_folder = old.id if old and old.is_folder else None
            if new_folder := self._edit_folder(old_folder, inner):
                entries[name] = Entry(TREE_MODE, new_folder)
            elif old_folder:
                entries[name] = None
        listing = "".join(f"{e.mode} {e.kind} {e.id}\t{name}\0" for name, e in entries.items() if e)
        return self._write_tree(listing) if listing else None

    def _write_tree(self, listing: str) -> str:
        self._tree_writer.send(os.fsencode(f"{listing}\0"))
        if tree_id := self._tree_writer.read_line():
            return tree_id.decode().strip()
        raise failure("mktree", self._tree_writer.stop())

    def _object(self, name: str) -> tuple[str, bytes]:
        object_id, size = self._header("contents", name)
        return object_id, self._content(name, size)

    def _content(self, name: str, size: int) -> bytes:
        content = self._reader.read(size)
        if self._reader.read(1) != b"\n":
            raise failure("cat-file", self._reader.stop())
        return content

    def _header(self, command: str, name: str) -> tuple[str, int]:
        if self.promisor and _FULL_ID.fullmatch(name):
            self.promisor.require_one(name)
        self._reader.send(os.fsencode(f"{command} {name}\n"))
        return self._parse_header(name)

    def _parse_header(self, name: str) -> tuple[str, int]:
        found = _OBJECT_HEADER.fullmatch(self._reader.read_line())
        if not found:
            self.forget()  # A reader that could not fetch the object has died.
            raise GitError(
                f"Object {name} is not in this repository.",
                "Fetch it; a shallow clone may need `git fetch --unshallow`.",
            )
        return found[1].decode(), int(found[2])


class Tree:
    """The files of one commit. Looking up a path costs its depth, not the tree's size."""

    def __init__(self, repo: Repo, tree_id: TreeId) -> None:
        self.repo = repo
        self.id = tree_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and (self.repo, self.id) == (other.repo, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def entry(self, path: str) -> Entry | None:
        found: Entry | None = Entry(TREE_MODE, self.id)
        for name in filter(None, path.split("/")):
            if found is None or not found.is_folder:
                return None
            found = self.repo.folder(found.id).get(name)
        if found and self.repo.promisor:
            self.repo.promisor.places[found.id] = self, path
        return found

    def __contains__(self, path: str) -> bool:
        return self.entry(path) is not None

    def read(self, path: str) -> bytes | None:
        """The content of a regular file, or None."""
        entry = self.entry(path)
        return self.repo.blob(entry.id) if entry and entry.is_file else None

    def listdir(self, path: str = "") -> dict[str, Entry]:
        entry = self.entry(path)
        return self.repo.folder(entry.id) if entry and entry.is_folder else {}

    def named(self, name: str) -> list[str]:
        """The paths of the files with this name, in any folder. Far cheaper than `files`."""
        return list(self._named(name))

    @cached_property
    def _named(self) -> Callable[[str], list[str]]:
        return cache(self._find_named)

    def _find_named(self, name: str) -> list[str]:
        names, ending = self._names, os.fsencode(f"{name}\0")
        paths, at = [], -1
        while name and (at := names.find(ending, at + 1)) >= 0:
            if names[at - 1] in b"/\0":
                start = names.rfind(b"\0", 0, at) + 1
                paths.append(os.fsdecode(names[start:at]) + name)
        return paths

    @cached_property
    def _names(self) -> bytes:
        return b"\0" + self.repo.recall(*_LIST_TREE, "--name-only", self.id)

    @cached_property
    def files(self) -> dict[str, Entry]:
        """Everything but folders, by path."""
        files = {}
        listing = self.repo.recall(*_LIST_TREE, self.id)
        for row in os.fsdecode(listing).split("\0")[:-1]:
            about, _, path = row.partition("\t")
            mode, _, object_id = about.split()
            files[path] = Entry(mode, object_id)
        if self.repo.promisor:
            self.repo.promisor.places |= {entry.id: (self, path) for path, entry in files.items()}
        return files
