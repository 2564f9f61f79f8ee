"""Fills the submodules of one of our checkouts, from the user's clone where it has them."""

import os
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from backport.errors import GitError
from backport.git.checkout import Checkout, object_folders, object_format
from backport.git.commands import input_lines
from backport.git.objects import SUBMODULE_MODE
from backport.git.promisor import FETCH
from backport.git.repo import Repo
from backport.locks import file_name
from backport.temporary import make_empty


class Submodule(Struct, frozen=True):
    name: str
    path: str
    commit: str
    is_skipped: bool
    """It has `update = none`."""
    url: str


class _Parent(Struct, frozen=True):
    """A checkout that has submodules, and where the user keeps the same repository."""

    checkout: Checkout
    url: str
    users_git_dirs: list[Path]
    users_checkouts: list[Path]


def submodules_of(repo: Repo, commit: str) -> list[Submodule]:
    if ".gitmodules" not in repo.tree(commit):
        return []
    return list(_submodules(repo, repo.git_dir, commit, [repo.git_dir]))


def submodule_objects(repo: Repo, commit: str) -> list[Path]:
    """List the folders of objects that the user's clone has for a commit's own submodules."""
    git_dirs = (repo.git_dir / "modules" / each.name for each in submodules_of(repo, commit))
    return [folder for git_dir in git_dirs for folder in object_folders(repo, git_dir)]


def fill_submodules(checkout: Checkout, commit: str, store: Path) -> list[Path]:
    """Check out the submodules at any depth, and return the folders that have their objects.

    Nothing of the user's is written to. Indexes, and what has to be fetched, are kept in `store`.
    """
    repo = checkout.repo
    if not (found := submodules_of(repo, commit)):
        return []
    # Each linked worktree has submodules of its own.
    git_dirs = [repo.git_dir, *sorted(repo.git_dir.glob("worktrees/*"))]
    remote = "origin" if "origin" in repo.remotes else next(iter(repo.remotes), "")
    url = repo.config(f"remote.{remote}.url") or str(repo.root or repo.git_dir)
    store.mkdir(exist_ok=True)
    return list(
        _fill(_Parent(checkout, url, git_dirs, [repo.root] if repo.root else []), found, store)
    )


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
        # Like git, we refuse a name that leads out of the folder of submodules.
        if about.startswith(SUBMODULE_MODE) and (name := names.get(path)) and not _escapes(name):
            is_skipped = settings.get(f"{name}.update") == "none"
            yield Submodule(
                name, path, about.split()[2], is_skipped, settings.get(f"{name}.url", "")
            )


def _escapes(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/")


def _fill(parent: _Parent, submodules: list[Submodule], store: Path) -> Iterator[Path]:
    repo = parent.checkout.repo
    for submodule in submodules:
        folder = parent.checkout.path / submodule.path
        own = store / file_name(submodule.name, folder)
        index = Path(f"{own}.index")
        if submodule.is_skipped:
            Checkout(repo, folder, index).clear()
            continue
        checkouts = [each / submodule.path for each in parent.users_checkouts]
        git_dirs = [each / "modules" / submodule.name for each in parent.users_git_dirs]
        git_dirs += [each / ".git" for each in checkouts]
        git_dirs += [repo.git_dir] if repo.is_copy else []
        git_dirs = [each for each in git_dirs if (each / "objects").is_dir()]
        url = _absolute_url(submodule.url, parent.url)
        offers = (Checkout(repo, folder, index, each) for each in [*git_dirs, own] if each.is_dir())
        checkout = next((each for each in offers if _check_out(each, submodule.commit)), None)
        checkout = checkout or _fetch(Checkout(repo, folder, index, own), submodule, url)
        yield from object_folders(repo, checkout.git_dir)
        if (folder / ".gitmodules").is_file():
            inner = list(_submodules(repo, checkout.git_dir, submodule.commit, git_dirs))
            yield from _fill(_Parent(checkout, url, git_dirs, checkouts), inner, store)


def _check_out(checkout: Checkout, commit: str) -> bool:
    """Check out a commit, if that repository has it. Remove what another commit's build left."""
    if checkout.path.is_symlink():
        checkout.path.unlink()
    checkout.path.mkdir(parents=True, exist_ok=True)
    with suppress(GitError):
        if checkout.run("rev-parse", f"{commit}^{{tree}}") != checkout.checked_out_tree():
            checkout.clear()
        checkout.check_out(commit)
        # With a file that it cannot read, as in a partial clone, git may still exit 0.
        return not checkout.run("ls-files", "--deleted")
    return False


def _absolute_url(url: str, parent: str) -> str:
    """Resolve an address such as `../other.git`, which is relative to that of the parent."""
    if not url.startswith(("./", "../")):
        return url
    host, colon, path = parent.rstrip("/").rpartition(":")
    return host + colon + posixpath.normpath(f"{path}/{url}")


def _fetch(checkout: Checkout, submodule: Submodule, url: str) -> Checkout:
    repo, git_dir = checkout.repo, checkout.git_dir
    make_empty(git_dir)
    algorithm = f"--object-format={object_format(submodule.commit)}"
    repo.run(*repo.without_hooks, "init", "-q", "--bare", "--template=", algorithm, str(git_dir))
    fetch = (*repo.without_hooks, f"--git-dir={git_dir}", *FETCH, "--", url)
    # The address comes from a commit, so it gets only the protocols that git allows submodules.
    env = {"GIT_PROTOCOL_FROM_USER": "0"}
    for wanted in (["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"], [submodule.commit]):
        done = repo.attempt(*fetch, input=input_lines(wanted), env=env)
        if _check_out(checkout, submodule.commit):
            return checkout
    skip = shlex.join(["git", "config", f"submodule.{submodule.name}.update", "none"])
    raise GitError(
        f"Your clone lacks commit {submodule.commit[:9]} of the submodule {submodule.path}, "
        f"and it could not be fetched: {done.err.splitlines()[0] if done.err else ''}",
        f"Fetch it in your clone. If the build does not need it, run `{skip}`.",
    )
