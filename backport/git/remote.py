"""Reads a remote's current branches, without moving any ref of the user's."""

import os
from collections.abc import Iterable
from functools import cached_property

from backport.errors import GitError
from backport.git.commands import input_lines
from backport.git.failures import CHECK_CONNECTION
from backport.git.promisor import FETCH
from backport.git.repo import Repo
from backport.model import CommitId

_HEADS = "refs/heads/"


class Remote:
    def __init__(self, repo: Repo, name: str) -> None:
        self.repo = repo
        self.name = name
        self._address = name
        self._env: dict[str, str] = {}
        self._fetched: set[str] = set()

    def _list(self, *patterns: str) -> list[list[str]]:
        out = self._run("ls-remote", "--symref", "--", self._address, *patterns)
        return [line.split("\t") for line in os.fsdecode(out).split("\n") if line]

    @cached_property
    def _listing(self) -> list[list[str]]:
        return self._list("HEAD", f"{_HEADS}*")

    @cached_property
    def branches(self) -> dict[str, CommitId]:
        """Each branch's tip."""
        return {
            ref.removeprefix(_HEADS): CommitId(value)
            for value, ref in self._listing
            if ref.startswith(_HEADS) and not value.startswith("ref: ")
        }

    @property
    def default_branch(self) -> str | None:
        heads = (value for value, ref in self._listing if ref == "HEAD")
        name = next(heads, "").removeprefix(f"ref: {_HEADS}")
        return name if name in self.branches else None

    def listed_tip(self, branch: str) -> CommitId | None:
        """Ask for the tip of one branch, and fetch nothing."""
        ref = _HEADS + branch
        rows = (row for row in self._list(ref) if not row[0].startswith("ref: "))
        return next((CommitId(value) for value, name in rows if name == ref), None)

    def current_tip(self, branch: str) -> CommitId | None:
        """List the branches again, then fetch this one and return its tip, if it exists."""
        for cached in ("_listing", "branches"):
            self.__dict__.pop(cached, None)
        return self.fetch_branch(branch) if branch in self.branches else None

    def fetch_branch(self, branch: str) -> CommitId:
        tip = self.branches[branch]
        # Having the commit is not enough: a killed fetch can leave it without its trees.
        if tip not in self._fetched and self.repo.find(f"refs/remotes/{self.name}/{branch}") != tip:
            self.fetch(_HEADS + branch)
            if not self.repo.has(tip):
                raise GitError(
                    f"{branch} on {self.name} was rewritten while it was fetched.",
                    "Run the command again.",
                )
        self._fetched.add(tip)
        return tip

    def fetch_tag(self, tag: str) -> CommitId | None:
        """Fetch a tag and return its commit, if the remote has that tag."""
        ref = f"refs/tags/{tag}"
        for value, name in self._list("refs/tags/*"):
            if name == ref:
                self.fetch(ref)
                return self.repo.find(value)
        return None

    def fetch_branches(self, names: Iterable[str], unshallow: bool = False) -> None:
        if refs := [_HEADS + name for name in names]:
            self.fetch(*refs, unshallow=unshallow)

    def fetch(self, *wanted: str, unshallow: bool = False) -> None:
        command = [*FETCH, "--unshallow"] if unshallow else FETCH
        self._run(*command, "--", self._address, input=input_lines(wanted))
        self.repo.forget()

    def _run(self, *args: str, input: bytes = b"") -> bytes:
        done = self.repo.attempt(*args, input=input, env=self._env, credentials=True)
        if done.code:
            raise GitError(f"git could not fetch from {self.name}: {done.err}", CHECK_CONNECTION)
        return done.out
