"""Replays resolutions that `git rerere` recorded. Its cache is only read.

`git rerere` itself needs a checkout, and records each conflict that it sees. So its key is worked
out here: the hash of each conflict's two sides, in sorted order, each ended by a zero byte.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from backport.apply.edits import split_lines
from backport.apply.encoding import plain
from backport.apply.lineage import FileHistory
from backport.apply.markers import Region, Sides
from backport.apply.promise import keeps_lines
from backport.apply.rules.interface import Clash, Decision
from backport.git.merge import merge_texts

if TYPE_CHECKING:
    from backport.apply.attempt import Attempt

_SHA1_DIGITS = 40


def replay(attempt: Attempt, path: str, blobs: Sequence[bytes]) -> tuple[bytes, Decision] | None:
    repo = attempt.repo
    cache = repo.git_dir / "rr-cache"
    if not any(cache.glob("*/postimage*")) or repo.config("rerere.enabled", "bool") == "false":
        return None
    # The style decides how far a conflict reaches, and so its key.
    for merge in (attempt.as_configured, attempt.merge):
        image, sides = _normalised(repo.tree(merge.tree).read(path) or b"", merge.label)
        key = hashlib.new("sha1" if len(merge.tree) == _SHA1_DIGITS else "sha256", sides)
        for after in sorted((cache / key.hexdigest()).glob("postimage*")):
            before = after.with_name(after.name.replace("post", "pre"))
            if not before.is_file():
                continue
            content = merge_texts(repo, before.read_bytes(), image, after.read_bytes(), merge.label)
            if merge.label.encode() not in content:
                return content, _decision(attempt, path, blobs, content)
    return None


def _normalised(merged: bytes, label: str) -> tuple[bytes, bytes]:
    """The file as rerere stores it, and what it hashes."""
    hashed = []

    def rewrite(conflict: re.Match[bytes]) -> bytes:
        one, other = sorted((conflict["ours"], conflict["theirs"]))
        hashed.append(one + b"\0" + other + b"\0")
        size = len(conflict["open"])
        return b"%s\n%s%s\n%s%s\n" % (b"<" * size, one, b"=" * size, other, b">" * size)

    opening = re.search(rb"(?m)^(<+) " + label.encode(), merged)
    size = len(opening[1]) if opening else 7
    pattern = (
        rb"(?ms)^(?P<open><{%d}) %s[^\n]*\n(?P<ours>.*?)(?:^\|{%d} .*?)?"
        rb"^={%d}\r?\n(?P<theirs>.*?)^>{%d} [^\n]*\n"
    ) % (size, label.encode(), size, size, size)
    return re.sub(pattern, rewrite, merged), b"".join(hashed)


def _decision(attempt: Attempt, path: str, blobs: Sequence[bytes], content: bytes) -> Decision:
    """A person made this resolution, but perhaps for a merge in the other direction."""
    files = Sides(*(split_lines(plain(blob)) for blob in blobs))
    history = FileHistory(attempt.lineage, path, path, files.target)
    whole = Clash(files, Region(files.base, files.target, files.source, 0, 0, 0), history)
    reason = "A resolution that git rerere had recorded was replayed."
    if keeps_lines(whole, split_lines(plain(content))):
        return Decision("rerere", "adapted", reason)
    return Decision("rerere", "adapted", f"{reason} It changes lines of the target's own.", True)
