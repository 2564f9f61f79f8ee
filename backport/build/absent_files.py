"""Data files whose content the clone lacks. A build goes without them, and needs review."""

from backport.git import Repo
from backport.git.checkout import Checkout
from backport.git.commands import input_lines
from backport.memory import remembered
from backport.source.kinds import facts_of, file_type


@remembered(8, lasting=True)
def absent_data(repo: Repo, commit: str) -> list[str]:
    """List the files that are no code, and that neither the clone nor its remote has."""
    files = {path: entry.id for path, entry in repo.tree(commit).files.items() if entry.is_file}
    if repo.promisor:
        absent = repo.promisor.fetch(files.values())
    else:
        check = ("cat-file", "--batch-check=%(objectname)", "--buffer")
        rows = repo.text(*check, input=input_lines(files.values())).splitlines()
        absent = {row.removesuffix(" missing") for row in rows if row.endswith(" missing")}
    return [path for path, blob in files.items() if blob in absent and _is_data(path)]


def check_out_files(checkout: Checkout, commit: str) -> None:
    """Check out all the files of a commit that the clone has."""
    repo = checkout.repo
    absent = dict.fromkeys(absent_data(repo, commit))
    checkout.check_out(commit, repo.edit_tree(repo.tree(commit).id, absent) if absent else None)


def _is_data(path: str) -> bool:
    return file_type(path).kind in ("data", "docs") and facts_of(path).kind != "build"
