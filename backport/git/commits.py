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
    """Recode a field as `git cherry-pick` does. Stray bytes are taken for Latin-1, as git does."""
    if commit.encoding:
        try:
            return field.decode(commit.encoding).encode()
        except (LookupError, UnicodeError):  # The bytes stay, and so will the declaration.
            return field
    text = field.decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) & 0xFF), text).encode()


def _encoding_of(content: bytes, like: Commit) -> str:
    try:
        content.decode()
    except UnicodeDecodeError:
        return like.encoding or "UTF-8"
    return "UTF-8"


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
        encoding = f"i18n.commitEncoding={_encoding_of(message + author[0], like)}"
        command = ("-c", encoding, "commit-tree", sign, "-p", parent, tree)
        done = self._repo.attempt(*command, input=message, env=env)
        if done.code:
            raise GitError(
                f"git could not {'sign' if self._signs else 'write'} the commit: {done.err}",
                "commit.gpgSign is set: check user.signingKey and gpg.format." * self._signs,
            )
        return done.out.decode().strip()
