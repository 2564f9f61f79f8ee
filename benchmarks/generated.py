"""Repositories with a long history, written through `git fast-import`."""

import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from benchmarks.measure import git


def create(clone: Path, history: Iterable[bytes]) -> None:
    """A bare repository, packed as a fresh clone is."""
    git(clone.parent, "init", "-q", "--bare", "--initial-branch=main", clone.name)
    with tempfile.TemporaryFile() as stream:
        stream.writelines(history)
        stream.seek(0)
        subprocess.run(["git", "fast-import", "--quiet"], cwd=clone, stdin=stream, check=True)
    git(clone, "repack", "-adfq")


def commit(branch: str, message: str, minute: int, files: Mapping[str, str]) -> Iterator[bytes]:
    when = 1_700_000_000 + 60 * minute
    text = f"commit refs/heads/{branch}\ncommitter A <a@example.invalid> {when} +0000\n"
    yield f"{text}data {len(message)}\n{message}\n".encode()
    for path, content in files.items():
        yield f"M 100644 inline {path}\ndata {len(content)}\n{content}\n".encode()


def point(ref: str, at: str = "main") -> bytes:
    """Start a branch or a tag where another branch is now."""
    return f"reset refs/{ref}\nfrom refs/heads/{at}\n\n".encode()
