"""Pushes a backport and opens its one pull request."""

from backport.config.pr import PullRequestConfig
from backport.errors import BackportError, GitError, UsageError
from backport.forge import Forge, naming, open_forge
from backport.git import push
from backport.model import Target
from backport.pipeline.workspace import Workspace
from backport.report import merge
from backport.report.verdict import is_publishable
from backport.report.wording import short


def publish_target(
    workspace: Workspace, target: Target, config: PullRequestConfig, replaces: str | None = None
) -> None:
    """Push `target.head`, and open or update its pull request.

    `replaces` is the remote branch's tip, when it is known to hold nothing of a person's.
    """
    head = _publishable_head(workspace, target)
    branch = target.head_branch = target.head_branch or naming.branch_name(target, config)
    push.check_branch_name(workspace.repo, branch)
    remote = config.push_remote or workspace.remote
    if not remote:
        raise UsageError("This repository has no remote to push to.", "Add one, or use --no-push.")
    forge = open_forge(workspace.repo, workspace.remote, config)
    with workspace.progress.step(f"Publishing {branch}"):
        tip = push.remote_tip(workspace.repo, remote, branch)
        if tip == head:
            _keep_earlier_evidence(forge, target, head)
        else:
            if tip and tip != replaces and not workspace.repo.is_ancestor(tip, head):
                raise GitError(
                    f"{branch} on {remote} is at {short(tip)}, which this backport does not hold.",
                    "Nothing was overwritten. `backport verify` tests that branch as it is; "
                    "delete it to start again.",
                )
            if tip:
                forge.before_push(target, config)
            push.push(workspace.repo, remote, head, branch, expected=tip)
        submitted = forge.submit(target, config)
    target.pull_request = submitted.url
    target.notes += submitted.warnings
    if "publish" not in target.stages:
        target.stages.append("publish")


def _keep_earlier_evidence(forge: Forge, target: Target, head: str) -> None:
    """A rerun here must not erase what another device found, least of all a failure."""
    pull = forge.published(head, target.branch)
    earlier = pull.report if pull else None
    ours = merge.Run(target, "this run")
    if earlier and earlier.head == head and not merge.is_superseded(earlier, [ours]):
        merged = merge.merge(ours, [merge.earlier_run(earlier)])
        for name in merged.__struct_fields__:
            setattr(target, name, getattr(merged, name))


def _publishable_head(workspace: Workspace, target: Target) -> str:
    if not is_publishable(target) or not target.head:
        raise BackportError(f"A backport whose status is {target.status} is not published.")
    tree = workspace.repo.commit(target.head).tree
    if any(other != tree for other in (target.tree, *(run.tree for run in target.evidence))):
        raise BackportError(
            f"The evidence is stale: it is not for tree {short(tree)}.",
            "Run `backport verify` on the current commits.",
        )
    return target.head
