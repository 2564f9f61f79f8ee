"""`backport decline`: record that a branch does without some commits, or take that back."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from backport.errors import UsageError
from backport.limits import refuse_long_series
from backport.model import SCHEMA, CommitId, PickedCommit
from backport.phrases import short
from backport.pipeline.workspace import Branch, Workspace
from backport.plan.declined import FILE_NAME, Declined, edit_declined, read_declined
from backport.plan.selection import in_range
from backport.runs import unique


class DeclineReport(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    file: str
    added: list[Declined] = []
    removed: list[Declined] = []
    declined: list[Declined]
    """All entries of these branches, after the change."""


def decline(
    workspace: Workspace,
    revisions: Sequence[str],
    branches: Sequence[str],
    reason: str | None,
    undo: bool = False,
) -> DeclineReport:
    """Add or remove entries. Without revisions, only list them."""
    reason = clean_reason(reason or "")
    if (undo or reason) and not revisions:
        raise UsageError("No commit was named.", "`backport missing` lists candidates.")
    if undo and reason:
        raise UsageError("--undo takes no reason.", "Leave out -m.")
    if revisions and not (undo or reason):
        raise UsageError("A declined commit needs a reason.", 'Add one, as in -m "Too risky".')
    checkout = require_checkout(workspace)
    names = unique(branch.name for branch in _targets(workspace, branches))
    shas = unique(
        sha for each in workspace.revisions(revisions) for sha in _commits(workspace, each)
    )
    added = [
        Declined(branch=name, commit=sha, subject=workspace.repo.commit(sha).subject, reason=reason)
        for name in names
        for sha in (() if undo else shas)
    ]
    with workspace.lock(FILE_NAME):
        removed = [
            entry
            for entry in read_declined(checkout)
            if (undo or not entry.path) and any(entry.is_about(n, s) for n in names for s in shas)
        ]
        if undo and not removed:
            raise UsageError(
                f"{', '.join(map(short, shas[:3]))} was not declined for {', '.join(names)}.",
                "`backport decline` with no commit lists those that were.",
            )
        if added != removed:
            edit_declined(checkout, removed, added)
        entries = [entry for entry in read_declined(checkout) if entry.branch in names]
    file = str(checkout / FILE_NAME)
    return DeclineReport(file=file, added=added, removed=removed if undo else [], declined=entries)


def clean_reason(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def require_checkout(workspace: Workspace) -> Path:
    if not workspace.checkout:
        raise UsageError(
            f"A bare repository has no {FILE_NAME}.", "Run this in a checkout of the source branch."
        )
    return workspace.checkout


def _targets(workspace: Workspace, names: Sequence[str]) -> list[Branch]:
    targets = workspace.targets(names) if names else [workspace.target()]
    for target in targets:
        if not target.is_branch:
            raise UsageError(f"{target.name!r} is not a branch.", "Name a release branch with -b.")
    return targets


def _commits(workspace: Workspace, revision: str) -> list[CommitId]:
    """List the commits of a range, or those that a merge brought. `missing` lists no merges."""
    repo = workspace.repo
    if ".." not in revision:
        commit = repo.commit(revision)
        if len(commit.parents) < 2:
            return [commit.sha]
        revision = f"{commit.parents[0]}..{commit.sha}"
    shas = [each.sha for each in in_range(repo, revision) if not each.is_merge]
    if not shas:
        name = "..".join(map(short, revision.split("..")))
        raise UsageError(f"{name} contains no commit.", "Write a range as OLDER..NEWER.")
    refuse_long_series(len(shas))
    return shas


def decline_command(sha: str, branch: str, reason: str | None) -> str:
    """Return the command that declines a commit or, with no reason, takes that back."""
    how = ["-m", reason] if reason else ["--undo"]
    return shlex.join(["backport", "decline", sha[:12], f"--branch={branch}", *how])


def decline_notes(commits: Sequence[PickedCommit], branch: str) -> list[str]:
    """Say how to decline each commit of which nothing is in the backport."""
    return [
        f"To stop {short(commit.source)} from being offered again: "
        + decline_command(commit.source, branch, "Left out on purpose")
        for commit in commits
        if commit.outcome == "dropped"
    ]
