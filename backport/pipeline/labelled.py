"""Finds the source's commits whose pull requests have a label."""

from collections.abc import Sequence
from datetime import datetime

from backport.errors import UsageError
from backport.forge import open_forge
from backport.forge.hosted import HostedForge
from backport.forge.queries import closed_with_label
from backport.git.history import Logged, log
from backport.model import MergedPullRequest
from backport.pipeline.workspace import Branch, Workspace
from backport.plan import messages
from backport.plan.pull_request import commits_of_pr


def labelled_commits(
    workspace: Workspace,
    source: Branch,
    history: Sequence[Logged],
    labels: Sequence[str],
    since: datetime,
) -> set[str]:
    """Ask the forge. No pull request that was merged before `since` is read."""
    repo = workspace.repo
    forge = open_forge(repo, workspace.remote, workspace.config.pr)
    if not isinstance(forge, HostedForge):
        raise UsageError(
            "--pr-label needs a forge, and the remote is not on GitHub, Gitea or Forgejo.",
            "Set `forge` under [pr] in .backport.toml, or choose commits with --grep.",
        )
    with workspace.progress.step("Reading the labels of pull requests"):
        # One that is closed and not merged counts if a commit names it: a bot landed it.
        wanted: dict[int, bool] = {}
        for name in labels:
            wanted |= closed_with_label(forge, name, since)
        numbers = messages.pull_requests(history)
        found = {sha for sha, number in numbers.items() if number in wanted}
        known = {commit.sha for commit in history}
        # A rebased pull request leaves no number in the history.
        for number in sorted(wanted.keys() - numbers.values()):
            merged = forge.merged_pull_request(number) if wanted[number] else None
            if merged and merged.merge_commit in known:
                found.update(_commits_of(workspace, source, merged))
    return found


def _commits_of(workspace: Workspace, source: Branch, merged: MergedPullRequest) -> Sequence[str]:
    repo = workspace.repo
    tip = repo.commit(merged.merge_commit)
    if len(tip.parents) > 1:
        return [commit.sha for commit in log(repo, tip.sha, f"^{tip.parents[0]}")]
    try:
        return commits_of_pr(repo, merged.number, merged, source.tip)[0]
    except UsageError as unsure:
        workspace.progress.note(f"{unsure.cause} Only that commit counts as labelled.")
        return [tip.sha]
