"""Runs git in one repository, and reads and writes its objects."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from backport import secrets
from backport.errors import GitError, UsageError
from backport.git.objects import TREE_MODE, Commit, Entry, Tree, parse_commit, parse_tree

try:
    from git.cmd import Git
except ImportError as error:  # GitPython looks for git while it is imported.
    raise GitError("git was not found.", "Install git 2.38 or newer.") from error

OLDEST_GIT = (2, 38)
_OBJECT_HEADER = re.compile(rb"([0-9a-f]+) \w+ (\d+)\n")
# Set by git for hooks and aliases. They would point our worktrees at the user's index.
_CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# These overrule the options that we give.
_TASTE_VARIABLES = (
    "GIT_DIFF_OPTS",
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)


@dataclass(frozen=True)
class Finished:
    code: int
    out: bytes
    err: str


class Repo:
    """Paths are `str` (see `os.fsdecode`), file content is `bytes`, and ids are full."""

    def __init__(self, git_dir: Path, root: Path | None) -> None:
        self.git_dir = git_dir
        """Shared by all worktrees."""
        self.root = root
        """The user's checkout. None in a bare clone."""
        self._git = Git(root or git_dir)
        self._reader: Git.AutoInterrupt | None = None
        self._folders: dict[str, dict[str, Entry]] = {}
        self._commits: dict[str, Commit] = {}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Repo]:
        """Open the repository that holds `path`."""
        finder = cls(path, path)
        if finder._git.version_info < OLDEST_GIT:
            version = ".".join(map(str, finder._git.version_info))
            raise GitError(f"git {version} is too old.", "Install git 2.38 or newer.")
        found = finder.attempt(
            "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel"
        )
        # Without a checkout, git prints the first answer and then fails.
        folders = [Path(os.fsdecode(line)) for line in found.out.splitlines()]
        if not folders:
            reason = found.err.removeprefix("fatal: ")
            raise UsageError(reason, "Run backport inside a clone of the project.")
        for name in (*_CHECKOUT_VARIABLES, *_TASTE_VARIABLES):
            os.environ.pop(name, None)
        repo = cls(folders[0], folders[1] if len(folders) > 1 else None)
        try:
            yield repo
        finally:
            repo.forget()

    def main_checkout(self) -> Path | None:
        """The checkout that holds the repository. None for a bare one."""
        if self.git_dir.name == ".git":
            return None if self.config("core.bare", "bool") == "true" else self.git_dir.parent
        return None

    def move_to(self, root: Path | None) -> None:
        """Run git in another checkout of this repository, or in none."""
        self.forget()
        self.root = root
        self._git = Git(root or self.git_dir)

    def forget(self) -> None:
        """Stop the helper process and drop what a fetch may have outdated."""
        if self._reader and self._reader.proc:
            self._reader.proc.kill()
            self._reader.proc.communicate()
        self._reader = None
        self._commits.clear()

    def attempt(
        self,
        *args: str,
        input: bytes = b"",
        env: Mapping[str, str] | None = None,
        credentials: bool = False,
    ) -> Finished:
        """Run git. Only with `credentials` do its helpers and hooks see a forge token."""
        hidden = {} if credentials else dict.fromkeys(secrets.token_variables(), "")
        running = self._git.execute(
            [Git.GIT_PYTHON_GIT_EXECUTABLE, *args],
            as_process=True,
            istream=subprocess.PIPE,
            env={**hidden, **(env or {})},
        )
        assert running.proc
        out, err = running.proc.communicate(input)
        reason = secrets.redact(err.decode(errors="replace").strip())
        return Finished(running.proc.returncode, out, reason)

    def run(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run git and return its output, or raise with git's own reason."""
        done = self.attempt(*args, input=input, env=env)
        if done.code:
            command = secrets.redact(" ".join(args))
            raise GitError(f"`git {command[:200]}` failed: {done.err}")
        return done.out

    def text(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Like `run`, decoded and without the final newline."""
        return os.fsdecode(self.run(*args, input=input, env=env)).removesuffix("\n")

    def config(self, key: str, kind: str | None = None) -> str | None:
        done = self.attempt("config", *([f"--type={kind}"] if kind else []), "--get", key)
        return None if done.code else os.fsdecode(done.out).removesuffix("\n")

    def find(self, revision: str) -> str | None:
        """The commit that a revision names, if any. Safe for users' text."""
        if "\0" in revision:
            return None
        done = self.attempt(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
        found = done.out.decode().strip()
        return found if done.code == 0 and not found.startswith("^") else None

    def resolve(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        raise UsageError(
            f"{revision!r} does not name one commit in this repository.",
            "Check the spelling, or fetch the branch that holds it.",
        )

    def has(self, object_id: str) -> bool:
        return self.attempt("cat-file", "-e", "--end-of-options", object_id).code == 0

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant).code == 0

    def merge_base(self, one: str, other: str) -> str | None:
        return self.attempt("merge-base", one, other).out.decode().strip() or None

    def blob(self, object_id: str) -> bytes:
        return self._object(object_id)[1]

    def commit(self, sha: str) -> Commit:
        """Read a commit as it is stored, so a shallow clone still tells its parents."""
        if sha not in self._commits:
            self._commits[sha] = parse_commit(*self._object(sha))
        return self._commits[sha]

    def tree(self, commit_or_tree: str) -> Tree:
        return Tree(self, self._object(f"{commit_or_tree}^{{tree}}")[0])

    def folder(self, tree_id: str) -> dict[str, Entry]:
        """The entries of one tree object, by name."""
        if tree_id not in self._folders:
            self._folders[tree_id] = parse_tree(self.blob(tree_id), len(tree_id) // 2)
        return self._folders[tree_id]

    def empty_tree(self) -> str:
        return self.text("mktree")

    def write_blob(self, content: bytes) -> str:
        return self.text("hash-object", "-w", "--stdin", "--no-filters", input=content)

    def edit_tree(self, tree_id: str, edits: Mapping[str, Entry | None]) -> str:
        """A copy of a tree with these paths set, or removed where the value is None."""
        return self._edit_folder(tree_id, edits) or self.empty_tree()

    def _edit_folder(self, tree_id: str | None, edits: Mapping[str, Entry | None]) -> str | None:
        entries: dict[str, Entry | None] = dict(self.folder(tree_id)) if tree_id else {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            else:
                entries[name] = entry
        for name, inner in below.items():
            old = entries.get(name)
            old_folder = old.id if old and old.is_folder else None
            if new_folder := self._edit_folder(old_folder, inner):
                entries[name] = Entry(TREE_MODE, new_folder)
            elif old_folder:
                entries[name] = None
        listing = "".join(f"{e.mode} {e.kind} {e.id}\t{name}\0" for name, e in entries.items() if e)
        return (
            self.text("mktree", "-z", "--missing", input=os.fsencode(listing)) if listing else None
        )

    def _object(self, name: str) -> tuple[str, bytes]:
        # GitPython's own reader refuses the ids of a SHA-256 repository.
        if not self._reader:
            self._reader = self._git.execute(
                [Git.GIT_PYTHON_GIT_EXECUTABLE, "cat-file", "--batch"],
                as_process=True,
                istream=subprocess.PIPE,
            )
        reader = self._reader.proc
        assert reader and reader.stdin and reader.stdout
        reader.stdin.write(os.fsencode(name) + b"\n")
        reader.stdin.flush()
        found = _OBJECT_HEADER.fullmatch(reader.stdout.readline())
        if not found:
            self.forget()  # A reader that could not fetch the object has died.
            raise GitError(
                f"Object {name} is not in this repository.",
                "Fetch it; a shallow clone may need `git fetch --unshallow`.",
            )
        content = reader.stdout.read(int(found[2]))
        reader.stdout.read(1)
        return found[1].decode(), content
