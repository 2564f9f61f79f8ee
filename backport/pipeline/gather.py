"""`backport publish`: report folders, which anyone may have written, become a pull request.

Nothing here runs the project's code, and no folder chooses what is pushed where.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from backport.config import Config
from backport.errors import UsageError
from backport.forge import Forge, naming, open_forge
from backport.forge.base import Published
from backport.git.remote import Remote
from backport.model import Report, Target
from backport.pipeline.existing import ExistingBranch
from backport.pipeline.outcome import recording_errors
from backport.pipeline.publish import publish_target
from backport.pipeline.request import PickRequest
from backport.pipeline.workspace import Workspace
from backport.plan.selection import pick_of
from backport.report import folder, merge
from backport.report.merge import Run
from backport.report.verdict import is_publishable
from backport.report.wording import short


@dataclass(frozen=True)
class PublishRequest:
    folders: Sequence[Path]
    expected: Sequence[str] = ()
    """Devices that should have run."""
    flags: PickRequest = field(default_factory=PickRequest)
    """Only its pull request options count."""
    devices: Mapping[Path, str | None] = field(default_factory=dict)
    """Folders that may only add evidence, each for one device if that is named."""
    pull: Published | None = None
    """The open pull request to report on, where that is known."""


def publish_folders(workspace: Workspace, request: PublishRequest) -> Report:
    """Refuses stale or mismatched evidence before it publishes anything."""
    if not workspace.remote:
        raise UsageError("This repository has no remote to publish to.", "Add one.")
    forge = open_forge(workspace.repo, workspace.remote, workspace.config.pr)
    forge.check_access()
    groups = _by_branch(workspace, forge, request)
    backports = [_Backport(workspace, request, branch, runs) for branch, runs in groups.items()]
    for backport in backports:
        with recording_errors(backport.target):
            backport.publish()
    return Report(targets=[backport.target for backport in backports])


def _by_branch(workspace: Workspace, forge: Forge, request: PublishRequest) -> dict[str, list[Run]]:
    branches = Remote(workspace.repo, str(workspace.remote)).branches
    runs = [
        Run(target, str(path), request.devices.get(path), path in request.devices)
        for path in dict.fromkeys(request.folders)
        for target in folder.load(path).targets
    ]
    if not runs:
        raise UsageError("The reports hold no backport.", "Give a folder that --report-dir wrote.")
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.evidence_only, run.target.branch not in branches)):
        target = run.target
        name = target.branch if target.branch in branches else None
        if not name and (bare := target.branch.removeprefix(f"{workspace.remote}/")) in branches:
            name = bare
        if not name and target.head:
            # `verify RANGE` may know its base only as a commit.
            alike = (key for key, group in groups.items() if group[0].target.tree == target.tree)
            if not (name := next(alike, None)) and (pull := forge.published(target.head, None)):
                name = pull.base_branch
        name = name or target.branch
        if run.evidence_only and name not in groups:
            raise UsageError(f"{run.origin} is about {name!r}, which was not picked.")
        groups.setdefault(name, []).append(run)
    return groups


class _Backport:
    def __init__(
        self, workspace: Workspace, request: PublishRequest, branch: str, runs: list[Run]
    ) -> None:
        self._workspace = workspace
        self._config: Config = request.flags.over(workspace.config.for_branch(branch))
        self._forge = open_forge(workspace.repo, workspace.remote, self._config.pr)
        # The pick's own folder knows the most, and no project code has run where it was made.
        ledger = min(
            runs,
            key=lambda r: (r.evidence_only, "plan" not in r.target.stages, bool(r.target.evidence)),
        )
        others = [run for run in runs if run is not ledger]
        self._pull = request.pull
        self._is_pick = "plan" in ledger.target.stages
        if head := ledger.target.head:
            self._bring_commits(ledger, branch)
            self._pull = self._pull or self._open_pull(head, branch)
            ledger, others = self._with_earlier_evidence(ledger, others)
        elif all(run.evidence_only for run in others):
            others = []  # With no commits there was nothing for them to test.
        expected = [*request.expected, *self._config.parity.require_devices]
        self.target = merge.merge(ledger, others, expected)
        self.target.branch = branch
        self.target.head_branch = self._pull.head_branch if self._pull else None

    def _open_pull(self, head: str, branch: str) -> Published | None:
        pull = self._forge.published(head, branch)
        # A file of the local forge does not follow its branch.
        if pull and not pull.number and self._pushed_to().branches.get(pull.head_branch) != head:
            return None
        return pull

    def _pushed_to(self) -> Remote:
        workspace = self._workspace
        return Remote(workspace.repo, self._config.pr.push_remote or str(workspace.remote))

    def _bring_commits(self, ledger: Run, name: str) -> None:
        workspace, target = self._workspace, ledger.target
        branch = workspace.branch(name)
        if not branch.on_remote:
            raise UsageError(
                f"{ledger.origin} is for {name!r}, which is not a branch of {workspace.remote}, "
                f"and no open pull request is at {short(str(target.head))}.",
                "If the pull request has moved on, the evidence is stale: verify its new head.",
            )
        folder.bring_commits(workspace.repo, Path(ledger.origin), Report(targets=[target]))
        if not workspace.repo.is_ancestor(str(target.base), branch.tip):
            raise UsageError(
                f"{ledger.origin} sits on {short(str(target.base))}, which is not on {name}.",
                "Make the backport again.",
            )

    def _with_earlier_evidence(self, ledger: Run, others: list[Run]) -> tuple[Run, list[Run]]:
        earlier = self._pull.report if self._pull else None
        if not earlier or earlier.head != ledger.target.head:
            return ledger, others
        stored = merge.earlier_run(earlier)
        superseded = merge.is_superseded(earlier, [ledger, *others])
        if self._is_pick or "plan" not in earlier.stages:
            return ledger, others if superseded else [*others, stored]
        # An audit knows nothing of the pick's rules, prerequisites and later fixes.
        if superseded:
            old = stored.target
            old.ops, old.tests, old.builds, old.coverage, old.evidence = [], [], [], [], []
        return stored, [ledger, *others]

    def publish(self) -> None:
        workspace, target, config = self._workspace, self.target, self._config
        if self._pull:
            # A failure that turns up later must reach the open pull request too.
            submitted = self._forge.update(self._pull, target, config.pr)
            target.pull_request = submitted.url
            target.notes += submitted.warnings
            target.stages.append("publish")
        elif is_publishable(target):
            if not self._is_pick:
                raise UsageError(
                    f"No open pull request is at {short(str(target.head))}.",
                    "If it has moved on, the evidence is stale: verify its new head.",
                )
            target.head_branch = naming.branch_name(target, config.pr)
            with workspace.lock(target.head_branch):
                publish_target(workspace, target, config.pr, self._replaceable(target))

    def _replaceable(self, target: Target) -> str | None:
        workspace, name = self._workspace, str(target.head_branch)
        if self._pushed_to().branches.get(name) in (None, target.head):
            return None
        picks = [
            pick_of(workspace.repo, workspace.commit(c.source), c.mainline) for c in target.commits
        ]
        return ExistingBranch(workspace, name, str(target.base), picks, self._config).replaceable
