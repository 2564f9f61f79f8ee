"""Reads a remote's current branches, without moving any ref of the user's."""

import os
from functools import cached_property

from backport.errors import GitError
from backport.git.repo import Repo

_HEADS = "refs/heads/"
_FETCH = (
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-prune",
    "--no-write-fetch-head",
    "--no-auto-maintenance",
    "--no-recurse-submodules",
    "--refmap=",
)


class Remote:
    def __init__(self, repo: Repo, name: str) -> None:
        self.repo = repo
        self.name = name

    @cached_property
    def _listing(self) -> list[list[str]]:
        out = self._talk("ls-remote", "--symref", "--", self.name, "HEAD", f"{_HEADS}*")
        return [line.split("\t") for line in os.fsdecode(out).split("\n") if line]

    @cached_property
    def branches(self) -> dict[str, str]:
        """Each branch's tip."""
        return {
            ref.removeprefix(_HEADS): value
            for value, ref in self._listing
            if ref.startswith(_HEADS) and not value.startswith("ref: ")
        }

    @property
    def default_branch(self) -> str | None:
        heads = (value for value, ref in self._listing if ref == "HEAD")
        name = next(heads, "").removeprefix(f"ref: {_HEADS}")
        return name if name in self.branches else None

    def current_tip(self, branch: str) -> str | None:
        """Ask again, and fetch the branch if it is there."""
        for cached in ("_listing", "branches"):
            self.__dict__.pop(cached, None)
        return self.fetch_branch(branch) if branch in self.branches else None

    def fetch_branch(self, branch: str) -> str:
        tip = self.branches[branch]
        # Having the commit is not enough: a killed fetch can leave it without its trees.
        if self.repo.find(f"refs/remotes/{self.name}/{branch}") != tip:
            self.fetch(_HEADS + branch)
        return tip

    def fetch(self, *wanted: str, unshallow: bool = False) -> None:
        self._talk(*_FETCH, *(["--unshallow"] if unshallow else []), "--", self.name, *wanted)
        self.repo.forget()

    def _talk(self, *args: str) -> bytes:
        done = self.repo.attempt(*args, credentials=True)
        if done.code:
            raise GitError(
                f"git could not fetch from {self.name}: {done.err}",
                "Check the remote's address, your network and your credentials.",
            )
        return done.out
