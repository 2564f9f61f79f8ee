"""Fetches in one request what the next steps read. In a full clone, these do nothing."""

from collections.abc import Collection, Iterable, Sequence

from backport.git.history import changes, fetch_trees
from backport.git.repo import Repo, Tree
from backport.limits import BINARY_SUFFIXES


def prefetch_missing(
    repo: Repo, source: str, target: str, only: Collection[str] | None = None
) -> None:
    """Fetch what tells whether the target has the source's commits, or those of `only`."""
    if repo.promisor:
        shas = repo.text("rev-list", "--no-merges", source, f"^{target}").split()
        wanted = [sha for sha in shas if only is None or sha in only]
        prefetch_picks(repo, wanted, target, repo.merge_base(source, target) or target)


def prefetch_picks(repo: Repo, shas: Sequence[str], *others: str) -> None:
    """Fetch the files that these commits change, as they and the `others` have them."""
    if repo.promisor:
        files = [file for _, each in changes(repo, shas, hunks=False) for file in each]
        files = [file for file in files if not file.path.endswith(BINARY_SUFFIXES)]
        entries = [tree.entry(file.path) for tree in map(repo.tree, others) for file in files]
        blobs = [each.id for each in entries if each and each.kind == "blob"]
        repo.promisor.fetch([*blobs, *(blob for file in files for blob in file.blobs)])


def prefetch_history(repo: Repo, span: str, path: str, most: int) -> None:
    """Fetch each version of a file in the newest commits of a range."""
    if repo.promisor:
        fetch_trees(repo, span)
        only = ("--no-merges", f"--max-count={most}", span, "--", f":(top,literal){path}")
        shas = repo.text("rev-list", *only).split()
        files = (file for _, each in changes(repo, shas, [path], hunks=False) for file in each)
        repo.promisor.fetch(blob for file in files for blob in file.blobs)


def prefetch_files(tree: Tree, paths: Iterable[str]) -> None:
    if promisor := tree.repo.promisor:
        entries = filter(None, map(tree.entry, paths))
        promisor.fetch(entry.id for entry in entries if entry.kind == "blob")
