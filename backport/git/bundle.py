"""Moves commits between machines as a bundle, and changes no ref on either."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from backport.errors import UsageError
from backport.git.commands import input_lines
from backport.git.repo import Repo

_LONGEST_HEADER = 1 << 20


def create(repo: Repo, heads: Mapping[str, str], bases: Collection[str]) -> bytes:
    """Bundle these refs, without what `bases` reach. `git bundle create` would need real refs."""
    sha256 = any(len(sha) == 64 for sha in heads.values())
    header = ["# v3 git bundle", "@object-format=sha256"] if sha256 else ["# v2 git bundle"]
    header += [f"-{base}" for base in sorted(bases)]
    header += [f"{sha} {name}" for name, sha in heads.items()]
    wanted = input_lines([*heads.values(), *(f"^{base}" for base in bases)])
    pack = repo.run("pack-objects", "--revs", "--stdout", "-q", input=wanted)
    return "\n".join([*header, "", ""]).encode() + pack


def unpack(repo: Repo, path: Path) -> None:
    """Store a bundle's objects, with git's checks for malformed trees and commits."""
    content = path.read_bytes()
    header = re.match(rb"# v[23] git bundle\n(?:[^\n]+\n)*\n", content[:_LONGEST_HEADER])
    if not header:
        raise UsageError(f"{path} is not a git bundle.", "Make the report folder again.")
    done = repo.attempt("unpack-objects", "-q", "--strict", input=content[header.end() :])
    repo.forget()
    if done.code:
        raise UsageError(
            f"The commits in {path} cannot be used here: {done.err}",
            "Fetch the target branch, or make the report folder again.",
        )
