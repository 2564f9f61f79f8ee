"""The three steps of a CI run. They can be on different machines, and share only folders.

Only `verify` runs the project's code, and only `publish` writes to the forge.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from backport.ci import outcomes
from backport.ci.event import Nothing, Task, read_event, task_of
from backport.errors import BackportError, UsageError
from backport.forge.hosted import HostedForge, run_url
from backport.git.remote import Remote
from backport.model import Report, Target
from backport.pipeline.outcome import recording_errors
from backport.pipeline.pick import pick
from backport.pipeline.request import PickRequest, VerifyRequest
from backport.pipeline.workspace import Workspace
from backport.report import folder
from backport.report.verdict import decide, is_publishable

PICKED = "picked"
PUBLISHED = "published"
_VERIFIED = "verified-"


class JobPlan(Struct):
    """What `pick` tells `publish`. It travels as a job output, which no other job can change."""

    kind: Literal["backport", "check", "reply"]
    number: int
    digest: str = ""
    """Of the picked report, since a job that runs project code can replace an artifact."""
    verify: bool = False
    reply: str = ""
    version: Literal[1] = 1

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @staticmethod
    def decode(text: str) -> "JobPlan":
        try:
            return msgspec.json.decode(text, type=JobPlan)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UsageError(
                f"--plan is not a plan: {error}.", "Pass on the `plan` output of the pick step."
            ) from None


@dataclass(frozen=True)
class Steps:
    workspace: Workspace
    forge: HostedForge
    reports: Path

    def pick(self) -> tuple[JobPlan, Report] | Nothing:
        task = task_of(read_event(), self.forge, self.workspace.config)
        if isinstance(task, Nothing):
            return task
        if task.kind == "reply":
            return JobPlan("reply", task.pull.number, reply=task.reply), Report(targets=[])
        # A runner that is used again still has the folders of its last job.
        for old in self._verified_folders():
            shutil.rmtree(old)
        report = Report(targets=self._backport(task) if task.branches else [self._audit(task)])
        folder.write(self.workspace.repo, report, self.reports / PICKED)
        verify = task.may_run and any(map(is_publishable, report.targets))
        return JobPlan(task.kind, task.pull.number, self._digest(), verify), report

    def _backport(self, task: Task) -> list[Target]:
        workspace, pull = self.workspace, task.pull
        known = Remote(workspace.repo, str(workspace.remote)).branches
        source = pull.base.ref if pull.base.ref in known else None
        request = PickRequest(pr=pull.number, source=source, build=False, push=False)
        targets = []
        for name in task.branches:
            target = Target(name, source_pr=pull.number)
            with recording_errors(target):
                if name not in known:  # `pick` would take a tag or a commit too.
                    raise UsageError(f"There is no branch {name!r}.", "Check the spelling.")
                [target] = pick(workspace, structs.replace(request, branches=(name,))).targets
            if target.conflict:  # The paused worktree goes away with this machine.
                target.conflict.worktree = None
            targets.append(target)
        return targets

    def _audit(self, task: Task) -> Target:
        from backport.pipeline.audit import audit

        workspace, pull = self.workspace, task.pull
        target = Target(pull.base.ref)
        with recording_errors(target):
            base = workspace.branch(pull.base.ref).tip
            Remote(workspace.repo, str(workspace.remote)).fetch(f"refs/pull/{pull.number}/head")
            target = audit(workspace, f"{base}..{pull.head.sha}")
            target.branch, target.head_branch = pull.base.ref, pull.head.ref
            if not task.may_run:
                target.concerns.append(
                    "It comes from a fork, so it was not built. After reading it, someone with "
                    f"write access can comment `/backport-verify {pull.head.sha}`."
                )
                decide(target)
        return target

    def verify(self, device: str | None, python: str | None) -> Report:
        from backport.pipeline.verify import verify

        request = VerifyRequest(
            picked=str(self.reports / PICKED),
            devices=(device,) if device else (),
            python=python or self._runners_python(),
            report_dir=str(self.reports / f"{_VERIFIED}{device or ''}"),
        )
        return verify(self.workspace, request)

    def _runners_python(self) -> str | None:
        """The last resort is otherwise our own interpreter, which here has no torch."""
        config = self.workspace.config
        chosen = config.python or any("python" in table for table in config.branch.values())
        if chosen or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
            return None
        return shutil.which("python3")

    def publish(self, plan: JobPlan, devices: Sequence[str]) -> Report:
        if plan.kind == "reply":
            self.forge.set_comment(plan.number, "reply", lambda _: plan.reply)
            return Report(targets=[])
        if self._digest() != plan.digest:
            raise UsageError(
                f"{self.reports / PICKED} is not what the pick step wrote.",
                "Run the whole workflow again.",
            )
        try:
            report = self._gather(plan, devices if plan.verify else ())
        except BackportError as error:
            if plan.kind == "check":
                raise
            report = folder.load(self.reports / PICKED)
            for target in filter(is_publishable, report.targets):
                with recording_errors(target):
                    raise error
        folder.write(self.workspace.repo, report, self.reports / PUBLISHED)
        if plan.kind == "backport":
            self.forge.set_comment(
                plan.number,
                outcomes.TOPIC,
                lambda old: outcomes.updated(old, report.targets, run_url()),
            )
        return report

    def _gather(self, plan: JobPlan, expected: Sequence[str]) -> Report:
        from backport.pipeline.gather import PublishRequest, publish_folders

        picked = folder.load(self.reports / PICKED)
        pull = None
        if plan.kind == "check":
            if not picked.targets[0].head:
                return picked
            pull = self.forge.describe(self.forge.pull(plan.number))
        finished = self._verified_folders()
        devices = {
            path: path.name.removeprefix(_VERIFIED) or None for path in finished if plan.verify
        }
        request = PublishRequest(
            [self.reports / PICKED, *devices], expected, devices=devices, pull=pull
        )
        return publish_folders(self.workspace, request)

    def _verified_folders(self) -> list[Path]:
        return sorted(path.parent for path in self.reports.glob(f"{_VERIFIED}*/{folder.REPORT}"))

    def _digest(self) -> str:
        path = self.reports / PICKED / folder.REPORT
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "none"
