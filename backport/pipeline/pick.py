"""`backport pick`: plan, apply, check, build, parity and publish, for each target."""

import re

from backport.config import Config
from backport.errors import UsageError
from backport.model import Report, Target
from backport.pipeline.carry import Job, carry
from backport.pipeline.outcome import conclude, prepare, recording_errors
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Branch, Workspace
from backport.plan.planner import make_plan
from backport.plan.selection import Selection

__all__ = ["PickRequest", "pick"]


def pick(workspace: Workspace, request: PickRequest) -> Report:
    """Every target is tried, whatever happens to the others."""
    prepare(request.report_dir)
    if not (request.revisions or request.pr or request.ops or request.devices):
        raise UsageError(
            "No commit was named.",
            "Give a commit, a range, --pr, --op or --device. `backport missing` lists candidates.",
        )
    names = workspace.target_names(request.branches)
    selection = _selection(workspace, request)
    newest = selection.revisions[-1].rpartition("..")[2] if selection.revisions else None
    source = workspace.source(request.source, holding=newest)
    targets = []
    for name in names:
        target = Target(name, source_pr=request.pr)
        target.source_branch = source.name if source.is_branch else None
        with recording_errors(target):
            _pick_onto(workspace, request, selection, source, target)
        targets.append(target)
    return conclude(workspace.repo, targets, request.report_dir)


def _selection(workspace: Workspace, request: PickRequest) -> Selection:
    merged = None
    if request.pr:
        from backport.forge import open_forge

        forge = open_forge(workspace.repo, workspace.remote, workspace.config.pr)
        merged = forge.merged_pull_request(request.pr)
    return Selection(
        revisions=tuple(map(workspace.revision, request.revisions)),
        pr=request.pr,
        merged=merged,
        ops=request.ops,
        devices=request.devices,
        mainline=request.mainline,
        with_prerequisites=request.with_prerequisites,
        with_fixes=request.with_fixes,
    )


def _pick_onto(
    workspace: Workspace, request: PickRequest, selection: Selection, source: Branch, target: Target
) -> None:
    branch = workspace.branch(target.branch)
    target.branch, target.base = branch.name, branch.tip
    if not request.dry_run and re.search(r"[~^:\s]|@\{", branch.name):
        target.branch = branch.tip[:9]  # It becomes part of a branch's name.
    config = request.over(workspace.config.for_branch(branch.name))
    if request.push and not request.dry_run:
        require_publishable(workspace, branch, config)
    plan = make_plan(workspace.repo, selection, source.tip, branch.tip, config)
    target.prerequisites, target.fixes = plan.prerequisites, plan.fixes
    target.notes += plan.notes
    carry(
        Job(workspace, request, config, target, branch.tip, plan.picks), plan.series, plan.findings
    )


def require_publishable(workspace: Workspace, branch: Branch, config: Config) -> None:
    """Refuse now, not after a long build."""
    if not branch.on_remote:
        where = f"a branch of {workspace.remote}" if workspace.remote else "on any remote"
        raise UsageError(
            f"{branch.name!r} is not {where}, so no pull request can target it.",
            "Push that branch first, or add --no-push or --dry-run.",
        )
    from backport.forge import open_forge

    open_forge(workspace.repo, workspace.remote, config.pr).check_access()
