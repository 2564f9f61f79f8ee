"""A throwaway repository in which an outside program works on a pick.

A worktree would share the user's refs, stash, hooks and config, and so any token in a remote's URL.
This one borrows only objects. The result is read from its files, by the user's repository, so
nothing that the program commits, configures or stages there matters.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from backport.apply.leftover import index_info
from backport.apply.products import without_products
from backport.git import Entry, Repo
from backport.git.diff import changed_files
from backport.git.merge import Unmerged
from backport.git.repo import AS_STORED, WITHOUT_HOOKS
from backport.git.worktree import remove_tree
from backport.model import CommitId, TreeId

_SHA1_DIGITS = 40


class Scratch:
    def __init__(self, repo: Repo, folder: Path, head: CommitId, picked: CommitId) -> None:
        self.folder = folder
        """For files that must not be in the work tree."""
        self.path = folder / "work"
        self._repo, self._head, self._picked = repo, head, picked
        self._index, self._its_index = folder / "index", self.path / ".git" / "index"
        self._tree = repo.commit(head).tree

    @classmethod
    @contextmanager
    def open(cls, repo: Repo, head: CommitId, picked: CommitId) -> Iterator["Scratch"]:
        """Make a place where `picked` is being cherry-picked onto `head`."""
        with TemporaryDirectory(prefix="backport-resolve-", ignore_cleanup_errors=True) as folder:
            yield cls(repo, Path(folder).resolve(), head, picked)

    def check_out(self, tree: TreeId, unmerged: Sequence[Unmerged] = ()) -> None:
        """Start again with the files of `tree`, whatever a program left here."""
        if self.path.exists():
            remove_tree(self.path)
        self._index.unlink(missing_ok=True)
        algorithm = "sha1" if len(tree) == _SHA1_DIGITS else "sha256"
        self._repo.run("init", "-q", "--template=", f"--object-format={algorithm}", str(self.path))
        own, theirs = self.path / ".git", self._repo.git_dir
        (own / "objects/info/alternates").write_bytes(os.fsencode(f"{theirs / 'objects'}\n"))
        if (theirs / "shallow").exists():
            shutil.copyfile(theirs / "shallow", own / "shallow")
        for name, commit in (("HEAD", self._head), ("CHERRY_PICK_HEAD", self._picked)):
            update = ("update-ref", "--no-deref", name, commit)
            self._repo.run(*WITHOUT_HOOKS, f"--git-dir={own}", *update)
        self._git(self._index, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        shutil.copy2(self._index, self._its_index)
        self._git(self._its_index, "update-index", "-z", "--index-info", input=index_info(unmerged))
        self._tree = tree

    def read(self) -> tuple[TreeId, list[str]]:
        """Return the tree of the files as they are now, and the new files that were left out."""
        repo = self._repo
        self._git(self._index, "-c", f"core.excludesFile={os.devnull}", "add", "-A")
        before, source = repo.tree(self._tree), repo.tree(self._picked)
        now = repo.tree(self._git(self._index, "write-tree"))
        tree, left_out = without_products(now, before, source)
        edits: dict[str, Entry | None] = {}
        for file in changed_files(repo, before.id, tree):
            top = file.path.partition("/")[0]
            if top.startswith(".") and top not in before and top not in source:
                edits[file.path] = None  # Tools keep their history and caches under such names.
                left_out.append(file.path)
            elif file.old and file.new and self._is_untouched(file.path, file.old, file.new):
                edits[file.path] = file.old
        return repo.edit_tree(tree, edits), left_out

    def staged(self, paths: Sequence[str]) -> set[str]:
        """Return those of the conflicted `paths` that the program marked as resolved."""
        if not self._its_index.is_file():
            return set()
        rows = self._git(self._its_index, "ls-files", "-z", "--unmerged").split("\0")
        return set(paths).difference(row.partition("\t")[2] for row in rows)

    def _is_untouched(self, path: str, old: Entry, new: Entry) -> bool:
        """Whether git only normalised the line endings of a file that nobody changed."""
        is_file = old.is_file and old.mode == new.mode
        return is_file and (self.path / path).read_bytes() == self._repo.blob(old.id)

    def _git(self, index: Path, *args: str, input: bytes = b"") -> str:
        where = ("-C", str(self.path), f"--git-dir={self._repo.git_dir}", "--work-tree=.")
        settings = (*WITHOUT_HOOKS, *AS_STORED, "-c", "core.splitIndex=false")
        env = {"GIT_INDEX_FILE": str(index)}
        return self._repo.text(*settings, *where, *args, input=input, env=env)
