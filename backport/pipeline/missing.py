"""`backport missing`: the commits of the source that are not on the target."""

from collections.abc import Sequence

from backport.pipeline.workspace import Branch, Workspace
from backport.plan.survey import Survey, survey


def missing(
    workspace: Workspace,
    source: Branch,
    target: Branch,
    ops: Sequence[str] = (),
    devices: Sequence[str] = (),
) -> Survey:
    layout = workspace.config.for_branch(target.name).layout
    return survey(workspace.repo, source.tip, target.tip, layout, ops, devices, workspace.progress)
