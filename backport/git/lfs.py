"""Brings the Git LFS files of a backport to the remote that it is pushed to.

Commits are picked without a checkout, so the clone may have only the pointers.
"""

import re
import shutil
from collections.abc import Mapping

from backport.errors import GitError
from backport.git.failures import CHECK_CONNECTION
from backport.git.history import changes
from backport.git.merge import scratch_commit
from backport.git.objects import Entry
from backport.git.repo import Repo
from backport.phrases import some

_LARGEST_POINTER = 1024
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n"
)
Pointers = Mapping[str, tuple[str, Entry]]
"""By the id of a file's content, its path and its pointer."""


def is_installed() -> bool:
    return bool(shutil.which("git-lfs"))


def new_pointers(repo: Repo, head: str, base: str) -> Pointers:
    """Find the LFS files that any commit of a backport adds or changes."""
    shas = repo.text("rev-list", head, f"^{base}").split()
    return {
        pointer[1].decode(): (file.path, file.new)
        for _, files in changes(repo, shas, hunks=False)
        for file in files
        if file.new and file.new.is_file and repo.size(file.new.id) < _LARGEST_POINTER
        if (pointer := _POINTER.match(repo.blob(file.new.id)))
    }


def copy(repo: Repo, pointers: Pointers, source: str, destination: str) -> None:
    """Fetch the files that the clone lacks from one remote, and upload those that another lacks."""
    # git-lfs fetches all the files of a commit, so give it one that has only these.
    files = {content_id: entry for content_id, (_, entry) in pointers.items()}
    commit = scratch_commit(repo, repo.edit_tree(repo.empty_tree(), files))
    only_these = ("-c", "lfs.fetchRecentAlways=false", "lfs", "fetch", "--include=", "--exclude=")
    steps = {
        f"fetch %s from {source}": (*only_these, "--", source, commit),
        f"upload %s to {destination}": ("lfs", "push", "--object-id", "--", destination, *files),
    }
    for task, command in steps.items():
        done = repo.attempt(*command, credentials=True)
        if done.code:
            names = some(path for path, _ in pointers.values())
            raise GitError(
                f"Git LFS could not {task.replace('%s', names, 1)}: {done.err}",
                f"Nothing was pushed. {CHECK_CONNECTION}",
            )
