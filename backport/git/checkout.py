"""The files of a commit, in a repository of their own, for a program to work on.

A worktree would share the user's refs, stash, hooks and config. This repository borrows only
objects. The program may change anything in it, and git runs what a config or a hook says. So we
never run git in it: we use the user's repository, with an index that the program cannot reach.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backport.errors import GitError
from backport.git.commands import AS_STORED
from backport.git.repo import Repo
from backport.git.worktree import unregister
from backport.temporary import make_empty, remove_tree

_SHA1_DIGITS = 40
_CONFIG = """\
[core]
repositoryFormatVersion = 1
[extensions]
objectFormat = {object_format}
[submodule]
active = .
"""
_PLAIN_INDEX = ("-c", "core.splitIndex=false", "-c", "core.untrackedCache=false")


class Checkout:
    def __init__(self, repo: Repo, path: Path, index: Path, git_dir: Path | None = None) -> None:
        """`git_dir` has the objects, if they are not the project's own but a submodule's."""
        self.repo, self.path, self.index = repo, path, index
        self.git_dir = git_dir or repo.git_dir

    def run(self, *args: str, input: bytes = b"", index: Path | None = None) -> str:
        where = ("-C", str(self.path), f"--git-dir={self.git_dir}", "--work-tree=.")
        env = {"GIT_INDEX_FILE": str(index or self.index)}
        settings = (*self.repo.without_hooks, *AS_STORED, *_PLAIN_INDEX)
        return self.repo.text(*settings, *where, *args, input=input, env=env)

    def untracked(self) -> list[str]:
        """List the files that git does not track, ignored or not."""
        return self.run("ls-files", "-z", "--others").split("\0")[:-1]

    def clear(self) -> None:
        unregister(self.path)
        self.index.unlink(missing_ok=True)
        make_empty(self.path)

    def checked_out_tree(self) -> str | None:
        with suppress(GitError):
            return self.run("write-tree") if self.index.exists() and self.path.is_dir() else None
        return None

    def check_out(self, commit: str, tree: str | None = None) -> None:
        """Move HEAD to `commit` and the files to `tree`. Unchanged files keep their times."""
        repo = self.repo
        if repo.promisor and self.git_dir == repo.git_dir:
            files = repo.tree(tree or commit).files.items()
            repo.promisor.require({entry.id: path for path, entry in files if entry.kind == "blob"})
        Path(f"{self.index}.lock").unlink(missing_ok=True)  # The caller holds a lock on all this.
        if before := self.checked_out_tree():
            # This drops the file times that git would trust, so damaged files are restored too.
            self.run("read-tree", before)
            self.run("update-index", "-q", "--ignore-missing", "--ignore-submodules", "--refresh")
        else:
            self.clear()
        self.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree or commit)
        self._write_repository(commit)

    def _write_repository(self, commit: str) -> None:
        """Make `.git` anew, as gitrepository-layout(5) describes it. Tags serve `git describe`."""
        own = self.path / ".git"
        remove_tree(own)
        for folder in ("objects/info", "refs/heads", "refs/tags"):
            (own / folder).mkdir(parents=True)
        tags = self.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        files: Mapping[str, str] = {
            "HEAD": commit,
            "config": _CONFIG.format(object_format=object_format(commit)),
            "objects/info/alternates": str(self.git_dir / "objects"),
            "packed-refs": tags,
        }
        for name, text in files.items():
            (own / name).write_bytes(os.fsencode(text and f"{text}\n"))
        shutil.copy2(self.index, own / "index")
        if (self.git_dir / "shallow").is_file():
            shutil.copyfile(self.git_dir / "shallow", own / "shallow")


def object_format(object_id: str) -> str:
    return "sha1" if len(object_id) == _SHA1_DIGITS else "sha256"


def object_folders(repo: Repo, git_dir: Path) -> list[Path]:
    """List the folder of a repository's objects, and those that it borrows from."""
    folders = [git_dir / "objects"]
    if (git_dir / "objects/info/alternates").exists():
        count = ("-c", "core.quotePath=false", f"--git-dir={git_dir}", "count-objects", "-v")
        rows = (row.partition(": ") for row in repo.text(*count).splitlines())
        folders += [Path(value) for key, _, value in rows if key == "alternate"]
    return folders
