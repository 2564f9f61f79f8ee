"""Writes commits that keep their author, and follow the user's signing config."""

import os
import re
from functools import cached_property

from backport.errors import GitError
from backport.git.objects import Commit
from backport.git.repo import Repo

_IDENTITY = re.compile(rb"(?P<name>.*?) ?<(?P<email>.*)> *(?P<date>.*)")
_NOBODY = {"GIT_COMMITTER_NAME": "backport", "GIT_COMMITTER_EMAIL": "backport@invalid"}


def as_utf8(commit: Commit, field: bytes) -> bytes:
    """Recode a field as `git cherry-pick` does, if the commit declares an encoding."""
    try:
        return field.decode(commit.encoding).encode() if commit.encoding else field
    except (LookupError, UnicodeError):  # git also keeps the bytes then.
        return field


def person(identity: bytes) -> bytes:
    """`Name <email>`, without the date."""
    return identity[: identity.rfind(b">") + 1]


class CommitWriter:
    def __init__(self, repo: Repo, *, trial: bool = False) -> None:
        """Commits of a `trial` are thrown away, so they need no key and no identity."""
        self._repo = repo
        self._trial = trial

    @cached_property
    def _identity(self) -> bytes | None:
        done = self._repo.attempt("var", "GIT_COMMITTER_IDENT")
        if done.code and not self._trial:
            raise GitError(
                "git does not know who you are.",
                "Set user.name and user.email with `git config`.",
            )
        return None if done.code else person(done.out)

    @property
    def committer(self) -> bytes:
        return self._identity or b"backport <backport@invalid>"

    @cached_property
    def _signs(self) -> bool:
        # `commit-tree` does not read this key itself.
        return not self._trial and self._repo.config("commit.gpgSign", "bool") == "true"

    def write(self, tree: str, parent: str, message: bytes, like: Commit) -> str:
        """A commit with the author and date of `like`."""
        author = _IDENTITY.fullmatch(as_utf8(like, like.author))
        if not author:
            raise GitError(f"The author of {like.sha} is malformed.", "Pick it by hand.")
        env = {
            "GIT_AUTHOR_NAME": os.fsdecode(author["name"] or author["email"]),
            "GIT_AUTHOR_EMAIL": os.fsdecode(author["email"]),
            "GIT_AUTHOR_DATE": "@" + os.fsdecode(author["date"]),
            **({} if self._identity else _NOBODY),
        }
        sign = "-S" if self._signs else "--no-gpg-sign"
        command = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", sign, "-p", parent, tree)
        return self._repo.text(*command, input=message, env=env)
