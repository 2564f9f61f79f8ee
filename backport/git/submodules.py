"""Fills the submodules of one of our worktrees, from the user's clone where it has them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from backport.errors import GitError
from backport.git.objects import SUBMODULE_MODE
from backport.git.repo import AS_STORED, WITHOUT_HOOKS, Repo
from backport.git.worktree import remove_tree


class Submodule(Struct, frozen=True):
    name: str
    path: str
    commit: str
    is_skipped: bool
    """It has `update = none`."""


class _Clone(Struct, frozen=True):
    """Where the user keeps a repository. Any of these folders may be absent."""

    git_dirs: list[Path]
    checkouts: list[Path]


def submodules_of(repo: Repo, commit: str) -> list[Submodule]:
    if ".gitmodules" not in repo.tree(commit):
        return []
    return list(_submodules(repo, repo.git_dir, commit, [repo.git_dir]))


def fill_submodules(repo: Repo, worktree: Path, commit: str) -> None:
    """Check out the submodules at any depth. Nothing of the user's is written to."""
    if found := submodules_of(repo, commit):
        # Each linked worktree has submodules of its own.
        git_dirs = [repo.git_dir, *sorted(repo.git_dir.glob("worktrees/*"))]
        users = [each for each in git_dirs if not each.name.startswith("backport-")]
        _fill(repo, worktree, found, _Clone(users, [repo.root] if repo.root else []))


def _submodules(repo: Repo, git_dir: Path, commit: str, users: list[Path]) -> Iterator[Submodule]:
    """List the submodules of a commit. The config in the `users` folders overrules .gitmodules."""
    git = f"--git-dir={git_dir}"
    sources = [f"--blob={commit}:.gitmodules", *(f"--file={each}/config" for each in users)]
    settings: dict[str, str] = {}
    for source in sources:
        listing = repo.attempt(git, "config", "-z", source, "--get-regexp", r"^submodule\.").out
        rows = (row.partition("\n") for row in os.fsdecode(listing).split("\0"))
        settings |= {key.removeprefix("submodule."): value for key, _, value in rows}
    names = {path: key[:-5] for key, path in settings.items() if key.endswith(".path")}
    for row in repo.text(git, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0"):
        about, _, path = row.partition("\t")
        if about.startswith(SUBMODULE_MODE) and path in names:
            is_skipped = settings.get(f"{names[path]}.update") == "none"
            yield Submodule(names[path], path, about.split()[2], is_skipped)


def _fill(repo: Repo, parent: Path, submodules: list[Submodule], users: _Clone) -> None:
    for submodule in submodules:
        folder = parent / submodule.path
        if submodule.is_skipped:
            _empty(folder)
            continue
        checkouts = [each / submodule.path for each in users.checkouts]
        git_dirs = [each / "modules" / submodule.name for each in users.git_dirs]
        git_dirs += [each / ".git" for each in checkouts]
        git_dirs = [each for each in git_dirs if (each / "objects").is_dir()]
        if not (
            _restore(repo, folder, submodule.commit)
            or any(_borrow(repo, folder, submodule.commit, each) for each in git_dirs)
        ):
            _fetch(repo, parent, submodule)
        if (folder / ".gitmodules").is_file():
            inner = list(_submodules(repo, folder / ".git", submodule.commit, git_dirs))
            _fill(repo, folder, inner, _Clone(git_dirs, checkouts))


def _restore(repo: Repo, folder: Path, commit: str) -> bool:
    """Check out a commit that the submodule has already. Remove what another one's build left."""
    git = (*WITHOUT_HOOKS, *AS_STORED, "-C", str(folder), "--git-dir=.git", "--work-tree=.")
    with suppress(GitError):
        is_same = repo.attempt(*git, "rev-parse", "HEAD").out.strip() == commit.encode()
        repo.run(*git, "checkout", "-q", "--force", "--detach", "--no-recurse-submodules", commit)
        if not is_same:
            repo.run(*git, "clean", "-qdfx")
        # With a file that it cannot read, as in a partial clone, git may still exit 0.
        return not repo.run(*git, "ls-files", "--deleted")
    return False


def _borrow(repo: Repo, folder: Path, commit: str, git_dir: Path) -> bool:
    """Make a repository that reads the objects of the user's, and check out the commit."""
    _empty(folder)
    object_format = "sha256" if len(commit) > 40 else "sha1"
    repo.run("init", "-q", "--template=", f"--object-format={object_format}", str(folder))
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{git_dir}/objects\n"))
    # An inner submodule's address may be relative to this one's.
    if url := repo.attempt("config", f"--file={git_dir}/config", "remote.origin.url").out.strip():
        repo.run("config", f"--file={folder}/.git/config", "remote.origin.url", os.fsdecode(url))
    if (git_dir / "shallow").is_file():
        shutil.copy(git_dir / "shallow", folder / ".git")
    return _restore(repo, folder, commit)


def _fetch(repo: Repo, parent: Path, submodule: Submodule) -> None:
    if (parent / submodule.path / ".git").is_dir():  # It was borrowed.
        _empty(parent / submodule.path)
    # `--init` would write to the user's config, which worktrees share.
    git = (*WITHOUT_HOOKS, *AS_STORED, "-c", "submodule.active=.", "-C", str(parent))
    update = ("submodule", "update", "--quiet", "--force", "--checkout")
    done = repo.attempt(*git, *update, "--", f":(literal){submodule.path}")
    if done.code:
        skip = shlex.join(["git", "config", f"submodule.{submodule.name}.update", "none"])
        raise GitError(
            f"Your clone lacks commit {submodule.commit[:9]} of the submodule {submodule.path}, "
            f"and it could not be fetched: {done.err.splitlines()[0] if done.err else ''}",
            f"Fetch it in your clone. If the build does not need it, run `{skip}`.",
        )
    repo.run("-C", str(parent / submodule.path), "--git-dir=.git", "clean", "-qdfx")


def _empty(folder: Path) -> None:
    if folder.is_dir():
        remove_tree(folder)
    folder.mkdir(parents=True)
