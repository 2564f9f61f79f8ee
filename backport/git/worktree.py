"""A detached worktree of our own, beside the user's checkout."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from backport.errors import GitError
from backport.git.objects import SUBMODULE_MODE
from backport.git.repo import Repo

# The user's hooks and sparse patterns are meant for their own checkout.
_PLAIN = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.sparseCheckout=false")


class Worktree:
    """The caller holds a lock on `path` while it changes the worktree."""

    def __init__(self, repo: Repo, path: Path) -> None:
        self.repo = repo
        self.path = path

    def run(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        # Named outright: were `.git` gone, git would find the user's repository above us.
        where = (
            "-C",
            str(self.path),
            f"--git-dir={self.path / '.git'}",
            f"--work-tree={self.path}",
        )
        return self.repo.text(*_PLAIN, *where, *args, input=input, env=env)

    def paths(self, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
        """The output of a command that was given `-z`."""
        return self.run(*args, env=env).split("\0")[:-1]

    @property
    def admin_dir(self) -> Path | None:
        """Where git keeps this worktree's HEAD and index."""
        for link in (self.repo.git_dir / "worktrees").glob("*/gitdir"):
            points_at = link.parent / os.fsdecode(link.read_bytes()).removesuffix("\n")
            if points_at.resolve() == (self.path / ".git").resolve():
                return link.parent
        return None

    def check_out(self, commit: str, tree: str | None = None) -> None:
        """Move HEAD to `commit` and the files to `tree`. Unchanged files keep their times."""
        try:
            self._switch(commit, tree or commit)
        except GitError:
            # New, or left broken by a kill.
            self.remove()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            add = ("worktree", "add", "-q", "--detach", "--no-checkout", str(self.path), commit)
            self.repo.run(*_PLAIN, *add)
            self._switch(commit, tree or commit)

    def _switch(self, commit: str, tree: str) -> None:
        if admin_dir := self.admin_dir:
            for stale in admin_dir.glob("*.lock"):
                stale.unlink()
        self.run("update-ref", "--no-deref", "HEAD", commit)
        self.run("update-index", "-q", "--unmerged", "--ignore-missing", "--refresh")
        self.run("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)

    def fill_submodules(self, commit: str) -> None:
        tree = self.repo.tree(commit)
        if ".gitmodules" in tree and any(e.mode == SUBMODULE_MODE for e in tree.files.values()):
            # `--init` would write to the user's config, which worktrees share.
            update = ("submodule", "update", "--quiet", "--recursive", "--force", "--checkout")
            self.repo.run(*_PLAIN, "-c", "submodule.active=.", "-C", str(self.path), *update)

    def remove(self) -> None:
        """Works in any state. `git worktree prune` would also drop worktrees of the user's."""
        admin_dir = self.admin_dir
        for folder in (self.path, admin_dir):
            if folder and folder.exists():
                shutil.rmtree(folder)
