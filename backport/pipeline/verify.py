"""`backport verify`: build and parity for a backport that already exists."""

from pathlib import Path

from msgspec import structs

from backport.errors import UsageError
from backport.model import Report, Target
from backport.pipeline.audit import audit
from backport.pipeline.outcome import conclude, prepare, recording_errors
from backport.pipeline.prove import prove
from backport.pipeline.request import VerifyRequest
from backport.pipeline.workspace import Workspace
from backport.plan.selection import pick_of
from backport.report.verdict import decide

__all__ = ["VerifyRequest", "verify"]


def verify(workspace: Workspace, request: VerifyRequest) -> Report:
    prepare(request.report_dir, filter(None, [request.picked]))
    targets = _picked(workspace, request) if request.picked else [_audited(workspace, request)]
    for target in targets:
        if target.head in (None, target.base) or target.conflict:
            continue
        with recording_errors(target):
            config = workspace.config.for_branch(target.branch)
            config = structs.replace(config, python=request.python or config.python)
            picks = [
                pick_of(workspace.repo, workspace.commit(commit.source), commit.mainline)
                for commit in target.commits
            ]
            target.status = "failed"  # Stands if an error stops the proof.
            prove(
                workspace,
                target,
                picks,
                config,
                devices=request.devices,
                all_tests=request.all_tests,
                fresh=request.fresh,
            )
            decide(target)
    return conclude(workspace.repo, targets, request.report_dir)


def _audited(workspace: Workspace, request: VerifyRequest) -> Target:
    start, dots, end = (request.range or "HEAD").rpartition("..")
    if dots and not request.branch:
        target = audit(workspace, f"{start}..{end}", request.sources, request.source)
        target.branch = target.branch.removeprefix(f"{workspace.remote}/")
        return target
    branch = workspace.target(request.branch)
    target = audit(workspace, f"{start or branch.tip}..{end}", request.sources, request.source)
    target.branch = branch.name
    return target


def _picked(workspace: Workspace, request: VerifyRequest) -> list[Target]:
    """The targets of a report folder, without whatever evidence they already had."""
    from backport.report import folder

    if request.range:
        raise UsageError("--picked already says what to verify.", "Leave out the range.")
    picked = Path(str(request.picked))
    for target in folder.load(picked).targets:
        if target.head:  # This clone may lack what the commits sit on.
            workspace.branch(target.branch)
    targets = folder.read(workspace.repo, picked).targets
    for target in targets:
        target.builds, target.ops, target.tests, target.coverage = [], [], [], []
        target.evidence, target.logs, target.pull_request = [], [], None
        target.stages = [stage for stage in target.stages if stage in ("plan", "apply", "check")]
    return [target for target in targets if request.branch in (None, target.branch)]
