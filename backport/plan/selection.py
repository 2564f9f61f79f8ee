"""Turns what the user asked for into picks, in history order."""

from dataclasses import dataclass

from backport.apply import Pick
from backport.errors import UsageError
from backport.git import Repo
from backport.model import MergedPullRequest


@dataclass(frozen=True)
class Selection:
    revisions: tuple[str, ...] = ()
    """Full ids, or `A..B` of full ids."""
    pr: int | None = None
    merged: MergedPullRequest | None = None
    """What the forge knows of `pr`. None without a forge."""
    ops: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    mainline: int | None = None
    with_prerequisites: bool = False
    with_fixes: bool = False


def pick_of(repo: Repo, sha: str, mainline: int | None = None) -> Pick:
    """A commit with the parent that its change is measured from: the first, or `mainline`."""
    commit = repo.commit(sha)
    if len(commit.parents) < 2:
        return Pick(commit, commit.parents[0] if commit.parents else None)
    if mainline is not None and not 1 <= mainline <= len(commit.parents):
        raise UsageError(
            f"The merge {sha[:9]} has {len(commit.parents)} parents, so -m {mainline} names none.",
            f"Give -m a number from 1 to {len(commit.parents)}.",
        )
    return Pick(commit, commit.parents[(mainline or 1) - 1])


def select(repo: Repo, selection: Selection) -> list[Pick]:
    shas: list[str] = []
    for revision in selection.revisions:
        if ".." in revision:
            shas += repo.text(
                "rev-list", "--reverse", "--topo-order", "--no-merges", revision
            ).split()
        else:
            shas.append(revision)
    return [pick_of(repo, sha, selection.mainline) for sha in dict.fromkeys(shas)]
