"""Commits and trees as values."""

import os

from msgspec import Struct

from backport.model import CommitId, TreeId

TREE_MODE = "040000"
SUBMODULE_MODE = "160000"
RECORD_HEADER = b"backport"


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
    sha: CommitId
    tree: TreeId
    parents: tuple[CommitId, ...]
    author: bytes
    """`Name <email> seconds zone`, as stored."""
    message: bytes
    encoding: str | None
    signed: bool = False
    record: bytes = b""
    """Our own header, which says how the commit was made."""

    @property
    def text(self) -> str:
        """The message, for people to read."""
        try:
            return self.message.decode(self.encoding or "utf-8", errors="replace")
        except LookupError:  # git stores any name as an encoding.
            return self.message.decode(errors="replace")

    @property
    def subject(self) -> str:
        return subject_of(self.text)


def subject_of(message: str) -> str:
    """The first paragraph of a commit message, as one line."""
    return " ".join(message.replace("\r", "").strip().partition("\n\n")[0].split())


def parse_commit(sha: str, raw: bytes) -> Commit:
    head, _, message = raw.partition(b"\n\n")
    fields = [line.partition(b" ")[::2] for line in head.split(b"\n")]
    last = dict(fields)
    return Commit(
        sha=CommitId(sha),
        tree=TreeId(last[b"tree"].decode()),
        parents=tuple(CommitId(value.decode()) for key, value in fields if key == b"parent"),
        author=last[b"author"],
        message=message,
        encoding=last.get(b"encoding", b"").decode() or None,
        signed=any(key.startswith(b"gpgsig") for key in last),
        record=last.get(RECORD_HEADER, b""),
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
