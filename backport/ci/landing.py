"""Where a pull request's commits landed: it was merged, or a bot pushed them and closed it."""

from backport.forge.api import PullRequest
from backport.pipeline.workspace import Workspace
from backport.plan.pull_request import commits_naming


def has_landed(workspace: Workspace, pull: PullRequest) -> bool:
    """Whether it was merged, or is closed and a commit of the source branch came from it."""
    if pull.merged_at or pull.state == "open":
        return bool(pull.merged_at)
    return bool(landed_as(workspace, pull))


def landed_as(workspace: Workspace, pull: PullRequest) -> set[str]:
    """Return the commits with which a closed pull request arrived, if it did."""
    if pull.merged_at:
        return {pull.merge_commit_sha} if pull.merge_commit_sha else set()
    return {
        each.sha for each in commits_naming(workspace.repo, pull.number, workspace.source().tip)
    }
