"""Replays resolutions that `git rerere` recorded. Its cache is only read.

`git rerere` itself needs a checkout, and records each conflict that it sees. So its key is computed
here: the hash of each conflict's two sides, in sorted order, each ended by a zero byte.
"""

import hashlib
from collections.abc import Iterable

from backport.diff import markers
from backport.diff.markers import Sides
from backport.git import Repo
from backport.git.merge import Merge, merge_texts

_SHA1_DIGITS = 40


def has_resolutions(repo: Repo) -> bool:
    recorded = any((repo.git_dir / "rr-cache").glob("*/postimage*"))
    return recorded and repo.config("rerere.enabled", "bool") != "false"


def replay(repo: Repo, path: str, merges: Iterable[Merge]) -> bytes | None:
    """Return the file as a recorded resolution leaves it, if there is one.

    The conflict style decides how far a conflict reaches, and so its key. Pass a merge in each.
    """
    for merge in merges:
        image, sides = _normalised(repo.tree(merge.tree).read(path) or b"", merge.label)
        key = hashlib.new("sha1" if len(merge.tree) == _SHA1_DIGITS else "sha256", sides)
        for after in sorted((repo.git_dir / "rr-cache" / key.hexdigest()).glob("postimage*")):
            before = after.with_name(after.name.replace("post", "pre"))
            if not before.is_file():
                continue
            content = merge_texts(repo, before.read_bytes(), image, after.read_bytes(), merge.label)
            if merge.label.encode() not in content:
                return content
    return None


def _normalised(merged: bytes, label: str) -> tuple[bytes, bytes]:
    """Return the file as rerere stores it, and what rerere hashes."""
    before_label = merged.partition(b" " + label.encode())[0]
    size = len(before_label) - len(before_label.rstrip(b"<"))
    image, hashed = [], []
    for part in markers.split(merged, label):
        if isinstance(part, Sides):
            one, other = sorted((b"".join(part.target), b"".join(part.source)))
            hashed.append(one + b"\0" + other + b"\0")
            image.append(b"%s\n%s%s\n%s%s\n" % (b"<" * size, one, b"=" * size, other, b">" * size))
        else:
            image += part
    return b"".join(image), b"".join(hashed)
