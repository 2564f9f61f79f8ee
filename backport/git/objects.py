"""Commits and trees as values."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from backport.git.repo import Repo

FILE_MODE = "100644"
TREE_MODE = "040000"
SUBMODULE_MODE = "160000"


class Entry(Struct, frozen=True):
    mode: str
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode == TREE_MODE

    @property
    def is_file(self) -> bool:
        """A regular file: not a folder, symlink or submodule."""
        return self.mode.startswith("100")

    @property
    def kind(self) -> str:
        return {TREE_MODE: "tree", SUBMODULE_MODE: "commit"}.get(self.mode, "blob")


class Commit(Struct, frozen=True):
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: bytes
    """`Name <email> seconds zone`, as stored."""
    message: bytes
    encoding: str | None
    signed: bool = False

    @property
    def text(self) -> str:
        """The message, for people to read."""
        try:
            return self.message.decode(self.encoding or "utf-8", errors="replace")
        except LookupError:  # git stores any name as an encoding.
            return self.message.decode(errors="replace")

    @property
    def subject(self) -> str:
        return " ".join(self.text.replace("\r", "").strip().partition("\n\n")[0].split())


def parse_commit(sha: str, raw: bytes) -> Commit:
    head, _, message = raw.partition(b"\n\n")
    fields = [line.partition(b" ")[::2] for line in head.split(b"\n")]
    last = dict(fields)
    return Commit(
        sha=sha,
        tree=last[b"tree"].decode(),
        parents=tuple(value.decode() for key, value in fields if key == b"parent"),
        author=last[b"author"],
        message=message,
        encoding=last.get(b"encoding", b"").decode() or None,
        signed=any(key.startswith(b"gpgsig") for key in last),
    )


def parse_tree(raw: bytes, id_size: int) -> dict[str, Entry]:
    entries = {}
    start = 0
    while start < len(raw):
        end = raw.index(b"\0", start)
        mode, _, name = raw[start:end].partition(b" ")
        start = end + 1 + id_size
        entries[os.fsdecode(name)] = Entry(mode.decode().zfill(6), raw[end + 1 : start].hex())
    return entries


class Tree:
    """The files of one commit. Looking up a path costs its depth, not the tree's size."""

    def __init__(self, repo: Repo, tree_id: str) -> None:
        self.repo = repo
        self.id = tree_id

    def entry(self, path: str) -> Entry | None:
        found: Entry | None = Entry(TREE_MODE, self.id)
        for name in filter(None, path.split("/")):
            if found is None or not found.is_folder:
                return None
            found = self.repo.folder(found.id).get(name)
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
        names, ending = self._names, os.fsencode(f"{name}\0")
        paths, at = [], -1
        while name and (at := names.find(ending, at + 1)) >= 0:
            if names[at - 1] in b"/\0":
                start = names.rfind(b"\0", 0, at) + 1
                paths.append(os.fsdecode(names[start:at]) + name)
        return paths

    @cached_property
    def _names(self) -> bytes:
        return b"\0" + self.repo.recall(
            "ls-tree", "-r", "-z", "--name-only", "--full-tree", self.id
        )

    @cached_property
    def files(self) -> dict[str, Entry]:
        """Everything but folders, by path."""
        files = {}
        listing = self.repo.recall("ls-tree", "-r", "-z", "--full-tree", self.id)
        for row in os.fsdecode(listing).split("\0")[:-1]:
            about, _, path = row.partition("\t")
            mode, _, object_id = about.split()
            files[path] = Entry(mode, object_id)
        return files
