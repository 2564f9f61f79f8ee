"""The ledger and the checks for a backport that already exists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backport.apply import Pick, apply_series
from backport.check import check
from backport.git import Repo
from backport.model import PickedCommit, Target
from backport.plan import pick_of
from backport.report.verdict import decide

if TYPE_CHECKING:
    from backport.pipeline.workspace import Workspace


def audit(
    workspace: Workspace, range: str, sources: Sequence[str] = (), source: str | None = None
) -> Target:
    base, head = workspace.range(range)
    picks = [pick_of(workspace.repo, workspace.commit(revision)) for revision in sources]
    return audit_commits(workspace.repo, base, head, picks)


def audit_commits(repo: Repo, base: str, head: str, picks: Sequence[Pick]) -> Target:
    before, after = repo.tree(base), repo.tree(head)
    target = Target(base, base=base, head=head, tree=after.id, stages=["apply", "check"])
    for step in apply_series(repo, picks, head, "none").steps:
        for hunk in step.hunks:
            hunk.fate = "landed" if hunk.fate == "present" else "lost"
            hunk.reason = "The backport lacks it." if hunk.fate == "lost" else None
        target.hunks += step.hunks
        target.commits.append(PickedCommit(step.pick.commit.sha, "picked"))
    target.findings = check(before, after)
    decide(target)
    return target
