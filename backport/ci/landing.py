"""Where a pull request's commits landed: it was merged, or a bot pushed them and closed it."""

from backport.forge.api import PullRequest
from backport.pipeline.workspace import Workspace
from backport.plan.pull_request import commits_naming


def has_landed(workspace: Workspace, pull: PullRequest) -> bool:
    """Whether it was merged, or is closed and a commit of the source branch came from it."""
    if pull.merged_at or pull.state == "open":
        return bool(pull.merged_at)
    return bool(commits_naming(workspace.repo, pull.number, workspace.source().tip))
